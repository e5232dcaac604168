//! What a rise of memory will come to, for this container's runtime and limits.

use super::runtime::{Ceiling, Likelihood};
use super::{Cgroup, Field, Growth, Leak, Pod};

/// A line is followed to a heap's ceiling only this many times its own length onward.
const FURTHEST_TO_HEAP: f64 = 1.0;
/// Of the ceiling. Growth that stopped here or higher may have stopped only for the ceiling.
const AT_CEILING: f64 = 0.85;
/// A collector overshoots a soft limit by a little.
const PAST_SOFT_CEILING: f64 = 1.03;
/// Classes, code, stacks and buffers take up to this much beside a heap, or half as much as the heap.
const MOST_BESIDE_HEAP: u64 = 384 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outlook {
    Leak(Leak),
    /// It has died of a full heap before. The leak's limit is the heap's ceiling.
    HeapLeak(Leak),
    /// A cgroup cannot tell that from a leak. The time is unknown once all its memory is more than the heap.
    FillsHeap {
        growth: Growth,
        ceiling: Ceiling,
        seconds_left: Option<f64>,
    },
    /// No limit stops it before the node runs short.
    Unbounded(Growth),
}

impl Cgroup {
    /// `pod` tells a container's runtime and limits.
    pub fn outlook(&self, pod: Option<&Pod>) -> Option<Outlook> {
        let of_leak = |leak: Leak| Growth {
            bytes_per_second: leak.bytes_per_second,
            grown_seconds: leak.grown_seconds,
            stopped_seconds: None,
        };
        let growth = self.leak.map(of_leak).or(self.growth)?;
        let is_growing = growth.stopped_seconds.is_none();
        let spec = pod.and_then(|pod| Some((pod, pod.container_of(&self.subject)?)));
        let heap = spec.and_then(|(pod, spec)| spec.runtime?.ceiling(&pod.given_to(spec)));
        let Some((ceiling, level)) = heap.zip(self.kernel.unreclaimable_bytes()) else {
            let has_limit = self
                .kernel
                .get(Field::MemoryMax)
                .or(pod.and_then(|it| it.limits.memory_bytes));
            let unbounded =
                (is_growing && has_limit.is_none()).then_some(Outlook::Unbounded(growth));
            return self.leak.map(Outlook::Leak).or(unbounded);
        };
        let exit = spec.and_then(|(_, spec)| spec.runtime.zip(spec.last_exit.as_ref()));
        let was_killed = exit.is_some_and(|(_, exit)| exit.reason.as_deref() == Some("OOMKilled"));
        let was_exhausted = exit.is_some_and(|(runtime, exit)| {
            runtime.exhausted_heap(exit) >= Some(Likelihood::Likely)
        });
        let is_past = match ceiling.is_soft {
            true => level as f64 > PAST_SOFT_CEILING * ceiling.bytes as f64,
            false => {
                ceiling.is_certain
                    && level
                        > ceiling
                            .bytes
                            .saturating_add(MOST_BESIDE_HEAP.max(ceiling.bytes / 2))
            }
        };
        let seconds_left = (ceiling.bytes.checked_sub(level))
            .filter(|_| is_growing)
            .map(|room| room as f64 / growth.bytes_per_second.max(1.0));
        let is_near = match seconds_left {
            Some(seconds) => {
                seconds <= FURTHEST_TO_HEAP * growth.grown_seconds || self.leak.is_some()
            }
            // An image's own setting may lie anywhere above a default.
            None => level as f64 >= AT_CEILING * ceiling.bytes as f64,
        };
        match self.leak {
            // A heap that may outgrow the limit is killed there, whether it leaks or not.
            Some(leak)
                if is_past
                    || was_killed
                    || (ceiling.is_certain && ceiling.bytes >= leak.limit_bytes) =>
            {
                Some(Outlook::Leak(leak))
            }
            None if is_past && is_growing && self.kernel.get(Field::MemoryMax).is_none() => {
                Some(Outlook::Unbounded(growth))
            }
            _ if !is_near => None,
            _ if was_exhausted && is_growing => Some(Outlook::HeapLeak(Leak {
                bytes_per_second: growth.bytes_per_second,
                grown_seconds: growth.grown_seconds,
                seconds_to_limit: seconds_left.unwrap_or(0.0).round(),
                limit_bytes: ceiling.bytes,
            })),
            _ => Some(Outlook::FillsHeap {
                growth,
                ceiling,
                seconds_left,
            }),
        }
    }

    pub fn unbounded_growth(&self) -> Option<Growth> {
        match self.outlook(self.named_pod.as_deref())? {
            Outlook::Unbounded(growth) => Some(growth),
            _ => None,
        }
    }

    /// The leak that is sure enough to alert on.
    pub fn called_leak(&self) -> Option<Leak> {
        match self.outlook(self.named_pod.as_deref())? {
            Outlook::Leak(leak) | Outlook::HeapLeak(leak) => Some(leak),
            Outlook::FillsHeap { .. } | Outlook::Unbounded(_) => None,
        }
    }
}
