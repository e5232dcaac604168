//! One container's CPU and memory over time, with its incidents.

use ratatui::Frame;
use ratatui::layout::{Alignment, Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::symbols::Marker;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Axis, Block, Borders, Chart, Dataset, GraphType, Paragraph, Wrap};

use super::fetch::Charts;
use super::rows::{self, Row};
use super::state::State;
use crate::model::text::{self, printable};
use crate::model::{IncidentKind, Point};

const LABEL_WIDTH: usize = 8;

/// One line of a chart, in a piece for each run of the container.
struct Trace {
    name: &'static str,
    colour: Color,
    pieces: Vec<Vec<(f64, f64)>>,
}

pub fn draw(frame: &mut Frame, area: Rect, state: &mut State) {
    // A Braille cell is two dots wide.
    state.chart_points = u32::from(area.width.saturating_sub(LABEL_WIDTH as u16 + 1)).max(1) * 2;
    let Some((node, row)) = &state.opened else {
        return;
    };
    let (charts, loading) = (&state.nodes[*node].charts, Charts::default());
    let shown = charts
        .request
        .as_ref()
        .and_then(|request| request.timeline_of.as_ref());
    let charts = if shown.is_some_and(|subject| rows::identity(subject) == row.identity) {
        charts
    } else {
        &loading
    };
    let end = charts
        .request
        .as_ref()
        .and_then(|request| request.span.end)
        .map_or(0, |end| end.as_millisecond());
    let offset = |unix_ms: i64| unix_ms.saturating_sub(end) as f64 / 1000.0;
    let seconds = state.timeline_window().as_secs_f64();

    let trace = |name, colour, value: &dyn Fn(&Point) -> Option<f64>| {
        let pieces = charts.series.iter().map(|series| {
            let points = series
                .points
                .iter()
                .filter_map(|point| Some((offset(point.unix_ms), value(point)?)));
            points
                .filter(|&(x, _)| (-seconds..=0.0).contains(&x))
                .collect()
        });
        Trace {
            name,
            colour,
            pieces: pieces.collect(),
        }
    };
    let stalls: Vec<f64> = (charts.series.iter().flat_map(|series| &series.points))
        .filter(|point| point.quota_stall_seconds > Some(0.0))
        .map(|point| offset(point.unix_ms))
        .filter(|x| (-seconds..=0.0).contains(x))
        .collect();
    let cpu = [
        trace("limit", Color::Red, &|point| point.cpu_limit_cores),
        trace("peak", Color::Blue, &|point| point.cpu_peak_cores),
        trace("used", Color::Cyan, &|point| point.cpu_cores),
    ];
    let memory = [
        trace("limit", Color::Red, &|point| {
            point.memory_max_bytes.map(|bytes| bytes as f64)
        }),
        trace("with cache", Color::Blue, &|point| {
            point.usage_peak_bytes.map(|bytes| bytes as f64)
        }),
        trace("working set", Color::Magenta, &|point| {
            point.working_set_peak_bytes.map(|bytes| bytes as f64)
        }),
    ];
    let ooms = charts
        .incidents
        .iter()
        .filter(|incident| incident.kind == IncidentKind::Oom);
    let ooms: Vec<f64> = ooms
        .map(|incident| offset(incident.start.as_millisecond()))
        .filter(|&x| x >= -seconds)
        .collect();

    let notes_height = if area.height >= 30 { 8 } else { 5 };
    let heights = [
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Fill(1),
        Constraint::Length(notes_height),
    ];
    let [title_area, cpu_area, memory_area, notes_area] = Layout::vertical(heights).areas(area);
    frame.render_widget(title(row), title_area);
    Plot {
        title: "CPU",
        traces: &cpu,
        marks: Marks {
            name: "stalled",
            symbol: '!',
            colour: Color::Yellow,
            times: &stalls,
        },
        floor: 0.01,
        label: text::cores,
        seconds,
    }
    .draw(frame, cpu_area);
    Plot {
        title: "Memory",
        traces: &memory,
        marks: Marks {
            name: "OOM kill",
            symbol: 'X',
            colour: Color::Red,
            times: &ooms,
        },
        floor: 1e6,
        label: text::bytes,
        seconds,
    }
    .draw(frame, memory_area);
    frame.render_widget(notes(charts), notes_area);
}

