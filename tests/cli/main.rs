//! Tests of the built binary that need nothing but Rust.

mod agent;
mod allocatable;
mod check;
mod commands;
mod compatibility;
mod deploy;
mod layers;
mod recommend;
