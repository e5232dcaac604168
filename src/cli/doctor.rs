//! `cgsight doctor`.

use std::io::{self, Write};
use std::time::Duration;

use super::cgroup_args::{LocalArgs, sample_into};
use super::{Outcome, Output};
use crate::agent::doctor::{self, Check, Status};
use crate::model::text;

/// Say what this host offers and lacks, and how to fix it
#[derive(clap::Args, Debug)]
#[command(
    after_help = "Exits with 1 if throttling or memory cannot be measured, or pod names cannot be had.

Examples:
  cgsight doctor
  kubectl -n cgsight exec ds/cgsight -- cgsight doctor"
)]
pub struct Args {
    #[command(flatten)]
    local: LocalArgs,

    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let checks = examine(&args.local)?;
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
    let recorder = local
        .tree
        .recorder(&mount, local.node_name.as_deref(), Duration::ZERO)?;
    let listed = local
        .api()
        .and_then(|api| local.learn_names(api, &recorder));
    let health = match sample_into(&mount, &recorder) {
        Ok(health) => health,
        Err(error) => return Ok(vec![Check::failed("pod tree", &error)]),
    };
    let is_node =
        local.node_name.is_some() || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    Ok(doctor::checks(
        &mount,
        &recorder.lock(),
        &health,
        listed.err(),
        is_node,
    ))
}
