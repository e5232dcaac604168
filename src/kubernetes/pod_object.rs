//! The few fields of a Pod and a Node that are parsed, and their conversion to the model.
//!
//! Environment variables, commands and what probes run are skipped by the parser, so they are never held.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::model::kubelet::{self, ContainerKind, QosClass};
use crate::model::quantity::Quantity;
use crate::model::{
    Condition, ConditionKind, Container, Exit, MemoryVolume, NodeObject, Pod, Probe, ProbeKind,
    cron_job_of,
};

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
    termination_grace_period_seconds: Option<i64>,
    volumes: Option<Vec<Volume>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    empty_dir: Option<EmptyDir>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EmptyDir {
    medium: Option<String>,
    size_limit: Option<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct VolumeMount {
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProbeSpec {
    initial_delay_seconds: Option<u32>,
    period_seconds: Option<u32>,
    failure_threshold: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerSpec {
    name: String,
    image: Option<String>,
    restart_policy: Option<String>,
    resources: Option<Resources>,
    volume_mounts: Option<Vec<VolumeMount>>,
    startup_probe: Option<ProbeSpec>,
    liveness_probe: Option<ProbeSpec>,
    readiness_probe: Option<ProbeSpec>,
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
    conditions: Option<Vec<ConditionStatus>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConditionStatus {
    r#type: String,
    status: String,
    reason: Option<String>,
    message: Option<String>,
    last_transition_time: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    image: Option<String>,
    #[serde(rename = "containerID")]
    container_id: Option<String>,
    restart_count: u32,
    ready: Option<bool>,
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
    message: Option<String>,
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

/// Some messages list every node.
fn shortened(message: Option<&String>) -> Option<String> {
    Some(message?.chars().take(1000).collect())
}

impl ConditionStatus {
    fn trouble(&self) -> Option<Condition> {
        let kind = match (self.r#type.as_str(), self.status.as_str()) {
            ("PodScheduled", "False") => ConditionKind::Unscheduled,
            ("Ready", "False" | "Unknown") => ConditionKind::Unready,
            ("DisruptionTarget", "True") => ConditionKind::Disrupted,
            ("PodResizePending", "True") => ConditionKind::ResizePending,
            _ => return None,
        };
        Some(Condition {
            kind,
            reason: self.reason.clone(),
            message: shortened(self.message.as_ref()),
            since: time(self.last_transition_time.as_ref()),
        })
    }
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
        let grace = self.spec.termination_grace_period_seconds;
        let conditions = self.status.conditions.iter().flatten();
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
            message: shortened(self.status.message.as_ref()),
            requests: totals.requests().into(),
            limits: totals.limits().into(),
            pod_level_requests: totals.pod_level.requests.into(),
            pod_level_limits: totals.pod_level.limits.into(),
            overhead: totals.overhead.into(),
            containers: containers
                .into_iter()
                .chain(self.debug_containers())
                .collect(),
            created: self.metadata.creation_timestamp.as_ref().map(|time| time.0),
            deleted: self.deleted(),
            grace_seconds: grace.and_then(|seconds| seconds.try_into().ok()),
            conditions: conditions.filter_map(ConditionStatus::trouble).collect(),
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
            self.container(spec, kind, &self.status.init_container_statuses)
        });
        let apps = self.spec.containers.iter().flatten();
        init.chain(
            apps.map(|spec| {
                self.container(spec, ContainerKind::App, &self.status.container_statuses)
            }),
        )
        .collect()
    }

    fn debug_containers(&self) -> impl Iterator<Item = Container> {
        let specs = self.spec.ephemeral_containers.iter().flatten();
        let statuses = &self.status.ephemeral_container_statuses;
        specs.map(|spec| Container {
            is_ephemeral: true,
            ..self.container(spec, ContainerKind::Init, statuses)
        })
    }

    /// The API's timestamp is the end of the grace period.
    fn deleted(&self) -> Option<Timestamp> {
        let deadline = self.metadata.deletion_timestamp.as_ref()?.0;
        let grace = self.metadata.deletion_grace_period_seconds.unwrap_or(0);
        deadline.checked_sub(SignedDuration::from_secs(grace)).ok()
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
        match owner.kind.as_str() {
            "ReplicaSet" if is_label("pod-template-hash") => (stem, "Deployment"),
            "ReplicaSet" if is_label("rollouts-pod-template-hash") => (stem, "Rollout"),
            "Job" if cron_job_of(&owner.name).is_some() => (stem, "CronJob"),
            kind => (&owner.name, kind),
        }
    }

    fn container(
        &self,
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
        let written = resources(spec.resources.as_ref());
        let applied = resources(status.resources.as_ref());
        let States {
            running,
            waiting,
            terminated,
        } = &status.state;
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
            requests: in_force(written.requests, applied.requests).into(),
            limits: in_force(written.limits, applied.limits).into(),
            restarts: status.restart_count,
            started: running
                .as_ref()
                .and_then(|state| time(state.started_at.as_ref())),
            waiting_reason: waiting.as_ref().and_then(|state| state.reason.clone()),
            last_exit: terminated.as_ref().or(previous).map(State::exit),
            is_ephemeral: false,
            is_ready: status.ready,
            waiting_message: waiting
                .as_ref()
                .and_then(|state| shortened(state.message.as_ref())),
            probes: spec.probes(),
            memory_volumes: self.memory_volumes(spec),
        }
    }

    fn memory_volumes(&self, spec: &ContainerSpec) -> Vec<MemoryVolume> {
        let mounts = || spec.volume_mounts.iter().flatten();
        let in_memory = |volume: &Volume| {
            let dir = volume.empty_dir.as_ref()?;
            let size = dir
                .size_limit
                .as_ref()
                .and_then(|size| Quantity::deserialize(size).ok());
            (dir.medium.as_deref() == Some("Memory")).then(|| MemoryVolume {
                name: volume.name.clone(),
                size_limit_bytes: size.and_then(|size| size.value().try_into().ok()),
            })
        };
        let volumes = self.spec.volumes.iter().flatten();
        volumes
            .filter(|volume| mounts().any(|mount| mount.name == volume.name))
            .filter_map(in_memory)
            .collect()
    }
}

/// The status also shows limits that the container merely inherits from its pod.
fn in_force(written: kubelet::Amounts, applied: kubelet::Amounts) -> kubelet::Amounts {
    let pick = |written: Option<u64>, applied: Option<u64>| written.and(applied).or(written);
    kubelet::Amounts {
        cpu_milli: pick(written.cpu_milli, applied.cpu_milli),
        memory_bytes: pick(written.memory_bytes, applied.memory_bytes),
    }
}

impl ContainerSpec {
    fn probes(&self) -> Vec<Probe> {
        let probes = [
            (ProbeKind::Startup, &self.startup_probe),
            (ProbeKind::Liveness, &self.liveness_probe),
            (ProbeKind::Readiness, &self.readiness_probe),
        ];
        let timing = |(kind, spec): (ProbeKind, &Option<ProbeSpec>)| {
            let spec = spec.as_ref()?;
            let period = spec.period_seconds.unwrap_or(10);
            Some(Probe {
                kind,
                delay_seconds: spec.initial_delay_seconds.unwrap_or(0),
                failing_seconds: period.saturating_mul(spec.failure_threshold.unwrap_or(3)),
            })
        };
        probes.into_iter().filter_map(timing).collect()
    }
}

impl State {
    fn exit(&self) -> Exit {
        let is_runtimes = matches!(
            self.reason.as_deref(),
            Some("StartError" | "ContainerCannotRun")
        );
        // A run that never began is dated 1970.
        let real = |text: &Option<String>| time(text.as_ref()).filter(|time| time.as_second() > 0);
        Exit {
            code: self.exit_code,
            reason: self.reason.clone(),
            time: real(&self.finished_at),
            started: real(&self.started_at),
            start_error: shortened(self.message.as_ref().filter(|_| is_runtimes)),
        }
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
    fn a_limit_inherited_from_the_pod_is_not_the_containers() {
        let applied = json!({"requests": {"cpu": "2", "memory": "1Gi"}, "limits": {"cpu": "2", "memory": "1Gi"}});
        let object = json!({
            "metadata": {"uid": "u", "name": "p"},
            "spec": {"resources": {"limits": {"cpu": "2"}},
                     "containers": [{"name": "a", "resources": {"limits": {"memory": "2Gi"}}}]},
            "status": {"containerStatuses": [{"name": "a", "resources": applied}]},
        });
        let pod = ApiPod::deserialize(object).unwrap().to_model().unwrap();
        let Container {
            requests, limits, ..
        } = pod.containers[0];
        assert_eq!(
            (requests.cpu_cores, limits.cpu_cores, limits.memory_bytes),
            (None, None, Some(1 << 30))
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
