//! Everything that can be read about the pods in scope. Whatever cannot be read costs only itself.

mod node;
mod objects;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use futures_util::StreamExt;
use jiff::Timestamp;
use node::NodeEvidence;
use objects::ApiObjects;

use super::cluster::Cluster;
use super::scraped::{Scraped, ScrapedNode};
use super::{AgentClient, CONCURRENCY, FEW_NODES, Filter, ScopeArgs, Source, Target};
use crate::admission::Policy;
use crate::analysis::explain::{
    self, Explained, Explanation, PodEvidence, Room, Successors, TargetPod, WorkloadKey,
};
use crate::analysis::node_report::Tree;
use crate::kubernetes::Listing;
use crate::model::{ConditionKind, Snapshot, text};

pub struct Question<'a> {
    pub scope: &'a ScopeArgs,
    pub target: Option<&'a Target>,
    pub selector: Option<&'a str>,
    pub window: Duration,
    /// Stands in for the API server.
    pub objects: Option<&'a Path>,
    /// It is refused if one node has more pods in scope, since the evidence of all is held at once.
    pub most_pods: Option<usize>,
}

pub struct Report {
    /// Worst first.
    pub pods: Vec<Explained>,
    pub namespace: Option<String>,
    /// What could not be read, besides what each pod's own explanation says.
    pub unread: Vec<String>,
    /// False if an agent that should have answered did not.
    pub is_complete: bool,
}

struct Survey<'a> {
    question: &'a Question<'a>,
    filter: Filter,
    objects: Option<ApiObjects>,
    /// The API server's pods that are in scope.
    listed: Vec<TargetPod>,
    /// With `-l`, the workloads of the pods that have those labels.
    selected: BTreeSet<WorkloadKey>,
    /// Kept apart when the question is about the past, of which the API server has only events.
    past_events: Option<ApiObjects>,
    cluster: Option<Rc<Cluster>>,
    unread: Vec<String>,
}

/// Without a source, the answer is from the saved objects alone.
pub async fn survey(source: Option<Source>, question: &Question<'_>) -> anyhow::Result<Report> {
    let mut survey = Survey::new(source.as_ref(), question)?;
    if let Some(Source::Cluster(cluster)) = &source {
        survey.cluster = Some(Rc::clone(cluster));
        survey.read_objects(cluster.client()).await?;
    }
    ensure!(
        question.selector.is_none() || survey.cluster.is_some(),
        "-l needs a cluster, since agents and recordings hold no labels"
    );
    survey.choose_pods();
    if let Some(past) = survey.past() {
        survey.listed.clear();
        survey.past_events = survey
            .objects
            .take()
            .map(|objects| objects.events_until(past));
    }
    let agents = match source {
        Some(Source::Cluster(cluster)) => survey.agents_of(&cluster).await,
        Some(source) => Ok(source.reach(question.scope, None).await?.agents),
        None => Err(anyhow::anyhow!("no agent or recording was given")),
    };
    survey.report(agents).await
}

/// The verdicts on all of one node's pods, without the advice. It holds the evidence of only a few at a time.
pub async fn survey_node(
    agent: &AgentClient,
    tree: &Tree<'_>,
    window: Duration,
    mut visit: impl FnMut(Explained),
) -> anyhow::Result<()> {
    const PODS_AT_ONCE: usize = 100;
    let question = Question {
        scope: &ScopeArgs::default(),
        target: None,
        selector: None,
        window,
        objects: None,
        most_pods: None,
    };
    let (outline, targets) = (agent.outline(tree, &Survey::new(None, &question)?)).await?;
    let successors = Successors::among(&targets);
    for targets in targets.chunks(PODS_AT_ONCE) {
        for mut case in agent.cases(&outline, targets.iter().cloned()).await? {
            successors.tell(&mut case);
            let pod = Explained {
                explanation: Explanation::new(&case, Some(tree), tree.snapshot.time),
                case,
                snapshot: None,
            };
            if pod.is_of_interest() {
                visit(pod);
            }
        }
    }
    Ok(())
}

