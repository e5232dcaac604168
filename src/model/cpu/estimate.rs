//! From a stretch of time's counters to mean demand, bursts, harm, and the limit that they need.

use serde::{Deserialize, Serialize};

use super::arrivals::{Arrivals, MOST_BURSTS_PER_PERIOD};
use super::levels::BLOCK_MS;
use super::quota::Quota;
use super::totals::{BurstPeaks, CpuTotals, GRAIN_MS};

/// Harm is judged on the slowest part of the work, as a p99 is.
const TAIL: f64 = 0.01;
/// The advised limit may hold this share of the work: well inside the tail.
const HELD_AT_ADVISED_LIMIT: f64 = 0.005;
const MARGIN: f64 = 1.1;
/// A CPU that goes idle keeps this much of the quota to itself.
const STRANDED_MS_PER_CPU: f64 = 1.0;
/// A burst that is long anyway may take this much longer.
const TOLERATED_STRETCH: f64 = 0.4;
/// No request is taken to be quicker than this.
const SHORTEST_BURST_MS: f64 = 3.0;
/// Up to this many CPUs running or waiting are one thread, and noise.
const ONE_THREAD: f64 = 1.15;

const LEVEL_TURNS: u32 = 4;

/// Backlogs are regular if there are this many, and the typical one is this share of the largest.
const REGULAR_COUNT: f64 = 5.0;
const REGULAR_SIZE: f64 = 0.75;
/// Only a backlog of this many quotas is told from a period that was merely full.
const REGULAR_QUOTAS: f64 = 1.5;

const NOTICEABLE_SLOWDOWN: f64 = 1.3;
const HARMFUL_SLOWDOWN: f64 = 2.5;
/// Less stall than this share of the time is a rare accident.
const LEAST_STALLED_SHARE: f64 = 0.0005;
/// A container that uses less is idle but for its probes, unless it stalls for a notable share.
const NEARLY_IDLE_CORES: f64 = 0.01;
const NOTABLE_STALLED_SHARE: f64 = 0.01;

/// One cgroup over a stretch of time, under one quota.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CpuStretch {
    pub length_ms: f64,
    pub totals: CpuTotals,
    pub peaks: BurstPeaks,
    /// The sum that [`super::Levels`] makes, or 0 to take the load as level.
    pub level_sum: f64,
    /// The throttled burst that was under way when the stretch ended.
    pub open_burst: Option<BurstPeaks>,
    /// The one that bites, which may be the pod's.
    pub quota: Quota,
}

/// Mean demand. Work that was held and then finished is already in the usage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    pub cores: f64,
    pub low_cores: f64,
    pub high_cores: f64,
    /// The backlog never cleared, so only the range is known.
    pub is_saturated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Harm {
    None,
    Slight,
    Serious,
}

/// What is known of a stretch beside its mean demand. docs/api.md describes each field.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CpuEstimate {
    pub saturated: bool,
    pub demand_low_cores: f64,
    pub demand_high_cores: f64,
    /// Unknown while a backlog hides the bursts.
    pub burst_seconds: Option<f64>,
    pub burst_cpus: f64,
    pub burst_limit_cores: f64,
    pub quota_harm: Harm,
    pub quota_stalled_share: f64,
    pub worst_stall_seconds: f64,
    pub delayed_share: f64,
    /// Unknown while a backlog hides the bursts.
    pub tail_slowdown: Option<f64>,
}

/// All that is needed of a stretch to say what another limit would have done to it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BurstModel {
    period_ms: f64,
    stranded_ms: f64,
    typical_ms: f64,
    largest_ms: f64,
    widest_cpus: Option<f64>,
    level_cores: f64,
}

impl BurstModel {
    /// The share of the work that this limit would hold.
    pub fn delayed_share_at(&self, limit_cores: f64) -> f64 {
        let quota_ms = limit_cores * self.period_ms - self.stranded_ms;
        if quota_ms >= self.largest_ms || self.widest_cpus.is_some_and(|cpus| limit_cores >= cpus) {
            return 0.0;
        }
        if limit_cores <= self.level_cores {
            return 1.0;
        }
        let per_period = self.level_cores * self.period_ms / self.typical_ms;
        Arrivals { per_period }.late_share((quota_ms / self.typical_ms - 0.5).max(0.0))
    }
}

