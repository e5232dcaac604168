//! What a running container's memory is about to do to it.

use super::evidence::ContainerEvidence;
use super::finding::{Finding, Severity, Verdict, memory_quantity};
use super::summary::ContainerSummary;
use crate::model::text::{percent, seconds, size};
use crate::model::{Cgroup, Evidence, Field, Incident};

const NEAR_LIMIT: f64 = 0.9;
/// A smaller jump is not worth a word.
const SMALLEST_SPIKE_BYTES: u64 = 32 << 20;

pub fn of_container(container: &ContainerEvidence, facts: &ContainerSummary) -> Option<Finding> {
    near_limit(facts, container.live()?).or_else(|| spikes(container, facts))
}

fn near_limit(facts: &ContainerSummary, run: &Cgroup) -> Option<Finding> {
    let limit = facts.memory.limit_bytes?;
    // A peak counts too, without the cache that the kernel could have dropped.
    let peak = run
        .window
        .working_set_peak_bytes?
        .saturating_sub(run.kernel.get(Field::File).unwrap_or(0));
    let firm = facts.memory.unreclaimable_bytes?.max(peak);
    let share = firm as f64 / limit.max(1) as f64;
    (share >= NEAR_LIMIT).then(|| {
        let summary = format!(
            "{} is close to an OOM kill: memory that cannot be reclaimed reached {}, {} of its limit of {}.",
            facts.name,
            size(firm),
            percent(share),
            size(limit)
        );
        Finding::problem(Verdict::NearMemoryLimit, summary)
            .advise(format!("Raise the memory limit; try {}.", memory_quantity(firm, 1.3)))
    })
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
    (fell_back && peak / 2 > usual && peak - usual >= SMALLEST_SPIKE_BYTES && peak > request).then(|| {
        let summary = format!("Nothing is failing, but {} spikes to {} from a usual {}, too briefly for scraped graphs to show.", facts.name, size(peak), size(usual));
        let of_limit = facts.memory.limit_bytes.map(|limit| format!("The peak is {} of its limit of {}.", percent(peak as f64 / limit.max(1) as f64), size(limit)));
        Finding::new(Verdict::MemorySpikes, Severity::Notice, summary)
            .because(of_limit)
            .because(format!("During a spike it is {} above its request, which moves it up the eviction order.", size(peak - request)))
            .advise(format!("Size it by the peak: request {}, and do not lower the limit to fit the graph.", memory_quantity(peak, 1.0)))
    })
}

pub fn held_at_high(
    facts: &ContainerSummary,
    run: &Cgroup,
    episodes: &[&Incident],
) -> Option<Finding> {
    let (incident, evidence) =
        episodes
            .iter()
            .rev()
            .find_map(|incident| match &incident.evidence {
                Evidence::MemoryHigh(evidence) => Some((incident, evidence)),
                _ => None,
            })?;
    let high = evidence
        .high_bytes
        .or(run.kernel.get(Field::MemoryHigh))
        .map(|bytes| format!(" ({})", size(bytes)));
    let is = if incident.ongoing { "is" } else { "was" };
    let summary = format!(
        "{} {is} held at memory.high{}: the kernel slows it down there and does not kill it.",
        facts.name,
        high.unwrap_or_default()
    );
    let stalled = evidence
        .stall_seconds
        .map(|stall| format!(", and stalled for {}", seconds(stall)))
        .unwrap_or_default();
    let finding = Finding::problem(Verdict::MemoryHigh, summary)
        .because(format!("It crossed memory.high {} times in {}{stalled}.", evidence.high_events, seconds(incident.duration_seconds)))
        .advise("Raise its memory limit or request: Memory QoS puts memory.high between the two, and sets none when they are equal.".to_owned());
    Some(finding)
}
