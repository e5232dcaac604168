//! When CPU time was spent, for a cgroup that was not read in every tick.

use crate::model::Millis;

/// A warm cgroup is read about once a second, so no use is spread over longer than this.
const LONGEST_SPREAD_MS: Millis = 1000;

/// Of the CPU time that is not yet reported, at most `earlier_usec` was spent before `since`.
#[derive(Clone, Copy, Debug, Default)]
pub struct UnreportedCpu {
    pub since: Millis,
    pub earlier_usec: u64,
}

impl UnreportedCpu {
    /// The length of time over which `used_usec` gives the lowest rate that the cgroup must have
    /// reached. So a trickle never reads as a burst, and a burst loses at most `earlier_usec`.
    pub fn span(self, used_usec: u64, reported_at: Millis, now: Millis) -> Millis {
        let latest = now.saturating_sub(self.since.max(reported_at));
        let whole = now
            .saturating_sub(reported_at)
            .min(LONGEST_SPREAD_MS)
            .max(latest);
        match used_usec.saturating_sub(self.earlier_usec) {
            _ if used_usec == 0 => latest,
            0 => whole,
            recent => (latest.saturating_mul(used_usec) / recent).clamp(latest, whole),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millicores(used_usec: u64, earlier_usec: u64, reported_at: Millis) -> u64 {
        used_usec
            / UnreportedCpu {
                since: 59_900,
                earlier_usec,
            }
            .span(used_usec, reported_at, 60_000)
    }

    #[test]
    fn a_burst_keeps_its_height_and_a_trickle_its_mean() {
        assert_eq!(millicores(80_000, 0, 0), 800);
        assert_eq!(millicores(84_000, 4000, 59_500), 800);
        assert_eq!(millicores(5400, 4500, 59_400), 9);
        assert_eq!(millicores(3000, 4500, 59_400), 5);
    }

    #[test]
    fn a_cgroup_that_was_read_in_the_last_tick_needs_no_guess() {
        assert_eq!(millicores(6000, 4500, 59_900), 60);
    }
}
