//! Causes that Kubernetes states itself: hooks, a new sandbox, a disruption, a gate, a refusal.

use super::evidence::PodEvent;
use super::finding::{Finding, Severity, Verdict};
use super::timeline::{Clock, Stated, Timeline};
use crate::model::{Condition, ConditionKind, Exit, Pod};

/// A container that the kubelet stopped for a reason that an event gives.
pub fn stopped(timeline: &Timeline, exit: &Exit, why: Stated, event: &PodEvent) -> Finding {
    let (name, ago) = (&timeline.container.name, timeline.clock.ago(exit.time));
    let (verdict, summary, advice) = match why {
        Stated::PostStartHook => (
            Verdict::Killed,
            format!("The postStart hook of {name} failed, so the kubelet stopped it{ago}."),
            "Check the hook's command, and that it does not need the program to be up: it runs at once.",
        ),
        Stated::NewSandbox => (
            Verdict::NotRunning,
            format!(
                "The pod's sandbox was lost, so the kubelet stopped {name}{ago} to make a new one."
            ),
            "Its resources were not the cause. Look at the node's runtime and network plugin.",
        ),
    };
    Finding::problem(verdict, summary)
        .because(format!("The kubelet says: {}", event.text()))
        .advise(advice.to_owned())
}

/// A hook that failed while the kubelet was stopping a container.
pub fn failed_pre_stop<'a>(
    mut events: impl DoubleEndedIterator<Item = &'a PodEvent>,
) -> Option<String> {
    let event = events.rfind(|event| event.reason == "FailedPreStopHook")?;
    Some(format!("Its preStop hook failed: {}", event.text()))
}

/// Why the pod is being taken away, as a clause. An eviction by the kubelet has a verdict of its own.
fn disruption(pod: &Pod) -> Option<&'static str> {
    let condition = pod.condition(ConditionKind::Disrupted);
    let reasons = [
        pod.reason.as_deref(),
        condition.and_then(|it| it.reason.as_deref()),
    ];
    let known = |reason| match reason {
        "Terminated" | "Shutdown" | "NodeShutdown" => Some("its node shut down"),
        "EvictionByEvictionAPI" => {
            Some("it was evicted through the API, as by a drain or an autoscaler")
        }
        "PreemptionByScheduler" | "Preempting" => Some("a pod of higher priority needed its room"),
        "DeletionByTaintManager" => Some("its node has a taint that it does not tolerate"),
        "DeletionByPodGC" => Some("its node is gone"),
        "TerminationByKubelet" => Some("the kubelet ended it, as for a shutdown of the node"),
        _ => None,
    };
    let clause = reasons.into_iter().flatten().find_map(known);
    clause
        .or(condition.map(|_| "Kubernetes disrupted it"))
        .filter(|_| pod.reason.as_deref() != Some("Evicted"))
}

/// One sentence on a drain, a preemption or a shutdown, with Kubernetes' own words.
pub fn disrupted(pod: &Pod) -> Option<String> {
    let condition = pod.condition(ConditionKind::Disrupted);
    let message = pod
        .message
        .as_ref()
        .or(condition.and_then(|it| it.message.as_ref()));
    let said = message.map_or(".".to_owned(), |message| format!(": {}", message.trim()));
    Some(format!(
        "The pod was stopped because {}{said}",
        disruption(pod)?
    ))
}

/// A queue such as Kueue holds pods back in this way, which is no fault.
pub fn gated(pod: &Pod, unscheduled: &Condition, clock: Clock) -> Option<Finding> {
    unscheduled
        .reason
        .as_ref()
        .filter(|&reason| reason == "SchedulingGated")?;
    let length = pod
        .created
        .map(|created| format!(" for {}", clock.age(created)));
    let gates = match &pod.scheduling_gates[..] {
        [] => "a scheduling gate".to_owned(),
        gates => format!("the scheduling gate {}", gates.join(" and ")),
    };
    let summary = format!(
        "The pod has waited{} at {gates}.",
        length.unwrap_or_default()
    );
    let why = "No node is asked to take it until the controller that set the gate removes it.";
    Some(Finding::new(Verdict::Starting, Severity::Notice, summary).because(why.to_owned()))
}

pub fn turned_away(pod: &Pod) -> Option<Finding> {
    let message = pod.message.as_ref().filter(|_| pod.was_turned_away())?;
    let summary = format!(
        "The pod never ran, since its node refused it: {}",
        message.trim()
    );
    let advice = "Its own resources were not the cause. Relieve the node: it takes no such pod while that lasts.";
    Some(Finding::problem(Verdict::NotRunning, summary).advise(advice.to_owned()))
}
