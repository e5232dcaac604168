//! One node's `/api/v1`, typed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::Playback;
use super::transport::connection::Connection;
use crate::model::{CgroupId, Incident, Series, Slowdown, Snapshot};
use crate::web::api;

/// Well within what an agent gives in one answer, and what fits in a URL.
const POINTS_PER_REQUEST: u128 = 50_000;
/// An agent that asks itself holds each answer's JSON, and has little memory.
const POINTS_PER_LOCAL_REQUEST: u128 = 2000;
const IDS_PER_REQUEST: u128 = 400;
const CAUSES_PER_REQUEST: usize = 50;

#[derive(Clone)]
pub struct AgentClient {
    name: String,
    node: Option<String>,
    link: Link,
    /// The time that a live agent is asked about, if that is not now.
    past: Option<Timestamp>,
    /// While this holds a reason, requests fail with it and do not wait.
    silence: Option<watch::Receiver<Option<String>>>,
}

#[derive(Clone)]
enum Link {
    Remote(Rc<Connection>),
    Replayed(Rc<RefCell<Playback>>),
    Local(api::Source),
}

/// A stretch of time that ends at `end`, or now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub window: Duration,
    pub end: Option<Timestamp>,
}

impl Span {
    pub fn until(end: Timestamp, window: Duration) -> Self {
        Self {
            window,
            end: Some(end),
        }
    }

    fn query(self) -> String {
        let end = self
            .end
            .map(|end| format!("&end={end}"))
            .unwrap_or_default();
        format!("window={}ms{end}", self.window.as_millis())
    }
}

impl AgentClient {
    pub(super) fn remote(name: String, connection: Connection, past: Option<Timestamp>) -> Self {
        Self {
            past,
            name,
            node: connection.node().map(String::from),
            link: Link::Remote(Rc::new(connection)),
            silence: None,
        }
    }

    pub(super) fn replayed(playback: Playback) -> Self {
        Self {
            name: "the recording".into(),
            node: None,
            past: None,
            link: Link::Replayed(Rc::new(playback.into())),
            silence: None,
        }
    }

    pub fn local(source: impl Into<api::Source>) -> Self {
        Self {
            name: "the cgroup tree".into(),
            node: None,
            past: None,
            link: Link::Local(source.into()),
            silence: None,
        }
    }

    /// For messages: "the agent on node a", "the recording".
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Known beforehand only in a cluster.
    pub fn node(&self) -> Option<&str> {
        self.node.as_deref()
    }

    /// The same live agent over the same connection, asked about another time.
    pub fn at(&self, past: Option<Timestamp>) -> Self {
        Self {
            past,
            silence: None,
            ..self.clone()
        }
    }

    /// From here on it is asked about the present. Gives the time that it was asked about before.
    pub fn leave_past(&mut self) -> Option<Timestamp> {
        self.past.take()
    }

    pub async fn get(&self, path_and_query: &str) -> anyhow::Result<Vec<u8>> {
        let joint = if path_and_query.contains('?') {
            '&'
        } else {
            '?'
        };
        let at = self.past.map(|time| format!("{joint}at={time}"));
        let path_and_query = &format!("{path_and_query}{}", at.unwrap_or_default());
        let local = |source: &api::Source| {
            api::answer(source, path_and_query).map_err(|error| anyhow!("{error}"))
        };
        let answer = match &self.link {
            Link::Remote(connection) => tokio::select! {
                biased;
                Some(why) = self.silenced() => Err(anyhow!(why)),
                answer = connection.get(path_and_query) => answer,
            },
            Link::Local(source) => local(source),
            Link::Replayed(playback) => {
                playback.borrow_mut().catch_up();
                local(&playback.borrow().recorder().into())
            }
        };
        answer.with_context(|| format!("cannot read {}", self.name))
    }

    /// The same agent, given up on whenever `silence` holds a reason.
    pub fn unless(&self, silence: watch::Receiver<Option<String>>) -> Self {
        Self {
            silence: Some(silence),
            ..self.clone()
        }
    }

