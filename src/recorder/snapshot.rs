//! The recorder's state as a [`Snapshot`].

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Recorder;
use super::cgroup_record::CgroupRecord;
use super::held_time::estimate_held_usec;
use super::names::NameSource;
use super::step::CpuCounters;
use crate::model::kubelet::ContainerKind;
use crate::model::{
    Cgroup, CgroupId, Field, Level, OomCount, Pod, Reading, Snapshot, Subject, Window,
    usec_to_seconds,
};
use crate::recorder::node_figures;

impl Recorder {
    /// Those with a sample and no reason to be held back, parents first.
    pub fn shown_records(&self) -> Vec<&CgroupRecord> {
        let mut records = self.records.in_order();
        records.retain(|record| self.shows(record));
        records
    }

    pub fn snapshot(&self) -> Snapshot {
        let records = self.shown_records();
        let are_live = which_are_live(&records);
        let listed = || records.iter().copied().zip(are_live.iter().copied());
        let oom_counts =
            self.oom_counts(listed().filter_map(|(record, is_live)| is_live.then_some(record)));
        let cgroups =
            Vec::from_iter(listed().map(|(record, is_live)| self.cgroup(record, is_live)));

        let are_pods_known = !self.names.pods.is_empty() || self.names.source == NameSource::Api;
        let current_pods = are_pods_known.then(|| self.names.pods.values());
        let is_partial = self.past.is_some_and(|past| past.is_partial);
        let node = node_figures::of(&self.host, &cgroups, current_pods.filter(|_| !is_partial));
        // A pod that the API has dropped keeps its name for as long as its cgroups are shown.
        let pods = records
            .iter()
            .filter_map(|record| record.pod.as_ref())
            .chain(self.names.pods.values());
        let pods: BTreeMap<_, _> = pods
            .map(|pod| ((&pod.namespace, &pod.name, &pod.uid), pod))
            .collect();
        Snapshot {
            time: self.wall.time(self.now),
            since: self.wall.time(self.since),
            coverage: self.coverage(),
            recording: self.recording.clone(),
            stored_since: None,
            past: self.past,
            host: self.host.clone(),
            node,
            pods: pods.into_values().cloned().collect(),
            oom_counts,
            cgroups,
        }
    }

    fn cgroup(&self, record: &CgroupRecord, is_live: bool) -> Cgroup {
        let level = record.info.level;
        let until = record.ended_at.unwrap_or(self.now);
        let (kernel, window) = if self.has_containers_elsewhere(record) {
            (Reading::default(), Window::default())
        } else {
            (record.reading().clone(), record.window(until))
        };
        let spec = record.spec();
        let seen_starting = record.info.is_new.then(|| self.wall.time(record.found_at));
        let has_histogram = level == Level::Container && kernel.get(Field::UsageUsec).is_some();
        Cgroup {
            id: record.info.id,
            parent: record.info.parent,
            level,
            subject: record.subject(),
            qos_class: record
                .pod
                .as_ref()
                .map(|pod| pod.qos_class)
                .or(record.info.qos_class),
            is_live,
            started: spec
                .filter(|spec| spec.is_at_run(record.info.container_id.as_deref()))
                .and_then(|spec| spec.started)
                .or(seen_starting),
            ended: record.ended_at.map(|at| self.wall.time(at)),
            requests: match level {
                Level::Pod => record.pod.as_ref().map(|pod| pod.requests),
                _ => spec.map(|spec| spec.requests),
            }
            .unwrap_or_default(),
            held_seconds: self.held_usec(record, &kernel).map(usec_to_seconds),
            leak: record.leak(until).filter(|_| record.is_running()),
            growth: record.growth.rise(until).filter(|_| record.is_running()),
            named_pod: record.pod.clone(),
            cpu_histogram: has_histogram.then(|| record.cpu_time.histogram(until)),
            devices: record.devices.clone(),
            kernel,
            window,
        }
    }

    /// An estimate counts from 0 when the agent starts, which Prometheus takes for a clean reset.
    fn held_usec(&self, record: &CgroupRecord, reading: &Reading) -> Option<u64> {
        let counted = reading.get(Field::HeldUsec)?;
        let estimated = if self.is_single_sample {
            let pod = self.records.pod_of(record);
            let pod = pod.and_then(|pod| CpuCounters::of(pod.reading()));
            estimate_held_usec(CpuCounters::of(reading)?, pod.unwrap_or_default())
        } else {
            counted
        };
        Some(reading.get(Field::LocalThrottledUsec).unwrap_or(estimated))
    }

