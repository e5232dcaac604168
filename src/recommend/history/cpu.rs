//! CPU use step by step, with the demand that a limit held back.

use super::revision::Revision;
use crate::analysis::sizing::demand_to_plan_for;
use crate::model::cpu::CpuStretch;
use crate::recommend::series::{Pod, Signal, Source, Track, is_starting};
use crate::recommend::window::Window;
use crate::remote::prometheus::Point;

/// Use at this share of the limit means that work was always waiting.
const SATURATED: f64 = 0.97;
/// A container that uses less than this share of a neighbour's CPU was not what the pod's quota held.
const BYSTANDER: f64 = 0.1;
/// Quotas are enforced in periods of 100 ms unless a node says otherwise.
const PERIODS_PER_SECOND: f64 = 10.0;

/// One pod over one step. Rates are in cores.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuSample {
    pub at: i64,
    /// Tells the samples of one pod, which lie together, from the next pod's.
    pub pod: usize,
    pub usage: f64,
    /// Its use or, if its backlog never cleared, a guess at what it would have used with no limit.
    pub demand: f64,
    /// The limit to try for want of `burst_limit`.
    pub burst: f64,
    /// The share of its active periods that were throttled, or of its running time that was lost.
    pub throttled: f64,
    /// The time held was not recorded, so the demand is a rule of thumb.
    pub is_guess: bool,
    /// The CPU limit that its bursts need, where the agent says.
    pub burst_limit: Option<f64>,
    pub is_starting: bool,
    pub is_of_running_revision: bool,
}

#[derive(Default)]
pub struct CpuHistory {
    pub samples: Vec<CpuSample>,
    /// The highest use over 100 ms.
    pub peak: Option<f64>,
    /// The same, on the days when a container started.
    pub peak_around_starts: Option<f64>,
    /// By [`CpuSample::pod`].
    pub pod_names: Vec<String>,
    /// Rising bounds in cores, each with the number of 100 ms intervals at or under it.
    pub intervals: Vec<(f64, f64)>,
}

impl CpuHistory {
    pub fn of(
        tracks: &[(&Pod, &Track)],
        revision: &Revision,
        window: Window,
        startup: i64,
    ) -> Self {
        let mut history = Self::default();
        for (index, &(pod, track)) in tracks.iter().enumerate() {
            let starts = track.starts(window);
            let mut limit = None;
            for (at, (source, value)) in track.merged(Signal::Usage) {
                let slice = window.slice_at(at);
                let known = limit.filter(|&(its, _)| its == slice);
                let (_, cores) =
                    *limit.insert(known.unwrap_or_else(|| (slice, track.cpu_limit(slice))));
                history.samples.push(CpuSample {
                    pod: index,
                    burst_limit: track.value_at(Signal::BurstLimit, source, at),
                    is_starting: is_starting(&starts, startup, window.step, at),
                    is_of_running_revision: revision.covers(index, at),
                    ..sample(pod, track, source, Point { at, value }, cores)
                });
            }
            let peak = |&at: &i64| track.value_in(Signal::CpuPeak, window.slice_at(at + 1));
            let peaks = starts
                .iter()
                .filter(|&&at| at >= window.start)
                .filter_map(peak);
            history.peak_around_starts = peaks.chain(history.peak_around_starts).reduce(f64::max);
            history.pod_names.push(pod.name.clone());
            history.intervals.extend(&track.intervals);
        }
        history.peak = tracks
            .iter()
            .filter_map(|(_, track)| track.max(Signal::CpuPeak))
            .reduce(f64::max);
        history.intervals.sort_by(|a, b| a.0.total_cmp(&b.0));
        let total = |same: &[(f64, f64)]| (same[0].0, same.iter().map(|&(_, count)| count).sum());
        history.intervals = history
            .intervals
            .chunk_by(|a, b| a.0 == b.0)
            .map(total)
            .collect();
        history
    }
}

fn sample(pod: &Pod, track: &Track, source: Source, point: Point, limit: Option<f64>) -> CpuSample {
    let Point { at, value: usage } = point;
    let rate = |signal| track.value_at(signal, source, at);
    let periods = rate(Signal::Periods).filter(|&periods| periods > 0.0);
    let throttled_periods =
        rate(Signal::ThrottledPeriods).map(|count| count / periods.unwrap_or(PERIODS_PER_SECOND));
    let held = match (
        held_itself(pod, track, source, point),
        held_by_pod(pod, source, point),
    ) {
        (None, None) => None,
        (own, by_pod) => Some(own.unwrap_or(0.0) + by_pod.unwrap_or(0.0)),
    };
    // Under crun, or with its throttling series dropped, this is all that cAdvisor shows.
    let is_pinned = source == Source::Cadvisor
        && limit.is_some_and(|limit| (0.95..1.1).contains(&(usage / limit)));
    let throttled = match held {
        // The pod's quota can hold a container without any period of its own being throttled.
        Some(held) => throttled_periods.unwrap_or(0.0).max(held / (usage + held)),
        None if is_pinned => 1.0,
        None => throttled_periods.unwrap_or(0.0),
    };
    let throttled = throttled.min(1.0);
    // On a busy node it also queues for a CPU between holds, and pressure counts both waits.
    let lost = held.map_or(usage * throttled, |held| {
        held.max(rate(Signal::Waited).unwrap_or(0.0))
    });
    let active = periods.map_or(1.0, |periods| (periods / PERIODS_PER_SECOND).min(1.0));
    let is_at_limit = lost > 0.0 && limit.is_some_and(|limit| usage >= SATURATED * limit);
    // With only the time held to go by, work that always runs or waits may never have caught up.
    let is_only_held_known = limit.is_none() && throttled_periods.is_none();
    let may_be_at_limit = is_only_held_known && lost > 0.0 && usage + lost >= SATURATED;
    let throttled_share = if is_at_limit || may_be_at_limit || is_pinned {
        1.0
    } else {
        active * throttled_periods.unwrap_or(throttled)
    };
    let stretch = CpuStretch::of_rates(usage, lost, throttled_share, limit);
    CpuSample {
        at,
        usage,
        demand: demand_to_plan_for(stretch.demand().cores, usage),
        burst: if lost > 0.0 {
            stretch.next_limit_cores()
        } else {
            usage
        },
        throttled,
        is_guess: held.is_none() && throttled > 0.0,
        ..CpuSample::default()
    }
}

/// Before Linux 6.6 each container may be shown with all the time that its pod's quota held any of
/// them. An idle sidecar that has no throttled period, and no more time than a busy neighbour, lost none.
fn held_itself(pod: &Pod, track: &Track, source: Source, usage: Point) -> Option<f64> {
    let rate = |track: &Track, signal| track.value_at(signal, source, usage.at);
    let held = rate(track, Signal::Held)?;
    let explains = |other: &Track| {
        rate(other, Signal::Usage) > Some(usage.value / BYSTANDER)
            && rate(other, Signal::Held) >= Some(0.95 * held)
    };
    let is_bystander = source == Source::Agent
        && rate(track, Signal::ThrottledPeriods).is_none()
        && pod.containers.values().any(explains);
    (!is_bystander).then_some(held)
}

/// cAdvisor books the time lost to the pod's quota on the pod. It goes to the busiest container.
fn held_by_pod(pod: &Pod, source: Source, usage: Point) -> Option<f64> {
    let is_busier =
        |other: &Track| other.value_at(Signal::Usage, source, usage.at) > Some(usage.value);
    pod.own
        .value_at(Signal::Held, source, usage.at)
        .filter(|_| !pod.containers.values().any(is_busier))
}
