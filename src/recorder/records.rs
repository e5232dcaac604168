//! All records, living and lately ended, by id and by pod.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cgroup_record::CgroupRecord;
use crate::model::{CgroupId, Level, Millis, Pod};

/// An ended cgroup's history is kept this long, unless there are more than these allow.
const KEEP_ENDED_MS: Millis = 10 * 60_000;
pub const MAX_ENDED: usize = 256;
const MAX_ENDED_BYTES: usize = 2 << 20;
/// One that an incident may still need is kept past those limits, up to this one.
const MAX_ENDED_IN_USE: usize = 1024;
/// How long one waits to be stored, past all those limits. It outlasts a step of the history.
const KEEP_UNSTORED_MS: Millis = 60_000;

#[derive(Debug, Default)]
pub struct CgroupRecords {
    by_id: FxHashMap<CgroupId, Box<CgroupRecord>>,
    /// By the uid in the path: the pod's own record and its containers', oldest first.
    by_pod: FxHashMap<Arc<str>, Vec<CgroupId>>,
    ended: VecDeque<CgroupId>,
    ended_bytes: usize,
    /// When the last one that was forgotten had ended.
    pub forgotten_until: Millis,
}

impl CgroupRecords {
    pub fn get(&self, id: CgroupId) -> Option<&CgroupRecord> {
        self.by_id.get(&id).map(|record| &**record)
    }

    pub fn get_mut(&mut self, id: CgroupId) -> Option<&mut CgroupRecord> {
        self.by_id.get_mut(&id).map(|record| &mut **record)
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &CgroupRecord> {
        self.by_id.values().map(|record| &**record)
    }

    /// Parents before their children.
    pub fn in_order(&self) -> Vec<&CgroupRecord> {
        let mut records: Vec<&CgroupRecord> = self.iter().collect();
        records.sort_unstable_by_key(|record| record.info.id);
        records
    }

    pub fn ancestors<'a>(
        &'a self,
        record: &CgroupRecord,
    ) -> impl Iterator<Item = &'a CgroupRecord> + use<'a> {
        // A parent's id is the lower, which also ends a loop in a damaged recording.
        let parent = |record: &CgroupRecord| {
            self.get(
                record
                    .info
                    .parent
                    .filter(|&parent| parent < record.info.id)?,
            )
        };
        std::iter::successors(parent(record), move |record| parent(record))
    }

    /// A container's pod, unless the runtime put the container outside it.
    pub fn pod_of(&self, record: &CgroupRecord) -> Option<&CgroupRecord> {
        self.get(record.info.parent?)
            .filter(|parent| parent.info.level == Level::Pod)
    }

    /// Every container with the same pod uid as `record`, wherever its cgroup is.
    pub fn relatives<'a>(
        &'a self,
        record: &CgroupRecord,
    ) -> impl Iterator<Item = &'a CgroupRecord> + use<'a> {
        let ids = record
            .info
            .pod_uid
            .as_ref()
            .and_then(|uid| self.by_pod.get(uid));
        let records = ids.into_iter().flatten().filter_map(|&id| self.get(id));
        records.filter(|record| record.info.level == Level::Container)
    }

    pub fn containers_of<'a>(
        &'a self,
        pod: &CgroupRecord,
    ) -> impl Iterator<Item = &'a CgroupRecord> + use<'a> {
        let id = pod.info.id;
        self.relatives(pod)
            .filter(move |record| record.info.parent == Some(id))
    }

    pub fn insert(&mut self, mut record: CgroupRecord) {
        record.is_younger_than_a_container = record.info.is_new
            && self
                .relatives(&record)
                .any(|relative| relative.container.is_some());
        if let Some(uid) = &record.info.pod_uid {
            self.by_pod
                .entry(Arc::clone(uid))
                .or_default()
                .push(record.info.id);
        }
        self.by_id.insert(record.info.id, Box::new(record));
    }

    pub fn learn_names(&mut self, pod: &Arc<Pod>) {
        for id in self.by_pod.get(&pod.cgroup_uid).into_iter().flatten() {
            self.by_id
                .entry(*id)
                .and_modify(|record| record.learn_names(pod));
        }
    }

    pub fn end(&mut self, id: CgroupId, at: Millis) {
        if let Some(record) = self
            .by_id
            .get_mut(&id)
            .filter(|record| record.ended_at.is_none())
        {
            record.ended_at = Some(at);
            record.close(at);
            self.ended_bytes += record.history.heap_bytes();
            self.ended.push_back(id);
        }
    }

    pub fn forget_old(
        &mut self,
        now: Millis,
        stored_until: Option<Millis>,
        is_in_use: impl Fn(&CgroupRecord) -> bool,
    ) {
        while let Some(oldest) = self.ended.front().and_then(|id| self.by_id.get(id)) {
            let end = oldest.ended_at.unwrap_or(0);
            let age = now.saturating_sub(end);
            if age <= KEEP_UNSTORED_MS && stored_until.is_some_and(|stored| stored < end) {
                return;
            }
            let is_due = age > KEEP_ENDED_MS
                || self.ended.len() > MAX_ENDED
                || self.ended_bytes > MAX_ENDED_BYTES;
            if !is_due || (self.ended.len() <= MAX_ENDED_IN_USE && is_in_use(oldest)) {
                return;
            }
            let Some(record) = self.ended.pop_front().and_then(|id| self.by_id.remove(&id)) else {
                return;
            };
            self.forgotten_until = self.forgotten_until.max(end);
            self.ended_bytes -= record.history.heap_bytes();
            if let Some(uid) = &record.info.pod_uid
                && let Some(ids) = self.by_pod.get_mut(uid)
            {
                ids.retain(|&id| id != record.info.id);
                if ids.is_empty() {
                    self.by_pod.remove(uid);
                }
            }
        }
    }
}
