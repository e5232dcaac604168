//! `cgsight compare`.

use std::io;
use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;

use super::console::{self, Console, Tone};
use super::source::{ScopeArgs, ScrapedArgs, SourceArgs, progress};
use super::{Outcome, Output};
use crate::analysis::compare::{DAY, Verdict};
use crate::compare::{Answer, History, agents, prometheus};
use crate::kubernetes;
use crate::model::text::parse_duration;
use crate::source::Target;

/// Say whether the latest release or resize made a workload worse
#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 1 if it is worse, 0 if it is better, the same or inconclusive, 2 if nothing could be read.

Examples:
  cgsight compare deploy/checkout -n shop
  cgsight compare deploy/checkout -n shop --prometheus http://prometheus:9090
  cgsight compare deploy/checkout -n shop --at -2d     as it stood two days ago")]
pub struct Args {
    /// deploy/NAME, sts/NAME or ds/NAME, or a pod that was resized
    target: Target,

    #[command(flatten)]
    scope: ScopeArgs,

    /// The output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,

    /// How much history to read, up to 30d [default: 5d, or 15d for an older change]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    window: Option<Duration>,

    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    scraped: ScrapedArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let days = |days| Duration::from_secs(days * DAY as u64);
    ensure!(
        args.window
            .is_none_or(|it| (Duration::from_secs(60)..=days(30)).contains(&it)),
        "--window must be from 1m to 30d"
    );
    let gather = async |window| gather(args, window).await;
    let answer = kubernetes::runtime()?.block_on(Answer::of(&args.target, args.window, gather))?;
    let written = match args.output {
        Output::Text => write_text(&answer).map_err(Into::into),
        Output::Json => console::write_json(&answer),
    };
    // A closed pipe must not let a bad release through.
    match answer.comparison.verdict {
        Verdict::Worse => Ok(Outcome::Findings),
        _ => written.map(|()| Outcome::Fine),
    }
}

async fn gather(args: &Args, window: Duration) -> anyhow::Result<History> {
    let scope = args.scope.with(Some(&args.target));
    let Some((client, cluster_label, cluster)) = args.scraped.store(args.source.is_cluster())?
    else {
        return agents::read(&args.source.open().await?, &scope, window, &progress()).await;
    };
    ensure!(
        scope.node.is_none(),
        "--node does not go with Prometheus, where all of a workload's pods are compared"
    );
    let end = args
        .source
        .past()?
        .unwrap_or_else(Timestamp::now)
        .as_second();
    let (namespace, target) = (scope.namespace.as_deref(), &args.target);
    let question = prometheus::Question {
        client: &client,
        cluster_label,
        cluster,
        namespace,
        target,
        end,
    };
    prometheus::read(&question, window).await
}

fn write_text(answer: &Answer) -> io::Result<()> {
    let mut console = Console::stdout();
    console.line(Tone::Strong, &answer.summary)?;
    if let Some(change) = answer.change() {
        console.line(Tone::Plain, &change)?;
    }
    let rows = answer.rows();
    if !rows.is_empty() {
        console.blank()?;
        let header = Answer::COLUMNS.map(str::to_uppercase);
        console.table(&header.each_ref().map(String::as_str), &rows)?;
    }
    if !answer.unknowns.is_empty() {
        console.heading("Not seen")?;
    }
    (answer.unknowns.iter()).try_for_each(|it| console.bullet(Tone::Plain, it))
}
