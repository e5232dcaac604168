//! A CPU request, estimated from the shares that cAdvisor reports.
//!
//! On cgroup v2 cAdvisor turns `cpu.weight` back into shares by the linear formula. Newer runtimes
//! wrote that weight by the quadratic one, so that a request of 100m reads as 412m.

use crate::model::kubelet::cpu::{linear_weight, quadratic_weight, shares};

/// What one step of the linear weight is worth, rounded up.
const SHARES_PER_WEIGHT: f64 = 27.0;
const MOST_MILLICORES: u64 = 256_000;

/// In cores. `all` are the shares of each of the pod's containers. The pod's own weight is always
/// linear, so containers that add up to more than it must be quadratic.
pub fn request(own: f64, all: &[f64], of_pod: Option<f64>) -> Option<f64> {
    let excess = of_pod.map_or(0.0, |of_pod| all.iter().sum::<f64>() - of_pod);
    // The kernel's least, which a container without a request gets.
    if own <= 2.0 {
        None
    } else if excess > SHARES_PER_WEIGHT {
        // The shares were rounded down on their way from the weight.
        from_quadratic(linear_weight((own as u64).saturating_add(1)))
    } else {
        Some((own * 1000.0 / 1024.0).ceil() / 1000.0)
    }
}

/// Several requests give one weight, and people write the roundest.
fn from_quadratic(weight: u64) -> Option<f64> {
    let with_step = |step: u64| {
        let weighed =
            (1..=MOST_MILLICORES / step).map(|n| (n * step, quadratic_weight(shares(n * step))));
        weighed
            .take_while(|&(_, its)| its <= weight)
            .find(|&(_, its)| its == weight)
    };
    let (millicores, _) = [500, 50, 5, 1].into_iter().find_map(with_step)?;
    Some(millicores as f64 / 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pod_tells_which_formula_wrote_the_weight() {
        // As read on a node with runc 1.4, for requests of 100m, 50m, and 100m beside 10m.
        assert_eq!(request(421.0, &[421.0], Some(80.0)), Some(0.1));
        assert_eq!(request(264.0, &[264.0], Some(28.0)), Some(0.05));
        assert_eq!(request(80.0, &[421.0, 80.0], Some(185.0)), Some(0.01));
        assert_eq!(request(1024.0, &[1024.0], Some(1024.0)), Some(1.0));
        assert_eq!(request(102.0, &[102.0], None), Some(0.1));
        assert_eq!(request(2.0, &[2.0], Some(2.0)), None);
    }
}
