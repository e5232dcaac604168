//! Appending to the directory's files, and keeping them within their size.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::sync::Arc;

use nix::sys::signal::{SigSet, Signal};

use super::Store;
use super::faults::Fault;
use super::piece::Draft;
use super::segment::{Name, Shelf};
use super::time::{Origin, Span};
use crate::model::{Millis, text};

/// Damage costs a cgroup's samples up to the end of its file, and a query reads from the start.
const FILE_MS: Millis = 3_600_000;
/// Room is made a file at a time, so none may be a large part of the whole.
const FEWEST_FILES: u64 = 32;
/// A small file counts as this part of the whole, which bounds the time to list them.
const MOST_FILES: u64 = 2048;
/// The files name every tenant's pods.
const MODE: u32 = 0o600;

#[derive(Debug)]
pub struct Files {
    store: Arc<Store>,
    max_bytes: u64,
    /// The directory itself, which the kernel unlocks however the agent ends.
    _lock: File,
    sizes: BTreeMap<Name, u64>,
    last_number: u64,
    open: BTreeMap<Shelf, OpenFile>,
}

#[derive(Debug)]
struct OpenFile {
    name: Name,
    file: File,
    origin: Origin,
    opened_at: Millis,
}

impl Files {
    /// Fails while another agent has the directory.
    pub fn claim(store: &Arc<Store>, max_bytes: u64) -> io::Result<Self> {
        fs::read_dir(&store.directory)?;
        let directory = File::open(&store.directory)?;
        directory.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::new(ErrorKind::WouldBlock, "another agent is using it")
            }
            TryLockError::Error(error) => error,
        })?;
        let catalog = store.catalog();
        for segment in catalog.iter().filter(|segment| segment.is_torn) {
            store.note_damage(segment.name);
        }
        for segment in catalog.iter() {
            // The first release left them open to all. One of another user stays as it is.
            let path = segment.name.path_in(&store.directory);
            let _ = fs::set_permissions(path, fs::Permissions::from_mode(MODE));
        }
        if store.bytes() > max_bytes {
            let (size, limit) = (text::size(store.bytes()), text::size(max_bytes));
            tracing::warn!(
                "{} holds {size} and --state-size is {limit}, so the oldest of it is removed",
                store.directory.display()
            );
        }
        // Past `ulimit -f`, a write then fails and does not end the agent.
        SigSet::from(Signal::SIGXFSZ).thread_block()?;
        Ok(Self {
            store: Arc::clone(store),
            max_bytes,
            _lock: directory,
            sizes: catalog.iter().map(|it| (it.name, it.bytes)).collect(),
            last_number: catalog.last().map_or(0, |it| it.name.number),
            open: BTreeMap::new(),
        })
    }

    pub fn is_open(&self, shelf: Shelf) -> bool {
        self.open.contains_key(&shelf)
    }

    pub fn close(&mut self, shelf: Shelf) {
        self.open.remove(&shelf);
    }

    /// Closes the shelf's file if it is old, large, of another clock, or has been removed.
    pub fn close_if_done(&mut self, shelf: Shelf, origin: Origin, now: Millis) {
        let is_done = |open: &OpenFile| {
            let is_spent = |file: fs::Metadata| {
                file.nlink() == 0 || file.len() >= self.max_bytes / FEWEST_FILES
            };
            open.origin != origin
                || now.saturating_sub(open.opened_at) >= FILE_MS
                || open.file.metadata().map_or(true, is_spent)
        };
        if self.open.get(&shelf).is_some_and(is_done) {
            self.open.remove(&shelf);
        }
    }

    /// Returns the piece's size. A failure closes the file, so that nothing follows a piece that is missing.
    pub fn append(
        &mut self,
        shelf: Shelf,
        draft: &Draft,
        origin: Origin,
        span: Span,
    ) -> io::Result<u64> {
        let piece = draft.encode(origin, span)?;
        let bytes = piece.len() as u64;
        let outcome = self.make_room(bytes).and_then(|()| {
            loop {
                let error = match self.write(shelf, &piece, origin, span.until) {
                    Ok(()) => break Ok(bytes),
                    Err(error) => error,
                };
                let is_full = matches!(
                    error.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                );
                if !is_full || !self.give_way_to(shelf)? {
                    break Err(error);
                }
            }
        });
        if outcome.is_err()
            && let Some(open) = self.open.remove(&shelf)
            && self.sizes.get(&open.name) == Some(&0)
        {
            self.remove(open.name)?;
        }
        outcome
    }

    fn write(&mut self, shelf: Shelf, piece: &[u8], origin: Origin, now: Millis) -> io::Result<()> {
        let open = match self.open.entry(shelf) {
            std::collections::btree_map::Entry::Occupied(open) => open.into_mut(),
            std::collections::btree_map::Entry::Vacant(place) => {
                self.last_number = self.last_number.saturating_add(1);
                let name = Name {
                    number: self.last_number,
                    shelf,
                };
                let path = name.path_in(&self.store.directory);
                let file = File::options()
                    .append(true)
                    .create_new(true)
                    .mode(MODE)
                    .open(path)?;
                place.insert(OpenFile {
                    name,
                    file,
                    origin,
                    opened_at: now,
                })
            }
        };
        let size = self.sizes.entry(open.name).or_default();
        let written = open.file.write_all(piece).and_then(|()| match shelf {
            // A kill may be the last thing that a node does.
            Shelf::Kills => open.file.sync_data(),
            _ => Ok(()),
        });
        match written {
            Ok(()) => *size += piece.len() as u64,
            Err(_) => open.file.set_len(*size)?,
        }
        written
    }

    /// A shelf may use what the others leave, and gives it back if that leaves it the furthest over its share.
    /// After the size was lowered, one file can be all that a shelf has.
    fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        let least = self.max_bytes / MOST_FILES;
        loop {
            let used = |shelf: Shelf| -> u64 {
                let sizes = self.sizes.iter().filter(|(name, _)| name.shelf == shelf);
                sizes.map(|(_, &size)| size.max(least)).sum()
            };
            if Shelf::ALL.map(used).iter().sum::<u64>() + bytes <= self.max_bytes {
                return Ok(());
            }
            let excess = |name: &Name| {
                let left = used(name.shelf) - self.sizes[name];
                i128::from(left) - i128::from(name.shelf.share_of(self.max_bytes))
            };
            let oldest = Shelf::ALL
                .into_iter()
                .filter_map(|shelf| self.oldest_closed(shelf));
            match oldest.max_by_key(excess) {
                Some(name) => self.remove(name)?,
                None => {
                    let size = text::size(self.max_bytes);
                    return Err(io::Error::other(format!(
                        "--state-size of {size} is too small for this node"
                    )));
                }
            }
        }
    }

    /// On a full disk, removes the oldest history. No incident makes way, since another program could fill any room.
    fn give_way_to(&mut self, shelf: Shelf) -> io::Result<bool> {
        let open = self
            .open
            .get(&Shelf::History)
            .filter(|_| shelf != Shelf::History);
        let oldest = self
            .oldest_closed(Shelf::History)
            .or(open.map(|open| open.name));
        let Some(name) = oldest else {
            return Ok(false);
        };
        self.store.faults.raise(Fault::Cramped, || {
            format!(
                "the disk of {} is full at {}, so the oldest history makes way early; free some room or lower --state-size",
                self.store.directory.display(),
                text::size(self.sizes.values().sum())
            )
        });
        self.open.retain(|_, open| open.name != name);
        self.remove(name).map(|()| true)
    }

    fn oldest_closed(&self, shelf: Shelf) -> Option<Name> {
        let open = self.open.get(&shelf).map(|open| open.name);
        let mut names = self.sizes.keys().copied();
        names.find(|&name| name.shelf == shelf && Some(name) != open)
    }

    fn remove(&mut self, name: Name) -> io::Result<()> {
        match fs::remove_file(name.path_in(&self.store.directory)) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => self.sizes.remove(&name),
        };
        Ok(())
    }
}
