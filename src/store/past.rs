//! A recorder as it was at a past time, rebuilt from the files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::faults::Fault;
use super::keeper::DESCRIBE_MS;
use super::line::{Line, StoredCgroup};
use super::segment::{Segment, Shelf};
use super::time::{Origin, Span};
use super::{STEP_MS, Store, lock};
use crate::model::{CgroupId, Level, Millis, Past, Pod, Sample, millis_to_seconds, text};
use crate::recorder::history::{HISTORY_MS, Samples};
use crate::recorder::{MAX_ENDED, Recorder, SharedRecorder};

/// A time this soon after the last stored sample is answered with that.
const NEAR_MS: Millis = 60_000;
/// The trailing window's own slice, so that a step adds to it only the part that it overlaps.
const GRAIN_MS: Millis = 5000;
/// In seconds. One command asks several times about the same moment.
const KEPT_UNUSED: u32 = 15;

/// Why nothing is known of a time.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(String);

#[derive(Debug)]
pub struct Rebuilt {
    time: Timestamp,
    recorder: SharedRecorder,
    run: u64,
    unused_for: u32,
}

/// Where a time is stored.
struct Place<'a> {
    origin: Origin,
    at: Millis,
    /// Those whose lines describe the node then.
    segments: Vec<&'a Segment>,
}

#[derive(Default)]
struct Node {
    recorder: Recorder,
    /// Each as it last was, and whether the API listed it.
    pods: BTreeMap<Arc<str>, (Arc<Pod>, bool)>,
    cgroups: BTreeMap<CgroupId, StoredCgroup>,
}

impl Store {
    /// With the run of the agent that its cgroups' ids are of.
    pub fn recorder_at(
        &self,
        time: Timestamp,
        live: &SharedRecorder,
    ) -> Result<(SharedRecorder, u64), Missing> {
        let cached = lock(&self.last_past).take().filter(|it| it.time == time);
        let rebuilt = cached.map_or_else(|| self.rebuild(time, live), Ok)?;
        let answer = (rebuilt.recorder.clone(), rebuilt.run);
        *lock(&self.last_past) = Some(Rebuilt {
            unused_for: 0,
            ..rebuilt
        });
        Ok(answer)
    }

    /// Call it every second.
    pub(super) fn forget_past_if_unused(&self) {
        lock(&self.last_past).take_if(|past| {
            past.unused_for += 1;
            past.unused_for > KEPT_UNUSED
        });
    }

    fn rebuild(&self, time: Timestamp, live: &SharedRecorder) -> Result<Rebuilt, Missing> {
        let catalog = self.catalog();
        let Place {
            origin,
            at,
            segments,
        } = self
            .place(&catalog, time, live)
            .ok_or_else(|| self.why_not(&catalog, time))?;
        let window = Span {
            from: at.saturating_sub(HISTORY_MS),
            until: at,
        };
        let mut node = Node::default();
        let mut is_whole = segments.iter().all(|it| it.name.shelf == Shelf::History);
        for segment in segments {
            is_whole &= self.describe(segment, window, &mut node);
        }
        node.cgroups.retain(|_, cgroup| cgroup.lived_in(window));
        node.forget_long_ended(at);
        node.name_cgroups();

        let stored: Vec<_> = catalog
            .iter()
            .filter(|it| it.has_samples_in(origin.run, window))
            .collect();
        let ids: FxHashSet<_> = node.cgroups.keys().copied().collect();
        let mut tracks = self.tracks(&stored, &ids, window);
        let live = Some(live).filter(|_| origin.run == self.run);
        let mut starts = Vec::new();
        for family in node.families() {
            let mut samples: Vec<(CgroupId, Sample)> = Vec::new();
            for &id in &family {
                let track = tracks.take(id, live);
                let end = node.end_of(id, at);
                let passages = track.passages(window, GRAIN_MS);
                // A cgroup whose latest samples are lost would seem idle.
                let Some(passage) = passages.last().filter(|it| it.span.until >= end) else {
                    is_whole &= node.cgroups[&id].found_at + STEP_MS > end;
                    continue;
                };
                if node.cgroups[&id].found_at <= passage.span.from {
                    starts.push(passage.span.from);
                }
                passage.for_each_since(0, |sample| {
                    samples.extend((sample.at <= at).then(|| (id, sample.clone())))
                });
            }
            samples.sort_by_key(|(id, sample)| (sample.at, *id));
            samples
                .iter()
                .for_each(|(id, sample)| node.recorder.observe(*id, sample));
            for id in family {
                node.recorder.close_cgroup(id, node.end_of(id, at));
            }
        }
        let mut recorder = node.end_cgroups(at);
        let first_stored = stored
            .iter()
            .filter_map(|it| it.sampled)
            .map(|span| span.from)
            .min();
        recorder.since = starts
            .into_iter()
            .min()
            .or(first_stored)
            .unwrap_or(at)
            .min(at);
        recorder.past = Some(Past {
            step_seconds: millis_to_seconds(STEP_MS),
            is_partial: !is_whole,
        });
        recorder.advance(at, origin.wall);
        let (own, others): (Vec<_>, Vec<_>) =
            (self.incidents_before(origin.wall.time(at)).into_iter())
                .partition(|&(_, run)| run == origin.run);
        recorder.restore_incidents(others.into_iter().map(|(incident, _)| incident));
        for (mut incident, _) in own {
            incident.id = recorder.free_incident_id(incident.id);
            recorder.store_incident(Arc::new(incident));
        }
        Ok(Rebuilt {
            time,
            recorder: SharedRecorder::new(recorder),
            run: origin.run,
            unused_for: 0,
        })
    }

