//! What the API answers from, and the moment that a request is about.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Error;
use super::node_loads::NodeLoads;
use super::query::Query;
use crate::model::{CgroupId, Millis, Snapshot, text};
use crate::recorder::SharedRecorder;
use crate::recorder::history::History;
use crate::store::{PastNode, Store};

/// A time this close to the latest sample, or past it by no more than clocks differ, is the present.
const PRESENT: std::ops::RangeInclusive<SignedDuration> =
    SignedDuration::from_secs(-2)..=SignedDuration::from_secs(60);

#[derive(Clone)]
pub struct Source {
    pub recorder: SharedRecorder,
    pub store: Option<Arc<Store>>,
    pub(super) node_loads: NodeLoads,
}

impl From<SharedRecorder> for Source {
    fn from(recorder: SharedRecorder) -> Self {
        Self::new(recorder, None)
    }
}

/// The node at one moment.
pub struct View {
    pub recorder: SharedRecorder,
    past: Option<(Arc<Store>, Arc<PastNode>)>,
}

impl View {
    /// Set for a past moment: the run of the agent that the recorder's ids are of.
    pub fn past_run(&self) -> Option<u64> {
        self.past.as_ref().map(|(_, node)| node.run)
    }

    /// A copy of the history of each of `ids`, made as it is wanted. Each reaches back to `from` if it can.
    pub fn histories<'a>(
        &'a self,
        ids: &'a [CgroupId],
        from: Millis,
    ) -> Box<dyn Iterator<Item = Option<History>> + 'a> {
        match &self.past {
            Some((store, node)) => Box::new(store.histories(node, ids, from)),
            None => Box::new(ids.iter().map(|&id| self.recorder.history(id))),
        }
    }
}

impl Source {
    pub fn new(recorder: SharedRecorder, store: Option<Arc<Store>>) -> Self {
        Self {
            recorder,
            store,
            node_loads: NodeLoads::default(),
        }
    }

    /// About what a snapshot, or the head of a recording, takes.
    pub fn listing_bytes(&self) -> usize {
        const PER_CGROUP: usize = 1500;
        self.recorder.lock().record_count() * PER_CGROUP
    }

    /// The moment that the parameter `at` names, or the present.
    pub(super) fn view(&self, query: &Query) -> Result<View, Error> {
        self.view_at(query.time("at")?)
    }

    fn view_at(&self, at: Option<Timestamp>) -> Result<View, Error> {
        let now = self.recorder.lock().time();
        let Some(at) = at.filter(|at| !PRESENT.contains(&at.duration_since(now))) else {
            return Ok(View {
                recorder: self.recorder.clone(),
                past: None,
            });
        };
        if at > now {
            let (at, now) = (text::utc(at), text::utc(now));
            return Err(Error::BadRequest(format!(
                "{at} is in the future; the time here is {now}"
            )));
        }
        let store = self.store.as_ref().ok_or_else(|| {
            Error::BadRequest(
                "no past is stored here; start the agent with --state-dir (the chart's state.enabled)".to_owned(),
            )
        })?;
        let node = (store.node_at(at, &self.recorder))
            .map_err(|missing| Error::BadRequest(missing.to_string()))?;
        Ok(View {
            recorder: node.recorder.clone(),
            past: Some((Arc::clone(store), node)),
        })
    }

    pub fn snapshot_at(&self, at: Option<Timestamp>) -> Result<Snapshot, Error> {
        let snapshot = self.view_at(at)?.recorder.lock().snapshot();
        Ok(Snapshot {
            stored_since: self.store.as_ref().and_then(|store| store.since()),
            ..snapshot
        })
    }
}
