//! Answers about a stretch of time: samples on a grid, and the cause of a slowdown.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cpu::{BurstModel, CpuEstimate};
use super::{CgroupId, Level, MemorySplit, Subject};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series<Points = Vec<Point>> {
    pub id: CgroupId,
    pub level: Level,
    #[serde(flatten)]
    pub subject: Subject,
    pub step_seconds: f64,
    pub points: Points,
}

impl<Points> Series<Points> {
    pub fn with_points<Others>(self, points: Others) -> Series<Others> {
        Series {
            id: self.id,
            level: self.level,
            subject: self.subject,
            step_seconds: self.step_seconds,
            points,
        }
    }
}

/// The step that ends at `unix_ms`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Point {
    pub unix_ms: i64,
    /// Set if the cgroup was seen for only this much of the step. Means and sums are then of that part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub covered_seconds: Option<f64>,
    pub cpu_cores: Option<f64>,
    /// The highest of the samples in the step.
    pub cpu_peak_cores: Option<f64>,
    pub cpu_limit_cores: Option<f64>,
    /// Summed over CPUs.
    pub held_seconds: Option<f64>,
    /// Wall time in which a quota held it.
    pub quota_stall_seconds: Option<f64>,
    pub periods: Option<u64>,
    pub throttled_periods: Option<u64>,
    pub usage_bytes: Option<u64>,
    pub usage_peak_bytes: Option<u64>,
    pub working_set_bytes: Option<u64>,
    pub working_set_peak_bytes: Option<u64>,
    /// The most that could not be reclaimed, taken sample by sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreclaimable_peak_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pids: Option<u64>,
    pub memory_max_bytes: Option<u64>,
    /// At the step's end, from the latest `memory.stat`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<MemorySplit>,
    pub cpu_stall_seconds: Option<f64>,
    pub memory_stall_seconds: Option<f64>,
    pub io_stall_seconds: Option<f64>,
    pub oom_kills: Option<u64>,
    /// Set where only a coarser step was stored: sums are then spread evenly over that long, and
    /// each peak fell somewhere within it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution_seconds: Option<f64>,
    /// As [`super::Window::slowed_interval_seconds`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slowed_interval_seconds: Option<f64>,
}

/// Where a container's time went. A figure that the kernel does not give is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Slowdown {
    pub id: CgroupId,
    #[serde(flatten)]
    pub subject: Subject,
    pub start: Timestamp,
    pub seconds: f64,
    pub cause: SlowdownCause,
    /// One sentence for people. Its wording may change.
    pub summary: String,
    pub ran_seconds: f64,
    /// This and the next are summed over CPUs, and the three after them are wall time.
    /// It includes the time held by a pod quota that merely equals the container's.
    pub own_quota_seconds: Option<f64>,
    pub pod_quota_seconds: Option<f64>,
    pub contention_seconds: Option<f64>,
    pub memory_seconds: Option<f64>,
    pub io_seconds: Option<f64>,
    /// The best estimate of mean demand.
    pub demand_cores: Option<f64>,
    /// Under the pod's quota, the bursts and the limit that they need are the whole pod's.
    #[serde(flatten)]
    pub cpu: Option<CpuEstimate>,
    /// The share of wall time in which it had work and could not run, for any reason.
    pub stalled_share: Option<f64>,
    /// The CPU limit that bites, or its own if none does.
    pub limit_cores: Option<f64>,
    /// Wall time in which it used all of its limit's whole cores, for three periods in a row or more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_limit_seconds: Option<f64>,
    /// How many CPUs it has to itself, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclusive_cpus: Option<f64>,
    /// Set when `start` is the moment at which a CPU limit changed.
    pub is_since_resize: bool,
    pub what_if: Vec<WhatIf>,
    /// What `what_if` is worked out from. Its fields may change.
    pub burst_model: Option<BurstModel>,
    /// The busiest other workloads, when there was contention.
    pub neighbours: Vec<Neighbour>,
    /// What this kernel cannot tell.
    pub unknowns: Vec<String>,
}

/// What another CPU limit would have done to the same work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WhatIf {
    pub limit_cores: f64,
    pub delayed_share: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SlowdownCause {
    OwnQuota,
    PodQuota,
    Contention,
    MemoryReclaim,
    Io,
    /// Resources were not the problem.
    None,
    /// No quota held it, and the kernel does not measure the rest.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Neighbour {
    #[serde(flatten)]
    pub subject: Subject,
    pub cpu_cores: f64,
}