impl CpuStretch {
    /// From rates over minutes, as Prometheus has them. They show the mean, and no bursts.
    pub fn of_rates(
        used_cores: f64,
        held_cores: f64,
        throttled_share: f64,
        limit_cores: Option<f64>,
    ) -> Self {
        const LENGTH_MS: f64 = 60_000.0;
        let mut stretch = Self {
            length_ms: LENGTH_MS,
            ..Self::default()
        };
        stretch.totals.used_ms = used_cores * LENGTH_MS;
        stretch.totals.held_ms = held_cores * LENGTH_MS;
        stretch.totals.bursts.throttled_ms = throttled_share * LENGTH_MS;
        stretch.quota.limit_cores = limit_cores;
        stretch
    }

    pub fn estimate(&self) -> CpuEstimate {
        let demand = self.demand();
        let unless_saturated = |value| Some(value).filter(|_| !demand.is_saturated);
        let free_cpus = self.peaks.work_ms / GRAIN_MS;
        CpuEstimate {
            saturated: demand.is_saturated,
            demand_low_cores: demand.low_cores,
            demand_high_cores: demand.high_cores,
            burst_seconds: unless_saturated(self.burst_ms().round() / 1000.0),
            burst_cpus: match self.widest_cpus() {
                _ if demand.is_saturated => self.whole_busy_cpus(),
                Some(cpus) => cpus,
                None => free_cpus.ceil(),
            },
            burst_limit_cores: (self.needed_limit_cores() * 1000.0).ceil() / 1000.0,
            quota_harm: self.harm(),
            quota_stalled_share: self.stalled_share(),
            worst_stall_seconds: self.peaks.stalled_ms / 1000.0,
            delayed_share: self.delayed_share(),
            tail_slowdown: unless_saturated(self.tail_slowdown()),
        }
    }

    pub fn demand(&self) -> Demand {
        let used = self.used_cores();
        let is_saturated = self.is_saturated();
        // Work may have been dropped in any long backlog, by as much as had CPUs waiting.
        let in_doubt = self.totals.bursts.backlogged_ms / self.totals.used_ms.max(1.0);
        let high_cores = if is_saturated {
            // A thread that also waits for a CPU is neither running nor held, but wants a whole one.
            self.busy_cpus().max(1.0) + 0.1
        } else {
            used + in_doubt.min(1.0) * self.share(self.totals.held_ms)
        };
        let cores = if self.never_cleared() {
            // One thread is most likely always busy. A pool's waiting threads say little.
            let got = self.throttled_cores();
            match self.busy_cpus() {
                busy @ ..=ONE_THREAD => busy,
                busy => (1.5 * got).max((2.0 * got).min(1.0)).min(busy),
            }
        } else {
            used
        };
        Demand {
            cores: cores.max(used),
            low_cores: used,
            high_cores: high_cores.max(used),
            is_saturated,
        }
    }

    /// The share of the work that another limit would hold. Unknown while a backlog hides the bursts.
    pub fn delayed_share_at(&self, limit_cores: f64) -> Option<f64> {
        Some(self.bursts()?.delayed_share_at(limit_cores))
    }

    /// Unknown while a backlog hides them.
    pub fn bursts(&self) -> Option<BurstModel> {
        (!self.is_saturated()).then(|| BurstModel {
            period_ms: self.quota.period_ms,
            stranded_ms: self.stranded_ms(),
            typical_ms: self.burst_ms(),
            largest_ms: self.peaks.work_ms,
            widest_cpus: self.widest_cpus(),
            level_cores: self.busy_level_cores(),
        })
    }

    /// The limit to try when the bursts cannot be seen: a long enough step to find the demand in
    /// few, and not so long as to be twice too much.
    pub fn next_limit_cores(&self) -> f64 {
        let all_threads = MARGIN * self.whole_busy_cpus();
        if self.busy_cpus() <= ONE_THREAD {
            return all_threads;
        }
        (2.4 * self.limit_cores() + 0.3).min(all_threads)
    }

    fn limit_cores(&self) -> f64 {
        self.quota.limit_cores.unwrap_or(self.throttled_cores())
    }

    fn share(&self, ms: f64) -> f64 {
        ms / self.length_ms.max(1.0)
    }

