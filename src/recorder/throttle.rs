//! Episodes of being held by a CPU quota.

use super::cgroup_record::Step;
use crate::model::{
    Cause, Field, Millis, Reading, ThrottleEvidence, millis_to_seconds, usec_to_seconds,
};

/// An episode ends after this long without throttling.
const GAP_MS: Millis = 3000;
/// After this many episodes, each within `CHRONIC_GAP_MS` of the last, the rest count as one, so
/// that a container that is throttled in every burst does not flood the log.
const CHRONIC_EPISODES: u32 = 5;
const CHRONIC_GAP_MS: Millis = 60_000;

const MIN_THROTTLED_PERIODS: u64 = 3;
const MIN_HELD_USEC: u64 = 100_000;
const MIN_RATIO: f64 = 0.25;
/// The worst ratio is taken over runs of this many active periods.
const RATIO_PERIODS: u64 = 10;

#[derive(Clone, Debug, Default)]
pub struct Throttling {
    pub episode: Option<Episode>,
    episodes_in_a_row: u32,
    last_ended: Millis,
}

#[derive(Clone, Debug, Default)]
pub struct Episode {
    pub start: Millis,
    pub last_held: Millis,
    pub incident_id: Option<u64>,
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
    usage_usec: u64,
    held_usec: u64,
    own_usec: u64,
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
        let is_held = step.held_usec > 0 || step.own.throttled_periods > 0;
        let begins = is_held && self.episode.is_none();
        if begins {
            let start = step.at.saturating_sub(step.span);
            if start > self.last_ended.saturating_add(CHRONIC_GAP_MS) {
                self.episodes_in_a_row = 0;
            }
            self.episode = Some(Episode {
                start,
                ..Episode::default()
            });
        }
        if let Some(episode) = &mut self.episode {
            episode.add(step, is_held);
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
        let ended = self
            .episode
            .take_if(|episode| !is_running || now.saturating_sub(episode.last_held) > gap)?;
        if ended.is_significant() {
            self.episodes_in_a_row += 1;
            self.last_ended = ended.last_held;
        }
        Some(ended)
    }
}

impl Episode {
    fn add(&mut self, step: &Step, is_held: bool) {
        let own = Periods {
            active: step.own.periods,
            throttled: step.own.throttled_periods,
        };
        // A sidecar that woke once did not live through all of the pod's periods since its last sample.
        let lived = step.span / 100 + 1;
        let pod = Periods {
            active: step.pod.periods.min(lived),
            throttled: if is_held {
                step.pod.throttled_periods.min(lived)
            } else {
                0
            },
        };
        let totals = &mut self.running;
        if is_held || step.own.usage_usec >= 1000 {
            totals.active_ms = totals.active_ms.saturating_add(step.span);
        }
        totals.usage_usec = totals.usage_usec.saturating_add(step.own.usage_usec);
        totals.held_usec = totals.held_usec.saturating_add(step.held_usec);
        totals.own_usec = totals.own_usec.saturating_add(step.own.throttled_usec);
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

    /// A nearly idle container that was throttled once or twice has had no episode.
    pub fn is_significant(&self) -> bool {
        self.periods().throttled >= MIN_THROTTLED_PERIODS
            && self.totals.held_usec >= MIN_HELD_USEC
            && self.worst_ratio() >= MIN_RATIO
    }

    /// `pod` is unset for a cgroup outside Kubernetes.
    pub fn verdict(
        &self,
        own: &Reading,
        pod: Option<&Reading>,
        is_container: bool,
    ) -> (Cause, ThrottleEvidence) {
        let totals = &self.totals;
        let is_own = totals.own_usec >= totals.held_usec / 2
            || pod.is_some_and(|pod| has_same_quota(own, pod));
        let (cause, limit_cores) = match (is_own, is_container) {
            (true, true) => (Cause::ContainerLimit, own.cpu_limit_cores()),
            (true, false) => (Cause::CgroupLimit, own.cpu_limit_cores()),
            (false, true) => (Cause::PodLimit, pod.and_then(Reading::cpu_limit_cores)),
            (false, false) => (Cause::ParentLimit, None),
        };
        let seconds = millis_to_seconds(totals.active_ms.max(1));
        let evidence = ThrottleEvidence {
            limit_cores,
            periods: self.periods().active.max(self.periods().throttled),
            throttled_periods: self.periods().throttled,
            worst_ratio: self.worst_ratio(),
            held_seconds: usec_to_seconds(totals.held_usec),
            cpu_cores: usec_to_seconds(totals.usage_usec) / seconds,
            demand_cores: usec_to_seconds(totals.usage_usec.saturating_add(totals.held_usec))
                / seconds,
        };
        (cause, evidence)
    }
}

/// Whether the pod's quota merely equals the container's, give or take systemd's rounding to 10m.
pub fn has_same_quota(container: &Reading, pod: &Reading) -> bool {
    let is_same_period = container.get(Field::CpuPeriodUsec) == pod.get(Field::CpuPeriodUsec);
    let limits = container.cpu_limit_cores().zip(pod.cpu_limit_cores());
    is_same_period && limits.is_some_and(|(own, pod)| (own - pod).abs() < 0.0101)
}
