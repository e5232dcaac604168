//! Opening a directory that the kubelet made for root to the agent's group, and to nobody else.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::{fs, io};

use rustix::fs::{XattrFlags, setxattr};
use rustix::process::{getegid, geteuid};

/// An owner needs no capability for any of this. A directory of another owner was prepared by hand.
pub fn prepare(directory: &Path, selinux_label: Option<&str>) -> io::Result<()> {
    if fs::metadata(directory)?.uid() != geteuid().as_raw() {
        return Ok(());
    }
    std::os::unix::fs::chown(directory, None, Some(getegid().as_raw()))?;
    fs::set_permissions(directory, fs::Permissions::from_mode(0o770))?;
    if let Some(label) = selinux_label {
        setxattr(
            directory,
            "security.selinux",
            label.as_bytes(),
            XattrFlags::empty(),
        )?;
    }
    Ok(())
}
