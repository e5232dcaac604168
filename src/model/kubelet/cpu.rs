//! `cpu.weight` and `cpu.max` from a CPU request and limit.

pub const DEFAULT_PERIOD_USEC: u64 = 100_000;
const MIN_SHARES: u64 = 2;
const MAX_SHARES: u64 = 262_144;
const MIN_QUOTA_USEC: u64 = 1000;

/// cgroup v1 shares, which the kubelet still works in. No request counts as 0.
pub fn shares(request_milli: u64) -> u64 {
    (request_milli.saturating_mul(1024) / 1000).clamp(MIN_SHARES, MAX_SHARES)
}

/// The weight of pod cgroups, and of containers before runc 1.3.2 and crun 1.23.
pub fn linear_weight(shares: u64) -> u64 {
    1 + (shares.clamp(MIN_SHARES, MAX_SHARES) - MIN_SHARES) * 9999 / (MAX_SHARES - MIN_SHARES)
}

/// The weight of containers from runc 1.3.2 and crun 1.23, which gives one core the default of 100.
pub fn quadratic_weight(shares: u64) -> u64 {
    match shares {
        ..=MIN_SHARES => 1,
        1024 => 100,
        MAX_SHARES.. => 10_000,
        _ => {
            let log = (shares as f64).log2();
            10_f64
                .powf((log * log + 125.0 * log) / 612.0 - 7.0 / 34.0)
                .ceil() as u64
        }
    }
}

/// The quota in `cpu.max`; a limit of 0 sets none.
pub fn quota_usec(limit_milli: u64, period_usec: u64) -> Option<u64> {
    (limit_milli > 0).then(|| (limit_milli.saturating_mul(period_usec) / 1000).max(MIN_QUOTA_USEC))
}

/// The quota once systemd has rewritten it, in whole percent of a core: 255m becomes 260m.
pub fn systemd_quota_usec(quota_usec: u64, period_usec: u64) -> u64 {
    let per_second = quota_usec.saturating_mul(1_000_000) / period_usec.max(1);
    per_second.div_ceil(10_000).saturating_mul(period_usec) / 100
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_match_both_generations_of_runtime() {
        let weights = |milli| {
            (
                linear_weight(shares(milli)),
                quadratic_weight(shares(milli)),
            )
        };
        assert_eq!(
            [0, 100, 250, 500, 1000, 2000, u64::MAX].map(weights),
            [
                (1, 1),
                (4, 17),
                (10, 35),
                (20, 59),
                (39, 100),
                (79, 174),
                (10_000, 10_000)
            ]
        );
    }

    #[test]
    fn quota_has_a_floor_and_systemd_rounds_it_up() {
        let quota = |milli| quota_usec(milli, DEFAULT_PERIOD_USEC);
        assert_eq!([0, 1, 255].map(quota), [None, Some(1000), Some(25_500)]);
        assert_eq!(
            [25_500, 50_000].map(|q| systemd_quota_usec(q, DEFAULT_PERIOD_USEC)),
            [26_000, 50_000]
        );
    }
}
