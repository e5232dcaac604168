//! Reading the samples of some cgroups of one run, from the files and the recorder.

use std::fs::File;

use rustc_hash::{FxHashMap, FxHashSet};

use super::piece::Piece;
use super::segment::{Segment, Shelf};
use super::time::Span;
use super::track::{Stretch, THINNED_FROM_MS, Track};
use super::{STEP_MS, Store};
use crate::archive::stored::piece_line::Line;
use crate::model::{CgroupId, MAX_MILLIS, Millis, Sample, WallClock};
use crate::recorder::history::Merging;
use crate::recorder::{SharedRecorder, codec};

/// How many cgroups' 15 minutes are in memory at a time: a few megabytes.
const TRACKS_AT_ONCE: usize = 1000;

#[derive(Debug)]
pub struct Tracks {
    ids: FxHashSet<CgroupId>,
    span: Span,
    by_id: FxHashMap<CgroupId, Track>,
    /// Where steps end.
    edges: Vec<Millis>,
    /// A grid so coarse that the steps within each of its own are merged.
    grid: Option<(Millis, WallClock)>,
    /// What waits to be added to the last stretch of each track.
    merging: FxHashMap<CgroupId, Merging>,
    bytes: usize,
}

/// The state of reading one file.
#[derive(Default)]
struct Cursor {
    slots: Option<Vec<Option<usize>>>,
    /// The last sample of each cgroup of which none has been missed.
    chains: FxHashMap<CgroupId, Box<Sample>>,
    until: Option<Millis>,
}

impl Store {
    /// The track of each of `ids` over a short `span`, with what `live` holds of it, if that is of the same run.
    pub(super) fn tracks(
        &self,
        segments: &[Segment],
        live: Option<&SharedRecorder>,
        ids: &[CgroupId],
        span: Span,
    ) -> impl Iterator<Item = Track> {
        ids.chunks(TRACKS_AT_ONCE).flat_map(move |ids| {
            let mut tracks = Tracks::of(ids.iter().copied(), span);
            self.read_tracks(segments, &mut tracks, &|_| true);
            ids.iter().map(move |&id| tracks.copy(id, live))
        })
    }

    pub(super) fn read_tracks(
        &self,
        segments: &[Segment],
        tracks: &mut Tracks,
        goes_on: &dyn Fn(&Tracks) -> bool,
    ) {
        let history = segments.iter().filter(|it| it.name.shelf == Shelf::History);
        let stepped = Span::merged(history.flat_map(|it| it.watched.iter().copied()));
        let span = tracks.span;
        for segment in segments {
            let (mut cursor, is_step) = (Cursor::default(), segment.name.shelf == Shelf::History);
            self.for_each_piece(segment.name, |file, piece| {
                let is_in_steps = || stepped.iter().any(|it| it.within(piece.span) == piece.span);
                let adds_detail =
                    || piece.span.until >= span.from && !(tracks.grid.is_some() && is_in_steps());
                if piece.span.from > span.until || !(is_step || adds_detail()) || !goes_on(tracks) {
                    return Some(());
                }
                tracks.read(file, piece, is_step, &mut cursor)
            });
            if !goes_on(tracks) {
                return;
            }
        }
    }
}

impl Tracks {
    pub fn of(ids: impl Iterator<Item = CgroupId>, span: Span) -> Self {
        Self {
            ids: ids.collect(),
            span,
            by_id: FxHashMap::default(),
            edges: Vec::new(),
            grid: None,
            merging: FxHashMap::default(),
            bytes: 0,
        }
    }

    /// So that a track takes no more room than its points do, however many steps each has.
    pub fn thin_for(&mut self, step: Millis, wall: WallClock) {
        self.grid = (step >= THINNED_FROM_MS).then_some((step, wall));
    }

    /// About how much it has read into memory.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `None` if any of it is damaged.
    fn read(
        &mut self,
        file: &File,
        piece: &Piece,
        is_step: bool,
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
        let entries = piece.samples(file, |id| self.ids.contains(&id))?;
        cursor.until = Some(piece.span.until);
        let mut outcome = Some(());
        for (entry, bytes) in entries.iter() {
            let known = cursor.chains.remove(&entry.id);
            let start = if entry.continues {
                known
            } else {
                Some(Box::default())
            };
            let Some(mut sample) = start else { continue };
            let Some(mut rest) = bytes else {
                outcome = None;
                continue;
            };
            self.open_stretch(entry.id, piece.span, is_step);
            while !rest.is_empty() {
                codec::decode_with(&mut sample, &mut rest, |bit| {
                    slots.get(bit).copied().flatten()
                })?;
                if sample.at.max(sample.span) <= MAX_MILLIS {
                    self.add(entry.id, &sample, is_step)?;
                }
            }
            cursor.chains.insert(entry.id, sample);
        }
        if is_step {
            self.edges.push(piece.span.until);
            // The keeper leaves out only a cgroup that has not changed.
            for id in cursor.chains.keys() {
                self.by_id.get_mut(id)?.coarse.last_mut()?.span.until = piece.span.until;
            }
        }
        outcome
    }