    fn used_cores(&self) -> f64 {
        self.share(self.totals.used_ms)
    }

    fn stalled_share(&self) -> f64 {
        self.share(self.totals.bursts.stalled_ms).min(1.0)
    }

    fn throttled_periods(&self) -> f64 {
        self.totals.bursts.throttled_ms / self.quota.period_ms
    }

    /// What it got in its throttled periods.
    fn throttled_cores(&self) -> f64 {
        let at_most = self.totals.used_ms / self.totals.bursts.throttled_ms.max(1.0);
        at_most.min(self.quota.limit_cores.unwrap_or(f64::MAX))
    }

    /// The mean number of CPUs that ran or had work waiting, in its throttled periods.
    fn busy_cpus(&self) -> f64 {
        self.throttled_cores() + self.totals.held_ms / self.totals.bursts.throttled_ms.max(1.0)
    }

    fn whole_busy_cpus(&self) -> f64 {
        (self.busy_cpus() + 1.0 - ONE_THREAD).ceil().max(1.0)
    }

    /// The most CPUs that ever had work waiting, if any had.
    fn widest_cpus(&self) -> Option<f64> {
        let widest = (self.peaks.cpus - 0.2).ceil().max(1.0);
        (self.peaks.cpus > 0.0).then(|| match self.regular_burst_ms() {
            // Bursts that are alike are as wide as their mean, whatever once ran beside one.
            Some(_) => widest.min(self.whole_busy_cpus()),
            None => widest,
        })
    }

    /// One backlog fills the stretch, or all of it since the load began.
    fn never_cleared(&self) -> bool {
        let throttled_ms = self.totals.bursts.throttled_ms;
        let open_ms = (self.open_burst).map_or(0.0, |open| open.work_ms / self.throttled_cores());
        throttled_ms >= 2000.0
            && (self.share(throttled_ms) >= 0.95
                || open_ms >= (0.7 * throttled_ms).clamp(3000.0, 10_000.0))
    }

    fn is_saturated(&self) -> bool {
        let CpuTotals {
            used_ms, bursts, ..
        } = self.totals;
        self.never_cleared()
            || (bursts.backlogged_ms >= used_ms / 2.0 && self.share(bursts.throttled_ms) >= 0.8)
    }

    /// The CPU time of a burst, if all its work arrived at this level and it was idle otherwise.
    /// For equal bursts that arrive at random, that is the variance of the work over its mean.
    fn burst_ms_at(&self, level_cores: f64) -> f64 {
        let (used, sums) = (self.totals.used_ms.max(1.0), self.totals.bursts);
        let deviations = sums.work_squared
            - level_cores * (GRAIN_MS * used + 2.0 * sums.work_by_excess)
            + level_cores * level_cores * sums.length_by_excess;
        let smallest = level_cores * self.quota.period_ms / MOST_BURSTS_PER_PERIOD;
        (deviations / used)
            .min(self.peaks.work_ms)
            .max(smallest)
            .max(0.001)
    }

    /// The level at which a typical piece of its work arrives. A burst lifts its own block, which
    /// is no change of level, so the level and the burst size are found in turns.
    fn busy_level_cores(&self) -> f64 {
        let with_bursts = self.level_sum / self.totals.used_ms.max(1.0);
        (0..LEVEL_TURNS).fold(self.used_cores(), |level, _| {
            (with_bursts - self.burst_ms_at(level) / BLOCK_MS).max(self.used_cores())
        })
    }

    /// Random arrivals make backlogs of all sizes. Those of one size come from a timer or a loop,
    /// and each is one burst.
    fn regular_burst_ms(&self) -> Option<f64> {
        let (used_ms, largest_ms) = (self.totals.used_ms, self.peaks.work_ms);
        let typical_ms = self.totals.bursts.work_squared / used_ms.max(1.0);
        let quota_ms = self.quota.limit_cores? * self.quota.period_ms;
        let is_regular = typical_ms >= (REGULAR_SIZE * largest_ms).max(REGULAR_QUOTAS * quota_ms)
            && used_ms >= REGULAR_COUNT * largest_ms;
        Some(typical_ms.min(largest_ms)).filter(|&ms| is_regular && ms > 0.0)
    }

