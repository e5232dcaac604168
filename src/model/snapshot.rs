//! One node at one moment: what `/metrics` and the reports are made from.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cpu::CpuEstimate;
use super::{
    Amounts, Cause, CgroupId, Container, Growth, Leak, Level, NodeObject, Pod, Reading, Subject,
};
use crate::model::kubelet::QosClass;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub time: Timestamp,
    /// When the agent, or the recording, began to see this node.
    pub since: Timestamp,
    /// With what earlier runs of the agent saw, if that is stored.
    pub coverage: super::Coverage,
    /// Set when the data is replayed and not live.
    pub recording: Option<RecordingSpan>,
    /// How far back the state directory reaches, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored_since: Option<Timestamp>,
    /// Set when it was rebuilt from the state directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub past: Option<Past>,
    pub host: Host,
    pub node: NodeFigures,
    pub pods: Vec<Arc<Pod>>,
    /// Parents come before their children. Those that ended lately are included; sandboxes and
    /// containers still waiting for their names are not.
    pub cgroups: Vec<Cgroup>,
    pub oom_counts: Vec<OomCount>,
}

impl Snapshot {
    pub fn live_cgroups(&self) -> impl Iterator<Item = &Cgroup> {
        self.cgroups.iter().filter(|cgroup| cgroup.is_live)
    }
}

/// How much of a past moment is left.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Past {
    /// Away from incidents, samples are this far apart and keep the peaks between them.
    pub step_seconds: f64,
    /// Some of the node's pods are missing: only those with an incident are left, or a file is damaged.
    pub is_partial: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordingSpan {
    pub start: Timestamp,
    pub end: Timestamp,
    pub is_cut_off: bool,
}

/// The machine. Kernel and capacity are unknown for a copied tree, unless a Node object gives them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub node_name: Option<String>,
    pub agent_version: String,
    pub kernel: Option<String>,
    pub page_bytes: u64,
    pub capacity: Amounts,
    /// The sampling interval that was asked for.
    pub interval_seconds: f64,
    /// Mounted with `memory_recursiveprot`.
    pub has_recursive_protection: bool,
    /// Mounted with `memory_localevents`: parents do not count their children's events.
    pub has_local_events: bool,
    pub node_object: Option<NodeObject>,
}

/// The node's main figures, as the kubelet would work them out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeFigures {
    pub capacity: Amounts,
    pub allocatable: Amounts,
    /// True when allocatable and the eviction threshold were inferred from kubepods' files and the
    /// kubelet's default, for want of the Node object.
    pub is_allocatable_estimated: bool,
    pub requested: Amounts,
    /// CPU over the trailing window, and the working set, of the whole node.
    pub used: Amounts,
    pub used_by_pods: Amounts,
    /// The kubelet's `memory.available`.
    pub memory_available_bytes: Option<u64>,
    pub eviction_threshold_bytes: Option<u64>,
    /// How much more the pods can take before `memory.available` or `allocatableMemory.available`
    /// crosses the threshold. Negative once one has.
    pub eviction_headroom_bytes: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cgroup {
    pub id: CgroupId,
    pub parent: Option<CgroupId>,
    pub level: Level,
    #[serde(flatten)]
    pub subject: Subject,
    pub qos_class: Option<QosClass>,
    /// False once it is removed or, for a container, empty or replaced.
    pub is_live: bool,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub requests: Amounts,
    /// The kernel's latest numbers.
    pub kernel: Reading,
    /// Time held by its own or an ancestor's quota. Without `cpu.stat.local`, since the agent first saw it.
    pub held_seconds: Option<f64>,
    pub window: Window,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leak: Option<Leak>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth: Option<Growth>,
    #[serde(skip)]
    pub named_pod: Option<Arc<Pod>>,
    #[serde(skip)]
    pub cpu_histogram: Option<CpuHistogram>,
    #[serde(skip)]
    pub devices: Vec<DeviceIo>,
}

impl Cgroup {
    /// A named container's entry in its pod. Unset in a snapshot read back from JSON.
    pub fn spec(&self) -> Option<&Container> {
        self.named_pod
            .as_ref()?
            .container(self.subject.container.as_ref()?)
    }
}

/// Figures over the trailing window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    /// 75 to 80, or less for a young cgroup.
    pub seconds: f64,
    /// Set if the agent's CPU budget slowed its samples: the longest time between two. A peak may then be a mean over that long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slowed_interval_seconds: Option<f64>,
    pub cpu_cores: Option<f64>,
    pub cpu_peak_cores: Option<f64>,
    /// The best estimate of mean demand.
    pub demand_cores: Option<f64>,
    /// Since the CPU limit last changed, if that is within the window.
    #[serde(flatten)]
    pub cpu: Option<CpuEstimate>,
    pub held_seconds: Option<f64>,
    pub periods: Option<u64>,
    pub throttle_ratio: Option<f64>,
    pub working_set_peak_bytes: Option<u64>,
    /// The most memory that could not be reclaimed, taken sample by sample.
    pub unreclaimable_peak_bytes: Option<u64>,
    /// Pages of cache that were read again after the kernel had dropped them.
    pub file_refaults: Option<u64>,
    pub refused_forks: Option<u64>,
    /// The share of the time in which some task was stalled.
    pub cpu_pressure_ratio: Option<f64>,
    pub memory_pressure_ratio: Option<f64>,
    pub io_pressure_ratio: Option<f64>,
}

/// Upper bounds in cores. They are fixed, so that histograms add up across nodes.
pub const CPU_BUCKET_BOUNDS: [f64; 14] = [
    0.0,
    0.05,
    0.1,
    0.25,
    0.5,
    0.75,
    1.0,
    1.5,
    2.0,
    3.0,
    4.0,
    8.0,
    16.0,
    f64::INFINITY,
];

/// CPU use in cores, one observation per 100 ms.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuHistogram {
    /// Per bucket, not cumulative.
    pub counts: [u64; CPU_BUCKET_BOUNDS.len()],
    pub sum_cores: f64,
}

/// One line of `io.stat`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeviceIo {
    pub major: u32,
    pub minor: u32,
    pub rbytes: u64,
    pub wbytes: u64,
    pub rios: u64,
    pub wios: u64,
}

/// OOM incidents since the agent started, by name. It outlives the cgroup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OomCount {
    pub level: Level,
    #[serde(flatten)]
    pub subject: Subject,
    pub count: u64,
    /// Of a pod's latest, while the agent holds that incident.
    #[serde(default)]
    pub last_cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_time: Option<Timestamp>,
    /// The limit that `last_cause` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_limit_bytes: Option<u64>,
}
