//! CPU, memory and stalls, against what the old pods would have had.
//!
//! Traffic moves a level slowly and a release moves it at once. So a rise counts if it is a step at
//! the change, larger than the steps at that hour on earlier days, and lasts.

use std::ops::Range;

use super::change::{ChangeKind, Split};
use super::history::{DAY, HOUR, MINUTE, Reading, Side, length, shifted, weighted_mean};
use super::{Doubt, Figure, Measure, Verdict};

const WARM_UP: i64 = 30 * MINUTE;
/// Younger pods may still be warming up, and their heaps filling.
const YOUNG: i64 = 3 * HOUR;
const MOST_DAYS: i64 = 14;

/// These three were tuned with `cargo bench --bench compare`. The least step that counts:
const STEP: f64 = 1.2;
/// How far above the usual it has to stay.
const LASTING: f64 = 1.1;
/// How far above every earlier stretch a rise with no step has to be.
const UNHEARD_OF: f64 = 1.25;
/// Standard deviations: of the steps on earlier days, and of a mean of replicas.
const DAY_SPREADS: f64 = 1.5;
const REPLICA_SPREADS: f64 = 2.0;
/// With more noise than this, a rise by half could hide in it.
const BLIND: f64 = 1.5;

const LEAST_CORES: f64 = 0.01;
const LEAST_BYTES: f64 = 8.0 * 1_048_576.0;
const LEAST_STALLED: f64 = 0.05;

/// The stretches of time that are set against each other.
struct Frame<'a> {
    before: &'a Side<'a>,
    after: &'a Side<'a>,
    at: i64,
    age: i64,
    warm_up: i64,
    /// What is judged, and its like on the old side: just before the change, or beside it for a canary.
    whole: [Range<i64>; 2],
    /// The same, but short and close to the change.
    near: [Range<i64>; 2],
    has_new_pods: bool,
}

pub(super) fn figures(split: &Split, container: &str) -> Vec<Figure> {
    let frame = Frame::of(split);
    let has_own = |side: &Side| {
        let count = |reading: Reading| side.samples().filter_map(reading).count();
        10 * count(|it| it.own_memory) >= 9 * count(|it| it.working_set)
    };
    let memory: Reading = match has_own(&split.before) && has_own(&split.after) {
        true => |it| it.own_memory,
        false => |it| it.working_set,
    };
    let figure =
        |measure, reading| Figure::new(container, measure, frame.means(&frame.whole, reading));
    let level = figure(Measure::Memory, memory);
    match (level.before, level.after) {
        // An init container has run to its end on both sides.
        (None, None) if split.after.life().end <= frame.whole[1].start => return Vec::new(),
        (Some(_), Some(_)) => {}
        _ if split.before.0.is_empty() || split.after.0.is_empty() => {
            return vec![level.unsure(Doubt::Containers)];
        }
        _ => return vec![level.unsure(Doubt::NotSeen)],
    }
    let mut figures = Vec::from_iter(frame.stalls(figure(Measure::Stalls, |it| it.stalled_share)));
    figures.push(frame.memory(level, memory));
    figures.extend(frame.growth(container, memory));
    figures.push(frame.cpu(figure(Measure::Cpu, |it| it.cores)));
    figures
}

impl<'a> Frame<'a> {
    fn of(split: &'a Split) -> Self {
        let (at, age, old) = (
            split.change.unix_seconds,
            split.change.seconds_after,
            split.before.life(),
        );
        let warm_up = WARM_UP.min(age / 2).min(length(&old) / 2);
        let (from, end) = (at + warm_up, at + age);
        let (whole, near) = (from.max(end - DAY)..end, from..end.min(from + HOUR));
        let like = |time: &Range<i64>| match old.end >= time.start + length(time) * 3 / 4 {
            true => time.clone(),
            false => {
                let until = at.min(old.end);
                (until - length(time)).max(old.start)..until
            }
        };
        Self {
            before: &split.before,
            after: &split.after,
            at,
            age,
            warm_up,
            whole: [like(&whole), whole],
            near: [like(&near), near],
            has_new_pods: split.change.kind != ChangeKind::Resize,
        }
    }

