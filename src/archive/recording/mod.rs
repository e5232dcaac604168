//! Recordings: what an agent holds or sees, as one gzipped file of JSON lines.
//!
//! docs/internals/formats.md describes the format. Every later release must open what this one writes.

mod export;
mod reader;
mod replay;
#[cfg(test)]
mod tests;
mod writer;

use super::stored::recording_line::{CgroupLine, Header, Line};
pub use export::{Export, Request};
pub use reader::Recording;
pub use replay::Replay;
pub use writer::{Start, Writer};

const VERSION: u32 = 1;
/// About 16 hours of a node with 250 pods.
const MAX_UNPACKED_BYTES: u64 = 2 << 30;
