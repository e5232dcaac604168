//! Names, requests and limits, from the API server or from a file.

pub mod file;
mod object;
pub mod watch;

pub use object::ApiPod;
