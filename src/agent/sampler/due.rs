//! Which of the slower reads are due in a tick.

use super::Context;
use crate::model::CgroupId;

/// How many detail passes (about seconds) lie between the slower reads.
const REVIEW_EVERY: u64 = 8;
const IDLE_MEMORY_EVERY: u64 = 60;
const EVERYTHING_EVERY: u64 = 300;
const UNWATCHED_SETTINGS_EVERY: u64 = 2;

#[derive(Clone, Copy, Debug, Default)]
pub struct Due {
    /// About once a second.
    pub detail: bool,
    /// The details of a cgroup that is active, however calm.
    pub review: bool,
    pub extras: bool,
    /// Page cache ages, and so leaves the working set, with no change in usage.
    pub idle_memory: bool,
    pub settings: bool,
    /// In each tick soon after an OOM event: who survives, and whether there are more kills.
    pub survivors: bool,
    /// The safety net behind inotify and the shortcuts.
    pub everything: bool,
}

impl Due {
    pub fn is_only_detail(self) -> bool {
        self.detail && !(self.review || self.idle_memory || self.settings || self.everything)
    }

    /// Families take their turns in different ticks, so that every tick costs about the same.
    pub fn now(parent: CgroupId, is_watched: impl FnOnce() -> bool, cx: &Context) -> Self {
        let offset = parent.wrapping_mul(0x9e37_79b9) % 6007;
        let [before, pass] =
            [cx.beats.start, cx.beats.end].map(|beat| (beat + offset) / cx.beats_per_detail);
        if pass == before {
            return Self::default();
        }
        let (is_due, is_watched) = (|every| pass / every != before / every, is_watched());
        Self {
            detail: true,
            review: is_due(REVIEW_EVERY),
            extras: is_due(cx.extras_every),
            idle_memory: is_due(IDLE_MEMORY_EVERY),
            settings: !is_watched && is_due(UNWATCHED_SETTINGS_EVERY),
            survivors: false,
            // A copied tree that nothing watches can change without using any CPU.
            everything: is_due(EVERYTHING_EVERY) || !(is_watched || cx.files.mount.is_kernel),
        }
    }
}
