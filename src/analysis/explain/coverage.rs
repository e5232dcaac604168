//! What was seen and what was not, since only what was seen can be called healthy.

use jiff::Timestamp;

use super::evidence::{ContainerEvidence, PodEvidence};
use super::finding::{Finding, Severity, Verdict};
use super::slowness::time_lost;
use super::summary::{ContainerSummary, mostly_cache};
use super::timeline::{Clock, RECENT};
use crate::model::kubelet::ContainerKind;
use crate::model::text::utc;
use crate::model::{Coverage, Field, IncidentKind, Lack, Limit, Period, SlowdownCause, Snapshot};

pub const AGENT_ADDS: &str =
    "The agent would add throttling, memory peaks, and whose limit caused an OOM kill.";

/// With more of its window in gaps than this, a pod is not called healthy.
const MOST_MISSED_SHARE: f64 = 0.1;

/// How much of one pod was seen.
pub struct Sight<'a> {
    case: &'a PodEvidence,
    snapshot: Option<&'a Snapshot>,
    /// The figures that could not be read, in words.
    pub unread: Vec<String>,
    /// The gaps in the time that its trouble would count in.
    pub unwatched: Vec<Period>,
}

pub fn gap_in_words(node: Option<&str>, coverage: &Coverage, gap: Period) -> String {
    let (from, until) = (utc(gap.from), utc(gap.until));
    let node = node
        .map(|node| format!(" on node {node}"))
        .unwrap_or_default();
    match coverage.lacks.is_empty() {
        true => format!("The agent{node} was not watching from {from} to {until}."),
        false => format!(
            "The agent{node} was stopped or not scraped from {from} to {until}, so it has no series then."
        ),
    }
}

impl<'a> Sight<'a> {
    /// `snapshot` is that of the pod's node.
    pub fn of(case: &'a PodEvidence, snapshot: Option<&'a Snapshot>) -> Self {
        let mut sight = Self {
            case,
            snapshot,
            unread: unread(case, snapshot),
            unwatched: Vec::new(),
        };
        if let Some(Snapshot { coverage, .. }) = snapshot {
            let since = sight.since(coverage, RECENT.unsigned_abs());
            sight.unwatched.extend(coverage.gaps_since(since));
        }
        sight
    }

    /// That long before the time asked about, or when the pod was created.
    fn since(&self, coverage: &Coverage, length: std::time::Duration) -> Timestamp {
        let created = self.case.target.pod.as_ref().and_then(|pod| pod.created);
        let start = coverage.until.checked_sub(length).ok();
        start.max(created).unwrap_or(Timestamp::MIN)
    }

    /// All that was not seen, in words.
    pub fn gaps(&self) -> Vec<String> {
        const GAPS_TOLD: usize = 5;
        let latest = self.unwatched.iter().rev().take(GAPS_TOLD);
        let times =
            latest.filter_map(|&gap| Some(gap_in_words(None, &self.snapshot?.coverage, gap)));
        self.unread.iter().cloned().chain(times).collect()
    }

    /// The gap that keeps it from being called healthy, in words.
    fn blinding_gap(&self) -> Option<String> {
        let (coverage, window) = (&self.snapshot?.coverage, self.case.window);
        let missed = coverage.missed_since(self.since(coverage, window));
        let is_much = missed.as_secs_f64() > MOST_MISSED_SHARE * window.as_secs_f64();
        let gap = (coverage.open_gap()).or(self.unwatched.last().copied().filter(|_| is_much))?;
        Some(gap_in_words(None, coverage, gap))
    }

    /// The finding for a pod that has no other. `cures` are the troubles that a change has ended.
    pub fn all_clear(
        &self,
        containers: &[ContainerSummary],
        cures: &[String],
        clock: Clock,
    ) -> Finding {
        if self.case.agent_error.is_some() {
            return unknown(
                "Its status shows nothing wrong, but its CPU and memory were not seen.",
            );
        }
        if let Some(gap) = self.blinding_gap().or(self.unread.first().cloned()) {
            return unknown(&gap).because("Nothing that was seen is wrong.".to_owned());
        }
        let created = self.case.target.pod.as_ref().and_then(|pod| pod.created);
        let first_seen = self.snapshot.map(|snapshot| snapshot.coverage.from);
        let is_late = !clock.is_old(first_seen) && first_seen > created;
        let mut finding = healthy(self.case, containers, cures);
        let is_healthy = finding.verdict == Verdict::Healthy;
        if is_healthy
            && self
                .snapshot
                .is_some_and(|it| it.coverage.lacks.contains(&Lack::PodStatus))
        {
            if let Some(restarted) = restarted(self.case, clock) {
                return restarted;
            }
            finding.summary = "Nothing is wrong with its CPU, memory or I/O. The metrics do not \
                say whether it has crashed."
                .to_owned();
        }
        finding.because((is_healthy && is_late).then(|| {
            format!(
                "The agent has seen it only since{}, and knows nothing of the time before.",
                clock.ago(first_seen)
            )
        }))
    }
}

fn unknown(summary: &str) -> Finding {
    Finding::new(Verdict::Unknown, Severity::Notice, summary)
}

/// Without the pod's status, samples from before a container's start are the only sign that it ended.
fn restarted(case: &PodEvidence, clock: Clock) -> Option<Finding> {
    // Its cgroup is made a little before it starts.
    const SET_UP_MS: i64 = 10_000;
    case.containers.iter().find_map(|container| {
        let started = container.live()?.started?;
        let first = container.points().next()?;
        (first.unix_ms + SET_UP_MS < started.as_millisecond()).then(|| {
            let (name, ago) = (&container.name, clock.ago(Some(started)));
            unknown(&format!(
                "{name} was restarted{ago}, and the metrics do not say why."
            ))
        })
    })
}

/// What should have been read of the pod's running containers, and was not.
fn unread(case: &PodEvidence, snapshot: Option<&Snapshot>) -> Vec<String> {
    let is_cut_off =
        snapshot.is_some_and(|it| it.recording.as_ref().is_some_and(|it| it.is_cut_off));
    let is_scraped = snapshot.is_some_and(|it| it.coverage.lacks.contains(&Lack::Timelines));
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
            let stopped = (container.runs.iter())
                .find(|run| spec.is_at_run(run.subject.container_id.as_deref()));
            let mut kills = (case.incidents.iter()).filter(|it| it.kind == IncidentKind::Oom);
            if stopped.is_some_and(|run| kills.any(|kill| kill.cgroup_id == run.id)) {
                return None;
            }
            return Some(match (stopped.is_some(), is_cut_off) {
                (true, _) => format!("{name} has stopped, and its status does not yet say how."),
                (_, true) => format!("The recording is cut off before any sample of {name}."),
                _ => format!(
                    "The agent has no present sample of {name}; `cgsight doctor` on the \
                     node may tell why."
                ),
            });
        };
        if is_scraped && container.slowdown.is_none() {
            return Some(format!(
                "The CPU of {name} is not known: that takes two scrapes of one run, with the default metrics."
            ));
        }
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
    let unready = (case.target.is_said_unready && case.target.is_living())
        .then(|| "It is not ready, and the metrics do not say why.".to_owned());
    (unready
        .into_iter()
        .chain(case.containers.iter().filter_map(gap)))
    .collect()
}

/// For a pod that was watched, and of which nothing is wrong.
fn healthy(case: &PodEvidence, containers: &[ContainerSummary], cures: &[String]) -> Finding {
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
    finding
}
