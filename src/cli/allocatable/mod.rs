//! `cgsight allocatable`.

mod report;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use report::{Report, write_text};

use super::Outcome;
use crate::admission::allocatable::{Amounts, Eviction, Node, Profile, Reported, Resource};

const DEFAULT_MAX_PODS: u32 = 110;

const EXAMPLES: &str = "\
Examples:
  cgsight allocatable --profile gke --cpu 8 --memory 16Gi --disk 20Gi
  cgsight allocatable --profile eks --cpu 4 --memory 16Gi --max-pods 58 --pod cpu=500m,memory=1Gi
  cgsight allocatable --cpu 16 --memory 64Gi --kube-reserved cpu=200m,memory=2Gi -o kubelet
  kubectl get node worker-1 -o json | cgsight allocatable --node-file - --pod cpu=500m,memory=1Gi

Exit status: 0 fine, 1 nothing is left or the pod does not fit, 2 bad usage.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Whose formula sets kube-reserved
    #[arg(long, value_enum, default_value = "custom")]
    profile: Profile,

    /// The node's CPUs
    #[arg(long, value_name = "CORES", value_parser = |text: &str| capacity(Resource::Cpu, text))]
    #[arg(required_unless_present = "node_file")]
    cpu: Option<u64>,

    /// The machine's nominal memory, such as 16Gi
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| capacity(Resource::Memory, text))]
    #[arg(required_unless_present = "node_file")]
    memory: Option<u64>,

    /// The size of the disk that holds ephemeral storage
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| capacity(Resource::Storage, text))]
    disk: Option<u64>,

    /// What the node reports as its capacity, which is less than its nominal size: memory=16393264Ki
    #[arg(long, value_name = "LIST")]
    capacity: Option<Amounts>,

    /// The output of `kubectl get node NAME -o json`, or - for standard input
    #[arg(long, value_name = "FILE")]
    node_file: Option<PathBuf>,

    /// The kubelet's maxPods [default: the Node's, or 110]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    max_pods: Option<u32>,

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

impl Args {
    /// The node that the flags describe, and what they left open.
    fn node(&self) -> anyhow::Result<(Node, Vec<String>)> {
        let reported = self.node_file.as_deref().map(Reported::read).transpose()?;
        let reported = reported.as_ref();
        let sizes = Resource::ALL
            .into_iter()
            .zip([self.cpu, self.memory, self.disk]);
        let given = Amounts(sizes.filter_map(|(it, size)| Some((it, size?))).collect());
        let mut actual = reported.map(|it| it.capacity.clone()).unwrap_or_default();
        actual.0.extend(self.capacity.iter().flat_map(|it| &it.0));
        ensure!(
            !actual.0.values().any(|&size| size == 0),
            "--capacity must be above zero"
        );
        let (nominal, capacity) = (actual.with(&given), given.with(&actual));

        let max_pods = self.max_pods.or(reported.and_then(|it| it.max_pods));
        let pods = max_pods.unwrap_or(DEFAULT_MAX_PODS);
        let mut node = Node::new(self.profile, &nominal, capacity, pods);
        node.huge_page_bytes = reported.map_or(0, |it| it.huge_page_bytes);
        let mut assumptions = Vec::new();
        if max_pods.is_none() {
            let caveat = self.profile.max_pods_caveat();
            assumptions.push(format!("the node takes {pods} pods{caveat} (--max-pods)"));
        }
        if actual.get(Resource::Memory).is_none() {
            let text =
                "all of --memory is capacity; real nodes report a few percent less (--capacity)";
            assumptions.push(text.into());
        }
        let wants_formula = self.memory.is_some() || self.max_pods.is_some();
        let wants_formula = wants_formula && self.profile != Profile::Custom;
        match reported.filter(|it| !wants_formula && !it.allocatable.0.is_empty()) {
            Some(reported) => {
                node.reserve_to_leave(&reported.allocatable);
                let text =
                    "what the Node withholds is the default thresholds, and the rest kube-reserved";
                assumptions.push(text.into());
            }
            None => assumptions.extend(self.formula_caveat()),
        }
        node.kube_reserved = node
            .kube_reserved
            .with(&self.kube_reserved.clone().unwrap_or_default());
        node.system_reserved = self.system_reserved.clone().unwrap_or_default();
        node.set_thresholds(self.eviction_hard.clone().unwrap_or_default());
        Ok((node, assumptions))
    }

    fn formula_caveat(&self) -> Option<String> {
        let is_reserved = self.kube_reserved.is_some() || self.system_reserved.is_some();
        let caveat = match self.profile {
            Profile::Custom if is_reserved => return None,
            Profile::Custom => "nothing is reserved (--profile, --kube-reserved)",
            Profile::Gke | Profile::Gke137 if self.memory.is_none() => {
                "the capacity is the nominal size, by which GKE reserves (--memory)"
            }
            _ => {
                "the provider reserves just what it publishes (--node-file has a real node's figures)"
            }
        };
        Some(caveat.into())
    }
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let (node, assumptions) = args.node()?;
    let asks_for_disk = args.pod.as_ref().and_then(|pod| pod.get(Resource::Storage));
    if asks_for_disk.is_some() && node.capacity.get(Resource::Storage).is_none() {
        bail!("--pod asks for ephemeral-storage; give the node's with --disk");
    }
    let report = Report::new(args.profile, &node, args.pod.as_ref(), assumptions);
    let mut out = io::stdout().lock();
    match args.output {
        Format::Text => write_text(&mut out, &report, args.pod.as_ref())?,
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?,
        Format::Kubelet => {
            for assumption in &report.assumptions {
                writeln!(io::stderr(), "cgsight: assumed: {assumption}")?;
            }
            let yaml = serde_saphyr::to_string(&report.kubelet_configuration)?;
            write!(out, "{yaml}")?;
        }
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
