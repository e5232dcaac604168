//! One cgroup's past: every sample of the last minute, and one a second for 15 minutes.
//!
//! Only changes are stored, so an idle cgroup takes almost no room.

use super::codec;
use super::sample_log::{Log, PackedLog};
use crate::model::cpu::{BurstPeaks, Levels, Quota};
use crate::model::{Field, Millis, Sample};

/// A minute, and the time that it takes to be sure of an OOM kill.
const FULL_RATE_MS: Millis = 65_000;
pub const HISTORY_MS: Millis = crate::model::HISTORY.as_millis() as Millis;

#[derive(Clone, Debug, Default)]
pub struct History {
    latest: Sample,
    fine: Log,
    /// What has left the fine log and waits for its second to end. Its reading is `fine.base`.
    merging: Option<Merge>,
    /// Many cgroups end before they need one.
    coarse: Option<Box<PackedLog>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Merge {
    busy_since: Option<Millis>,
    cpu_peak_millicores: Option<u64>,
    working_set_peak: Option<u64>,
    unreclaimable_peak: Option<u64>,
    burst: Option<BurstPeaks>,
    slowed_interval: Option<Millis>,
}

impl Merge {
    fn add(&mut self, usage_before: Option<u64>, sample: &Sample) {
        let cpu_peak = peak_millicores(usage_before, sample);
        self.cpu_peak_millicores = self.cpu_peak_millicores.max(cpu_peak);
        self.working_set_peak = self
            .working_set_peak
            .max(sample.reading.working_set_peak_bytes());
        self.unreclaimable_peak =
            (self.unreclaimable_peak).max(sample.reading.unreclaimable_peak_bytes());
        self.slowed_interval =
            (self.slowed_interval).max(sample.reading.get(Field::SlowedIntervalMs));
        let burst = BurstPeaks::throttled(&sample.reading);
        self.burst = self.burst.into_iter().chain(burst).reduce(BurstPeaks::max);
        if sample.span > 0 {
            self.busy_since
                .get_or_insert(sample.at.saturating_sub(sample.span));
        }
    }

    /// The last of the merged samples, made to stand for them all.
    fn onto(self, mut last: Sample) -> Sample {
        last.span = self.busy_since.map_or(0, |since| last.at - since);
        let reading = &mut last.reading;
        let higher = self
            .working_set_peak
            .filter(|&peak| Some(peak) > reading.working_set_bytes());
        reading.set(Field::WorkingSetPeak, higher);
        let unreclaimable = (self.unreclaimable_peak)
            .filter(|&peak| higher.is_some() || Some(peak) > reading.unreclaimable_bytes());
        reading.set(Field::UnreclaimablePeak, unreclaimable);
        reading.set(Field::CpuPeakMillicores, self.cpu_peak_millicores);
        reading.set(Field::SlowedIntervalMs, self.slowed_interval);
        BurstPeaks::write(self.burst, reading);
        last
    }
}

/// Samples in a row, on their way to becoming one.
#[derive(Debug)]
pub struct Merging {
    merge: Merge,
    last: Sample,
}

impl Merging {
    /// `first` is a merged one, which states its CPU peak.
    pub fn of(first: &Sample) -> Self {
        let mut merge = Merge::default();
        merge.add(None, first);
        let last = first.clone();
        Self { merge, last }
    }

    pub fn at(&self) -> Millis {
        self.last.at
    }

    pub fn add(&mut self, sample: &Sample) {
        self.merge
            .add(self.last.reading.get(Field::UsageUsec), sample);
        self.last.clone_from(sample);
    }

    pub fn finish(self) -> Sample {
        self.merge.onto(self.last)
    }
}

/// One cgroup's samples, wherever they are kept.
pub trait Samples {
    /// Oldest first. It may skip samples before the last one at or before `from`.
    fn for_each_since(&self, from: Millis, visit: impl FnMut(&Sample));
}

impl Samples for History {
    fn for_each_since(&self, from: Millis, visit: impl FnMut(&Sample)) {
        Self::for_each_since(self, from, visit);
    }
}

impl History {
    pub fn latest(&self) -> &Sample {
        &self.latest
    }

    pub fn heap_bytes(&self) -> usize {
        self.fine.heap_bytes() + self.coarse.as_deref().map_or(0, PackedLog::heap_bytes)
    }

