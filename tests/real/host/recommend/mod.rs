//! `cgsight recommend` through a real Prometheus.

pub mod backfill;
pub mod blocks;
mod policies;
mod server;
mod sizing;
mod sources;
