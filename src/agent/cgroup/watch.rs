//! One inotify instance, with one watch on each directory.
//!
//! A directory's watch reports its new and removed children, writes to its limits, and the
//! kernel's own notifications on its event files.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use rustc_hash::FxHashMap;

use crate::model::CgroupId;

#[derive(Debug, PartialEq, Eq)]
pub enum Notice {
    /// A child directory came or went.
    Child {
        parent: CgroupId,
        name: String,
        was_created: bool,
    },
    MemoryEvents(CgroupId),
    Written(CgroupId),
    /// A file came or went, as in a copied tree that someone edits.
    FileReplaced(CgroupId),
    /// The queue overflowed, and notices were lost.
    Overflow,
}

/// What to do about a watch that was refused.
pub fn remedy(error: &std::io::Error) -> &'static str {
    match error.kind() {
        std::io::ErrorKind::PermissionDenied => {
            "if SELinux denies it, set the chart's podSecurityContext.seLinuxOptions.type to spc_t"
        }
        _ => "raise the sysctl fs.inotify.max_user_watches",
    }
}

#[derive(Debug, Default)]
pub struct Watcher {
    inotify: Option<Inotify>,
    dirs: FxHashMap<WatchDescriptor, CgroupId>,
    /// Directories that got no watch for want of room.
    pub refused: u64,
}

impl Watcher {
    pub fn start() -> Self {
        let inotify = Inotify::init().inspect_err(|error| {
            tracing::warn!(
                "inotify is unavailable ({error}), so changes are found by a rescan every second; \
                 raise the sysctl fs.inotify.max_user_instances"
            );
        });
        Self {
            inotify: inotify.ok(),
            ..Self::default()
        }
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    pub fn count(&self) -> usize {
        self.dirs.len()
    }

    pub fn add(&mut self, id: CgroupId, path: &Path) -> Option<WatchDescriptor> {
        let changes = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE | WatchMask::MODIFY;
        match self
            .inotify
            .as_ref()?
            .watches()
            .add(path, changes | WatchMask::ONLYDIR)
        {
            Ok(watch) => {
                self.dirs.insert(watch.clone(), id);
                Some(watch)
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            Err(error) => {
                if self.refused == 0 {
                    tracing::warn!(
                        "cannot watch {path:?} ({error}), so some changes are found by a rescan every \
                         second; {}",
                        remedy(&error)
                    );
                }
                self.refused += 1;
                None
            }
        }
    }

    /// Before Linux 7.1 the kernel never drops the watch of a removed cgroup by itself.
    pub fn remove(&mut self, id: CgroupId, watch: WatchDescriptor) {
        // A renamed directory keeps its watch, which then belongs to its new entry.
        if self.dirs.get(&watch) == Some(&id)
            && let Some(inotify) = &self.inotify
        {
            self.dirs.remove(&watch);
            let _ = inotify.watches().remove(watch);
        }
    }

    /// Takes what is queued, up to a bound that keeps a storm from delaying the next tick.
    pub fn drain(&mut self, notices: &mut Vec<Notice>) {
        let Some(inotify) = &mut self.inotify else {
            return;
        };
        let mut buffer = [0; 4096];
        for _ in 0..16 {
            let Ok(events) = inotify.read_events(&mut buffer) else {
                return;
            };
            for event in events {
                if event.mask.contains(EventMask::Q_OVERFLOW) {
                    notices.push(Notice::Overflow);
                }
                let (Some(&id), Some(name)) = (self.dirs.get(&event.wd), event.name) else {
                    continue;
                };
                let Some(name) = name.to_str() else { continue };
                let is_write = event.mask.contains(EventMask::MODIFY);
                notices.push(match (event.mask.contains(EventMask::ISDIR), is_write) {
                    (true, _) => {
                        let was_created = event.mask.contains(EventMask::CREATE);
                        Notice::Child {
                            parent: id,
                            name: name.to_owned(),
                            was_created,
                        }
                    }
                    (false, true) if name.starts_with("memory.events") => Notice::MemoryEvents(id),
                    (false, true) => Notice::Written(id),
                    (false, false) => Notice::FileReplaced(id),
                });
            }
        }
    }
}
