//! Peaks and rates over the trailing window, at a fixed cost per sample and per scrape.

use super::step::Step;
use crate::model::cpu::{BurstPeaks, CpuStretch, CpuTotals, Quotas};
use crate::model::{
    Field, Millis, Reading, Sample, WINDOW, Window, millis_to_seconds, usec_to_seconds,
};

const SLICE_MS: Millis = 5000;
/// The window is whole slices and the current one, so up to 5 s longer than [`WINDOW`].
const SLICES: usize = (WINDOW.as_millis() as Millis / SLICE_MS) as usize + 1;

const COUNTERS: [Field; 16] = [
    Field::ThrottledUsec,
    Field::StalledMs,
    Field::ThrottledPeriodsMs,
    Field::BackloggedMs,
    Field::BurstWorkSquared,
    Field::BurstWorkByExcess,
    Field::BurstLengthByExcess,
    Field::UsageUsec,
    Field::HeldUsec,
    Field::NrPeriods,
    Field::NrThrottled,
    Field::CpuSomeUsec,
    Field::MemorySomeUsec,
    Field::IoSomeUsec,
    Field::FileRefaults,
    Field::PidsEventsMax,
];

#[derive(Clone, Copy, Debug, Default)]
struct Slice {
    /// Counts from 1, so that an unused slice is in no window.
    number: u64,
    /// The slots of [`COUNTERS`] as the slice began.
    counters: [u64; COUNTERS.len()],
    cpu_peak_millicores: u64,
    working_set_peak: u64,
    unreclaimable_peak: u64,
    bursts: BurstPeaks,
    level_sum: f64,
    slowed_interval: Millis,
}

impl Slice {
    fn join(self, other: Self) -> Self {
        let first = std::cmp::min_by_key(self, other, |slice| slice.number);
        Self {
            cpu_peak_millicores: self.cpu_peak_millicores.max(other.cpu_peak_millicores),
            working_set_peak: self.working_set_peak.max(other.working_set_peak),
            unreclaimable_peak: self.unreclaimable_peak.max(other.unreclaimable_peak),
            bursts: self.bursts.max(other.bursts),
            level_sum: self.level_sum + other.level_sum,
            slowed_interval: self.slowed_interval.max(other.slowed_interval),
            ..first
        }
    }
}

fn oldest_number(now: Millis) -> u64 {
    (now / SLICE_MS + 2).saturating_sub(SLICES as u64).max(1)
}

#[derive(Clone, Debug, Default)]
pub struct Trailing {
    /// [`SLICES`] of them, or fewer before the first sample and after the last.
    slices: Vec<Slice>,
    /// When a CPU limit last changed, and the counters then.
    resize: Option<(Millis, CpuTotals)>,
}

impl Trailing {
    pub fn record(
        &mut self,
        step: &Step,
        before: &Reading,
        now: &Reading,
        cpu_peak_millicores: Option<u64>,
    ) {
        let number = step.at / SLICE_MS + 1;
        self.slices.resize(SLICES, Slice::default());
        let slice = &mut self.slices[number as usize % SLICES];
        if slice.number != number {
            let counters = COUNTERS.map(|field| before.slots[field as usize]);
            let working_set_peak = before.working_set_bytes().unwrap_or(0);
            *slice = Slice {
                number,
                counters,
                working_set_peak,
                unreclaimable_peak: before.unreclaimable_bytes().unwrap_or(0),
                ..Slice::default()
            };
        }
        *slice = slice.join(Slice {
            cpu_peak_millicores: cpu_peak_millicores.unwrap_or(0),
            working_set_peak: now.working_set_peak_bytes().unwrap_or(0),
            unreclaimable_peak: now.unreclaimable_peak_bytes().unwrap_or(0),
            bursts: step.peaks,
            level_sum: step.level_sum,
            slowed_interval: now.get(Field::SlowedIntervalMs).unwrap_or(0),
            ..*slice
        });
        // A counter is measured from its first known value.
        for (index, field) in COUNTERS.into_iter().enumerate() {
            if before.get(field).is_none() && now.get(field).is_some() {
                self.slices
                    .iter_mut()
                    .for_each(|slice| slice.counters[index] = now.slots[field as usize]);
            }
        }
    }

