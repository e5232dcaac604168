//! One thing that is, or was, the matter with a pod.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::admission::objects::Side;
use crate::analysis::advice::{Note, Resource, Settings};
use crate::model::{Variable, text};

/// In the order in which they are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Of a node, and not of a pod.
    NodeEvicting,
    /// Of the pods that a workload could not create.
    ShortOfReplicas,
    Evicted,
    OomKilled,
    /// The runtime ran out of its own heap, and the kernel killed nothing.
    HeapExhausted,
    PidsLimit,
    /// Exit 137 with no OOM kill behind it.
    Killed,
    Crashed,
    NotRunning,
    NotReady,
    MemoryLeak,
    MemoryHigh,
    MemoryReclaim,
    Throttled,
    MemorySpikes,
    Contention,
    Io,
    NearMemoryLimit,
    /// It may be a leak, or a heap that is meant to fill.
    HeapFilling,
    /// A resize was asked for, and is not in force.
    ResizePending,
    /// What was to blame has been changed, and it has not yet run past the point at which it failed.
    Untested,
    /// A quota has no room for the next rollout, or for the autoscaler.
    QuotaFull,
    /// There are no samples to judge by.
    Unknown,
    Starting,
    Healthy,
    Completed,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Problem,
    /// Worth knowing, but doing no harm now.
    Notice,
    Ok,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    pub severity: Severity,
    pub container: Option<Arc<str>>,
    /// The root cause.
    pub summary: String,
    /// What followed from it, in order.
    pub consequences: Vec<String>,
    pub evidence: Vec<String>,
    /// The words for `steps`.
    pub advice: Vec<String>,
    #[serde(skip)]
    pub steps: Vec<Step>,
    /// What the measurements ask for, before it is fitted to the pod and the cluster.
    #[serde(skip)]
    pub wanted: Settings,
    /// The advice as numbers.
    pub set: Settings,
    pub set_on: SetOn,
    /// The variables to set with the change.
    pub set_env: Vec<Variable>,
    /// What the pod's own `resources` must become for a container's `set` to fit within them.
    #[serde(skip_serializing_if = "Settings::is_empty")]
    pub pod_set: Settings,
}

/// Whose `resources` a finding's `set` is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SetOn {
    Container,
    Pod,
}

#[derive(Clone, Debug)]
pub enum Step {
    Raise(Raise),
    /// Why the numbers are not the wanted ones.
    Fitted(Note),
    /// With the finding's `set_env`.
    SetHeap(u64),
    SetThreads(u32),
    StaysGuaranteed,
    PodMakesRoom,
    /// Advice that is no request or limit.
    Say(String),
}

/// Which value to raise, and why.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Raise {
    LimitAfterKill,
    LimitForHeadroom,
    LimitForReclaim,
    LimitPastHigh,
    LimitForHeap,
    RequestForHeap,
    RequestPastHigh,
    RequestForPeak,
    /// It was killed on a full node.
    RequestAgainstKill,
    RequestAgainstEviction,
    CpuLimit,
    /// Its backlog hides how much it wants.
    CpuLimitByAStep,
    CpuLimitForProbe,
    ExclusiveCpus,
    CpuRequestForRoom,
    CpuRequestForWeight,
}

impl Raise {
    pub fn value(self) -> (Side, Resource) {
        match self {
            Self::LimitAfterKill
            | Self::LimitForHeadroom
            | Self::LimitForReclaim
            | Self::LimitForHeap
            | Self::LimitPastHigh => (Side::Limits, Resource::Memory),
            Self::RequestPastHigh
            | Self::RequestForHeap
            | Self::RequestForPeak
            | Self::RequestAgainstKill
            | Self::RequestAgainstEviction => (Side::Requests, Resource::Memory),
            Self::CpuLimit
            | Self::ExclusiveCpus
            | Self::CpuLimitByAStep
            | Self::CpuLimitForProbe => (Side::Limits, Resource::Cpu),
            Self::CpuRequestForRoom | Self::CpuRequestForWeight => (Side::Requests, Resource::Cpu),
        }
    }
}

