//! The verdict on one pod: what is the matter, the evidence, and what to change.

mod evidence;
mod exits;
mod finding;
mod memory;
mod slowness;
mod summary;
#[cfg(test)]
mod tests;
mod throttling;

use std::sync::Arc;

pub use evidence::{PodEvidence, TargetPod};
use exits::Clock;
pub use finding::Severity;
use finding::{Finding, Verdict};
use jiff::Timestamp;
use serde::Serialize;
use summary::Qos;
pub use summary::{ContainerSummary, EvictionRank, mostly_cache};

use crate::analysis::node_report::Tree;
use crate::model::{RecordingSpan, SlowdownCause};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub namespace: Option<Arc<str>>,
    pub pod: Option<Arc<str>>,
    pub uid: Option<Arc<str>>,
    pub node: Option<String>,
    pub time: Timestamp,
    pub window_seconds: f64,
    pub recording: Option<RecordingSpan>,
    /// This and the next two are those of the first finding.
    pub verdict: Verdict,
    pub severity: Severity,
    pub summary: String,
    /// Worst first. A healthy pod has one, which says so.
    pub findings: Vec<Finding>,
    pub qos: Option<Qos>,
    pub eviction: Option<EvictionRank>,
    pub containers: Vec<ContainerSummary>,
    /// What could not be known.
    pub unknowns: Vec<String>,
    #[serde(skip)]
    is_long_finished: bool,
}

impl Explanation {
    /// `tree` is that of the pod's node, if it has one.
    pub fn new(case: &PodEvidence, tree: Option<&Tree>, now: Timestamp) -> Self {
        let snapshot = tree.map(|tree| tree.snapshot);
        let clock = Clock {
            now,
            watched_since: snapshot.map_or(now, |snapshot| snapshot.since),
        };
        let pod = case.target.pod.as_deref();
        let containers: Vec<ContainerSummary> = case
            .containers
            .iter()
            .map(|container| ContainerSummary::of(case, container, tree))
            .collect();

        let mut findings = Vec::from_iter(pod.and_then(exits::eviction));
        findings.extend(exits::unattributed_oom(case, clock));
        for (container, facts) in case.containers.iter().zip(&containers) {
            let own = exits::of_container(case, container, clock)
                .into_iter()
                .chain(slowness::of_container(case, container, facts));
            findings.extend(own.map(|finding| Finding {
                container: Some(container.name.clone()),
                ..finding
            }));
        }
        if findings
            .iter()
            .all(|finding| finding.severity != Severity::Problem)
        {
            let is_running = containers.iter().any(|container| container.is_running);
            findings.extend(pod.filter(|_| !is_running).and_then(exits::pod_state));
        }
        if findings.is_empty() {
            findings.push(all_clear(
                &containers,
                pod.is_some() && case.containers.iter().all(|c| c.runs.is_empty()),
            ));
        }
        findings.sort_by_key(|finding| (finding.severity, finding.verdict));

        let subject = &case.target.subject;
        let mut unknowns: Vec<String> = containers
            .iter()
            .flat_map(|c| &c.slowdown)
            .flat_map(|s| s.unknowns.clone())
            .collect();
        unknowns.sort();
        unknowns.dedup();
        Self {
            namespace: subject.namespace.clone(),
            pod: subject.pod.clone(),
            uid: subject.uid.clone(),
            node: snapshot.and_then(|snapshot| snapshot.host.node_name.clone()),
            time: now,
            window_seconds: case.window.as_secs_f64(),
            recording: snapshot.and_then(|snapshot| snapshot.recording.clone()),
            verdict: findings[0].verdict,
            severity: findings[0].severity,
            summary: findings[0].summary.clone(),
            findings,
            qos: pod.map(Qos::of),
            eviction: pod
                .zip(tree)
                .and_then(|(pod, tree)| EvictionRank::of(pod, tree)),
            containers,
            unknowns,
            is_long_finished: pod.is_some_and(|pod| exits::is_long_finished(pod, clock)),
        }
    }

    /// Among a workload's pods, the lowest is the one to tell of.
    pub fn rank(&self) -> impl Ord + use<> {
        (
            self.is_long_finished,
            self.severity,
            self.verdict,
            self.name(),
        )
    }

    pub fn name(&self) -> String {
        match (&self.namespace, &self.pod) {
            (Some(namespace), Some(pod)) => format!("{namespace}/{pod}"),
            _ => self.uid.as_deref().unwrap_or_default().to_owned(),
        }
    }
}

fn all_clear(containers: &[ContainerSummary], is_unseen: bool) -> Finding {
    let measured: Vec<_> = containers
        .iter()
        .filter_map(|facts| Some((facts, facts.slowdown.as_ref()?)))
        .collect();
    if measured.is_empty() {
        let why = match (containers.iter().any(|facts| facts.is_running), is_unseen) {
            (true, _) => "It has only just started; ask again in a few seconds.",
            (false, true) => {
                "The agent sees no running container of this pod; `cgsight doctor` on the node may tell why."
            }
            (false, false) => "Its containers are gone, and the agent saw no OOM kill among them.",
        };
        return Finding::new(Verdict::Unknown, Severity::Notice, why);
    }
    let summary = if measured
        .iter()
        .any(|(_, slowdown)| slowdown.cause == SlowdownCause::Unknown)
    {
        "Nothing that this kernel measures is wrong: no CPU quota held it, and memory is not near a limit."
    } else {
        "Nothing is wrong with its CPU, memory or I/O. If it is slow, look elsewhere: its code, or what it calls."
    };
    let mut finding = Finding::new(Verdict::Healthy, Severity::Ok, summary);
    for (facts, slowdown) in measured {
        finding
            .evidence
            .push(format!("{}: {}", facts.name, slowness::time_lost(slowdown)));
        finding.evidence.extend(mostly_cache(facts));
    }
    finding
}
