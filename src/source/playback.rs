//! A recording at a chosen moment, standing still or playing in real time.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use jiff::Timestamp;

use super::local::Local;
use super::moment::Moment;
use super::node::{Answer, Node, NodeSource};
use super::query::{IncidentQuery, Incidents, SampleQuery, Selector, Span};
use crate::archive::recording::{Recording, Replay, Request};
use crate::model::{Series, Slowdown, Snapshot};
use crate::recorder::SharedRecorder;

pub struct Playback {
    replay: Replay,
    from: Timestamp,
    end: Timestamp,
    playing_since: Option<Instant>,
}

impl Playback {
    /// Stands at `moment`, or at the end.
    pub fn new(recording: Recording, moment: Option<Moment>) -> anyhow::Result<Self> {
        let (start, end) = (recording.span().start, recording.span().end);
        let from = match moment {
            None => end,
            Some(Moment::At(time)) => time,
            Some(Moment::AfterStart(offset)) => start.saturating_add(offset)?,
            Some(Moment::BeforeEnd(offset)) => end.saturating_sub(offset)?.max(start),
            Some(moment) => moment.before(end)?,
        };
        ensure!(
            (start..=end).contains(&from),
            "the recording runs from {start} to {end}; choose a moment within it"
        );
        let mut playback = Self {
            replay: recording.into_replay(),
            from,
            end,
            playing_since: None,
        };
        playback.catch_up();
        Ok(playback)
    }

    pub fn playing(self) -> Self {
        Self {
            playing_since: Some(Instant::now()),
            ..self
        }
    }

    /// Moves to where playing has got to. False once that is the end.
    pub fn catch_up(&mut self) -> bool {
        let played = self
            .playing_since
            .map_or(Duration::ZERO, |since| since.elapsed());
        let now = self.from.saturating_add(played).unwrap_or(self.end);
        self.replay.advance_to(now);
        now < self.end
    }

    pub fn recorder(&self) -> SharedRecorder {
        self.replay.recorder()
    }
}

/// A replay only goes forward, so a recording is opened again for another moment.
type Reopen = Rc<dyn Fn() -> anyhow::Result<Recording>>;

/// A recording as a source.
#[derive(Clone)]
pub struct Replayed {
    playback: Rc<RefCell<Playback>>,
    local: Local,
    reopen: Reopen,
}

impl Replayed {
    pub fn new(
        recording: Recording,
        reopen: Reopen,
        moment: Option<Moment>,
    ) -> anyhow::Result<Self> {
        let playback = Playback::new(recording, moment)?;
        Ok(Self {
            local: playback.recorder().into(),
            playback: Rc::new(playback.into()),
            reopen,
        })
    }

    pub fn playing(self) -> Self {
        self.playback.borrow_mut().playing_since = Some(Instant::now());
        self
    }

    fn caught_up(&self) -> &dyn NodeSource {
        self.playback.borrow_mut().catch_up();
        &self.local
    }
}

impl NodeSource for Replayed {
    fn name(&self) -> &str {
        "the recording"
    }

    fn at(&self, past: Option<Timestamp>) -> anyhow::Result<Node> {
        Ok(Rc::new(match past.map(Moment::At) {
            None => self.clone(),
            moment => Self::new((self.reopen)()?, Rc::clone(&self.reopen), moment)?,
        }))
    }

    fn snapshot(&self) -> Answer<'_, Snapshot> {
        self.caught_up().snapshot()
    }

    fn incidents<'a>(&'a self, query: &'a IncidentQuery) -> Answer<'a, Incidents> {
        self.caught_up().incidents(query)
    }

    fn samples<'a>(&'a self, query: &'a SampleQuery) -> Answer<'a, Vec<Series>> {
        self.caught_up().samples(query)
    }

    fn causes<'a>(&'a self, selector: &'a Selector, span: Span) -> Answer<'a, Vec<Slowdown>> {
        self.caught_up().causes(selector, span)
    }

    fn export<'a>(&'a self, request: &'a Request) -> Answer<'a, Vec<u8>> {
        self.caught_up().export(request)
    }
}
