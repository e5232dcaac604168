//! Finding the cgroup v2 root, and what it offers.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, statfs};

pub const DEFAULT_ROOT: &str = "/sys/fs/cgroup";
pub const SWITCH_TO_V2: &str = "boot the host with systemd.unified_cgroup_hierarchy=1";
pub const LOCAL_EVENTS_WARNING: &str = "cgroup2 is mounted with memory_localevents, so an OOM kill that takes \
    its container's cgroup with it can be missed; mount it without that option";

#[derive(Debug)]
pub struct Mount {
    pub path: PathBuf,
    pub dir: OwnedFd,
    /// False for a plain directory copied from a mount.
    pub is_kernel: bool,
    /// The controllers are on cgroup v1, and this is the `unified` mount beside them.
    pub is_hybrid: bool,
    /// Unknown for a copy without `cgroup.controllers`.
    pub controllers: Option<Vec<String>>,
    pub options: Vec<String>,
}

impl Mount {
    pub fn open(root: &Path) -> anyhow::Result<Self> {
        let shown = root.display();
        let root = fs::canonicalize(root).with_context(|| {
            format!(
                "--cgroup-root needs a cgroup2 mount or a copy of one, but {shown} cannot be opened"
            )
        })?;
        let is_type =
            |path: &Path, magic| statfs(path).is_ok_and(|fs| fs.filesystem_type() == magic);
        let is_v2 = |path: &Path| {
            is_type(path, CGROUP2_SUPER_MAGIC) || path.join("cgroup.controllers").is_file()
        };
        let is_v1 = |path: &Path| is_type(path, CGROUP_SUPER_MAGIC) || path.join("tasks").is_file();

        let unified = root.join("unified");
        let is_hybrid = !is_v2(&root) && is_v2(&unified);
        let path = if is_hybrid { unified } else { root };
        if !is_v2(&path) {
            let v1_names = ["memory", "cpu", "cpu,cpuacct", "cpuacct", "systemd"];
            if is_v1(&path) || v1_names.iter().any(|name| path.join(name).is_dir()) {
                bail!(
                    "{shown} holds only cgroup v1 and no cgroup2 mount; cgsight needs cgroup v2: {SWITCH_TO_V2}"
                );
            }
            if !holds_cgroup_files(&path, 6, &mut 2000) {
                bail!(
                    "{shown} is neither a cgroup2 mount nor a copy of one; point --cgroup-root at the host's \
                     {DEFAULT_ROOT} (cgroup v2), which a container must mount with a hostPath"
                );
            }
        }
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let dir =
            open(&path, flags, Mode::empty()).with_context(|| format!("cannot read {shown}"))?;
        let is_kernel = is_type(&path, CGROUP2_SUPER_MAGIC);
        if is_kernel {
            super::block_devices::learn_this_machine();
        }
        let controllers = fs::read_to_string(path.join("cgroup.controllers")).ok();
        Ok(Self {
            controllers: controllers
                .map(|list| list.split_whitespace().map(str::to_owned).collect()),
            options: if is_kernel {
                mount_options()
            } else {
                Vec::new()
            },
            path,
            dir,
            is_kernel,
            is_hybrid,
        })
    }

    pub fn names_in(&self, cgroup: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path.join(cgroup)).into_iter().flatten();
        let names = entries
            .flatten()
            .map(|entry| entry.file_name().into_string());
        names.flatten().collect()
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.options.iter().any(|option| option == name)
    }

    pub fn lacks_controller(&self, name: &str) -> bool {
        self.controllers
            .as_ref()
            .is_some_and(|list| !list.iter().any(|controller| controller == name))
    }

    /// What cannot be measured here for want of a controller, and the fix.
    pub fn missing_controllers(&self) -> Option<String> {
        let (lost, controllers) = match (
            self.lacks_controller("cpu"),
            self.lacks_controller("memory"),
        ) {
            (false, false) => return None,
            (true, false) => ("throttling needs", "cpu controller"),
            (false, true) => ("memory figures need", "memory controller"),
            (true, true) => ("throttling and memory need", "cpu and memory controllers"),
        };
        let path = self.path.display();
        Some(if self.is_hybrid || self.path.ends_with("unified") {
            format!(
                "{lost} cgroup v2, but this is a hybrid host with the {controllers} on v1; {SWITCH_TO_V2}"
            )
        } else {
            format!(
                "{lost} the cgroup v2 {controllers}, which {path} lacks; add cgroup_enable=memory \
                 to the kernel command line, or delegate the controller"
            )
        })
    }

    pub fn has_pressure(&self) -> bool {
        fs::read(self.path.join("cpu.pressure")).is_ok()
    }

    /// A cgroup namespace's root, or a subtree, has files that the true root lacks.
    pub fn is_subtree(&self) -> bool {
        self.path.join("cgroup.type").exists()
    }
}

/// Whether a plain directory looks like a copied tree, looking at no more than `budget` entries.
fn holds_cgroup_files(dir: &Path, depth: usize, budget: &mut usize) -> bool {
    let Ok(entries) = fs::read_dir(dir) else {
        return false;
    };
    for entry in entries.flatten() {
        let Some(left) = budget.checked_sub(1) else {
            return false;
        };
        *budget = left;
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
        if matches!(&*name, "cpu.stat" | "memory.current")
            || (is_dir && name.contains("kubepods"))
            || (is_dir && depth > 1 && holds_cgroup_files(&entry.path(), depth - 1, budget))
        {
            return true;
        }
    }
    false
}

/// There is one cgroup2 superblock on a machine, so any of its mounts shows the options.
fn mount_options() -> Vec<String> {
    let mounts = procfs::process::Process::myself().and_then(|me| me.mountinfo());
    let cgroup2 = mounts
        .into_iter()
        .flatten()
        .find(|mount| mount.fs_type == "cgroup2");
    cgroup2
        .map(|mount| mount.super_options.into_keys().collect())
        .unwrap_or_default()
}
