//! `cgsight check`.

mod sarif;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::bail;

use super::Outcome;
use crate::admission::check::{self, Report, Settings, WarningKind};
use crate::admission::manifest::Inventory;
use crate::kubernetes::{self, ClusterArgs};
use crate::model::kubelet::memory::{MemoryQos, ReservationPolicy};
use crate::model::quantity::Quantity;
use crate::model::text::printable;

const EXAMPLES: &str = "\
Examples:
  cgsight check deploy/ policy.yaml
  helm template shop ./chart | cgsight check - policy.yaml
  cgsight check --live -n shop deploy/           against the namespace's policy and quota use
  cgsight check --live -n shop limitrange.yaml   which running pods would it refuse?

Exit status: 0 all admitted, 1 a refusal (or a warning, with --strict), 2 unreadable input or
nothing to check.";

/// The kubelet's default up to 1.36.
const OLD_THROTTLING_FACTOR: f64 = 0.9;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// YAML or JSON files, directories of them, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// The namespace of objects that name none [default: default, or the context's with --live]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// Leave out the files and directories whose path ends like this, such as charts or '*-values.yaml'
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,

    /// Pass even if the input has no workload or claim to check
    #[arg(long)]
    allow_empty: bool,

    /// How many pods a DaemonSet makes [default: 1]
    #[arg(long, value_name = "COUNT")]
    nodes: Option<u64>,

    /// The form of the report
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,

    /// With -o sarif, the file to annotate for what comes from standard input or the cluster
    #[arg(long, value_name = "FILE")]
    annotate: Option<String>,

    /// Print only refusals, warnings and the summary
    #[arg(short, long)]
    quiet: bool,

    /// Switch these warnings off
    #[arg(
        long,
        value_name = "WARNING",
        value_delimiter = ',',
        help_heading = "Warnings"
    )]
    ignore: Vec<WarningKind>,

    /// Switch all warnings off
    #[arg(long, help_heading = "Warnings")]
    no_warnings: bool,

    /// Exit with status 1 on a warning too
    #[arg(long, conflicts_with = "no_warnings", help_heading = "Warnings")]
    strict: bool,

    #[command(flatten, next_help_heading = "The node's Memory QoS")]
    memory: MemoryArgs,

    /// Also read policy, quota use and running pods from the cluster
    #[arg(long, help_heading = "Cluster")]
    live: bool,

    #[command(flatten, next_help_heading = "Cluster")]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    /// To annotate a pull request
    Sarif,
}

#[derive(clap::Args)]
struct MemoryArgs {
    /// What protection a memory request buys
    #[arg(long, value_enum, value_name = "POLICY", default_value = "none")]
    memory_qos: Protection,

    /// The kubelet's memoryThrottlingFactor, which sets memory.high [default: 0.9 with min-for-all]
    #[arg(long, value_name = "FACTOR", value_parser = factor)]
    memory_throttling_factor: Option<f64>,

    /// The node's memory less its reservations, for the memory.high of containers with no limit
    #[arg(long, value_name = "SIZE", value_parser = size)]
    node_memory: Option<u64>,

    /// The node's page size, to which memory values are rounded down
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "4Ki")]
    page_size: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Protection {
    /// No memory.min or memory.low, as on a default node
    None,
    /// memory.min for every pod: the MemoryQoS feature gate, 1.27 to 1.35
    MinForAll,
    /// memory.min if Guaranteed, memory.low if Burstable: TieredReservation, from 1.36
    Tiered,
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&factor| factor > 0.0 && factor <= 1.0)
        .ok_or("expected a number above 0, up to 1")
}

fn size(text: &str) -> anyhow::Result<u64> {
    match text.parse::<Quantity>()?.value() {
        bytes @ 1024.. => Ok(bytes as u64),
        _ => bail!("expected a size with a unit, such as 4Ki or 16Gi"),
    }
}

impl MemoryArgs {
    fn settings(&self) -> MemoryQos {
        let old_default =
            (self.memory_qos == Protection::MinForAll).then_some(OLD_THROTTLING_FACTOR);
        MemoryQos {
            policy: match self.memory_qos {
                Protection::None => ReservationPolicy::None,
                Protection::MinForAll => ReservationPolicy::MinForAll,
                Protection::Tiered => ReservationPolicy::Tiered,
            },
            throttling_factor: self.memory_throttling_factor.or(old_default),
            page_bytes: self.page_size,
            node_allocatable_bytes: self.node_memory,
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let (input, cluster) = if args.live {
        kubernetes::runtime()?.block_on(read_with_cluster(args))?
    } else {
        (
            read_files(args, args.namespace.as_deref().unwrap_or("default"))?,
            Inventory::default(),
        )
    };
    let settings = Settings {
        nodes: args.nodes,
        memory_qos: args.memory.settings(),
    };
    let mut report = check::run(input, &cluster, &settings);
    report
        .warnings
        .retain(|warning| !args.no_warnings && !args.ignore.contains(&warning.id));

    // A closed pipe, as with `| head`, must not turn a refusal into status 0.
    match write(&report, args) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    for error in &report.errors {
        let _ = writeln!(
            io::stderr(),
            "{}",
            printable(&format!("{}: error: {}", error.location, error.message))
        );
    }
    if !report.errors.is_empty() {
        return Ok(Outcome::BadInput);
    }
    if report.verdicts().any(|verdict| !verdict.admitted)
        || (args.strict && !report.warnings.is_empty())
    {
        return Ok(Outcome::Findings);
    }
    // A new policy that meets no running pod has its answer.
    let is_answered = args.live && !report.policies.is_empty();
    if report.has_checked_nothing() && !is_answered && !args.allow_empty {
        bail!("nothing was checked; pass the workloads too, or --allow-empty");
    }
    Ok(Outcome::Fine)
}

fn read_files(args: &Args, namespace: &str) -> anyhow::Result<Inventory> {
    kubernetes::check_namespace_name(namespace)?;
    let mut input = Inventory::new(namespace);
    for path in &args.files {
        input.read_path(path, &args.exclude);
    }
    // Otherwise a failed `helm template` in front of the pipe would pass.
    if !input.has_seen_objects && input.problems.is_empty() {
        bail!(
            "the input holds no Kubernetes object; pass manifests, or a directory of .yaml or .json files"
        );
    }
    Ok(input)
}

async fn read_with_cluster(args: &Args) -> anyhow::Result<(Inventory, Inventory)> {
    let client = args.cluster.client().await?;
    let namespace = args
        .namespace
        .as_deref()
        .unwrap_or(client.default_namespace());
    let input = read_files(args, namespace)?;
    let (cluster, forbidden) = crate::remote::cluster_policies::read(&client, &input).await?;
    if !forbidden.is_empty() {
        let resources = forbidden.join(", ");
        let _ = writeln!(
            io::stderr(),
            "cgsight: not allowed to list {resources}; only those in the input count"
        );
    }
    Ok((input, cluster))
}

fn write(report: &Report, args: &Args) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match args.output {
        Output::Text => text::write_text(&mut out, report, args.quiet)?,
        Output::Sarif => writeln!(out, "{:#}", sarif::sarif(report, args.annotate.as_deref()))?,
        Output::Json => {
            serde_json::to_writer_pretty(&mut out, report)?;
            writeln!(out)?;
        }
    }
    out.flush()
}
