//! The lines of JSON that are written to users' files. Every later release must read them.
//!
//! They hold the model's `Host`, `Pod`, `CgroupInfo` and `Incident`, so a field that is added to one
//! of those needs a serde default. The fixtures of earlier releases fail to open whole without it.

pub mod piece_line;
pub mod recording_line;
