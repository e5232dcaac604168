//! OOM kills and restarts, for the time that each side's pods ran.

use std::ops::Range;

use super::change::Split;
use super::history::{DAY, HOUR, Sample, Side};
use super::{Doubt, Figure, Measure, Verdict};

/// How seldom chance alone may give such a count.
const CHANCE: f64 = 0.02;

type Count = fn(&Sample) -> Option<u64>;

pub(super) fn figures(split: &Split, container: &str) -> Vec<Figure> {
    // One restart may be the node's doing, and one kill is not.
    let kinds: [(_, Count, _); 2] = [
        (Measure::OomKills, |it| it.kills, 1),
        (Measure::Restarts, |it| it.restarts, 2),
    ];
    let figure = |(measure, count, telling): (_, Count, u64)| {
        split.after.samples().find_map(count)?;
        let ended = split.before.life().end;
        let last = |seconds| tally(&split.before, &(ended - seconds..ended), count);
        let (before, after) = (
            last(ended - split.before.life().start),
            tally(&split.after, &split.after.life(), count),
        );
        let figure = Figure::new(
            container,
            measure,
            [before.0, after.0].map(|it| Some(it as f64)),
        );
        // A crash loop at the end would be lost among days of calm.
        let is_rarer = [before, last(split.change.seconds_after.max(HOUR))]
            .iter()
            .any(|&it| is_more(it, after));
        Some(match (before.0, after.0) {
            (0, now) if now >= telling => figure.is(Verdict::Worse),
            (_, now) if now >= telling && is_more(after, before) && is_more(after, last(DAY)) => {
                figure.is(Verdict::Worse)
            }
            _ if is_rarer => figure.is(Verdict::Better),
            (_, 0) if last(DAY).0 < telling => figure,
            _ => figure.unsure(Doubt::TooFew),
        })
    };
    kinds.into_iter().filter_map(figure).collect()
}

/// With the seconds that pods ran.
fn tally(side: &Side, time: &Range<i64>, count: Count) -> (u64, f64) {
    let samples = side.0.iter().flat_map(|part| part.within(time));
    (samples.filter_map(count).sum(), side.pod_seconds(time))
}

/// Whether the first has more than its share, beyond chance: the upper tail of a binomial.
fn is_more((count, seconds): (u64, f64), (other, other_seconds): (u64, f64)) -> bool {
    let (all, share) = (count + other, seconds / (seconds + other_seconds));
    let (mut log_ways, mut chance) = (0.0, 0.0);
    for hits in 0..=all {
        if hits >= count {
            chance +=
                (log_ways + hits as f64 * share.ln() + (all - hits) as f64 * (1.0 - share).ln())
                    .exp();
        }
        log_ways += ((all - hits) as f64 / (hits + 1) as f64).ln();
    }
    chance < CHANCE
}
