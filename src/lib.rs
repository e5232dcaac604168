//! A cgroup v2 observability agent for Kubernetes nodes, and its command line.
//!
//! The supported interfaces are the commands, the metrics and the JSON API. The library
//! exposes only [`run`], so that the command line can be embedded in another binary.

mod admission;
mod cli;
mod cluster;
mod kubelet;
mod model;
mod prometheus;
mod quantity;
mod recommend;
mod text;

pub use cli::run;
