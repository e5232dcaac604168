//! The table of containers, with as many columns as fit.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, Table};
use unicode_width::UnicodeWidthStr;

use super::fetch::Charts;
use super::rows::Row;
use super::state::{Sort, State};
use crate::cli::console::{cell, wants_colour};
use crate::model::Point;
use crate::model::cpu::Harm;
use crate::model::text::percent;
use crate::model::text::{self, printable};

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Node,
    Namespace,
    Name,
    Cpu,
    CpuRequest,
    CpuLimit,
    Throttle,
    Stall,
    CpuChart,
    Memory,
    Peak,
    MemoryLimit,
    MemoryChart,
    Pressure,
    CpuPressure,
    MemoryPressure,
    IoPressure,
    Oom,
}

impl Column {
    fn heading(self) -> (&'static str, Option<Sort>) {
        match self {
            Self::Node => ("NODE", None),
            Self::Namespace => ("NAMESPACE", None),
            Self::Name => ("POD/CONTAINER", Some(Sort::Name)),
            Self::Cpu => ("CPU", Some(Sort::Cpu)),
            Self::CpuRequest => ("REQ", None),
            Self::CpuLimit | Self::MemoryLimit => ("LIMIT", None),
            Self::Throttle => ("THR", Some(Sort::Throttle)),
            Self::Stall => ("STALL", Some(Sort::Throttle)),
            Self::CpuChart => ("CPU 75s", None),
            Self::Memory => ("MEM", Some(Sort::Memory)),
            Self::Peak => ("PEAK", Some(Sort::Peak)),
            Self::MemoryChart => ("MEM 75s", None),
            Self::Pressure => ("PSI", Some(Sort::Pressure)),
            Self::CpuPressure => ("P-CPU", Some(Sort::Pressure)),
            Self::MemoryPressure => ("P-MEM", Some(Sort::Pressure)),
            Self::IoPressure => ("P-IO", Some(Sort::Pressure)),
            Self::Oom => ("OOM", Some(Sort::Oom)),
        }
    }

    fn align(self, line: Line) -> Line {
        let is_text = matches!(
            self,
            Self::Node | Self::Namespace | Self::Name | Self::CpuChart | Self::MemoryChart
        );
        if is_text { line } else { line.right_aligned() }
    }
}

/// The columns for a terminal this wide, each with its width, and the width of a sparkline.
fn layout(width: u16, has_many_nodes: bool) -> (Vec<(Column, u16)>, u16) {
    use Column::*;
    let spark = match width {
        ..100 => 8,
        100..160 => 10,
        160..200 => 15,
        200.. => 25,
    };
    let is_split = width >= 150;
    let optional = [
        (Node, 12, has_many_nodes && width >= 130),
        (Namespace, 12, width >= 100),
        (Name, 0, true),
        (Cpu, 5, true),
        (CpuRequest, 4, true),
        (CpuLimit, 5, true),
        (Throttle, 4, true),
        (
            Stall,
            5,
            if has_many_nodes {
                width >= 170
            } else {
                width >= 130
            },
        ),
        (CpuChart, spark, width >= 76),
        (Memory, 5, true),
        (Peak, 5, true),
        (MemoryLimit, 5, true),
        (MemoryChart, spark, width >= 110),
        (Pressure, 4, !is_split),
        (CpuPressure, 5, is_split),
        (MemoryPressure, 5, is_split),
        (IoPressure, 4, is_split),
        (Oom, 3, true),
    ];
    let shown = || optional.iter().filter(|column| column.2);
    let rest = width
        .saturating_sub(shown().map(|column| column.1 + gap(width)).sum::<u16>() - gap(width))
        .min(70);
    (
        shown()
            .map(|&(column, width, _)| (column, if column == Name { rest } else { width }))
            .collect(),
        spark,
    )
}

fn gap(width: u16) -> u16 {
    if width >= 120 { 2 } else { 1 }
}