    pub fn shrink(&mut self) {
        self.fine.shrink();
        self.coarse.iter_mut().for_each(|coarse| coarse.shrink());
    }

    /// Keeps only the latest sample, and those in force at `times`, which are in order.
    pub fn keep_only(&mut self, times: &[Millis]) {
        let mut kept = Self::default();
        let in_force = times.iter().filter_map(|&at| self.ends(at, Millis::MAX));
        in_force.for_each(|(sample, _)| kept.push(sample));
        kept.push(self.latest.clone());
        *self = kept;
    }

    /// `sample` is no older than the latest.
    pub fn push(&mut self, sample: Sample) {
        self.fine.push(&self.latest, &sample);
        self.latest = sample;
        while let Some(at) = self
            .fine
            .first_time()
            .filter(|at| self.latest.at - at > FULL_RATE_MS)
        {
            if at / 1000 != self.fine.base().at / 1000 {
                self.close_second();
            }
            let usage_before = self.fine.base().reading.get(Field::UsageUsec);
            self.fine.pop();
            let merge = self.merging.get_or_insert_default();
            merge.add(usage_before, self.fine.base());
        }
    }

    fn close_second(&mut self) {
        let Some(merged) = self.merged() else { return };
        self.merging = None;
        let (since, coarse) = (self.kept_since(), self.coarse.get_or_insert_default());
        coarse.push(merged);
        coarse.drop_blocks_before(since);
    }

    fn kept_since(&self) -> Millis {
        self.latest.at.saturating_sub(HISTORY_MS)
    }

    fn merged(&self) -> Option<Sample> {
        Some(self.merging?.onto(self.fine.base().clone()))
    }

    /// The sample in force at `from` (or the first, if it is later), and one that stands for all
    /// those after it up to `to`, with their peaks.
    pub fn summary(&self, from: Millis, to: Millis) -> Option<(Sample, Option<Sample>)> {
        let (mut first, mut last, mut merge) = (None, Sample::default(), None::<Merge>);
        self.for_each_since(from, |sample| {
            if sample.at > to {
                return;
            }
            if first.is_some() && sample.at > from {
                let usage_before = last.reading.get(Field::UsageUsec);
                merge.get_or_insert_default().add(usage_before, sample);
            } else {
                first = Some(sample.clone());
            }
            last.clone_from(sample);
        });
        Some((first?, merge.map(|merge| merge.onto(last))))
    }

    /// The samples up to `to`, from the one in force at `from`.
    pub fn excerpt(&self, from: Millis, to: Millis) -> codec::Run {
        let mut run = codec::Run::default();
        self.for_each_since(from, |sample| {
            if sample.at <= to {
                run.push_since(from, sample);
            }
        });
        run
    }

    /// Oldest first.
    pub fn for_each(&self, mut visit: impl FnMut(&Sample)) {
        if let Some(coarse) = &self.coarse {
            coarse.for_each_from(self.kept_since(), &mut visit);
        }
        self.merged().iter().for_each(&mut visit);
        self.fine.for_each(&mut visit);
    }

    /// As [`Self::for_each`], but it may skip samples before the last one at or before `from`.
    pub fn for_each_since(&self, from: Millis, mut visit: impl FnMut(&Sample)) {
        match self.merged().filter(|merged| merged.at <= from) {
            Some(merged) => {
                visit(&merged);
                self.fine.for_each(&mut visit);
            }
            None => self.for_each(visit),
        }
    }

    /// The samples in force at `from` (or the first, if it is later) and at `to`.
    pub fn ends(&self, from: Millis, to: Millis) -> Option<(Sample, Sample)> {
        let mut ends: Option<(Sample, Sample)> = None;
        self.for_each_since(from, |sample| match &mut ends {
            _ if sample.at > to => {}
            Some((_, last)) if sample.at > from => last.clone_from(sample),
            _ => ends = Some((sample.clone(), sample.clone())),
        });
        ends
    }

