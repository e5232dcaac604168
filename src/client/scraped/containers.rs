//! Running containers as their scrapes show them, in the form that an agent gives.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::series::{Families, pod_of};
use super::{LONGEST_INTERVAL, Scraped};
use crate::analysis::explain::{PodEvidence, RECENT, TargetPod};
use crate::analysis::node_report::Tree;
use crate::analysis::slowdown::{self, NodeLoad, Stretch};
use crate::client::prometheus::promql;
use crate::model::cpu::{CpuEstimate, Harm, Quota, Quotas};
use crate::model::{
    Amounts, Cgroup, CgroupId, Field, Leak, Level, Neighbour, Reading, Sample, Snapshot, Subject,
    WallClock, Window,
};
use crate::recorder::Recorder;
use crate::recorder::history::Passage;

const USAGE: &str = "cpu_usage_seconds_total";
const PERIOD_USEC: f64 = 100_000.0;
/// Each family that is a field of a reading, with how many of the field's unit make one of its own.
const FIELDS: [(&str, Field, f64); 17] = [
    (USAGE, Field::UsageUsec, 1e6),
    ("cpu_periods_total", Field::NrPeriods, 1.0),
    ("cpu_throttled_periods_total", Field::NrThrottled, 1.0),
    ("cpu_throttled_seconds_total", Field::ThrottledUsec, 1e6),
    ("cpu_held_seconds_total", Field::HeldUsec, 1e6),
    ("cpu_stalled_seconds_total", Field::StalledMs, 1e3),
    ("cpu_limit_cores", Field::CpuQuotaUsec, PERIOD_USEC),
    ("cpu_pressure_seconds_total", Field::CpuSomeUsec, 1e6),
    ("cpu_pressure_full_seconds_total", Field::CpuFullUsec, 1e6),
    ("memory_pressure_seconds_total", Field::MemorySomeUsec, 1e6),
    ("io_pressure_seconds_total", Field::IoSomeUsec, 1e6),
    ("memory_usage_bytes", Field::MemoryCurrent, 1.0),
    ("memory_active_file_bytes", Field::ActiveFile, 1.0),
    ("memory_inactive_file_bytes", Field::InactiveFile, 1.0),
    ("memory_shmem_bytes", Field::Shmem, 1.0),
    ("memory_high_bytes", Field::MemoryHigh, 1.0),
    ("memory_max_bytes", Field::MemoryMax, 1.0),
];
const OTHERS: [&str; 14] = [
    "start_time_seconds",
    "cpu_request_cores",
    "cpu_demand_cores",
    "cpu_demand_high_cores",
    "cpu_saturated",
    "cpu_burst_size_seconds",
    "cpu_burst_cpus",
    "cpu_burst_limit_cores",
    "cpu_stall_peak_seconds",
    "cpu_delayed_ratio",
    "cpu_throttle_harm",
    "memory_request_bytes",
    "memory_leak_bytes_per_second",
    "memory_leak_time_to_limit_seconds",
];
const OF_PODS: [&str; 4] = [
    "pod_info",
    "pod_cpu_limit_cores",
    "pod_memory_max_bytes",
    "pod_oom_incidents_total",
];

pub struct ScrapedNode {
    pub snapshot: Snapshot,
    pub cases: Vec<PodEvidence>,
}

