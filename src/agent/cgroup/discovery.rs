//! Keeping up with the tree: inotify for speed, and rescans that are enough on their own.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use inotify::WatchDescriptor;
use nix::dir::{Dir as Listing, Type};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag};
use nix::sys::stat::{Mode, SFlag, fstatat};
use rustc_hash::FxHashMap;

use super::layout::{Place, RUNTIME_CHILD, Within};
use super::mount::Mount;
use super::reader::relative;
use super::watch::{Notice, Watcher};
use crate::model::{CgroupId, CgroupInfo};

/// Room for about 6,000 pods of two containers and a sandbox.
pub const MAX_DIRECTORIES: usize = 25_000;
pub const MAX_CONTAINERS_PER_POD: usize = 256;
/// Outside the pod tree. The shallowest are kept.
pub const MAX_HOST_DIRECTORIES: usize = 1024;

const ROOT: CgroupId = 1;

#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    /// With no inode, it was gone before it could be opened, and `Lost` follows.
    Found {
        info: CgroupInfo,
        inode: Option<u64>,
        is_watched: bool,
    },
    Lost(CgroupId),
    RuntimeChild {
        id: CgroupId,
        is_present: bool,
    },
    MemoryEvents(CgroupId),
    Written(CgroupId),
    FileReplaced(CgroupId),
    /// Any file of any cgroup may have changed.
    Overflow,
}

#[derive(Debug)]
struct Dir {
    path: Arc<str>,
    inode: u64,
    place: Place,
    parent: Option<CgroupId>,
    /// Itself if it is sampled, else the nearest ancestor that is.
    sampled: CgroupId,
    /// Set on crun's child, whose files belong to this container.
    container: Option<CgroupId>,
    children: FxHashMap<Box<str>, CgroupId>,
    watch: Option<WatchDescriptor>,
    /// Every child that exists is known, so one found later was created later.
    is_complete: bool,
    /// The listing of its parent that last showed it.
    seen_in_listing: u64,
}

#[derive(Debug)]
pub struct Discovery {
    mount: Arc<Mount>,
    watcher: Watcher,
    dirs: BTreeMap<CgroupId, Dir>,
    last_id: CgroupId,
    listings: u64,
    host_dirs: usize,
    to_list: VecDeque<CgroupId>,
    notices: Vec<Notice>,
    /// Pod trees of other nodes, such as a second kind node seen from its host.
    ignored_trees: Vec<String>,
    /// For the sampler to take.
    pub changes: Vec<Change>,
    /// Times that a cgroup was passed over for a limit.
    pub shed: u64,
}

impl Discovery {
    pub fn new(mount: Arc<Mount>, use_inotify: bool) -> Self {
        let name = mount.path.file_name().unwrap_or_default().to_string_lossy();
        let place = Place::root(&name);
        let inode = nix::sys::stat::fstat(&mount.dir).map_or(0, |stat| stat.st_ino);
        let mut discovery = Self {
            mount,
            watcher: if use_inotify {
                Watcher::start()
            } else {
                Watcher::default()
            },
            dirs: BTreeMap::new(),
            last_id: ROOT - 1,
            listings: 0,
            host_dirs: 0,
            to_list: VecDeque::new(),
            notices: Vec::new(),
            ignored_trees: Vec::new(),
            changes: Vec::new(),
            shed: 0,
        };
        discovery.add(None, "/".into(), inode, place);
        discovery.list_queued();
        discovery
    }

