//! What the model needs of a stretch of time, and where a reading keeps it.

use std::ops::{Add, Sub};

use crate::model::{Field, Millis, Reading, Sample};

/// The scale at which bursts are told apart, in milliseconds.
pub const GRAIN_MS: f64 = 100.0;

/// Sums that only rise, so that any stretch of time is the difference of two.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BurstSums {
    /// Wall time in which it had work and a quota held it.
    pub stalled_ms: f64,
    /// The length of the periods that ended so.
    pub throttled_ms: f64,
    /// CPU time that was used in long backlogs.
    pub backlogged_ms: f64,
    /// Over bursts of work W and length D, with E = D less the grain: W², W × E and D × E.
    pub work_squared: f64,
    pub work_by_excess: f64,
    pub length_by_excess: f64,
}

impl BurstSums {
    pub const FIELDS: [Field; 6] = [
        Field::StalledMs,
        Field::ThrottledPeriodsMs,
        Field::BackloggedMs,
        Field::BurstWorkSquared,
        Field::BurstWorkByExcess,
        Field::BurstLengthByExcess,
    ];

    fn from_values(values: [f64; 6]) -> Self {
        Self {
            stalled_ms: values[0],
            throttled_ms: values[1],
            backlogged_ms: values[2],
            work_squared: values[3],
            work_by_excess: values[4],
            length_by_excess: values[5],
        }
    }

    fn values(self) -> [f64; 6] {
        [
            self.stalled_ms,
            self.throttled_ms,
            self.backlogged_ms,
            self.work_squared,
            self.work_by_excess,
            self.length_by_excess,
        ]
    }

    pub fn write_to(self, reading: &mut Reading) {
        for (field, value) in Self::FIELDS.into_iter().zip(self.values()) {
            reading.set(field, Some(value.round() as u64));
        }
    }
}

/// A cgroup's counters, or their rise. Times are in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CpuTotals {
    pub used_ms: f64,
    /// By any quota, summed over CPUs.
    pub held_ms: f64,
    /// The part of that which the kernel books on its own quota.
    pub own_held_ms: f64,
    pub bursts: BurstSums,
}

impl CpuTotals {
    /// `None` without `cpu.stat`.
    pub fn of(reading: &Reading) -> Option<Self> {
        let value = |field| reading.get(field).unwrap_or(0) as f64;
        Some(Self {
            used_ms: reading.get(Field::UsageUsec)? as f64 / 1000.0,
            held_ms: value(Field::HeldUsec) / 1000.0,
            own_held_ms: value(Field::ThrottledUsec) / 1000.0,
            bursts: BurstSums::from_values(BurstSums::FIELDS.map(value)),
        })
    }

    pub fn between(first: &Reading, last: &Reading) -> Option<Self> {
        Some(Self::of(last)? - Self::of(first)?)
    }

    fn combine(self, other: Self, operation: fn(f64, f64) -> f64) -> Self {
        let (own, others) = (self.bursts.values(), other.bursts.values());
        Self {
            used_ms: operation(self.used_ms, other.used_ms),
            held_ms: operation(self.held_ms, other.held_ms),
            own_held_ms: operation(self.own_held_ms, other.own_held_ms),
            bursts: BurstSums::from_values(std::array::from_fn(|i| operation(own[i], others[i]))),
        }
    }
}

impl Add for CpuTotals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, |a, b| a + b)
    }
}

impl Sub for CpuTotals {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, |a, b| (a - b).max(0.0))
    }
}

/// One burst, or the extremes of many.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BurstPeaks {
    pub work_ms: f64,
    pub stalled_ms: f64,
    /// How many CPUs had work waiting; 0 if none was held.
    pub cpus: f64,
}

impl BurstPeaks {
    /// A sample that stands for several holds the highest of each.
    pub const FIELDS: [Field; 3] = [
        Field::BurstWorkMs,
        Field::BurstStalledMs,
        Field::BurstCpusTenths,
    ];

    /// The burst that a sample was part of, if a quota held it.
    pub fn throttled(reading: &Reading) -> Option<Self> {
        let [work, stalled, tenths] = Self::FIELDS.map(|field| reading.get(field));
        Some(Self {
            work_ms: work? as f64,
            stalled_ms: stalled? as f64,
            cpus: tenths? as f64 / 10.0,
        })
    }

    /// A burst that nothing held is simply the sample's highest use.
    pub fn of(reading: &Reading, peak_millicores: Option<u64>) -> Self {
        let free = Self {
            work_ms: peak_millicores.unwrap_or(0) as f64 / 1000.0 * GRAIN_MS,
            ..Self::default()
        };
        free.max(Self::throttled(reading).unwrap_or_default())
    }

    /// The throttled burst that is under way at `now`, if `latest` is the last sample before then.
    pub fn open_at(now: Millis, latest: &Sample) -> Option<Self> {
        // Work that is held is sampled in every period, and no period is longer than a second.
        Self::throttled(&latest.reading).filter(|_| now.saturating_sub(latest.at) < 2000)
    }

    pub fn write(burst: Option<Self>, reading: &mut Reading) {
        let values = burst.map(|burst| [burst.work_ms, burst.stalled_ms, burst.cpus * 10.0]);
        for (index, field) in Self::FIELDS.into_iter().enumerate() {
            reading.set(field, values.map(|values| values[index].round() as u64));
        }
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            work_ms: self.work_ms.max(other.work_ms),
            stalled_ms: self.stalled_ms.max(other.stalled_ms),
            cpus: self.cpus.max(other.cpus),
        }
    }
}
