//! OOM kills, from whichever series shows them, each with its cause and the limit of its time.

use std::collections::BTreeSet;

use crate::analysis::sizing::MIB;
use crate::recommend::series::{Pod, Signal, Source, Track};
use crate::recommend::window::{HOUR, Window};
use crate::remote::prometheus::Point;

/// A peak this close to the limit leaves no doubt.
const AT_THE_LIMIT: f64 = 0.9;
/// How far a container may plausibly grow unseen between two samples: to this many times its
/// peak, or by this many bytes. The agent samples ten times a second, and cAdvisor every 15 s.
const UNSEEN_BY_AGENT: (f64, f64) = (2.0, 512.0 * MIB);
const UNSEEN_BY_SCRAPES: (f64, f64) = (4.0, 1024.0 * MIB);
/// A node that runs out does not pick one container again and again.
const REPEATED_KILLS: usize = 3;
/// Even so, a leap to more than this many times the peak is not presumed.
const LONGEST_LEAP: f64 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    OwnLimit,
    /// It was far from its limit, and nothing but repetition would say that it reached it.
    Unclear,
    /// It had no limit, or did not reach it: its node or its pod ran out.
    Elsewhere,
}

#[derive(Clone, Copy, Debug)]
pub struct Kill {
    pub at: i64,
    pub cause: Cause,
    pub limit: Option<f64>,
    /// The highest working set seen around that time.
    pub peak: Option<f64>,
    pub is_of_running_revision: bool,
}

#[derive(Default)]
pub struct Kills {
    pub count: u64,
    /// A kill that several sources show is here several times.
    pub sightings: Vec<Kill>,
    /// Kills in its pods that could have been of any of their containers.
    pub unattributed: u64,
}

impl Kills {
    pub fn of(
        tracks: &[(&Pod, &Track)],
        window: Window,
        is_of_running_revision: impl Fn(usize, i64) -> bool,
    ) -> Self {
        let mut kills = Self::default();
        for (index, &(pod, track)) in tracks.iter().enumerate() {
            let mut all = accounts(track, window);
            let counted = rises(pod.own.of(Signal::OomKills, Source::Agent), track, window);
            let dated = Some(by_time(pod, window)).filter(|dated| total(dated) > total(&counted));
            let of_pod = dated.unwrap_or(counted);
            let tracks = pod.containers.values();
            let named: u64 = tracks.map(|track| most(&accounts(track, window))).sum();
            if pod.containers.len() == 1 {
                all.push(of_pod);
            } else {
                kills.unattributed += total(&of_pod).saturating_sub(named);
            }
            kills.count = kills.count.saturating_add(most(&all));
            let describe = |&Point { at, .. }: &Point| Kill {
                is_of_running_revision: is_of_running_revision(index, at),
                ..describe(pod, track, at, window)
            };
            kills.sightings.extend(all.iter().flatten().map(describe));
        }
        // One shortage may take several replicas at once.
        let hours = BTreeSet::from_iter(kills.sightings.iter().map(|kill| kill.at / HOUR));
        let is_repeated = hours.len().min(kills.count as usize) >= REPEATED_KILLS;
        for kill in &mut kills.sightings {
            let is_in_reach = kill.limit <= kill.peak.map(|peak| peak * LONGEST_LEAP);
            if kill.cause == Cause::Unclear && is_repeated && is_in_reach {
                kill.cause = Cause::OwnLimit;
            }
        }
        kills
    }
}

fn describe(pod: &Pod, track: &Track, at: i64, window: Window) -> Kill {
    let slices = [at, (at - 2 * window.step).max(window.start + 1)].map(|at| window.slice_at(at));
    let highest = |track: &Track, signal| {
        let values = slices.iter().filter_map(|&it| track.value_in(signal, it));
        values.reduce(f64::max)
    };
    let of_lone_pod = highest(&pod.own, Signal::Peak).filter(|_| pod.containers.len() == 1);
    let fine_peak = [highest(track, Signal::Peak), of_lone_pod].into_iter();
    let fine_peak = fine_peak.flatten().reduce(f64::max);
    let peak = fine_peak.or(highest(track, Signal::WorkingSet));
    let limit = pod.memory_limit_at(track, at).or_else(|| {
        let mut slices = slices.into_iter().chain(window.slices());
        slices.find_map(|slice| pod.memory_limit(track, slice))
    });
    let [own_ooms, pod_ooms] = [track, &pod.own].map(|track| highest(track, Signal::LimitOoms));
    // The container's count goes with its cgroup. The pod's does too, unless the pod lives on.
    let pod_denies = pod_ooms == Some(0.0) && track.all(Signal::Usage).any(|it| it.at > at);
    let (factor, leap) = fine_peak.map_or(UNSEEN_BY_SCRAPES, |_| UNSEEN_BY_AGENT);
    let cause = match (limit, peak) {
        _ if limit.is_some() && (own_ooms > Some(0.0) || pod_ooms > Some(0.0)) => Cause::OwnLimit,
        (None, _) => Cause::Elsewhere,
        (Some(limit), Some(peak)) if peak >= AT_THE_LIMIT * limit => Cause::OwnLimit,
        _ if pod_denies => Cause::Elsewhere,
        (Some(limit), Some(peak)) if limit > (peak * factor).max(peak + leap) => {
            fine_peak.map_or(Cause::Unclear, |_| Cause::Elsewhere)
        }
        _ => Cause::OwnLimit,
    };
    Kill {
        at,
        cause,
        limit,
        peak,
        is_of_running_revision: true,
    }
}

fn total(rises: &[Point]) -> u64 {
    rises.iter().map(|rise| rise.value).sum::<f64>().round() as u64
}

