//! OOM kills of which the agent holds no incident. The pod's cgroup still counts them.

use super::super::cure::{self, Failure};
use super::super::evidence::PodEvidence;
use super::super::finding::{Finding, SetOn, Severity, Verdict, of_size};
use super::super::heap;
use super::super::program::KnownProgram;
use super::super::timeline::{Clock, Kill, Outcome, Timeline};
use super::{filled_with_files, leftover_files, raise, request};
use crate::analysis::sizing::memory_limit_after_oom;
use crate::model::text::{self, count, size};
use crate::model::{Exit, Field, Limit};

fn pod_counter(case: &PodEvidence, field: Field) -> Option<u64> {
    case.cgroup.as_ref()?.kernel.get(field)
}

fn lost_kills(case: &PodEvidence) -> u64 {
    let held = case.incidents.iter().filter_map(Kill::of).count();
    case.counted_kills.saturating_sub(held as u64)
}

/// Whether the kernel is known to have killed nothing in the pod at the time of this exit.
pub fn is_ruled_out(timeline: &Timeline, exit: &Exit) -> bool {
    let case = timeline.case;
    let was_watched = timeline.clock.was_watched(exit.time) && lost_kills(case) == 0;
    pod_counter(case, Field::EventsOomKill)
        .is_some_and(|kills| was_watched || (kills == 0 && exit.time.is_some()))
}

/// Kills that the agent counted, but whose incidents newer ones have pushed out.
pub fn forgotten(case: &PodEvidence, clock: Clock) -> Option<Finding> {
    let lost = usize::try_from(lost_kills(case))
        .ok()
        .filter(|&lost| lost > 0)?;
    if case
        .incidents
        .iter()
        .any(|incident| Kill::of(incident).is_some())
    {
        return None;
    }
    let mut points = case
        .containers
        .iter()
        .flat_map(|container| container.points());
    let is_recent =
        !clock.is_old(clock.watched_since) || points.any(|point| point.oom_kills > Some(0));
    let severity = if is_recent {
        Severity::Problem
    } else {
        Severity::Notice
    };
    let summary = format!(
        "The pod has had {} since the agent started{}.",
        count(lost, "OOM kill"),
        clock.ago(clock.watched_since)
    );
    let why = "Newer kills on the node have pushed the details out of the agent's log.";
    Some(Finding::new(Verdict::OomKilled, severity, summary).because(why.to_owned()))
}

/// Kills that the running container outlived before the samples begin. Only its counter tells of them.
pub fn outlived(timeline: &Timeline) -> Option<Outcome> {
    let (container, clock) = (timeline.container, timeline.clock);
    let run = container.live().filter(|_| timeline.kills.is_empty())?;
    let started = run.started.filter(|_| clock.watched_since > run.started)?;
    run.kernel
        .get(Field::EventsOomKill)
        .filter(|&kills| kills > 0)?;
    if lost_kills(timeline.case) > 0 || container.points().any(|point| point.oom_kills > Some(0)) {
        return None;
    }
    let killed = format!("{} lost processes to the OOM killer", container.name);
    let finding = match by_counters(timeline, &killed) {
        Some(Outcome::Stands(finding)) => *finding,
        Some(cured) => return Some(cured),
        None => Finding::problem(Verdict::OomKilled, format!("{killed}.")),
    };
    let when = format!(
        "That was between its start{} and the first sample{}. The kernel counts such kills, but does not date them.",
        clock.ago(Some(started)),
        clock.ago(clock.watched_since)
    );
    Some(timeline.weigh(finding.because(when).into(), Some(started)))
}

