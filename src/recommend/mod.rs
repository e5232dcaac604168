//! Right-sizing: from the history in Prometheus to requests and limits.
//!
//! `fetch` reads series, `history` joins a workload's pods, `advice` sizes each container with the
//! formulas in `analysis::sizing`, `context` says what else that would change, and `output` writes it down.

mod advice;
mod context;
mod fetch;
mod history;
pub mod output;
mod series;
mod window;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::sizing;
pub use advice::{Rules, Status};
pub use fetch::Scope;
pub use window::Window;

use crate::admission::objects::Requirements;
use crate::client::prometheus::Client;
use advice::{Advice, Placement, Subject};
use context::Context;
use context::allocation::{self, Allocation};
use fetch::pods::{Group, Reader};
use fetch::{Fetcher, discovery};
use history::{History, Settings};
use series::{Pod, Source};
use workload::Workload;

/// For ranking, a core is worth this much memory: the ratio of a general-purpose node.
const BYTES_PER_CORE: f64 = 4.0 * 1024.0 * sizing::MIB;

pub struct Request {
    pub window: Window,
    pub scope: Scope,
    /// Names to keep; none keeps all.
    pub workloads: Vec<String>,
    pub rules: Rules,
    pub startup_seconds: i64,
    pub concurrency: usize,
}

pub struct Report {
    pub window: Window,
    /// Most freed first.
    pub rows: Vec<Advice>,
    pub cpu: Allocation,
    pub memory: Allocation,
    /// Why data is missing. With any, the report is partial.
    pub failures: Vec<String>,
    pub remarks: Vec<String>,
    /// LimitRanges, quotas and autoscalers could be looked up.
    pub saw_policies: bool,
    pub queries: u64,
}

pub async fn run(
    client: &Client,
    cluster: Option<&kube::Client>,
    request: &Request,
) -> anyhow::Result<Report> {
    let fetcher = Fetcher::new(client, &request.scope, request.concurrency);
    let from_api = match cluster {
        Some(cluster) => Some(context::from_api::read(cluster, &request.scope.namespaces).await?),
        None => None,
    };
    let inventory = discovery::discover(&fetcher, request.window).await?;
    let slowest_scrape = inventory
        .scrape_intervals
        .values()
        .copied()
        .max()
        .unwrap_or(0);
    // Scrapes jitter, so one a little slower than a step still counts as one for each step.
    let window = request
        .window
        .with_step_of_at_least(slowest_scrape * 9 / 10);
    let mut context = match from_api {
        Some(context) => context,
        None => context::from_metrics::read(&fetcher, window.end).await,
    };
    let groups = groups(inventory.workloads, &context, request);
    fetcher.begin(
        "Reading history",
        groups.iter().map(|group| group.pods.len()).sum(),
    );
    let (scrape_intervals, startup_seconds) =
        (&inventory.scrape_intervals, request.startup_seconds);
    let reader = Reader {
        fetcher: &fetcher,
        window,
        scrape_intervals,
        startup_seconds,
    };
    let mut rows = Vec::new();
    for mut batch in fetch::pods::batches(groups) {
        reader.read(&mut batch).await;
        for group in batch {
            let mut advice = advise(&group, &context, window, request);
            context.warn(&group.workload, &mut advice);
            rows.extend(advice);
            fetcher.progress.inc(group.pods.len() as u64);
        }
    }
    rows.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
    Ok(Report {
        window,
        rows,
        cpu: allocation::read(&fetcher, window.end, "cpu", "cores").await,
        memory: allocation::read(&fetcher, window.end, "memory", "bytes").await,
        failures: fetcher.failures(),
        remarks: inventory.remarks,
        saw_policies: cluster.is_some()
            || !context.policies.is_empty()
            || !context.autoscalers.is_empty(),
        queries: client.requests_sent(),
    })
}

