//! The routes under `/ui/`. They change with the page, so scripts use `/api/v1`.

use std::io::{self, Write};
use std::rc::Rc;

use anyhow::{Context, bail};
use serde_json::{Value, json, to_vec};

use super::parameters::{self, Error, NAMES, Parameters};
use super::v1;
use crate::analysis::explain::Workload;
use crate::compare::{Answer, agents};
use crate::report::views::{self, Setup};
use crate::source::{Local, Sources, digest};

const SAMPLES_ROUTE: &str = "/ui/samples";
/// Each takes about 40 KiB of the agent's memory while its workload's view is made.
const MOST_PODS_IN_AN_AGENT: usize = 128;

pub struct Views(views::Views);

/// For the agent's own page. Call it on one of the runtime's blocking threads.
pub fn write(
    source: &Local,
    path_and_query: &str,
    out: &mut dyn Write,
) -> Result<io::Result<()>, Error> {
    if let (SAMPLES_ROUTE, query) = parameters::split(path_and_query) {
        // The only long answer, so it is sent as it is made.
        let parameters = parse(query)?;
        return v1::samples(&source.as_of(parameters.time("at")?), &parameters, out);
    }
    let setup = Setup {
        most_pods: Some(MOST_PODS_IN_AN_AGENT),
        ..Setup::default()
    };
    let views = Views::new(Sources::One(Rc::new(source.clone())), setup);
    match tokio::runtime::Handle::current().block_on(views.answer(path_and_query)) {
        Ok(json) => Ok(out.write_all(&json)),
        Err(error) => Err(Error::BadRequest(error.root_cause().to_string())),
    }
}

fn parse(query: &str) -> Result<Parameters, Error> {
    let own = ["node", "kind", "name", "cgroup"];
    Parameters::parse(query, &[own, NAMES, v1::SAMPLE_PARAMETERS].concat())
}

impl Views {
    /// For a cluster, call it within a `LocalSet`. It starts to ask the agents at once.
    pub fn new(sources: Sources, setup: Setup) -> Self {
        Self(views::Views::new(sources, setup))
    }

    pub async fn answer(&self, path_and_query: &str) -> anyhow::Result<Vec<u8>> {
        let (path, query) = parameters::split(path_and_query);
        let parameters = parse(query)?;
        let required = |name: &str| {
            (parameters.text(name)).with_context(|| format!("the address lacks its {name}"))
        };
        let workload = || {
            anyhow::Ok(Workload {
                kind: required("kind")?.to_owned(),
                name: required("name")?.to_owned(),
            })
        };
        let namespace = parameters.text("namespace");
        let (views, node) = (self.0.at(parameters.time("at")?)?, parameters.text("node"));
        Ok(match path {
            digest::ROUTE => to_vec(&views.digest(node).await?),
            "/ui/overview" => views.with_overview(|view| to_vec(view)).await?,
            "/ui/workload" => {
                (views.with_workload(namespace, &workload()?, |view| to_vec(view))).await?
            }
            "/ui/comparison" => {
                let sources = views.sources_to_compare().await?;
                to_vec(&comparison(&sources, namespace, workload()?).await?)
            }
            "/ui/service" => to_vec(&views.service(node, required("cgroup")?).await?),
            "/ui/node" => to_vec(&views.node(node).await?),
            SAMPLES_ROUTE => to_vec(&views.samples(node, &parameters.sample_query()?).await?),
            _ => bail!("there is no such view; load the page again"),
        }?)
    }
}

/// What `cgsight compare` prints.
async fn comparison(
    sources: &Sources,
    namespace: Option<&str>,
    workload: Workload,
) -> anyhow::Result<Value> {
    let scope = views::workload::scope(namespace, &workload);
    let gather = async |window| agents::read(sources, &scope, window, &|_, _| {}).await;
    let answer = Answer::of(&workload.into(), None, gather).await?;
    Ok(json!({
        "verdict": answer.comparison.verdict,
        "summary": answer.summary,
        "change": answer.change(),
        "columns": Answer::COLUMNS,
        "rows": answer.rows(),
        "unknowns": answer.unknowns,
    }))
}
