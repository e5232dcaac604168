//! From steps to incidents: following open episodes, waiting for names, and announcing each once.

use std::sync::Arc;

use super::cgroup_record::CgroupRecord;
use super::eviction::Eviction;
use super::memory_high::HighEpisode;
use super::pids::{self, PidsEpisode};
use super::post_mortem::{self, Kill};
use super::step::Step;
use super::{Recorder, oom, throttle};
use crate::model::{Cause, CgroupId, Evidence, Incident, Level, Millis, millis_to_seconds};

/// An episode that goes on is announced after this long, so that it is not hidden until it ends.
const ANNOUNCE_AFTER_MS: Millis = 5000;
/// Past this many, incidents go out without waiting for names.
const MAX_WAITING: usize = 256;
/// Ticks further apart than this, and than three intervals, mean that the agent was stopped.
const PAUSE_MS: Millis = 3000;

#[derive(Debug, Default)]
pub struct Detector {
    ooms: oom::Episodes,
    /// CgroupRecords with an open episode of throttling or `memory.high`.
    followed: Vec<CgroupId>,
    waiting: Vec<(CgroupId, Finding)>,
    /// The pods whose eviction has been announced.
    evicted: Vec<CgroupId>,
    refusals: Vec<PidsEpisode>,
    last_tick: Option<Millis>,
    /// The latest time in which nothing was sampled.
    pause: Option<(Millis, Millis)>,
}

#[derive(Clone, Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "an open episode is copied in every tick, which must not allocate"
)]
enum Finding {
    Oom(Box<Kill>),
    Throttle(throttle::Episode),
    MemoryHigh(HighEpisode),
    Eviction(Box<Eviction>),
    Pids(PidsEpisode),
}

impl Finding {
    fn span(&self) -> (Millis, Millis) {
        match self {
            Self::Oom(kill) => (kill.start, kill.end),
            Self::Throttle(episode) => (episode.start, episode.last_held),
            Self::MemoryHigh(episode) => (episode.start, episode.last_event),
            Self::Eviction(eviction) => (eviction.at, eviction.at),
            Self::Pids(episode) => (episode.start, episode.last_refusal),
        }
    }

    fn incident_id(&self) -> Option<u64> {
        match self {
            Self::Oom(_) | Self::Eviction(_) => None,
            Self::Throttle(episode) => episode.incident_id,
            Self::MemoryHigh(episode) => episode.incident_id,
            Self::Pids(episode) => episode.incident_id,
        }
    }

    fn is_significant(&self) -> bool {
        match self {
            Self::Oom(_) | Self::Eviction(_) | Self::Pids(_) => true,
            Self::Throttle(episode) => episode.is_significant(),
            Self::MemoryHigh(episode) => episode.is_significant(),
        }
    }
}

fn open_findings(record: &CgroupRecord) -> impl Iterator<Item = Finding> + use<> {
    let throttle = record
        .throttling
        .episode
        .as_deref()
        .cloned()
        .map(Finding::Throttle);
    throttle
        .into_iter()
        .chain(record.high.clone().map(Finding::MemoryHigh))
}

impl Detector {
    pub fn step(&mut self, record: &mut CgroupRecord, pod: Option<CgroupId>, step: &Step) {
        let (id, level) = (record.info.id, record.info.level);
        if step.kills > 0 || step.ooms > 0 || step.group_kills > 0 || step.local_ooms > Some(0) {
            match level {
                Level::Kubepods => self.ooms.note_kubepods(id, step),
                _ if level.is_workload() => {
                    self.ooms.note(
                        pod.unwrap_or(id),
                        pod.map(|_| id),
                        level != Level::Service,
                        step,
                    );
                }
                _ => {}
            }
        }
        if !level.is_workload() {
            return;
        }
        if step.refused_forks > 0 {
            pids::note(
                &mut self.refusals,
                id,
                pod.unwrap_or(id),
                step.at,
                step.refused_forks,
            );
        }
        // A pod's quota shows as its containers' held time.
        let mut has_begun = level != Level::Pod && record.throttling.step(step);
        if step.high_events > 0 && record.high.is_none() {
            record.high = Some(HighEpisode::starting_with(step));
            has_begun = true;
        }
        if let Some(episode) = &mut record.high {
            episode.add(step, &record.history.latest().reading);
        }
        if has_begun && !self.followed.contains(&id) {
            self.followed.push(id);
        }
    }

    /// Whether an incident in the making may need this ended record.
    pub fn needs(&self, record: &CgroupRecord) -> bool {
        let id = record.info.id;
        self.followed.contains(&id)
            || self
                .refusals
                .iter()
                .any(|it| it.top == id || it.limiter == Some(id))
            || self.waiting.iter().any(|(waiting, _)| *waiting == id)
            || self.ooms.concerns(id)
            || record
                .info
                .parent
                .is_some_and(|pod| self.ooms.concerns(pod))
    }
}

