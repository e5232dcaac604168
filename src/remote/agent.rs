//! One agent's `/api/v1`, as a source.

use std::rc::Rc;

use anyhow::{Context, anyhow};
use futures_util::FutureExt;
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::transport::connection::{Connection, Credentials, Route};
use crate::model::{CgroupId, Coverage, Incident, Period, Series, Slowdown, Snapshot};
use crate::source::digest::{self, Digest};
use crate::source::{
    Answer, ExportRequest, IncidentQuery, Incidents, Node, NodeSource, SampleQuery, Selector, Span,
    search_incidents,
};

/// Well within what an agent gives in one answer, and what fits in a URL.
const POINTS_PER_REQUEST: u128 = 50_000;
const IDS_PER_REQUEST: usize = 400;
const COVERAGE_ROUTE: &str = "/api/v1/coverage";
const OLDER_AGENT: &str = "it is of an older release, which does not say what it has not seen; \
    upgrade it (`helm upgrade`), or save what it holds with `cgsight record` and read that";

type Parameters<'a> = Vec<(&'a str, Option<String>)>;

#[derive(Clone)]
pub struct AgentClient {
    name: String,
    connection: Rc<Connection>,
    past: Option<Timestamp>,
}

impl AgentClient {
    pub(super) fn new(name: String, connection: Connection, past: Option<Timestamp>) -> Self {
        Self {
            name,
            connection: connection.into(),
            past,
        }
    }

    pub fn direct(url: &str, credentials: Credentials) -> anyhow::Result<Self> {
        let connection = Connection::new(Route::parse(url)?, credentials.into());
        Ok(Self::new(format!("the agent at {url}"), connection, None))
    }

    pub async fn get(&self, path_and_query: &str) -> anyhow::Result<Vec<u8>> {
        let answer = self.connection.get(path_and_query).await;
        answer.with_context(|| self.failure())
    }

    pub async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        self.json("/api/v1/snapshot", self.moment()).await
    }

    fn failure(&self) -> String {
        format!("cannot read {}", self.name)
    }

    fn moment(&self) -> Parameters<'static> {
        vec![("at", self.past.map(|time| time.to_string()))]
    }

    async fn json<T: DeserializeOwned>(
        &self,
        route: &str,
        parameters: Parameters<'_>,
    ) -> anyhow::Result<T> {
        let answer = self.get(&address(route, parameters)).await;
        let answer = answer.and_then(|json| {
            serde_json::from_slice(&json).with_context(|| {
                format!(
                    "{} does not answer as cgsight does; check its address and version",
                    self.name
                )
            })
        });
        match answer {
            Err(error) if self.is_older(&error).await => {
                Err(anyhow!(OLDER_AGENT).context(self.failure()))
            }
            answer => answer,
        }
    }

    /// Asks only an agent that did answer, with what could not be read or with "no such route".
    async fn is_older(&self, error: &anyhow::Error) -> bool {
        #[derive(serde::Deserialize)]
        struct Index {
            routes: Vec<String>,
        }
        let is_not_found = error.root_cause().to_string().starts_with("404");
        if !is_not_found && !error.is::<serde_json::Error>() {
            return false;
        }
        let index = self.get("/api/v1").await.unwrap_or_default();
        serde_json::from_slice::<Index>(&index)
            .is_ok_and(|index| !index.routes.iter().any(|route| route == COVERAGE_ROUTE))
    }

    async fn find_incidents(&self, query: &IncidentQuery) -> anyhow::Result<Incidents> {
        let ask = async |times: Parameters<'static>| {
            let mut parameters = names(&query.selector);
            parameters.extend([
                ("kind", query.kind.map(|kind| kind.name().to_owned())),
                ("after", query.after.map(|id| id.to_string())),
            ]);
            parameters.extend(times);
            self.json::<Vec<Incident>>("/api/v1/incidents", parameters)
                .await
        };
        let coverage: Coverage = self.json(COVERAGE_ROUTE, self.moment()).await?;
        let Some(span) = query.span else {
            let list = ask(self.moment()).await?;
            return Ok(Incidents { list, coverage });
        };
        let newest = async |Period { from, until }| {
            let times = [("since", from), ("before", until)];
            ask(times.map(|(name, it)| (name, Some(it.to_string()))).into()).await
        };
        search_incidents(span, coverage, newest).await
    }

    /// Asks about `at_once` of the selector's ids at a time.
    async fn in_batches<T: DeserializeOwned>(
        &self,
        route: &str,
        (selector, span): (&Selector, Span),
        at_once: usize,
        step: Option<String>,
    ) -> anyhow::Result<Vec<T>> {
        let by_names = selector.ids.is_empty().then_some(&[][..]);
        let mut all = Vec::new();
        for ids in selector.ids.chunks(at_once).chain(by_names) {
            let mut parameters = names(selector);
            parameters.extend([
                ("id", (!ids.is_empty()).then(|| joined(ids))),
                ("window", Some(format!("{}ms", span.window.as_millis()))),
                ("end", span.end.map(|end| end.to_string())),
                ("step", step.clone()),
            ]);
            parameters.extend(self.moment());
            all.extend(self.json::<Vec<T>>(route, parameters).await?);
        }
        Ok(all)
    }
}

