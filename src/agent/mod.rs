//! The agent. A build that cannot read cgroups keeps only what the commands share with it.

#[cfg(has_agent)]
pub mod cgroup;
pub mod check;
#[cfg(has_agent)]
pub mod doctor;
#[cfg(has_agent)]
mod events;
pub mod host;
#[cfg(has_agent)]
pub mod host_directory;
#[cfg(has_agent)]
mod output;
#[cfg(has_agent)]
pub mod pods;
#[cfg(has_agent)]
pub mod readiness;
mod replay;
#[cfg(has_agent)]
mod running;
#[cfg(has_agent)]
pub mod sampler;
#[cfg(has_agent)]
mod sandbox;
mod stopping;
#[cfg(has_agent)]
pub mod storing;
pub mod token_secret;

pub use replay::serve_replay;
#[cfg(has_agent)]
pub use running::{Config, run};
pub use stopping::stop_signal;
