//! What slows a running container.

use super::evidence::{ContainerEvidence, PodEvidence};
use super::finding::{Finding, Raise, Severity, Verdict};
use super::program::KnownProgram;
use super::summary::ContainerSummary;
use super::throttling::throttled;
use crate::analysis::sizing;
use crate::model::cpu::Harm;
use crate::model::text::{self, cpu_amount, percent, size};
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
        let finding = super::memory::held_at_high(facts, run, &episodes).or_else(|| match slowdown
            .cause
        {
            _ if slowdown.is_since_resize && slowdown.seconds < SHORTEST_TRIAL_SECONDS => {
                Some(just_resized(facts))
            }
            SlowdownCause::OwnQuota | SlowdownCause::PodQuota => {
                Some(throttled(case.target.pod.as_deref(), facts, slowdown))
            }
            SlowdownCause::Contention => Some(
                short_of_own_cpus(facts, slowdown).unwrap_or_else(|| contended(facts, slowdown)),
            ),
            SlowdownCause::MemoryReclaim => Some(reclaiming(facts, run, slowdown)),
            SlowdownCause::Io => Some(waiting_for_io(facts, slowdown)),
            SlowdownCause::None | SlowdownCause::Unknown => None,
        });
        let program = KnownProgram::of(case, &facts.name);
        let queued = super::threads::queued(facts, container.spec.as_ref(), slowdown, program);
        let finding = finding
            .into_iter()
            .chain(queued)
            .min_by_key(|it| it.severity);
        Some(finding?.because(time_lost(slowdown)))
    });
    slowed
        .into_iter()
        .chain(super::memory::of_container(case, container, facts))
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
    time_lost_in("the last", slowdown)
}

pub fn time_lost_in(which: &str, slowdown: &Slowdown) -> String {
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
        format!("In {which} {window}")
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

/// No neighbour can run on the CPUs that the static CPU manager gave it.
fn short_of_own_cpus(facts: &ContainerSummary, slowdown: &Slowdown) -> Option<Finding> {
    let cpus = slowdown.exclusive_cpus?;
    let (share, severity) = weigh(slowdown.contention_seconds, slowdown);
    // More threads than CPUs wait in every burst, however many CPUs there are.
    let is_brief = super::threads::queues_briefly(slowdown, cpus);
    let (severity, bursts) = match is_brief {
        true => (Severity::Notice, ", in bursts that soon clear"),
        false => (severity, ""),
    };
    let summary = format!(
        "{} has more work than its {} can run, for {share} of the time{bursts}. No neighbour uses them.",
        facts.name,
        text::count(cpus as usize, "exclusive CPU")
    );
    let next = sizing::exclusive_cpus_after(cpus);
    Some(Finding::new(Verdict::Contention, severity, summary).raise(Raise::ExclusiveCpus, next))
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
        .map(|neighbour| {
            format!(
                "{} ({})",
                neighbour.subject,
                cpu_amount(neighbour.cpu_cores)
            )
        })
        .collect();
    let neighbours = (!neighbours.is_empty())
        .then(|| format!("The busiest neighbours are {}.", neighbours.join(", ")));
    let range = slowdown.cpu.filter(|cpu| cpu.saturated).map(|cpu| {
        let (low, high) = (
            cpu_amount(cpu.demand_low_cores),
            cpu_amount(cpu.demand_high_cores),
        );
        format!("It may never catch up, so what it wants lies between {low} and {high}.")
    });
    let request = (slowdown.demand_cores.zip(slowdown.cpu))
        .map(|(demand, cpu)| sizing::request_for_demand(demand, &cpu, None))
        .map(|request| request.min(facts.cpu.limit_cores.unwrap_or(f64::MAX)));
    let finding = Finding::new(Verdict::Contention, severity, summary)
        .because(neighbours)
        .because(range);
    match request {
        Some(_) if request <= facts.cpu.request_cores => finding.advise(
            "Its request covers its average, so it waits in bursts: raise the request further, \
             or move it or its neighbours."
                .to_owned(),
        ),
        _ => finding.raise(Raise::CpuRequestForWeight, request),
    }
}

/// The limit, if the container's usage has come close to it.
fn filled(facts: &ContainerSummary, limit_bytes: Option<u64>) -> Option<u64> {
    let peak = facts
        .memory
        .usage_peak_bytes
        .max(facts.memory.usage_bytes)? as f64;
    limit_bytes.filter(|&limit| peak > FULL_MEMORY * limit as f64)
}

fn reclaiming(facts: &ContainerSummary, run: &Cgroup, slowdown: &Slowdown) -> Finding {
    let (share, severity) = weigh(slowdown.memory_seconds, slowdown);
    // One large allocation crosses memory.high too few times to make an episode.
    if let Some(high) = filled(facts, run.kernel.get(Field::MemoryHigh)) {
        let (name, mark) = (&facts.name, size(high));
        let summary = format!("{name} is held at memory.high ({mark}) for {share} of the time.");
        let finding = Finding::new(Verdict::MemoryHigh, severity, summary);
        return super::memory::past_high(finding, Some(high), facts.memory.limit_bytes);
    }
    let reclaims = |why: &str| {
        let summary = format!(
            "{} spends {share} of the time reclaiming memory{why}.",
            facts.name
        );
        Finding::new(Verdict::MemoryReclaim, severity, summary)
    };
    let (limit, memory) = (facts.memory.limit_bytes, &facts.memory);
    match filled(facts, limit) {
        Some(limit) => {
            let raised = sizing::memory_limit_after_oom(limit as f64);
            reclaims(&format!(
                ", because it has filled its limit of {}",
                size(limit)
            ))
            .raise(Raise::LimitForReclaim, raised)
            .requesting(raised)
        }
        None if limit.is_some() && memory.usage_peak_bytes.or(memory.usage_bytes).is_none() => {
            reclaims(", and its usage was not seen").advise(
                "Raise its memory limit if it has filled it, or else its request.".to_owned(),
            )
        }
        None => reclaims(", because the pod or the node is short of memory").advise(
            "Raise its memory request, and see `cgsight node` for the node's headroom.".to_owned(),
        ),
    }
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