    pub fn inotify_fd(&self) -> Option<BorrowedFd<'_>> {
        self.watcher.fd()
    }

    pub fn watch_count(&self) -> usize {
        self.watcher.count()
    }

    pub fn refused_watches(&self) -> u64 {
        self.watcher.refused
    }

    /// The pod trees in view, when each is inside a different container and none is the host's own.
    pub fn rival_trees(&self) -> Option<Vec<&str>> {
        let (path, home) = self.trees().next()?;
        let others = self.ignored_trees.iter().map(String::as_str);
        (home.is_some() && !self.ignored_trees.is_empty())
            .then(|| [path].into_iter().chain(others).collect())
    }

    /// Each pod tree in use, with the container that it is inside.
    fn trees(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.dirs
            .values()
            .filter_map(|dir| Some((&*dir.path, tree_home(&dir.place)?)))
    }

    pub fn ignored_trees(&self) -> &[String] {
        &self.ignored_trees
    }

    pub fn take_notices(&mut self) {
        let mut notices = std::mem::take(&mut self.notices);
        self.watcher.drain(&mut notices);
        notices.dedup();
        for notice in notices.drain(..) {
            let owner = |id| {
                self.dirs
                    .get(&id)
                    .map_or(id, |dir| dir.container.unwrap_or(id))
            };
            match notice {
                Notice::Child {
                    parent,
                    name,
                    was_created,
                } => self.check_child(parent, &name, was_created),
                Notice::MemoryEvents(id) => self.changes.push(Change::MemoryEvents(owner(id))),
                Notice::Written(id) => self.changes.push(Change::Written(owner(id))),
                Notice::FileReplaced(id) => self.changes.push(Change::FileReplaced(owner(id))),
                Notice::Overflow => {
                    self.to_list.extend(self.dirs.keys());
                    self.changes.push(Change::Overflow);
                }
            }
        }
        self.notices = notices;
        self.list_queued();
    }

    /// Call once a second. A watched directory is listed only now and then, in case a notice was missed.
    pub fn rescan(&mut self, second: u64) {
        let due = self.dirs.iter().filter(|&(id, dir)| {
            let every = match dir.place {
                Place::RuntimeChild => return false,
                _ if dir.watch.is_none() => 1,
                Place::Kubepods { .. } | Place::Tier(_) => 10,
                _ => 60,
            };
            (second + id).is_multiple_of(every)
        });
        self.to_list.extend(due.map(|(id, _)| id));
        self.list_queued();
    }

    /// Forgets a cgroup and all below it, children first.
    pub fn remove(&mut self, id: CgroupId) {
        let Some(dir) = self.dirs.remove(&id) else {
            return;
        };
        for &child in dir.children.values() {
            self.remove(child);
        }
        if let Some(watch) = dir.watch {
            self.watcher.remove(id, watch);
        }
        if let Some(parent) = dir.parent.and_then(|parent| self.dirs.get_mut(&parent)) {
            parent
                .children
                .remove(dir.path.rsplit('/').next().unwrap_or_default());
        }
        self.host_dirs -= usize::from(matches!(dir.place, Place::Outside { .. }));
        if let Some(id) = dir.container {
            self.changes.push(Change::RuntimeChild {
                id,
                is_present: false,
            });
        } else if dir.sampled == id {
            self.changes.push(Change::Lost(id));
        }
    }

    /// Breadth first, so that a limit sheds the deepest directories.
    fn list_queued(&mut self) {
        while let Some(id) = self.to_list.pop_front() {
            let shed_before = self.shed;
            let outcome = self.list(id);
            if let Some(dir) = self.dirs.get_mut(&id) {
                dir.is_complete = outcome.is_ok() && self.shed == shed_before;
            }
        }
    }

    fn list(&mut self, id: CgroupId) -> nix::Result<()> {
        let Some(dir) = self.dirs.get(&id) else {
            return Ok(());
        };
        match dir.place {
            Place::RuntimeChild => return Ok(()),
            // Never listed: it may hold thousands of cgroups of its own.
            Place::Container { .. } => {
                self.check_child(id, RUNTIME_CHILD, false);
                return Ok(());
            }
            _ => {}
        }
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let mut listing =
            Listing::openat(&self.mount.dir, relative(&dir.path), flags, Mode::empty())?;
        self.listings += 1;
        for entry in listing.iter() {
            let entry = entry?;
            let Ok(name) = entry.file_name().to_str() else {
                continue;
            };
            if !matches!(entry.file_type(), Some(Type::Directory) | None)
                || matches!(name, "." | "..")
            {
                continue;
            }
            if self
                .child(id, name)
                .is_none_or(|child| child.inode != entry.ino())
            {
                self.check_child(id, name, false);
            }
            let listing = self.listings;
            if let Some(child) = self.child(id, name) {
                child.seen_in_listing = listing;
            }
        }
        let children = self
            .dirs
            .get(&id)
            .into_iter()
            .flat_map(|dir| dir.children.iter());
        let is_unseen = |child| {
            self.dirs
                .get(child)
                .is_some_and(|dir| dir.seen_in_listing != self.listings)
        };
        let unseen: Vec<_> = children
            .filter(|(_, id)| is_unseen(id))
            .map(|(name, _)| name.clone())
            .collect();
        unseen
            .iter()
            .for_each(|name| self.check_child(id, name, false));
        Ok(())
    }

    fn child(&mut self, parent: CgroupId, name: &str) -> Option<&mut Dir> {
        let id = *self.dirs.get(&parent)?.children.get(name)?;
        self.dirs.get_mut(&id)
    }

    /// Brings one child of `parent` up to date with the filesystem.
    fn check_child(&mut self, parent: CgroupId, name: &str, was_created: bool) {
        let Some(dir) = self.dirs.get(&parent) else {
            return;
        };
        let Some(place) = dir.place.child(name) else {
            return;
        };
        let known = dir
            .children
            .get(name)
            .and_then(|id| Some((*id, self.dirs.get(id)?.inode)));
        let path = format!("{}/{name}", dir.path.trim_end_matches('/'));
        let inode = match fstatat(
            &self.mount.dir,
            relative(&path),
            AtFlags::AT_SYMLINK_NOFOLLOW,
        ) {
            Ok(stat) => (stat.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFDIR.bits())
                .then_some(stat.st_ino),
            Err(Errno::ENOENT | Errno::ENODEV | Errno::ENOTDIR) => None,
            Err(_) => return,
        };
        match known {
            Some((_, known_inode)) if inode == Some(known_inode) => return,
            Some((id, _)) => self.remove(id),
            None => {}
        }
        let place = place.unless_it_wraps_a_tree(|| self.mount.names_in(relative(&path)));
        match inode {
            Some(inode) if self.admits(parent, &path, &place) => {
                self.add(Some(parent), path.into(), inode, place)
            }
            // Its id may be all that names the victim of an OOM kill.
            None if was_created && known.is_none() && matches!(place, Place::Container { .. }) => {
                self.last_id += 1;
                if let Some(info) = self.info(Some(parent), path.into(), &place) {
                    self.changes.push(Change::Found {
                        info,
                        inode: None,
                        is_watched: false,
                    });
                    self.changes.push(Change::Lost(self.last_id));
                }
            }
            _ => {}
        }
    }

    fn admits(&mut self, parent: CgroupId, path: &str, place: &Place) -> bool {
        if let Some(home) = tree_home(place)
            && self.trees().any(|(_, used_home)| used_home != home)
        {
            if self.ignored_trees.len() < 16 && !self.ignored_trees.iter().any(|tree| tree == path)
            {
                self.ignored_trees.push(path.to_owned());
            }
            return false;
        }
        let Some(dir) = self.dirs.get_mut(&parent) else {
            return false;
        };
        let is_crowded_pod =
            matches!(dir.place, Place::Pod { .. }) && dir.children.len() >= MAX_CONTAINERS_PER_POD;
        let is_crowded_host =
            matches!(place, Place::Outside { .. }) && self.host_dirs >= MAX_HOST_DIRECTORIES;
        let is_shed = is_crowded_pod || is_crowded_host || self.dirs.len() >= MAX_DIRECTORIES;
        if is_shed {
            if self.shed == 0 {
                tracing::warn!(
                    "passing over {path:?} and others: the limits are {MAX_DIRECTORIES} cgroups, \
                     {MAX_CONTAINERS_PER_POD} in a pod and {MAX_HOST_DIRECTORIES} outside the pod tree"
                );
            }
            self.shed += 1;
            self.dirs
                .entry(parent)
                .and_modify(|dir| dir.is_complete = false);
        }
        !is_shed
    }

    /// Watches first and lists afterwards, so that no child falls between the two.
    fn add(&mut self, parent: Option<CgroupId>, path: Arc<str>, inode: u64, place: Place) {
        self.last_id += 1;
        let id = self.last_id;
        let watch = self.watcher.add(id, &self.mount.path.join(relative(&path)));
        if let Some(info) = self.info(parent, Arc::clone(&path), &place) {
            self.changes.push(Change::Found {
                info,
                inode: Some(inode),
                is_watched: watch.is_some(),
            });
        }
        self.host_dirs += usize::from(matches!(place, Place::Outside { .. }));
        let mut dir = Dir {
            path,
            inode,
            place,
            parent,
            sampled: id,
            container: None,
            children: FxHashMap::default(),
            watch,
            is_complete: false,
            seen_in_listing: self.listings,
        };
        if let Some(above) = parent.and_then(|parent| self.dirs.get_mut(&parent)) {
            let name = dir.path.rsplit('/').next().unwrap_or_default();
            above.children.insert(name.into(), id);
            dir.is_complete = above.is_complete;
            if dir.place.level().is_none() {
                dir.sampled = above.sampled;
            }
            if name == RUNTIME_CHILD && above.place.is_any_container() {
                dir.container = Some(above.sampled);
                self.changes.push(Change::RuntimeChild {
                    id: above.sampled,
                    is_present: true,
                });
            }
        }
        self.dirs.insert(id, dir);
        self.to_list.push_back(id);
    }

    /// Describes the cgroup that was given the last id, if it is one that is sampled.
    fn info(&self, parent: Option<CgroupId>, path: Arc<str>, place: &Place) -> Option<CgroupInfo> {
        let above = parent.and_then(|parent| self.dirs.get(&parent));
        let (pod, container_id) = match place {
            Place::Pod { pod, .. } => (Some(pod), None),
            Place::Container { pod, id } => (Some(pod), Some(Arc::clone(id))),
            _ => (None, None),
        };
        Some(CgroupInfo {
            id: self.last_id,
            parent: above.map(|dir| dir.sampled),
            level: place.level()?,
            path,
            pod_uid: pod.map(|pod| Arc::clone(&pod.uid)),
            container_id,
            qos_class: if let Place::Tier(qos) = place {
                Some(*qos)
            } else {
                pod.map(|pod| pod.qos)
            },
            is_new: above.is_some_and(|dir| dir.is_complete),
        })
    }
}

/// For a pod tree, the container that it is inside, if any.
fn tree_home(place: &Place) -> Option<Option<&str>> {
    match place {
        Place::Kubepods {
            within: Within::Container(name),
        } => Some(Some(name)),
        Place::Kubepods { .. } => Some(None),
        _ => None,
    }
}
