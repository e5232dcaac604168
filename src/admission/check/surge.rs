//! Whether a rolling update has room.

use serde::Serialize;

/// The extra pods of a rolling update.
#[derive(Debug, Serialize)]
pub struct Surge {
    pub wanted: u64,
    pub fit: u64,
    /// None fits, and no old pod may stop first.
    pub stalls: bool,
}
