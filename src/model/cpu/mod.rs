//! The one model of CPU demand, for incidents, causes, reports, metrics and advice.
//!
//! The kernel sums time held over CPUs, and averages pressure over them, so neither is demand. The
//! model keeps three things apart: the mean, the bursts, and the harm. docs/internals/cpu.md has the method.

mod arrivals;
mod bursts;
mod estimate;
mod fullness;
mod levels;
mod quota;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod totals;

pub use bursts::{BurstCounter, CpuStep};
pub use estimate::{BurstModel, CpuEstimate, CpuStretch, Demand, Harm};
pub use fullness::Fullness;
pub use levels::Levels;
pub use quota::{Quota, Quotas};
pub use totals::{BurstPeaks, BurstSums, CpuTotals};
