//! When the next tick is due, within the CPU budget.
//!
//! When the budget is short, calm pods sit out some ticks. Only once they are down to a sample a
//! second do the ticks themselves slow down, and with them the pods at risk.

use std::time::Duration;

use crate::model::Millis;

/// However slow reads are, ticks are no further apart than this, unless the user asks.
pub const MAX_STRETCHED_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_CALM_INTERVAL: Duration = Duration::from_secs(1);

/// The cost of a tick is judged over this long, so that one slow tick stretches nothing.
const REVIEW_EVERY: Duration = Duration::from_secs(2);
/// What the budget left unused in this long a time may be spent at once, as on a storm of kills.
const SAVED_FOR: Duration = Duration::from_secs(10);
/// A node that hovers at its budget would otherwise log a warning every few seconds.
const RECOVERED_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    configured: Duration,
    interval: Duration,
    /// Calm pods are read in one of this many ticks.
    pub calm_every: u64,
}

impl Pace {
    pub fn full(configured: Duration) -> Self {
        Self::slowed(configured, 1.0)
    }

    /// For what costs `factor` times too much at the full pace.
    pub fn slowed(configured: Duration, factor: f64) -> Self {
        let by_calm_pods = Self::most_ticks_per_calm_sample(configured);
        let interval = configured
            .mul_f64(factor / by_calm_pods)
            .min(MAX_STRETCHED_INTERVAL)
            .max(configured);
        Self {
            configured,
            interval,
            calm_every: factor
                .ceil()
                .min(Self::most_ticks_per_calm_sample(interval)) as u64,
        }
    }

    fn most_ticks_per_calm_sample(interval: Duration) -> f64 {
        (LONGEST_CALM_INTERVAL.as_micros() / interval.as_micros().max(1)).max(1) as f64
    }

    /// The factor at which nothing slows down any further.
    fn highest_factor(configured: Duration) -> f64 {
        let by_ticks = MAX_STRETCHED_INTERVAL.div_duration_f64(configured).max(1.0);
        by_ticks * Self::most_ticks_per_calm_sample(configured)
    }

    fn calm_interval(self) -> Duration {
        self.interval * self.calm_every as u32
    }

    /// Whether calm pods' `memory.current` is read in the ticks that they sit out. That is given up
    /// before the pods at risk would have to slow down for it.
    pub fn watches_calm_memory(self) -> bool {
        self.calm_interval() <= LONGEST_CALM_INTERVAL / 2
    }

    /// In configured intervals.
    pub fn beats_per_tick(self) -> u64 {
        self.interval.div_duration_f64(self.configured).round() as u64
    }

    /// The time between a pod's samples, if that is longer than was asked for.
    pub fn slowed_interval(self, is_at_risk: bool) -> Option<Millis> {
        let interval = if is_at_risk {
            self.interval
        } else {
            self.calm_interval()
        };
        (interval > self.configured).then_some(interval.as_millis() as Millis)
    }
}

/// Times are measured from any fixed moment.
#[derive(Debug)]
pub struct TickSchedule {
    budget_cores: f64,
    /// CPU time that the budget allowed and the full pace did not need.
    saved: Duration,
    factor: f64,
    pace: Pace,
    achieved: Duration,
    next_tick: Duration,
    reviewed_at: Duration,
    cpu_at_review: Option<Duration>,
    ticks_since_review: u32,
    /// When the interval was last stretched, until the log says that it has recovered.
    stretched_at: Option<Duration>,
}

impl TickSchedule {
    pub fn new(configured: Duration, budget_cores: f64) -> Self {
        Self {
            budget_cores,
            saved: Duration::ZERO,
            factor: 1.0,
            pace: Pace::full(configured),
            achieved: configured,
            next_tick: configured,
            reviewed_at: Duration::ZERO,
            cpu_at_review: None,
            ticks_since_review: 0,
            stretched_at: None,
        }
    }

    pub fn next_tick(&self) -> Duration {
        self.next_tick
    }

    pub fn pace(&self) -> Pace {
        self.pace
    }

    /// The time between a calm pod's samples: as it lately was, or as it is planned if that is longer.
    pub fn achieved(&self) -> Duration {
        self.achieved.max(self.pace.calm_interval())
    }

    /// Schedules the tick after one that has just run, and returns how many were missed before it.
    /// Missed ticks are skipped, never made up: two samples close together give a noisy rate.
    pub fn schedule(&mut self, started: Duration, cpu_time: impl FnOnce() -> Duration) -> u64 {
        let lateness = started.saturating_sub(self.next_tick);
        let missed = (lateness.as_micros() / self.pace.interval.as_micros().max(1)) as u64;
        let from = if lateness > self.pace.interval / 4 {
            started
        } else {
            self.next_tick
        };
        self.ticks_since_review += 1;
        if self.cpu_at_review.is_none() || started >= self.reviewed_at + REVIEW_EVERY {
            self.review(started, cpu_time());
        }
        self.next_tick = from + self.pace.interval;
        missed
    }

