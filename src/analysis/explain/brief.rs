//! Each pod in one sentence, and each workload by its worst pod.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Explained, Rank, Severity, Verdict, Workload, WorkloadKey};
use crate::model::{Cause, Subject};

/// Agents send these to `cgsight ui`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Brief {
    pub namespace: Option<Arc<str>>,
    pub workload: Workload,
    /// Its name or, failing that, its uid.
    pub pod: Arc<str>,
    pub verdict: Verdict,
    pub severity: Severity,
    pub summary: String,
    pub is_in_trouble: bool,
    pub rank: Rank,
    /// Events, and the workload's pods on other nodes, can change this verdict.
    pub rests_on_status: bool,
    /// Set on the entry that stands for the pods which a workload could not create.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_pods: Option<u64>,
    /// What a filter finds it by, besides its other names.
    pub containers: Vec<Arc<str>>,
    /// The busiest of the pods that it waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starved_by: Option<PodName>,
    /// A full or busy node would have done the same to any revision.
    #[serde(skip)]
    pub is_its_nodes_doing: bool,
    #[serde(skip)]
    pub working_set_bytes: Option<u64>,
    /// Too little of it was read to judge it in full.
    pub is_partly_read: bool,
    /// Why no agent told of it.
    #[serde(skip)]
    pub agent_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodName {
    pub namespace: Option<Arc<str>>,
    pub pod: Arc<str>,
}

impl PodName {
    pub fn of(subject: &Subject) -> Option<Self> {
        Some(Self {
            namespace: subject.namespace.clone(),
            pod: subject.pod.clone()?,
        })
    }
}

#[derive(Debug, Serialize)]
pub struct Row<'a> {
    #[serde(flatten)]
    pub worst: &'a Brief,
    pub label: &'static str,
    pub in_trouble: usize,
    pub pods: usize,
}

impl Brief {
    pub fn of(
        Explained {
            explanation: it,
            case,
            ..
        }: &Explained,
    ) -> Self {
        let (namespace, workload) = case.target.workload_key();
        Self {
            namespace,
            workload,
            pod: it.pod.clone().or(it.uid.clone()).unwrap_or_default(),
            verdict: it.verdict,
            is_partly_read: it.is_partly_read || it.verdict == Verdict::Unknown,
            agent_error: case.agent_error.clone(),
            severity: it.severity,
            summary: it.summary.clone(),
            is_in_trouble: it.is_in_trouble(),
            rank: it.rank().0,
            rests_on_status: it.verdict <= Verdict::NotReady || it.verdict == Verdict::Starting,
            missing_pods: it.missing_pods,
            containers: it.containers.iter().map(|it| it.name.clone()).collect(),
            starved_by: (it.containers.iter())
                .filter(|_| it.verdict == Verdict::Contention)
                .find_map(|it| PodName::of(&it.slowdown.as_ref()?.neighbours.first()?.subject)),
            is_its_nodes_doing: match it.verdict {
                Verdict::OomKilled => (it.containers.iter().flat_map(|it| &it.last_oom))
                    .any(|kill| matches!(kill.cause, Cause::Node | Cause::KubepodsLimit)),
                verdict => matches!(
                    verdict,
                    Verdict::Evicted | Verdict::Contention | Verdict::Io
                ),
            },
            working_set_bytes: (it
                .containers
                .iter()
                .filter_map(|it| it.memory.working_set_bytes))
            .reduce(u64::saturating_add),
        }
    }

    pub fn name(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{namespace}/{}", self.pod),
            None => self.pod.to_string(),
        }
    }

    pub fn workload_key(&self) -> WorkloadKey {
        (self.namespace.clone(), self.workload.clone())
    }

    fn place(&self) -> impl Ord + use<'_> {
        (!self.is_in_trouble, self.rank, &self.namespace, &self.pod)
    }
}

/// One for each workload, worst first.
pub fn rows<'a>(pods: impl IntoIterator<Item = &'a Brief>) -> Vec<Row<'a>> {
    let mut workloads = BTreeMap::new();
    for pod in pods {
        let row = workloads
            .entry((&pod.namespace, &pod.workload))
            .or_insert(Row {
                worst: pod,
                label: "",
                in_trouble: 0,
                pods: 0,
            });
        row.worst = std::cmp::min_by_key(row.worst, pod, |pod| pod.place());
        row.label = row.worst.verdict.label();
        let pods = pod.missing_pods.unwrap_or(1) as usize;
        row.in_trouble += pods * usize::from(pod.is_in_trouble);
        row.pods += pods;
    }
    let mut rows: Vec<Row> = workloads.into_values().collect();
    rows.sort_by_key(|row| row.worst.place());
    rows
}
