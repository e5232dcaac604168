//! The report as text, JSON, CSV, HTML, Markdown or patches.

mod csv;
mod explanation;
mod fleet;
mod html;
pub mod markdown;
mod overview;
mod patch;
mod patch_files;
mod script;
mod summary;
mod table;

use std::io::{self, Write};

pub use csv::write_csv;
pub use explanation::write_explanation;
pub use fleet::{fleet_lines, write_fleet_csv, write_fleet_json};
pub use html::write_html;
pub use overview::overview_lines;
pub use patch_files::write_patch_files;
pub use script::write_script;
pub use summary::summary_lines;
pub use table::write_wide_table;

use super::Report;
use super::advice::Advice;
use crate::model::text::{self, cpu_quantity, memory_quantity};

/// A line of a report for a terminal. It may hold names from the cluster, as they are.
pub enum Line {
    Heading(String),
    /// Laid out already.
    Row(String),
    /// Prose about the row above.
    Note(String),
    Text(String),
}

pub fn write_json(out: &mut impl Write, report: &Report) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, &report.rows)?;
    writeln!(out)
}

/// The word that JSON has for a variant.
fn word(variant: impl serde::Serialize) -> String {
    serde_json::to_value(variant)
        .ok()
        .and_then(|value| value.as_str().map(str::to_owned))
        .unwrap_or_default()
}

/// `deployment/web`, as kubectl takes it.
fn workload_name(row: &Advice) -> String {
    match row.workload_type.as_str() {
        super::workload::UNKNOWN_KIND => row.workload.clone(),
        kind => format!("{}/{}", kind.to_lowercase(), row.workload),
    }
}

fn full_name(row: &Advice) -> String {
    format!("{} in {}", workload_name(row), row.namespace)
}

/// `250m`, `1.5`: both as a manifest may have them.
fn cpu_cell(cores: Option<f64>) -> String {
    match cores {
        None => "-".into(),
        Some(cores @ 1.0..) => ((cores * 1000.0).round() / 1000.0).to_string(),
        Some(cores) => cpu_quantity(cores).to_string(),
    }
}

/// A size as a manifest would have it, to the MiB if it is not a round one.
fn memory_cell(bytes: Option<u64>) -> String {
    match bytes {
        None => "-".into(),
        Some(bytes) if bytes % 1_000_000 == 0 => memory_quantity(bytes as f64).to_string(),
        Some(bytes) => memory_quantity(
            (bytes as f64 / crate::analysis::sizing::MIB).round() * crate::analysis::sizing::MIB,
        )
        .to_string(),
    }
}

/// The containers of each workload together, in the order of their first rows.
fn by_workload(report: &Report) -> Vec<Vec<&Advice>> {
    let mut places = std::collections::HashMap::new();
    let mut workloads: Vec<Vec<&Advice>> = Vec::new();
    for row in &report.rows {
        let key = (&row.namespace, &row.workload_type, &row.workload);
        let place = *places.entry(key).or_insert(workloads.len());
        workloads.resize_with(workloads.len().max(place + 1), Vec::new);
        workloads[place].push(row);
    }
    workloads
}

/// Writes a line that may hold names from the cluster.
fn line(out: &mut impl Write, text: &str) -> io::Result<()> {
    writeln!(out, "{}", text::printable(text))
}
