//! Working out the kubelet's Memory QoS settings from the files that it wrote.

use super::protection::setting;
use super::{Running, Tree, pod_high};
use crate::model::kubelet::memory::{DEFAULT_PAGE_BYTES, MemoryQos, Protection, ReservationPolicy};
use crate::model::{Cgroup, Field, Level, Limit, Pod};

/// The node's sizes, with Memory QoS off.
pub fn baseline(tree: &Tree) -> MemoryQos {
    let snapshot = tree.snapshot;
    let kubepods_limit = tree
        .at_level(Level::Kubepods)
        .find_map(|c| c.kernel.get(Field::MemoryMax));
    MemoryQos {
        page_bytes: Some(snapshot.host.page_bytes)
            .filter(|&bytes| bytes > 0)
            .unwrap_or(DEFAULT_PAGE_BYTES),
        node_allocatable_bytes: kubepods_limit.or(snapshot.node.capacity.memory_bytes),
        ..MemoryQos::default()
    }
}

/// The settings that most containers agree with, unless the files show that they were turned off.
pub fn infer(tree: &Tree, containers: &[Running]) -> MemoryQos {
    let baseline = baseline(tree);
    let was_turned_off = was_turned_off(tree, containers);
    let policies = [
        ReservationPolicy::None,
        ReservationPolicy::MinForAll,
        ReservationPolicy::Tiered,
    ];
    let policy = most_agreed(
        policies
            .into_iter()
            .take(if was_turned_off { 1 } else { 3 }),
        |&policy| {
            let qos = MemoryQos { policy, ..baseline };
            let pods = tree
                .active_pods()
                .filter_map(|pod| Some((pod, pod.requests, tree.pod_cgroup(pod)?)));
            let all = containers
                .iter()
                .map(|c| (c.pod, c.spec.requests, c.cgroup))
                .chain(pods);
            all.filter(|(pod, requests, cgroup)| {
                qos.protection(pod.qos_class, requests.memory_bytes.unwrap_or(0))
                    == protection_of(cgroup)
            })
            .count()
        },
    );
    let qos = MemoryQos {
        policy: policy.unwrap_or_default(),
        ..baseline
    };

    // After a rollback, only containers started since then show the present factor.
    let newer: Vec<Running> = containers
        .iter()
        .copied()
        .filter(|c| is_bare(tree, c))
        .collect();
    let voters = if was_turned_off && !newer.is_empty() {
        &newer
    } else {
        containers
    };
    let mut factors: Vec<f64> = voters
        .iter()
        .filter_map(|container| factor_of(container, qos))
        .collect();
    let pods = tree
        .active_pods()
        .filter(|pod| pod_high::has_own_resources(pod));
    let pods = pods.filter_map(|pod| Some((pod, tree.pod_cgroup(pod)?)));
    let pods = Vec::from_iter(pods.filter(|_| !was_turned_off || newer.is_empty()));
    factors.extend(pods.iter().filter_map(|&(pod, cgroup)| {
        let (request, limit) = (pod.requests.memory_bytes, pod.limits.memory_bytes);
        let fits = |qos| pod_high::is_as_expected(tree, pod, cgroup, qos);
        roundest_factor(cgroup, request.unwrap_or(0), limit?, qos, fits)
    }));
    factors.sort_by(f64::total_cmp);
    factors.dedup();
    let throttling_factor = most_agreed(
        [None].into_iter().chain(factors.into_iter().map(Some)),
        |&factor| {
            let qos = MemoryQos {
                throttling_factor: factor,
                ..qos
            };
            let containers = voters.iter().filter(|it| has_expected_high(it, qos));
            let agrees = |&&(pod, cgroup): &&(&Pod, &Cgroup)| {
                pod_high::is_as_expected(tree, pod, cgroup, qos)
            };
            containers.count() + pods.iter().filter(agrees).count()
        },
    );
    MemoryQos {
        throttling_factor: throttling_factor.flatten(),
        ..qos
    }
}

