//! A cluster as it was last heard from. Agents are asked only while a page asks, and no view waits for one.

mod node;
mod second_opinions;
mod unwatched;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Semaphore;

use super::overview::{Node, Overview};
use super::polled::Polled;
use super::workload;
use crate::analysis::explain::brief::Brief;
use crate::model::text;
use crate::report::{self, Detail, Question};
use crate::source::digest::{Digest, Stamp};
use crate::source::objects::ApiServer;
use crate::source::{self, Answer, Fleet, Scope, Sources};
use node::WatchedNode;
use second_opinions::SecondOpinions;
use unwatched::Unwatched;

/// In a larger cluster no port-forward stays open, and each node is asked less often.
const MOST_KEPT_CONNECTIONS: usize = 500;
/// For a cluster of up to that many nodes.
const PERIOD: Duration = Duration::from_secs(8);
/// In a cluster of over this many nodes, the API server can leave out only some of the watched pods.
const MOST_NODES_LEFT_OUT: usize = 100;
const ASKED_AT_ONCE: usize = 128;
const ROSTER_PERIOD: Duration = Duration::from_secs(30);
const MOST_LAG: SignedDuration = SignedDuration::from_mins(3);
const NO_AGENT: &str = "it has no agent; `cgsight doctor --cluster` says why";

pub struct Watch {
    fleet: Rc<dyn Fleet>,
    namespace: Option<String>,
    /// The nodes that have an agent's pod.
    roster: Polled<Vec<String>>,
    nodes: RefCell<BTreeMap<String, WatchedNode>>,
    turns: Rc<Semaphore>,
    unwatched: Polled<Unwatched>,
    /// The workloads that lack pods, and what could not be read of them.
    shortfalls: Polled<(Vec<Brief>, Vec<String>)>,
    opinions: RefCell<SecondOpinions>,
    opinion_round: Polled<()>,
}

impl Watch {
    pub fn start(fleet: Rc<dyn Fleet>, namespace: Option<String>) -> Rc<Self> {
        let watch = Rc::new(Self {
            fleet,
            namespace,
            roster: Polled::default(),
            nodes: RefCell::default(),
            turns: Semaphore::new(ASKED_AT_ONCE).into(),
            unwatched: Polled::default(),
            shortfalls: Polled::default(),
            opinions: RefCell::default(),
            opinion_round: Polled::default(),
        });
        watch.refresh();
        watch
    }

    /// Starts whatever is due, and returns at once.
    pub fn refresh(self: &Rc<Self>) {
        let (fleet, this) = (Rc::clone(&self.fleet), Rc::clone(self));
        let roster = async move { fleet.nodes().await };
        self.roster.renew(ROSTER_PERIOD, roster, move || {
            this.follow_roster();
            this.refresh();
        });
        if self.roster.answer().is_none() {
            return;
        }
        let (is_past, nodes) = (self.fleet.past().is_some(), self.nodes.borrow());
        let period = |most| PERIOD.mul_f64((nodes.len() as f64 / most as f64).clamp(1.0, 10.0));
        for (name, node) in nodes
            .iter()
            .filter(|(_, node)| !is_past || node.digest().is_none())
        {
            let (kept, fleet, name) = (node.kept.clone(), Rc::clone(&self.fleet), name.clone());
            let source = move || kept.unwrap_or_else(|| fleet.node(&name));
            node.refresh(period(MOST_KEPT_CONNECTIONS), &self.turns, source);
        }
        // The API server knows only the present.
        if is_past {
            return;
        }

        let this = Rc::clone(self);
        let unwatched = async move {
            match this.fleet.api_server() {
                Some(api) => Unwatched::list(api, this.namespace.as_deref(), &this.watched()).await,
                None => Ok(Unwatched::default()),
            }
        };
        self.unwatched
            .renew(period(MOST_NODES_LEFT_OUT), unwatched, || {});
        let sources = Sources::Fleet(Rc::clone(&self.fleet));
        let scope = Scope {
            namespace: self.namespace.clone(),
            all_namespaces: self.namespace.is_none(),
            ..Scope::default()
        };
        // It lists every pod, so it is asked less often.
        let shortfalls = async move { report::missing_pods(&sources, &scope).await };
        (self.shortfalls).renew(
            period(MOST_NODES_LEFT_OUT).max(ROSTER_PERIOD),
            shortfalls,
            || {},
        );
        self.opinion_round
            .renew(Duration::ZERO, Rc::clone(self).get_second_opinions(), || {});
    }

