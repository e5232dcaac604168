//! What an answer rests on: which times were watched, and what its source cannot know.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Two watched times that are closer than this count as one.
const SHORTEST_GAP: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Period {
    pub from: Timestamp,
    pub until: Timestamp,
}

/// What a source never has, whatever the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lack {
    PodStatus,
    /// Of throttling and `memory.high`, as incidents.
    Episodes,
    /// Who else used the memory at a kill, and the order of things between two scrapes.
    Timelines,
}

/// One node was watched from `from` to `until`, but for the `gaps`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// Later than `until` if nothing is known up to then.
    pub from: Timestamp,
    /// The time that was asked about.
    pub until: Timestamp,
    /// Oldest first. The last may go on past `until`.
    pub gaps: Vec<Period>,
    /// Of the incidents up to this time, only some are in memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thinned_until: Option<Timestamp>,
    /// A search by time also reads a state directory, which has the rest.
    #[serde(default)]
    pub is_stored: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<Lack>,
}

impl Period {
    pub fn length(self) -> SignedDuration {
        self.until.duration_since(self.from)
    }

    pub fn contains(self, time: Timestamp) -> bool {
        (self.from..=self.until).contains(&time)
    }
}

impl Coverage {
    /// `watched` may overlap, and be in any order.
    pub fn of(watched: impl IntoIterator<Item = Period>, until: Timestamp) -> Self {
        let mut watched = Vec::from_iter(watched);
        watched.sort_unstable();
        let from = watched.first().map_or(Timestamp::MAX, |first| first.from);
        let (mut gaps, mut reached) = (Vec::new(), from);
        let last = Period { from: until, until };
        let goes_on = watched.iter().any(|period| period.until >= until);
        for period in watched.into_iter().chain((!goes_on).then_some(last)) {
            gaps.push(Period {
                from: reached,
                until: period.from,
            });
            reached = reached.max(period.until);
        }
        gaps.retain(|gap| gap.length() >= SHORTEST_GAP);
        let whole = Self {
            from,
            gaps,
            ..Self::default()
        };
        whole.up_to(until)
    }

    /// The same, for an earlier time.
    pub fn up_to(mut self, until: Timestamp) -> Self {
        (self.gaps).retain(|gap| until.duration_since(gap.from) >= SHORTEST_GAP);
        Self { until, ..self }
    }

    pub fn watched(&self) -> impl Iterator<Item = Period> {
        let starts = std::iter::once(self.from).chain(self.gaps.iter().map(|gap| gap.until));
        let ends = self.gaps.iter().map(|gap| gap.from).chain([self.until]);
        let periods = starts.zip(ends).map(|(from, until)| Period { from, until });
        periods.filter(|period| {
            period.from <= period.until && self.open_gap().is_none_or(|gap| period.from < gap.until)
        })
    }

    /// Those that end after `since`.
    pub fn gaps_since(&self, since: Timestamp) -> impl Iterator<Item = Period> {
        (self.gaps.iter().copied()).filter(move |gap| gap.until > since)
    }

    /// The gap that the time asked about lies in.
    pub fn open_gap(&self) -> Option<Period> {
        (self.gaps.last().copied()).filter(|gap| gap.until >= self.until)
    }

    pub fn was_watched(&self, time: Timestamp) -> bool {
        (self.from..=self.until).contains(&time) && !self.gaps.iter().any(|gap| gap.contains(time))
    }

    /// How much of the time from `since` on lies in gaps.
    pub fn missed_since(&self, since: Timestamp) -> SignedDuration {
        let within = |gap: Period| {
            gap.until
                .min(self.until)
                .duration_since(gap.from.max(since))
        };
        self.gaps_since(since).map(within).sum()
    }

    /// How much of the time from `since` on was watched.
    pub fn watched_since(&self, since: Timestamp) -> SignedDuration {
        let known = self.until.duration_since(since.max(self.from));
        (known - self.missed_since(since)).max(SignedDuration::ZERO)
    }

    pub fn is_whole_since(&self, since: Timestamp) -> bool {
        self.from <= since && self.gaps_since(since).next().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn period((from, until): (i64, i64)) -> Period {
        Period {
            from: at(from),
            until: at(until),
        }
    }

    #[test]
    fn gaps_are_what_no_watched_time_covers() {
        let watched = [(300, 400), (100, 200), (120, 150), (200, 210)].map(period);
        let coverage = |until| Coverage::of(watched, at(until));
        assert_eq!(coverage(205).gaps, []);
        assert_eq!(coverage(250).open_gap(), Some(period((210, 300))));
        assert_eq!(coverage(350).open_gap(), None);
        assert_eq!(coverage(450).gaps, [(210, 300), (400, 450)].map(period));
        assert_eq!(coverage(450).watched_since(at(0)).as_secs(), 210);
        assert_eq!(coverage(250).watched_since(at(220)).as_secs(), 0);
        assert_eq!(coverage(50).watched_since(at(0)).as_secs(), 0);
        assert!(coverage(350).is_whole_since(at(300)) && !coverage(350).is_whole_since(at(299)));
        assert!(!Coverage::of([], at(10)).was_watched(at(10)));
    }
}
