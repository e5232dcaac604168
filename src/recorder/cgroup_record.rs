//! Everything that is kept about one cgroup, and what each new sample adds.

use std::sync::Arc;

use super::cpu_time::CpuTime;
use super::held_time::{cap_held_time, estimate_held_usec, knows_held_time};
use super::history::{History, peak_millicores};
use super::leak::Growth;
use super::memory_high::HighEpisode;
use super::step::{CpuCounters, PodState, Step};
use super::throttle::Throttling;
use super::trailing::Trailing;
use crate::model::cpu::{BurstCounter, BurstPeaks, CpuTotals, Fullness, Levels, Quota, Quotas};
use crate::model::{
    CgroupInfo, Container, DeviceIo, Field, Leak, Level, Millis, Pod, Reading, Sample, Subject,
    Window,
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
    trailing: Trailing,
    pub cpu_time: CpuTime,
    pub growth: Growth,
    pub devices: Vec<DeviceIo>,
    pub throttling: Throttling,
    pub high: Option<HighEpisode>,
    /// As of its latest sample.
    pub quotas: Quotas,
    bursts: BurstCounter,
    levels: Levels,
    fullness: Fullness,
    pod_at_last_sample: Option<CpuCounters>,
    /// Recent time in which its threads neither ran nor were counted as held.
    spare_thread_usec: u64,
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
            growth: Growth::default(),
            devices: Vec::new(),
            throttling: Throttling::default(),
            high: None,
            quotas: Quotas::default(),
            bursts: BurstCounter::default(),
            levels: Levels::default(),
            fullness: Fullness::default(),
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

    pub fn record(&mut self, sample: &Sample, pod: PodState, node_cpus: Option<f64>) -> Step {
        let before = self.history.latest();
        let mut sample = Sample {
            at: sample.at.max(before.at),
            ..sample.clone()
        };
        let (elapsed, before) = (sample.at - before.at, &before.reading);
        let mut step = self.step(before, &sample, pod);
        let now = &mut sample.reading;
        // A replayed sample already has its derived fields.
        let is_replayed = now.get(Field::HeldUsec).is_some();
        if !is_replayed && knows_held_time(now, pod.counters) {
            if now.get(Field::LocalThrottledUsec).is_none() {
                let threads = now.get(Field::PidsCurrent);
                cap_held_time(&mut step, &mut self.spare_thread_usec, threads, elapsed);
            }
            let held = before.get(Field::HeldUsec).unwrap_or(0);
            now.set(Field::HeldUsec, Some(held.saturating_add(step.held_usec)));
        }
        let is_resized =
            self.first_sample_at.is_some() && !step.quotas.is_unchanged_from(&self.quotas);
        if now.get(Field::StalledMs).is_none() && now.get(Field::UsageUsec).is_some() {
            if is_resized {
                self.bursts.close();
            }
            if step.span > 0 {
                // An agent that derived only the time held read the pressure too seldom to time a stall.
                let pressure = now
                    .rise(before, Field::CpuSomeUsec)
                    .filter(|_| !is_replayed);
                self.bursts
                    .add(&step.for_cpu_model(elapsed, pressure, node_cpus));
            }
            self.bursts.sums().write_to(now);
            BurstPeaks::write(self.bursts.throttled_burst(), now);
        }
        if now.get(Field::AtLimitMs).is_none() && self.info.level == Level::Container {
            // A container with CPUs of its own has no quota.
            let pinned = now.get(Field::CpusetCpus).map(|cpus| cpus as f64);
            let limit = (now.cpu_limit_cores()).or(pinned.filter(|&cpus| Some(cpus) < node_cpus));
            if step.span > 0 {
                let (span, used) = (step.span as f64, step.own.usage_usec as f64 / 1000.0);
                self.fullness.add(elapsed as f64 - span, span, used, limit);
            }
            let total = self.fullness.total_ms() as u64;
            now.set(
                Field::AtLimitMs,
                Some(total).filter(|&it| it > 0 || limit >= Some(1.0)),
            );
        }
        if let Some(peak) = self.peak_between(before, now).filter(|_| !is_replayed) {
            now.set(
                Field::WorkingSetPeak,
                now.get(Field::WorkingSetPeak).max(Some(peak)),
            );
            now.set(Field::UnreclaimablePeak, unreclaimable_between(before, now));
        }

        if self.first_sample_at.is_none() {
            self.first_sample_at = Some(sample.at);
            self.cpu_time = CpuTime::starting_at(sample.at);
        }
        let cpu_peak = peak_millicores(before.get(Field::UsageUsec), &sample);
        let now = &sample.reading;
        step.cpu = CpuTotals::between(before, now).unwrap_or_default();
        (step.burst, step.peaks) = (BurstPeaks::throttled(now), BurstPeaks::of(now, cpu_peak));
        step.level_sum = self
            .levels
            .add(elapsed as f64, sample.span as f64, step.cpu.used_ms);
        self.trailing.record(&step, before, now, cpu_peak);
        if is_resized {
            self.trailing.note_resize(step.at, now);
        }
        self.cpu_time
            .record(sample.at, sample.span, step.own.usage_usec);
        if sample.span > 0 {
            self.pod_at_last_sample = pod.counters;
        }
        if matches!(self.info.level, Level::Container | Level::Service) {
            self.growth.record(sample.at, now);
        }
        self.quotas = step.quotas;
        self.history.push(sample);
        step
    }

    /// Frees what only later samples, or windows that do not end at `until`, would need.
    pub fn close(&mut self, until: Millis) {
        self.trailing.close(until);
        self.history.shrink();
        self.growth.close();
    }

    /// The trailing window up to `until`.
    pub fn window(&self, until: Millis) -> Window {
        let first = self.first_sample_at.unwrap_or(until);
        (self.trailing).window(first, until, self.history.latest(), self.current_quotas())
    }

    /// None too if its limit has changed since the forecast was made.
    pub fn leak(&self, at: Millis) -> Option<Leak> {
        let leak = self.growth.forecast()?.as_of(at)?;
        (self.reading().get(Field::MemoryMax) == Some(leak.limit_bytes)).then_some(leak)
    }

    /// Its runtime was told to fill more than the limit has room for, which is no leak.
    pub fn fills_a_heap(&self) -> bool {
        let ceiling = || {
            self.spec()?
                .runtime?
                .ceiling(&self.pod.as_ref()?.given_to(self.spec()?))
        };
        let limit = self.reading().get(Field::MemoryMax);
        ceiling().is_some_and(|it| {
            !it.is_soft && it.setting.is_some() && Some(it.bytes + it.bytes / 2) >= limit
        })
    }

    /// Names can arrive after the latest sample.
    pub fn current_quotas(&self) -> Quotas {
        Quotas {
            is_inherited: self.inherits_pod_quota(),
            ..self.quotas
        }
    }

    fn step(&self, before: &Reading, sample: &Sample, pod: PodState) -> Step {
        let now = &sample.reading;
        let quotas = Quotas {
            own: Quota::of(now),
            pod: pod.quota,
            is_inherited: self.inherits_pod_quota(),
        };
        let own = CpuCounters::rise(CpuCounters::of(now), CpuCounters::of(before));
        let pod = CpuCounters::rise(
            pod.counters,
            self.pod_at_last_sample.filter(|_| sample.span > 0),
        );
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
            quotas,
            pod,
            held_usec: (now.rise(before, Field::HeldUsec))
                .or_else(|| now.rise(before, Field::LocalThrottledUsec))
                .unwrap_or_else(|| estimate_held_usec(own, pod)),
            high_events: events(high).unwrap_or(0),
            memory_stall_usec: now.rise(before, Field::MemorySomeUsec),
            ooms: events(Field::EventsOom).unwrap_or(0),
            local_ooms: events(Field::LocalEventsOom),
            refused_forks: events(Field::PidsEventsMax).unwrap_or(0),
            kills: events(Field::EventsOomKill).unwrap_or(0),
            group_kills: events(Field::EventsOomGroupKill).unwrap_or(0),
            ..Step::default()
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

/// `memory.peak` less the larger cache of the two samples. Cache changes sides in bulk, so each sample's is taken whole.
fn unreclaimable_between(before: &Reading, now: &Reading) -> Option<u64> {
    let cache = |reading: &Reading| {
        Some((reading.reclaimable_bytes()?).saturating_add(reading.get(Field::InactiveFile)?))
    };
    Some((now.get(Field::MemoryPeak)?).saturating_sub(cache(before).max(cache(now))?))
}
