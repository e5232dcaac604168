//! Tests that need programs on this machine, but no guest. They run in parallel.

mod admission;
mod agent_install;
mod compare;
mod compatibility;
mod deploy_chart;
pub mod gitops;
mod kubeconfig;
mod page;
pub mod recommend;
mod sources;
mod top;
