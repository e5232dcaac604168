//! The state directory: incidents and a coarse history that outlast the agent.
//!
//! A [`Keeper`] copies from the recorder to the files. Readers share nothing with it but those
//! files, so they work as well on what another agent writes.
//!
//! A cgroup that a step leaves out did not change in it. That holds because:
//! - the recorder keeps an ended cgroup until the keeper has written its last step, and
//! - no step covers a time in which the sampler stood still, or of which the recorder has lost a
//!   cgroup. The history has a gap there, and goes on in a new file.

mod descriptions;
mod faults;
mod files;
mod incidents;
mod journal;
mod keeper;
mod name_filter;
mod past;
mod piece;
mod search;
mod segment;
mod steps;
#[cfg(test)]
mod tests;
mod time;
mod track;
mod tracks;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use faults::{Fault, Faults};
pub use incidents::IncidentSearch;
pub use keeper::Keeper;
pub use past::PastNode;
use piece::Piece;
pub use search::{Found, SampleSearch, Unanswered};
use segment::{Name, Segment, Shelf};
pub use steps::STEP_MS;
pub use track::Passage;

use crate::model::Period;

/// Oldest first.
type Catalog = Arc<Vec<Segment>>;

#[derive(Debug)]
pub struct Store {
    directory: PathBuf,
    /// This run of the agent.
    run: u64,
    catalog: Mutex<Catalog>,
    last_past: Mutex<Option<past::Rebuilt>>,
    faults: Faults,
}

impl Store {
    /// Touches no file yet.
    pub fn new(directory: PathBuf) -> Self {
        Self {
            directory,
            run: fastrand::u64(..),
            catalog: Mutex::default(),
            last_past: Mutex::default(),
            faults: Faults::default(),
        }
    }

    /// Where the history begins, as of the last look at the files.
    pub fn since(&self) -> Option<Timestamp> {
        self.first_sample(|shelf| shelf == Shelf::History)
    }

    /// The minutes around incidents may be older than the history.
    pub fn oldest_sample(&self) -> Option<Timestamp> {
        self.first_sample(|_| true)
    }

    /// The times that the history covers, as of the last look at the files.
    pub fn watched(&self) -> Vec<Period> {
        let catalog = Arc::clone(&lock(&self.catalog));
        let history = catalog.iter().filter(|it| it.name.shelf == Shelf::History);
        let mut periods = Vec::new();
        for (origin, segment) in history.filter_map(|it| Some((it.origin?, it))) {
            periods.extend(segment.watched.iter().map(|span| Period {
                from: origin.wall.time(span.from),
                until: origin.wall.time(span.until),
            }));
        }
        periods
    }

    fn first_sample(&self, is_wanted: impl Fn(Shelf) -> bool) -> Option<Timestamp> {
        let start = |segment: &Segment| Some(segment.origin?.wall.time(segment.sampled?.from));
        let catalog = Arc::clone(&lock(&self.catalog));
        catalog
            .iter()
            .filter(|it| is_wanted(it.name.shelf))
            .filter_map(start)
            .min()
    }

    /// As of the last look at the files.
    pub fn bytes(&self) -> u64 {
        lock(&self.catalog)
            .iter()
            .map(|segment| segment.bytes)
            .sum()
    }

    /// Lists the directory again, and reads the headers of the files that have changed.
    fn catalog(&self) -> Catalog {
        let known = Arc::clone(&lock(&self.catalog));
        // The keeper tells of a directory that cannot be read.
        let sizes = self.sizes();
        let segment = |(name, bytes): (Name, u64)| {
            let index = known
                .binary_search_by_key(&name, |segment| segment.name)
                .ok();
            let same = index
                .map(|index| &known[index])
                .filter(|it| it.bytes == bytes);
            same.cloned().unwrap_or_else(|| {
                let contents = self.open(name).map(|(_, contents)| contents);
                Segment::of(name, bytes, &contents.unwrap_or_default())
            })
        };
        let catalog = Arc::new(Vec::from_iter(sizes.into_iter().flatten().map(segment)));
        *lock(&self.catalog) = Arc::clone(&catalog);
        catalog
    }

    fn sizes(&self) -> io::Result<BTreeMap<Name, u64>> {
        let size = |entry: fs::DirEntry| {
            let name = Name::parse(entry.file_name().to_str()?)?;
            let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            Some((name, file.len()))
        };
        Ok(fs::read_dir(&self.directory)?
            .flatten()
            .filter_map(size)
            .collect())
    }

    fn open(&self, name: Name) -> Option<(File, piece::Contents)> {
        let opened = segment::open(&self.directory, name);
        match &opened {
            Ok((_, contents)) if contents.has_holes => self.note_damage(name),
            // The keeper has just made room.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => self.faults.raise(Fault::Damaged(name), || {
                format!(
                    "cannot read {}: {error}; it is left out",
                    name.path_in(&self.directory).display()
                )
            }),
            Ok(_) => {}
        }
        opened.ok()
    }

    /// `visit` gives `None` for a piece that it finds damaged. Returns whether none was.
    fn for_each_piece(
        &self,
        name: Name,
        mut visit: impl FnMut(&File, &Piece) -> Option<()>,
    ) -> bool {
        let Some((file, contents)) = self.open(name) else {
            return false;
        };
        let damaged = contents
            .pieces
            .iter()
            .filter(|piece| visit(&file, piece).is_none())
            .count();
        if damaged > 0 {
            self.note_damage(name);
        }
        damaged == 0 && !contents.has_holes
    }

    fn note_damage(&self, name: Name) {
        self.faults.raise(Fault::Damaged(name), || {
            format!(
                "{} is damaged in part; the rest of it is used, and nothing needs to be done",
                name.path_in(&self.directory).display()
            )
        });
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
