//! A workload's view: what `cgsight explain` says of each replica, and where its samples are.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;

use super::exhibit::Exhibit;
use super::lane::Lane;
use crate::analysis::advice::patch::kubectl;
use crate::analysis::explain::brief::{Brief, PodName};
use crate::analysis::explain::{Explained, Finding, Section, Verdict, Workload, sections};
use crate::model::{Cause, Cgroup, Evidence, Period, Subject};
use crate::report::Report;
use crate::source::digest::{Event, Stamp};
use crate::source::{IncidentQuery, Node, Scope, Span};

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
    /// When the first pod of its newest revision was created, if it has had another.
    rollout: Option<Timestamp>,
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
    untested: &'a [String],
    gaps: &'a [String],
    /// When its node was not watched.
    unwatched: Vec<Period>,
    /// How far back the charts must reach to show its verdict.
    since: Option<Timestamp>,
    exits: Vec<Exit>,
    /// The pods that took the CPU or the memory that it lacked.
    hurt_by: Vec<PodName>,
    /// The pods that wait for the CPU that it uses.
    hurts: Vec<PodName>,
    sections: Vec<Section>,
    commands: Option<Commands<'a>>,
    /// Changes that are not of a pod, such as a larger quota.
    other_commands: Vec<String>,
    undo: Option<String>,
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
struct Commands<'a> {
    resize: Option<String>,
    caution: Option<&'static str>,
    obstacle: Option<&'static str>,
    template: Option<String>,
    no_template: Option<String>,
    replace: Option<String>,
    spec: &'a serde_json::Value,
}

/// A failure that was no OOM kill.
#[derive(Serialize)]
struct Exit {
    container: Arc<str>,
    code: i32,
    time: Timestamp,
}

pub fn scope(namespace: Option<&str>, workload: &Workload) -> Scope {
    Scope {
        namespace: namespace.map(String::from),
        all_namespaces: namespace.is_none(),
        node: None,
        target: Some(workload.clone().into()),
    }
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
            rollout: rollout(&report.pods),
            unread: &report.unread,
        }
    }

    /// For a page that has no server to ask.
    pub fn with_samples(mut self) -> Self {
        let lanes = self.replicas.iter_mut().flat_map(|it| &mut it.lanes);
        lanes.for_each(Lane::include_samples);
        let lanes = self.replicas.iter().flat_map(|replica| &replica.lanes);
        self.stamp.oldest = (self.stamp.oldest).max(lanes.filter_map(Lane::held_since).min());
        self
    }

    /// `pods` are those of the nodes that it runs on, or more.
    pub(super) fn add_victims<'b>(&mut self, pods: impl Iterator<Item = &'b Brief>) {
        for victim in pods {
            let Some(culprit) = &victim.starved_by else {
                continue;
            };
            let is_own = culprit.namespace == self.namespace;
            let replica = (self.replicas.iter_mut()).find(|it| is_own && it.name == culprit.pod);
            if let Some(replica) = replica {
                replica.hurts.push(PodName {
                    namespace: victim.namespace.clone(),
                    pod: victim.pod.clone(),
                });
            }
        }
    }

    pub(super) async fn of_service(agent: &Node, path: &str) -> anyhow::Result<Self> {
        let snapshot = agent.snapshot().await?;
        let runs: Vec<Cgroup> = (snapshot.cgroups.iter())
            .filter(|run| &*run.subject.cgroup == path)
            .cloned()
            .collect();
        let latest = runs.iter().max_by_key(|run| run.id);
        let latest = latest.with_context(|| format!("the node has no cgroup {path:?}"))?;
        let slowdown = agent
            .cause_of(latest.id, Span::until(snapshot.time, WINDOW))
            .await?;
        let incidents = agent.incidents(&IncidentQuery::default()).await?.list;
        let own = incidents
            .iter()
            .rev()
            .filter(|incident| &*incident.subject.cgroup == path);
        let name: Arc<str> = path.rsplit('/').next().unwrap_or(path).into();
        let lane = Lane::of_service(name.clone(), &runs, latest, slowdown.as_ref());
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
            rollout: None,
            unread: &[],
        })
    }
}

