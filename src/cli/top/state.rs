//! What the view shows, and how keys change it.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::fetch::{ChartRequest, Charts, Frame};
use super::rows::{Identity, Row};
use crate::model::Snapshot;
use crate::model::{HISTORY, WINDOW};
use crate::source::Span;

const TIMELINE_WINDOWS: [Duration; 4] = [
    Duration::from_secs(15),
    Duration::from_secs(60),
    Duration::from_secs(300),
    HISTORY,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Sort {
    Cpu,
    Throttle,
    Memory,
    Peak,
    Pressure,
    Oom,
    Name,
}

#[derive(Default)]
pub struct Node {
    pub name: Option<String>,
    pub frame: Option<Frame>,
    pub charts: Charts,
    pub error: Option<String>,
}

/// A row's node, and its identity there.
type Key = (usize, Identity);

pub struct State {
    pub nodes: Vec<Node>,
    pub scope: String,
    pub sort: Sort,
    pub is_reversed: bool,
    pub search: String,
    pub is_typing: bool,
    pub shows_services: bool,
    pub shows_help: bool,
    /// While paused: how far the view has stepped back.
    pub back: Option<Duration>,
    /// The open timeline's row, as last seen.
    pub opened: Option<(usize, Row)>,
    zoom: usize,
    selected: Option<Key>,
    /// The first row on the screen, and how many fit. Drawing sets these and `chart_points`.
    pub offset: usize,
    pub page: usize,
    pub chart_points: u32,
}

impl State {
    pub fn new(nodes: Vec<Node>, scope: String, sort: Sort) -> Self {
        Self {
            nodes,
            scope,
            sort,
            is_reversed: false,
            search: String::new(),
            is_typing: false,
            shows_services: false,
            shows_help: false,
            back: None,
            opened: None,
            zoom: 1,
            selected: None,
            offset: 0,
            page: 0,
            chart_points: 0,
        }
    }

    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.nodes.iter().filter_map(|node| node.frame.as_ref())
    }

    /// Filtered and sorted, each with its node. A node that stopped answering shows no stale rows.
    pub fn rows(&self) -> Vec<(usize, &Row)> {
        let answering = self
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.error.is_none());
        let mut rows: Vec<(usize, &Row)> = answering
            .flat_map(|(index, node)| {
                node.frame
                    .iter()
                    .flat_map(|f| &f.rows)
                    .map(move |row| (index, row))
            })
            .collect();
        let shows_services = self.shows_services || rows.iter().all(|(_, row)| row.is_service);
        let search = self.search.to_lowercase();
        let is_found = |node: usize, row: &Row| {
            let node = self.nodes[node]
                .name
                .as_deref()
                .filter(|_| self.nodes.len() > 1)
                .unwrap_or_default();
            search.is_empty()
                || format!("{} {node}", row.subject)
                    .to_lowercase()
                    .contains(&search)
        };
        rows.retain(|&(node, row)| (shows_services || !row.is_service) && is_found(node, row));
        let figure = |row: &Row| match self.sort {
            // Whole millicores, so that idle rows do not swap places on noise.
            Sort::Cpu => row.used.cpu_cores.map(|cores| (cores * 1000.0).round()),
            Sort::Throttle => row.throttling_rank(),
            Sort::Memory => row.used.memory_bytes.map(|bytes| bytes as f64),
            Sort::Peak => row.window.working_set_peak_bytes.map(|bytes| bytes as f64),
            Sort::Pressure => row.pressure(),
            Sort::Oom => Some(row.ooms as f64),
            Sort::Name => None,
        };
        let name = |row: &Row| {
            (
                row.subject.namespace.clone(),
                row.subject.pod.clone(),
                row.identity.1.clone(),
            )
        };
        rows.sort_by(|(_, a), (_, b)| {
            figure(b)
                .unwrap_or(-1.0)
                .total_cmp(&figure(a).unwrap_or(-1.0))
                .then_with(|| name(a).cmp(&name(b)))
        });
        if self.is_reversed {
            rows.reverse();
        }
        rows
    }

    /// The cursor follows its row through a new sort order.
    pub fn cursor(&self, rows: &[(usize, &Row)]) -> usize {
        let is_selected = |(node, row): &(usize, &Row)| {
            self.selected
                .as_ref()
                .is_some_and(|key| key.0 == *node && key.1 == row.identity)
        };
        rows.iter().position(is_selected).unwrap_or(0)
    }

    pub fn timeline_window(&self) -> Duration {
        TIMELINE_WINDOWS[self.zoom]
    }

    pub fn accept(&mut self, index: usize, frame: Frame) {
        if let Some((_, opened)) = self.opened.as_mut().filter(|(node, _)| *node == index)
            && let Some(row) = frame
                .rows
                .iter()
                .find(|row| row.identity == opened.identity)
        {
            *opened = row.clone();
        }
        let node = &mut self.nodes[index];
        node.name = node.name.take().or(frame.snapshot.host.node_name.clone());
        (node.frame, node.error) = (Some(frame), None);
    }

    /// While paused: the snapshot that the node was paused on, and the moment to show.
    pub fn paused_at(&self, index: usize) -> Option<(Rc<Snapshot>, Timestamp)> {
        let snapshot = &self.nodes[index].frame.as_ref()?.snapshot;
        Some((
            snapshot.clone(),
            snapshot.time.checked_sub(self.back?).ok()?,
        ))
    }

    /// For each node, the samples that the screen needs.
    pub fn chart_requests(&self) -> Vec<Option<ChartRequest>> {
        let rows = self.rows();
        let request = |(index, node): (usize, &Node)| {
            let (mut ids, window, timeline_of) = match &self.opened {
                Some((node, _)) if *node != index => return None,
                Some((_, row)) => (
                    row.ids.clone(),
                    self.timeline_window(),
                    Some(row.subject.clone()),
                ),
                None => {
                    let on_screen = rows
                        .iter()
                        .skip(self.offset)
                        .take(self.page)
                        .filter(|(node, _)| *node == index);
                    (
                        on_screen
                            .flat_map(|(_, row)| row.ids.iter().copied())
                            .collect(),
                        WINDOW,
                        None,
                    )
                }
            };
            ids.sort_unstable();
            let step = Duration::from_millis(
                window
                    .checked_div(self.chart_points)?
                    .as_millis()
                    .div_ceil(100) as u64
                    * 100,
            );
            // An agent gives whole steps only, so both ends lose some.
            let span = Span::until(node.frame.as_ref()?.time, window + 2 * step);
            (!ids.is_empty()).then_some(ChartRequest {
                ids,
                span,
                step,
                timeline_of,
            })
        };
        self.nodes.iter().enumerate().map(request).collect()
    }

    /// False when the key quits.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            code if self.is_typing => self.type_search(code),
            _ if self.shows_help => self.shows_help = false,
            KeyCode::Char('q') => return false,
            KeyCode::Char('?') => self.shows_help = true,
            KeyCode::Char(' ' | 'p') => self.back = self.back.xor(Some(Duration::ZERO)),
            KeyCode::Left | KeyCode::Char('h') => self.step(1),
            KeyCode::Right | KeyCode::Char('l') => self.step(-1),
            KeyCode::Char('[') => self.step(15),
            KeyCode::Char(']') => self.step(-15),
            code if self.opened.is_some() => self.press_in_timeline(code),
            code => self.press_in_table(code),
        }
        true
    }

    fn type_search(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(c) => self.search.push(c),
            KeyCode::Backspace => drop(self.search.pop()),
            KeyCode::Esc => self.search.clear(),
            _ => {}
        }
        self.is_typing = !matches!(code, KeyCode::Esc | KeyCode::Enter);
    }

    fn press_in_timeline(&mut self, code: KeyCode) {
        match code {
            KeyCode::Esc | KeyCode::Enter | KeyCode::Backspace => self.opened = None,
            KeyCode::Char('+' | '=') => self.zoom = self.zoom.saturating_sub(1),
            KeyCode::Char('-') => self.zoom = (self.zoom + 1).min(TIMELINE_WINDOWS.len() - 1),
            _ => {}
        }
    }

    fn press_in_table(&mut self, code: KeyCode) {
        match code {
            KeyCode::Up | KeyCode::Char('k') => self.move_cursor(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_cursor(1),
            KeyCode::PageUp => self.move_cursor(-(self.page as isize)),
            KeyCode::PageDown => self.move_cursor(self.page as isize),
            KeyCode::Home | KeyCode::Char('g') => self.selected = None,
            KeyCode::End | KeyCode::Char('G') => self.move_cursor(isize::MAX),
            KeyCode::Char('s') => {
                let all = <Sort as clap::ValueEnum>::value_variants();
                (self.sort, self.selected) = (all[(self.sort as usize + 1) % all.len()], None);
            }
            KeyCode::Char('r') => (self.is_reversed, self.selected) = (!self.is_reversed, None),
            KeyCode::Char('a') => self.shows_services = !self.shows_services,
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Esc => self.search.clear(),
            KeyCode::Enter => {
                let rows = self.rows();
                self.opened = rows
                    .get(self.cursor(&rows))
                    .map(|&(node, row)| (node, row.clone()));
            }
            _ => {}
        }
    }

    fn move_cursor(&mut self, by: isize) {
        let rows = self.rows();
        let index = self
            .cursor(&rows)
            .saturating_add_signed(by)
            .min(rows.len().saturating_sub(1));
        self.selected = rows
            .get(index)
            .map(|(node, row)| (*node, row.identity.clone()));
    }

    fn step(&mut self, seconds_back: i64) {
        let held = self
            .frames()
            .map(|frame| {
                frame
                    .snapshot
                    .time
                    .duration_since(frame.snapshot.since)
                    .as_secs()
                    - 1
            })
            .max();
        let furthest = held.unwrap_or(0).clamp(0, HISTORY.as_secs() as i64);
        let back = self.back.map_or(0, |back| back.as_secs() as i64) + seconds_back;
        if self.back.is_some() || back > 0 {
            self.back = Some(Duration::from_secs(back.clamp(0, furthest) as u64));
        }
    }
}
