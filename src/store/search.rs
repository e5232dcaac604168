//! Finding the samples of cgroups by name, over any time and any number of runs of the agent.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rustc_hash::FxHashSet;

use super::Store;
use super::line::{Line, StoredCgroup};
use super::segment::Segment;
use super::time::{Origin, Span};
use super::track::Passage;
use crate::model::{CgroupId, Level, Millis, Subject, WallClock};
use crate::recorder::SharedRecorder;

pub struct SampleSearch<'a> {
    pub from: Timestamp,
    pub until: Timestamp,
    /// A step of the history is cut into parts this long.
    pub grain: Millis,
    /// A wanted cgroup has one of these as its path or as one of its names. With none, any may be wanted.
    pub names: Vec<String>,
    /// Gets the run of the agent too, which the id is of.
    pub admits: &'a dyn Fn(u64, CgroupId, &Subject) -> bool,
}

/// One cgroup's samples over a time without a gap.
pub struct Found<'a> {
    pub run: u64,
    pub id: CgroupId,
    pub level: Level,
    pub subject: Subject,
    pub found_at: Millis,
    pub ended_at: Option<Millis>,
    pub wall: WallClock,
    pub passage: Passage<'a>,
}

/// Rules out most lines of JSON without parsing them, in a time that does not grow with the number of names.
struct NameFilter(FxHashSet<String>);

impl NameFilter {
    fn of(names: &[String]) -> Self {
        // A name with a quote in it is known by its start.
        let start = |name| {
            Some(
                serde_json::to_string(name)
                    .ok()?
                    .split('"')
                    .nth(1)?
                    .to_owned(),
            )
        };
        Self(names.iter().filter_map(start).collect())
    }

    fn passes(&self, json: &str) -> bool {
        self.0.is_empty() || json.split('"').any(|text| self.0.contains(text))
    }
}

impl Store {
    pub fn run(&self) -> u64 {
        self.run
    }

    /// Oldest first. It stops at the first error of `visit`.
    pub fn samples<E>(
        &self,
        live: &SharedRecorder,
        search: &SampleSearch,
        mut visit: impl FnMut(Found) -> Result<(), E>,
    ) -> Result<(), E> {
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
        for origin in origins {
            let span = Span {
                from: origin.wall.millis(search.from),
                until: origin.wall.millis(search.until),
            };
            let is_source =
                |it: &&Segment| it.origin == Some(origin) && it.has_samples_in(origin.run, span);
            let segments: Vec<_> = catalog.iter().filter(is_source).cloned().collect();
            let live = Some(live).filter(|_| origin == own);
            let cgroups = self.cgroups(&segments, live, origin.run, span, search);
            let ids = Vec::from_iter(cgroups.iter().map(|cgroup| cgroup.info.id));
            for (cgroup, track) in cgroups.iter().zip(self.tracks(&segments, live, &ids, span)) {
                for passage in track.passages(span, search.grain) {
                    visit(Found {
                        run: origin.run,
                        id: cgroup.info.id,
                        level: cgroup.info.level,
                        subject: cgroup.subject(),
                        found_at: cgroup.found_at,
                        ended_at: cgroup.ended_at,
                        wall: origin.wall,
                        passage,
                    })?;
                }
            }
        }
        Ok(())
    }

    fn cgroups(
        &self,
        segments: &[Segment],
        live: Option<&SharedRecorder>,
        run: u64,
        span: Span,
        search: &SampleSearch,
    ) -> Vec<StoredCgroup> {
        let names = NameFilter::of(&search.names);
        let may_be_wanted = |text: &str| text.starts_with(Line::CGROUP) && names.passes(text);
        let mut cgroups = BTreeMap::<CgroupId, StoredCgroup>::new();
        let mut add = |mut cgroup: StoredCgroup| {
            if (search.admits)(run, cgroup.info.id, &cgroup.subject()) {
                // An incident's file may be newer than the history's and yet have been written earlier.
                if let Some(known) = cgroups.get(&cgroup.info.id) {
                    cgroup.ended_at = cgroup.ended_at.or(known.ended_at);
                    cgroup.is_shown |= known.is_shown;
                }
                cgroups.insert(cgroup.info.id, cgroup);
            }
        };
        for segment in segments {
            self.for_each_piece(segment.name, |file, piece| {
                piece.for_each_line(file, may_be_wanted, |line| {
                    if let Line::Cgroup(cgroup) = line {
                        add(*cgroup);
                    }
                })
            });
        }
        if let Some(recorder) = live.map(SharedRecorder::lock) {
            for record in recorder.all_records() {
                add(StoredCgroup::of(record, &recorder));
            }
        }
        cgroups
            .into_values()
            .filter(|it| it.is_shown && it.lived_in(span))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_passes_for_any_name_in_it_however_that_is_escaped() {
        let names = ["web-1", "a\"b", "\"", "c\\", "é\n"].map(String::from);
        let line = |name: &str| serde_json::json!({"uid": "x\"", "pod": name}).to_string();
        for name in &names {
            let filter = NameFilter::of(&["other".to_owned(), name.clone()]);
            assert!(filter.passes(&line(name)), "{name}");
            assert!(!filter.passes(&line("web-10")), "{name}");
        }
        assert!(NameFilter::of(&[]).passes(&line("web-10")));
    }
}
