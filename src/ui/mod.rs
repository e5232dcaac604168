//! What the web page shows, worked out by the code that the commands use.
//!
//! The routes under `/ui/` serve only the page, and change with it. Scripts use `/api/v1`.

mod digest;
mod event;
mod limit_slider;
mod node;
mod overview;
mod polled;
mod scope;
pub mod server;
mod stamp;
mod watch;
pub mod workload;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};

use anyhow::{Context, bail};
use jiff::Timestamp;

use crate::analysis::explain::Workload;
use crate::client::{AgentClient, Source, SourceArgs};
use crate::web::api;
use digest::Digest;
use overview::Overview;
use scope::Scope;
use stamp::Stamp;

const SAMPLES_ROUTE: &str = "/ui/samples";
/// How many past times can be looked at side by side.
const PASTS_KEPT: usize = 3;
/// Each takes about 40 KiB of the agent's memory while its workload's view is made.
const MOST_PODS_IN_AN_AGENT: usize = 128;

#[derive(Default)]
pub struct Setup {
    /// The kubeconfig's.
    pub context: Option<String>,
    /// Only this namespace's workloads are listed.
    pub namespace: Option<String>,
    /// What makes `kubectl` reach the same cluster.
    pub kubectl_flags: Vec<String>,
    /// A replay only goes forward, so a recording is opened again for another moment.
    pub source: Option<SourceArgs>,
    /// Of one workload on one node.
    pub most_pods: Option<usize>,
}

/// The data behind the page.
pub struct Views {
    setup: Setup,
    present: Scope,
    /// The latest first.
    pasts: RefCell<VecDeque<(Timestamp, Scope)>>,
}

/// The agent's own page. Call it on one of the runtime's blocking threads.
pub fn of_own_node(
    source: &api::Source,
    path_and_query: &str,
    out: &mut dyn Write,
) -> Result<io::Result<()>, api::Error> {
    if let (SAMPLES_ROUTE, mut query) = parsed(path_and_query) {
        query.remove("node");
        // The only long answer, so it is sent as it is made.
        return api::write(source, &samples_route(query), out);
    }
    let setup = Setup {
        most_pods: Some(MOST_PODS_IN_AN_AGENT),
        ..Setup::default()
    };
    let views = Views::new(
        Source::One(Box::new(AgentClient::local(source.clone()))),
        setup,
    );
    match tokio::runtime::Handle::current().block_on(views.answer(path_and_query)) {
        Ok(json) => Ok(out.write_all(&json)),
        Err(error) => Err(api::Error::BadRequest(error.root_cause().to_string())),
    }
}

fn parsed(path_and_query: &str) -> (&str, BTreeMap<String, String>) {
    let (path, query) = path_and_query
        .split_once('?')
        .unwrap_or((path_and_query, ""));
    (
        path,
        form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect(),
    )
}

fn samples_route(query: BTreeMap<String, String>) -> String {
    let mut encoded = form_urlencoded::Serializer::new(String::new());
    format!("/api/v1/samples?{}", encoded.extend_pairs(query).finish())
}

impl Views {
    /// For a cluster, call it within a `LocalSet`. It starts to ask the agents at once.
    pub fn new(source: Source, setup: Setup) -> Self {
        Self {
            present: Scope::new(source, setup.namespace.clone()),
            pasts: RefCell::default(),
            setup,
        }
    }

    pub async fn answer(&self, path_and_query: &str) -> anyhow::Result<Vec<u8>> {
        let (path, mut query) = parsed(path_and_query);
        let scope = match query.remove("at") {
            Some(time) => self.past(&time).await?,
            None => self.present.clone(),
        };
        scope.refresh();
        let node = query.remove("node");
        let required = |name: &str| {
            query
                .get(name)
                .cloned()
                .with_context(|| format!("the address lacks its {name}"))
        };
        let json = match path {
            digest::ROUTE => serde_json::to_vec(&Digest::work_out(&scope.agent(node)?).await?),
            "/ui/overview" => {
                let encode = |mut view: Overview| {
                    self.complete(&mut view.stamp);
                    serde_json::to_vec(&view)
                };
                match &scope {
                    Scope::Cluster(watch) => watch.with_overview(encode),
                    Scope::Node(agent) => encode(Overview::of_node(
                        &Digest::ask(agent).await?,
                        self.setup.namespace.as_deref(),
                    )),
                }
            }
            "/ui/workload" => {
                let workload = Workload {
                    kind: required("kind")?,
                    name: required("name")?,
                };
                let namespace = query.get("namespace").cloned();
                let report = workload::survey(
                    scope.source(),
                    namespace,
                    workload.clone(),
                    self.setup.most_pods,
                )
                .await?;
                let flags = &self.setup.kubectl_flags;
                let mut view = workload::View::of(&report, Some(&workload), flags);
                self.complete(&mut view.stamp);
                serde_json::to_vec(&view)
            }
            "/ui/service" => {
                let mut view =
                    workload::View::of_service(&scope.agent(node)?, &required("cgroup")?).await?;
                self.complete(&mut view.stamp);
                serde_json::to_vec(&view)
            }
            "/ui/node" => {
                let mut view = node::View::of(&scope.agent(node)?).await?;
                self.complete(&mut view.stamp);
                serde_json::to_vec(&view)
            }
            SAMPLES_ROUTE => return scope.agent(node)?.get(&samples_route(query)).await,
            _ => bail!("there is no such view; load the page again"),
        };
        Ok(json?)
    }

    async fn past(&self, text: &str) -> anyhow::Result<Scope> {
        let time: Timestamp = (text.parse().ok())
            .with_context(|| format!("{text:?} is not a time such as 2026-01-31T08:00:00Z"))?;
        if let Some((_, scope)) = self.pasts.borrow().iter().find(|(at, _)| *at == time) {
            return Ok(scope.clone());
        }
        let source = match self.recording_at(time) {
            Some(recording) => recording.open().await?,
            None => self.present.source().at(Some(time)),
        };
        let scope = Scope::new(source, self.setup.namespace.clone());
        let mut pasts = self.pasts.borrow_mut();
        pasts.push_front((time, scope.clone()));
        pasts.truncate(PASTS_KEPT);
        Ok(scope)
    }

    fn recording_at(&self, time: Timestamp) -> Option<SourceArgs> {
        self.setup.source.as_ref()?.replayed_at(time)
    }

    /// Adds what no agent knows.
    fn complete(&self, stamp: &mut Stamp) {
        stamp.context = self.setup.context.clone();
        if self.recording_at(stamp.time).is_some() {
            stamp.rewinds_to = stamp.recording.as_ref().map(|span| span.start);
        }
    }
}
