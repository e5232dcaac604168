//! Allocation against utilisation: totals, what the patches free, and what that is worth.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Report;
use super::advice::{Advice, Placement, WarningKind};
use super::settings::Resource;
use crate::analysis::sizing::MIB;

const HOURS_PER_MONTH: f64 = 730.0;
const GIB: f64 = 1024.0 * MIB;
/// For ranking, a core is worth this much memory: the ratio of a general-purpose node.
const BYTES_PER_CORE: f64 = 4.0 * GIB;

/// Cores and bytes as one figure, to rank by.
pub fn worth(cores: f64, bytes: f64) -> f64 {
    cores + bytes / BYTES_PER_CORE
}

/// For an hour, in any currency.
#[derive(Clone, Copy, Debug)]
pub struct Prices {
    pub per_core: f64,
    pub per_gib: f64,
}

/// Over all replicas. What is freed is net of raises, and may be negative.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Amounts {
    pub requested: f64,
    pub used: f64,
    /// By the patches.
    pub freed: f64,
    /// By the advice that patches leave out.
    pub freed_by_hand: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Totals {
    pub name: String,
    pub containers: usize,
    pub cpu_cores: Amounts,
    pub memory_bytes: Amounts,
    pub monthly_cost: Option<Amounts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Nodes {
    pub count: u64,
    /// How many of the mean size the requests fill today, and after the patches.
    pub filled: u64,
    pub filled_after: u64,
}

#[derive(Debug, Serialize)]
pub struct Fleet {
    pub total: Totals,
    /// Most freed first, like the groups.
    pub namespaces: Vec<Totals>,
    pub label: Option<String>,
    pub groups: Vec<Totals>,
    pub nodes: Option<Nodes>,
}

impl Fleet {
    pub fn of(report: &Report) -> Self {
        let totals = |name: &str, rows: &[&Advice]| Totals::of(name, rows, report.prices);
        let by = |key: fn(&Advice) -> &str| {
            let mut groups = BTreeMap::<&str, Vec<&Advice>>::new();
            for row in &report.rows {
                groups.entry(key(row)).or_default().push(row);
            }
            let mut all = Vec::from_iter(groups.iter().map(|(name, rows)| totals(name, rows)));
            let freed = |it: &Totals| worth(it.cpu_cores.freed, it.memory_bytes.freed);
            all.sort_by(|a, b| freed(b).total_cmp(&freed(a)));
            all
        };
        let total = totals("Total", &Vec::from_iter(&report.rows));
        Self {
            namespaces: by(|row| &row.namespace),
            groups: match report.group_by {
                Some(_) => by(|row| row.group.as_deref().unwrap_or("(none)")),
                None => Vec::new(),
            },
            label: report.group_by.clone(),
            nodes: nodes(report, &total),
            total,
        }
    }
}

impl Totals {
    fn of(name: &str, rows: &[&Advice], prices: Option<Prices>) -> Self {
        let [cpu, memory] = Resource::BOTH.map(|resource| Amounts::of(rows, resource));
        let cost = |prices: Prices| {
            let of = |part: fn(&Amounts) -> f64| {
                let hourly = part(&cpu) * prices.per_core + part(&memory) / GIB * prices.per_gib;
                (hourly * HOURS_PER_MONTH * 100.0).round() / 100.0
            };
            Amounts {
                requested: of(|it| it.requested),
                used: of(|it| it.used),
                freed: of(|it| it.freed),
                freed_by_hand: of(|it| it.freed_by_hand),
            }
        };
        Self {
            name: name.into(),
            containers: rows.len(),
            cpu_cores: cpu,
            memory_bytes: memory,
            monthly_cost: prices.map(cost),
        }
    }

    pub fn amounts(&self, resource: Resource) -> Amounts {
        resource.pick(self.cpu_cores, self.memory_bytes)
    }
}

impl Amounts {
    fn of(rows: &[&Advice], resource: Resource) -> Self {
        let scale = resource.pick(1000.0, 1.0);
        let sum = |of_pod: &dyn Fn(&Advice) -> Option<f64>| {
            let all = rows
                .iter()
                .filter_map(|row| Some(of_pod(row)? * row.counted_replicas));
            (all.sum::<f64>() * scale).round() / scale + 0.0
        };
        let freed = |row: &Advice, is_patched: bool| {
            let counts = row.is_worthwhile(resource)
                && row.is_patched(resource) == is_patched
                && row.placement != Placement::Absent
                && !row.warns_of(WarningKind::PodLevel);
            let today = row.current().of(resource).request;
            let today = today.or(row.requests_are_known.then_some(0.0))?;
            Some(today - row.advised().of(resource).request.filter(|_| counts)?)
        };
        let mean_bytes = |row: &Advice| row.memory.mean_bytes.map(|bytes| bytes as f64);
        Self {
            requested: sum(&|row| row.current().of(resource).request),
            used: sum(&|row| resource.pick(row.cpu.usage_mean_cores, mean_bytes(row))),
            freed: sum(&|row| freed(row, true)),
            freed_by_hand: sum(&|row| freed(row, false)),
        }
    }
}

/// The scarcer resource decides, before and after.
fn nodes(report: &Report, total: &Totals) -> Option<Nodes> {
    let count = report.nodes.filter(|&count| count > 0)?;
    let filled = |after: bool| {
        let shares = Resource::BOTH.map(|resource| {
            let (cluster, listed) = (report.allocation(resource), total.amounts(resource));
            let listed_is_all = (!report.is_narrowed).then_some(listed.requested);
            let requested = cluster.requested.or(listed_is_all)?.max(listed.requested);
            let freed = if after { listed.freed } else { 0.0 };
            Some((requested - freed) / cluster.allocatable.filter(|&it| it > 0.0)?)
        });
        Some(((shares[0]?.max(shares[1]?) * count as f64).ceil() as u64).max(1))
    };
    Some(Nodes {
        count,
        filled: filled(false)?,
        filled_after: filled(true)?,
    })
}
