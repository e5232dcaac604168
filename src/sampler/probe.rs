//! One cgroup: which of its files to read now, and its latest numbers.

use super::Context;
use crate::cgroup::files::{File, WithChild};
use crate::cgroup::parse::{self, Parsed};
use crate::cgroup::reader::{Failure, Reader, Side};
use crate::model::{CgroupId, CgroupInfo, DeviceIo, Field, Level, Limit, Millis, Sample};

/// Less CPU time than this since the last report is not worth any further read.
pub const QUIET_USEC: u64 = 1000;

/// `memory.stat` can lag by the kernel's 2 s flush, so it is read this long after the last activity.
const COOLING_MS: Millis = 3000;
/// After this long idle, the descriptors that only activity needs are closed.
const IDLE_MS: Millis = 30_000;
const MAX_DEVICES: usize = 32;

/// The slower reads that are due in this tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Due {
    /// About once a second.
    pub detail: bool,
    pub extras: bool,
    /// Page cache ages, and so leaves the working set, with no change in usage.
    pub idle_memory: bool,
    pub settings: bool,
    /// The safety net behind inotify and the idle shortcuts.
    pub everything: bool,
}

#[derive(Debug)]
pub struct Probe {
    pub id: CgroupId,
    pub is_gone: bool,
    pub is_watched: bool,
    /// A file was written, so the next tick reads everything.
    pub is_touched: bool,
    /// The tick that last read its `cpu.stat`.
    pub visited_in_tick: u64,
    has_runtime_child: bool,
    has_news: bool,
    has_oom_news: bool,
    level: Level,
    /// When `cpu.stat` was last read.
    pub checked_at: Millis,
    active_at: Option<Millis>,
    busy_at: Option<Millis>,
    reported_usage: u64,
    reported_throttling: u64,
    /// Own and pod throttling when `cpu.stat.local` was last read.
    throttling_at_local: u64,
    usage_at_stat: Option<u64>,
    /// The text of the last `cpu.stat`. Most reads find an idle pod, and need no parsing.
    cpu_text: Vec<u8>,
    sample: Sample,
    reader: Reader,
    devices: Vec<DeviceIo>,
}

impl Probe {
    pub fn new(info: &CgroupInfo, inode: u64, is_watched: bool) -> Self {
        Self {
            id: info.id,
            is_gone: false,
            is_watched,
            is_touched: true,
            visited_in_tick: 0,
            has_runtime_child: false,
            has_news: true,
            has_oom_news: false,
            level: info.level,
            checked_at: 0,
            active_at: None,
            busy_at: None,
            reported_usage: 0,
            reported_throttling: 0,
            throttling_at_local: 0,
            usage_at_stat: None,
            cpu_text: Vec::new(),
            sample: Sample::default(),
            reader: Reader::new(info.path.clone(), inode),
            devices: Vec::new(),
        }
    }

    pub fn set_runtime_child(&mut self, is_present: bool) {
        self.has_runtime_child = is_present;
        self.reopen();
    }

    pub fn reopen(&mut self) {
        self.reader.close_files();
        self.is_touched = true;
    }

    fn value(&self, field: Field) -> u64 {
        self.sample.reading.get(field).unwrap_or(0)
    }

    pub fn unreported_usec(&self) -> u64 {
        self.value(Field::UsageUsec).saturating_sub(self.reported_usage)
    }

    /// Changes whenever its own quota has held it.
    pub fn throttling(&self) -> u64 {
        self.value(Field::NrThrottled).wrapping_add(self.value(Field::ThrottledUsec))
    }

    /// Whether enough happened since the last report to look closer. Without `cpu.stat` nothing can be ruled out.
    pub fn has_moved(&self) -> bool {
        self.unreported_usec() >= QUIET_USEC
            || self.throttling() != self.reported_throttling
            || self.sample.reading.get(Field::UsageUsec).is_none()
    }

    pub fn was_busy_lately(&self, now: Millis) -> bool {
        self.busy_at.is_some_and(|at| now < at + 1000)
    }

    pub fn is_warm(&self) -> bool {
        self.active_at.is_some_and(|at| self.checked_at < at + COOLING_MS)
    }

