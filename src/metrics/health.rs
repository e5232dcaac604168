//! The agent's account of itself, written by any thread and read by `/metrics` and the probes.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::model::Millis;

pub const TICK_BUCKET_BOUNDS: [f64; 9] = [
    0.0005,
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.1,
    0.5,
    f64::INFINITY,
];

#[derive(Debug, Default)]
pub struct Number(AtomicU64);

impl Number {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// Returns whether this was the first time, which is when to log.
    pub fn add(&self, amount: u64) -> bool {
        self.0.fetch_add(amount, Relaxed) == 0
    }
}

#[derive(Debug, Default)]
pub struct Health {
    pub clock: Clock,
    pub ticks_by_duration: [Number; TICK_BUCKET_BOUNDS.len()],
    pub tick_usec: Number,
    pub missed_ticks: Number,
    pub last_tick_at: Number,
    pub interval_usec: Number,
    pub configured_interval_usec: Number,
    pub cgroups: Number,
    pub watches: Number,
    pub failed_reads: Number,
    pub damaged_reads: Number,
    pub backward_counters: Number,
    pub shed_cgroups: Number,
    pub shed_watches: Number,
    pub shed_descriptors: Number,
    pub shed_connections: Number,
    pub shed_requests: Number,
    pub shed_incident_lines: Number,
    pub state_bytes: Number,
    /// When the last scrape that did not come through a port-forward was served, or refused for its token. 0 for never.
    pub scrape_served_at: Number,
    pub scrape_refused_at: Number,
    /// Set only when there is a state directory.
    pub is_storing: OnceLock<AtomicBool>,
    /// Set only when an API server is in use.
    pub api_connected: OnceLock<AtomicBool>,
}

impl Health {
    pub fn record_tick(&self, duration: Duration) {
        let seconds = duration.as_secs_f64();
        if let Some(bucket) = TICK_BUCKET_BOUNDS
            .iter()
            .position(|&bound| seconds <= bound)
        {
            self.ticks_by_duration[bucket].add(1);
        }
        self.tick_usec.add(duration.as_micros() as u64);
        self.last_tick_at.set(self.clock.now());
    }

    pub fn since_last_tick(&self) -> Duration {
        Duration::from_millis(self.clock.now().saturating_sub(self.last_tick_at.get()))
    }

    /// Whether scrapes lately came, and none of them had the token.
    pub fn is_refusing_scrapes(&self) -> bool {
        let is_recent =
            |at: &Number| at.get() > 0 && self.clock.now().saturating_sub(at.get()) < 300_000;
        is_recent(&self.scrape_refused_at) && !is_recent(&self.scrape_served_at)
    }

    pub fn is_stuck(&self) -> bool {
        let ten_ticks = Duration::from_micros(self.interval_usec.get()) * 10;
        self.since_last_tick() > ten_ticks.max(Duration::from_secs(10))
    }
}

/// The agent's monotonic clock.
#[derive(Clone, Copy, Debug)]
pub struct Clock(Instant);

impl Default for Clock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock {
    pub fn now(self) -> Millis {
        self.0.elapsed().as_millis() as Millis
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sampler_is_stuck_after_ten_intervals_and_ten_seconds() {
        let Some(long_ago) = Instant::now().checked_sub(Duration::from_secs(15)) else {
            return;
        };
        let health = Health {
            clock: Clock(long_ago),
            ..Health::default()
        };
        health.interval_usec.set(100_000);
        assert!(health.is_stuck());
        health.interval_usec.set(5_000_000);
        assert!(!health.is_stuck());
        health.interval_usec.set(100_000);
        health.record_tick(Duration::from_millis(1));
        assert!(!health.is_stuck());
    }
}
