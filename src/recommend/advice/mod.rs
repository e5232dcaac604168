//! From a container's history to its advice. Pure. These types are the JSON output.

mod change;
mod cpu;
mod cpu_limit;
mod cpu_patterns;
mod figures;
mod heap;
mod limiter;
mod memory;
mod memory_limit;
mod program;
mod release;
#[cfg(test)]
mod tests;
mod warning;

use serde::Serialize;

pub use figures::{CpuAdvice, MemoryAdvice};
pub use program::runtime_of;
pub use warning::{Warning, WarningKind};

use super::chart::Chart;
use super::history::History;
use super::series::Source;
use super::settings::{Pair, Resource, Settings};
use super::window::DAY;
use super::workload::Workload;
use crate::analysis::sizing::MIB;
use crate::model::runtime::{Declaration, Identity, Name, Runtime};
use crate::model::{Variable, text};

/// With less than this, a busy day of the week may be missing.
const FULL_HISTORY: i64 = 6 * DAY + DAY / 2;
const FEWEST_JOB_RUNS: usize = 3;
/// A container is idle if it never used this many cores, or, being Guaranteed, this share of them.
const IDLE_CORES: f64 = 0.01;
const IDLE_SHARE: f64 = 0.02;
/// A small helper is meant to be idle. One with this limit, or half of it in use, waits for work.
const STANDBY_BYTES: f64 = 256.0 * MIB;
/// A change is worth a rollout if it is more than this share, and at least this many cores or bytes.
const WORTHWHILE: f64 = 0.1;
const LEAST_CORES: f64 = 0.01;
const LEAST_BYTES: f64 = 16.0 * MIB;

/// The user's choices. Shares are from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub min_history_seconds: i64,
    pub min_cores: f64,
    pub min_bytes: f64,
    pub memory_headroom: f64,
    pub wants_cpu_limit: bool,
    pub throttle_target: f64,
    pub keeps_qos: bool,
    /// The most that one step may take off a request or a limit.
    pub max_cut: f64,
    /// The runtime of containers whose own is unknown.
    pub runtime: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Advised,
    /// Advised, from under a week of data.
    ShortHistory,
    /// Advised, from data with holes left by failed queries. Nothing is cut.
    Partial,
    /// Too little history for a number, or series that cannot be believed.
    Refused,
}

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub namespace: String,
    pub workload: String,
    pub workload_type: String,
    /// The workload was taken from the pods' names.
    pub workload_guessed: bool,
    pub container: String,
    pub status: Status,
    /// At the end of the window; 0 if it no longer ran.
    pub replicas: u64,
    pub pods_seen: usize,
    pub history_seconds: i64,
    pub sources: Vec<Source>,
    pub runtime: Option<Identity>,
    pub cpu: CpuAdvice,
    pub memory: MemoryAdvice,
    /// The variables to set with the memory limit.
    pub set_env: Vec<Variable>,
    pub warnings: Vec<Warning>,
    pub hints: Vec<String>,
    /// Why no patch has this advice, as a clause.
    pub left_out: Option<String>,
    /// The value of the label that totals are grouped by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The number of pods that totals count: for a Job, the mean over the window.
    #[serde(skip)]
    pub counted_replicas: f64,
    #[serde(skip)]
    pub chart: Option<Chart>,
    #[serde(skip)]
    pub placement: Placement,
    #[serde(skip)]
    pub requests_are_known: bool,
    /// Today's values of those in `set_env` that the template has.
    #[serde(skip)]
    pub replaced_env: Vec<Variable>,
    /// A limit that a policy holds under this would not have room for the advised heap.
    #[serde(skip)]
    pub least_memory_limit: f64,
}

/// Where the container is in its workload's pod template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Regular,
    Init,
    /// No source tells a sidecar from a regular container.
    PresumedRegular,
    /// It is injected by a webhook, was removed, or the workload is gone.
    Absent,
}

/// A container, and what is known of it besides its history.
pub struct Subject<'a> {
    pub workload: &'a Workload,
    pub container: &'a str,
    pub is_guessed: bool,
    pub placement: Placement,
    pub containers_in_pod: usize,
    pub runtime: Option<Runtime>,
    pub declaration: Option<&'a Declaration>,
}

