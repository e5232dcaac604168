//! Everything that is kept about one cgroup, and what each new sample adds.

use std::sync::Arc;

use super::cpu_time::CpuTime;
use super::history::{History, peak_millicores};
use super::memory_high::HighEpisode;
use super::throttle::Throttling;
use super::trailing::Trailing;
use crate::model::{
    CgroupInfo, Container, DeviceIo, Field, Level, Millis, Pod, Reading, Sample, Subject,
};

#[derive(Debug)]
pub struct CgroupRecord {
    pub info: CgroupInfo,
    pub found_at: Millis,
    pub first_sample_at: Option<Millis>,
    pub ended_at: Option<Millis>,
    /// Names stay once known, whatever the API says later.
    pub pod: Option<Arc<Pod>>,
    pub container: Option<Arc<str>>,
    /// A sandbox is created before its pod's containers, so this is none.
    pub is_younger_than_a_container: bool,
    pub history: History,
    pub trailing: Trailing,
    pub cpu_time: CpuTime,
    pub devices: Vec<DeviceIo>,
    pub throttling: Throttling,
    pub high: Option<HighEpisode>,
    pod_at_last_sample: Option<CpuCounters>,
    /// Recent time in which its threads neither ran nor were counted as held.
    spare_thread_usec: u64,
}

/// CPU time and throttling: a cgroup's counters, or their rise.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuCounters {
    pub usage_usec: u64,
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled_usec: u64,
}

impl CpuCounters {
    pub fn of(reading: &Reading) -> Option<Self> {
        Some(Self {
            usage_usec: reading.get(Field::UsageUsec)?,
            periods: reading.get(Field::NrPeriods).unwrap_or(0),
            throttled_periods: reading.get(Field::NrThrottled).unwrap_or(0),
            throttled_usec: reading.get(Field::ThrottledUsec).unwrap_or(0),
        })
    }

    fn rise(now: Option<Self>, before: Option<Self>) -> Self {
        let (Some(now), Some(before)) = (now, before) else {
            return Self::default();
        };
        Self {
            usage_usec: now.usage_usec.saturating_sub(before.usage_usec),
            periods: now.periods.saturating_sub(before.periods),
            throttled_periods: now
                .throttled_periods
                .saturating_sub(before.throttled_periods),
            throttled_usec: now.throttled_usec.saturating_sub(before.throttled_usec),
        }
    }
}

/// What happened between two samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    pub at: Millis,
    pub span: Millis,
    pub own: CpuCounters,
    /// A container's pod, over the same time.
    pub pod: CpuCounters,
    pub held_usec: u64,
    pub high_events: u64,
    pub memory_stall_usec: Option<u64>,
    pub ooms: u64,
    /// Unknown without `memory.events.local`.
    pub local_ooms: Option<u64>,
    pub kills: u64,
    pub group_kills: u64,
}

impl CgroupRecord {
    pub fn new(info: CgroupInfo, at: Millis) -> Self {
        Self {
            info,
            found_at: at,
            first_sample_at: None,
            ended_at: None,
            pod: None,
            container: None,
            is_younger_than_a_container: false,
            history: History::default(),
            trailing: Trailing::default(),
            cpu_time: CpuTime::default(),
            devices: Vec::new(),
            throttling: Throttling::default(),
            high: None,
            pod_at_last_sample: None,
            spare_thread_usec: 0,
        }
    }

    pub fn reading(&self) -> &Reading {
        &self.history.latest().reading
    }

    pub fn spec(&self) -> Option<&Container> {
        self.pod.as_ref()?.container(self.container.as_ref()?)
    }

    /// The kubelet copies a pod-level CPU limit to the containers that have none of their own.
    pub fn inherits_pod_quota(&self) -> bool {
        self.pod
            .as_ref()
            .is_some_and(|pod| pod.pod_level_limits.cpu_cores.is_some())
            && self
                .spec()
                .is_some_and(|spec| spec.limits.cpu_cores.is_none())
    }

    pub fn is_running(&self) -> bool {
        self.ended_at.is_none() && self.reading().is_populated()
    }

    pub fn subject(&self) -> Subject {
        let pod = self.pod.as_deref();
        Subject {
            uid: pod
                .map(|pod| &pod.uid)
                .or(self.info.pod_uid.as_ref())
                .cloned(),
            namespace: pod.map(|pod| Arc::clone(&pod.namespace)),
            pod: pod.map(|pod| Arc::clone(&pod.name)),
            container: self.container.clone(),
            container_id: self.info.container_id.clone(),
            cgroup: Arc::clone(&self.info.path),
        }
    }

    pub fn learn_names(&mut self, pod: &Arc<Pod>) {
        if let Some(container) = self
            .info
            .container_id
            .as_ref()
            .and_then(|id| pod.container_with_id(id))
        {
            self.container = Some(Arc::clone(&container.name));
        }
        self.pod = Some(Arc::clone(pod));
    }

