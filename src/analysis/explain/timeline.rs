//! One container's kills, exit and events, matched by time, and what ended its last run.

use jiff::{SignedDuration, Timestamp};

use super::evidence::{ContainerEvidence, PodEvent, PodEvidence};
use super::finding::{Finding, Severity};
use crate::analysis::advice::patch::command;
use crate::model::kubelet::ContainerKind;
use crate::model::{
    ConditionKind, Container, Evidence, Exit, Incident, OomEvidence, ProbeKind, text,
};

/// An older death of a container that has run ever since is history, not the problem.
pub const RECENT: SignedDuration = SignedDuration::from_hours(1);
/// Objects are saved, and nodes' clocks differ, by up to this much.
const STATUS_LEAD: SignedDuration = SignedDuration::from_secs(10);
/// How far the runtime's time of an exit may be from the kill behind it.
const SAME_DEATH_SECONDS: f64 = 15.0;
/// The API's times are in whole seconds.
const ROUNDING: SignedDuration = SignedDuration::from_secs(2);
pub const SIGKILL_EXIT: i32 = 137;
pub const SIGTERM_EXIT: i32 = 143;

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    /// Since when an agent would have seen an OOM kill. `None` without one.
    pub watched_since: Option<Timestamp>,
}

impl Clock {
    pub fn age(self, time: Timestamp) -> String {
        text::seconds(self.now.duration_since(time).as_secs().max(1) as f64)
    }

    /// " 12 s ago", or nothing.
    pub fn ago(self, time: Option<Timestamp>) -> String {
        time.map_or(String::new(), |time| format!(" {} ago", self.age(time)))
    }

    pub fn is_old(self, time: Option<Timestamp>) -> bool {
        time.is_some_and(|time| self.now.duration_since(time) > RECENT)
    }

    pub fn was_watched(self, time: Option<Timestamp>) -> bool {
        self.watched_since.is_some() && time >= self.watched_since
    }
}

/// What a timeline comes to.
pub enum Outcome {
    Stands(Box<Finding>),
    /// The setting that was to blame has been changed, and the container has got further since.
    Cured(String),
    /// It has been changed, and nothing shows yet whether that helped.
    Untested(String),
}

impl From<Finding> for Outcome {
    fn from(finding: Finding) -> Self {
        Self::Stands(Box::new(finding))
    }
}

#[derive(Clone, Copy)]
pub struct Kill<'a> {
    pub incident: &'a Incident,
    pub oom: &'a OomEvidence,
}

impl<'a> Kill<'a> {
    pub fn of(incident: &'a Incident) -> Option<Self> {
        match &incident.evidence {
            Evidence::Oom(oom) => Some(Self { incident, oom }),
            _ => None,
        }
    }

    /// The runtime often misses an OOM kill, and then reports a plain exit 137 or a failed start.
    pub fn explains(self, exit: &Exit) -> bool {
        let is_violent = is_oom(exit) || exit.code == SIGKILL_EXIT || exit.start_error.is_some();
        let earliest = -SAME_DEATH_SECONDS - self.oom.unseen_seconds.unwrap_or(0.0);
        let offset = exit
            .time
            .map(|time| time.duration_since(self.incident.start).as_secs_f64());
        is_violent && offset.is_some_and(|offset| (earliest..=SAME_DEATH_SECONDS).contains(&offset))
    }
}

/// Why the last run ended.
#[derive(Clone, Copy, Debug)]
pub enum Ending<'a> {
    /// It finished, or Kubernetes stopped it on purpose.
    Intended,
    RecordedKill,
    /// Only the status says so.
    UnrecordedKill,
    Probe {
        kind: ProbeKind,
        is_certain: bool,
    },
    Stated(Stated, &'a PodEvent),
    /// The kubelet made the exit up, and nobody saw a signal.
    Unobserved,
    FailedToStart,
    Signal,
    Crash,
}

/// A reason that an event gives for stopping a container, other than a probe.
#[derive(Clone, Copy, Debug)]
pub enum Stated {
    PostStartHook,
    NewSandbox,
}

pub struct Timeline<'a> {
    pub case: &'a PodEvidence,
    pub container: &'a ContainerEvidence,
    pub clock: Clock,
    /// Oldest first.
    pub kills: Vec<Kill<'a>>,
    pub exit: Option<&'a Exit>,
}

pub fn is_oom(exit: &Exit) -> bool {
    exit.reason.as_deref() == Some("OOMKilled")
}

