//! The totals, where the data came from, and what is missing from it.

use std::io::{self, Write};

use super::line;
use crate::model::text;
use crate::recommend::advice::{Advice, Status, percent};
use crate::recommend::context::allocation::Allocation;
use crate::recommend::series::Source;
use crate::recommend::{Report, counted};

const NOTHING_FOUND: &str = "No containers were found. Check --end, --namespace, --workload and --cluster, and \
    that Prometheus has cgsight_container_cpu_usage_seconds_total or container_cpu_usage_seconds_total.";

pub fn write_summary(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut lines = vec![overview(report)];
    if report.rows.is_empty() {
        lines.push(NOTHING_FOUND.into());
    } else {
        lines.extend(totals(report));
        lines.extend(sources(report));
    }
    lines.extend(report.remarks.iter().cloned());
    if !report.failures.is_empty() {
        lines.push(
            "PARTIAL: some data could not be read, and no cut is advised where it is missing."
                .into(),
        );
        lines.extend(report.failures.iter().map(|failure| format!("  {failure}")));
    }
    lines.iter().try_for_each(|text| line(out, text))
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
            "refused for too little history",
        ),
    ];
    let tallies = tallies
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {count} {what}"));
    format!(
        "{} in the {} to {end}{} ({}).",
        counted(report.rows.len(), "container", "containers"),
        text::seconds(report.window.length() as f64),
        tallies.collect::<String>(),
        counted(report.queries as usize, "query", "queries"),
    )
}

fn totals(report: &Report) -> Vec<String> {
    let cpu = |row: &Advice| (row.current().cpu_request, row.cpu.freed_cores);
    let memory = |row: &Advice| {
        (
            row.current().memory_request,
            row.memory.freed_bytes.map(|bytes| bytes as f64),
        )
    };
    let cores = |cores: f64| match (cores * 100.0).round() / 100.0 {
        1.0 => "1 core".into(),
        cores => format!("{cores} cores"),
    };
    let lines = [
        total("CPU", report, report.cpu, cpu, cores),
        total("Memory", report, report.memory, memory, text::bytes),
    ];
    lines.into_iter().flatten().collect()
}

/// `amounts` gives a container's request today, and what its replicas would free.
fn total(
    name: &str,
    report: &Report,
    allocation: Allocation,
    amounts: fn(&Advice) -> (Option<f64>, Option<f64>),
    show: fn(f64) -> String,
) -> Option<String> {
    let freed = report
        .rows
        .iter()
        .filter_map(|row| amounts(row).1)
        .reduce(|sum, freed| sum + freed)?;
    let listed = report
        .rows
        .iter()
        .filter_map(|row| Some(amounts(row).0? * row.replicas as f64));
    let before = listed
        .fold(0.0, |sum, request| sum + request)
        .max(allocation.requested.unwrap_or(0.0));
    let after = before - freed;
    let change = if freed < 0.0 {
        format!("{} more", show(-freed))
    } else {
        format!("{} freed", show(freed))
    };
    let rate = allocation
        .allocatable
        .filter(|&nodes| nodes > 0.0)
        .map(|nodes| {
            let whole = if allocation.is_capacity {
                "capacity"
            } else {
                "allocatable"
            };
            format!(
                "; allocation {} → {} of {} {whole}",
                percent(before / nodes),
                percent(after / nodes),
                show(nodes)
            )
        });
    Some(format!(
        "{name} requests: {} → {} ({change}){}.",
        show(before),
        show(after),
        rate.unwrap_or_default()
    ))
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
        .map(|(count, note)| format!("  {count} {note}"))
        .collect();
    lines.insert(0, "Sources:".into());
    if !report.saw_policies && from(Source::StateMetrics) == 0 {
        lines.push("  LimitRanges, quotas and HPAs were not checked: that takes kube-state-metrics or --read-cluster.".into());
    }
    lines
}
