//! Putting the findings together, so that each root cause is told once.

use super::evidence::PodEvidence;
use super::finding::{Finding, Severity, Verdict};
use super::summary::ContainerSummary;
use super::timeline::{Clock, Outcome, Timeline};
use super::{exits, memory, oom, pod_state, probes, slowness};
use crate::model::text::cores;
use crate::model::{Cause, ConditionKind, Evidence};

/// The findings, and the troubles that have been cured.
pub fn judge(
    case: &PodEvidence,
    containers: &[ContainerSummary],
    clock: Clock,
) -> (Vec<Finding>, Vec<String>) {
    let timelines: Vec<Timeline> = (case.containers.iter())
        .map(|container| Timeline::of(case, container, clock))
        .collect();
    let (mut findings, mut cured) = (Vec::from_iter(pod_state::eviction(case, clock)), Vec::new());
    findings.extend(oom::unattributed(case, &timelines, clock));
    findings.extend(memory::pod_held_at_high(case, clock.now));
    for (timeline, facts) in timelines.iter().zip(containers) {
        if timeline.spec().is_none_or(|spec| !spec.is_ephemeral) {
            findings.extend(judge_container(timeline, facts, &mut cured));
        }
    }
    let has = |findings: &[Finding], verdict| findings.iter().any(|it| it.verdict == verdict);
    // Whichever container reclaims, it is the pod's memory.high that makes it.
    if has(&findings, Verdict::MemoryHigh) {
        findings.retain(|finding| finding.verdict != Verdict::MemoryReclaim);
    }
    if !has(&findings, Verdict::OomKilled) && cured.is_empty() {
        findings.extend(oom::forgotten(case, clock));
    }
    if findings
        .iter()
        .all(|finding| finding.severity != Severity::Problem)
    {
        findings.extend(pod_state::of_pod(case, clock));
    }
    let resize = case
        .target
        .pod
        .as_ref()
        .and_then(|pod| pod.condition(ConditionKind::ResizePending));
    if let Some((first, resize)) = findings.first_mut().zip(resize) {
        let why = resize
            .message
            .as_deref()
            .or(resize.reason.as_deref())
            .unwrap_or_default();
        first.evidence.push(format!(
            "A resize has been asked for, and is not in force: {why}"
        ));
    }
    (findings, cured)
}

/// One finding for each root cause. What only follows from one is told under it.
fn judge_container(
    timeline: &Timeline,
    facts: &ContainerSummary,
    cured: &mut Vec<String>,
) -> Vec<Finding> {
    let (mut findings, cured_before) = (Vec::new(), cured.len());
    for outcome in exits::of_container(timeline) {
        match outcome {
            Outcome::Stands(finding) => findings.push(*finding),
            Outcome::Cured(sentence) => cured.push(sentence),
        }
    }
    let is_problem = |finding: &Finding| finding.severity == Severity::Problem;
    for now in slowness::of_container(timeline.case, timeline.container, facts) {
        let is_retold = findings.iter().filter(|it| is_problem(it)).any(|earlier| {
            let is_memory = matches!(
                now.verdict,
                Verdict::NearMemoryLimit | Verdict::MemorySpikes | Verdict::MemoryReclaim
            );
            earlier.verdict == now.verdict || (earlier.verdict == Verdict::OomKilled && is_memory)
        });
        findings.extend((!is_retold).then_some(now));
    }
    if cured.len() == cured_before && findings.iter().all(|it| it.verdict != Verdict::Throttled) {
        cured.extend(cured_throttling(timeline, facts));
    }
    if let Some(state) = probes::unready(timeline).or_else(|| pod_state::waiting(timeline)) {
        add_state(timeline, state, &mut findings);
    }
    for finding in &mut findings {
        finding.container = Some(timeline.container.name.clone());
    }
    findings
}

/// That a container is unready or waiting is a finding only if nothing else accounts for it.
fn add_state(timeline: &Timeline, state: Finding, findings: &mut Vec<Finding>) {
    let mut problems = findings
        .iter_mut()
        .filter(|it| it.severity == Severity::Problem);
    let is_told = match state.verdict {
        Verdict::NotReady => {
            let slowing = Verdict::MemoryHigh..Verdict::NearMemoryLimit;
            let cause = problems.find(|it| slowing.contains(&it.verdict));
            let effects = std::iter::once(&state.summary).chain(&state.evidence);
            cause
                .map(|cause| cause.consequences.extend(effects.cloned()))
                .is_some()
        }
        Verdict::NotRunning => {
            let reason = timeline
                .spec()
                .and_then(|spec| spec.waiting_reason.as_deref());
            let is_restarting = matches!(reason, Some("CrashLoopBackOff" | "RunContainerError"));
            is_restarting && problems.next().is_some()
        }
        _ => problems.next().is_some(),
    };
    findings.extend((!is_told).then_some(state));
}

fn cured_throttling(timeline: &Timeline, facts: &ContainerSummary) -> Option<String> {
    let (name, run) = (&facts.name, timeline.container.live()?);
    let now = run.kernel.cpu_limit_cores()?;
    let mut incidents = timeline.case.incidents_of(Some(name)).rev();
    let then = incidents.find_map(|incident| match &incident.evidence {
        Evidence::Throttle(throttle) if incident.cause == Cause::ContainerLimit => {
            throttle.limit_cores.filter(|&then| then < now)
        }
        _ => None,
    })?;
    Some(format!(
        "{name} was throttled until its CPU limit went from {} to {}.",
        cores(then),
        cores(now)
    ))
}
