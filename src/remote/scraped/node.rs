//! One node's series, as a source.

use std::rc::Rc;
use std::time::Duration;

use anyhow::bail;
use futures_util::FutureExt;
use jiff::Timestamp;

use super::LONGEST_INTERVAL;
use super::containers::{self, USAGE};
use super::series::{Families, Scrapes, id_of};
use super::store::{Store, equal};
use crate::analysis::explain::TargetPod;
use crate::analysis::slowdown::{self, NodeLoad, Stretch};
use crate::model::{
    Coverage, Host, Neighbour, NodeFigures, Period, Series, Slowdown, Snapshot, Subject, WallClock,
};
use crate::remote::prometheus::{When, promql};
use crate::source::{
    Answer, ExportRequest, IncidentQuery, Incidents, Node, NodeSource, SampleQuery, Selector, Span,
};

/// Two scrapes at least, and enough for the usual window of a verdict.
const LEAST_READ: Duration = Duration::from_secs(300);

pub struct ScrapedNode {
    store: Rc<Store>,
    node: String,
    name: String,
}

impl ScrapedNode {
    pub fn new(store: Rc<Store>, node: &str) -> Self {
        Self {
            name: format!("what {} has of node {node:?}", store.address()),
            node: node.to_owned(),
            store,
        }
    }

    /// Gives `take` its pods' and containers' scrapes of `span`, and a few before.
    async fn with_scrapes<T>(
        &self,
        span: Span,
        take: impl FnOnce(&Scrapes) -> T,
    ) -> anyhow::Result<T> {
        let (store, window) = (&self.store, span.window.max(LEAST_READ));
        let wanted = Span { window, ..span }.period(store.at);
        let ask = async {
            let range = promql::range(wanted.length().as_secs() + LONGEST_INTERVAL);
            let all = store.raw(
                containers::families(),
                &store.in_scope,
                &range,
                wanted.until.as_second() + 1,
            );
            Ok(Scrapes::by_node(all.await?))
        };
        let serves = |kept: &Period| kept.contains(wanted.from) && kept.contains(wanted.until);
        let all = store.kept.scrapes.get(wanted, serves, ask).await?;
        Ok(take(all.get(&self.node).unwrap_or(&Scrapes::default())))
    }

    /// The time asked about or, if its agent was not scraped then, when it last was.
    fn last_seen(coverage: &Coverage) -> i64 {
        let seen = coverage.open_gap().map_or(coverage.until, |gap| gap.from);
        seen.as_second()
    }

    async fn node_snapshot(&self) -> anyhow::Result<Snapshot> {
        let (coverage, at) = (self.store.coverage(&self.node).await?, self.store.at);
        let cgroups = |scrapes: &Scrapes| {
            let cgroup = |(subject, families)| {
                containers::cgroup(subject, families, scrapes.pod(subject)?, at.as_second())
            };
            scrapes.0.iter().filter_map(cgroup).collect()
        };
        Ok(Snapshot {
            time: at,
            since: coverage
                .gaps
                .iter()
                .map(|gap| gap.until)
                .chain([coverage.from])
                .filter(|&it| it < at)
                .max()
                .unwrap_or(at),
            cgroups: self.with_scrapes(Span::last(LEAST_READ), cgroups).await?,
            coverage,
            host: Host {
                node_name: self.node().map(String::from),
                ..Host::default()
            },
            recording: None,
            stored_since: None,
            past: None,
            node: NodeFigures {
                eviction_headroom_bytes: self.store.eviction_headroom(&self.node).await?,
                ..NodeFigures::default()
            },
            pods: Vec::new(),
            oom_counts: Vec::new(),
        })
    }

    /// A pod counts as deleted only if its series ended while its agent's went on.
    async fn pods(&self) -> anyhow::Result<Vec<TargetPod>> {
        let seen = Self::last_seen(&self.store.coverage(&self.node).await?);
        let living = |scrapes: &Scrapes| {
            let pods = scrapes
                .0
                .keys()
                .map(|subject| scrapes.target(subject, seen));
            Vec::from_iter(pods.filter(|pod| pod.is_listed == Some(true)))
        };
        let mut pods = self.with_scrapes(Span::last(LEAST_READ), living).await?;
        let deaths = self.store.deaths().await?;
        let own = deaths
            .iter()
            .filter(|death| death.pod.node.as_deref() == self.node());
        pods.extend(own.map(|death| {
            TargetPod {
                is_listed: Some(
                    death
                        .listed_until
                        .is_some_and(|until| seen - until <= LONGEST_INTERVAL),
                ),
                ..death.pod.clone()
            }
        }));
        Ok(pods)
    }

