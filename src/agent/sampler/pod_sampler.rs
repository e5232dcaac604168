//! A pod and its containers, or a cgroup on its own: reading no more of them than it takes.
//!
//! A pod's counters include its containers, and memory does not grow without CPU time. So one read
//! of a quiet pod proves that little happened in it, and in a busy pod the containers need only be
//! read until they account for its CPU time and memory.

use super::Context;
use super::cgroup_sampler::{JUMP_BYTES, Probe};
use super::due::Due;
use super::unreported_cpu::Onset;
use crate::agent::cgroup::files::File;
use crate::model::{CgroupId, Field, Level, Millis};

/// After an OOM event everything is read on every tick for this long, to see who survives.
const ALERT_MS: Millis = 2500;
/// A pod that has used no CPU for this long is left to the sentry.
const ASLEEP_MS: Millis = 1000;
/// Enough CPU time to have taken a few megabytes.
const MEMORY_CHECK_USEC: u64 = 1000;

#[derive(Debug)]
pub struct Family {
    /// Boxed, so that a tick passes over the families at rest in a few pages of memory.
    head: Box<Probe>,
    /// Nothing has happened to it since it was last found asleep.
    is_at_rest: bool,
    /// The tick that last read the head's `cpu.stat`, and the CPU time that it held.
    pub read_in_tick: u64,
    pub cpu_usec: u64,
    members: Vec<Probe>,
    /// kubepods, its tiers, slices and the root need no more than one sample a second.
    pub is_overview: bool,
    /// Its CPU time is part of what the sentry sees.
    pub is_guarded: bool,
    /// This much CPU time is looked into at once.
    burst_usec: u64,
    due: Due,
    /// For the head's unreported CPU time.
    onset: Onset,
    /// What the head has used and no member is known to have.
    unexplained_usec: i64,
    unexplained_bytes: i64,
    cpu_usec_at_memory_check: u64,
    /// Either calls for a sample, whatever the head's counters say.
    has_touched_member: bool,
    has_busy_member: bool,
    alert_until: Millis,
}

impl Family {
    pub fn new(head: Probe, level: Level, is_guarded: bool) -> Self {
        Self {
            head: Box::new(head),
            is_at_rest: false,
            read_in_tick: 0,
            cpu_usec: 0,
            members: Vec::new(),
            is_overview: !level.is_workload(),
            is_guarded,
            burst_usec: 0,
            due: Due::default(),
            onset: Onset::default(),
            unexplained_usec: 0,
            unexplained_bytes: 0,
            cpu_usec_at_memory_check: 0,
            has_touched_member: false,
            has_busy_member: false,
            alert_until: 0,
        }
    }

    pub fn head(&mut self) -> &mut Probe {
        self.is_at_rest = false;
        &mut self.head
    }

    pub fn add_member(&mut self, member: Probe) {
        self.members.reserve_exact(1);
        self.members.push(member);
        (self.has_touched_member, self.is_at_rest) = (true, false);
    }

    pub fn remove_member(&mut self, id: CgroupId) {
        self.members.retain(|member| member.id() != id);
    }

    pub fn probes(&mut self) -> impl Iterator<Item = &mut Probe> {
        self.is_at_rest = false;
        self.members.iter_mut().chain([&mut *self.head])
    }

    /// The caller may mark the probe as touched.
    pub fn probe(&mut self, id: CgroupId) -> Option<&mut Probe> {
        self.has_touched_member |= id != self.head.id();
        self.probes().find(|probe| probe.id() == id)
    }

    pub fn touch_all(&mut self) {
        self.has_touched_member = true;
        self.probes().for_each(|probe| probe.is_touched = true);
    }

    fn is_wanted(&self) -> bool {
        self.due.detail || self.head.is_touched || self.has_touched_member || self.has_busy_member
    }

    /// Begins a tick, and returns whether the head is to be read whatever the sentry says.
    pub fn plan(&mut self, id: CgroupId, now: Millis, cx: &Context) -> bool {
        let is_watched =
            || self.head.is_watched && self.members.iter().all(|member| member.is_watched);
        self.due = Due::now(id, is_watched, cx);
        if self.is_at_rest && !self.due.detail {
            return false;
        }
        if self.head.checked_at < self.alert_until {
            self.touch_all();
        }
        let is_asleep =
            self.is_guarded && self.head.active_at.is_none_or(|at| now >= at + ASLEEP_MS);
        self.is_at_rest = !self.is_wanted() && (self.is_overview || is_asleep);
        !self.is_at_rest
    }