    fn burst_ms(&self) -> f64 {
        (self.regular_burst_ms()).unwrap_or_else(|| self.burst_ms_at(self.busy_level_cores()))
    }

    fn arrivals(&self) -> Arrivals {
        let per_period = self.busy_level_cores() * self.quota.period_ms / self.burst_ms();
        Arrivals { per_period }
    }

    fn stranded_ms(&self) -> f64 {
        STRANDED_MS_PER_CPU * self.peaks.cpus
    }

    /// A throttled period holds the burst under way, and whatever arrives during the stall.
    fn delayed_share(&self) -> f64 {
        let caught_ms = self.burst_ms() * self.throttled_periods();
        let arrived_ms = self.busy_level_cores() * self.totals.bursts.stalled_ms;
        ((arrived_ms + caught_ms) / self.totals.used_ms.max(1.0)).min(1.0)
    }

    /// How many times as long the slowest of its work takes, if stalls are spread exponentially.
    fn tail_slowdown(&self) -> f64 {
        let stalled_ms = self.totals.bursts.stalled_ms;
        let mean_stall_ms = stalled_ms / self.throttled_periods().max(1.0);
        // A burst that is larger than the quota stalls in several periods.
        let quota_ms = self.limit_cores() * self.quota.period_ms;
        let stalls = (self.burst_ms() / quota_ms.max(1.0)).max(1.0);
        let wait_ms = stalls * mean_stall_ms * (self.delayed_share() / TAIL).ln().max(0.0);
        let waiting_cpus = (self.totals.held_ms / stalled_ms.max(1.0)).max(1.0);
        let unhindered_ms = (self.burst_ms() / waiting_cpus).max(SHORTEST_BURST_MS);
        1.0 + wait_ms.min(self.peaks.stalled_ms) / unhindered_ms
    }

    pub fn harm(&self) -> Harm {
        // One thread runs out of more than a core only when a pause of its CPU is billed to it.
        let is_accident = self.widest_cpus() == Some(1.0) && self.quota.limit_cores > Some(1.0);
        let least_share = if is_accident || self.used_cores() < NEARLY_IDLE_CORES {
            NOTABLE_STALLED_SHARE
        } else {
            LEAST_STALLED_SHARE
        };
        if self.stalled_share() < least_share {
            return Harm::None;
        }
        // Work that never pauses has no bursts to slow down, and loses just the time that it stalls.
        let slowdown = if self.never_cleared() && self.stalled_share() < 0.1 {
            1.0 / (1.0 - self.totals.bursts.stalled_ms / self.totals.bursts.throttled_ms).max(0.01)
        } else if self.is_saturated() {
            return Harm::Serious;
        } else {
            self.tail_slowdown()
        };
        match slowdown {
            HARMFUL_SLOWDOWN.. => Harm::Serious,
            NOTICEABLE_SLOWDOWN.. => Harm::Slight,
            _ => Harm::None,
        }
    }

    /// The limit that its bursts fit in or, where a backlog hides them, the next one to try.
    fn needed_limit_cores(&self) -> f64 {
        let limit = self.limit_cores();
        if self.never_cleared() {
            return self.next_limit_cores();
        }
        let (burst_ms, period_ms) = (self.burst_ms(), self.quota.period_ms);
        // Half a burst more, since one that fits only in part is held too.
        let room = self.arrivals().room_for(HELD_AT_ADVISED_LIMIT) + 0.5;
        let largest_ms = self.peaks.work_ms * (period_ms / GRAIN_MS).max(1.0);
        let quota_ms = MARGIN * (room * burst_ms).min(largest_ms) + self.stranded_ms();
        let Some(widest) = self.widest_cpus() else {
            return quota_ms / period_ms;
        };
        if self.regular_burst_ms().is_some() {
            return (quota_ms / period_ms).min(MARGIN * widest);
        }
        let unhindered_ms = (burst_ms / self.peaks.cpus).min(period_ms);
        let cores = quota_ms / (period_ms + TOLERATED_STRETCH * unhindered_ms);
        match self.harm() {
            Harm::None => cores.min(widest),
            _ if self.is_saturated() => cores.max(2.0 * limit).min(widest).max(MARGIN * limit),
            _ => cores.max(1.2 * limit).min(widest).max(MARGIN * limit),
        }
    }
}
