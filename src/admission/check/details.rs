//! A pod's resources and cgroup values. They are large, so they are worked out only when shown.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Serialize, Serializer};

use super::cgroups::{self, Cgroups};
use crate::admission::manifest::Node;
use crate::admission::objects::{PodSpec, Requirements, ResourceList, Slot};
use crate::admission::{self, Origin, Policy};
use crate::model::kubelet::ContainerKind;
use crate::model::kubelet::memory::MemoryQos;

/// What [`Details`] come from. It serializes as they do.
#[derive(Debug)]
pub struct Recipe {
    pub(super) spec: Node,
    /// For a running pod, the note of which defaults a LimitRange gave it.
    pub(super) injected: Option<Box<str>>,
    pub(super) rules: Rc<Rules>,
}

/// What one namespace's pods share.
#[derive(Debug)]
pub(super) struct Rules {
    pub policy: Policy,
    pub memory_qos: MemoryQos,
}

#[derive(Debug, Serialize)]
pub struct Details {
    /// By container, after defaulting.
    pub resources: BTreeMap<String, Requirements>,
    /// Init containers and sidecars in their order, then app containers.
    pub containers: Vec<ContainerName>,
    pub pod_resources: Option<Requirements>,
    pub overhead: ResourceList,
    /// What quota and the scheduler count.
    pub totals: Requirements,
    /// The values that the manifest does not give.
    pub defaults: Vec<Defaulted>,
    pub cgroups: Cgroups,
}

#[derive(Debug, Serialize)]
pub struct ContainerName {
    pub name: String,
    pub kind: ContainerKind,
}

#[derive(Debug, Serialize)]
pub struct Defaulted {
    /// `None` for the pod's own `resources`.
    pub container: Option<String>,
    pub field: String,
    /// `limit`, `containers`, or `LimitRange NAME`.
    pub from: String,
}

impl Recipe {
    pub(super) fn written(&self) -> PodSpec {
        let spec = self.spec.pod_spec();
        match &self.injected {
            Some(injected) => admission::without_injected_defaults(&spec, injected),
            None => spec,
        }
    }

    pub fn details(&self) -> Details {
        let admission = self.rules.policy.admit(&self.written());
        let (pod, origins) = admission.stored();
        let mut containers: Vec<_> = pod
            .all_containers()
            .map(|(at, c)| ContainerName {
                name: c.name.clone(),
                kind: pod.kind(at),
            })
            .collect();
        containers.sort_by_key(|container| container.kind == ContainerKind::App);
        let defaulted = |(slot, origin): (&Slot, &Origin)| Defaulted {
            container: pod
                .container(slot.place)
                .map(|container| container.name.clone()),
            field: format!("{}.{}", slot.side.key(), slot.resource),
            from: match origin {
                Origin::Limit => "limit".into(),
                Origin::Containers => "containers".into(),
                Origin::LimitRange(name) => format!("LimitRange {name}"),
            },
        };
        Details {
            resources: pod
                .all_containers()
                .map(|(_, c)| (c.name.clone(), c.resources.clone()))
                .collect(),
            containers,
            pod_resources: pod.resources.clone(),
            overhead: pod.overhead.clone(),
            totals: pod.totals(),
            defaults: origins.iter().map(defaulted).collect(),
            cgroups: cgroups::predict(&admission.pod, &self.rules.memory_qos),
        }
    }
}

impl Serialize for Recipe {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.details().serialize(serializer)
    }
}
