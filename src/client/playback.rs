//! A recording at a chosen moment, standing still or playing in real time.

use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::ensure;
use jiff::Timestamp;

use crate::model::text;
use crate::recorder::SharedRecorder;
use crate::recorder::recording::{Recording, Replay};

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    At(Timestamp),
    AfterStart(Duration),
    BeforeEnd(Duration),
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let moment = text
            .parse()
            .map(Self::At)
            .or_else(|_| text::parse_duration(text).map(Self::AfterStart));
        moment.map_err(|_| "expected a time such as 2026-03-01T04:05:00Z, or an offset such as 90s")
    }
}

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
            Some(Moment::BeforeEnd(offset)) => end.saturating_sub(offset)?,
        };
        ensure!(
            (start..=end).contains(&from),
            "the recording runs from {start} to {end}; give --at a moment within it"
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