    /// Whether `oom` or `oom_kill` rose since this was last asked.
    pub fn take_oom_news(&mut self) -> bool {
        std::mem::take(&mut self.has_oom_news)
    }

    /// `idle_until` is a time up to which the cgroup is known to have used next to no CPU.
    pub fn read_cpu(&mut self, idle_until: Millis, cx: &mut Context) {
        // The clock comes first: a thread is most often preempted as it leaves a system call.
        let now = cx.health.clock.now();
        let before = self.sample.reading.get(Field::UsageUsec);
        if self.is_touched {
            self.reader.retry_missing();
        }
        self.read(File::CpuStat, cx);
        self.sample.span = now.saturating_sub(self.checked_at.max(idle_until)).max(cx.shortest_span);
        self.checked_at = now;
        if before.is_some() && before != self.sample.reading.get(Field::UsageUsec) {
            self.active_at = Some(now);
        }
    }

    /// Follows [`Self::read_cpu`]. Returns whether the memory use changed.
    pub fn read_rest(&mut self, due: Due, pod_throttling: u64, cx: &mut Context) -> bool {
        if self.has_moved() && self.active_at.is_some() {
            self.busy_at = Some(self.checked_at);
        }
        let everything = std::mem::take(&mut self.is_touched) || due.everything;
        let detail = everything || (due.detail && self.is_warm());
        self.reader.set_idle(self.active_at.is_none_or(|at| self.checked_at > at + IDLE_MS));
        if due.everything {
            self.reader.retry_missing();
        }

        let throttling = self.throttling().wrapping_add(pod_throttling);
        if everything || throttling != self.throttling_at_local || (detail && due.extras) {
            self.throttling_at_local = throttling;
            self.read(File::CpuStatLocal, cx);
        }
        let memory_changed = self.read_memory(detail || due.idle_memory, due.detail, cx);
        if detail {
            File::PRESSURE.into_iter().for_each(|file| self.read(file, cx));
            self.read_events(everything, cx);
        }
        let is_held_time_estimated = self.sample.reading.get(Field::LocalThrottledUsec).is_none();
        if detail && is_held_time_estimated && throttling > 0 {
            // The number of threads bounds that estimate.
            self.read(File::PidsCurrent, cx);
        }
        let has_just_stopped = detail && self.active_at.is_some_and(|at| self.checked_at > at + 1000);
        if everything || has_just_stopped || due.settings {
            self.read(File::CgroupEvents, cx);
        }
        if everything || (detail && due.extras) {
            File::EXTRAS.into_iter().for_each(|file| self.read(file, cx));
            if self.level == Level::Root {
                self.read(File::CgroupStat, cx);
            }
        }
        if everything || due.settings {
            File::SETTINGS.into_iter().for_each(|file| self.read(file, cx));
        }
        memory_changed
    }

    /// Reads `memory.current`, and the costly `memory.stat` when asked or when the usage has jumped.
    pub fn read_memory(&mut self, needs_stat: bool, on_any_change: bool, cx: &mut Context) -> bool {
        let before = self.sample.reading.get(Field::MemoryCurrent);
        self.read(File::MemoryCurrent, cx);
        let usage = self.sample.reading.get(Field::MemoryCurrent);
        let is_stat_stale = match (usage, self.usage_at_stat) {
            (Some(now), Some(then)) if !on_any_change => now.abs_diff(then) > (now / 32).max(1 << 20),
            (now, then) => now != then,
        };
        if needs_stat || is_stat_stale {
            self.usage_at_stat = usage;
            self.read(File::MemoryStat, cx);
            self.read(File::MemoryPeak, cx);
        }
        usage != before
    }

    pub fn read_events(&mut self, needs_local: bool, cx: &mut Context) {
        let counts = |probe: &Self| [Field::EventsOom, Field::EventsOomKill].map(|field| probe.value(field));
        let before = counts(self);
        let others = [Field::EventsHigh, Field::EventsMax].map(|field| self.value(field));
        self.read(File::MemoryEvents, cx);
        let has_oom_news = counts(self) != before;
        self.has_oom_news |= has_oom_news;
        if needs_local
            || has_oom_news
            || others != [Field::EventsHigh, Field::EventsMax].map(|f| self.value(f))
        {
            self.read(File::MemoryEventsLocal, cx);
        }
    }