pub fn advise(subject: &Subject, history: &History, rules: &Rules) -> Advice {
    let is_batch = subject.workload.is_batch();
    let history_seconds = match history.pods {
        // Each run stands for the time until the next.
        runs @ FEWEST_JOB_RUNS.. if is_batch => {
            let whole = history.span_seconds + history.span_seconds / (runs as i64 - 1);
            whole.min(history.window_seconds)
        }
        _ => history.observed_seconds,
    };
    let too_short = (history_seconds < rules.min_history_seconds.max(1)).then(|| {
        let [has, needs] =
            [history_seconds, rules.min_history_seconds].map(|time| text::seconds(time as f64));
        format!("{has} of history, and {needs} is needed (--min-history)")
    });
    let refusal = history.doubt.clone().or(too_short);
    let refusal = refusal.map(|cause| format!("No advice: {cause}."));
    let mut warnings = Vec::new();
    if let Some(refusal) = refusal.as_ref().filter(|_| history.doubt.is_some()) {
        warnings.push(WarningKind::Series.says(refusal));
    }
    let cpu = cpu::advise(subject, history, rules, refusal.as_deref(), &mut warnings);
    let memory = memory::advise(subject, history, rules, refusal.as_deref(), &mut warnings);
    let status = match (cpu.request_cores, memory.request_bytes) {
        (None, None) => Status::Refused,
        _ if history.is_partial => Status::Partial,
        _ if history_seconds < FULL_HISTORY => Status::ShortHistory,
        _ => Status::Advised,
    };
    let replicas = history.replicas * u64::from(history.is_running);
    let mut advice = Advice {
        namespace: subject.workload.namespace.clone(),
        workload: subject.workload.name.clone(),
        workload_type: subject.workload.kind.clone(),
        workload_guessed: subject.is_guessed,
        container: subject.container.into(),
        status,
        replicas,
        pods_seen: history.pods,
        history_seconds,
        sources: history.sources.iter().copied().collect(),
        runtime: subject.runtime.as_ref().map(Runtime::identity),
        hints: Vec::from_iter(program::hint(subject, history, &cpu)),
        least_memory_limit: memory.limit_bytes.unwrap_or(0) as f64,
        cpu,
        memory,
        set_env: Vec::new(),
        replaced_env: Vec::new(),
        warnings,
        left_out: None,
        group: None,
        counted_replicas: if !history.is_in_newest_pods {
            0.0
        } else if is_batch {
            history.mean_replicas
        } else {
            replicas as f64
        },
        chart: None,
        placement: subject.placement,
        requests_are_known: history.requests_are_known,
    };
    program::keep_inputs(&mut advice, subject);
    if history.has_pod_level_resources {
        let message = "Its pod has pod-level resources (spec.resources), which its containers \
            share. The advice is this container's need: add them up, and change the pod's.";
        advice.warnings.push(WarningKind::PodLevel.says(message));
    }
    if status != Status::Refused && is_idle(history) {
        advice.keep_limits();
        let message = "It was idle throughout, so no limit is cut: nothing shows what work takes.";
        advice.warnings.push(WarningKind::Idle.says(message));
    }
    advice
}

fn is_idle(history: &History) -> bool {
    let today = history.current;
    let reserved = today.cpu_request.filter(|_| today.is_guaranteed());
    let most = IDLE_CORES.max(reserved.unwrap_or(0.0) * IDLE_SHARE);
    let is_large = today.memory_limit >= Some(STANDBY_BYTES)
        || history.memory.all.working_set >= Some(STANDBY_BYTES / 2.0);
    let running = || history.cpu.samples.iter().filter(|it| !it.is_starting);
    is_large && running().next().is_some() && running().all(|sample| sample.demand < most)
}

impl Advice {
    pub fn current(&self) -> Settings {
        Settings {
            cpu_request: self.cpu.current_request_cores,
            cpu_limit: self.cpu.current_limit_cores,
            memory_request: self.memory.current_request_bytes.map(|bytes| bytes as f64),
            memory_limit: self.memory.current_limit_bytes.map(|bytes| bytes as f64),
        }
    }

    /// The settings once the advice is followed. A resource without advice keeps its own.
    pub fn advised(&self) -> Settings {
        self.current_with(Resource::BOTH.map(|resource| self.has_advice(resource)))
    }

    /// The settings once the changes that are worth a rollout are made.
    pub fn worthwhile(&self) -> Settings {
        self.current_with(Resource::BOTH.map(|resource| self.is_worthwhile(resource)))
    }

    /// The settings once the patches are applied.
    pub fn patched(&self) -> Settings {
        self.current_with(Resource::BOTH.map(|resource| self.is_patched(resource)))
    }

    fn current_with(&self, [cpu, memory]: [bool; 2]) -> Settings {
        let mut settings = self.current();
        if cpu {
            settings.cpu_request = self.cpu.request_cores;
            settings.cpu_limit = self.cpu.limit_cores;
        }
        if memory {
            settings.memory_request = self.memory.request_bytes.map(|bytes| bytes as f64);
            settings.memory_limit = self.memory.limit_bytes.map(|bytes| bytes as f64);
        }
        settings
    }

    pub fn has_advice(&self, resource: Resource) -> bool {
        match resource {
            Resource::Cpu => self.cpu.request_cores.is_some(),
            Resource::Memory => self.memory.request_bytes.is_some(),
        }
    }

    pub fn is_capped(&self, resource: Resource) -> bool {
        match resource {
            Resource::Cpu => self.cpu.capped,
            Resource::Memory => self.memory.capped,
        }
    }

