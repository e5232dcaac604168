//! Failed probes, and what made them fail.

use super::cure::{self, Failure};
use super::evidence::PodEvent;
use super::finding::{Finding, Raise, SetOn, Severity, Verdict, of_size};
use super::slowness::time_lost_in;
use super::timeline::{Outcome, ProbeKill, Timeline, failed_probe};
use crate::analysis::advice::patch::command;
use crate::analysis::sizing::limit_for_probe;
use crate::model::kubelet::ContainerKind;
use crate::model::text::{cpu_amount, percent};
use crate::model::{
    Cause, ConditionKind, Evidence, Incident, ProbeKind, SlowdownCause, ThrottleEvidence,
};

/// The share of the time in which a probe failed that a resource must account for to be blamed.
const BLAMED_SHARE: f64 = 0.4;
/// A run that is killed sooner than this after its probe's first chance was still starting.
const START_UP_FACTOR: f64 = 1.5;
const LEAST_PATIENCE_SECONDS: i64 = 10;

/// The time before a kill in which the probe failed, in Unix seconds.
#[derive(Clone, Copy)]
struct Failing {
    from: f64,
    to: f64,
    is_start_up: bool,
}

impl Failing {
    fn before(timeline: &Timeline, kill: ProbeKill) -> Option<Self> {
        let probe = timeline.spec().and_then(|spec| spec.probe(kill.kind));
        let (delay, length) = probe.map_or((0, 30), |probe| {
            (probe.delay_seconds, probe.failing_seconds)
        });
        let (delay, length) = (f64::from(delay), f64::from(length));
        let ended = kill.time?.as_second() as f64;
        let started = kill
            .started
            .map_or(f64::MIN, |time| time.as_second() as f64);
        let to = (ended - timeline.grace_seconds(kill.exit_code, Some(kill.kind)) as f64)
            .max((started + length).min(ended));
        Some(Self {
            from: (to - length).max(started),
            to,
            is_start_up: to - started <= delay + START_UP_FACTOR * length + 10.0,
        })
    }

    fn share_of(self, incident: &Incident) -> f64 {
        let start = incident.start.as_millisecond() as f64 / 1000.0;
        let overlap = (start + incident.duration_seconds).min(self.to) - start.max(self.from);
        overlap.max(0.0) / (self.to - self.from).max(1.0)
    }
}

pub fn killed(timeline: &Timeline, kill: ProbeKill) -> Outcome {
    let (kind, is_certain) = (kill.kind, kill.is_certain);
    let (name, probe) = (&timeline.container.name, kind.name());
    let ago = timeline.clock.ago(kill.time);
    let answer = last_failure(timeline, kind).map(|event| event.text().to_owned());
    // No amount of CPU mends a wrong path or password.
    let is_misconfigured = answer.as_ref().is_some_and(|answer| {
        answer.contains("statuscode: 40") || answer.contains("executable file not found")
    });
    let failing = Failing::before(timeline, kill).filter(|_| !is_misconfigured);
    let likely = if is_certain { "" } else { "most likely " };
    let effect = format!("so its {probe} probe {likely}failed");
    let cause = failing.and_then(|failing| {
        throttled(timeline, kill, failing, &effect)
            .or_else(|| held_at_high(timeline, failing, &effect).map(Outcome::from))
            .or_else(|| starved(timeline, &effect).map(Outcome::from))
    });
    let exit = (kill.exit_code).map_or(
        ", though the status does not show that yet".to_owned(),
        |code| format!(" (exit code {code})"),
    );
    let finding = match cause {
        Some(Outcome::Stands(finding)) => finding.so(answer).so(format!(
            "The kubelet {likely}killed it for that{ago}{exit}."
        )),
        Some(cured) => return cured,
        None => {
            let summary =
                format!("{name} {likely}failed its {probe} probe, so the kubelet killed it{ago}.");
            let was_watched = timeline.clock.was_watched(kill.started);
            let seen = match was_watched {
                true => "No CPU limit or memory.high held it back at the time.",
                false => "The agent has no record of that run, so throttling cannot be ruled out.",
            };
            Finding::problem(Verdict::Killed, summary)
                .because(answer)
                .because((!is_misconfigured).then(|| seen.to_owned()))
                .advise("Check what the probe asks for, and its timeout.".to_owned())
                .advise(timeline.logs())
        }
    };
    let patience = match kind {
        ProbeKind::Startup => "Or raise the startup probe's failureThreshold, to give it longer.",
        _ => "If it only needs longer to start, add a startup probe.",
    };
    let is_start_up = failing.is_some_and(|failing| failing.is_start_up);
    let guessed = "That is inferred from the exit code and the probe's timing; no event says so.";
    finding
        .because((!is_certain).then(|| guessed.to_owned()))
        .advise(is_start_up.then(|| patience.to_owned()))
        .into()
}

