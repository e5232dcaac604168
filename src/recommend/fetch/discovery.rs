//! Finding the pods that ran in the window, and their workloads.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, ensure};
use futures_util::{StreamExt, stream};

use super::Fetcher;
use super::plan::{AGENT_USAGE, CADVISOR_CONTAINERS, CADVISOR_USAGE, NAMED};
use crate::client::prometheus::{Error, Series, When};
use crate::model::text;
use crate::recommend::series::{Pod, Source};
use crate::recommend::window::{DAY, HOUR, Slice, Window};
use crate::recommend::workload::{self, Owners, Workload};

/// One listing reads at most about this many series for a day, or more of them for less.
const SERIES_PER_DAY: f64 = 10_000.0;
const SHORTEST_PIECE: i64 = 600;
const USUAL_SCRAPE_INTERVAL: i64 = 60;
const UNLABELLED: &str = "Some series carry exported_namespace, so their own namespace and pod labels were \
    overwritten; they were left out. Set honor_labels: true on their scrape job.";

#[derive(Clone, Copy)]
enum Listing {
    Pods(Source),
    AgentOwners,
    /// The kind of the owned object, and the label that names it.
    Owners(&'static str, &'static str),
}

const CONTROLLER: &str = r#"owner_is_controller!="false""#;
const LISTINGS: [(Listing, &str, &str); 7] = [
    (Listing::Pods(Source::Agent), AGENT_USAGE, NAMED),
    // A container that is killed within seconds may never be scraped alive.
    (
        Listing::Pods(Source::Agent),
        "cgsight_container_oom_incidents_total",
        NAMED,
    ),
    (
        Listing::Pods(Source::Cadvisor),
        CADVISOR_USAGE,
        CADVISOR_CONTAINERS,
    ),
    (Listing::AgentOwners, "cgsight_pod_info", r#"workload!="""#),
    (Listing::Owners("Pod", "pod"), "kube_pod_owner", CONTROLLER),
    (
        Listing::Owners("ReplicaSet", "replicaset"),
        "kube_replicaset_owner",
        CONTROLLER,
    ),
    (
        Listing::Owners("Job", "job_name"),
        "kube_job_owner",
        CONTROLLER,
    ),
];

pub struct Inventory {
    pub workloads: BTreeMap<Workload, Vec<Pod>>,
    /// Seconds between scrapes, for each source that has pods.
    pub scrape_intervals: BTreeMap<Source, i64>,
    pub remarks: Vec<String>,
}

#[derive(Default)]
struct Found {
    pods: BTreeMap<(String, String), BTreeSet<(Slice, Source)>>,
    owners: Owners,
    clusters: BTreeSet<String>,
    has_overwritten_labels: bool,
    is_partial: bool,
}

pub async fn discover(fetcher: &Fetcher<'_>, window: Window) -> anyhow::Result<Inventory> {
    let pieces_per_day = pieces_per_day(fetcher, window.end).await?;
    let mut jobs = Vec::new();
    for slice in window.slices() {
        for piece in slice.split((pieces_per_day * slice.length() + DAY - 1) / DAY) {
            jobs.extend(LISTINGS.map(|listing| (slice, piece, listing)));
        }
    }
    fetcher.begin("Finding pods", jobs.len());
    let run = async |(slice, piece, (listing, metric, matchers))| {
        (
            slice,
            listing,
            list(
                fetcher,
                listing,
                &fetcher.scope.select(metric, matchers),
                piece,
            )
            .await,
        )
    };
    let mut answers = stream::iter(jobs).map(run).buffered(fetcher.concurrency);
    let mut found = Found::default();
    while let Some((slice, listing, (series, is_complete))) = answers.next().await {
        found.is_partial |= !is_complete;
        series
            .iter()
            .for_each(|series| found.add(listing, slice, series, &fetcher.scope.cluster_label));
        found.ensure_one_cluster(&fetcher.scope.cluster_label)?;
        fetcher.progress.inc(1);
    }
    let mut scrape_intervals = BTreeMap::new();
    let newest: BTreeSet<_> = found
        .pods
        .values()
        .flatten()
        .map(|&(slice, source)| (source, slice))
        .collect();
    for (source, slice) in newest.into_iter().collect::<BTreeMap<_, _>>() {
        scrape_intervals.insert(
            source,
            scrape_interval(fetcher, &found, source, slice).await,
        );
    }
    let remarks = found
        .has_overwritten_labels
        .then(|| UNLABELLED.to_owned())
        .into_iter()
        .collect();
    Ok(Inventory {
        workloads: found.into_workloads(),
        scrape_intervals,
        remarks,
    })
}

/// As the first query of a run, this is also the one that tells whether the server can be used.
async fn pieces_per_day(fetcher: &Fetcher<'_>, at: i64) -> anyhow::Result<i64> {
    let count = |metric, matchers| {
        format!(
            "(count({}) or vector(0))",
            fetcher.scope.select(metric, matchers)
        )
    };
    let expression = format!(
        "{} + {}",
        count(AGENT_USAGE, NAMED),
        count(CADVISOR_USAGE, CADVISOR_CONTAINERS)
    );
    let answer = fetcher.client.query(&expression, When::At(at)).await;
    let answer = answer.with_context(|| format!("cannot query {}", fetcher.client.address()))?;
    let series = answer.series.first().and_then(Series::value).unwrap_or(0.0);
    Ok(((series / SERIES_PER_DAY).ceil() as i64).clamp(1, DAY / HOUR))
}

async fn list(
    fetcher: &Fetcher<'_>,
    listing: Listing,
    selector: &str,
    piece: Slice,
) -> (Vec<Series>, bool) {
    let labels = match listing {
        Listing::Pods(_) => format!("pod,exported_namespace,{}", fetcher.scope.cluster_label),
        Listing::AgentOwners => "pod,workload,workload_type".into(),
        Listing::Owners(_, name) => format!("{name},owner_kind,owner_name"),
    };
    let (mut all, mut is_complete) = (Vec::new(), true);
    let mut pending = vec![piece];
    while let Some(piece) = pending.pop() {
        let expression = format!(
            "count by (namespace,{labels}) (last_over_time({selector}[{}s]))",
            piece.length()
        );
        match fetcher.client.query(&expression, When::At(piece.to)).await {
            Err(Error::TooLarge(_)) if piece.length() > SHORTEST_PIECE => {
                pending.extend(piece.split(2))
            }
            result => {
                let (series, is_whole) = fetcher.accept(result);
                all.extend(series);
                is_complete &= is_whole;
            }
        }
    }
    (all, is_complete)
}

/// The time between the last two samples, which is their difference over their rate, for the slower
/// of a few counters.
async fn scrape_interval(
    fetcher: &Fetcher<'_>,
    found: &Found,
    source: Source,
    slice: Slice,
) -> i64 {
    let present = found
        .pods
        .iter()
        .filter(|(_, seen)| seen.contains(&(slice, source)));
    let present: Vec<&str> = present.map(|((_, name), _)| name.as_str()).collect();
    let spread = present
        .iter()
        .copied()
        .step_by(present.len().div_ceil(50).max(1));
    let metric = if source == Source::Agent {
        AGENT_USAGE
    } else {
        CADVISOR_USAGE
    };
    let selector = fetcher.scope.select(
        metric,
        &crate::client::prometheus::promql::one_of("pod", spread),
    );
    let range = format!("{selector}[{}s]", slice.length().max(HOUR));
    let expression = format!("quantile(0.9, idelta({range}) / irate({range}) > 0)");
    let answer = fetcher
        .client
        .query(&expression, When::At(slice.to))
        .await
        .unwrap_or_default();
    let seconds = answer.series.first().and_then(Series::value);
    seconds.map_or(USUAL_SCRAPE_INTERVAL, |seconds| {
        (seconds.round() as i64).clamp(1, HOUR)
    })
}

impl Found {
    fn add(&mut self, listing: Listing, slice: Slice, series: &Series, cluster_label: &str) {
        let namespace = series.label("namespace");
        let object =
            |kind: &str, name_label| Workload::new(namespace, kind, series.label(name_label));
        match listing {
            Listing::Pods(_) if series.label("pod").is_empty() => {}
            Listing::Pods(_) if !series.label("exported_namespace").is_empty() => {
                self.has_overwritten_labels = true;
            }
            Listing::Pods(source) => {
                let key = (namespace.to_owned(), series.label("pod").to_owned());
                self.pods.entry(key).or_default().insert((slice, source));
                self.clusters.extend(
                    Some(series.label(cluster_label).to_owned()).filter(|name| !name.is_empty()),
                );
            }
            Listing::AgentOwners => {
                let kind = Some(series.label("workload_type")).filter(|kind| !kind.is_empty());
                let owner = object(kind.unwrap_or(workload::UNKNOWN_KIND), "workload");
                self.owners
                    .by_agent
                    .entry(object("Pod", "pod"))
                    .or_insert(owner);
            }
            Listing::Owners(kind, name_label) => {
                let owner = match series.label("owner_kind") {
                    "" | "<none>" => object(kind, name_label),
                    owner_kind => object(owner_kind, "owner_name"),
                };
                self.owners
                    .by_state_metrics
                    .entry(object(kind, name_label))
                    .or_insert(owner);
            }
        }
    }

    /// Pooling two clusters' `web` would give advice that is right for neither.
    fn ensure_one_cluster(&self, label: &str) -> anyhow::Result<()> {
        let names = || {
            self.clusters
                .iter()
                .take(10)
                .map(|name| text::printable(name))
                .collect::<Vec<_>>()
        };
        ensure!(
            self.clusters.len() <= 1,
            "the label {label} shows several clusters ({}); choose one with --cluster",
            names().join(", ")
        );
        Ok(())
    }

    fn into_workloads(self) -> BTreeMap<Workload, Vec<Pod>> {
        let known = self
            .pods
            .keys()
            .filter_map(|(namespace, name)| self.owners.known(namespace, name));
        let by_name: HashMap<_, _> = known
            .map(|workload| {
                (
                    (workload.namespace.clone(), workload.name.clone()),
                    workload,
                )
            })
            .collect();
        let mut workloads = BTreeMap::<Workload, Vec<Pod>>::new();
        for ((namespace, name), seen) in self.pods {
            let known = self.owners.known(&namespace, &name);
            let is_guessed = known.is_none();
            // Pods from before the agent was installed join the workload that it names.
            let workload = known.unwrap_or_else(|| {
                let guess = workload::guess(&namespace, &name);
                by_name
                    .get(&(namespace.clone(), guess.name.clone()))
                    .cloned()
                    .unwrap_or(guess)
            });
            let pod = Pod {
                namespace,
                name,
                seen,
                is_guessed,
                is_partial: self.is_partial,
                ..Pod::default()
            };
            workloads.entry(workload).or_default().push(pod);
        }
        workloads
    }
}
