//! A heap, as the program's own series show it. Sizes are in bytes, and the highest of any pod.

use super::revision::Revision;
use crate::model::runtime::Name;
use crate::recommend::series::{Pod, Signal, Source, Track};
use crate::recommend::window::{DAY, Window};
use crate::remote::prometheus::Point;

/// Go comes last, since helpers in Go run beside all kinds of program.
const RUNTIMES: [(Signal, Name); 4] = [
    (Signal::JvmHeap, Name::Jvm),
    (Signal::NodeHeap, Name::Node),
    (Signal::DotnetHeap, Name::Dotnet),
    (Signal::GoHeap, Name::Go),
];

#[derive(Clone, Copy, Debug)]
pub struct HeapHistory {
    pub runtime: Name,
    /// With garbage.
    pub used: f64,
    pub live: f64,
    /// The runtime measured what is live. Otherwise that is the troughs of what is used.
    pub is_after_collection: bool,
    /// What it has taken from the kernel, touched or not.
    pub committed: Option<f64>,
    /// Today's ceiling.
    pub max: Option<f64>,
    /// What it says that it has beside the heap.
    pub beside: Option<f64>,
    /// The peak working set less the heap of the same day, which holds across a change of the heap.
    pub beyond_used: f64,
    pub beyond_committed: f64,
    /// The share of the time that its collector ran.
    pub collecting: Option<f64>,
}

impl HeapHistory {
    pub fn of(tracks: &[(&Pod, &Track)], revision: &Revision, window: Window) -> Option<Self> {
        let of_pod = |index: usize, signal| {
            let (pod, track) = tracks[index];
            let mut series = pod
                .exports_of(track)
                .map(|it| it.of(signal, Source::Application));
            series.find(|points| !points.is_empty()).unwrap_or_default()
        };
        let pods = || 0..tracks.len();
        let highest = |signal| most(pods().flat_map(|it| of_pod(it, signal)).map(|it| it.value));
        let running = |signal| {
            let own = move |pod| {
                of_pod(pod, signal)
                    .iter()
                    .filter(move |it| revision.covers(pod, it.at))
            };
            pods().flat_map(own)
        };
        let (used, runtime) = RUNTIMES
            .into_iter()
            .find(|&(it, _)| running(it).next().is_some())?;
        let after_collection = highest(Signal::HeapAfterCollection);
        // The last full collection may be from before the heap filled, so what has stayed since counts too.
        let stayed = most(pods().filter_map(|pod| late_floor(of_pod(pod, Signal::HeapTrough))));
        let live = match after_collection {
            Some(measured) => measured.max(stayed.unwrap_or(0.0)),
            None => highest(Signal::HeapTrough).or(highest(used))?,
        };
        let collecting = |pod: usize| {
            let (first, last) = tracks[pod].1.life()?;
            let seconds = of_pod(pod, Signal::CollectionSeconds)
                .iter()
                .map(|it| it.value);
            Some(seconds.reduce(|a, b| a + b)? / (last - first + window.step) as f64)
        };
        let beyond = |signal| {
            let of_day = |pod: usize, peak: Point| {
                let mut heaps = of_pod(pod, signal).iter();
                let heap = heaps.find(|it| it.at == peak.at).map(|it| it.value);
                peak.value - heap.or(highest(signal)).unwrap_or(0.0)
            };
            let peaks = |pod: usize| {
                let track = tracks[pod].1;
                let peaks = track.all(Signal::Peak).chain(track.all(Signal::WorkingSet));
                peaks.map(move |peak| of_day(pod, peak))
            };
            pods().flat_map(peaks).fold(0.0, f64::max)
        };
        let committed = highest(Signal::HeapCommitted);
        let max = running(Signal::HeapMax).max_by_key(|point| point.at);
        Some(Self {
            runtime,
            used: highest(used)?,
            live,
            is_after_collection: after_collection.is_some_and(|it| it > live / 2.0),
            committed,
            beyond_used: beyond(used),
            beyond_committed: beyond(committed.map_or(used, |_| Signal::HeapCommitted)),
            // Go without a GOMEMLIMIT shows the largest integer.
            max: max.map(|point| point.value).filter(|&bytes| bytes < 1e18),
            beside: highest(Signal::BesideHeap),
            collecting: most(
                pods()
                    .filter(|&pod| revision.covers(pod, window.end))
                    .filter_map(collecting),
            ),
        })
    }
}

fn most(values: impl Iterator<Item = f64>) -> Option<f64> {
    values.reduce(f64::max)
}

/// The lowest trough in the last quarter of a pod's life, or its last day.
fn late_floor(troughs: &[Point]) -> Option<f64> {
    let (first, last) = (troughs.first()?.at, troughs.last()?.at);
    let late = troughs
        .iter()
        .filter(|it| it.at >= last - DAY.min((last - first) / 4));
    late.map(|point| point.value).reduce(f64::min)
}
