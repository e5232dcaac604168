//! The live terminal view.

pub mod command;
mod fetch;
mod rows;
mod state;
mod table;
mod timeline;
mod view;

use std::io::Write;
use std::time::Duration;

use anyhow::Context;
use fetch::{ChartRequest, Charts, Frame};
use futures_util::future::{FutureExt, LocalBoxFuture};
use futures_util::stream::{FuturesUnordered, StreamExt};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use serde::Serialize;
pub use state::Sort;
use state::{Node, State};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::cli::console::{self, cell};
use crate::cli::source::{ask_all, warn};
use crate::model::text;
use crate::model::text::{percent, size};
use crate::model::{Amounts, Subject, Window};
use crate::source::{self, Filter};

pub struct Top {
    pub agents: Vec<source::Node>,
    pub filter: Filter,
    pub sort: Sort,
    pub refresh: Duration,
}

/// What has been asked of one agent. Each has one request out at a time, so a slow one delays only itself.
struct Poll {
    is_busy: bool,
    due: Instant,
    frame_asked: Option<jiff::Timestamp>,
    charts_asked: Option<ChartRequest>,
}

enum Reply {
    Frame { frame: Frame, was_live: bool },
    Charts(Box<Charts>),
}

/// One row of `top -o json`.
#[derive(Serialize)]
struct Listed<'a> {
    node: Option<&'a str>,
    #[serde(flatten)]
    subject: &'a Subject,
    is_running: bool,
    requests: Amounts,
    limits: Amounts,
    used: Amounts,
    window: &'a Window,
    oom_incidents: u64,
}

impl Top {
    pub async fn interact(&self) -> anyhow::Result<()> {
        let mut state = self.state(
            self.agents
                .iter()
                .map(|agent| Node {
                    name: agent.node().map(String::from),
                    ..Node::default()
                })
                .collect(),
        );
        // With one agent there is nothing to show without it, so its error goes to the shell.
        if let [only] = &self.agents[..] {
            state.accept(0, fetch::frame(only, &self.filter, None).await?);
        }
        let mut terminal =
            ratatui::try_init().context("cannot take over the terminal; try -o text")?;
        let result = self.run(&mut terminal, &mut state).await;
        // After a hang-up there is no terminal left to restore.
        let _ = ratatui::try_restore();
        result
    }

    /// Prints the table once. False if some node is missing from it.
    pub async fn print(mut self, as_json: bool) -> anyhow::Result<bool> {
        let frames = ask_all(std::mem::take(&mut self.agents), async |agent| {
            let mut frame = fetch::frame(agent, &self.filter, None).await?;
            // The rows have all that is printed, and a cluster's snapshots are large.
            let snapshot = std::rc::Rc::make_mut(&mut frame.snapshot);
            (snapshot.cgroups, snapshot.pods, snapshot.oom_counts) = Default::default();
            Ok(frame)
        })
        .await?;
        let is_complete = frames.is_complete();
        (frames.values.iter().flat_map(|frame| &frame.gaps)).for_each(|gap| warn(gap));
        if let Some(past) = frames
            .values
            .iter()
            .find(|frame| frame.snapshot.past.is_some())
        {
            warn(&format!("as of {}", text::utc(past.time)));
        }
        let mut state = self.state(frames.values.iter().map(|_| Node::default()).collect());
        frames
            .values
            .into_iter()
            .enumerate()
            .for_each(|(index, frame)| state.accept(index, frame));
        let listed = state.rows().into_iter().map(|(node, row)| Listed {
            node: state.nodes[node].name.as_deref(),
            subject: &row.subject,
            is_running: row.stopped.is_none(),
            requests: row.requests,
            limits: row.limits,
            used: row.used,
            window: &row.window,
            oom_incidents: row.ooms,
        });
        let listed: Vec<Listed> = listed.collect();
        if as_json {
            console::write_json(&listed)?;
        } else {
            write_table(&mut std::io::stdout(), &listed)?;
        }
        Ok(is_complete)
    }

    fn state(&self, nodes: Vec<Node>) -> State {
        let scope = self
            .filter
            .namespace
            .as_ref()
            .map(|namespace| format!("namespace {namespace}"));
        State::new(nodes, scope.unwrap_or_default(), self.sort)
    }

