//! A made-up node for tests: counters are set by hand and time is passed by hand.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Recorder, SharedRecorder};
use crate::model::{
    Cgroup, CgroupId, CgroupInfo, Field, Host, Incident, Level, Limit, Millis, Reading, Sample,
    WallClock,
};

pub const MIB: u64 = 1 << 20;
pub const KUBEPODS: CgroupId = 1;
pub const POD: CgroupId = 2;
pub const APP: CgroupId = 3;

pub struct Node {
    pub recorder: SharedRecorder,
    pub now: Millis,
    pub wall: WallClock,
    pub announced: Vec<Arc<Incident>>,
    readings: BTreeMap<CgroupId, (Reading, bool)>,
}

impl Node {
    /// kubepods and one pod, with one container whose limit is `APP`'s and the pod's alike.
    pub fn new() -> Self {
        Self::starting_after(0)
    }

    /// The same node as an agent sees it that starts later.
    pub fn starting_after(millis: i64) -> Self {
        let recorder = SharedRecorder::new(Recorder::new(Host::default()));
        let wall = WallClock {
            zero_unix_ms: 1_800_000_000_000 + millis,
        };
        let mut node = Self {
            recorder,
            now: 0,
            wall,
            announced: Vec::new(),
            readings: BTreeMap::new(),
        };
        node.add(KUBEPODS, Level::Kubepods, None);
        node.add(POD, Level::Pod, Some(KUBEPODS));
        node.add(APP, Level::Container, Some(POD));
        node.set(&[KUBEPODS], Field::MemoryMax, 8192 * MIB);
        node.set(&[POD, APP], Field::MemoryMax, 128 * MIB);
        node.pass(100);
        node
    }

    /// Announces a cgroup that will never be read.
    pub fn glimpse(&mut self, id: CgroupId, level: Level, parent: Option<CgroupId>) {
        let info = CgroupInfo {
            id,
            parent,
            level,
            path: format!("/{id}").into(),
            pod_uid: matches!(level, Level::Pod | Level::Container).then(|| "u".into()),
            container_id: (level == Level::Container).then(|| format!("id{id}").into()),
            qos_class: None,
            is_new: self.now > 0,
        };
        self.recorder.lock().add_cgroup(info, self.now);
    }

    pub fn add(&mut self, id: CgroupId, level: Level, parent: Option<CgroupId>) {
        use Field::*;
        self.glimpse(id, level, parent);
        let counters = [
            UsageUsec,
            NrPeriods,
            NrThrottled,
            ThrottledUsec,
            MemoryCurrent,
            InactiveFile,
            MemoryPeak,
        ];
        let events = [
            EventsHigh,
            EventsOom,
            EventsOomKill,
            EventsOomGroupKill,
            LocalEventsOom,
            MemorySomeUsec,
        ];
        let mut reading = Reading::default();
        counters
            .into_iter()
            .chain(events)
            .for_each(|field| reading.set(field, Some(0)));
        reading.set_limit(MemoryMax, Some(Limit::Max));
        self.readings.insert(id, (reading, true));
    }

    pub fn remove(&mut self, id: CgroupId) {
        self.readings.remove(&id);
        self.recorder.lock().end_cgroup(id, self.now);
    }

    fn change(&mut self, ids: &[CgroupId], field: Field, value: impl Fn(u64) -> u64) {
        for id in ids {
            let (reading, has_news) = self.readings.get_mut(id).unwrap();
            reading.set(field, Some(value(reading.get(field).unwrap_or(0))));
            *has_news = true;
        }
    }

    pub fn set(&mut self, ids: &[CgroupId], field: Field, value: u64) {
        self.change(ids, field, |_| value);
    }

    pub fn raise(&mut self, ids: &[CgroupId], rises: &[(Field, u64)]) {
        rises
            .iter()
            .for_each(|&(field, rise)| self.change(ids, field, |old| old + rise));
    }

    /// Ticks every 100 ms. As with the sampler, only what changed is reported.
    pub fn pass(&mut self, millis: Millis) {
        for _ in 0..millis / 100 {
            self.now += 100;
            let mut recorder = self.recorder.lock();
            for (&id, (reading, has_news)) in &mut self.readings {
                if std::mem::take(has_news) {
                    recorder.observe(
                        id,
                        &Sample {
                            at: self.now,
                            span: 100,
                            reading: reading.clone(),
                        },
                    );
                }
            }
            self.announced.extend(recorder.advance(self.now, self.wall));
        }
    }

    /// Periods in which `APP` runs for 20 ms and is held for 80 by the quota of `by`.
    pub fn throttle(&mut self, periods: u64, by: CgroupId) {
        for _ in 0..periods {
            self.raise(&[POD, APP], &[(Field::UsageUsec, 20_000)]);
            self.raise(
                &[by],
                &[
                    (Field::NrPeriods, 1),
                    (Field::NrThrottled, 1),
                    (Field::ThrottledUsec, 80_000),
                ],
            );
            self.pass(100);
        }
    }

    /// Names the pod, with containers given as a name, a cgroup and a memory limit.
    pub fn name(&mut self, containers: &[(&str, CgroupId, Option<u64>)], pod_limit: Option<u64>) {
        let container = |&(name, id, limit): &(&str, CgroupId, Option<u64>)| {
            json!({"name": name, "kind": "app", "image": "i", "id": format!("id{id}"), "restarts": 0,
                   "requests": {}, "limits": {"memory_bytes": limit}})
        };
        let pod = json!({
            "uid": "u", "cgroup_uid": "u", "namespace": "shop", "name": "web", "workload": "web", "workload_type": "Pod",
            "qos_class": "Burstable", "priority": 0, "is_static": false, "requests": {}, "limits": {}, "overhead": {},
            "pod_level_requests": {}, "pod_level_limits": {"memory_bytes": pod_limit},
            "containers": containers.iter().map(container).collect::<Vec<Value>>(),
        });
        self.recorder
            .lock()
            .set_pod(Arc::new(serde_json::from_value(pod).unwrap()));
    }

    /// Its entry in a snapshot, if it is exported.
    pub fn live(&self, id: CgroupId) -> Option<Cgroup> {
        self.recorder
            .lock()
            .snapshot()
            .cgroups
            .into_iter()
            .find(|cgroup| cgroup.id == id && cgroup.is_live)
    }
}
