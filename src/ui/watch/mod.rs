//! A cluster as it was last heard from. Agents are asked only while a page asks, and no view waits for one.

mod node;
mod second_opinions;
mod unwatched;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::ensure;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Semaphore, watch};

use super::digest::Digest;
use super::overview::{Node, Overview};
use super::polled::Polled;
use super::stamp::Stamp;
use super::workload;
use crate::analysis::explain::brief::Brief;
use crate::client::cluster::Cluster;
use crate::client::{AgentClient, Source};
use crate::model::text;
use node::WatchedNode;
use second_opinions::SecondOpinions;
use unwatched::Unwatched;

/// Each node holds a port-forward open.
const MAX_NODES: usize = 500;
const ROSTER_PERIOD: Duration = Duration::from_secs(30);
const UNWATCHED_PERIOD: Duration = Duration::from_secs(8);
const MOST_LAG: SignedDuration = SignedDuration::from_mins(3);
const SURVEYS_AT_ONCE: usize = 8;
const NO_AGENT: &str = "it has no agent; `cgsight doctor --cluster` says why";

pub struct Watch {
    pub cluster: Rc<Cluster>,
    namespace: Option<String>,
    /// The nodes that have an agent's pod.
    roster: Polled<Vec<String>>,
    nodes: RefCell<BTreeMap<String, WatchedNode>>,
    turns: Rc<Semaphore>,
    unwatched: Polled<Unwatched>,
    opinions: RefCell<SecondOpinions>,
    opinion_round: Polled<()>,
}

impl Watch {
    pub fn start(cluster: Rc<Cluster>, namespace: Option<String>) -> Rc<Self> {
        let watch = Rc::new(Self {
            cluster,
            namespace,
            roster: Polled::default(),
            nodes: RefCell::default(),
            turns: Semaphore::new(SURVEYS_AT_ONCE).into(),
            unwatched: Polled::default(),
            opinions: RefCell::default(),
            opinion_round: Polled::default(),
        });
        watch.refresh();
        watch
    }

    /// Starts whatever is due, and returns at once.
    pub fn refresh(self: &Rc<Self>) {
        let (cluster, this) = (Rc::clone(&self.cluster), Rc::clone(self));
        let roster = async move { cluster.agent_nodes().await };
        self.roster.renew(ROSTER_PERIOD, roster, move || {
            this.follow_roster();
            this.refresh();
        });
        if self.roster.answer().is_none() {
            return;
        }
        let is_past = self.cluster.past.is_some();
        (self.nodes.borrow().values())
            .filter(|node| !is_past || node.digest().is_none())
            .for_each(|node| node.refresh(&self.turns));
        // The API server knows only the present.
        if is_past {
            return;
        }

        let this = Rc::clone(self);
        let unwatched = async move {
            Unwatched::list(&this.cluster, this.namespace.as_deref(), &this.watched()).await
        };
        self.unwatched.renew(UNWATCHED_PERIOD, unwatched, || {});
        self.opinion_round
            .renew(Duration::ZERO, Rc::clone(self).get_second_opinions(), || {});
    }

    /// A roster that cannot be read leaves the nodes as they were.
    fn follow_roster(&self) {
        let Some(roster) = self.roster.value() else {
            return;
        };
        let roster = &roster[..roster.len().min(MAX_NODES)];
        let mut nodes = self.nodes.borrow_mut();
        nodes.retain(|name, _| roster.contains(name));
        (self.cluster.kept.borrow_mut()).retain(|name, _| roster.contains(name));
        for name in roster {
            let node = (nodes.entry(name.clone()))
                .or_insert_with(|| WatchedNode::new(self.cluster.agent_on(name.clone())));
            self.cluster
                .kept
                .borrow_mut()
                .insert(name.clone(), node.impatient_agent());
        }
    }

    /// The nodes whose pods are an agent's to tell of.
    fn watched(&self) -> Vec<String> {
        let (nodes, roster) = (self.nodes.borrow(), self.roster.value().unwrap_or_default());
        let answering = nodes.iter().filter(|(_, node)| node.silence().is_none());
        let beyond = roster.iter().skip(MAX_NODES);
        answering
            .map(|(name, _)| name)
            .chain(beyond)
            .cloned()
            .collect()
    }

    pub fn agent_on(&self, node: String) -> anyhow::Result<AgentClient> {
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        ensure!(
            !node.is_empty() && node.bytes().all(is_name),
            "{node:?} is not a node's name"
        );
        Ok(self.cluster.agent_on(node))
    }

    fn digests(&self) -> BTreeMap<String, Rc<Digest>> {
        let nodes = self.nodes.borrow();
        nodes
            .iter()
            .filter_map(|(name, node)| Some((name.clone(), node.digest()?)))
            .collect()
    }

