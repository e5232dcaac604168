//! The node at the moment that a question is about.

use std::sync::Arc;

use crate::archive::store::{PastNode, Store};
use crate::model::{CgroupId, Level, Millis};
use crate::recorder::history::History;
use crate::recorder::{CgroupRecord, SharedRecorder};
use crate::source::query::{Selector, Span};

pub struct View {
    pub recorder: SharedRecorder,
    past: Option<(Arc<Store>, Arc<PastNode>)>,
}

/// The cgroups and the time that a question is about.
pub struct Selection {
    pub ids: Vec<CgroupId>,
    pub from: Millis,
    pub to: Millis,
}

impl View {
    pub fn present(recorder: SharedRecorder) -> Self {
        Self {
            recorder,
            past: None,
        }
    }

    pub fn past(store: Arc<Store>, node: Arc<PastNode>) -> Self {
        Self {
            recorder: node.recorder.clone(),
            past: Some((store, node)),
        }
    }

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

    /// `is_wanted` applies where the selector names no ids.
    pub fn select(
        &self,
        selector: &Selector,
        span: Span,
        is_wanted: fn(Level) -> bool,
    ) -> Selection {
        let recorder = self.recorder.lock();
        let end = span.end.map(|end| recorder.wall_clock().millis(end));
        let to = end.unwrap_or(Millis::MAX).min(recorder.now());
        let window = Millis::try_from(span.window.as_millis()).unwrap_or(Millis::MAX);
        let from = to.saturating_sub(window).max(recorder.kept_since()).min(to);
        let is_selected = |record: &&CgroupRecord| {
            let overlaps = record.found_at <= to && record.ended_at.is_none_or(|at| at >= from);
            (!selector.ids.is_empty() || is_wanted(record.info.level))
                && overlaps
                && selector.admits(record.info.id, &record.subject())
        };
        let records = recorder.shown_records().into_iter().filter(is_selected);
        let ids = records.map(|record| record.info.id).collect();
        Selection { ids, from, to }
    }
}