impl Recorder {
    /// Returns the incidents that are new.
    pub(super) fn detect(&mut self) -> Vec<Arc<Incident>> {
        let Some(mut detector) = self.detector.take() else {
            return Vec::new();
        };
        let mut announced = Vec::new();
        let last_tick = detector.last_tick.replace(self.now).unwrap_or(self.now);
        let pause = PAUSE_MS.max((self.host.interval_seconds * 3000.0) as Millis);
        if self.now.saturating_sub(last_tick) > pause {
            detector.pause = Some((last_tick, self.now));
        }
        if last_tick / 1000 != self.now / 1000 {
            announced.extend(self.announce_evictions(&mut detector.evicted));
            (detector.refusals).retain_mut(|episode| self.follow_refusals(episode, &mut announced));
        }
        let is_running = |id| self.records.get(id).is_some_and(CgroupRecord::is_running);
        while let Some(episode) = detector.ooms.take_settled(self.now, is_running) {
            let kills = post_mortem::kills(&episode, &self.records, detector.pause);
            detector.waiting.extend(
                kills
                    .into_iter()
                    .map(|kill| (kill.subject, Finding::Oom(Box::new(kill)))),
            );
        }
        detector
            .followed
            .retain(|&id| self.follow(id, &mut detector.waiting, &mut announced));

        let mut excess = detector.waiting.len().saturating_sub(MAX_WAITING);
        detector.waiting.retain(|(id, finding)| {
            let Some(record) = self.records.get(*id) else {
                return false;
            };
            if excess == 0 && self.names.is_awaited(record, finding.span().1, self.now) {
                return true;
            }
            excess = excess.saturating_sub(1);
            if matches!(finding, Finding::Oom(_)) || !self.is_runtimes_work(record, finding) {
                announced.extend(self.announce(*id, finding, false));
            }
            false
        });
        self.detector = Some(detector);
        announced
    }

    fn announce_evictions(&mut self, known: &mut Vec<CgroupId>) -> Vec<Arc<Incident>> {
        known.retain(|&id| self.records.get(id).is_some());
        let eviction = |record: &CgroupRecord| {
            let eviction = Eviction::of(record, &self.records, self.wall, self.now)?;
            Some((record.info.id, Finding::Eviction(Box::new(eviction))))
        };
        let records = self.records.iter();
        let new: Vec<_> = records
            .filter(|record| !known.contains(&record.info.id))
            .filter_map(eviction)
            .collect();
        known.extend(new.iter().map(|(id, _)| *id));
        new.iter()
            .filter_map(|(id, finding)| self.announce(*id, finding, false))
            .collect()
    }

    /// Announces the episode once its pod is named, and logs its totals when it is over. Returns whether it is open.
    fn follow_refusals(
        &mut self,
        episode: &mut PidsEpisode,
        announced: &mut Vec<Arc<Incident>>,
    ) -> bool {
        episode.limiter = episode
            .limiter
            .or_else(|| episode.choose_limiter(&self.records));
        let Some(record) = episode.limiter.and_then(|id| self.records.get(id)) else {
            return false;
        };
        let is_open = record.ended_at.is_none() && !episode.is_over(self.now);
        let is_new = episode.incident_id.is_none();
        if !is_open || (is_new && !self.names.is_awaited(record, episode.start, self.now)) {
            let incident = self.announce(record.info.id, &Finding::Pids(episode.clone()), is_open);
            episode.incident_id = incident.as_ref().map(|it| it.id);
            announced.extend(incident.filter(|_| is_new));
        }
        is_open
    }

    /// Closes a record's episodes that are over and announces those that have lasted. Returns whether any is open.
    fn follow(
        &mut self,
        id: CgroupId,
        waiting: &mut Vec<(CgroupId, Finding)>,
        announced: &mut Vec<Arc<Incident>>,
    ) -> bool {
        let now = self.now;
        let Some(record) = self.records.get_mut(id) else {
            return false;
        };
        let is_running = record.ended_at.is_none();
        let throttle = record
            .throttling
            .take_ended(now, is_running)
            .map(Finding::Throttle);
        let high = record
            .high
            .take_if(|episode| !is_running || episode.is_over(now))
            .map(Finding::MemoryHigh);
        let is_open = record.throttling.episode.is_some() || record.high.is_some();
        let open = open_findings(record);

        for ended in throttle.into_iter().chain(high) {
            match ended.incident_id() {
                Some(_) => drop(self.announce(id, &ended, false)),
                None if ended.is_significant() => waiting.push((id, ended)),
                None => {}
            }
        }
        for finding in open {
            let (start, end) = finding.span();
            let is_due = finding.incident_id().is_none()
                && finding.is_significant()
                && end.saturating_sub(start) >= ANNOUNCE_AFTER_MS
                && self.records.get(id).is_some_and(|record| {
                    !self.names.is_awaited(record, start, now)
                        && !self.is_runtimes_work(record, &finding)
                });
            let Some(incident) = is_due.then(|| self.announce(id, &finding, true)).flatten() else {
                continue;
            };
            let Some(record) = self.records.get_mut(id) else {
                continue;
            };
            match (&finding, &mut record.throttling.episode, &mut record.high) {
                (Finding::Throttle(_), Some(episode), _) => episode.incident_id = Some(incident.id),
                (Finding::MemoryHigh(_), _, Some(episode)) => {
                    episode.incident_id = Some(incident.id)
                }
                _ => {}
            }
            announced.push(incident);
        }
        is_open
    }

