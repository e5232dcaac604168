//! Every number that one cgroup's files hold, at one moment.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Millis;

macro_rules! fields {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        /// One number of a cgroup. Those that change most come first, where they encode shortest.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Field { $($(#[$doc])* $variant,)* }

        impl Field {
            pub const ALL: &[Field] = &[$(Field::$variant,)*];

            /// The name in JSON and in recordings.
            pub fn name(self) -> &'static str {
                match self { $(Field::$variant => $name,)* }
            }
        }
    };
}

fields! {
    UsageUsec "usage_usec",
    MemoryCurrent "memory_current",
    NrPeriods "nr_periods",
    /// Derived: this and the eight after `HeldUsec` are the CPU model's sums and peaks.
    BurstWorkSquared "burst_work_squared",
    NrThrottled "nr_throttled",
    ThrottledUsec "throttled_usec",
    LocalThrottledUsec "local_throttled_usec",
    /// Derived: time held by any quota since the agent first saw the cgroup.
    HeldUsec "held_usec",
    StalledMs "stalled_ms",
    ThrottledPeriodsMs "throttled_periods_ms",
    BackloggedMs "backlogged_ms",
    BurstWorkByExcess "burst_work_by_excess",
    BurstLengthByExcess "burst_length_by_excess",
    BurstWorkMs "burst_work_ms",
    BurstStalledMs "burst_stalled_ms",
    BurstCpusTenths "burst_cpus_tenths",
    /// Derived: set when the working set was higher at some point since the last sample.
    WorkingSetPeak "working_set_peak",
    /// Derived: set when this sample stands for several, to their highest CPU use.
    CpuPeakMillicores "cpu_peak_millicores",
    CpuSomeUsec "cpu_some_usec",
    CpuFullUsec "cpu_full_usec",
    Anon "anon",
    InactiveFile "inactive_file",
    ActiveFile "active_file",
    File "file",
    Kernel "kernel",
    Sock "sock",
    Shmem "shmem",
    FileMapped "file_mapped",
    SlabReclaimable "slab_reclaimable",
    /// Pages of cache that were read again after the kernel had dropped them.
    FileRefaults "workingset_refault_file",
    /// Derived: set with `WorkingSetPeak`, and when the memory that cannot be reclaimed was higher since the last sample.
    UnreclaimablePeak "unreclaimable_peak",
    MemoryPeak "memory_peak",
    MemorySomeUsec "memory_some_usec",
    MemoryFullUsec "memory_full_usec",
    IoSomeUsec "io_some_usec",
    IoFullUsec "io_full_usec",
    EventsLow "events_low",
    EventsHigh "events_high",
    EventsMax "events_max",
    EventsOom "events_oom",
    EventsOomKill "events_oom_kill",
    EventsOomGroupKill "events_oom_group_kill",
    LocalEventsHigh "local_events_high",
    LocalEventsMax "local_events_max",
    LocalEventsOom "local_events_oom",
    NrBursts "nr_bursts",
    BurstUsec "burst_usec",
    IoReadBytes "io_rbytes",
    IoWriteBytes "io_wbytes",
    IoReads "io_rios",
    IoWrites "io_wios",
    PidsCurrent "pids_current",
    PidsMax "pids_max",
    /// Refused forks. From Linux 6.11 they count at the cgroup whose limit it was, and before at the one that forked.
    PidsEventsMax "pids_events_max",
    SwapCurrent "memory_swap_current",
    SwapMax "memory_swap_max",
    CpuQuotaUsec "cpu_max_quota_usec",
    CpuPeriodUsec "cpu_max_period_usec",
    CpuMaxBurstUsec "cpu_max_burst_usec",
    CpuWeight "cpu_weight",
    /// How many CPUs `cpuset.cpus.effective` lists.
    CpusetCpus "cpuset_cpus",
    /// Derived: time in which it used all of its limit's whole cores, for three periods in a row or more.
    AtLimitMs "at_limit_ms",
    MemoryMin "memory_min",
    MemoryLow "memory_low",
    MemoryHigh "memory_high",
    MemoryMax "memory_max",
    Populated "populated",
    DyingDescendants "nr_dying_descendants",
    /// Set to the time between its samples while the agent's CPU budget makes that longer than was asked for.
    SlowedIntervalMs "slowed_interval_ms",
}

impl Field {
    pub const COUNT: usize = Self::ALL.len();

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|field| field.name() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    At(u64),
    Max,
}

/// A value for each [`Field`]: unknown, a number, or `max`.
///
/// A slot holds 0 for unknown, the number plus one, or `u64::MAX` for `max`. That keeps a reading
/// flat, and lets the recorder store differences without knowing what the fields mean.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub(crate) slots: [u64; Field::COUNT],
}

impl Default for Reading {
    fn default() -> Self {
        Sample::EMPTY.reading
    }
}

impl Reading {
    /// The number, or `None` when it is unknown or `max`.
    pub fn get(&self, field: Field) -> Option<u64> {
        match self.slots[field as usize] {
            0 | u64::MAX => None,
            slot => Some(slot - 1),
        }
    }

    /// Tells `max` from unknown.
    pub fn limit(&self, field: Field) -> Option<Limit> {
        match self.slots[field as usize] {
            u64::MAX => Some(Limit::Max),
            _ => self.get(field).map(Limit::At),
        }
    }

