//! One cgroup: which of its files are worth reading now.

use super::Context;
use super::due::Due;
use super::latest_reading::LatestReading;
use super::risk::{RISK_MS, is_near_cpu_limit, is_near_memory_limit, is_near_pids_limit};
use super::unreported_cpu::UnreportedCpu;
use crate::agent::cgroup::files::File;
use crate::model::{CgroupId, CgroupInfo, Field, Level, Millis};

/// A change of this much memory is looked into at once.
pub const JUMP_BYTES: u64 = 1 << 20;
/// This much CPU time or stall, 1% of a second, earns a detail pass its costly reads.
const NOTABLE_USEC: u64 = 10_000;
/// `memory.stat` can lag by the kernel's 2 s flush, so it is read once more this long after activity.
const COOLING_MS: Millis = 2500;
/// A pressure file that has risen by this much between two reads is then read every second.
const STALLING_USEC: u64 = 50_000;

/// The first field of each of [`File::PRESSURE`].
const STALLS: [Field; 3] = [Field::CpuSomeUsec, Field::MemorySomeUsec, Field::IoSomeUsec];

/// How a pod and its containers are being followed.
#[derive(Clone, Copy, Debug)]
pub struct Watch {
    /// Its details are read every second, and not only at a review.
    pub is_close: bool,
    /// The time between its samples, if the CPU budget has made that longer.
    pub slowed_interval: Option<Millis>,
}

/// CPU time and `memory.current`.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub usec: u64,
    pub bytes: u64,
}

impl Usage {
    /// None if `part`, which is read a moment later, had got ahead by then.
    pub fn beyond(self, part: Self) -> Option<Self> {
        Some(Self {
            usec: self.usec.checked_sub(part.usec)?,
            bytes: self.bytes.checked_sub(part.bytes)?,
        })
    }
}

#[derive(Debug)]
pub struct CgroupSampler {
    pub latest: LatestReading,
    pub is_watched: bool,
    /// A file was written, so the next tick reads everything.
    pub is_touched: bool,
    /// It has run since its details were last known to be final.
    pub is_warm: bool,
    /// Its last sample was a burst, or was throttled.
    pub is_busy: bool,
    pub busy_at: Option<Millis>,
    /// In its last sample it was held by a quota, or near a limit.
    pub shows_risk: bool,
    /// When its CPU time was last brought up to date.
    pub checked_at: Millis,
    pub reported_in_tick: u64,
    pub active_at: Option<Millis>,
    has_oom_news: bool,
    level: Level,
    reported: Reported,
    /// Own and pod throttling when `cpu.stat.local` was last read.
    throttling_at_local: u64,
    memory_at_stat: Option<u64>,
    cpu_usec_at_stat: u64,
    /// The pod's stalls when each pressure file was last read.
    pod_stalls_at_read: [u64; 3],
    stalling_until: [Millis; 3],
}

/// As of the last report that followed a read of `cpu.stat`.
#[derive(Debug, Default)]
struct Reported {
    at: Millis,
    cpu_usec: u64,
    throttling: u64,
    held_usec: u64,
    memory_bytes: u64,
}

impl CgroupSampler {
    pub fn new(info: &CgroupInfo, inode: u64, is_watched: bool) -> Self {
        Self {
            latest: LatestReading::new(info, inode),
            is_watched,
            is_touched: true,
            is_warm: false,
            is_busy: false,
            busy_at: None,
            shows_risk: false,
            checked_at: 0,
            reported_in_tick: 0,
            active_at: None,
            has_oom_news: false,
            level: info.level,
            reported: Reported::default(),
            throttling_at_local: 0,
            memory_at_stat: None,
            cpu_usec_at_stat: 0,
            pod_stalls_at_read: [0; 3],
            stalling_until: [0; 3],
        }
    }

    pub fn id(&self) -> CgroupId {
        self.latest.id
    }

    pub fn set_runtime_child(&mut self, is_present: bool) {
        self.latest.has_runtime_child = is_present;
        self.reopen();
    }

    pub fn reopen(&mut self) {
        self.latest.reader.close_files();
        self.is_touched = true;
    }

    pub fn cpu_usec(&self) -> u64 {
        self.latest.value(Field::UsageUsec)
    }

    pub fn usage(&self) -> Option<Usage> {
        Some(Usage {
            usec: self.latest.reading().get(Field::UsageUsec)?,
            bytes: self.latest.reading().get(Field::MemoryCurrent)?,
        })
    }

    pub fn unreported_usec(&self) -> u64 {
        self.cpu_usec().saturating_sub(self.reported.cpu_usec)
    }

    pub fn unreported_bytes(&self) -> i64 {
        self.latest
            .value(Field::MemoryCurrent)
            .wrapping_sub(self.reported.memory_bytes) as i64
    }

    /// Changes whenever its own quota has held it.
    fn throttling(&self) -> u64 {
        self.latest
            .value(Field::NrThrottled)
            .wrapping_add(self.latest.value(Field::ThrottledUsec))
    }

