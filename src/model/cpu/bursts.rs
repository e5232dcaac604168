//! Cutting a cgroup's CPU time into bursts, as its samples arrive.
//!
//! A quota smears a burst over several periods, so the samples between two moments with no backlog
//! count as one burst. Their sizes then vary as much as the arriving work did, whatever the limit.

use super::totals::{BurstPeaks, BurstSums, GRAIN_MS};

/// A backlog that lasts this long may have outlived a client's patience, and so hide dropped work.
const LONG_BACKLOG_MS: f64 = 1000.0;
const NEARLY_AS_WIDE: f64 = 0.85;
/// An endless backlog is counted in pieces, so that a window does not inherit its whole past.
const LONGEST_PIECE_MS: f64 = 10_000.0;

/// What happened between two samples. Times are in milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuStep {
    /// The cgroup was idle for this long before the step began.
    pub idle_ms: f64,
    pub span_ms: f64,
    pub used_ms: f64,
    /// Summed over CPUs.
    pub held_ms: f64,
    /// The rise of `cpu.pressure`, which is an average over CPUs.
    pub pressure_ms: Option<f64>,
    /// Of the quota that bites, which may be the pod's.
    pub period_ms: f64,
    pub throttled_periods: f64,
    pub node_cpus: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Burst {
    length_ms: f64,
    work_ms: f64,
    held_ms: f64,
    pressure_ms: Option<f64>,
    /// The most that `held_ms` can be in wall time.
    longest_stall_ms: f64,
    /// The least: all of the node's CPUs waited at once.
    shortest_stall_ms: f64,
    throttled_ms: f64,
    /// Since a quota last held it.
    clear_ms: f64,
    /// The most CPUs that a whole step kept running or waiting.
    cpus: f64,
    /// How long it stayed near that many. More work may then have queued behind them, unseen.
    deep_ms: f64,
}

impl Burst {
    fn add(&mut self, step: &CpuStep) {
        self.length_ms += step.span_ms;
        self.work_ms += step.used_ms;
        self.clear_ms += step.span_ms;
        self.pressure_ms = (step.pressure_ms).map(|rise| rise + self.pressure_ms.unwrap_or(0.0));
        if !step.is_throttled() {
            return;
        }
        // Time held is booked when its period ends, so it can be older than the step.
        let throttled_ms = step.throttled_periods.max(1.0) * step.period_ms;
        let busy_ms = (step.used_ms * throttled_ms / step.span_ms.max(1.0)).min(step.used_ms);
        let node_cpus = step.node_cpus.unwrap_or(f64::MAX).max(1.0);
        let cpus = ((step.held_ms + busy_ms) / throttled_ms)
            .min(node_cpus)
            .max(1.0);
        self.shortest_stall_ms += step.held_ms / node_cpus;
        self.held_ms += step.held_ms;
        self.longest_stall_ms += step.held_ms / cpus;
        self.throttled_ms += step.throttled_periods * step.period_ms;
        if self.cpus < NEARLY_AS_WIDE * cpus && self.deep_ms < LONG_BACKLOG_MS {
            self.deep_ms = 0.0;
        }
        self.cpus = self.cpus.max(cpus);
        if cpus >= NEARLY_AS_WIDE * self.cpus {
            self.deep_ms += step.throttled_periods * step.period_ms;
        }
        self.clear_ms = 0.0;
    }

    fn is_throttled(&self) -> bool {
        self.cpus > 0.0
    }

    /// Pressure also counts waiting for other reasons, and may be read late. The time held bounds it.
    fn stalled_ms(&self) -> f64 {
        let pressure_ms = self.pressure_ms.unwrap_or(f64::MAX);
        pressure_ms
            .max(self.shortest_stall_ms)
            .min(self.longest_stall_ms)
    }

    fn add_to(&self, sums: BurstSums) -> BurstSums {
        let excess = Some(self.length_ms - GRAIN_MS).filter(|&excess| excess > GRAIN_MS / 5.0);
        let is_long = self.deep_ms >= LONG_BACKLOG_MS;
        BurstSums {
            stalled_ms: sums.stalled_ms + self.stalled_ms(),
            throttled_ms: sums.throttled_ms + self.throttled_ms,
            backlogged_ms: sums.backlogged_ms + if is_long { self.work_ms } else { 0.0 },
            work_squared: sums.work_squared + self.work_ms * self.work_ms,
            work_by_excess: sums.work_by_excess + self.work_ms * excess.unwrap_or(0.0),
            length_by_excess: sums.length_by_excess + self.length_ms * excess.unwrap_or(0.0),
        }
    }
}

impl CpuStep {
    fn is_throttled(&self) -> bool {
        self.held_ms > 0.0 || self.throttled_periods > 0.0
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct BurstCounter {
    closed: BurstSums,
    open: Burst,
    /// The work in earlier pieces of the same backlog.
    earlier_work_ms: f64,
}

impl BurstCounter {
    /// Samples do not line up with periods. So a throttled period's work may begin in the step
    /// before it is reported, and its backlog is worked off in the step after.
    pub fn add(&mut self, step: &CpuStep) {
        let grain = 0.8 * step.period_ms.max(GRAIN_MS);
        let is_joined = step.idle_ms < grain && (step.is_throttled() || self.open.clear_ms < grain);
        if !is_joined {
            self.close();
        } else if self.open.length_ms >= LONGEST_PIECE_MS && step.is_throttled() {
            let work_ms = self.earlier_work_ms + self.open.work_ms;
            self.close();
            self.earlier_work_ms = work_ms;
        }
        self.open.add(step);
    }

    /// Ends the burst under way.
    pub fn close(&mut self) {
        *self = Self {
            closed: self.sums(),
            ..Self::default()
        };
    }

    pub fn sums(&self) -> BurstSums {
        self.open.add_to(self.closed)
    }

    /// The burst under way, if a quota has held it.
    pub fn throttled_burst(&self) -> Option<BurstPeaks> {
        let burst = &self.open;
        // A short stall shows its width only as time held over wall time.
        let waiting = burst.held_ms / burst.stalled_ms().max(GRAIN_MS / 10.0);
        burst.is_throttled().then(|| BurstPeaks {
            work_ms: self.earlier_work_ms + burst.work_ms,
            stalled_ms: burst.stalled_ms(),
            cpus: burst.cpus.max(waiting),
        })
    }
}
