//! The few fields of a Pod and a Node that are parsed, and their conversion to the model.
//!
//! Environment variables, commands and volumes are skipped by the parser, so they are never held.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::model::kubelet::{self, ContainerKind, QosClass};
use crate::model::quantity::Quantity;
use crate::model::{Container, Exit, NodeObject, Pod};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ApiPod {
    pub kind: Option<String>,
    pub metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

impl k8s_openapi::Resource for ApiPod {
    const API_VERSION: &'static str = "v1";
    const GROUP: &'static str = "";
    const KIND: &'static str = "Pod";
    const VERSION: &'static str = "v1";
    const URL_PATH_SEGMENT: &'static str = "pods";
    type Scope = k8s_openapi::NamespaceResourceScope;
}

impl k8s_openapi::Metadata for ApiPod {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    priority: Option<i32>,
    priority_class_name: Option<String>,
    containers: Option<Vec<ContainerSpec>>,
    init_containers: Option<Vec<ContainerSpec>>,
    ephemeral_containers: Option<Vec<ContainerSpec>>,
    resources: Option<Resources>,
    overhead: Option<Quantities>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerSpec {
    name: String,
    image: Option<String>,
    restart_policy: Option<String>,
    resources: Option<Resources>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Option<Quantities>,
    limits: Option<Quantities>,
}

/// Left unparsed, so that one bad quantity costs only itself.
#[derive(Clone, Debug, Default, Deserialize)]
struct Quantities(BTreeMap<String, Value>);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Option<String>,
    reason: Option<String>,
    message: Option<String>,
    qos_class: Option<Value>,
    container_statuses: Option<Vec<ContainerStatus>>,
    init_container_statuses: Option<Vec<ContainerStatus>>,
    ephemeral_container_statuses: Option<Vec<ContainerStatus>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    image: Option<String>,
    #[serde(rename = "containerID")]
    container_id: Option<String>,
    restart_count: u32,
    state: States,
    last_state: States,
    /// What is in force, which differs from the spec during a resize.
    resources: Option<Resources>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct States {
    running: Option<State>,
    waiting: Option<State>,
    terminated: Option<State>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct State {
    reason: Option<String>,
    exit_code: i32,
    #[serde(rename = "containerID")]
    container_id: Option<String>,
    started_at: Option<String>,
    finished_at: Option<String>,
}

impl Quantities {
    fn get(&self, name: &str) -> Option<Quantity> {
        Quantity::deserialize(self.0.get(name)?).ok()
    }

    fn amounts(quantities: Option<&Self>) -> kubelet::Amounts {
        let get = |name| quantities?.get(name);
        kubelet::Amounts {
            cpu_milli: get("cpu").and_then(|cpu| cpu.milli_value().try_into().ok()),
            memory_bytes: get("memory").and_then(|memory| memory.value().try_into().ok()),
        }
    }
}

fn resources(resources: Option<&Resources>) -> kubelet::Resources {
    kubelet::Resources {
        requests: Quantities::amounts(resources.and_then(|resources| resources.requests.as_ref())),
        limits: Quantities::amounts(resources.and_then(|resources| resources.limits.as_ref())),
    }
}

/// `containerd://<id>` without the runtime.
fn bare_id(id: Option<&String>) -> Option<String> {
    id?.rsplit('/')
        .next()
        .filter(|id| !id.is_empty())
        .map(str::to_owned)
}

fn time(text: Option<&String>) -> Option<Timestamp> {
    text?.parse().ok()
}

impl ApiPod {
    pub fn node_name(&self) -> Option<&str> {
        self.spec.node_name.as_deref()
    }

    /// `None` if it has no uid or no name, as in a manifest that was never applied.
    pub fn to_model(&self) -> Option<Pod> {
        let (uid, name) = (
            self.metadata.uid.as_deref()?,
            self.metadata
                .name
                .as_deref()
                .filter(|name| !name.is_empty())?,
        );
        let annotation = |key| self.metadata.annotations.as_ref()?.get(key);
        let hash = annotation("kubernetes.io/config.mirror")
            .or_else(|| annotation("kubernetes.io/config.hash"));
        let containers = self.containers();
        let totals = kubelet::Pod {
            containers: containers.iter().map(Container::for_kubelet).collect(),
            pod_level: resources(self.spec.resources.as_ref()),
            overhead: Quantities::amounts(self.spec.overhead.as_ref()),
        };
        let (workload, workload_type) = self.workload(name, hash.is_some());
        let stated_class = self
            .status
            .qos_class
            .as_ref()
            .and_then(|class| QosClass::deserialize(class).ok());
        Some(Pod {
            uid: uid.into(),
            cgroup_uid: hash.map_or(uid, String::as_str).into(),
            namespace: self
                .metadata
                .namespace
                .as_deref()
                .unwrap_or("default")
                .into(),
            name: name.into(),
            workload: workload.to_owned(),
            workload_type: workload_type.to_owned(),
            qos_class: stated_class.unwrap_or_else(|| totals.qos_class()),
            priority: self.spec.priority.unwrap_or(0),
            priority_class: self.spec.priority_class_name.clone(),
            is_static: hash.is_some(),
            phase: self.status.phase.clone(),
            reason: self.status.reason.clone(),
            message: self
                .status
                .message
                .as_ref()
                .map(|message| message.chars().take(1000).collect()),
            requests: totals.requests().into(),
            limits: totals.limits().into(),
            pod_level_requests: totals.pod_level.requests.into(),
            pod_level_limits: totals.pod_level.limits.into(),
            overhead: totals.overhead.into(),
            containers: containers
                .into_iter()
                .chain(self.debug_containers())
                .collect(),
        })
    }

    fn containers(&self) -> Vec<Container> {
        let init = self.spec.init_containers.iter().flatten().map(|spec| {
            let is_sidecar = spec.restart_policy.as_deref() == Some("Always");
            let kind = if is_sidecar {
                ContainerKind::Sidecar
            } else {
                ContainerKind::Init
            };
            container(spec, kind, &self.status.init_container_statuses)
        });
        let apps = self.spec.containers.iter().flatten();
        init.chain(
            apps.map(|spec| container(spec, ContainerKind::App, &self.status.container_statuses)),
        )
        .collect()
    }

    /// Those of `kubectl debug`. Like init containers they run once, and they reserve nothing.
    fn debug_containers(&self) -> impl Iterator<Item = Container> {
        let specs = self.spec.ephemeral_containers.iter().flatten();
        specs.map(|spec| {
            container(
                spec,
                ContainerKind::Init,
                &self.status.ephemeral_container_statuses,
            )
        })
    }

    /// The owner, seen through the names that controllers give to ReplicaSets and Jobs, so that
    /// reading pods is all the access it takes.
    fn workload<'a>(&'a self, name: &'a str, is_static: bool) -> (&'a str, &'a str) {
        if is_static {
            let suffix = format!("-{}", self.node_name().unwrap_or_default());
            return (name.strip_suffix(&suffix).unwrap_or(name), "StaticPod");
        }
        let owners = || self.metadata.owner_references.iter().flatten();
        let Some(owner) = owners()
            .find(|owner| owner.controller == Some(true))
            .or_else(|| owners().next())
        else {
            return (name, "Pod");
        };
        let (stem, suffix) = owner.name.rsplit_once('-').unwrap_or_default();
        let is_label = |key| {
            self.metadata
                .labels
                .as_ref()
                .and_then(|all| all.get(key))
                .is_some_and(|v| v == suffix)
        };
        // A CronJob appends the scheduled time in minutes since 1970.
        let is_schedule =
            suffix.len() == 8 && suffix.starts_with(['2', '3', '4']) && !suffix.starts_with("20");
        match owner.kind.as_str() {
            "ReplicaSet" if is_label("pod-template-hash") => (stem, "Deployment"),
            "ReplicaSet" if is_label("rollouts-pod-template-hash") => (stem, "Rollout"),
            "Job" if is_schedule && suffix.bytes().all(|byte| byte.is_ascii_digit()) => {
                (stem, "CronJob")
            }
            kind => (&owner.name, kind),
        }
    }
}

fn container(
    spec: &ContainerSpec,
    kind: ContainerKind,
    statuses: &Option<Vec<ContainerStatus>>,
) -> Container {
    let unknown = ContainerStatus::default();
    let status = statuses
        .iter()
        .flatten()
        .find(|status| status.name == spec.name)
        .unwrap_or(&unknown);
    let in_force = status
        .resources
        .as_ref()
        .filter(|resources| resources.requests.is_some());
    let resources = resources(in_force.or(spec.resources.as_ref()));
    let previous = status.last_state.terminated.as_ref();
    Container {
        name: spec.name.as_str().into(),
        kind,
        image: spec
            .image
            .clone()
            .or_else(|| status.image.clone())
            .unwrap_or_default(),
        id: bare_id(status.container_id.as_ref()),
        previous_id: previous.and_then(|state| bare_id(state.container_id.as_ref())),
        requests: resources.requests.into(),
        limits: resources.limits.into(),
        restarts: status.restart_count,
        started: status
            .state
            .running
            .as_ref()
            .and_then(|state| time(state.started_at.as_ref())),
        waiting_reason: status
            .state
            .waiting
            .as_ref()
            .and_then(|state| state.reason.clone()),
        last_exit: status
            .state
            .terminated
            .as_ref()
            .or(previous)
            .map(|state| Exit {
                code: state.exit_code,
                reason: state.reason.clone(),
                time: time(state.finished_at.as_ref()),
            }),
    }
}

#[derive(Debug, Deserialize)]
pub struct ApiNode {
    metadata: ObjectMeta,
    status: NodeStatus,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeStatus {
    capacity: Quantities,
    allocatable: Quantities,
    #[serde(default)]
    node_info: BTreeMap<String, Value>,
}

impl ApiNode {
    pub fn to_model(&self) -> NodeObject {
        let info = |key| self.status.node_info.get(key)?.as_str().map(str::to_owned);
        let capacity = &self.status.capacity;
        let hugepages = capacity
            .0
            .keys()
            .filter(|name| name.starts_with("hugepages-"));
        NodeObject {
            name: self.metadata.name.clone().unwrap_or_default(),
            kubelet_version: info("kubeletVersion"),
            kernel: info("kernelVersion"),
            capacity: Quantities::amounts(Some(capacity)).into(),
            allocatable: Quantities::amounts(Some(&self.status.allocatable)).into(),
            hugepages_bytes: hugepages
                .filter_map(|name| u64::try_from(capacity.get(name)?.value()).ok())
                .fold(0, u64::saturating_add),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(metadata: Value, spec: Value) -> Pod {
        let mut object = json!({"metadata": metadata, "spec": spec});
        object["metadata"]["uid"] = json!("u");
        object["metadata"]["name"] = json!("p-node1");
        serde_json::from_value::<ApiPod>(object)
            .unwrap()
            .to_model()
            .unwrap()
    }

    #[test]
    fn the_workload_is_seen_through_its_replica_set_or_job() {
        let workload = |kind: &str, name: &str| {
            let owner = json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": "o", "controller": true});
            let pod = pod(
                json!({"ownerReferences": [owner], "labels": {"pod-template-hash": "5d9c"}}),
                json!({}),
            );
            format!("{} {}", pod.workload_type, pod.workload)
        };
        assert_eq!(workload("ReplicaSet", "my-web-5d9c"), "Deployment my-web");
        assert_eq!(workload("ReplicaSet", "bare-set"), "ReplicaSet bare-set");
        assert_eq!(workload("Job", "backup-29970720"), "CronJob backup");
        assert_eq!(workload("Job", "migrate-20261225"), "Job migrate-20261225");
        assert_eq!(workload("StatefulSet", "db"), "StatefulSet db");
    }

    #[test]
    fn a_mirror_pod_joins_on_its_hash() {
        let pod = pod(
            json!({"annotations": {"kubernetes.io/config.hash": "5b1e"}}),
            json!({"nodeName": "node1"}),
        );
        assert_eq!(
            (&*pod.uid, &*pod.cgroup_uid, &*pod.workload),
            ("u", "5b1e", "p")
        );
    }

    #[test]
    fn a_bad_quantity_costs_only_itself() {
        let requests = json!({"cpu": 0.25, "memory": "512MB"});
        let pod = pod(
            json!({}),
            json!({"containers": [{"name": "a", "resources": {"requests": requests}}]}),
        );
        assert_eq!(
            (pod.requests.cpu_cores, pod.requests.memory_bytes),
            (Some(0.25), None)
        );
    }
}
