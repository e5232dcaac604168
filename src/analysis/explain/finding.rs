//! One thing that is, or was, the matter with a pod.

use std::sync::Arc;

use serde::Serialize;

/// In the order in which they are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Evicted,
    OomKilled,
    /// Exit 137 with no OOM kill behind it.
    Killed,
    Crashed,
    NotRunning,
    MemoryHigh,
    MemoryReclaim,
    Throttled,
    MemorySpikes,
    Contention,
    Io,
    NearMemoryLimit,
    /// There are no samples to judge by.
    Unknown,
    Completed,
    Healthy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Problem,
    /// Worth knowing, but doing no harm now.
    Notice,
    Ok,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    pub severity: Severity,
    pub container: Option<Arc<str>>,
    pub summary: String,
    pub evidence: Vec<String>,
    pub advice: Vec<String>,
    /// The advice as numbers.
    pub set: Settings,
}

/// Requests and limits to set. Only those that are advised are present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_request_cores: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_limit_cores: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_request_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_limit_bytes: Option<u64>,
}

impl Verdict {
    pub fn label(self) -> &'static str {
        match self {
            Self::Evicted => "Evicted",
            Self::OomKilled => "OOM-killed",
            Self::Killed => "Killed, not by OOM",
            Self::Crashed => "Crashed",
            Self::NotRunning => "Not running",
            Self::MemoryHigh => "Held at memory.high",
            Self::MemoryReclaim => "Slowed by memory reclaim",
            Self::Throttled => "CPU-throttled",
            Self::Contention => "Waiting for CPU",
            Self::Io => "Waiting for I/O",
            Self::NearMemoryLimit => "Near its memory limit",
            Self::MemorySpikes => "Memory spikes",
            Self::Unknown => "Unknown",
            Self::Completed => "Completed",
            Self::Healthy => "Healthy",
        }
    }
}

impl Finding {
    pub fn new(verdict: Verdict, severity: Severity, summary: impl Into<String>) -> Self {
        Self {
            verdict,
            severity,
            container: None,
            summary: summary.into(),
            evidence: Vec::new(),
            advice: Vec::new(),
            set: Settings::default(),
        }
    }

    pub fn problem(verdict: Verdict, summary: impl Into<String>) -> Self {
        Self::new(verdict, Severity::Problem, summary)
    }

    /// Takes a `String`, or an `Option` of one.
    pub fn because(mut self, evidence: impl Into<Option<String>>) -> Self {
        self.evidence.extend(evidence.into());
        self
    }

    pub fn advise(mut self, advice: impl Into<Option<String>>) -> Self {
        self.advice.extend(advice.into());
        self
    }
}

/// A memory quantity to paste into a manifest: `bytes` and a margin, in steps of 16Mi.
pub fn memory_quantity(bytes: u64, margin: f64) -> String {
    format!(
        "{}Mi",
        (bytes as f64 * margin / f64::from(16 << 20))
            .ceil()
            .max(1.0)
            * 16.0
    )
}
