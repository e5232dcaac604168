//! When the next tick is due, within the CPU budget.

use std::time::Duration;

/// However slow reads are, ticks are no further apart than this, unless the user asks.
pub const MAX_STRETCHED_INTERVAL: Duration = Duration::from_secs(5);

/// The cost of a tick is judged over this long, so that one slow tick stretches nothing.
const REVIEW_EVERY: Duration = Duration::from_secs(2);
/// A node that hovers at its budget would otherwise log a warning every few seconds.
const RECOVERED_AFTER: Duration = Duration::from_secs(300);

/// Times are measured from any fixed moment.
#[derive(Debug)]
pub struct TickSchedule {
    configured: Duration,
    budget_cores: f64,
    interval: Duration,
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
            configured,
            budget_cores,
            interval: configured,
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

    /// The mean time between recent ticks, or the stretched interval if that is longer.
    pub fn achieved(&self) -> Duration {
        self.achieved.max(self.interval)
    }

    /// Schedules the tick after one that has just run, and returns how many were missed before it.
    /// Missed ticks are skipped, never made up: two samples close together give a noisy rate.
    pub fn schedule(&mut self, started: Duration, cpu_time: impl FnOnce() -> Duration) -> u64 {
        let lateness = started.saturating_sub(self.next_tick);
        let missed = (lateness.as_micros() / self.interval.as_micros().max(1)) as u64;
        let from = if lateness > self.interval / 4 {
            started
        } else {
            self.next_tick
        };
        self.ticks_since_review += 1;
        if self.cpu_at_review.is_none() || started >= self.reviewed_at + REVIEW_EVERY {
            self.review(started, cpu_time());
        }
        self.next_tick = from + self.interval;
        missed
    }

    fn review(&mut self, now: Duration, cpu_time: Duration) {
        if let Some(before) = self.cpu_at_review {
            self.achieved = now.saturating_sub(self.reviewed_at) / self.ticks_since_review;
            let affordable = (cpu_time.saturating_sub(before) / self.ticks_since_review)
                .div_f64(self.budget_cores);
            self.interval = affordable.min(MAX_STRETCHED_INTERVAL).max(self.configured);
            self.log_change(now);
        }
        (
            self.reviewed_at,
            self.cpu_at_review,
            self.ticks_since_review,
        ) = (now, Some(cpu_time), 0);
    }

    fn log_change(&mut self, now: Duration) {
        let Self {
            interval,
            budget_cores,
            ..
        } = *self;
        if interval > self.configured {
            if self.stretched_at.replace(now).is_none() {
                tracing::warn!(
                    "sampling every {interval:.0?} to stay within --cpu-budget {budget_cores}"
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
        assert_eq!(schedule.achieved().as_millis(), 500);
        run(&mut schedule, &mut cpu, MS, 10);
        assert_eq!(schedule.achieved(), MS * 100);
    }

    #[test]
    fn hovering_at_the_budget_is_one_spell_in_the_log() {
        let (mut schedule, mut cpu) = (TickSchedule::new(MS * 100, 0.1), Duration::ZERO);
        for _ in 0..50 {
            run(&mut schedule, &mut cpu, MS * 11, 6);
            run(&mut schedule, &mut cpu, MS * 9, 6);
            assert_eq!(
                (schedule.interval, schedule.stretched_at.is_some()),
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
