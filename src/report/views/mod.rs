//! What the web page shows, worked out by the code that the commands use.

mod digest;
mod exhibit;
mod lane;
mod limit_slider;
mod node;
mod overview;
mod polled;
mod vantage;
mod watch;
pub mod workload;

use std::cell::RefCell;
use std::collections::VecDeque;

use jiff::Timestamp;

use crate::analysis::explain::brief::Brief;
use crate::analysis::explain::{NODE_KIND, Workload};
use crate::model::Series;
use crate::report::{self, Detail, Question};
use crate::source::digest::{Digest, Stamp};
use crate::source::objects::Objects;
use crate::source::{SampleQuery, Scope, Sources};
use overview::Overview;
use vantage::Vantage;

/// How many past times can be looked at side by side.
const PASTS_KEPT: usize = 3;
/// The other pods are searched for the victims of a workload that uses this much.
const CORES_THAT_CAN_STARVE: f64 = 0.1;

#[derive(Default)]
pub struct Setup {
    /// The kubeconfig's.
    pub context: Option<String>,
    /// Only this namespace's workloads are listed.
    pub namespace: Option<String>,
    /// What makes `kubectl` reach the same cluster.
    pub kubectl_flags: Vec<String>,
    /// False for an agent that serves a replay, which only goes forward.
    pub can_rewind_recording: bool,
    /// Of one workload on one node.
    pub most_pods: Option<usize>,
    /// Reads the objects that stand in for the API server beside one agent or a recording.
    pub saved: Option<Box<ReadObjects>>,
}

type ReadObjects = dyn Fn() -> anyhow::Result<Option<Objects>>;

/// The data behind the page.
pub struct Views {
    setup: Setup,
    sources: Sources,
    present: Vantage,
    /// The latest first.
    pasts: RefCell<VecDeque<(Timestamp, Vantage)>>,
}

/// The views of one moment. In a cluster, those about a node need its name.
pub struct ViewsAt<'a> {
    setup: &'a Setup,
    vantage: Vantage,
    past: Option<Timestamp>,
}

impl Views {
    /// For a cluster, call it within a `LocalSet`. It starts to ask the agents at once.
    pub fn new(sources: Sources, setup: Setup) -> Self {
        Self {
            present: Vantage::new(sources.clone(), setup.namespace.clone()),
            pasts: RefCell::default(),
            sources,
            setup,
        }
    }

    pub fn at(&self, past: Option<Timestamp>) -> anyhow::Result<ViewsAt<'_>> {
        let vantage = past.map_or(Ok(self.present.clone()), |time| self.past(time))?;
        vantage.refresh();
        Ok(ViewsAt {
            setup: &self.setup,
            vantage,
            past,
        })
    }

    fn past(&self, time: Timestamp) -> anyhow::Result<Vantage> {
        let mut pasts = self.pasts.borrow_mut();
        if let Some((_, vantage)) = pasts.iter().find(|(at, _)| *at == time) {
            return Ok(vantage.clone());
        }
        let vantage = Vantage::new(self.sources.at(Some(time))?, self.setup.namespace.clone());
        pasts.push_front((time, vantage.clone()));
        pasts.truncate(PASTS_KEPT);
        Ok(vantage)
    }
}

impl ViewsAt<'_> {
    /// Objects tell nothing of a time before their latest change.
    fn saved(&self) -> anyhow::Result<Option<Objects>> {
        let saved = self.setup.saved.as_ref().map_or(Ok(None), |read| read())?;
        Ok(saved.filter(|it| self.past.is_none() || it.latest_time() <= self.past))
    }

    pub async fn digest(&self, node: Option<&str>) -> anyhow::Result<Digest> {
        digest::of(&self.vantage.node(node)?).await
    }

    pub async fn with_overview<T>(&self, take: impl FnOnce(&Overview) -> T) -> anyhow::Result<T> {
        let take = |mut view: Overview| {
            self.complete(&mut view.stamp);
            take(&view)
        };
        Ok(match &self.vantage {
            Vantage::Cluster(watch) => watch.with_overview(take),
            Vantage::Node(source) => {
                let namespace = self.setup.namespace.as_deref();
                let mut digest = digest::of(source).await?;
                if let Some(saved) = self.saved()? {
                    digest.pods = self.judged_with(saved).await?;
                }
                take(Overview::of_node(&digest, namespace))
            }
        })
    }

    async fn judged_with(&self, saved: Objects) -> anyhow::Result<Vec<Brief>> {
        let scope = Scope {
            all_namespaces: true,
            ..Scope::default()
        };
        let question = Question::new(&scope, workload::WINDOW, Detail::Briefs);
        let report = report::survey(Some(&self.sources()), Some(saved), &question).await?;
        let mut pods = report.briefs();
        // The page has a row of its own for a node.
        pods.retain(|pod| pod.workload.kind != NODE_KIND);
        Ok(pods)
    }

    pub async fn with_workload<T>(
        &self,
        namespace: Option<&str>,
        workload: &Workload,
        take: impl FnOnce(&workload::View) -> T,
    ) -> anyhow::Result<T> {
        let scope = workload::scope(namespace, workload);
        let question = Question {
            most_pods: self.setup.most_pods,
            ..Question::new(&scope, workload::WINDOW, Detail::Explanations)
        };
        let report = report::survey(Some(&self.sources()), self.saved()?, &question).await?;
        let mut view = workload::View::of(&report, Some(workload), &self.setup.kubectl_flags);
        let used = report.pods.iter().flat_map(|it| &it.explanation.containers);
        if used.filter_map(|it| it.cpu.mean_cores).sum::<f64>() >= CORES_THAT_CAN_STARVE {
            (self.with_overview(|overview| view.add_victims(overview.all_pods()))).await?;
        }
        self.complete(&mut view.stamp);
        Ok(take(&view))
    }

    fn sources(&self) -> Sources {
        self.vantage.sources()
    }

    /// An agent refuses: days of a workload's history would pass its limits of memory and time.
    pub async fn sources_to_compare(&self) -> anyhow::Result<Sources> {
        if let (Some(_), Vantage::Node(agent)) = (self.setup.most_pods, &self.vantage) {
            anyhow::ensure!(
                agent.snapshot().await?.recording.is_some(),
                "an agent has only its own node's pods, so run `cgsight compare` or `cgsight ui`"
            );
        }
        Ok(self.sources())
    }

    pub async fn service(
        &self,
        node: Option<&str>,
        path: &str,
    ) -> anyhow::Result<workload::View<'static>> {
        let mut view = workload::View::of_service(&self.vantage.node(node)?, path).await?;
        self.complete(&mut view.stamp);
        Ok(view)
    }

    pub async fn node(&self, node: Option<&str>) -> anyhow::Result<node::View> {
        // In a cluster, the name has chosen the agent.
        let unchecked = node.filter(|_| matches!(self.vantage, Vantage::Node(_)));
        let mut view = node::View::of(&self.vantage.node(node)?, unchecked).await?;
        self.complete(&mut view.stamp);
        Ok(view)
    }

    pub async fn samples(
        &self,
        node: Option<&str>,
        query: &SampleQuery,
    ) -> anyhow::Result<Vec<Series>> {
        self.vantage.node(node)?.samples(query).await
    }

    /// Adds what no agent knows.
    fn complete(&self, stamp: &mut Stamp) {
        stamp.context = self.setup.context.clone();
        if let Some(span) = stamp
            .recording
            .as_ref()
            .filter(|_| self.setup.can_rewind_recording)
        {
            stamp.rewinds_to = Some(span.start);
        }
    }
}
