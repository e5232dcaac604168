//! A heap beside what is live in it, and a limit beside a heap. In bytes.

use super::{MIB, round_bytes};
use crate::model::runtime::{Name, Runtime};

/// A generational collector keeps a third of the heap for young objects, so the old ones get twice their size.
const HEAP_OVER_LIVE: f64 = 3.0;
const LEAST_HEAP: f64 = 64.0 * MIB;
const EXHAUSTED_FACTOR: f64 = 2.0;

/// A heap in which the collector has little to do.
pub fn heap_for_live(live_bytes: f64) -> f64 {
    round_bytes((live_bytes * HEAP_OVER_LIVE).max(LEAST_HEAP))
}

/// The heap to try after one ran out, so that nobody saw how much was wanted.
pub fn heap_after_exhaustion(ceiling_bytes: f64) -> f64 {
    round_bytes((ceiling_bytes * EXHAUSTED_FACTOR).max(LEAST_HEAP))
}

/// The most of a limit that a heap may take, and the least that code, stacks and buffers need beside it.
fn room(runtime: &Runtime) -> (f64, f64) {
    let (share, beside) = match runtime.name {
        // GOMEMLIMIT counts those too.
        Name::Go => (0.9, 0.0),
        Name::Jvm => (0.75, 160.0 * MIB),
        _ => (0.75, 96.0 * MIB),
    };
    (share, f64::max(beside, runtime.reserved_bytes() as f64))
}

/// A limit under which this heap can fill up, where nothing was measured beside it.
pub fn limit_for_heap(runtime: &Runtime, heap_bytes: f64) -> f64 {
    let (share, beside) = room(runtime);
    round_bytes((heap_bytes / share).max(heap_bytes + beside))
}

/// The largest such heap under a limit, in whole MiB. It is 0 under a very small one.
pub fn heap_under(runtime: &Runtime, limit_bytes: f64) -> f64 {
    let (share, beside) = room(runtime);
    ((limit_bytes * share).min(limit_bytes - beside).max(0.0) / MIB).floor() * MIB
}
