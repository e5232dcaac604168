//! When the recorder was not watching.

use jiff::Timestamp;

use super::Recorder;
use crate::model::{Coverage, Millis, Period};

/// Ticks further apart than this, and than three intervals, leave a time that was not seen.
const LONGEST_TICK_MS: Millis = 10_000;
const MOST_PAUSES: usize = 64;

/// After one tick, and up to the next.
pub type Pause = (Millis, Millis);

impl Recorder {
    fn longest_tick(&self) -> Millis {
        LONGEST_TICK_MS.max((self.host.interval_seconds * 3000.0) as Millis)
    }

    /// Whether a running sampler would have ticked again by `clock`.
    pub fn is_overdue_at(&self, clock: Timestamp) -> bool {
        self.now > 0 && self.wall.millis(clock) > self.now + self.longest_tick()
    }

    /// Oldest first.
    pub fn pauses(&self) -> &[Pause] {
        &self.pauses
    }

    /// A replay ticks only when it has a sample, so it is told of its pauses.
    pub(super) fn note_tick(&mut self, at: Millis) {
        if self.detector.is_some() && at > self.now + self.longest_tick() {
            self.add_pause((self.now, at));
        }
    }

    /// One that is not the latest is known already.
    pub fn add_pause(&mut self, (from, until): Pause) {
        let from = from.max(self.pauses.last().map_or(0, |last| last.1));
        if from < until {
            self.pauses.push((from, until));
        }
        if self.pauses.len() > MOST_PAUSES {
            self.pauses[0].1 = self.pauses.remove(1).1;
        }
    }

    pub fn coverage(&self) -> Coverage {
        let pauses = || self.pauses.iter().filter(|pause| pause.1 > self.since);
        let starts = std::iter::once(self.since).chain(pauses().map(|pause| pause.1));
        let ends = pauses().map(|pause| pause.0).chain([Millis::MAX]);
        let spans = starts.zip(ends).filter(|(from, until)| from <= until);
        let watched = spans.map(|(from, until)| Period {
            from: self.wall.time(from),
            until: self.wall.time(until),
        });
        Coverage {
            thinned_until: self.log.thinned_until,
            ..Coverage::of(watched, self.time())
        }
    }
}
