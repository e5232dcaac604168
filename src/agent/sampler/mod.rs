//! The one thread that reads cgroups.

mod cgroup_sampler;
mod due;
mod kubepods_counter;
mod latest_reading;
mod pod_sampler;
mod risk;
#[cfg(test)]
mod tests;
mod tick_schedule;
mod unreported_cpu;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::time::ClockId;
use rustc_hash::FxHashMap;

use crate::agent::cgroup::discovery::{Change, Discovery};
use crate::agent::cgroup::mount::Mount;
use crate::agent::cgroup::reader;
use crate::metrics::health::Health;
use crate::model::{CgroupId, CgroupInfo, Incident, Level, Millis, WallClock};
use crate::recorder::SharedRecorder;
use cgroup_sampler::CgroupSampler;
use kubepods_counter::KubepodsCounter;
use pod_sampler::PodSampler;
use tick_schedule::{Pace, TickSchedule};

/// Notices are taken no more often than this. The kernel sends each file's at most this often.
const NOTICE_SPACING: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
pub struct Settings {
    pub interval: Duration,
    pub cpu_budget_cores: f64,
    pub descriptor_budget: usize,
    pub use_inotify: bool,
    /// I/O is exported, so it and the pids are read every second and not every 30.
    pub exports_extras: bool,
}

impl Settings {
    /// For a single sample.
    pub const ONCE: Self = Self {
        interval: Duration::from_secs(1),
        cpu_budget_cores: 1.0,
        descriptor_budget: 0,
        use_inotify: false,
        exports_extras: true,
    };
}

/// What every read needs.
#[derive(Debug)]
struct Context {
    files: reader::Shared,
    recorder: SharedRecorder,
    health: Arc<Health>,
    tick: u64,
    /// The last tick before this one that was for every pod, and not only for those at risk.
    last_full_tick: u64,
    pace: Pace,
    /// The time from the last full tick to this one, in configured intervals.
    beats: Range<u64>,
    beats_per_detail: u64,
    extras_every: u64,
    /// The kernel adds CPU time in steps of up to 10 ms, so a shorter span would give a false peak.
    shortest_span: Millis,
    /// 50m for one tick, the CPU histogram's lowest bound. Less can wait until it adds up to this.
    burst_usec: u64,
}

#[derive(Debug)]
pub struct Sampler {
    settings: Settings,
    cx: Context,
    discovery: Discovery,
    /// By the parent's id. Parents are found first, so they come first.
    pod_samplers: BTreeMap<CgroupId, PodSampler>,
    family_of: FxHashMap<CgroupId, CgroupId>,
    kubepods_counter: Option<KubepodsCounter>,
    changes: Vec<Change>,
    gone: Vec<CgroupId>,
    rescans: u64,
    has_warned_of_stray: bool,
    warned_trees: usize,
}

impl Sampler {
    /// Finds what is there and takes the first sample.
    pub fn start(
        mount: Arc<Mount>,
        settings: Settings,
        recorder: SharedRecorder,
        health: Arc<Health>,
    ) -> anyhow::Result<Self> {
        let discovery = Discovery::new(Arc::clone(&mount), settings.use_inotify);
        if let Some(trees) = discovery.rival_trees() {
            let root = mount.path.display();
            bail!(
                "several pod trees are in view under {root}: {trees:?}; choose one node's with --cgroup-root"
            );
        }
        health
            .configured_interval_usec
            .set(settings.interval.as_micros() as u64);
        health
            .interval_usec
            .set(settings.interval.as_micros() as u64);
        let cx = Context {
            files: reader::Shared::new(mount, settings.descriptor_budget),
            recorder,
            health,
            tick: 0,
            last_full_tick: 0,
            pace: Pace::full(settings.interval),
            beats: 0..0,
            beats_per_detail: (1000 / settings.interval.as_millis().max(1) as u64).max(1),
            extras_every: if settings.exports_extras { 1 } else { 30 },
            shortest_span: settings.interval.as_millis() as Millis * 3 / 4,
            burst_usec: (settings.interval.as_micros() as u64 / 20).clamp(1000, 5000),
        };
        let mut sampler = Self {
            settings,
            cx,
            discovery,
            pod_samplers: BTreeMap::new(),
            family_of: FxHashMap::default(),
            kubepods_counter: None,
            changes: Vec::new(),
            gone: Vec::new(),
            rescans: 0,
            has_warned_of_stray: false,
            warned_trees: 0,
        };
        sampler.tick();
        Ok(sampler)
    }

    /// Samples for as long as the process lives.
    pub fn run(mut self, mut announce: impl FnMut(Arc<Incident>)) -> ! {
        let origin = Instant::now();
        let mut schedule =
            TickSchedule::new(self.settings.interval, self.settings.cpu_budget_cores);
        loop {
            self.wait_until(origin + schedule.next_tick());
            let started = origin.elapsed();
            self.cx.pace = schedule.pace();
            self.tick().into_iter().for_each(&mut announce);
            let cpu_time = || {
                ClockId::CLOCK_THREAD_CPUTIME_ID
                    .now()
                    .map_or(Duration::ZERO, Duration::from)
            };
            self.cx
                .health
                .missed_ticks
                .add(schedule.schedule(started, cpu_time));
            self.cx
                .health
                .interval_usec
                .set(schedule.achieved().as_micros() as u64);
        }
    }

