//! A pod and its containers, or a cgroup on its own: reading no more of them than it takes.
//!
//! A pod's counters include its containers, and memory does not grow without CPU time. So one read
//! of a quiet pod proves that little happened in it, and in a busy pod the containers need only be
//! read until they account for its CPU time and memory.

mod lone_container;

use super::Context;
use super::cgroup_sampler::{CgroupSampler, JUMP_BYTES, Watch};
use super::due::Due;
use super::risk::RISK_MS;
use super::unreported_cpu::UnreportedCpu;
use crate::agent::cgroup::files::File;
use crate::model::{CgroupId, Field, Level, Millis};
use lone_container::LoneContainer;

/// After an OOM event every member is read in every tick for this long, to see who survives.
const ALERT_MS: Millis = 2500;
/// A pod that has used no CPU for this long is left to the kubepods counter.
const ASLEEP_MS: Millis = 1000;
/// A container that has had a burst this lately is the first to be asked about its pod's next.
const LIKELY_BUSY_MS: Millis = 2000;
/// Enough CPU time to have taken a few megabytes.
const MEMORY_CHECK_USEC: u64 = 1000;

#[derive(Debug)]
pub struct PodSampler {
    /// Boxed, so that a tick passes over the pods at rest in a few pages of memory.
    parent: Box<CgroupSampler>,
    /// Nothing has happened to it since it was last found asleep.
    is_at_rest: bool,
    /// The tick that last learnt the parent's CPU time, and that time.
    pub read_in_tick: u64,
    pub cpu_usec: u64,
    members: Vec<CgroupSampler>,
    lone: Option<LoneContainer>,
    /// The lone container was read in the parent's place, when the parent was last to be read.
    has_stand_in: bool,
    /// kubepods, its tiers, slices and the root need no more than one sample a second.
    pub is_overview: bool,
    /// Its CPU time is part of what the kubepods counter sees.
    pub is_under_kubepods: bool,
    /// The lowest among the parent and the members.
    quota_usec: u64,
    due: Due,
    /// For the parent's unreported CPU time.
    unreported: UnreportedCpu,
    /// What the parent has used and no member is known to have.
    unexplained_usec: i64,
    unexplained_bytes: i64,
    cpu_usec_at_memory_check: u64,
    /// Either calls for a sample, whatever the parent's counters say.
    has_touched_member: bool,
    has_busy_member: bool,
    alert_until: Millis,
    /// Until then it is read in every tick, however short the CPU budget, and in detail every second.
    at_risk_until: Millis,
}

impl PodSampler {
    pub fn new(parent: CgroupSampler, level: Level, is_under_kubepods: bool) -> Self {
        Self {
            parent: Box::new(parent),
            is_at_rest: false,
            read_in_tick: 0,
            cpu_usec: 0,
            members: Vec::new(),
            lone: None,
            has_stand_in: false,
            is_overview: !level.is_workload(),
            is_under_kubepods,
            quota_usec: 0,
            due: Due::default(),
            unreported: UnreportedCpu::default(),
            unexplained_usec: 0,
            unexplained_bytes: 0,
            cpu_usec_at_memory_check: 0,
            has_touched_member: false,
            has_busy_member: false,
            alert_until: 0,
            at_risk_until: 0,
        }
    }

    pub fn parent(&mut self) -> &mut CgroupSampler {
        self.is_at_rest = false;
        &mut self.parent
    }

    pub fn add_member(&mut self, member: CgroupSampler) {
        self.members.reserve_exact(1);
        self.members.push(member);
        self.lone = None;
        (self.has_touched_member, self.is_at_rest) = (true, false);
    }

    pub fn remove_member(&mut self, id: CgroupId) {
        self.members.retain(|member| member.id() != id);
        self.lone = None;
    }

    pub fn cgroups(&mut self) -> impl Iterator<Item = &mut CgroupSampler> {
        self.is_at_rest = false;
        self.members.iter_mut().chain([&mut *self.parent])
    }

    /// The caller may mark the cgroup as touched.
    pub fn cgroup(&mut self, id: CgroupId) -> Option<&mut CgroupSampler> {
        self.has_touched_member |= id != self.parent.id();
        self.cgroups().find(|cgroup| cgroup.id() == id)
    }

    pub fn touch_all(&mut self) {
        self.has_touched_member = true;
        self.cgroups().for_each(|cgroup| cgroup.is_touched = true);
    }

    fn is_wanted(&self) -> bool {
        let may_be_throttled = self.has_busy_member && self.parent.checked_at < self.at_risk_until;
        let is_touched = self.parent.is_touched || self.has_touched_member;
        self.due.detail || self.due.survivors || is_touched || may_be_throttled
    }

