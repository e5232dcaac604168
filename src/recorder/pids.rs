//! Episodes of forks that a pids limit refused.

use super::cgroup_record::CgroupRecord;
use super::records::CgroupRecords;
use crate::model::{CgroupId, Field, Millis, PidsEvidence};

/// `pids.events` is read only every few seconds, and a program may try again only now and then.
const GAP_MS: Millis = 60_000;

/// Of one pod, or of one workload outside Kubernetes.
#[derive(Clone, Debug)]
pub struct PidsEpisode {
    pub top: CgroupId,
    pub start: Millis,
    pub last_refusal: Millis,
    pub incident_id: Option<u64>,
    /// The cgroup whose limit it was, once that is chosen.
    pub limiter: Option<CgroupId>,
    /// By the kernel's version, a refusal counts on the pod, on the container, or on both.
    on_top: u64,
    below: u64,
}

pub fn note(
    episodes: &mut Vec<PidsEpisode>,
    id: CgroupId,
    top: CgroupId,
    at: Millis,
    refused: u64,
) {
    if episodes.iter().all(|episode| episode.top != top) {
        episodes.push(PidsEpisode {
            top,
            start: at,
            last_refusal: at,
            incident_id: None,
            limiter: None,
            on_top: 0,
            below: 0,
        });
    }
    for episode in episodes.iter_mut().filter(|episode| episode.top == top) {
        let count = if id == top {
            &mut episode.on_top
        } else {
            &mut episode.below
        };
        *count = count.saturating_add(refused);
        episode.last_refusal = at;
    }
}

impl PidsEpisode {
    pub fn is_over(&self, now: Millis) -> bool {
        now.saturating_sub(self.last_refusal) > GAP_MS
    }

    /// The one with the least room left.
    pub fn choose_limiter(&self, records: &CgroupRecords) -> Option<CgroupId> {
        let top = records.get(self.top)?;
        let room = |record: &CgroupRecord| {
            let reading = record.reading();
            let taken = reading.get(Field::PidsCurrent).unwrap_or(0);
            Some((
                reading.get(Field::PidsMax)?.saturating_sub(taken),
                record.info.id,
            ))
        };
        let below = records
            .iter()
            .filter(|it| it.info.parent == Some(self.top) && it.is_running());
        Some(
            below
                .chain([top])
                .filter_map(room)
                .min()
                .map_or(self.top, |(_, id)| id),
        )
    }

    pub fn evidence(&self, limiter: &CgroupRecord) -> PidsEvidence {
        PidsEvidence {
            limit: limiter.reading().get(Field::PidsMax),
            refused_forks: self.on_top.max(self.below),
        }
    }
}
