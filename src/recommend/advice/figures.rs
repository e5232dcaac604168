//! The figures of a row, for CPU and for memory.

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct CpuAdvice {
    /// `None` is a refusal.
    pub request_cores: Option<f64>,
    /// `None` beside a request means no limit.
    pub limit_cores: Option<f64>,
    pub capped: bool,
    pub current_request_cores: Option<f64>,
    pub current_limit_cores: Option<f64>,
    pub vpa_request_cores: Option<f64>,
    pub krr_request_cores: Option<f64>,
    /// Over all replicas; negative when more is needed.
    pub freed_cores: Option<f64>,
    /// Of one pod.
    pub usage_mean_cores: Option<f64>,
    pub usage_p95_cores: Option<f64>,
    pub demand_p95_cores: Option<f64>,
    pub startup_cores: Option<f64>,
    pub throttle_ratio: Option<f64>,
    /// The floor that set the request, if one did.
    pub floor_cores: Option<f64>,
    pub what_if: Vec<WhatIf>,
    pub reasons: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct WhatIf {
    pub limit_cores: f64,
    /// The share of active 100 ms intervals that used more.
    pub throttle_ratio: f64,
    /// Today's limit kept use from going above this one, so the true share may be higher.
    pub at_least: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct MemoryAdvice {
    /// `None` is a refusal.
    pub request_bytes: Option<u64>,
    /// `None` beside a request means that it has no limit, and gets none.
    pub limit_bytes: Option<u64>,
    pub capped: bool,
    pub current_request_bytes: Option<u64>,
    pub current_limit_bytes: Option<u64>,
    pub vpa_request_bytes: Option<u64>,
    pub krr_request_bytes: Option<u64>,
    /// Over all replicas; negative when more is needed.
    pub freed_bytes: Option<i64>,
    /// Of one pod.
    pub mean_bytes: Option<u64>,
    pub swap_bytes: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub startup_peak_bytes: Option<u64>,
    pub running_peak_bytes: Option<u64>,
    pub cache_bytes: Option<u64>,
    pub active_cache_bytes: Option<u64>,
    pub oom_kills: u64,
    /// The heap's ceiling that goes with this advice, if the advice sets one.
    pub heap_bytes: Option<u64>,
    pub current_heap_bytes: Option<u64>,
    pub live_heap_bytes: Option<u64>,
    /// The floor that set the size, if one did.
    pub floor_bytes: Option<u64>,
    pub reasons: Vec<String>,
}