    pub fn was_throttled(&self) -> bool {
        self.throttling() != self.reported.throttling
    }

    /// Whether `oom` or `oom_kill` rose since this was last asked.
    pub fn take_oom_news(&mut self) -> bool {
        std::mem::take(&mut self.has_oom_news)
    }

    pub fn read_cpu(&mut self, cx: &mut Context) {
        // The clock comes first: a thread is most often preempted as it leaves a system call.
        self.checked_at = cx.health.clock.now();
        let before = self.latest.reading().get(Field::UsageUsec);
        if self.is_touched {
            self.latest.reader.retry_missing();
        }
        self.latest.read(File::CpuStat, cx);
        self.note_activity_since(before);
    }

    /// In place of [`Self::read_cpu`].
    pub fn take_cpu(&mut self, usec: u64, at: Millis) {
        let before = self.latest.reading().get(Field::UsageUsec);
        self.checked_at = at;
        self.latest
            .set(Field::UsageUsec, Some(usec.max(self.cpu_usec())));
        self.note_activity_since(before);
    }

    fn note_activity_since(&mut self, before: Option<u64>) {
        if before.is_some_and(|before| before != self.cpu_usec()) {
            (self.active_at, self.is_warm) = (Some(self.checked_at), true);
        }
    }

    /// Follows the reads of `cpu.stat` and `memory.current`. A container gets its pod, already read.
    pub fn read_rest(
        &mut self,
        due: Due,
        watch: Watch,
        pod: Option<&CgroupSampler>,
        cx: &mut Context,
    ) {
        let everything = std::mem::take(&mut self.is_touched) || due.everything;
        let idle_for = self
            .active_at
            .map_or(Millis::MAX, |at| self.checked_at - at);
        let detail = everything || (due.detail && self.is_warm);
        // A sidecar that barely wakes has nothing to review, and its pod's review shows any stall.
        let is_reviewed = due.review && (pod.is_none() || self.has_run_since_memory_stat());
        let thorough = everything || (detail && (is_reviewed || idle_for >= COOLING_MS));
        self.is_warm &= !(detail && idle_for >= COOLING_MS);
        self.latest.reader.set_calm(!watch.is_close);
        if due.everything {
            self.latest.reader.retry_missing();
        }

        let throttling = self
            .throttling()
            .wrapping_add(pod.map_or(0, CgroupSampler::throttling));
        let is_newly_throttled = throttling != self.throttling_at_local;
        self.throttling_at_local = throttling;
        // A slice's quota shows nowhere else.
        let may_be_held = detail && (due.review || watch.is_close || self.level == Level::Service);
        // The kernel averages pressure between reads, over all CPUs that ran in that time. So
        // only a read in each throttled tick gives the wall time of the stall.
        self.read_wanted(
            [
                (File::CpuPressure, is_newly_throttled && !everything),
                (
                    File::CpuStatLocal,
                    is_newly_throttled || everything || may_be_held,
                ),
            ],
            cx,
        );

        if thorough || due.idle_memory || self.is_memory_stat_stale(due, watch) {
            self.read_memory_stat(cx);
        } else if detail && self.level != Level::Pod && self.has_run_since_memory_stat() {
            self.latest.read(File::MemoryPeak, cx);
        }
        match pod.filter(|_| !everything) {
            _ if !detail => {}
            Some(pod) => self.read_pressure_as_pod_stalls(pod, thorough, cx),
            None => self.read_pressure(thorough || watch.is_close, cx),
        }
        // The kernel notifies only of a file that is open.
        let is_notified = self.is_watched && self.latest.reader.is_kept(File::MemoryEvents);
        if thorough || due.survivors || (detail && !is_notified) {
            self.read_events(everything, cx);
        }
        if everything || due.settings {
            self.read_wanted(File::SETTINGS.map(|file| (file, true)), cx);
        }
        if !(detail || due.settings || due.survivors) {
            return;
        }

        let own = self.latest.reading();
        let extras = everything || (detail && due.extras);
        let may_be_empty = everything || idle_for > 1000 || due.settings || due.survivors;
        // The number of threads bounds an estimate of the time held.
        let estimates_held_time = throttling > 0 && own.get(Field::LocalThrottledUsec).is_none();
        let with_pod = [own, pod.map_or(own, |pod| pod.latest.reading())];
        let reviews_pids = thorough && with_pod.iter().any(|it| it.get(Field::PidsMax).is_some());
        let follows_pids = extras || (detail && with_pod.into_iter().any(is_near_pids_limit));
        let counts_pids = (reviews_pids && pod.is_none()) || (detail && estimates_held_time);
        self.read_wanted(
            [
                (File::CgroupEvents, may_be_empty),
                (File::SwapCurrent, thorough || (detail && watch.is_close)),
                (File::PidsCurrent, follows_pids || counts_pids),
                (File::PidsEvents, follows_pids || reviews_pids),
                (File::IoStat, extras),
                (File::CgroupStat, extras && self.level == Level::Root),
            ],
            cx,
        );
    }

