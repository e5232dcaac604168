//! Whether the lows lie on a rising line. docs/internals/verdicts.md gives the rule and how well it does.

use super::{Bucket, Scale, WIDTHS};
use crate::model::{Growth, Leak, Millis, millis_to_seconds};

const FEWEST_BUCKETS: usize = 8;
/// Of the limit.
const LEAST_RISE: f64 = 0.05;
/// A warm-up is straight too for a while, so a line is followed only this part of its length onward.
const FURTHEST_FORECAST: f64 = 0.65;
/// Of the rise. One large step lies further than this from any line.
const MOST_SCATTER: f64 = 0.06;
/// The later half's slope over the earlier half's. Below it, the growth is levelling off.
const STEADY: std::ops::RangeInclusive<f64> = 0.75..=1.4;
/// The last quarter's slope over the whole's. The two halves of a day's swell are alike, but its end is flatter.
const LEAST_OF_LATE: f64 = 0.75;
/// Of the rise. Memory that is this far under its line has stopped growing.
const MOST_SHORTFALL: f64 = 0.1;
/// Of the rise. Memory that has given this much back before is being collected.
const COLLECTED: f64 = 0.4;

/// Every container that grows is searched for such a rise, and its start need not be exact.
const FREE_STRIDE: usize = 4;
/// In KiB, and of the present level, where no limit gives a scale.
const LEAST_FREE_RISE: (f64, f64) = (16.0 * 1024.0, 0.1);

/// `age` is the time since the first sample, and `level` the present one in KiB.
pub fn leak(scales: &[Scale], age: Millis, level: u32, limit_bytes: u64) -> Option<Leak> {
    let limit = (limit_bytes >> 10) as f64;
    let is_in_reach = |scale: &Scale, rise: f64| {
        let highest = scale.closed.iter().map(|it| it.high).fold(level, u32::max);
        limit - f64::from(highest) <= 2.0 * FURTHEST_FORECAST * rise
    };
    let search = Search {
        least_rise: LEAST_RISE * limit,
        stride: 1,
        is_in_reach,
    };
    search.run(scales, age, level, |present, buckets, lows| {
        let (now, rise) = (present.now(buckets), lows.slope * buckets.len() as f64);
        // A rising bucket has its low at its start and its high at its end.
        let highs = Line::through(buckets, |bucket| f64::from(bucket.high));
        let by_highs = (highs.slope > 0.0 && highs.scatter <= 2.0 * MOST_SCATTER * rise)
            .then(|| highs.reaches(limit) + 1.0);
        let left = (lows.reaches(limit).min(by_highs.unwrap_or(f64::MAX)) - now).max(0.0);
        let growth = present.growth(buckets, lows);
        (left <= FURTHEST_FORECAST * now).then(|| Leak {
            bytes_per_second: growth.bytes_per_second,
            grown_seconds: growth.grown_seconds,
            seconds_to_limit: (left * present.bucket_seconds).round(),
            limit_bytes,
        })
    })
}

/// The same line, wherever it leads.
pub fn rise(scales: &[Scale], age: Millis, level: u32) -> Option<Growth> {
    let least = LEAST_FREE_RISE.0.max(LEAST_FREE_RISE.1 * f64::from(level));
    let search = Search {
        least_rise: least,
        stride: FREE_STRIDE,
        is_in_reach: |_: &Scale, _| true,
    };
    search.run(scales, age, level, |present, buckets, lows| {
        Some(present.growth(buckets, lows))
    })
}

struct Search<InReach> {
    least_rise: f64,
    /// How many buckets apart the starts of a line are tried.
    stride: usize,
    /// Whether a scale that has risen by this much could hold an answer.
    is_in_reach: InReach,
}

