//! What a pod's status says of the whole pod: evicted, unscheduled, stuck, finished or deleted.

use jiff::SignedDuration;

use super::evidence::PodEvidence;
use super::finding::{Finding, Raise, Severity, Verdict};
use super::timeline::{Clock, Timeline};
use super::unscheduled::pending;
use super::{oom, stated};
use crate::analysis::advice::patch::command;
use crate::analysis::sizing::memory_request_for;
use crate::model::kubelet::ContainerKind;
use crate::model::text::size;
use crate::model::{ConditionKind, EvictedFor, Evidence, Pod};

/// How long a pod may take to be created, or to go once its grace period is over.
const PATIENCE: SignedDuration = SignedDuration::from_secs(60);
const INIT_PATIENCE: SignedDuration = SignedDuration::from_mins(5);

pub fn eviction(case: &PodEvidence, clock: Clock) -> Option<Finding> {
    let pod = case.target.pod.as_deref();
    let recorded = case
        .incidents
        .iter()
        .find_map(|incident| match &incident.evidence {
            Evidence::Eviction(eviction) => Some((eviction, incident.start)),
            _ => None,
        });
    let from_record = recorded.map(|(eviction, time)| (eviction.reason, Some(time)));
    let (reason, time) = pod.and_then(Pod::eviction).or(from_record)?;
    let recorded = recorded.map(|(eviction, _)| eviction);
    let message = pod
        .and_then(|pod| pod.message.as_ref())
        .or(recorded.and_then(|it| it.message.as_ref()));
    let requested = recorded.and_then(|it| it.request_bytes).unwrap_or(0);
    // Samples that contradict the kubelet are not of the moment at which it decided.
    let was_above = message.is_some_and(|message| EvictedFor::tells_of_excess(message));
    let used = recorded
        .and_then(|it| it.working_set_bytes)
        .filter(|&used| reason == EvictedFor::NodeMemory && (used > requested || !was_above));
    let figures =
        used.map(|used| format!(": it used {} and requested {}", size(used), size(requested)));
    let summary = format!(
        "The pod was evicted{} {}{}.",
        clock.ago(time),
        reason.because(),
        figures.unwrap_or_default()
    );
    let mut finding = Finding::problem(Verdict::Evicted, summary)
        .because(message.map(|message| format!("The kubelet says: {}", message.trim())))
        .because(recorded.and_then(|it| oom::described(&it.neighbours)));
    let advice = match reason {
        EvictedFor::NodeMemory => match used.filter(|&used| used > requested) {
            Some(used) => {
                let mut lasting = pod
                    .iter()
                    .flat_map(|pod| &pod.containers)
                    .filter(|spec| spec.kind != ContainerKind::Init);
                finding = finding.raise(
                    Raise::RequestAgainstEviction,
                    memory_request_for(used as f64),
                );
                // The figure is the whole pod's, so it fits only a container that is alone.
                finding.container = lasting
                    .next()
                    .filter(|_| lasting.next().is_none())
                    .map(|spec| spec.name.clone());
                return Some(finding);
            }
            None if used.is_some() => {
                "It was within its request, so raise its priority or relieve the node."
            }
            None => {
                "Raise its memory request to what it uses, or its priority. \
                 `cgsight node` shows the order."
            }
        },
        EvictedFor::NodeDisk => {
            "Request the ephemeral-storage that it uses, or free space on the node."
        }
        EvictedFor::NodePids => {
            "Look for a pod that leaks processes, and set the kubelet's podPidsLimit."
        }
        EvictedFor::StorageLimit => {
            "Raise its ephemeral-storage limit, or write less to its logs, \
             emptyDirs and own filesystem."
        }
        EvictedFor::VolumeLimit => "Raise that volume's sizeLimit, or write less to it.",
        EvictedFor::Unknown => "Free or request more of the resource that the kubelet names.",
    };
    Some(finding.advise(advice.to_owned()))
}

/// Evicted and failed pods linger in the API for weeks, and deleted ones in the agent's incidents.
pub fn is_long_finished(case: &PodEvidence, clock: Clock) -> bool {
    let pod = case.target.pod.as_deref();
    let incidents = case.incidents.iter().map(|incident| incident.start).max();
    let ended = pod
        .and_then(|pod| pod.stopped().or(pod.created))
        .max(incidents);
    let is_stuck = case.target.is_listed == Some(true) && pod.is_some_and(|pod| !pod.is_finished());
    !case.target.is_living() && !is_stuck && clock.is_old(ended)
}

/// A container that the kubelet cannot, or will not yet, start.
pub fn waiting(timeline: &Timeline) -> Option<Finding> {
    let spec = timeline
        .spec()
        .filter(|_| !timeline.is_running() && timeline.case.target.is_living())?;
    let reason = spec.waiting_reason.as_deref()?;
    let advice = match reason {
        "ContainerCreating" | "PodInitializing" => return None,
        "CrashLoopBackOff" => timeline.logs(),
        _ if reason.contains("Image") => {
            Some("Check the image's name and tag, and the pull secret.".to_owned())
        }
        _ => None,
    };
    let is_done = timeline.exit.is_some_and(|exit| exit.code == 0) && reason == "CrashLoopBackOff";
    let summary = match (&spec.waiting_message, is_done) {
        (_, true) => format!(
            "{} keeps exiting with code 0, and is restarted each time: {reason}.",
            spec.name
        ),
        (Some(message), _) => format!("{} is waiting in {reason}: {}", spec.name, message.trim()),
        (None, _) => format!("{} is waiting in {reason}.", spec.name),
    };
    let pulled = timeline.events().rfind(|event| {
        event.text().starts_with("Failed to pull") || event.reason == "FailedPostStartHook"
    });
    Some(
        Finding::problem(Verdict::NotRunning, summary)
            .because(pulled.map(|event| event.text().to_owned()))
            .advise(advice),
    )
}

