//! The recorder's state as a [`Snapshot`].

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Recorder;
use super::cgroup_record::Track;
use super::names::NameSource;
use crate::model::kubelet::ContainerKind;
use crate::model::{
    Cgroup, CgroupId, Field, Level, OomCount, Pod, Reading, Snapshot, Subject, Window,
    usec_to_seconds,
};
use crate::recorder::node_figures;

impl Recorder {
    /// Those with a sample and no reason to be held back, parents first.
    pub fn shown_tracks(&self) -> Vec<&Track> {
        let mut tracks = self.tracks.in_order();
        tracks.retain(|track| {
            track.first_sample_at.is_some() && self.names.shows(track, &self.tracks, self.now)
        });
        tracks
    }

    pub fn snapshot(&self) -> Snapshot {
        let tracks = self.shown_tracks();
        let mut cgroups: Vec<Cgroup> = tracks.iter().map(|track| self.cgroup(track)).collect();
        retire_duplicates(&mut cgroups);

        let are_pods_known = !self.names.pods.is_empty() || self.names.source == NameSource::Api;
        let current_pods = are_pods_known.then(|| self.names.pods.values());
        let node = node_figures::of(&self.host, &cgroups, current_pods);
        // A pod that the API has dropped keeps its name for as long as its cgroups are shown.
        let pods = cgroups
            .iter()
            .filter_map(|cgroup| cgroup.named_pod.as_ref())
            .chain(self.names.pods.values());
        let pods: BTreeMap<_, _> = pods
            .map(|pod| ((&pod.namespace, &pod.name, &pod.uid), pod))
            .collect();
        Snapshot {
            time: self.wall.time(self.now),
            since: self.wall.time(self.since),
            recording: self.recording.clone(),
            host: self.host.clone(),
            node,
            pods: pods.into_values().cloned().collect(),
            oom_counts: self.oom_counts(&cgroups),
            cgroups,
        }
    }

    fn cgroup(&self, track: &Track) -> Cgroup {
        let level = track.info.level;
        let until = track.ended_at.unwrap_or(self.now);
        let (kernel, window) = if self.is_hollow(track) {
            (Reading::default(), Window::default())
        } else {
            let first = track.first_sample_at.unwrap_or(until);
            (
                track.reading().clone(),
                track.trailing.window(first, until, track.reading()),
            )
        };
        let spec = track.spec();
        let seen_starting = track.info.is_new.then(|| self.wall.time(track.found_at));
        let is_current_run =
            |id: &Option<String>| id.as_deref() == track.info.container_id.as_deref();
        let has_histogram = level == Level::Container && kernel.get(Field::UsageUsec).is_some();
        Cgroup {
            id: track.info.id,
            parent: track.info.parent,
            level,
            subject: track.subject(),
            qos_class: track
                .pod
                .as_ref()
                .map(|pod| pod.qos_class)
                .or(track.info.qos_class),
            // An empty container is over, or is a stand-in for one that runs inside a sandbox.
            is_live: if level == Level::Container {
                track.is_running()
            } else {
                track.ended_at.is_none()
            },
            started: spec
                .filter(|spec| is_current_run(&spec.id))
                .and_then(|spec| spec.started)
                .or(seen_starting),
            ended: track.ended_at.map(|at| self.wall.time(at)),
            requests: match level {
                Level::Pod => track.pod.as_ref().map(|pod| pod.requests),
                _ => spec.map(|spec| spec.requests),
            }
            .unwrap_or_default(),
            held_seconds: self.held_usec(track, &kernel).map(usec_to_seconds),
            named_pod: track.pod.clone(),
            cpu_histogram: has_histogram.then(|| track.cpu_time.histogram(until)),
            devices: track.devices.clone(),
            kernel,
            window,
        }
    }

    /// From the kernel's counters alone, so that restarting the agent does not change it.
    fn held_usec(&self, track: &Track, reading: &Reading) -> Option<u64> {
        let pod = self
            .tracks
            .pod_of(track)
            .and_then(|pod| pod.reading().get(Field::ThrottledUsec));
        let own_and_pod = [reading.get(Field::ThrottledUsec), pod]
            .into_iter()
            .flatten();
        reading
            .get(Field::LocalThrottledUsec)
            .or_else(|| own_and_pod.reduce(u64::saturating_add))
    }

    /// A pod whose containers the runtime put elsewhere reads 0, which is not what it uses.
    fn is_hollow(&self, track: &Track) -> bool {
        let containers = || {
            self.tracks
                .relatives(track)
                .filter(|container| container.is_running())
        };
        track.info.level == Level::Pod
            && containers().any(|container| self.tracks.pod_of(container).is_none())
            && containers().all(|container| container.info.parent != Some(track.info.id))
    }

    /// Starts each count at 0 as early as it can, so that `increase()` sees the first kill.
    fn oom_counts(&self, cgroups: &[Cgroup]) -> Vec<OomCount> {
        let mut counts: FxHashMap<(Level, Subject), u64> = self.log.oom_counts().collect();
        let mut ordered = Vec::with_capacity(cgroups.len());
        let mut add = |level, subject: Subject| {
            let key = (level, subject);
            let count = counts.remove(&key).unwrap_or(0);
            ordered.push(OomCount {
                level,
                subject: key.1,
                count,
            });
        };
        let countable = |cgroup: &&Cgroup| {
            cgroup.is_live
                && cgroup.level.is_workload()
                && cgroup.kernel.get(Field::EventsOomKill).is_some()
        };
        let mut seen = rustc_hash::FxHashSet::default();
        for cgroup in cgroups.iter().filter(countable) {
            let key = cgroup.subject.series_key(cgroup.level);
            let pod = cgroup
                .named_pod
                .as_deref()
                .filter(|_| cgroup.level == Level::Pod);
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
            for (level, subject) in [(cgroup.level, key.clone())].into_iter().chain(planned) {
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
                .map(|((level, subject), count)| OomCount {
                    level,
                    subject,
                    count,
                }),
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
fn retire_duplicates(cgroups: &mut [Cgroup]) {
    let rank = |cgroup: &Cgroup| -> (bool, bool, CgroupId) {
        let is_current = cgroup
            .spec()
            .is_some_and(|spec| spec.id.as_deref() == cgroup.subject.container_id.as_deref());
        (cgroup.kernel.is_populated(), is_current, cgroup.id)
    };
    let mut best: FxHashMap<(Level, Subject), usize> = FxHashMap::default();
    for index in 0..cgroups.len() {
        let cgroup = &cgroups[index];
        if !cgroup.is_live {
            continue;
        }
        match best.entry((cgroup.level, cgroup.subject.series_key(cgroup.level))) {
            Entry::Vacant(entry) => drop(entry.insert(index)),
            Entry::Occupied(mut entry) if rank(cgroup) > rank(&cgroups[*entry.get()]) => {
                cgroups[entry.insert(index)].is_live = false;
            }
            Entry::Occupied(_) => cgroups[index].is_live = false,
        }
    }
}
