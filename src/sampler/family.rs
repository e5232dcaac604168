//! A pod and its containers, or a cgroup on its own: reading no more of them than it takes.
//!
//! A pod's `cpu.stat` includes its containers, and memory does not grow without CPU time. So one
//! read of an idle pod proves that nothing happened in it, and in a busy pod the containers need
//! only be read until they account for its CPU time.

use super::Context;
use super::probe::{Due, Probe, QUIET_USEC};
use crate::model::{CgroupId, Level, Millis};

/// After an OOM event everything is read on every tick for this long, to see who survives.
const ALERT_MS: Millis = 2500;

/// How many detail passes (about seconds) lie between the slower reads.
const IDLE_MEMORY_EVERY: u64 = 60;
const EVERYTHING_EVERY: u64 = 300;
const UNWATCHED_SETTINGS_EVERY: u64 = 2;

#[derive(Debug)]
pub struct Family {
    pub head: Probe,
    pub members: Vec<Probe>,
    /// kubepods, its tiers, slices and the root need no more than one sample a second.
    pub is_overview: bool,
    /// CPU time of the head that no member is known to have used.
    unexplained_usec: i64,
    /// A member is waiting for a read, whatever the head's CPU time says.
    has_touched_member: bool,
    alert_until: Millis,
}

impl Family {
    pub fn new(head: Probe, level: Level) -> Self {
        Self {
            head,
            members: Vec::new(),
            is_overview: !level.is_workload(),
            unexplained_usec: 0,
            has_touched_member: false,
            alert_until: 0,
        }
    }

    pub fn probes(&mut self) -> impl Iterator<Item = &mut Probe> {
        self.members.iter_mut().chain([&mut self.head])
    }

    /// The caller may mark the probe as touched.
    pub fn probe(&mut self, id: CgroupId) -> Option<&mut Probe> {
        self.has_touched_member |= id != self.head.id;
        self.probes().find(|probe| probe.id == id)
    }

    pub fn touch_all(&mut self) {
        self.has_touched_member = true;
        self.probes().for_each(|probe| probe.is_touched = true);
    }

    /// Families take their slower reads in different ticks, so that every tick costs about the same.
    fn due(&self, cx: &Context) -> Due {
        let turn = cx.tick + self.head.id.wrapping_mul(0x9e37_79b9) % 6007;
        if !turn.is_multiple_of(cx.ticks_per_detail) {
            return Due::default();
        }
        let pass = turn / cx.ticks_per_detail;
        let is_watched = self.head.is_watched && self.members.iter().all(|member| member.is_watched);
        Due {
            detail: true,
            extras: pass.is_multiple_of(cx.extras_every),
            idle_memory: pass.is_multiple_of(IDLE_MEMORY_EVERY),
            settings: !is_watched && pass.is_multiple_of(UNWATCHED_SETTINGS_EVERY),
            // A copied tree that nothing watches can change without using any CPU.
            everything: pass.is_multiple_of(EVERYTHING_EVERY) || !(is_watched || cx.files.mount.is_kernel),
        }
    }

    /// Returns whether anything beyond the head's `cpu.stat` was read.
    pub fn tick(&mut self, cx: &mut Context) -> bool {
        let due = self.due(cx);
        if self.head.checked_at < self.alert_until {
            self.touch_all();
        }
        let is_wanted = due.detail || self.head.is_touched || self.has_touched_member;
        if self.is_overview && !is_wanted {
            return false;
        }
        let idle_until = self.head.checked_at;
        self.head.read_cpu(0, cx);
        if !(is_wanted || self.head.has_moved() || self.head.is_gone) {
            return false;
        }

        self.has_touched_member = false;
        self.unexplained_usec = self.unexplained_usec.saturating_add_unsigned(self.head.unreported_usec());
        let memory_changed = self.head.read_rest(due, 0, cx);
        self.head.report(true, cx);

        let is_all_due = due.everything
            || due.settings
            || due.idle_memory
            || (due.detail && (memory_changed || self.head.is_warm()));
        let now = self.head.checked_at;
        self.read_members(due, idle_until, cx, |probe| {
            is_all_due || probe.is_touched || probe.was_busy_lately(now)
        });
        if is_all_due || self.unexplained_usec >= QUIET_USEC as i64 {
            self.read_members(due, idle_until, cx, |_| true);
            self.unexplained_usec = 0;
        }
        // Members are read a moment after the head, so they can be a little ahead of it.
        self.unexplained_usec = self.unexplained_usec.max(-(QUIET_USEC as i64));
        true
    }

    fn read_members(
        &mut self,
        due: Due,
        idle_until: Millis,
        cx: &mut Context,
        wanted: impl Fn(&Probe) -> bool,
    ) {
        for member in &mut self.members {
            if member.visited_in_tick != cx.tick && wanted(member) {
                member.visited_in_tick = cx.tick;
                member.read_cpu(idle_until, cx);
                self.unexplained_usec =
                    self.unexplained_usec.saturating_sub_unsigned(member.unreported_usec());
                member.read_rest(due, self.head.throttling(), cx);
                member.report(true, cx);
            }
        }
    }

    /// If any of them has news of an OOM event, gathers the evidence before the victim's cgroup goes.
    pub fn follow_up_oom(&mut self, cx: &mut Context) -> bool {
        if !self.probes().fold(false, |any, probe| probe.take_oom_news() | any) {
            return false;
        }
        if !self.is_overview {
            self.alert_until = cx.health.clock.now() + ALERT_MS;
        }
        for probe in self.probes() {
            probe.read_events(true, cx);
            probe.read_memory(true, true, cx);
            probe.take_oom_news();
            probe.report(false, cx);
        }
        true
    }
}
