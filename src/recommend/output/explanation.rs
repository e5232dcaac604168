//! How each number was reached.

use std::io::{self, Write};

use super::{cpu_cell, full_name, line, memory_cell, word};
use crate::model::text::{self, counted, percent};
use crate::recommend::Report;
use crate::recommend::advice::{Advice, CpuAdvice, MemoryAdvice};

pub fn write_explanation(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for row in &report.rows {
        heading(out, row)?;
        if let Some(runtime) = row.runtime {
            let (title, from) = (runtime.name.title(), runtime.known_from.key());
            writeln!(out, "  Runtime: {title} (known from: {from})")?;
        }
        cpu(out, &row.cpu)?;
        memory(out, &row.memory)?;
        for variable in &row.set_env {
            line(
                out,
                &format!("    With {}={}", variable.name, variable.value),
            )?;
        }
        row.warnings
            .iter()
            .try_for_each(|warning| line(out, &format!("  Warning: {}", warning.message)))?;
        row.hints
            .iter()
            .try_for_each(|hint| line(out, &format!("  Hint for {hint}")))?;
        if let Some(cause) = &row.left_out {
            line(out, &format!("  No patch, as {cause}."))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn heading(out: &mut impl Write, row: &Advice) -> io::Result<()> {
    line(
        out,
        &format!(
            "{}, container {}: {}",
            full_name(row),
            row.container,
            word(row.status)
        ),
    )?;
    writeln!(
        out,
        "  {} of history in {}, {} running, from {}",
        text::seconds(row.history_seconds as f64),
        counted(row.pods_seen, "pod", "pods"),
        row.replicas,
        row.sources
            .iter()
            .map(word)
            .collect::<Vec<_>>()
            .join(" and "),
    )
}

fn cpu(out: &mut impl Write, cpu: &CpuAdvice) -> io::Result<()> {
    let advised = [cpu.request_cores, cpu.limit_cores].map(cpu_cell);
    let today = [cpu.current_request_cores, cpu.current_limit_cores].map(cpu_cell);
    let peers = [cpu.vpa_request_cores, cpu.krr_request_cores].map(cpu_cell);
    resource(out, "CPU", [advised, today, peers], &cpu.reasons)?;
    if !cpu.what_if.is_empty() {
        writeln!(out, "    LIMIT   PERIODS THROTTLED")?;
    }
    for row in &cpu.what_if {
        let bound = if row.at_least { " or more" } else { "" };
        writeln!(
            out,
            "    {:<7} {}{bound}",
            cpu_cell(Some(row.limit_cores)),
            percent(row.throttle_ratio)
        )?;
    }
    Ok(())
}

fn memory(out: &mut impl Write, memory: &MemoryAdvice) -> io::Result<()> {
    let advised = [memory.request_bytes, memory.limit_bytes].map(memory_cell);
    let today = [memory.current_request_bytes, memory.current_limit_bytes].map(memory_cell);
    let peers = [memory.vpa_request_bytes, memory.krr_request_bytes].map(memory_cell);
    resource(out, "Memory", [advised, today, peers], &memory.reasons)
}

fn resource(
    out: &mut impl Write,
    name: &str,
    figures: [[String; 2]; 3],
    reasons: &[String],
) -> io::Result<()> {
    let [[request, limit], [request_today, limit_today], [vpa, krr]] = figures;
    let advice = match (request.as_str(), limit.as_str()) {
        ("-", _) => "no advice".into(),
        (_, "-") => format!("request {request}, no limit"),
        _ => format!("request {request}, limit {limit}"),
    };
    writeln!(
        out,
        "  {name}: {advice} (today {request_today}/{limit_today}; VPA {vpa}, KRR {krr})"
    )?;
    reasons
        .iter()
        .try_for_each(|reason| line(out, &format!("    {reason}")))
}
