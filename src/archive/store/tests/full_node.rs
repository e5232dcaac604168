//! The state directories of a full, busy node and of one that runs short pods, for `benches/store` to measure.

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::model::{CgroupInfo, Host, Millis, Reading, Sample, WallClock};
use crate::recorder::{Recorder, SharedRecorder};

const PODS: u64 = 250;
const LENGTH_MS: Millis = 48 * 3_600_000;
/// Each step of the history has three of these, so it changes as much as with any number.
const TICK_MS: Millis = 10_000;
/// The most that each rises in a tick. Every pod works, waits and does I/O.
const COUNTERS: [(Field, u64); 16] = [
    (Field::UsageUsec, 5_000_000),
    (Field::NrPeriods, 100),
    (Field::NrThrottled, 3),
    (Field::ThrottledUsec, 20_000),
    (Field::LocalThrottledUsec, 20_000),
    (Field::CpuSomeUsec, 200_000),
    (Field::CpuFullUsec, 100_000),
    (Field::MemorySomeUsec, 1000),
    (Field::MemoryFullUsec, 1000),
    (Field::IoSomeUsec, 10_000),
    (Field::IoFullUsec, 10_000),
    (Field::IoReadBytes, 1 << 20),
    (Field::IoWriteBytes, 1 << 20),
    (Field::IoReads, 50),
    (Field::IoWrites, 50),
    (Field::EventsMax, 2),
];
/// Each is anywhere from this many pages to twice as many.
const GAUGES: [(Field, u64); 9] = [
    (Field::MemoryCurrent, 60_000),
    (Field::Anon, 20_000),
    (Field::InactiveFile, 5000),
    (Field::ActiveFile, 5000),
    (Field::File, 10_000),
    (Field::Kernel, 500),
    (Field::Sock, 50),
    (Field::FileMapped, 2000),
    (Field::SlabReclaimable, 200),
];

/// Every other pod has a sidecar. Returns each cgroup's first reading.
fn add_pod(recorder: &mut Recorder, number: u64, random: &mut Rng) -> Vec<(CgroupId, Reading)> {
    let mut hex = |digits| String::from_iter((0..digits).map(|_| random.digit(16)));
    let (uid, pod_id) = (hex(36), 10 * (number + 1));
    let names = &["app", "sidecar"][..1 + number as usize % 2];
    let runs = Vec::from_iter(names.iter().map(|name| (name, hex(64))));
    let container = |(name, id): &(&&str, String)| {
        json!({"name": name, "kind": "app", "image": format!("registry.example/{name}@sha256:{id}"), "id": id, "restarts": 0,
               "requests": {"cpu_cores": 0.1}, "limits": {"cpu_cores": 2.0, "memory_bytes": 1 << 30}})
    };
    let pod = json!({
        "uid": uid, "cgroup_uid": uid, "namespace": "shop", "name": format!("web-{number}"), "workload": "web",
        "workload_type": "Deployment", "qos_class": "Burstable", "priority": 0, "is_static": false, "requests": {},
        "limits": {}, "overhead": {}, "pod_level_requests": {}, "pod_level_limits": {},
        "containers": Vec::from_iter(runs.iter().map(container)),
    });
    recorder.set_pod(Arc::new(serde_json::from_value(pod).unwrap()));
    let mut reading = Reading::default();
    for (field, value) in [
        (Field::CpuQuotaUsec, 200_000),
        (Field::CpuPeriodUsec, 100_000),
        (Field::MemoryMax, 1 << 30),
    ] {
        reading.set(field, Some(value));
    }
    let container_ids = [None]
        .into_iter()
        .chain(runs.iter().map(|(_, id)| Some(id.as_str())));
    let add = |(id, container_id): (CgroupId, Option<&str>)| {
        let info = CgroupInfo {
            id,
            parent: container_id.map(|_| pod_id),
            level: container_id.map_or(Level::Pod, |_| Level::Container),
            path: format!(
                "/kubepods/burstable/pod{uid}/{}",
                container_id.unwrap_or_default()
            )
            .into(),
            pod_uid: Some(uid.as_str().into()),
            container_id: container_id.map(Into::into),
            qos_class: None,
            is_new: false,
        };
        recorder.add_cgroup(info, recorder.now());
        (id, reading.clone())
    };
    (pod_id..).zip(container_ids).map(add).collect()
}

/// `turn_over` gets the recorder and the pods' readings ahead of each tick.
fn write_two_days(
    mut turn_over: impl FnMut(&mut Recorder, &mut Vec<(CgroupId, Reading)>, &mut Rng),
) {
    let directory = PathBuf::from(std::env::var_os("STATE_DIR").unwrap());
    let wall = WallClock {
        zero_unix_ms: Timestamp::now().as_millisecond() - LENGTH_MS as i64,
    };
    let recorder = SharedRecorder::new(Recorder::new(Host::default()));
    let (mut readings, mut random) = (Vec::new(), Rng::with_seed(1));
    let mut keeper = Keeper::start(Arc::new(Store::new(directory)), recorder.clone(), AMPLE);
    for now in (TICK_MS..=LENGTH_MS).step_by(TICK_MS as usize) {
        let mut held = recorder.lock();
        turn_over(&mut held, &mut readings, &mut random);
        for (id, reading) in &mut readings {
            for (field, most) in COUNTERS {
                reading.set(
                    field,
                    Some(reading.get(field).unwrap_or(0) + random.u64(..=most)),
                );
            }
            for (field, pages) in GAUGES {
                reading.set(field, Some(random.u64(pages..2 * pages) << 12));
            }
            let sample = Sample {
                at: now,
                span: TICK_MS,
                reading: reading.clone(),
            };
            held.observe(*id, &sample);
        }
        held.advance(now, wall);
        drop(held);
        assert!(keeper.keep_up());
    }
    keeper.finish();
}

#[test]
#[ignore = "benches/store runs it"]
fn write_long_pods() {
    write_two_days(|recorder, readings, random| {
        if readings.is_empty() {
            readings.extend((0..PODS).flat_map(|pod| add_pod(recorder, pod, random)));
        }
    });
}

/// 103,680 pods, each of which lives for one tick.
#[test]
#[ignore = "benches/store runs it"]
fn write_short_pods() {
    let mut numbers = 0..;
    write_two_days(|recorder, readings, random| {
        let now = recorder.now();
        readings
            .drain(..)
            .for_each(|(id, _)| recorder.end_cgroup(id, now + 1));
        recorder.retain_pods(|_| false);
        readings.extend(
            numbers
                .by_ref()
                .take(6)
                .flat_map(|pod| add_pod(recorder, pod, random)),
        );
    });
}
