//! Time in which a cgroup used all of its whole cores, for several periods in a row.
//!
//! A runtime with as many threads as its limit has cores is hardly throttled, however much work
//! waits inside it. This is then the only sign.

use super::totals::GRAIN_MS;

/// Of the cores. A sample does not line up with a period.
const FULL: f64 = 0.9;
const SHORTEST_RUN_MS: f64 = 2.8 * GRAIN_MS;

#[derive(Clone, Copy, Debug, Default)]
pub struct Fullness {
    closed_ms: f64,
    run_ms: f64,
}

impl Fullness {
    /// The cgroup was idle for `idle_ms`, and then used `used_ms` of CPU time in `span_ms`.
    pub fn add(&mut self, idle_ms: f64, span_ms: f64, used_ms: f64, limit_cores: Option<f64>) {
        let cores = limit_cores.map(f64::floor).filter(|&cores| cores >= 1.0);
        let is_full = cores.is_some_and(|cores| used_ms >= FULL * cores * span_ms);
        if !is_full || idle_ms >= GRAIN_MS / 2.0 {
            (self.closed_ms, self.run_ms) = (self.total_ms(), 0.0);
        }
        if is_full {
            self.run_ms += span_ms;
        }
    }

    pub fn total_ms(&self) -> f64 {
        self.closed_ms
            + if self.run_ms >= SHORTEST_RUN_MS {
                self.run_ms
            } else {
                0.0
            }
    }
}