/// Whether an event was repeated within the run that ended in `exit`.
fn during(exit: &Exit) -> impl Fn(&PodEvent) -> bool + Copy + use<> {
    let (started, ended) = (exit.started.or(exit.time), exit.time);
    move |event| {
        ended.is_some_and(|ended| event.first.duration_since(ended) <= ROUNDING)
            && started.is_some_and(|started| event.last > started)
    }
}

/// The probe that an `Unhealthy` event is of.
pub fn failed_probe(event: &PodEvent) -> Option<ProbeKind> {
    let text = Some(event.text().to_lowercase()).filter(|_| event.reason == "Unhealthy")?;
    let kinds = [
        ProbeKind::Startup,
        ProbeKind::Liveness,
        ProbeKind::Readiness,
    ];
    kinds.into_iter().find(|kind| text.starts_with(kind.name()))
}

const DEADLY_PROBES: [ProbeKind; 2] = [ProbeKind::Startup, ProbeKind::Liveness];

/// The probe for which the kubelet says that it kills a container.
fn blamed(event: &PodEvent) -> Option<ProbeKind> {
    let is_named =
        |kind: &ProbeKind| (event.message).contains(&format!("failed {} probe", kind.name()));
    DEADLY_PROBES.into_iter().find(is_named)
}

/// A run that the kubelet ended, or is ending, for a probe.
#[derive(Clone, Copy)]
pub struct ProbeKill {
    pub kind: ProbeKind,
    pub is_certain: bool,
    pub started: Option<Timestamp>,
    pub time: Option<Timestamp>,
    /// Unknown until the status shows the exit.
    pub exit_code: Option<i32>,
}

impl<'a> Timeline<'a> {
    pub fn of(case: &'a PodEvidence, container: &'a ContainerEvidence, clock: Clock) -> Self {
        // A recording can hold a later status than its moment.
        let has_happened = |exit: &&Exit| {
            exit.time.is_none_or(|time| {
                time.duration_since(clock.now).as_secs_f64() < SAME_DEATH_SECONDS
            })
        };
        let exit = container
            .spec
            .as_ref()
            .and_then(|spec| spec.last_exit.as_ref());
        let exit = exit.filter(has_happened);
        let specs = case
            .containers
            .iter()
            .filter_map(|other| other.spec.as_ref());
        let is_alone = container
            .spec
            .as_ref()
            .is_some_and(|spec| spec.kind == ContainerKind::App)
            && specs.filter(|spec| !spec.is_ephemeral).count() == 1;
        let unnamed = case.incidents_of(None).filter_map(Kill::of);
        let unnamed =
            unnamed.filter(|kill| is_alone || exit.is_some_and(|exit| kill.explains(exit)));
        let named = case
            .incidents_of(Some(&container.name))
            .filter_map(Kill::of);
        let mut kills: Vec<Kill> = named.chain(unnamed).collect();
        kills.sort_by_key(|kill| kill.incident.start);
        Self {
            case,
            container,
            clock,
            kills,
            exit,
        }
    }