fn last_failure<'a>(timeline: &Timeline<'a>, kind: ProbeKind) -> Option<&'a PodEvent> {
    timeline
        .events()
        .rfind(|event| failed_probe(event) == Some(kind))
}

fn throttled(
    timeline: &Timeline,
    kill: ProbeKill,
    failing: Failing,
    effect: &str,
) -> Option<Outcome> {
    let name = &timeline.container.name;
    let ratio = |throttle: &ThrottleEvidence| {
        (throttle.throttled_periods as f64 / throttle.periods.max(1) as f64).min(1.0)
    };
    let episodes: Vec<(f64, &Incident, &ThrottleEvidence)> =
        (timeline.case.incidents_of(Some(name)))
            .filter_map(|incident| match &incident.evidence {
                Evidence::Throttle(throttle) => Some((
                    failing.share_of(incident) * ratio(throttle),
                    incident,
                    throttle,
                )),
                _ => None,
            })
            .collect();
    let share: f64 = episodes.iter().map(|(share, ..)| share).sum();
    let worst = episodes.into_iter().max_by(|a, b| a.0.total_cmp(&b.0));
    let (_, incident, throttle) = worst.filter(|_| share >= BLAMED_SHARE)?;
    let limit = throttle.limit_cores?;
    let pod = timeline.case.present_pod()?;
    let is_pods = incident.cause == Cause::PodLimit;
    let (whose, present) = match is_pods {
        true => ("the pod's", pod.limits.cpu_cores),
        false => ("its", timeline.present()?.limits.cpu_cores),
    };
    if present.is_none_or(|present| present > limit + 0.011) {
        let (then, now) = (
            cpu_amount(limit),
            present.map_or("none".to_owned(), cpu_amount),
        );
        let change = format!(
            "{name} was throttled, {effect}, until {whose} CPU limit went from {then} to {now}."
        );
        let failure = Failure {
            time: kill.time,
            started: kill.started,
            was_unready: true,
            ..Failure::default()
        };
        return Some(cure::judge(timeline, change, failure));
    }
    let when = if failing.is_start_up {
        " while starting"
    } else {
        ""
    };
    let summary = format!(
        "{name} was throttled{when} by {whose} CPU limit of {}, {effect}.",
        cpu_amount(limit)
    );
    let wanted = throttle.burst_limit_cores.unwrap_or(throttle.demand_cores);
    let finding = Finding::problem(Verdict::Throttled, summary)
        .because(format!(
            "In that run it was throttled in {} of {} periods ({}).",
            throttle.throttled_periods,
            throttle.periods,
            percent(ratio(throttle))
        ))
        .raise(Raise::CpuLimitForProbe, limit_for_probe(wanted, limit))
        .on(if is_pods {
            SetOn::Pod
        } else {
            SetOn::Container
        });
    Some(finding.into())
}

