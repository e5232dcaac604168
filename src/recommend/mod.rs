//! Right-sizing: from the history in Prometheus to requests and limits.
//!
//! `fetch` reads series, `history` joins a workload's pods, `advice` sizes each container with the
//! formulas in `analysis::sizing`, `context` fits that to the cluster's policies and decides what is
//! patched, `fleet` adds it up, and `output` writes it down.

mod advice;
mod chart;
mod context;
mod fetch;
mod fleet;
mod history;
mod labels;
pub mod output;
mod placement;
mod series;
mod settings;
#[cfg(test)]
mod tests;
mod window;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;

pub use advice::{Rules, Status};
pub use context::exclusion::Inclusion;
pub use context::labels::{Requirement, parse_key};
pub use fetch::Scope;
pub use fleet::Prices;
pub use window::Window;

use crate::analysis::advice::Program;
use crate::model::runtime::Runtime;
use crate::remote::prometheus::Client;
use advice::{Advice, Subject, WarningKind};
use chart::Chart;
use context::allocation::{self, Allocation};
use context::{Context, exclusion};
use fetch::pods::{Group, Reader};
use fetch::store::{Safeguard, Store};
use fetch::{Fetcher, discovery};
use history::History;
use series::{Pod, Source};
use settings::Resource;
use workload::Workload;

pub struct Request {
    pub window: Window,
    pub scope: Scope,
    /// Names to keep; none keeps all.
    pub workloads: Vec<String>,
    pub selector: Vec<Requirement>,
    pub rules: Rules,
    pub included: Vec<Inclusion>,
    pub startup_seconds: i64,
    pub concurrency: usize,
    pub group_by: Option<String>,
    pub prices: Option<Prices>,
    pub wants_charts: bool,
}

pub struct Report {
    pub window: Window,
    pub scope: Scope,
    /// It is about a part of the cluster.
    pub is_narrowed: bool,
    /// Most freed first.
    pub rows: Vec<Advice>,
    cpu: Allocation,
    memory: Allocation,
    nodes: Option<u64>,
    group_by: Option<String>,
    prices: Option<Prices>,
    /// Why data is missing. With any, the report is partial.
    pub failures: Vec<String>,
    /// LimitRanges, quotas and autoscalers could be looked up.
    saw_policies: bool,
    queries: u64,
}

impl Report {
    fn allocation(&self, resource: Resource) -> Allocation {
        resource.pick(self.cpu, self.memory)
    }
}

