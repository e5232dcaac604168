//! What Prometheus holds about one pod, as fetched.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::labels::Naming;
use super::window::{Slice, Window};
use super::workload::MESH_PROXIES;
use crate::analysis::sizing::MIB;
use crate::remote::prometheus::Point;

/// In order of preference, where two tell the same thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Source {
    #[serde(rename = "cgsight")]
    Agent,
    #[serde(rename = "kube-state-metrics")]
    StateMetrics,
    #[serde(rename = "cadvisor")]
    Cadvisor,
    /// What the program in the container exports.
    #[serde(rename = "application")]
    Application,
}

impl Source {
    /// Those that see a container from outside.
    pub const ALL: [Self; 3] = [Self::Agent, Self::StateMetrics, Self::Cadvisor];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    // A point for each step.
    Usage,
    Held,
    Waited,
    ThrottledPeriods,
    Periods,
    BurstLimit,
    StepPeak,
    StepLimit,
    StepImage,
    OomKills,
    KilledProcesses,
    EndedByOom,
    LastEndedByOom,
    Restarts,
    /// When the pod's latest OOM kill was, and at which limit.
    KillTime,
    KillLimit,
    /// The share of the time in which it stalled on memory.
    Stalled,
    /// The least heap in use.
    HeapTrough,
    // A point for each period.
    Trend,
    Disagreement,
    // A point for each slice.
    CpuPeak,
    Peak,
    WorkingSet,
    HighWaterMark,
    Cache,
    ActiveCache,
    Anonymous,
    Shared,
    Kernel,
    KernelCache,
    /// In pages.
    Refaults,
    /// The pod's latest working set.
    PodWorkingSet,
    NewRuns,
    ExitCode,
    /// The most heap in use, by the series of each runtime.
    JvmHeap,
    GoHeap,
    NodeHeap,
    DotnetHeap,
    HeapAfterCollection,
    HeapCommitted,
    HeapMax,
    /// What the runtime says that it has beside its heap.
    BesideHeap,
    CollectionSeconds,
    Swap,
    /// The times that a limit of its own was reached with nothing left to reclaim.
    LimitOoms,
    /// The value is from [`Track::image_number`].
    Image,
    Started,
    HighEvents,
    MemoryHigh,
    CpuRequest,
    CpuShares,
    CpuLimit,
    CpuQuota,
    CpuPeriod,
    MemoryRequest,
    MemoryLimit,
    IsInit,
    IsGuaranteed,
    /// The agent knows of the container, if only by name.
    IsNamed,
    /// Kept in [`Track::intervals`].
    Intervals,
}

impl Signal {
    pub const OF_KILLS: [Self; 4] = [
        Self::OomKills,
        Self::KilledProcesses,
        Self::EndedByOom,
        Self::LastEndedByOom,
    ];

    /// No machine gives more, so a higher value is a fault of the exporter or the store.
    pub fn highest_possible(self) -> f64 {
        use Signal::*;
        match self {
            Usage | Held | Waited | BurstLimit | CpuPeak | CpuRequest | CpuLimit => 1e4,
            MemoryLimit | StepLimit | KillLimit | MemoryHigh | HeapMax => 2e19,
            OomKills | KilledProcesses | EndedByOom | LastEndedByOom | Restarts => 1e9,
            _ => 1e14,
        }
    }
}

/// Series disagree for a moment when a pod moves. This many periods in a row is another matter.
const LASTING_PERIODS: usize = 3;

/// The series of one container, or of a pod's own cgroup.
#[derive(Default)]
pub struct Track {
    points: BTreeMap<(Signal, Source), Vec<Point>>,
    /// Pairs of an upper bound in cores, and a number of 100 ms intervals at or under it.
    pub intervals: Vec<(f64, f64)>,
    images: Vec<String>,
    /// A metric that had a value which cannot be.
    pub impossible_metric: Option<&'static str>,
}

impl Track {
    pub fn add(&mut self, signal: Signal, source: Source, new: Vec<Point>) {
        if new.is_empty() {
            return;
        }
        let points = self.points.entry((signal, source)).or_default();
        points.extend(new);
        points.sort_by_key(|point| point.at);
    }

    #[cfg(test)]
    pub fn remove(&mut self, signal: Signal, source: Source) {
        self.points.remove(&(signal, source));
    }

    pub fn image_number(&mut self, image: &str) -> f64 {
        let known = self.images.iter().position(|known| known == image);
        known.unwrap_or_else(|| {
            self.images.push(image.into());
            self.images.len() - 1
        }) as f64
    }

    pub fn image(&self, number: f64) -> &str {
        self.images.get(number as usize).map_or("", String::as_str)
    }

    pub fn was_used(&self) -> bool {
        self.all(Signal::Usage).next().is_some()
    }