/// The same verdicts, from the metrics alone.
pub async fn survey_scraped(scraped: &Scraped, window: Duration) -> anyhow::Result<Report> {
    const UNSEEN: &str = "This is from scraped metrics. They do not hold the pod's status and events, \
        who else used the memory, or how it rose between two scrapes.";
    const TOO_FEW: &str = "Its CPU is not known: that takes two scrapes of one run, with the default \
        metrics of this release.";
    let mut pods = Vec::new();
    for ScrapedNode { snapshot, cases } in scraped.nodes(window).await? {
        let snapshot = Arc::new(snapshot);
        let tree = Tree::new(&snapshot);
        for case in cases {
            let mut explanation = Explanation::new(&case, Some(&tree), scraped.at);
            if case
                .containers
                .iter()
                .any(|it| it.live().is_some() && it.slowdown.is_none())
            {
                explanation.doubt(TOO_FEW);
            }
            pods.push(Explained {
                explanation,
                case,
                snapshot: Some(Arc::clone(&snapshot)),
            });
        }
    }
    if pods.is_empty() {
        return Err(scraped.nothing_found());
    }
    pods.sort_by_cached_key(|pod| pod.explanation.rank());
    Ok(Report {
        pods,
        namespace: scraped.filter.namespace.clone(),
        unread: vec![UNSEEN.to_owned()],
        is_complete: true,
    })
}

impl<'a> Survey<'a> {
    fn new(source: Option<&Source>, question: &'a Question<'a>) -> anyhow::Result<Self> {
        Ok(Self {
            question,
            filter: Filter::of(source, question.scope, question.target),
            objects: question.objects.map(ApiObjects::read).transpose()?,
            listed: Vec::new(),
            selected: BTreeSet::new(),
            past_events: None,
            cluster: None,
            unread: Vec::new(),
        })
    }

    fn past(&self) -> Option<Timestamp> {
        self.cluster.as_ref()?.past
    }

    async fn read_objects(&mut self, client: &kube::Client) -> anyhow::Result<()> {
        let (namespace, node) = (self.filter.namespace.as_deref(), &self.question.scope.node);
        let on_node = node.as_ref().filter(|_| namespace.is_none());
        let on_node = on_node
            .map(|node| format!("spec.nodeName={node}"))
            .unwrap_or_default();
        let pods = Listing::of("v1", "pods")
            .within(namespace)
            .with_fields(&on_node);
        let pods = pods.with_labels(self.question.selector.unwrap_or_default());
        let mut objects = ApiObjects::default();
        if !objects.list(client, "Pod", pods).await? {
            let place = match namespace {
                Some(name) => format!("in namespace {name:?}"),
                None => "across the cluster (or pass -n)".to_owned(),
            };
            ensure!(
                (node.is_some() || self.past().is_some()) && self.question.selector.is_none(),
                "you may not list pods {place}; ask for that permission, or pass --node"
            );
            self.unread
                .push("You may not list pods, so only the agent was asked.".to_owned());
            return Ok(());
        }
        let events = Listing::of("v1", "events").within(namespace);
        let is_read = objects
            .list(
                client,
                "Event",
                events.with_fields("involvedObject.kind=Pod"),
            )
            .await;
        let why = match is_read {
            Ok(true) => None,
            Ok(false) => Some("you may not list them".to_owned()),
            Err(error) => Some(format!("{error:#}")),
        };
        if let Some(why) = why {
            objects.events = None;
            self.unread.push(format!(
                "Events, which tell of failed probes, were not read: {why}."
            ));
        }
        self.objects = Some(objects);
        Ok(())
    }

    fn choose_pods(&mut self) {
        let node = &self.question.scope.node;
        let is_chosen = |target: &&TargetPod| {
            self.filter.admits_target(target) && (node.is_none() || *node == target.node)
        };
        let pods = self.objects.iter().flat_map(|objects| &objects.pods);
        self.listed = pods
            .filter(is_chosen)
            .map(|target| self.with_events(target.clone()))
            .collect();
        self.selected = self.listed.iter().map(TargetPod::workload_key).collect();
    }

    fn with_events(&self, target: TargetPod) -> TargetPod {
        let events = |objects: &Option<ApiObjects>| objects.as_ref()?.events_of(&target);
        // Events expire, so to find none of the past tells nothing.
        let past = || events(&self.past_events).filter(|events| !events.is_empty());
        TargetPod {
            events: events(&self.objects).or_else(past),
            ..target
        }
    }