    /// After a clock was set back, one time can be stored twice; the later is taken.
    fn place<'a>(
        &self,
        catalog: &'a [Segment],
        time: Timestamp,
        live: &SharedRecorder,
    ) -> Option<Place<'a>> {
        let held = live.lock();
        let (live_wall, now) = (held.wall_clock(), held.now());
        drop(held);
        let history = || {
            catalog
                .iter()
                .rev()
                .filter(|it| it.name.shelf == Shelf::History)
        };
        let open = history().next().filter(|it| {
            it.origin
                == Some(Origin {
                    run: self.run,
                    wall: live_wall,
                })
        });
        let moment = |origin: Origin, span: Span, slack: Millis| {
            let is_within =
                origin.wall.time(span.from) < time && time <= origin.wall.time(span.until + slack);
            is_within.then(|| origin.wall.millis(time).min(span.until))
        };
        let in_history = |slack| {
            history().find_map(|segment| {
                let (origin, mut span) = segment.origin.zip(segment.sampled)?;
                // The recorder has the step that is under way.
                if open.is_some_and(|open| open.name == segment.name)
                    && now <= span.until + 2 * STEP_MS
                {
                    span.until = now;
                }
                Some(Place {
                    origin,
                    at: moment(origin, span, slack)?,
                    segments: vec![segment],
                })
            })
        };
        let near_incident = |slack| {
            let shelves = catalog
                .iter()
                .rev()
                .filter(|it| it.name.shelf != Shelf::History);
            let (origin, at) = shelves.clone().find_map(|segment| {
                let (origin, span) = segment.origin.zip(segment.sampled)?;
                moment(origin, span, slack)?;
                let pieces = self.open(segment.name)?.1.pieces;
                let spans = pieces
                    .iter()
                    .map(|piece| piece.span)
                    .filter(|span| !span.is_empty());
                Some((
                    origin,
                    spans.filter_map(|span| moment(origin, span, slack)).max()?,
                ))
            })?;
            let segments = shelves
                .rev()
                .filter(|it| it.has_samples_in(origin.run, Span::moment(at)));
            Some(Place {
                origin,
                at,
                segments: segments.collect(),
            })
        };
        [0, NEAR_MS]
            .into_iter()
            .find_map(|slack| in_history(slack).or_else(|| near_incident(slack)))
    }

    fn why_not(&self, catalog: &[Segment], time: Timestamp) -> Missing {
        let history = catalog.iter().filter(|it| it.name.shelf == Shelf::History);
        let spans = history.filter_map(|it| it.origin.zip(it.sampled));
        let edges =
            spans.flat_map(|(origin, span)| [span.from, span.until].map(|at| origin.wall.time(at)));
        let (before, after): (Vec<_>, Vec<_>) = edges.partition(|&edge| edge < time);
        let (before, after) = (
            before.into_iter().max().map(text::utc),
            after.into_iter().min().map(text::utc),
        );
        let known = match (before, after) {
            (Some(before), Some(after)) => {
                format!("the history has a gap from {before} to {after}")
            }
            (None, Some(after)) => format!(
                "the history begins at {after}, and before that only the minutes around incidents are kept"
            ),
            (Some(before), None) => format!("the history ends at {before}"),
            (None, None) => "the state directory holds no history".to_owned(),
        };
        let fault = self
            .faults
            .message(Fault::Unwritable)
            .map(|fault| format!(" ({fault})"));
        Missing(format!(
            "nothing is stored of {}: {known}{}",
            text::utc(time),
            fault.unwrap_or_default()
        ))
    }

    /// Returns whether nothing was damaged.
    fn describe(&self, segment: &Segment, window: Span, node: &mut Node) -> bool {
        let is_history = segment.name.shelf == Shelf::History;
        self.for_each_piece(segment.name, |file, piece| {
            let is_needed = match is_history {
                true => piece.span.from <= window.until + DESCRIBE_MS,
                false => !piece.span.is_empty() && piece.span.touches(Span::moment(window.until)),
            };
            if !is_needed {
                return Some(());
            }
            // What was written later only fills in what nothing else tells.
            let is_later = piece.span.until > window.until + DESCRIBE_MS;
            piece.for_each_line(
                file,
                |text| !text.starts_with(Line::INCIDENT),
                |line| node.add(line, is_later),
            )
        })
    }
}

