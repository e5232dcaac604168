//! `cgsight dump`.

use std::io::{self, Write};
use std::time::Duration;

use super::cgroup_args::LocalArgs;
use super::{Outcome, Output};
use crate::metrics::{Exposition, Format, Selection, SelectionArgs};
use crate::model::text;

/// Take one sample and print it in Prometheus text format
#[derive(clap::Args, Debug)]
#[command(
    after_help = "Rates and CPU peaks need two samples, so they are absent.

Examples:
  cgsight dump | grep working_set
  cgsight dump --cgroup-root copy/ --pods-file pods.json -o json"
)]
pub struct Args {
    #[command(flatten)]
    local: LocalArgs,

    /// json prints the snapshot that /api/v1/snapshot serves
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,

    #[command(flatten)]
    metrics: SelectionArgs,
}

#[cfg(not(has_agent))]
pub fn run(_: Args) -> anyhow::Result<Outcome> {
    super::cgroup_args::no_agent()
}

#[cfg(has_agent)]
pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let selection = Selection::new(&args.metrics)?;
    let mount = args.local.tree.mount()?;
    let recorder =
        args.local
            .tree
            .recorder(&mount, args.local.node_name.as_deref(), Duration::ZERO)?;
    // A kubeconfig that cannot be read is bad input; an API server that does not answer only costs the names.
    let api = args.local.api()?;
    let log = tracing_subscriber::fmt()
        .without_time()
        .with_target(false)
        .with_max_level(tracing::Level::WARN);
    if let Err(error) = args.local.learn_names(api, &recorder) {
        writeln!(
            io::stderr(),
            " WARN cannot list pods, so they go by uid: {error:#}"
        )?;
    }
    let _ = log.with_writer(io::stderr).try_init();
    super::cgroup_args::sample_into(&mount, &recorder)?;
    mount
        .missing_controllers()
        .into_iter()
        .for_each(|problem| tracing::warn!("{problem}"));

    recorder.lock().is_single_sample = true;
    let mut out = Vec::new();
    match args.output {
        Output::Text => {
            let exposition = Exposition {
                snapshot: recorder.lock().snapshot(),
                selection,
                health: None,
            };
            out = exposition.encode(Format::Text)?.into_bytes();
        }
        Output::Json => writeln!(
            out,
            "{}",
            serde_json::to_string_pretty(&recorder.lock().snapshot())?
        )?,
    }
    // Prometheus's format has no escape for these.
    let is_hazard = |c| c != '\n' && text::is_hazard(c);
    let printable = String::from_utf8(out)?.replace(is_hazard, "\u{fffd}");
    io::stdout().write_all(printable.as_bytes())?;
    Ok(Outcome::Fine)
}
