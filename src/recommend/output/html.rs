//! The report as one page that needs no script and no network.

use std::io::{self, Write};

use super::fleet::{Table, tables};
use super::overview::{change, notes, pods, sections};
use super::{full_name, summary_lines};
use crate::model::text;
use crate::recommend::Report;
use crate::recommend::advice::{Advice, Placement};
use crate::recommend::fleet::Fleet;
use crate::recommend::settings::Resource;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Requests and limits</title>"#;
const LEGEND: &str = r#"<p>Each chart shows the busiest pod over the whole window, against
<b class="today">today's setting</b> and <b class="advice">the advice</b>. A solid line is a request
and a dashed one a limit. Figures are request/limit, with a dash for none.</p>"#;
/// Of a chart, in its own units.
const HEIGHT: f64 = 100.0;

pub fn write_html(out: &mut impl Write, report: &Report) -> io::Result<()> {
    writeln!(out, "{HEAD}\n<style>{}</style>", include_str!("report.css"))?;
    writeln!(out, "<h1>Requests and limits</h1>")?;
    for sentence in summary_lines(report) {
        writeln!(out, "<p>{}</p>", escaped(&sentence))?;
    }
    if report.rows.is_empty() {
        return writeln!(out, "</html>");
    }
    for table in tables(&Fleet::of(report)) {
        write_table(out, &table)?;
    }
    for (index, alike) in sections(report).chunk_by(|a, b| a.0 == b.0).enumerate() {
        writeln!(out, "<h2>{} ({})</h2>", alike[0].0.title(), alike.len())?;
        if index == 0 {
            writeln!(out, "{LEGEND}")?;
        }
        for (_, rows) in alike {
            write_workload(out, rows, report)?;
        }
    }
    writeln!(out, "</html>")
}

fn escaped(text: &str) -> String {
    let text = text::printable(text).replace('&', "&amp;");
    let text = text.replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;")
}

fn each(tag: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let element = |text: &str| format!("<{tag}>{}</{tag}>", escaped(text));
    texts.into_iter().map(|it| element(it.as_ref())).collect()
}

fn write_table(out: &mut impl Write, table: &Table) -> io::Result<()> {
    writeln!(out, "{}", each("h2", [&table.title]))?;
    writeln!(out, "<div class=\"scroll\"><table>")?;
    writeln!(out, "<tr>{}</tr>", each("th", &table.header))?;
    for row in &table.rows {
        writeln!(out, "<tr>{}</tr>", each("td", row))?;
    }
    writeln!(out, "</table></div>")
}

fn write_workload(out: &mut impl Write, rows: &[&Advice], report: &Report) -> io::Result<()> {
    let (name, pods) = (escaped(&full_name(rows[0])), pods(rows[0]));
    writeln!(out, "<article><h3>{name} <small>pods: {pods}</small></h3>")?;
    writeln!(out, "<ul>{}</ul>", each("li", notes(rows)))?;
    for row in rows {
        writeln!(out, "<div class=\"charts\">")?;
        for resource in Resource::BOTH {
            write_chart(out, row, resource, report)?;
        }
        let reasons = each("li", row.cpu.reasons.iter().chain(&row.memory.reasons));
        writeln!(
            out,
            "</div><details><summary>How this was reached</summary>"
        )?;
        writeln!(out, "<ul>{reasons}</ul></details>")?;
    }
    writeln!(out, "</article>")
}

fn write_chart(
    out: &mut impl Write,
    row: &Advice,
    resource: Resource,
    report: &Report,
) -> io::Result<()> {
    let columns = row
        .chart
        .as_ref()
        .map_or(&[][..], |it| it.columns(resource));
    let highest = f64::from(columns.iter().flatten().copied().fold(0.0, f32::max));
    let (today, advised) = (row.current().of(resource), row.advised().of(resource));
    let is_advised = row.is_worthwhile(resource) && row.placement != Placement::Absent;
    let lines = [
        ("today", today.request),
        ("today limit", today.limit),
        ("advice", advised.request.filter(|_| is_advised)),
        ("advice limit", advised.limit.filter(|_| is_advised)),
    ];
    let levels = lines.iter().filter_map(|&(_, level)| level);
    let top = levels.fold(highest, f64::max).max(f64::MIN_POSITIVE) * 1.05;
    let y = |amount: f64| HEIGHT * (1.0 - amount / top);
    let name = format!("{}, {}", row.container, resource.pick("CPU", "memory"));
    let (name, change) = (escaped(&name), change(row, resource));
    let (width, highest) = (columns.len().max(1), resource.show(highest));
    writeln!(
        out,
        "<figure><figcaption>{name}: <b>{change}</b></figcaption>"
    )?;
    write!(
        out,
        r#"<svg viewBox="0 0 {width} {HEIGHT}" preserveAspectRatio="none" "#
    )?;
    write!(out, r#"role="img" aria-label="{name}, at most {highest}">"#)?;
    write!(out, r#"<path d="M0 {HEIGHT}"#)?;
    let heights = columns
        .iter()
        .map(|it| y(f64::from(it.unwrap_or(0.0))).floor());
    for alike in Vec::from_iter(heights).chunk_by(|a, b| a == b) {
        write!(out, "V{}h{}", alike[0], alike.len())?;
    }
    write!(out, r#"V{HEIGHT}z"/>"#)?;
    for (class, level) in lines {
        if let Some(y) = level.map(y) {
            write!(
                out,
                r#"<line class="{class}" x2="{width}" y1="{y:.1}" y2="{y:.1}"/>"#
            )?;
        }
    }
    let day = |at| jiff::Timestamp::from_second(at).unwrap_or_default();
    let [from, to] = [report.window.start, report.window.end].map(|at| day(at).strftime("%b %-d"));
    let labels = [
        from.to_string(),
        format!("highest {highest}"),
        to.to_string(),
    ];
    writeln!(
        out,
        "</svg><small>{}</small></figure>",
        each("span", labels)
    )
}
