//! `cgsight recommend`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::Outcome;
use crate::client::prometheus::{ConnectionArgs, promql};
use crate::kubernetes::{self, ClusterArgs};
use crate::model::quantity::Quantity;
use crate::model::text::parse_duration;
use crate::recommend::{self, Report, Request, Rules, Scope, Status, Window, output};

const SHORTEST_WINDOW: Duration = Duration::from_secs(5 * 60);
const LONGEST_WINDOW: Duration = Duration::from_secs(366 * 86_400);
const USUAL_MIN_HISTORY: Duration = Duration::from_secs(12 * 3600);

const EXAMPLES: &str = "\
Examples:
  cgsight recommend --prometheus http://localhost:9090
  cgsight recommend --prometheus http://localhost:9090 -n shop --workload web --explain
  cgsight recommend --prometheus http://localhost:9090 --read-cluster -o patch > resize.sh
  cgsight recommend --prometheus https://mimir.example/prometheus -H 'X-Scope-OrgID: ops' --cluster eu-1

Exit status: 0 advice was given, 1 none could be or the data is partial, 2 bad usage or no connection.";

/// Advise requests and limits from the history in Prometheus. Applies nothing.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How much history to read
    #[arg(long, value_name = "DURATION", default_value = "14d", value_parser = parse_window)]
    window: Duration,

    /// When the window ends, such as 2026-01-31T12:00:00Z [default: now]
    #[arg(long, value_name = "RFC3339", value_parser = parse_time)]
    end: Option<Timestamp>,

    /// Only this namespace; may be repeated
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    namespace: Vec<String>,

    /// Only the workloads of this name; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    workload: Vec<String>,

    /// The format; all but the table put their summary on stderr
    #[arg(
        short,
        long,
        value_enum,
        value_name = "FORMAT",
        default_value = "table"
    )]
    output: Format,

    /// In place of the table, show how each number was reached
    #[arg(long)]
    explain: bool,

    /// Also write a patch file for each workload here, for kubectl or kustomize
    #[arg(long, value_name = "DIR")]
    patch_dir: Option<PathBuf>,

    #[command(flatten)]
    sizing: SizingArgs,

    #[command(flatten)]
    connection: ConnectionArgs,

    /// The cluster to read, where one store holds several
    #[arg(long, env = "CGSIGHT_CLUSTER", value_name = "NAME")]
    cluster: Option<String>,

    /// The label that names the cluster
    #[arg(
        long,
        env = "CGSIGHT_CLUSTER_LABEL",
        value_name = "LABEL",
        default_value = "cluster"
    )]
    #[arg(value_parser = promql::parse_label_name)]
    cluster_label: String,

    /// How many queries to run at once
    #[arg(
        long,
        env = "CGSIGHT_PROMETHEUS_CONCURRENCY",
        value_name = "N",
        default_value_t = 4
    )]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=64))]
    concurrency: u8,

    /// Read pod templates, LimitRanges, quotas and HPAs from the API server; implied by the next two
    #[arg(long, help_heading = "Kubernetes")]
    read_cluster: bool,

    #[command(flatten, next_help_heading = "Kubernetes")]
    api: ClusterArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sizing")]
struct SizingArgs {
    /// Advise a CPU limit even where no LimitRange or quota forces one
    #[arg(long)]
    cpu_limit: bool,

    /// The share of its active periods in which a CPU limit may throttle a container
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = parse_percent)]
    throttle_target: f64,

    /// Room above the memory peak [default: 15%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    memory_headroom: Option<f64>,

    /// The smallest CPU request to advise
    #[arg(long, value_name = "QUANTITY", default_value = "10m", value_parser = parse_floor)]
    min_cpu: Quantity,

    /// The smallest memory size to advise
    #[arg(long, value_name = "QUANTITY", default_value = "32Mi", value_parser = parse_floor)]
    min_memory: Quantity,

    /// Refuse a container with less history [default: 12h, or half a shorter window]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    min_history: Option<Duration>,

    /// How long after its start a container counts as starting up
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    startup: Duration,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    /// A kubectl command for each workload
    Patch,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let request = args.request()?;
    let client = args.connection.client()?;
    if let Some(directory) = &args.patch_dir {
        std::fs::create_dir_all(directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
    }
    let report = kubernetes::runtime()?.block_on(async {
        let reads_cluster =
            args.read_cluster || args.api.kubeconfig.is_some() || args.api.context.is_some();
        let cluster = if reads_cluster {
            Some(args.api.client().await?)
        } else {
            None
        };
        recommend::run(&client, cluster.as_ref(), &request).await
    })?;
    if let Some(directory) = &args.patch_dir {
        let written = output::write_patch_files(directory, &report)?;
        writeln!(
            io::stderr(),
            "Patch files written to {}: {written}",
            directory.display()
        )?;
    }
    args.write(&report)?;
    let has_advice = report.rows.iter().any(|row| row.status != Status::Refused);
    Ok(if has_advice && report.failures.is_empty() {
        Outcome::Fine
    } else {
        Outcome::Findings
    })
}