    /// A roster that cannot be read leaves the nodes as they were.
    fn follow_roster(&self) {
        let Some(roster) = self.roster.value() else {
            return;
        };
        let mut nodes = self.nodes.borrow_mut();
        nodes.retain(|name, _| roster.binary_search(name).is_ok());
        for name in roster.iter() {
            let node = nodes.entry(name.clone()).or_default();
            node.kept = (roster.len() <= MOST_KEPT_CONNECTIONS)
                .then(|| node.kept.take().unwrap_or_else(|| self.fleet.node(name)));
        }
    }

    /// The nodes whose pods are an agent's to tell of.
    fn watched(&self) -> Vec<String> {
        let nodes = self.nodes.borrow();
        let answering = nodes.iter().filter(|(_, node)| node.silence().is_none());
        answering.map(|(name, _)| name.clone()).collect()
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
            let mut asked = Vec::from_iter(
                second_opinions::nodes_to_ask(&key, &digests)
                    .into_iter()
                    .cloned(),
            );
            // Pods on a node that gives no digest are judged by their status and events.
            let silent =
                (unwatched.pods.iter()).filter(|(_, pod)| second_opinions::key(pod) == key);
            asked.extend(silent.filter_map(|(node, _)| node.clone()));
            asked.sort_unstable();
            asked.dedup();
            let scope = workload::scope(key.0.as_deref(), &key.1);
            let question = Question {
                nodes: Some(&asked),
                ..Question::new(&scope, workload::WINDOW, Detail::Briefs)
            };
            let report = report::survey(Some(&Sources::Fleet(self.clone())), None, &question).await;
            // Where the user may not list pods, the agent's word stands.
            let second = report.map(|report| report.briefs()).unwrap_or_default();
            self.opinions.borrow_mut().note(key, &first, second);
        }
        Ok(())
    }

    pub fn with_overview<T>(&self, take: impl FnOnce(Overview) -> T) -> T {
        let (digests, unwatched) = (self.digests(), self.unwatched.value().unwrap_or_default());
        let shortfalls = self.shortfalls.value().unwrap_or_default();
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
            self.fleet.past().unwrap_or_else(Timestamp::now),
        ));
        let pods = pods_of(&digests, &unwatched).map(|pod| opinions.best(pod));
        let (absent, lacks) = (&shortfalls.0, &shortfalls.1);
        let (pods, mut unread) = (pods.chain(absent), [self.unread(), lacks.clone()].concat());
        unread.extend(lagging(&digests, stamp.time));
        let mut overview = Overview::new(stamp, self.namespace.as_deref(), nodes, pods, unread);
        overview.is_filling = self.roster.answer().is_none()
            || (self.fleet.past().is_none()
                && (self.unwatched.answer().is_none() || self.shortfalls.answer().is_none()))
            || (watched.values()).any(|node| node.digest().is_none() && node.silence().is_none());
        take(overview)
    }

    fn unread(&self) -> Vec<String> {
        let agents = self.roster.answer().and_then(Result::err);
        let agents = agents.map(|error| format!("The agents could not be found: {error}."));
        let pods = self
            .unwatched
            .answer()
            .and_then(|unwatched| match unwatched {
                Ok(unwatched) => unwatched.unread.clone(),
                Err(error) => Some(format!(
                    "Pods that no agent sees, such as Pending ones, are missing: {error}."
                )),
            });
        let shortfalls = self.shortfalls.answer().and_then(Result::err);
        let shortfalls =
            shortfalls.map(|error| format!("Pods that were never created may be missed: {error}."));
        agents.into_iter().chain(pods).chain(shortfalls).collect()
    }
}

/// The same nodes, over the connections that are open, and with no wait for a silent one.
impl Fleet for Watch {
    fn nodes(&self) -> Answer<'_, Vec<String>> {
        match self.roster.value() {
            Some(roster) => async move { Ok(roster.to_vec()) }.boxed_local(),
            None => self.fleet.nodes(),
        }
    }

    fn node(&self, name: &str) -> source::Node {
        match self.nodes.borrow().get(name) {
            Some(node) => {
                node.impatient(node.kept.clone().unwrap_or_else(|| self.fleet.node(name)))
            }
            None => self.fleet.node(name),
        }
    }

    fn past(&self) -> Option<Timestamp> {
        self.fleet.past()
    }

    fn at(&self, past: Option<Timestamp>) -> Rc<dyn Fleet> {
        self.fleet.at(past)
    }

    fn api_server(&self) -> Option<&dyn ApiServer> {
        self.fleet.api_server()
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