    /// Bursts and harm under the old limit say nothing of the new one.
    pub fn note_resize(&mut self, at: Millis, now: &Reading) {
        self.resize = CpuTotals::of(now).map(|totals| (at, totals));
        for slice in &mut self.slices {
            (slice.bursts, slice.level_sum) = Default::default();
        }
    }

    /// Keeps only what the window up to `now` needs, since no other will be asked for.
    pub fn close(&mut self, now: Millis) {
        self.slices = self.joined(now).as_slice().to_vec();
    }

    fn joined(&self, now: Millis) -> Option<Slice> {
        let slices = self.slices.iter().copied();
        (slices.filter(|slice| slice.number >= oldest_number(now))).reduce(Slice::join)
    }

    pub fn window(&self, first_at: Millis, now: Millis, latest: &Sample, quotas: Quotas) -> Window {
        let (open_burst, latest) = (BurstPeaks::open_at(now, latest), &latest.reading);
        let joined = self.joined(now);
        let whole = joined.unwrap_or_default();
        let mut start = latest.clone();
        if let Some(first) = joined {
            COUNTERS
                .iter()
                .zip(first.counters)
                .for_each(|(&field, slot)| start.slots[field as usize] = slot);
        }
        let from = first_at.max((oldest_number(now) - 1) * SLICE_MS);
        let seconds = millis_to_seconds(now.saturating_sub(from));
        let since_resize = self.resize.filter(|&(at, _)| at > from);
        let stretch = (since_resize.or(CpuTotals::of(&start).map(|totals| (from, totals))))
            .zip(CpuTotals::of(latest))
            .filter(|((from, _), _)| now >= from + 500 && latest.get(Field::HeldUsec).is_some())
            .map(|((from, first), last)| CpuStretch {
                length_ms: (now - from) as f64,
                totals: last - first,
                peaks: whole.bursts,
                level_sum: whole.level_sum,
                open_burst,
                quota: quotas.binding(&(last - first)),
            });
        let rise = |field| latest.rise(&start, field);
        let rate = |field| {
            rise(field)
                .filter(|_| seconds >= 0.5)
                .map(|usec| usec_to_seconds(usec) / seconds)
        };
        let periods = rise(Field::NrPeriods);
        Window {
            seconds,
            slowed_interval_seconds: Some(whole.slowed_interval)
                .filter(|&interval| interval > 0)
                .map(millis_to_seconds),
            cpu_cores: rate(Field::UsageUsec),
            cpu_peak_cores: rise(Field::UsageUsec)
                .filter(|_| seconds > 0.0)
                .map(|_| whole.cpu_peak_millicores as f64 / 1000.0),
            demand_cores: stretch.map(|stretch| stretch.demand().cores),
            cpu: stretch.map(|stretch| stretch.estimate()),
            held_seconds: rise(Field::HeldUsec).map(usec_to_seconds),
            periods,
            throttle_ratio: rise(Field::NrThrottled)
                .zip(periods.filter(|&periods| periods > 0))
                .map(|(throttled, periods)| (throttled as f64 / periods as f64).min(1.0)),
            working_set_peak_bytes: latest
                .working_set_bytes()
                .map(|bytes| bytes.max(whole.working_set_peak)),
            unreclaimable_peak_bytes: latest
                .unreclaimable_bytes()
                .map(|bytes| bytes.max(whole.unreclaimable_peak)),
            file_refaults: rise(Field::FileRefaults),
            refused_forks: rise(Field::PidsEventsMax),
            cpu_pressure_ratio: rate(Field::CpuSomeUsec).map(|ratio| ratio.min(1.0)),
            memory_pressure_ratio: rate(Field::MemorySomeUsec).map(|ratio| ratio.min(1.0)),
            io_pressure_ratio: rate(Field::IoSomeUsec).map(|ratio| ratio.min(1.0)),
        }
    }
}
