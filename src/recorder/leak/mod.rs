//! Finding a leak: the lows and highs of the memory that cannot be reclaimed, over minutes to days.

#[cfg(test)]
mod tests;
mod trend;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::model::{self, Field, Leak, Millis, Reading, millis_to_seconds};

/// Each has [`BUCKETS`] of this width, so the last reaches back five days.
const WIDTHS: [Millis; 5] = [20_000, 100_000, 500_000, 2_500_000, 12_500_000];
const BUCKETS: usize = 32;

/// A leak as it was found at one time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    pub at: Millis,
    #[serde(flatten)]
    leak: Leak,
}

impl Forecast {
    /// A cgroup that stands still gives no sample to end its leak, so a forecast lapses.
    pub fn as_of(self, now: Millis) -> Option<Leak> {
        let age = millis_to_seconds(now.saturating_sub(self.at));
        let leak = Leak {
            grown_seconds: self.leak.grown_seconds + age,
            seconds_to_limit: (self.leak.seconds_to_limit - age).max(0.0),
            ..self.leak
        };
        (age <= lapse_seconds(self.leak.grown_seconds)).then_some(leak)
    }
}

fn lapse_seconds(grown_seconds: f64) -> f64 {
    millis_to_seconds(2 * WIDTHS[0]) + grown_seconds / 10.0
}

/// In KiB.
#[derive(Clone, Copy, Debug)]
struct Bucket {
    low: u32,
    high: u32,
}

impl Bucket {
    fn at(level: u32) -> Self {
        Self {
            low: level,
            high: level,
        }
    }

    fn join(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }
}

#[derive(Debug, Default)]
struct Scale {
    /// Oldest first.
    closed: VecDeque<Bucket>,
    /// With its number, counted from the cgroup's first sample.
    open: Option<(u64, Bucket)>,
}

impl Scale {
    /// Closes the buckets before `number`. Those with no sample stood at `level`.
    fn move_to(&mut self, number: u64, level: u32) {
        let Some((open_number, open)) = self.open.take_if(|(open, _)| *open < number) else {
            return;
        };
        let skipped = (number - open_number - 1).min(BUCKETS as u64) as usize;
        for bucket in std::iter::once(open).chain(std::iter::repeat_n(Bucket::at(level), skipped)) {
            if self.closed.len() == BUCKETS {
                self.closed.pop_front();
            }
            self.closed.push_back(bucket);
        }
        self.open = Some((number, Bucket::at(level)));
    }

    fn add(&mut self, number: u64, bucket: Bucket) {
        let (_, open) = self.open.get_or_insert((number, bucket));
        *open = open.join(bucket);
    }
}

#[derive(Debug, Default)]
pub struct Growth {
    /// Only while samples come.
    scales: Option<Box<[Scale; WIDTHS.len()]>>,
    first_at: Option<Millis>,
    level: u32,
    found: Option<Forecast>,
    /// It outlasts the fall that the kill itself brings.
    last_found: Option<Forecast>,
    /// The latest straight rise, however far from the limit, and when it was found.
    rise: Option<(Millis, model::Growth)>,
    /// In a replay, what the live agent found.
    recalled: Option<Option<Forecast>>,
}

impl Growth {
    pub fn record(&mut self, at: Millis, reading: &Reading) {
        let Some(bytes) = reading.unreclaimable_bytes() else {
            return;
        };
        let level = u32::try_from(bytes >> 10).unwrap_or(u32::MAX);
        let age = at.saturating_sub(*self.first_at.get_or_insert(at));
        let scales = &mut **self.scales.get_or_insert_default();
        let finished = scales[0]
            .open
            .filter(|&(number, _)| number < age / WIDTHS[0]);
        if let Some((number, bucket)) = finished {
            for (scale, width) in scales.iter_mut().zip(WIDTHS) {
                scale.add(number * WIDTHS[0] / width, bucket);
                scale.move_to(age / width, self.level);
            }
            let leak = reading
                .get(Field::MemoryMax)
                .and_then(|limit| trend::leak(scales, age, level, limit));
            self.found = leak.map(|leak| Forecast { at, leak });
            self.last_found = self.found.or(self.last_found);
            self.rise = trend::rise(scales, age, level)
                .map(|rise| (at, rise))
                .or(self.rise);
        }
        scales[0].add(age / WIDTHS[0], Bucket::at(level));
        self.level = level;
    }

    /// Keeps what was found.
    pub fn close(&mut self) {
        self.scales = None;
    }

    pub fn recall(&mut self, forecast: Option<Forecast>) {
        self.recalled = Some(forecast);
    }

    pub fn forecast(&self) -> Option<Forecast> {
        self.recalled.unwrap_or(self.found)
    }

    /// One that has stopped is remembered for twice its length: a heap that leaks dies well after it has filled.
    pub fn rise(&self, now: Millis) -> Option<model::Growth> {
        let (at, rise) = self.rise?;
        let age = millis_to_seconds(now.saturating_sub(at));
        let has_stopped = age > lapse_seconds(rise.grown_seconds);
        (age <= 2.0 * rise.grown_seconds).then(|| model::Growth {
            stopped_seconds: has_stopped.then_some(age.round()),
            ..rise
        })
    }

    pub fn before_kill(&self, at: Millis) -> Option<Leak> {
        self.last_found?.as_of(at)
    }
}
