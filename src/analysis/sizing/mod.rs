//! The rules that turn measurements into requests and limits, for every command that advises.

mod after_oom;
mod cpu;
mod formulas;

pub use after_oom::{OOM_LEAST_STEP, memory_limit_after_oom};
pub use cpu::{demand_to_plan_for, request_for_demand, round_cores_up};
pub use formulas::*;