pub fn draw(frame: &mut Frame, area: Rect, state: &mut State) {
    let (columns, spark) = layout(area.width, state.nodes.len() > 1);
    let rows = state.rows();
    let (page, cursor) = (
        usize::from(area.height.saturating_sub(1)).max(1),
        state.cursor(&rows),
    );
    let offset = state
        .offset
        .min(rows.len().saturating_sub(page))
        .clamp((cursor + 1).saturating_sub(page), cursor);

    let heading = |&(column, _): &(Column, u16)| {
        let (title, sort) = column.heading();
        column.align(if sort == Some(state.sort) {
            title.cyan().underlined().into()
        } else {
            title.into()
        })
    };
    // As a row's own style, the cursor leaves the cells' warning colours on top.
    let highlight = if wants_colour() {
        Style::new().bg(Color::Indexed(237)).white()
    } else {
        Style::new().reversed()
    };
    let line = |(index, &(node, row)): (usize, &(usize, &Row))| {
        let cells = columns
            .iter()
            .map(|&(column, width)| column.align(content(column, width, row, &state.nodes[node])));
        widgets::Row::new(cells).style(if index == cursor {
            highlight
        } else {
            Style::new()
        })
    };
    let lines = rows.iter().enumerate().skip(offset).take(page).map(line);
    let table = Table::new(
        lines,
        columns.iter().map(|&(_, width)| Constraint::Length(width)),
    )
    .column_spacing(gap(area.width))
    .header(widgets::Row::new(columns.iter().map(heading)).bold());
    frame.render_widget(table, area);
    if rows.is_empty() {
        let is_waiting = state
            .nodes
            .iter()
            .any(|node| node.frame.is_none() && node.error.is_none());
        let message = if is_waiting {
            "Connecting…"
        } else {
            "No container to show. Try -A, or Esc to clear a filter."
        };
        frame.render_widget(message.dim(), area.rows().nth(2).unwrap_or_default());
    }
    (state.offset, state.page, state.chart_points) = (offset, page, spark.into());
}

fn content(column: Column, width: u16, row: &Row, node: &super::state::Node) -> Line<'static> {
    let cores = |cores: Option<f64>| Span::from(cell(cores, text::cores));
    let bytes = |bytes: Option<u64>| Span::from(cell(bytes, compact_bytes));
    let ratio = |ratio: Option<f64>, warning, bad| {
        Span::styled(cell(ratio, percent), alarm(ratio, warning, bad))
    };
    let fit = |text: &str| Span::from(shorten(&printable(text), width.into()));
    let of_limit = |used: Option<f64>, limit: Option<f64>| {
        alarm(used.zip(limit).map(|(used, limit)| used / limit), 0.8, 0.95)
    };
    let harm = row.window.cpu.map(|cpu| f64::from(cpu.quota_harm as u8));
    let harm = alarm(
        harm,
        f64::from(Harm::Slight as u8),
        f64::from(Harm::Serious as u8),
    );
    let memory_limit = row.limits.memory_bytes.map(|bytes| bytes as f64);
    Line::from(match column {
        Column::Node => fit(node.name.as_deref().unwrap_or("-")),
        Column::Namespace => fit(row.subject.namespace.as_deref().unwrap_or("-")),
        Column::Name => match row
            .stopped
            .as_ref()
            .map(|reason| format!("{} ({reason})", row.short_name()))
        {
            Some(long) if long.width() <= width.into() => fit(&long),
            _ => fit(&row.short_name()),
        },
        Column::Cpu if row.stopped.is_some() => "down".red(),
        Column::Cpu => {
            cores(row.used.cpu_cores).style(of_limit(row.used.cpu_cores, row.limits.cpu_cores))
        }
        Column::CpuRequest => cores(row.requests.cpu_cores).dim(),
        Column::CpuLimit => cores(row.limits.cpu_cores).dim(),
        Column::Throttle => Span::styled(cell(row.window.throttle_ratio, percent), harm),
        Column::Stall => Span::styled(
            cell(row.window.cpu.map(|cpu| cpu.quota_stalled_share), percent),
            harm,
        ),
        Column::CpuChart => {
            let ceiling = row
                .limits
                .cpu_cores
                .or(row.requests.cpu_cores)
                .unwrap_or(0.1);
            sparkline(&node.charts, row, width, ceiling, |point| point.cpu_cores).cyan()
        }
        Column::Memory => bytes(row.used.memory_bytes).style(of_limit(
            row.used.memory_bytes.map(|b| b as f64),
            memory_limit,
        )),
        Column::Peak => {
            bytes(row.window.working_set_peak_bytes).style(alarm(row.fullness(), 0.8, 0.95))
        }
        Column::MemoryLimit => bytes(row.limits.memory_bytes).dim(),
        Column::MemoryChart => {
            let peak = |point: &Point| point.working_set_peak_bytes.map(|bytes| bytes as f64);
            sparkline(
                &node.charts,
                row,
                width,
                memory_limit.unwrap_or(f64::from(64 << 20)),
                peak,
            )
            .magenta()
        }
        Column::Pressure => ratio(row.pressure(), 0.1, 0.4),
        Column::CpuPressure => ratio(row.window.cpu_pressure_ratio, 0.1, 0.4),
        Column::MemoryPressure => ratio(row.window.memory_pressure_ratio, 0.1, 0.4),
        Column::IoPressure => ratio(row.window.io_pressure_ratio, 0.1, 0.4),
        Column::Oom if row.ooms > 0 => row.ooms.to_string().red().bold(),
        Column::Oom => "0".dim(),
    })
}

