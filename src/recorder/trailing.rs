//! Peaks and rates over the trailing window, at a fixed cost per sample and per scrape.

use crate::model::{Field, Millis, Reading, Window, millis_to_seconds, usec_to_seconds};

const SLICE_MS: Millis = 5000;
/// The window is 15 whole slices and the current one: 75 to 80 s, which outlasts a one-minute
/// scrape interval with its jitter.
const SLICES: usize = 16;

const COUNTERS: [Field; 7] = [
    Field::UsageUsec,
    Field::HeldUsec,
    Field::NrPeriods,
    Field::NrThrottled,
    Field::CpuSomeUsec,
    Field::MemorySomeUsec,
    Field::IoSomeUsec,
];

#[derive(Clone, Copy, Debug, Default)]
struct Slice {
    /// Counts from 1, so that an unused slice is in no window.
    number: u64,
    /// The slots of [`COUNTERS`] as the slice began.
    counters: [u64; COUNTERS.len()],
    cpu_peak_millicores: u64,
    working_set_peak: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Trailing {
    slices: [Slice; SLICES],
}

impl Trailing {
    pub fn record(
        &mut self,
        at: Millis,
        before: &Reading,
        now: &Reading,
        cpu_peak_millicores: Option<u64>,
    ) {
        let number = at / SLICE_MS + 1;
        let slice = &mut self.slices[number as usize % SLICES];
        if slice.number != number {
            let counters = COUNTERS.map(|field| before.slots[field as usize]);
            let working_set_peak = before.working_set_bytes().unwrap_or(0);
            *slice = Slice {
                number,
                counters,
                cpu_peak_millicores: 0,
                working_set_peak,
            };
        }
        slice.cpu_peak_millicores = slice
            .cpu_peak_millicores
            .max(cpu_peak_millicores.unwrap_or(0));
        slice.working_set_peak = slice
            .working_set_peak
            .max(now.working_set_peak_bytes().unwrap_or(0));
        // A counter is measured from its first known value.
        for (index, field) in COUNTERS.into_iter().enumerate() {
            if before.get(field).is_none() && now.get(field).is_some() {
                self.slices
                    .iter_mut()
                    .for_each(|slice| slice.counters[index] = now.slots[field as usize]);
            }
        }
    }

    pub fn window(&self, first_at: Millis, now: Millis, latest: &Reading) -> Window {
        let oldest = (now / SLICE_MS + 2).saturating_sub(SLICES as u64).max(1);
        let slices = || self.slices.iter().filter(|slice| slice.number >= oldest);
        let mut start = latest.clone();
        if let Some(first) = slices().min_by_key(|slice| slice.number) {
            COUNTERS
                .iter()
                .zip(first.counters)
                .for_each(|(&field, slot)| start.slots[field as usize] = slot);
        }
        let seconds = millis_to_seconds(now.saturating_sub(first_at.max((oldest - 1) * SLICE_MS)));
        let rise = |field| latest.rise(&start, field);
        let rate = |field| {
            rise(field)
                .filter(|_| seconds >= 0.5)
                .map(|usec| usec_to_seconds(usec) / seconds)
        };
        let periods = rise(Field::NrPeriods);
        let cpu_peak = slices()
            .map(|slice| slice.cpu_peak_millicores)
            .max()
            .unwrap_or(0);
        let working_set_peak = slices()
            .map(|slice| slice.working_set_peak)
            .max()
            .unwrap_or(0);
        Window {
            seconds,
            cpu_cores: rate(Field::UsageUsec),
            cpu_peak_cores: rise(Field::UsageUsec)
                .filter(|_| seconds > 0.0)
                .map(|_| cpu_peak as f64 / 1000.0),
            demand_cores: rate(Field::UsageUsec)
                .zip(rate(Field::HeldUsec))
                .map(|(used, held)| used + held),
            held_seconds: rise(Field::HeldUsec).map(usec_to_seconds),
            periods,
            throttle_ratio: rise(Field::NrThrottled)
                .zip(periods.filter(|&periods| periods > 0))
                .map(|(throttled, periods)| (throttled as f64 / periods as f64).min(1.0)),
            working_set_peak_bytes: latest
                .working_set_bytes()
                .map(|bytes| bytes.max(working_set_peak)),
            cpu_pressure_ratio: rate(Field::CpuSomeUsec).map(|ratio| ratio.min(1.0)),
            memory_pressure_ratio: rate(Field::MemorySomeUsec).map(|ratio| ratio.min(1.0)),
            io_pressure_ratio: rate(Field::IoSomeUsec).map(|ratio| ratio.min(1.0)),
        }
    }
}
