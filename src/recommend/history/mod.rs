//! One container's history across all the pods of its workload.

mod cpu;
mod memory;
mod shares;

use std::collections::{BTreeMap, BTreeSet};

pub use cpu::{CpuHistory, CpuSample};
pub use memory::MemoryHistory;

use super::series::{Pod, Signal, Source, Track};
use super::window::{HOUR, Window};

/// The replica count is the median over this many steps, so that a rollout does not double it.
const REPLICA_STEPS: usize = 5;

/// Requests and limits, in cores and bytes. `None` is unset or unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settings {
    pub cpu_request: Option<f64>,
    pub cpu_limit: Option<f64>,
    pub memory_request: Option<f64>,
    pub memory_limit: Option<f64>,
}

#[derive(Default)]
pub struct History {
    pub cpu: CpuHistory,
    pub memory: MemoryHistory,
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
    pub last_seen: Option<i64>,
    pub is_partial: bool,
    pub sources: BTreeSet<Source>,
}

impl History {
    /// `startup` is the time after a container's start that is kept apart.
    pub fn of(container: &str, pods: &[Pod], window: Window, startup: i64) -> Self {
        let tracks: Vec<(&Pod, &Track)> = pods
            .iter()
            .filter_map(|pod| Some((pod, pod.containers.get(container)?)))
            .collect();
        let cpu = CpuHistory::of(&tracks, window, startup);
        let mut alive = BTreeMap::<i64, u64>::new();
        cpu.samples
            .iter()
            .for_each(|sample| *alive.entry(sample.at).or_default() += 1);
        let mut recent: Vec<u64> = alive.values().rev().take(REPLICA_STEPS).copied().collect();
        recent.sort_unstable();
        let (first, last_seen) = (
            alive.keys().next().copied(),
            alive.keys().next_back().copied(),
        );
        let newest = tracks.iter().max_by_key(|(pod, track)| recency(pod, track));
        let newest_slice = newest.and_then(|(pod, _)| pod.last_slice());
        let sources: BTreeSet<Source> = tracks
            .iter()
            .flat_map(|(_, track)| track.sources())
            .collect();
        let current = newest
            .map(|(pod, track)| settings(pod, track, window))
            .unwrap_or_default();
        // A pod with a limit always has a request, so here the source does not know them.
        let lacks_request = current.memory_limit.is_some() && current.memory_request.is_none();
        Self {
            memory: MemoryHistory::of(&tracks, window, startup),
            current,
            requests_are_known: !lacks_request
                && sources.iter().any(|&source| source != Source::Cadvisor),
            is_init: tracks
                .iter()
                .any(|(_, track)| track.max(Signal::IsInit).is_some()),
            replicas: recent.get(recent.len() / 2).copied().unwrap_or(1),
            is_running: last_seen
                .is_some_and(|at| at >= window.end - HOUR.min(window.length() / 2)),
            is_in_newest_pods: newest_slice == pods.iter().filter_map(Pod::last_slice).max(),
            pods: tracks.len(),
            observed_seconds: (alive.len() as i64 * window.step).min(window.length()),
            span_seconds: first
                .zip(last_seen)
                .map_or(0, |(first, last)| last - first + window.step),
            last_seen,
            is_partial: pods.iter().any(|pod| pod.is_partial),
            sources,
            cpu,
        }
    }
}

/// Of the pods that ran last, the youngest comes from the newest template.
fn recency(pod: &Pod, track: &Track) -> impl Ord + use<> {
    let times = || track.all(Signal::Usage).map(|point| point.at);
    (pod.last_slice(), times().max(), times().min())
}

fn settings(pod: &Pod, track: &Track, window: Window) -> Settings {
    let Some(last) = pod.last_slice() else {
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
    let memory_limit = pod
        .memory_limit(track, slice)
        .or(pod.memory_limit(track, last));
    let memory_limit = memory_limit.map(|limit| limit.max(memory_request.unwrap_or(0.0)));
    Settings {
        cpu_request: stated(Signal::CpuRequest).or(rough_request),
        cpu_limit,
        memory_request,
        memory_limit,
    }
}
