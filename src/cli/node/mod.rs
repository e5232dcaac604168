//! `cgsight node`.

mod text;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use anyhow::ensure;

use super::Outcome;
use super::cgroup_args::TreeArgs;
use super::source::{SourceArgs, ask_all, progress, warn};
use crate::analysis::explain::Unseen;
use crate::analysis::node_report::{Report, Tree, dry_run};
use crate::cli::console::{self, Console};
use crate::kubernetes;
use crate::model::kubelet::memory::ReservationPolicy;
use crate::model::{HISTORY, Level, WINDOW};
use crate::source::{Local, Node, Pods, Scope, Span};

/// How many rows each list shows without `-o wide`.
const SHORT_LIST: usize = 8;

/// Report a node's capacity and use, its eviction order, and its Memory QoS
#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 1 when the audit has findings or the node is past its eviction threshold.

Examples:
  cgsight node worker-3
  cgsight node --all                                           a line for each node
  cgsight node worker-3 --throttling-factor 0.9 --policy tiered    try Memory QoS settings
  cgsight node --cgroup-root /sys/fs/cgroup --pods-file pods.json  with no agent
  cgsight node --demo                                          a recording, with no cluster")]
pub struct Args {
    /// The node [default: the only one]
    name: Option<String>,

    /// Every node: a line for each, or an array of reports with -o json
    #[arg(short = 'A', long, conflicts_with_all = ["name", "throttling_factor", "policy"])]
    all: bool,

    /// Dry run with this memoryThrottlingFactor, above 0 and at most 1 [default: the node's]
    #[arg(long, value_name = "FACTOR", value_parser = parse_factor)]
    throttling_factor: Option<f64>,

    /// Dry run with this reservation policy [default: the node's]
    #[arg(long, value_enum, ignore_case = true)]
    policy: Option<Policy>,

    /// The output format; wide is text with every row
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,

    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten, next_help_heading = "Or read a cgroup tree, with no agent")]
    tree: TreeArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Policy {
    /// No protection
    None,
    /// memory.min for every class, as up to Kubernetes 1.35
    MinForAll,
    /// TieredReservation: memory.min for Guaranteed, memory.low for Burstable
    #[value(alias = "TieredReservation")]
    Tiered,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Wide,
    Json,
}

fn parse_factor(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&factor| factor > 0.0 && factor <= 1.0)
        .ok_or("expected a number above 0 and at most 1, such as 0.9")
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let answers = kubernetes::runtime()?.block_on(async {
        ask_all(nodes(args).await?, async |node| report(node, args).await).await
    })?;
    match (&answers.values[..], args.output) {
        ([report], Output::Json) if !args.all => console::write_json(report)?,
        ([report], Output::Text) if !args.all => {
            text::report(&mut Console::stdout(), report, SHORT_LIST)?
        }
        ([report], Output::Wide) if !args.all => {
            text::report(&mut Console::stdout(), report, usize::MAX)?
        }
        (reports, Output::Json) => console::write_json(&reports)?,
        (reports, _) => text::overview(&mut io::stdout(), reports)?,
    }
    let is_fine = answers.is_complete() && !answers.values.iter().any(Report::has_findings);
    Ok(if is_fine {
        Outcome::Fine
    } else {
        Outcome::Findings
    })
}

async fn nodes(args: &Args) -> anyhow::Result<Vec<Node>> {
    let TreeArgs {
        cgroup_root,
        pods_file,
        node_file,
    } = &args.tree;
    if [cgroup_root, pods_file, node_file]
        .iter()
        .all(|path| path.is_none())
        || args.source.is_replayed()
    {
        let (sources, scope) = (args.source.open().await?, Scope::of_node(args.name.clone()));
        let reach = sources.reach(&scope, Pods::Existing, &progress()).await?;
        return Ok(match args.all {
            true => reach.nodes,
            false => vec![reach.only("name one, or pass --all")?],
        });
    }
    ensure!(
        args.name.is_none(),
        "a cgroup tree is of one node; leave the node's name out"
    );
    Ok(vec![Rc::new(Local::from(args.tree.sample_once()?))])
}

async fn report(agent: &Node, args: &Args) -> anyhow::Result<Report> {
    let snapshot = agent.snapshot().await?;
    let is_dry_run = args.policy.is_some() || args.throttling_factor.is_some();
    let looks_back = if is_dry_run { HISTORY } else { WINDOW };
    Unseen::gaps_within(looks_back, &snapshot)?
        .iter()
        .for_each(|gap| warn(gap));
    let tree = Tree::new(&snapshot);
    let mut report = Report::new(&tree);
    if is_dry_run {
        let policy = args
            .policy
            .map_or(report.memory_qos.policy, |policy| match policy {
                Policy::None => ReservationPolicy::None,
                Policy::MinForAll => ReservationPolicy::MinForAll,
                Policy::Tiered => ReservationPolicy::Tiered,
            });
        let ids: Vec<_> = snapshot
            .cgroups
            .iter()
            .filter(|c| matches!(c.level, Level::Pod | Level::Container))
            .map(|c| c.id)
            .collect();
        // An agent gives whole steps only, so the latest part is asked for in finer ones.
        let (coarse, fine) = (Duration::from_secs(20), Duration::from_secs(1));
        let mut history = agent
            .samples_of(&ids, Span::until(snapshot.time, HISTORY), coarse)
            .await?;
        history.extend(
            agent
                .samples_of(&ids, Span::until(snapshot.time, coarse + fine), fine)
                .await?,
        );
        let factor = args
            .throttling_factor
            .or(report.memory_qos.throttling_factor);
        report.dry_run = Some(dry_run(&tree, policy, factor, &history));
    }
    Ok(report)
}
