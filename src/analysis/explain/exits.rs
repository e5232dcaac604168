//! Why a pod or a container stopped: an OOM kill, an eviction, another SIGKILL, or a crash.

use jiff::{SignedDuration, Timestamp};

use super::evidence::{ContainerEvidence, PodEvidence};
use super::finding::{Finding, Severity, Verdict, memory_quantity};
use crate::model::text;
use crate::model::text::{count, size, utc};
use crate::model::{
    Cause, Container, Evidence, Exit, Incident, IncidentKind, MemorySplit, OomEvidence, Pod,
};

/// An older death of a container that has run ever since is history, not the problem.
const RECENT: SignedDuration = SignedDuration::from_hours(1);
/// How far the runtime's time of an exit may be from the kill behind it.
const SAME_DEATH: SignedDuration = SignedDuration::from_secs(15);
const SIGKILL_EXIT: i32 = 137;

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    /// Since when the agent would have seen an OOM kill.
    pub watched_since: Timestamp,
}

impl Clock {
    fn ago(self, time: Option<Timestamp>) -> String {
        let seconds = |time| self.now.duration_since(time).as_secs().max(1) as f64;
        time.map(|time| format!(" {} ago", text::seconds(seconds(time))))
            .unwrap_or_default()
    }

    fn severity(self, time: Option<Timestamp>, is_running: bool) -> Severity {
        let is_old = time.is_some_and(|time| self.now.duration_since(time) > RECENT);
        if is_old && is_running {
            Severity::Notice
        } else {
            Severity::Problem
        }
    }
}

pub fn eviction(pod: &Pod) -> Option<Finding> {
    pod.reason.as_ref().filter(|&reason| reason == "Evicted")?;
    let summary = "The kubelet evicted the pod. That is not an OOM kill, even though its containers may show exit 137.";
    let advice = match &pod.message {
        Some(message) if !message.to_lowercase().contains("memory") => {
            "Free or request more of the resource that the kubelet names."
        }
        _ => {
            "Raise the memory request to what the pod really uses, or raise its priority: pods above their \
              request go first, lowest priority first. `cgsight node` shows the order."
        }
    };
    let said = pod
        .message
        .as_ref()
        .map(|message| format!("The kubelet says: {}", message.trim()));
    Some(
        Finding::problem(Verdict::Evicted, summary)
            .because(said)
            .advise(advice.to_owned()),
    )
}

/// Evicted and failed pods linger in the API for weeks.
pub fn is_long_finished(pod: &Pod, clock: Clock) -> bool {
    let last_exit = pod
        .containers
        .iter()
        .filter_map(|container| container.last_exit.as_ref()?.time)
        .max();
    pod.is_finished() && last_exit.is_some_and(|time| clock.now.duration_since(time) > RECENT)
}

pub fn pod_state(pod: &Pod) -> Option<Finding> {
    let phase = pod.phase.as_deref()?;
    if phase == "Succeeded" {
        return Some(Finding::new(
            Verdict::Completed,
            Severity::Ok,
            "The pod ran to its end.",
        ));
    }
    let is_idle = pod
        .containers
        .iter()
        .all(|container| container.started.is_none());
    (phase == "Failed" || is_idle).then(|| {
        let waiting = pod
            .containers
            .iter()
            .find_map(|container| container.waiting_reason.as_ref());
        let reason = pod
            .reason
            .as_ref()
            .or(waiting)
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        Finding::problem(
            Verdict::NotRunning,
            format!("No container is running; the pod's phase is {phase}{reason}."),
        )
        .because(pod.message.clone())
        .advise(format!(
            "See the events in `kubectl describe pod -n {} {}`.",
            pod.namespace, pod.name
        ))
    })
}

/// An OOM kill for which the agent could name only the pod.
pub fn unattributed_oom(case: &PodEvidence, clock: Clock) -> Option<Finding> {
    let ooms: Vec<&Incident> = case
        .incidents_of(None)
        .filter(|i| i.kind == IncidentKind::Oom)
        .collect();
    let last = ooms.last()?;
    let is_claimed = |container: &ContainerEvidence| {
        last_exit(container).is_some_and(|exit| is_death_of(exit, last))
    };
    (!case.containers.iter().any(is_claimed))
        .then(|| post_mortem("A container of the pod", &ooms, true, clock))?
}

