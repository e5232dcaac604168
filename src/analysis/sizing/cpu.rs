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

/// For a container that was too slow for its probe. Less than twice its limit would not get a start-up through.
pub fn limit_for_probe(wanted_cores: f64, limit_cores: f64) -> f64 {
    round_cores_up(wanted_cores.max(2.0 * limit_cores))
}

/// Whole cores for a runtime whose threads hide how wide its bursts are: room for four bursts in a
/// period, and from two to four times those threads.
pub fn cores_past_threads(threads: f64, burst_seconds: f64) -> f64 {
    (4.0 * burst_seconds / 0.1)
        .ceil()
        .clamp(2.0 * threads, 4.0 * threads.max(1.5))
}

/// For a container that queues on the CPUs that it has to itself. The kernel does not show how long the queue is.
pub fn exclusive_cpus_after(cpus: f64) -> f64 {
    (cpus * 1.5).ceil()
}
