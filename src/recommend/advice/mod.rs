//! From a container's history to its advice. Pure. These types are the JSON output.

mod cpu;
mod cpu_limit;
mod memory;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use cpu::CpuAdvice;
pub use memory::MemoryAdvice;

use super::history::{History, Settings};
use super::series::Source;
use super::window::DAY;
use super::workload::Workload;
use crate::analysis::sizing::MIB;
use crate::model::quantity::Quantity;
use crate::model::text;

/// With less than this, a busy day of the week may be missing.
const FULL_HISTORY: i64 = 6 * DAY + DAY / 2;
const FEWEST_JOB_RUNS: usize = 3;

/// The user's choices. Shares are from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub min_history_seconds: i64,
    pub min_cores: f64,
    pub min_bytes: f64,
    pub memory_headroom: f64,
    pub wants_cpu_limit: bool,
    pub throttle_target: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Advised,
    /// Advised, from under a week of data.
    ShortHistory,
    /// Advised, from data with holes left by failed queries. Nothing is cut.
    Partial,
    /// Too little history for a number.
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WarningKind {
    QosClass,
    Autoscaler,
    LimitRange,
    Quota,
    Invalid,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub kind: WarningKind,
    pub message: String,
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
    pub cpu: CpuAdvice,
    pub memory: MemoryAdvice,
    pub warnings: Vec<Warning>,
    pub hints: Vec<String>,
    #[serde(skip)]
    pub placement: Placement,
    #[serde(skip)]
    pub requests_are_known: bool,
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
}

pub fn advise(subject: &Subject, history: &History, rules: &Rules) -> Advice {
    let is_recurring = subject.workload.is_batch() && history.pods >= FEWEST_JOB_RUNS;
    let history_seconds = if is_recurring {
        history.span_seconds
    } else {
        history.observed_seconds
    };
    let refusal = (history_seconds < rules.min_history_seconds.max(1)).then(|| {
        let [has, needs] =
            [history_seconds, rules.min_history_seconds].map(|time| text::seconds(time as f64));
        format!("No advice: {has} of history, and {needs} is needed (--min-history).")
    });
    let mut cpu = cpu::advise(
        history,
        rules,
        subject.containers_in_pod,
        refusal.as_deref(),
    );
    let mut memory = memory::advise(
        history,
        rules,
        subject.containers_in_pod,
        refusal.as_deref(),
    );
    let status = match (cpu.request_cores, memory.request_bytes) {
        (None, None) => Status::Refused,
        _ if history.is_partial => Status::Partial,
        _ if history_seconds < FULL_HISTORY => Status::ShortHistory,
        _ => Status::Advised,
    };
    let replicas = if history.is_running {
        history.replicas
    } else {
        0
    };
    let freed = |now: Option<f64>, advised: Option<f64>| {
        Some(
            (now.or(history.requests_are_known.then_some(0.0))? - advised?) * replicas as f64 + 0.0,
        )
    };
    let freed_cores = freed(cpu.current_request_cores, cpu.request_cores);
    cpu.freed_cores = freed_cores.map(|cores| (cores * 1000.0).round() / 1000.0);
    let freed_bytes = freed(
        history.current.memory_request,
        memory.request_bytes.map(|bytes| bytes as f64),
    );
    memory.freed_bytes = freed_bytes.map(|bytes| bytes as i64);
    Advice {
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
        hints: hints(&cpu, &memory),
        cpu,
        memory,
        warnings: Vec::new(),
        placement: subject.placement,
        requests_are_known: history.requests_are_known,
    }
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
        let mut settings = self.current();
        if self.cpu.request_cores.is_some() {
            (settings.cpu_request, settings.cpu_limit) =
                (self.cpu.request_cores, self.cpu.limit_cores);
        }
        if let Some(bytes) = self.memory.request_bytes {
            (settings.memory_request, settings.memory_limit) =
                (Some(bytes as f64), Some(bytes as f64));
        }
        settings
    }
}

/// Runtimes size themselves from these, and the metrics do not say which runtime it is.
fn hints(cpu: &CpuAdvice, memory: &MemoryAdvice) -> Vec<String> {
    let mut hints = Vec::new();
    if let Some(limit) = memory
        .limit_bytes
        .filter(|&limit| Some(limit) != memory.current_limit_bytes)
    {
        let soft_limit = (limit as f64 * 0.9 / MIB).floor();
        hints.push(format!(
            "Go: GOMEMLIMIT={soft_limit}MiB, so that the collector acts before the limit does."
        ));
        let (percentage, heap) = (75.0, text::bytes(limit as f64 * 0.75));
        hints.push(format!(
            "JVM: -XX:MaxRAMPercentage={percentage} gives a {heap} heap; lower any -Xmx above it."
        ));
    }
    if let Some(limit) = cpu
        .limit_cores
        .filter(|&limit| Some(limit) != cpu.current_limit_cores)
    {
        hints.push(format!(
            "Go: GOMAXPROCS={}, so that its threads do not outrun the quota.",
            limit.ceil()
        ));
    }
    hints
}

pub fn cpu_quantity(cores: f64) -> Quantity {
    Quantity::from_milli((cores * 1000.0).round() as i64)
}

/// `4G` stays `4G`, and `128Mi` stays `128Mi`.
pub fn memory_quantity(bytes: f64) -> Quantity {
    let bytes = bytes as i64;
    if bytes % (1 << 20) != 0 && bytes % 1000 == 0 {
        Quantity::from_count(bytes)
    } else {
        Quantity::from_bytes(bytes)
    }
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        ..0.05 => "<0.1%".into(),
        value => format!("{}%", (value * 10.0).round() / 10.0),
    }
}

/// Keeps noise from the last digits of a rate out of the output.
fn rounded(value: f64) -> f64 {
    (value * 10_000.0).round() / 10_000.0
}