    /// Begins a tick, and returns whether the parent is to be read whatever the kubepods counter says.
    pub fn plan(&mut self, id: CgroupId, now: Millis, cx: &mut Context) -> bool {
        let is_watched =
            || self.parent.is_watched && self.members.iter().all(|member| member.is_watched);
        self.due = Due::now(id, is_watched, cx);
        if self.is_at_rest && self.due.is_only_detail() && self.is_cold(cx) {
            self.due = Due::default();
        }
        if self.is_at_rest && !self.due.detail {
            return false;
        }
        self.due.survivors = self.parent.checked_at < self.alert_until;
        let is_asleep =
            self.is_under_kubepods && self.parent.active_at.is_none_or(|at| now >= at + ASLEEP_MS);
        self.is_at_rest = !self.is_wanted() && (self.is_overview || is_asleep);
        !self.is_at_rest
    }

    /// The kubepods counter would tell of its CPU time, but reclaim takes memory without any.
    fn is_cold(&mut self, cx: &mut Context) -> bool {
        let is_warm = self.parent.is_warm || self.members.iter().any(|member| member.is_warm);
        if is_warm || !self.is_under_kubepods {
            return false;
        }
        self.parent.latest.read(File::MemoryCurrent, cx);
        self.parent.unreported_bytes() == 0 && !self.parent.latest.is_gone
    }

    /// Begins a tick that calm pods sit out, unless their memory jumps.
    pub fn read_parent_if_urgent(&mut self, now: Millis, cx: &mut Context) {
        if now < self.at_risk_until || self.has_memory_jumped(cx) {
            self.due = Due {
                survivors: self.parent.checked_at < self.alert_until,
                ..Due::default()
            };
            self.read_parent_after(None, cx);
        }
    }

    /// `memory.current` costs a fraction of `cpu.stat`, since it adds up nothing over the CPUs.
    fn has_memory_jumped(&mut self, cx: &mut Context) -> bool {
        if self.is_overview || !cx.pace.watches_calm_memory() {
            return false;
        }
        self.parent.latest.read(File::MemoryCurrent, cx);
        self.parent.unreported_bytes().unsigned_abs() >= JUMP_BYTES
    }

    /// `asleep` is what the kubepods counter knew after the last tick.
    pub fn read_parent(&mut self, asleep: UnreportedCpu, cx: &mut Context) {
        let has_slept = self.is_under_kubepods && self.read_in_tick < cx.last_full_tick;
        self.read_parent_after(has_slept.then_some(asleep), cx);
    }

    fn read_parent_after(&mut self, asleep: Option<UnreportedCpu>, cx: &mut Context) {
        self.unreported = UnreportedCpu {
            since: self.parent.checked_at,
            earlier_usec: self.parent.unreported_usec(),
        };
        if let Some(asleep) = asleep {
            self.unreported.since = asleep.since;
            self.unreported.earlier_usec = self
                .unreported
                .earlier_usec
                .saturating_add(asleep.earlier_usec);
        }
        self.has_stand_in = self.read_lone_container(cx).is_some();
        if !self.has_stand_in {
            self.parent().read_cpu(cx);
        }
        (self.read_in_tick, self.cpu_usec) = (cx.tick, self.parent.cpu_usec());
    }

    /// Follows [`Self::read_parent`]. Returns whether it found reason for a sample.
    pub fn sample_if_active(&mut self, cx: &mut Context) -> bool {
        let is_worth_it = self.is_wanted()
            || (self.has_busy_member && self.parent.unreported_usec() > 0)
            || self.parent.unreported_usec() >= self.burst_usec(cx)
            || self.parent.was_throttled()
            || self.parent.latest.is_gone
            // Without `cpu.stat` nothing can be ruled out.
            || self.parent.latest.reading().get(Field::UsageUsec).is_none();
        let has_run = self
            .parent
            .cpu_usec()
            .saturating_sub(self.cpu_usec_at_memory_check)
            >= MEMORY_CHECK_USEC;
        if !(is_worth_it || has_run) {
            return false;
        }
        self.cpu_usec_at_memory_check = self.parent.cpu_usec();
        self.read_parents_memory(cx);
        if !is_worth_it && self.parent.unreported_bytes().unsigned_abs() < JUMP_BYTES {
            return false;
        }
        self.sample(cx);
        true
    }

