//! Putting the findings together, so that each root cause is told once.

use super::cure::{self, Failure};
use super::evidence::PodEvidence;
use super::finding::{Finding, Severity, Verdict};
use super::program::KnownProgram;
use super::summary::ContainerSummary;
use super::timeline::{Clock, Outcome, Timeline};
use super::{
    exits, heap, memory, node, oom, pids, pod_state, probes, slowness, stated, threads, unresized,
};
use crate::model::text::cpu_amount;
use crate::model::{Cause, Evidence};

#[derive(Default)]
pub struct Judgement {
    pub findings: Vec<Finding>,
    pub cured: Vec<String>,
    pub untested: Vec<String>,
}

impl Judgement {
    fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Stands(finding) => self.findings.push(*finding),
            Outcome::Cured(sentence) => self.cured.push(sentence),
            Outcome::Untested(sentence) => self.untested.push(sentence),
        }
    }

    fn has(&self, verdict: Verdict) -> bool {
        self.findings.iter().any(|it| it.verdict == verdict)
    }

    fn was_changed(&self) -> bool {
        !self.cured.is_empty() || !self.untested.is_empty()
    }

    fn problems(&mut self) -> impl Iterator<Item = &mut Finding> {
        self.findings
            .iter_mut()
            .filter(|it| it.severity == Severity::Problem)
    }
}

pub fn judge(case: &PodEvidence, containers: &[ContainerSummary], clock: Clock) -> Judgement {
    let timelines: Vec<Timeline> = (case.containers.iter())
        .map(|container| Timeline::of(case, container, clock))
        .collect();
    let mut all = Judgement::default();
    all.findings.extend(pod_state::eviction(case, clock));
    all.findings
        .extend(oom::unattributed(case, &timelines, clock));
    all.findings
        .extend(memory::pod_held_at_high(case, clock.now));
    all.findings.extend(pids::of_pod(case, clock));
    for (timeline, facts) in timelines.iter().zip(containers) {
        if timeline.spec().is_none_or(|spec| !spec.is_ephemeral) {
            let own = judge_container(timeline, facts);
            all.findings.extend(own.findings);
            all.cured.extend(own.cured);
            all.untested.extend(own.untested);
        }
    }
    // Whichever container reclaims, it is the pod's memory.high that makes it.
    if all.has(Verdict::MemoryHigh) {
        all.findings
            .retain(|it| it.verdict != Verdict::MemoryReclaim);
    }
    if !all.has(Verdict::OomKilled) && !all.was_changed() {
        all.findings.extend(oom::forgotten(case, clock));
    }
    all.findings.extend(node::of_pod(case));
    let resize = unresized::of_pod(&case.target, clock);
    let worst = all.problems().min_by_key(|it| it.rank());
    match worst {
        Some(worst) => {
            let disrupted = case.target.pod.as_deref().and_then(stated::disrupted);
            worst
                .evidence
                .extend(disrupted.into_iter().chain(resize.map(|it| it.summary)));
        }
        None => all
            .findings
            .extend(pod_state::of_pod(case, clock).into_iter().chain(resize)),
    }
    if let Some(change) = all
        .untested
        .first()
        .filter(|_| all.findings.iter().all(|it| it.severity == Severity::Ok))
    {
        let advice = "Ask again once it has run past the point at which it failed.";
        let finding = Finding::new(Verdict::Untested, Severity::Notice, change);
        all.findings.push(finding.advise(advice.to_owned()));
    }
    all
}

/// One finding for each root cause. What only follows from one is told under it.
fn judge_container(timeline: &Timeline, facts: &ContainerSummary) -> Judgement {
    let mut own = Judgement::default();
    exits::of_container(timeline)
        .into_iter()
        .for_each(|outcome| own.add(outcome));
    for now in slowness::of_container(timeline.case, timeline.container, facts) {
        let is_retold = own.problems().any(|earlier| {
            let is_memory = matches!(
                now.verdict,
                Verdict::NearMemoryLimit
                    | Verdict::HeapFilling
                    | Verdict::MemorySpikes
                    | Verdict::MemoryReclaim
            );
            earlier.verdict == now.verdict
                || (matches!(earlier.verdict, Verdict::OomKilled | Verdict::HeapExhausted)
                    && is_memory)
        });
        own.findings.extend((!is_retold).then_some(now));
    }
    if !own.was_changed() && !own.has(Verdict::Throttled) {
        earlier_throttling(timeline)
            .into_iter()
            .for_each(|outcome| own.add(outcome));
    }
    if let Some(state) = probes::unready(timeline).or_else(|| pod_state::waiting(timeline)) {
        add_state(timeline, state, &mut own.findings);
    }
    let program = KnownProgram::of(timeline.case, &facts.name);
    let conclude = |mut finding: Finding| {
        finding.container = Some(facts.name.clone());
        let Some(program) = program else {
            return finding;
        };
        threads::beside_limit(
            heap::beside_limit(finding, program),
            facts.slowdown.as_ref(),
            program,
        )
    };
    own.findings = own.findings.into_iter().map(conclude).collect();
    own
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
            let is_restarting = matches!(
                reason,
                Some("CrashLoopBackOff" | "RunContainerError" | "PostStartHookError")
            );
            is_restarting && problems.next().is_some()
        }
        _ => problems.next().is_some(),
    };
    findings.extend((!is_told).then_some(state));
}

/// Under a limit that has since been raised.
fn earlier_throttling(timeline: &Timeline) -> Option<Outcome> {
    let (name, run) = (&timeline.container.name, timeline.container.live()?);
    let now = run.kernel.cpu_limit_cores()?;
    let mut incidents = timeline.case.incidents_of(Some(name)).rev();
    let then = incidents.find_map(|incident| match &incident.evidence {
        Evidence::Throttle(throttle) if incident.cause == Cause::ContainerLimit => {
            throttle.limit_cores.filter(|&then| then < now)
        }
        _ => None,
    })?;
    let change = format!(
        "{name} was throttled until its CPU limit went from {} to {}.",
        cpu_amount(then),
        cpu_amount(now)
    );
    let failure = Failure {
        cpu_cores: Some(then),
        ..Failure::default()
    };
    Some(cure::judge(timeline, change, failure))
}
