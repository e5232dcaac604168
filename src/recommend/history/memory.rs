//! Memory's peaks, and the signs that a limit cut them off.

use std::collections::BTreeMap;

use crate::analysis::sizing::vpa;
use crate::client::prometheus::Point;
use crate::recommend::series::{Pod, Signal, Source, Track, is_starting};
use crate::recommend::window::{DAY, Window};

/// With the working set further below memory.high than this, reaching it only dropped cache.
const NEAR_HIGH: f64 = 0.9;

/// Sizes are in bytes, and each is the highest over all pods.
#[derive(Default)]
pub struct MemoryHistory {
    /// The working set, at 100 ms where the agent ran and as scraped elsewhere.
    pub peak: Option<f64>,
    pub startup_peak: Option<f64>,
    pub running_peak: Option<f64>,
    /// The kernel's own high-water mark less the page cache: a peak that cAdvisor's samples missed.
    pub hidden_peak: Option<f64>,
    /// Each pod's highest scraped working set on each day, which is what VPA and KRR see.
    pub scraped_daily: Vec<vpa::Sample>,
    /// Page cache outside the working set. From cAdvisor, all page cache.
    pub cache: Option<f64>,
    /// Page cache that counts as working set.
    pub active_cache: Option<f64>,
    pub oom_kills: u64,
    /// The time of the last kill, and the highest limit (or else peak) at which there was one.
    pub oom: Option<(i64, f64)>,
    /// Kills in its pods that could have been of any of their containers.
    pub unattributed_kills: u64,
    /// Where memory.high held it.
    pub held_at: Option<f64>,
}

impl MemoryHistory {
    pub fn of(tracks: &[(&Pod, &Track)], window: Window, startup: i64) -> Self {
        let mut history = Self::default();
        for &(pod, track) in tracks {
            history.add_peaks(track, window, startup);
            history.add_kills(pod, track, window);
            history.add_holds(track, window);
            let mut days = BTreeMap::<i64, Option<f64>>::new();
            for point in track.all(Signal::WorkingSet) {
                raise(
                    days.entry((window.end - point.at) / DAY).or_default(),
                    Some(point.value),
                );
            }
            let dated = |(age, peak): (i64, Option<f64>)| Some((window.end - age * DAY, peak?));
            history
                .scraped_daily
                .extend(days.into_iter().filter_map(dated));
            raise(&mut history.cache, track.max(Signal::Cache));
            raise(&mut history.active_cache, track.max(Signal::ActiveCache));
            let mark = track
                .max(Signal::HighWaterMark)
                .zip(track.max(Signal::Cache));
            raise(
                &mut history.hidden_peak,
                mark.map(|(mark, cache)| mark - cache),
            );
        }
        history
    }

    pub fn is_capped(&self) -> bool {
        self.oom_kills > 0 || self.unattributed_kills > 0 || self.held_at.is_some()
    }

    fn add_peaks(&mut self, track: &Track, window: Window, startup: i64) {
        for point in track.all(Signal::Peak).chain(track.all(Signal::WorkingSet)) {
            raise(&mut self.peak, Some(point.value));
            if track
                .value_in(Signal::StepPeak, window.slice_at(point.at))
                .is_none()
            {
                raise(&mut self.running_peak, Some(point.value));
            }
        }
        let starts = track.starts(window);
        for point in track.all(Signal::StepPeak) {
            let is_starting = is_starting(&starts, startup, window.step, point.at);
            raise(
                if is_starting {
                    &mut self.startup_peak
                } else {
                    &mut self.running_peak
                },
                Some(point.value),
            );
        }
    }

    fn add_kills(&mut self, pod: &Pod, track: &Track, window: Window) {
        let mut kills = kills_of(track, window);
        let of_pod = rises(pod.own.of(Signal::OomKills, Source::Agent), window);
        let named: u64 = pod
            .containers
            .values()
            .map(|track| total(&kills_of(track, window)))
            .sum();
        if total(&of_pod) > named && pod.containers.len() == 1 {
            kills = of_pod;
        } else {
            self.unattributed_kills += total(&of_pod).saturating_sub(named);
        }
        self.oom_kills += total(&kills);
        let last_limit = || {
            window
                .slices()
                .find_map(|slice| pod.memory_limit(track, slice))
        };
        for kill in kills {
            let peak = || track.max(Signal::Peak).or(track.max(Signal::WorkingSet));
            let size = pod
                .memory_limit(track, window.slice_at(kill.at))
                .or_else(last_limit)
                .or_else(peak);
            let (last, highest) = self.oom.unwrap_or_default();
            self.oom = size
                .map(|size| (last.max(kill.at), highest.max(size)))
                .or(self.oom);
        }
    }

