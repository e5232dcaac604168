//! The CPU request.

use serde::Serialize;

use super::cpu_limit::{self, WhatIf};
use super::{Rules, percent, rounded};
use crate::analysis::sizing::{self, CPU_MARGIN, Distribution, krr, vpa};
use crate::model::text::cores;
use crate::recommend::history::{CpuSample, History};

/// Use is capped when this share of periods is throttled on average,
const CAPPED_ON_AVERAGE: f64 = 0.05;
/// or when this share of steps is throttled as badly as the usual alert requires.
const CAPPED_STEPS: f64 = 0.01;
const BADLY_THROTTLED: f64 = 0.25;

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
    pub usage_p95_cores: Option<f64>,
    pub demand_p95_cores: Option<f64>,
    pub startup_cores: Option<f64>,
    pub throttle_ratio: Option<f64>,
    /// The floor that set the request, if one did.
    pub floor_cores: Option<f64>,
    pub what_if: Vec<WhatIf>,
    pub reasons: Vec<String>,
}

pub fn advise(
    history: &History,
    rules: &Rules,
    containers: usize,
    refusal: Option<&str>,
) -> CpuAdvice {
    let all = &history.cpu.samples;
    let (mut starting, mut running): (Vec<&CpuSample>, Vec<_>) =
        all.iter().partition(|sample| sample.is_starting);
    if starting.len() >= running.len() {
        // A container that does little but start needs what starting takes.
        running.append(&mut starting);
    }
    let mean = |value: fn(&CpuSample) -> f64| {
        (!running.is_empty())
            .then(|| running.iter().map(|sample| value(sample)).sum::<f64>() / running.len() as f64)
    };
    let throttle_ratio = mean(|sample| sample.throttled);
    let bad_steps = mean(|sample| f64::from(sample.throttled >= BADLY_THROTTLED));
    let mut advice = CpuAdvice {
        capped: throttle_ratio >= Some(CAPPED_ON_AVERAGE) || bad_steps >= Some(CAPPED_STEPS),
        current_request_cores: history.current.cpu_request,
        current_limit_cores: history.current.cpu_limit,
        startup_cores: starting
            .iter()
            .map(|sample| rounded(sample.demand))
            .reduce(f64::max),
        throttle_ratio: throttle_ratio.map(rounded),
        ..CpuAdvice::default()
    };
    let usage = Distribution::new(running.iter().map(|sample| sample.usage));
    let demand = Distribution::new(running.iter().map(|sample| sample.demand));
    let (None, Some(usage), Some(demand)) = (refusal, usage, demand) else {
        advice.reasons.push(
            refusal
                .unwrap_or("No advice: there are no CPU series.")
                .into(),
        );
        return advice;
    };
    advice.usage_p95_cores = Some(rounded(usage.quantile(0.95)));
    advice.demand_p95_cores = Some(rounded(demand.quantile(0.95)));
    advice.vpa_request_cores = vpa::cpu(
        all.iter().map(|sample| (sample.at, sample.usage)).collect(),
        containers,
    );
    let of_pod =
        |samples: &[CpuSample]| Distribution::new(samples.iter().map(|sample| sample.usage));
    advice.krr_request_cores = krr::cpu(all.chunk_by(|a, b| a.pod == b.pod).filter_map(of_pod));
    if advice.capped {
        advice.reasons.push(capped_reason(
            &running,
            &usage,
            throttle_ratio.unwrap_or(0.0),
        ));
    }
    let request = request(&mut advice, &demand, history, rules);
    advice.request_cores = Some(request);
    if let Some(startup) = advice.startup_cores.filter(|&startup| startup > request) {
        advice.reasons.push(format!(
            "Start-up took up to {}, and is left out of the request.",
            cores(startup)
        ));
    }
    cpu_limit::advise(&mut advice, request, history, rules);
    advice
}

fn capped_reason(running: &[&CpuSample], usage: &Distribution, throttle_ratio: f64) -> String {
    let bad = || {
        running
            .iter()
            .filter(|sample| sample.throttled >= CAPPED_ON_AVERAGE)
    };
    let estimate = if 2 * bad().filter(|sample| sample.is_guess).count() > bad().count() {
        "The time held was not recorded, so demand is a guess: use, doubled where every period is throttled."
    } else {
        "Demand is use plus the time that it was kept waiting."
    };
    format!(
        "Capped: throttled for {} of the time that it had work, so its use (p95 {}) understates its need. {estimate}",
        percent(throttle_ratio),
        cores(usage.quantile(0.95)),
    )
}

fn request(advice: &mut CpuAdvice, demand: &Distribution, history: &History, rules: &Rules) -> f64 {
    let mut request = sizing::cpu_request(demand);
    advice.reasons.push(format!(
        "{} is the larger of p95 {} ({}) and p90 ({}) plus {}.",
        cores(request),
        if advice.capped { "demand" } else { "use" },
        cores(demand.quantile(0.95)),
        cores(demand.quantile(0.90)),
        percent(CPU_MARGIN),
    ));
    if request < rules.min_cores {
        request = rules.min_cores;
        advice.floor_cores = Some(request);
        advice.reasons.push(format!(
            "Raised to the floor of {} (--min-cpu).",
            cores(request)
        ));
    }
    let keep = history
        .current
        .cpu_request
        .filter(|&current| current > request);
    if let Some(current) = keep.filter(|_| advice.capped || history.is_partial) {
        request = current;
        let cause = if advice.capped { "capped" } else { "partial" };
        advice.reasons.push(format!(
            "Kept at today's {}: {cause} data never justifies a cut.",
            cores(current)
        ));
    }
    request
}