    async fn deaths(&self, query: &IncidentQuery) -> anyhow::Result<Incidents> {
        let span = query.span.unwrap_or(Span::last(Duration::MAX));
        let period = span.period(self.store.at);
        let deaths = self.store.deaths().await?;
        let list = (deaths.iter().map(|death| &death.incident)).filter(|it| {
            it.node.as_deref() == self.node() && period.contains(it.start) && query.admits(it)
        });
        let mut coverage = self.store.coverage(&self.node).await?.up_to(period.until);
        // Scrapes were looked for a little further back than deaths were.
        coverage.from = coverage
            .from
            .max(self.store.at.saturating_sub(self.store.question.reach)?);
        coverage.gaps.retain(|gap| gap.until > coverage.from);
        Ok(Incidents {
            list: list.cloned().collect(),
            coverage,
        })
    }

    async fn series(&self, query: &SampleQuery) -> anyhow::Result<Vec<Series>> {
        let period = query.span.period(self.store.at);
        self.with_scrapes(query.span, |scrapes| {
            let wanted = scrapes
                .0
                .iter()
                .filter(|(it, _)| query.selector.admits(id_of(it), it));
            let series =
                wanted.map(|(subject, own)| containers::series(subject, own, period, query.step));
            series.filter(|series| !series.points.is_empty()).collect()
        })
        .await
    }

    async fn slowdowns(&self, selector: &Selector, span: Span) -> anyhow::Result<Vec<Slowdown>> {
        let at = span.period(self.store.at).until.as_second();
        let stretches = |scrapes: &Scrapes| {
            let stretch = |(subject, own): (&Subject, &Families)| {
                let pod = scrapes.pod(subject)?;
                let cgroup = containers::cgroup(subject, own, pod, at)?;
                containers::stretch(&cgroup, own, pod, at, span.window)
            };
            let wanted = scrapes
                .0
                .iter()
                .filter(|(it, _)| selector.admits(id_of(it), it));
            Vec::from_iter(wanted.filter_map(stretch))
        };
        let stretches = self.with_scrapes(span, stretches).await?;
        let load = match stretches.iter().any(Stretch::may_have_waited) {
            true => self.load(at, span.window).await?,
            false => NodeLoad::default(),
        };
        let explain = |stretch| slowdown::explain(stretch, WallClock::default(), || &load);
        Ok(stretches.iter().map(explain).collect())
    }

    /// What all of the node's containers used, whatever the scope.
    async fn load(&self, at: i64, window: Duration) -> anyhow::Result<NodeLoad> {
        if self.node().is_none() {
            return Ok(NodeLoad::default());
        }
        let (store, here) = (&self.store, equal("node", self.node()));
        let range = promql::range((window.as_secs() as i64).max(2 * LONGEST_INTERVAL));
        let usage = store.selector(&format!("container_{USAGE}"), &here);
        let used = store
            .ask(&format!("rate({usage}{range})"), When::At(at))
            .await?;
        let capacity = format!("max({})", store.selector("node_cpu_capacity_cores", &here));
        let capacity = store.ask(&capacity, When::At(at)).await?;
        let neighbour = |(subject, families): (Subject, Families)| {
            let (id, cpu_cores) = (id_of(&subject), families.value("", at)?);
            Some((id, Neighbour { subject, cpu_cores }))
        };
        Ok(NodeLoad::new(
            Scrapes::of(used)
                .0
                .into_iter()
                .filter_map(neighbour)
                .collect(),
            capacity.first().and_then(|series| series.value()),
        ))
    }
}

impl NodeSource for ScrapedNode {
    fn name(&self) -> &str {
        &self.name
    }

    fn node(&self) -> Option<&str> {
        Some(&*self.node).filter(|node| !node.is_empty())
    }

    fn at(&self, past: Option<Timestamp>) -> anyhow::Result<Node> {
        Ok(Rc::new(Self::new(
            self.store.as_of(past).into(),
            &self.node,
        )))
    }

    fn snapshot(&self) -> Answer<'_, Snapshot> {
        self.node_snapshot().boxed_local()
    }

    fn incidents<'a>(&'a self, query: &'a IncidentQuery) -> Answer<'a, Incidents> {
        self.deaths(query).boxed_local()
    }

    fn samples<'a>(&'a self, query: &'a SampleQuery) -> Answer<'a, Vec<Series>> {
        self.series(query).boxed_local()
    }

    fn causes<'a>(&'a self, selector: &'a Selector, span: Span) -> Answer<'a, Vec<Slowdown>> {
        self.slowdowns(selector, span).boxed_local()
    }

    fn named_pods(&self) -> Answer<'_, Vec<TargetPod>> {
        self.pods().boxed_local()
    }

    fn export<'a>(&'a self, _: &'a ExportRequest) -> Answer<'a, Vec<u8>> {
        async { bail!("Prometheus has too few samples to make a recording of") }.boxed_local()
    }
}