    fn review(&mut self, now: Duration, cpu_time: Duration) {
        if let Some(before) = self.cpu_at_review {
            let Pace {
                configured,
                interval,
                calm_every,
            } = self.pace;
            self.achieved =
                now.saturating_sub(self.reviewed_at) / self.ticks_since_review * calm_every as u32;
            let allowed = (interval * self.ticks_since_review).mul_f64(self.budget_cores);
            let spent = cpu_time.saturating_sub(before);
            let left = (self.saved + allowed)
                .checked_sub(spent)
                .filter(|_| self.factor == 1.0);
            self.saved = left
                .unwrap_or_default()
                .min(SAVED_FOR.mul_f64(self.budget_cores));
            if left.is_none() {
                self.factor = (self.factor * spent.div_duration_f64(allowed))
                    .clamp(1.0, Pace::highest_factor(configured));
            }
            self.pace = Pace::slowed(configured, self.factor);
            self.log_change(now);
        }
        (
            self.reviewed_at,
            self.cpu_at_review,
            self.ticks_since_review,
        ) = (now, Some(cpu_time), 0);
    }

    fn log_change(&mut self, now: Duration) {
        let (budget_cores, interval) = (self.budget_cores, self.pace.interval);
        let calm = self.pace.calm_interval();
        if calm > self.pace.configured {
            if self.stretched_at.replace(now).is_none() {
                tracing::warn!(
                    "sampling calm pods every {calm:.0?}, and those at risk every {interval:.0?}, \
                     to stay within --cpu-budget {budget_cores}"
                );
            }
        } else if self
            .stretched_at
            .take_if(|at| now >= *at + RECOVERED_AFTER)
            .is_some()
        {
            tracing::info!("sampling every {interval:?} again");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Runs ticks of a given cost for a while, and returns the share of a core that they took.
    fn run(schedule: &mut TickSchedule, cpu: &mut Duration, cost: Duration, seconds: u32) -> f64 {
        let (start, cpu_at_start) = (schedule.next_tick(), *cpu);
        while schedule.next_tick() < start + MS * 1000 * seconds {
            *cpu += cost;
            assert_eq!(schedule.schedule(schedule.next_tick(), || *cpu), 0);
        }
        (*cpu - cpu_at_start).div_duration_f64(schedule.next_tick() - start)
    }

    #[test]
    fn slow_reads_stretch_the_interval_until_they_are_fast_again() {
        let (mut schedule, mut cpu) = (TickSchedule::new(MS * 100, 0.1), Duration::ZERO);
        run(&mut schedule, &mut cpu, MS, 10);
        assert_eq!(schedule.achieved(), MS * 100);
        run(&mut schedule, &mut cpu, MS * 50, 10);
        assert!(run(&mut schedule, &mut cpu, MS * 50, 60) <= 0.101);
        assert!(schedule.pace.interval.abs_diff(MS * 500) < MS);
        run(&mut schedule, &mut cpu, MS, 10);
        assert_eq!(schedule.achieved(), MS * 100);
    }

    #[test]
    fn a_short_storm_is_paid_from_savings_and_a_long_one_is_not() {
        let (mut schedule, mut cpu) = (TickSchedule::new(MS * 100, 0.1), Duration::ZERO);
        run(&mut schedule, &mut cpu, MS * 6, 3600);
        run(&mut schedule, &mut cpu, MS * 30, 4);
        assert_eq!(schedule.stretched_at, None);
        run(&mut schedule, &mut cpu, MS * 30, 4);
        assert!(schedule.pace.calm_every > 1);
    }

    #[test]
    fn calm_pods_pay_for_a_short_budget_and_those_at_risk_do_not() {
        let (mut schedule, mut cpu) = (TickSchedule::new(MS * 100, 0.1), Duration::ZERO);
        for tick in 0..1200 {
            let is_full = tick % schedule.pace.calm_every == 0;
            cpu += MS * if is_full { 30 } else { 3 };
            schedule.schedule(schedule.next_tick(), || cpu);
            assert_eq!(schedule.pace.slowed_interval(true), None);
        }
        assert!(cpu.div_duration_f64(schedule.next_tick()) < 0.11, "{cpu:?}");
        assert!(
            (MS * 300..=MS * 600).contains(&schedule.achieved()),
            "{schedule:?}"
        );
    }

    #[test]
    fn hovering_at_the_budget_is_one_spell_in_the_log() {
        let (mut schedule, mut cpu) = (TickSchedule::new(MS * 100, 0.1), Duration::ZERO);
        for _ in 0..50 {
            run(&mut schedule, &mut cpu, MS * 11, 6);
            run(&mut schedule, &mut cpu, MS * 9, 6);
            assert_eq!(
                (schedule.pace.interval, schedule.stretched_at.is_some()),
                (MS * 100, true)
            );
        }
        run(&mut schedule, &mut cpu, MS, 300);
        assert_eq!(schedule.stretched_at, None);
    }

    #[test]
    fn missed_ticks_are_counted_and_skipped() {
        let mut schedule = TickSchedule::new(MS * 100, 1.0);
        assert_eq!(schedule.schedule(MS * 110, || Duration::ZERO), 0);
        assert_eq!(schedule.next_tick(), MS * 200);
        assert_eq!(schedule.schedule(MS * 1250, || Duration::ZERO), 10);
        assert_eq!(schedule.next_tick(), MS * 1350);
    }
}