pub fn of_container(
    case: &PodEvidence,
    container: &ContainerEvidence,
    clock: Clock,
) -> Vec<Finding> {
    let exit = last_exit(container);
    let unnamed = case
        .incidents_of(None)
        .filter(|oom| exit.is_some_and(|exit| is_death_of(exit, oom)));
    let mut ooms: Vec<&Incident> = case
        .incidents_of(Some(&container.name))
        .chain(unnamed)
        .collect();
    ooms.retain(|incident| incident.kind == IncidentKind::Oom);
    ooms.sort_by_key(|oom| oom.start);
    let is_running = container.live().is_some();
    let mut findings = Vec::from_iter(post_mortem(&container.name, &ooms, is_running, clock));
    let (Some(pod), Some(spec)) = (&case.target.pod, &container.spec) else {
        return findings;
    };

    // A recording can hold a later status than its moment, and a finished Job's sidecars are stopped by signal.
    let is_fault = |exit: &&Exit| {
        exit.time
            .is_none_or(|time| time.duration_since(clock.now) < SAME_DEATH)
            && (is_oom(exit) || (exit.code != 0 && pod.phase.as_deref() != Some("Succeeded")))
    };
    let is_explained = |exit: &Exit| {
        ooms.iter().any(|oom| is_death_of(exit, oom))
            || (is_oom(exit) && !ooms.is_empty())
            || (eviction(pod).is_some() && !is_oom(exit))
    };
    if let Some(exit) = exit.filter(is_fault).filter(|exit| !is_explained(exit)) {
        let finding = reported_exit(pod, spec, exit, clock);
        findings.push(Finding {
            severity: clock.severity(exit.time, is_running),
            ..finding
        });
    }
    if let Some(first) = findings.first_mut().filter(|_| spec.restarts > 0) {
        let waiting = spec
            .waiting_reason
            .as_ref()
            .map(|reason| format!(", and is now in {reason}"));
        first.evidence.push(format!(
            "It has restarted {}{}.",
            count(spec.restarts as usize, "time"),
            waiting.unwrap_or_default()
        ));
    }
    let is_stuck =
        |reason: &&String| !matches!(reason.as_str(), "ContainerCreating" | "PodInitializing");
    if let Some(reason) = spec
        .waiting_reason
        .as_ref()
        .filter(is_stuck)
        .filter(|_| findings.is_empty())
    {
        let advice = format!(
            "See the events in `kubectl describe pod -n {} {}`.",
            pod.namespace, pod.name
        );
        findings.push(
            Finding::problem(
                Verdict::NotRunning,
                format!("{} is waiting: {reason}.", spec.name),
            )
            .advise(advice),
        );
    }
    findings
}

fn last_exit(container: &ContainerEvidence) -> Option<&Exit> {
    container.spec.as_ref()?.last_exit.as_ref()
}

fn is_oom(exit: &Exit) -> bool {
    exit.reason.as_deref() == Some("OOMKilled")
}

/// The runtime often misses an OOM kill, and then reports a plain exit 137.
fn is_death_of(exit: &Exit, incident: &Incident) -> bool {
    incident.kind == IncidentKind::Oom
        && (is_oom(exit) || exit.code == SIGKILL_EXIT)
        && exit
            .time
            .is_some_and(|time| time.duration_since(incident.start).abs() <= SAME_DEATH)
}

/// An exit that only Kubernetes tells of.
fn reported_exit(pod: &Pod, spec: &Container, exit: &Exit, clock: Clock) -> Finding {
    let (name, ago) = (&spec.name, clock.ago(exit.time));
    let reason = exit
        .reason
        .as_ref()
        .map(|reason| format!(" ({reason})"))
        .unwrap_or_default();
    let status = format!("Kubernetes reports exit code {}{reason}.", exit.code);
    let was_watched = exit.time.is_some_and(|time| time >= clock.watched_since);
    let logs = format!(
        "Read its last output: `kubectl logs -n {} {} -c {name} --previous`.",
        pod.namespace, pod.name
    );
    if is_oom(exit) {
        let advice = match spec.limits.memory_bytes {
            Some(limit) => {
                format!("Raise the memory limit of {}; try {}.", size(limit), memory_quantity(limit, 1.5))
            }
            None => "It has no limit of its own, so the pod or the node ran out: raise its memory request."
                .to_owned(),
        };
        let missing = if was_watched {
            "The agent holds no record of this kill."
        } else {
            "It was before the agent began to watch, so there is no post-mortem."
        };
        Finding::problem(Verdict::OomKilled, format!("{name} was OOM-killed{ago}."))
            .because(status)
            .because(missing.to_owned())
            .advise(advice)
    } else if exit.code == SIGKILL_EXIT {
        let kernel = if was_watched {
            "The kernel counted no OOM kill in the pod at that time."
        } else {
            "It was before the agent began to watch, so an OOM kill that the runtime missed cannot be ruled out."
        };
        let targets = "More memory will not help. Look in the pod's events for a failed liveness probe, a stop that outlasted its grace period, or a kill from the node.";
        let (qualifier, advice) = if was_watched {
            (", and not by the OOM killer", targets)
        } else {
            (
                "",
                targets.trim_start_matches("More memory will not help. "),
            )
        };
        Finding::problem(
            Verdict::Killed,
            format!("{name} was killed by SIGKILL{ago}{qualifier}."),
        )
        .because(status)
        .because(kernel.to_owned())
        .advise(advice.to_owned())
    } else {
        Finding::problem(
            Verdict::Crashed,
            format!(
                "{name} exited with code {}{ago}. That is neither an OOM kill nor an eviction.",
                exit.code
            ),
        )
        .because(status)
        .advise(logs)
    }
}