    /// The first and the last step in which it is known to have run, or to have been killed.
    pub fn life(&self) -> Option<(i64, i64)> {
        let ends = |signal, source| {
            let points = self.of(signal, source);
            // A pod that has ended stays listed, with its reason, until it is deleted.
            let last = points.last().filter(|_| signal != Signal::EndedByOom);
            [points.first(), last].into_iter().flatten()
        };
        let times = [Signal::Usage]
            .into_iter()
            .chain(Signal::OF_KILLS)
            .flat_map(|signal| Source::ALL.map(|source| ends(signal, source)))
            .flatten()
            .map(|point| point.at);
        times.clone().min().zip(times.max())
    }

    /// Whether any of its series reaches past `time`.
    pub fn is_seen_after(&self, time: i64) -> bool {
        let mut last = self.points.values().filter_map(|points| points.last());
        last.any(|point| point.at > time)
    }

    /// A source and a time at which two series of it had long contradicted each other.
    pub fn lasting_disagreement(&self, window: Window) -> Option<(Source, i64)> {
        let longest = (LASTING_PERIODS as i64 - 1) * window.period();
        Source::ALL.into_iter().find_map(|source| {
            let mut runs = self
                .of(Signal::Disagreement, source)
                .windows(LASTING_PERIODS);
            let run = runs.find(|run| run[LASTING_PERIODS - 1].at - run[0].at <= longest)?;
            Some((source, run[1].at))
        })
    }

    /// One point for each time, from the best source that has one.
    pub fn merged(&self, signal: Signal) -> BTreeMap<i64, (Source, f64)> {
        let mut merged = BTreeMap::new();
        for source in Source::ALL.into_iter().rev() {
            let points = self.of(signal, source).iter();
            merged.extend(points.map(|point| (point.at, (source, point.value))));
        }
        merged
    }

    /// Oldest first.
    pub fn of(&self, signal: Signal, source: Source) -> &[Point] {
        self.points
            .get(&(signal, source))
            .map_or(&[], Vec::as_slice)
    }

    pub fn within(&self, signal: Signal, source: Source, slice: Slice) -> &[Point] {
        let points = self.of(signal, source);
        let after = |at: i64| points.partition_point(|point| point.at <= at);
        points
            .get(after(slice.from)..after(slice.to))
            .unwrap_or_default()
    }

    pub fn all(&self, signal: Signal) -> impl Iterator<Item = Point> {
        Source::ALL
            .into_iter()
            .flat_map(move |source| self.of(signal, source))
            .copied()
    }

    pub fn max(&self, signal: Signal) -> Option<f64> {
        self.all(signal).map(|point| point.value).reduce(f64::max)
    }

    /// The value that the best source gives for a slice.
    pub fn value_in(&self, signal: Signal, slice: Slice) -> Option<f64> {
        let last = |source| self.within(signal, source, slice).last();
        Source::ALL
            .into_iter()
            .find_map(last)
            .map(|point| point.value)
    }

    /// The value of a step.
    pub fn value_at(&self, signal: Signal, source: Source, at: i64) -> Option<f64> {
        let points = self.of(signal, source);
        points
            .binary_search_by_key(&at, |point| point.at)
            .ok()
            .map(|index| points[index].value)
    }

    pub fn cpu_limit(&self, slice: Slice) -> Option<f64> {
        let period = || {
            self.value_in(Signal::CpuPeriod, slice)
                .filter(|&period| period > 0.0)
        };
        let from_quota =
            || Some(self.value_in(Signal::CpuQuota, slice)? / period().unwrap_or(100_000.0));
        self.value_in(Signal::CpuLimit, slice)
            .or_else(from_quota)
            .filter(|&cores| cores > 0.0)
    }

    fn memory_limit(&self, slice: Slice) -> Option<f64> {
        self.value_in(Signal::MemoryLimit, slice)
            .and_then(limit_as_written)
    }

    /// The limit in the step that ends `at`, or in the last one before it that shows one.
    fn memory_limit_at(&self, at: i64) -> Option<f64> {
        let steps = self.merged(Signal::StepLimit);
        let (_, &(_, bytes)) = steps.range(..=at).next_back()?;
        limit_as_written(bytes)
    }

    pub fn sources(&self) -> impl Iterator<Item = Source> {
        self.points.keys().map(|&(_, source)| source)
    }

    /// The agent has sampled it, but not from its start.
    pub fn started_unseen(&self, window: Window) -> bool {
        let start = self.of(Signal::Started, Source::Agent).last();
        let first = self.of(Signal::Usage, Source::Agent).first();
        (start.zip(first))
            .is_some_and(|(start, first)| (start.value as i64) < first.at - 3 * window.step)
    }