    /// As [`Self::ends`], but it starts over at a change of the CPU limit, since what came before
    /// says nothing of the new one.
    pub fn passage(&self, from: Millis, to: Millis) -> Option<Passage> {
        let mut passage: Option<Passage> = None;
        self.for_each_since(from, |sample| match &mut passage {
            _ if sample.at > to => {}
            Some(passage) if sample.at > from => passage.add(sample),
            _ => passage = Some(Passage::starting_with(sample, false)),
        });
        passage
    }
}

/// The ends of a stretch of history, and the peaks between them.
#[derive(Clone, Debug, Default)]
pub struct Passage {
    pub first: Sample,
    pub last: Sample,
    pub peaks: BurstPeaks,
    pub level_sum: f64,
    pub is_since_resize: bool,
    /// The longest time between its samples, if the CPU budget slowed them.
    pub slowed_interval: Option<Millis>,
    levels: Levels,
}

impl Passage {
    /// With nothing known of the time between.
    pub fn between(first: Sample, last: Sample) -> Self {
        Self {
            first,
            last,
            ..Self::default()
        }
    }

    fn starting_with(sample: &Sample, is_since_resize: bool) -> Self {
        Self {
            first: sample.clone(),
            last: sample.clone(),
            is_since_resize,
            ..Self::default()
        }
    }

    fn add(&mut self, sample: &Sample) {
        if Quota::of(&sample.reading) != Quota::of(&self.last.reading) {
            *self = Self::starting_with(sample, true);
            return;
        }
        let peak = peak_millicores(self.last.reading.get(Field::UsageUsec), sample);
        self.peaks = self.peaks.max(BurstPeaks::of(&sample.reading, peak));
        self.slowed_interval =
            (self.slowed_interval).max(sample.reading.get(Field::SlowedIntervalMs));
        let used_usec = sample.reading.rise(&self.last.reading, Field::UsageUsec);
        let elapsed_ms = sample.at.saturating_sub(self.last.at) as f64;
        self.level_sum += self.levels.add(
            elapsed_ms,
            sample.span as f64,
            used_usec.unwrap_or(0) as f64 / 1000.0,
        );
        self.last.clone_from(sample);
    }
}

/// The mean CPU use over a sample's span, given the usage counter before it.
pub fn mean_millicores(usage_before: Option<u64>, sample: &Sample) -> Option<u64> {
    sample
        .reading
        .get(Field::UsageUsec)?
        .saturating_sub(usage_before?)
        .checked_div(sample.span)
}

/// The highest CPU use that a sample stands for.
pub fn peak_millicores(usage_before: Option<u64>, sample: &Sample) -> Option<u64> {
    sample
        .reading
        .get(Field::CpuPeakMillicores)
        .or_else(|| mean_millicores(usage_before, sample))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Reading;

    /// Half a core, with one 2-core, 150 MB tick ten minutes before the end.
    fn twenty_minutes() -> History {
        let (mut history, mut usage) = (History::default(), 0);
        for tick in 1..=12_000 {
            let is_spike = tick == 6005;
            usage += if is_spike { 200_000 } else { 50_000 };
            let memory = if is_spike { 150_000_000 } else { 1_000_000 };
            let values = [
                (Field::UsageUsec, usage),
                (Field::MemoryCurrent, memory),
                (Field::InactiveFile, 0),
            ];
            history.push(Sample {
                at: tick * 100,
                span: 100,
                reading: Reading::from(values),
            });
        }
        history
    }

    #[test]
    fn a_minute_stays_at_full_rate_and_fifteen_at_one_second() {
        let (history, mut times) = (twenty_minutes(), Vec::new());
        history.for_each(|sample| times.push(sample.at));
        assert_eq!(times.iter().filter(|&&at| at > 1_140_000).count(), 600);
        assert_eq!(
            times
                .iter()
                .filter(|&&at| (400_000..500_000).contains(&at))
                .count(),
            100
        );
        assert!((298_000..=300_000).contains(&times[0]), "{}", times[0]);
        assert!(times.is_sorted());
        assert!(history.heap_bytes() < 10_000, "{}", history.heap_bytes());
    }

    #[test]
    fn a_one_tick_spike_survives_the_thinning() {
        let mut peaks = (None, None);
        twenty_minutes().for_each(|sample| {
            peaks.0 = peaks.0.max(sample.reading.get(Field::CpuPeakMillicores));
            peaks.1 = peaks.1.max(sample.reading.working_set_peak_bytes());
        });
        assert_eq!(peaks, (Some(2000), Some(150_000_000)));
    }
}