pub fn protection_of(cgroup: &Cgroup) -> Protection {
    Protection {
        min_bytes: setting(cgroup, Field::MemoryMin),
        low_bytes: setting(cgroup, Field::MemoryLow),
    }
}

pub fn expected_high(container: &Running, qos: MemoryQos) -> Option<u64> {
    qos.high_bytes(request(container), container.spec.limits.memory_bytes)
}

pub fn has_expected_high(container: &Running, qos: MemoryQos) -> bool {
    let (request, limit) = (request(container), container.spec.limits.memory_bytes);
    // Whether these two kinds get a memory.high depends on the kubelet's version.
    let may_have_none =
        limit.is_none() && (request == 0 || container.pod.pod_level_limits.memory_bytes.is_some());
    let any_version = MemoryQos {
        policy: ReservationPolicy::None,
        ..qos
    };
    match (
        container.cgroup.kernel.limit(Field::MemoryHigh),
        expected_high(container, any_version),
    ) {
        (None, _) => true,
        _ if any_version.high_needs_node_size(request, limit) => true,
        (Some(Limit::Max), expected) => expected.is_none() || may_have_none,
        // Allocatable is known only to a page.
        (Some(Limit::At(high)), expected) => {
            expected.is_some_and(|bytes| bytes.abs_diff(high) <= qos.page_bytes)
        }
    }
}

pub fn request(container: &Running) -> u64 {
    container.spec.requests.memory_bytes.unwrap_or(0)
}

/// The first of the options with the most votes.
fn most_agreed<T>(options: impl Iterator<Item = T>, votes: impl Fn(&T) -> usize) -> Option<T> {
    options.min_by_key(|option| std::cmp::Reverse(votes(option)))
}

fn factor_of(container: &Running, qos: MemoryQos) -> Option<f64> {
    let limit = container.spec.limits.memory_bytes;
    let ceiling = limit.or(qos.node_allocatable_bytes)?;
    let fits = |qos| has_expected_high(container, qos);
    roundest_factor(container.cgroup, request(container), ceiling, qos, fits)
}

/// The roundest factor that gives this cgroup's `memory.high`, by the judgement of `fits`.
fn roundest_factor(
    cgroup: &Cgroup,
    request: u64,
    ceiling: u64,
    qos: MemoryQos,
    fits: impl Fn(MemoryQos) -> bool,
) -> Option<f64> {
    let high = cgroup.kernel.get(Field::MemoryHigh)?;
    let exact = high.checked_sub(request)? as f64 / ceiling.checked_sub(request)? as f64;
    let with = |factor| MemoryQos {
        throttling_factor: Some(factor),
        ..qos
    };
    [1e2, 1e3, 1e4]
        .into_iter()
        .map(|scale| (exact * scale).round() / scale)
        .find(|&factor| factor <= 1.0 && fits(with(factor)))
}

/// From 1.37 the kubelet zeroes the parents. Before that, the only sign is that newer pods have nothing.
fn was_turned_off(tree: &Tree, containers: &[Running]) -> bool {
    let is_protected = |cgroup: &Cgroup| protection_of(cgroup) != Protection::default();
    let protected = containers
        .iter()
        .filter(|container| is_protected(container.cgroup));
    let Some(last_protected) = protected.map(|container| container.spec.started).max() else {
        return false;
    };
    let first_bare = containers
        .iter()
        .filter(|c| is_bare(tree, c))
        .map(|c| c.spec.started)
        .min()
        .flatten();
    !tree
        .at_level(Level::Kubepods)
        .chain(tree.at_level(Level::Tier))
        .any(is_protected)
        || first_bare
            .zip(last_protected)
            .is_some_and(|(bare, protected)| bare > protected)
}

/// It has a request, yet neither it nor its pod has any protection.
fn is_bare(tree: &Tree, container: &Running) -> bool {
    let mut cgroups = [container.cgroup]
        .into_iter()
        .chain(tree.pod_cgroup(container.pod));
    request(container) > 0 && cgroups.all(|cgroup| protection_of(cgroup) == Protection::default())
}
