//! Reading the samples of some cgroups of one run, from the files and the recorder.

use std::fs::File;

use rustc_hash::{FxHashMap, FxHashSet};

use super::line::Line;
use super::piece::Piece;
use super::segment::{Segment, Shelf};
use super::time::Span;
use super::track::{Stretch, Track};
use super::{STEP_MS, Store};
use crate::model::{CgroupId, MAX_MILLIS, Millis, Sample};
use crate::recorder::{SharedRecorder, codec};

/// How many steps are in memory at a time: about two megabytes.
const STEPS_AT_ONCE: u64 = 25_000;
/// What a track takes beside its steps, in steps.
const STEPS_PER_TRACK: u64 = 10;

#[derive(Debug)]
struct Tracks {
    span: Span,
    by_id: FxHashMap<CgroupId, Track>,
    /// Where steps end.
    edges: Vec<Millis>,
}

/// The state of reading one file.
#[derive(Default)]
struct Cursor {
    slots: Option<Vec<Option<usize>>>,
    /// The last sample of each cgroup of which none has been missed.
    chains: FxHashMap<CgroupId, Sample>,
    until: Option<Millis>,
}

impl Store {
    /// The track of each of `ids`, with what `live` holds of it, if that is of the same run.
    pub(super) fn tracks(
        &self,
        segments: &[Segment],
        live: Option<&SharedRecorder>,
        ids: &[CgroupId],
        span: Span,
    ) -> impl Iterator<Item = Track> {
        let stored = (segments.iter().filter_map(|it| it.sampled))
            .reduce(Span::join)
            .unwrap_or_default()
            .within(span);
        let steps = stored.until.saturating_sub(stored.from) / STEP_MS + STEPS_PER_TRACK;
        let batches = ids.chunks((STEPS_AT_ONCE / steps).max(1) as usize);
        batches.flat_map(move |ids| {
            let tracks = self.read_tracks(segments, &ids.iter().copied().collect(), span);
            ids.iter().map(move |&id| tracks.of(id, live))
        })
    }

    fn read_tracks(&self, segments: &[Segment], ids: &FxHashSet<CgroupId>, span: Span) -> Tracks {
        let mut tracks = Tracks {
            span,
            by_id: FxHashMap::default(),
            edges: Vec::new(),
        };
        for segment in segments {
            let mut cursor = Cursor::default();
            self.for_each_piece(segment.name, |file, piece| {
                let is_step = segment.name.shelf == Shelf::History;
                let is_needed =
                    piece.span.from <= span.until && (is_step || piece.span.until >= span.from);
                if !is_needed {
                    return Some(());
                }
                tracks.read(file, piece, is_step, ids, &mut cursor)
            });
        }
        tracks
    }
}

impl Tracks {
    /// `None` if any of it is damaged.
    fn read(
        &mut self,
        file: &File,
        piece: &Piece,
        is_step: bool,
        ids: &FxHashSet<CgroupId>,
        cursor: &mut Cursor,
    ) -> Option<()> {
        if cursor.slots.is_none() && (is_step || !piece.span.is_empty()) {
            piece.for_each_line(
                file,
                |text| text.starts_with(Line::FIELDS),
                |line| {
                    if let Line::Fields(names) = line {
                        cursor.slots = Some(codec::slots_of(&names));
                    }
                },
            )?;
        }
        let Some(slots) = cursor.slots.as_ref().filter(|_| !piece.span.is_empty()) else {
            return Some(());
        };
        if !is_step || cursor.until != Some(piece.span.from) {
            cursor.chains.clear();
        }
        let entries = piece.index(file, |id| ids.contains(&id))?;
        cursor.until = Some(piece.span.until);
        let mut outcome = Some(());
        for entry in entries {
            let start = match entry.continues {
                true => cursor.chains.remove(&entry.id),
                false => Some(Sample::default()),
            };
            let Some(mut sample) = start else { continue };
            let Some(bytes) = entry.samples(file) else {
                cursor.chains.remove(&entry.id);
                outcome = None;
                continue;
            };
            let track = self.by_id.entry(entry.id).or_default();
            let stretches = if is_step {
                &mut track.coarse
            } else {
                &mut track.fine
            };
            if !is_step
                || stretches
                    .last()
                    .is_none_or(|last| last.span.until != piece.span.from)
            {
                stretches.reserve_exact(1);
                stretches.push(Stretch {
                    span: piece.span,
                    ..Stretch::default()
                });
            }
            let (run, mut rest) = (&mut stretches.last_mut()?.run, &bytes[..]);
            while !rest.is_empty() {
                codec::decode_with(&mut sample, &mut rest, |bit| {
                    slots.get(bit).copied().flatten()
                })?;
                // Each file begins with the sample that the one before ended with.
                let is_repeat = is_step && Some(sample.at) <= run.last_at();
                if !is_repeat && sample.at.max(sample.span) <= MAX_MILLIS {
                    run.push_since(self.span.from.saturating_sub(2 * STEP_MS), &sample);
                }
            }
            cursor.chains.insert(entry.id, sample);
        }
        if is_step {
            self.edges.push(piece.span.until);
            for id in cursor.chains.keys() {
                self.by_id.get_mut(id)?.coarse.last_mut()?.span.until = piece.span.until;
            }
        }
        outcome
    }

    fn of(&self, id: CgroupId, live: Option<&SharedRecorder>) -> Track {
        let mut track = self.by_id.get(&id).cloned().unwrap_or_default();
        let Some(recorder) = live.map(SharedRecorder::lock) else {
            return track;
        };
        let (kept_since, until) = (recorder.kept_since(), recorder.now());
        let is_stored = track
            .coarse
            .iter()
            .any(|it| it.span.from < kept_since && kept_since < it.span.until);
        let edge = self
            .edges
            .iter()
            .find(|&&edge| is_stored && edge >= kept_since);
        let span = Span {
            from: edge.copied().unwrap_or(kept_since),
            until,
        };
        if let Some(record) = recorder.record(id).filter(|_| span.touches(self.span)) {
            let wanted = span.within(self.span);
            // The sample after the last that is wanted tells how much CPU time fell before it.
            let run = record
                .history
                .excerpt(wanted.from, wanted.until.saturating_add(STEP_MS));
            track.fine.push(Stretch { span, run });
        }
        track
    }
}