    /// A deleted pod leaves no trace of its node but its events.
    async fn agents_of(&mut self, cluster: &Cluster) -> anyhow::Result<Vec<AgentClient>> {
        let all = cluster.agent_nodes().await?;
        let mut nodes: BTreeSet<&String> = self.listed.iter().flat_map(|pod| &pod.node).collect();
        let is_pod = self
            .question
            .target
            .is_some_and(|target| target.pod_name().is_some());
        let has_events = self
            .objects
            .as_ref()
            .is_some_and(|objects| objects.events.is_some());
        let is_unscheduled = self.listed.iter().any(|pod| pod.node.is_none());
        if let Some(node) = &self.question.scope.node {
            let known = all[..all.len().min(10)].join(", ");
            ensure!(
                all.contains(node),
                "no cgsight agent runs on a node called {node:?}; there are agents on {known}"
            );
            nodes = BTreeSet::from([node]);
        } else if all.len() <= FEW_NODES && (is_unscheduled || !(has_events || is_pod)) {
            nodes.extend(&all);
        } else {
            let reported = self.objects.iter().flat_map(|objects| &objects.event_nodes);
            nodes.extend(
                reported
                    .filter(|(pod, _)| self.filter.admits(pod, None))
                    .map(|(_, node)| node),
            );
        }
        if nodes.is_empty() && self.listed.is_empty() {
            nodes.extend(&all);
        }
        let nodes = all.iter().filter(|node| nodes.contains(node));
        Ok(nodes.map(|node| cluster.agent_on(node.clone())).collect())
    }