    /// `asleep` is what the sentry knew after the last tick.
    pub fn read_head(&mut self, asleep: Onset, cx: &mut Context) {
        self.onset = Onset {
            since: self.head.checked_at,
            earlier_usec: self.head.unreported_usec(),
        };
        if self.is_guarded && self.read_in_tick + 1 < cx.tick {
            self.onset.since = asleep.since;
            self.onset.earlier_usec = self.onset.earlier_usec.saturating_add(asleep.earlier_usec);
        }
        self.head().read_cpu(cx);
        (self.read_in_tick, self.cpu_usec) = (cx.tick, self.head.cpu_usec());
    }

    /// Follows [`Self::read_head`]. Returns whether it found reason for a sample.
    pub fn look_closer(&mut self, cx: &mut Context) -> bool {
        let is_worth_it = self.is_wanted()
            || self.head.unreported_usec() >= self.burst_usec
            || self.head.was_throttled()
            || self.head.gauge.is_gone
            // Without `cpu.stat` nothing can be ruled out.
            || self.head.gauge.reading().get(Field::UsageUsec).is_none();
        let has_run = self
            .head
            .cpu_usec()
            .saturating_sub(self.cpu_usec_at_memory_check)
            >= MEMORY_CHECK_USEC;
        if !(is_worth_it || has_run) {
            return false;
        }
        self.cpu_usec_at_memory_check = self.head.cpu_usec();
        self.head.gauge.read(File::MemoryCurrent, cx);
        if !is_worth_it && self.head.unreported_bytes().unsigned_abs() < JUMP_BYTES {
            return false;
        }
        self.sample(cx);
        true
    }

    fn sample(&mut self, cx: &mut Context) {
        let (due, memory_change) = (self.due, self.head.unreported_bytes());
        let has_touched_member = std::mem::take(&mut self.has_touched_member);
        let has_new_limits =
            self.head.is_touched || has_touched_member || due.settings || due.everything;
        let is_all_due = due.everything
            || due.settings
            || due.idle_memory
            || (due.detail && (memory_change != 0 || self.probes().any(|probe| probe.is_warm)));
        let earlier_usec = self
            .onset
            .earlier_usec
            .saturating_add(self.unexplained_usec.max(0) as u64);
        let onset = Onset {
            earlier_usec,
            ..self.onset
        };
        self.unexplained_usec = self
            .unexplained_usec
            .saturating_add_unsigned(self.head.unreported_usec());
        self.unexplained_bytes = self.unexplained_bytes.saturating_add(memory_change);
        self.head.read_rest(due, None, cx);
        self.head.report(self.onset, self.burst_usec, cx);

        self.read_members(onset, cx, |member| {
            is_all_due || member.is_touched || member.is_busy
        });
        if is_all_due
            || self.unexplained_usec >= self.burst_usec as i64
            || self.unexplained_bytes.unsigned_abs() >= JUMP_BYTES
        {
            self.read_members(onset, cx, |_| true);
            (self.unexplained_usec, self.unexplained_bytes) = (0, 0);
        }
        // Members are read a moment after the head, so they can be a little ahead of it.
        self.unexplained_usec = self.unexplained_usec.max(-(self.burst_usec as i64));
        // Throttling is counted when the period ends, which can be after the work does.
        self.has_busy_member = self.members.iter().any(|member| member.is_busy);
        if has_new_limits {
            // Whatever could meet its quota is read in every tick in which it runs.
            let quotas = self
                .probes()
                .filter_map(|probe| probe.gauge.reading().get(Field::CpuQuotaUsec));
            self.burst_usec = quotas
                .map(|quota| quota / 2)
                .fold(cx.burst_usec, u64::min)
                .max(1);
        }
    }

    fn read_members(&mut self, onset: Onset, cx: &mut Context, is_wanted: impl Fn(&Probe) -> bool) {
        for member in &mut self.members {
            if member.checked_in_tick != cx.tick && is_wanted(member) {
                member.read_cpu(cx);
                member.gauge.read(File::MemoryCurrent, cx);
                self.unexplained_usec = self
                    .unexplained_usec
                    .saturating_sub_unsigned(member.unreported_usec());
                self.unexplained_bytes = self
                    .unexplained_bytes
                    .saturating_sub(member.unreported_bytes());
                member.read_rest(self.due, Some(&self.head), cx);
                member.report(onset, self.burst_usec, cx);
            }
        }
    }

    /// If any of them has news of an OOM event, gathers the evidence before the victim's cgroup goes.
    pub fn follow_up_oom(&mut self, cx: &mut Context) -> bool {
        if !self
            .probes()
            .fold(false, |any, probe| probe.take_oom_news() | any)
        {
            return false;
        }
        if !self.is_overview {
            self.alert_until = cx.health.clock.now() + ALERT_MS;
        }
        for probe in self.probes() {
            probe.read_events(true, cx);
            probe.gauge.read(File::MemoryCurrent, cx);
            probe.read_memory_stat(cx);
            probe.take_oom_news();
            probe.gauge.report(cx.health.clock.now(), 0, cx);
        }
        true
    }
}
