//! Something that happened to a workload, with its evidence.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{CgroupId, Field, Leak, Reading, Subject};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    /// Rises by one with each incident. A restart begins again at 1, unless there is a state directory.
    pub id: u64,
    pub kind: IncidentKind,
    #[serde(flatten)]
    pub subject: Subject,
    /// The pod's owner, which is still known here when the pod is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload_type: Option<String>,
    pub cause: Cause,
    pub node: Option<String>,
    /// The key to this cgroup's samples.
    pub cgroup_id: CgroupId,
    pub start: Timestamp,
    pub duration_seconds: f64,
    /// An episode that is still going on is updated in place, under the same `id`.
    pub ongoing: bool,
    /// One sentence for people. Its wording may change.
    pub summary: String,
    #[serde(flatten)]
    pub evidence: Evidence,
}

impl Incident {
    /// Dates it by a clock that is ahead by this much.
    pub fn shift(&mut self, millis: i64) {
        let shifted = self.start.checked_add(SignedDuration::from_millis(millis));
        self.start = shifted.unwrap_or(self.start);
    }

    pub fn end(&self) -> Timestamp {
        let length = SignedDuration::try_from_secs_f64(self.duration_seconds).unwrap_or_default();
        self.start.saturating_add(length).unwrap_or(self.start)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IncidentKind {
    Oom,
    Throttle,
    MemoryHigh,
    Eviction,
    PidsLimit,
}

impl IncidentKind {
    /// As against an episode, which only slows a workload down.
    pub fn is_death(self) -> bool {
        matches!(self, Self::Oom | Self::Eviction)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Oom => "oom",
            Self::Throttle => "throttle",
            Self::MemoryHigh => "memory-high",
            Self::Eviction => "eviction",
            Self::PidsLimit => "pids-limit",
        }
    }
}

impl std::str::FromStr for IncidentKind {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}

/// Whose limit it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    ContainerLimit,
    PodLimit,
    KubepodsLimit,
    /// The node itself ran out of memory.
    Node,
    /// The own limit of a service, or of a container outside Kubernetes.
    CgroupLimit,
    /// The limit of a slice above it.
    ParentLimit,
    /// The pod was gone before its counters could be read.
    Unknown,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::ContainerLimit => "container-limit",
            Self::PodLimit => "pod-limit",
            Self::KubepodsLimit => "kubepods-limit",
            Self::Node => "node",
            Self::CgroupLimit => "cgroup-limit",
            Self::ParentLimit => "parent-limit",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Oom(Box<OomEvidence>),
    Throttle(ThrottleEvidence),
    MemoryHigh(MemoryHighEvidence),
    Eviction(EvictionEvidence),
    PidsLimit(PidsEvidence),
}