    fn sample(&mut self, cx: &mut Context) {
        let (due, memory_change) = (self.due, self.parent.unreported_bytes());
        let has_touched_member = std::mem::take(&mut self.has_touched_member);
        let has_new_limits =
            self.parent.is_touched || has_touched_member || due.settings || due.everything;
        let is_all_due = due.everything || due.settings || due.idle_memory || due.survivors;
        let is_detail_due =
            due.detail && (memory_change != 0 || self.cgroups().any(|cgroup| cgroup.is_warm));
        let lone = self.lone.filter(|lone| lone.stands_for_pod(cx.tick));
        let earlier_usec = self
            .unreported
            .earlier_usec
            .saturating_add(self.unexplained_usec.max(0) as u64);
        let unreported = UnreportedCpu {
            earlier_usec,
            ..self.unreported
        };
        self.unexplained_usec = self
            .unexplained_usec
            .saturating_add_unsigned(self.parent.unreported_usec());
        self.unexplained_bytes = self.unexplained_bytes.saturating_add(memory_change);
        let (watch, burst_usec) = (self.watch(cx), self.burst_usec(cx));
        self.parent.read_rest(due, watch, None, cx);
        self.parent.report(self.unreported, burst_usec, watch, cx);

        let has_had_burst = self.unexplained_usec >= burst_usec as i64;
        let stand_in = self.stand_in().map(|lone| lone.id);
        let lately = Some(self.parent.checked_at.saturating_sub(LIKELY_BUSY_MS));
        self.read_members(unreported, cx, |member| {
            is_all_due
                || (is_detail_due && lone.is_none_or(|lone| lone.id == member.id()))
                || member.is_touched
                || member.is_busy
                || (has_had_burst && stand_in == Some(member.id()))
                || (has_had_burst && member.busy_at >= lately)
        });
        let is_unexplained = self.unexplained_usec >= burst_usec as i64
            || self.unexplained_bytes.unsigned_abs() >= JUMP_BYTES;
        if is_unexplained {
            self.read_members(unreported, cx, |_| true);
        }
        if is_unexplained || is_all_due || is_detail_due {
            (self.unexplained_usec, self.unexplained_bytes) = (0, 0);
        }
        if is_detail_due {
            self.compare_lone_container(cx);
        }
        // Members are read a moment after the parent, so they can be a little ahead of it.
        self.unexplained_usec = self.unexplained_usec.max(-(burst_usec as i64));
        if !self.is_overview && self.cgroups().any(|cgroup| cgroup.shows_risk) {
            self.at_risk_until = self.parent.checked_at + RISK_MS;
        }
        // Throttling is counted when the period ends, which can be after the work does.
        self.has_busy_member = self.members.iter().any(|member| member.is_busy);
        if has_new_limits {
            self.quota_usec = self
                .cgroups()
                .filter_map(|cgroup| cgroup.latest.reading().get(Field::CpuQuotaUsec))
                .fold(u64::MAX, u64::min);
        }
    }

    /// This much CPU time is looked into at once. Whatever could meet its quota is read in every tick in which it runs.
    fn burst_usec(&self, cx: &Context) -> u64 {
        (self.quota_usec / 2).min(cx.burst_usec).max(1)
    }

    fn watch(&self, cx: &Context) -> Watch {
        let is_at_risk = self.parent.checked_at < self.at_risk_until;
        Watch {
            is_close: is_at_risk || self.is_overview,
            slowed_interval: cx.pace.slowed_interval(is_at_risk),
        }
    }

    fn read_members(
        &mut self,
        unreported: UnreportedCpu,
        cx: &mut Context,
        is_wanted: impl Fn(&CgroupSampler) -> bool,
    ) {
        let (watch, burst_usec) = (self.watch(cx), self.burst_usec(cx));
        let stand_in = self.stand_in().map(|lone| lone.id);
        for member in &mut self.members {
            if member.reported_in_tick != cx.tick && is_wanted(member) {
                if stand_in != Some(member.id()) {
                    member.read_cpu(cx);
                    member.latest.read(File::MemoryCurrent, cx);
                }
                self.unexplained_usec = self
                    .unexplained_usec
                    .saturating_sub_unsigned(member.unreported_usec());
                self.unexplained_bytes = self
                    .unexplained_bytes
                    .saturating_sub(member.unreported_bytes());
                member.read_rest(self.due, watch, Some(&self.parent), cx);
                member.report(unreported, burst_usec, watch, cx);
            }
        }
    }

    /// If any of them has news of an OOM event, gathers the evidence before the victim's cgroup goes.
    pub fn follow_up_oom(&mut self, cx: &mut Context) -> bool {
        if !self
            .cgroups()
            .fold(false, |any, cgroup| cgroup.take_oom_news() | any)
        {
            return false;
        }
        if !self.is_overview {
            let now = cx.health.clock.now();
            (self.alert_until, self.at_risk_until) = (now + ALERT_MS, now + RISK_MS);
        }
        for cgroup in self.cgroups() {
            cgroup.read_events(true, cx);
            cgroup.latest.read(File::MemoryCurrent, cx);
            cgroup.read_memory_stat(cx);
            cgroup.take_oom_news();
            cgroup.latest.report(cx.health.clock.now(), 0, cx);
        }
        true
    }
}
