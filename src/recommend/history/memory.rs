//! Memory's peaks, and the signs that a limit cut them off.

use std::collections::BTreeMap;

use super::growth::{self, Growth};
use super::kills::Kills;
use super::revision::Revision;
use crate::analysis::sizing::{MIB, vpa};
use crate::recommend::series::{Pod, Signal, Source, Track, is_starting};
use crate::recommend::window::{DAY, Slice, Window};
use crate::remote::prometheus::Point;

/// With the working set further below memory.high than this, reaching it only dropped cache.
const NEAR_HIGH: f64 = 0.9;
/// Less than this is the sandbox, or two scrapes that were not at one moment.
const NOTABLE_ON_POD: f64 = 32.0 * MIB;

/// Sizes are in bytes, and each is the highest over some pods and days.
#[derive(Clone, Copy, Default)]
pub struct Peaks {
    /// At 100 ms where the agent ran, and as scraped elsewhere.
    pub working_set: Option<f64>,
    /// The working set and the swap of one pod and day together.
    pub with_swap: Option<f64>,
    /// The same, less the page cache and the kernel's caches in it.
    pub without_cache: Option<f64>,
    /// The kernel's own high-water mark less the page cache: a peak that cAdvisor's samples missed.
    pub hidden: Option<f64>,
    pub swap: Option<f64>,
    /// Where memory.high held it.
    pub held_at: Option<f64>,
}

#[derive(Default)]
pub struct MemoryHistory {
    pub all: Peaks,
    pub of_running_revision: Peaks,
    /// The peak of earlier revisions on each day, by the day's age.
    pub older_daily: BTreeMap<i64, f64>,
    /// The agent has sampled its working set.
    pub has_fine_peaks: bool,
    pub startup_peak: Option<f64>,
    pub running_peak: Option<f64>,
    /// Each pod's highest scraped working set on each day, which is what VPA and KRR see.
    pub scraped_daily: Vec<vpa::Sample>,
    /// The highest working set of any pod in each period.
    pub trend: BTreeMap<i64, f64>,
    /// The mean working set of a pod.
    pub mean: Option<f64>,
    pub growth: Option<Growth>,
    /// Page cache outside the working set. From cAdvisor, all page cache.
    pub cache: Option<f64>,
    /// Page cache that is known to be outside the working set.
    pub idle_cache: Option<f64>,
    /// Page cache that counts as working set.
    pub active_cache: Option<f64>,
    pub kills: Kills,
    /// Where the memory.high of its pod held all the pod's containers.
    pub pod_held_at: Option<f64>,
    /// What its pod holds beyond its containers, if this is the largest of them.
    pub on_pod: Option<f64>,
}

impl MemoryHistory {
    pub fn of(
        tracks: &[(&Pod, &Track)],
        revision: &Revision,
        window: Window,
        startup: i64,
    ) -> Self {
        let mut history = Self {
            kills: Kills::of(tracks, window, |pod, at| revision.covers(pod, at)),
            ..Self::default()
        };
        let mut trends = Vec::new();
        for (index, &(pod, track)) in tracks.iter().enumerate() {
            let covers = |at| revision.covers(index, at);
            for slice in window.slices().filter(|&slice| pod.is_seen_in(slice)) {
                history.add_slice(track, slice, window, covers);
                raise(&mut history.pod_held_at, held_by_pod(pod, slice));
            }
            raise(
                &mut history.on_pod,
                charged_to_pod(pod, track).filter(|_| covers(window.end)),
            );
            history.has_fine_peaks |= track.max(Signal::Peak).is_some();
            history.add_start_up(track, window, startup);
            let mut days = BTreeMap::new();
            for point in track.all(Signal::WorkingSet) {
                let day = window.end - (window.end - point.at) / DAY * DAY;
                keep_highest(&mut days, day, point.value);
            }
            history.scraped_daily.extend(days);
            let periods = track.merged(Signal::Trend).into_iter();
            let mut trend = Vec::from_iter(periods.map(|(at, (_, value))| Point { at, value }));
            for point in &trend {
                keep_highest(&mut history.trend, point.at, point.value);
            }
            trend.retain(|point| covers(point.at));
            trends.push(trend);
        }
        let count = trends.iter().flatten().count();
        let sum: f64 = trends.iter().flatten().map(|point| point.value).sum();
        history.mean = (count > 0).then(|| sum / count as f64);
        history.growth = growth::find(&trends, &history.trend, window);
        history
    }

    pub fn is_capped(&self) -> bool {
        self.kills.count > 0
            || self.kills.unattributed > 0
            || self.all.held_at.is_some()
            || self.pod_held_at.is_some()
    }

    fn add_slice(
        &mut self,
        track: &Track,
        slice: Slice,
        window: Window,
        covers: impl Fn(i64) -> bool,
    ) {
        let value = |signal| track.value_in(signal, slice);
        let samples = [Signal::Peak, Signal::WorkingSet].into_iter();
        let samples = samples.flat_map(|it| Source::ALL.map(|from| track.within(it, from, slice)));
        let Some(peak) = samples.flatten().map(|it| it.value).reduce(f64::max) else {
            return;
        };
        let cache = Cache::of(track, slice, peak);
        raise(&mut self.cache, value(Signal::Cache));
        raise(&mut self.idle_cache, cache.idle);
        raise(&mut self.active_cache, cache.active);
        self.all.add(track, slice, peak, &cache);
        let steps = Vec::from_iter(
            track
                .all(Signal::StepPeak)
                .filter(|it| slice.contains(it.at)),
        );
        let is_changeover = covers(slice.to) && steps.iter().any(|step| !covers(step.at));
        let highest = |is_wanted: bool| {
            let steps = steps.iter().filter(|step| covers(step.at) == is_wanted);
            steps.map(|step| step.value).reduce(f64::max)
        };
        let (running, older) = match (is_changeover, covers(slice.to)) {
            (true, _) => (highest(true), highest(false)),
            (false, true) => (Some(peak), None),
            (false, false) => (None, Some(peak)),
        };
        if let Some(peak) = running {
            self.of_running_revision.add(track, slice, peak, &cache);
        }
        if let Some(peak) = older {
            keep_highest(&mut self.older_daily, (window.end - slice.to) / DAY, peak);
        }
    }

