//! The sizing formulas: ours, VPA's and KRR's.
//!
//! This file imports nothing from the crate, so that the backtest can compile the very same code.

pub const MIB: f64 = 1_048_576.0;
pub const CPU_MARGIN: f64 = 0.06;
pub const MEMORY_HEADROOM: f64 = 0.15;

/// Samples in rising order, of which there is at least one.
pub struct Distribution(Vec<f64>);

impl Distribution {
    pub fn new(samples: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = samples.into_iter().collect();
        sorted.sort_unstable_by(f64::total_cmp);
        (!sorted.is_empty()).then_some(Self(sorted))
    }

    /// The smallest sample that at least `share` of the samples do not exceed.
    pub fn quantile(&self, share: f64) -> f64 {
        let rank = (share * self.0.len() as f64).ceil() as usize;
        self.0[rank.clamp(1, self.0.len()) - 1]
    }

    pub fn max(&self) -> f64 {
        self.quantile(1.0)
    }
}

/// The 95th percentile covers a workload with busy hours, and the margin its drift. The percentile
/// is taken twice. With all days alike, a quiet weekend does not size the week. With each day
/// worth twice the one before, a rise is followed within hours.
pub fn cpu_request(mut cores: Vec<vpa::Sample>) -> Option<f64> {
    let recent = vpa::decayed_quantile(&mut cores, 0.95)?;
    let overall = Distribution::new(cores.into_iter().map(|(_, value)| value))?.quantile(0.95);
    Some(whole_millicores(overall.max(recent) * (1.0 + CPU_MARGIN)))
}

/// Rounds up to a number that a person would write, adding a twentieth at most.
pub fn round_cores(cores: f64) -> f64 {
    let steps = [
        (100.0, 1.0),
        (1e3, 5.0),
        (1e4, 50.0),
        (f64::INFINITY, 500.0),
    ];
    round_up(cores * 1000.0, steps) / 1000.0
}

pub fn round_bytes(bytes: f64) -> f64 {
    let steps = [
        (100.0, 1.0),
        (1e3, 5.0),
        (10_240.0, 50.0),
        (f64::INFINITY, 512.0),
    ];
    round_up(bytes / MIB, steps) * MIB
}

/// Each of `steps` is a bound, and the step for amounts up to it.
fn round_up(amount: f64, steps: [(f64, f64); 4]) -> f64 {
    let step = steps.into_iter().find(|&(bound, _)| amount <= bound);
    let step = step.map_or(1.0, |(_, step)| step);
    (amount / step - 1e-6).ceil().max(0.0) * step
}

/// Rounds up, forgiving the last digits of a computed rate.
pub fn whole_millicores(cores: f64) -> f64 {
    (cores * 1000.0 - 1e-6).ceil().max(0.0) / 1000.0
}

/// The peak and its headroom in whole MiB. Rounding comes out of the headroom, never out of the peak.
pub fn memory_size(peak_bytes: f64, headroom: f64) -> f64 {
    (peak_bytes * (1.0 + headroom) / MIB)
        .floor()
        .max((peak_bytes / MIB).ceil())
        * MIB
}

/// The Vertical Pod Autoscaler's target, with its default settings.
pub mod vpa {
    use super::MIB;

    const HALF_LIFE_SECONDS: f64 = 86_400.0;
    const MARGIN: f64 = 1.15;
    const BUCKET_GROWTH: f64 = 1.05;

    /// A value and its Unix time.
    pub type Sample = (i64, f64);

    /// The formula before VPA's buckets and floors: the 90th percentile, decayed, plus 15%.
    pub fn formula(mut samples: Vec<Sample>) -> Option<f64> {
        Some(decayed_quantile(&mut samples, 0.9)? * MARGIN)
    }

    /// A quantile in which a sample weighs half as much for each day of its age. Sorts `samples`.
    pub fn decayed_quantile(samples: &mut [Sample], share: f64) -> Option<f64> {
        let newest = samples.iter().map(|&(at, _)| at).max()?;
        let weight = |at: i64| ((at - newest) as f64 / HALF_LIFE_SECONDS).exp2();
        samples.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
        let mut above = (1.0 - share) * samples.iter().map(|&(at, _)| weight(at)).sum::<f64>();
        let &(_, quantile) = samples.iter().rev().find(|&&(at, _)| {
            above -= weight(at);
            above < 0.0
        })?;
        Some(quantile)
    }

    /// The floors are a pod's, shared between its `containers`.
    pub fn cpu(cores: Vec<Sample>, containers: usize) -> Option<f64> {
        let target = bucketed(formula(cores)?, 0.01).max(0.025 / containers as f64);
        Some((target * 1000.0).floor() / 1000.0)
    }

    pub fn memory(daily_peaks: Vec<Sample>, containers: usize) -> Option<f64> {
        Some(
            bucketed(formula(daily_peaks)?, 1e7)
                .max(250.0 * MIB / containers as f64)
                .floor(),
        )
    }

    /// The peak that VPA records for the day of an OOM kill.
    pub fn after_oom(used_bytes: f64) -> f64 {
        (used_bytes * 1.2).max(used_bytes + 100.0 * MIB)
    }

    /// VPA knows a percentile only as the end of its bucket.
    fn bucketed(target: f64, first_bucket: f64) -> f64 {
        let scale = first_bucket / (BUCKET_GROWTH - 1.0);
        let index = (target / MARGIN / scale + 1.0).log(BUCKET_GROWTH).floor();
        scale * (BUCKET_GROWTH.powf(index + 1.0) - 1.0) * MARGIN
    }
}

/// Robusta KRR's simple strategy, with its default settings.
pub mod krr {
    use super::{Distribution, whole_millicores};

    /// The 95th percentile of the busiest pod.
    pub fn cpu(pods: impl IntoIterator<Item = Distribution>) -> Option<f64> {
        let busiest = pods
            .into_iter()
            .map(|cores| cores.quantile(0.95))
            .reduce(f64::max)?;
        Some(whole_millicores(busiest).max(0.01))
    }

    pub fn memory(highest_sample: f64) -> f64 {
        (highest_sample * 1.15).max(1e8).ceil()
    }
}
