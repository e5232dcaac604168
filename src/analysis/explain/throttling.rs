//! The finding for a container that a CPU quota holds back.

use super::finding::{Finding, Raise, SetOn, Severity, Verdict};
use super::summary::ContainerSummary;
use crate::analysis::sizing;
use crate::model::cpu::{CpuEstimate, Harm};
use crate::model::text::{cpu_amount, percent, seconds};
use crate::model::{Pod, Slowdown, SlowdownCause};

/// A request that covers this share of the advised one is left alone.
const REQUEST_IN_REACH: f64 = 0.8;

pub fn throttled(pod: Option<&Pod>, facts: &ContainerSummary, slowdown: &Slowdown) -> Finding {
    let is_pods = slowdown.cause == SlowdownCause::PodQuota;
    let whose = if is_pods { "the pod's" } else { "its" };
    let on = if is_pods {
        SetOn::Pod
    } else {
        SetOn::Container
    };
    let limit = slowdown
        .limit_cores
        .map(|limit| format!(" of {}", cpu_amount(limit)));
    let named = format!("{whose} CPU limit{}", limit.unwrap_or_default());
    let Some((cpu, demand)) = slowdown.cpu.zip(slowdown.demand_cores) else {
        let summary = format!("{} is held back by {named}.", facts.name);
        return Finding::problem(Verdict::Throttled, summary)
            .raise(Raise::CpuLimit, None)
            .on(on);
    };
    let severity = match cpu.quota_harm {
        Harm::Serious => Severity::Problem,
        Harm::Slight | Harm::None => Severity::Notice,
    };
    let finding = Finding::new(Verdict::Throttled, severity, summary(facts, &named, &cpu));
    let limit = sizing::round_cores_up(cpu.burst_limit_cores);
    let own_limit = slowdown.limit_cores.filter(|_| !is_pods);
    let request = sizing::request_for_demand(demand, &cpu, own_limit).min(limit);
    // Without a pod-level limit, the pod's quota is the sum of its containers' limits.
    let is_sum = is_pods && pod.is_some_and(|pod| pod.pod_level_limits.cpu_cores.is_none());
    let (on, limit) = match facts.cpu.limit_cores.zip(slowdown.limit_cores) {
        Some((own, all)) if is_sum => (SetOn::Container, sizing::round_cores_up(own + limit - all)),
        _ => (on, limit),
    };
    // Where the limit is a slice's further up, it is not known.
    let limit = slowdown.limit_cores.map(|_| limit);
    let is_a_step = cpu.saturated && limit.is_some_and(|limit| limit < cpu.burst_cpus);
    let finding = finding
        .because(bursts(&cpu))
        .because(prediction(slowdown))
        .raise(
            if is_a_step {
                Raise::CpuLimitByAStep
            } else {
                Raise::CpuLimit
            },
            limit,
        )
        .on(on);
    match facts.cpu.request_cores.unwrap_or(0.0) < REQUEST_IN_REACH * request {
        true => finding.raise(Raise::CpuRequestForRoom, request),
        false => finding,
    }
}

fn summary(facts: &ContainerSummary, limit: &str, cpu: &CpuEstimate) -> String {
    let (name, used) = (&facts.name, cpu_amount(cpu.demand_low_cores));
    let stalled = percent(cpu.quota_stalled_share);
    if cpu.saturated {
        return format!(
            "{name} is held back by {limit} for {stalled} of the time, and its backlog never \
             clears. It wants between {used} and {}.",
            cpu_amount(cpu.demand_high_cores)
        );
    }
    let delayed = match cpu.delayed_share {
        0.9.. => "nearly all".to_owned(),
        share => format!("about {}", percent(share)),
    };
    let little = if cpu.quota_harm == Harm::Serious {
        ""
    } else {
        " a little"
    };
    format!(
        "{name} runs into {limit}{little} in bursts, though it averages {used}. That delays \
         {} of its work, by up to {}.",
        delayed,
        seconds(cpu.worst_stall_seconds),
    )
}

fn bursts(cpu: &CpuEstimate) -> String {
    let cpus = match cpu.burst_cpus {
        ..1.5 => "one CPU".to_owned(),
        cpus => format!("{cpus:.0} CPUs"),
    };
    match cpu.burst_seconds {
        Some(burst) => format!(
            "Its work comes in bursts of about {} of CPU time, on up to {cpus} at once.",
            seconds(burst)
        ),
        None => format!("It has work waiting on {cpus}. The kernel does not show how much."),
    }
}

fn prediction(slowdown: &Slowdown) -> Option<String> {
    let describe = |row: &crate::model::WhatIf| {
        format!(
            "{} at {}",
            percent(row.delayed_share),
            cpu_amount(row.limit_cores)
        )
    };
    let rows: Vec<String> = slowdown.what_if.iter().map(describe).collect();
    (!rows.is_empty()).then(|| format!("Other limits would delay about {}.", rows.join(", ")))
}
