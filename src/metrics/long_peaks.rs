//! Peaks for scrapes that are further apart than the trailing window is long.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::model::{CgroupId, Snapshot, Window};

/// The last two windows that were remembered. With the present one they reach back 135 to 200 s.
#[derive(Debug, Default)]
pub struct LongPeaks(Mutex<[HashMap<CgroupId, Window>; 2]>);

impl LongPeaks {
    /// Less than the trailing window, so that those remembered overlap.
    pub const EVERY: Duration = Duration::from_secs(60);

    pub fn remember(&self, snapshot: &Snapshot) {
        let windows = snapshot.live_cgroups().map(|it| (it.id, it.window.clone()));
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.swap(0, 1);
        kept[1] = windows.collect();
    }

    pub fn widen(&self, snapshot: &mut Snapshot) {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for cgroup in &mut snapshot.cgroups {
            let now = &mut cgroup.window;
            for then in kept.iter().filter_map(|windows| windows.get(&cgroup.id)) {
                now.working_set_peak_bytes =
                    now.working_set_peak_bytes.max(then.working_set_peak_bytes);
                now.unreclaimable_peak_bytes =
                    (now.unreclaimable_peak_bytes).max(then.unreclaimable_peak_bytes);
                let cores = now.cpu_peak_cores.into_iter().chain(then.cpu_peak_cores);
                now.cpu_peak_cores = cores.reduce(f64::max);
                if let Some((now, then)) = now.cpu.as_mut().zip(then.cpu) {
                    now.worst_stall_seconds = now.worst_stall_seconds.max(then.worst_stall_seconds);
                    now.burst_cpus = now.burst_cpus.max(then.burst_cpus);
                    now.burst_limit_cores = now.burst_limit_cores.max(then.burst_limit_cores);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Field::MemoryCurrent;
    use crate::recorder::testing::{APP, MIB, Node};

    #[test]
    fn a_peak_outlasts_two_minutes_whenever_it_came() {
        for spike_at in [1, 30, 59, 61] {
            let (mut node, peaks) = (Node::new(), LongPeaks::default());
            let mut shown = Vec::new();
            for second in 1..=spike_at + 205 {
                let bytes = if second == spike_at { 100 * MIB } else { MIB };
                node.set(&[APP], MemoryCurrent, bytes);
                node.pass(1000);
                let mut snapshot = node.recorder.lock().snapshot();
                if second % LongPeaks::EVERY.as_secs() == 0 {
                    peaks.remember(&snapshot);
                }
                peaks.widen(&mut snapshot);
                let app = snapshot.live_cgroups().find(|it| it.id == APP);
                shown.push(app.and_then(|it| it.window.working_set_peak_bytes));
            }
            assert_eq!(
                shown[spike_at as usize + 130],
                Some(100 * MIB),
                "{spike_at}"
            );
            assert_eq!(shown.last(), Some(&Some(MIB)), "{spike_at}");
        }
    }
}
