//! The latest incidents, and the OOM counts that outlive their cgroups.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{CgroupId, Evidence, Incident, IncidentKind, Level, Millis, Subject};

/// Of each kind, so that throttling never pushes an OOM kill out.
const MAX_PER_KIND: usize = 256;
/// Past that many OOM kills, a pod's only one loses its timeline and stays, up to this many.
const MAX_OOMS: usize = 1024;
/// Of throttling or `memory.high` in one cgroup.
const MAX_PER_CGROUP: usize = 16;
/// Long enough for `increase()` over five minutes to see the last rise.
const KEEP_COUNT_MS: Millis = 10 * 60_000;
const MAX_COUNTS: usize = 2048;

#[derive(Debug, Default)]
pub struct IncidentLog {
    incidents: VecDeque<Arc<Incident>>,
    last_id: u64,
    /// The end of the latest that was dropped to make room.
    pub thinned_until: Option<Timestamp>,
    counts: FxHashMap<(Level, Subject), Count>,
}

#[derive(Debug)]
struct Count {
    incidents: u64,
    /// The count stays while this cgroup lives.
    holder: CgroupId,
    held_at: Millis,
}

/// Those of `oldest_first` that a log would still hold after them all, and the end of the latest that it would not.
pub fn as_logged<Key: Copy>(
    oldest_first: impl IntoIterator<Item = (Key, Incident)>,
) -> (impl Iterator<Item = (Key, Incident)>, Option<Timestamp>) {
    let (mut log, mut keys) = (IncidentLog::default(), Vec::new());
    // Two runs of the agent may have given out the same id.
    for (place, (key, incident)) in (0..).zip(oldest_first) {
        keys.push((key, incident.id));
        log.put(Arc::new(Incident {
            id: place,
            ..incident
        }));
    }
    let kept = log.incidents.into_iter().map(move |incident| {
        let (key, id) = keys[incident.id as usize];
        (
            key,
            Incident {
                id,
                ..Arc::unwrap_or_clone(incident)
            },
        )
    });
    (kept, log.thinned_until)
}

impl IncidentLog {
    pub fn next_id(&mut self) -> u64 {
        self.id_from(0)
    }

    /// `wanted`, unless the ids have passed it.
    pub fn id_from(&mut self, wanted: u64) -> u64 {
        self.last_id = wanted.max(self.last_id.saturating_add(1));
        self.last_id
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Incident>> {
        self.incidents.iter()
    }

    /// Adds an incident, or replaces the one with its id. Returns whether it was added.
    pub fn put(&mut self, incident: Arc<Incident>) -> bool {
        if let Some(stored) = self
            .incidents
            .iter_mut()
            .find(|stored| stored.id == incident.id)
        {
            *stored = incident;
            return false;
        }
        if incident.kind == IncidentKind::Oom {
            self.make_room_for_kill();
        } else {
            self.make_room(MAX_PER_CGROUP, |old| {
                old.kind == incident.kind && old.subject.cgroup == incident.subject.cgroup
            });
            self.make_room(MAX_PER_KIND, |old| old.kind == incident.kind);
        }
        self.incidents.push_back(incident);
        true
    }

    /// A pod that is killed again and again must not push out another's only kill.
    fn make_room_for_kill(&mut self) {
        let is_kill = |&index: &usize| self.incidents[index].kind == IncidentKind::Oom;
        let kills: Vec<usize> = (0..self.incidents.len()).filter(is_kill).collect();
        let Some(oldest_whole) = kills.len().checked_sub(MAX_PER_KIND).map(|n| kills[n]) else {
            return;
        };
        let mut seen = FxHashSet::default();
        let repeated = kills.iter().rev().copied().filter(|&index| {
            let subject = &self.incidents[index].subject;
            !seen.insert(subject.uid.as_ref().unwrap_or(&subject.cgroup))
        });
        let dropped = repeated
            .min()
            .or((kills.len() >= MAX_OOMS).then(|| kills[0]));
        if dropped.is_none_or(|dropped| dropped < oldest_whole)
            && let Evidence::Oom(oom) =
                &mut Arc::make_mut(&mut self.incidents[oldest_whole]).evidence
        {
            oom.timeline = Vec::new();
        }
        if let Some(index) = dropped {
            self.drop_at(index);
        }
    }

    /// Drops the oldest, but one that is still going on only as a last resort.
    fn make_room(&mut self, limit: usize, is_alike: impl Fn(&Incident) -> bool) {
        let alike = || {
            self.incidents
                .iter()
                .enumerate()
                .filter(|(_, old)| is_alike(old))
        };
        if alike().count() >= limit
            && let Some((oldest, _)) = alike().min_by_key(|(_, old)| old.ongoing)
        {
            self.drop_at(oldest);
        }
    }

    fn drop_at(&mut self, index: usize) {
        let end = self.incidents.remove(index).map(|dropped| dropped.end());
        self.thinned_until = self.thinned_until.max(end);
    }

    /// For a clock that was set back by this much.
    pub fn set_back(&mut self, millis: i64) {
        for incident in &mut self.incidents {
            Arc::make_mut(incident).shift(-millis);
        }
    }

    pub fn count_oom(&mut self, level: Level, subject: &Subject, holder: CgroupId, now: Millis) {
        if self.counts.len() >= MAX_COUNTS
            && let Some((stalest, _)) = self.counts.iter().min_by_key(|(_, count)| count.held_at)
        {
            self.counts.remove(&stalest.clone());
        }
        let key = (level, subject.series_key(level));
        let count = self.counts.entry(key).or_insert(Count {
            incidents: 0,
            holder,
            held_at: now,
        });
        *count = Count {
            incidents: count.incidents + 1,
            holder,
            held_at: now,
        };
    }

    pub fn oom_counts(&self) -> impl Iterator<Item = ((Level, Subject), u64)> {
        self.counts
            .iter()
            .map(|(key, count)| (key.clone(), count.incidents))
    }

    /// By the pod's uid.
    pub fn last_ooms(&self) -> FxHashMap<&Arc<str>, &Arc<Incident>> {
        let kills = self
            .iter()
            .filter(|incident| incident.kind == IncidentKind::Oom);
        kills
            .filter_map(|kill| Some((kill.subject.uid.as_ref()?, kill)))
            .collect()
    }

    pub fn expire_counts(&mut self, now: Millis, is_alive: impl Fn(CgroupId) -> bool) {
        self.counts.retain(|_, count| {
            if is_alive(count.holder) {
                count.held_at = now;
            }
            now.saturating_sub(count.held_at) <= KEEP_COUNT_MS
        });
    }
}
