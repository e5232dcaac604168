//! CPU settings from a short stretch: the request from the mean, and the limit from the bursts.

use crate::model::cpu::CpuEstimate;

const REQUEST_MARGIN: f64 = 1.1;

/// Up to a number that people would write, at most a tenth higher from 100m on.
pub fn round_cores_up(cores: f64) -> f64 {
    let per_core = match cores {
        ..0.5 => 100.0,
        ..2.0 => 20.0,
        ..10.0 => 10.0,
        _ => 2.0,
    };
    // Noise in the last digits is no reason for a whole step.
    (cores * per_core - 0.05).ceil().max(1.0) / per_core
}

/// A guess is never taken for more than twice what the container was seen to use.
pub fn demand_to_plan_for(demand_cores: f64, used_cores: f64) -> f64 {
    demand_cores.min(2.0 * used_cores)
}

/// `full_limit_cores` is the limit that a saturated container has been using up.
pub fn request_for_demand(
    demand_cores: f64,
    cpu: &CpuEstimate,
    full_limit_cores: Option<f64>,
) -> f64 {
    if cpu.saturated {
        let used = full_limit_cores.unwrap_or(round_cores_up(cpu.demand_low_cores));
        demand_to_plan_for(round_cores_up(demand_cores), used)
    } else {
        round_cores_up(demand_cores * REQUEST_MARGIN)
    }
}
