//! What happened to a cgroup between two samples.

use crate::model::cpu::{BurstPeaks, CpuStep, CpuTotals, Quota, Quotas};
use crate::model::{Field, Millis, Reading};

/// CPU time and throttling: a cgroup's counters, or their rise.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuCounters {
    pub usage_usec: u64,
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled_usec: u64,
}

impl CpuCounters {
    pub fn of(reading: &Reading) -> Option<Self> {
        Some(Self {
            usage_usec: reading.get(Field::UsageUsec)?,
            periods: reading.get(Field::NrPeriods).unwrap_or(0),
            throttled_periods: reading.get(Field::NrThrottled).unwrap_or(0),
            throttled_usec: reading.get(Field::ThrottledUsec).unwrap_or(0),
        })
    }

    pub fn rise(now: Option<Self>, before: Option<Self>) -> Self {
        let (Some(now), Some(before)) = (now, before) else {
            return Self::default();
        };
        Self {
            usage_usec: now.usage_usec.saturating_sub(before.usage_usec),
            periods: now.periods.saturating_sub(before.periods),
            throttled_periods: now
                .throttled_periods
                .saturating_sub(before.throttled_periods),
            throttled_usec: now.throttled_usec.saturating_sub(before.throttled_usec),
        }
    }
}

/// What happened between two samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    pub at: Millis,
    pub span: Millis,
    pub own: CpuCounters,
    /// A container's pod, over the same time.
    pub pod: CpuCounters,
    pub held_usec: u64,
    pub quotas: Quotas,
    /// The rise of the CPU model's sums, and the throttled burst that is under way.
    pub cpu: CpuTotals,
    pub burst: Option<BurstPeaks>,
    pub peaks: BurstPeaks,
    pub level_sum: f64,
    pub high_events: u64,
    pub memory_stall_usec: Option<u64>,
    pub ooms: u64,
    /// Unknown without `memory.events.local`.
    pub local_ooms: Option<u64>,
    pub kills: u64,
    pub group_kills: u64,
    pub refused_forks: u64,
}

/// A container's pod, as of its latest sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct PodState {
    pub counters: Option<CpuCounters>,
    pub quota: Quota,
}

impl PodState {
    pub fn of(reading: &Reading) -> Self {
        Self {
            counters: CpuCounters::of(reading),
            quota: Quota::of(reading),
        }
    }
}

impl Step {
    /// The pod's periods that it can have suffered from. A sidecar that woke once did not live
    /// through all of them since its last sample.
    pub fn lived_pod_periods(&self) -> CpuCounters {
        let lived = (self.span as f64 / self.quotas.pod.period_ms) as u64 + 1;
        let throttled = if self.is_held() {
            self.pod.throttled_periods
        } else {
            0
        };
        CpuCounters {
            periods: self.pod.periods.min(lived),
            throttled_periods: throttled.min(lived),
            ..self.pod
        }
    }

    pub fn is_held(&self) -> bool {
        self.held_usec > 0 || self.own.throttled_periods > 0
    }

    /// `elapsed` is the time since the last sample, of which all but the span was idle.
    pub fn for_cpu_model(
        &self,
        elapsed: Millis,
        pressure_usec: Option<u64>,
        node_cpus: Option<f64>,
    ) -> CpuStep {
        let (own, pod) = (
            self.own.throttled_periods,
            self.lived_pod_periods().throttled_periods,
        );
        let quota = if pod > own || self.quotas.own.limit_cores.is_none() {
            self.quotas.pod
        } else {
            self.quotas.own
        };
        // A slice further up may hold it too, whose periods are not at hand.
        let unseen = own == 0 && self.pod.periods == 0 && self.own.periods == 0 && self.is_held();
        // Equal quotas take turns at running out first, and may both run out in one period.
        let periods = self.own.periods.max(self.lived_pod_periods().periods);
        let throttled = own.saturating_add(pod).min(periods).max(own).max(pod);
        CpuStep {
            idle_ms: elapsed.saturating_sub(self.span) as f64,
            span_ms: self.span as f64,
            used_ms: self.own.usage_usec as f64 / 1000.0,
            held_ms: self.held_usec as f64 / 1000.0,
            pressure_ms: pressure_usec.map(|usec| usec as f64 / 1000.0),
            node_cpus,
            period_ms: quota.period_ms,
            throttled_periods: throttled.max(unseen.into()) as f64,
        }
    }
}
