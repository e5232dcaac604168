//! What was seen and what was not, since only what was seen can be called healthy.

use super::evidence::{ContainerEvidence, PodEvidence};
use super::finding::{Finding, Severity, Verdict};
use super::slowness::time_lost;
use super::summary::{ContainerSummary, mostly_cache};
use super::timeline::Clock;
use crate::model::kubelet::ContainerKind;
use crate::model::{Field, Limit, SlowdownCause};

pub const AGENT_ADDS: &str =
    "The agent would add throttling, memory peaks, and whose limit caused an OOM kill.";

/// What the agent should have seen of the pod's running containers, and did not.
pub fn gaps(case: &PodEvidence, is_cut_off: bool) -> Vec<String> {
    if let Some(error) = &case.agent_error {
        return vec![format!(
            "Only its status and events were read: {error}. {AGENT_ADDS}"
        )];
    }
    // Under gVisor or Kata the pod's cgroup stands in for its containers.
    let has_stand_in = case
        .containers
        .iter()
        .any(|c| c.spec.is_none() && c.live().is_some());
    let gap = |container: &ContainerEvidence| {
        let name = &container.name;
        let Some(run) = container.live() else {
            let spec = container
                .spec
                .as_ref()
                .filter(|_| !has_stand_in && case.target.is_living())?;
            spec.started.filter(|_| spec.kind != ContainerKind::Init)?;
            let has_stopped = (container.runs.iter())
                .any(|run| spec.is_at_run(run.subject.container_id.as_deref()));
            return Some(match (has_stopped, is_cut_off) {
                (true, _) => format!("{name} has stopped, and its status does not yet say how."),
                (_, true) => format!("The recording is cut off before any sample of {name}."),
                _ => format!(
                    "The agent has no present sample of {name}; `cgsight doctor` on the \
                     node may tell why."
                ),
            });
        };
        let lacks = |field| run.kernel.get(field).is_none();
        let has_quota = matches!(run.kernel.limit(Field::CpuQuotaUsec), Some(Limit::At(_)));
        let missing = [
            (
                lacks(Field::UsageUsec) || (has_quota && lacks(Field::NrThrottled)),
                "CPU",
            ),
            (run.kernel.working_set_bytes().is_none(), "memory"),
        ];
        let missing: Vec<&str> = missing
            .iter()
            .filter(|(is_missing, _)| *is_missing)
            .map(|(_, name)| *name)
            .collect();
        (!missing.is_empty()).then(|| {
            format!(
                "The agent cannot read the {} of {name}; `cgsight doctor` on the \
             node may tell why.",
                missing.join(" or the ")
            )
        })
    };
    case.containers.iter().filter_map(gap).collect()
}

/// The finding for a pod that has no other. `cures` are the troubles that a change has ended.
pub fn all_clear(
    case: &PodEvidence,
    containers: &[ContainerSummary],
    gaps: &[String],
    cures: &[String],
    clock: Clock,
) -> Finding {
    let unknown = |summary: &str| Finding::new(Verdict::Unknown, Severity::Notice, summary);
    if case.agent_error.is_some() {
        return unknown("Its status shows nothing wrong, but its CPU and memory were not seen.");
    }
    if let Some(gap) = gaps.first() {
        return unknown(gap).because("Nothing that was seen is wrong.".to_owned());
    }
    let measured: Vec<_> = containers
        .iter()
        .filter_map(|facts| Some((facts, facts.slowdown.as_ref()?)))
        .collect();
    if measured.is_empty() {
        let is_unseen = case
            .containers
            .iter()
            .all(|container| container.runs.is_empty());
        return unknown(
            match (containers.iter().any(|facts| facts.is_running), is_unseen) {
                (true, _) => {
                    "It has only just started or been resized; ask again in a few seconds."
                }
                (false, true) => "The agent has no sample of this pod's containers.",
                (false, false) => {
                    "Its containers are gone, and the agent saw no OOM kill among them."
                }
            },
        );
    }
    let is_partial = measured
        .iter()
        .any(|(_, slowdown)| slowdown.cause == SlowdownCause::Unknown);
    let summary = match (cures.is_empty(), is_partial) {
        (false, _) => {
            "Cured since its resources were changed: nothing that the agent measures is wrong now."
        }
        (_, true) => {
            "Nothing that this kernel measures is wrong: no CPU quota held it, \
             and memory is not near a limit."
        }
        (_, false) => {
            "Nothing is wrong with its CPU, memory or I/O. If it is slow, look \
             elsewhere: its code, or what it calls."
        }
    };
    let mut finding = Finding::new(Verdict::Healthy, Severity::Ok, summary);
    for (facts, slowdown) in measured {
        finding
            .evidence
            .push(format!("{}: {}", facts.name, time_lost(slowdown)));
        finding.evidence.extend(mostly_cache(facts));
    }
    let created = case.target.pod.as_ref().and_then(|pod| pod.created);
    let is_late = !clock.is_old(clock.watched_since) && clock.watched_since > created;
    finding.because(is_late.then(|| {
        format!(
            "The agent has seen it only since{}, and knows nothing of the time before.",
            clock.ago(clock.watched_since)
        )
    }))
}
