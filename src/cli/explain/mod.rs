//! `cgsight explain`.

mod patch;
mod saved_page;
mod text;
mod triage;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};

use super::Outcome;
use super::edits::EditArgs;
use super::source::{ScopeArgs, ScrapedArgs, SourceArgs, given, progress};
use crate::analysis::explain::{Explanation, RECENT, Severity};
use crate::cli::console::{self, Console};
use crate::kubernetes;
use crate::model::HISTORY;
use crate::model::text::{parse_duration, printable};
use crate::report::{self, Detail, Question, Report};
use crate::source::Target;

const DEFAULT_WINDOW: Duration = Duration::from_secs(300);

/// List the workloads in trouble, or say what is wrong with one and what to change
#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 when nothing is wrong, 1 when something is, or an agent could not be reached.

Examples:
  cgsight explain -n shop                              every workload in trouble, worst first
  cgsight explain deploy/checkout -n shop              the root cause, and what to change
  cgsight explain deploy/checkout -n shop -o patch     the change, as kubectl commands
  cgsight explain deploy/checkout -n shop --write .    the change, in your Git repository
  cgsight explain deploy/checkout -o html > oom.html   one file for a post-mortem
  cgsight explain deploy/checkout --at 03:12           what happened in the night
  cgsight explain --demo                               a recording, with no cluster")]
pub struct Args {
    /// A pod or workload: NAME, deploy/NAME, sts/NAME, ds/NAME, rs/NAME, job/NAME or cronjob/NAME
    /// [default: list all that are in trouble]
    target: Option<Target>,

    #[command(flatten)]
    scope: ScopeArgs,

    /// Only the pods with these labels, such as app=web
    #[arg(short = 'l', long, value_name = "LABELS", conflicts_with_all = ["target", "objects", "prometheus"])]
    selector: Option<String>,

    /// How far back to look for a slowdown, from 5s to 15m
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    window: Duration,

    /// Add each container's figures, the QoS class and the eviction order; in a list, the healthy
    #[arg(short, long)]
    verbose: bool,

    /// The output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,

    #[command(flatten)]
    source: SourceArgs,

    /// The output of `kubectl get pods,events,limitranges,resourcequotas -o json`, in place of the
    /// API server: alone, or with a recording or --agent
    #[arg(long, value_name = "FILE", conflicts_with = "prometheus")]
    objects: Option<PathBuf>,

    #[command(flatten)]
    scraped: ScrapedArgs,

    #[command(flatten)]
    edits: EditArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Html,
    /// The advice as kubectl commands
    Patch,
    /// The advice as the text of a pull request
    Markdown,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    ensure!(
        (Duration::from_secs(5)..=HISTORY).contains(&args.window),
        "--window must be from 5s to 15m, which is as long as an agent holds samples in memory; for an earlier time, pass --at"
    );
    ensure!(
        args.target.is_some() || !matches!(args.output, Output::Html),
        "-o html is the report on one pod or workload, so name one"
    );
    ensure!(
        args.source.past()?.is_none() || !args.wants_change(),
        "a patch for how things were could undo a later change; leave out --at, or read the advice as text"
    );
    ensure!(
        !args.edits.is_asked() || matches!(args.output, Output::Text | Output::Markdown),
        "--diff and --write take the place of the report; leave out -o, or use -o markdown"
    );
    let report = kubernetes::runtime()?.block_on(survey(args))?;
    let all: Vec<&Explanation> = report.pods.iter().map(|pod| &pod.explanation).collect();
    let mut shown = all.clone();
    let is_wrong = match &args.target {
        Some(target) => {
            refuse_ambiguity(target, &all)?;
            all.first()
                .is_some_and(|worst| worst.severity == Severity::Problem)
        }
        None => {
            shown.retain(|pod| pod.is_in_trouble() || (args.verbose && !args.wants_change()));
            report.has_trouble()
        }
    };
    match args.output {
        Output::Markdown => return args.edits.explain(&shown, true),
        _ if args.edits.is_asked() => return args.edits.explain(&shown, false),
        Output::Text if args.target.is_none() => triage::write(
            &mut Console::stdout(),
            &report,
            args.verbose,
            &args.source_flags()?,
        )?,
        Output::Text => text::explanations(&mut Console::stdout(), &report, args.verbose)?,
        Output::Json => console::write_json(&serde_json::json!({
            "pods": shown,
            "pods_checked": report.pods_checked(),
            "unknowns": report.unseen.sentences(),
        }))?,
        Output::Html => write!(
            io::stdout(),
            "{}",
            saved_page::html(&report, &args.source.kubectl_flags())?
        )?,
        Output::Patch => patch::write(
            &mut io::stdout(),
            &shown,
            &[report.unread.clone(), report.unseen.of_gaps()].concat(),
            &args.source.kubectl_flags(),
        )?,
    }
    // A script that prints a patch goes on to apply it.
    let has_commands = |pod: &&Explanation| {
        pod.patch.is_some() || pod.release.is_some() || !pod.commands.is_empty()
    };
    let is_mended = matches!(args.output, Output::Patch) && shown.iter().any(has_commands);
    Ok(if (is_wrong && !is_mended) || !report.is_complete {
        Outcome::Findings
    } else {
        Outcome::Fine
    })
}

impl Args {
    fn wants_change(&self) -> bool {
        self.edits.is_asked() || matches!(self.output, Output::Patch | Output::Markdown)
    }

    /// What makes another `explain` read the same evidence.
    fn source_flags(&self) -> anyhow::Result<Vec<String>> {
        let saved = self.objects.as_ref().map(|path| path.display().to_string());
        let window = Some(self.window).filter(|&window| window != DEFAULT_WINDOW);
        let own = given([
            ("--objects", saved),
            ("--node", self.scope.node.clone()),
            ("--window", window.map(|it| format!("{}ms", it.as_millis()))),
        ]);
        Ok([self.source.flags()?, self.scraped.flags(), own].concat())
    }

    fn detail(&self) -> Detail {
        match (&self.target, self.output) {
            (_, Output::Html) => Detail::Samples,
            (Some(_), _) => Detail::Explanations,
            (None, Output::Text) if !self.wants_change() => Detail::Briefs,
            (None, Output::Json) if self.verbose => Detail::Explanations,
            (None, _) => Detail::Trouble,
        }
    }
}

async fn survey(args: &Args) -> anyhow::Result<Report> {
    ensure!(
        !args.scraped.is_given() || !args.wants_change(),
        "the metrics do not hold the pod's spec, so there is no patch; read the advice as text"
    );
    let (scope, is_past) = (
        args.scope.with(args.target.as_ref()),
        args.source.past()?.is_some(),
    );
    let sources = match args.objects.is_some() && args.source.is_cluster() {
        true => None,
        false => Some(
            (args
                .scraped
                .open(&args.source, &scope, RECENT.unsigned_abs(), is_past))
            .await?,
        ),
    };
    let saved = args.source.saved_objects(args.objects.as_deref())?;
    let question = Question {
        selector: args.selector.as_deref(),
        progress: &progress(),
        ..Question::new(&scope, args.window, args.detail())
    };
    report::survey(sources.as_ref(), saved, &question).await
}

fn refuse_ambiguity(target: &Target, pods: &[&Explanation]) -> anyhow::Result<()> {
    let is_spread = pods
        .windows(2)
        .any(|pair| pair[0].namespace != pair[1].namespace);
    if target.pod_name().is_some() && is_spread {
        let names: Vec<String> = pods.iter().map(|pod| pod.name()).collect();
        bail!(
            "there are several such pods ({}); choose with -n",
            printable(&names.join(", "))
        );
    }
    Ok(())
}
