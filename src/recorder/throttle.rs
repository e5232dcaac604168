//! Episodes of being held by a CPU quota.

use super::step::Step;
use crate::model::cpu::{BurstPeaks, CpuStretch, CpuTotals, Harm, Quotas};
use crate::model::{Cause, Millis, ThrottleEvidence};

/// An episode ends after this long without throttling.
const GAP_MS: Millis = 3000;
/// After this many episodes, each within `CHRONIC_GAP_MS` of the last, the rest count as one, so
/// that a container that is throttled in every burst does not flood the log.
const CHRONIC_EPISODES: u32 = 5;
const CHRONIC_GAP_MS: Millis = 60_000;

const MIN_THROTTLED_PERIODS: u64 = 3;
const MIN_HELD_MS: f64 = 100.0;
const MIN_RATIO: f64 = 0.25;
/// The worst ratio is taken over runs of this many active periods.
const RATIO_PERIODS: u64 = 10;

#[derive(Clone, Debug, Default)]
pub struct Throttling {
    pub episode: Option<Box<Episode>>,
    episodes_in_a_row: u32,
    last_ended: Millis,
}

#[derive(Clone, Debug, Default)]
pub struct Episode {
    pub start: Millis,
    pub last_held: Millis,
    pub incident_id: Option<u64>,
    /// As they were while it lasted. A change of either ends it.
    quotas: Quotas,
    is_resized: bool,
    /// Up to `last_held`.
    totals: Totals,
    /// Up to the last sample.
    running: Totals,
    run: Periods,
    worst_ratio: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    active_ms: Millis,
    cpu: CpuTotals,
    peaks: BurstPeaks,
    level_sum: f64,
    open_burst: Option<BurstPeaks>,
    own: Periods,
    pod: Periods,
}

#[derive(Clone, Copy, Debug, Default)]
struct Periods {
    active: u64,
    throttled: u64,
}

impl Periods {
    fn add(&mut self, other: Self) {
        self.active = self.active.saturating_add(other.active);
        self.throttled = self.throttled.saturating_add(other.throttled);
    }

    fn ratio(self) -> f64 {
        (self.throttled as f64 / self.active.max(1) as f64).min(1.0)
    }

    /// Whichever quota bit more often.
    fn worse(own: Self, pod: Self) -> Self {
        if pod.throttled > own.throttled {
            pod
        } else {
            own
        }
    }
}

impl Throttling {
    /// Returns whether this step began an episode.
    pub fn step(&mut self, step: &Step) -> bool {
        let begins = step.is_held() && self.episode.is_none();
        if begins {
            let start = step.at.saturating_sub(step.span);
            if start > self.last_ended.saturating_add(CHRONIC_GAP_MS) {
                self.episodes_in_a_row = 0;
            }
            self.episode = Some(Box::new(Episode {
                start,
                quotas: step.quotas,
                ..Episode::default()
            }));
        }
        if let Some(episode) = &mut self.episode {
            episode.add(step);
        }
        begins
    }

    /// Takes the episode if it is over.
    pub fn take_ended(&mut self, now: Millis, is_running: bool) -> Option<Episode> {
        let gap = if self.episodes_in_a_row >= CHRONIC_EPISODES {
            CHRONIC_GAP_MS
        } else {
            GAP_MS
        };
        let ended = self.episode.take_if(|episode| {
            !is_running || episode.is_resized || now.saturating_sub(episode.last_held) > gap
        })?;
        if ended.is_significant() {
            self.episodes_in_a_row += 1;
            self.last_ended = ended.last_held;
        }
        Some(*ended)
    }
}

impl Episode {
    fn add(&mut self, step: &Step) {
        self.is_resized |= !step.quotas.is_unchanged_from(&self.quotas);
        if self.is_resized {
            return;
        }
        let (is_held, pod) = (step.is_held(), step.lived_pod_periods());
        let own = Periods {
            active: step.own.periods,
            throttled: step.own.throttled_periods,
        };
        let pod = Periods {
            active: pod.periods,
            throttled: pod.throttled_periods,
        };
        let totals = &mut self.running;
        if is_held || step.own.usage_usec >= 1000 {
            totals.active_ms = totals.active_ms.saturating_add(step.span);
        }
        totals.cpu = totals.cpu + step.cpu;
        totals.level_sum += step.level_sum;
        (totals.peaks, totals.open_burst) = (totals.peaks.max(step.peaks), step.burst);
        totals.own.add(own);
        totals.pod.add(pod);
        self.run.add(Periods::worse(own, pod));
        if self.run.active >= RATIO_PERIODS {
            self.worst_ratio = self.worst_ratio.max(std::mem::take(&mut self.run).ratio());
        }
        if is_held {
            (self.totals, self.last_held) = (self.running, step.at);
        }
    }

    fn periods(&self) -> Periods {
        Periods::worse(self.totals.own, self.totals.pod)
    }

    fn worst_ratio(&self) -> f64 {
        self.worst_ratio.max(self.periods().ratio())
    }

    /// With `quiet_ms` of idleness added.
    fn stretch(&self, quiet_ms: Millis) -> CpuStretch {
        CpuStretch {
            length_ms: (self.last_held.saturating_sub(self.start) + quiet_ms) as f64,
            totals: self.totals.cpu,
            peaks: self.totals.peaks,
            level_sum: self.totals.level_sum,
            open_burst: self.totals.open_burst,
            quota: self.quotas.binding(&self.totals.cpu),
        }
    }

    /// An episode may be a single burst, which shows as one only beside the quiet that ends it.
    fn with_quiet_after(&self) -> CpuStretch {
        self.stretch(GAP_MS)
    }

    /// A nearly idle container that was throttled once or twice has had no episode.
    pub fn is_significant(&self) -> bool {
        self.periods().throttled >= MIN_THROTTLED_PERIODS
            && self.totals.cpu.held_ms >= MIN_HELD_MS
            && self.worst_ratio() >= MIN_RATIO
            && self.with_quiet_after().harm() > Harm::None
    }

    /// `is_inherited` is whether a container's limit is only a copy of its pod's.
    pub fn verdict(&self, is_container: bool, is_inherited: bool) -> (Cause, ThrottleEvidence) {
        let (cpu, quotas) = (
            &self.totals.cpu,
            Quotas {
                is_inherited,
                ..self.quotas
            },
        );
        let cause = match (quotas.is_held_from_above(cpu), is_container) {
            (false, true) => Cause::ContainerLimit,
            (false, false) => Cause::CgroupLimit,
            (true, true) => Cause::PodLimit,
            (true, false) => Cause::ParentLimit,
        };
        let demand = self.stretch(0).demand();
        let evidence = ThrottleEvidence {
            limit_cores: quotas.binding(cpu).limit_cores,
            periods: self.periods().active.max(self.periods().throttled),
            throttled_periods: self.periods().throttled,
            worst_ratio: self.worst_ratio(),
            held_seconds: cpu.held_ms / 1000.0,
            cpu_cores: cpu.used_ms / self.totals.active_ms.max(1) as f64,
            demand_cores: demand.cores,
            saturated: demand.is_saturated,
            stalled_seconds: Some(cpu.bursts.stalled_ms / 1000.0),
            burst_limit_cores: Some(self.with_quiet_after().estimate().burst_limit_cores),
        };
        (cause, evidence)
    }
}
