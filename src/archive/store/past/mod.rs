//! A recorder as it was at a past time, rebuilt from the files.
//!
//! Its histories would take as much memory as the live recorder's, so each is read again when it is asked for.

mod node;
mod place;

use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::segment::{Segment, Shelf};
use super::time::{Origin, Span};
use super::track::Track;
use super::{STEP_MS, Store, lock};
use crate::archive::rebuild::Event;
use crate::model::{CgroupId, Incident, Millis, Past, millis_to_seconds};
use crate::recorder::SharedRecorder;
use crate::recorder::codec::{self, Run};
use crate::recorder::history::{HISTORY_MS, History, Samples};
use node::Node;
use place::{Missing, Place};

/// The trailing window's own slice, so that a step adds to it only the part that it overlaps.
const GRAIN_MS: Millis = 5000;
/// In seconds. One command asks several times about the same moment.
const KEPT_UNUSED: u32 = 15;

#[derive(Debug)]
pub struct PastNode {
    pub recorder: SharedRecorder,
    /// The run of the agent that its cgroups' ids are of.
    pub run: u64,
    window: Span,
    /// Where the samples of the window are.
    segments: Vec<Segment>,
    live: Option<SharedRecorder>,
}

#[derive(Debug)]
pub struct Rebuilt {
    time: Timestamp,
    node: Arc<PastNode>,
    unused_for: u32,
}

impl Store {
    pub fn node_at(
        &self,
        time: Timestamp,
        live: &SharedRecorder,
    ) -> Result<Arc<PastNode>, Missing> {
        let cached = lock(&self.last_past).take().filter(|it| it.time == time);
        let node = match cached {
            Some(cached) => cached.node,
            None => self.rebuild(time, live)?.into(),
        };
        *lock(&self.last_past) = Some(Rebuilt {
            time,
            node: Arc::clone(&node),
            unused_for: 0,
        });
        Ok(node)
    }

    /// The history of each of `ids`, from `from` or a little earlier.
    pub fn histories(
        &self,
        past: &PastNode,
        ids: &[CgroupId],
        from: Millis,
    ) -> impl Iterator<Item = Option<History>> {
        // The step that a window begins in is cut into other parts than the rest.
        let from = from.saturating_sub(2 * STEP_MS).max(past.window.from);
        let window = Span {
            from,
            ..past.window
        };
        let tracks = self.tracks(&past.segments, past.live.as_ref(), ids, window);
        ids.iter().zip(tracks).map(move |(&id, track)| {
            let end = past.recorder.lock().record(id)?.ended_at;
            let (_, run) = samples_reaching(end.unwrap_or(window.until), &track, window)?;
            let mut history = History::default();
            run.for_each(|sample| history.push(sample.clone()));
            Some(history)
        })
    }

    /// Call it every second.
    pub(super) fn forget_past_if_unused(&self) {
        lock(&self.last_past).take_if(|past| {
            past.unused_for += 1;
            past.unused_for > KEPT_UNUSED
        });
    }

    fn rebuild(&self, time: Timestamp, live: &SharedRecorder) -> Result<PastNode, Missing> {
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
        node.share_names_with(&live.lock());
        node.find_cgroups();

        let has_samples = |it: &&Segment| it.has_samples_in(origin.run, window);
        let segments = Vec::from_iter(catalog.iter().filter(has_samples).cloned());
        let live = Some(live).filter(|_| origin.run == self.run);
        let (incidents, thinned_until) = self.logged_at(Some((origin, at)));
        let episodes = starts_of_episodes(incidents.iter().map(|(it, _)| it), origin, at);
        let families = node.families();
        let ids = families.concat();
        let mut tracks = self.tracks(&segments, live, &ids, window);
        let mut sampled_since = Vec::new();
        for family in &families {
            let (mut runs, mut starts) = (Vec::new(), Vec::new());
            for (id, track) in family.iter().zip(&mut tracks) {
                let (cgroup, end) = (&node.cgroups[id], node.end_of(*id, at));
                let samples = samples_reaching(end, &track, window);
                match samples {
                    Some((from, _)) => {
                        // One that came and went says nothing of the time around it.
                        let tells = cgroup.found_at <= from || end == at;
                        sampled_since.extend(tells.then_some(from.max(cgroup.found_at)))
                    }
                    None => is_whole &= cgroup.found_at + STEP_MS > end,
                }
                runs.push(samples.unwrap_or_default().1);
                starts.extend(episodes.get(&*cgroup.info.path).into_iter().flatten());
            }
            codec::for_each_by_time(&runs, |index, sample| {
                node.recorder.observe(family[index], sample);
            });
            starts.sort_unstable();
            for &id in family {
                node.recorder.close_cgroup(id, node.end_of(id, at), &starts);
            }
        }
        drop(tracks);

        node.end_cgroups(at);
        let recorder = &mut node.recorder;
        let first_stored = segments
            .iter()
            .filter_map(|it| Some(it.sampled?.from))
            .min();
        let since = sampled_since.into_iter().min().or(first_stored);
        recorder.since = since.unwrap_or(at).min(at);
        recorder.past = Some(Past {
            step_seconds: millis_to_seconds(STEP_MS),
            is_partial: !is_whole,
        });
        recorder.advance(at, origin.wall);
        let (own, others): (Vec<_>, Vec<_>) =
            (incidents.into_iter()).partition(|&(_, run)| run == origin.run);
        let others = others.into_iter().map(|(incident, _)| incident);
        recorder.restore_incidents(others, thinned_until);
        for (mut incident, _) in own {
            incident.id = node.recorder.free_incident_id(incident.id);
            node.apply(at, Event::Incident(Arc::new(incident)));
        }
        Ok(PastNode {
            recorder: SharedRecorder::new(node.recorder),
            run: origin.run,
            window,
            segments,
            live: live.cloned(),
        })
    }
}

/// The samples since the last gap, and when that was. `None` unless they reach `end`, since a cgroup
/// whose latest samples are lost would seem idle.
fn samples_reaching(end: Millis, track: &Track, window: Span) -> Option<(Millis, Run)> {
    let passages = track.passages(window, GRAIN_MS);
    let passage = passages.last().filter(|it| it.span.until >= end)?;
    let mut run = Run::default();
    passage.for_each_since(0, |sample| {
        if sample.at <= window.until {
            run.push(sample);
        }
    });
    Some((passage.span.from, run))
}

/// Of those that are under way at `at`, by the path of their cgroup.
fn starts_of_episodes<'a>(
    incidents: impl Iterator<Item = &'a Incident>,
    origin: Origin,
    at: Millis,
) -> FxHashMap<&'a str, Vec<Millis>> {
    let mut starts = FxHashMap::<_, Vec<_>>::default();
    for incident in incidents.filter(|it| origin.wall.millis(it.end()) > at) {
        let start = origin.wall.millis(incident.start);
        starts
            .entry(&*incident.subject.cgroup)
            .or_default()
            .push(start);
    }
    starts
}
