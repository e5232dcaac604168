//! What the store is like: whether it answers, how it takes rates, and which metrics it lacks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use futures_util::{StreamExt, stream};

use super::Fetcher;
use super::plan::{AGENT_USAGE, CADVISOR_USAGE, ROUNDS};
use crate::recommend::series::{Pod, Source};
use crate::recommend::window::{HOUR, Slice};
use crate::remote::prometheus::{Error, Series, When, promql};

const USUAL_SCRAPE_INTERVAL: i64 = 60;

/// A metric without which advice can come out too low.
#[derive(Clone, Copy, Debug)]
pub struct Safeguard {
    /// It matters to the containers whose use comes from here; with `None`, to all.
    pub source: Option<Source>,
    pub metric: &'static str,
    /// What goes unseen without it.
    pub shows: &'static str,
}

const AGENT: Option<Source> = Some(Source::Agent);
const CADVISOR: Option<Source> = Some(Source::Cadvisor);

#[rustfmt::skip]
const SAFEGUARDS: [(Option<Source>, &str, &str); 21] = [
    (None, "cgsight_container_memory_working_set_peak_bytes", "short peaks"),
    (AGENT, "cgsight_container_oom_incidents_total", "OOM kills"),
    (AGENT, "cgsight_container_memory_events_total", "memory.high"),
    (AGENT, "cgsight_container_memory_swap_bytes", "swap"),
    (AGENT, "cgsight_container_cpu_held_seconds_total", "throttling"),
    (AGENT, "cgsight_container_cpu_periods_total", "throttling"),
    (AGENT, "cgsight_container_start_time_seconds", "start-up"),
    (AGENT, "cgsight_container_cpu_throttled_periods_total", "throttling"),
    (AGENT, "cgsight_container_memory_working_set_bytes", "rising memory"),
    (AGENT, "cgsight_container_cpu_request_cores", "today's settings"),
    (AGENT, "cgsight_container_memory_request_bytes", "today's settings"),
    (AGENT, "cgsight_container_memory_max_bytes", "today's settings"),
    (CADVISOR, "kube_pod_container_resource_requests", "today's settings"),
    (CADVISOR, "kube_pod_container_resource_limits", "today's settings"),
    (CADVISOR, "kube_pod_container_status_restarts_total", "OOM kills"),
    (CADVISOR, "container_cpu_cfs_throttled_seconds_total", "throttling"),
    (CADVISOR, "container_cpu_cfs_throttled_periods_total", "throttling"),
    (CADVISOR, "container_memory_max_usage_bytes", "short peaks"),
    (CADVISOR, "container_memory_swap", "swap"),
    (CADVISOR, "kube_pod_container_status_terminated_reason", "OOM kills"),
    (CADVISOR, "kube_pod_container_status_last_terminated_reason", "OOM kills"),
];

impl Safeguard {
    pub fn all() -> impl Iterator<Item = Self> {
        SAFEGUARDS.into_iter().map(|(source, metric, shows)| Self {
            source,
            metric,
            shows,
        })
    }
}

#[derive(Default)]
pub struct Store {
    /// Seconds between scrapes, for each source of use.
    pub scrape_intervals: BTreeMap<Source, i64>,
    /// Its `rate` starts from the last sample before the range, as VictoriaMetrics' does.
    pub looks_behind: bool,
    pub missing: Vec<Safeguard>,
    /// The metrics of runtimes that no program here exports.
    pub unexported: BTreeSet<&'static str>,
}