    async fn run(&self, terminal: &mut DefaultTerminal, state: &mut State) -> anyhow::Result<()> {
        let mut events = terminal_events();
        let (mut terminate, mut interrupt) = (
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        let new_poll = |_| Poll {
            is_busy: false,
            due: Instant::now(),
            frame_asked: None,
            charts_asked: None,
        };
        let mut polls: Vec<Poll> = self.agents.iter().map(new_poll).collect();
        let mut replies = FuturesUnordered::new();
        loop {
            terminal.draw(|frame| view::draw(frame, state))?;
            for (index, (poll, charts)) in polls.iter_mut().zip(state.chart_requests()).enumerate()
            {
                if let Some(request) = self.next_request(index, poll, state, charts) {
                    poll.is_busy = true;
                    replies.push(request.map(move |reply| (index, reply)));
                }
            }
            let soonest = polls
                .iter()
                .filter(|poll| !poll.is_busy)
                .map(|poll| poll.due)
                .min();
            tokio::select! {
                event = events.recv() => match event {
                    Some(Event::Key(key)) if !state.press(key) => return Ok(()),
                    Some(_) => {}
                    None => return Ok(()),
                },
                Some((index, reply)) = replies.next() => {
                    polls[index].is_busy = false;
                    receive(state, index, reply);
                }
                () = tokio::time::sleep_until(soonest.unwrap_or(Instant::now() + self.refresh)) => {}
                _ = terminate.recv() => return Ok(()),
                _ = interrupt.recv() => return Ok(()),
            }
        }
    }

    fn next_request(
        &self,
        index: usize,
        poll: &mut Poll,
        state: &State,
        charts: Option<ChartRequest>,
    ) -> Option<LocalBoxFuture<'_, anyhow::Result<Reply>>> {
        if poll.is_busy {
            return None;
        }
        let (agent, node, paused) = (
            &self.agents[index],
            &state.nodes[index],
            state.paused_at(index),
        );
        // Charts come first, or an agent that is slower than the refresh would never be asked for them.
        if let Some(request) = charts
            .filter(|request| node.error.is_none() && poll.charts_asked.as_ref() != Some(request))
        {
            poll.charts_asked = Some(request.clone());
            return Some(
                async move {
                    Ok(Reply::Charts(Box::new(
                        fetch::charts(agent, request).await?,
                    )))
                }
                .boxed_local(),
            );
        }
        let is_due = poll.due <= Instant::now();
        if is_due {
            poll.due = Instant::now() + self.refresh;
        }
        let moment = paused.as_ref().map(|(_, time)| *time);
        let is_wanted =
            moment != poll.frame_asked || (is_due && (moment.is_none() || node.error.is_some()));
        poll.frame_asked = moment;
        let frame = async move {
            Ok(Reply::Frame {
                was_live: moment.is_none(),
                frame: fetch::frame(agent, &self.filter, paused).await?,
            })
        };
        is_wanted.then(|| frame.boxed_local())
    }
}

fn receive(state: &mut State, index: usize, reply: anyhow::Result<Reply>) {
    match reply {
        // It was asked for before the pause, and would move the picture.
        Ok(Reply::Frame { was_live: true, .. }) if state.paused_at(index).is_some() => {}
        Ok(Reply::Frame { frame, .. }) => state.accept(index, frame),
        Ok(Reply::Charts(charts)) => state.nodes[index].charts = *charts,
        Err(error) => state.nodes[index].error = Some(format!("{error:#}")),
    }
}

/// The channel closes when the terminal does.
fn terminal_events() -> mpsc::UnboundedReceiver<Event> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(
        move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {},
    );
    receiver
}

fn write_table(out: &mut impl Write, listed: &[Listed]) -> std::io::Result<()> {
    let row = |row: &Listed| {
        let mut cells = vec![row.subject.to_string()];
        cells.extend(
            [row.used, row.requests, row.limits]
                .map(|amounts| cell(amounts.cpu_cores, text::cores)),
        );
        cells.push(cell(row.window.throttle_ratio, percent));
        cells.extend(
            [
                row.used.memory_bytes,
                row.window.working_set_peak_bytes,
                row.limits.memory_bytes,
            ]
            .map(|bytes| cell(bytes, size)),
        );
        cells.extend([row.oom_incidents.to_string(), cell(row.node, String::from)]);
        cells
    };
    let header = [
        "CONTAINER",
        "CPU",
        "REQUEST",
        "LIMIT",
        "THROTTLED",
        "MEMORY",
        "PEAK",
        "LIMIT",
        "OOM",
        "NODE",
    ];
    text::write_table(out, &header, &listed.iter().map(row).collect::<Vec<_>>())
}