    fn read_wanted<const N: usize>(&mut self, table: [(File, bool); N], cx: &mut Context) {
        for (file, _) in table.into_iter().filter(|&(_, is_wanted)| is_wanted) {
            self.latest.read(file, cx);
        }
    }

    fn has_run_since_memory_stat(&self) -> bool {
        self.cpu_usec().saturating_sub(self.cpu_usec_at_stat) >= NOTABLE_USEC
    }

    fn is_memory_stat_stale(&self, due: Due, watch: Watch) -> bool {
        let reading = self.latest.reading();
        let usage = reading.get(Field::MemoryCurrent);
        let moved = usage
            .unwrap_or(0)
            .abs_diff(self.memory_at_stat.unwrap_or(0));
        if !due.detail {
            return moved > (usage.unwrap_or(0) / 32).max(JUMP_BYTES);
        }
        // With the usage standing still, it takes CPU time to turn cache into working set.
        let may_have_changed = moved > 0 || self.has_run_since_memory_stat();
        let matters = due.review || watch.is_close || is_near_memory_limit(usage, reading);
        moved >= JUMP_BYTES || (may_have_changed && matters)
    }

    pub fn read_memory_stat(&mut self, cx: &mut Context) {
        self.memory_at_stat = self.latest.reading().get(Field::MemoryCurrent);
        self.cpu_usec_at_stat = self.cpu_usec();
        self.latest.read(File::MemoryStat, cx);
        self.latest.read(File::MemoryPeak, cx);
    }

    fn read_pressure(&mut self, is_all_due: bool, cx: &mut Context) {
        for (index, (file, field)) in File::PRESSURE.into_iter().zip(STALLS).enumerate() {
            if is_all_due || self.checked_at < self.stalling_until[index] {
                let before = self.latest.reading().get(field);
                self.latest.read(file, cx);
                if before.is_some_and(|before| {
                    self.latest.value(field).saturating_sub(before) >= STALLING_USEC
                }) {
                    self.stalling_until[index] = self.checked_at + RISK_MS;
                }
            }
        }
    }

    /// A container cannot stall without its pod doing so.
    fn read_pressure_as_pod_stalls(
        &mut self,
        pod: &CgroupSampler,
        on_any_stall: bool,
        cx: &mut Context,
    ) {
        let least = if on_any_stall { 1 } else { NOTABLE_USEC };
        for ((file, field), at_read) in File::PRESSURE
            .into_iter()
            .zip(STALLS)
            .zip(&mut self.pod_stalls_at_read)
        {
            match pod.latest.reading().get(field) {
                Some(stall) if stall.saturating_sub(*at_read) < least => continue,
                stall => *at_read = stall.unwrap_or(*at_read),
            }
            self.latest.read(file, cx);
        }
    }

    pub fn read_events(&mut self, needs_local: bool, cx: &mut Context) {
        let counts = |latest: &LatestReading| {
            let ooms = [Field::EventsOom, Field::EventsOomKill].map(|field| latest.value(field));
            (
                ooms,
                [Field::EventsHigh, Field::EventsMax].map(|field| latest.value(field)),
            )
        };
        let before = counts(&self.latest);
        self.latest.read(File::MemoryEvents, cx);
        let after = counts(&self.latest);
        self.has_oom_news |= after.0 != before.0;
        if needs_local || after != before {
            self.latest.read(File::MemoryEventsLocal, cx);
        }
    }

    /// Follows [`Self::read_rest`].
    pub fn report(
        &mut self,
        unreported: UnreportedCpu,
        burst_usec: u64,
        watch: Watch,
        cx: &Context,
    ) {
        let used = self.unreported_usec();
        let span = unreported
            .span(used, self.reported.at, self.checked_at)
            .max(cx.shortest_span);
        let is_burst = used.saturating_sub(unreported.earlier_usec) >= burst_usec;
        self.is_busy = self.active_at.is_some() && (is_burst || self.was_throttled());
        self.busy_at = self.is_busy.then_some(self.checked_at).or(self.busy_at);
        let (reading, held_usec) = (
            self.latest.reading(),
            self.latest.value(Field::LocalThrottledUsec),
        );
        let is_short_of_cpu = self.was_throttled()
            || held_usec != self.reported.held_usec
            || is_near_cpu_limit(used, span, reading);
        self.shows_risk = (self.active_at.is_some() && is_short_of_cpu)
            || is_near_memory_limit(reading.working_set_bytes(), reading);
        self.latest
            .set(Field::SlowedIntervalMs, watch.slowed_interval);
        self.reported = Reported {
            held_usec,
            at: self.checked_at,
            cpu_usec: self.cpu_usec(),
            throttling: self.throttling(),
            memory_bytes: self.latest.value(Field::MemoryCurrent),
        };
        self.reported_in_tick = cx.tick;
        self.latest.report(self.checked_at, span, cx);
    }
}
