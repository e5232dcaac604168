//! A comparison in words, for the command and the page.

use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use serde::Serialize;

use super::History;
use crate::analysis::compare::{
    self, Change, ChangeKind, Comparison, DAY, Doubt, Figure, Measure, Verdict,
};
use crate::model::text::{self, count};
use crate::source::Target;

/// The second is read if the first does not hold the change with two days before it.
const WINDOW_DAYS: [u64; 2] = [5, 15];

#[derive(Serialize)]
pub struct Answer {
    #[serde(flatten)]
    pub comparison: Comparison,
    pub summary: String,
    pub unknowns: Vec<String>,
}

impl Answer {
    pub const COLUMNS: [&str; 6] = ["Container", "Figure", "Before", "After", "Noise", "Verdict"];

    /// `gather` reads that much history. Without a `window`, it is as much as the change needs.
    pub async fn of(
        target: &Target,
        window: Option<Duration>,
        gather: impl AsyncFn(Duration) -> anyhow::Result<History>,
    ) -> anyhow::Result<Self> {
        let [short, long] = WINDOW_DAYS.map(|days| Duration::from_secs(days * DAY as u64));
        let judge = async |window| {
            let history = gather(window).await?;
            let comparison = compare::compare(&history.tracks, history.end);
            anyhow::Ok((history, comparison))
        };
        let (mut history, mut comparison) = judge(window.unwrap_or(short)).await?;
        let is_old = (comparison.change.as_ref())
            .is_none_or(|it| it.seconds_after + 2 * DAY > short.as_secs() as i64);
        if window.is_none() && is_old {
            (history, comparison) = judge(long).await?;
        }
        history.refuse_ambiguity()?;
        ensure!(
            !history.tracks.is_empty(),
            "no {target} was seen; check the name, -n and --at"
        );
        if !history.gaps.is_empty() && comparison.verdict != Verdict::Worse {
            (comparison.verdict, comparison.doubt) = (
                Verdict::Inconclusive,
                comparison.doubt.or(Some(Doubt::NotSeen)),
            );
        }
        let mut unknowns = history.gaps;
        for measure in [Measure::OomKills, Measure::Restarts, Measure::Stalls] {
            let is_unseen = !comparison.figures.is_empty()
                && comparison.figures.iter().all(|it| it.measure != measure);
            unknowns.extend(
                is_unseen.then(|| format!("{}: there is no figure for both sides.", name(measure))),
            );
        }
        Ok(Self {
            summary: summary(&comparison),
            comparison,
            unknowns,
        })
    }

    /// What was compared with what.
    pub fn change(&self) -> Option<String> {
        self.comparison.change.as_ref().map(describe)
    }

    /// Under [`Self::COLUMNS`].
    pub fn rows(&self) -> Vec<Vec<String>> {
        let cell = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let row = |figure: &Figure| {
            let [before, after] = [figure.before, figure.after]
                .map(|it| cell(it.map(|it| amount(figure.measure, it))));
            let verdict = match (figure.verdict, figure.doubt) {
                (Verdict::Same, Some(Doubt::LimitRaised)) => "as its limit now allows".into(),
                (verdict, _) => format!("{verdict:?}").to_lowercase(),
            };
            vec![
                figure.container.clone(),
                name(figure.measure).into(),
                before,
                after,
                cell(figure.noise.map(text::percent)),
                verdict,
            ]
        };
        self.comparison.figures.iter().map(row).collect()
    }
}

fn summary(comparison: &Comparison) -> String {
    let telling = comparison
        .figures
        .iter()
        .filter(|it| it.verdict == comparison.verdict);
    let mut moves = telling.map(|figure| {
        let [before, after] = [figure.before, figure.after]
            .map(|it| it.map_or("unknown".into(), |it| amount(figure.measure, it)));
        let what = name(figure.measure);
        let what = if what.starts_with(['O', 'C']) {
            what.into()
        } else {
            what.to_lowercase()
        };
        format!(
            "{what} of {} went from {before} to {after}",
            figure.container
        )
    });
    match (comparison.verdict, comparison.doubt) {
        (_, Some(doubt @ (Doubt::Noise | Doubt::Age | Doubt::Replicas | Doubt::TooFew))) => {
            format!(
                "Inconclusive: {}, but {}.",
                moves.next().unwrap_or_default(),
                why(doubt)
            )
        }
        (_, Some(doubt)) => format!("Inconclusive: {}.", why(doubt)),
        (Verdict::Same, None) => "Same: no figure differs by more than its noise.".into(),
        (verdict, None) => format!("{verdict:?}: {}.", Vec::from_iter(moves).join("; ")),
    }
}

fn why(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::NoPods => "none of its pods was seen running at that time",
        Doubt::NoChange => {
            "the history holds no release or resize of it; Prometheus or --window may reach further back"
        }
        Doubt::TooSoon => "it is too soon after the change; ask again in a few minutes",
        Doubt::NotSeen => "too little was seen of the pods on one side of the change",
        Doubt::Noise => "it differs too much between replicas, hours or days to tell",
        Doubt::Age => "the pods' age may explain that; ask again later",
        Doubt::Replicas => "the number of replicas changed too",
        Doubt::TooFew => "for the time that the pods have run, that could be chance",
        Doubt::LimitRaised => "its limit was raised",
        Doubt::Containers => "a container was seen on only one side of the change",
    }
}

fn describe(change: &Change) -> String {
    let at = Timestamp::from_second(change.unix_seconds)
        .map(text::utc)
        .unwrap_or_default();
    let side = |pods, seconds| {
        format!(
            "{} for {}",
            count(pods, "pod"),
            text::seconds(seconds as f64)
        )
    };
    let (before, after) = (
        side(change.pods_before, change.seconds_before),
        side(change.pods_after, change.seconds_after),
    );
    match (change.kind, &change.revision_before, &change.revision_after) {
        (ChangeKind::Release, Some(old), Some(new)) => {
            format!("Revision {new} ({after}) followed {old} ({before}) at {at}.")
        }
        (ChangeKind::Resize, ..) => {
            format!("Its limits changed at {at}: {before} before, and {after} since.")
        }
        _ => format!("Its pods were replaced from {at}: {before} before, and {after} since."),
    }
}

fn name(measure: Measure) -> &'static str {
    match measure {
        Measure::OomKills => "OOM kills",
        Measure::Restarts => "Restarts",
        Measure::Stalls => "Time stalled",
        Measure::Memory => "Memory",
        Measure::MemoryGrowth => "Memory growth",
        Measure::Cpu => "CPU",
    }
}

fn amount(measure: Measure, value: f64) -> String {
    match measure {
        Measure::OomKills | Measure::Restarts => value.to_string(),
        Measure::Stalls => text::percent(value),
        Measure::Memory => text::bytes(value),
        Measure::MemoryGrowth => format!(
            "{}{}/h",
            if value < 0.0 { "-" } else { "" },
            text::bytes(value.abs())
        ),
        Measure::Cpu => text::cores(value),
    }
}
