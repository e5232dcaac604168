//! Finding the samples of cgroups by name, over any time and any number of runs of the agent.
//!
//! The files' lines say which cgroups there were and for how long, so a search that is too large is
//! refused before any sample is read. Then each file's samples are read once, for all of them.

use std::collections::BTreeMap;

use super::Store;
use super::name_filter::NameFilter;
use super::segment::Segment;
use super::time::{Origin, Span};
use super::track::{Passage, Track};
use super::tracks::Tracks;
use crate::archive::stored::piece_line::{Line, StoredCgroup};
use crate::model::{CgroupId, Level, Millis, Period, Subject, WallClock};
use crate::recorder::SharedRecorder;

/// In one answer. Each takes a few kilobytes while it is made.
const MAX_CGROUPS: usize = 5000;
/// Of the samples that one answer is made from.
const MAX_SAMPLE_BYTES: usize = 24 << 20;

pub struct SampleSearch<'a> {
    pub period: Period,
    /// Of the grid that the samples are for.
    pub step: Millis,
    pub most_points: u64,
    /// A wanted cgroup has one of these as its path or as one of its names. With none, any may be wanted.
    pub names: Vec<String>,
    /// Gets the run of the agent too, which the id is of.
    pub admits: &'a dyn Fn(u64, CgroupId, &Subject) -> bool,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error(
        "that is over the limit of {0} points; name a pod, shorten the window or lengthen the step"
    )]
    Points(u64),
    #[error("that is over the limit of {MAX_CGROUPS} cgroups; name a pod, or shorten the window")]
    Cgroups,
    #[error("those are too many stored samples; shorten the window, or use a step of 1m or more")]
    Samples,
    #[error("nobody waits for the answer")]
    Cancelled,
}

/// One cgroup's samples in one run of the agent.
pub struct Found {
    pub run: u64,
    pub id: CgroupId,
    pub level: Level,
    pub subject: Subject,
    pub ended_at: Option<Millis>,
    pub wall: WallClock,
    track: Track,
    span: Span,
    step: Millis,
}

impl Found {
    /// The times without a gap, oldest first.
    pub fn passages(&self) -> Vec<Passage<'_>> {
        self.track.passages(self.span, self.step.max(100))
    }
}

/// What is to be read of one run of the agent, under one setting of the clock.
struct Plan<'a> {
    origin: Origin,
    span: Span,
    segments: Vec<Segment>,
    live: Option<&'a SharedRecorder>,
    cgroups: BTreeMap<CgroupId, StoredCgroup>,
}

impl Store {
    pub fn run(&self) -> u64 {
        self.run
    }

    /// The oldest run's first.
    pub fn samples(
        &self,
        live: &SharedRecorder,
        search: &SampleSearch,
    ) -> Result<Vec<Found>, Unanswered> {
        let mut plans = self.plans(live, search.period);
        let (mut cgroups, mut points) = (0, 0);
        for plan in &mut plans {
            self.find_cgroups(plan, search, MAX_CGROUPS - cgroups)?;
            cgroups += plan.cgroups.len();
            points += plan.points(search.step);
            if points > search.most_points {
                return Err(Unanswered::Points(search.most_points));
            }
        }
        let (mut found, mut room) = (Vec::with_capacity(cgroups), MAX_SAMPLE_BYTES);
        for plan in plans.into_iter().filter(|plan| !plan.cgroups.is_empty()) {
            let (origin, span) = (plan.origin, plan.span);
            let mut tracks = Tracks::of(plan.cgroups.keys().copied(), span);
            tracks.thin_for(search.step, origin.wall);
            self.read_tracks(&plan.segments, &mut tracks, &|tracks| {
                tracks.bytes() <= room && !(search.is_cancelled)()
            });
            if (search.is_cancelled)() {
                return Err(Unanswered::Cancelled);
            }
            for (id, cgroup) in plan.cgroups {
                let track = tracks.take(id, plan.live);
                if tracks.bytes() > room {
                    return Err(Unanswered::Samples);
                }
                found.push(Found {
                    run: origin.run,
                    id,
                    level: cgroup.info.level,
                    subject: cgroup.subject(),
                    ended_at: cgroup.ended_at,
                    wall: origin.wall,
                    track,
                    span,
                    step: search.step,
                });
            }
            room -= tracks.bytes();
        }
        found.retain(|it| !it.passages().is_empty());
        Ok(found)
    }

