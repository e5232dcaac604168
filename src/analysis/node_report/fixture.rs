//! Made-up nodes for the tests of the reports.

use std::sync::Arc;

use jiff::Timestamp;

use crate::model::kubelet::memory::MemoryQos;
use crate::model::kubelet::{ContainerKind, QosClass};
use crate::model::{
    Amounts, Cgroup, CgroupId, Container, Field, Host, Level, Limit, Pod, Reading, Snapshot,
    Subject,
};

pub const MIB: u64 = 1 << 20;
pub const CAPACITY: u64 = 8192 * MIB;
const KUBEPODS: CgroupId = 1;
const BURSTABLE: CgroupId = 2;
const BEST_EFFORT: CgroupId = 3;

pub struct Node {
    pub snapshot: Snapshot,
}

pub fn seconds_ago(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 - seconds).unwrap()
}

impl Node {
    pub fn new() -> Self {
        let capacity = Amounts {
            cpu_cores: Some(4.0),
            memory_bytes: Some(CAPACITY),
        };
        let snapshot = Snapshot {
            time: seconds_ago(0),
            since: seconds_ago(100_000),
            coverage: crate::model::Coverage {
                from: seconds_ago(100_000),
                until: seconds_ago(0),
                ..Default::default()
            },
            recording: None,
            stored_since: None,
            past: None,
            host: Host {
                page_bytes: 4096,
                capacity,
                node_name: Some("node-1".into()),
                ..Host::default()
            },
            node: crate::model::NodeFigures {
                capacity,
                allocatable: capacity,
                ..Default::default()
            },
            pods: Vec::new(),
            cgroups: Vec::new(),
            oom_counts: Vec::new(),
        };
        let mut node = Self { snapshot };
        let at = |path: &str| Subject {
            cgroup: path.into(),
            ..Subject::default()
        };
        node.cgroup(None, Level::Root, at("/"), 0);
        node.cgroup(Some(0), Level::Kubepods, at("/kubepods"), 0)
            .kernel
            .set(Field::MemoryMax, Some(CAPACITY));
        node.cgroup(Some(KUBEPODS), Level::Tier, at("/kubepods/burstable"), 0);
        node.cgroup(Some(KUBEPODS), Level::Tier, at("/kubepods/besteffort"), 0);
        node
    }

    /// A pod with one container, `app`. Sizes are in MiB, and 0 leaves a request or limit out.
    pub fn add(&mut self, name: &str, request: u64, limit: u64, used: u64) -> &mut Pod {
        let amounts = |mib: u64| Amounts {
            cpu_cores: None,
            memory_bytes: (mib > 0).then_some(mib * MIB),
        };
        let (qos_class, tier) = match (request, limit) {
            (0, 0) => (QosClass::BestEffort, BEST_EFFORT),
            _ if request == limit => (QosClass::Guaranteed, KUBEPODS),
            _ => (QosClass::Burstable, BURSTABLE),
        };
        let (uid, namespace): (Arc<str>, Arc<str>) =
            (format!("uid-{name}").into(), "default".into());
        let subject = Subject {
            uid: Some(uid.clone()),
            namespace: Some(namespace.clone()),
            pod: Some(name.into()),
            cgroup: format!("/pod-{name}").into(),
            ..Subject::default()
        };
        let pod_id = self
            .cgroup(Some(tier), Level::Pod, subject.clone(), used * MIB)
            .id;
        let subject = Subject {
            container: Some("app".into()),
            ..subject
        };
        let cgroup = self.cgroup(Some(pod_id), Level::Container, subject, used * MIB);
        cgroup.requests = amounts(request);
        cgroup.kernel.set_limit(
            Field::MemoryMax,
            Some(amounts(limit).memory_bytes.map_or(Limit::Max, Limit::At)),
        );
        for id in if tier == KUBEPODS {
            vec![KUBEPODS]
        } else {
            vec![KUBEPODS, tier]
        } {
            self.raise(id, Field::MemoryCurrent, used * MIB);
        }
        let container = Container {
            name: "app".into(),
            kind: ContainerKind::App,
            image: String::new(),
            id: None,
            previous_id: None,
            requests: amounts(request),
            limits: amounts(limit),
            restarts: 0,
            started: Some(seconds_ago(10_000)),
            waiting_reason: None,
            ..Container::default()
        };
        self.snapshot.pods.push(Arc::new(Pod {
            cgroup_uid: uid.clone(),
            uid,
            namespace,
            name: name.into(),
            workload: name.into(),
            workload_type: "Pod".into(),
            qos_class,
            priority: 0,
            priority_class: None,
            is_static: false,
            phase: Some("Running".into()),
            reason: None,
            message: None,
            requests: amounts(request),
            limits: amounts(limit),
            pod_level_requests: Amounts::default(),
            pod_level_limits: Amounts::default(),
            overhead: Amounts::default(),
            containers: vec![container],
            ..Pod::default()
        }));
        Arc::make_mut(self.snapshot.pods.last_mut().unwrap())
    }

