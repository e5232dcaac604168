//! The latest incidents, and the OOM counts that outlive their cgroups.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{CgroupId, Incident, IncidentKind, Level, Millis, Subject};

/// Of each kind, so that throttling never pushes an OOM kill out.
const MAX_PER_KIND: usize = 256;
/// Of throttling or `memory.high` in one cgroup.
const MAX_PER_CGROUP: usize = 16;
/// Long enough for `increase()` over five minutes to see the last rise.
const KEEP_COUNT_MS: Millis = 10 * 60_000;
const MAX_COUNTS: usize = 2048;

#[derive(Debug, Default)]
pub struct IncidentLog {
    incidents: VecDeque<Arc<Incident>>,
    last_id: u64,
    counts: FxHashMap<(Level, Subject), Count>,
}

#[derive(Debug)]
struct Count {
    incidents: u64,
    /// The count stays while this cgroup lives.
    holder: CgroupId,
    held_at: Millis,
}

impl IncidentLog {
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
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
        if incident.kind != IncidentKind::Oom {
            self.make_room(MAX_PER_CGROUP, |old| {
                old.kind == incident.kind && old.cgroup_id == incident.cgroup_id
            });
        }
        self.make_room(MAX_PER_KIND, |old| old.kind == incident.kind);
        self.incidents.push_back(incident);
        true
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
            self.incidents.remove(oldest);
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

    pub fn expire_counts(&mut self, now: Millis, is_alive: impl Fn(CgroupId) -> bool) {
        self.counts.retain(|_, count| {
            if is_alive(count.holder) {
                count.held_at = now;
            }
            now.saturating_sub(count.held_at) <= KEEP_COUNT_MS
        });
    }
}