    fn old(&self, time: &Range<i64>, reading: Reading) -> Option<f64> {
        weighted_mean(self.before.means(time, self.warm_up, reading).into_iter())
    }

    fn means(&self, [old, new]: &[Range<i64>; 2], reading: Reading) -> [Option<f64>; 2] {
        [
            self.old(old, reading),
            self.after.mean(new, self.warm_up, reading),
        ]
    }

    /// The old side at this time on earlier days. Beside a canary, the old pods say all there is to say.
    fn days(&self, time: &Range<i64>, reading: Reading) -> Vec<Option<f64>> {
        let day = |days: i64| {
            self.before
                .mean(&shifted(time, -days * DAY), self.warm_up, reading)
        };
        let is_canary = self.whole[0] == self.whole[1];
        (1..=MOST_DAYS).filter(|_| !is_canary).map(day).collect()
    }

    /// The old pods at the age that the new ones have in `time`.
    fn same_age(&self, time: &Range<i64>, reading: Reading) -> Option<f64> {
        self.before
            .mean_at_age(&shifted(time, -self.at), reading)
            .filter(|_| self.has_new_pods)
    }

    /// What youth alone did to the old pods, as a factor.
    fn youth(&self, reading: Reading) -> Option<f64> {
        let (time, grown) = (
            &self.whole[1],
            HOUR.max(self.age)..HOUR.max(self.age) + HOUR,
        );
        let mature = self
            .before
            .mean_at_age(&grown, reading)
            .or(self.old(&self.whole[0], reading))?;
        Some(self.same_age(time, reading)? / mature).filter(|it| it.is_finite())
    }

    /// `scale` multiplies what the new pods use. `youth` is the factor that their age may explain.
    fn judge(
        &self,
        figure: Figure,
        reading: Reading,
        least: f64,
        scale: f64,
        youth: f64,
    ) -> Figure {
        let log = |value: f64| value.max(least / 100.0).ln();
        let (Some(old), Some(new)) = (figure.before, figure.after.map(|it| it * scale)) else {
            return figure.unsure(Doubt::NotSeen);
        };
        let daily = |times: &[Range<i64>; 2]| {
            let [from, to] = times.each_ref().map(|time| self.days(time, reading));
            Vec::from_iter(
                from.into_iter()
                    .zip(to)
                    .filter_map(|(from, to)| Some(log(to?) - log(from?))),
            )
        };
        let (steps, old) = (daily(&self.near), old * median(&daily(&self.whole)).exp());
        let step = match self.means(&self.near, reading) {
            [Some(from), Some(to)] => log(to * scale) - log(from) - median(&steps),
            _ => log(new) - log(old),
        };
        let usual = self.days(&self.whole[1], reading).into_iter().flatten();
        let usual = Vec::from_iter(usual.chain([old]).map(log));
        let variance = |side: &Side, time| {
            let pods = Vec::from_iter(
                side.means(time, self.warm_up, reading)
                    .into_iter()
                    .map(|it| log(it.0)),
            );
            spread(&pods).powi(2) / pods.len().max(1) as f64
        };
        let of_replicas =
            (variance(self.before, &self.whole[0]) + variance(self.after, &self.whole[1])).sqrt();
        let of_time = if steps.len() > 1 {
            spread(&steps)
        } else {
            self.unrest(reading, &log)
        };
        let noise = STEP
            .ln()
            .max(DAY_SPREADS * of_time)
            .max(REPLICA_SPREADS * of_replicas);

        // Without earlier days, nothing tells a slow rise of CPU from the morning's traffic.
        let knows_extremes = usual.len() > 3 || figure.measure == Measure::Memory;
        let moves = |sign: f64, excused: f64| {
            let (step, new) = (sign * step - excused, sign * log(new) - excused);
            let extreme = usual.iter().map(|it| sign * it).fold(f64::MIN, f64::max);
            (step > noise && new - sign * median(&usual) > LASTING.ln())
                || (knows_extremes
                    && new - extreme > UNHEARD_OF.ln().max(REPLICA_SPREADS * of_replicas))
        };
        let figure = Figure {
            before: Some(old),
            noise: Some(noise.exp() - 1.0),
            ..figure
        };
        let is_usual = (log(new) - median(&usual))
            .abs()
            .min((log(new) - log(old)).abs())
            < STEP.ln();
        match () {
            () if (new - old).abs() < least => figure,
            () if moves(1.0, youth.ln().max(0.0)) => figure.is(Verdict::Worse),
            () if moves(-1.0, -youth.ln().min(0.0)) => figure.is(Verdict::Better),
            () if moves(1.0, 0.0) || moves(-1.0, 0.0) => {
                match (step - youth.ln()).abs() < LASTING.ln() {
                    true => figure,
                    false => figure.unsure(Doubt::Age),
                }
            }
            () if is_usual && step.abs() <= noise && noise < BLIND.ln() => figure,
            () => figure.unsure(Doubt::Noise),
        }
    }

