//! An episode as it stood at a moment of a replay, when the file has its totals from later.

use super::{Recorder, summary};
use crate::model::{Cause, Evidence, Field, Incident, millis_to_seconds, usec_to_seconds};

impl Recorder {
    /// `None` unless the episode, as it is logged, reaches past the present.
    pub(super) fn so_far(&self, episode: &Incident) -> Option<Incident> {
        let (start, end) = (
            self.wall.millis(episode.start),
            self.wall.millis(episode.end()),
        );
        if self.detector.is_some() || episode.kind.is_death() || end <= self.now {
            return None;
        }
        let record = self.records.get(episode.cgroup_id);
        let limiter = record.and_then(|record| match episode.cause {
            Cause::PodLimit => self.records.pod_of(record).or(Some(record)),
            _ => Some(record),
        });
        let elapsed = self.now.saturating_sub(start);
        // Where the samples do not reach back to its start, it is taken to have gone on evenly.
        let share = elapsed as f64 / end.saturating_sub(start).max(1) as f64;
        let rise = |record: Option<&super::CgroupRecord>, field| {
            let (first, last) = record?.history.ends(start, self.now)?;
            let rise = last.reading.rise(&first.reading, field);
            rise.filter(|_| start >= self.kept_since())
        };
        let count = |total: u64, rise: Option<u64>| {
            rise.unwrap_or((total as f64 * share) as u64).min(total)
        };
        let seconds = |total: f64, rise: Option<f64>| rise.unwrap_or(total * share).min(total);

        let mut episode = episode.clone();
        match &mut episode.evidence {
            Evidence::Throttle(it) => {
                let held = rise(record, Field::HeldUsec).map(usec_to_seconds);
                let stalled = rise(record, Field::StalledMs).map(millis_to_seconds);
                it.held_seconds = seconds(it.held_seconds, held);
                it.stalled_seconds = it.stalled_seconds.map(|total| seconds(total, stalled));
                it.periods = count(it.periods, rise(limiter, Field::NrPeriods));
                it.throttled_periods =
                    count(it.throttled_periods, rise(limiter, Field::NrThrottled));
            }
            Evidence::MemoryHigh(it) => {
                let stalled = rise(record, Field::MemorySomeUsec).map(usec_to_seconds);
                it.high_events = count(it.high_events, rise(record, Field::EventsHigh));
                it.stall_seconds = it.stall_seconds.map(|total| seconds(total, stalled));
            }
            Evidence::PidsLimit(it) => it.refused_forks = count(it.refused_forks, None).max(1),
            Evidence::Oom(_) | Evidence::Eviction(_) => {}
        }
        episode.summary = summary::summary(&episode.subject, episode.cause, &episode.evidence);
        (episode.duration_seconds, episode.ongoing) = (millis_to_seconds(elapsed), true);
        Some(episode)
    }
}
