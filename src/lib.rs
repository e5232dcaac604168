//! A cgroup v2 observability agent for Kubernetes nodes, and its command line.
//!
//! The supported interfaces are the commands, the metrics and the JSON API. The library
//! exposes only [`run`], so that the command line can be embedded in another binary.

mod admission;
mod agent;
mod allocatable;
mod analysis;
mod api;
mod cgroup;
mod check;
mod cli;
mod cluster;
mod console;
mod demo;
mod doctor;
mod explain;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod health;
mod host;
mod kubelet;
mod manifest;
mod metrics;
mod model;
mod node;
mod page;
mod pods;
mod prometheus;
mod quantity;
mod recommend;
mod recorder;
mod recording;
mod sampler;
mod server;
mod source;
mod text;
mod top;

pub use cli::run;