    /// `pod` is the latest counters of a container's pod.
    pub fn record(&mut self, sample: &Sample, pod: Option<CpuCounters>) -> Step {
        let before = self.history.latest();
        let mut sample = Sample {
            at: sample.at.max(before.at),
            ..sample.clone()
        };
        let before = &before.reading;
        let mut step = self.step(before, &sample, pod);
        if sample
            .reading
            .get(Field::HeldUsec)
            .or(sample.reading.get(Field::LocalThrottledUsec))
            .is_none()
        {
            let elapsed = sample.at - self.history.latest().at;
            cap_held_time(
                &mut step,
                &mut self.spare_thread_usec,
                sample.reading.get(Field::PidsCurrent),
                elapsed,
            );
        }

        let now = &mut sample.reading;
        // A replayed sample already has its derived fields.
        if now.get(Field::HeldUsec).is_none() && knows_held_time(now, pod) {
            let held = before
                .get(Field::HeldUsec)
                .unwrap_or(0)
                .saturating_add(step.held_usec);
            now.set(Field::HeldUsec, Some(held));
        }
        if let Some(peak) = self.peak_between(before, now) {
            now.set(
                Field::WorkingSetPeak,
                now.get(Field::WorkingSetPeak).max(Some(peak)),
            );
        }

        if self.first_sample_at.is_none() {
            self.first_sample_at = Some(sample.at);
            self.cpu_time = CpuTime::starting_at(sample.at);
        }
        let cpu_peak = peak_millicores(before.get(Field::UsageUsec), &sample);
        self.trailing
            .record(sample.at, before, &sample.reading, cpu_peak);
        self.cpu_time
            .record(sample.at, sample.span, step.own.usage_usec);
        if sample.span > 0 {
            self.pod_at_last_sample = pod;
        }
        self.history.push(sample);
        step
    }

    fn step(&self, before: &Reading, sample: &Sample, pod: Option<CpuCounters>) -> Step {
        let now = &sample.reading;
        let own = CpuCounters::rise(CpuCounters::of(now), CpuCounters::of(before));
        let pod = CpuCounters::rise(pod, self.pod_at_last_sample.filter(|_| sample.span > 0));
        // What a cgroup had counted before the agent started is not news.
        let events = |field| {
            Some(
                now.get(field)?
                    .saturating_sub(self.baseline(before, field).unwrap_or(u64::MAX)),
            )
        };
        let high = if self.info.level == Level::Pod {
            Field::LocalEventsHigh
        } else {
            Field::EventsHigh
        };
        Step {
            at: sample.at,
            span: sample.span,
            own,
            pod,
            held_usec: (now.rise(before, Field::HeldUsec))
                .or_else(|| now.rise(before, Field::LocalThrottledUsec))
                .unwrap_or_else(|| estimate_held_usec(own, pod)),
            high_events: events(high).unwrap_or(0),
            memory_stall_usec: now.rise(before, Field::MemorySomeUsec),
            ooms: events(Field::EventsOom).unwrap_or(0),
            local_ooms: events(Field::LocalEventsOom),
            kills: events(Field::EventsOomKill).unwrap_or(0),
            group_kills: events(Field::EventsOomGroupKill).unwrap_or(0),
        }
    }

    fn baseline(&self, before: &Reading, field: Field) -> Option<u64> {
        before.get(field).or(self.info.is_new.then_some(0))
    }

    /// A rise of `memory.peak` shows a high that fell between two samples.
    fn peak_between(&self, before: &Reading, now: &Reading) -> Option<u64> {
        let peak = now.get(Field::MemoryPeak)?;
        if peak <= self.baseline(before, Field::MemoryPeak)? {
            return None;
        }
        let inactive = now
            .get(Field::InactiveFile)
            .max(before.get(Field::InactiveFile))?;
        Some(peak.saturating_sub(inactive)).filter(|&peak| Some(peak) > now.working_set_bytes())
    }
}

fn knows_held_time(reading: &Reading, pod: Option<CpuCounters>) -> bool {
    reading
        .get(Field::LocalThrottledUsec)
        .or(reading.get(Field::ThrottledUsec))
        .is_some()
        || pod.is_some_and(|pod| pod.periods > 0)
}

/// Without `cpu.stat.local`: its own throttled time, and the pod's in proportion to its part of
/// the pod's CPU time, so that an idle sidecar is not held.
fn estimate_held_usec(own: CpuCounters, pod: CpuCounters) -> u64 {
    let part = u128::from(pod.throttled_usec) * u128::from(own.usage_usec.min(pod.usage_usec));
    own.throttled_usec
        .saturating_add(part.checked_div(pod.usage_usec.into()).unwrap_or(0) as u64)
}

/// Both quotas can hold a thread at once, so the estimate can count time twice. But threads cannot
/// run and be held for longer than they exist. Held time arrives in lumps, hence the running balance.
fn cap_held_time(step: &mut Step, spare_usec: &mut u64, threads: Option<u64>, elapsed: Millis) {
    let Some(threads) = threads.filter(|&threads| threads > 0) else {
        return;
    };
    let earned = threads.saturating_mul(elapsed.saturating_mul(1000));
    let spare = spare_usec
        .saturating_add(earned)
        .saturating_sub(step.own.usage_usec);
    step.held_usec = step.held_usec.min(spare);
    *spare_usec = (spare - step.held_usec).min(threads.saturating_mul(500_000));
}