    /// As [`Self::add`], with the request and limit on the pod and none on its container.
    pub fn add_with_own_resources(&mut self, name: &str, request: u64, limit: u64, used: u64) {
        let pod = self.add(name, request, limit, used);
        pod.pod_level_requests = std::mem::take(&mut pod.containers[0].requests);
        pod.pod_level_limits = std::mem::take(&mut pod.containers[0].limits);
    }

    pub fn set_kubelet_version(&mut self, version: &str) {
        let node = self.snapshot.host.node_object.get_or_insert_default();
        node.kubelet_version = Some(version.into());
    }

    /// Writes what a kubelet with these settings would, for the pods added so far.
    pub fn apply(&mut self, qos: MemoryQos) {
        for pod in self.snapshot.pods.clone() {
            let request = pod.requests.memory_bytes.unwrap_or(0);
            let protection = qos.protection(pod.qos_class, request);
            let high = qos
                .high_bytes(request, pod.limits.memory_bytes)
                .map_or(Limit::Max, Limit::At);
            let container = self.container(&pod.name);
            container.kernel.set_limit(Field::MemoryHigh, Some(high));
            let mut next = Some(container.id);
            while let Some(id) = next.filter(|&id| id != 0) {
                self.raise(id, Field::MemoryMin, protection.min_bytes);
                self.raise(id, Field::MemoryLow, protection.low_bytes);
                next = self.snapshot.cgroups[id as usize].parent;
            }
        }
    }

    pub fn container(&mut self, pod: &str) -> &mut Cgroup {
        self.snapshot
            .cgroups
            .iter_mut()
            .rfind(|cgroup| cgroup.subject.pod.as_deref() == Some(pod))
            .unwrap()
    }

    pub fn at(&mut self, path: &str) -> &mut Reading {
        &mut self
            .snapshot
            .cgroups
            .iter_mut()
            .find(|cgroup| &*cgroup.subject.cgroup == path)
            .unwrap()
            .kernel
    }

    fn raise(&mut self, id: CgroupId, field: Field, by: u64) {
        let kernel = &mut self.snapshot.cgroups[id as usize].kernel;
        kernel.set(field, kernel.get(field).map(|value| value + by));
    }

    fn cgroup(
        &mut self,
        parent: Option<CgroupId>,
        level: Level,
        subject: Subject,
        used: u64,
    ) -> &mut Cgroup {
        use Field::*;
        let mut kernel = Reading::from([(MemoryCurrent, used), (Anon, used), (CpuWeight, 100)]);
        [InactiveFile, ActiveFile, File, Shmem, MemoryMin, MemoryLow]
            .into_iter()
            .for_each(|f| kernel.set(f, Some(0)));
        kernel.set_limit(MemoryHigh, Some(Limit::Max));
        let id = self.snapshot.cgroups.len() as CgroupId;
        self.snapshot.cgroups.push(Cgroup {
            id,
            parent,
            level,
            subject,
            qos_class: None,
            is_live: true,
            started: None,
            ended: None,
            requests: Amounts::default(),
            kernel,
            held_seconds: None,
            leak: None,
            growth: None,
            window: Default::default(),
            named_pod: None,
            cpu_histogram: None,
            devices: Vec::new(),
        });
        self.snapshot.cgroups.last_mut().unwrap()
    }
}
