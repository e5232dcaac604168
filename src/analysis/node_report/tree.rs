//! A snapshot's live cgroups, indexed by parent and by pod.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::kubelet::version;
use crate::model::{Cgroup, CgroupId, Container, Field, Level, Pod, Snapshot};

pub struct Tree<'a> {
    pub snapshot: &'a Snapshot,
    by_id: FxHashMap<CgroupId, &'a Cgroup>,
    children: FxHashMap<CgroupId, Vec<&'a Cgroup>>,
    pod_cgroups: FxHashMap<&'a str, &'a Cgroup>,
    ended_pods: FxHashSet<&'a str>,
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
        let (by_id, children, pod_cgroups) = Default::default();
        let ended = snapshot
            .cgroups
            .iter()
            .filter(|cgroup| cgroup.level == Level::Pod && !cgroup.is_live);
        let ended_pods = ended
            .filter_map(|cgroup| cgroup.subject.uid.as_deref())
            .collect();
        let mut tree = Self {
            snapshot,
            by_id,
            children,
            pod_cgroups,
            ended_pods,
        };
        for cgroup in snapshot.live_cgroups() {
            // Linking only to a parent already seen keeps a damaged file from making a cycle.
            if let Some(parent) = cgroup
                .parent
                .filter(|parent| tree.by_id.contains_key(parent))
            {
                tree.children.entry(parent).or_default().push(cgroup);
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
        let is_gone =
            |pod: &Pod| self.pod_cgroup(pod).is_none() && self.ended_pods.contains(&*pod.uid);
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
        let weight = |cgroup: &Cgroup| cgroup.kernel.get(Field::CpuWeight);
        let lineage =
            std::iter::successors(Some(cgroup), |cgroup| self.parent(cgroup)).take(DEEPEST);
        let mut share = 1.0;
        for (own, parent) in lineage.filter_map(|own| Some((own, self.parent(own)?))) {
            let total: f64 = self
                .children(parent)
                .iter()
                .filter_map(|c| weight(c))
                .map(|w| w as f64)
                .sum();
            share *= weight(own)? as f64 / total.max(1.0);
        }
        Some(share)
    }
}