/// The number of containers at the end. As the first query of a run, this also tells whether the
/// server can be used.
pub async fn count_containers(fetcher: &Fetcher<'_>, at: i64) -> anyhow::Result<f64> {
    let selectors = [AGENT_USAGE, CADVISOR_USAGE]
        .into_iter()
        .flat_map(|metric| fetcher.scope.selectors(metric, r#"container!="""#));
    let counts = selectors.map(|selector| format!("(count({selector}) or vector(0))"));
    let expression = Vec::from_iter(counts).join(" + ");
    match fetcher.client.query(&expression, When::At(at)).await {
        Err(Error::TooLarge(cause)) if cause.starts_with("HTTP") => Ok(0.0),
        answer => {
            let failed = || format!("cannot query {}", fetcher.client.address());
            let series = answer.with_context(failed)?.series;
            Ok(series.first().and_then(Series::value).unwrap_or(0.0))
        }
    }
}

impl Store {
    pub async fn examine(fetcher: &Fetcher<'_>, pods: &[&Pod], end: i64) -> Self {
        let mut store = Self::default();
        for source in [Source::Agent, Source::Cadvisor] {
            let seen = pods.iter().flat_map(|pod| &pod.seen);
            if let Some(&(slice, _)) = seen.filter(|(_, its)| *its == source).max() {
                let interval = scrape_interval(fetcher, pods, source, slice).await;
                store.scrape_intervals.insert(source, interval);
            }
        }
        if pods.is_empty() {
            return store;
        }
        // This range holds one sample, so only a store that looks behind it finds a change.
        let (probe, at) = ("delta(vector(time())[10s:10s]) > 0", end / 10 * 10 - 5);
        let answer = fetcher.client.query(probe, When::At(at)).await;
        store.looks_behind = answer.is_ok_and(|answer| !answer.series.is_empty());
        let check = async |it: Safeguard| is_missing(fetcher, it.metric, end).await.then_some(it);
        let checks = stream::iter(Safeguard::all()).map(check);
        let missing: Vec<_> = checks.buffered(fetcher.concurrency).collect().await;
        store.missing = missing.into_iter().flatten().collect();
        store.unexported = unexported(fetcher, end).await;
        store
    }
}

async fn unexported(fetcher: &Fetcher<'_>, at: i64) -> BTreeSet<&'static str> {
    let reads = ROUNDS
        .into_iter()
        .flatten()
        .filter(|read| read.source == Source::Application);
    let mut metrics = BTreeSet::from_iter(reads.map(|read| read.metric));
    let count = |metric: &&str| {
        let selector = promql::selector(metric, &[&fetcher.scope.cluster_matcher()]);
        format!(
            r#"label_replace(count(last_over_time({selector}[1h])),"metric","{metric}","metric","")"#
        )
    };
    let expression = Vec::from_iter(metrics.iter().map(count)).join(" or ");
    let Ok(answer) = fetcher.client.query(&expression, When::At(at)).await else {
        return BTreeSet::new();
    };
    metrics.retain(|&metric| answer.series.iter().all(|it| it.label("metric") != metric));
    metrics
}

async fn is_missing(fetcher: &Fetcher<'_>, metric: &str, at: i64) -> bool {
    let selector = promql::selector(metric, &[&fetcher.scope.cluster_matcher()]);
    let expression = format!("count(last_over_time({selector}[1h]))");
    let answer = fetcher.client.query(&expression, When::At(at)).await;
    answer.is_ok_and(|answer| answer.series.is_empty())
}

/// The time between the last two samples, which is their difference over their rate, for the slower
/// of a few counters.
async fn scrape_interval(
    fetcher: &Fetcher<'_>,
    pods: &[&Pod],
    source: Source,
    slice: Slice,
) -> i64 {
    let mut present = pods.to_vec();
    present.retain(|pod| pod.seen.contains(&(slice, source)));
    let naming = present.first().map(|pod| pod.naming(source));
    let metric = match source {
        Source::Agent => AGENT_USAGE,
        _ => CADVISOR_USAGE,
    };
    // A store that refuses many series is asked for fewer.
    for most in [50, 5, 1] {
        let spread = present.iter().step_by(present.len().div_ceil(most).max(1));
        let label = naming.unwrap_or_default().pod_label();
        let names = promql::one_of(label, spread.map(|pod| pod.name.as_str()));
        let selector = promql::selector(metric, &[&names, &fetcher.scope.cluster_matcher()]);
        let range = selector + &promql::range(slice.length().max(HOUR));
        let expression = format!("quantile(0.9, idelta({range}) / irate({range}) > 0)");
        match fetcher.client.query(&expression, When::At(slice.to)).await {
            Err(Error::TooLarge(_)) => {}
            answer => {
                let seconds = answer.ok().and_then(|all| all.series.first()?.value());
                let whole = |seconds: f64| (seconds.round() as i64).clamp(1, HOUR);
                return seconds.map_or(USUAL_SCRAPE_INTERVAL, whole);
            }
        }
    }
    USUAL_SCRAPE_INTERVAL
}