impl Scraped {
    pub async fn nodes(&self, window: Duration) -> anyhow::Result<Vec<ScrapedNode>> {
        let (deaths, mut targets): (Vec<_>, Vec<_>) = self
            .deaths(RECENT.unsigned_abs())
            .await?
            .into_iter()
            .unzip();
        let own = FIELDS.iter().map(|it| it.0).chain(OTHERS);
        let own = Vec::from_iter(own.map(|name| format!("container_{name}")));
        let names = Vec::from_iter(own.iter().map(String::as_str).chain(OF_PODS));
        // Two scrapes at least, however short the window.
        let reach = window.max(Duration::from_secs(2 * LONGEST_INTERVAL as u64));
        let (scrapes, at) = (
            self.raw(&names, &self.in_scope, reach).await?,
            self.at.as_second(),
        );
        let living = scrapes.0.keys().map(|subject| scrapes.target(subject, at));
        targets.extend(
            living.filter(|it| it.is_listed == Some(true) && self.filter.admits_target(it)),
        );
        let mut by_node = BTreeMap::<Option<String>, BTreeMap<Subject, TargetPod>>::new();
        for target in targets {
            by_node
                .entry(target.node.clone())
                .or_default()
                .insert(target.subject.clone(), target);
        }

        let mut nodes = Vec::new();
        for (node, targets) in by_node {
            let mut snapshot = Snapshot {
                time: self.at,
                since: self.at.saturating_sub(RECENT)?,
                ..Recorder::default().snapshot()
            };
            snapshot.host.node_name.clone_from(&node);
            let mut stretches = Vec::new();
            for (id, (subject, families)) in (1..).zip(&scrapes.0) {
                let Some(pod) = scrapes
                    .pod(subject)
                    .filter(|_| targets.contains_key(&pod_of(subject)))
                else {
                    continue;
                };
                let Some(cgroup) = cgroup(id, subject, families, pod, at) else {
                    continue;
                };
                stretches.extend(stretch(&cgroup, families, pod, at, window));
                snapshot.cgroups.push(cgroup);
            }
            let load = self.load(node.as_deref(), &stretches, window).await?;
            let (tree, mut cases) = (Tree::new(&snapshot), Vec::new());
            for target in targets.into_values() {
                let mut case = PodEvidence::of(&tree, target, window);
                case.add_incidents(&deaths);
                for container in &mut case.containers {
                    let stretch = stretches
                        .iter()
                        .find(|it| Some(it.id) == container.live().map(|run| run.id));
                    container.slowdown = stretch
                        .map(|it| slowdown::explain(it, WallClock { zero_unix_ms: 0 }, || &load));
                }
                cases.push(case);
            }
            nodes.push(ScrapedNode { snapshot, cases });
        }
        Ok(nodes)
    }

    /// Asked for only if a container has waited for a CPU.
    async fn load(
        &self,
        node: Option<&str>,
        stretches: &[Stretch],
        window: Duration,
    ) -> anyhow::Result<NodeLoad> {
        let Some(node) = node.filter(|_| stretches.iter().any(Stretch::may_have_waited)) else {
            return Ok(NodeLoad::default());
        };
        let (here, at) = (
            format!("node={}", promql::quoted(node)),
            self.at.as_second(),
        );
        let range = promql::range((window.as_secs() as i64).max(2 * LONGEST_INTERVAL));
        let usage = self.selector(&[&format!("container_{USAGE}")], &here);
        let used = self.ask(&format!("rate({usage}{range})"), at).await?;
        let capacity = self
            .ask(
                &format!(
                    "max({})",
                    self.selector(&["node_cpu_capacity_cores"], &here)
                ),
                at,
            )
            .await?;
        let value = |families: &Families| families.value("", at);
        let neighbour = |(subject, families): (&Subject, &Families)| {
            let id = stretches
                .iter()
                .find(|it| it.subject == *subject)
                .map_or(0, |it| it.id);
            Some((
                id,
                Neighbour {
                    subject: subject.clone(),
                    cpu_cores: value(families)?,
                },
            ))
        };
        Ok(NodeLoad::new(
            used.0.iter().filter_map(neighbour).collect(),
            capacity.0.values().find_map(value),
        ))
    }
}

fn reading(families: &Families, scrape: i64) -> Reading {
    let mut reading = Reading::default();
    for (name, field, scale) in FIELDS {
        reading.set(
            field,
            families
                .scraped(name, scrape)
                .map(|(value, _)| (value * scale).round() as u64),
        );
    }
    reading.set(Field::CpuPeriodUsec, Some(PERIOD_USEC as u64));
    reading
}