fn held_at_high(timeline: &Timeline, failing: Failing, effect: &str) -> Option<Finding> {
    let (name, case) = (&timeline.container.name, timeline.case);
    let mut incidents = case.incidents_of(Some(name)).chain(case.incidents_of(None));
    let high = incidents.find_map(|incident| match &incident.evidence {
        Evidence::MemoryHigh(high) if failing.share_of(incident) >= BLAMED_SHARE => Some(high),
        _ => None,
    })?;
    let summary = format!(
        "{name} was stalled at a memory.high{}, {effect}.",
        of_size(high.high_bytes)
    );
    let limit = timeline.present().and_then(|spec| spec.limits.memory_bytes);
    Some(super::memory::past_high(
        Finding::problem(Verdict::MemoryHigh, summary),
        high.high_bytes,
        limit,
    ))
}

/// By something other than a limit of its own.
fn starved(timeline: &Timeline, effect: &str) -> Option<Finding> {
    let slowdown = timeline.container.slowdown_before_exit.as_ref()?;
    let (verdict, lost, what, advice) = match slowdown.cause {
        SlowdownCause::Contention => (
            Verdict::Contention,
            slowdown.contention_seconds,
            "waited for a CPU that others were using",
            "Raise its CPU request, which sets its weight against its neighbours.",
        ),
        SlowdownCause::MemoryReclaim => (
            Verdict::MemoryReclaim,
            slowdown.memory_seconds,
            "spent its time reclaiming memory",
            "Raise its memory limit if it had filled it, or else its request.",
        ),
        SlowdownCause::Io => (
            Verdict::Io,
            slowdown.io_seconds,
            "waited for storage",
            "Check the volume's IOPS and throughput limits, and who else uses the disk.",
        ),
        _ => return None,
    };
    let summary = format!("{} {what}, {effect}.", timeline.container.name);
    let evidence = time_lost_in("its last", slowdown);
    (lost? >= BLAMED_SHARE * slowdown.seconds).then(|| {
        Finding::problem(verdict, summary)
            .because(evidence)
            .advise(advice.to_owned())
    })
}

/// A running container that gets no traffic. It is a notice while its probes still give it time.
pub fn unready(timeline: &Timeline) -> Option<Finding> {
    let (spec, clock) = (timeline.spec()?, timeline.clock);
    let is_unready = spec.is_ready == Some(false) && spec.kind != ContainerKind::Init;
    let started = spec.started.filter(|_| {
        is_unready && timeline.case.target.is_living() && !timeline.container.has_just_stopped()
    })?;
    let probes = [ProbeKind::Startup, ProbeKind::Readiness].map(|kind| spec.probe(kind));
    let patience: i64 = (probes.into_iter().flatten())
        .map(|probe| i64::from(probe.delay_seconds) + i64::from(probe.failing_seconds))
        .sum();
    let failure = [ProbeKind::Readiness, ProbeKind::Startup]
        .into_iter()
        .filter_map(|kind| last_failure(timeline, kind))
        .max_by_key(|event| event.last)
        .map(|event| event.text().to_owned());
    let (name, age) = (&spec.name, clock.age(started));
    if clock.now.duration_since(started).as_secs() <= patience.max(LEAST_PATIENCE_SECONDS) {
        let summary = format!("{name} started {age} ago, and is not ready yet.");
        return Some(Finding::new(Verdict::Starting, Severity::Notice, summary).because(failure));
    }
    let pod = timeline.case.target.pod.as_ref()?;
    let since = pod
        .condition(ConditionKind::Unready)
        .and_then(|unready| unready.since);
    let since = since.unwrap_or(started).max(started);
    let length = clock.age(since);
    let why = match spec.probe(ProbeKind::Readiness) {
        Some(_) => "has failed its readiness probe",
        None => "has not been ready",
    };
    let summary = format!("{name} runs, but {why} for {length}, so the pod gets no traffic.");
    let logs = command(
        "kubectl",
        ["logs", "-n", &pod.namespace, &pod.name, "-c", name],
    );
    let advice = format!("Check what the probe asks for, and read `{logs}`.");
    Some(
        Finding::problem(Verdict::NotReady, summary)
            .because(failure)
            .advise(advice),
    )
}