impl<'a> Replica<'a> {
    fn of(pod: &'a Explained, kubectl_flags: &[String]) -> Self {
        let it = &pod.explanation;
        // A command from a past moment could undo what was changed since.
        let is_now = pod.snapshot.as_ref().is_none_or(|it| it.past.is_none());
        let command = |arguments: Option<&Vec<String>>| {
            Some(kubectl(arguments.filter(|_| is_now)?, kubectl_flags))
        };
        let label = |finding: &'a Finding| Labelled {
            label: finding.verdict.label(),
            finding,
        };
        let exhibits = Vec::from_iter(it.findings.iter().filter_map(|it| Exhibit::of(pod, it)));
        let coverage = pod.snapshot.as_ref().map(|snapshot| &snapshot.coverage);
        let release = it.release.as_ref().filter(|it| it.is_alone_in_trouble);
        Self {
            name: Brief::of(pod).pod,
            node: pod.case.target.node.clone().or(it.node.clone()),
            is_in_trouble: it.is_in_trouble(),
            findings: it.findings.iter().map(label).collect(),
            note: None,
            cured: &it.cured,
            untested: &it.untested,
            gaps: &it.gaps,
            unwatched: coverage.map(|it| it.gaps.clone()).unwrap_or_default(),
            since: exhibits.first().and_then(|exhibit| exhibit.since),
            exits: exits(pod).collect(),
            hurt_by: culprits(pod),
            hurts: Vec::new(),
            sections: sections(it),
            commands: it.patch.as_ref().filter(|_| is_now).map(|patch| Commands {
                resize: command(patch.resize.as_ref()),
                caution: patch.caution,
                obstacle: patch.obstacle,
                template: command(patch.template.as_ref()),
                no_template: patch.template_in_words(),
                replace: command(patch.replace.as_ref()),
                spec: &patch.spec,
            }),
            other_commands: (it.commands.iter())
                .filter_map(|arguments| command(Some(arguments)))
                .collect(),
            undo: command(release.map(|release| &release.undo)),
            lanes: Lane::all_of(pod, &exhibits),
        }
    }
}

fn exits(pod: &Explained) -> impl Iterator<Item = Exit> {
    let specs = pod.case.containers.iter().flat_map(|it| &it.spec);
    specs.filter_map(|spec| {
        let exit = spec.last_exit.as_ref()?;
        let is_other_failure = exit.code != 0 && exit.reason.as_deref() != Some("OOMKilled");
        Some(Exit {
            container: spec.name.clone(),
            code: exit.code,
            time: exit.time.filter(|_| is_other_failure)?,
        })
    })
}

fn culprits(pod: &Explained) -> Vec<PodName> {
    let it = &pod.explanation;
    let has = |verdict| it.findings.iter().any(|it| it.verdict == verdict);
    let mut subjects: Vec<&Subject> = Vec::new();
    for facts in &it.containers {
        let busy = facts.slowdown.iter().filter(|_| has(Verdict::Contention));
        subjects.extend(busy.filter_map(|it| Some(&it.neighbours.first()?.subject)));
        if let Some(kill) = facts.last_oom.as_ref().filter(|_| has(Verdict::OomKilled))
            && let (Cause::Node | Cause::KubepodsLimit, Evidence::Oom(oom)) =
                (kill.cause, &kill.evidence)
        {
            subjects.extend(oom.neighbours.first().map(|it| &it.subject));
        }
    }
    let mut names = Vec::from_iter(subjects.into_iter().filter_map(PodName::of));
    names.dedup();
    names
}

fn rollout(pods: &[Explained]) -> Option<Timestamp> {
    let made = pods.iter().filter_map(|pod| {
        let pod = pod.case.target.pod.as_deref()?;
        Some((pod.created?, pod.revision.as_ref()?))
    });
    let (_, newest) = made.clone().max()?;
    let has_had_another = made.clone().any(|(_, revision)| revision != newest)
        || pods.iter().any(|it| it.explanation.release.is_some());
    let own = made.filter(|&(_, revision)| has_had_another && revision == newest);
    own.map(|(created, _)| created).min()
}