    fn add_start_up(&mut self, track: &Track, window: Window, startup: i64) {
        for point in track.all(Signal::Peak).chain(track.all(Signal::WorkingSet)) {
            let slice = window.slice_at(point.at);
            if track.value_in(Signal::StepPeak, slice).is_none() {
                raise(&mut self.running_peak, Some(point.value));
            }
        }
        let starts = track.starts(window);
        for point in track.all(Signal::StepPeak) {
            let peak = if is_starting(&starts, startup, window.step, point.at) {
                &mut self.startup_peak
            } else {
                &mut self.running_peak
            };
            raise(peak, Some(point.value));
        }
    }
}

impl Peaks {
    fn add(&mut self, track: &Track, slice: Slice, peak: f64, cache: &Cache) {
        let value = |signal| track.value_in(signal, slice);
        let swap = value(Signal::Swap).unwrap_or(0.0);
        raise(&mut self.working_set, Some(peak));
        raise(&mut self.swap, value(Signal::Swap));
        raise(&mut self.with_swap, Some(peak + swap));
        // Cache gives way to the heap, so the two are seldom at their highest together.
        let heap = value(Signal::Anonymous).unwrap_or(0.0) + value(Signal::Shared).unwrap_or(0.0);
        let rest = (peak - cache.active.unwrap_or(0.0) - cache.kernel).max(heap.min(peak));
        raise(&mut self.without_cache, Some(rest + swap));
        // The mark outlives the day, and so does the cache that is in it.
        let all_cache = track.max(Signal::Cache).unwrap_or(0.0) + cache.kernel;
        let mark = value(Signal::HighWaterMark);
        raise(&mut self.hidden, mark.map(|mark| mark - all_cache));
        if value(Signal::HighEvents).is_some() {
            let high = value(Signal::MemoryHigh).unwrap_or(peak);
            let is_held = peak >= NEAR_HIGH * high;
            raise(&mut self.held_at, is_held.then_some(peak.max(high)));
        }
    }
}

/// The page cache of one pod and day, inside the working set and outside it.
struct Cache {
    active: Option<f64>,
    idle: Option<f64>,
    /// Dentries and the like, which are inside it.
    kernel: f64,
}

impl Cache {
    fn of(track: &Track, slice: Slice, peak: f64) -> Self {
        let from = |signal, source| {
            track
                .within(signal, source, slice)
                .last()
                .map(|it| it.value)
        };
        let all = from(Signal::Cache, Source::Cadvisor);
        let heap = from(Signal::Anonymous, Source::Cadvisor);
        let beyond_heap = all
            .zip(heap)
            .map(|(all, heap)| (peak - heap).clamp(0.0, all));
        let active = track.value_in(Signal::ActiveCache, slice).or(beyond_heap);
        let rest = all.zip(active).map(|(all, active)| (all - active).max(0.0));
        Self {
            active,
            idle: from(Signal::Cache, Source::Agent).or(rest),
            kernel: (from(Signal::KernelCache, Source::Agent))
                .or(from(Signal::Kernel, Source::Agent))
                .unwrap_or(0.0),
        }
    }
}

/// Files in tmpfs outlive the container that wrote them, and then count against the pod alone.
fn charged_to_pod(pod: &Pod, track: &Track) -> Option<f64> {
    let slice = pod.last_slice_run()?;
    let of_pod = pod.own.value_in(Signal::PodWorkingSet, slice)?;
    let used = |track: &Track| track.value_in(Signal::WorkingSet, slice);
    let is_largest = pod
        .containers
        .values()
        .all(|other| used(other) <= used(track));
    let rest = of_pod - pod.containers.values().filter_map(used).sum::<f64>();
    (is_largest && rest > NOTABLE_ON_POD.max(of_pod / 10.0)).then_some(rest)
}

/// The kernel counts the events of a pod's own memory.high on the pod alone.
fn held_by_pod(pod: &Pod, slice: Slice) -> Option<f64> {
    pod.own.value_in(Signal::HighEvents, slice)?;
    let high = pod.own.value_in(Signal::MemoryHigh, slice)?;
    let peak = |track: &Track| {
        let peak = track.value_in(Signal::Peak, slice);
        peak.or(track.value_in(Signal::WorkingSet, slice))
    };
    let used: f64 = pod.containers.values().filter_map(peak).sum();
    (used >= NEAR_HIGH * high).then_some(high)
}

fn raise(highest: &mut Option<f64>, value: Option<f64>) {
    *highest = [*highest, value].into_iter().flatten().reduce(f64::max);
}

fn keep_highest(highest: &mut BTreeMap<i64, f64>, key: i64, value: f64) {
    let kept = highest.entry(key).or_insert(value);
    *kept = kept.max(value);
}
