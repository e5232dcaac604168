//! The finding for a container that a CPU quota holds back.

use super::finding::{Finding, Severity, Verdict};
use super::summary::ContainerSummary;
use crate::analysis::sizing;
use crate::model::cpu::{CpuEstimate, Harm};
use crate::model::text::{cores, percent, seconds};
use crate::model::{Pod, Slowdown, SlowdownCause};

/// Bursts this many times as wide as the limit use it up in the first part of each period.
const TOO_PARALLEL: f64 = 4.0;
/// A request that covers this share of the advised one is left alone.
const REQUEST_IN_REACH: f64 = 0.8;

pub fn throttled(pod: Option<&Pod>, facts: &ContainerSummary, slowdown: &Slowdown) -> Finding {
    let is_pods = slowdown.cause == SlowdownCause::PodQuota;
    let whose = if is_pods { "the pod's" } else { "its" };
    let limit = slowdown
        .limit_cores
        .map(|limit| format!(" of {}", cores(limit)));
    let named = format!("{whose} CPU limit{}", limit.unwrap_or_default());
    let Some((cpu, demand)) = slowdown.cpu.zip(slowdown.demand_cores) else {
        let advice = format!("Raise or remove {whose} CPU limit. A newer agent says by how much.");
        let summary = format!("{} is held back by {named}.", facts.name);
        return Finding::problem(Verdict::Throttled, summary).advise(advice);
    };
    let severity = match cpu.quota_harm {
        Harm::Serious => Severity::Problem,
        Harm::Slight | Harm::None => Severity::Notice,
    };
    let mut finding = Finding::new(Verdict::Throttled, severity, summary(facts, &named, &cpu));
    let limit = sizing::round_cores_up(cpu.burst_limit_cores);
    let own_limit = slowdown.limit_cores.filter(|_| !is_pods);
    let request = sizing::request_for_demand(demand, &cpu, own_limit).min(limit);
    // Without a pod-level limit, the pod's quota is the sum of its containers' limits.
    let is_sum = is_pods && pod.is_some_and(|pod| pod.pod_level_limits.cpu_cores.is_none());
    let (whose, limit) = match facts.cpu.limit_cores.zip(slowdown.limit_cores) {
        Some((own, all)) if is_sum => ("its", sizing::round_cores_up(own + limit - all)),
        _ => (whose, limit),
    };
    // Where the limit is a slice's further up, it is not known.
    finding.set.cpu_limit_cores = slowdown.limit_cores.map(|_| limit);
    finding.set.cpu_request_cores = Some(request)
        .filter(|&request| facts.cpu.request_cores.unwrap_or(0.0) < REQUEST_IN_REACH * request);
    let raise_request = finding.set.cpu_request_cores.map(|request| {
        let request = cores(request);
        format!("Raise its CPU request to {request}, so that it is scheduled where there is room.")
    });
    let raise_limit = raise_limit(whose, finding.set.cpu_limit_cores, &cpu);
    finding
        .because(bursts(&cpu))
        .because(prediction(slowdown))
        .advise(raise_limit)
        .advise(fewer_threads(&cpu, slowdown))
        .advise(raise_request)
}

fn summary(facts: &ContainerSummary, limit: &str, cpu: &CpuEstimate) -> String {
    let (name, used) = (&facts.name, cores(cpu.demand_low_cores));
    let stalled = percent(cpu.quota_stalled_share);
    if cpu.saturated {
        return format!(
            "{name} is held back by {limit} for {stalled} of the time, and its backlog never \
             clears. It wants between {used} and {}.",
            cores(cpu.demand_high_cores)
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
            cores(row.limit_cores)
        )
    };
    let rows: Vec<String> = slowdown.what_if.iter().map(describe).collect();
    (!rows.is_empty()).then(|| format!("Other limits would delay about {}.", rows.join(", ")))
}

fn raise_limit(whose: &str, limit: Option<f64>, cpu: &CpuEstimate) -> String {
    let to = limit.map(|limit| format!(" to {}", cores(limit)));
    let is_a_step = cpu.saturated && limit.is_some_and(|limit| limit < cpu.burst_cpus);
    let again = if is_a_step { " and ask again" } else { "" };
    format!(
        "Raise {whose} CPU limit{}{again}, or remove it: requests alone share a busy node fairly.",
        to.unwrap_or_default()
    )
}

/// Fewer threads smooth a burst out. They do not help work that is more than the limit.
fn fewer_threads(cpu: &CpuEstimate, slowdown: &Slowdown) -> Option<String> {
    let limit = slowdown.limit_cores?;
    let is_too_parallel = cpu.burst_cpus >= TOO_PARALLEL * limit.max(1.0);
    (is_too_parallel && !cpu.saturated).then(|| {
        format!(
            "The cause is parallelism: {:.0} threads at once use up the quota early in each period, \
             and then all wait. Fewer threads (GOMAXPROCS, -XX:ActiveProcessorCount, the pool's \
             size) would spread the work out and shorten the stalls.",
            cpu.burst_cpus
        )
    })
}
