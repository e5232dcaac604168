//! The totals, where the data came from, and what is missing from it.

use std::collections::BTreeSet;

use crate::model::runtime::ANNOTATION;
use crate::model::text::{self, counted, percent};
use crate::recommend::Report;
use crate::recommend::advice::{Advice, Status, WarningKind};
use crate::recommend::fleet::Fleet;
use crate::recommend::series::Source;
use crate::recommend::settings::Resource;

const NOTHING_FOUND: &str = "No containers were found. Check --end, --namespace, --workload, \
    --selector and --cluster, and that Prometheus has cgsight_container_cpu_usage_seconds_total or \
    container_cpu_usage_seconds_total with the labels namespace, pod and container.";
const PARTIAL: &str =
    "PARTIAL: some data could not be read, and no cut is advised where it is missing.";

/// Sentences, each for a line of its own.
pub fn summary_lines(report: &Report) -> Vec<String> {
    let mut lines = vec![overview(report)];
    if report.rows.is_empty() {
        lines.push(NOTHING_FOUND.into());
    } else {
        let fleet = Fleet::of(report);
        lines.extend(
            Resource::BOTH
                .into_iter()
                .filter_map(|it| total(report, &fleet, it)),
        );
        lines.extend(worth(&fleet));
        lines.extend(unknown_runtimes(report));
        lines.extend(sources(report));
    }
    if !report.failures.is_empty() {
        lines.push(PARTIAL.into());
        lines.extend(report.failures.iter().cloned());
    }
    lines
}

fn count(report: &Report, test: impl Fn(&Advice) -> bool) -> usize {
    report.rows.iter().filter(|row| test(row)).count()
}

fn overview(report: &Report) -> String {
    let end = jiff::Timestamp::from_second(report.window.end).unwrap_or_default();
    let tallies = [
        (
            count(report, |row| row.cpu.capped || row.memory.capped),
            "capped",
        ),
        (
            count(report, |row| row.status == Status::ShortHistory),
            "with under a week of history",
        ),
        (
            count(report, |row| row.status == Status::Refused),
            "refused",
        ),
    ];
    let tallies = tallies
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {count} {what}"));
    format!(
        "{}{} in the {} to {end}{} ({}).",
        counted(report.rows.len(), "container", "containers"),
        scope(report),
        text::seconds(report.window.length() as f64),
        tallies.collect::<String>(),
        counted(report.queries as usize, "query", "queries"),
    )
}

/// ` of shop in the cluster eu`, or as much of that as was asked for.
fn scope(report: &Report) -> String {
    let scope = &report.scope;
    let namespaces = match &scope.namespaces[..] {
        [] => String::new(),
        names => format!(" of {}", names.join(", ")),
    };
    let cluster = scope.cluster.as_ref().filter(|name| !name.is_empty());
    namespaces + &cluster.map_or(String::new(), |name| format!(" in the cluster {name}"))
}

fn total(report: &Report, fleet: &Fleet, resource: Resource) -> Option<String> {
    let (name, amounts) = (
        resource.pick("CPU", "Memory"),
        fleet.total.amounts(resource),
    );
    let show = |amount: f64| match (resource, (amount * 100.0).round() / 100.0) {
        (Resource::Memory, _) => text::bytes(amount),
        (Resource::Cpu, 1.0) => "1 core".into(),
        (Resource::Cpu, cores) => format!("{cores} cores"),
    };
    let is_known =
        |row: &Advice| row.requests_are_known || row.current().of(resource).request.is_some();
    report.rows.iter().any(is_known).then_some(())?;
    let cluster = report.allocation(resource);
    let whole = cluster.requested.filter(|_| !report.is_narrowed);
    let before = amounts.requested.max(whole.unwrap_or(0.0));
    let after = before - amounts.freed;
    let change = match amounts.freed {
        ..0.0 => format!("{} more", show(-amounts.freed)),
        freed => format!("{} freed", show(freed)),
    };
    let part = if report.is_narrowed {
        " of these containers"
    } else {
        ""
    };
    let (from, to) = (show(before), show(after));
    let mut line = format!("{name} requests{part}: {from} → {to} with the patches ({change})");
    if let Some(nodes) = cluster
        .allocatable
        .filter(|&it| it > 0.0 && !report.is_narrowed)
    {
        let kind = if cluster.is_capacity {
            "capacity"
        } else {
            "allocatable"
        };
        let [from, to] = [before, after].map(|amount| percent(amount / nodes));
        line += &format!("; allocation {from} → {to} of {} {kind}", show(nodes));
    }
    if amounts.freed_by_hand > 0.0 {
        let more = show(amounts.freed_by_hand);
        line += &format!(". The advice that they leave out would free {more} more");
    }
    Some(line + ".")
}

