//! Finding stored incidents.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Store;
use super::name_filter::NameFilter;
use super::segment::Segment;
use super::time::Origin;
use crate::archive::stored::piece_line::Line;
use crate::model::{Incident, IncidentKind, Millis, NO_CGROUP};
use crate::recorder::{self, SharedRecorder};

/// In one answer, which then has the newest.
const MAX_INCIDENTS: usize = 500;
/// A recorder is filled from the incidents of at least this long, and then from older ones up to this many.
const RESTORED: (SignedDuration, usize) = (SignedDuration::from_hours(2), 5000);
/// How many are in memory while that is done.
const THINNED_PAST: usize = 4000;
/// Two agents that run side by side date one incident within this of each other.
const SAME_INCIDENT: SignedDuration = SignedDuration::from_secs(2);

pub struct IncidentSearch<'a> {
    /// Those that ended at or after this.
    pub since: Timestamp,
    /// Those that began at or before this.
    pub until: Timestamp,
    /// A wanted one has this as one of its names.
    pub name: Option<&'a str>,
    pub admits: &'a dyn Fn(&Incident) -> bool,
    /// The answer is then of no use.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// An incident, and the run of the agent that raised it.
pub type Raised = (Incident, u64);

/// By start, run and id, each as it was last written.
type Found = BTreeMap<(Timestamp, u64, u64), Incident>;

impl IncidentSearch<'_> {
    pub fn wants(&self, incident: &Incident) -> bool {
        incident.start <= self.until && incident.end() >= self.since && (self.admits)(incident)
    }
}

/// When the incidents of each kind and cgroup began, and the runs that raised them.
#[derive(Default)]
struct Starts(FxHashMap<(IncidentKind, Arc<str>), Vec<Start>>);

type Start = (Timestamp, u64);

impl Starts {
    fn add(&mut self, incident: &Incident, run: u64) {
        let key = (incident.kind, Arc::clone(&incident.subject.cgroup));
        self.0.entry(key).or_default().push((incident.start, run));
    }

    fn alike(&self, incident: &Incident) -> impl Iterator<Item = Start> {
        let key = (incident.kind, Arc::clone(&incident.subject.cgroup));
        self.0.get(&key).into_iter().flatten().copied()
    }

    fn has(&self, incident: &Incident) -> bool {
        self.alike(incident)
            .any(|(start, _)| start == incident.start)
    }

    /// Whether another agent than that of `run` saw the same.
    fn has_twin(&self, incident: &Incident, run: u64) -> bool {
        self.alike(incident).any(|(start, other)| {
            other != run && start.duration_since(incident.start).abs() <= SAME_INCIDENT
        })
    }
}

impl Store {
    /// Oldest first, from the files and from the recorder, which has the last word on an open episode.
    pub fn incidents(&self, recorder: &SharedRecorder, search: &IncidentSearch) -> Vec<Incident> {
        let stored = self.newest_incidents(search);
        let recorder = recorder.lock();
        let held = recorder.incidents();
        let started = recorder.wall_clock().time(recorder.since);
        let (survivors, is_past) = (recorder.survivors(), recorder.past.is_some());
        drop(recorder);

        // After the clock was set back, the recorder's have other times than the stored ones.
        let held_ids = FxHashSet::from_iter(held.iter().filter(|_| !is_past).map(|it| it.id));
        let held = held.into_iter().filter(|it| search.wants(it));
        let mut incidents: Vec<_> = held.map(Arc::unwrap_or_clone).collect();
        let mut known = Starts::default();
        incidents.iter().for_each(|it| known.add(it, self.run));
        for (mut incident, run) in stored {
            // Only since this agent's start can another have seen the same beside it.
            let is_twin = incident.start >= started && known.has_twin(&incident, run);
            if known.has(&incident)
                || is_twin
                || (run == self.run && held_ids.contains(&incident.id))
            {
                continue;
            }
            if run != self.run || is_past {
                let survivor = survivors.get(&incident.subject.cgroup);
                incident.cgroup_id = survivor.copied().unwrap_or(NO_CGROUP);
            }
            incidents.push(incident);
        }
        incidents.sort_by_key(|incident| (incident.start, incident.id));
        incidents.split_off(incidents.len().saturating_sub(MAX_INCIDENTS))
    }