    /// The spread of the steps between the old side's last stretches, for want of earlier days.
    fn unrest(&self, reading: Reading, log: &dyn Fn(f64) -> f64) -> f64 {
        let time = &self.near[0];
        let stretch = |back: i64| {
            self.before
                .mean(&shifted(time, -back * length(time)), WARM_UP, reading)
        };
        let levels = Vec::from_iter((0..12).map_while(stretch).map(log));
        spread(&Vec::from_iter(
            levels.windows(2).map(|pair| pair[1] - pair[0]),
        ))
    }

    fn cpu(&self, figure: Figure) -> Figure {
        let reading: Reading = |it| it.cores;
        let is_young = self.has_new_pods && self.age < YOUNG;
        let youth = self.youth(reading).filter(|_| is_young);
        let judge = |scale| {
            self.judge(
                figure.clone(),
                reading,
                LEAST_CORES,
                scale,
                youth.unwrap_or(1.0),
            )
        };
        let judged = judge(1.0);

        let pods = |time: &Range<i64>| {
            (self.before.pod_seconds(time) + self.after.pod_seconds(time)) / length(time) as f64
        };
        let scale = pods(&self.whole[1]) / pods(&self.whole[0]);
        if scale.ln().abs() > LASTING.ln() && judge(scale).verdict != judged.verdict {
            return judged.unsure(Doubt::Replicas);
        }
        // Warm-up passes, so what is left of the rise at the very end has to count too.
        let time = &self.whole[1];
        let latest = self.after.mean(
            &(time.end - length(time) / 3..time.end),
            self.warm_up,
            reading,
        );
        let is_fading = latest
            .zip(judged.after)
            .is_some_and(|(latest, all)| latest * STEP < all);
        let may_be_warming = is_young && youth.is_none() && (is_fading || self.age < WARM_UP);
        match judged.verdict == Verdict::Worse && may_be_warming {
            true => judged.unsure(Doubt::Age),
            false => judged,
        }
    }

    /// Heaps and caches fill for hours or days, so new pods that use less have shown nothing yet.
    fn memory(&self, figure: Figure, reading: Reading) -> Figure {
        let youth = self
            .youth(reading)
            .filter(|_| self.age < YOUNG)
            .unwrap_or(1.0);
        let judged = self.judge(figure, reading, LEAST_BYTES, 1.0, youth.max(1.0));
        let (Some(old), Some(new), true) = (judged.before, judged.after, self.has_new_pods) else {
            return judged;
        };
        let margin = 1.0 + judged.noise.unwrap_or(0.0);
        match self.same_age(&self.whole[1], reading) {
            _ if judged.verdict == Verdict::Worse => judged,
            Some(young) if young * STEP < old => {
                let at_that_age = Figure {
                    before: Some(young),
                    doubt: None,
                    ..judged
                };
                match new / young {
                    _ if (new - young).abs() < LEAST_BYTES => at_that_age.is(Verdict::Same),
                    // The old pods may have risen with their load, and the new ones carry the same.
                    ratio if ratio > margin && (new / old).ln().abs() < LASTING.ln() => {
                        at_that_age.unsure(Doubt::Age)
                    }
                    ratio if ratio > margin => at_that_age.is(Verdict::Worse),
                    ratio if ratio * margin < 1.0 => at_that_age.is(Verdict::Better),
                    _ => at_that_age.is(Verdict::Same),
                }
            }
            None if judged.verdict == Verdict::Better && self.age < DAY => {
                judged.unsure(Doubt::Age)
            }
            _ => judged,
        }
    }

