//! A snapshot's live cgroups, indexed by parent and by pod.

use std::cell::OnceCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::kubelet::version;
use crate::model::{Cgroup, CgroupId, Container, Field, Level, Pod, Snapshot};

pub struct Tree<'a> {
    pub snapshot: &'a Snapshot,
    by_id: FxHashMap<CgroupId, &'a Cgroup>,
    children: FxHashMap<CgroupId, Vec<&'a Cgroup>>,
    pod_cgroups: FxHashMap<&'a str, &'a Cgroup>,
    /// The CPU weights of each cgroup's children, added up.
    weights: FxHashMap<CgroupId, f64>,
    /// By uid, with those that have ended.
    of_pods: FxHashMap<&'a str, Vec<&'a Cgroup>>,
    counted_kills: FxHashMap<&'a str, u64>,
    /// By uid. They are worked out when one is first asked for.
    pub(super) eviction_places: OnceCell<FxHashMap<Arc<str>, EvictionPlace>>,
}

#[derive(Clone, Copy)]
pub struct EvictionPlace {
    /// 1 is the first victim.
    pub rank: usize,
    pub excess_bytes: Option<i64>,
}

/// A running container, with the spec that asked for it.
#[derive(Clone, Copy)]
pub struct Running<'a> {
    pub pod: &'a Pod,
    pub spec: &'a Container,
    pub cgroup: &'a Cgroup,
}

impl<'a> Tree<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (by_id, children, pod_cgroups, weights, of_pods) = Default::default();
        let counts = snapshot.oom_counts.iter();
        let counted_kills = counts
            .filter(|count| count.level == Level::Pod && count.count > 0)
            .filter_map(|count| Some((count.subject.uid.as_deref()?, count.count)))
            .collect();
        let mut tree = Self {
            snapshot,
            by_id,
            children,
            pod_cgroups,
            weights,
            of_pods,
            counted_kills,
            eviction_places: OnceCell::new(),
        };
        for cgroup in &snapshot.cgroups {
            if let Some(uid) = &cgroup.subject.uid {
                tree.of_pods.entry(uid).or_default().push(cgroup);
            }
        }
        for cgroup in snapshot.live_cgroups() {
            // Linking only to a parent already seen keeps a damaged file from making a cycle.
            if let Some(parent) = cgroup
                .parent
                .filter(|parent| tree.by_id.contains_key(parent))
            {
                tree.children.entry(parent).or_default().push(cgroup);
                let weight = cgroup.kernel.get(Field::CpuWeight).unwrap_or(0);
                *tree.weights.entry(parent).or_default() += weight as f64;
            }
            tree.by_id.insert(cgroup.id, cgroup);
            if let (Level::Pod, Some(uid)) = (cgroup.level, &cgroup.subject.uid) {
                tree.pod_cgroups.insert(uid, cgroup);
            }
        }
        tree
    }

    /// The 37 of Kubernetes 1.37, if the Node object is known.
    pub fn kubelet_minor(&self) -> Option<u32> {
        let node = self.snapshot.host.node_object.as_ref()?;
        version::minor(node.kubelet_version.as_ref()?)
    }

    pub fn parent(&self, cgroup: &Cgroup) -> Option<&'a Cgroup> {
        self.by_id.get(&cgroup.parent?).copied()
    }

    pub fn children(&self, cgroup: &Cgroup) -> &[&'a Cgroup] {
        self.children.get(&cgroup.id).map_or(&[], Vec::as_slice)
    }

    pub fn at_level(&self, level: Level) -> impl Iterator<Item = &'a Cgroup> + use<'a> {
        self.snapshot
            .live_cgroups()
            .filter(move |cgroup| cgroup.level == level)
    }

    /// A snapshot keeps a deleted pod for as long as its ended cgroups.
    pub fn active_pods(&self) -> impl Iterator<Item = &'a Pod> {
        let had_cgroup = |pod: &Pod| {
            self.all_of_pod(&pod.uid)
                .iter()
                .any(|it| it.level == Level::Pod)
        };
        let is_gone = move |pod: &Pod| self.pod_cgroup(pod).is_none() && had_cgroup(pod);
        self.snapshot
            .pods
            .iter()
            .map(|pod| &**pod)
            .filter(move |pod| !pod.is_finished() && !is_gone(pod))
    }

    pub fn pod_cgroup(&self, pod: &Pod) -> Option<&'a Cgroup> {
        self.pod_cgroups
            .get(&*pod.uid)
            .or_else(|| self.pod_cgroups.get(&*pod.cgroup_uid))
            .copied()
    }

    /// A pod's own cgroup and its containers', with those that have ended.
    pub fn all_of_pod(&self, uid: &str) -> &[&'a Cgroup] {
        self.of_pods.get(uid).map_or(&[], Vec::as_slice)
    }

    /// Since the agent started.
    pub fn counted_kills(&self, uid: &str) -> u64 {
        self.counted_kills.get(uid).copied().unwrap_or(0)
    }

    pub fn running_containers(&self) -> Vec<Running<'a>> {
        let of_pod = |pod: &'a Pod| {
            let cgroups = self
                .pod_cgroup(pod)
                .map_or(&[][..], |cgroup| self.children(cgroup));
            cgroups.iter().filter_map(move |&cgroup| {
                Some(Running {
                    pod,
                    spec: pod.container_of(&cgroup.subject)?,
                    cgroup,
                })
            })
        };
        self.active_pods().flat_map(of_pod).collect()
    }

    /// The part of the node's CPU that the weights give a cgroup when every cgroup is busy.
    pub fn contended_cpu_share(&self, cgroup: &'a Cgroup) -> Option<f64> {
        const DEEPEST: usize = 32;
        let lineage =
            std::iter::successors(Some(cgroup), |cgroup| self.parent(cgroup)).take(DEEPEST);
        let mut share = 1.0;
        for (own, parent) in lineage.filter_map(|own| Some((own, self.parent(own)?))) {
            let total = self.weights.get(&parent.id).copied().unwrap_or(0.0);
            share *= own.kernel.get(Field::CpuWeight)? as f64 / total.max(1.0);
        }
        Some(share)
    }
}