/// Warnings that do not keep a scheduled pod from starting.
const NOT_WHAT_HOLDS_IT: [&str; 4] = [
    "FailedScheduling",
    "MissingClusterDNS",
    "DNSConfigForming",
    "FailedToRetrieveImagePullSecret",
];

/// For a pod none of whose containers explains its state.
pub fn of_pod(case: &PodEvidence, clock: Clock) -> Option<Finding> {
    let Some(pod) = case
        .target
        .pod
        .as_deref()
        .filter(|_| !case.target.is_deleted())
    else {
        return case.target.is_deleted().then(|| deleted(case, clock));
    };
    let is_running = case
        .containers
        .iter()
        .any(|container| container.live().is_some());
    let age = pod.created.map(|created| clock.now.duration_since(created));
    if let Some(unscheduled) = pod.condition(ConditionKind::Unscheduled) {
        return stated::gated(pod, unscheduled, clock)
            .or_else(|| Some(pending(case, pod, unscheduled, clock)));
    }
    if let Some(refused) = stated::turned_away(pod) {
        return Some(refused);
    }
    if let Some(why) = stated::disrupted(pod) {
        let has_failed = pod.phase.as_deref() == Some("Failed");
        let severity = if has_failed {
            Severity::Problem
        } else {
            Severity::Notice
        };
        return Some(Finding::new(Verdict::NotRunning, severity, why));
    }
    match pod.phase.as_deref()? {
        "Succeeded" if !is_running => Some(Finding::new(
            Verdict::Completed,
            Severity::Ok,
            "The pod ran to its end.",
        )),
        "Failed" if !is_running => {
            let reason = pod.reason.as_ref().map(|reason| format!(" ({reason})"));
            let message = pod
                .message
                .as_ref()
                .map(|message| format!(": {}", message.trim()));
            let summary = format!(
                "The pod failed{}{}{}",
                clock.ago(pod.stopped()),
                reason.unwrap_or_default(),
                message.unwrap_or(".".to_owned())
            );
            Some(Finding::problem(Verdict::NotRunning, summary))
        }
        "Pending" => {
            let init = pod
                .containers
                .iter()
                .rfind(|spec| spec.started.is_some() && spec.kind == ContainerKind::Init);
            let (what, patience) = match init {
                Some(init) => (
                    format!("its init container {} has not finished", init.name),
                    INIT_PATIENCE,
                ),
                None if is_running => return None,
                None => ("its containers have not started".to_owned(), PATIENCE),
            };
            let warning = case
                .target
                .events_of(None)
                .rfind(|event| event.is_warning && !NOT_WHAT_HOLDS_IT.contains(&&*event.reason));
            let why = warning.map_or(".".to_owned(), |event| format!(": {}", event.text()));
            let summary = format!(
                "The pod was created{}, and {what}{why}",
                clock.ago(pod.created)
            );
            Some(match age.is_some_and(|age| age <= patience) {
                true => Finding::new(Verdict::Starting, Severity::Notice, summary),
                false => Finding::problem(Verdict::NotRunning, summary)
                    .advise(warning.is_none().then(|| describe(pod))),
            })
        }
        _ => gated(pod, clock),
    }
}

fn describe(pod: &Pod) -> String {
    let words = ["describe", "pod", "-n", &pod.namespace, &pod.name];
    format!("See `{}`.", command("kubectl", words))
}

/// Unready though its containers say that they are ready: a readiness gate, or a silent node.
fn gated(pod: &Pod, clock: Clock) -> Option<Finding> {
    let unready = pod.condition(ConditionKind::Unready)?;
    let since = unready
        .since
        .filter(|&since| clock.now.duration_since(since) > PATIENCE / 2)?;
    let mut lasting = pod
        .own_containers()
        .filter(|spec| spec.kind != ContainerKind::Init);
    let why = unready
        .message
        .as_deref()
        .unwrap_or("its node may have stopped reporting");
    lasting.all(|spec| spec.is_ready == Some(true)).then(|| {
        let summary = format!(
            "The pod has not been ready for {}, though its containers were: {why}.",
            clock.age(since)
        );
        Finding::problem(Verdict::NotReady, summary).advise(describe(pod))
    })
}

fn deleted(case: &PodEvidence, clock: Clock) -> Finding {
    let pod = case.target.pod.as_deref();
    let deleted = pod.and_then(|pod| pod.deleted);
    let grace =
        SignedDuration::from_secs(pod.and_then(|pod| pod.grace_seconds).unwrap_or(30).into());
    let is_overdue = deleted.is_some_and(|time| clock.now.duration_since(time) > grace + PATIENCE);
    let ago = clock.ago(deleted);
    let finding = if is_overdue && case.target.is_listed == Some(true) {
        Finding::problem(
            Verdict::NotRunning,
            format!("The pod was deleted{ago}, and is stuck in Terminating."),
        )
        .advise("Look for a finalizer on it, and check that its node is Ready.".to_owned())
    } else {
        Finding::new(
            Verdict::Deleted,
            Severity::Ok,
            format!("The pod was deleted{ago}."),
        )
    };
    finding
        .because(pod.and_then(stated::disrupted))
        .because(stated::failed_pre_stop(case.target.events_of(None)))
}
