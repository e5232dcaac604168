//! Tests against real peers: the lab's node and API server, Prometheus, a browser, a terminal.
//! All are ignored by plain `cargo test`; `tests/lab/run` installs what they need and runs them.

mod support;

mod admission;
mod admission_cgroups;
mod agent;
mod agent_churn;
mod agent_install;
mod answers_explain;
mod answers_node;
mod answers_page;
mod answers_tls;
mod answers_top;
mod incidents;
mod kit_cadvisor;
mod kit_chart;
mod kit_deploy;
mod kit_monitoring;
mod kit_tls;
mod recommend;
mod staged;
