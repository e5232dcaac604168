//! `cgsight top`.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::ensure;

use crate::cli::source::{ScopeArgs, SourceArgs, progress, warn};
use crate::cli::top::{Sort, Top};
use crate::cli::{Outcome, Output};
use crate::kubernetes;
use crate::model::text;
use crate::source::{Failure, Pods, Reach, Target};

/// Each node costs a port-forward and a snapshot on every refresh.
const MOST_LIVE_NODES: usize = 100;

/// Watch containers live: CPU, throttling, memory peaks, pressure and OOM kills
#[derive(clap::Args)]
#[command(after_help = "\
Press ? in the view for its keys and columns.

Examples:
  cgsight top                       the pods of your namespace, on whichever nodes
  cgsight top -A --sort throttle    the whole cluster, most throttled first
  cgsight top deploy/web -n shop    one workload
  cgsight top --node worker-3       everything on one node
  cgsight top --demo                a recording, with no cluster")]
pub struct Args {
    /// Only this pod or workload: NAME, deploy/NAME, sts/NAME, ds/NAME, job/NAME…
    target: Option<Target>,

    #[command(flatten)]
    scope: ScopeArgs,

    /// The column to sort by
    #[arg(long, value_enum, default_value = "cpu")]
    sort: Sort,

    /// The time between updates [default: 1s, and longer for more than 5 nodes]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_duration)]
    refresh: Option<Duration>,

    /// Print the table once [default: the live view on a terminal, otherwise text]
    #[arg(short, long, value_enum)]
    output: Option<Output>,

    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    ensure!(
        args.refresh
            .is_none_or(|refresh| refresh.as_millis() >= 100),
        "--refresh must be at least 100ms"
    );
    let is_live = args.output.is_none() && io::stdout().is_terminal();
    kubernetes::runtime()?.block_on(async {
        let source = if is_live { args.source.open_playing().await } else { args.source.open().await };
        let scope = args.scope.with(args.target.as_ref());
        let sources = source?;
        let Reach { nodes: agents, filter, failures, .. } = sources.reach(&scope, Pods::Existing, &progress()).await?;
        Failure::in_brief(&failures).iter().for_each(|failure| warn(&format!("left out: {failure}")));
        if filter.namespace.is_none() {
            sources.unwatched_nodes(&scope).await.inspect(|nodes| warn(nodes));
        }
        ensure!(!agents.is_empty(), "no such pod is on a node yet");
        let refresh = args.refresh.unwrap_or(Duration::from_secs(agents.len().div_ceil(5) as u64));
        let top = Top { agents, filter, sort: args.sort, refresh };
        if !is_live {
            let is_complete = top.print(args.output == Some(Output::Json)).await?;
            return Ok(if is_complete && failures.is_empty() { Outcome::Fine } else { Outcome::Findings });
        }
        let nodes = top.agents.len();
        ensure!(nodes <= MOST_LIVE_NODES, "{nodes} nodes are more than the live view's limit of {MOST_LIVE_NODES}; name a workload or a --node, or use -o text");
        top.interact().await.map(|()| Outcome::Fine)
    })
}
