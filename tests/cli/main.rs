//! Tests of the built binary that need nothing but Rust.

#[cfg(has_agent)]
mod agent;
mod allocatable;
mod check;
mod commands;
#[cfg(has_agent)]
mod compatibility;
mod deploy;
mod layers;
mod recommend;
