//! Writing the history: one sample a step for each cgroup that changed, with the step's peaks.

use std::collections::VecDeque;
use std::io;

use rustc_hash::FxHashMap;

use super::descriptions::Descriptions;
use super::files::Files;
use super::piece::Draft;
use super::segment::Shelf;
use super::time::{Origin, Span};
use crate::archive::stored::piece_line::Line;
use crate::model::{CgroupId, Millis, Sample};
use crate::recorder::{SharedRecorder, codec};

/// The longest step. An incident ends one early.
pub const STEP_MS: Millis = 30_000;

#[derive(Debug, Default)]
pub struct Steps {
    /// Where the steps that the recorder still holds begin and end.
    edges: VecDeque<Millis>,
    /// These two are of the open file, which stands on its own.
    descriptions: Descriptions,
    /// Encoded, in which form each takes a tenth of the room.
    last_samples: FxHashMap<CgroupId, Vec<u8>>,
}

impl Steps {
    pub fn is_due(&self, now: Millis) -> bool {
        self.edges.back().is_none_or(|&edge| now >= edge + STEP_MS)
    }

    /// Full-rate samples stand in for whole steps, so they begin at an edge.
    pub fn edge_before(&self, at: Millis) -> Option<Millis> {
        let before = self.edges.iter().rev().find(|&&edge| edge <= at);
        before.or(self.edges.front()).copied()
    }

    /// Writes what has changed about the pods and cgroups, and `lines`, without ending the step.
    pub fn describe(
        &mut self,
        recorder: &SharedRecorder,
        files: &mut Files,
        origin: Origin,
        now: Millis,
        lines: Vec<Line>,
    ) -> io::Result<()> {
        let mut draft = Draft::of(self.descriptions.news(&recorder.lock()));
        draft.lines.extend(lines);
        if !draft.lines.is_empty() {
            files.append(Shelf::History, &draft, origin, Span::moment(now))?;
        }
        Ok(())
    }

    /// Ends the step at `now`. What the recorder did not see, or no longer holds whole, is left as a gap.
    pub fn write(
        &mut self,
        recorder: &SharedRecorder,
        files: &mut Files,
        origin: Origin,
        now: Millis,
        lines: Vec<Line>,
    ) -> io::Result<()> {
        let held = recorder.lock();
        let kept_since = held.kept_since();
        let lost = (0, kept_since.max(held.forgotten_until()));
        let unseen = Vec::from_iter(std::iter::once(lost).chain(held.pauses().iter().copied()));
        drop(held);
        for (from, until) in unseen.into_iter().filter(|&(from, _)| from < now) {
            let edge = self.edges.back().copied();
            if edge.is_some_and(|edge| edge >= until) {
                continue;
            }
            if edge.is_some_and(|edge| edge < from) {
                self.write_until(recorder, files, origin, from, Vec::new())?;
            }
            files.close(Shelf::History);
            self.edges.push_back(until.min(now));
        }
        self.edges.retain(|&edge| edge >= kept_since.min(now));
        self.write_until(recorder, files, origin, now, lines)?;
        recorder.lock().stored_until = Some(now);
        Ok(())
    }

    fn write_until(
        &mut self,
        recorder: &SharedRecorder,
        files: &mut Files,
        origin: Origin,
        now: Millis,
        lines: Vec<Line>,
    ) -> io::Result<()> {
        files.close_if_done(Shelf::History, origin, now);
        if !files.is_open(Shelf::History) {
            (self.descriptions, self.last_samples) = Default::default();
        }
        let held = recorder.lock();
        let mut draft = Draft::of(self.descriptions.news(&held));
        let ids = Vec::from_iter(held.all_records().iter().map(|record| record.info.id));
        drop(held);
        draft.lines.extend(lines);
        self.last_samples
            .retain(|id, _| ids.binary_search(id).is_ok());

        // After an outage it catches up in steps of the usual length.
        loop {
            let from = self.edges.back().map_or(now, |&edge| edge.min(now));
            let until = if now - from < 2 * STEP_MS {
                now
            } else {
                from + STEP_MS
            };
            let span = Span { from, until };
            for &id in ids.iter().filter(|_| !span.is_empty()) {
                self.add(recorder, id, span, &mut draft);
            }
            files.append(Shelf::History, &std::mem::take(&mut draft), origin, span)?;
            self.edges.extend((until > from).then_some(until));
            if until == now {
                return Ok(());
            }
        }
    }

    fn add(&mut self, recorder: &SharedRecorder, id: CgroupId, span: Span, draft: &mut Draft) {
        let continues = self.last_samples.contains_key(&id);
        let summary = recorder.lock().record(id).and_then(|record| {
            let has_news = !continues || record.history.latest().at > span.from;
            has_news.then(|| record.history.summary(span.from, span.until))?
        });
        let Some((first, merged)) = summary else {
            return;
        };
        let kept = self.last_samples.entry(id).or_default();
        let (mut last, mut bytes) = (Sample::default(), Vec::new());
        codec::decode(&mut last, &mut &kept[..]);
        for sample in (!continues).then_some(first).into_iter().chain(merged) {
            codec::encode(&last, &sample, &mut bytes);
            last = sample;
        }
        kept.clear();
        codec::encode(&Sample::default(), &last, kept);
        if !bytes.is_empty() {
            draft.add_samples(id, &bytes, continues);
        }
    }
}
