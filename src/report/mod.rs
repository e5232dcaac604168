//! Gathers evidence from the sources, and makes the reports of the commands and the page.

pub mod incidents;
mod survey;
pub mod views;

pub use survey::{Detail, Question, Report, missing_pods, survey};
