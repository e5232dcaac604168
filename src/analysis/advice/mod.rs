//! Advice as data, for every command that gives some.
//!
//! The margins are in [`super::sizing`]. [`fit`] bends what is wanted to what the cluster allows,
//! a [`Change`] holds the result, [`patch`] prints it, and sentences are made last.

mod change;
mod fit;
mod memory_step;
mod note;
pub mod patch;
mod settings;
#[cfg(test)]
mod tests;

pub use change::{Amount, Change, Owner, Resource};
pub use fit::{Fitted, Rules, fit};
pub use memory_step::{MemoryStep, Program};
pub use note::{Autoscaled, Note, Obstacle};
pub use settings::Settings;
