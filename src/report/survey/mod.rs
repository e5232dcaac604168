//! Everything that can be read about the pods in scope. Whatever cannot be read costs only itself.
//!
//! It goes in three steps: the API server's objects are listed, each node is judged as it answers,
//! and the advice is fitted to the whole.

mod listing;
pub(super) mod node;
mod owners;
mod verdicts;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use jiff::Timestamp;

use crate::analysis::explain::brief::Brief;
use crate::analysis::explain::{self, Explained, PodEvidence, Successors, TargetPod, Unseen};
use crate::model::{Amounts, ConditionKind, text};
use crate::source::choice::choose;
use crate::source::objects::Objects;
use crate::source::{self, Answers, Failure, Node, Pods, Progress, Scope, Sources};
use listing::Listing;
use verdicts::{NodeVerdicts, Verdicts};

pub struct Question<'a> {
    pub scope: &'a Scope,
    pub selector: Option<&'a str>,
    pub window: Duration,
    pub detail: Detail,
    /// The nodes to ask, if they are not to be chosen here. The pods on other nodes are left out.
    pub nodes: Option<&'a [String]>,
    /// It is refused if one node has more pods in scope.
    pub most_pods: Option<usize>,
    pub progress: Progress<'a>,
}

/// How much is kept of a pod once it is judged, which decides the memory that a large cluster takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// One sentence for each.
    Briefs,
    /// And the explanations and advice of those in trouble.
    Trouble,
    /// Those of all.
    Explanations,
    /// With their samples.
    Samples,
}

pub struct Report {
    /// Those that are kept in detail, worst first.
    pub pods: Vec<Explained>,
    /// The rest.
    others: Vec<Brief>,
    pub namespace: Option<String>,
    pub is_replayed: bool,
    /// What could not be read, besides what each pod's own explanation says.
    pub unread: Vec<String>,
    /// All that the report as a whole may be missing.
    pub unseen: Unseen,
    /// False if an agent that should have answered did not.
    pub is_complete: bool,
}

impl<'a> Question<'a> {
    pub fn new(scope: &'a Scope, window: Duration, detail: Detail) -> Self {
        Self {
            scope,
            selector: None,
            window,
            detail,
            nodes: None,
            most_pods: None,
            progress: &|_, _| {},
        }
    }
}

impl Report {
    /// Of every pod that was checked.
    pub fn briefs(&self) -> Vec<Brief> {
        let detailed = self.pods.iter().map(Brief::of);
        detailed.chain(self.others.iter().cloned()).collect()
    }

    pub fn pods_checked(&self) -> usize {
        self.pods
            .iter()
            .filter(|it| it.explanation.uid.is_some())
            .count()
            + self.others.len()
    }

    pub fn has_trouble(&self) -> bool {
        self.pods.iter().any(|pod| pod.explanation.is_in_trouble())
            || self.others.iter().any(|pod| pod.is_in_trouble)
    }
}

struct Survey<'a> {
    sources: Option<&'a Sources>,
    question: &'a Question<'a>,
    listing: Listing<'a>,
    /// Those with an agent, once they have been listed.
    nodes_in_all: Cell<Option<usize>>,
}

/// `saved` stands in for the API server. Without `sources`, the answer is from it alone.
pub async fn survey(
    sources: Option<&Sources>,
    saved: Option<Objects>,
    question: &Question<'_>,
) -> anyhow::Result<Report> {
    let listing = Listing::read(sources, saved, question).await?;
    let mut survey = Survey {
        sources,
        question,
        listing,
        nodes_in_all: Cell::default(),
    };
    let (nodes, no_agents) = match survey.nodes().await {
        Ok((nodes, departed)) => {
            survey.listing.unread.extend(departed);
            (nodes, None)
        }
        Err(error) if matches!(sources, Some(Sources::One(_))) => return Err(error),
        Err(error) => (Vec::new(), Some(error)),
    };
    let successors = survey.listing.pods().map(Successors::among);
    let judge =
        async |node: &Node| NodeVerdicts::of(node, &survey.listing, successors.as_ref()).await;
    let mut answers = source::ask_all(nodes, question.progress, judge).await;
    if !survey.is_cluster()
        && let Some(failure) = answers.failures.pop()
    {
        return Err(failure.error);
    }
    drop(successors);
    survey.report(answers, no_agents).await
}

/// The workloads that lack pods, of which no agent can tell, and what could not be read.
pub async fn missing_pods(
    sources: &Sources,
    scope: &Scope,
) -> anyhow::Result<(Vec<Brief>, Vec<String>)> {
    let (question, now) = (
        Question::new(scope, Duration::ZERO, Detail::Briefs),
        Timestamp::now(),
    );
    let mut listing = Listing::read(Some(sources), None, &question).await?;
    let (shortfalls, mut around) = (listing.shortfalls(now), listing.take_surroundings());
    if let Some(api) = sources.api_server() {
        let workloads = shortfalls.iter().map(|it| it.key.clone()).collect();
        listing
            .unread
            .extend(owners::read(api, &question, workloads, &mut around).await);
    }
    let absent = owners::absent(&shortfalls, &around, now);
    Ok((absent.iter().map(Brief::of).collect(), listing.unread))
}

