//! The flight recorder: samples and names in; history, incidents and snapshots out.
//!
//! It reads no file and no clock, so live data, a recording and a test all take one path.

mod block;
mod cgroup_record;
pub mod codec;
mod coverage;
mod cpu_time;
mod detect;
mod eviction;
mod held_time;
pub mod history;
mod incident_log;
mod leak;
mod memory_high;
mod names;
mod neighbours;
mod node_figures;
mod oom;
mod pids;
mod post_mortem;
mod records;
mod sample_log;
mod snapshot;
mod step;
mod summary;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod throttle;
mod trailing;
mod unfinished;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::model::{
    CgroupId, CgroupInfo, DeviceIo, Host, Incident, IncidentKind, Level, Millis, NO_CGROUP, Past,
    Pod, RecordingSpan, Sample, WallClock,
};
pub use cgroup_record::CgroupRecord;
pub use coverage::Pause;
use detect::Detector;
use history::History;
use incident_log::IncidentLog;
pub use incident_log::as_logged;
pub use leak::Forecast;
pub use names::NameSource;
use names::Names;
use records::CgroupRecords;
pub use records::MAX_ENDED;
use step::PodState;

/// Every holder keeps the lock only for as long as it takes to copy what it needs.
#[derive(Clone, Debug)]
pub struct SharedRecorder(Arc<Mutex<Recorder>>);

