//! Tests that need programs on this machine, but no guest. They run in parallel.

mod admission;
mod agent_install;
mod compatibility;
mod deploy_chart;
mod kubeconfig;
mod page;
pub mod recommend;
mod top;
