//! The report as a table, an explanation, JSON, CSV or patches.

mod csv;
mod explanation;
mod patch;
mod summary;
mod table;

use std::io::{self, Write};

pub use csv::write_csv;
pub use explanation::write_explanation;
pub use patch::{write_patch_commands, write_patch_files};
pub use summary::write_summary;
pub use table::write_table;

use super::Report;
use super::advice::{Advice, cpu_quantity, memory_quantity};
use crate::model::text;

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

fn cpu_cell(cores: Option<f64>) -> String {
    cores.map_or("-".into(), |cores| cpu_quantity(cores).to_string())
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

/// Writes a line that may hold names from the cluster.
fn line(out: &mut impl Write, text: &str) -> io::Result<()> {
    writeln!(out, "{}", text::printable(text))
}