    fn growth(&self, container: &str, reading: Reading) -> Option<Figure> {
        let time = &self.whole[1];
        let quarter = |index| {
            time.start + index * length(time) / 4..time.start + (index + 1) * length(time) / 4
        };
        let quarters = |mean: &dyn Fn(&Range<i64>) -> Option<f64>| {
            (0..4)
                .map(|it| mean(&quarter(it)))
                .collect::<Option<Vec<_>>>()
        };
        let new = quarters(&|time| self.after.mean(time, self.warm_up, reading))?;
        let young = quarters(&|time| self.same_age(time, reading));
        let rate =
            |levels: &[f64]| (levels[3] - levels[0]) * HOUR as f64 / (0.75 * length(time) as f64);
        let figure = Figure::new(
            container,
            Measure::MemoryGrowth,
            [young.as_deref().map(rate), Some(rate(&new))],
        );

        let rise = new[3] - new[0];
        let is_steady = new.windows(2).all(|pair| pair[1] - pair[0] > rise / 6.0);
        if !(is_steady && rise > LEAST_BYTES && new[3] > new[0] * LASTING) {
            return Some(figure);
        }
        let earlier = self
            .days(&quarter(3), reading)
            .into_iter()
            .chain([self.old(&self.whole[0], reading)]);
        let ceiling = earlier
            .flatten()
            .chain(young.iter().map(|it| it[3]))
            .fold(0.0, f64::max);
        Some(match &young {
            Some(young) if young[3] - young[0] > rise / 2.0 => figure,
            Some(young) if new[3] > young[3] * STEP && new[3] > new[0] * STEP => {
                figure.is(Verdict::Worse)
            }
            _ if new[3] > ceiling * STEP => figure.is(Verdict::Worse),
            _ => figure.unsure(Doubt::Age),
        })
    }

    fn stalls(&self, figure: Figure) -> Option<Figure> {
        let reading: Reading = |it| it.stalled_share;
        let (old, new) = (figure.before?, figure.after?);
        let young = self.same_age(&self.whole[1], reading);
        let usual = Vec::from_iter(
            self.days(&self.whole[1], reading)
                .into_iter()
                .flatten()
                .chain([old]),
        );
        let highest = usual.iter().copied().chain(young).fold(0.0, f64::max);
        let exceeds = |high: f64, low: f64| high > 2.0 * low && high > low + LEAST_STALLED;
        Some(match () {
            () if exceeds(new, highest)
                && self.has_new_pods
                && young.is_none()
                && self.age < WARM_UP / 3 =>
            {
                figure.unsure(Doubt::Age)
            }
            () if exceeds(new, highest) => figure.is(Verdict::Worse),
            () if exceeds(old.min(median(&usual)), new) => figure.is(Verdict::Better),
            () => figure,
        })
    }
}

/// 0 of none.
fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let middle = [sorted.len().saturating_sub(1) / 2, sorted.len() / 2];
    middle.iter().filter_map(|&it| sorted.get(it)).sum::<f64>() / 2.0
}

/// The standard deviation; 0 of fewer than two.
fn spread(values: &[f64]) -> f64 {
    let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
    let squares: f64 = values.iter().map(|it| (it - sum / count).powi(2)).sum();
    if count > 1.0 {
        (squares / (count - 1.0)).sqrt()
    } else {
        0.0
    }
}
