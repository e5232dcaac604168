//! One container's history across all the pods of its workload.

mod cpu;
mod doubts;
mod growth;
mod heap;
mod kills;
mod memory;
mod revision;
mod shares;
mod strain;

use std::collections::{BTreeMap, BTreeSet};

pub use cpu::{CpuHistory, CpuSample};
pub use heap::HeapHistory;
pub use kills::{Cause, Kill};
pub use memory::{MemoryHistory, Peaks};
use revision::Revision;
use strain::Strain;

use super::series::{Pod, Signal, Source, Track};
use super::settings::Settings;
use super::window::{DAY, HOUR, Slice, Window};
use super::workload::replica_set_of;

/// The replica count is the median over this many steps, so that a rollout does not double it.
const REPLICA_STEPS: usize = 5;

#[derive(Default)]
pub struct History {
    pub cpu: CpuHistory,
    pub memory: MemoryHistory,
    /// What its runtime says of itself.
    pub heap: Option<HeapHistory>,
    pub strain: Strain,
    pub current: Settings,
    /// Some source states requests, so that one that is missing is unset.
    pub requests_are_known: bool,
    pub is_init: bool,
    /// The pods that ran it at the end, or when it last ran.
    pub replicas: u64,
    pub is_running: bool,
    /// The workload's newest pods have it.
    pub is_in_newest_pods: bool,
    pub pods: usize,
    /// The time in which any replica has data.
    pub observed_seconds: i64,
    /// From the first data to the last.
    pub span_seconds: i64,
    /// From the first data of the revision that runs now to its last.
    pub revision_seconds: i64,
    /// The part of that time from Monday to Friday, in UTC.
    pub revision_weekday_seconds: i64,
    /// An older revision still runs beside the newest.
    pub is_rolling_out: bool,
    /// The mean number of its pods over the window.
    pub mean_replicas: f64,
    pub last_seen: Option<i64>,
    pub is_partial: bool,
    /// Why its series cannot be believed.
    pub doubt: Option<String>,
    /// Its pod has requests that its containers lack.
    pub has_pod_level_resources: bool,
    pub sources: BTreeSet<Source>,
    pub step: i64,
    pub window_seconds: i64,
}

impl History {
    /// `startup` is the time after a container's start that is kept apart.
    pub fn of(container: &str, pods: &[Pod], window: Window, startup: i64) -> Self {
        let tracks: Vec<(&Pod, &Track)> = pods
            .iter()
            .filter_map(|pod| Some((pod, pod.containers.get(container)?)))
            .collect();
        let revision = Revision::of(&tracks, window);
        let cpu = CpuHistory::of(&tracks, &revision, window, startup);
        let mut alive = BTreeMap::<i64, u64>::new();
        cpu.samples
            .iter()
            .for_each(|sample| *alive.entry(sample.at).or_default() += 1);
        let mut recent: Vec<u64> = alive.values().rev().take(REPLICA_STEPS).copied().collect();
        recent.sort_unstable();
        let span = |is_wanted: fn(&&CpuSample) -> bool| {
            let times = cpu.samples.iter().filter(is_wanted).map(|sample| sample.at);
            let ends = times.clone().min().zip(times.max());
            ends.map_or(0, |(first, last)| last - first + window.step)
        };
        let revision_seconds = span(|sample| sample.is_of_running_revision);
        // An init container has no life of its own to show.
        let life = |(pod, track): &(&Pod, &Track)| track.life().or_else(|| pod.life());
        let last_seen = tracks.iter().filter_map(life).map(|(_, last)| last).max();
        let newest = newest(tracks.iter().copied(), |&(pod, _)| pod, window);
        let sources: BTreeSet<Source> = tracks
            .iter()
            .flat_map(|(_, track)| track.sources())
            .collect();
        let current = newest
            .map(|(pod, track)| settings(pod, track, window))
            .unwrap_or_default();
        // A pod with a limit always has a request, so here the source does not know them.
        let lacks_request = current.memory_limit.is_some() && current.memory_request.is_none();
        let states_requests = |(_, track): (&Pod, &Track)| {
            let mut sources = track.sources();
            sources.any(|source| source == Source::Agent)
                || newest.is_some_and(|(pod, _)| pod.namings.contains_key(&Source::StateMetrics))
                || current.memory_request.is_some()
                || !track
                    .of(Signal::CpuRequest, Source::StateMetrics)
                    .is_empty()
        };
        Self {
            memory: MemoryHistory::of(&tracks, &revision, window, startup),
            heap: HeapHistory::of(&tracks, &revision, window),
            strain: Strain::of(&tracks, &revision, window),
            current,
            requests_are_known: !lacks_request && newest.is_some_and(states_requests),
            is_init: tracks
                .iter()
                .any(|(_, track)| track.max(Signal::IsInit).is_some()),
            replicas: recent.get(recent.len() / 2).copied().unwrap_or(1),
            is_running: (tracks.iter().filter_map(|(_, track)| track.life()))
                .any(|(_, last)| last >= window.end - HOUR.min(window.length() / 2)),
            is_in_newest_pods: is_in_newest_pods(container, pods, window),
            pods: tracks.len(),
            observed_seconds: (alive.len() as i64 * window.step).min(window.length()),
            span_seconds: span(|_| true),
            revision_seconds,
            revision_weekday_seconds: weekday_seconds(last_seen.unwrap_or(0), revision_seconds),
            is_rolling_out: revision.is_rolling_out,
            mean_replicas: cpu.samples.len() as f64 * window.step as f64 / window.length() as f64,
            last_seen,
            is_partial: pods.iter().any(|pod| pod.is_partial),
            doubt: doubts::find(&tracks, window),
            has_pod_level_resources: newest.is_some_and(|(pod, _)| has_own_requests(pod)),
            sources,
            step: window.step,
            window_seconds: window.length(),
            cpu,
        }
    }
}

