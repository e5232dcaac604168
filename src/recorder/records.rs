//! All tracks, living and lately ended, by id and by pod.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cgroup_record::Track;
use crate::model::{CgroupId, Level, Millis, Pod};

/// An ended cgroup's history is kept this long, unless there are more than these allow.
const KEEP_ENDED_MS: Millis = 10 * 60_000;
const MAX_ENDED: usize = 256;
const MAX_ENDED_BYTES: usize = 2 << 20;
/// One that an incident may still need is kept past those limits, up to this one.
const MAX_ENDED_IN_USE: usize = 1024;

#[derive(Debug, Default)]
pub struct Tracks {
    by_id: FxHashMap<CgroupId, Box<Track>>,
    /// By the uid in the path: the pod's own track and its containers', oldest first.
    by_pod: FxHashMap<Arc<str>, Vec<CgroupId>>,
    ended: VecDeque<CgroupId>,
    ended_bytes: usize,
}

impl Tracks {
    pub fn get(&self, id: CgroupId) -> Option<&Track> {
        self.by_id.get(&id).map(|track| &**track)
    }

    pub fn get_mut(&mut self, id: CgroupId) -> Option<&mut Track> {
        self.by_id.get_mut(&id).map(|track| &mut **track)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Track> {
        self.by_id.values().map(|track| &**track)
    }

    /// Parents before their children.
    pub fn in_order(&self) -> Vec<&Track> {
        let mut tracks: Vec<&Track> = self.iter().collect();
        tracks.sort_unstable_by_key(|track| track.info.id);
        tracks
    }

    pub fn ancestors<'a>(&'a self, track: &Track) -> impl Iterator<Item = &'a Track> + use<'a> {
        // A parent's id is the lower, which also ends a loop in a damaged recording.
        let parent =
            |track: &Track| self.get(track.info.parent.filter(|&parent| parent < track.info.id)?);
        std::iter::successors(parent(track), move |track| parent(track))
    }

    /// A container's pod, unless the runtime put the container outside it.
    pub fn pod_of(&self, track: &Track) -> Option<&Track> {
        self.get(track.info.parent?)
            .filter(|parent| parent.info.level == Level::Pod)
    }

    /// Every container with the same pod uid as `track`, wherever its cgroup is.
    pub fn relatives<'a>(&'a self, track: &Track) -> impl Iterator<Item = &'a Track> + use<'a> {
        let ids = track
            .info
            .pod_uid
            .as_ref()
            .and_then(|uid| self.by_pod.get(uid));
        let tracks = ids.into_iter().flatten().filter_map(|&id| self.get(id));
        tracks.filter(|track| track.info.level == Level::Container)
    }

    pub fn containers_of<'a>(&'a self, pod: &Track) -> impl Iterator<Item = &'a Track> + use<'a> {
        let id = pod.info.id;
        self.relatives(pod)
            .filter(move |track| track.info.parent == Some(id))
    }

    pub fn insert(&mut self, mut track: Track) {
        track.is_younger_than_a_container = track.info.is_new
            && self
                .relatives(&track)
                .any(|relative| relative.container.is_some());
        if let Some(uid) = &track.info.pod_uid {
            self.by_pod
                .entry(Arc::clone(uid))
                .or_default()
                .push(track.info.id);
        }
        self.by_id.insert(track.info.id, Box::new(track));
    }

    pub fn learn_names(&mut self, pod: &Arc<Pod>) {
        for id in self.by_pod.get(&pod.cgroup_uid).into_iter().flatten() {
            self.by_id
                .entry(*id)
                .and_modify(|track| track.learn_names(pod));
        }
    }

    pub fn end(&mut self, id: CgroupId, at: Millis) {
        if let Some(track) = self
            .by_id
            .get_mut(&id)
            .filter(|track| track.ended_at.is_none())
        {
            track.ended_at = Some(at);
            self.ended_bytes += track.history.heap_bytes();
            self.ended.push_back(id);
        }
    }

    pub fn forget_old(&mut self, now: Millis, is_in_use: impl Fn(&Track) -> bool) {
        while let Some(oldest) = self.ended.front().and_then(|id| self.by_id.get(id)) {
            let age = now.saturating_sub(oldest.ended_at.unwrap_or(0));
            let is_due = age > KEEP_ENDED_MS
                || self.ended.len() > MAX_ENDED
                || self.ended_bytes > MAX_ENDED_BYTES;
            if !is_due || (self.ended.len() <= MAX_ENDED_IN_USE && is_in_use(oldest)) {
                return;
            }
            let Some(track) = self.ended.pop_front().and_then(|id| self.by_id.remove(&id)) else {
                return;
            };
            self.ended_bytes -= track.history.heap_bytes();
            if let Some(uid) = &track.info.pod_uid
                && let Some(ids) = self.by_pod.get_mut(uid)
            {
                ids.retain(|&id| id != track.info.id);
                if ids.is_empty() {
                    self.by_pod.remove(uid);
                }
            }
        }
    }
}
