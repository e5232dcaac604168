//! The sources that a command reads: one node's, or those of many.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;

use super::asking::{Failure, Progress, ask_all};
use super::choice::{Deleted, choose};
use super::node::{Answer, Node};
use super::objects::{ApiServer, Kind, Objects, Selection};
use super::scope::{Filter, Scope};
use crate::analysis::explain::TargetPod;
use crate::model::text;

/// Many nodes at one moment: a cluster's agents, or what Prometheus has of them.
pub trait Fleet {
    /// The nodes that it can tell of, in order. It is an error if there is none.
    fn nodes(&self) -> Answer<'_, Vec<String>>;

    fn node(&self, name: &str) -> Node;

    /// The moment, if that is not now.
    fn past(&self) -> Option<Timestamp>;

    fn at(&self, past: Option<Timestamp>) -> Rc<dyn Fleet>;

    fn api_server(&self) -> Option<&dyn ApiServer> {
        None
    }
}

#[derive(Clone)]
pub enum Sources {
    One(Node),
    Fleet(Rc<dyn Fleet>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pods {
    /// Those of the sources' moment.
    Existing,
    WithDeleted,
}

/// The nodes that can tell of the pods in scope.
pub struct Reach {
    pub nodes: Vec<Node>,
    pub filter: Filter,
    /// For a target that has no pod now, in case no node remembers one either.
    pub missing: Option<anyhow::Error>,
    /// Those that could not say whether they had such a pod.
    pub failures: Vec<Failure>,
}

impl Sources {
    pub fn at(&self, past: Option<Timestamp>) -> anyhow::Result<Self> {
        Ok(match self {
            Self::One(node) => Self::One(node.at(past)?),
            Self::Fleet(fleet) => Self::Fleet(fleet.at(past)),
        })
    }

    pub fn fleet(&self) -> Option<&dyn Fleet> {
        match self {
            Self::One(_) => None,
            Self::Fleet(fleet) => Some(&**fleet),
        }
    }

    pub fn api_server(&self) -> Option<&dyn ApiServer> {
        self.fleet()?.api_server()
    }

    pub fn filter(&self, scope: &Scope) -> Filter {
        scope.filter(self.api_server().map(ApiServer::default_namespace))
    }

    /// The nodes that run a pod in scope and have no agent, in words, for a question that [`Self::reach`]
    /// puts to every agent without a look at the pods.
    pub async fn unwatched_nodes(&self, scope: &Scope) -> Option<String> {
        let (fleet, filter) = (self.fleet()?, self.filter(scope));
        let api = fleet
            .api_server()
            .filter(|_| scope.node.is_none() && scope.target.is_none())?;
        let selection = Selection {
            namespace: filter.namespace.as_deref(),
            off_nodes: &fleet.nodes().await.ok()?,
            ..Selection::default()
        };
        let mut objects = Objects::without_specs();
        api.list(Kind::Pod, selection, &mut objects).await.ok()?;
        let in_scope = objects.pods.iter().filter(|pod| filter.admits_target(pod));
        without_agent(in_scope.filter_map(|pod| pod.node.as_deref()))
    }

    pub async fn reach(
        &self,
        scope: &Scope,
        pods: Pods,
        progress: Progress<'_>,
    ) -> anyhow::Result<Reach> {
        let mut reach = Reach {
            nodes: Vec::new(),
            filter: self.filter(scope),
            missing: None,
            failures: Vec::new(),
        };
        let fleet = match self {
            Self::Fleet(fleet) => fleet,
            Self::One(node) => {
                refuse_other_node(node, scope).await?;
                reach.nodes.push(Rc::clone(node));
                return Ok(reach);
            }
        };
        let (deleted, is_narrow) = match pods {
            Pods::Existing => (Deleted::Unwanted, reach.filter.namespace.is_some()),
            Pods::WithDeleted => (Deleted::Anywhere, false),
        };
        // The API server knows only where pods are now, and a named node also remembers deleted ones.
        let is_listable = fleet.past().is_none() && scope.node.is_none();
        let api =
            (fleet.api_server()).filter(|_| is_listable && (is_narrow || scope.target.is_some()));
        let mut listed = None;
        if let Some(api) = api {
            match list_pods(api, &reach.filter).await {
                Ok(pods) => listed = Some(pods),
                Err(error) if pods == Pods::WithDeleted => reach.missing = Some(error),
                Err(error) => return Err(error),
            }
        }
        let all = fleet.nodes().await?;
        let chosen = choose(&all, scope, listed.as_deref(), deleted)?;
        reach.nodes = chosen.iter().map(|name| fleet.node(name)).collect();
        if pods == Pods::Existing && fleet.past().is_some() && scope.node.is_none() {
            reach.keep_those_with_the_target(&**fleet, progress).await?;
        }
        Ok(reach)
    }
}

impl Reach {
    /// For commands about one node. `advice` says how to choose.
    pub fn only(mut self, advice: &str) -> anyhow::Result<Node> {
        let names = Vec::from_iter(self.nodes.iter().filter_map(|it| it.node()).take(10));
        let count = self.nodes.len();
        let more = if count > names.len() { ", …" } else { "" };
        ensure!(
            count <= 1,
            "there are {count} nodes to choose from ({}{more}); {advice}",
            names.join(", ")
        );
        self.nodes.pop().context("no node runs such a pod")
    }

    async fn keep_those_with_the_target(
        &mut self,
        fleet: &dyn Fleet,
        progress: Progress<'_>,
    ) -> anyhow::Result<()> {
        let (filter, Some(target)) = (&self.filter, &self.filter.target) else {
            return Ok(());
        };
        let pods_then = async |node: &Node| {
            let name = node.node().unwrap_or_default().to_owned();
            Ok((name, node.snapshot().await?.pods))
        };
        let mut answers = ask_all(std::mem::take(&mut self.nodes), progress, pods_then).await;
        self.nodes = (answers.values.iter())
            .filter(|(_, pods)| pods.iter().any(|pod| filter.admits_pod(pod)))
            .map(|(name, _)| fleet.node(name))
            .collect();
        if !self.nodes.is_empty() {
            self.failures = answers.failures;
            return Ok(());
        }
        let pods = answers.values.iter().flat_map(|(_, pods)| pods);
        let missing = target.not_found(filter.namespace.as_deref(), pods.map(|pod| &**pod));
        match answers.failures.pop() {
            Some(failure) if answers.values.is_empty() => Err(failure.error),
            Some(failure) => bail!(
                "at that time there was {missing} on the nodes that answered; {:#}",
                failure.error
            ),
            None => bail!("at that time there was {missing}"),
        }
    }
}

/// `None` if there is no such node.
pub fn without_agent<'a>(nodes: impl Iterator<Item = &'a str>) -> Option<String> {
    const NAMED: usize = 5;
    let nodes = Vec::from_iter(BTreeSet::from_iter(nodes));
    let more = if nodes.len() > NAMED { ", …" } else { "" };
    (!nodes.is_empty()).then(|| {
        format!(
            "Nothing is known of {} with such pods and no agent: {}{more}.",
            text::count(nodes.len(), "node"),
            nodes[..nodes.len().min(NAMED)].join(", ")
        )
    })
}

async fn refuse_other_node(source: &Node, scope: &Scope) -> anyhow::Result<()> {
    let Some(wanted) = &scope.node else {
        return Ok(());
    };
    let own = source.snapshot().await?.host.node_name;
    match own.filter(|own| own != wanted) {
        Some(own) => bail!(
            "{} is of node {own:?}, not {wanted:?}; leave the node out",
            source.name()
        ),
        None => Ok(()),
    }
}

/// The pods that `filter` admits. It is an error if its target has none.
async fn list_pods(api: &dyn ApiServer, filter: &Filter) -> anyhow::Result<Vec<TargetPod>> {
    let namespace = filter.namespace.as_deref();
    let list = async |name| {
        let mut objects = Objects::without_specs();
        let selection = Selection {
            namespace,
            name,
            ..Selection::default()
        };
        match api.list(Kind::Pod, selection, &mut objects).await? {
            true => Ok(objects.pods),
            false => Err(selection.forbidden_pods()),
        }
    };
    let is_selectable =
        |name: &&str| (name.chars()).all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
    let name = filter.target.as_ref().and_then(|target| target.pod_name());
    if let Some(name) = name.filter(is_selectable) {
        let pods = list(Some(name)).await?;
        if !pods.is_empty() {
            return Ok(pods);
        }
    }
    let (matching, others): (Vec<_>, Vec<_>) =
        (list(None).await?.into_iter()).partition(|pod| filter.admits_target(pod));
    match filter.target.as_ref().filter(|_| matching.is_empty()) {
        Some(target) => Err(anyhow!(
            "{}; try -n or -A, or, for a pod that is deleted, \
             --at with a time when it ran, or --node with its node",
            target.not_found(namespace, others.iter().filter_map(|it| it.pod.as_deref()))
        )),
        None => Ok(matching),
    }
}