fn post_mortem(name: &str, ooms: &[&Incident], is_running: bool, clock: Clock) -> Option<Finding> {
    let last = ooms.last()?;
    let Evidence::Oom(oom) = &last.evidence else {
        return None;
    };
    let limit = oom
        .limit_bytes
        .map(|bytes| format!(" of {}", size(bytes)))
        .unwrap_or_default();
    let whose = match last.cause {
        Cause::ContainerLimit | Cause::CgroupLimit => format!(" at its own memory limit{limit}"),
        Cause::PodLimit | Cause::ParentLimit => {
            format!(" at the pod's memory limit{limit}, which its containers share")
        }
        Cause::KubepodsLimit => {
            format!(" because the node's pods together reached their limit{limit}, not its own")
        }
        Cause::Node => " because the node ran out of memory, not at its own limit".to_owned(),
        Cause::Unknown => String::new(),
    };
    let ago = clock.ago(Some(last.start));
    let summary = match oom.survived {
        Some(true) => format!(
            "{name} lost a process to the OOM killer{ago}{whose}. The container lived on, so Kubernetes may show nothing."
        ),
        _ => format!("{name} was OOM-killed{ago}{whose}."),
    };
    let finding = Finding::new(
        Verdict::OomKilled,
        clock.severity(Some(last.start), is_running),
        summary,
    )
    .because(format!(
        "The agent saw {}, the last at {}.",
        count(ooms.len(), "OOM kill"),
        utc(last.start)
    ))
    .because(growth(oom))
    .because(oom.split.as_ref().and_then(split));
    Some(Finding {
        advice: oom_advice(last.cause, oom),
        ..finding
    })
}

fn growth(oom: &OomEvidence) -> Option<String> {
    let peak = oom.peak_bytes?;
    let rate = oom.growth_bytes_per_second.filter(|&rate| rate > 0.0);
    let rate = rate
        .map(|rate| format!(", growing by {} a second", text::bytes(rate)))
        .unwrap_or_default();
    // Points come only with a change, so the rise began within a second of the one after the last low.
    let rise = oom
        .timeline
        .windows(2)
        .rfind(|pair| pair[0].usage_bytes < peak / 2 && pair[0].offset_seconds < 0.0);
    let rise = rise.map(|pair| {
        (
            pair[0].usage_bytes,
            -pair[0].offset_seconds.max(pair[1].offset_seconds - 1.0),
        )
    });
    let before = rise.filter(|&(_, seconds)| seconds < 30.0).map(|(usage, seconds)| {
        let (usage, seconds) = (size(usage), text::seconds(seconds));
        format!(" It went from {usage} to the kill in {seconds}, too fast for a scraped graph to show.")
    });
    Some(format!(
        "Memory peaked at {}{rate}.{}",
        size(peak),
        before.unwrap_or_default()
    ))
}

fn split(split: &MemorySplit) -> Option<String> {
    let parts = [
        (split.anon_bytes, "anonymous"),
        (split.cache_bytes, "page cache"),
        (split.shmem_bytes, "shmem and tmpfs"),
        (split.kernel_bytes, "kernel"),
        (split.socket_bytes, "sockets"),
    ];
    let named: Vec<String> = parts
        .iter()
        .filter_map(|&(bytes, kind)| Some(format!("{} {kind}", size(bytes.filter(|&b| b > 0)?))))
        .collect();
    (!named.is_empty()).then(|| format!("Shortly before, it was {}.", named.join(", ")))
}

fn oom_advice(cause: Cause, oom: &OomEvidence) -> Vec<String> {
    let reached = oom.limit_bytes.or(oom.peak_bytes);
    let attempt = reached
        .map(|bytes| format!("; try {}", memory_quantity(bytes, 1.5)))
        .unwrap_or_default();
    let unknown_need = "The kill hides how much it wanted, so check the peak again afterwards.";
    let mut advice = vec![match cause {
        Cause::KubepodsLimit | Cause::Node => {
            "The node is overcommitted. Raise this pod's memory request to what it uses, which \
            also lowers its oom_score_adj, and see in `cgsight node` who is furthest above their request."
                .to_owned()
        }
        Cause::PodLimit | Cause::ParentLimit => {
            format!("Raise the pod's memory limit{attempt}. {unknown_need}")
        }
        _ => format!("Raise the memory limit{attempt}. {unknown_need}"),
    }];
    if oom
        .split
        .as_ref()
        .is_some_and(|split| split.shmem_bytes > split.anon_bytes)
    {
        advice.push("Most of it was tmpfs or shared memory: look for files piling up in /dev/shm or a memory-backed emptyDir.".into());
    }
    advice
}