fn alarm(value: Option<f64>, warning: f64, bad: f64) -> Style {
    match value {
        Some(value) if value >= bad => Style::new().red().bold(),
        Some(value) if value >= warning => Style::new().yellow(),
        _ => Style::new(),
    }
}

/// A full cell is `ceiling`, or the highest value if that is more.
fn sparkline(
    charts: &Charts,
    row: &Row,
    width: u16,
    ceiling: f64,
    value: impl Fn(&Point) -> Option<f64>,
) -> Span<'static> {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let mut values: Vec<Option<f64>> = vec![None; width.into()];
    let end = charts
        .request
        .as_ref()
        .and_then(|request| request.span.end)
        .map_or(0, |end| end.as_millisecond());
    for series in charts
        .series
        .iter()
        .filter(|series| row.ids.contains(&series.id))
    {
        for point in &series.points {
            let steps_back =
                (end.saturating_sub(point.unix_ms) as f64 / 1000.0 / series.step_seconds + 0.001)
                    as usize;
            if let Some(slot) = values.iter_mut().rev().nth(steps_back) {
                *slot = slot.iter().copied().chain(value(point)).reduce(f64::max);
            }
        }
    }
    let top = values.iter().flatten().copied().fold(ceiling, f64::max);
    let bar = |value: &Option<f64>| {
        value.map_or(' ', |value| {
            BARS[((value / top * 7.0 + 0.75) as usize).min(7)]
        })
    };
    values.iter().map(bar).collect::<String>().into()
}

/// At most five characters: `151Mi`, `1.5Gi`.
fn compact_bytes(bytes: u64) -> String {
    let mut scaled = bytes as f64 / 1024.0;
    for unit in ["Ki", "Mi", "Gi", "Ti", "Pi"] {
        match scaled {
            0.0 => return "0".to_owned(),
            ..9.95 => return format!("{}{unit}", (scaled * 10.0).round() / 10.0),
            ..999.5 => return format!("{scaled:.0}{unit}"),
            _ => scaled /= 1024.0,
        }
    }
    "huge".to_owned()
}

/// Cuts from the middle, since generated names differ at their ends.
fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let chars: Vec<char> = text.chars().collect();
    let kept = width.saturating_sub(1).min(chars.len());
    chars[..kept / 2]
        .iter()
        .chain(&['…'])
        .chain(&chars[chars.len() - kept.div_ceil(2)..])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_fit_their_columns() {
        let sizes = [0, 500 << 10, 1010 << 10, 151 << 20, 1536 << 20, 64 << 30].map(compact_bytes);
        assert_eq!(sizes, ["0", "500Ki", "1Mi", "151Mi", "1.5Gi", "64Gi"]);
        assert_eq!(
            shorten("checkout-7d4b9c6f5-x2x8z/app", 18),
            "checkout…x2x8z/app"
        );
        for width in 80..250 {
            let columns = layout(width, true).0;
            assert!(
                columns
                    .iter()
                    .map(|column| column.1 + gap(width))
                    .sum::<u16>()
                    - gap(width)
                    <= width
            );
            assert!(
                columns
                    .iter()
                    .any(|&(column, width)| column == Column::Name && width >= 20),
                "{width}"
            );
        }
    }
}
