//! Turning OOM counters into exactly one kill per victim and episode.
//!
//! The pod's count is the truth, since a container's cgroup may be gone before it is read. One
//! killed process can count twice, over several notifications, so rises close together are one episode.

use super::step::Step;
use crate::model::{CgroupId, Millis};

/// Kills closer together than this are one episode, for up to `MAX_LENGTH_MS`.
pub const MERGE_MS: Millis = 500;
const MAX_LENGTH_MS: Millis = 10_000;
/// `oom` rises before the kill, and the kernel prints its report in between.
pub const OOM_TO_KILL_MS: Millis = 3000;
/// A container that still runs this long after a kill has survived it.
const SURVIVAL_MS: Millis = 2000;
/// How long the pods get to account for a kill that kubepods counted.
const ORPHAN_MS: Millis = 15_000;

/// The OOM events of one pod, or of a cgroup on its own.
#[derive(Clone, Debug, Default)]
pub struct Episode {
    pub owner: CgroupId,
    pub first_kill: Option<Millis>,
    pub last_event: Millis,
    pub counts: Counts,
    pub members: Vec<(CgroupId, Counts)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub ooms: u64,
    pub local_ooms: Option<u64>,
    pub kills: u64,
    pub group_kills: u64,
}

impl Counts {
    fn add(&mut self, step: &Step) {
        self.ooms = self.ooms.saturating_add(step.ooms);
        self.local_ooms = step
            .local_ooms
            .map(|rise| rise.saturating_add(self.local_ooms.unwrap_or(0)));
        self.kills = self.kills.saturating_add(step.kills);
        self.group_kills = self.group_kills.saturating_add(step.group_kills);
    }
}

impl Episode {
    pub fn victims(&self) -> impl Iterator<Item = (CgroupId, Counts)> {
        self.members
            .iter()
            .copied()
            .filter(|(_, counts)| counts.kills > 0)
    }

    fn takes(&self, member: Option<CgroupId>, step: &Step) -> bool {
        let since_last = step.at.saturating_sub(self.last_event);
        let Some(first_kill) = self.first_kill else {
            return since_last <= OOM_TO_KILL_MS;
        };
        let is_close =
            since_last <= MERGE_MS && step.at.saturating_sub(first_kill) <= MAX_LENGTH_MS;
        // The pod's and the container's counts of one kill may be read far apart.
        let is_other_half = match member {
            Some(_) => self.victims().next().is_none() && step.kills <= self.counts.kills,
            None => self.counts.kills == 0,
        };
        is_close || is_other_half
    }

    fn is_settled(&self, now: Millis, is_running: &impl Fn(CgroupId) -> bool) -> bool {
        let are_victims_gone =
            self.victims().next().is_some() && self.victims().all(|(id, _)| !is_running(id));
        let wait = match self.first_kill {
            None => OOM_TO_KILL_MS,
            Some(_) if are_victims_gone && self.counts.kills > 0 => MERGE_MS,
            Some(_) => SURVIVAL_MS,
        };
        now.saturating_sub(self.last_event) > wait
    }
}

#[derive(Debug, Default)]
pub struct Episodes {
    open: Vec<Episode>,
    /// Kills that kubepods counted and no pod has.
    orphans: Option<Episode>,
    last_pod_kill: Option<Millis>,
}

impl Episodes {
    pub fn note(
        &mut self,
        owner: CgroupId,
        member: Option<CgroupId>,
        is_in_pod: bool,
        step: &Step,
    ) {
        let index = self
            .open
            .iter()
            .rposition(|episode| episode.owner == owner && episode.takes(member, step));
        let index = index.unwrap_or_else(|| {
            self.open.push(Episode {
                owner,
                ..Episode::default()
            });
            self.open.len() - 1
        });
        let episode = &mut self.open[index];
        episode.last_event = episode.last_event.max(step.at);
        if step.kills > 0 {
            episode.first_kill.get_or_insert(step.at);
            if is_in_pod {
                (self.last_pod_kill, self.orphans) = (Some(step.at), None);
            }
        }
        let Some(member) = member else {
            return episode.counts.add(step);
        };
        if !episode.members.iter().any(|(id, _)| *id == member) {
            episode.members.push((member, Counts::default()));
        }
        episode
            .members
            .iter_mut()
            .filter(|(id, _)| *id == member)
            .for_each(|(_, counts)| counts.add(step));
    }

    /// A kill that no pod accounts for was in a pod that is gone, or was never seen.
    pub fn note_kubepods(&mut self, id: CgroupId, step: &Step) {
        let is_accounted_for = self
            .last_pod_kill
            .is_some_and(|at| step.at.saturating_sub(at) <= SURVIVAL_MS);
        if step.kills > 0 && !is_accounted_for {
            let new = Episode {
                owner: id,
                first_kill: Some(step.at),
                last_event: step.at,
                ..Episode::default()
            };
            self.orphans.get_or_insert(new).counts.add(step);
        }
    }

    /// Takes one episode that is over and had a kill.
    pub fn take_settled(
        &mut self,
        now: Millis,
        is_running: impl Fn(CgroupId) -> bool,
    ) -> Option<Episode> {
        while let Some(index) = self
            .open
            .iter()
            .position(|episode| episode.is_settled(now, &is_running))
        {
            let episode = self.open.remove(index);
            if episode.first_kill.is_some() {
                return Some(episode);
            }
        }
        self.orphans
            .take_if(|episode| now.saturating_sub(episode.last_event) > ORPHAN_MS)
    }

    pub fn concerns(&self, id: CgroupId) -> bool {
        self.open.iter().any(|episode| episode.owner == id)
    }
}
