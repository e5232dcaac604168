//! `cgsight allocatable`.

use std::io::{self, Write};

use anyhow::{bail, ensure};
use serde::Serialize;

use super::Outcome;
use crate::admission::allocatable::{
    Amounts, Eviction, Fit, KubeletConfiguration, Node, Profile, Resource,
};
use crate::model::text;

const EXAMPLES: &str = "\
Examples:
  cgsight allocatable --profile gke --cpu 8 --memory 16Gi --disk 20Gi
  cgsight allocatable --profile eks --cpu 4 --memory 16Gi --max-pods 58 --pod cpu=500m,memory=1Gi
  cgsight allocatable --cpu 16 --memory 64Gi --kube-reserved cpu=200m,memory=2Gi -o kubelet

Exit status: 0 fine, 1 nothing is left or the pod does not fit, 2 bad usage.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Whose formula sets kube-reserved
    #[arg(long, value_enum, default_value = "custom")]
    profile: Profile,

    /// The node's CPUs
    #[arg(long, value_name = "CORES", value_parser = |text: &str| capacity(Resource::Cpu, text))]
    cpu: u64,

    /// The node's memory, such as 16Gi
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| capacity(Resource::Memory, text))]
    memory: u64,

    /// The size of the disk that holds ephemeral storage
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| capacity(Resource::Storage, text))]
    disk: Option<u64>,

    /// The kubelet's maxPods
    #[arg(long, value_name = "COUNT", default_value_t = 110, value_parser = clap::value_parser!(u32).range(1..))]
    max_pods: u32,

    /// Replaces the profile's value for each resource named: cpu=100m,memory=1Gi,ephemeral-storage=1Gi
    #[arg(long, value_name = "LIST")]
    kube_reserved: Option<Amounts>,

    /// Reserved for the operating system, in the same form
    #[arg(long, value_name = "LIST")]
    system_reserved: Option<Amounts>,

    /// Replaces the kubelet's default for each signal named: memory.available=5%,nodefs.available=10Gi
    #[arg(long, value_name = "LIST")]
    eviction_hard: Option<Eviction>,

    /// Count how many pods with these requests fit: cpu=500m,memory=1Gi
    #[arg(long, value_name = "LIST")]
    pod: Option<Amounts>,

    /// The form of the report
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// Only the KubeletConfiguration, as YAML
    Kubelet,
}

fn capacity(resource: Resource, text: &str) -> anyhow::Result<u64> {
    let amount = resource.amount(text)?;
    ensure!(amount > 0, "it must be above zero");
    ensure!(
        resource == Resource::Cpu || amount >= 1 << 20,
        "that is {amount} bytes; give a unit, such as Mi or Gi"
    );
    Ok(amount)
}

#[derive(Serialize)]
struct Report {
    profile: Profile,
    #[serde(flatten)]
    allocatable: Figures,
    max_pods: u32,
    capacity: Figures,
    kube_reserved: Figures,
    system_reserved: Figures,
    eviction_threshold: Figures,
    fit: Option<Fit>,
    kubelet_configuration: KubeletConfiguration,
}

#[derive(Serialize)]
struct Figures {
    cpu_cores: f64,
    memory_bytes: u64,
    /// `None` without `--disk`.
    ephemeral_bytes: Option<u64>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    if args.disk.is_none()
        && args
            .pod
            .as_ref()
            .is_some_and(|pod| pod.get(Resource::Storage).is_some())
    {
        bail!("--pod asks for ephemeral-storage; give the node's with --disk");
    }
    let sizes = [(Resource::Cpu, args.cpu), (Resource::Memory, args.memory)];
    let capacity = Amounts(
        sizes
            .into_iter()
            .chain(args.disk.map(|disk| (Resource::Storage, disk)))
            .collect(),
    );
    let mut node = Node::new(args.profile, capacity, args.max_pods);
    node.kube_reserved
        .0
        .extend(args.kube_reserved.unwrap_or_default().0);
    node.system_reserved = args.system_reserved.unwrap_or_default();
    node.set_thresholds(args.eviction_hard.unwrap_or_default());

    let report = Report::new(args.profile, &node, args.pod.as_ref());
    let mut out = io::stdout().lock();
    match args.output {
        Format::Text => write_text(&mut out, &report, args.pod.as_ref())?,
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?,
        Format::Kubelet => write!(
            out,
            "{}",
            serde_saphyr::to_string(&report.kubelet_configuration)?
        )?,
    }
    let mut outcome = if report.fit.is_some_and(|fit| fit.pods == 0) {
        Outcome::Findings
    } else {
        Outcome::Fine
    };
    for (resource, _) in node
        .allocatable()
        .0
        .into_iter()
        .filter(|&(_, left)| left == 0)
    {
        writeln!(
            io::stderr(),
            "cgsight: the reservations leave no {} for pods",
            resource.name()
        )?;
        outcome = Outcome::Findings;
    }
    Ok(outcome)
}

impl Report {
    fn new(profile: Profile, node: &Node, pod: Option<&Amounts>) -> Self {
        let figures = |amounts: &Amounts| {
            let amount = |resource| amounts.get(resource).unwrap_or(0);
            Figures {
                cpu_cores: amount(Resource::Cpu) as f64 / 1000.0,
                memory_bytes: amount(Resource::Memory),
                ephemeral_bytes: node
                    .capacity
                    .get(Resource::Storage)
                    .map(|_| amount(Resource::Storage)),
            }
        };
        Self {
            profile,
            allocatable: figures(&node.allocatable()),
            max_pods: node.max_pods,
            capacity: figures(&node.capacity),
            kube_reserved: figures(&node.kube_reserved),
            system_reserved: figures(&node.system_reserved),
            eviction_threshold: figures(&node.eviction_thresholds()),
            fit: pod.map(|requests| node.fit(requests)),
            kubelet_configuration: node.kubelet_configuration(),
        }
    }
}

impl Figures {
    fn columns(&self) -> impl Iterator<Item = f64> {
        [self.cpu_cores, self.memory_bytes as f64]
            .into_iter()
            .chain(self.ephemeral_bytes.map(|bytes| bytes as f64))
    }

    fn row(&self, label: &str) -> Vec<String> {
        let formats = [text::cores, text::bytes, text::bytes];
        let cells = self
            .columns()
            .zip(formats)
            .map(|(value, format)| format(value));
        [label.into()].into_iter().chain(cells).collect()
    }
}

fn write_text(out: &mut impl Write, report: &Report, pod: Option<&Amounts>) -> anyhow::Result<()> {
    let shares = report.allocatable.columns().zip(report.capacity.columns());
    let shares = shares.map(|(left, all)| format!("{:.1}%", 100.0 * left / all));
    let rows = [
        report.capacity.row("capacity"),
        report.kube_reserved.row("- kube-reserved"),
        report.system_reserved.row("- system-reserved"),
        report.eviction_threshold.row("- eviction threshold"),
        report.allocatable.row("= allocatable"),
        ["  of capacity".into()].into_iter().chain(shares).collect(),
    ];
    text::write_table(
        out,
        &["", "CPU", "MEMORY", "EPHEMERAL-STORAGE"][..rows[0].len()],
        &rows,
    )?;
    if let Some((fit, pod)) = report.fit.as_ref().zip(pod) {
        let (count, bound) = (fit.pods, fit.limited_by.join(" and "));
        writeln!(
            out,
            "\nPods of {pod} that fit on the empty node: {count}, limited by {bound}"
        )?;
    }
    Ok(write!(
        out,
        "\n{}",
        serde_saphyr::to_string(&report.kubelet_configuration)?
    )?)
}
