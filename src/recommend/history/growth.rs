//! Memory that keeps rising.

use std::collections::BTreeMap;

use crate::recommend::window::{DAY, Window};
use crate::remote::prometheus::Point;

/// The peaks of the parts of a history must rise by this factor in all,
const IN_ALL: f64 = 1.05;
/// by this factor in most of them,
const RISE: f64 = 1.005;
/// and never fall by more than noise.
const DIP: f64 = 0.98;
const FEWEST_PARTS: i64 = 4;
const MOST_DAYS: i64 = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub from_bytes: f64,
    pub to_bytes: f64,
    pub seconds: i64,
}

/// `pods` are the trends of the running revision's pods, and `highest` the top of all pods' trends,
/// which shows a rise that goes on from one revision to the next.
pub fn find(pods: &[Vec<Point>], highest: &BTreeMap<i64, f64>, window: Window) -> Option<Growth> {
    let highest = Vec::from_iter(highest.iter().map(|(&at, &value)| Point { at, value }));
    // A restart ends a rise and cures nothing, so each run is looked at by itself too.
    let runs = pods
        .iter()
        .flat_map(|trend| trend.chunk_by(|a, b| b.value > 0.7 * a.value));
    let shortest = DAY.min(window.length() / 2);
    let growths = runs.chain([&highest[..]]);
    let growths = growths.filter_map(|trend| growth(trend, shortest));
    growths.max_by(|a, b| a.to_bytes.total_cmp(&b.to_bytes))
}

/// Whole days are compared where there are enough, so that a daily rhythm is not taken for a rise.
fn growth(trend: &[Point], shortest: i64) -> Option<Growth> {
    let (first, last) = (trend.first()?.at, trend.last()?.at);
    let span = last - first;
    if span < shortest.max(FEWEST_PARTS) {
        return None;
    }
    let over = |parts: i64, length: i64| {
        let peak = |part: i64| {
            let end = last - part * length;
            let points = trend
                .iter()
                .filter(|it| it.at <= end && it.at > end - length);
            points.map(|point| point.value).reduce(f64::max)
        };
        let peaks = (0..parts).rev().map(peak).collect::<Option<Vec<f64>>>()?;
        let rises = peaks.windows(2).filter(|it| it[1] > it[0] * RISE).count();
        let (from_bytes, to_bytes) = (*peaks.first()?, *peaks.last()?);
        let is_rising = peaks.is_sorted_by(|earlier, later| *later >= earlier * DIP)
            && 3 * rises > 2 * (peaks.len() - 1)
            && to_bytes > from_bytes * IN_ALL;
        is_rising.then_some(Growth {
            from_bytes,
            to_bytes,
            seconds: (parts - 1) * length,
        })
    };
    let mut day_counts = (FEWEST_PARTS..=(span / DAY).min(MOST_DAYS)).rev();
    let by_days = day_counts.find_map(|days| over(days, DAY));
    let by_quarters = || over(FEWEST_PARTS, span / FEWEST_PARTS);
    // A rise may have begun only lately.
    let lately = || over(2 * FEWEST_PARTS, span.min(DAY) / FEWEST_PARTS / 2);
    by_days.or_else(by_quarters).or_else(lately)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recommend::window::HOUR;

    fn grows(hours: i64, value: impl Fn(f64) -> f64) -> bool {
        let point = |hour: i64| Point {
            at: hour * HOUR,
            value: value(hour as f64),
        };
        let trend = Vec::from_iter((1..=hours).map(point));
        let window = Window::new(hours * HOUR, hours * HOUR);
        find(&[trend], &BTreeMap::new(), window).is_some()
    }

    #[test]
    fn a_rise_is_told_from_a_rhythm_a_step_and_a_warm_up() {
        let daily = |hour: f64| (hour / 24.0 * std::f64::consts::TAU).sin() * 50.0;
        assert!(grows(168, |hour| 300.0 + hour + daily(hour)));
        assert!(grows(24, |hour| 300.0 + 5.0 * hour));
        assert!(grows(336, |hour| 300.0 + (hour - 310.0).max(0.0) * 10.0));
        assert!(grows(168, |hour| 300.0 + hour % 80.0 * 10.0), "restarted");
        for hours in 24..200 {
            assert!(!grows(hours, |hour| 300.0 + daily(hour)), "{hours} hours");
        }
        assert!(!grows(168, |hour| if hour < 90.0 { 300.0 } else { 400.0 }));
        assert!(!grows(168, |hour| 300.0 + hour.min(20.0) * 10.0));
    }
}