impl Args {
    fn request(&self) -> anyhow::Result<Request> {
        let sizing = &self.sizing;
        let min_history = sizing
            .min_history
            .unwrap_or(USUAL_MIN_HISTORY.min(self.window / 2));
        ensure!(
            min_history <= self.window,
            "--min-history is longer than --window, so nothing could be advised"
        );
        // A whole minute lets a caching query front end reuse its answers.
        let end = self
            .end
            .map_or(Timestamp::now().as_second() / 60 * 60, Timestamp::as_second);
        let without_kind = |name: &String| name.rsplit('/').next().unwrap_or(name).to_owned();
        Ok(Request {
            window: Window::new(end, self.window.as_secs() as i64),
            scope: Scope {
                cluster_label: self.cluster_label.clone(),
                cluster: self.cluster.clone(),
                namespaces: std::collections::BTreeSet::from_iter(self.namespace.clone())
                    .into_iter()
                    .collect(),
            },
            workloads: self.workload.iter().map(without_kind).collect(),
            rules: Rules {
                min_history_seconds: min_history.as_secs() as i64,
                min_cores: sizing.min_cpu.milli_value() as f64 / 1000.0,
                min_bytes: sizing.min_memory.value() as f64,
                memory_headroom: sizing
                    .memory_headroom
                    .unwrap_or(crate::analysis::sizing::MEMORY_HEADROOM),
                wants_cpu_limit: sizing.cpu_limit,
                throttle_target: sizing.throttle_target,
            },
            startup_seconds: sizing.startup.as_secs() as i64,
            concurrency: self.concurrency.into(),
        })
    }

    fn write(&self, report: &Report) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        match self.output {
            Format::Table if self.explain => output::write_explanation(&mut out, report)?,
            Format::Table => output::write_table(&mut out, report)?,
            Format::Json => output::write_json(&mut out, report)?,
            Format::Csv => output::write_csv(&mut out, report)?,
            Format::Patch => output::write_patch_commands(&mut out, report)?,
        }
        if self.output != Format::Table {
            out.flush()?;
            return output::write_summary(&mut io::stderr(), report);
        }
        output::write_summary(&mut out, report)?;
        if !self.explain && !report.rows.is_empty() {
            writeln!(
                out,
                "MEMORY is today's request/limit → the advice for both. --explain shows how each number was reached."
            )?;
        }
        out.flush()
    }
}

fn parse_window(text: &str) -> Result<Duration, String> {
    let window = parse_duration(text)?;
    (SHORTEST_WINDOW..=LONGEST_WINDOW)
        .contains(&window)
        .then_some(window)
        .ok_or("must be from 5m to 366d".into())
}

fn parse_time(text: &str) -> Result<Timestamp, String> {
    text.parse()
        .map_err(|_| "expected a time with its zone, such as 2026-01-31T12:00:00Z".into())
}

/// The sign is required, since `0.5` could mean half a percent or a half.
fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text
        .trim()
        .strip_suffix('%')
        .and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    percent
        .map(|percent| percent / 100.0)
        .ok_or("expected a share from 0% to 100%, with its % sign".into())
}

fn parse_floor(text: &str) -> Result<Quantity, String> {
    let floor = text
        .parse::<Quantity>()
        .map_err(|error| error.to_string())?;
    floor
        .is_positive()
        .then_some(floor)
        .ok_or("must be above 0".into())
}
