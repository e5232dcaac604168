//! `cgsight record`.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};

use super::Outcome;
use super::source::{ScopeArgs, SourceArgs, progress, warn};
use crate::archive::recording::{Start, Writer};
use crate::kubernetes;
use crate::model::text;
use crate::source::{Node, Pods, Scope, Target};

/// Well within the minute that an agent keeps at full rate.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// Save what one node's agent holds, or sees from now on, to a file that the other commands read
#[derive(clap::Args)]
#[command(after_help = "\
A recording holds the whole node: samples, incidents, and the names, images, requests and limits of
all its pods. It holds no environment, command, label or annotation.

Examples:
  cgsight record oom.cgsight --pod checkout-0 -n shop    the last 15 minutes of that pod's node
  cgsight record test.cgsight --node worker-3 --duration 10m
  cgsight explain checkout-0 --recording oom.cgsight")]
pub struct Args {
    /// The file to write, or - for standard output
    file: PathBuf,

    /// Record the node that this pod, or KIND/NAME, runs on
    #[arg(long, value_name = "POD")]
    pod: Option<Target>,

    #[command(flatten)]
    scope: ScopeArgs,

    /// Record from now on, for this long [default: save what the agent holds]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_duration, group = "onward", conflicts_with_all = ["replayed", "at"])]
    duration: Option<Duration>,

    /// Record from now on, until Ctrl-C
    #[arg(short, long, group = "onward", conflicts_with_all = ["replayed", "at"])]
    follow: bool,

    /// With --duration or --follow, begin with what the agent holds
    #[arg(long, requires = "onward")]
    with_history: bool,

    /// Replace the file if it exists
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    kubernetes::runtime()?.block_on(async {
        let scope = match &args.pod {
            Some(pod) => args.scope.with(Some(pod)),
            None => Scope::of_node(args.scope.node.clone()),
        };
        let sources = args.source.open().await?;
        let reach = sources.reach(&scope, Pods::Existing, &progress()).await?;
        let agent = reach.only("pass --node, or --pod with one pod's name")?;
        let is_onward = args.follow || args.duration.is_some();
        let start = if is_onward && !args.with_history {
            Start::Now
        } else {
            Start::Held
        };

        // The file is touched only once the agent has given something to put in it.
        let mut rehearsal = Writer::new(io::sink(), start);
        let first = agent.export(&rehearsal.next_request()).await?;
        rehearsal.append(&first)?;
        let replacement = args.replacement()?;
        let out = match &replacement {
            Some((file, _)) => Box::new(file.reopen()?),
            None => args.create()?,
        };
        let mut writer = Writer::new(out, start);
        writer.append(&first)?;
        let ending = if is_onward {
            go_on(&agent, &mut writer, args.duration).await
        } else {
            Ok(())
        };
        writer.finish()?.flush()?;
        if let Some((file, old)) = replacement {
            file.as_file().sync_all()?;
            file.persist(old)?;
        }
        if let Err(error) = &ending {
            warn(&format!("stopped early: {error:#}"));
        }
        if let Some(file) = args.file.metadata().ok().filter(|_| !args.is_to_stdout()) {
            warn(&format!(
                "saved {} ({})",
                args.file.display(),
                text::size(file.len())
            ));
        }
        Ok(if ending.is_ok() {
            Outcome::Fine
        } else {
            Outcome::Findings
        })
    })
}

impl Args {
    fn is_to_stdout(&self) -> bool {
        self.file.as_os_str() == "-"
    }

    /// A new file beside the one that --force replaces, which is kept until the new one is whole.
    fn replacement(&self) -> anyhow::Result<Option<(NamedTempFile, PathBuf)>> {
        let old = self.file.canonicalize().ok().filter(|path| path.is_file());
        let Some(old) = old.filter(|_| self.force && !self.is_to_stdout()) else {
            return Ok(None);
        };
        let beside = || {
            let file = NamedTempFile::with_suffix_in(".cgsight", old.parent().unwrap_or(&old))?;
            file.as_file()
                .set_permissions(old.metadata()?.permissions())?;
            io::Result::Ok(file)
        };
        let file = beside()
            .with_context(|| format!("cannot make a file to replace {}", self.file.display()))?;
        Ok(Some((file, old)))
    }

    fn create(&self) -> anyhow::Result<Box<dyn Write>> {
        if self.is_to_stdout() {
            ensure!(
                !io::stdout().is_terminal(),
                "a recording is not text; name a file or use a pipe"
            );
            return Ok(Box::new(io::stdout()));
        }
        match if self.force {
            File::create(&self.file)
        } else {
            File::create_new(&self.file)
        } {
            Ok(file) => Ok(Box::new(file)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(anyhow!(
                "{} exists; choose another name, or pass --force",
                self.file.display()
            )),
            Err(error) => Err(anyhow!("cannot create {}: {error}", self.file.display())),
        }
    }
}

/// Appends until the time is up or a signal comes. The agent's memory bridges a short outage.
async fn go_on(
    agent: &Node,
    writer: &mut Writer<impl Write>,
    duration: Option<Duration>,
) -> anyhow::Result<()> {
    const MOST_FAILURES: u32 = 6;
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    warn(&format!(
        "recording {}; Ctrl-C stops and keeps the file",
        agent.name()
    ));
    let mut time_up = std::pin::pin!(tokio::time::sleep(duration.unwrap_or(Duration::MAX)));
    let mut failures = 0;
    loop {
        let is_last = tokio::select! {
            () = tokio::time::sleep(POLL_INTERVAL) => false,
            () = &mut time_up => true,
            _ = interrupt.recv() => true,
            _ = terminate.recv() => true,
        };
        match agent.export(&writer.next_request()).await {
            Ok(answer) => {
                writer.append(&answer)?;
                failures = 0;
            }
            Err(error) if is_last || failures == MOST_FAILURES => return Err(error),
            Err(_) => failures += 1,
        }
        if is_last {
            return Ok(());
        }
    }
}