    pub fn spec(&self) -> Option<&'a Container> {
        self.container.spec.as_ref()
    }

    /// The container as it is now: in this pod, or in the one that has replaced it.
    pub fn present(&self) -> Option<&'a Container> {
        self.case.present_pod()?.container(&self.container.name)
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = &'a PodEvent> + Clone + use<'a> {
        self.case.target.events_of(Some(&self.container.name))
    }

    pub fn is_running(&self) -> bool {
        self.container.live().is_some() || self.spec().is_some_and(|spec| spec.started.is_some())
    }

    /// Of something that stopped the container at `time`.
    pub fn severity(&self, time: Option<Timestamp>) -> Severity {
        let is_waiting = self
            .spec()
            .is_some_and(|spec| spec.waiting_reason.is_some());
        let has_completed = !self.is_running()
            && !is_waiting
            && !self.case.target.is_deleted()
            && self
                .exit
                .is_some_and(|exit| exit.code == 0 && !is_oom(exit) && exit.started > time);
        let time = time.or(self.spec().and_then(|spec| spec.started));
        if has_completed || (self.is_running() && self.clock.is_old(time)) {
            Severity::Notice
        } else {
            Severity::Problem
        }
    }

    /// Gives what stopped the container at `time` the severity that it has now.
    pub fn weigh(&self, mut outcome: Outcome, time: Option<Timestamp>) -> Outcome {
        if let Outcome::Stands(finding) = &mut outcome {
            finding.severity = self.severity(time);
        }
        outcome
    }

    pub fn ending(&self) -> Option<Ending<'a>> {
        let exit = self.exit?;
        if self.kills.iter().any(|kill| kill.explains(exit)) {
            return Some(Ending::RecordedKill);
        }
        // The status keeps `OOMKilled` from a worker's kill until the container exits, for whatever cause.
        let is_other = |ending: &Ending| {
            !is_oom(exit)
                || exit.code == SIGTERM_EXIT
                || !matches!(
                    ending,
                    Ending::Probe {
                        is_certain: false,
                        ..
                    }
                )
        };
        let by_kubelet = self
            .stated(exit)
            .or_else(|| self.probe_kill(exit))
            .filter(is_other);
        Some(match exit.reason.as_deref() {
            Some("OOMKilled") if by_kubelet.is_some() => by_kubelet?,
            Some("OOMKilled") if !self.kills.is_empty() => Ending::RecordedKill,
            Some("OOMKilled") => Ending::UnrecordedKill,
            _ if self.was_stopped(exit) => Ending::Intended,
            Some("ContainerStatusUnknown" | "RestartingAllContainers" | "Unknown") => {
                self.stated(exit).unwrap_or(Ending::Unobserved)
            }
            _ if exit.start_error.is_some() => Ending::FailedToStart,
            _ => by_kubelet.unwrap_or(match exit.code {
                0 => Ending::Intended,
                SIGKILL_EXIT | SIGTERM_EXIT => Ending::Signal,
                _ => Ending::Crash,
            }),
        })
    }

    fn was_stopped(&self, exit: &Exit) -> bool {
        let Some(pod) = &self.case.target.pod else {
            return false;
        };
        let is_signal = matches!(exit.code, SIGKILL_EXIT | SIGTERM_EXIT);
        // A finished Job's sidecars are stopped by signal.
        let is_sidecar = self
            .spec()
            .is_some_and(|spec| spec.kind == ContainerKind::Sidecar);
        let was_replaced = self.kill_events(exit).any(|event| {
            event.message.contains("definition changed")
                || event.message.contains("resize requires restart")
        });
        self.case.target.is_deleted()
            || pod.phase.as_deref() == Some("Succeeded")
            || pod.reason.as_deref() == Some("Evicted")
            || (pod.is_finished() && (pod.reason.is_some() || is_sidecar))
            || pod.condition(ConditionKind::Disrupted).is_some()
            || (is_signal && was_replaced)
    }

    /// The kubelet's announcements, in that run, that it would kill the container.
    fn kill_events(&self, exit: &Exit) -> impl Iterator<Item = &'a PodEvent> + use<'a> {
        let is_during = during(exit);
        self.events()
            .filter(move |event| event.reason == "Killing" && is_during(event))
    }

    fn stated(&self, exit: &Exit) -> Option<Ending<'a>> {
        let is_during = during(exit);
        let hook = self
            .events()
            .rfind(|event| event.text().contains("PostStartHook") && is_during(event));
        // The kubelet may see that the sandbox is gone only once its containers have died with it.
        let is_near = |event: &PodEvent| {
            let offset = exit
                .time
                .map(|time| event.last.duration_since(time).abs().as_secs_f64());
            offset.is_some_and(|it| {
                it <= SAME_DEATH_SECONDS + self.grace_seconds(Some(exit.code), None) as f64
            })
        };
        let mut of_pod = self.case.target.events_of(None);
        let sandbox = of_pod.rfind(|event| event.reason == "SandboxChanged" && is_near(event));
        (hook.map(|event| Ending::Stated(Stated::PostStartHook, event)))
            .or(sandbox.map(|event| Ending::Stated(Stated::NewSandbox, event)))
    }

    /// A kill that only an event tells of: the container is in its grace period, or the status lags.
    pub fn announced_kill(&self) -> Option<ProbeKill> {
        let started = self
            .spec()?
            .started
            .filter(|_| self.case.target.is_living())?;
        let event = self.events().rfind(|event| {
            event.reason == "Killing"
                && event.last.duration_since(started) > ROUNDING
                && event.last.duration_since(self.clock.now) <= ROUNDING
        })?;
        Some(ProbeKill {
            kind: blamed(event)?,
            is_certain: true,
            started: Some(started),
            time: Some(event.last),
            exit_code: None,
        })
    }

    fn probe_kill(&self, exit: &Exit) -> Option<Ending<'a>> {
        if let Some(kind) = self.kill_events(exit).find_map(blamed) {
            return Some(Ending::Probe {
                kind,
                is_certain: true,
            });
        }
        // Events expire, and the kubelet stops sending those that repeat.
        let failed = |event| failed_probe(event).filter(|kind| DEADLY_PROBES.contains(kind));
        let earlier = self
            .events()
            .rev()
            .find_map(|event| blamed(event).or_else(|| failed(event)));
        let are_events_whole = self.are_events_whole(exit);
        let is_signal = matches!(exit.code, SIGKILL_EXIT | SIGTERM_EXIT);
        if !is_signal || (are_events_whole && earlier.is_none()) {
            return None;
        }
        let lasted = exit.time?.duration_since(exit.started?).as_secs();
        let probes = DEADLY_PROBES
            .into_iter()
            .filter_map(|kind| self.spec()?.probe(kind));
        let kind = probes.into_iter().find_map(|probe| {
            let (delay, failing) = (
                i64::from(probe.delay_seconds),
                i64::from(probe.failing_seconds),
            );
            let grace = self.grace_seconds(Some(exit.code), Some(probe.kind));
            let is_possible = lasted >= delay + failing / 2
                && (probe.kind == ProbeKind::Liveness || lasted <= delay + 2 * failing + grace);
            is_possible.then_some(probe.kind)
        })?;
        Some(Ending::Probe {
            kind: earlier.unwrap_or(kind),
            is_certain: false,
        })
    }

    /// After 25 events about a pod, the kubelet sends one in five minutes. Each run takes about five.
    pub fn are_events_whole(&self, exit: &Exit) -> bool {
        const MOST_RESTARTS: u32 = 4;
        let containers = self.case.target.pod.iter().flat_map(|pod| &pod.containers);
        let restarts = containers
            .map(|it| it.restarts)
            .fold(0, u32::saturating_add);
        self.case.target.events.is_some()
            && !self.clock.is_old(exit.time)
            && restarts <= MOST_RESTARTS
    }

    /// How long before an exit with this code the kubelet would have asked the container to stop.
    pub fn grace_seconds(&self, exit_code: Option<i32>, probe: Option<ProbeKind>) -> i64 {
        let own = probe.and_then(|kind| self.spec()?.probe(kind)?.grace_seconds);
        let pod = self.case.target.pod.as_ref();
        let grace = own.or(pod.and_then(|pod| pod.grace_seconds)).unwrap_or(30);
        if exit_code == Some(SIGKILL_EXIT) {
            grace.into()
        } else {
            0
        }
    }

    /// The last link of a chain: where the container stands now.
    pub fn aftermath(&self) -> Option<String> {
        let target = &self.case.target;
        if target.is_deleted() {
            let deleted = target.pod.as_ref().and_then(|pod| pod.deleted);
            return Some(format!("The pod was deleted{}.", self.clock.ago(deleted)));
        }
        let spec = self.spec()?;
        // A recording keeps only a pod's last status, which tells nothing of an earlier moment.
        let exit = spec.last_exit.as_ref().and_then(|exit| exit.time);
        if exit.is_some_and(|time| time.duration_since(self.clock.now) > STATUS_LEAD) {
            return None;
        }
        let restarts = text::count(spec.restarts as usize, "time");
        match (spec.restarts, &spec.waiting_reason) {
            (0, None) if !target.is_living() => {
                Some("The pod has finished, and will not restart.".to_owned())
            }
            (0, None) => None,
            (0, Some(reason)) => Some(format!("It is now in {reason}.")),
            (_, None) => Some(format!("It has restarted {restarts}.")),
            (_, Some(reason)) => Some(format!(
                "It has restarted {restarts}, and is now in {reason}."
            )),
        }
    }

    /// How to read the output of the run that ended.
    pub fn logs(&self) -> Option<String> {
        let (pod, spec) = (self.case.target.pod.as_ref()?, self.spec()?);
        let has_moved_on =
            spec.restarts > 0 && (spec.started.is_some() || spec.waiting_reason.is_some());
        let previous = if has_moved_on { " --previous" } else { "" };
        let words = ["logs", "-n", &pod.namespace, &pod.name, "-c", &spec.name];
        Some(format!(
            "Read its last output: `{}{previous}`.",
            command("kubectl", words)
        ))
    }
}
