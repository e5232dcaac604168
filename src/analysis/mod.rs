//! Verdicts and sizing rules. All of it is pure: no file, clock or network.

pub mod advice;
pub mod compare;
pub mod explain;
pub mod node_report;
pub mod series;
pub mod sizing;
pub mod slowdown;
