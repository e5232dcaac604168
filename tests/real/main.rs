//! Tests against real peers: the lab's node and API server, Prometheus, a browser, a terminal.
//! All are ignored by plain `cargo test`; `tests/lab/run` installs what they need and runs them.

mod support;

mod admission;
mod admission_cgroups;
mod agent;
mod agent_churn;
mod agent_install;
mod commands_tls;
mod deploy_cadvisor;
mod deploy_chart;
mod deploy_install;
mod deploy_monitoring;
mod deploy_tls;
mod explain;
mod incidents;
mod node;
mod page;
mod recommend;
mod staged;
mod top;
