//! Tests of the built binary that need nothing but Rust.

mod agent;
mod allocatable;
mod answers;
mod check;
mod kit;
mod recommend;
