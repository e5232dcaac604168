//! What slows a running container.

use super::evidence::{ContainerEvidence, PodEvidence};
use super::finding::{Finding, Severity, Verdict, cpu_quantity, memory_quantity};
use super::summary::ContainerSummary;
use crate::model::text::{self, cores};
use crate::model::text::{count, percent, size};
use crate::model::{Evidence, Incident, Point, Slowdown, SlowdownCause};

/// As a share of the window. On a busy node, everything waits a little.
const SERIOUS_WAIT: f64 = 0.1;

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
                SlowdownCause::OwnQuota | SlowdownCause::PodQuota => {
                    Some(throttled(case, container, facts, slowdown, &episodes))
                }
                SlowdownCause::Contention => Some(contended(facts, slowdown)),
                SlowdownCause::MemoryReclaim => Some(reclaiming(facts, slowdown)),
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
    let parts = [
        (slowdown.own_quota_seconds, "its own quota"),
        (slowdown.pod_quota_seconds, "the pod's quota"),
        (slowdown.contention_seconds, "contention for CPU"),
        (slowdown.memory_seconds, "memory reclaim"),
        (slowdown.io_seconds, "I/O"),
    ];
    let lost: Vec<String> = parts
        .iter()
        .filter_map(|&(lost, to)| {
            Some(format!(
                "{} to {to}",
                seconds(lost.filter(|&s| s >= 0.001)?)
            ))
        })
        .collect();
    let lost = if lost.is_empty() {
        "no measurable time".to_owned()
    } else {
        lost.join(", ")
    };
    format!(
        "In the last {} it ran for {} and lost {lost}.",
        seconds(slowdown.seconds),
        seconds(slowdown.ran_seconds)
    )
}

fn mean_cores(slowdown: &Slowdown) -> f64 {
    slowdown.ran_seconds / slowdown.seconds.max(0.001)
}

fn throttled(
    case: &PodEvidence,
    container: &ContainerEvidence,
    facts: &ContainerSummary,
    slowdown: &Slowdown,
    episodes: &[&Incident],
) -> Finding {
    let episodes: Vec<_> = episodes
        .iter()
        .filter_map(|incident| match &incident.evidence {
            Evidence::Throttle(evidence) => Some(evidence),
            _ => None,
        })
        .collect();
    let (whose, limit) = match slowdown.cause {
        SlowdownCause::PodQuota => (
            "the pod's",
            case.target
                .pod
                .as_ref()
                .and_then(|pod| pod.limits.cpu_cores),
        ),
        _ => ("its", facts.cpu.limit_cores),
    };
    let limit = limit.or(episodes.last().and_then(|episode| episode.limit_cores));
    let named = format!(
        "{whose} CPU limit{}",
        limit
            .map(|limit| format!(" of {}", cores(limit)))
            .unwrap_or_default()
    );
    let (name, mean) = (&facts.name, mean_cores(slowdown));
    let is_steady =
        limit.is_none_or(|limit| mean > 0.7 * limit) || slowdown.cause == SlowdownCause::PodQuota;
    let held =
        slowdown.own_quota_seconds.unwrap_or(0.0) + slowdown.pod_quota_seconds.unwrap_or(0.0);
    let burst = episodes
        .iter()
        .map(|episode| episode.demand_cores)
        .chain(burst_demand(container))
        .reduce(f64::max);
    let wanted = if is_steady {
        slowdown.demand_cores
    } else {
        burst
    };

    let summary = if is_steady {
        let wants = wanted
            .map(|wanted| format!(" and wants about {}", cores(wanted)))
            .unwrap_or_default();
        format!(
            "{name} is held back by {named}: it gets {}{wants}.",
            cores(mean)
        )
    } else {
        let slower = (slowdown.ran_seconds + held) / slowdown.ran_seconds.max(0.001);
        format!(
            "{name} runs into {named} in bursts, though it averages only {}. Its work takes up to {slower:.1} times as long as it could.",
            cores(mean)
        )
    };
    let attempt = wanted
        .filter(|&wanted| Some(wanted) > limit)
        .filter(|_| slowdown.cause == SlowdownCause::OwnQuota);
    let attempt = attempt
        .map(|wanted| format!(" to {}", cpu_quantity(wanted, 1.1)))
        .unwrap_or_default();
    let is_under_requested = is_steady && facts.cpu.request_cores.unwrap_or(0.0) < 0.8 * mean;
    Finding::problem(Verdict::Throttled, summary)
        .because(
            facts.cpu.throttle_ratio.filter(|&ratio| ratio > 0.0).map(|ratio| {
                format!("It was throttled in {} of the periods in which it ran.", percent(ratio))
            }),
        )
        .because(
            (!episodes.is_empty())
                .then(|| format!("The agent recorded {}.", count(episodes.len(), "throttle episode"))),
        )
        .advise(format!(
            "Raise {whose} CPU limit{attempt}, or remove it: requests alone share a busy node fairly."
        ))
        .advise(is_under_requested.then(|| {
            format!(
                "Raise its CPU request to at least {}, so that it is scheduled where there is room.",
                cpu_quantity(mean, 1.0)
            )
        }))
}

