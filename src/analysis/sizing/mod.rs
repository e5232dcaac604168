//! The rules that turn measurements into requests and limits, for every command that advises.

mod cpu;
mod formulas;
mod heap;
mod memory_steps;

pub use cpu::{
    cores_past_threads, demand_to_plan_for, exclusive_cpus_after, limit_for_probe,
    request_for_demand, round_cores_up,
};
pub use formulas::*;
pub use heap::*;
pub use memory_steps::*;