impl<InReach: Fn(&Scale, f64) -> bool> Search<InReach> {
    /// What `take` makes of the longest straight rise that it accepts.
    fn run<T>(
        &self,
        scales: &[Scale],
        age: Millis,
        level: u32,
        take: impl Fn(&Present, &[Bucket], &Line) -> Option<T>,
    ) -> Option<T> {
        let mut longest_first = scales.iter().zip(WIDTHS).enumerate().rev();
        longest_first.find_map(|(index, (scale, width))| {
            let lows = || scale.closed.iter().map(|bucket| bucket.low);
            // These spare all the rest for a container that is flat, or far from its limit.
            let most_rise = f64::from(lows().next_back()? - lows().min()?);
            if most_rise < self.least_rise / 2.0 || !(self.is_in_reach)(scale, most_rise) {
                return None;
            }
            let buckets = Vec::from_iter(scale.closed.iter().copied());
            let present = Present {
                open_part: (age % width) as f64 / width as f64,
                level: level.into(),
                bucket_seconds: millis_to_seconds(width),
                least_rise: self.least_rise,
                largest_fall: scales
                    .iter()
                    .skip(index)
                    .take(3)
                    .map(largest_fall)
                    .max()?
                    .into(),
            };
            (0..=buckets.len().checked_sub(FEWEST_BUCKETS)?)
                .step_by(self.stride)
                .find_map(|start| {
                    let buckets = &buckets[start..];
                    take(&present, buckets, &present.straight_rise(buckets)?)
                })
        })
    }
}

fn largest_fall(scale: &Scale) -> u32 {
    let falls = scale.closed.iter().scan(0, |highest: &mut u32, bucket| {
        *highest = bucket.low.max(*highest);
        Some(*highest - bucket.low)
    });
    falls.max().unwrap_or(0)
}

struct Present {
    open_part: f64,
    level: f64,
    bucket_seconds: f64,
    least_rise: f64,
    largest_fall: f64,
}

impl Present {
    /// In buckets since the first of them.
    fn now(&self, buckets: &[Bucket]) -> f64 {
        buckets.len() as f64 + self.open_part
    }

    fn growth(&self, buckets: &[Bucket], lows: &Line) -> Growth {
        Growth {
            bytes_per_second: (lows.slope * 1024.0 / self.bucket_seconds).round(),
            grown_seconds: (self.now(buckets) * self.bucket_seconds).round(),
            stopped_seconds: None,
        }
    }

    fn straight_rise(&self, buckets: &[Bucket]) -> Option<Line> {
        let low = |bucket: &Bucket| f64::from(bucket.low);
        let (count, lows, now) = (
            buckets.len(),
            Line::through(buckets, low),
            self.now(buckets),
        );
        let rise = lows.slope * count as f64;
        if rise < self.least_rise
            || lows.scatter > MOST_SCATTER * rise
            || self.largest_fall >= COLLECTED * rise
        {
            return None;
        }
        let [earlier, later] = [&buckets[..=count / 2], &buckets[count / 2..]]
            .map(|half| Line::through(half, low).slope);
        let of_late = Line::through(&buckets[count - (count / 4).max(4)..], low).slope;
        let is_straight = STEADY.contains(&(later / earlier))
            && of_late >= LEAST_OF_LATE * lows.slope
            && self.level >= lows.at(now) - MOST_SHORTFALL * rise;
        is_straight.then_some(lows)
    }
}

/// By least squares, with a bucket as the unit of time.
struct Line {
    start: f64,
    slope: f64,
    /// The root of the mean squared distance from it.
    scatter: f64,
}

impl Line {
    fn through(buckets: &[Bucket], value: impl Fn(&Bucket) -> f64) -> Self {
        let count = buckets.len() as f64;
        let points = || {
            buckets
                .iter()
                .enumerate()
                .map(|(x, bucket)| (x as f64, value(bucket)))
        };
        let (middle, mean) = (
            (count - 1.0) / 2.0,
            points().map(|(_, y)| y).sum::<f64>() / count,
        );
        let spread = count * (count * count - 1.0) / 12.0;
        let slope = points()
            .map(|(x, y)| (x - middle) * (y - mean))
            .sum::<f64>()
            / spread;
        let start = mean - slope * middle;
        let squares: f64 = points().map(|(x, y)| (y - start - slope * x).powi(2)).sum();
        Self {
            start,
            slope,
            scatter: (squares / count).sqrt(),
        }
    }

    fn at(&self, x: f64) -> f64 {
        self.start + self.slope * x
    }

    fn reaches(&self, level: f64) -> f64 {
        (level - self.start) / self.slope
    }
}