/// The median demand of the steps that were mostly spent held.
fn burst_demand(container: &ContainerEvidence) -> Option<f64> {
    let series = container.series.last()?;
    let demand = |point: &Point| {
        Some(
            point.cpu_cores?
                + Some(point.held_seconds? / series.step_seconds).filter(|&held| held > 0.5)?,
        )
    };
    let mut demands: Vec<f64> = series.points.iter().filter_map(demand).collect();
    demands.sort_by(f64::total_cmp);
    demands.get(demands.len() / 2).copied()
}

fn contended(facts: &ContainerSummary, slowdown: &Slowdown) -> Finding {
    let waited = slowdown.contention_seconds.unwrap_or(0.0);
    let busiest = slowdown
        .neighbours
        .first()
        .map(|neighbour| format!(", above all {}", neighbour.subject))
        .unwrap_or_default();
    let neighbours: Vec<String> = slowdown
        .neighbours
        .iter()
        .map(|n| format!("{} ({})", n.subject, cores(n.cpu_cores)))
        .collect();
    let wanted = (slowdown.ran_seconds + waited) / slowdown.seconds.max(0.001);
    let advice = match facts.cpu.request_cores {
        Some(request) if request >= wanted => "Its request covers its average, so it waits in bursts: raise the request further, or move it or its neighbours.".to_owned(),
        _ => format!("Raise its CPU request to about {}: the request sets its weight against its neighbours.", cpu_quantity(wanted, 1.0)),
    };
    let (severity, when) = match waited / slowdown.seconds.max(0.001) {
        ..SERIOUS_WAIT => (Severity::Notice, "now and then "),
        _ => (Severity::Problem, ""),
    };
    let summary = format!(
        "{} {when}waits for a CPU that others are using{busiest}. A higher limit would not help.",
        facts.name
    );
    Finding::new(Verdict::Contention, severity, summary)
        .because(
            (!neighbours.is_empty())
                .then(|| format!("The busiest neighbours are {}.", neighbours.join(", "))),
        )
        .advise(advice)
}

fn reclaiming(facts: &ContainerSummary, slowdown: &Slowdown) -> Finding {
    let full = facts.memory.limit_bytes.filter(|&limit| {
        facts
            .memory
            .usage_peak_bytes
            .is_some_and(|peak| peak as f64 > 0.85 * limit as f64)
    });
    let (why, advice) = match full {
        Some(limit) => (
            format!("it has filled its limit of {}", size(limit)),
            format!(
                "Raise the memory limit; try {}.",
                memory_quantity(limit, 1.5)
            ),
        ),
        None => (
            "the pod or the node is short of memory".to_owned(),
            "Raise its memory request, and see `cgsight node` for the node's headroom.".to_owned(),
        ),
    };
    let lost = seconds(slowdown.memory_seconds.unwrap_or(0.0));
    Finding::problem(
        Verdict::MemoryReclaim,
        format!(
            "{} spent {lost} reclaiming memory, because {why}.",
            facts.name
        ),
    )
    .advise(advice)
}

fn waiting_for_io(facts: &ContainerSummary, slowdown: &Slowdown) -> Finding {
    let summary = format!(
        "{} spent {} waiting for storage.",
        facts.name,
        seconds(slowdown.io_seconds.unwrap_or(0.0))
    );
    let advice = "More CPU will not help. Check the volume's IOPS and throughput limits, and who else uses the disk.";
    Finding::problem(Verdict::Io, summary).advise(advice.to_owned())
}
