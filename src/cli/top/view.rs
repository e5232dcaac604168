//! The screen: a header, the table or a timeline, and the keys.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, Padding, Paragraph, Wrap};

use super::state::State;
use super::{table, timeline};
use crate::cli::console::cell;
use crate::model::NodeFigures;
use crate::model::text::count;
use crate::model::text::{self, printable};

const HELP: &str = "\
↑ ↓  PgUp PgDn   choose a container
Enter, Esc       open and close its timeline; + and - zoom
s, r             sort by the next column; reverse
/                filter by namespace, name or node
a                show system services too
Space            pause and resume
← →, [ ]         step through time by 1 s, or by 15 s
q                quit

CPU        cores used in the last 3 s; REQ and LIMIT beside it
THR        share of its active periods that were throttled; red if that does harm
STALL      share of the time that a quota held its work
MEM, PEAK  working set now, and its highest sample
PSI        share of time stalled: worst of CPU, memory, I/O
OOM        kills since the agent started
THR, STALL, PEAK and PSI cover the last 75 s.";

pub fn draw(frame: &mut Frame, state: &mut State) {
    let trouble = trouble(state);
    let trouble_height = trouble.as_ref().map_or(0, |line| {
        line.width()
            .div_ceil(frame.area().width.max(1).into())
            .min(3)
    });
    let heights = [
        Constraint::Length(1),
        Constraint::Length(1),
        Constraint::Length(trouble_height as u16),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [title_area, totals_area, trouble_area, body, keys_area] =
        Layout::vertical(heights).areas(frame.area());
    frame.render_widget(title(state), title_area);
    frame.render_widget(clock(state).right_aligned(), title_area);
    frame.render_widget(totals(state), totals_area);
    frame.render_widget(
        Paragraph::new(trouble.unwrap_or_default()).wrap(Wrap { trim: true }),
        trouble_area,
    );
    if state.opened.is_some() {
        timeline::draw(frame, body, state);
    } else {
        table::draw(frame, body, state);
    }
    frame.render_widget(keys(state), keys_area);
    if state.shows_help {
        help(frame, body);
    }
}

fn title(state: &State) -> Line<'static> {
    let nodes = match &state.nodes[..] {
        [only] => printable(only.name.as_deref().unwrap_or("this node")).into_owned(),
        all => count(all.len(), "node"),
    };
    let parts = [state.scope.clone(), count(state.rows().len(), "container")];
    let rest: Vec<&str> = parts
        .iter()
        .map(String::as_str)
        .filter(|part| !part.is_empty())
        .collect();
    Line::from(vec![
        "cgsight ".cyan().bold(),
        nodes.bold(),
        format!("  {}", printable(&rest.join(", "))).into(),
    ])
}

fn clock(state: &State) -> Line<'static> {
    let Some(frame) = state.frames().max_by_key(|frame| frame.time) else {
        return Line::default();
    };
    let mut spans = vec![Span::from(" ")];
    if let Some(recording) = &frame.snapshot.recording {
        spans.push(
            if recording.is_cut_off {
                " CUT-OFF RECORDING "
            } else {
                " RECORDING "
            }
            .magenta()
            .reversed(),
        );
    }
    if state.back.is_some() {
        let back = frame.snapshot.time.duration_since(frame.time).as_secs();
        spans.push(
            if back > 0 {
                format!(" PAUSED -{back}s ")
            } else {
                " PAUSED ".to_owned()
            }
            .yellow()
            .reversed(),
        );
    }
    spans.push(frame.time.strftime(" %H:%M:%S UTC").to_string().into());
    Line::from(spans)
}

fn totals(state: &State) -> Line<'static> {
    let nodes = || {
        state
            .nodes
            .iter()
            .filter(|node| node.error.is_none())
            .filter_map(|node| Some(&node.frame.as_ref()?.snapshot.node))
    };
    let sum =
        |figure: fn(&NodeFigures) -> Option<f64>| nodes().filter_map(figure).reduce(|a, b| a + b);
    let cpu = [sum(|n| n.used.cpu_cores), sum(|n| n.capacity.cpu_cores)]
        .map(|cores| cell(cores, text::cores));
    let memory = [
        sum(|n| Some(n.used.memory_bytes? as f64)),
        sum(|n| Some(n.capacity.memory_bytes? as f64)),
    ];
    let memory = memory.map(|bytes| cell(bytes, text::bytes));
    let headroom = nodes()
        .filter_map(|node| node.eviction_headroom_bytes)
        .min();
    let headroom_text = Span::from(cell(headroom, |bytes| text::bytes(bytes as f64)));
    let line = Line::from(vec![
        "CPU ".dim(),
        format!("{} of {}", cpu[0], cpu[1]).into(),
        "   memory ".dim(),
        format!("{} of {}", memory[0], memory[1]).into(),
        if state.nodes.len() > 1 {
            "   least headroom "
        } else {
            "   eviction headroom "
        }
        .dim(),
        if headroom.is_some_and(|bytes| bytes < 0) {
            headroom_text.red().bold()
        } else {
            headroom_text
        },
    ]);
    // These are of the moment of the pause, so they would mislead beside an earlier one.
    if state.back.is_some_and(|back| !back.is_zero()) {
        Line::default()
    } else {
        line
    }
}

fn trouble(state: &State) -> Option<Line<'static>> {
    let errors: Vec<&String> = state
        .nodes
        .iter()
        .filter_map(|node| node.error.as_ref())
        .collect();
    let others = if errors.len() > 1 {
        format!("{} are left out; ", count(errors.len(), "node"))
    } else {
        String::new()
    };
    let gaps = state.frames().flat_map(|frame| &frame.gaps);
    let first = errors.into_iter().chain(gaps).next()?;
    Some(Line::from(format!("{others}{}", printable(first)).red()))
}

fn keys(state: &State) -> Line<'static> {
    let filter = format!("/{}", printable(&state.search));
    if state.is_typing {
        return Line::from(vec![
            filter.bold(),
            "█".into(),
            "   Enter keeps it, Esc clears it".dim(),
        ]);
    }
    let pause = (
        "Space",
        if state.back.is_some() {
            "resume"
        } else {
            "pause"
        },
    );
    let filter_key = if state.search.is_empty() {
        ("/", "filter")
    } else {
        (&*filter, "(Esc)")
    };
    let keys = match state.opened {
        Some(_) => vec![("Esc", "back"), ("+ -", "zoom"), pause, ("← →", "step")],
        None => vec![
            ("Enter", "timeline"),
            ("s", "sort"),
            filter_key,
            pause,
            ("← →", "step"),
        ],
    };
    let keys = keys.into_iter().chain([("?", "help"), ("q", "quit")]);
    keys.flat_map(|(key, action)| [key.to_owned().bold(), format!(" {action}  ").dim()])
        .collect()
}

fn help(frame: &mut Frame, body: Rect) {
    let area = body.centered(
        Constraint::Length(68),
        Constraint::Length(HELP.lines().count() as u16 + 2),
    );
    frame.render_widget(Clear, area);
    frame.render_widget(
        Paragraph::new(HELP).block(
            Block::bordered()
                .title(" Help ")
                .padding(Padding::horizontal(1)),
        ),
        area,
    );
}
