//! The CPU quotas over a container, and which of them is to blame.

use super::CpuTotals;
use crate::model::{Field, Reading};

const DEFAULT_PERIOD_MS: f64 = 100.0;
/// systemd rounds a pod's quota to 10m.
const ROUNDING_CORES: f64 = 0.0101;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota {
    pub limit_cores: Option<f64>,
    pub period_ms: f64,
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            limit_cores: None,
            period_ms: DEFAULT_PERIOD_MS,
        }
    }
}

impl Quota {
    pub fn of(reading: &Reading) -> Self {
        let period_usec = reading.get(Field::CpuPeriodUsec).filter(|&usec| usec > 0);
        Self {
            limit_cores: reading.cpu_limit_cores(),
            period_ms: period_usec.map_or(DEFAULT_PERIOD_MS, |usec| usec as f64 / 1000.0),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quotas {
    pub own: Quota,
    /// Without a limit for a cgroup that is not a container.
    pub pod: Quota,
    /// The kubelet copies a pod-level limit to the containers that have none of their own.
    pub is_inherited: bool,
}

impl Quotas {
    /// Whether the limits are those of `other`.
    pub fn is_unchanged_from(&self, other: &Self) -> bool {
        (self.own, self.pod) == (other.own, other.pod)
    }

    /// The part of the time held that its own limit answers for. The kernel books some of it on a
    /// pod whose quota merely equals the container's.
    pub fn own_held_ms(&self, totals: &CpuTotals) -> f64 {
        let limits = self.own.limit_cores.zip(self.pod.limit_cores);
        let is_same = limits.is_some_and(|(own, pod)| (own - pod).abs() < ROUNDING_CORES);
        if self.is_inherited {
            0.0
        } else if is_same && self.own.period_ms == self.pod.period_ms {
            totals.held_ms
        } else {
            totals.own_held_ms.min(totals.held_ms)
        }
    }

    /// Whether the pod's quota, or another above it, held it for longer than its own.
    pub fn is_held_from_above(&self, totals: &CpuTotals) -> bool {
        self.own_held_ms(totals) < totals.held_ms / 2.0
    }

    pub fn binding(&self, totals: &CpuTotals) -> Quota {
        // The copy stands in where the pod's own cgroup is not at hand.
        let is_only_copy = self.is_inherited && self.pod.limit_cores.is_none();
        if self.is_held_from_above(totals) && !is_only_copy {
            self.pod
        } else {
            self.own
        }
    }
}
