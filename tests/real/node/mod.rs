//! Tests against the lab's Kubernetes node.

mod admission_cgroups;
mod agent;
mod agent_churn;
mod commands_tls;
mod deploy_cadvisor;
mod deploy_install;
mod deploy_monitoring;
mod deploy_tls;
mod explain;
mod gitops;
mod history;
mod incidents;
mod node_report;
mod recommend;
mod ui;
mod workloads;
