//! `cgsight recommend` through a real Prometheus.

pub mod backfill;
pub mod blocks;
mod harm;
mod kills;
mod labels;
mod patches;
mod policies;
mod server;
mod sizing;
mod sources;
mod stores;
