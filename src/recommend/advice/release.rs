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
    /// The running revision has shown its whole rhythm, or is clearly another program: it alone counts.
    Settled,
    /// It uses more, and has not been through a day yet. Nothing is cut.
    YoungAndHeavier,
    /// It uses less, and has not been through a day yet. Older revisions can argue against a cut,
    /// but not for a raise.
    YoungAndLighter,
}

impl Release {
    pub fn judge(history: &History, is_heavier: bool, is_lighter: bool) -> Self {
        let is_young = history.revision_seconds < DAY;
        match (is_heavier, is_lighter) {
            (true, _) if is_young => Self::YoungAndHeavier,
            _ if history.is_rolling_out => Self::Alike,
            (_, true) if is_young => Self::YoungAndLighter,
            (_, true) => Self::Settled,
            _ if history.revision_seconds >= FULL_HISTORY => Self::Settled,
            _ => Self::Alike,
        }
    }
}

/// `The revision that has run for 6 h`.
pub fn subject(history: &History) -> String {
    let age = text::seconds(history.revision_seconds as f64);
    format!("The revision that has run for {age}")
}