    fn wait_until(&mut self, deadline: Instant) {
        let time_left = || deadline.checked_duration_since(Instant::now());
        while let Some(left) = time_left() {
            let Some(fd) = self.discovery.inotify_fd() else {
                return std::thread::sleep(left);
            };
            if ppoll(
                &mut [PollFd::new(fd, PollFlags::POLLIN)],
                Some(left.into()),
                None,
            ) == Ok(0)
            {
                return;
            }
            let started = Instant::now();
            self.take_notices();
            // A storm of notices gets no more than the CPU budget either.
            let rest = started
                .elapsed()
                .div_f64(self.settings.cpu_budget_cores)
                .max(NOTICE_SPACING);
            std::thread::sleep(rest.min(time_left().unwrap_or_default()));
        }
        self.take_notices();
    }

    fn take_notices(&mut self) {
        self.discovery.take_notices();
        self.apply_changes();
    }

    /// Returns the incidents that are new.
    fn tick(&mut self) -> Vec<Arc<Incident>> {
        let started = Instant::now();
        let started_at = self.cx.health.clock.now();
        self.cx.tick += 1;
        self.cx.beats.end += self.cx.pace.beats_per_tick();
        let mut incidents = Vec::new();
        if self.cx.tick >= self.cx.last_full_tick + self.cx.pace.calm_every {
            self.rescan_if_due();
            self.read_heads(started_at);
            self.sample_pods_just_read();
            (self.cx.last_full_tick, self.cx.beats.start) = (self.cx.tick, self.cx.beats.end);
            let zero_unix_ms =
                jiff::Timestamp::now().as_millisecond() - self.cx.health.clock.now() as i64;
            incidents = (self.cx.recorder.lock()).advance(started_at, WallClock { zero_unix_ms });
        } else {
            for pod_sampler in self.pod_samplers.values_mut() {
                pod_sampler.read_parent_if_urgent(started_at, &mut self.cx);
            }
            self.sample_pods_just_read();
        }
        self.report_health();
        self.cx.health.record_tick(started.elapsed());
        incidents
    }

    fn rescan_if_due(&mut self) {
        let Range { start, end } = self.cx.beats;
        if start > 0 && start / self.cx.beats_per_detail != end / self.cx.beats_per_detail {
            self.rescans += 1;
            self.discovery.rescan(self.rescans);
        }
        self.apply_changes();
    }

    fn sample_pods_just_read(&mut self) {
        let mut has_oom_news = false;
        for pod_sampler in self.pod_samplers.values_mut() {
            if pod_sampler.read_in_tick == self.cx.tick
                && pod_sampler.sample_if_active(&mut self.cx)
            {
                has_oom_news |= pod_sampler.follow_up_oom(&mut self.cx);
                self.gone.extend(
                    pod_sampler
                        .cgroups()
                        .filter(|cgroup| cgroup.latest.is_gone)
                        .map(|cgroup| cgroup.id()),
                );
            }
        }
        if has_oom_news {
            self.read_overview_events();
        }
        self.gone.drain(..).for_each(|id| self.discovery.remove(id));
        self.apply_changes();
    }

    /// These reads come together, so that little CPU time passes between a pod's and the kubepods counter's.
    fn read_heads(&mut self, now: Millis) {
        let cx = &mut self.cx;
        let asleep = self
            .kubepods_counter
            .as_ref()
            .map(|kubepods_counter| kubepods_counter.unreported)
            .unwrap_or_default();
        let (mut pods_usec, mut is_any_asleep) = (0u64, false);
        for (&id, pod_sampler) in &mut self.pod_samplers {
            let is_due = pod_sampler.plan(id, now, cx);
            if is_due {
                pod_sampler.read_parent(asleep, cx);
            }
            if pod_sampler.is_under_kubepods {
                is_any_asleep |= !is_due;
                pods_usec = pods_usec.wrapping_add(pod_sampler.cpu_usec);
            }
        }
        let Some(kubepods_counter) = self.kubepods_counter.as_mut().filter(|_| is_any_asleep)
        else {
            return;
        };
        if !kubepods_counter.has_unexplained_cpu(pods_usec, cx) {
            return;
        }
        pods_usec = 0;
        for pod_sampler in self
            .pod_samplers
            .values_mut()
            .filter(|pod_sampler| pod_sampler.is_under_kubepods)
        {
            if pod_sampler.read_in_tick != cx.tick {
                pod_sampler.read_parent(asleep, cx);
            }
            pods_usec = pods_usec.wrapping_add(pod_sampler.cpu_usec);
        }
        kubepods_counter.settle(pods_usec);
    }