pub async fn run(
    client: &Client,
    cluster: Option<&kube::Client>,
    request: &Request,
) -> anyhow::Result<Report> {
    let Request { scope, .. } = request;
    let fetcher = Fetcher::new(client, scope, request.concurrency);
    let selected = request.selector.iter().map(|term| &term.key[..]);
    let keys = Vec::from_iter(selected.chain(request.group_by.as_deref()));
    let from_api = match cluster {
        Some(cluster) => Some(context::from_api::read(cluster, &scope.namespaces, &keys).await?),
        None => None,
    };
    let workloads = discovery::discover(&fetcher, request.window).await?;
    let end = request.window.end;
    let store = Store::examine(&fetcher, &Vec::from_iter(workloads.values().flatten()), end).await;
    // Scrapes jitter, so one a little slower than a step still counts as one for each step.
    let slowest_scrape = store.scrape_intervals.values().max().unwrap_or(&0);
    let window = request
        .window
        .with_step_of_at_least(slowest_scrape * 9 / 10);
    let mut context = match from_api {
        Some(context) => context,
        None => context::from_metrics::read(&fetcher, end).await,
    };
    context.largest_node = allocation::largest_node(&fetcher, end).await;
    context.labels.read(&fetcher, &keys, end).await;
    for key in keys {
        ensure!(
            context.labels.has_any(key) || workloads.is_empty(),
            "no workload, pod or namespace is known to have the label {key}; pass --read-cluster, \
             or add it to the --metric-labels-allowlist of kube-state-metrics"
        );
    }
    // Any workload may lack a pod, or an autoscaler, that a failed listing would have shown.
    let groups = groups(workloads, &context, request, fetcher.has_failed());
    let pods = groups.iter().map(|group| group.pods.len()).sum();
    fetcher.progress.begin("Reading history", pods);
    let reader = Reader {
        fetcher: &fetcher,
        window,
        store: &store,
        startup_seconds: request.startup_seconds,
    };
    let mut rows = Vec::new();
    for mut batch in fetch::pods::batches(groups) {
        reader.read(&mut batch).await;
        for group in batch {
            rows.extend(advise(
                &group,
                &mut context,
                &store.missing,
                window,
                request,
            ));
            fetcher.progress.advance(group.pods.len());
        }
    }
    rows.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
    Ok(Report {
        window,
        scope: scope.clone(),
        is_narrowed: !(scope.namespaces.is_empty()
            && scope.excluded_namespaces.is_empty()
            && request.workloads.is_empty()
            && request.selector.is_empty()),
        rows,
        cpu: allocation::read(&fetcher, end, Resource::Cpu).await,
        memory: allocation::read(&fetcher, end, Resource::Memory).await,
        nodes: allocation::count_nodes(&fetcher, end).await,
        group_by: request.group_by.clone(),
        prices: request.prices,
        failures: fetcher.failures(),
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
    is_partial: bool,
) -> Vec<Group> {
    let group = |(workload, mut pods): (Workload, Vec<Pod>)| {
        pods.iter_mut().for_each(|pod| pod.is_partial = is_partial);
        let actual = context.identify(&workload);
        let actual = actual.filter(|_| workload.kind == workload::UNKNOWN_KIND);
        let rules = &request.rules;
        Group {
            wants_cpu_limit: rules.wants_cpu_limit
                || rules.keeps_qos
                || context.forces_cpu_limit(&workload.namespace),
            workload: actual.cloned().unwrap_or(workload),
            pods,
        }
    };
    let is_chosen = |Group { workload, pods, .. }: &Group| {
        let is_met = |it: &Requirement| it.is_met_by(context.labels.value(workload, pods, &it.key));
        (request.workloads.is_empty() || request.workloads.contains(&workload.name))
            && request.selector.iter().all(is_met)
    };
    workloads.into_iter().map(group).filter(is_chosen).collect()
}

/// The final advice for each container of one workload.
fn advise(
    group: &Group,
    context: &mut Context,
    missing: &[Safeguard],
    window: Window,
    request: &Request,
) -> Vec<Advice> {
    let Group { workload, pods, .. } = group;
    let (mut rows, runtimes): (Vec<_>, Vec<_>) =
        size(group, context, window, request).into_iter().unzip();
    let key = request.group_by.as_deref();
    let label = key.and_then(|key| context.labels.value(workload, pods, key));
    for row in &mut rows {
        row.group = label.map(str::to_owned);
        warn_of_missing(row, missing);
        // The cluster stands on these, and what they need follows its size and its bad days.
        if exclusion::is_system(&workload.namespace) {
            row.keep_limits();
        }
    }
    let mut included = request.included.clone();
    if request.scope.namespaces.contains(&workload.namespace) {
        included.push(Inclusion::System);
    }
    context.fit(workload, &mut rows, &request.rules);
    for (row, runtime) in rows.iter_mut().zip(&runtimes) {
        row.settle_heap(Program {
            runtime: runtime.as_ref(),
            declaration: context.declaration(workload, &row.container),
            given: row.current().given(),
        });
    }
    context.exclude(workload, &mut rows, &request.rules, &included);
    rows.iter_mut().for_each(Advice::conclude);
    context.admit(workload, &mut rows);
    rows
}

/// The advice that each container's own history gives, and its runtime.
fn size(
    group: &Group,
    context: &Context,
    window: Window,
    request: &Request,
) -> Vec<(Advice, Option<Runtime>)> {
    let Group { workload, pods, .. } = group;
    let startup = request.startup_seconds * i64::from(!workload.is_batch());
    let names: BTreeSet<&String> = pods.iter().flat_map(|pod| pod.containers.keys()).collect();
    let history = |name| (name, History::of(name, pods, window, startup));
    let mut histories: Vec<(&str, _)> = names.into_iter().map(|it| history(&it[..])).collect();
    let is_regular = |(_, it): &&(_, History)| it.is_in_newest_pods && !it.is_init;
    let containers_in_pod = histories.iter().filter(is_regular).count().max(1);
    let mut placements = Vec::new();
    for (container, history) in &mut histories {
        placements.push(placement::locate(
            workload, container, history, context, window,
        ));
    }
    let present = histories.iter().filter(|(_, it)| it.is_in_newest_pods);
    let is_guaranteed = present
        .into_iter()
        .all(|(_, it)| it.current.is_guaranteed());
    let is_forced = context.forces_cpu_limit(&workload.namespace);
    let rules = Rules {
        wants_cpu_limit: request.rules.wants_cpu_limit
            || is_forced
            || (request.rules.keeps_qos && is_guaranteed),
        ..request.rules
    };
    let mut rows = Vec::new();
    for ((container, history), placement) in histories.iter().zip(placements) {
        let declaration = context.declaration(workload, container);
        let subject = Subject {
            runtime: advice::runtime_of(declaration, history, &rules),
            declaration,
            workload,
            container,
            is_guessed: pods.iter().all(|pod| pod.is_guessed)
                && context.template(workload).is_none(),
            placement,
            containers_in_pod,
        };
        let mut row = advice::advise(&subject, history, &rules);
        if is_forced && row.cpu.limit_cores.is_some() {
            let reason = "It has a limit because the namespace's LimitRange or quota forces one.";
            row.cpu.reasons.push(reason.into());
        }
        row.chart = request.wants_charts.then(|| Chart::of(history, window));
        rows.push((row, subject.runtime));
    }
    rows
}

fn warn_of_missing(row: &mut Advice, missing: &[Safeguard]) {
    let uses = |source| row.sources.contains(&source);
    let source = Some(Source::Agent).filter(|&it| uses(it));
    let source = source.unwrap_or(Source::Cadvisor);
    let mut unseen = BTreeMap::<&str, Vec<&str>>::new();
    for it in missing
        .iter()
        .filter(|it| it.source.is_none_or(|its| its == source))
    {
        unseen.entry(it.shows).or_default().push(it.metric);
    }
    let clause = |(shows, metrics): (&str, Vec<&str>)| format!("{shows} ({})", metrics.join(", "));
    let unseen = Vec::from_iter(unseen.into_iter().map(clause)).join("; ");
    if !unseen.is_empty() && row.status != Status::Refused {
        let message = format!("The advice may be low, as the store has no series for {unseen}.");
        row.warnings.push(WarningKind::MissingMetric.says(message));
    }
}

fn worth(row: &Advice) -> f64 {
    if row.status == Status::Refused {
        return f64::NEG_INFINITY;
    }
    let bytes = row.memory.freed_bytes.unwrap_or(0) as f64;
    fleet::worth(row.cpu.freed_cores.unwrap_or(0.0), bytes)
}