    pub fn set(&mut self, field: Field, value: Option<u64>) {
        self.set_limit(field, value.map(Limit::At));
    }

    pub fn set_limit(&mut self, field: Field, value: Option<Limit>) {
        self.slots[field as usize] = match value {
            None => 0,
            Some(Limit::Max) => u64::MAX,
            Some(Limit::At(number)) => number.saturating_add(1),
        };
    }

    /// How far a counter rose since `before`; `None` unless both know it.
    pub fn rise(&self, before: &Reading, field: Field) -> Option<u64> {
        Some(self.get(field)?.saturating_sub(before.get(field)?))
    }

    /// The working set, as the kubelet computes it.
    pub fn working_set_bytes(&self) -> Option<u64> {
        Some(
            self.get(Field::MemoryCurrent)?
                .saturating_sub(self.get(Field::InactiveFile)?),
        )
    }

    /// The part of the working set that the kernel takes back before it kills. Files in tmpfs are not.
    pub fn reclaimable_bytes(&self) -> Option<u64> {
        let slab = self.get(Field::SlabReclaimable).unwrap_or(0);
        Some(self.get(Field::ActiveFile)?.saturating_add(slab))
    }

    /// Without swap: everything but page cache and reclaimable slab.
    pub fn unreclaimable_bytes(&self) -> Option<u64> {
        Some(
            self.working_set_bytes()?
                .saturating_sub(self.reclaimable_bytes()?),
        )
    }

    /// The most memory that could not be reclaimed in the time that this sample stands for.
    pub fn unreclaimable_peak_bytes(&self) -> Option<u64> {
        // Stored samples may have only the working set's peak.
        let between = self.get(Field::UnreclaimablePeak).or_else(|| {
            Some((self.get(Field::WorkingSetPeak)?).saturating_sub(self.reclaimable_bytes()?))
        });
        self.unreclaimable_bytes().max(between)
    }

    /// The highest working set that this sample stands for.
    pub fn working_set_peak_bytes(&self) -> Option<u64> {
        self.working_set_bytes()
            .max(self.get(Field::WorkingSetPeak))
    }

    /// The highest `memory.current` that this sample stands for.
    pub fn usage_peak_bytes(&self) -> Option<u64> {
        let between = self
            .get(Field::WorkingSetPeak)
            .zip(self.get(Field::InactiveFile));
        self.get(Field::MemoryCurrent)
            .max(between.map(|(peak, inactive)| peak.saturating_add(inactive)))
    }

    pub fn cpu_limit_cores(&self) -> Option<f64> {
        let period = self
            .get(Field::CpuPeriodUsec)
            .filter(|&period| period > 0)?;
        Some(self.get(Field::CpuQuotaUsec)? as f64 / period as f64)
    }

    /// False only when the kernel says that the cgroup holds no process.
    pub fn is_populated(&self) -> bool {
        self.get(Field::Populated) != Some(0)
    }
}

impl<const N: usize> From<[(Field, u64); N]> for Reading {
    fn from(values: [(Field, u64); N]) -> Self {
        let mut reading = Self::default();
        values
            .into_iter()
            .for_each(|(field, value)| reading.set(field, Some(value)));
        reading
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum JsonValue<Text> {
    Number(u64),
    Max(Text),
}

impl Serialize for Reading {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            Field::ALL
                .iter()
                .filter_map(|&field| match self.limit(field)? {
                    Limit::At(number) => Some((field.name(), JsonValue::Number(number))),
                    Limit::Max => Some((field.name(), JsonValue::Max("max"))),
                }),
        )
    }
}

impl<'de> Deserialize<'de> for Reading {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut reading = Self::default();
        for (name, value) in BTreeMap::<String, JsonValue<String>>::deserialize(deserializer)? {
            // A newer agent may know more fields.
            let Some(field) = Field::from_name(&name) else {
                continue;
            };
            match value {
                JsonValue::Number(number) => reading.set(field, Some(number)),
                JsonValue::Max(_) => reading.set_limit(field, Some(Limit::Max)),
            }
        }
        Ok(reading)
    }
}

/// A reading and its time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub at: Millis,
    /// The CPU time added since the last sample was spent in this long a time before `at`; the
    /// cgroup was idle until then. 0 when `cpu.stat` was not read.
    pub span: Millis,
    pub reading: Reading,
}

impl Sample {
    pub const EMPTY: Self = Self {
        at: 0,
        span: 0,
        reading: Reading {
            slots: [0; Field::COUNT],
        },
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_zero_and_max_stay_distinct_through_json() {
        let mut reading = Reading::from([(Field::MemoryMin, 0)]);
        reading.set_limit(Field::MemoryMax, Some(Limit::Max));
        let json = serde_json::to_string(&reading).unwrap();
        assert_eq!(json, r#"{"memory_min":0,"memory_max":"max"}"#);
        assert_eq!(serde_json::from_str::<Reading>(&json).unwrap(), reading);
        assert_eq!(
            (
                reading.get(Field::MemoryMax),
                reading.limit(Field::MemoryHigh)
            ),
            (None, None)
        );
    }

    #[test]
    fn the_working_set_is_never_negative() {
        let reading = Reading::from([
            (Field::MemoryCurrent, 524_288),
            (Field::InactiveFile, 1_048_576),
        ]);
        assert_eq!(reading.working_set_bytes(), Some(0));
    }
}
