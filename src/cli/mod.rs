//! The command line: flags in, exit status out.

mod agent;
mod allocatable;
mod cgroup_args;
mod check;
mod compare;
mod completions;
mod console;
mod demo;
mod doctor;
mod dump;
mod edits;
mod explain;
mod incidents;
mod node;
mod plugin;
mod recommend;
mod record;
mod source;
mod top;
mod ui;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// How a command ended, when its input was usable. An `Err` is bad usage or input: status 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Status 0.
    Fine,
    /// Status 1: findings, or a refusal.
    Findings,
    /// Status 2, with the causes already printed.
    BadInput,
}

/// For the reports that have no further formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

/// See what happens between scrapes: CPU throttling, memory peaks and OOM kills.
#[derive(Parser)]
#[command(name = "cgsight", version, args_conflicts_with_subcommands = true)]
// With no command it runs the agent, whose flags are listed under `cgsight agent --help`.
#[command(
    mut_args = |flag: clap::Arg| flag.hide(true),
    help_template = "{about}\n\nUsage: cgsight COMMAND [OPTIONS]\n\n{subcommands}{after-help}",
    after_help = "Try it with no cluster: cgsight explain -A --demo\nSee also `cgsight COMMAND --help` and `cgsight --version`."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    agent: agent::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Say what is wrong with a workload, and what to change
    Explain(Box<explain::Args>),
    /// Open a web page for the whole cluster
    Ui(Box<ui::Args>),
    /// Advise requests and limits from the history in Prometheus
    Recommend(Box<recommend::Args>),
    /// Say whether a release or a resize made a workload worse
    Compare(Box<compare::Args>),
    /// Watch containers live: CPU, throttling, memory and OOM kills
    Top(Box<top::command::Args>),
    /// List OOM kills, evictions and stalls, or follow them
    Incidents(Box<incidents::Args>),
    /// Report a node's capacity, use and eviction order
    Node(Box<node::Args>),
    /// Show whether manifests are admitted, and fit their quota
    Check(check::Args),
    /// Check this host or the installation, and say how to fix it
    Doctor(Box<doctor::Args>),
    /// Save what one node's agent holds to a file
    Record(Box<record::Args>),
    /// Serve a recording as an agent would
    Demo(demo::Args),
    /// Work out what a node of a given size leaves for pods
    Allocatable(allocatable::Args),
    /// Take one sample and print it as metrics
    Dump(Box<dump::Args>),
    /// Sample this node's cgroups and serve them (the default command)
    Agent(Box<agent::Args>),
    Completions(completions::Args),
}

/// Runs the command line with `args`, program name first, and returns its exit status:
/// 0 fine, 1 findings or refusal, 2 bad usage or input.
pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let args = plugin::arrange(args.into_iter().collect(), Command::has_subcommand);
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { 2 } else { 0 });
        }
    };
    match dispatch(cli) {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Findings) => ExitCode::from(1),
        Ok(Outcome::BadInput) => ExitCode::from(2),
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "cgsight: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn dispatch(cli: Cli) -> anyhow::Result<Outcome> {
    match cli.command {
        None => agent::run(cli.agent),
        Some(Command::Agent(args)) => agent::run(*args),
        Some(Command::Explain(args)) => explain::run(&args),
        Some(Command::Compare(args)) => compare::run(&args),
        Some(Command::Ui(args)) => ui::run(&args),
        Some(Command::Top(args)) => top::command::run(&args),
        Some(Command::Incidents(args)) => incidents::run(&args),
        Some(Command::Node(args)) => node::run(&args),
        Some(Command::Record(args)) => record::run(&args),
        Some(Command::Demo(args)) => demo::run(&args),
        Some(Command::Completions(args)) => completions::run(&args),
        Some(Command::Dump(args)) => dump::run(*args),
        Some(Command::Doctor(args)) => doctor::run(*args),
        Some(Command::Recommend(args)) => recommend::run(*args),
        Some(Command::Check(args)) => check::run(&args),
        Some(Command::Allocatable(args)) => allocatable::run(args),
    }
}

/// `cgsight … | head` is not a failure.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe)
}