impl Evidence {
    pub fn kind(&self) -> IncidentKind {
        match self {
            Self::Oom(_) => IncidentKind::Oom,
            Self::Throttle(_) => IncidentKind::Throttle,
            Self::MemoryHigh(_) => IncidentKind::MemoryHigh,
            Self::Eviction(_) => IncidentKind::Eviction,
            Self::PidsLimit(_) => IncidentKind::PidsLimit,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OomEvidence {
    /// The rise of the kernel's `oom_kill`, which can count one process twice.
    pub kills: u64,
    /// Whether the container was still running afterwards; unknown when it cannot be named.
    pub survived: Option<bool>,
    /// The limit that `cause` names.
    pub limit_bytes: Option<u64>,
    pub peak_bytes: Option<u64>,
    /// From the last low point to the peak.
    pub growth_bytes_per_second: Option<f64>,
    /// The fullest `memory.stat` of the seconds before the kill.
    pub split: Option<MemorySplit>,
    /// The minute before: each second's highest sample, then every sample of the last two seconds.
    /// A value holds until the next point, so seconds in which nothing changed have none.
    pub timeline: Vec<MemoryPoint>,
    /// The victim's, at the time.
    pub request_bytes: Option<u64>,
    /// The victim's highest of the last two seconds.
    pub working_set_bytes: Option<u64>,
    /// Who else used the memory, most to blame first: the pod's other containers at its limit, and
    /// other pods and services at kubepods' or the node's.
    pub neighbours: Vec<MemoryUser>,
    /// For how long the agent had not been sampling when it found the kill. Unless the pod's status
    /// dates the kill, `start` is the end of that time.
    pub unseen_seconds: Option<f64>,
    /// Set if the victim had been leaking.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leak: Option<Leak>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryUser {
    #[serde(flatten)]
    pub subject: Subject,
    pub working_set_bytes: u64,
    /// In the minute before.
    pub growth_bytes: u64,
    pub request_bytes: Option<u64>,
}

impl MemoryUser {
    pub fn excess_bytes(&self) -> u64 {
        self.working_set_bytes
            .saturating_sub(self.request_bytes.unwrap_or(0))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemorySplit {
    pub anon_bytes: Option<u64>,
    /// Page cache, without shmem.
    pub cache_bytes: Option<u64>,
    pub shmem_bytes: Option<u64>,
    pub kernel_bytes: Option<u64>,
    pub socket_bytes: Option<u64>,
}

impl MemorySplit {
    pub fn of(reading: &Reading) -> Self {
        let shmem_bytes = reading.get(Field::Shmem);
        Self {
            anon_bytes: reading.get(Field::Anon),
            cache_bytes: reading
                .get(Field::File)
                .map(|file| file.saturating_sub(shmem_bytes.unwrap_or(0))),
            shmem_bytes,
            kernel_bytes: reading.get(Field::Kernel),
            socket_bytes: reading.get(Field::Sock),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryPoint {
    /// From the kill; negative before it.
    pub offset_seconds: f64,
    pub usage_bytes: u64,
    pub working_set_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThrottleEvidence {
    /// The limit that `cause` names.
    pub limit_cores: Option<f64>,
    pub periods: u64,
    pub throttled_periods: u64,
    /// The highest ratio over any ten active periods, or over all if there were fewer.
    pub worst_ratio: f64,
    pub held_seconds: f64,
    pub cpu_cores: f64,
    pub demand_cores: f64,
    /// The backlog never cleared, so `demand_cores` is a guess.
    pub saturated: bool,
    /// Wall time in which it had work and a quota held it; `held_seconds` is summed over CPUs.
    pub stalled_seconds: Option<f64>,
    /// The limit that its bursts would have fitted in or, if it was saturated, the next one to try.
    pub burst_limit_cores: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PidsEvidence {
    /// Of processes and threads together.
    pub limit: Option<u64>,
    pub refused_forks: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryHighEvidence {
    pub high_bytes: Option<u64>,
    pub high_events: u64,
    /// Unknown without PSI.
    pub stall_seconds: Option<f64>,
    pub peak_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EvictionEvidence {
    pub reason: EvictedFor,
    /// The kubelet's words.
    pub message: Option<String>,
    /// The pod's, when it was evicted.
    pub working_set_bytes: Option<u64>,
    pub request_bytes: Option<u64>,
    /// The other pods and services that were furthest above their requests, if memory was short.
    pub neighbours: Vec<MemoryUser>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EvictedFor {
    NodeMemory,
    NodeDisk,
    NodePids,
    /// Its own limit of ephemeral storage.
    StorageLimit,
    /// The `sizeLimit` of one of its emptyDirs.
    VolumeLimit,
    #[default]
    Unknown,
}

impl EvictedFor {
    pub fn cause(self) -> Cause {
        match self {
            Self::NodeMemory | Self::NodeDisk | Self::NodePids => Cause::Node,
            Self::StorageLimit | Self::VolumeLimit => Cause::PodLimit,
            Self::Unknown => Cause::Unknown,
        }
    }

    /// Whether the kubelet's message says that a container used more than it requested.
    pub fn tells_of_excess(message: &str) -> bool {
        message.contains("has larger consumption")
    }

    /// Nothing else in a pod's status tells.
    pub(super) fn from_message(message: &str) -> Self {
        const PHRASES: [(&str, EvictedFor); 10] = [
            ("Usage of EmptyDir volume", EvictedFor::VolumeLimit),
            ("exceeds the total limit", EvictedFor::StorageLimit),
            ("exceeded its local ephemeral", EvictedFor::StorageLimit),
            ("resource: memory", EvictedFor::NodeMemory),
            ("MemoryPressure", EvictedFor::NodeMemory),
            ("resource: ephemeral-storage", EvictedFor::NodeDisk),
            ("resource: inodes", EvictedFor::NodeDisk),
            ("DiskPressure", EvictedFor::NodeDisk),
            ("resource: pids", EvictedFor::NodePids),
            ("PIDPressure", EvictedFor::NodePids),
        ];
        let found = PHRASES.iter().find(|(phrase, _)| message.contains(phrase));
        found.map_or(Self::Unknown, |&(_, reason)| reason)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::NodeMemory => "node-memory",
            Self::NodeDisk => "node-disk",
            Self::NodePids => "node-pids",
            Self::StorageLimit => "storage-limit",
            Self::VolumeLimit => "volume-limit",
            Self::Unknown => "unknown",
        }
    }

    /// To follow "evicted".
    pub fn because(self) -> &'static str {
        match self {
            Self::NodeMemory => "because the node was short of memory",
            Self::NodeDisk => "because the node was short of disk space",
            Self::NodePids => "because the node was short of process ids",
            Self::StorageLimit => "for going over its limit of ephemeral storage",
            Self::VolumeLimit => "for going over an emptyDir's sizeLimit",
            Self::Unknown => "by the kubelet",
        }
    }
}
