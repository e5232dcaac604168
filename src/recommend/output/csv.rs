//! A spreadsheet's view: cores and bytes as plain numbers.

use std::io::{self, Write};

use serde_json::Value;

use crate::recommend::Report;

/// Paths into a row's JSON. A column is named after its path.
const COLUMNS: [&str; 35] = [
    "namespace",
    "workload",
    "workload_type",
    "container",
    "status",
    "replicas",
    "history_seconds",
    "sources",
    "cpu/request_cores",
    "cpu/limit_cores",
    "cpu/capped",
    "cpu/current_request_cores",
    "cpu/current_limit_cores",
    "cpu/vpa_request_cores",
    "cpu/krr_request_cores",
    "cpu/freed_cores",
    "memory/request_bytes",
    "memory/limit_bytes",
    "memory/capped",
    "memory/current_request_bytes",
    "memory/current_limit_bytes",
    "memory/vpa_request_bytes",
    "memory/krr_request_bytes",
    "memory/freed_bytes",
    "memory/peak_bytes",
    "memory/oom_kills",
    "warnings",
    "left_out",
    "group",
    "cpu/usage_mean_cores",
    "memory/mean_bytes",
    "runtime/name",
    "runtime/known_from",
    "memory/heap_bytes",
    "set_env",
];

pub fn write_csv(out: &mut impl Write, report: &Report) -> io::Result<()> {
    write_records(out, &COLUMNS, &report.rows)
}

/// `columns` are paths into each record's JSON.
pub(super) fn write_records(
    out: &mut impl Write,
    columns: &[&str],
    records: &[impl serde::Serialize],
) -> io::Result<()> {
    // The writer's own errors would hide a closed pipe.
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|path| path.replace('/', "_")))?;
    for row in records {
        let row = serde_json::to_value(row)?;
        writer.write_record(columns.iter().map(|path| {
            row.pointer(&format!("/{path}"))
                .map(cell)
                .unwrap_or_default()
        }))?;
    }
    out.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run such a name as a formula.
        Value::String(text) if text.starts_with(['=', '+', '-', '@']) => {
            format!("'{}", crate::model::text::printable(text))
        }
        Value::String(text) => crate::model::text::printable(text).into_owned(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join("; "),
        Value::Object(_) if value["message"].is_string() => cell(&value["message"]),
        Value::Object(_) => format!("{}={}", cell(&value["name"]), plain(&value["value"])),
        other => other.to_string(),
    }
}

fn plain(value: &Value) -> String {
    crate::model::text::printable(value.as_str().unwrap_or_default()).into_owned()
}