pub fn unrecorded(timeline: &Timeline, exit: &Exit) -> Outcome {
    let (case, clock) = (timeline.case, timeline.clock);
    let killed = format!(
        "{} was OOM-killed{}",
        timeline.container.name,
        clock.ago(exit.time)
    );
    let missing = match clock.watched_since {
        None => "The pod's status says so, but not whose limit it was.".to_owned(),
        Some(_) if clock.was_watched(exit.time) => {
            "The agent no longer holds its record of this kill.".to_owned()
        }
        since => format!(
            "The agent started{}, so it has no post-mortem.",
            clock.ago(since)
        ),
    };
    let finding = match by_counters(timeline, &killed) {
        Some(Outcome::Stands(finding)) => *finding,
        Some(cured) => return cured,
        None => {
            let limit = timeline.present().and_then(|spec| spec.limits.memory_bytes);
            let was_resized = (case.target.events_of(None))
                .any(|event| event.reason.starts_with("Resize") && Some(event.last) > exit.time);
            let program = KnownProgram::of(case, &timeline.container.name);
            if !was_resized && program.is_some_and(|it| heap::crowding(&it).is_some()) {
                let finding = Finding::problem(Verdict::OomKilled, format!("{killed}."));
                return raise(finding.because(missing), SetOn::Container, limit).into();
            }
            let advice = match limit {
                Some(_) if was_resized => {
                    "The pod has been resized since, so see whether it happens again.".to_owned()
                }
                Some(limit) => format!(
                    "If it uses about its limit of {}, try {}. If it uses far less, the \
                     node ran out: raise its request.",
                    size(limit),
                    text::memory_quantity(memory_limit_after_oom(limit as f64))
                ),
                None => "It has no limit of its own, so the pod or the node ran out: raise \
                 the pod's limit, or its request."
                    .to_owned(),
            };
            Finding::problem(Verdict::OomKilled, format!("{killed}.")).advise(advice)
        }
    };
    finding.because(missing).into()
}

/// `oom` counts the times that the pod's or a container's own limit called for a kill.
fn by_counters(timeline: &Timeline, killed: &str) -> Option<Outcome> {
    let case = timeline.case;
    pod_counter(case, Field::EventsOomKill).filter(|&kills| kills > 0)?;
    let peak = pod_counter(case, Field::MemoryPeak);
    let spec = timeline.spec()?;
    let is_alone = case.containers.len() == 1;
    if pod_counter(case, Field::EventsOom)? == 0 {
        let summary = format!("{killed} because the node ran out of memory, not at its own limit.");
        let finding = Finding::problem(Verdict::OomKilled, summary).because(
            "The kernel counts kills in the pod, but none at its limits. A \
             higher limit would not help."
                .to_owned(),
        );
        let used = timeline
            .container
            .live()
            .and_then(|run| run.window.working_set_peak_bytes);
        let used = used.or(peak.filter(|_| is_alone));
        let finding = match used.filter(|&used| Some(used) > spec.requests.memory_bytes) {
            Some(used) => request(finding, used),
            None => finding,
        };
        return Some(
            finding
                .advise("`cgsight node` shows who is above their request.".to_owned())
                .into(),
        );
    }
    if let Some(tmpfs) = leftover_files(timeline).filter(|tmpfs| tmpfs.fills_limit()) {
        return Some(
            filled_with_files(timeline, tmpfs, pod_counter(case, Field::MemoryMax), killed).into(),
        );
    }
    let pod_level = case.present_pod()?.pod_level_limits.memory_bytes;
    let (on, whose) = match (spec.limits.memory_bytes, pod_level) {
        (Some(_), None) => (SetOn::Container, "its own"),
        (None, Some(_)) => (SetOn::Pod, "the pod's"),
        _ => return None,
    };
    let Limit::At(limit) = super::present_limit(timeline, on)? else {
        return None;
    };
    if peak.is_some_and(|peak| peak < limit - limit / 10) {
        let limit = size(limit);
        let change = format!("{killed}, before {whose} memory limit was raised to {limit}.");
        let failure = Failure {
            time: timeline.exit.and_then(|exit| exit.time),
            started: timeline.exit.and_then(|exit| exit.started),
            ..Failure::default()
        };
        return Some(cure::judge(timeline, change, failure));
    }
    let summary = format!("{killed} at {whose} memory limit{}.", of_size(Some(limit)));
    Some(
        raise(
            Finding::problem(Verdict::OomKilled, summary),
            on,
            Some(limit),
        )
        .into(),
    )
}
