//! The memory limit to try after an OOM kill, whose true peak nobody saw.

use super::MIB;

const OOM_FACTOR: f64 = 1.5;
pub const OOM_LEAST_STEP: f64 = 128.0 * MIB;

/// Half as much again, and enough more that a small container is not killed again at once. In whole MiB.
pub fn memory_limit_after_oom(killed_at_bytes: f64) -> f64 {
    let stepped = (killed_at_bytes * OOM_FACTOR).max(killed_at_bytes + OOM_LEAST_STEP);
    (stepped / MIB).ceil() * MIB
}
