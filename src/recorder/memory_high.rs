//! Episodes of being held at `memory.high`: reclaimed and put to sleep, but not killed.

use super::step::Step;
use crate::model::{Field, MemoryHighEvidence, Millis, Reading, usec_to_seconds};

/// The kernel sleeps a task for up to 2 s at a time, so events come far apart.
const GAP_MS: Millis = 10_000;
const MIN_LENGTH_MS: Millis = 1000;
const MIN_STALL_USEC: u64 = 100_000;

#[derive(Clone, Debug, Default)]
pub struct HighEpisode {
    pub start: Millis,
    pub last_event: Millis,
    pub incident_id: Option<u64>,
    events: u64,
    stall_usec: Option<u64>,
    peak_bytes: Option<u64>,
    was_killed: bool,
}

impl HighEpisode {
    pub fn starting_with(step: &Step) -> Self {
        Self {
            start: step.at,
            ..Self::default()
        }
    }

    pub fn add(&mut self, step: &Step, reading: &Reading) {
        if step.high_events > 0 {
            self.events = self.events.saturating_add(step.high_events);
            self.last_event = step.at;
        }
        if let Some(stall) = step.memory_stall_usec {
            self.stall_usec = Some(self.stall_usec.unwrap_or(0).saturating_add(stall));
        }
        self.peak_bytes = self.peak_bytes.max(reading.get(Field::MemoryCurrent));
        self.was_killed |= step.kills > 0;
    }

    pub fn is_over(&self, now: Millis) -> bool {
        self.was_killed || now.saturating_sub(self.last_event) > GAP_MS
    }

    /// Reclaim that drops clean cache without a stall does no harm, and a kill is its own incident.
    pub fn is_significant(&self) -> bool {
        !self.was_killed
            && self.last_event.saturating_sub(self.start) >= MIN_LENGTH_MS
            && self.stall_usec.is_none_or(|stall| stall >= MIN_STALL_USEC)
    }

    pub fn evidence(&self, reading: &Reading) -> MemoryHighEvidence {
        MemoryHighEvidence {
            high_bytes: reading.get(Field::MemoryHigh),
            high_events: self.events,
            stall_seconds: self.stall_usec.map(usec_to_seconds),
            peak_bytes: self.peak_bytes,
        }
    }
}
