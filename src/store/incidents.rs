//! Finding stored incidents.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use super::Store;
use super::line::Line;
use crate::model::{Incident, IncidentKind, NO_CGROUP};
use crate::recorder::SharedRecorder;

/// In one answer, which then has the newest.
const MAX_INCIDENTS: usize = 500;
/// Of kills, and again of episodes, in a recorder that is filled from the files.
const RESTORED: usize = 256;
/// Two agents that run side by side date one incident within this of each other.
const SAME_INCIDENT: SignedDuration = SignedDuration::from_secs(2);

pub struct IncidentSearch<'a> {
    /// Those that ended at or after this.
    pub since: Timestamp,
    /// Those that began at or before this.
    pub until: Timestamp,
    pub admits: &'a dyn Fn(&Incident) -> bool,
}

/// An incident, and the run of the agent that raised it.
pub type Raised = (Incident, u64);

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
        let stored = self.search_incidents(search, MAX_INCIDENTS);
        let recorder = recorder.lock();
        let held = recorder.incidents();
        let started = recorder.wall_clock().time(recorder.since);
        let (survivors, is_past) = (recorder.survivors(), recorder.past.is_some());
        drop(recorder);

        let held = held.into_iter().filter(|it| search.wants(it));
        let mut incidents: Vec<_> = held.map(Arc::unwrap_or_clone).collect();
        let mut known = Starts::default();
        incidents.iter().for_each(|it| known.add(it, self.run));
        for (mut incident, run) in stored {
            // What it holds from before its start was restored, and is nobody's twin.
            if known.has(&incident) || (incident.start >= started && known.has_twin(&incident, run))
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

    pub(super) fn latest_incidents(&self) -> Vec<Incident> {
        let latest = self.incidents_before(Timestamp::MAX);
        latest.into_iter().map(|(incident, _)| incident).collect()
    }

    /// About what a recorder held at that time, in the order in which they were raised.
    pub(super) fn incidents_before(&self, until: Timestamp) -> Vec<Raised> {
        let latest = |is_death: bool| {
            let admits = &|incident: &Incident| incident.kind.is_death() == is_death;
            self.search_incidents(
                &IncidentSearch {
                    since: Timestamp::MIN,
                    until,
                    admits,
                },
                RESTORED,
            )
        };
        let mut all = [latest(true), latest(false)].concat();
        all.sort_by_key(|(incident, _)| incident.id);
        all
    }

    /// The newest `limit`, each as it was last written.
    fn search_incidents(&self, search: &IncidentSearch, limit: usize) -> Vec<Raised> {
        let mut found = BTreeMap::<(Timestamp, u64, u64), Arc<Incident>>::new();
        for segment in self.catalog().iter().rev() {
            let Some((origin, span)) = segment.origin.zip(segment.incidents) else {
                continue;
            };
            let oldest = found.keys().next().filter(|_| found.len() >= limit);
            let since = oldest.map_or(search.since, |&(start, ..)| start.max(search.since));
            let overlaps = |from, until| {
                origin.wall.time(from) <= search.until && origin.wall.time(until) >= since
            };
            if !overlaps(span.from, span.until) {
                continue;
            }
            self.for_each_piece(segment.name, |file, piece| {
                if !piece
                    .incidents_from
                    .is_some_and(|from| overlaps(from, piece.span.until))
                {
                    return Some(());
                }
                piece.for_each_line(
                    file,
                    |text| text.starts_with(Line::INCIDENT),
                    |line| {
                        let Line::Incident(incident) = line else {
                            return;
                        };
                        if !search.wants(&incident) {
                            return;
                        }
                        let key = (incident.start, origin.run, incident.id);
                        let progress = |it: &Incident| (!it.ongoing, it.end());
                        if found
                            .get(&key)
                            .is_none_or(|old| progress(old) < progress(&incident))
                        {
                            found.insert(key, incident);
                        }
                        if found.len() > limit {
                            found.pop_first();
                        }
                    },
                )
            });
        }
        let mut earlier = Starts::default();
        let once = found.into_iter().filter_map(|((_, run, _), incident)| {
            if earlier.has_twin(&incident, run) {
                return None;
            }
            earlier.add(&incident, run);
            // If it still goes on, the recorder has it.
            Some((
                Incident {
                    ongoing: false,
                    ..Arc::unwrap_or_clone(incident)
                },
                run,
            ))
        });
        once.collect()
    }
}
