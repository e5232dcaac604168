//! The `memory.high` of a pod with resources of its own, which the kubelet writes from 1.37.

use super::Tree;
use crate::model::kubelet::memory::MemoryQos;
use crate::model::kubelet::version;
use crate::model::{Amounts, Cgroup, Field, Limit, Pod};

/// `None` if the kubelet's version is unknown.
pub fn is_written(tree: &Tree) -> Option<bool> {
    tree.kubelet_minor().map(version::throttles_whole_pods)
}

pub fn has_own_resources(pod: &Pod) -> bool {
    [pod.pod_level_requests, pod.pod_level_limits] != [Amounts::default(); 2]
}

/// What a kubelet that writes the file puts there. `None` is `max`.
pub fn expected(pod: &Pod, qos: MemoryQos) -> Option<u64> {
    let request = pod.requests.memory_bytes.unwrap_or(0);
    let high = qos.pod_high_bytes(request, pod.limits.memory_bytes);
    high.filter(|_| has_own_resources(pod))
}

pub fn is_as_expected(tree: &Tree, pod: &Pod, cgroup: &Cgroup, qos: MemoryQos) -> bool {
    let expected = expected(pod, qos).filter(|_| is_written(tree) != Some(false));
    match cgroup.kernel.limit(Field::MemoryHigh) {
        None => true,
        Some(Limit::Max) => expected.is_none() || is_written(tree).is_none(),
        Some(Limit::At(high)) => expected == Some(high),
    }
}
