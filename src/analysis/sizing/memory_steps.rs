//! The memory to try where a container has met a limit, so that its true need was not seen.

use super::{MIB, round_bytes};

const OOM_FACTOR: f64 = 1.5;
pub const OOM_LEAST_STEP: f64 = 128.0 * MIB;
pub const HIGH_FACTOR: f64 = 1.25;
/// Minutes of samples show less of the peak than days do, so this is twice the usual headroom.
const NEAR_LIMIT_FACTOR: f64 = 1.3;
const IN_USE_FACTOR: f64 = 1.1;

/// Half as much again, and enough more that a small container is not killed again at once. In whole MiB.
/// It is the request as well as the limit: a pod that lives above its request is evicted first.
pub fn memory_limit_after_oom(killed_at_bytes: f64) -> f64 {
    let stepped = (killed_at_bytes * OOM_FACTOR).max(killed_at_bytes + OOM_LEAST_STEP);
    (stepped / MIB).ceil() * MIB
}

/// The request and the limit for a container that was held at `memory.high`. Memory QoS sets none
/// where they are equal.
pub fn memory_past_high(held_at_bytes: f64) -> f64 {
    round_bytes(held_at_bytes * HIGH_FACTOR)
}

/// The limit for a container that came close to its present one.
pub fn memory_limit_past(peak_bytes: f64) -> f64 {
    round_bytes(peak_bytes * NEAR_LIMIT_FACTOR)
}

/// The request that covers what a container was using at one moment.
pub fn memory_request_for(used_bytes: f64) -> f64 {
    round_bytes(used_bytes * IN_USE_FACTOR)
}
