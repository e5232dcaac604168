//! Tests of the built binary that need nothing but Rust.

mod agent;
mod allocatable;
mod check;
mod commands;
mod deploy;
mod recommend;