impl NodeSource for AgentClient {
    fn name(&self) -> &str {
        &self.name
    }

    fn node(&self) -> Option<&str> {
        self.connection.node()
    }

    /// Over the same connection.
    fn at(&self, past: Option<Timestamp>) -> anyhow::Result<Node> {
        Ok(Rc::new(Self {
            past,
            ..self.clone()
        }))
    }

    fn snapshot(&self) -> Answer<'_, Snapshot> {
        Self::snapshot(self).boxed_local()
    }

    fn incidents<'a>(&'a self, query: &'a IncidentQuery) -> Answer<'a, Incidents> {
        self.find_incidents(query).boxed_local()
    }

    fn samples<'a>(&'a self, query: &'a SampleQuery) -> Answer<'a, Vec<Series>> {
        let step = query.step.as_millis().max(1);
        let points = query.span.window.as_millis() / step + 1;
        let at_once = ((POINTS_PER_REQUEST / points) as usize).clamp(1, IDS_PER_REQUEST);
        let (subject, step) = ((&query.selector, query.span), Some(format!("{step}ms")));
        (self.in_batches("/api/v1/samples", subject, at_once, step)).boxed_local()
    }

    fn causes<'a>(&'a self, selector: &'a Selector, span: Span) -> Answer<'a, Vec<Slowdown>> {
        (self.in_batches("/api/v1/causes", (selector, span), IDS_PER_REQUEST, None)).boxed_local()
    }

    fn export<'a>(&'a self, request: &'a ExportRequest) -> Answer<'a, Vec<u8>> {
        let mut parameters = self.moment();
        match request {
            ExportRequest::Held => {}
            ExportRequest::Now => parameters.push(("after", Some("now".to_owned()))),
            ExportRequest::After {
                at,
                last_incident,
                open_incidents,
            } => parameters.extend([
                ("after", Some(at.to_string())),
                ("last_incident", Some(last_incident.to_string())),
                ("open_incidents", Some(joined(open_incidents))),
            ]),
        }
        async { self.get(&address("/api/v1/recording", parameters)).await }.boxed_local()
    }

    fn digest(&self) -> Option<Answer<'_, Digest>> {
        Some(self.json(digest::ROUTE, self.moment()).boxed_local())
    }
}

/// Parameters with no value are left out.
fn address(route: &str, parameters: Parameters) -> String {
    let given = (parameters.into_iter()).filter_map(|(name, value)| Some((name, value?)));
    let mut query = form_urlencoded::Serializer::new(String::new());
    match query.extend_pairs(given).finish() {
        query if query.is_empty() => route.to_owned(),
        query => format!("{route}?{query}"),
    }
}

fn names(selector: &Selector) -> Parameters<'static> {
    let names = selector.names();
    names.map(|(name, it)| (name, it.map(String::from))).into()
}

fn joined(ids: &[CgroupId]) -> String {
    Vec::from_iter(ids.iter().map(u64::to_string)).join(",")
}
