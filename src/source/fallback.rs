//! The agents first and, for a past that they do not have, Prometheus.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Context, anyhow};
use futures_util::FutureExt;
use jiff::Timestamp;

use super::fleet::{Fleet, Sources};
use super::node::{Answer, Node, NodeSource};
use super::objects::ApiServer;
use super::query::{IncidentQuery, Incidents, SampleQuery, Selector, Span};
use crate::analysis::explain::TargetPod;
use crate::archive::recording::Request;
use crate::model::{Coverage, Period, Series, Slowdown, Snapshot};

/// `spare` is of the same moment as `first`.
pub fn or_else(first: Sources, spare: Rc<dyn Fleet>) -> Sources {
    match first {
        Sources::One(first) => Sources::One(Backed::over(first, spare)),
        Sources::Fleet(first) => Sources::Fleet(Rc::new(BackedFleet::over(first, spare))),
    }
}

struct BackedFleet {
    first: Rc<dyn Fleet>,
    spare: Rc<dyn Fleet>,
    /// The nodes that only `spare` knows, as of the last listing.
    departed: RefCell<BTreeSet<String>>,
}

impl BackedFleet {
    fn over(first: Rc<dyn Fleet>, spare: Rc<dyn Fleet>) -> Self {
        Self {
            first,
            spare,
            departed: RefCell::default(),
        }
    }
}

impl Fleet for BackedFleet {
    fn nodes(&self) -> Answer<'_, Vec<String>> {
        async {
            let (first, spare) = (self.first.nodes().await, self.spare.nodes().await);
            let Ok(spare) = spare else { return first };
            let mut nodes = BTreeSet::from_iter(first.unwrap_or_default());
            let departed = spare.into_iter().filter(|node| !nodes.contains(node));
            self.departed.replace(departed.collect());
            nodes.extend(self.departed.borrow().iter().cloned());
            Ok(nodes.into_iter().collect())
        }
        .boxed_local()
    }

    fn node(&self, name: &str) -> Node {
        match self.departed.borrow().contains(name) {
            true => self.spare.node(name),
            false => Backed::over(self.first.node(name), Rc::clone(&self.spare)),
        }
    }

    fn past(&self) -> Option<Timestamp> {
        self.first.past()
    }

    fn at(&self, past: Option<Timestamp>) -> Rc<dyn Fleet> {
        Rc::new(Self::over(self.first.at(past), self.spare.at(past)))
    }

    fn api_server(&self) -> Option<&dyn ApiServer> {
        self.first.api_server()
    }
}

struct Backed {
    first: Node,
    spare: Rc<dyn Fleet>,
    /// Set once it has given the snapshot, since the ids of cgroups are then its own.
    stand_in: OnceCell<Node>,
}

impl Backed {
    fn over(first: Node, spare: Rc<dyn Fleet>) -> Node {
        Rc::new(Self {
            first,
            spare,
            stand_in: OnceCell::new(),
        })
    }

    fn chosen(&self) -> &Node {
        self.stand_in.get().unwrap_or(&self.first)
    }

    /// The same node in the spare fleet.
    async fn twin(&self) -> anyhow::Result<Node> {
        let name = match self.first.node() {
            Some(name) => Some(name.to_owned()),
            None => self.first.at(None)?.snapshot().await?.host.node_name,
        };
        let name = name.context("the agent does not know its node's name")?;
        anyhow::ensure!(
            self.spare.nodes().await?.contains(&name),
            "it has no such pod on that node"
        );
        Ok(self.spare.node(&name))
    }

    async fn snapshot_of_either(&self) -> anyhow::Result<Snapshot> {
        let error = match self.chosen().snapshot().await {
            Err(error) if self.spare.past().is_some() && self.stand_in.get().is_none() => error,
            answer => return answer,
        };
        let second = async {
            let twin = self.twin().await?;
            let snapshot = twin.snapshot().await?;
            self.stand_in.get_or_init(|| twin);
            Ok(snapshot)
        };
        second.await.map_err(|second| both(&error, &second))
    }

    async fn incidents_of_both(&self, query: &IncidentQuery) -> anyhow::Result<Incidents> {
        let first = self.chosen().incidents(query).await;
        let Some(span) = query.span.filter(|_| self.stand_in.get().is_none()) else {
            return first;
        };
        let is_whole =
            |it: &Incidents| (it.coverage).is_whole_since(span.period(it.coverage.until).from);
        if first.as_ref().is_ok_and(is_whole) {
            return first;
        }
        let second = async { self.twin().await?.incidents(query).await };
        match (first, second.await) {
            (Ok(first), Ok(second)) => Ok(filled(first, second)),
            (Ok(only), Err(_)) | (Err(_), Ok(only)) => Ok(only),
            (Err(first), Err(second)) => Err(both(&first, &second)),
        }
    }
}

fn both(first: &anyhow::Error, second: &anyhow::Error) -> anyhow::Error {
    anyhow!("{first:#}; nor does Prometheus tell: {second:#}")
}

/// `first`, with what `second` has of the times that it did not watch.
fn filled(mut first: Incidents, second: Incidents) -> Incidents {
    let is_known = |it: &crate::model::Incident| {
        let mut alike = first
            .list
            .iter()
            .filter(|own| own.kind == it.kind && own.subject.uid == it.subject.uid);
        first.coverage.was_watched(it.start)
            || alike.any(|own| own.start.duration_since(it.start).abs().as_secs() < 2)
    };
    let news = Vec::from_iter(second.list.into_iter().filter(|it| !is_known(it)));
    first.list.extend(news);
    first.list.sort_by_key(|incident| incident.start);
    let watched: Vec<Period> = (first.coverage.watched())
        .chain(second.coverage.watched())
        .collect();
    let joined = Coverage::of(watched, first.coverage.until);
    first.coverage = Coverage {
        from: joined.from,
        gaps: joined.gaps,
        lacks: second.coverage.lacks,
        ..first.coverage
    };
    first
}

impl NodeSource for Backed {
    fn name(&self) -> &str {
        self.chosen().name()
    }

    fn node(&self) -> Option<&str> {
        self.first.node()
    }

    fn at(&self, past: Option<Timestamp>) -> anyhow::Result<Node> {
        Ok(Self::over(self.first.at(past)?, self.spare.at(past)))
    }

    fn snapshot(&self) -> Answer<'_, Snapshot> {
        self.snapshot_of_either().boxed_local()
    }

    fn incidents<'a>(&'a self, query: &'a IncidentQuery) -> Answer<'a, Incidents> {
        self.incidents_of_both(query).boxed_local()
    }

    fn samples<'a>(&'a self, query: &'a SampleQuery) -> Answer<'a, Vec<Series>> {
        self.chosen().samples(query)
    }

    fn causes<'a>(&'a self, selector: &'a Selector, span: Span) -> Answer<'a, Vec<Slowdown>> {
        self.chosen().causes(selector, span)
    }

    fn named_pods(&self) -> Answer<'_, Vec<TargetPod>> {
        self.chosen().named_pods()
    }

    fn export<'a>(&'a self, request: &'a Request) -> Answer<'a, Vec<u8>> {
        self.first.export(request)
    }
}
