//! The data that the sampler, the analyses and the JSON API share.
//!
//! What serialises here is the API's contract and the recording format: add fields, never rename them.

mod cgroup;
mod coverage;
pub mod cpu;
mod incident;
pub mod kubelet;
mod leak;
mod outlook;
mod pod;
pub mod quantity;
mod reading;
pub mod runtime;
mod snapshot;
pub mod text;
mod timeline;
mod variable;

use std::time::Duration;

pub use cgroup::{CgroupId, CgroupInfo, Level, NO_CGROUP, Subject};
pub use coverage::{Coverage, Lack, Period};
pub use incident::{
    Cause, EvictedFor, EvictionEvidence, Evidence, Incident, IncidentKind, MemoryHighEvidence,
    MemoryPoint, MemorySplit, MemoryUser, OomEvidence, PidsEvidence, ThrottleEvidence,
};
pub use leak::{Growth, Leak};
pub use outlook::Outlook;
pub use pod::{
    Amounts, Condition, ConditionKind, Container, Exit, MemoryVolume, NodeObject, Pod, Probe,
    ProbeKind, cron_job_of,
};
pub use reading::{Field, Limit, Reading, Sample};
pub use snapshot::{
    CPU_BUCKET_BOUNDS, Cgroup, CpuHistogram, DeviceIo, Host, NodeFigures, OomCount, Past,
    RecordingSpan, Snapshot, Window,
};
pub use timeline::{Neighbour, Point, Series, Slowdown, SlowdownCause, WhatIf};
pub use variable::Variable;

/// Milliseconds on the agent's monotonic clock. Only output converts it to wall time, so a
/// stepped wall clock changes no rate, window or episode.
pub type Millis = u64;
/// Over 30 years. Refusing later times in a file keeps all arithmetic on them in range.
pub const MAX_MILLIS: Millis = 1 << 40;

/// How far back an agent's samples reach.
pub const HISTORY: Duration = Duration::from_secs(15 * 60);
/// The least that the trailing window covers. It outlasts a one-minute scrape interval.
pub const WINDOW: Duration = Duration::from_secs(75);

/// Converts the agent's clock to wall time and back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WallClock {
    /// Unix time, in milliseconds, of the agent clock's zero.
    pub zero_unix_ms: i64,
}

impl WallClock {
    /// As [`MAX_MILLIS`], for the zero.
    pub const MAX_ZERO_MS: u64 = 1 << 46;

    pub fn unix_ms(self, at: Millis) -> i64 {
        self.zero_unix_ms.saturating_add_unsigned(at)
    }

    pub fn time(self, at: Millis) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.unix_ms(at)).unwrap_or(jiff::Timestamp::MAX)
    }

    pub fn millis(self, time: jiff::Timestamp) -> Millis {
        u64::try_from(time.as_millisecond().saturating_sub(self.zero_unix_ms)).unwrap_or(0)
    }
}

pub fn usec_to_seconds(usec: u64) -> f64 {
    usec as f64 / 1e6
}

pub fn millis_to_seconds(millis: Millis) -> f64 {
    millis as f64 / 1e3
}