/// Of the `length` seconds up to `end`, in whole hours.
fn weekday_seconds(end: i64, length: i64) -> i64 {
    // 1970 began on a Thursday.
    let is_weekday = |hour: &i64| ((end - 1 - hour * HOUR).div_euclid(DAY) + 3).rem_euclid(7) < 5;
    (0..length / HOUR).filter(is_weekday).count() as i64 * HOUR
}

/// Of the pods that ran last, the youngest comes from the newest template.
fn newest<'a, T>(
    items: impl Iterator<Item = T>,
    pod: impl Fn(&T) -> &'a Pod,
    window: Window,
) -> Option<T> {
    let lives = Vec::from_iter(items.map(|item| (pod(&item).life().unwrap_or_default(), item)));
    let latest = lives.iter().map(|&((_, last), _)| last).max()?;
    let last = lives.into_iter();
    let last = last.filter(|&((_, last), _)| last >= latest - window.step);
    last.max_by_key(|&(life, _)| life).map(|(_, item)| item)
}

fn is_in_newest_pods(container: &str, pods: &[Pod], window: Window) -> bool {
    let Some(youngest) = newest(pods.iter(), |pod| pod, window) else {
        return false;
    };
    let (_, last) = youngest.life().unwrap_or_default();
    let Slice { from, .. } = window.slice_at((last - 2 * window.step).max(window.start + 1));
    let is_sibling = |pod: &&Pod| replica_set_of(&pod.name) == replica_set_of(&youngest.name);
    let siblings = pods.iter().filter(is_sibling);
    let mut tracks = siblings.filter_map(|pod| pod.containers.get(container));
    tracks.any(|track| track.is_seen_after(from))
}

/// A pod's request is its containers' together, unless `spec.resources` sets one. An init
/// container or an overhead adds to it too, but then the containers seldom go without.
fn has_own_requests(pod: &Pod) -> bool {
    [Signal::CpuRequest, Signal::MemoryRequest]
        .into_iter()
        .any(|signal| {
            let of_pod = pod.own.max(signal).unwrap_or(0.0);
            let requests = || pod.containers.values().map(|track| track.max(signal));
            // One that was never scraped alive has no series of its request.
            pod.containers.values().all(Track::was_used)
                && requests().any(|request| request.unwrap_or(0.0) == 0.0)
                && of_pod > 1.01 * requests().flatten().sum::<f64>()
        })
}

fn settings(pod: &Pod, track: &Track, window: Window) -> Settings {
    let Some(last) = pod.last_slice_run().or(pod.last_slice()) else {
        return Settings::default();
    };
    // The source of the requests may have been down in the last minutes.
    let requests = track
        .all(Signal::CpuRequest)
        .chain(track.all(Signal::MemoryRequest));
    let slice = requests
        .map(|point| point.at)
        .max()
        .map_or(last, |at| window.slice_at(at));
    let stated = |signal| track.value_in(signal, slice).filter(|&amount| amount > 0.0);
    let shares_of = |track: &Track| track.value_in(Signal::CpuShares, slice);
    let all_shares: Vec<f64> = pod.containers.values().filter_map(shares_of).collect();
    let from_shares =
        shares_of(track).and_then(|own| shares::request(own, &all_shares, shares_of(&pod.own)));
    let cpu_limit = track.cpu_limit(slice).or(track.cpu_limit(last));
    let rough_request = from_shares.map(|cores| cores.min(cpu_limit.unwrap_or(cores)));
    let memory_request = stated(Signal::MemoryRequest);
    // With larger pages, rounding can still leave a limit under an equal request.
    let memory_limit = (pod.limit_of_last_kill(track))
        .or(pod.memory_limit(track, slice))
        .or(pod.memory_limit(track, last));
    let memory_limit = memory_limit.map(|limit| limit.max(memory_request.unwrap_or(0.0)));
    let cpu_request = stated(Signal::CpuRequest).or(rough_request);
    // A limit sets no quota on exclusive CPUs, nor where the kubelet is told to set none.
    let is_guaranteed = pod.own.max(Signal::IsGuaranteed).is_some();
    Settings {
        cpu_request,
        cpu_limit: cpu_limit.or(cpu_request.filter(|_| is_guaranteed)),
        memory_request,
        memory_limit,
    }
}