    async fn get_second_opinions(self: Rc<Self>) -> anyhow::Result<()> {
        const PER_ROUND: usize = 5;
        for _ in 0..PER_ROUND {
            let (digests, unwatched) = (self.digests(), self.unwatched.value().unwrap_or_default());
            let pods = pods_of(&digests, &unwatched).filter(|pod| {
                self.namespace.is_none() || pod.namespace.as_deref() == self.namespace.as_deref()
            });
            let Some((key, first)) = self.opinions.borrow_mut().due(pods) else {
                break;
            };
            let asked = second_opinions::nodes_to_ask(&key, &digests);
            let source = Source::Cluster(self.cluster_of_only(&asked).into());
            let report = workload::survey(
                source,
                key.0.as_deref().map(String::from),
                key.1.clone(),
                None,
            )
            .await;
            // Where the user may not list pods, the agent's word stands.
            let second = report
                .iter()
                .flat_map(|report| &report.pods)
                .filter(|pod| {
                    let node = pod.case.target.node.as_ref();
                    node.is_none_or(|node| asked.contains(&node) || !digests.contains_key(node))
                })
                .map(Brief::of)
                .collect();
            self.opinions.borrow_mut().note(key, &first, second);
        }
        Ok(())
    }

    /// The same cluster, in which the agents of all other nodes fail at once.
    fn cluster_of_only(&self, nodes: &[&String]) -> Cluster {
        let cluster = self.cluster.at(self.cluster.past);
        let (_, unasked) = watch::channel(Some("it was not asked".to_owned()));
        for (node, agent) in cluster.kept.borrow_mut().iter_mut() {
            *agent = match self.nodes.borrow().get(node) {
                Some(watched) if nodes.contains(&node) => watched.impatient_agent(),
                _ => agent.unless(unasked.clone()),
            };
        }
        cluster
    }

    pub fn with_overview<T>(&self, take: impl FnOnce(Overview) -> T) -> T {
        let (digests, unwatched) = (self.digests(), self.unwatched.value().unwrap_or_default());
        let (watched, opinions) = (self.nodes.borrow(), self.opinions.borrow());
        let mut nodes: Vec<Node> = (watched.iter())
            .map(|(name, node)| {
                Node::new(
                    Some(name),
                    digests.get(name).map(|it| &**it),
                    node.silence(),
                )
            })
            .collect();
        let bare = unwatched
            .nodes()
            .into_iter()
            .filter(|name| !watched.contains_key(*name) && self.roster.value().is_some());
        nodes.extend(bare.map(|name| Node::new(Some(name), None, Some(NO_AGENT.to_owned()))));

        let seen = digests
            .values()
            .map(|digest| digest.stamp.clone())
            .reduce(Stamp::and);
        let stamp = seen.unwrap_or(Stamp::unseen(
            self.cluster.past.unwrap_or_else(Timestamp::now),
        ));
        let pods = pods_of(&digests, &unwatched).map(|pod| opinions.best(pod));
        let mut overview = Overview::new(stamp, self.namespace.as_deref(), nodes, pods);
        overview.is_filling = self.roster.answer().is_none()
            || (self.cluster.past.is_none() && self.unwatched.answer().is_none())
            || (watched.values()).any(|node| node.digest().is_none() && node.silence().is_none());
        overview.unread.extend(self.unread());
        overview
            .unread
            .extend(lagging(&digests, overview.stamp.time));
        take(overview)
    }

    fn unread(&self) -> Vec<String> {
        let agents = self.roster.answer().and_then(|roster| match roster {
            Ok(nodes) => (nodes.len() > MAX_NODES).then(|| {
                format!("Only the first {MAX_NODES} of {} nodes are listed here. `cgsight explain` reads them all.", nodes.len())
            }),
            Err(error) => Some(format!("The agents could not be found: {error}.")),
        });
        let pods = self
            .unwatched
            .answer()
            .and_then(|unwatched| match unwatched {
                Ok(unwatched) => unwatched.unread.clone(),
                Err(error) => Some(format!(
                    "Pods that no agent sees, such as Pending ones, are missing: {error}."
                )),
            });
        agents.into_iter().chain(pods).collect()
    }
}

/// The page shows one time for all nodes, so it must tell of a node that is far behind it.
fn lagging(digests: &BTreeMap<String, Rc<Digest>>, time: Timestamp) -> Option<String> {
    let (node, digest) = digests.iter().min_by_key(|(_, digest)| digest.stamp.time)?;
    (time.duration_since(digest.stamp.time) > MOST_LAG).then(|| {
        let time = text::utc(digest.stamp.time);
        format!("The figures of node {node} are from {time}: its agent has stopped sampling, or a clock is wrong.")
    })
}

/// Once a node answers again, its agent's word replaces its pods' status.
fn pods_of<'a>(
    digests: &'a BTreeMap<String, Rc<Digest>>,
    unwatched: &'a Unwatched,
) -> impl Iterator<Item = &'a Brief> {
    let unseen = unwatched
        .pods
        .iter()
        .filter(|(node, _)| node.as_ref().is_none_or(|node| !digests.contains_key(node)));
    digests
        .values()
        .flat_map(|digest| &digest.pods)
        .chain(unseen.map(|(_, pod)| pod))
}