fn title(row: &Row) -> Line<'static> {
    let stopped = row
        .stopped
        .as_ref()
        .map(|reason| format!("  {}", printable(reason)))
        .unwrap_or_default();
    Line::from(vec![
        printable(&row.subject.to_string()).into_owned().bold(),
        stopped.red(),
    ])
}

fn notes(charts: &Charts) -> Paragraph<'static> {
    let cause = charts
        .slowdown
        .iter()
        .map(|slowdown| Line::from(printable(&slowdown.summary).into_owned()));
    let incidents = charts.incidents.iter().rev().take(8).map(|incident| {
        let colour = if incident.kind == IncidentKind::Oom {
            Color::Red
        } else {
            Color::Yellow
        };
        Line::from(vec![
            incident.start.strftime("%H:%M:%S ").to_string().fg(colour),
            printable(&incident.summary).into_owned().into(),
        ])
    });
    Paragraph::new(Vec::from_iter(cause.chain(incidents)))
        .wrap(Wrap { trim: true })
        .block(Block::new().borders(Borders::TOP))
}

/// Moments, shown along the top of a plot.
struct Marks<'a> {
    name: &'static str,
    symbol: char,
    colour: Color,
    times: &'a [f64],
}

struct Plot<'a> {
    title: &'static str,
    traces: &'a [Trace],
    marks: Marks<'a>,
    /// The axis reaches at least this high.
    floor: f64,
    label: fn(f64) -> String,
    seconds: f64,
}

impl Plot<'_> {
    fn draw(&self, frame: &mut Frame, area: Rect) {
        let values = self
            .traces
            .iter()
            .flat_map(|trace| trace.pieces.iter().flatten());
        let top = values.map(|&(_, y)| y).fold(self.floor, f64::max);
        let Marks {
            name,
            symbol,
            colour,
            times,
        } = self.marks;
        let marks: Vec<(f64, f64)> = times.iter().map(|&x| (x, top)).collect();
        let mut legend = vec![format!("{} ", self.title).bold()];
        let mut datasets = Vec::new();
        for trace in self
            .traces
            .iter()
            .filter(|trace| trace.pieces.iter().any(|piece| !piece.is_empty()))
        {
            legend.push(Span::from(format!(" ■ {} ", trace.name)).fg(trace.colour));
            let line = Dataset::default()
                .marker(Marker::Braille)
                .graph_type(GraphType::Line)
                .fg(trace.colour);
            datasets.extend(trace.pieces.iter().map(|piece| line.clone().data(piece)));
        }
        if !marks.is_empty() {
            legend.push(format!(" {symbol} {name} ").fg(colour).bold());
            datasets.push(
                Dataset::default()
                    .marker(Marker::Custom(symbol))
                    .fg(colour)
                    .bold()
                    .data(&marks),
            );
        }
        let back = |share: f64| format!("-{}", text::seconds(self.seconds * share));
        let time_labels = [back(1.0), "0".to_owned()];
        let value_labels = [0.0, top].map(|value| format!("{:>LABEL_WIDTH$}", (self.label)(value)));
        let chart = Chart::new(datasets)
            .block(Block::new().borders(Borders::TOP).title(Line::from(legend)))
            .x_axis(
                Axis::default()
                    .bounds([-self.seconds, 0.0])
                    .labels(time_labels)
                    .labels_alignment(Alignment::Right),
            )
            .y_axis(Axis::default().bounds([0.0, top]).labels(value_labels));
        frame.render_widget(chart, area);
    }
}