impl SharedRecorder {
    pub fn new(recorder: Recorder) -> Self {
        Self(Arc::new(Mutex::new(recorder)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Recorder> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn history(&self, id: CgroupId) -> Option<History> {
        self.lock().record(id).map(|record| record.history.clone())
    }
}

#[derive(Debug, Default)]
pub struct Recorder {
    pub host: Host,
    /// Set for a replay.
    pub recording: Option<RecordingSpan>,
    /// Set when it was rebuilt from the state directory, where its histories then stay.
    pub past: Option<Past>,
    /// Set when one sample is all that it will get, as for `dump`.
    pub is_single_sample: bool,
    /// When it began to see the node.
    pub since: Millis,
    /// Set by what stores its samples. A cgroup that ended later waits for that.
    pub stored_until: Option<Millis>,
    pauses: Vec<Pause>,
    /// Every cgroup has been sampled, or shown to be idle, up to this time.
    now: Millis,
    wall: WallClock,
    records: CgroupRecords,
    names: Names,
    log: IncidentLog,
    /// Unset when incidents come from a recording.
    detector: Option<Detector>,
}

impl Recorder {
    pub fn new(host: Host) -> Self {
        Self {
            detector: Some(Detector::default()),
            ..Self::without_detection(host)
        }
    }

    pub fn without_detection(host: Host) -> Self {
        Self {
            host,
            ..Self::default()
        }
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    /// How far back its samples reach.
    pub fn kept_since(&self) -> Millis {
        self.now.saturating_sub(history::HISTORY_MS).max(self.since)
    }

    /// Up to this time, it no longer holds every cgroup that there was.
    pub fn forgotten_until(&self) -> Millis {
        self.records.forgotten_until
    }

    /// What the live agent had found, from more history than a replay has. Call it after the samples.
    pub fn recall_leak(&mut self, id: CgroupId, forecast: Option<Forecast>) {
        if let Some(record) = self.records.get_mut(id) {
            record.growth.recall(forecast);
        }
    }

    /// Of the latest tick, by the wall clock.
    pub fn time(&self) -> jiff::Timestamp {
        self.wall_clock().time(self.now())
    }

    pub fn wall_clock(&self) -> WallClock {
        self.wall
    }

    pub fn record(&self, id: CgroupId) -> Option<&CgroupRecord> {
        self.records.get(id)
    }

    pub fn all_records(&self) -> Vec<&CgroupRecord> {
        self.records.in_order()
    }

    /// A service by itself, or a pod and its containers. The pod comes first.
    pub fn family_of<'a>(&'a self, record: &'a CgroupRecord) -> Vec<&'a CgroupRecord> {
        let head = self.pod_of(record).unwrap_or(record);
        let containers = self.records.containers_of(head);
        std::iter::once(head).chain(containers).collect()
    }

    /// The container of a pod in which nothing else runs but the sandbox.
    pub fn lone_container(&self, pod: CgroupId) -> Option<CgroupId> {
        let containers = self.records.containers_of(self.records.get(pod)?);
        let mut running = containers.filter(|it| {
            it.is_running() && (it.container.is_some() || !names::is_sandbox(it, &self.records))
        });
        let only = running.next().filter(|_| running.next().is_none())?;
        // Without names, a second container can pass for the sandbox.
        only.container.is_some().then_some(only.info.id)
    }

    pub fn shows(&self, record: &CgroupRecord) -> bool {
        record.first_sample_at.is_some() && self.names.shows(record, &self.records, self.now)
    }

    pub fn has_live(&self, is_wanted: impl Fn(Level) -> bool) -> bool {
        self.records
            .iter()
            .any(|record| record.ended_at.is_none() && is_wanted(record.info.level))
    }

    pub fn pod_of(&self, record: &CgroupRecord) -> Option<&CgroupRecord> {
        self.records.pod_of(record)
    }

    pub fn name_source(&self) -> NameSource {
        self.names.source
    }

    pub fn set_name_source(&mut self, source: NameSource) {
        self.names.source = source;
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.names.pods.values()
    }

    pub fn set_pod(&mut self, pod: Arc<Pod>) {
        self.records.learn_names(&pod);
        self.names.pods.insert(Arc::clone(&pod.cgroup_uid), pod);
    }

    pub fn is_current_pod(&self, pod: &Pod) -> bool {
        self.names
            .pods
            .get(&pod.cgroup_uid)
            .is_some_and(|current| current.uid == pod.uid)
    }

    /// Names a pod's cgroups without counting it among the node's pods.
    pub fn learn_names(&mut self, pod: &Arc<Pod>) {
        self.records.learn_names(pod);
    }

    /// Their cgroups keep the names.
    pub fn retain_pods(&mut self, keep: impl Fn(&Pod) -> bool) {
        self.names.pods.retain(|_, pod| keep(pod));
    }

    pub fn replace_pods(&mut self, pods: impl IntoIterator<Item = Arc<Pod>>) {
        self.names.pods.clear();
        pods.into_iter().for_each(|pod| self.set_pod(pod));
    }

    pub fn add_cgroup(&mut self, info: CgroupInfo, at: Millis) {
        if self.records.get(info.id).is_some() {
            return;
        }
        let mut record = CgroupRecord::new(info, at);
        if let Some(pod) = record
            .info
            .pod_uid
            .as_ref()
            .and_then(|uid| self.names.pods.get(uid))
        {
            record.learn_names(pod);
        }
        self.records.insert(record);
    }

    /// For a replay: the pod's status may no longer list this run of the container.
    pub fn name_container(&mut self, id: CgroupId, name: Arc<str>) {
        if let Some(record) = self.records.get_mut(id) {
            record.container = Some(name);
        }
    }

    pub fn end_cgroup(&mut self, id: CgroupId, at: Millis) {
        self.records.end(id, at);
    }

    /// For a past moment, once all of a cgroup's samples are in. `until` is that moment, or the cgroup's end.
    /// Of its history, only what [`Self::incidents`] needs for episodes that began at `starts` is kept.
    pub fn close_cgroup(&mut self, id: CgroupId, until: Millis, starts: &[Millis]) {
        if let Some(record) = self.records.get_mut(id) {
            record.history.keep_only(starts);
            record.close(until);
        }
    }

    /// In one tick, a pod's sample comes before its containers'.
    pub fn observe(&mut self, id: CgroupId, sample: &Sample) {
        let pod = self
            .records
            .get(id)
            .and_then(|record| self.records.pod_of(record));
        let pod_id = pod.map(|pod| pod.info.id);
        let pod = pod
            .map(|pod| PodState::of(pod.reading()))
            .unwrap_or_default();
        let Some(record) = self
            .records
            .get_mut(id)
            .filter(|record| record.ended_at.is_none())
        else {
            return;
        };
        let step = record.record(sample, pod, self.host.capacity.cpu_cores);
        if let Some(detector) = &mut self.detector {
            detector.step(record, pod_id, &step);
        }
    }

    pub fn observe_devices(&mut self, id: CgroupId, devices: &[DeviceIo]) {
        if let Some(record) = self.records.get_mut(id) {
            devices.clone_into(&mut record.devices);
        }
    }

    /// Ends a tick that began at `now`, and returns the incidents that are new.
    pub fn advance(&mut self, now: Millis, wall: WallClock) -> Vec<Arc<Incident>> {
        // Two clocks read one after the other differ by a millisecond or two; only a step counts.
        if self.wall == WallClock::default()
            || self.wall.zero_unix_ms.abs_diff(wall.zero_unix_ms) > 250
        {
            // A clock that jumps ahead may have been asleep, but nothing lies in the future.
            let back = self.wall.zero_unix_ms.saturating_sub(wall.zero_unix_ms);
            if back > 0 && self.wall != WallClock::default() {
                self.log.set_back(back);
            }
            self.wall = wall;
        }
        self.note_tick(now);
        let is_new_second = now / 1000 != self.now / 1000;
        self.now = self.now.max(now);
        let incidents = self.detect();
        let is_fresh = |record: &CgroupRecord| {
            record
                .ended_at
                .is_some_and(|at| now.saturating_sub(at) < 2000)
        };
        let detector = self.detector.as_ref();
        self.records.forget_old(now, self.stored_until, |record| {
            is_fresh(record) || detector.is_some_and(|d| d.needs(record))
        });
        if is_new_second {
            self.log.expire_counts(now, |id| {
                self.records
                    .get(id)
                    .is_some_and(|record| record.ended_at.is_none())
            });
        }
        incidents
    }

    /// As they were last announced or closed; [`Self::incidents`] brings open ones up to date.
    pub fn logged_incidents(&self) -> impl Iterator<Item = &Arc<Incident>> {
        self.log.iter()
    }

    /// Takes in the incidents of other runs of the agent, oldest first. No counter rises, since
    /// Prometheus has counted them already.
    pub fn restore_incidents(
        &mut self,
        incidents: impl IntoIterator<Item = Incident>,
        thinned_until: Option<jiff::Timestamp>,
    ) {
        self.log.thinned_until = thinned_until;
        let survivors = self.survivors();
        for mut incident in incidents {
            let cgroup = survivors.get(&incident.subject.cgroup);
            incident.cgroup_id = cgroup.copied().unwrap_or(NO_CGROUP);
            incident.id = self.free_incident_id(incident.id);
            self.log.put(Arc::new(incident));
        }
    }

    /// `wanted`, unless two runs of the agent both gave it out.
    pub fn free_incident_id(&mut self, wanted: u64) -> u64 {
        self.log.id_from(wanted)
    }

    /// The cgroups that an earlier run of the agent knew too, by path.
    pub fn survivors(&self) -> FxHashMap<Arc<str>, CgroupId> {
        let infos = self.records.iter().map(|record| &record.info);
        let old = infos.filter(|info| !info.is_new);
        old.map(|info| (Arc::clone(&info.path), info.id)).collect()
    }

    /// Adds or updates an incident, and counts a new OOM kill for its container and its pod.
    pub fn store_incident(&mut self, incident: Arc<Incident>) {
        if !self.log.put(Arc::clone(&incident)) || incident.kind != IncidentKind::Oom {
            return;
        }
        let (id, subject) = (incident.cgroup_id, &incident.subject);
        let record = self.records.get(id);
        let pod = record
            .and_then(|record| self.records.pod_of(record))
            .map_or(id, |pod| pod.info.id);
        if subject.uid.is_some() {
            self.log.count_oom(Level::Pod, subject, pod, self.now);
        } else if record.is_some_and(|record| record.info.level == Level::Service) {
            self.log.count_oom(Level::Service, subject, id, self.now);
        }
        match (&subject.container, &subject.container_id, &subject.pod) {
            (Some(_), ..) => self.log.count_oom(Level::Container, subject, pod, self.now),
            (None, Some(_), None) => self.log.count_oom(Level::Container, subject, id, self.now),
            _ => {}
        }
    }
}