impl Node {
    fn add(&mut self, line: Line, is_later: bool) {
        match line {
            Line::Host { host, names } => {
                self.recorder.host = *host;
                self.recorder.set_name_source(names);
            }
            Line::Pod(pod) if !is_later || !self.pods.contains_key(&pod.uid) => {
                self.pods.insert(Arc::clone(&pod.uid), (pod, true));
            }
            Line::PodGone(uid) if !is_later => {
                self.pods
                    .entry(uid)
                    .and_modify(|(_, is_listed)| *is_listed = false);
            }
            Line::Cgroup(mut cgroup) => {
                if is_later {
                    cgroup.leak = self
                        .cgroups
                        .get(&cgroup.info.id)
                        .map_or(cgroup.leak, |it| it.leak);
                }
                self.cgroups.insert(cgroup.info.id, *cgroup);
            }
            _ => {}
        }
    }

    fn end_of(&self, id: CgroupId, at: Millis) -> Millis {
        self.cgroups[&id].ended_at.map_or(at, |end| end.min(at))
    }

    /// The ended cgroups, in the order in which they ended.
    fn ends(&self, at: Millis) -> BTreeSet<(Millis, CgroupId)> {
        let ends = (self.cgroups.iter()).filter_map(|(&id, it)| Some((it.ended_at?, id)));
        ends.filter(|&(end, _)| end <= at).collect()
    }

    /// The recorder would forget them too, but only after all had been in memory.
    fn forget_long_ended(&mut self, at: Millis) {
        for (_, id) in self.ends(at).into_iter().rev().skip(2 * MAX_ENDED) {
            self.cgroups.remove(&id);
        }
    }

    fn name_cgroups(&mut self) {
        for cgroup in self.cgroups.values() {
            self.recorder
                .add_cgroup(cgroup.info.clone(), cgroup.found_at);
            if let Some(name) = &cgroup.container {
                self.recorder
                    .name_container(cgroup.info.id, Arc::clone(name));
            }
        }
        let (listed, deleted): (Vec<_>, Vec<_>) =
            self.pods.values().partition(|(_, is_listed)| *is_listed);
        deleted
            .into_iter()
            .for_each(|(pod, _)| self.recorder.learn_names(pod));
        listed
            .into_iter()
            .for_each(|(pod, _)| self.recorder.set_pod(Arc::clone(pod)));
    }

    /// A container's samples are read beside its pod's, and nothing else needs an order.
    fn families(&self) -> Vec<Vec<CgroupId>> {
        let mut families = FxHashMap::<CgroupId, Vec<CgroupId>>::default();
        for (&id, cgroup) in &self.cgroups {
            let is_pod = |parent: &CgroupId| {
                self.cgroups
                    .get(parent)
                    .is_some_and(|it| it.info.level == Level::Pod)
            };
            families
                .entry(cgroup.info.parent.filter(is_pod).unwrap_or(id))
                .or_default()
                .push(id);
        }
        families.into_values().collect()
    }

    fn end_cgroups(mut self, at: Millis) -> Recorder {
        self.ends(at)
            .into_iter()
            .for_each(|(end, id)| self.recorder.end_cgroup(id, end));
        for (&id, cgroup) in &self.cgroups {
            self.recorder.recall_leak(id, cgroup.leak);
        }
        self.recorder
    }
}
