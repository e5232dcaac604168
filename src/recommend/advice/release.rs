//! How far the revision that runs now overrules the ones before it.

use super::FULL_HISTORY;
use crate::model::text;
use crate::recommend::history::History;
use crate::recommend::window::DAY;

/// A revision differs from the ones before it when it uses this many times as much, or as little.
pub const HEAVIER: f64 = 1.25;
pub const LIGHTER: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// All revisions count.
    Alike,
    /// The running revision uses less, even on a working day: it alone counts.
    Settled,
    /// It uses more, and has not been through a day yet. Nothing is cut.
    YoungAndHeavier,
    /// It uses less, and has seen no working day yet. Older revisions can argue against a cut,
    /// but not for a raise.
    YoungAndLighter,
}

impl Release {
    pub fn judge(history: &History, is_heavier: bool, is_lighter: bool) -> Self {
        match (is_heavier, is_lighter) {
            (true, _) if history.revision_seconds < DAY => Self::YoungAndHeavier,
            _ if history.is_rolling_out => Self::Alike,
            (_, true) if history.revision_weekday_seconds < DAY => Self::YoungAndLighter,
            (_, true) => Self::Settled,
            _ => Self::Alike,
        }
    }
}

/// The share of earlier revisions' days that a lighter one may fail to undercut. Until it has been
/// through a week, it must undercut the quietest, lest a quiet day pass for a change. Afterwards a
/// usual day will do. Their one bad day is never enough, as it may come again.
pub fn days_to_undercut(history: &History) -> f64 {
    if history.revision_seconds < FULL_HISTORY {
        0.0
    } else {
        0.5
    }
}

/// `The revision that has run for 6 h`.
pub fn subject(history: &History) -> String {
    let age = text::seconds(history.revision_seconds as f64);
    format!("The revision that has run for {age}")
}