    /// The runtime sets up a sandbox or a container under its quota, which is nobody's problem.
    fn is_runtimes_work(&self, record: &CgroupRecord, finding: &Finding) -> bool {
        let Some(pod) = record
            .pod
            .as_ref()
            .filter(|_| record.info.level == Level::Container)
        else {
            return false;
        };
        // The status gives whole seconds.
        let is_later = |started| finding.span().1 > self.wall.millis(started) + 1000;
        match record.spec() {
            Some(spec) if spec.is_at_run(record.info.container_id.as_deref()) => {
                spec.started.is_some_and(|started| !is_later(started))
            }
            Some(_) => false,
            None if record.is_younger_than_a_container => false,
            // Unless the containers run inside the sandbox, as under gVisor, and have no cgroups.
            None => {
                self.records
                    .relatives(record)
                    .any(|other| other.container.is_some() && other.is_running())
                    || !pod
                        .containers
                        .iter()
                        .filter_map(|spec| spec.started)
                        .any(is_later)
            }
        }
    }

    fn announce(
        &mut self,
        id: CgroupId,
        finding: &Finding,
        ongoing: bool,
    ) -> Option<Arc<Incident>> {
        let incident_id = finding.incident_id().unwrap_or_else(|| self.log.next_id());
        let incident =
            Arc::new(self.describe(self.records.get(id)?, incident_id, finding, ongoing));
        self.store_incident(Arc::clone(&incident));
        Some(incident)
    }

    fn describe(
        &self,
        record: &CgroupRecord,
        id: u64,
        finding: &Finding,
        ongoing: bool,
    ) -> Incident {
        let level = record.info.level;
        let own_limit = match level {
            Level::Container => Cause::ContainerLimit,
            Level::Pod => Cause::PodLimit,
            _ => Cause::CgroupLimit,
        };
        let (cause, evidence) = match finding {
            Finding::Oom(kill) => {
                let (cause, evidence) = kill.verdict(&self.records);
                (cause, Evidence::Oom(Box::new(evidence)))
            }
            Finding::Throttle(episode) => {
                let (cause, evidence) =
                    episode.verdict(level == Level::Container, record.inherits_pod_quota());
                (cause, Evidence::Throttle(evidence))
            }
            Finding::MemoryHigh(episode) => (
                own_limit,
                Evidence::MemoryHigh(episode.evidence(record.reading())),
            ),
            Finding::Pids(episode) => (own_limit, Evidence::PidsLimit(episode.evidence(record))),
            Finding::Eviction(eviction) => (
                eviction.evidence.reason.cause(),
                Evidence::Eviction(eviction.evidence.clone()),
            ),
        };
        let (start, end) = match finding {
            Finding::Oom(kill) => kill.dated(record, self.wall),
            _ => finding.span(),
        };
        Incident {
            workload: record.pod.as_ref().map(|pod| pod.workload.clone()),
            workload_type: record.pod.as_ref().map(|pod| pod.workload_type.clone()),
            node: self.host.node_name.clone(),
            cgroup_id: record.info.id,
            duration_seconds: millis_to_seconds(end.saturating_sub(start)),
            ongoing,
            ..Incident::new(id, record.subject(), cause, self.wall.time(start), evidence)
        }
    }

    /// Oldest first, with those that are still going on brought up to date.
    pub fn incidents(&self) -> Vec<Arc<Incident>> {
        let current = |stored: &Arc<Incident>| {
            let record = self
                .records
                .get(stored.cgroup_id)
                .filter(|_| stored.ongoing)?;
            let refusals = self
                .detector
                .iter()
                .flat_map(|it| &it.refusals)
                .cloned()
                .map(Finding::Pids);
            let finding = open_findings(record)
                .chain(refusals)
                .find(|finding| finding.incident_id() == Some(stored.id))?;
            Some(Arc::new(Incident {
                start: stored.start,
                ..self.describe(record, stored.id, &finding, true)
            }))
        };
        let mut incidents: Vec<_> = self
            .log
            .iter()
            .map(|stored| {
                let updated = current(stored).or_else(|| self.so_far(stored).map(Arc::new));
                updated.unwrap_or_else(|| Arc::clone(stored))
            })
            .collect();
        incidents.sort_unstable_by_key(|incident| incident.id);
        incidents
    }
}