    /// What a recorder's log held at that moment, or after all that is stored, in the order in which
    /// they were raised. With the time up to which some are left out.
    pub(super) fn logged_at(
        &self,
        moment: Option<(Origin, Millis)>,
    ) -> (Vec<Raised>, Option<Timestamp>) {
        let until = moment.map(|(origin, at)| origin.wall.time(at));
        let search = IncidentSearch {
            since: Timestamp::MIN,
            until: until.unwrap_or(Timestamp::MAX),
            name: None,
            admits: &|_| true,
            is_cancelled: &|| false,
        };
        let (mut found, mut thinned_until) = (Found::new(), None);
        let mut thin = |found: &mut Found| {
            let (kept, dropped_until) = recorder::as_logged(std::mem::take(found));
            *found = kept.collect();
            thinned_until = thinned_until.max(dropped_until);
        };
        let (mut read, mut latest, mut skipped_until) = (0, until, None);
        for segment in self.catalog().iter().rev() {
            let Some((written, span)) = segment.origin.zip(segment.incidents) else {
                continue;
            };
            // Within a run, the order of things does not depend on how the clock was set.
            let origin = moment.map(|it| it.0).filter(|it| it.run == written.run);
            let origin = origin.unwrap_or(written);
            let end = origin.wall.time(span.until);
            let age = latest.get_or_insert(end).duration_since(end);
            if age > RESTORED.0 && read > RESTORED.1 {
                skipped_until = skipped_until.max(Some(end));
                continue;
            }
            self.read_incidents(segment, origin, &search, |incident| {
                read += 1;
                add(&mut found, incident, origin.run);
                if found.len() > THINNED_PAST {
                    thin(&mut found);
                }
            });
        }
        thin(&mut found);
        let mut all = without_twins(found);
        all.sort_by_key(|(incident, _)| incident.id);
        (all, thinned_until.max(skipped_until))
    }

    fn newest_incidents(&self, search: &IncidentSearch) -> Vec<Raised> {
        let mut found = Found::new();
        let catalog = self.catalog();
        let segments = catalog
            .iter()
            .rev()
            .take_while(|_| !(search.is_cancelled)());
        for (origin, segment) in segments.filter_map(|it| Some((it.origin?, it))) {
            let oldest = found.keys().next().filter(|_| found.len() >= MAX_INCIDENTS);
            let rest = IncidentSearch {
                since: oldest.map_or(search.since, |&(start, ..)| start.max(search.since)),
                ..*search
            };
            self.read_incidents(segment, origin, &rest, |incident| {
                add(&mut found, incident, origin.run);
                if found.len() > MAX_INCIDENTS {
                    found.pop_first();
                }
            });
        }
        without_twins(found)
    }

    /// Those that `search` wants, dated by the clock of `origin`.
    fn read_incidents(
        &self,
        segment: &Segment,
        origin: Origin,
        search: &IncidentSearch,
        mut visit: impl FnMut(Incident),
    ) {
        let overlaps = |from, until| {
            origin.wall.time(from) <= search.until && origin.wall.time(until) >= search.since
        };
        if !(segment.incidents).is_some_and(|span| overlaps(span.from, span.until)) {
            return;
        }
        let names = NameFilter::of(&Vec::from_iter(search.name.map(String::from)));
        let may_be_wanted = |text: &str| text.starts_with(Line::INCIDENT) && names.passes(text);
        self.for_each_piece(segment.name, |file, piece| {
            if !(piece.incidents_from).is_some_and(|from| overlaps(from, piece.span.until)) {
                return Some(());
            }
            let shift = origin.wall.zero_unix_ms - piece.origin.wall.zero_unix_ms;
            piece.for_each_line(file, may_be_wanted, |line| {
                if let Line::Incident(incident) = line {
                    let mut incident = Arc::unwrap_or_clone(incident);
                    incident.shift(shift);
                    if search.wants(&incident) {
                        visit(incident);
                    }
                }
            })
        });
    }
}

fn add(found: &mut Found, incident: Incident, run: u64) {
    let key = (incident.start, run, incident.id);
    let progress = |it: &Incident| (!it.ongoing, it.end());
    if (found.get(&key)).is_none_or(|old| progress(old) < progress(&incident)) {
        found.insert(key, incident);
    }
}

/// Oldest first. Of one that two agents saw side by side, it keeps the first.
fn without_twins(found: Found) -> Vec<Raised> {
    let mut earlier = Starts::default();
    let once = found.into_iter().filter_map(|((_, run, _), mut incident)| {
        if earlier.has_twin(&incident, run) {
            return None;
        }
        earlier.add(&incident, run);
        // If it still goes on, the recorder has it.
        incident.ongoing = false;
        Some((incident, run))
    });
    once.collect()
}
