//! What Prometheus holds about one pod, as fetched.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::window::{Slice, Window};
use crate::analysis::sizing::MIB;
use crate::client::prometheus::Point;

/// In order of preference, where two tell the same thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Source {
    #[serde(rename = "cgsight")]
    Agent,
    #[serde(rename = "kube-state-metrics")]
    StateMetrics,
    #[serde(rename = "cadvisor")]
    Cadvisor,
}

impl Source {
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
    StepPeak,
    OomKills,
    LastEndedByOom,
    Restarts,
    // A point for each slice.
    CpuPeak,
    Peak,
    WorkingSet,
    HighWaterMark,
    Cache,
    ActiveCache,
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
    /// Kept in [`Track::intervals`].
    Intervals,
}

/// The series of one container, or of a pod's own cgroup.
#[derive(Default)]
pub struct Track {
    points: BTreeMap<(Signal, Source), Vec<Point>>,
    /// Pairs of an upper bound in cores, and a number of 100 ms intervals at or under it.
    pub intervals: Vec<(f64, f64)>,
}

impl Track {
    pub fn add(&mut self, signal: Signal, source: Source, new: Vec<Point>) {
        let points = self.points.entry((signal, source)).or_default();
        let place =
            points.partition_point(|point| new.first().is_some_and(|first| point.at < first.at));
        points.splice(place..place, new);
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

    /// cAdvisor writes "no limit" as 0, or on cgroup v1 as nearly 2^63.
    fn memory_limit(&self, slice: Slice) -> Option<f64> {
        let bytes = self
            .value_in(Signal::MemoryLimit, slice)
            .filter(|bytes| (1.0..1e18).contains(bytes))?;
        // The kernel rounds down to whole pages: `100M` reads back as 99999744.
        let written = (bytes / 1e6).ceil() * 1e6;
        Some(if bytes % MIB != 0.0 && written - bytes < 4096.0 {
            written
        } else {
            bytes
        })
    }

    pub fn sources(&self) -> impl Iterator<Item = Source> {
        self.points.keys().map(|&(_, source)| source)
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

#[derive(Default)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    /// The slices in which each source has it.
    pub seen: BTreeSet<(Slice, Source)>,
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

    pub fn last_slice(&self) -> Option<Slice> {
        self.seen.last().map(|&(slice, _)| slice)
    }
}

/// Whether the step that ends `at` overlaps the `length` seconds after one of the `starts`.
pub fn is_starting(starts: &[i64], length: i64, step: i64, at: i64) -> bool {
    length > 0
        && starts
            .iter()
            .any(|&start| start <= at && at - step < start + length)
}
