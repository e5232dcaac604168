//! A workload's view: what `cgsight explain` says of each replica, and where its samples are.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;

use super::event::Event;
use super::limit_slider::Slider;
use super::stamp::Stamp;
use crate::analysis::explain::brief::Brief;
use crate::analysis::explain::{
    ContainerEvidence, ContainerSummary, Explained, Finding, Section, SetOn, Workload, kubectl,
    sections,
};
use crate::client::{self, AgentClient, Question, Report, ScopeArgs, Source, Span};
use crate::model::{Amounts, Cgroup, Level, Series, SlowdownCause};

/// That of `explain`, unless it is told otherwise.
pub(super) const WINDOW: Duration = Duration::from_secs(300);

#[derive(Serialize)]
pub struct View<'a> {
    pub stamp: Stamp,
    namespace: Option<Arc<str>>,
    workload: Workload,
    /// Worst first.
    replicas: Vec<Replica<'a>>,
    events: Vec<Event>,
    unread: &'a [String],
}

#[derive(Default, Serialize)]
struct Replica<'a> {
    name: Arc<str>,
    node: Option<String>,
    is_in_trouble: bool,
    /// A system service has none, and only a `note`.
    findings: Vec<Labelled<'a>>,
    note: Option<String>,
    cured: &'a [String],
    gaps: &'a [String],
    sections: Vec<Section>,
    commands: Option<Commands>,
    lanes: Vec<Lane<'a>>,
}

#[derive(Serialize)]
struct Labelled<'a> {
    label: &'static str,
    #[serde(flatten)]
    finding: &'a Finding,
}

/// A patch, ready for a shell.
#[derive(Serialize)]
struct Commands {
    resize: Option<String>,
    obstacle: Option<&'static str>,
    template: Option<String>,
    spec: String,
}

/// One container's timelines.
#[derive(Serialize)]
struct Lane<'a> {
    name: Arc<str>,
    /// The parameters of `/ui/samples` that give all of its runs.
    selector: BTreeMap<&'static str, String>,
    requests: Amounts,
    limits: Amounts,
    /// Over the verdict's window, and all of its runs.
    mean_cores: Option<f64>,
    peak_bytes: Option<u64>,
    slider: Option<Slider>,
    /// Only in a saved page.
    #[serde(skip_serializing_if = "Option::is_none")]
    series: Option<&'a [Series]>,
    #[serde(skip)]
    held: &'a [Series],
}

pub(super) async fn survey(
    source: Source,
    namespace: Option<String>,
    workload: Workload,
    most_pods: Option<usize>,
) -> anyhow::Result<Report> {
    let question = Question {
        scope: &ScopeArgs {
            all_namespaces: namespace.is_none(),
            namespace,
            node: None,
        },
        target: Some(&workload.into()),
        selector: None,
        window: WINDOW,
        objects: None,
        most_pods,
    };
    client::survey(Some(source), &question).await
}

impl<'a> View<'a> {
    /// Without a `workload`, it is that of the worst pod.
    pub fn of(report: &'a Report, workload: Option<&Workload>, kubectl_flags: &[String]) -> Self {
        let first = report.pods.first();
        let (namespace, own) = first
            .map(|pod| pod.case.target.workload_key())
            .unwrap_or_default();
        let stamps = report
            .pods
            .iter()
            .filter_map(|pod| Some(Stamp::of(pod.snapshot.as_ref()?)));
        let time = first.map_or_else(Timestamp::now, |pod| pod.explanation.time);
        let mut events: Vec<Event> = report
            .pods
            .iter()
            .flat_map(|pod| Event::all_of(&pod.case))
            .collect();
        events.sort_by_key(|event| std::cmp::Reverse(event.start));
        let mut replicas: Vec<Replica> = report
            .pods
            .iter()
            .map(|pod| Replica::of(pod, kubectl_flags))
            .collect();
        replicas.sort_by_key(|replica| !replica.is_in_trouble);
        Self {
            stamp: stamps.reduce(Stamp::and).unwrap_or(Stamp::unseen(time)),
            namespace,
            workload: workload.cloned().unwrap_or(own),
            replicas,
            events,
            unread: &report.unread,
        }
    }

    /// For a page that has no server to ask.
    pub fn with_samples(mut self) -> Self {
        for lane in self
            .replicas
            .iter_mut()
            .flat_map(|replica| &mut replica.lanes)
        {
            lane.series = Some(lane.held);
        }
        self
    }