fn worth(fleet: &Fleet) -> Vec<String> {
    let nodes = fleet.nodes.map(|nodes| {
        let outcome = match nodes.filled.saturating_sub(nodes.filled_after) {
            0 => "none could go".into(),
            spare => format!("up to {spare} could go"),
        };
        format!(
            "Nodes: the cluster's requests fill {} of its {} today and {} after the patches, \
             so {outcome} on their account.",
            nodes.filled, nodes.count, nodes.filled_after
        )
    });
    let money = fleet.total.monthly_cost.map(|cost| {
        format!(
            "A month of these requests costs {:.0}, of which {:.0} is used. \
             The patches save {:.0}, once the nodes are gone.",
            cost.requested, cost.used, cost.freed
        )
    });
    nodes.into_iter().chain(money).collect()
}

fn unknown_runtimes(report: &Report) -> Option<String> {
    let unknown = count(report, |row| {
        row.runtime.is_none() && row.status != Status::Refused
    });
    // Only --cpu-limit gives one of them a new limit.
    let has_new_cpu_limit = report.rows.iter().any(|row| {
        row.runtime.is_none()
            && row.cpu.limit_cores.is_some()
            && row.cpu.current_limit_cores.is_none()
    });
    let limits = if has_new_cpu_limit {
        "Memory limits"
    } else {
        "Limits"
    };
    (unknown > 0).then(|| {
        format!(
            "{limits} are not lowered, added or removed for {} of unknown runtime. To make it known, \
             scrape the program's own metrics, or give its pods the annotation {ANNOTATION} (jvm, \
             go, node, dotnet, postgresql, redis, forking or native). --read-cluster reads that, \
             and its image and variables too.",
            counted(unknown, "container", "containers")
        )
    })
}

fn sources(report: &Report) -> Vec<String> {
    let from = |source| count(report, |row| row.sources.contains(&source));
    let notes = [
        (
            from(Source::Agent),
            "from cgsight: peaks at 100 ms, time held by any quota, every OOM kill.",
        ),
        (
            from(Source::Cadvisor),
            "from cAdvisor, in whole or part. It cannot see short peaks or memory.high, and misses most OOM \
             kills and some throttling, so memory advice may be low.",
        ),
        (
            from(Source::StateMetrics),
            "with settings or status from kube-state-metrics.",
        ),
        (
            count(report, |row| row.workload_guessed),
            "with the workload guessed from the pods' names.",
        ),
        (
            count(report, |row| !row.requests_are_known),
            "with today's requests unknown, or estimated from CPU shares. Add kube-state-metrics or --read-cluster.",
        ),
    ];
    let notes = notes.into_iter().filter(|(count, _)| *count > 0);
    let mut lines: Vec<_> = notes
        .map(|(count, note)| format!("{count} {note}"))
        .collect();
    if let Some(first) = lines.first_mut() {
        first.insert_str(0, "Sources: ");
    }
    if !report.saw_policies && from(Source::StateMetrics) == 0 {
        lines.push("LimitRanges, quotas and HPAs were not checked: that takes kube-state-metrics or --read-cluster.".into());
    }
    let warnings = report.rows.iter().flat_map(|row| &row.warnings);
    let missing = warnings.filter(|warning| warning.kind == WarningKind::MissingMetric);
    lines.extend(BTreeSet::from_iter(missing.map(|it| it.message.clone())));
    lines
}
