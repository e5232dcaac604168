//! One read in place of two for a pod with one container.
//!
//! Only the sandbox shares such a pod, and it sleeps. So between two reads of the pod's files, its CPU
//! time and memory follow the container's. The container's numbers are always the kernel's own.

use super::PodSampler;
use crate::agent::cgroup::files::File;
use crate::agent::sampler::Context;
use crate::agent::sampler::cgroup_sampler::{CgroupSampler, JUMP_BYTES, Usage};
use crate::model::{CgroupId, Field};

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
    fn new(id: CgroupId, others: Usage, tick: u64) -> Self {
        Self {
            id,
            others,
            distrusted_until: tick + TRIAL_TICKS,
        }
    }

    /// Call it about once a second. A rise of `notable_usec` means that the container is not alone.
    fn compare(&mut self, others: Usage, notable_usec: u64, tick: u64) {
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
    fn note_near_quota(&mut self, tick: u64) {
        self.distrust_until(tick + NEAR_QUOTA_TICKS);
    }

    fn distrust_until(&mut self, tick: u64) {
        self.distrusted_until = self.distrusted_until.max(tick);
    }

    pub fn stands_for_pod(&self, tick: u64) -> bool {
        tick > self.distrusted_until
    }

    fn pod_usage(&self, own: Usage) -> Usage {
        Usage {
            usec: own.usec.saturating_add(self.others.usec),
            bytes: own.bytes.saturating_add(self.others.bytes),
        }
    }
}

impl PodSampler {
    pub(super) fn stand_in(&self) -> Option<LoneContainer> {
        self.lone.filter(|_| self.has_stand_in)
    }

    /// `None` unless that has given the parent's CPU time.
    pub(super) fn read_lone_container(&mut self, cx: &mut Context) -> Option<()> {
        let is_calm = !self.is_wanted() && self.parent.checked_at >= self.at_risk_until;
        let lone = (self.lone.as_mut()).filter(|lone| is_calm && lone.stands_for_pod(cx.tick))?;
        let member = self.members.iter_mut().find(|it| it.id() == lone.id)?;
        member.read_cpu(cx);
        let usec = lone.pod_usage(member.usage()?).usec;
        // A period spans two ticks, so half of a quota that runs out is used in one of them.
        let is_near_quota = usec.saturating_sub(self.parent.cpu_usec()) >= self.quota_usec / 5 * 2;
        if is_near_quota || member.was_throttled() || member.latest.is_gone {
            lone.note_near_quota(cx.tick);
            return None;
        }
        self.parent.take_cpu(usec, member.checked_at);
        self.is_at_rest = false;
        Some(())
    }

    pub(super) fn read_parents_memory(&mut self, cx: &mut Context) {
        let bytes = self.stand_in().and_then(|lone| {
            let member = self.members.iter_mut().find(|it| it.id() == lone.id)?;
            member.latest.read(File::MemoryCurrent, cx);
            Some(lone.pod_usage(member.usage()?).bytes)
        });
        match bytes {
            Some(bytes) => self.parent.latest.set(Field::MemoryCurrent, Some(bytes)),
            None => self.parent.latest.read(File::MemoryCurrent, cx),
        }
    }

    /// Follows a sample in which the parent was read for itself.
    pub(super) fn compare_lone_container(&mut self, cx: &Context) {
        let id = cx.recorder.lock().lone_container(self.parent.id());
        self.lone.take_if(|lone| Some(lone.id) != id);
        let is_read = |it: &&CgroupSampler| Some(it.id()) == id && it.reported_in_tick == cx.tick;
        let own = self
            .members
            .iter()
            .find(is_read)
            .and_then(CgroupSampler::usage);
        let Some(((id, own), all)) = id.zip(own).zip(self.parent.usage()) else {
            return;
        };
        if let Some(others) = all.beyond(own) {
            let notable_usec = self.burst_usec(cx);
            self.lone
                .get_or_insert(LoneContainer::new(id, others, cx.tick))
                .compare(others, notable_usec, cx.tick);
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
