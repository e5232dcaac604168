//! The order in which the kubelet evicts pods under memory pressure.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::tree::{EvictionPlace, Tree};
use crate::model::Pod;
use crate::model::kubelet::QosClass;

/// `system-cluster-critical`. The kubelet ranks pods from here up, and then passes over them.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    pub namespace: Arc<str>,
    pub pod: Arc<str>,
    pub uid: Arc<str>,
    pub qos_class: QosClass,
    pub priority: i32,
    /// Unknown for a pod that has no cgroup yet.
    pub working_set_bytes: Option<u64>,
    pub request_bytes: u64,
    /// Working set less request; negative below the request.
    pub excess_bytes: Option<i64>,
}

impl Candidate {
    pub fn is_above_request(&self) -> bool {
        self.excess_bytes.is_some_and(|excess| excess > 0)
    }
}

pub fn is_exempt(pod: &Pod) -> bool {
    pod.is_static || pod.priority >= CRITICAL_PRIORITY
}

/// First victim first. The kubelet breaks ties arbitrarily; here they go by name.
pub fn order(tree: &Tree) -> Vec<Candidate> {
    let evictable = tree.active_pods().filter(|pod| !is_exempt(pod));
    let mut candidates: Vec<Candidate> = evictable.map(|pod| candidate(tree, pod)).collect();
    candidates.sort_by_cached_key(|c| {
        let name = (c.namespace.clone(), c.pod.clone());
        (
            c.excess_bytes.is_some(),
            !c.is_above_request(),
            c.priority,
            Reverse(c.excess_bytes),
            name,
        )
    });
    candidates
}

/// The order by uid, for asking about many pods.
pub fn places<'a>(tree: &'a Tree) -> &'a FxHashMap<Arc<str>, EvictionPlace> {
    tree.eviction_places.get_or_init(|| {
        let place = |(
            Candidate {
                uid, excess_bytes, ..
            },
            rank,
        )| (uid, EvictionPlace { rank, excess_bytes });
        order(tree).into_iter().zip(1..).map(place).collect()
    })
}

fn candidate(tree: &Tree, pod: &Pod) -> Candidate {
    let working_set_bytes = tree
        .pod_cgroup(pod)
        .and_then(|cgroup| cgroup.kernel.working_set_bytes());
    // Overhead counts only on top of a request.
    let total = pod
        .requests
        .memory_bytes
        .filter(|&total| Some(total) != pod.overhead.memory_bytes);
    let request_bytes = total.unwrap_or(0);
    Candidate {
        namespace: pod.namespace.clone(),
        pod: pod.name.clone(),
        uid: pod.uid.clone(),
        qos_class: pod.qos_class,
        priority: pod.priority,
        working_set_bytes,
        request_bytes,
        excess_bytes: working_set_bytes.and_then(|used| used.checked_signed_diff(request_bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::node_report::fixture::{MIB, Node};

    fn names(node: &Node) -> Vec<String> {
        order(&Tree::new(&node.snapshot))
            .iter()
            .map(|candidate| candidate.pod.to_string())
            .collect()
    }

    #[test]
    fn request_then_priority_then_excess_and_never_the_class() {
        let mut node = Node::new();
        node.add("within-request", 500, 1000, 400);
        node.add("at-request", 100, 200, 100);
        node.add("best-effort", 0, 0, 900).priority = 1000;
        node.add("a-little-over", 100, 1000, 110);
        node.add("far-over", 10, 1000, 100);
        assert_eq!(
            names(&node),
            [
                "far-over",
                "a-little-over",
                "best-effort",
                "at-request",
                "within-request"
            ]
        );
    }

    #[test]
    fn pods_without_statistics_go_first_and_critical_ones_never() {
        let mut node = Node::new();
        node.add("over", 10, 0, 100);
        node.add("static", 0, 0, 900).is_static = true;
        node.add("critical", 0, 0, 900).priority = CRITICAL_PRIORITY;
        node.add("done", 0, 0, 900).phase = Some("Succeeded".into());
        node.add("deleted", 0, 0, 900);
        node.snapshot
            .cgroups
            .iter_mut()
            .rev()
            .take(2)
            .for_each(|cgroup| cgroup.is_live = false);
        node.add("starting", 10, 0, 0).priority = 5;
        node.snapshot
            .cgroups
            .retain(|cgroup| cgroup.subject.pod.as_deref() != Some("starting"));
        assert_eq!(names(&node), ["starting", "over"]);
    }

    #[test]
    fn overhead_alone_is_no_request() {
        let mut node = Node::new();
        let pod = node.add("sandboxed", 0, 0, 50);
        pod.overhead.memory_bytes = Some(120 * MIB);
        pod.requests.memory_bytes = Some(120 * MIB);
        assert!(order(&Tree::new(&node.snapshot))[0].is_above_request());
    }
}
