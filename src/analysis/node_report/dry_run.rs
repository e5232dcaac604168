//! What other Memory QoS settings would write, and whom they would have slowed.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Tree, audit, pod_high, policy};
use crate::model::kubelet::memory::{MemoryQos, ReservationPolicy};
use crate::model::{Field, Level, Pod, Series};

#[derive(Debug, Serialize)]
pub struct DryRun {
    pub policy: ReservationPolicy,
    pub throttling_factor: Option<f64>,
    /// How far back the peaks reach.
    pub history_seconds: f64,
    pub containers: Vec<Proposal>,
    /// Pods with resources of their own, which get a `memory.high` from 1.37.
    pub pods: Vec<Proposal>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Proposal {
    pub namespace: Arc<str>,
    pub pod: Arc<str>,
    /// `None` for a whole pod.
    pub container: Option<Arc<str>>,
    pub min_bytes: u64,
    pub low_bytes: u64,
    pub high_bytes: Option<u64>,
    pub usage_peak_bytes: Option<u64>,
    pub working_set_peak_bytes: Option<u64>,
    /// Usage passed `high_bytes`, so the kernel would have reclaimed.
    pub would_cross_high: bool,
    /// The working set passed it too, so dropping idle cache would not have been enough.
    pub would_stall: bool,
}

#[derive(Clone, Copy, Default)]
struct Peaks {
    usage: Option<u64>,
    working_set: Option<u64>,
}

/// `history` holds the samples of the node's pods and containers, those that have ended included.
pub fn dry_run(
    tree: &Tree,
    policy: ReservationPolicy,
    factor: Option<f64>,
    history: &[Series],
) -> DryRun {
    let snapshot = tree.snapshot;
    let qos = MemoryQos {
        policy,
        throttling_factor: factor,
        ..policy::baseline(tree)
    };
    let containers = snapshot
        .cgroups
        .iter()
        .filter(|cgroup| matches!(cgroup.level, Level::Pod | Level::Container));
    let latest = containers.map(|c| {
        (
            &c.subject,
            c.kernel.get(Field::MemoryCurrent),
            c.kernel.working_set_bytes(),
        )
    });
    let earlier = history.iter().flat_map(|series| {
        series.points.iter().map(|point| {
            (
                &series.subject,
                point.usage_peak_bytes,
                point.working_set_peak_bytes,
            )
        })
    });
    let mut peaks: FxHashMap<_, Peaks> = FxHashMap::default();
    for (subject, usage, working_set) in latest.chain(earlier) {
        // A sandbox has no name either, and shows less than its pod.
        let peak = peaks
            .entry((subject.uid.as_deref(), subject.container.as_deref()))
            .or_default();
        *peak = Peaks {
            usage: peak.usage.max(usage).max(working_set),
            working_set: peak.working_set.max(working_set),
        };
    }

    let peaks_of = |pod: &Pod, container: Option<&str>| {
        let known = peaks.get(&(Some(&*pod.uid), container));
        known.copied().unwrap_or_default()
    };
    let pods_get_high = pod_high::is_written(tree) != Some(false);
    let (mut containers, mut pods) = (Vec::new(), Vec::new());
    for pod in tree.active_pods() {
        for spec in &pod.containers {
            let request = spec.requests.memory_bytes.unwrap_or(0);
            let is_left_to_the_pod = pods_get_high
                && spec.limits.memory_bytes.is_none()
                && pod.pod_level_limits.memory_bytes.is_some();
            let high = qos.high_bytes(request, spec.limits.memory_bytes);
            let high = high.filter(|_| !is_left_to_the_pod);
            containers.push(Proposal {
                container: Some(spec.name.clone()),
                ..propose(pod, request, high, peaks_of(pod, Some(&spec.name)), qos)
            });
        }
        if pods_get_high && pod_high::has_own_resources(pod) {
            let request = pod.requests.memory_bytes.unwrap_or(0);
            let high = pod_high::expected(pod, qos);
            pods.push(propose(pod, request, high, peaks_of(pod, None), qos));
        }
    }
    let mut warnings = Vec::from_iter(factor.and(audit::old_kernel(tree)).map(|it| it.message));
    if factor.is_some() && !pods.is_empty() && pod_high::is_written(tree).is_none() {
        let warning = "The kubelet's version is unknown, so pods are treated as 1.37 treats them.";
        warnings.push(warning.into());
    }
    DryRun {
        policy,
        throttling_factor: factor,
        history_seconds: snapshot
            .time
            .duration_since(snapshot.since)
            .as_secs_f64()
            .min(crate::model::HISTORY.as_secs_f64()),
        containers,
        pods,
        warnings,
    }
}

fn propose(
    pod: &Pod,
    request: u64,
    high_bytes: Option<u64>,
    peaks: Peaks,
    qos: MemoryQos,
) -> Proposal {
    let protection = qos.protection(pod.qos_class, request);
    let crosses = |peak: Option<u64>| peak.zip(high_bytes).is_some_and(|(peak, high)| peak > high);
    Proposal {
        namespace: pod.namespace.clone(),
        pod: pod.name.clone(),
        container: None,
        min_bytes: protection.min_bytes,
        low_bytes: protection.low_bytes,
        high_bytes,
        usage_peak_bytes: peaks.usage,
        working_set_peak_bytes: peaks.working_set,
        would_cross_high: crosses(peaks.usage),
        would_stall: crosses(peaks.working_set),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::node_report::fixture::{MIB, Node};
    use crate::model::Point;

    #[test]
    fn a_pod_with_its_own_limit_stalls_as_a_whole_from_1_37() {
        let stalls = |version| {
            let mut node = Node::new();
            node.add_with_own_resources("shared", 256, 512, 500);
            node.set_kubelet_version(version);
            let tree = Tree::new(&node.snapshot);
            let run = dry_run(&tree, ReservationPolicy::None, Some(0.9), &[]);
            let all = run.containers.iter().chain(&run.pods);
            Vec::from_iter(all.map(|it| (it.high_bytes.is_some(), it.would_stall)))
        };
        assert_eq!(stalls("v1.37.0"), [(false, false), (true, true)]);
        assert_eq!(stalls("v1.36.0"), [(true, false)]);
    }

    #[test]
    fn a_past_peak_crosses_high_and_idle_cache_alone_does_not_stall() {
        let mut node = Node::new();
        let history = [("calm", 300, 300), ("cache", 500, 100), ("spike", 500, 500)].map(
            |(name, usage, working_set)| {
                node.add(name, 256, 512, 10);
                let (usage_peak_bytes, working_set_peak_bytes) =
                    (Some(usage * MIB), Some(working_set * MIB));
                let points = vec![Point {
                    usage_peak_bytes,
                    working_set_peak_bytes,
                    ..Point::default()
                }];
                let subject = node.container(name).subject.clone();
                Series {
                    id: 0,
                    level: Level::Container,
                    subject,
                    step_seconds: 60.0,
                    points,
                }
            },
        );
        let run = dry_run(
            &Tree::new(&node.snapshot),
            ReservationPolicy::Tiered,
            Some(0.9),
            &history,
        );
        let calm = &run.containers[0];
        assert_eq!(
            (calm.min_bytes, calm.low_bytes, calm.high_bytes),
            (0, 256 * MIB, Some(510_025_728))
        );
        let outcomes: Vec<_> = run
            .containers
            .iter()
            .map(|c| (c.would_cross_high, c.would_stall))
            .collect();
        assert_eq!(outcomes, [(false, false), (true, false), (true, true)]);
    }
}
