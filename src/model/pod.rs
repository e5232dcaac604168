//! The little that is kept of a Pod and a Node. No environment, command, label or annotation.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Subject;
use crate::model::kubelet::{self, ContainerKind, QosClass};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Amounts {
    pub cpu_cores: Option<f64>,
    pub memory_bytes: Option<u64>,
}

impl From<kubelet::Amounts> for Amounts {
    fn from(amounts: kubelet::Amounts) -> Self {
        let cpu_cores = amounts.cpu_milli.map(|milli| milli as f64 / 1000.0);
        Self {
            cpu_cores,
            memory_bytes: amounts.memory_bytes,
        }
    }
}

impl From<Amounts> for kubelet::Amounts {
    fn from(amounts: Amounts) -> Self {
        let cpu_milli = amounts
            .cpu_cores
            .map(|cores| (cores * 1000.0).round() as u64);
        Self {
            cpu_milli,
            memory_bytes: amounts.memory_bytes,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    /// As the API shows it.
    pub uid: Arc<str>,
    /// As cgroup paths show it. It differs from `uid` for a static pod.
    pub cgroup_uid: Arc<str>,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub workload: String,
    pub workload_type: String,
    pub qos_class: QosClass,
    pub priority: i32,
    pub priority_class: Option<String>,
    pub is_static: bool,
    pub phase: Option<String>,
    /// Such as `Evicted`.
    pub reason: Option<String>,
    /// The kubelet's explanation of an eviction.
    pub message: Option<String>,
    /// The pod's totals, with overhead.
    pub requests: Amounts,
    pub limits: Amounts,
    /// `spec.resources`.
    pub pod_level_requests: Amounts,
    pub pod_level_limits: Amounts,
    pub overhead: Amounts,
    /// Init containers and sidecars first, in the order of the spec.
    pub containers: Vec<Container>,
}

impl Pod {
    /// A finished pod holds no part of the node any more.
    pub fn is_finished(&self) -> bool {
        matches!(self.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers
            .iter()
            .find(|container| &*container.name == name)
    }

    /// The container that a subject names: by name or, from an agent without names, by id.
    pub fn container_of(&self, subject: &Subject) -> Option<&Container> {
        match &subject.container {
            Some(name) => self.container(name),
            None => self.container_with_id(subject.container_id.as_deref()?),
        }
    }

    /// The container whose current or previous run has this id.
    pub fn container_with_id(&self, id: &str) -> Option<&Container> {
        self.containers.iter().find(|container| {
            container.id.as_deref() == Some(id) || container.previous_id.as_deref() == Some(id)
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub name: Arc<str>,
    pub kind: ContainerKind,
    pub image: String,
    pub id: Option<String>,
    pub previous_id: Option<String>,
    pub requests: Amounts,
    pub limits: Amounts,
    pub restarts: u32,
    /// Set while it runs.
    pub started: Option<Timestamp>,
    /// Such as `CrashLoopBackOff`, while it waits.
    pub waiting_reason: Option<String>,
    /// The latest exit, of this run or the one before.
    pub last_exit: Option<Exit>,
}

impl Container {
    pub fn for_kubelet(&self) -> kubelet::Container {
        let resources = kubelet::Resources {
            requests: self.requests.into(),
            limits: self.limits.into(),
        };
        kubelet::Container {
            kind: self.kind,
            resources,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub code: i32,
    /// Such as `OOMKilled`, `Error` or `Completed`.
    pub reason: Option<String>,
    pub time: Option<Timestamp>,
}

/// What the Node object adds to what cgroups show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeObject {
    pub name: String,
    pub kubelet_version: Option<String>,
    pub kernel: Option<String>,
    pub capacity: Amounts,
    pub allocatable: Amounts,
    pub hugepages_bytes: u64,
}
