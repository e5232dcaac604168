//! The verdict on a pod: the root cause, what followed from it, and what to change.

pub mod brief;
mod coverage;
mod cure;
mod evidence;
mod exits;
mod figures;
mod finding;
mod fitting;
mod heap;
mod judge;
mod leak;
mod memory;
mod node;
mod oom;
pub mod owner;
mod patch;
mod pids;
mod pod_state;
mod probes;
mod program;
mod resize;
mod slowness;
mod stated;
mod summary;
#[cfg(test)]
mod tests;
mod threads;
mod throttling;
mod timeline;
mod tmpfs;
mod unresized;
mod unscheduled;
mod unseen;
mod wording;
mod workloads;

use std::sync::Arc;

pub use evidence::{
    ContainerEvidence, PodEvent, PodEvidence, Room, TargetPod, Workload, WorkloadKey,
};
pub use figures::{Section, sections};
pub use finding::{Finding, SetOn, Severity, Verdict};
use jiff::Timestamp;
pub use patch::Patch;
use serde::{Deserialize, Serialize};
pub use summary::ContainerSummary;
use summary::EvictionRank;
use summary::Qos;
use timeline::Clock;
pub use timeline::RECENT;
pub use unseen::{Claim, Unseen};
pub use workloads::{Successors, advise};

use crate::analysis::node_report::Tree;
use crate::model::{Period, RecordingSpan, Snapshot};

/// The kind of workload of an entry that is about a node.
pub const NODE_KIND: &str = "Node";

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
    /// The times of its last hour in which its node was not watched.
    pub unwatched: Vec<Period>,
    pub recording: Option<RecordingSpan>,
    /// This and the next two are those of the first finding.
    pub verdict: Verdict,
    pub severity: Severity,
    pub summary: String,
    /// Worst first. A healthy pod has one, which says so.
    pub findings: Vec<Finding>,
    /// Troubles that a change of its resources has ended.
    pub cured: Vec<String>,
    /// Troubles after which its resources were changed, with no sign yet of whether that helped.
    pub untested: Vec<String>,
    pub patch: Option<Patch>,
    /// `kubectl`'s arguments for a change that is not of a pod, such as a larger quota.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<Vec<String>>,
    /// Set if the trouble may have come with its workload's newest revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<owner::release::Release>,
    /// Set on the entry that stands for the pods which a workload could not create.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_pods: Option<u64>,
    pub qos: Option<Qos>,
    pub eviction: Option<EvictionRank>,
    pub containers: Vec<ContainerSummary>,
    /// What could not be known.
    pub unknowns: Vec<String>,
    /// The unknowns that are not merely this kernel's.
    #[serde(skip)]
    pub gaps: Vec<String>,
    /// Some figure of it could not be read.
    #[serde(skip)]
    is_partly_read: bool,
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
    /// An entry that is about a workload or a node, and no one pod.
    fn without_pod(key: WorkloadKey, mut finding: Finding, now: Timestamp) -> Self {
        let case = PodEvidence::unseen(TargetPod::absent(key), std::time::Duration::ZERO);
        let mut explanation = Explanation::new(&case, None, now);
        finding.word();
        explanation.findings = vec![finding];
        explanation.restate();
        Self {
            explanation,
            case,
            snapshot: None,
        }
    }

    /// If the node is past its eviction threshold.
    pub fn of_node(tree: &Tree) -> Option<Self> {
        let name = tree.snapshot.host.node_name.clone();
        let workload = Workload {
            kind: NODE_KIND.to_owned(),
            name: name.clone().unwrap_or_default(),
        };
        let mut node =
            Self::without_pod((None, workload), node::evicting(tree)?, tree.snapshot.time);
        (node.explanation.node, node.explanation.recording) =
            (name, tree.snapshot.recording.clone());
        Some(node)
    }

    /// A deleted pod is so only for its trouble.
    pub fn is_of_interest(&self) -> bool {
        let (explanation, target) = (&self.explanation, &self.case.target);
        !target.is_deleted()
            || explanation.is_in_trouble()
            || !explanation.cured.is_empty()
            || !explanation.untested.is_empty()
    }
}

/// The lowest is the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    is_long_finished: bool,
    severity: Severity,
    is_only_slow: bool,
    verdict: Verdict,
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
        let sight = coverage::Sight::of(case, snapshot);
        let gaps = sight.gaps();
        let judge::Judgement {
            mut findings,
            cured,
            untested,
        } = judge::judge(case, &containers, clock);
        if findings.is_empty() {
            findings.push(sight.all_clear(&containers, &cured, clock));
        }
        findings.sort_by_key(Finding::rank);
        findings.iter_mut().for_each(Finding::word);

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
            is_partly_read: !sight.unread.is_empty(),
            unwatched: sight.unwatched,
            recording,
            verdict: findings[0].verdict,
            severity: findings[0].severity,
            summary: findings[0].summary.clone(),
            findings,
            cured,
            untested,
            patch: None,
            commands: Vec::new(),
            release: None,
            missing_pods: None,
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

    /// Puts the worst finding first, and takes its verdict.
    fn restate(&mut self) {
        self.findings.sort_by_key(Finding::rank);
        if let Some(first) = self.findings.first() {
            (self.verdict, self.severity, self.summary) =
                (first.verdict, first.severity, first.summary.clone());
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
            verdict: self.verdict,
            unhindered_percent: (100.0 * (1.0 - lost.unwrap_or(0.0))).round() as u8,
        };
        (rank, self.name())
    }

    pub fn name(&self) -> String {
        match (&self.namespace, &self.pod) {
            (Some(namespace), Some(pod)) => format!("{namespace}/{pod}"),
            _ if self.uid.is_none() => {
                let Workload { kind, name } = self.workload.clone().unwrap_or_default();
                let namespace = self.namespace.as_ref().map(|it| format!("{it}/"));
                format!("{kind} {}{name}", namespace.unwrap_or_default())
            }
            _ => self.uid.as_deref().unwrap_or_default().to_owned(),
        }
    }
}
