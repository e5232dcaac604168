//! The past: recordings, and the store in the state directory.

mod rebuild;
pub mod recording;
pub mod store;
mod stored;
