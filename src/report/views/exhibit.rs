//! Which chart shows a finding, whose it is, and what to draw on it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::analysis::explain::{ContainerEvidence, Explained, Finding, SetOn, Verdict};
use crate::model::{Cause, Cgroup, EvictedFor, Evidence, Field, Incident, IncidentKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Chart {
    #[serde(rename = "CPU")]
    Cpu,
    Memory,
    Waits,
    Processes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Whose {
    Container(Arc<str>),
    Pod,
    /// All of the node's pods together.
    Pods,
    Node,
}

/// A limit that the samples do not carry.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bound {
    pub chart: Chart,
    pub name: &'static str,
    pub value: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exhibit {
    pub chart: Chart,
    pub whose: Whose,
    pub bound: Option<Bound>,
    /// How far back its chart must reach.
    pub since: Option<Timestamp>,
}

impl Exhibit {
    /// `None` if the finding rests on the pod's status alone.
    pub fn of(pod: &Explained, finding: &Finding) -> Option<Self> {
        let container = (pod.case.containers.iter())
            .find(|container| Some(&container.name) == finding.container.as_ref());
        let whose = match (finding.set_on, container) {
            (SetOn::Container, Some(container)) => Whose::Container(container.name.clone()),
            _ => Whose::Pod,
        };
        let (run, spec) = (
            container.and_then(ContainerEvidence::live),
            container.and_then(|it| it.spec.as_ref()),
        );
        let exit = spec.and_then(|spec| spec.last_exit.as_ref()?.time);
        let on = |chart| Self {
            chart,
            whose: whose.clone(),
            bound: None,
            since: None,
        };
        Some(match finding.verdict {
            Verdict::OomKilled => match latest(pod, IncidentKind::Oom, finding) {
                Some(kill) => on(Chart::Memory).at_kill(kill, pod),
                None => on(Chart::Memory).since(exit),
            },
            Verdict::Evicted => {
                let eviction = latest(pod, IncidentKind::Eviction, finding)?;
                let is_nodes = matches!(&eviction.evidence, Evidence::Eviction(it) if it.reason == EvictedFor::NodeMemory);
                let exhibit = is_nodes.then(|| Self::of_full_node(pod))?;
                exhibit.since(Some(eviction.start))
            }
            Verdict::NodeEvicting => Self::of_full_node(pod),
            Verdict::HeapExhausted => on(Chart::Memory).since(exit),
            Verdict::MemoryLeak | Verdict::HeapFilling => {
                on(Chart::Memory).since(run.and_then(|run| growth_began(run, pod)))
            }
            Verdict::NearMemoryLimit | Verdict::MemorySpikes => on(Chart::Memory),
            Verdict::MemoryHigh => {
                let high = run.and_then(|run| run.kernel.get(Field::MemoryHigh));
                on(Chart::Memory).under("memory.high", high)
            }
            Verdict::Throttled => on(Chart::Cpu),
            Verdict::Contention | Verdict::MemoryReclaim | Verdict::Io => on(Chart::Waits),
            Verdict::PidsLimit => {
                let limited = run.or(pod.case.cgroup.as_ref());
                let refusal = latest(pod, IncidentKind::PidsLimit, finding);
                on(Chart::Processes)
                    .under(
                        "limit",
                        limited.and_then(|it| it.kernel.get(Field::PidsMax)),
                    )
                    .since(refusal.filter(|it| !it.ongoing).map(|it| it.start))
            }
            Verdict::ShortOfReplicas
            | Verdict::Killed
            | Verdict::Crashed
            | Verdict::NotRunning
            | Verdict::NotReady
            | Verdict::ResizePending
            | Verdict::Untested
            | Verdict::QuotaFull
            | Verdict::Unknown
            | Verdict::Starting
            | Verdict::Healthy
            | Verdict::Completed
            | Verdict::Deleted => return None,
        })
    }

    fn of_full_node(pod: &Explained) -> Self {
        let node = pod.snapshot.as_ref().map(|snapshot| &snapshot.node);
        let exhibit = Self {
            chart: Chart::Memory,
            whose: Whose::Pods,
            bound: None,
            since: None,
        };
        exhibit.under(
            "allocatable",
            node.and_then(|it| it.allocatable.memory_bytes),
        )
    }

    fn at_kill(self, kill: &Incident, pod: &Explained) -> Self {
        let Evidence::Oom(oom) = &kill.evidence else {
            return self;
        };
        // Files outlive the run that wrote them, and are charged to the pod from then on.
        let mut specs = pod.case.containers.iter().flat_map(|it| &it.spec);
        let holds_earlier_files = specs.any(|spec| !spec.memory_volumes.is_empty())
            && oom.working_set_bytes < oom.limit_bytes.map(|limit| limit / 2);
        let capacity = (pod.snapshot.as_ref()).and_then(|it| it.node.capacity.memory_bytes);
        let of = |whose| Self {
            whose,
            ..self.clone()
        };
        let exhibit = match kill.cause {
            Cause::PodLimit => of(Whose::Pod),
            Cause::KubepodsLimit => of(Whose::Pods).under("limit at the kill", oom.limit_bytes),
            Cause::Node => of(Whose::Node).under("capacity", oom.limit_bytes.or(capacity)),
            _ if holds_earlier_files => of(Whose::Pod),
            _ => self,
        };
        exhibit.since(Some(kill.start))
    }

    fn since(self, since: Option<Timestamp>) -> Self {
        Self { since, ..self }
    }

    fn under(self, name: &'static str, value: Option<u64>) -> Self {
        let bound = value.map(|value| Bound {
            chart: self.chart,
            name,
            value: value as f64,
        });
        Self { bound, ..self }
    }
}

fn latest<'a>(pod: &'a Explained, kind: IncidentKind, finding: &Finding) -> Option<&'a Incident> {
    pod.case.incidents.iter().rfind(|incident| {
        let name = pod.case.target.container_name(&incident.subject);
        incident.kind == kind
            && (name.is_none() || finding.container.is_none() || name == finding.container)
    })
}

fn growth_began(run: &Cgroup, pod: &Explained) -> Option<Timestamp> {
    let leak = run.leak.map(|leak| leak.grown_seconds);
    let seconds = leak.or(run.growth.map(|growth| growth.grown_seconds))?;
    let length = SignedDuration::try_from_secs_f64(seconds).ok()?;
    pod.explanation.time.checked_sub(length).ok()
}
