//! A recorder in this process, and the state directory behind it, as a source.

mod node_loads;
mod samples;
mod slowdowns;
mod stored_samples;
mod view;

use std::io::{self, Write};
use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use jiff::{SignedDuration, Timestamp};

use super::cancel::Cancel;
use super::node::{Answer, Node, NodeSource};
use super::query::{IncidentQuery, Incidents, SampleQuery, Selector, Span, search_incidents};
use crate::archive::recording::{Export, Request};
use crate::archive::store::{IncidentSearch, Store};
use crate::model::{Coverage, Incident, Period, Series, Slowdown, Snapshot, text};
use crate::recorder::SharedRecorder;
use node_loads::NodeLoads;
use view::View;

/// A time this close to the latest sample, or past it by no more than clocks differ, is the present.
const PRESENT: std::ops::RangeInclusive<SignedDuration> =
    SignedDuration::from_secs(-2)..=SignedDuration::from_secs(60);

/// Why a question is not answered.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

#[derive(Clone)]
pub struct Local {
    pub recorder: SharedRecorder,
    store: Option<Arc<Store>>,
    node_loads: NodeLoads,
    /// A sampler feeds it, so its latest sample should be of now.
    is_live: bool,
    past: Option<Timestamp>,
    cancel: Cancel,
}

impl From<SharedRecorder> for Local {
    fn from(recorder: SharedRecorder) -> Self {
        Self::at_rest(recorder, None)
    }
}

impl Local {
    /// A running agent's.
    pub fn new(recorder: SharedRecorder, store: Option<Arc<Store>>) -> Self {
        Self {
            is_live: true,
            ..Self::at_rest(recorder, store)
        }
    }

    /// Its present is its latest sample, whatever the time is.
    pub fn at_rest(recorder: SharedRecorder, store: Option<Arc<Store>>) -> Self {
        Self {
            recorder,
            store,
            node_loads: NodeLoads::default(),
            is_live: false,
            past: None,
            cancel: Cancel::default(),
        }
    }

    pub fn as_of(&self, past: Option<Timestamp>) -> Self {
        Self {
            past,
            ..self.clone()
        }
    }

    /// Its searches of the state directory stop once `cancel` is set.
    pub fn until(&self, cancel: &Cancel) -> Self {
        Self {
            cancel: cancel.clone(),
            ..self.clone()
        }
    }

    pub fn has_store(&self) -> bool {
        self.store.is_some()
    }

    /// Whether the recorder has all that there is of `span`.
    pub fn holds(&self, span: Span) -> bool {
        let oldest = self.store.as_ref().and_then(|store| store.oldest_sample());
        let recorder = self.recorder.lock();
        let period = span.period(recorder.time());
        let held_since = recorder.wall_clock().time(recorder.kept_since());
        let first = period.from.max(oldest.unwrap_or(period.until));
        held_since.duration_since(first) <= SignedDuration::from_secs(1)
    }

    /// The latest sample's time or, if the sampler has stood still since, the clock's.
    fn now(&self) -> Timestamp {
        let (recorder, clock) = (self.recorder.lock(), Timestamp::now());
        match self.is_live && recorder.is_overdue_at(clock) {
            true => clock,
            false => recorder.time(),
        }
    }

    /// `None` is the present.
    fn moment(&self) -> Result<Option<Timestamp>, Refusal> {
        let now = self.now();
        match (self.past).filter(|at| !PRESENT.contains(&at.duration_since(now))) {
            Some(at) if at > now => Err(Refusal(format!(
                "{} is in the future; the time here is {}",
                text::utc(at),
                text::utc(now)
            ))),
            past => Ok(past),
        }
    }

    fn view(&self) -> Result<View, Refusal> {
        let Some(at) = self.moment()? else {
            return Ok(View::present(self.recorder.clone()));
        };
        let store = self.store.as_ref().ok_or_else(|| {
            Refusal(
                "no past is stored here; start the agent with --state-dir (the chart's state.enabled)".to_owned(),
            )
        })?;
        let node = store.node_at(at, &self.recorder);
        let node = node.map_err(|missing| Refusal(missing.to_string()))?;
        Ok(View::past(Arc::clone(store), node))
    }

    /// It reads no more than the files' headers, so it is there for any time.
    pub fn coverage(&self) -> Result<Coverage, Refusal> {
        let held = self.recorder.lock().coverage();
        self.coverage_with(&held)
    }

