//! Whether the latest release or resize made a workload worse.
//!
//! `change` splits the history in two, `deaths` weighs kills and restarts, and `levels` weighs what
//! is used against what the old pods would have used. It imports nothing from the rest of the crate,
//! so that the benchmark can compile it alone.

mod change;
mod deaths;
mod history;
mod levels;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::Serialize;

pub use change::{Change, ChangeKind};
pub use history::{DAY, Limits, Sample, Track};

use change::Split;
use history::MINUTE;

/// `same` is a claim, and takes this long, or half as long as the old pods were seen.
const SETTLED: i64 = 10 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Worse,
    Better,
    Same,
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    OomKills,
    Restarts,
    /// The share of time that a CPU limit or a want of memory held it.
    Stalls,
    /// Bytes.
    Memory,
    /// Bytes an hour.
    MemoryGrowth,
    /// Cores.
    Cpu,
}

/// Why a figure, or the whole, is not what its numbers suggest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    NoPods,
    NoChange,
    TooSoon,
    NotSeen,
    Noise,
    /// The old pods were not seen at this age, or differed then too.
    Age,
    Replicas,
    TooFew,
    /// It uses more because a limit that held it back was raised.
    LimitRaised,
    /// Only one side has this container.
    Containers,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Figure {
    pub container: String,
    pub measure: Measure,
    pub verdict: Verdict,
    /// For kills and restarts, counts. For the rest, the mean of one pod, at that hour of the day.
    pub before: Option<f64>,
    pub after: Option<f64>,
    /// The share by which it has to differ.
    pub noise: Option<f64>,
    pub doubt: Option<Doubt>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub verdict: Verdict,
    pub doubt: Option<Doubt>,
    pub change: Option<Change>,
    pub figures: Vec<Figure>,
}

impl Figure {
    fn new(container: &str, measure: Measure, [before, after]: [Option<f64>; 2]) -> Self {
        let (container, verdict) = (container.into(), Verdict::Same);
        Self {
            container,
            measure,
            verdict,
            before,
            after,
            noise: None,
            doubt: None,
        }
    }

    fn is(self, verdict: Verdict) -> Self {
        Self { verdict, ..self }
    }

    fn unsure(self, doubt: Doubt) -> Self {
        Self {
            verdict: Verdict::Inconclusive,
            doubt: Some(doubt),
            ..self
        }
    }

    /// As against a cost.
    fn is_harm(&self) -> bool {
        matches!(
            self.measure,
            Measure::OomKills | Measure::Restarts | Measure::Stalls
        )
    }
}

/// `end` is the time asked about, in Unix seconds.
pub fn compare(tracks: &[Track], end: i64) -> Comparison {
    let split = match change::latest(tracks, end) {
        Ok(split) => split,
        Err(doubt) => {
            let (verdict, doubt) = (Verdict::Inconclusive, Some(doubt));
            return Comparison {
                verdict,
                doubt,
                change: None,
                figures: Vec::new(),
            };
        }
    };
    let names = split
        .before
        .0
        .iter()
        .chain(&split.after.0)
        .map(|part| &part.track.container[..]);
    let names = BTreeSet::from_iter(names.filter(|name| !name.is_empty()));
    let figures = Vec::from_iter(
        names
            .into_iter()
            .flat_map(|name| of_container(&split, name)),
    );

    let any = |verdict| figures.iter().find(|it| it.verdict == verdict);
    let Change {
        seconds_before,
        seconds_after,
        ..
    } = split.change;
    let is_settled = seconds_after >= SETTLED.min(seconds_before / 2).max(MINUTE);
    let is_cured = figures
        .iter()
        .any(|it| it.is_harm() && it.verdict == Verdict::Better);
    let doubt = match any(Verdict::Inconclusive) {
        _ if any(Verdict::Worse).is_some() => None,
        _ if !is_settled => Some(Doubt::TooSoon),
        _ if figures.is_empty() => Some(Doubt::NotSeen),
        Some(figure) if !is_cured || figure.doubt == Some(Doubt::NotSeen) => figure.doubt,
        _ => None,
    };
    let decided = any(Verdict::Worse)
        .or(any(Verdict::Better))
        .map_or(Verdict::Same, |it| it.verdict);
    let verdict = doubt.map_or(decided, |_| Verdict::Inconclusive);
    Comparison {
        verdict,
        doubt,
        change: Some(split.change),
        figures,
    }
}

fn of_container(whole: &Split, name: &str) -> Vec<Figure> {
    let split = whole.of_container(name);
    let mut figures = deaths::figures(&split, name);
    figures.extend(levels::figures(&split, name));

    let is_cured = figures
        .iter()
        .any(|it| it.is_harm() && it.verdict == Verdict::Better);
    let [old, new] = [&split.before, &split.after].map(|side| side.last_limits());
    for figure in figures
        .iter_mut()
        .filter(|it| it.verdict == Verdict::Worse && !it.is_harm())
    {
        let (old, new) = match figure.measure {
            Measure::Cpu => (old.cores, new.cores),
            Measure::Memory => (old.bytes, new.bytes),
            _ => continue,
        };
        let is_raised = old.is_some_and(|old| new.is_none_or(|new| new > old));
        if is_raised && (is_cured || split.change.kind == ChangeKind::Resize) {
            (figure.verdict, figure.doubt) = (Verdict::Same, Some(Doubt::LimitRaised));
        }
    }
    figures
}
