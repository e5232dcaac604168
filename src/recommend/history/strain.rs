//! Signs that the running revision is short of memory, though the kernel has killed nothing.

use super::revision::Revision;
use crate::analysis::sizing::MIB;
use crate::recommend::series::{Pod, Signal, Source, Track};
use crate::recommend::window::{DAY, Window};

/// Fewer restarts than this are a node's reboots, or bad luck.
const CRASHES: f64 = 3.0;
/// It is stalled if it waits on memory for this share of the time, in this share of its steps.
const STALL: f64 = 0.05;
const STALLED_STEPS: f64 = 0.01;
/// A cache is in use if this share of it, and this much, is read back in a day.
const REFAULTED: f64 = 0.5;
const LEAST_REFAULTED: f64 = 32.0 * MIB;
const PAGE_BYTES: f64 = 4096.0;

#[derive(Default)]
pub struct Strain {
    /// The most restarts of one pod, if they are many.
    pub crashes: Option<u64>,
    /// How a pod that is still there last ended, if it restarted in the window.
    pub exit_code: Option<i32>,
    /// The share of the time that it waited on memory, in the steps in which that was notable.
    pub stalled: Option<f64>,
    /// It reads back what the kernel dropped from its cache.
    pub is_refaulting: bool,
}

impl Strain {
    pub fn of(tracks: &[(&Pod, &Track)], revision: &Revision, window: Window) -> Self {
        let mut strain = Self::default();
        for (index, &(_, track)) in tracks.iter().enumerate() {
            let values = |signal| {
                let points = track.merged(signal).into_iter();
                let points = points.filter(|&(at, _)| revision.covers(index, at));
                Vec::from_iter(points.map(|(_, (_, value))| value))
            };
            let steps = values(Signal::Usage).len() as f64;
            let restarts: f64 = values(Signal::NewRuns).iter().sum();
            let last = track.of(Signal::ExitCode, Source::StateMetrics).last();
            let code = last
                .filter(|_| restarts > 0.0)
                .map(|it| (it.at, it.value as i32));
            if restarts >= CRASHES && code.is_none_or(|(_, code)| code != 0) {
                strain.crashes = strain.crashes.max(Some(restarts as u64));
            }
            if let Some((_, code)) = code.filter(|&(at, code)| at == window.end && code != 0) {
                strain.exit_code = Some(code);
            }
            let mut stalls = values(Signal::Stalled);
            stalls.retain(|&share| share >= STALL);
            if stalls.len() as f64 >= (STALLED_STEPS * steps).max(2.0) {
                let mean = stalls.iter().sum::<f64>() / stalls.len() as f64;
                strain.stalled = Some(mean.max(strain.stalled.unwrap_or(0.0)));
            }
            let cache = [Signal::Cache, Signal::ActiveCache].map(|it| track.max(it).unwrap_or(0.0));
            let days = (steps * window.step as f64 / DAY as f64).max(1.0);
            let daily = values(Signal::Refaults).iter().sum::<f64>() * PAGE_BYTES / days;
            strain.is_refaulting |= daily >= LEAST_REFAULTED.max(REFAULTED * (cache[0] + cache[1]));
        }
        strain
    }
}