    fn report_health(&mut self) {
        let health = &self.cx.health;
        health.cgroups.set(self.family_of.len() as u64);
        health.watches.set(self.discovery.watch_count() as u64);
        health.shed_watches.set(self.discovery.refused_watches());
        health.shed_cgroups.set(self.discovery.shed);
        let unkept = std::mem::take(&mut self.cx.files.unkept_reads);
        if unkept > 0 && health.shed_descriptors.add(unkept) && self.settings.descriptor_budget > 0
        {
            tracing::warn!(
                "out of descriptors, so some files are reopened for each read; raise ulimit -n"
            );
        }
        for tree in &self.discovery.ignored_trees()[self.warned_trees..] {
            tracing::warn!(
                "ignoring another node's pod tree at {tree:?}; name it with --cgroup-root to see it"
            );
            self.warned_trees += 1;
        }
    }

    fn apply_changes(&mut self) {
        std::mem::swap(&mut self.changes, &mut self.discovery.changes);
        let mut changes = std::mem::take(&mut self.changes);
        for change in changes.drain(..) {
            match change {
                Change::Found {
                    info,
                    inode,
                    is_watched,
                } => self.add(info, inode, is_watched),
                Change::Lost(id) => self.remove(id),
                Change::RuntimeChild { id, is_present } => {
                    self.with_probe(id, |cgroup| cgroup.set_runtime_child(is_present));
                }
                Change::Written(id) => self.with_probe(id, |cgroup| cgroup.is_touched = true),
                Change::FileReplaced(id) => self.with_probe(id, CgroupSampler::reopen),
                Change::MemoryEvents(id) => self.read_events(id),
                Change::Overflow => self
                    .pod_samplers
                    .values_mut()
                    .for_each(PodSampler::touch_all),
            }
        }
        self.changes = changes;
    }

    fn with_probe(&mut self, id: CgroupId, action: impl FnOnce(&mut CgroupSampler)) {
        let pod_sampler = self
            .family_of
            .get(&id)
            .and_then(|parent| self.pod_samplers.get_mut(parent));
        if let Some(cgroup) = pod_sampler.and_then(|pod_sampler| pod_sampler.cgroup(id)) {
            action(cgroup);
        }
    }

    fn add(&mut self, info: CgroupInfo, inode: Option<u64>, is_watched: bool) {
        let cgroup = inode.map(|inode| CgroupSampler::new(&info, inode, is_watched));
        let (id, level, parent) = (info.id, info.level, info.parent);
        let is_stray = level == Level::Container && info.path.contains(".slice:");
        if is_stray && !std::mem::replace(&mut self.has_warned_of_stray, true) {
            tracing::warn!(
                "{:?} is outside its pod's cgroup, so pod totals and limits miss it; \
                 give the kubelet and the runtime the same cgroup driver",
                info.path
            );
        }
        // In a copied tree, a parent's numbers need not include its children's.
        if level == Level::Kubepods
            && self.cx.files.mount.is_kernel
            && self.kubepods_counter.is_none()
        {
            self.kubepods_counter = inode.map(|inode| KubepodsCounter::new(&info, inode));
        }
        let is_under_kubepods = level == Level::Pod
            && self
                .kubepods_counter
                .as_ref()
                .is_some_and(|kubepods_counter| kubepods_counter.covers(&info.path));
        self.cx
            .recorder
            .lock()
            .add_cgroup(info, self.cx.health.clock.now());
        let Some(cgroup) = cgroup else { return };
        match parent.and_then(|parent| self.pod_samplers.get_mut(&parent)) {
            Some(pod) if level == Level::Container && !is_stray => {
                self.family_of.insert(id, pod.parent().id());
                pod.add_member(cgroup);
            }
            _ => {
                self.family_of.insert(id, id);
                self.pod_samplers
                    .insert(id, PodSampler::new(cgroup, level, is_under_kubepods));
            }
        }
    }

    fn remove(&mut self, id: CgroupId) {
        self.kubepods_counter
            .take_if(|kubepods_counter| kubepods_counter.id() == id);
        if let Some(parent) = self.family_of.remove(&id) {
            if parent == id {
                self.pod_samplers.remove(&id);
            } else if let Some(pod) = self.pod_samplers.get_mut(&parent) {
                pod.remove_member(id);
                // The pod keeps the count of a kill that took the container's cgroup with it.
                self.read_events(parent);
            }
        }
        self.cx
            .recorder
            .lock()
            .end_cgroup(id, self.cx.health.clock.now());
    }

    fn read_events(&mut self, id: CgroupId) {
        let Some(pod_sampler) = self
            .family_of
            .get(&id)
            .and_then(|parent| self.pod_samplers.get_mut(parent))
        else {
            return;
        };
        if let Some(cgroup) = pod_sampler.cgroups().find(|cgroup| cgroup.id() == id) {
            cgroup.read_events(false, &mut self.cx);
        }
        if pod_sampler.follow_up_oom(&mut self.cx) {
            self.read_overview_events();
        }
    }

    /// Their `oom` counts say whose limit it was.
    fn read_overview_events(&mut self) {
        for pod_sampler in self
            .pod_samplers
            .values_mut()
            .filter(|pod_sampler| pod_sampler.is_overview)
        {
            pod_sampler.parent().read_events(false, &mut self.cx);
            pod_sampler.follow_up_oom(&mut self.cx);
        }
    }
}