    /// When the container started, as far as is known: the last start of each day, or else the
    /// beginning of its series.
    pub fn starts(&self, window: Window) -> Vec<i64> {
        let mut starts: Vec<i64> = self
            .all(Signal::Started)
            .map(|point| point.value as i64)
            .collect();
        if starts.is_empty() {
            let first = self.all(Signal::Usage).map(|point| point.at).min();
            starts.extend(
                first
                    .filter(|&at| window.saw_begin(at))
                    .map(|at| at - window.step),
            );
        }
        starts.retain(|start| (0..=window.end).contains(start));
        starts.dedup();
        starts
    }
}

/// cAdvisor writes "no limit" as 0, or on cgroup v1 as nearly 2^63.
fn limit_as_written(bytes: f64) -> Option<f64> {
    // The kernel rounds down to whole pages: `100M` reads back as 99999744.
    let written = (bytes / 1e6).ceil() * 1e6;
    let was_rounded = bytes % MIB != 0.0 && written - bytes < 4096.0;
    let limit = if was_rounded { written } else { bytes };
    (1.0..1e18).contains(&bytes).then_some(limit)
}

#[derive(Default)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    /// The slices in which each source has it.
    pub seen: BTreeSet<(Slice, Source)>,
    /// The slices in which a source has several series for one of its containers.
    pub repeated: BTreeSet<(Slice, Source)>,
    pub namings: BTreeMap<Source, Naming>,
    /// The labels on its series that may name a cluster, with their values.
    pub places: BTreeSet<(Source, &'static str, String)>,
    /// The labels that tell apart series of it which contradict each other.
    pub differing_labels: BTreeSet<String>,
    /// No series named its workload.
    pub is_guessed: bool,
    /// A query about it failed, or was answered in part.
    pub is_partial: bool,
    pub own: Track,
    pub containers: BTreeMap<String, Track>,
}

impl Pod {
    /// A container in a crash loop may never be scraped alive, but a lone one's limit is its pod's too.
    pub fn memory_limit(&self, container: &Track, slice: Slice) -> Option<f64> {
        container.memory_limit(slice).or(self
            .own
            .memory_limit(slice)
            .filter(|_| self.containers.len() == 1))
    }

    /// A pod can be resized in place, and a StatefulSet's new pod has the old name.
    pub fn memory_limit_at(&self, container: &Track, at: i64) -> Option<f64> {
        let is_alone = self.containers.len() == 1;
        let of_pod = || self.own.memory_limit_at(at).filter(|_| is_alone);
        let of_kill = || self.own.value_at(Signal::KillLimit, Source::Agent, at);
        (container.memory_limit_at(at))
            .or_else(|| of_kill().and_then(limit_as_written))
            .or_else(of_pod)
    }

    /// The limit at which the container was last killed, if nothing else is known of it.
    pub fn limit_of_last_kill(&self, container: &Track) -> Option<f64> {
        let kill = container.of(Signal::OomKills, Source::Agent).last()?;
        let is_unseen = container.max(Signal::MemoryLimit).is_none();
        self.memory_limit_at(container, kill.at)
            .filter(|_| is_unseen && !container.was_used())
    }

    /// Where the series that a container's program exports are. Those that name no container
    /// are of the pod's only one, apart from a mesh's proxy.
    pub fn exports_of<'a>(&'a self, container: &'a Track) -> impl Iterator<Item = &'a Track> {
        let is_own = |(name, track): &(&String, &Track)| {
            track.was_used() && !MESH_PROXIES.contains(&&name[..])
        };
        let mut own = self.containers.iter().filter(is_own);
        let is_alone = own
            .next()
            .is_some_and(|(_, it)| std::ptr::eq(it, container))
            && own.next().is_none();
        std::iter::once(container).chain(is_alone.then_some(&self.own))
    }

    pub fn naming(&self, source: Source) -> Naming {
        self.namings.get(&source).copied().unwrap_or_default()
    }

    pub fn is_seen_in(&self, slice: Slice) -> bool {
        let mut sources = Source::ALL.into_iter();
        sources.any(|source| self.seen.contains(&(slice, source)))
    }

    pub fn last_slice(&self) -> Option<Slice> {
        self.seen.last().map(|&(slice, _)| slice)
    }

    /// kube-state-metrics goes on listing a pod that has ended, so that does not count.
    pub fn last_slice_run(&self) -> Option<Slice> {
        let mut seen = self.seen.iter();
        let run = seen.rfind(|(_, source)| *source != Source::StateMetrics);
        run.map(|&(slice, _)| slice)
    }

    /// The first and the last step in which any of its containers ran.
    pub fn life(&self) -> Option<(i64, i64)> {
        let lives = self.containers.values().filter_map(Track::life);
        lives.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }
}

/// Whether the step that ends `at` overlaps the `length` seconds after one of the `starts`.
pub fn is_starting(starts: &[i64], length: i64, step: i64, at: i64) -> bool {
    length > 0
        && starts
            .iter()
            .any(|&start| start <= at && at - step < start + length)
}
