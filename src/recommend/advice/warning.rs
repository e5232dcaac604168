//! What a reader should know before following a row.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WarningKind {
    QosClass,
    Autoscaler,
    LimitRange,
    Quota,
    Invalid,
    NoNode,
    Owner,
    /// Its series cannot be believed, so it has no advice.
    Series,
    OomKill,
    MemoryHigh,
    Crashes,
    MemoryStall,
    Heap,
    /// A variable tells the program a request or a limit.
    Variable,
    PodMemory,
    Release,
    Growth,
    Swap,
    PageCache,
    UnevenReplicas,
    BusyHours,
    StartUp,
    Idle,
    PodLevel,
    MissingMetric,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Warning {
    pub kind: WarningKind,
    pub message: String,
}

impl WarningKind {
    pub fn says(self, message: impl Into<String>) -> Warning {
        Warning {
            kind: self,
            message: message.into(),
        }
    }
}
