//! `cgsight explain`.

mod saved_page;
mod text;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::Timestamp;

use super::Outcome;
use crate::analysis::explain::{Explanation, PodEvidence, Severity, TargetPod};
use crate::analysis::node_report::Tree;
use crate::cli::console::{self, Console};
use crate::client::{self, AgentClient, AgentsInScope, ScopeArgs, SourceArgs, Target};
use crate::kubernetes;
use crate::model::HISTORY;
use crate::model::text::parse_duration;

/// Say what is wrong with a pod, on what evidence, and what to change
#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 when nothing is wrong, 1 when something is, or a node could not be reached.

Examples:
  cgsight explain checkout-7d4b9c6f5-x2x8z -n shop
  cgsight explain deploy/checkout -n shop              its worst pod, and a line for each other
  cgsight explain deploy/checkout -o html > oom.html   one file for a post-mortem
  cgsight explain oom --demo                           a recording, with no cluster")]
pub struct Args {
    /// A pod or workload: NAME, deploy/NAME, sts/NAME, ds/NAME, rs/NAME, job/NAME or cronjob/NAME
    target: Target,

    #[command(flatten)]
    scope: ScopeArgs,

    /// How far back to look for a slowdown, from 5s to 15m
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    window: Duration,

    /// The output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,

    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Html,
}

type Explained = (Explanation, PodEvidence);

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    ensure!(
        (Duration::from_secs(5)..=HISTORY).contains(&args.window),
        "--window must be from 5s to 15m, which is as long as an agent keeps samples"
    );
    let (mut explained, is_complete) = kubernetes::runtime()?.block_on(explain_all(args))?;
    explained.sort_by_cached_key(|(explanation, _)| explanation.rank());
    let (explanations, cases): (Vec<_>, Vec<_>) = explained.into_iter().unzip();
    let (Some(worst), Some(case)) = (explanations.first(), cases.first()) else {
        bail!("no {} was found", args.target)
    };
    if args.target.pod_name().is_some()
        && explanations
            .iter()
            .any(|other| other.namespace != worst.namespace)
    {
        let names: Vec<String> = explanations.iter().map(Explanation::name).collect();
        bail!(
            "there are several such pods ({}); choose with -n",
            crate::model::text::printable(&names.join(", "))
        );
    }
    match args.output {
        Output::Text => text::explanations(&mut Console::stdout(), &explanations)?,
        Output::Json => console::write_json(&serde_json::json!({ "pods": explanations }))?,
        Output::Html => write!(io::stdout(), "{}", saved_page::html(case, &explanations)?)?,
    }
    Ok(if worst.severity == Severity::Problem || !is_complete {
        Outcome::Findings
    } else {
        Outcome::Fine
    })
}

async fn explain_all(args: &Args) -> anyhow::Result<(Vec<Explained>, bool)> {
    let reach = args
        .source
        .open()
        .await?
        .reach(&args.scope, Some(&args.target))
        .await?;
    let answers = client::ask_all(&reach.agents, async |agent| {
        on_node(agent, &reach, args).await
    })
    .await?;
    let unscheduled = reach
        .pods
        .iter()
        .filter(|(_, node)| node.is_none())
        .map(|(pod, _)| {
            let case = PodEvidence::unseen(TargetPod::of(Arc::new(pod.clone())), args.window);
            (Explanation::new(&case, None, Timestamp::now()), case)
        });
    Ok((
        answers
            .values
            .into_iter()
            .flatten()
            .chain(unscheduled)
            .collect(),
        answers.is_complete,
    ))
}

async fn on_node(
    agent: &AgentClient,
    reach: &AgentsInScope,
    args: &Args,
) -> anyhow::Result<Vec<Explained>> {
    let snapshot = agent.snapshot().await?;
    let here = reach
        .pods
        .iter()
        .filter(|(_, node)| node.is_some() && node.as_deref() == agent.node());
    let mut targets: Vec<TargetPod> = here
        .map(|(pod, _)| TargetPod::of(Arc::new(pod.clone())))
        .collect();
    if targets.is_empty() {
        targets = agent.target_pods(&snapshot, &reach.filter).await?;
    }
    if targets.is_empty() {
        let missing = args.target.not_found(
            reach.filter.namespace.as_deref(),
            snapshot.pods.iter().map(|pod| &**pod),
        );
        let hint = if snapshot.pods.is_empty() {
            "it knows no pod's name, so give the pod's uid"
        } else {
            "`cgsight top` lists the pods that it has"
        };
        bail!("{} has {missing}; {hint}", agent.name());
    }
    let (tree, mut explained) = (Tree::new(&snapshot), Vec::new());
    for target in targets {
        let case = agent.evidence(&snapshot, target, args.window).await?;
        explained.push((Explanation::new(&case, Some(&tree), snapshot.time), case));
    }
    Ok(explained)
}