    /// Whether the advice for `resource` is worth a rollout.
    pub fn is_worthwhile(&self, resource: Resource) -> bool {
        let (today, advised) = (self.current().of(resource), self.advised().of(resource));
        let least = resource.pick(LEAST_CORES, LEAST_BYTES);
        let differs = |today: Option<f64>, advised: Option<f64>| match today.zip(advised) {
            Some((today, advised)) => (today - advised).abs() > (WORTHWHILE * today).max(least),
            None => today.is_none() && advised.is_some(),
        };
        let is_relief = self.is_capped(resource)
            && today.limit.is_some()
            && advised.limit.is_none_or(|limit| Some(limit) > today.limit);
        let is_relief = is_relief || (resource == Resource::Memory && self.raises_heap());
        is_relief || differs(today.request, advised.request) || differs(today.limit, advised.limit)
    }

    pub fn has_worthwhile_change(&self) -> bool {
        Resource::BOTH.into_iter().any(|it| self.is_worthwhile(it))
    }

    fn raises_heap(&self) -> bool {
        let heaps = self.memory.heap_bytes.zip(self.memory.current_heap_bytes);
        heaps.is_some_and(|(advised, today)| advised as f64 > today as f64 * (1.0 + WORTHWHILE))
    }

    pub fn is_patched(&self, resource: Resource) -> bool {
        self.left_out.is_none() && self.is_worthwhile(resource)
    }

    pub fn has_patch(&self) -> bool {
        Resource::BOTH.into_iter().any(|it| self.is_patched(it))
    }

    /// Changes the advice for a resource that has some, and says why if that makes a difference.
    /// A limit follows a request that passes it.
    pub fn adjust(&mut self, resource: Resource, to: Pair, why: &str) {
        let limit = to.limit.map(|limit| limit.max(to.request.unwrap_or(0.0)));
        let to = Pair { limit, ..to };
        if !self.has_advice(resource) || to == self.advised().of(resource) {
            return;
        }
        let whole = |bytes: Option<f64>| bytes.map(|bytes| bytes.round() as u64);
        let reasons = match resource {
            Resource::Cpu => {
                (self.cpu.request_cores, self.cpu.limit_cores) = (to.request, to.limit);
                &mut self.cpu.reasons
            }
            Resource::Memory => {
                self.memory.request_bytes = whole(to.request);
                self.memory.limit_bytes = whole(to.limit);
                &mut self.memory.reasons
            }
        };
        let show = |amount: Option<f64>| amount.map_or("none".into(), |it| resource.show(it));
        let (request, limit) = (show(to.request), show(to.limit));
        reasons.push(format!(
            "Changed to request {request}, limit {limit}: {why}."
        ));
    }

    /// Takes back any cut of a limit.
    pub fn keep_limits(&mut self) {
        if self.memory.heap_bytes < self.memory.current_heap_bytes
            || self.memory.current_heap_bytes.is_none()
        {
            self.keep_heap();
        }
        for resource in Resource::BOTH {
            let (today, advised) = (self.current().of(resource), self.advised().of(resource));
            let limit = today.limit.zip(advised.limit).map(|(a, b)| a.max(b));
            // A policy that forces a CPU limit leaves no choice but today's request.
            let forced = advised.limit.filter(|_| resource == Resource::Cpu);
            let limit = limit.or(forced.map(|it| it.max(today.request.unwrap_or(0.0))));
            self.adjust(
                resource,
                Pair { limit, ..advised },
                "its limits are not cut",
            );
        }
    }

    /// The request was for a smaller heap, so it goes back to covering the peak.
    fn keep_heap(&mut self) {
        if self.memory.heap_bytes.take().is_some() {
            let covering = self
                .memory
                .peak_bytes
                .min(self.memory.current_request_bytes);
            self.memory.request_bytes = self.memory.request_bytes.max(covering);
        }
    }

    /// Works out what follows from the final numbers.
    pub fn conclude(&mut self) {
        let is_on_pod = self.warns_of(WarningKind::PodLevel);
        let [cores, bytes] = Resource::BOTH.map(|resource| {
            let today = self.current().of(resource).request;
            let today = today.or(self.requests_are_known.then_some(0.0))?;
            let advised = self.advised().of(resource).request;
            let advised = advised.filter(|_| self.has_advice(resource) && !is_on_pod)?;
            Some((today - advised) * self.replicas as f64 + 0.0)
        });
        self.cpu.freed_cores = cores.map(|cores| (cores * 1000.0).round() / 1000.0 + 0.0);
        self.memory.freed_bytes = bytes.map(|bytes| bytes as i64);
        if self.status == Status::Refused {
            self.left_out = Some("it has no advice".into());
        } else if !self.has_worthwhile_change() {
            self.left_out = Some("no change is worth a rollout".into());
        }
    }

    pub fn warns_of(&self, kind: WarningKind) -> bool {
        self.warnings.iter().any(|warning| warning.kind == kind)
    }
}

/// Keeps noise from the last digits of a rate out of the output.
fn rounded(value: f64) -> f64 {
    (value * 10_000.0).round() / 10_000.0
}