/// `None` unless it was running at the last scrape of its pod up to `at`.
fn cgroup(
    id: CgroupId,
    subject: &Subject,
    families: &Families,
    pod: &Families,
    at: i64,
) -> Option<Cgroup> {
    let is_fresh = |scrape: &i64| (at - LONGEST_INTERVAL..=at).contains(scrape);
    let scrape = pod
        .points("oom_incidents_total")
        .iter()
        .map(|it| it.at)
        .rfind(is_fresh)?;
    let value = |name| families.scraped(name, scrape).map(|(value, _)| value);
    let is_pod = *subject == pod_of(subject);
    value(if is_pod { "info" } else { USAGE })?;
    let kernel = reading(families, scrape);
    let leak = || {
        Some(Leak {
            bytes_per_second: value("memory_leak_bytes_per_second")?,
            seconds_to_limit: (value("memory_leak_time_to_limit_seconds")? - (at - scrape) as f64)
                .max(0.0),
            limit_bytes: kernel.get(Field::MemoryMax)?,
            grown_seconds: 0.0,
        })
    };
    Some(Cgroup {
        id,
        parent: None,
        level: if is_pod { Level::Pod } else { Level::Container },
        subject: subject.clone(),
        qos_class: None,
        is_live: true,
        started: value("start_time_seconds")
            .and_then(|time| Timestamp::from_second(time as i64).ok()),
        ended: None,
        requests: Amounts {
            cpu_cores: value("cpu_request_cores"),
            memory_bytes: value("memory_request_bytes").map(|bytes| bytes as u64),
        },
        leak: leak(),
        kernel,
        held_seconds: None,
        window: Window::default(),
        named_pod: None,
        cpu_histogram: None,
        devices: Vec::new(),
    })
}

/// Between the first and last scrapes of the window that are of one run, under one limit.
fn stretch(
    cgroup: &Cgroup,
    families: &Families,
    pod: &Families,
    at: i64,
    window: Duration,
) -> Option<Stretch> {
    let sample = |scrape: i64| Sample {
        at: scrape.unsigned_abs() * 1000,
        span: 0,
        reading: reading(families, scrape),
    };
    let earlier = families.points(USAGE).into_iter().rev().map(|it| it.at);
    let mut earlier = earlier.filter(|&scrape| scrape <= at);
    let mut scrapes = vec![earlier.next()?];
    let last = sample(scrapes[0]);
    let mut first = last.clone();
    for scrape in earlier {
        let before = sample(scrape);
        let has_only_risen = [Field::UsageUsec, Field::StalledMs, Field::HeldUsec]
            .iter()
            .all(|&it| before.reading.get(it) <= first.reading.get(it));
        let is_same_run = cgroup
            .started
            .is_none_or(|started| started.as_second() <= scrape);
        let is_wanted = scrapes.len() < 2 || at - scrape <= window.as_secs() as i64;
        if !(is_wanted
            && has_only_risen
            && is_same_run
            && before.reading.cpu_limit_cores() == last.reading.cpu_limit_cores())
        {
            break;
        }
        first = before;
        scrapes.push(scrape);
    }
    let mut stretch = Stretch {
        id: cgroup.id,
        subject: cgroup.subject.clone(),
        from: first.at,
        to: last.at,
        quotas: Quotas {
            own: Quota::of(&last.reading),
            pod: Quota::of(&reading(pod, scrapes[0])),
            is_inherited: false,
        },
        own: Passage::between(first, last),
        ..Stretch::default()
    };
    let estimates = scrapes
        .iter()
        .rev()
        .filter_map(|&scrape| estimate(families, scrape, &stretch));
    stretch.scraped = Some(estimates.max_by_key(|(cpu, _)| cpu.quota_harm)?);
    (stretch.to > stretch.from).then_some(stretch)
}

fn estimate(families: &Families, scrape: i64, stretch: &Stretch) -> Option<(CpuEstimate, f64)> {
    let value = |name| families.scraped(name, scrape).map(|(value, _)| value);
    let (first, last, seconds) = (
        &stretch.own.first.reading,
        &stretch.own.last.reading,
        stretch.seconds().max(1.0),
    );
    let cpu = CpuEstimate {
        saturated: value("cpu_saturated")? > 0.0,
        demand_low_cores: stretch.spent(Field::UsageUsec)? / seconds,
        demand_high_cores: value("cpu_demand_high_cores")?,
        burst_seconds: value("cpu_burst_size_seconds"),
        burst_cpus: value("cpu_burst_cpus")?,
        burst_limit_cores: value("cpu_burst_limit_cores")?,
        quota_harm: *[Harm::None, Harm::Slight, Harm::Serious]
            .get(value("cpu_throttle_harm")? as usize)?,
        quota_stalled_share: (last.rise(first, Field::StalledMs)? as f64 / 1000.0 / seconds)
            .min(1.0),
        worst_stall_seconds: value("cpu_stall_peak_seconds")?,
        delayed_share: value("cpu_delayed_ratio")?,
        tail_slowdown: None,
    };
    Some((cpu, value("cpu_demand_cores")?))
}
