//! Times as the files have them.

use crate::archive::stored::piece_line::StoredCgroup;
use crate::model::{Millis, WallClock};
use crate::recorder::Pause;

/// Whose clock a piece's times are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// Tells one run of the agent from the next.
    pub run: u64,
    pub wall: WallClock,
}

/// The time after `from`, up to and with `until`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub from: Millis,
    pub until: Millis,
}

impl Span {
    pub fn moment(at: Millis) -> Self {
        Self {
            from: at,
            until: at,
        }
    }

    pub fn is_empty(self) -> bool {
        self.from >= self.until
    }

    pub fn touches(self, other: Self) -> bool {
        self.from <= other.until && other.from <= self.until
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            from: self.from.min(other.from),
            until: self.until.max(other.until),
        }
    }

    /// The same times, in order and in as few as can be.
    pub fn merged(spans: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut spans = Vec::from_iter(spans);
        spans.sort_unstable_by_key(|span| span.from);
        spans.dedup_by(|later, earlier| {
            let touches = earlier.touches(*later);
            if touches {
                *earlier = earlier.join(*later);
            }
            touches
        });
        spans.shrink_to_fit();
        spans
    }

    /// Its parts before, between and after `pauses`, which are in order.
    pub fn without(self, pauses: &[Pause]) -> impl Iterator<Item = Self> {
        let starts = std::iter::once(0).chain(pauses.iter().map(|pause| pause.1));
        let ends = pauses.iter().map(|pause| pause.0).chain([Millis::MAX]);
        let parts = starts
            .zip(ends)
            .map(move |(from, until)| self.within(Self { from, until }));
        parts.filter(|part| !part.is_empty())
    }

    pub fn within(self, other: Self) -> Self {
        Self {
            from: self.from.max(other.from),
            until: self.until.min(other.until),
        }
    }
}

impl StoredCgroup {
    pub fn life(&self) -> Span {
        Span {
            from: self.found_at,
            until: self.ended_at.unwrap_or(Millis::MAX),
        }
    }

    pub fn lived_in(&self, span: Span) -> bool {
        span.touches(self.life())
    }
}
