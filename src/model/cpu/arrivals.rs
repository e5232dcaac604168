//! How much work comes too late for a period's quota, if equal bursts arrive at random.

/// More bursts in a period than this are as smooth as any, and would underflow the sums.
pub const MOST_BURSTS_PER_PERIOD: f64 = 400.0;

/// A Poisson number of bursts in each period.
#[derive(Clone, Copy, Debug)]
pub struct Arrivals {
    pub per_period: f64,
}

impl Arrivals {
    /// The share of bursts that do not fit, for room for 0, 1, 2… of them.
    fn late_shares(self) -> impl Iterator<Item = f64> {
        let mean = self.per_period.clamp(1e-6, MOST_BURSTS_PER_PERIOD);
        let (mut late, mut exactly) = (mean, (-mean).exp());
        let mut more = 1.0 - exactly;
        (1..=2 * MOST_BURSTS_PER_PERIOD as u32).map(move |room| {
            let share = (late / mean).max(0.0);
            late -= more;
            exactly *= mean / f64::from(room);
            more -= exactly;
            share
        })
    }

    pub fn late_share(self, room: f64) -> f64 {
        let mut shares = self.late_shares().skip(room as usize);
        let (below, above) = (shares.next().unwrap_or(0.0), shares.next().unwrap_or(0.0));
        below + (above - below) * room.max(0.0).fract()
    }

    /// The room, in bursts, at which the late share falls to `target`.
    pub fn room_for(self, target: f64) -> f64 {
        let mut before = 1.0;
        for (room, share) in self.late_shares().enumerate() {
            if share <= target {
                return room as f64 - (target - share) / (before - share);
            }
            before = share;
        }
        2.0 * MOST_BURSTS_PER_PERIOD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_for_one_of_one_expected_leaves_one_in_e_late() {
        let arrivals = Arrivals { per_period: 1.0 };
        assert!((arrivals.late_share(1.0) - (-1f64).exp()).abs() < 1e-12);
        for per_period in [0.0, 0.1, 4.5, 400.0] {
            let arrivals = Arrivals { per_period };
            assert!((arrivals.late_share(arrivals.room_for(0.01)) - 0.01).abs() < 1e-9);
        }
    }
}
