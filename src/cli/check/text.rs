//! The report as text.

use std::collections::BTreeSet;
use std::io::{self, Write};

use clap::ValueEnum;

use crate::admission::check::{Details, Files, PodReport, Report, Verdict};
use crate::admission::objects::{Requirements, Side};
use crate::model::kubelet::ContainerKind;
use crate::model::text::{self, count, printable};

/// With `quiet`, only refusals, warnings and the summary.
pub fn write_text(out: &mut impl Write, report: &Report, quiet: bool) -> io::Result<()> {
    for policy in report.policies.iter().filter(|policy| !policy.admitted) {
        write_verdict(out, policy, "REFUSED, and left out of this check")?;
        writeln!(out)?;
    }
    for object in report.objects.iter().filter(|object| !object.admitted) {
        write_verdict(out, object, "REFUSED")?;
        writeln!(out)?;
    }
    for claim in report
        .claims
        .iter()
        .filter(|claim| !(quiet && claim.verdict.admitted))
    {
        let size = claim
            .storage
            .map(|size| format!(", {size}"))
            .unwrap_or_default();
        write_verdict(
            out,
            &claim.verdict,
            &format!("{}{size}", outcome(&claim.verdict)),
        )?;
        writeln!(out)?;
    }
    for pod in report
        .pods
        .iter()
        .filter(|pod| !(pod.verdict.admitted && (quiet || pod.running)))
    {
        write_pod(out, pod, quiet)?;
    }
    if !quiet {
        write_quotas(out, report)?;
    }
    for total in report.quotas.iter().filter_map(|quota| quota.total()) {
        write_line(out, &total)?;
        writeln!(out)?;
    }
    for warning in &report.warnings {
        let id = warning.id.to_possible_value().unwrap_or_default();
        let (location, kind, name) = (&warning.location, &warning.kind, &warning.name);
        write_line(
            out,
            &format!(
                "{location}: warning: {kind} {name}: {} [{}]",
                warning.message,
                id.get_name()
            ),
        )?;
    }
    if !report.warnings.is_empty() {
        writeln!(out)?;
    }
    writeln!(out, "{}", summary(report))
}

fn write_line(out: &mut impl Write, line: &str) -> io::Result<()> {
    writeln!(out, "{}", printable(line))
}

fn outcome(verdict: &Verdict) -> &'static str {
    if verdict.admitted {
        "admitted"
    } else {
        "REFUSED"
    }
}

fn write_verdict(out: &mut impl Write, verdict: &Verdict, outcome: &str) -> io::Result<()> {
    let Verdict {
        kind,
        namespace,
        name,
        location,
        ..
    } = verdict;
    write_line(
        out,
        &format!("{location}: {kind} {namespace}/{name}: {outcome}"),
    )?;
    verdict
        .message
        .iter()
        .try_for_each(|message| write_line(out, &format!("  {message}")))?;
    verdict
        .fix
        .iter()
        .try_for_each(|fix| write_line(out, &format!("  Fix: {}", fix.text)))
}

fn write_pod(out: &mut impl Write, pod: &PodReport, quiet: bool) -> io::Result<()> {
    if pod.running {
        write_verdict(
            out,
            &pod.verdict,
            "running, but REFUSED when it is next recreated",
        )?;
        return writeln!(out);
    }
    write_verdict(
        out,
        &pod.verdict,
        &format!("{}, {}", outcome(&pod.verdict), pod.qos),
    )?;
    if let Some(reason) = pod.replicas.idle_because {
        writeln!(out, "  Takes no quota, since {reason}")?;
    } else if let Some(room) = pod.replicas.room.filter(|_| pod.verdict.kind != "Pod") {
        let (fit, wanted) = (pod.replicas.fit, pod.replicas.wanted);
        let spare = if room > fit {
            format!(", which has room for {room}")
        } else {
            String::new()
        };
        writeln!(out, "  Replicas: {fit} of {wanted} fit the quota{spare}")?;
        if let Some(most) = pod.replicas.most {
            writeln!(out, "  Autoscaling: up to {most}")?;
        }
        if let Some(surge) = &pod.surge {
            writeln!(
                out,
                "  Rolling update: {} of a surge of {} fit",
                surge.fit, surge.wanted
            )?;
        }
    }
    if !quiet {
        let details = pod.recipe.details();
        write_resources(out, &details)?;
        write_cgroups(out, &details)?;
    }
    writeln!(out)
}

fn write_indented_table(
    out: &mut impl Write,
    header: &[&str],
    rows: &[Vec<String>],
) -> io::Result<()> {
    let mut table = Vec::new();
    text::write_table(&mut table, header, rows)?;
    writeln!(out)?;
    String::from_utf8_lossy(&table)
        .lines()
        .try_for_each(|line| writeln!(out, "  {line}"))
}

