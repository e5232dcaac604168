//! What slows a running container.

use super::evidence::{ContainerEvidence, PodEvidence};
use super::finding::{Finding, Severity, Verdict};
use super::summary::ContainerSummary;
use super::throttling::throttled;
use crate::analysis::sizing;
use crate::model::cpu::Harm;
use crate::model::text::{self, cores, memory_quantity, percent, size};
use crate::model::{Cgroup, Field, Incident, Slowdown, SlowdownCause};

/// As a share of the window. On a busy node, everything waits a little.
const SERIOUS_WAIT: f64 = 0.1;
/// Less than this since a resize is too little to judge the new limit by.
const SHORTEST_TRIAL_SECONDS: f64 = 5.0;
/// A container that reclaims with this share of its limit in use does so because of the limit.
const FULL_MEMORY: f64 = 0.85;

pub fn of_container(
    case: &PodEvidence,
    container: &ContainerEvidence,
    facts: &ContainerSummary,
) -> Vec<Finding> {
    let Some(run) = container.live() else {
        return Vec::new();
    };
    let slowed = container.slowdown.as_ref().and_then(|slowdown| {
        let is_in_span = |incident: &&Incident| {
            incident.cgroup_id == run.id
                && slowdown.start.duration_since(incident.start).as_secs_f64()
                    < incident.duration_seconds
        };
        let episodes: Vec<&Incident> = case.incidents.iter().filter(is_in_span).collect();
        let finding =
            super::memory::held_at_high(facts, run, &episodes).or_else(|| match slowdown.cause {
                _ if slowdown.is_since_resize && slowdown.seconds < SHORTEST_TRIAL_SECONDS => {
                    Some(just_resized(facts))
                }
                SlowdownCause::OwnQuota | SlowdownCause::PodQuota => {
                    Some(throttled(case.target.pod.as_deref(), facts, slowdown))
                }
                SlowdownCause::Contention => Some(contended(facts, slowdown)),
                SlowdownCause::MemoryReclaim => Some(reclaiming(facts, run, slowdown)),
                SlowdownCause::Io => Some(waiting_for_io(facts, slowdown)),
                SlowdownCause::None | SlowdownCause::Unknown => None,
            });
        Some(finding?.because(time_lost(slowdown)))
    });
    slowed
        .into_iter()
        .chain(super::memory::of_container(container, facts))
        .collect()
}

/// Never in minutes, so that the parts of one window can be compared.
fn seconds(value: f64) -> String {
    if value < 100.0 {
        text::seconds(value)
    } else {
        format!("{value:.0} s")
    }
}

pub fn time_lost(slowdown: &Slowdown) -> String {
    let quota = if slowdown.pod_quota_seconds > slowdown.own_quota_seconds {
        "the pod's quota"
    } else {
        "its own quota"
    };
    let stalled = slowdown
        .cpu
        .map(|cpu| cpu.quota_stalled_share * slowdown.seconds);
    let parts = [
        (stalled, quota),
        (slowdown.contention_seconds, "contention for CPU"),
        (slowdown.memory_seconds, "memory reclaim"),
        (slowdown.io_seconds, "I/O"),
    ];
    let describe = |&(lost, to): &(Option<f64>, &str)| {
        Some(format!(
            "{} to {to}",
            seconds(lost.filter(|&s| s >= 0.001)?)
        ))
    };
    let lost: Vec<String> = parts.iter().filter_map(describe).collect();
    let lost = if lost.is_empty() {
        "no measurable time".to_owned()
    } else {
        lost.join(", ")
    };
    let (window, ran) = (seconds(slowdown.seconds), seconds(slowdown.ran_seconds));
    let when = if slowdown.is_since_resize {
        format!("In the {window} since its CPU limit changed,")
    } else {
        format!("In the last {window}")
    };
    format!("{when} it used {ran} of CPU time and lost {lost}.")
}

fn just_resized(facts: &ContainerSummary) -> Finding {
    let summary = format!(
        "The CPU limit of {} has just changed; ask again in a few seconds.",
        facts.name
    );
    Finding::new(Verdict::Unknown, Severity::Notice, summary)
}

/// A wait's share of the window, and what that makes it.
fn weigh(lost_seconds: Option<f64>, slowdown: &Slowdown) -> (String, Severity) {
    let share = lost_seconds.unwrap_or(0.0) / slowdown.seconds.max(0.001);
    let severity = if share < SERIOUS_WAIT {
        Severity::Notice
    } else {
        Severity::Problem
    };
    (percent(share.min(1.0)), severity)
}