    pub(super) async fn of_service(agent: &AgentClient, path: &str) -> anyhow::Result<Self> {
        let snapshot = agent.snapshot().await?;
        let runs: Vec<Cgroup> = (snapshot.cgroups.iter())
            .filter(|run| &*run.subject.cgroup == path)
            .cloned()
            .collect();
        let latest = runs.iter().max_by_key(|run| run.id);
        let latest = latest.with_context(|| format!("the node has no cgroup {path:?}"))?;
        let slowdown = agent
            .cause(latest.id, Span::until(snapshot.time, WINDOW))
            .await?;
        let incidents = agent.incidents(&[]).await?;
        let own = incidents
            .iter()
            .rev()
            .filter(|incident| &*incident.subject.cgroup == path);
        let name: Arc<str> = path.rsplit('/').next().unwrap_or(path).into();
        let lane = Lane {
            name: name.clone(),
            selector: by_ids(&runs),
            requests: Amounts::default(),
            limits: Amounts {
                cpu_cores: latest.kernel.cpu_limit_cores(),
                memory_bytes: latest.kernel.get(crate::model::Field::MemoryMax),
            },
            mean_cores: None,
            peak_bytes: None,
            slider: slowdown
                .as_ref()
                .and_then(|slowdown| Slider::of(slowdown, None)),
            series: None,
            held: &[],
        };
        Ok(Self {
            stamp: Stamp::of(&snapshot),
            namespace: None,
            workload: Workload {
                kind: "Service".to_owned(),
                name: name.to_string(),
            },
            replicas: vec![Replica {
                name: path.into(),
                node: snapshot.host.node_name.clone(),
                note: slowdown.map(|slowdown| slowdown.summary),
                lanes: vec![lane],
                ..Replica::default()
            }],
            events: own.map(Event::of).collect(),
            unread: &[],
        })
    }
}

impl<'a> Replica<'a> {
    fn of(pod: &'a Explained, kubectl_flags: &[String]) -> Self {
        let it = &pod.explanation;
        let command =
            |arguments: &Option<Vec<String>>| Some(kubectl(arguments.as_ref()?, kubectl_flags));
        let label = |finding: &'a Finding| Labelled {
            label: finding.verdict.label(),
            finding,
        };
        // A patch from a past moment could undo what was changed since.
        let is_past = pod.snapshot.as_ref().is_some_and(|it| it.past.is_some());
        let containers = pod.case.containers.iter().zip(&it.containers);
        Self {
            name: Brief::of(pod).pod,
            node: pod.case.target.node.clone().or(it.node.clone()),
            is_in_trouble: it.is_in_trouble(),
            findings: it.findings.iter().map(label).collect(),
            note: None,
            cured: &it.cured,
            gaps: &it.gaps,
            sections: sections(it),
            commands: it
                .patch
                .as_ref()
                .filter(|_| !is_past)
                .map(|patch| Commands {
                    resize: command(&patch.resize),
                    obstacle: patch.obstacle,
                    template: command(&patch.template),
                    spec: format!("{:#}", patch.spec),
                }),
            lanes: containers
                .filter(|(container, facts)| {
                    pod.snapshot.is_some()
                        && (facts.is_running
                            || facts.last_oom.is_some()
                            || !container.runs.is_empty())
                })
                .map(|(container, facts)| Lane::of(pod, container, facts))
                .collect(),
        }
    }
}

impl<'a> Lane<'a> {
    fn of(pod: &Explained, container: &'a ContainerEvidence, facts: &ContainerSummary) -> Self {
        let slider = facts.slowdown.as_ref().and_then(|slowdown| {
            // Under a pod's quota the slider is of the pod's limit, and otherwise of the container's.
            let whose = match slowdown.cause {
                SlowdownCause::PodQuota => SetOn::Pod,
                _ => SetOn::Container,
            };
            let own = (pod.explanation.findings.iter()).filter(|finding| {
                finding.container.as_ref() == Some(&facts.name) && finding.set_on == whose
            });
            Slider::of(
                slowdown,
                own.filter_map(|finding| finding.set.cpu_limit_cores).next(),
            )
        });
        // Names reach the runs of before the agent's last start, and ids do not.
        let is_named = (container.runs.iter())
            .all(|run| run.level == Level::Container && run.subject.container.is_some());
        let uid = container
            .runs
            .last()
            .map_or(&pod.explanation.uid, |run| &run.subject.uid);
        Self {
            name: facts.name.clone(),
            selector: match uid.as_ref().filter(|_| is_named) {
                Some(uid) => BTreeMap::from([
                    ("uid", uid.to_string()),
                    ("container", facts.name.to_string()),
                ]),
                None => by_ids(&container.runs),
            },
            requests: Amounts {
                cpu_cores: facts.cpu.request_cores,
                memory_bytes: facts.memory.request_bytes,
            },
            limits: Amounts {
                cpu_cores: facts.cpu.limit_cores,
                memory_bytes: facts.memory.limit_bytes,
            },
            mean_cores: facts.cpu.mean_cores,
            peak_bytes: facts.memory.working_set_peak_bytes,
            slider,
            series: None,
            held: &container.series,
        }
    }
}

fn by_ids(runs: &[Cgroup]) -> BTreeMap<&'static str, String> {
    let ids = Vec::from_iter(runs.iter().map(|run| run.id.to_string()));
    BTreeMap::from([("id", ids.join(","))])
}