    /// Hands the sample to the recorder, if anything in it changed.
    pub fn report(&mut self, has_read_cpu: bool, cx: &mut Context) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        self.sample.at = if has_read_cpu { self.checked_at } else { cx.health.clock.now() };
        if !has_read_cpu {
            self.sample.span = 0;
        }
        self.reported_usage = self.value(Field::UsageUsec);
        self.reported_throttling = self.throttling();
        cx.recorder.lock().observe(self.id, &self.sample);
    }

    fn read(&mut self, file: File, cx: &mut Context) {
        if self.is_gone {
            return;
        }
        let spec = file.spec();
        let scope = self.read_side(file, Side::Scope, cx);
        let parsed = match spec.with_child {
            rule if self.has_runtime_child && rule != WithChild::Scope => {
                merge(rule, scope, self.read_side(file, Side::Child, cx))
            }
            _ => scope,
        };
        if self.is_gone || (spec.is_counter && parsed.is_none()) {
            return;
        }
        let values = parsed.unwrap_or_default().values;
        for (&field, value) in spec.fields.iter().zip(values) {
            let old = self.sample.reading.limit(field);
            if value == old {
                continue;
            }
            if spec.is_counter && value < old && !is_wrap(field, old, value) {
                cx.health.backward_counters.add(u64::from(value.is_some()));
                continue;
            }
            self.sample.reading.set_limit(field, value);
            self.has_news = true;
        }
    }

    /// `None` if there is nothing to take from it.
    fn read_side(&mut self, file: File, side: Side, cx: &mut Context) -> Option<Parsed> {
        match self.reader.read(file, side, &mut cx.files) {
            Ok(text) => {
                if file == File::CpuStat && !self.has_runtime_child {
                    if self.cpu_text == text {
                        return None;
                    }
                    text.clone_into(&mut self.cpu_text);
                }
                let parsed = parse::parse(file.spec(), text);
                if parsed.is_damaged && cx.health.damaged_reads.add(1) {
                    tracing::warn!(
                        "a {} holds something unexpected; such reads are counted",
                        file.spec().name
                    );
                }
                if file == File::IoStat {
                    let devices = || parse::devices(text).take(MAX_DEVICES);
                    if devices().next().is_some() && !devices().eq(self.devices.iter().copied()) {
                        self.devices.clear();
                        self.devices.extend(devices());
                        cx.recorder.lock().observe_devices(self.id, &self.devices);
                    }
                }
                return Some(parsed);
            }
            Err(Failure::Gone) => self.is_gone = true,
            Err(Failure::Missing) => {}
            Err(Failure::Failed(errno)) => {
                if cx.health.failed_reads.add(1) {
                    tracing::warn!(
                        "cannot read a {}: {}; such reads are counted",
                        file.spec().name,
                        errno.desc()
                    );
                }
            }
        }
        None
    }
}

/// The kernel's period counts are 32 bits wide.
fn is_wrap(field: Field, old: Option<Limit>, new: Option<Limit>) -> bool {
    matches!(field, Field::NrPeriods | Field::NrThrottled | Field::NrBursts)
        && matches!((old, new), (Some(Limit::At(old)), Some(Limit::At(new))) if old - new > 1 << 31)
}

fn merge(rule: WithChild, scope: Option<Parsed>, child: Option<Parsed>) -> Option<Parsed> {
    let (Some(mut scope), Some(child)) = (scope, child) else { return scope.or(child) };
    match rule {
        WithChild::Higher => {
            scope.values.iter_mut().zip(child.values).for_each(|(value, other)| *value = other.max(*value));
            Some(scope)
        }
        WithChild::Scope => Some(scope),
        _ if child.values[0].is_none() => Some(scope),
        WithChild::Tighter if scope.values[0].is_some() && scope.values[0] < child.values[0] => Some(scope),
        WithChild::Tighter | WithChild::Child => Some(child),
    }
}
