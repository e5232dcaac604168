//! One wide line for each container, with the figures of other tools.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::{cpu_cell, full_name, line, memory_cell, word, workload_name};
use crate::model::text;
use crate::recommend::Report;
use crate::recommend::advice::{Advice, Status, WarningKind};

const HEADER: [&str; 13] = [
    "NAMESPACE",
    "WORKLOAD",
    "CONTAINER",
    "PODS",
    "CPU",
    "VPA",
    "KRR",
    "CPU LIMIT",
    "MEMORY",
    "VPA",
    "KRR",
    "FREES",
    "NOTES",
];

pub fn write_wide_table(out: &mut impl Write, report: &Report) -> io::Result<()> {
    if report.rows.is_empty() {
        return Ok(());
    }
    text::write_table(
        out,
        &HEADER,
        &report.rows.iter().map(cells).collect::<Vec<_>>(),
    )?;
    writeln!(out)?;
    // A workload's containers share their warnings.
    let mut warnings = BTreeSet::new();
    for row in &report.rows {
        let about = |message| format!("Warning: {}: {message}", full_name(row));
        // The summary names the missing metrics once.
        let own = row
            .warnings
            .iter()
            .filter(|it| it.kind != WarningKind::MissingMetric);
        warnings.extend(own.map(|warning| about(&warning.message)));
    }
    warnings.iter().try_for_each(|warning| line(out, warning))?;
    if warnings.is_empty() {
        Ok(())
    } else {
        writeln!(out)
    }
}

fn cells(row: &Advice) -> Vec<String> {
    let Advice { cpu, memory, .. } = row;
    let unset = if row.requests_are_known { "none" } else { "?" };
    let change = |now: String, advised: String, is_advised: bool| {
        let now = if now == "-" { unset.into() } else { now };
        let advised = if advised == "-" {
            "none".into()
        } else {
            advised
        };
        if is_advised && now != advised {
            format!("{now} → {advised}")
        } else {
            now
        }
    };
    let (has_cpu, has_memory) = (cpu.request_cores.is_some(), memory.request_bytes.is_some());
    let memory_today =
        match [memory.current_request_bytes, memory.current_limit_bytes].map(memory_cell) {
            [request, limit] if limit == request || limit == "-" => request,
            [request, limit] if request == "-" => format!("{unset}/{limit}"),
            [request, limit] => format!("{request}/{limit}"),
        };
    let memory_advised = match [memory.request_bytes, memory.limit_bytes].map(memory_cell) {
        [request, limit] if limit == request || limit == "-" => request,
        pair => pair.join("/"),
    };
    vec![
        row.namespace.clone(),
        workload_name(row),
        row.container.clone(),
        row.replicas.to_string(),
        change(
            cpu_cell(cpu.current_request_cores),
            cpu_cell(cpu.request_cores),
            has_cpu,
        ),
        cpu_cell(cpu.vpa_request_cores),
        cpu_cell(cpu.krr_request_cores),
        change(
            cpu_cell(cpu.current_limit_cores),
            cpu_cell(cpu.limit_cores),
            has_cpu,
        ),
        change(memory_today, memory_advised, has_memory),
        memory_cell(memory.vpa_request_bytes),
        memory_cell(memory.krr_request_bytes),
        freed(row),
        notes(row).join(", "),
    ]
}

fn freed(row: &Advice) -> String {
    let cores = row
        .cpu
        .freed_cores
        .filter(|&cores| cores != 0.0)
        .map(|cores| text::cores(cores) + " CPU");
    let bytes = row
        .memory
        .freed_bytes
        .filter(|&bytes| bytes != 0)
        .map(|bytes| text::bytes(bytes as f64));
    match (cores, bytes) {
        (None, None) => "-".into(),
        (cores, bytes) => [cores, bytes]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", "),
    }
}

fn notes(row: &Advice) -> Vec<String> {
    let history = text::seconds(row.history_seconds as f64);
    let flags = [
        (row.cpu.capped, "CPU capped".into()),
        (
            row.memory.capped,
            if row.memory.oom_kills > 0 {
                "memory capped (OOM)"
            } else {
                "memory capped"
            }
            .into(),
        ),
        (row.status == Status::Partial, "partial".into()),
        (
            row.status == Status::Refused && !row.warns_of(WarningKind::Series),
            format!("refused: {history} of history"),
        ),
        (
            row.status == Status::ShortHistory,
            format!("short history ({history})"),
        ),
        (row.counted_replicas == 0.0, "not running".into()),
        (row.left_out.is_some(), "no patch".into()),
        (row.cpu.floor_cores.is_some(), "CPU floor".into()),
        (row.memory.floor_bytes.is_some(), "memory floor".into()),
    ];
    let notes = flags
        .into_iter()
        .filter_map(|(applies, note)| applies.then_some(note));
    notes
        .chain(row.warnings.iter().map(|warning| word(warning.kind)))
        .collect()
}