/// The sources count the same kills, so the one that saw most is believed.
fn most(accounts: &[Vec<Point>]) -> u64 {
    accounts.iter().map(|it| total(it)).max().unwrap_or(0)
}

/// The kills that each source shows.
fn accounts(track: &Track, window: Window) -> Vec<Vec<Point>> {
    let counted = |signal, source| rises(track.of(signal, source), track, window);
    let mut processes = counted(Signal::KilledProcesses, Source::Agent);
    // One kill takes several processes, and counts some twice.
    processes.iter_mut().for_each(|rise| rise.value = 1.0);
    vec![
        by_last_state(track, window),
        by_present_state(track, window),
        counted(Signal::OomKills, Source::Cadvisor),
        counted(Signal::OomKills, Source::Agent),
        processes,
    ]
}

/// Zeros are left out of these series, so a gap during which the container ran was a zero.
fn was_zero_between(track: &Track, earlier: &Point, later: &Point, window: Window) -> bool {
    let gap = earlier.at + window.step..later.at;
    !gap.is_empty() && track.all(Signal::Usage).any(|it| gap.contains(&it.at))
}

/// The steps of a counter. Unlike `increase`, this counts a first value of 1, which is all that a
/// container killed at its start ever shows.
fn rises(counter: &[Point], track: &Track, window: Window) -> Vec<Point> {
    let ran_before = |at| track.all(Signal::Usage).any(|it| it.at < at);
    let first =
        (counter.first()).filter(|first| window.saw_begin(first.at) || ran_before(first.at));
    let rise = |pair: &[Point]| {
        let (earlier, later) = (pair[0], pair[1]);
        if later.value < earlier.value || was_zero_between(track, &earlier, &later, window) {
            return Some(later);
        }
        let value = later.value - earlier.value;
        (value > 0.0).then_some(Point { value, ..later })
    };
    let later = counter.windows(2).filter_map(rise);
    first.copied().into_iter().chain(later).collect()
}

/// A counter hides a kill before its first sample, and Google's collector one in that sample. A time does not.
fn by_time(pod: &Pod, window: Window) -> Vec<Point> {
    let mut times = pod.own.of(Signal::KillTime, Source::Agent).to_vec();
    times.retain(|time| time.value > window.start as f64);
    times.dedup_by_key(|time| time.value);
    let once = |time: Point| Point { value: 1.0, ..time };
    times.into_iter().map(once).collect()
}

/// A pod that has ended keeps its reason until it is deleted, so a kill is the reason's appearing.
fn by_present_state(track: &Track, window: Window) -> Vec<Point> {
    let reasons = track.of(Signal::EndedByOom, Source::StateMetrics);
    let first = reasons.first();
    let first = first.filter(|first| window.saw_begin(first.at) || track.was_used());
    let again = reasons.windows(2);
    let again = again.filter(|pair| was_zero_between(track, &pair[0], &pair[1], window));
    let kills = first.into_iter().chain(again.map(|pair| &pair[1]));
    kills.copied().collect()
}

/// A pod's status keeps its last reason for ever, so a kill is a new reason, or a restart under it.
fn by_last_state(track: &Track, window: Window) -> Vec<Point> {
    let reasons = track.of(Signal::LastEndedByOom, Source::StateMetrics);
    let restarts = |point: &Point| track.value_at(Signal::Restarts, Source::StateMetrics, point.at);
    let first = reasons
        .first()
        .filter(|first| window.saw_begin(first.at) || restarts(first).is_none());
    let again = |pair: &[Point]| {
        if was_zero_between(track, &pair[0], &pair[1], window) {
            return Some(pair[1]);
        }
        let value = restarts(&pair[1])? - restarts(&pair[0])?;
        (value > 0.0).then_some(Point { value, ..pair[1] })
    };
    let later = reasons.windows(2).filter_map(again);
    first.copied().into_iter().chain(later).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recommend::window::DAY;

    type Series<'a> = (Signal, Source, &'a [(i64, f64)]);

    fn kills(series: &[Series]) -> u64 {
        let mut track = Track::default();
        for &(signal, source, points) in series {
            let points = points.iter().map(|&(at, value)| Point { at, value });
            track.add(signal, source, points.collect());
        }
        most(&accounts(&track, Window::new(DAY, DAY)))
    }

    #[test]
    fn only_kills_inside_the_window_count() {
        let counted = |points| kills(&[(Signal::OomKills, Source::Agent, points)]);
        assert_eq!(counted(&[(300, 3.0), (600, 3.0)]), 0);
        assert_eq!(counted(&[(300, 3.0), (600, 5.0), (900, 1.0)]), 3);
        assert_eq!(counted(&[(9000, 1.0), (9300, 1.0)]), 1);
    }

    #[test]
    fn a_new_pod_of_the_old_name_counts_from_zero() {
        let counter = (
            Signal::OomKills,
            Source::Agent,
            &[(900, 1.0), (9000, 1.0)][..],
        );
        assert_eq!(kills(&[counter]), 1, "nothing was scraped in between");
        let usage = (Signal::Usage, Source::Agent, &[(3000, 0.1)][..]);
        assert_eq!(kills(&[counter, usage]), 2);
    }

    #[test]
    fn an_old_termination_reason_needs_a_new_restart() {
        let with = |restarts| {
            let reasons = &[(300, 1.0), (600, 1.0)];
            kills(&[
                (Signal::LastEndedByOom, Source::StateMetrics, reasons),
                (Signal::Restarts, Source::StateMetrics, restarts),
            ])
        };
        assert_eq!(with(&[(300, 4.0), (600, 4.0)]), 0);
        assert_eq!(with(&[(300, 4.0), (600, 6.0)]), 2);
        assert_eq!(with(&[]), 1, "with no count of restarts, it may be recent");
    }
}