    /// A pod whose containers the runtime put elsewhere reads 0, which is not what it uses.
    fn has_containers_elsewhere(&self, record: &CgroupRecord) -> bool {
        let containers = || {
            self.records
                .relatives(record)
                .filter(|container| container.is_running())
        };
        record.info.level == Level::Pod
            && containers().any(|container| self.records.pod_of(container).is_none())
            && containers().all(|container| container.info.parent != Some(record.info.id))
    }

    /// Starts each count at 0 as early as it can, so that `increase()` sees the first kill.
    fn oom_counts<'a>(&self, live: impl Iterator<Item = &'a CgroupRecord>) -> Vec<OomCount> {
        let mut counts: FxHashMap<(Level, Subject), u64> = self.log.oom_counts().collect();
        let mut ordered = Vec::with_capacity(self.records.len());
        let kills = self.log.last_ooms();
        let oom_count = |level, subject: Subject, count| {
            let uid = subject.uid.as_ref().filter(|_| level == Level::Pod);
            let last = uid.and_then(|uid| kills.get(uid));
            OomCount {
                last_cause: last.map(|kill| kill.cause),
                last_time: last.map(|kill| kill.start),
                last_limit_bytes: last.and_then(|kill| match &kill.evidence {
                    crate::model::Evidence::Oom(oom) => oom.limit_bytes,
                    _ => None,
                }),
                level,
                subject,
                count,
            }
        };
        let mut add = |level, subject: Subject| {
            let key = (level, subject);
            let count = counts.remove(&key).unwrap_or(0);
            ordered.push(oom_count(level, key.1, count));
        };
        let countable = |record: &&CgroupRecord| {
            record.info.level.is_workload()
                && record.reading().get(Field::EventsOomKill).is_some()
                && !self.has_containers_elsewhere(record)
        };
        let mut seen = rustc_hash::FxHashSet::default();
        for record in live.filter(countable) {
            let level = record.info.level;
            let key = record.subject().series_key(level);
            let pod = record.pod.as_deref().filter(|_| level == Level::Pod);
            let planned = pod.into_iter().flat_map(lasting_containers);
            let planned = planned.map(|name| {
                (
                    Level::Container,
                    Subject {
                        container: Some(name),
                        ..key.clone()
                    },
                )
            });
            for (level, subject) in [(level, key.clone())].into_iter().chain(planned) {
                if seen.insert((level, subject.clone())) {
                    add(level, subject);
                }
            }
        }
        let mut outliving: Vec<_> = counts.into_iter().collect();
        outliving.sort_unstable_by(|(a, _), (b, _)| a.1.cmp(&b.1));
        ordered.extend(
            outliving
                .into_iter()
                .map(|((level, subject), count)| oom_count(level, subject, count)),
        );
        ordered
    }
}

fn lasting_containers(pod: &Pod) -> impl Iterator<Item = Arc<str>> {
    let lasting = pod
        .containers
        .iter()
        .filter(|container| container.kind != ContainerKind::Init);
    lasting.map(|container| Arc::clone(&container.name))
}

/// A restarted container can share its name with its predecessor for a moment, and two series
/// with the same labels would fail the whole scrape.
fn which_are_live(records: &[&CgroupRecord]) -> Vec<bool> {
    let rank = |index: usize| -> (bool, bool, CgroupId) {
        let (record, info) = (records[index], &records[index].info);
        let is_current =
            (record.spec()).is_some_and(|spec| spec.is_at_run(info.container_id.as_deref()));
        (record.reading().is_populated(), is_current, info.id)
    };
    let mut best: FxHashMap<(Level, Subject), usize> = FxHashMap::default();
    for (index, record) in records.iter().enumerate() {
        let level = record.info.level;
        // An empty container is over, or is a stand-in for one that runs inside a sandbox.
        if record.ended_at.is_none() && (level != Level::Container || record.is_running()) {
            best.entry((level, record.subject().series_key(level)))
                .and_modify(|best| *best = std::cmp::max_by_key(*best, index, |&it| rank(it)))
                .or_insert(index);
        }
    }
    let mut are_live = vec![false; records.len()];
    best.into_values().for_each(|index| are_live[index] = true);
    are_live
}
