//! Pure calculations over snapshots and histories.

pub mod node_figures;
pub mod series;
pub mod slowdown;