fn write_resources(out: &mut impl Write, pod: &Details) -> io::Result<()> {
    let mut rows = Vec::new();
    let mut add = |label: &str, block: &Requirements, origin: &dyn Fn(&str) -> Option<String>| {
        let names: BTreeSet<&str> = block.names().map(String::as_str).collect();
        for name in if names.is_empty() {
            BTreeSet::from(["-"])
        } else {
            names
        } {
            let cell = |side: Side| match (
                block[side].get(name),
                origin(&format!("{}.{name}", side.key())),
            ) {
                (Some(amount), Some(from)) => format!("{amount} (from {from})"),
                (Some(amount), None) => amount.to_string(),
                (None, _) => "-".into(),
            };
            rows.push(vec![
                label.into(),
                name.into(),
                cell(Side::Requests),
                cell(Side::Limits),
            ]);
        }
    };
    let origin = |container: Option<&str>, field: &str| {
        let found = pod
            .defaults
            .iter()
            .find(|d| d.container.as_deref() == container && d.field == field);
        found.map(|defaulted| defaulted.from.clone())
    };
    for container in &pod.containers {
        let label = match container.kind {
            ContainerKind::App => container.name.clone(),
            ContainerKind::Init => format!("{} (init)", container.name),
            ContainerKind::Sidecar => format!("{} (sidecar)", container.name),
        };
        if let Some(block) = pod.resources.get(&container.name) {
            add(&label, block, &|field| origin(Some(&container.name), field));
        }
    }
    pod.pod_resources
        .iter()
        .for_each(|block| add("(pod level)", block, &|field| origin(None, field)));
    if !pod.overhead.is_empty() {
        add(
            "(overhead)",
            &Requirements {
                requests: pod.overhead.clone(),
                ..Requirements::default()
            },
            &|_| None,
        );
    }
    if pod.containers.len() > 1 || !pod.overhead.is_empty() {
        add("(for quota)", &pod.totals, &|_| None);
    }
    write_indented_table(out, &["CONTAINER", "RESOURCE", "REQUEST", "LIMIT"], &rows)
}

fn write_cgroups(out: &mut impl Write, pod: &Details) -> io::Result<()> {
    let containers = pod
        .containers
        .iter()
        .filter_map(|c| Some((&*c.name, pod.cgroups.containers.get(&c.name)?)));
    let all: Vec<(&str, &Files)> = containers.chain([("(pod)", &pod.cgroups.pod)]).collect();
    let is_plain = |files: &Files| {
        files.memory_min == "0"
            && files.memory_low == "0"
            && files.memory_high.as_deref() == Some("max")
    };
    let header = [
        "CGROUP",
        "cpu.max",
        "cpu.weight linear/quadratic",
        "memory.max",
        "memory.min",
        "memory.low",
        "memory.high",
    ];
    let columns = if all.iter().all(|(_, files)| is_plain(files)) {
        4
    } else {
        header.len()
    };
    let rows: Vec<Vec<String>> = all
        .iter()
        .map(|(name, files)| cgroup_row(name, files))
        .collect();
    write_indented_table(out, &header[..columns], &rows)
}

fn cgroup_row(name: &str, files: &Files) -> Vec<String> {
    let mut cpu_max = files.cpu_max.clone();
    if files.cpu_max_systemd != cpu_max {
        cpu_max += &format!(" (systemd: {})", files.cpu_max_systemd);
    }
    let quadratic = files
        .cpu_weight_quadratic
        .map(|weight| format!("/{weight}"))
        .unwrap_or_default();
    vec![
        name.into(),
        cpu_max,
        format!("{}{quadratic}", files.cpu_weight_linear),
        files.memory_max.clone(),
        files.memory_min.clone(),
        files.memory_low.clone(),
        files
            .memory_high
            .clone()
            .unwrap_or_else(|| "needs --node-memory".into()),
    ]
}

fn write_quotas(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for quota in &report.quotas {
        let row = |(key, (hard, used)): (&String, (String, String))| vec![key.clone(), used, hard];
        let amounts = quota
            .hard
            .values()
            .zip(quota.used.values())
            .map(|(h, u)| (h.to_string(), u.to_string()));
        let rows: Vec<Vec<String>> = quota.hard.keys().zip(amounts).map(row).collect();
        write!(
            out,
            "ResourceQuota {}/{}, afterwards:",
            printable(&quota.namespace),
            printable(&quota.name)
        )?;
        write_indented_table(out, &["RESOURCE", "USED", "HARD"], &rows)?;
        writeln!(out)?;
    }
    Ok(())
}

fn summary(report: &Report) -> String {
    let running = report.pods.iter().filter(|pod| pod.running).count();
    let mut checked = vec![count(report.pods.len() - running, "workload")];
    for (number, noun) in [
        (report.claims.len(), "claim"),
        (running, "running pod"),
        (report.objects.len(), "other object"),
    ] {
        checked.extend((number > 0).then(|| count(number, noun)));
    }
    let refused = report
        .verdicts()
        .filter(|verdict| !verdict.admitted)
        .count();
    let mut found = vec![
        format!("{refused} refused"),
        count(report.warnings.len(), "warning"),
    ];
    found.extend((!report.errors.is_empty()).then(|| count(report.errors.len(), "input error")));
    let mut text = format!("Checked {}: {}.", checked.join(", "), found.join(", "));
    for namespace in &report.namespaces_without_policy {
        text += &format!(
            "\nNo LimitRange or ResourceQuota was found for namespace {}.",
            printable(namespace)
        );
    }
    if !report.passed_over.is_empty() {
        let kinds = report.passed_over.iter();
        let kinds = Vec::from_iter(kinds.map(|(kind, number)| format!("{number} {kind}")));
        let kinds = kinds.join(", ");
        text += &format!("\nPassed over, as making no pods: {}.", printable(&kinds));
    }
    for assumption in &report.assumptions {
        text += &format!("\nAssumed: {}.", printable(assumption));
    }
    text
}
