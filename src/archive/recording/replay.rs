//! Feeding a recording to a recorder in the order in which it happened.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::iter::Peekable;

use jiff::Timestamp;

use super::reader::Recording;
use crate::archive::rebuild::{Event, Rebuilder};
use crate::model::{CgroupId, Millis, Sample, WallClock};
use crate::recorder::{Recorder, SharedRecorder, codec};

const TICK_MS: Millis = 100;

/// A cgroup's next sample, and those still encoded.
#[derive(Debug, Default)]
struct Cursor {
    sample: Sample,
    runs: VecDeque<Vec<u8>>,
    offset: usize,
    /// The newest time that earlier runs reached. Runs overlap, so each is skipped up to it.
    covered: Option<Millis>,
}

impl Cursor {
    fn step(&mut self, slots: &[Option<usize>]) -> Option<Millis> {
        loop {
            let bytes = self.runs.front()?;
            let mut rest = &bytes[self.offset..];
            let slot_for = |bit: usize| slots.get(bit).copied().flatten();
            if codec::decode_with(&mut self.sample, &mut rest, slot_for).is_none() {
                self.covered = self
                    .covered
                    .max((self.offset > 0).then_some(self.sample.at));
                (self.sample, self.offset) = (Sample::default(), 0);
                self.runs.pop_front();
                continue;
            }
            self.offset = bytes.len() - rest.len();
            if Some(self.sample.at) > self.covered {
                return Some(self.sample.at);
            }
        }
    }
}

#[derive(Debug)]
pub struct Replay {
    recorder: SharedRecorder,
    wall: WallClock,
    until: Millis,
    slots: Vec<Option<usize>>,
    events: Peekable<std::vec::IntoIter<(Millis, Event)>>,
    cursors: BTreeMap<CgroupId, Cursor>,
    /// By time and then id, which puts a pod before its containers.
    next_samples: BinaryHeap<Reverse<(Millis, CgroupId)>>,
    rebuilder: Rebuilder,
}

impl Recording {
    /// The replay gives the incidents that the live agent gave.
    pub fn into_replay(self) -> Replay {
        Replay::new(self, Recorder::without_detection(Default::default()))
    }

    /// Finds the incidents again from the samples alone.
    #[cfg(test)]
    pub fn into_fresh_analysis(mut self) -> Replay {
        self.events
            .retain(|(_, event)| !matches!(event, Event::Incident(_)));
        Replay::new(self, Recorder::new(Default::default()))
    }
}

impl Replay {
    fn new(recording: Recording, mut recorder: Recorder) -> Self {
        recorder.recording = Some(recording.span());
        recorder.since = recording.from;
        let Recording {
            wall,
            from,
            until,
            mut events,
            runs,
            slots,
            ..
        } = recording;
        for (at, event) in &mut events {
            if matches!(event, Event::Incident(_) | Event::Leak(..)) {
                *at = (*at).min(until);
            }
        }
        events.sort_by_key(|(at, event)| (*at, matches!(event, Event::Ended(_))));
        let mut cursors = BTreeMap::<CgroupId, Cursor>::new();
        runs.into_iter()
            .for_each(|run| cursors.entry(run.id).or_default().runs.push_back(run.bytes));
        let next_samples = cursors
            .iter_mut()
            .filter_map(|(&id, cursor)| Some(Reverse((cursor.step(&slots)?, id))));
        let mut replay = Self {
            recorder: SharedRecorder::new(recorder),
            next_samples: next_samples.collect(),
            events: events.into_iter().peekable(),
            rebuilder: Rebuilder::default(),
            wall,
            until,
            slots,
            cursors,
        };
        replay.play(from, from);
        replay
    }

    pub fn recorder(&self) -> SharedRecorder {
        self.recorder.clone()
    }

    /// Plays on to `time`, or to the end if that is earlier. It never goes back.
    pub fn advance_to(&mut self, time: Timestamp) {
        match self.wall.millis(time) {
            at if at >= self.until => self.play(Millis::MAX, self.until),
            at => self.play(at, at),
        }
    }

    #[cfg(any(test, fuzzing))]
    pub fn finish(mut self) -> SharedRecorder {
        self.advance_to(Timestamp::MAX);
        self.recorder
    }

    fn play(&mut self, limit: Millis, clock: Millis) {
        let shared = self.recorder.clone();
        let mut recorder = shared.lock();
        loop {
            let sample = self
                .next_samples
                .peek()
                .map(|next| next.0)
                .filter(|&(at, _)| at <= limit);
            let bound = sample.map_or(limit, |(at, _)| at);
            // A cgroup is found before its first sample, and ends after its last.
            let is_first = |(at, event): &(Millis, Event)| {
                *at < bound
                    || (*at == bound && (sample.is_none() || !matches!(event, Event::Ended(_))))
            };
            let event = self.events.next_if(is_first);
            let Some(at) = event
                .as_ref()
                .map(|(at, _)| *at)
                .or(sample.map(|(at, _)| at))
            else {
                break;
            };
            if at.min(clock) >= recorder.now() + TICK_MS {
                recorder.advance(at.min(clock), self.wall);
            }
            match (event, sample) {
                (Some((at, event)), _) => self.rebuilder.apply(at, event, &mut recorder),
                (None, Some((_, id))) => self.observe(id, &mut recorder),
                (None, None) => break,
            }
        }
        recorder.advance(clock, self.wall);
    }

    fn observe(&mut self, id: CgroupId, recorder: &mut Recorder) {
        self.next_samples.pop();
        if let Some(cursor) = self.cursors.get_mut(&id) {
            recorder.observe(id, &cursor.sample);
            self.next_samples
                .extend(cursor.step(&self.slots).map(|at| Reverse((at, id))));
        }
    }
}
