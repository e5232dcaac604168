//! The parts of API objects that admission reads.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::model::kubelet::ContainerKind;
use crate::model::quantity::Quantity;

pub type ResourceList = BTreeMap<String, Quantity>;

/// As the API server stores amounts.
pub(super) fn round(list: &mut ResourceList) {
    list.values_mut()
        .for_each(|amount| *amount = amount.rounded_up_to_milli());
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Requests,
    Limits,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Requests, Self::Limits];

    pub fn key(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::Limits => "limits",
        }
    }
}

/// A `resources` block.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Requirements {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: ResourceList,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: ResourceList,
}

impl Requirements {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.requests.keys().chain(self.limits.keys())
    }
}

impl Index<Side> for Requirements {
    type Output = ResourceList;

    fn index(&self, side: Side) -> &ResourceList {
        match side {
            Side::Requests => &self.requests,
            Side::Limits => &self.limits,
        }
    }
}

impl IndexMut<Side> for Requirements {
    fn index_mut(&mut self, side: Side) -> &mut ResourceList {
        match side {
            Side::Requests => &mut self.requests,
            Side::Limits => &mut self.limits,
        }
    }
}

/// Whose resources are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Container(usize),
    InitContainer(usize),
    /// `spec.resources`.
    PodLevel,
    /// The pod as a whole, which no single field holds.
    Total,
}

impl Place {
    /// The path from the pod's spec to the `resources` block.
    pub fn field(self) -> String {
        match self {
            Self::Container(index) => format!("containers[{index}].resources"),
            Self::InitContainer(index) => format!("initContainers[{index}].resources"),
            Self::PodLevel | Self::Total => "resources".into(),
        }
    }
}

/// One request or limit, set or not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub place: Place,
    pub side: Side,
    pub resource: String,
}

impl Slot {
    pub fn new(place: Place, side: Side, resource: &str) -> Self {
        Self {
            place,
            side,
            resource: resource.into(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    #[serde(default)]
    pub resources: Requirements,
    pub restart_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Option<Requirements>,
    pub overhead: ResourceList,
    pub runtime_class_name: Option<String>,
    pub priority_class_name: String,
    pub active_deadline_seconds: Option<i64>,
    pub affinity: Affinity,
}

impl PodSpec {
    /// App containers, then init containers: the order in which the API server reports them.
    pub fn all_containers(&self) -> impl Iterator<Item = (Place, &Container)> + Clone {
        let apps = self
            .containers
            .iter()
            .enumerate()
            .map(|(index, c)| (Place::Container(index), c));
        apps.chain(
            self.init_containers
                .iter()
                .enumerate()
                .map(|(index, c)| (Place::InitContainer(index), c)),
        )
    }

    pub fn container(&self, place: Place) -> Option<&Container> {
        match place {
            Place::Container(index) => self.containers.get(index),
            Place::InitContainer(index) => self.init_containers.get(index),
            Place::PodLevel | Place::Total => None,
        }
    }

    pub fn kind(&self, place: Place) -> ContainerKind {
        match (
            place,
            self.container(place)
                .and_then(|container| container.restart_policy.as_deref()),
        ) {
            (Place::InitContainer(_), Some("Always")) => ContainerKind::Sidecar,
            (Place::InitContainer(_), _) => ContainerKind::Init,
            _ => ContainerKind::App,
        }
    }

    /// Every `resources` block: the containers', then the pod's own.
    pub fn blocks(&self) -> impl Iterator<Item = (Place, &Requirements)> {
        let containers = self
            .all_containers()
            .map(|(place, container)| (place, &container.resources));
        containers.chain(
            self.resources
                .iter()
                .map(|resources| (Place::PodLevel, resources)),
        )
    }

    pub fn block_mut(&mut self, place: Place) -> Option<&mut Requirements> {
        match place {
            Place::Container(index) => Some(&mut self.containers.get_mut(index)?.resources),
            Place::InitContainer(index) => {
                Some(&mut self.init_containers.get_mut(index)?.resources)
            }
            Place::PodLevel => self.resources.as_mut(),
            Place::Total => None,
        }
    }

    pub fn get(&self, slot: &Slot) -> Option<Quantity> {
        let block = match slot.place {
            Place::PodLevel => self.resources.as_ref()?,
            place => &self.container(place)?.resources,
        };
        block[slot.side].get(&slot.resource).copied()
    }

    /// Sets a value, or with `None` removes it.
    pub fn set(&mut self, slot: &Slot, value: Option<Quantity>) {
        let Some(block) = self.block_mut(slot.place) else {
            return;
        };
        match value {
            Some(value) => block[slot.side].insert(slot.resource.clone(), value),
            None => block[slot.side].remove(&slot.resource),
        };
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pod_affinity: AffinityTerms,
    pod_anti_affinity: AffinityTerms,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct AffinityTerms {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<AffinityTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WeightedTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedTerm {
    pod_affinity_term: AffinityTerm,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AffinityTerm {
    namespaces: Vec<String>,
    namespace_selector: Option<IgnoredAny>,
}

impl Affinity {
    pub fn crosses_namespaces(&self) -> bool {
        [&self.pod_affinity, &self.pod_anti_affinity]
            .into_iter()
            .flat_map(|terms| {
                terms
                    .required
                    .iter()
                    .chain(terms.preferred.iter().map(|w| &w.pod_affinity_term))
            })
            .any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
    }
}

/// A PersistentVolumeClaim's `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub resources: Requirements,
    pub storage_class_name: Option<String>,
    pub volume_attributes_class_name: Option<String>,
}

impl ClaimSpec {
    pub fn storage(&self) -> Option<Quantity> {
        self.resources.requests.get("storage").copied()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Named {
    pub name: String,
}