    async fn silenced(&self) -> Option<String> {
        let mut silence = self.silence.clone()?;
        silence.wait_for(Option::is_some).await.ok()?.clone()
    }

    pub async fn json<T: DeserializeOwned>(&self, path_and_query: &str) -> anyhow::Result<T> {
        serde_json::from_slice(&self.get(path_and_query).await?).with_context(|| {
            format!(
                "{} does not answer as cgsight does; check its address and version",
                self.name
            )
        })
    }

    pub async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        match &self.link {
            // Its JSON would take more memory than the snapshot does.
            Link::Local(source) => Ok(source.snapshot_at(self.past)?),
            _ => self.json("/api/v1/snapshot").await,
        }
    }

    /// Oldest first. Parameters with no value are left out.
    pub async fn incidents(
        &self,
        parameters: &[(&str, Option<&str>)],
    ) -> anyhow::Result<Vec<Incident>> {
        let given = parameters
            .iter()
            .filter_map(|&(key, value)| Some((key, value?)));
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given)
            .finish();
        self.json(&format!("/api/v1/incidents?{query}")).await
    }

    /// Oldest first, all that were going on at some time in `range`. Only for an agent that stores.
    pub async fn stored_incidents(
        &self,
        namespace: Option<&str>,
        range: RangeInclusive<Timestamp>,
    ) -> anyhow::Result<Vec<Incident>> {
        let (since, mut before) = (range.start().to_string(), *range.end());
        let mut all = BTreeMap::new();
        loop {
            let until = before.to_string();
            let parameters = [
                ("namespace", namespace),
                ("since", Some(&since)),
                ("before", Some(&until)),
            ];
            let page = self.incidents(&parameters).await?;
            let Some(oldest) = page.first().map(|incident| incident.start) else {
                return Ok(all.into_values().collect());
            };
            // A page may have ended among several that began at once.
            before = match oldest < before {
                true => oldest,
                false => before.checked_sub(Duration::from_millis(1))?,
            };
            all.extend(
                page.into_iter()
                    .map(|it| ((it.start, it.id, it.kind.name()), it)),
            );
        }
    }

    pub async fn samples(
        &self,
        ids: &[CgroupId],
        span: Span,
        step: Duration,
    ) -> anyhow::Result<Vec<Series>> {
        let points = span.window.as_millis() / step.as_millis().max(1) + 1;
        let at_once = match self.link {
            Link::Local(_) => POINTS_PER_LOCAL_REQUEST,
            _ => POINTS_PER_REQUEST,
        };
        let mut series = Vec::new();
        for ids in ids.chunks((at_once / points).clamp(1, IDS_PER_REQUEST) as usize) {
            let ids = joined(ids);
            let path = format!(
                "/api/v1/samples?id={ids}&{}&step={}ms",
                span.query(),
                step.as_millis()
            );
            let mut batch: Vec<Series> = self.json(&path).await?;
            batch.iter_mut().for_each(|it| it.points.shrink_to_fit());
            series.extend(batch);
        }
        Ok(series)
    }

    pub async fn cause(&self, id: CgroupId, span: Span) -> anyhow::Result<Option<Slowdown>> {
        Ok(self.causes(&[id], span).await?.pop())
    }

    pub async fn causes(&self, ids: &[CgroupId], span: Span) -> anyhow::Result<Vec<Slowdown>> {
        let mut slowdowns = Vec::new();
        // The first release's memory grows with the square of their number.
        let at_once = match self.link {
            Link::Remote(_) => CAUSES_PER_REQUEST,
            _ => IDS_PER_REQUEST as usize,
        };
        for ids in ids.chunks(at_once) {
            let path = format!("/api/v1/causes?id={}&{}", joined(ids), span.query());
            slowdowns.extend(self.json::<Vec<Slowdown>>(&path).await?);
        }
        Ok(slowdowns)
    }
}

fn joined(ids: &[CgroupId]) -> String {
    Vec::from_iter(ids.iter().map(u64::to_string)).join(",")
}