    /// `shown` is that of the recorder that the answer is from.
    fn coverage_with(&self, shown: &Coverage) -> Result<Coverage, Refusal> {
        let until = self.moment()?.unwrap_or_else(|| self.now());
        let held = self.recorder.lock().coverage();
        let stored = self.store.iter().flat_map(|store| store.watched());
        let mut coverage = Coverage::of(held.watched().chain(stored), until);
        // Before the history, only the minutes around incidents are kept.
        if coverage.from > until && shown.from <= until {
            coverage = Coverage::of(shown.watched(), until);
        }
        Ok(Coverage {
            thinned_until: shown.thinned_until,
            is_stored: self.store.is_some(),
            ..coverage
        })
    }

    pub fn snapshot(&self) -> Result<Snapshot, Refusal> {
        let snapshot = self.view()?.recorder.lock().snapshot();
        Ok(Snapshot {
            stored_since: self.store.as_ref().and_then(|store| store.since()),
            coverage: self.coverage_with(&snapshot.coverage)?,
            ..snapshot
        })
    }

    /// Oldest first. With `period`, the state directory is searched too, and the answer has the newest few hundred.
    pub fn incidents(
        &self,
        query: &IncidentQuery,
        period: Option<Period>,
    ) -> Result<Vec<Arc<Incident>>, Refusal> {
        let view = self.view()?;
        let at = view.past_run().map(|_| view.recorder.lock().time());
        let until = period.map(|it| it.until).into_iter().chain(at).min();
        let search = IncidentSearch {
            since: period.map_or(Timestamp::MIN, |period| period.from),
            until: until.unwrap_or(Timestamp::MAX),
            name: query.selector.first_name(),
            admits: &|incident| query.admits(incident),
            is_cancelled: &|| self.cancel.is_cancelled(),
        };
        Ok(match self.store.as_ref().filter(|_| period.is_some()) {
            Some(store) => {
                Vec::from_iter((store.incidents(&view.recorder, &search).into_iter()).map(Arc::new))
            }
            None => {
                let held = view.recorder.lock().incidents();
                held.into_iter().filter(|it| search.wants(it)).collect()
            }
        })
    }

    /// Writes it a cgroup at a time.
    pub fn export(
        &self,
        request: &Request,
        out: &mut dyn Write,
    ) -> Result<io::Result<()>, Refusal> {
        let view = self.view()?;
        let export = Export::new(&view.recorder.lock(), request);
        Ok(export.write(view.histories(&export.ids, export.from), out))
    }

    async fn all_incidents(&self, query: &IncidentQuery) -> anyhow::Result<Incidents> {
        let owned = |list: Vec<_>| list.into_iter().map(Arc::unwrap_or_clone).collect();
        let coverage = self.coverage()?;
        let Some(span) = query.span else {
            let list = owned(self.incidents(query, None)?);
            return Ok(Incidents { list, coverage });
        };
        // Incidents are stored for longer than the history that a past moment is made from.
        let present = self.as_of(None);
        let newest = async |period| Ok(owned(present.incidents(query, Some(period))?));
        search_incidents(span, coverage, newest).await
    }
}

impl NodeSource for Local {
    fn name(&self) -> &str {
        "the agent"
    }

    fn at(&self, past: Option<Timestamp>) -> anyhow::Result<Node> {
        Ok(Rc::new(self.as_of(past)))
    }

    fn snapshot(&self) -> Answer<'_, Snapshot> {
        async { Ok(Self::snapshot(self)?) }.boxed_local()
    }

    fn incidents<'a>(&'a self, query: &'a IncidentQuery) -> Answer<'a, Incidents> {
        self.all_incidents(query).boxed_local()
    }

    fn samples<'a>(&'a self, query: &'a SampleQuery) -> Answer<'a, Vec<Series>> {
        async { Ok(self.series(query)?.map(samples::laid_out).collect()) }.boxed_local()
    }

    fn causes<'a>(&'a self, selector: &'a Selector, span: Span) -> Answer<'a, Vec<Slowdown>> {
        async move { Ok(self.slowdowns(selector, span)?) }.boxed_local()
    }

    fn export<'a>(&'a self, request: &'a Request) -> Answer<'a, Vec<u8>> {
        async {
            let mut lines = Vec::new();
            Self::export(self, request, &mut lines)??;
            Ok(lines)
        }
        .boxed_local()
    }
}
