//! What was seen of a workload's containers, and means over parts of it.

use std::ops::Range;

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 86_400;

/// One container of one pod, across its restarts. With no container's name, it is the pod itself.
#[derive(Clone, Debug, Default)]
pub struct Track {
    /// Tells the pod from any other, even one of the same name.
    pub pod: String,
    pub container: String,
    pub revision: Option<String>,
    /// `None` if that was before the first sample, and is not known.
    pub began: Option<i64>,
    /// Oldest first.
    pub samples: Vec<Sample>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub cores: Option<f64>,
    pub bytes: Option<f64>,
}

/// The step that ends `at` a Unix time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub at: i64,
    pub seconds: i64,
    pub cores: Option<f64>,
    pub working_set: Option<f64>,
    /// Heaps, stacks and shared memory. Page cache is charged to whichever pod read a file first.
    pub own_memory: Option<f64>,
    pub stalled_share: Option<f64>,
    pub kills: Option<u64>,
    pub restarts: Option<u64>,
    /// `None` while it does not run.
    pub limits: Option<Limits>,
}

pub(super) type Reading = fn(&Sample) -> Option<f64>;

#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub track: &'a Track,
    pub samples: &'a [Sample],
}

/// What came before a change, or after it.
#[derive(Clone, Default)]
pub(super) struct Side<'a>(pub Vec<Part<'a>>);

impl Part<'_> {
    pub fn life(&self) -> Range<i64> {
        let first = self.samples.first().map_or(0, |it| it.at - it.seconds);
        first..self.samples.last().map_or(0, |it| it.at)
    }

    /// Of the steps that end after the start of `time`, up to its end.
    pub fn within(&self, time: &Range<i64>) -> &[Sample] {
        let [from, to] =
            [time.start, time.end].map(|edge| self.samples.partition_point(|it| it.at <= edge));
        &self.samples[from..to.max(from)]
    }

    /// With the seconds that it is of.
    fn mean(&self, time: &Range<i64>, reading: Reading) -> Option<(f64, f64)> {
        let seen = self
            .within(time)
            .iter()
            .filter_map(|it| Some((reading(it)?, it.seconds as f64)));
        Some((
            weighted_mean(seen.clone())?,
            seen.map(|(_, seconds)| seconds).sum(),
        ))
    }
}

impl Side<'_> {
    pub fn life(&self) -> Range<i64> {
        let lives = self.0.iter().map(Part::life);
        lives
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            .unwrap_or(0..0)
    }

    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.0.iter().flat_map(|part| part.samples)
    }

    pub fn last_limits(&self) -> Limits {
        let running = self.samples().filter(|it| it.limits.is_some());
        running
            .max_by_key(|it| it.at)
            .and_then(|it| it.limits)
            .unwrap_or_default()
    }

    /// Each pod's mean in `time`, from the age of `warm_up` on, with the seconds that it is of.
    pub fn means(&self, time: &Range<i64>, warm_up: i64, reading: Reading) -> Vec<(f64, f64)> {
        let mean = |part: &Part| {
            let start = part
                .track
                .began
                .map_or(time.start, |began| time.start.max(began + warm_up));
            part.mean(&(start..time.end), reading)
        };
        self.0.iter().filter_map(mean).collect()
    }

    /// `None` unless half of the time was seen.
    pub fn mean(&self, time: &Range<i64>, warm_up: i64, reading: Reading) -> Option<f64> {
        covering(self.means(time, warm_up, reading), time)
    }

    pub fn mean_at_age(&self, ages: &Range<i64>, reading: Reading) -> Option<f64> {
        let mean = |part: &Part| part.mean(&shifted(ages, part.track.began?), reading);
        covering(self.0.iter().filter_map(mean).collect(), ages)
    }

    pub fn pod_seconds(&self, time: &Range<i64>) -> f64 {
        let overlap =
            |life: Range<i64>| (life.end.min(time.end) - life.start.max(time.start)).max(0);
        self.0.iter().map(|part| overlap(part.life()) as f64).sum()
    }
}

fn covering(means: Vec<(f64, f64)>, time: &Range<i64>) -> Option<f64> {
    let seconds: f64 = means.iter().map(|(_, seconds)| seconds).sum();
    weighted_mean(means.into_iter()).filter(|_| 2.0 * seconds >= length(time) as f64)
}

pub(super) fn weighted_mean(values: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let (sum, weights) = values.fold((0.0, 0.0), |(sum, all), (value, weight)| {
        (sum + value * weight, all + weight)
    });
    (weights > 0.0).then(|| sum / weights)
}

pub(super) fn shifted(time: &Range<i64>, by: i64) -> Range<i64> {
    time.start + by..time.end + by
}

pub(super) fn length(time: &Range<i64>) -> i64 {
    time.end - time.start
}
