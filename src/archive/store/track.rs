//! One cgroup's stored samples as one series: at full rate where that was kept, and else by steps.

use super::steps::STEP_MS;
use super::time::Span;
use crate::model::cpu::BurstSums;
use crate::model::{Field, Millis, Sample};
use crate::recorder::codec::Run;
use crate::recorder::history::Samples;

/// On a grid this coarse, full-rate samples add nothing to the steps, and several steps make a point.
pub const THINNED_FROM_MS: Millis = 2 * STEP_MS;

/// With [`BurstSums::FIELDS`], the counters that rise with time and not at a moment.
const SPREAD: [Field; 14] = [
    Field::AtLimitMs,
    Field::UsageUsec,
    Field::NrPeriods,
    Field::NrThrottled,
    Field::ThrottledUsec,
    Field::LocalThrottledUsec,
    Field::HeldUsec,
    Field::CpuSomeUsec,
    Field::CpuFullUsec,
    Field::MemorySomeUsec,
    Field::MemoryFullUsec,
    Field::IoSomeUsec,
    Field::IoFullUsec,
    Field::FileRefaults,
];

/// Samples with none missing, from the one in force as the span begins.
#[derive(Clone, Debug, Default)]
pub struct Stretch {
    pub span: Span,
    pub run: Run,
}

#[derive(Clone, Debug, Default)]
pub struct Track {
    pub coarse: Vec<Stretch>,
    /// Each begins and ends at the edge of a step.
    pub fine: Vec<Stretch>,
}

/// A time without a gap, and where to take each part of it from.
#[derive(Debug)]
pub struct Passage<'a> {
    pub span: Span,
    /// Steps are cut into parts this long.
    grain: Millis,
    parts: Vec<Part<'a>>,
}

#[derive(Debug)]
struct Part<'a> {
    span: Span,
    run: &'a Run,
    is_coarse: bool,
}

impl Track {
    pub fn stretches(&mut self, is_coarse: bool) -> &mut Vec<Stretch> {
        if is_coarse {
            &mut self.coarse
        } else {
            &mut self.fine
        }
    }

    /// Oldest first.
    pub fn passages(&self, within: Span, grain: Millis) -> Vec<Passage<'_>> {
        let spans = || self.fine.iter().chain(&self.coarse).map(|it| it.span);
        let mut edges: Vec<Millis> = spans().flat_map(|span| [span.from, span.until]).collect();
        edges.sort_unstable();
        edges.dedup();
        let mut passages: Vec<Passage> = Vec::new();
        for pair in edges.windows(2) {
            let span = Span {
                from: pair[0],
                until: pair[1],
            };
            let covers = |stretch: &&Stretch| stretch.span.within(span) == span;
            // Of two at full rate, the one that was taken first had merged fewer samples.
            let fine = self
                .fine
                .iter()
                .filter(covers)
                .min_by_key(|it| it.span.until);
            let coarse = self.coarse.iter().find(covers);
            let fine = fine.filter(|_| coarse.is_none() || grain < THINNED_FROM_MS);
            let Some(stretch) = fine.or(coarse) else {
                continue;
            };
            let visible = span.within(within);
            if visible.is_empty() {
                continue;
            }
            let part = Part {
                span,
                run: &stretch.run,
                is_coarse: fine.is_none(),
            };
            match passages
                .last_mut()
                .filter(|it| it.span.until == visible.from)
            {
                Some(passage) => {
                    passage.span.until = visible.until;
                    passage.parts.push(part);
                }
                None => passages.push(Passage {
                    span: visible,
                    grain,
                    parts: vec![part],
                }),
            }
        }
        passages
    }
}

impl Passage<'_> {
    pub fn is_coarse_at(&self, at: Millis) -> bool {
        let index = self.parts.partition_point(|part| part.span.until < at);
        self.parts.get(index).is_some_and(|part| part.is_coarse)
    }

    /// A step's sums are shared out evenly, and each share has the step's peaks, since nothing tells when they were.
    fn spread(&self, before: &Sample, step: &Sample, visit: &mut impl FnMut(&Sample)) {
        let start = step.at.saturating_sub(step.span).max(before.at);
        let length = step.at.saturating_sub(start);
        let mut share = Sample {
            at: start,
            span: 0,
            reading: before.reading.clone(),
        };
        let peak = step.reading.working_set_peak_bytes();
        share.reading.set(Field::WorkingSetPeak, peak);
        let unreclaimable = step.reading.unreclaimable_peak_bytes();
        share.reading.set(Field::UnreclaimablePeak, unreclaimable);
        for field in crate::model::cpu::BurstPeaks::FIELDS
            .into_iter()
            .chain([Field::CpuPeakMillicores])
        {
            share.reading.set(field, step.reading.get(field));
        }
        let first = start.max(self.span.from.saturating_sub(self.grain)) + self.grain;
        let times = (first..step.at).step_by(self.grain as usize);
        for at in times.take_while(|&at| at <= self.span.until + self.grain) {
            for field in SPREAD.into_iter().chain(BurstSums::FIELDS) {
                if let Some((base, rise)) = before
                    .reading
                    .get(field)
                    .zip(step.reading.rise(&before.reading, field))
                {
                    let part = u128::from(rise) * u128::from(at - start) / u128::from(length);
                    share.reading.set(field, Some(base + part as u64));
                }
            }
            (share.span, share.at) = (at - share.at, at);
            visit(&share);
        }
        visit(&Sample {
            span: step.at - share.at,
            ..step.clone()
        });
    }
}

impl Samples for Passage<'_> {
    /// It may also give samples from after its span.
    fn for_each_since(&self, _: Millis, mut visit: impl FnMut(&Sample)) {
        let mut last: Option<Sample> = None;
        for (index, part) in self.parts.iter().enumerate() {
            part.run.for_each(|sample| {
                let is_new = last.as_ref().is_none_or(|last| sample.at > last.at);
                let is_inside =
                    sample.at <= part.span.until && (index == 0 || sample.at > part.span.from);
                if !is_inside
                    || (!is_new && part.is_coarse)
                    || last.as_ref().is_some_and(|last| sample.at < last.at)
                {
                    return;
                }
                match &last {
                    Some(last) if part.is_coarse && sample.at > self.span.from => {
                        self.spread(last, sample, &mut visit);
                    }
                    _ => visit(sample),
                }
                last = Some(sample.clone());
            });
        }
    }
}