impl Verdict {
    pub fn label(self) -> &'static str {
        match self {
            Self::Evicted => "Evicted",
            Self::OomKilled => "OOM-killed",
            Self::HeapExhausted => "Out of heap",
            Self::PidsLimit => "At its pids limit",
            Self::NodeEvicting => "Node short of memory",
            Self::ShortOfReplicas => "Short of replicas",
            Self::HeapFilling => "Heap filling",
            Self::QuotaFull => "Quota full",
            Self::Killed => "Killed",
            Self::Crashed => "Crashed",
            Self::NotRunning => "Not running",
            Self::NotReady => "Not ready",
            Self::Starting => "Starting",
            Self::Deleted => "Deleted",
            Self::MemoryLeak => "Leaking memory",
            Self::MemoryHigh => "Held at memory.high",
            Self::MemoryReclaim => "Slowed by memory reclaim",
            Self::Throttled => "CPU-throttled",
            Self::Contention => "Waiting for CPU",
            Self::Io => "Waiting for I/O",
            Self::NearMemoryLimit => "Near its memory limit",
            Self::MemorySpikes => "Memory spikes",
            Self::ResizePending => "Resize not in force",
            Self::Untested => "Changed, not yet tested",
            Self::Unknown => "Unknown",
            Self::Completed => "Completed",
            Self::Healthy => "Healthy",
        }
    }
}

impl Finding {
    pub fn new(verdict: Verdict, severity: Severity, summary: impl Into<String>) -> Self {
        Self {
            verdict,
            severity,
            container: None,
            summary: summary.into(),
            evidence: Vec::new(),
            advice: Vec::new(),
            consequences: Vec::new(),
            steps: Vec::new(),
            wanted: Settings::default(),
            set: Settings::default(),
            set_env: Vec::new(),
            set_on: SetOn::Container,
            pod_set: Settings::default(),
        }
    }

    pub fn problem(verdict: Verdict, summary: impl Into<String>) -> Self {
        Self::new(verdict, Severity::Problem, summary)
    }

    /// Takes a `String`, or an `Option` of one.
    pub fn because(mut self, evidence: impl Into<Option<String>>) -> Self {
        self.evidence.extend(evidence.into());
        self
    }

    pub fn advise(mut self, advice: impl Into<Option<String>>) -> Self {
        self.steps.extend(advice.into().map(Step::Say));
        self
    }

    /// Advises a new request or limit, in cores or bytes if it is known.
    pub fn raise(mut self, raise: Raise, to: impl Into<Option<f64>>) -> Self {
        self.steps.push(Step::Raise(raise));
        let (side, resource) = raise.value();
        self.want(side, resource, to.into())
    }

    /// Adds a request to the memory limit that is advised.
    pub fn requesting(self, bytes: impl Into<Option<f64>>) -> Self {
        self.want(Side::Requests, Resource::Memory, bytes.into())
    }

    fn want(mut self, side: Side, resource: Resource, amount: Option<f64>) -> Self {
        self.wanted.put(side, resource, amount);
        self.set = self.wanted;
        self
    }

    /// With another size for the memory limit that is advised. A request that equalled it follows.
    pub fn with_memory_limit(self, bytes: f64) -> Self {
        let request = match self.wanted.memory_request_bytes {
            equal if equal == self.wanted.memory_limit_bytes => Some(bytes),
            other => other.map(|it| it as f64),
        };
        self.want(Side::Limits, Resource::Memory, Some(bytes))
            .requesting(request)
    }

    pub fn with_cpu_limit(self, cores: f64) -> Self {
        self.want(Side::Limits, Resource::Cpu, Some(cores))
    }

    pub fn without_change(mut self) -> Self {
        self.steps.retain(|step| !matches!(step, Step::Raise(_)));
        (self.wanted, self.set) = Default::default();
        self
    }

    pub fn on(self, set_on: SetOn) -> Self {
        Self { set_on, ..self }
    }

    pub fn so(mut self, consequence: impl Into<Option<String>>) -> Self {
        self.consequences.extend(consequence.into());
        self
    }

    /// The lowest is told first: what stopped or unreadied a container, then what only slows it.
    pub fn rank(&self) -> (Severity, bool, Verdict) {
        let is_outage = self.verdict <= Verdict::NotReady || !self.consequences.is_empty();
        (self.severity, !is_outage, self.verdict)
    }
}

/// " of 128 MiB", or nothing.
pub fn of_size(bytes: Option<u64>) -> String {
    bytes.map_or(String::new(), |bytes| format!(" of {}", text::size(bytes)))
}
