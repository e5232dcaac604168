//! The sources that are reached over the network: agents, Prometheus and the API server.

mod agent;
pub mod cluster;
pub mod cluster_policies;
pub mod objects;
pub mod prometheus;
pub mod scraped;
pub mod transport;

pub use agent::AgentClient;