    fn add_holds(&mut self, track: &Track, window: Window) {
        for event in track.all(Signal::HighEvents) {
            let value = |signal| track.value_in(signal, window.slice_at(event.at));
            let peak = value(Signal::Peak)
                .or(value(Signal::WorkingSet))
                .unwrap_or(0.0);
            let high = value(Signal::MemoryHigh).unwrap_or(peak);
            raise(
                &mut self.held_at,
                (peak >= NEAR_HIGH * high).then_some(peak.max(high)),
            );
        }
    }
}

fn raise(highest: &mut Option<f64>, value: Option<f64>) {
    *highest = [*highest, value].into_iter().flatten().reduce(f64::max);
}

fn total(rises: &[Point]) -> u64 {
    rises.iter().map(|rise| rise.value).sum::<f64>().round() as u64
}

/// The sources count the same kills, so the one that saw most is believed.
fn kills_of(track: &Track, window: Window) -> Vec<Point> {
    let counted = |source| rises(track.of(Signal::OomKills, source), window);
    let accounts = [
        kills_by_status(track, window),
        counted(Source::Cadvisor),
        counted(Source::Agent),
    ];
    accounts
        .into_iter()
        .max_by_key(|kills| total(kills))
        .unwrap_or_default()
}

/// The steps of a counter whose zeros are left out. Unlike `increase`, this counts a first value of
/// 1, which is all that a container killed at its start ever shows.
fn rises(counter: &[Point], window: Window) -> Vec<Point> {
    let mut before = counter
        .first()
        .filter(|first| !window.saw_begin(first.at))
        .map_or(0.0, |first| first.value);
    let rise = |point: &Point| {
        let value = if point.value < before {
            point.value
        } else {
            point.value - before
        };
        before = point.value;
        (value > 0.0).then_some(Point {
            at: point.at,
            value,
        })
    };
    counter.iter().filter_map(rise).collect()
}

/// A pod's status keeps its last reason for ever, so a kill is a new reason, or a restart under it.
fn kills_by_status(track: &Track, window: Window) -> Vec<Point> {
    let reasons = track.of(Signal::LastEndedByOom, Source::StateMetrics);
    let restarts = |point: &Point| track.value_at(Signal::Restarts, Source::StateMetrics, point.at);
    let first = reasons
        .first()
        .filter(|first| window.saw_begin(first.at) || restarts(first).is_none());
    let again = |pair: &[Point]| {
        let restarts = restarts(&pair[1])? - restarts(&pair[0])?;
        (restarts > 0.0).then_some(Point {
            at: pair[1].at,
            value: restarts,
        })
    };
    first
        .copied()
        .into_iter()
        .chain(reasons.windows(2).filter_map(again))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counter(points: &[(i64, f64)]) -> Vec<Point> {
        points
            .iter()
            .map(|&(at, value)| Point { at, value })
            .collect()
    }

    #[test]
    fn only_kills_inside_the_window_count() {
        let kills = |points| total(&rises(&counter(points), Window::new(DAY, DAY)));
        assert_eq!(kills(&[(300, 3.0), (600, 3.0)]), 0);
        assert_eq!(kills(&[(300, 3.0), (600, 5.0), (900, 1.0)]), 3);
        assert_eq!(kills(&[(9000, 1.0), (9300, 1.0)]), 1);
    }

    #[test]
    fn an_old_termination_reason_needs_a_new_restart() {
        let kills = |restarts: &[(i64, f64)]| {
            let mut track = Track::default();
            track.add(
                Signal::LastEndedByOom,
                Source::StateMetrics,
                counter(&[(300, 1.0), (600, 1.0)]),
            );
            track.add(Signal::Restarts, Source::StateMetrics, counter(restarts));
            total(&kills_of(&track, Window::new(DAY, DAY)))
        };
        assert_eq!(kills(&[(300, 4.0), (600, 4.0)]), 0);
        assert_eq!(kills(&[(300, 4.0), (600, 6.0)]), 2);
        assert_eq!(
            kills(&[]),
            1,
            "with no count of restarts, the kill may be recent"
        );
    }
}