    async fn report(mut self, agents: anyhow::Result<Vec<AgentClient>>) -> anyhow::Result<Report> {
        let (agents, mut no_agents) = match agents {
            Ok(agents) => (agents, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let answers: Vec<_> = futures_util::stream::iter(&agents)
            .map(|agent| agent.evidence(&self))
            .buffered(CONCURRENCY)
            .collect()
            .await;
        let (mut nodes, mut failures) = (Vec::new(), BTreeMap::new());
        for (agent, answer) in agents.iter().zip(answers) {
            match answer {
                Ok(evidence) => nodes.push(evidence),
                Err(error) if self.cluster.is_none() => return Err(error),
                Err(error) => {
                    drop(failures.insert(agent.node().map(String::from), format!("{error:#}")))
                }
            }
        }
        let is_complete = failures.is_empty() && (no_agents.is_none() || self.cluster.is_none());
        let unseen = self.unseen(&nodes, &failures, no_agents.as_ref());
        failures.retain(|node, _| {
            unseen
                .iter()
                .all(|case| case.agent_error.is_none() || case.target.node != *node)
        });
        let missing = if self.past().is_some() {
            "Pods"
        } else {
            "Deleted pods"
        };
        self.unread.extend(
            failures
                .values()
                .map(|error| format!("{missing} may be missing: {error}.")),
        );
        self.unread.extend(
            nodes
                .iter()
                .filter_map(NodeEvidence::limits_of_the_past)
                .collect::<BTreeSet<_>>(),
        );
        if unseen.is_empty() && nodes.iter().all(|node| node.cases.is_empty()) {
            let failure = failures
                .pop_first()
                .map(|(_, error)| anyhow::anyhow!(error));
            self.refuse_emptiness(&nodes, no_agents.take().or(failure))?;
        }
        let known = match &self.objects {
            Some(objects) => objects.pods.clone(),
            None => (nodes.iter().flat_map(|node| &node.snapshot.pods))
                .cloned()
                .map(TargetPod::of)
                .collect(),
        };
        let mut pods = self.explain(nodes, unseen, &known);
        let policies = self.policies(&pods).await;
        explain::advise(&mut pods, &known, policies);
        Ok(Report {
            pods,
            namespace: self.filter.namespace,
            unread: self.unread,
            is_complete,
        })
    }

    /// The listed pods that no agent told of.
    fn unseen(
        &self,
        nodes: &[NodeEvidence],
        failures: &BTreeMap<Option<String>, String>,
        no_agents: Option<&anyhow::Error>,
    ) -> Vec<PodEvidence> {
        let cases = nodes.iter().flat_map(|node| &node.cases);
        let seen: BTreeSet<_> = cases.map(|case| &case.target.subject.uid).collect();
        let rooms = Vec::from_iter(nodes.iter().map(|node| Room::of(&node.snapshot)));
        let absence = match self.cluster {
            Some(_) => "there is no agent on its node",
            None => "it is not among the pods that were sampled",
        };
        let case = |target: &TargetPod| {
            let why = failures
                .get(&target.node)
                .cloned()
                .or(no_agents.map(|error| format!("{error:#}")));
            let is_unscheduled = target
                .pod
                .as_ref()
                .is_some_and(|pod| pod.condition(ConditionKind::Unscheduled).is_some());
            PodEvidence {
                agent_error: (target.node.is_some()
                    || (is_unscheduled && rooms.is_empty() && why.is_some()))
                .then(|| why.unwrap_or_else(|| absence.to_owned())),
                rooms: if is_unscheduled {
                    rooms.clone()
                } else {
                    Vec::new()
                },
                ..PodEvidence::unseen(target.clone(), self.question.window)
            }
        };
        self.listed
            .iter()
            .filter(|target| !seen.contains(&target.subject.uid))
            .map(case)
            .collect()
    }

    /// Finding nothing to look at must not pass for finding nothing wrong.
    fn refuse_emptiness(
        &self,
        nodes: &[NodeEvidence],
        failure: Option<anyhow::Error>,
    ) -> anyhow::Result<()> {
        let listed = self.objects.iter().flat_map(|objects| &objects.pods);
        let pods = (listed.filter_map(|target| target.pod.as_deref())).chain(
            nodes
                .iter()
                .flat_map(|node| &node.snapshot.pods)
                .map(|pod| &**pod),
        );
        let namespace = self.filter.namespace.as_deref();
        let missing = match (self.question.target, self.question.selector) {
            (Some(target), _) => target.not_found(namespace, pods),
            (None, selector) => {
                let labels = selector.map(|labels| format!(" with the labels {labels:?}"));
                let place = namespace.map(|name| format!(" in namespace {name:?}"));
                format!(
                    "no pod{}{}",
                    labels.unwrap_or_default(),
                    place.unwrap_or_default()
                )
            }
        };
        let past = nodes.iter().find(|node| node.snapshot.past.is_some());
        match failure {
            None if let Some(node) = past => bail!(
                "at {} there was {missing}; for a node that has left the cluster, pass --prometheus",
                text::utc(node.snapshot.time)
            ),
            Some(error) if self.objects.is_none() || self.question.scope.node.is_some() => {
                Err(error)
            }
            Some(error) => {
                bail!("there is {missing}, and no agent could say if one was deleted: {error:#}")
            }
            None if self.objects.is_none()
                && nodes.iter().all(|node| node.snapshot.pods.is_empty()) =>
            {
                bail!("there is {missing}; the agent knows no pod's name, so give the pod's uid")
            }
            None => bail!("there is {missing}; `cgsight explain -A -v` lists every pod"),
        }
    }

    fn explain(
        &self,
        mut nodes: Vec<NodeEvidence>,
        mut unseen: Vec<PodEvidence>,
        known: &[TargetPod],
    ) -> Vec<Explained> {
        let seen = nodes.iter_mut().flat_map(|node| &mut node.cases);
        let successors = Successors::among(known);
        seen.chain(&mut unseen)
            .for_each(|case| successors.tell(case));
        let saved = nodes
            .first()
            .map(|node| node.snapshot.time)
            .or_else(|| self.objects.as_ref()?.latest_time());
        let now = saved
            .filter(|_| self.cluster.is_none())
            .or(self.past())
            .unwrap_or_else(Timestamp::now);
        let mut pods = Vec::new();
        let mut add = |case: PodEvidence, snapshot: Option<&Arc<Snapshot>>, tree: Option<&Tree>| {
            pods.push(Explained {
                explanation: Explanation::new(
                    &case,
                    tree,
                    snapshot.map_or(now, |snapshot| snapshot.time),
                ),
                case,
                snapshot: snapshot.cloned(),
            });
        };
        for NodeEvidence { snapshot, cases } in nodes {
            let tree = Tree::new(&snapshot);
            cases
                .into_iter()
                .for_each(|case| add(case, Some(&snapshot), Some(&tree)));
        }
        unseen.into_iter().for_each(|case| add(case, None, None));
        // With nothing else to show, a deleted pod is better than none.
        if pods.iter().any(Explained::is_of_interest) {
            pods.retain(Explained::is_of_interest);
        }
        pods.sort_by_cached_key(|pod| pod.explanation.rank());
        pods
    }

    /// Of the namespaces in which there is advice to check.
    async fn policies(&mut self, pods: &[Explained]) -> BTreeMap<String, Policy> {
        let mut objects = self.objects.take().unwrap_or_default();
        let Some(cluster) = &self.cluster else {
            return objects.policies;
        };
        let advised = pods
            .iter()
            .map(|pod| &pod.explanation)
            .filter(|it| it.findings.iter().any(|finding| !finding.set.is_empty()));
        let namespaces: BTreeSet<&str> = advised.filter_map(|it| it.namespace.as_deref()).collect();
        for namespace in namespaces {
            for (kind, plural) in [
                ("LimitRange", "limitranges"),
                ("ResourceQuota", "resourcequotas"),
            ] {
                let listing = Listing::of("v1", plural).within(Some(namespace));
                if !matches!(
                    objects.list(cluster.client(), kind, listing).await,
                    Ok(true)
                ) {
                    self.unread.push(format!(
                        "The {plural} of {namespace} could not be listed, and may refuse \
                     the advice."
                    ));
                }
            }
        }
        objects.policies
    }
}
