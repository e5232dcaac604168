//! Capacity, allocatable, requests, use and the distance to eviction.

use std::sync::Arc;

use crate::model::kubelet::{cpu, version};
use crate::model::{Amounts, Cgroup, Field, Host, Level, NodeFigures, Pod, Reading};

/// The kubelet's default hard threshold for `memory.available`.
const DEFAULT_THRESHOLD_BYTES: u64 = 100 << 20;

/// `pods` is unset when no source of names is in use.
pub fn of<'a>(
    host: &Host,
    cgroups: &[Cgroup],
    pods: Option<impl Iterator<Item = &'a Arc<Pod>>>,
) -> NodeFigures {
    let live = |level| {
        cgroups
            .iter()
            .filter(move |cgroup| cgroup.is_live && cgroup.level == level)
    };
    let root = live(Level::Root).next();
    // A node that changed its cgroup driver may keep the other driver's empty tree.
    let kubepods =
        live(Level::Kubepods).max_by_key(|cgroup| cgroup.kernel.get(Field::MemoryCurrent));
    let object = host.node_object.as_ref();
    let capacity = Amounts {
        cpu_cores: object
            .and_then(|node| node.capacity.cpu_cores)
            .or(host.capacity.cpu_cores),
        memory_bytes: object
            .and_then(|node| node.capacity.memory_bytes)
            .or(host.capacity.memory_bytes),
    };

    // kubepods' limit is allocatable plus the threshold, and plus any huge pages.
    let pods_limit = kubepods.and_then(|kubepods| kubepods.kernel.get(Field::MemoryMax));
    let stated = object.and_then(|node| {
        Some(
            node.allocatable
                .memory_bytes?
                .saturating_add(node.hugepages_bytes),
        )
    });
    let exact_threshold = pods_limit
        .zip(stated)
        .map(|(limit, stated)| limit.saturating_sub(stated));
    let threshold = exact_threshold.or(kubepods.map(|_| DEFAULT_THRESHOLD_BYTES));
    let allocatable = object
        .map(|node| node.allocatable)
        .unwrap_or_else(|| Amounts {
            cpu_cores: kubepods
                .and_then(|kubepods| cores_from_weight(&kubepods.kernel, capacity.cpu_cores)),
            memory_bytes: pods_limit.map(|limit| limit.saturating_sub(DEFAULT_THRESHOLD_BYTES)),
        });

    let used = |cgroup: Option<&Cgroup>| Amounts {
        cpu_cores: cgroup.and_then(|cgroup| cgroup.window.cpu_cores),
        memory_bytes: cgroup.and_then(|cgroup| working_set(&cgroup.kernel)),
    };
    let (used, used_by_pods) = (used(root), used(kubepods));
    let left = |total: Option<u64>, used: Amounts| Some(total?.saturating_sub(used.memory_bytes?));
    let huge_pages = unavailable_huge_pages(host);
    let available = left(capacity.memory_bytes, used).map(|left| left.saturating_sub(huge_pages));
    let nearest = available
        .into_iter()
        .chain(left(pods_limit, used_by_pods))
        .min();
    NodeFigures {
        capacity,
        allocatable,
        is_allocatable_estimated: object.is_none(),
        requested: pods.map(requested).unwrap_or_default(),
        used,
        used_by_pods,
        memory_available_bytes: available,
        eviction_threshold_bytes: threshold,
        eviction_headroom_bytes: nearest
            .zip(threshold)
            .and_then(|(left, floor)| left.checked_signed_diff(floor)),
    }
}

fn unavailable_huge_pages(host: &Host) -> u64 {
    let node = host.node_object.as_ref().filter(|node| {
        let minor = node.kubelet_version.as_deref().and_then(version::minor);
        minor.is_some_and(version::evicts_without_huge_pages)
    });
    node.map_or(0, |node| node.hugepages_bytes)
}

/// The true root has no `memory.current`, so the kubelet adds `anon` and `file`.
fn working_set(reading: &Reading) -> Option<u64> {
    reading.working_set_bytes().or_else(|| {
        let usage = reading
            .get(Field::Anon)?
            .saturating_add(reading.get(Field::File)?);
        Some(usage.saturating_sub(reading.get(Field::InactiveFile)?))
    })
}

/// One step of weight is 26 millicores, so this is right to about 13.
fn cores_from_weight(kubepods: &Reading, capacity: Option<f64>) -> Option<f64> {
    let weight = kubepods
        .get(Field::CpuWeight)
        .filter(|weight| (1..10_000).contains(weight))?;
    let is_whole_node =
        |cores: &f64| cpu::linear_weight(cpu::shares((cores * 1000.0) as u64)) <= weight;
    let shares = 2.0 + (weight as f64 - 0.5) * 262_142.0 / 9999.0;
    capacity
        .filter(is_whole_node)
        .or(Some((shares / 1024.0 * 100.0).round() / 100.0))
}

fn requested<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> Amounts {
    let (mut milli, mut bytes) = (0.0, 0u64);
    for pod in pods.filter(|pod| !pod.is_finished()) {
        milli += (pod.requests.cpu_cores.unwrap_or(0.0) * 1000.0).round();
        bytes = bytes.saturating_add(pod.requests.memory_bytes.unwrap_or(0));
    }
    Amounts {
        cpu_cores: Some(milli / 1000.0),
        memory_bytes: Some(bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn huge_pages_are_not_available_from_1_37() {
        let taken = |version: &str| {
            let mut host = Host::default();
            let node = host.node_object.get_or_insert_default();
            (node.kubelet_version, node.hugepages_bytes) = (Some(version.into()), 16 << 30);
            unavailable_huge_pages(&host)
        };
        assert_eq!((taken("v1.37.0"), taken("v1.36.4")), (16 << 30, 0));
    }
}