    fn plans<'a>(&self, live: &'a SharedRecorder, period: Period) -> Vec<Plan<'a>> {
        let catalog = self.catalog();
        let own = Origin {
            run: self.run,
            wall: live.lock().wall_clock(),
        };
        let mut origins: Vec<Origin> = Vec::new();
        for origin in catalog.iter().filter_map(|it| it.origin).chain([own]) {
            origins.retain(|&other| other != origin);
            origins.push(origin);
        }
        let plan = |origin: Origin| {
            let span = Span {
                from: origin.wall.millis(period.from),
                until: origin.wall.millis(period.until),
            };
            let is_source =
                |it: &&Segment| it.origin == Some(origin) && it.has_samples_in(origin.run, span);
            Plan {
                origin,
                span,
                segments: catalog.iter().filter(is_source).cloned().collect(),
                live: Some(live).filter(|_| origin == own),
                cgroups: BTreeMap::new(),
            }
        };
        origins.into_iter().map(plan).collect()
    }

    fn find_cgroups(
        &self,
        plan: &mut Plan,
        search: &SampleSearch,
        most: usize,
    ) -> Result<(), Unanswered> {
        let (names, run, span) = (NameFilter::of(&search.names), plan.origin.run, plan.span);
        let may_be_wanted = |text: &str| text.starts_with(Line::CGROUP) && names.passes(text);
        // An incident's file may be newer than the history's and yet have been written earlier.
        let mut ended_before = rustc_hash::FxHashSet::default();
        let mut add = |cgroups: &mut BTreeMap<CgroupId, StoredCgroup>, mut it: StoredCgroup| {
            let id = it.info.id;
            if ended_before.contains(&id) || !(search.admits)(run, id, &it.subject()) {
                return;
            }
            if let Some(known) = cgroups.remove(&id) {
                it.ended_at = it.ended_at.or(known.ended_at);
                it.is_shown |= known.is_shown;
            }
            if !it.lived_in(span) {
                ended_before.insert(id);
            } else if it.is_shown || it.ended_at.is_none() {
                cgroups.insert(id, it);
            }
        };
        let cgroups = &mut plan.cgroups;
        // Sandboxes, and those that turn out to have ended before the span, count until that is known.
        let is_far_over = |cgroups: &BTreeMap<_, _>| cgroups.len() > most + MAX_CGROUPS;
        for segment in &plan.segments {
            self.for_each_piece(segment.name, |file, piece| {
                if is_far_over(cgroups) {
                    return Some(());
                }
                piece.for_each_line(file, may_be_wanted, |line| {
                    if let Line::Cgroup(cgroup) = line {
                        add(cgroups, *cgroup);
                    }
                })
            });
            if (search.is_cancelled)() {
                return Err(Unanswered::Cancelled);
            }
            if is_far_over(cgroups) {
                return Err(Unanswered::Cgroups);
            }
        }
        if let Some(recorder) = plan.live.map(SharedRecorder::lock) {
            for record in recorder.all_records() {
                add(cgroups, StoredCgroup::of(record, &recorder));
            }
        }
        cgroups.retain(|_, cgroup| cgroup.is_shown);
        match cgroups.len() > most {
            true => Err(Unanswered::Cgroups),
            false => Ok(()),
        }
    }
}

impl Plan<'_> {
    fn points(&self, step: Millis) -> u64 {
        let held = self.live.map(SharedRecorder::lock).map(|recorder| Span {
            from: recorder.kept_since(),
            until: recorder.now(),
        });
        let stored = self.segments.iter().filter_map(|segment| segment.sampled);
        let seen = stored.chain(held).reduce(Span::join).unwrap_or_default();
        let points = |cgroup: &StoredCgroup| {
            let span = cgroup.life().within(seen).within(self.span);
            span.until.saturating_sub(span.from) / step + 1
        };
        self.cgroups.values().map(points).sum()
    }
}
