//! What can be asked about one node.

use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use jiff::Timestamp;

use super::digest::Digest;
use super::query::{IncidentQuery, Incidents, SampleQuery, Selector, Span};
use crate::analysis::explain::TargetPod;
use crate::archive::recording::Request;
use crate::model::{CgroupId, Series, Slowdown, Snapshot};

pub type Answer<'a, T> = LocalBoxFuture<'a, anyhow::Result<T>>;
pub type Node = Rc<dyn NodeSource>;

/// One node at one moment, which is now unless [`Self::at`] says otherwise.
pub trait NodeSource {
    /// For messages: "the agent on node a", "the recording".
    fn name(&self) -> &str;

    /// The node's name, where that is known before anything is asked.
    fn node(&self) -> Option<&str> {
        None
    }

    /// The same node at a past time or, with `None`, now.
    fn at(&self, past: Option<Timestamp>) -> anyhow::Result<Node>;

    fn snapshot(&self) -> Answer<'_, Snapshot>;

    fn incidents<'a>(&'a self, query: &'a IncidentQuery) -> Answer<'a, Incidents>;

    /// A step that was not seen has no point.
    fn samples<'a>(&'a self, query: &'a SampleQuery) -> Answer<'a, Vec<Series>>;

    /// Each gives the part of `span` that it is of.
    fn causes<'a>(&'a self, selector: &'a Selector, span: Span) -> Answer<'a, Vec<Slowdown>>;

    /// The pods whose names and workloads it knows, if its snapshot has no specs.
    fn named_pods(&self) -> Answer<'_, Vec<TargetPod>> {
        async { Ok(Vec::new()) }.boxed_local()
    }

    /// The lines of a recording.
    fn export<'a>(&'a self, request: &'a Request) -> Answer<'a, Vec<u8>>;

    /// Its own summary of the node, if that is cheaper to get than the samples.
    fn digest(&self) -> Option<Answer<'_, Digest>> {
        None
    }
}

impl dyn NodeSource {
    pub async fn samples_of(
        &self,
        ids: &[CgroupId],
        span: Span,
        step: std::time::Duration,
    ) -> anyhow::Result<Vec<Series>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let selector = Selector::ids(ids);
        let query = SampleQuery {
            selector,
            span,
            step,
        };
        self.samples(&query).await
    }

    pub async fn cause_of(&self, id: CgroupId, span: Span) -> anyhow::Result<Option<Slowdown>> {
        Ok(self.causes(&Selector::ids(&[id]), span).await?.pop())
    }
}
