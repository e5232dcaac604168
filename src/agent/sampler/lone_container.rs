//! One read in place of two for a pod with one container.
//!
//! Only the sandbox shares such a pod, and it sleeps. So between two reads of the pod's files, its CPU
//! time and memory follow the container's. The container's numbers are always the kernel's own.

use super::cgroup_sampler::{JUMP_BYTES, Usage};
use crate::model::CgroupId;

/// Long enough for a second comparison, at the default interval.
const TRIAL_TICKS: u64 = 15;
/// After something else in the pod has run, such as conmon or a gVisor sandbox.
const DISTRUST_TICKS: u64 = 600;
/// A period's throttling is counted when it ends, which can be in the tick after next.
const NEAR_QUOTA_TICKS: u64 = 2;

#[derive(Clone, Copy, Debug)]
pub struct LoneContainer {
    pub id: CgroupId,
    /// What the pod uses beyond it. The pod is read first, so the CPU time is never too high.
    others: Usage,
    /// Up to this tick the pod is read for itself.
    distrusted_until: u64,
}

impl LoneContainer {
    pub fn new(id: CgroupId, others: Usage, tick: u64) -> Self {
        Self {
            id,
            others,
            distrusted_until: tick + TRIAL_TICKS,
        }
    }

    /// Call it about once a second. A rise of `notable_usec` means that the container is not alone.
    pub fn compare(&mut self, others: Usage, notable_usec: u64, tick: u64) {
        if others.usec.saturating_sub(self.others.usec) >= notable_usec {
            self.distrust_until(tick + DISTRUST_TICKS);
        }
        // Memory may have been freed between the two reads, so this needs a second comparison too.
        if others.bytes.abs_diff(self.others.bytes) >= JUMP_BYTES {
            self.distrust_until(tick + TRIAL_TICKS);
        }
        self.others = Usage {
            usec: self.others.usec.max(others.usec),
            ..others
        };
    }

    /// Only the pod's own file shows whether the pod's quota held it.
    pub fn note_near_quota(&mut self, tick: u64) {
        self.distrust_until(tick + NEAR_QUOTA_TICKS);
    }

    fn distrust_until(&mut self, tick: u64) {
        self.distrusted_until = self.distrusted_until.max(tick);
    }

    pub fn stands_for_pod(&self, tick: u64) -> bool {
        tick > self.distrusted_until
    }

    pub fn pod_usage(&self, own: Usage) -> Usage {
        Usage {
            usec: own.usec.saturating_add(self.others.usec),
            bytes: own.bytes.saturating_add(self.others.bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_that_was_freed_between_the_two_reads_is_never_added_to_the_pod() {
        let others = |bytes| Usage { usec: 0, bytes };
        let mut lone = LoneContainer::new(1, others(0), 0);
        let mut is_ever_trusted_after = |tick, bytes| {
            lone.compare(others(bytes), 5000, tick);
            (tick..tick + 10).any(|tick| lone.stands_for_pod(tick))
        };
        assert!(is_ever_trusted_after(20, 4096));
        assert!(!is_ever_trusted_after(30, 64 << 20));
        assert!(!is_ever_trusted_after(40, 4096));
        assert!(is_ever_trusted_after(50, 4096));
    }
}
