//! The little that is kept of a Pod and a Node. No environment, command, label or annotation.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EvictedFor, Subject};
use crate::model::kubelet::{self, ContainerKind, QosClass};
pub use crate::model::quantity::Amounts;
use crate::model::runtime::{Exhausted, Given, Likelihood, Runtime};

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<Timestamp>,
    /// When its deletion was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted: Option<Timestamp>,
    /// From SIGTERM to SIGKILL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<u32>,
    /// Only those that tell of trouble.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The hash that its controller gave the template that it was made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// Its `restartPolicy` is `Never`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_restarts: bool,
    /// It is not scheduled until each is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scheduling_gates: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub kind: ConditionKind,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConditionKind {
    Unscheduled,
    Unready,
    /// It is being evicted, drained or preempted.
    Disrupted,
    ResizePending,
    /// The kubelet accepted a resize, and the runtime could not carry it out.
    ResizeFailed,
}

/// The CronJob that made a Job of this name, which ends in the minutes since 1970 at which the run was due.
pub fn cron_job_of(job: &str) -> Option<&str> {
    let (stem, suffix) = job.rsplit_once('-')?;
    let is_number = suffix.len() == 8 && suffix.bytes().all(|byte| byte.is_ascii_digit());
    // From 2009 to 2065, which leaves out dates such as 20261225.
    (is_number && ("21".."50").contains(&suffix)).then_some(stem)
}

impl Pod {
    /// What an agent keeps. A message can quote a command or name a secret. That of an eviction
    /// stays, since it holds only the kubelet's figures, and nothing else tells the cause.
    pub fn without_messages(mut self) -> Self {
        self.message = self
            .message
            .filter(|_| self.reason.as_deref() == Some("Evicted"));
        self.conditions.iter_mut().for_each(|it| it.message = None);
        for container in &mut self.containers {
            container.waiting_message = None;
            let errors = container
                .last_exit
                .iter_mut()
                .flat_map(|it| &mut it.start_error);
            errors.for_each(String::clear);
        }
        self
    }

    /// A finished pod holds no part of the node any more.
    pub fn is_finished(&self) -> bool {
        matches!(self.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    pub fn condition(&self, kind: ConditionKind) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.kind == kind)
    }

    /// Those that the pod was created with.
    pub fn own_containers(&self) -> impl Iterator<Item = &Container> + Clone {
        self.containers
            .iter()
            .filter(|container| !container.is_ephemeral)
    }

    /// When its last container stopped or, failing that, when it last ceased to be ready.
    pub fn stopped(&self) -> Option<Timestamp> {
        let exits = self
            .own_containers()
            .filter_map(|container| container.last_exit.as_ref()?.time);
        let unready = self.condition(ConditionKind::Unready);
        exits.max().max(unready.and_then(|unready| unready.since))
    }

    /// The kubelet gives the reason `Evicted` also to a pod that it refuses while the node is under pressure.
    pub fn was_turned_away(&self) -> bool {
        let mut message = self.message.iter();
        message.any(|it| it.contains("The node had condition") && !it.contains("was low on"))
    }

    /// What the kubelet evicted it for, and when.
    pub fn eviction(&self) -> Option<(EvictedFor, Option<Timestamp>)> {
        self.reason
            .as_ref()
            .filter(|&reason| reason == "Evicted" && !self.was_turned_away())?;
        let disrupted = self.condition(ConditionKind::Disrupted);
        let time = disrupted.and_then(|disrupted| disrupted.since);
        Some((
            EvictedFor::from_message(self.message.as_deref().unwrap_or_default()),
            time.or(self.stopped()).or(self.created),
        ))
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers
            .iter()
            .find(|container| &*container.name == name)
    }

    /// What one of its containers sizes itself from.
    pub fn given_to(&self, container: &Container) -> Given {
        let (own, pods) = (container.limits, self.pod_level_limits);
        Given {
            requests: container.requests,
            limits: Amounts {
                cpu_cores: own.cpu_cores.or(pods.cpu_cores),
                memory_bytes: own.memory_bytes.or(pods.memory_bytes),
            },
        }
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// Added by `kubectl debug`. Its kind is `init`, since it too runs once and reserves nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_ephemeral: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_ready: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_message: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<Probe>,
    /// The memory-backed emptyDirs that it mounts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memory_volumes: Vec<MemoryVolume>,
    /// Its `resizePolicy` restarts it for a new CPU request or limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restarts_for_cpu: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restarts_for_memory: bool,
    /// It has `resources.claims`, and so cannot be resized.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_claims: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Runtime>,
}

/// A probe's timing, without what it runs or asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub kind: ProbeKind,
    pub delay_seconds: u32,
    /// Its period times its failure threshold.
    pub failing_seconds: u32,
    /// For a kill that it causes, in place of the pod's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProbeKind {
    Startup,
    Liveness,
    Readiness,
}

impl ProbeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Startup => "startup",
            Self::Liveness => "liveness",
            Self::Readiness => "readiness",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryVolume {
    pub name: String,
    pub size_limit_bytes: Option<u64>,
}

impl Container {
    /// Whether the status is of the run with this id, and not of an earlier or a later one.
    pub fn is_at_run(&self, container_id: Option<&str>) -> bool {
        self.id.as_deref() == container_id
    }

    pub fn probe(&self, kind: ProbeKind) -> Option<&Probe> {
        self.probes.iter().find(|probe| probe.kind == kind)
    }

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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub code: i32,
    /// Such as `OOMKilled`, `Error` or `Completed`.
    pub reason: Option<String>,
    pub time: Option<Timestamp>,
    /// When that run began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
    /// Why the runtime could not start it, or from an agent the empty text. A container's own last words are never kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_error: Option<String>,
    /// What its last words say that it ran out of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exhausted: Option<Exhausted>,
}

impl Runtime {
    /// Whether this exit was for a full heap.
    pub fn exhausted_heap(&self, exit: &Exit) -> Option<Likelihood> {
        let is_its_own = exit.code != 0 && exit.reason.as_deref() != Some("OOMKilled");
        self.heap_exit(exit.code, exit.exhausted)
            .filter(|_| is_its_own)
    }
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

#[cfg(test)]
mod tests {
    use super::cron_job_of;

    #[test]
    fn a_schedule_in_a_jobs_name_is_told_from_a_date() {
        assert_eq!(cron_job_of("my-backup-29970720"), Some("my-backup"));
        assert_eq!(cron_job_of("backup-40000000"), Some("backup"));
        for job in ["migrate-20261225", "a-2997072", "a-2997072x", "29970720"] {
            assert_eq!(cron_job_of(job), None, "{job}");
        }
    }
}