fn groups(
    workloads: BTreeMap<Workload, Vec<Pod>>,
    context: &Context,
    request: &Request,
) -> Vec<Group> {
    let is_chosen = |workload: &Workload| {
        request.workloads.is_empty() || request.workloads.contains(&workload.name)
    };
    let group = |(workload, pods): (Workload, Vec<Pod>)| {
        let actual = context
            .identify(&workload)
            .filter(|_| workload.kind == workload::UNKNOWN_KIND)
            .cloned();
        let wants_cpu_limit =
            request.rules.wants_cpu_limit || context.forces_cpu_limit(&workload.namespace);
        Group {
            workload: actual.unwrap_or(workload),
            pods,
            wants_cpu_limit,
        }
    };
    workloads
        .into_iter()
        .filter(|(workload, _)| is_chosen(workload))
        .map(group)
        .collect()
}

fn advise(group: &Group, context: &Context, window: Window, request: &Request) -> Vec<Advice> {
    let Group {
        workload,
        pods,
        wants_cpu_limit,
    } = group;
    let rules = Rules {
        wants_cpu_limit: *wants_cpu_limit,
        ..request.rules
    };
    let startup = if workload.is_batch() {
        0
    } else {
        request.startup_seconds
    };
    let names: BTreeSet<&String> = pods.iter().flat_map(|pod| pod.containers.keys()).collect();
    let mut histories: Vec<_> = names
        .into_iter()
        .map(|name| (name, History::of(name, pods, window, startup)))
        .collect();
    let containers_in_pod = histories
        .iter()
        .filter(|(_, history)| history.is_in_newest_pods && !history.is_init)
        .count();
    let mut rows = Vec::new();
    for (container, history) in &mut histories {
        let subject = Subject {
            workload,
            container,
            is_guessed: pods.iter().all(|pod| pod.is_guessed)
                && context.template(workload).is_none(),
            placement: locate(workload, container, history, context, window),
            containers_in_pod: containers_in_pod.max(1),
        };
        let mut row = advice::advise(&subject, history, &rules);
        if rules.wants_cpu_limit && !request.rules.wants_cpu_limit && row.cpu.limit_cores.is_some()
        {
            row.cpu.reasons.push(
                "It has a limit because the namespace's LimitRange or quota forces one.".into(),
            );
        }
        rows.push(row);
    }
    rows
}

/// Finds the container in its template. One that the API server gave also has the last word on
/// today's settings.
fn locate(
    workload: &Workload,
    name: &str,
    history: &mut History,
    context: &Context,
    window: Window,
) -> Placement {
    if let Some(template) = context.template(workload) {
        let lists = [
            (Placement::Regular, &template.containers),
            (Placement::Init, &template.init_containers),
        ];
        for (placement, containers) in lists {
            if let Some(container) = containers.iter().find(|container| container.name == name) {
                history.current = stated_over(&container.resources, history.current);
                history.requests_are_known = true;
                return placement;
            }
        }
        return Placement::Absent;
    }
    let is_deleted = context.templates.is_some() && workload::controller(&workload.kind).is_some();
    let is_long_gone = !workload.is_batch()
        && history
            .last_seen
            .is_some_and(|at| at < window.end - window::DAY);
    if is_deleted || is_long_gone || !history.is_in_newest_pods {
        Placement::Absent
    } else if history.is_init {
        Placement::Init
    } else if history.sources.contains(&Source::StateMetrics) {
        Placement::Regular
    } else {
        Placement::PresumedRegular
    }
}

/// What a template leaves out may have been filled in on admission, and the series show that.
fn stated_over(stated: &Requirements, observed: Settings) -> Settings {
    let limit = |name| stated.limits.get(name).map(|amount| amount.as_f64());
    let request = |name| {
        stated
            .requests
            .get(name)
            .map(|amount| amount.as_f64())
            .or(limit(name))
    };
    Settings {
        cpu_request: request("cpu").or(observed.cpu_request),
        cpu_limit: limit("cpu").or(observed.cpu_limit),
        memory_request: request("memory").or(observed.memory_request),
        memory_limit: limit("memory").or(observed.memory_limit),
    }
}

fn worth(row: &Advice) -> f64 {
    if row.status == Status::Refused {
        return f64::NEG_INFINITY;
    }
    row.cpu.freed_cores.unwrap_or(0.0) + row.memory.freed_bytes.unwrap_or(0) as f64 / BYTES_PER_CORE
}

/// `1 pod`, `2 pods`.
fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
