//! `cgsight doctor`.

mod cluster;
mod coverage;
mod scraping;

use std::io::{self, Write};
use std::path::PathBuf;

use super::cgroup_args::{LocalArgs, NodeArgs};
use super::{Outcome, Output};
use crate::agent::check::{Check, Status};
use crate::kubernetes::{self, ClusterArgs};
use crate::model::text;
use crate::remote::prometheus::ConnectionArgs;

/// Say what this host, or with --cluster the whole installation, offers and lacks, and how to fix it
#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if any line is a PROBLEM.

Examples:
  cgsight doctor
  kubectl -n cgsight exec ds/cgsight -- cgsight doctor
  cgsight doctor --cluster")]
#[command(mut_arg("prometheus", |flag| flag.required(false)))]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,

    /// The form of the report
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,

    /// Check a cluster from your kubeconfig: nodes without an agent, your access, scraping and versions
    #[arg(long, help_heading = "Cluster")]
    cluster: bool,

    #[command(flatten, next_help_heading = "Cluster")]
    api: ClusterArgs,

    /// The namespace that the agents run in [default: found by their label]
    #[arg(long, env = "CGSIGHT_AGENT_NAMESPACE", value_name = "NAME")]
    agent_namespace: Option<String>,

    /// A file with the bearer token, for agents that ask for one
    #[arg(long, env = "CGSIGHT_AGENT_TOKEN_FILE", value_name = "FILE")]
    agent_token_file: Option<PathBuf>,

    /// The CA certificates (PEM) to check an https agent against
    #[arg(long, env = "CGSIGHT_AGENT_CA_FILE", value_name = "FILE")]
    agent_ca_file: Option<PathBuf>,

    /// The name on the agents' certificate [default: localhost]
    #[arg(long, env = "CGSIGHT_AGENT_SERVER_NAME", value_name = "NAME")]
    agent_server_name: Option<String>,

    #[command(flatten)]
    prometheus: Option<ConnectionArgs>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let checks = match args.cluster {
        true => kubernetes::runtime()?.block_on(cluster::examine(&args))?,
        false => examine(&args.node.with_kubeconfig(args.api.kubeconfig.clone()))?,
    };
    let is_fine = checks.iter().all(|check| check.status != Status::Problem);
    let mut out = io::stdout().lock();
    match args.output {
        Output::Json => writeln!(
            out,
            "{:#}",
            serde_json::json!({"ok": is_fine, "checks": checks})
        )?,
        Output::Text => {
            for Check {
                name,
                status,
                finding,
                fix,
            } in &checks
            {
                writeln!(
                    out,
                    "{:<8} {name:<15} {}",
                    status.as_str(),
                    text::printable(finding)
                )?;
                if let Some(fix) = fix {
                    writeln!(out, "{:<24} fix: {}", "", text::printable(fix))?;
                }
            }
        }
    }
    Ok(if is_fine {
        Outcome::Fine
    } else {
        Outcome::Findings
    })
}

#[cfg(not(has_agent))]
fn examine(_: &LocalArgs) -> anyhow::Result<Vec<Check>> {
    anyhow::bail!(
        "only the agent, on Linux, can check a host; pass --cluster to check the installation"
    )
}

#[cfg(has_agent)]
fn examine(local: &LocalArgs) -> anyhow::Result<Vec<Check>> {
    let mount = match local.tree.mount() {
        Ok(mount) => mount,
        Err(error)
            if local
                .tree
                .cgroup_root
                .as_ref()
                .is_some_and(|root| !root.exists()) =>
        {
            return Err(error);
        }
        Err(error) => return Ok(vec![Check::failed("cgroup v2", &error)]),
    };
    let recorder = local.tree.recorder(
        &mount,
        local.node_name.as_deref(),
        std::time::Duration::ZERO,
    )?;
    let listed = local
        .api()
        .and_then(|api| local.learn_names(api, &recorder));
    let health = match super::cgroup_args::sample_into(&mount, &recorder) {
        Ok(health) => health,
        Err(error) => return Ok(vec![Check::failed("pod tree", &error)]),
    };
    let is_node =
        local.node_name.is_some() || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    Ok(crate::agent::doctor::checks(
        &mount,
        &recorder.lock(),
        &health,
        listed.err(),
        is_node,
    ))
}

/// The first few names, and how many more there are.
fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown = Vec::from_iter(names.iter().take(SHOWN).map(AsRef::as_ref)).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
