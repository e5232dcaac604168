//! Whether a cgroup is close enough to a limit to be watched closely, whatever that costs.

use crate::model::{Field, Millis, Reading};

/// A cgroup stays at risk for this long after the last sign of it.
pub const RISK_MS: Millis = 60_000;
/// This share of a limit is near it.
const NEAR: f64 = 0.8;

pub fn is_near_memory_limit(bytes: Option<u64>, reading: &Reading) -> bool {
    let limits = [Field::MemoryMax, Field::MemoryHigh].map(|field| reading.get(field));
    let limit = limits.into_iter().flatten().min();
    (bytes.zip(limit)).is_some_and(|(bytes, limit)| bytes as f64 >= NEAR * limit as f64)
}

pub fn is_near_pids_limit(reading: &Reading) -> bool {
    (reading
        .get(Field::PidsCurrent)
        .zip(reading.get(Field::PidsMax)))
    .is_some_and(|(pids, limit)| pids as f64 >= NEAR * limit as f64)
}

pub fn is_near_cpu_limit(used_usec: u64, span: Millis, reading: &Reading) -> bool {
    let cores = used_usec as f64 / 1000.0 / span.max(1) as f64;
    (reading.cpu_limit_cores()).is_some_and(|limit| cores >= NEAR * limit)
}
