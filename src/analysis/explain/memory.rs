//! What a running container's memory is about to do to it.

use jiff::Timestamp;

use super::evidence::{ContainerEvidence, PodEvidence};
use super::finding::{Finding, Raise, SetOn, Severity, Verdict, of_size};
use super::heap;
use super::program::KnownProgram;
use super::summary::ContainerSummary;
use super::tmpfs::Tmpfs;
use crate::analysis::sizing;
use crate::model::text::{percent, seconds, size};
use crate::model::{Cgroup, Evidence, Field, Incident, Limit};

const NEAR_LIMIT: f64 = 0.9;
/// A smaller jump is not worth a word.
const SMALLEST_SPIKE_BYTES: u64 = 32 << 20;

pub fn of_container(
    case: &PodEvidence,
    container: &ContainerEvidence,
    facts: &ContainerSummary,
) -> Option<Finding> {
    let program = KnownProgram::of(case, &facts.name);
    let (leak, growth): (Vec<_>, _) = (super::leak::of_container(case, container, facts)
        .into_iter())
    .partition(|it| it.severity == Severity::Problem);
    (leak.into_iter().next())
        .or_else(|| near_limit(container, facts, program))
        .or_else(|| growth.into_iter().next())
        .or_else(|| heap::above_limit(&facts.name, program?))
        .or_else(|| spikes(container, facts))
}

fn near_limit(
    container: &ContainerEvidence,
    facts: &ContainerSummary,
    program: Option<KnownProgram>,
) -> Option<Finding> {
    let (run, limit) = (container.live()?, facts.memory.limit_bytes?);
    let (held, firm) = (
        facts.memory.unreclaimable_bytes?,
        container.firm_peak_bytes()?,
    );
    let share = firm as f64 / limit.max(1) as f64;
    if share < NEAR_LIMIT || heap::is_held_by_collector(program, firm, limit) {
        return None;
    }
    let how = if (held as f64) < 0.9 * firm as f64 {
        "spikes to"
    } else {
        "holds"
    };
    let summary = format!(
        "{} is close to an OOM kill: it {how} {} that cannot be reclaimed, {} of its limit of {}.",
        facts.name,
        size(firm),
        percent(share),
        size(limit)
    );
    let raised = sizing::memory_limit_past(firm as f64);
    let is_equal = facts.memory.request_bytes == Some(limit);
    let in_use = sizing::round_bytes(held as f64);
    let finding = Finding::problem(Verdict::NearMemoryLimit, summary)
        .raise(Raise::LimitForHeadroom, raised)
        .requesting(if is_equal { raised } else { in_use });
    let leak =
        "It grew steadily to get there. If that is a leak, a higher limit only puts the kill off.";
    let finding = finding.because(run.growth.map(|_| leak.to_owned()));
    let tmpfs = Tmpfs::new(run.kernel.get(Field::Shmem), limit, container.spec.as_ref());
    Some(Tmpfs::mention(tmpfs, finding))
}

fn spikes(container: &ContainerEvidence, facts: &ContainerSummary) -> Option<Finding> {
    let run = container
        .series
        .iter()
        .find(|series| Some(series.id) == container.live().map(|run| run.id))?;
    let mut levels: Vec<u64> = run
        .points
        .iter()
        .filter_map(|point| point.working_set_bytes)
        .collect();
    levels.sort_unstable();
    let usual = *levels.get(levels.len() / 2)?;
    let (at, peak) = run
        .points
        .iter()
        .filter_map(|point| Some((point.unix_ms, point.working_set_peak_bytes?)))
        .max_by_key(|&(_, peak)| peak)?;
    // A rise that stays is growth, not a spike.
    let fell_back = run.points.iter().any(|point| {
        point.unix_ms >= at
            && point
                .working_set_bytes
                .is_some_and(|bytes| bytes < peak / 2)
    });
    let request = facts.memory.request_bytes.unwrap_or(0);
    if !fell_back || peak / 2 <= usual || peak - usual < SMALLEST_SPIKE_BYTES || peak <= request {
        return None;
    }
    let summary = format!(
        "{} spikes to {} from a usual {}, too briefly for scraped graphs to show.",
        facts.name,
        size(peak),
        size(usual)
    );
    let of_limit = facts.memory.limit_bytes.map(|limit| {
        let share = percent(peak as f64 / limit.max(1) as f64);
        format!("The peak is {share} of its limit of {}.", size(limit))
    });
    let finding = Finding::new(Verdict::MemorySpikes, Severity::Notice, summary)
        .because(of_limit)
        .because(format!(
            "During a spike it is {} above its request, which moves it up the eviction order.",
            size(peak - request)
        ))
        .raise(Raise::RequestForPeak, sizing::round_bytes(peak as f64));
    Some(finding)
}

pub fn held_at_high(
    facts: &ContainerSummary,
    run: &Cgroup,
    episodes: &[&Incident],
) -> Option<Finding> {
    episodes
        .iter()
        .rev()
        .find_map(|incident| held(&facts.name, facts.memory.limit_bytes, run, incident))
}

/// With pod-level resources, Memory QoS sets `memory.high` on the pod and not on its containers.
pub fn pod_held_at_high(case: &PodEvidence, now: Timestamp) -> Option<Finding> {
    let cgroup = case.cgroup.as_ref().filter(|cgroup| cgroup.is_live)?;
    let is_in_window = |incident: &&Incident| {
        let age = now.duration_since(incident.start).as_secs_f64() - incident.duration_seconds;
        incident.cgroup_id == cgroup.id && age < case.window.as_secs_f64()
    };
    let limit = cgroup.kernel.get(Field::MemoryMax);
    let mut incidents = case.incidents.iter().rev().filter(is_in_window);
    let finding = incidents.find_map(|incident| held("The pod", limit, cgroup, incident))?;
    Some(finding.on(SetOn::Pod))
}

/// `None` too if `memory.high` has been raised since.
fn held(name: &str, limit: Option<u64>, cgroup: &Cgroup, incident: &Incident) -> Option<Finding> {
    let Evidence::MemoryHigh(evidence) = &incident.evidence else {
        return None;
    };
    let then = evidence.high_bytes.map(Limit::At);
    if then.is_some() && cgroup.kernel.limit(Field::MemoryHigh) > then {
        return None;
    }
    let high = evidence.high_bytes.or(cgroup.kernel.get(Field::MemoryHigh));
    let is = if incident.ongoing { "is" } else { "was" };
    let summary = format!(
        "{name} {is} held at its memory.high{}: the kernel slows it down \
         there and does not kill it.",
        of_size(high)
    );
    let stalled = evidence
        .stall_seconds
        .map(|stall| {
            format!(
                ", and stalled for {}",
                seconds(stall.min(incident.duration_seconds))
            )
        })
        .unwrap_or_default();
    let finding = Finding::problem(Verdict::MemoryHigh, summary).because(format!(
        "It crossed memory.high {} times in {}{stalled}.",
        evidence.high_events,
        seconds(incident.duration_seconds)
    ));
    Some(past_high(finding, high, limit))
}

/// Advises the size that frees a container which is held at `high`.
pub fn past_high(finding: Finding, high: Option<u64>, limit: Option<u64>) -> Finding {
    let size = high.map(|high| sizing::memory_past_high(high as f64));
    match limit.map(|limit| limit as f64) {
        Some(limit) if size <= Some(limit) && size.is_some() => {
            finding.raise(Raise::RequestPastHigh, limit)
        }
        Some(_) => finding.raise(Raise::LimitPastHigh, size).requesting(size),
        None => finding.raise(Raise::RequestPastHigh, size),
    }
}
