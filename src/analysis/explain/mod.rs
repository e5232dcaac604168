//! The verdict on a pod: the root cause, what followed from it, and what to change.

pub mod brief;
mod coverage;
mod evidence;
mod exits;
mod figures;
mod finding;
mod fit;
mod judge;
mod leak;
mod memory;
mod oom;
mod patch;
mod pod_state;
mod probes;
mod slowness;
mod summary;
#[cfg(test)]
mod tests;
mod throttling;
mod timeline;
mod tmpfs;
mod unscheduled;
mod workloads;

use std::sync::Arc;

pub use coverage::AGENT_ADDS;
pub use evidence::{
    ContainerEvidence, PodEvent, PodEvidence, Room, TargetPod, Workload, WorkloadKey,
};
pub use figures::{Section, sections};
pub use finding::{Finding, SetOn, Severity, Verdict};
use jiff::Timestamp;
pub use patch::{Patch, kubectl};
use serde::{Deserialize, Serialize};
pub use summary::ContainerSummary;
use summary::EvictionRank;
use summary::Qos;
use timeline::Clock;
pub use timeline::RECENT;
pub use workloads::{Successors, advise};

use crate::analysis::node_report::Tree;
use crate::model::RecordingSpan;
use crate::model::Snapshot;

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub namespace: Option<Arc<str>>,
    pub pod: Option<Arc<str>>,
    pub uid: Option<Arc<str>>,
    pub workload: Option<Workload>,
    pub node: Option<String>,
    pub time: Timestamp,
    pub window_seconds: f64,
    /// Since when the agent has watched the node. Absent if no agent answered.
    pub seen_since: Option<Timestamp>,
    pub recording: Option<RecordingSpan>,
    /// This and the next two are those of the first finding.
    pub verdict: Verdict,
    pub severity: Severity,
    pub summary: String,
    /// Worst first. A healthy pod has one, which says so.
    pub findings: Vec<Finding>,
    /// Troubles that a change of its resources has ended.
    pub cured: Vec<String>,
    pub patch: Option<Patch>,
    pub qos: Option<Qos>,
    pub eviction: Option<EvictionRank>,
    pub containers: Vec<ContainerSummary>,
    /// What could not be known.
    pub unknowns: Vec<String>,
    /// The unknowns that are not merely this kernel's.
    #[serde(skip)]
    pub gaps: Vec<String>,
    #[serde(skip)]
    is_long_finished: bool,
    /// Its trouble is over, and its workload has moved on.
    #[serde(skip)]
    is_history: bool,
}

pub struct Explained {
    pub explanation: Explanation,
    pub case: PodEvidence,
    /// Of the pod's node.
    pub snapshot: Option<Arc<Snapshot>>,
}

impl Explained {
    /// A deleted pod is so only for its trouble.
    pub fn is_of_interest(&self) -> bool {
        let (explanation, target) = (&self.explanation, &self.case.target);
        !target.is_deleted() || explanation.is_in_trouble() || !explanation.cured.is_empty()
    }
}

/// The lowest is the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    is_long_finished: bool,
    severity: Severity,
    is_only_slow: bool,
    verdict: u8,
    /// Of two that are slowed in the same way, the one that loses more of its time is worse.
    unhindered_percent: u8,
}

impl Explanation {
    /// `tree` is that of the pod's node, if its agent answered.
    pub fn new(case: &PodEvidence, tree: Option<&Tree>, now: Timestamp) -> Self {
        let snapshot = tree.map(|tree| tree.snapshot);
        let recording = snapshot.and_then(|snapshot| snapshot.recording.clone());
        let clock = Clock {
            now,
            watched_since: snapshot.map(|snapshot| snapshot.since),
        };
        let pod = case.target.pod.as_deref();
        let containers: Vec<ContainerSummary> = case
            .containers
            .iter()
            .map(|container| ContainerSummary::of(case, container, tree))
            .collect();
        let gaps = coverage::gaps(case, recording.as_ref().is_some_and(|span| span.is_cut_off));
        let (mut findings, cured) = judge::judge(case, &containers, clock);
        if findings.is_empty() {
            findings.push(coverage::all_clear(case, &containers, &gaps, &cured, clock));
        }
        findings.sort_by_key(Finding::rank);

        let slowdowns = containers.iter().flat_map(|facts| &facts.slowdown);
        let mut unknowns: Vec<String> = slowdowns.flat_map(|s| s.unknowns.clone()).collect();
        unknowns.sort();
        unknowns.dedup();
        unknowns.extend(gaps.iter().cloned());
        let is_long_finished = pod_state::is_long_finished(case, clock);
        let is_replaced = case.successor.is_some() || case.target.is_deleted();
        let subject = &case.target.subject;
        let node = snapshot.and_then(|snapshot| snapshot.host.node_name.clone());
        Self {
            namespace: subject.namespace.clone(),
            pod: subject.pod.clone(),
            uid: subject.uid.clone(),
            workload: case.target.workload.clone(),
            node: node.or(case.target.node.clone()),
            time: now,
            window_seconds: case.window.as_secs_f64(),
            seen_since: clock.watched_since,
            recording,
            verdict: findings[0].verdict,
            severity: findings[0].severity,
            summary: findings[0].summary.clone(),
            findings,
            cured,
            patch: None,
            qos: pod.map(Qos::of),
            eviction: pod
                .zip(tree)
                .and_then(|(pod, tree)| EvictionRank::of(pod, tree)),
            containers,
            unknowns,
            gaps,
            is_long_finished: is_long_finished || case.is_superseded,
            is_history: case.is_superseded || (is_long_finished && is_replaced),
        }
    }

    /// Adds a gap, which also takes the place of a finding that nothing is wrong.
    pub fn doubt(&mut self, gap: &str) {
        self.unknowns.push(gap.to_owned());
        self.gaps.push(gap.to_owned());
        if matches!(self.verdict, Verdict::Healthy | Verdict::Unknown) {
            (self.verdict, self.severity, self.summary) =
                (Verdict::Unknown, Severity::Notice, gap.to_owned());
            self.findings = vec![Finding::new(self.verdict, self.severity, gap)];
        }
    }

    pub fn is_in_trouble(&self) -> bool {
        self.severity == Severity::Problem && !self.is_history
    }

    /// Among a workload's pods, the lowest is the one to tell of.
    pub fn rank(&self) -> (Rank, String) {
        let worst = self.findings.first();
        let is_slowed = (Verdict::MemoryHigh..=Verdict::Io).contains(&self.verdict);
        let lost = (self.containers.iter())
            .filter(|facts| {
                is_slowed && worst.is_some_and(|it| it.container.as_ref() == Some(&facts.name))
            })
            .find_map(|facts| facts.slowdown.as_ref()?.stalled_share);
        let rank = Rank {
            is_long_finished: self.is_long_finished,
            severity: self.severity,
            is_only_slow: worst.is_some_and(|finding| finding.rank().1),
            verdict: self.verdict as u8,
            unhindered_percent: (100.0 * (1.0 - lost.unwrap_or(0.0))).round() as u8,
        };
        (rank, self.name())
    }

    pub fn name(&self) -> String {
        match (&self.namespace, &self.pod) {
            (Some(namespace), Some(pod)) => format!("{namespace}/{pod}"),
            _ => self.uid.as_deref().unwrap_or_default().to_owned(),
        }
    }
}
