//! `cgsight recommend` through a real Prometheus.

mod backfill;
mod blocks;
mod lab;
mod policies;
mod server;
mod sizing;
mod sources;
