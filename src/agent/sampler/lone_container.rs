//! One read in place of two for a pod with one container.
//!
//! Only the sandbox shares such a pod, and it sleeps. So between two reads of the pod's `cpu.stat`,
//! the pod's CPU time follows the container's. The container's numbers are always the kernel's own.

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
    /// What the pod has used beyond it, at least.
    others_usec: u64,
    /// Up to this tick the pod is read for itself.
    distrusted_until: u64,
}

impl LoneContainer {
    /// `others_usec` is from a read of the pod and then of the container, so it is never too high.
    pub fn new(id: CgroupId, others_usec: u64, tick: u64) -> Self {
        Self {
            id,
            others_usec,
            distrusted_until: tick + TRIAL_TICKS,
        }
    }

    /// Call it about once a second. A rise of `notable_usec` means that the container is not alone.
    pub fn compare(&mut self, others_usec: u64, notable_usec: u64, tick: u64) {
        if others_usec.saturating_sub(self.others_usec) >= notable_usec {
            self.distrusted_until = tick + DISTRUST_TICKS;
        }
        self.others_usec = self.others_usec.max(others_usec);
    }

    /// Only the pod's own file shows whether the pod's quota held it.
    pub fn note_near_quota(&mut self, tick: u64) {
        self.distrusted_until = self.distrusted_until.max(tick + NEAR_QUOTA_TICKS);
    }

    pub fn stands_for_pod(&self, tick: u64) -> bool {
        tick > self.distrusted_until
    }

    pub fn pod_usec(&self, own_usec: u64) -> u64 {
        own_usec.saturating_add(self.others_usec)
    }
}
