//! The totals by namespace and by label.

use std::io::{self, Write};

use super::Line;
use super::csv::write_records;
use crate::analysis::sizing::MIB;
use crate::model::text;
use crate::recommend::Report;
use crate::recommend::fleet::{Amounts, Fleet, Totals};

/// A table of totals: a title, a header, and rows of which the last may be the sum of all.
pub struct Table {
    pub title: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

pub fn tables(fleet: &Fleet) -> Vec<Table> {
    let label = fleet.label.as_deref().map(|label| (label, &fleet.groups));
    let mut tables = Vec::new();
    for (key, groups) in [("namespace", &fleet.namespaces)].into_iter().chain(label) {
        let all = || {
            groups
                .iter()
                .chain([&fleet.total].into_iter().take(groups.len() - 1))
        };
        let table = |what: &str, header: &[&str], cells: &dyn Fn(&Totals) -> Vec<String>| Table {
            title: format!("{what} by {key}"),
            header: [key]
                .iter()
                .chain(header)
                .map(|it| it.to_uppercase())
                .collect(),
            rows: all()
                .map(|it| [vec![it.name.clone()], cells(it)].concat())
                .collect(),
        };
        let header = ["cores", "used", "freed", "memory GiB", "used", "freed"];
        tables.push(table("Requests", &header, &|it| {
            [
                cells(it.cpu_cores, 1.0, 2),
                cells(it.memory_bytes, 1024.0 * MIB, 1),
            ]
            .concat()
        }));
        if fleet.total.monthly_cost.is_some() {
            let cost = |it: &Totals| cells(it.monthly_cost.unwrap_or_default(), 1.0, 0);
            tables.push(table(
                "A month's cost",
                &["requested", "used", "freed"],
                &cost,
            ));
        }
    }
    tables
}

fn cells(amounts: Amounts, unit: f64, decimals: usize) -> Vec<String> {
    let show = |amount: f64| format!("{:.decimals$}", amount / unit);
    let share = (amounts.requested > 0.0).then(|| amounts.used / amounts.requested);
    let share = share.map_or(String::new(), |it| format!(" ({})", text::percent(it)));
    vec![
        show(amounts.requested),
        show(amounts.used) + &share,
        show(amounts.freed),
    ]
}

pub fn fleet_lines(report: &Report) -> io::Result<Vec<Line>> {
    let mut lines = Vec::new();
    if report.rows.is_empty() {
        return Ok(lines);
    }
    for table in tables(&Fleet::of(report)) {
        let header = Vec::from_iter(table.header.iter().map(String::as_str));
        let mut laid_out = Vec::new();
        text::write_table(&mut laid_out, &header, &table.rows)?;
        lines.push(Line::Heading(table.title));
        let laid_out = String::from_utf8_lossy(&laid_out);
        lines.extend(laid_out.lines().map(|row| Line::Row(row.into())));
    }
    Ok(lines)
}

pub fn write_fleet_json(out: &mut impl Write, report: &Report) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, &Fleet::of(report))?;
    writeln!(out)
}

/// A row for each value of the label, or else for each namespace.
pub fn write_fleet_csv(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let fleet = Fleet::of(report);
    let mut columns = vec!["name".to_owned(), "containers".to_owned()];
    for amounts in ["cpu_cores", "memory_bytes", "monthly_cost"] {
        let parts = ["requested", "used", "freed", "freed_by_hand"];
        columns.extend(parts.map(|part| format!("{amounts}/{part}")));
    }
    let groups = fleet.label.map_or(fleet.namespaces, |_| fleet.groups);
    write_records(
        out,
        &Vec::from_iter(columns.iter().map(String::as_str)),
        &groups,
    )
}
