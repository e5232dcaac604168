//! Time held by quotas, on kernels before 6.6, which lack `cpu.stat.local`.

use super::step::{CpuCounters, Step};
use crate::model::{Field, Millis, Reading};

pub fn knows_held_time(reading: &Reading, pod: Option<CpuCounters>) -> bool {
    reading
        .get(Field::LocalThrottledUsec)
        .or(reading.get(Field::ThrottledUsec))
        .is_some()
        || pod.is_some_and(|pod| pod.periods > 0)
}

/// Its own throttled time, and the pod's in proportion to its part of
/// the pod's CPU time, so that an idle sidecar is not held.
pub fn estimate_held_usec(own: CpuCounters, pod: CpuCounters) -> u64 {
    let part = u128::from(pod.throttled_usec) * u128::from(own.usage_usec.min(pod.usage_usec));
    own.throttled_usec
        .saturating_add(part.checked_div(pod.usage_usec.into()).unwrap_or(0) as u64)
}

/// Both quotas can hold a thread at once, so the estimate can count time twice. But threads cannot
/// run and be held for longer than they exist. Held time arrives in lumps, hence the running balance.
pub fn cap_held_time(step: &mut Step, spare_usec: &mut u64, threads: Option<u64>, elapsed: Millis) {
    let Some(threads) = threads.filter(|&threads| threads > 0) else {
        return;
    };
    let earned = threads.saturating_mul(elapsed.saturating_mul(1000));
    let spare = spare_usec
        .saturating_add(earned)
        .saturating_sub(step.own.usage_usec);
    step.held_usec = step.held_usec.min(spare);
    *spare_usec = (spare - step.held_usec).min(threads.saturating_mul(500_000));
}
