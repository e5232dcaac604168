//! Where and when a view's data is from.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{HISTORY, RecordingSpan, Snapshot};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamp {
    /// The kubeconfig's, in a cluster.
    pub context: Option<String>,
    pub time: Timestamp,
    /// Since when incidents are known. Absent if no agent answered.
    pub since: Option<Timestamp>,
    /// Some of the time since then was not watched.
    pub has_gaps: bool,
    /// How far back samples reach.
    pub oldest: Option<Timestamp>,
    /// The earliest past time that can be asked about, if any can.
    pub rewinds_to: Option<Timestamp>,
    /// Some of the pods of that time are no longer stored.
    pub is_partial: bool,
    pub recording: Option<RecordingSpan>,
}

impl Stamp {
    pub fn unseen(time: Timestamp) -> Self {
        Self {
            context: None,
            time,
            since: None,
            has_gaps: false,
            oldest: None,
            rewinds_to: None,
            is_partial: false,
            recording: None,
        }
    }

    pub fn of(snapshot: &Snapshot) -> Self {
        let held_since = snapshot
            .time
            .saturating_sub(HISTORY)
            .unwrap_or(snapshot.time);
        Self {
            since: Some(
                snapshot
                    .coverage
                    .from
                    .max(snapshot.coverage.thinned_until.unwrap_or(Timestamp::MIN))
                    .min(snapshot.time),
            ),
            has_gaps: !snapshot.coverage.gaps.is_empty(),
            oldest: earlier(Some(held_since.max(snapshot.since)), snapshot.stored_since),
            rewinds_to: snapshot.stored_since,
            is_partial: snapshot.past.is_some_and(|past| past.is_partial),
            recording: snapshot.recording.clone(),
            ..Self::unseen(snapshot.time)
        }
    }

    /// Of several nodes together.
    pub fn and(self, other: Self) -> Self {
        Self {
            time: self.time.max(other.time),
            since: self.since.max(other.since),
            oldest: earlier(self.oldest, other.oldest),
            rewinds_to: earlier(self.rewinds_to, other.rewinds_to),
            has_gaps: self.has_gaps || other.has_gaps,
            is_partial: self.is_partial || other.is_partial,
            ..self
        }
    }
}

fn earlier(one: Option<Timestamp>, other: Option<Timestamp>) -> Option<Timestamp> {
    one.into_iter().chain(other).min()
}