fn contended(facts: &ContainerSummary, slowdown: &Slowdown) -> Finding {
    let (share, severity) = weigh(slowdown.contention_seconds, slowdown);
    let busiest = slowdown.neighbours.first();
    let busiest = busiest.map(|neighbour| format!(", above all {}", neighbour.subject));
    let limit = match slowdown.cpu {
        Some(cpu) if cpu.quota_harm > Harm::None => " Its CPU limit holds it too, but for less.",
        _ => " A higher limit would not help.",
    };
    let summary = format!(
        "{} waits for a CPU that others are using{}, for {share} of the time.{limit}",
        facts.name,
        busiest.unwrap_or_default()
    );
    let neighbours: Vec<String> = (slowdown.neighbours.iter())
        .map(|neighbour| format!("{} ({})", neighbour.subject, cores(neighbour.cpu_cores)))
        .collect();
    let neighbours = (!neighbours.is_empty())
        .then(|| format!("The busiest neighbours are {}.", neighbours.join(", ")));
    let range = slowdown.cpu.filter(|cpu| cpu.saturated).map(|cpu| {
        let (low, high) = (cores(cpu.demand_low_cores), cores(cpu.demand_high_cores));
        format!("It may never catch up, so what it wants lies between {low} and {high}.")
    });
    let request = (slowdown.demand_cores.zip(slowdown.cpu))
        .map(|(demand, cpu)| sizing::request_for_demand(demand, &cpu, None))
        .map(|request| request.min(facts.cpu.limit_cores.unwrap_or(f64::MAX)));
    let mut finding = Finding::new(Verdict::Contention, severity, summary);
    finding.set.cpu_request_cores =
        request.filter(|&request| Some(request) > facts.cpu.request_cores);
    let advice = match (finding.set.cpu_request_cores, request) {
        (Some(request), _) => format!(
            "Raise its CPU request to {}: the request sets its weight against its neighbours.",
            cores(request)
        ),
        (None, Some(_)) => "Its request covers its average, so it waits in bursts: raise the \
            request further, or move it or its neighbours."
            .to_owned(),
        (None, None) => {
            "Raise its CPU request, which sets its weight against its neighbours.".to_owned()
        }
    };
    finding.because(neighbours).because(range).advise(advice)
}

/// The limit, if the container's usage has come close to it.
fn filled(facts: &ContainerSummary, limit_bytes: Option<u64>) -> Option<u64> {
    let peak = facts.memory.usage_peak_bytes.unwrap_or(0) as f64;
    limit_bytes.filter(|&limit| peak > FULL_MEMORY * limit as f64)
}

fn reclaiming(facts: &ContainerSummary, run: &Cgroup, slowdown: &Slowdown) -> Finding {
    let (share, severity) = weigh(slowdown.memory_seconds, slowdown);
    // One large allocation crosses memory.high too few times to make an episode.
    if let Some(high) = filled(facts, run.kernel.get(Field::MemoryHigh)) {
        let (name, high) = (&facts.name, size(high));
        let summary = format!("{name} is held at memory.high ({high}) for {share} of the time.");
        let advice =
            "Raise its memory limit or request, between which Memory QoS puts memory.high.";
        return Finding::new(Verdict::MemoryHigh, severity, summary).advise(advice.to_owned());
    }
    let filled = filled(facts, facts.memory.limit_bytes);
    let raised = filled.map(|limit| sizing::memory_limit_after_oom(limit as f64));
    let (why, advice) = match filled.zip(raised) {
        Some((limit, raised)) => (
            format!("it has filled its limit of {}", size(limit)),
            format!("Raise the memory limit; try {}.", memory_quantity(raised)),
        ),
        None => (
            "the pod or the node is short of memory".to_owned(),
            "Raise its memory request, and see `cgsight node` for the node's headroom.".to_owned(),
        ),
    };
    let summary = format!(
        "{} spends {share} of the time reclaiming memory, because {why}.",
        facts.name
    );
    let mut finding = Finding::new(Verdict::MemoryReclaim, severity, summary);
    finding.set.memory_limit_bytes = raised.map(|bytes| bytes as u64);
    finding.advise(advice)
}

fn waiting_for_io(facts: &ContainerSummary, slowdown: &Slowdown) -> Finding {
    let (share, severity) = weigh(slowdown.io_seconds, slowdown);
    let summary = format!(
        "{} spends {share} of the time waiting for storage.",
        facts.name
    );
    let advice = "More CPU will not help. Check the volume's IOPS and throughput limits, and who \
        else uses the disk.";
    let cache = filled(facts, facts.memory.limit_bytes).map(|limit| {
        let limit = size(limit);
        format!("It has filled its memory limit of {limit}. If it reads the same files again, more memory would keep them cached.")
    });
    Finding::new(Verdict::Io, severity, summary)
        .advise(advice.to_owned())
        .advise(cache)
}
