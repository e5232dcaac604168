//! A cgroup v2 observability agent for Kubernetes nodes, and its command line.
//!
//! The supported interfaces are the commands, the metrics and the JSON API. The library
//! exposes only [`run`], so that the command line can be embedded in another binary.

// Much of what samples and stores is unused in a build without the agent.
#![cfg_attr(not(has_agent), allow(dead_code, unused_imports))]

mod admission;
mod agent;
mod analysis;
mod archive;
mod cli;
mod compare;
#[cfg(all(has_agent, any(test, fuzzing)))]
pub mod fuzzing;
mod gitops;
mod http;
mod kubernetes;
mod metrics;
mod model;
mod recommend;
mod recorder;
mod remote;
mod report;
mod source;

pub use cli::run;
