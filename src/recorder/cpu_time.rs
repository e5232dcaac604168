//! How long a container has spent at each level of CPU use.
//!
//! It counts time and not samples, so that nodes with different intervals add up.

use crate::model::{CPU_BUCKET_BOUNDS, CpuHistogram, Millis};

const OBSERVATION_MS: Millis = 100;

#[derive(Clone, Debug, Default)]
pub struct CpuTime {
    millis: [Millis; CPU_BUCKET_BOUNDS.len()],
    used_usec: u64,
    counted_until: Millis,
}

impl CpuTime {
    pub fn starting_at(at: Millis) -> Self {
        Self {
            counted_until: at,
            ..Self::default()
        }
    }

    /// The time before the span was idle.
    pub fn record(&mut self, at: Millis, span: Millis, used_usec: u64) {
        self.used_usec = self.used_usec.saturating_add(used_usec);
        let Some(millicores) = used_usec.checked_div(span) else {
            return;
        };
        // Up to 1% of a core is what the sampler's shortcuts may leave unread.
        let cores = if millicores < 10 {
            0.0
        } else {
            millicores as f64 / 1000.0
        };
        let bucket = CPU_BUCKET_BOUNDS
            .iter()
            .position(|&bound| cores <= bound)
            .unwrap_or(0);
        let elapsed = at.saturating_sub(self.counted_until);
        self.millis[bucket] += span.min(elapsed);
        self.millis[0] += elapsed.saturating_sub(span);
        self.counted_until += elapsed;
    }

    /// An idle container sends no samples, so the time since its last one is idle too.
    pub fn histogram(&self, idle_until: Millis) -> CpuHistogram {
        let mut millis = self.millis;
        millis[0] += idle_until.saturating_sub(self.counted_until);
        CpuHistogram {
            counts: millis.map(|millis| millis / OBSERVATION_MS),
            sum_cores: self.used_usec as f64 / (OBSERVATION_MS * 1000) as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_after_idleness_lands_in_its_own_bucket() {
        let mut time = CpuTime::starting_at(1000);
        time.record(6000, 100, 90_000);
        let histogram = time.histogram(7000);
        assert_eq!(
            histogram.counts,
            [59, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0]
        );
        assert_eq!(histogram.sum_cores, 0.9);
    }
}
