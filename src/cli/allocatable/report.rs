//! The report of `cgsight allocatable`, as JSON and as text.

use std::io::Write;

use serde::Serialize;

use crate::admission::allocatable::{Amounts, Fit, KubeletConfiguration, Node, Profile, Resource};
use crate::model::text;

#[derive(Serialize)]
pub struct Report {
    profile: Profile,
    #[serde(flatten)]
    allocatable: Figures,
    max_pods: u32,
    capacity: Figures,
    kube_reserved: Figures,
    system_reserved: Figures,
    eviction_threshold: Figures,
    huge_pages: Figures,
    pub fit: Option<Fit>,
    pub assumptions: Vec<String>,
    pub kubelet_configuration: KubeletConfiguration,
}

#[derive(Serialize)]
struct Figures {
    cpu_cores: f64,
    memory_bytes: u64,
    /// `None` without `--disk`.
    ephemeral_bytes: Option<u64>,
}

impl Report {
    pub fn new(
        profile: Profile,
        node: &Node,
        pod: Option<&Amounts>,
        assumptions: Vec<String>,
    ) -> Self {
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
            huge_pages: figures(&node.huge_pages()),
            assumptions,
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

pub fn write_text(
    out: &mut impl Write,
    report: &Report,
    pod: Option<&Amounts>,
) -> anyhow::Result<()> {
    let shares = report.allocatable.columns().zip(report.capacity.columns());
    let shares = shares.map(|(left, all)| format!("{:.1}%", 100.0 * left / all));
    let mut rows = vec![
        report.capacity.row("capacity"),
        report.kube_reserved.row("- kube-reserved"),
        report.system_reserved.row("- system-reserved"),
        report.eviction_threshold.row("- eviction threshold"),
    ];
    if report.huge_pages.memory_bytes > 0 {
        rows.push(report.huge_pages.row("- huge pages"));
    }
    rows.push(report.allocatable.row("= allocatable"));
    rows.push(["  of capacity".into()].into_iter().chain(shares).collect());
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
    for (index, assumption) in report.assumptions.iter().enumerate() {
        let gap = if index == 0 { "\n" } else { "" };
        writeln!(out, "{gap}Assumed: {assumption}.")?;
    }
    Ok(write!(
        out,
        "\n{}",
        serde_saphyr::to_string(&report.kubelet_configuration)?
    )?)
}
