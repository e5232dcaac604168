//! Getting a request to an agent: by URL, or through the API server's port-forward.

pub mod cluster;
pub mod connection;
mod tls;