    /// Unless the last one goes on.
    fn open_stretch(&mut self, id: CgroupId, span: Span, is_step: bool) {
        let last = self.by_id.get(&id).and_then(|track| track.coarse.last());
        if is_step && last.is_some_and(|last| last.span.until == span.from) {
            return;
        }
        if is_step {
            self.end_merge(id);
        }
        let stretches = self.by_id.entry(id).or_default().stretches(is_step);
        stretches.reserve_exact(1);
        stretches.push(Stretch {
            span,
            ..Stretch::default()
        });
        self.bytes += size_of::<Stretch>();
    }

    fn add(&mut self, id: CgroupId, sample: &Sample, is_step: bool) -> Option<()> {
        let run = &self.by_id.get_mut(&id)?.stretches(is_step).last()?.run;
        let (pushed, merging) = (run.last_at(), self.merging.get_mut(&id).filter(|_| is_step));
        // Each file begins with the sample that the one before ended with.
        if is_step && Some(sample.at) <= merging.as_ref().map(|it| it.at()).or(pushed) {
            return Some(());
        }
        let (Some((step, wall)), Some(pushed), true) = (self.grid, pushed, is_step) else {
            return self.push(id, sample, is_step);
        };
        let step_after = |at: Millis| wall.unix_ms(at).div_euclid(step as i64);
        match merging {
            Some(merging) if step_after(pushed) == step_after(sample.at.saturating_sub(1)) => {
                merging.add(sample);
            }
            _ => {
                self.end_merge(id);
                self.merging.insert(id, Merging::of(sample));
            }
        }
        Some(())
    }

    fn end_merge(&mut self, id: CgroupId) {
        if let Some(merging) = self.merging.remove(&id) {
            self.push(id, &merging.finish(), true);
        }
    }

    fn push(&mut self, id: CgroupId, sample: &Sample, is_step: bool) -> Option<()> {
        let run = &mut self.by_id.get_mut(&id)?.stretches(is_step).last_mut()?.run;
        let had = run.bytes.capacity();
        run.push_since(self.span.from.saturating_sub(2 * STEP_MS), sample);
        self.bytes += run.bytes.capacity() - had;
        Some(())
    }

    pub fn take(&mut self, id: CgroupId, live: Option<&SharedRecorder>) -> Track {
        self.end_merge(id);
        let track = self.by_id.remove(&id).unwrap_or_default();
        self.with_held(id, track, live)
    }

    /// For an id that may be asked for again.
    fn copy(&mut self, id: CgroupId, live: Option<&SharedRecorder>) -> Track {
        let track = self.by_id.get(&id).cloned().unwrap_or_default();
        self.with_held(id, track, live)
    }

    fn with_held(
        &mut self,
        id: CgroupId,
        mut track: Track,
        live: Option<&SharedRecorder>,
    ) -> Track {
        let Some(recorder) = live.map(SharedRecorder::lock) else {
            return track;
        };
        let (kept_since, until) = (recorder.kept_since(), recorder.now());
        let stored = (track.coarse.iter().map(|it| it.span))
            .find(|span| span.from <= kept_since && kept_since < span.until);
        let edge = stored.and_then(|stored| match self.grid {
            Some(_) => Some(stored.until),
            None => self
                .edges
                .iter()
                .copied()
                .find(|&edge| stored.from < kept_since && edge >= kept_since),
        });
        let span = Span {
            from: edge.unwrap_or(kept_since),
            until,
        };
        if let Some(record) = recorder.record(id).filter(|_| span.touches(self.span)) {
            let wanted = span.within(self.span);
            // The sample after the last that is wanted tells how much CPU time fell before it.
            let run = (record.history).excerpt(wanted.from, wanted.until.saturating_add(STEP_MS));
            self.bytes += run.bytes.capacity();
            track.fine.push(Stretch { span, run });
        }
        track
    }
}
