//! What a percentile over all pods and days would miss.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::release::{HEAVIER, LIGHTER, Release, days_to_undercut};
use crate::analysis::sizing::{self, CPU_MARGIN, Distribution};
use crate::recommend::history::{CpuSample, History};
use crate::recommend::window::{DAY, HOUR};

/// Differences below this many cores are noise.
const NOISE: f64 = 0.01;
/// Demand is sustained when it lasts this long.
const SUSTAINED: i64 = HOUR / 2;
/// Busy hours use at least this many times the request that the percentile gives.
const BUSY: f64 = 2.0;

pub fn need(samples: &[&CpuSample]) -> Option<f64> {
    sizing::cpu_request(samples.iter().map(|it| (it.at, it.demand)).collect())
}

fn demands<'a>(samples: impl IntoIterator<Item = &'a &'a CpuSample>) -> Option<Distribution> {
    Distribution::new(samples.into_iter().map(|sample| sample.demand))
}

fn exceeds(cores: f64, factor: f64, other: f64) -> bool {
    cores > other * factor + NOISE
}

/// A young revision is compared with the same hours of the day before, so that noon does not pass
/// for a change.
pub fn release(history: &History, running: &[&CpuSample], older: &[&CpuSample]) -> Release {
    let (Some(now), Some(before)) = (demands(running), demands(older)) else {
        return Release::Alike;
    };
    let hours: HashSet<i64> = running.iter().map(|sample| sample.at - DAY).collect();
    let same_hours = demands(older.iter().filter(|sample| hours.contains(&sample.at)));
    let usual = same_hours.map_or(before.quantile(0.95), |it| it.quantile(0.5));
    let is_heavier = exceeds(now.quantile(0.5), HEAVIER, usual)
        || exceeds(now.quantile(0.95), HEAVIER, before.max());
    let last = older.iter().map(|sample| sample.at).max().unwrap_or(0);
    let mut days = BTreeMap::<i64, Vec<f64>>::new();
    for sample in older {
        let day = days.entry((last - sample.at) / DAY).or_default();
        day.push(sample.demand);
    }
    // The oldest day may be a few quiet hours.
    if days.len() > 1 {
        days.pop_last();
    }
    let daily = days.into_values().filter_map(Distribution::new);
    let daily = Distribution::new(daily.map(|day| day.quantile(0.95)));
    let quiet = daily.map_or(0.0, |it| it.quantile(days_to_undercut(history)));
    let is_lighter = now.quantile(0.95) + NOISE < LIGHTER * quiet;
    Release::judge(history, is_heavier, is_lighter)
}

/// The place and the need of a pod that needs far more than `request`.
pub fn hot_replica(samples: &[&CpuSample], request: f64, step: i64) -> Option<(usize, f64)> {
    let pods = || samples.chunk_by(|a, b| a.pod == b.pod);
    // A pod that lived only through the busy hours is no hotter than the others were then.
    let longest = pods().map(<[_]>::len).max()? as i64;
    let shortest = (DAY / step).min(longest / 2);
    let latest = samples.iter().map(|sample| sample.at).max()?;
    let is_telling = |pod: &&[&CpuSample]| {
        let is_running = pod.last().is_some_and(|last| last.at >= latest - step);
        let is_always_hot = || demands(*pod).is_some_and(|it| it.quantile(0.1) > BUSY * request);
        pod.len() as i64 >= shortest
            || (is_running && pod.len() as i64 * step >= SUSTAINED && is_always_hot())
    };
    let needs = pods().filter(is_telling);
    let needs = needs.filter_map(|pod| Some((pod[0].pod, need(pod)?)));
    let hottest = needs.max_by(|a, b| a.1.total_cmp(&b.1));
    hottest.filter(|&(_, need)| pods().count() > 1 && exceeds(need, HEAVIER, request))
}

/// What it needs in spells that are too short for the percentile, and either recur or go on now.
pub fn busy_hours(samples: &[&CpuSample], request: f64, step: i64) -> Option<f64> {
    let is_busy = |sample: &CpuSample| exceeds(sample.demand, BUSY, request);
    let spells = samples
        .chunk_by(|a, b| a.pod == b.pod && is_busy(a) && is_busy(b))
        .filter(|spell| is_busy(spell[0]) && spell.len() as i64 * step >= SUSTAINED);
    let spells = Vec::from_iter(spells);
    let times = || samples.iter().map(|sample| sample.at);
    let (first, latest) = times().min().zip(times().max())?;
    let days = BTreeSet::from_iter(spells.iter().map(|spell| (latest - spell[0].at) / DAY));
    let goes_on = |spell: &&[&CpuSample]| spell.iter().any(|it| it.at >= latest - step);
    // Two days are too few to tell whether a spell recurs.
    let counts = days.len() > 1 || latest - first < 2 * DAY || spells.iter().any(goes_on);
    let busy = demands(spells.into_iter().flatten()).filter(|_| counts)?;
    Some(busy.quantile(0.5) * (1.0 + CPU_MARGIN))
}
