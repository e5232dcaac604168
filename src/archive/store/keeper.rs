//! Copying from the recorder to the state directory. Whatever fails is tried again, from what the
//! recorder still holds.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use super::Store;
use super::faults::Fault;
use super::files::Files;
use super::journal::Journal;
use super::segment::Shelf;
use super::steps::Steps;
use super::time::{Origin, Span};
use crate::model::{Millis, WallClock, text};
use crate::recorder::SharedRecorder;

/// How exactly the time of a change to a pod is known afterwards.
pub const DESCRIBE_MS: Millis = 2000;
/// How much of an episode's totals a crash can cost while it goes on.
const UPDATE_MS: Millis = 300_000;
/// A failed attempt at the history begins a new file, which is the costliest thing to write.
const RETRY_MS: Millis = 5000;

#[derive(Debug)]
pub struct Keeper {
    store: Arc<Store>,
    recorder: SharedRecorder,
    max_bytes: u64,
    /// Unset while another agent has the directory.
    files: Option<Files>,
    steps: Steps,
    journals: [Journal; 2],
    wall: Option<WallClock>,
    described_at: Millis,
    updated_at: Millis,
    /// When to try the history again, after a failure.
    retry_at: Option<Millis>,
}

impl Keeper {
    /// Gives the recorder the latest stored incidents, so call it before any new one is raised.
    pub fn start(store: Arc<Store>, recorder: SharedRecorder, max_bytes: u64) -> Self {
        let (restored, thinned_until) = store.logged_at(None);
        let mut held = recorder.lock();
        held.restore_incidents(restored.into_iter().map(|(it, _)| it), thinned_until);
        held.stored_until = Some(0);
        let last_id = held.logged_incidents().map(|it| it.id).max().unwrap_or(0);
        drop(held);
        Self {
            journals: [Shelf::Kills, Shelf::Episodes]
                .map(|shelf| Journal::new(shelf, max_bytes, last_id)),
            store,
            recorder,
            max_bytes,
            files: None,
            steps: Steps::default(),
            wall: None,
            described_at: 0,
            updated_at: 0,
            retry_at: None,
        }
    }

    /// Call it every second. Returns whether all is being stored.
    pub fn keep_up(&mut self) -> bool {
        self.store.forget_past_if_unused();
        self.attempt(false)
    }

    /// Writes all that the recorder has, before the agent stops.
    pub fn finish(mut self) {
        self.attempt(true);
    }

    fn attempt(&mut self, is_last: bool) -> bool {
        let outcome = self.write(is_last);
        let (faults, directory) = (&self.store.faults, self.store.directory.display());
        match outcome {
            Ok(()) if self.retry_at.is_some() => return false,
            Ok(()) if faults.clear(Fault::Unwritable) => {
                tracing::info!("storing in {directory} again");
            }
            Ok(()) => {}
            Err(error) => {
                faults.raise(Fault::Unwritable, || {
                    format!(
                        "cannot store in {directory}: {error}; {}. Sampling goes on",
                        remedy(&error)
                    )
                });
                return false;
            }
        }
        true
    }

    fn write(&mut self, is_last: bool) -> io::Result<()> {
        let files = match &mut self.files {
            Some(files) => files,
            none => none.insert(Files::claim(&self.store, self.max_bytes)?),
        };
        let recorder = self.recorder.lock();
        let (now, wall) = (recorder.now(), recorder.wall_clock());
        if now <= recorder.since {
            return Ok(());
        }
        let updates = is_last || now >= self.updated_at + UPDATE_MS;
        let mut due = self
            .journals
            .each_mut()
            .map(|it| it.due(&recorder, updates, is_last));
        let pauses = recorder.pauses().to_vec();
        drop(recorder);
        if updates {
            self.updated_at = now;
        }
        let origin = Origin {
            run: self.store.run,
            wall,
        };
        let old_wall = self.wall.replace(wall).filter(|&old| old != wall);
        old_wall.inspect(|&old| note_clock_step(old, wall));

        let mut outcome = Ok(());
        for (journal, entries) in self.journals.iter_mut().zip(&due) {
            outcome = outcome.and(journal.write_incidents(&entries.incidents, files, origin, now));
        }
        if !is_last && self.retry_at.is_some_and(|at| now < at) {
            return outcome;
        }
        let copies = Vec::from_iter(due.iter_mut().flat_map(|it| it.copies.drain(..)));
        let ends_step = is_last
            || old_wall.is_some()
            || self.steps.is_due(now)
            || !files.is_open(Shelf::History)
            || due.iter().any(|entries| !entries.details.is_empty());
        let history = if ends_step {
            self.steps.write(&self.recorder, files, origin, now, copies)
        } else if now >= self.described_at + DESCRIBE_MS || !copies.is_empty() {
            self.described_at = now;
            self.steps
                .describe(&self.recorder, files, origin, now, copies)
        } else {
            Ok(())
        };
        self.retry_at = history.is_err().then_some(now + RETRY_MS);
        for (journal, entries) in self.journals.iter_mut().zip(due) {
            for (id, from) in entries.details {
                let from = self.steps.edge_before(from).unwrap_or(from);
                for span in (Span { from, until: now }).without(&pauses) {
                    let written = journal.write_detail(&self.recorder, id, files, origin, span);
                    outcome = outcome.and(written);
                }
            }
        }
        if ends_step {
            self.store.catalog();
        }
        outcome.and(history)
    }
}

fn remedy(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::WouldBlock => "this one reads it, and takes over when the other stops",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some room on that disk",
        ErrorKind::FileTooLarge => "raise the limit on a file's size (ulimit -f)",
        ErrorKind::Other => "raise it",
        _ => "give --state-dir a directory that the agent's user may write",
    }
}

fn note_clock_step(old: WallClock, new: WallClock) {
    let way = if new.zero_unix_ms > old.zero_unix_ms {
        "forward"
    } else {
        "back"
    };
    let seconds = text::seconds(new.zero_unix_ms.abs_diff(old.zero_unix_ms) as f64 / 1000.0);
    tracing::warn!(
        "the clock jumped {way} by {seconds}; what was stored before keeps the times that it had then"
    );
}
