//! Working out the kubelet's Memory QoS settings from the files that it wrote.

use super::protection::setting;
use super::{Running, Tree};
use crate::model::kubelet::memory::{DEFAULT_PAGE_BYTES, MemoryQos, Protection, ReservationPolicy};
use crate::model::{Cgroup, Field, Level, Limit};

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
    factors.sort_by(f64::total_cmp);
    factors.dedup();
    let throttling_factor = most_agreed(
        [None].into_iter().chain(factors.into_iter().map(Some)),
        |&factor| {
            let qos = MemoryQos {
                throttling_factor: factor,
                ..qos
            };
            voters
                .iter()
                .filter(|container| has_expected_high(container, qos))
                .count()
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

/// The roundest factor that gives this container's `memory.high`.
fn factor_of(container: &Running, qos: MemoryQos) -> Option<f64> {
    let high = container.cgroup.kernel.get(Field::MemoryHigh)?;
    let ceiling = container
        .spec
        .limits
        .memory_bytes
        .or(qos.node_allocatable_bytes)?;
    let exact = high.checked_sub(request(container))? as f64
        / ceiling.checked_sub(request(container))? as f64;
    [1e2, 1e3, 1e4]
        .into_iter()
        .map(|scale| (exact * scale).round() / scale)
        .find(|&factor| {
            factor <= 1.0
                && has_expected_high(
                    container,
                    MemoryQos {
                        throttling_factor: Some(factor),
                        ..qos
                    },
                )
        })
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