impl Survey<'_> {
    fn is_cluster(&self) -> bool {
        self.sources.and_then(Sources::api_server).is_some()
    }

    /// With a word on the nodes that had a pod which is deleted, and have no agent to ask.
    async fn nodes(&self) -> anyhow::Result<(Vec<Node>, Option<String>)> {
        let (scope, listing) = (self.question.scope, &self.listing);
        let fleet = match self.sources {
            None => bail!("no agent or recording was given"),
            Some(Sources::Fleet(fleet)) => fleet,
            Some(one) => {
                let reach = one.reach(scope, Pods::WithDeleted, &|_, _| {}).await?;
                return Ok((reach.nodes, None));
            }
        };
        let all = fleet.nodes().await?;
        self.nodes_in_all.set(Some(all.len()));
        let chosen = match self.question.nodes {
            Some(given) => given.to_vec(),
            None => choose(&all, scope, Some(&listing.in_scope), listing.deleted())?,
        };
        let (asked, bare): (Vec<_>, Vec<_>) = chosen
            .iter()
            .partition(|node| all.binary_search(node).is_ok());
        let departed = bare
            .into_iter()
            .filter(|node| listing.on_node(node).is_empty());
        Ok((
            asked.into_iter().map(|node| fleet.node(node)).collect(),
            source::without_agent(departed.map(String::as_str)),
        ))
    }

    async fn report(
        mut self,
        Answers { values, failures }: Answers<NodeVerdicts>,
        no_agents: Option<anyhow::Error>,
    ) -> anyhow::Result<Report> {
        let (mut nodes, detail) = (values, self.question.detail);
        let is_complete = failures.is_empty() && (no_agents.is_none() || self.sources.is_none());
        let statuses = self.unsampled(&nodes, &failures, no_agents.as_ref());
        let mut unseen = self.unseen(&nodes, &failures, &statuses);
        let remembered = Vec::from_iter(nodes.iter_mut().flat_map(|node| node.pods.drain(..)));
        let known = self.listing.pods().unwrap_or(&remembered);
        let now = self.now(&nodes);
        let shortfalls = self.listing.shortfalls(now);
        if statuses.is_empty()
            && shortfalls.is_empty()
            && nodes.iter().all(|node| node.uids.is_empty())
        {
            let failure = no_agents.or(failures.into_iter().next().map(|it| it.error));
            let error = self.emptiness(&nodes, known, failure);
            let gaps = unseen.of_gaps().join(" ");
            ensure!(gaps.is_empty(), "{error:#}. {gaps}");
            return Err(error);
        }

        let successors = Successors::among(known);
        let largest_node = self.largest_node(&nodes, is_complete);
        let is_replayed = nodes.iter().any(|node| node.is_replayed);
        let mut all = Verdicts::new(detail);
        for node in nodes {
            node.finish(&successors, &mut all);
        }
        for mut case in statuses {
            successors.tell(&mut case);
            all.add(case, None, now);
        }
        let (mut pods, mut others) = all.of_interest();
        pods.iter().for_each(|pod| unseen.add_pod(&Brief::of(pod)));
        others.iter().for_each(|pod| unseen.add_pod(pod));

        let mut around = self.listing.take_surroundings();
        let known = self.listing.pods().unwrap_or(&remembered);
        if let Some(api) = self.sources.and_then(Sources::api_server) {
            let mut workloads = owners::of_interest(self.question, &pods, &others, known);
            workloads.extend(shortfalls.iter().map(|it| it.key.clone()));
            unseen
                .unread
                .extend(owners::read(api, self.question, workloads, &mut around).await);
        }
        pods.extend(owners::absent(&shortfalls, &around, now));
        pods.sort_by_cached_key(|pod| pod.explanation.rank());
        let policies = std::mem::take(&mut around.policies);
        explain::advise(&mut pods, known, policies, &around.owners, largest_node);
        owners::tell_of_releases(&mut pods, &mut others, known, &around, now);
        Ok(Report {
            pods,
            others,
            namespace: self.listing.filter.namespace,
            is_replayed,
            unread: unseen.of_sources(),
            unseen,
            is_complete,
        })
    }

    /// Known only if every node was asked, and answered.
    fn largest_node(&self, nodes: &[NodeVerdicts], is_complete: bool) -> Amounts {
        let is_all =
            is_complete && self.is_cluster() && self.nodes_in_all.get() == Some(nodes.len());
        let sizes = || nodes.iter().filter(|_| is_all).map(|node| node.allocatable);
        Amounts {
            cpu_cores: sizes().filter_map(|it| it.cpu_cores).reduce(f64::max),
            memory_bytes: sizes().filter_map(|it| it.memory_bytes).max(),
        }
    }

    /// The time that the pods which no agent told of are judged at.
    fn now(&self, nodes: &[NodeVerdicts]) -> Timestamp {
        let saved = (nodes.first().map(|node| node.time)).or_else(|| self.listing.latest_time());
        (saved.filter(|_| !self.is_cluster()))
            .or(self.listing.past)
            .unwrap_or_else(Timestamp::now)
    }

    /// The listed pods that no agent told of.
    fn unsampled(
        &self,
        nodes: &[NodeVerdicts],
        failures: &[Failure],
        no_agents: Option<&anyhow::Error>,
    ) -> Vec<PodEvidence> {
        let seen: BTreeSet<&Arc<str>> = nodes.iter().flat_map(|node| &node.uids).collect();
        let rooms = Vec::from_iter(nodes.iter().map(|node| node.room.clone()));
        let absence = match self.is_cluster() {
            true => "there is no agent on its node",
            false => "it is not among the pods that were sampled",
        };
        let case = |target: &TargetPod| {
            let failure = failures.iter().find(|failure| failure.node == target.node);
            let why = (failure.map(|it| &it.error).or(no_agents)).map(|error| format!("{error:#}"));
            let is_unscheduled = (target.pod.as_ref())
                .is_some_and(|pod| pod.condition(ConditionKind::Unscheduled).is_some());
            let needs_agent =
                target.node.is_some() || (is_unscheduled && rooms.is_empty() && why.is_some());
            PodEvidence {
                agent_error: needs_agent.then(|| why.unwrap_or_else(|| absence.to_owned())),
                rooms: if is_unscheduled {
                    rooms.clone()
                } else {
                    Vec::new()
                },
                ..PodEvidence::unseen(target.clone(), self.question.window)
            }
        };
        let is_asked = |target: &&TargetPod| match (self.question.nodes, &target.node) {
            (Some(nodes), Some(node)) => nodes.contains(node),
            _ => true,
        };
        let is_seen = |it: &&TargetPod| {
            it.subject
                .uid
                .as_ref()
                .is_some_and(|uid| seen.contains(uid))
        };
        let listed = self.listing.in_scope.iter().filter(is_asked);
        listed.filter(|it| !is_seen(it)).map(case).collect()
    }

    /// All but what the pods' own verdicts add.
    fn unseen(
        &mut self,
        nodes: &[NodeVerdicts],
        failures: &[Failure],
        statuses: &[PodEvidence],
    ) -> Unseen {
        let mut unseen = Unseen::default();
        unseen.unread = std::mem::take(&mut self.listing.unread);
        let told: BTreeSet<_> = (statuses.iter().filter(|case| case.agent_error.is_some()))
            .map(|case| &case.target.node)
            .collect();
        let untold = Failure::in_brief(failures.iter().filter(|it| !told.contains(&it.node)));
        let missing = self.listing.past.map_or("Deleted pods", |_| "Pods");
        (unseen.unread).extend(
            untold
                .iter()
                .map(|error| format!("{missing} may be missing: {error}.")),
        );
        let stored = BTreeSet::from_iter(nodes.iter().filter_map(NodeVerdicts::limits_of_the_past));
        unseen.unread.extend(stored);
        for node in nodes {
            unseen.add_node_lately(node.name.as_deref(), &node.coverage);
        }
        unseen
    }

    /// Finding nothing to look at must not pass for finding nothing wrong.
    fn emptiness(
        &self,
        nodes: &[NodeVerdicts],
        known: &[TargetPod],
        failure: Option<anyhow::Error>,
    ) -> anyhow::Error {
        let (namespace, scope) = (
            self.listing.filter.namespace.as_deref(),
            self.question.scope,
        );
        let missing = match &scope.target {
            Some(target) => {
                target.not_found(namespace, known.iter().filter_map(|it| it.pod.as_deref()))
            }
            None => {
                let labels =
                    (self.question.selector).map(|labels| format!(" with the labels {labels:?}"));
                let place = namespace.map(|name| format!(" in namespace {name:?}"));
                format!(
                    "no pod{}{}",
                    labels.unwrap_or_default(),
                    place.unwrap_or_default()
                )
            }
        };
        let is_listed = self.listing.pods().is_some();
        let is_scraped = nodes.iter().all(|node| !node.coverage.lacks.is_empty());
        match (failure, nodes.iter().find(|node| node.past.is_some())) {
            (Some(error), _) if !is_listed || scope.node.is_some() => error,
            (Some(error), _) => {
                anyhow!("there is {missing}, and no agent could say if one was deleted: {error:#}")
            }
            (None, Some(node)) => anyhow!(
                "at {} there was {missing}; for a node that has left the cluster, pass --prometheus",
                text::utc(node.time)
            ),
            (None, None) if is_scraped && !is_listed => anyhow!(
                "the cgsight series in Prometheus show {missing} near {}; check --at",
                text::utc(self.now(nodes))
            ),
            (None, None) if !is_listed && known.is_empty() => {
                anyhow!("there is {missing}; the agent knows no pod's name, so give the pod's uid")
            }
            (None, None) => anyhow!("there is {missing}; `cgsight explain -A -v` lists every pod"),
        }
    }
}
