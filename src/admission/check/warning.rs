//! A warning, and its kinds.

use serde::Serialize;

use crate::admission::manifest::{Location, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum WarningKind {
    /// A container has no CPU or no memory request
    NoRequests,
    /// A limit is over 10 times the CPU request, or 4 times the memory request
    LimitRatio,
    /// A size is under a megabyte, such as 400m or 512
    MemoryUnit,
    /// A key that bears on resources or replicas is misspelt or misplaced
    UnknownKey,
    /// A JVM, Node.js or Go heap setting is at or above the memory limit
    HeapSize,
    /// A LimitRange's own defaults break its ratio
    DefaultRatio,
    /// Two LimitRanges give different defaults
    AmbiguousDefaults,
    /// A rolling update's extra pods do not fit the quota
    Surge,
    /// A RuntimeClass is not in the input, so its overhead is not counted
    UnknownOverhead,
    /// An object makes or limits pods in a way that is not understood
    NotCounted,
    /// A LimitRange or quota applied to nothing
    UnusedPolicy,
    /// A key of a quota could not be checked
    UncheckedQuota,
    /// An autoscaler's maximum does not fit the quota
    Autoscaling,
    /// An amount of CPU is so large that its m seems to be missing, such as 500
    CpuUnit,
    /// An object is in the input twice
    Duplicate,
    /// The API server does not serve an object's apiVersion
    ApiVersion,
}

#[derive(Debug, Serialize)]
pub struct Warning {
    #[serde(rename = "warning")]
    pub id: WarningKind,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub location: Location,
    pub message: String,
}

impl WarningKind {
    pub(super) fn on(self, object: &Object, message: String) -> Warning {
        self.at(object, object.node.line, message)
    }

    pub(super) fn at(self, object: &Object, line: usize, message: String) -> Warning {
        let key = object.key.clone();
        Warning {
            id: self,
            kind: key.kind,
            namespace: key.namespace,
            name: key.name,
            location: object.line(line),
            message,
        }
    }
}
