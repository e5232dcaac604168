//! What holds for a pod whether or not anything is wrong: its use, its class and its standing on the node.

use std::sync::Arc;

use serde::Serialize;

use super::evidence::{ContainerEvidence, PodEvidence};
use crate::analysis::node_report::{Tree, eviction};
use crate::model::kubelet::{self, QosClass};
use crate::model::runtime::Identity;
use crate::model::text::{percent, size};
use crate::model::{Amounts, Container, Field, Incident, IncidentKind, Pod, Point, Slowdown};

/// Of one container. Means and peaks are over the window; the rest is the latest sample.
#[derive(Clone, Debug, Serialize)]
pub struct ContainerSummary {
    pub name: Arc<str>,
    pub is_running: bool,
    pub restarts: Option<u32>,
    pub runtime: Option<Identity>,
    /// How much of the window it ran for.
    #[serde(skip)]
    pub sampled_seconds: f64,
    pub cpu: Cpu,
    pub memory: Memory,
    /// What the kubelet gives it.
    pub oom_score_adj: Option<i32>,
    pub slowdown: Option<Slowdown>,
    pub last_oom: Option<Incident>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cpu {
    pub request_cores: Option<f64>,
    pub limit_cores: Option<f64>,
    pub mean_cores: Option<f64>,
    pub peak_cores: Option<f64>,
    pub throttle_ratio: Option<f64>,
    pub weight: Option<u64>,
    /// What the weights give it when everything on the node is busy.
    pub contended_cores: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Memory {
    pub request_bytes: Option<u64>,
    pub limit_bytes: Option<u64>,
    pub usage_bytes: Option<u64>,
    pub working_set_bytes: Option<u64>,
    pub unreclaimable_bytes: Option<u64>,
    pub usage_peak_bytes: Option<u64>,
    pub working_set_peak_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Qos {
    pub class: QosClass,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct EvictionRank {
    /// 1 is the first victim. Absent for a pod that the kubelet never evicts.
    pub rank: Option<usize>,
    pub of: usize,
    pub priority: i32,
    pub excess_bytes: Option<i64>,
    pub node_headroom_bytes: Option<i64>,
}

impl ContainerSummary {
    pub fn of(case: &PodEvidence, container: &ContainerEvidence, tree: Option<&Tree>) -> Self {
        let (spec, last_run) = (container.spec.as_ref(), container.runs.last());
        let requests = spec
            .map(|spec| spec.requests)
            .or(last_run.map(|run| run.requests))
            .unwrap_or_default();
        let limits = spec.map(|spec| spec.limits).unwrap_or_default();
        let now = container
            .live()
            .map(|run| run.kernel.clone())
            .unwrap_or_default();
        let capacity = tree
            .map(|tree| tree.snapshot.node.capacity)
            .unwrap_or_default();
        let share = tree
            .zip(container.live())
            .and_then(|(tree, run)| tree.contended_cpu_share(run));
        // The ratio is of the same time as the slowdown.
        let settled = container
            .slowdown
            .as_ref()
            .map_or(i64::MIN, |slowdown| slowdown.start.as_millisecond());
        let cpu_points = || container.points().filter(|point| point.unix_ms > settled);
        let total = |field: fn(&Point) -> Option<u64>| {
            cpu_points()
                .filter_map(field)
                .map(|n| n as f64)
                .sum::<f64>()
        };
        // The latest sample can be newer than the last whole step.
        let highest = |field: fn(&Point) -> Option<u64>, latest: Option<u64>| {
            let of_steps = container.points().filter_map(field).max()?;
            Some(of_steps.max(latest.unwrap_or(0)))
        };
        let steps = container.series.iter().flat_map(|series| {
            series.points.iter().filter_map(|point| {
                let seconds = point.covered_seconds.unwrap_or(series.step_seconds);
                Some((point.cpu_cores? * seconds, seconds))
            })
        });
        let (used_seconds, sampled_seconds) =
            steps.fold((0.0, 0.0), |sums, step| (sums.0 + step.0, sums.1 + step.1));
        let periods = Some(total(|point| point.periods)).filter(|&periods| periods > 0.0);
        let pod = case.target.pod.as_deref();
        Self {
            name: container.name.clone(),
            is_running: container.live().is_some()
                || (container.runs.is_empty() && spec.is_some_and(|spec| spec.started.is_some())),
            restarts: spec.map(|spec| spec.restarts),
            sampled_seconds,
            runtime: spec.and_then(|spec| spec.runtime).map(|it| it.identity()),
            cpu: Cpu {
                request_cores: requests.cpu_cores,
                limit_cores: now
                    .cpu_limit_cores()
                    .or(limits.cpu_cores.filter(|_| container.live().is_none())),
                mean_cores: (sampled_seconds > 0.0).then(|| used_seconds / sampled_seconds),
                peak_cores: container
                    .points()
                    .filter_map(|point| point.cpu_peak_cores)
                    .reduce(f64::max),
                throttle_ratio: periods
                    .map(|periods| total(|point| point.throttled_periods) / periods),
                weight: now.get(Field::CpuWeight),
                contended_cores: share
                    .zip(capacity.cpu_cores)
                    .map(|(share, cores)| share * cores),
            },
            memory: Memory {
                request_bytes: requests.memory_bytes,
                limit_bytes: now.get(Field::MemoryMax).or(limits.memory_bytes),
                usage_bytes: now.get(Field::MemoryCurrent),
                working_set_bytes: now.working_set_bytes(),
                unreclaimable_bytes: now.unreclaimable_bytes(),
                usage_peak_bytes: highest(
                    |point| point.usage_peak_bytes,
                    now.get(Field::MemoryCurrent),
                ),
                working_set_peak_bytes: highest(
                    |point| point.working_set_peak_bytes,
                    now.working_set_bytes(),
                ),
            },
            oom_score_adj: pod
                .zip(spec)
                .and_then(|(pod, spec)| oom_score_adj(pod, spec, capacity.memory_bytes)),
            slowdown: container.slowdown.clone(),
            last_oom: case
                .incidents_of(Some(&container.name))
                .rfind(|i| i.kind == IncidentKind::Oom)
                .cloned(),
        }
    }
}

fn oom_score_adj(pod: &Pod, container: &Container, capacity_bytes: Option<u64>) -> Option<i32> {
    let resources = |requests: Amounts, limits: Amounts| kubelet::Resources {
        requests: requests.into(),
        limits: limits.into(),
    };
    let convert = |c: &Container| kubelet::Container {
        kind: c.kind,
        resources: resources(c.requests, c.limits),
    };
    let whole = kubelet::Pod {
        containers: pod.own_containers().map(convert).collect(),
        pod_level: resources(pod.pod_level_requests, pod.pod_level_limits),
        overhead: pod.overhead.into(),
    };
    let is_node_critical = pod.priority_class.as_deref() == Some("system-node-critical");
    let class = if is_node_critical {
        QosClass::Guaranteed
    } else {
        pod.qos_class
    };
    let capacity_bytes = capacity_bytes.or((class != QosClass::Burstable).then_some(0))?;
    Some(kubelet::memory::oom_score_adj(
        &whole,
        &convert(container),
        class,
        capacity_bytes,
    ))
}

impl Qos {
    pub fn of(pod: &Pod) -> Self {
        let is_pod_level = pod.pod_level_requests != Amounts::default()
            || pod.pod_level_limits != Amounts::default();
        let reason = match (pod.qos_class, is_pod_level) {
            (QosClass::BestEffort, _) => {
                Some("no container has a CPU or memory request or limit".to_owned())
            }
            (QosClass::Guaranteed, true) => {
                Some("the pod-level requests equal the limits".to_owned())
            }
            (QosClass::Guaranteed, false) => {
                Some("every container's requests equal its limits".to_owned())
            }
            (QosClass::Burstable, true) => {
                short_of_guaranteed("the pod", pod.pod_level_requests, pod.pod_level_limits)
            }
            (QosClass::Burstable, false) => pod
                .own_containers()
                .find_map(|c| short_of_guaranteed(&c.name, c.requests, c.limits)),
        };
        Self {
            class: pod.qos_class,
            reason: reason.unwrap_or_else(|| "it was so when the pod was created".to_owned()),
        }
    }
}

fn short_of_guaranteed(name: &str, requests: Amounts, limits: Amounts) -> Option<String> {
    let (requests, limits) = (
        kubelet::Amounts::from(requests),
        kubelet::Amounts::from(limits),
    );
    let pairs = [
        ("CPU", requests.cpu_milli, limits.cpu_milli),
        ("memory", requests.memory_bytes, limits.memory_bytes),
    ];
    pairs
        .into_iter()
        .find_map(|(resource, request, limit)| match limit.unwrap_or(0) {
            0 => Some(format!("{name} has no {resource} limit")),
            _ => (request != limit)
                .then(|| format!("{name} requests less {resource} than its limit")),
        })
}

impl EvictionRank {
    pub fn of(pod: &Pod, tree: &Tree) -> Option<Self> {
        if tree.snapshot.past.is_some_and(|past| past.is_partial) {
            return None;
        }
        let places = eviction::places(tree);
        let place = places.get(&pod.uid);
        (place.is_some() || eviction::is_exempt(pod)).then(|| Self {
            rank: place.map(|place| place.rank),
            of: places.len(),
            priority: pod.priority,
            excess_bytes: place.and_then(|place| place.excess_bytes),
            node_headroom_bytes: tree.snapshot.node.eviction_headroom_bytes,
        })
    }
}

/// The usual reason why a healthy container looks full.
pub fn mostly_cache(ContainerSummary { name, memory, .. }: &ContainerSummary) -> Option<String> {
    let (usage, firm) = (memory.usage_bytes?, memory.unreclaimable_bytes?);
    let cache = usage
        .checked_sub(firm)
        .filter(|&cache| cache > firm && cache >= 16 << 20)?;
    let share = percent((cache as f64 / usage as f64).min(0.99));
    Some(format!(
        "{name}: Its memory usage of {} is {share} page cache, which the \
         kernel drops before it kills anything. That is not a leak.",
        size(usage)
    ))
}
