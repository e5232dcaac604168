//! A Pod as the API server sends it, and its conversion to the model.

mod fields;
#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use self::fields::{
    ConditionStatus, ContainerSpec, ContainerStatus, ProbeSpec, Resources, Spec, State, States,
    Status, Volume,
};
use super::quantities::Quantities;
use crate::model::kubelet::{self, ContainerKind, QosClass};
use crate::model::quantity::Quantity;
use crate::model::runtime::{Declaration, Exhausted};
use crate::model::{
    Condition, ConditionKind, Container, Exit, MemoryVolume, Pod, Probe, ProbeKind, cron_job_of,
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
            ("PodResizeInProgress", "True") if self.reason.as_deref() == Some("Error") => {
                ConditionKind::ResizeFailed
            }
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

    /// Those of its containers and init containers. They may hold secrets, so the agent never asks.
    pub fn declarations(&self) -> Vec<Declaration> {
        let lists = [&self.spec.containers, &self.spec.init_containers];
        let specs = lists.into_iter().flatten().flatten();
        specs.map(|spec| self.declaration(spec)).collect()
    }

    fn declaration(&self, spec: &ContainerSpec) -> Declaration {
        let first = self.spec.containers.iter().flatten().next();
        spec.declared.clone().annotated_by(
            self.metadata.annotations.as_ref(),
            first.map(|first| first.declared.name.as_str()),
        )
    }

    /// What an agent keeps of it.
    pub fn to_kept(&self) -> Option<Pod> {
        self.to_model().map(Pod::without_messages)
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
            revision: self.revision(),
            never_restarts: self.spec.restart_policy.as_deref() == Some("Never"),
            scheduling_gates: (self.spec.scheduling_gates.iter().flatten())
                .map(|gate| gate.name.clone())
                .collect(),
        })
    }

    fn revision(&self) -> Option<String> {
        let labels = self.metadata.labels.as_ref()?;
        let keys = [
            "pod-template-hash",
            "rollouts-pod-template-hash",
            "controller-revision-hash",
        ];
        keys.into_iter().find_map(|key| labels.get(key)).cloned()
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
            .find(|status| status.name == spec.declared.name)
            .unwrap_or(&unknown);
        let written = resources(spec.resources.as_ref());
        let applied = resources(status.resources.as_ref());
        let States {
            running,
            waiting,
            terminated,
        } = &status.state;
        let previous = status.last_state.terminated.as_ref();
        let ended = terminated.as_ref().or(previous);
        let declaration = self.declaration(spec);
        Container {
            name: declaration.name.as_str().into(),
            kind,
            runtime: declaration.runtime(ended.and_then(|state| state.message.as_deref())),
            image: Some(declaration.image)
                .filter(|image| !image.is_empty())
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
            last_exit: ended.map(State::exit),
            is_ephemeral: false,
            is_ready: status.ready,
            waiting_message: waiting
                .as_ref()
                .and_then(|state| shortened(state.message.as_ref())),
            probes: spec.probes(),
            memory_volumes: self.memory_volumes(spec),
            restarts_for_cpu: spec.restarts_for("cpu"),
            restarts_for_memory: spec.restarts_for("memory"),
            has_claims: (spec.resources.iter())
                .any(|resources| resources.claims.iter().flatten().next().is_some()),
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
    fn restarts_for(&self, resource: &str) -> bool {
        let mut policies = self.resize_policy.iter().flatten();
        policies.any(|it| it.resource_name == resource && it.restart_policy == "RestartContainer")
    }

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
                grace_seconds: spec.termination_grace_period_seconds,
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
            exhausted: (self.message.as_deref())
                .and_then(Exhausted::from_message)
                .map(|(what, _)| what),
        }
    }
}
