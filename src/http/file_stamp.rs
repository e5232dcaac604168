//! Noticing that a file was replaced, as a rotated Secret or a saved list of pods is.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

/// What tells one version of a file from the next.
pub type Stamp = (SystemTime, u64, u64);

pub fn stamp(path: &Path) -> Option<Stamp> {
    use std::os::unix::fs::MetadataExt;
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((metadata.modified().ok()?, metadata.len(), metadata.ino()))
}
