//! What other CPU limits would have done to a container's recorded bursts.

use serde::Serialize;

use crate::analysis::sizing::round_cores_up;
use crate::model::text::{cpu_amount, percent, seconds};
use crate::model::{Slowdown, SlowdownCause};

const STOPS: u32 = 40;
/// Below this mean use there are too few bursts to say anything of.
const IDLE_CORES: f64 = 0.005;

#[derive(Debug, Serialize)]
pub struct Slider {
    /// Lowest first. There are none if the data cannot tell.
    stops: Vec<Stop>,
    note: String,
}

#[derive(Debug, Serialize)]
struct Stop {
    limit_cores: f64,
    delayed_share: f64,
    is_present: bool,
    is_advised: bool,
    sentence: String,
}

impl Slider {
    /// `advised` is the limit that `explain` advises.
    pub fn of(slowdown: &Slowdown, advised: Option<f64>) -> Option<Self> {
        let cpu = slowdown
            .cpu
            .filter(|cpu| cpu.demand_low_cores >= IDLE_CORES)?;
        let Some(bursts) = slowdown.burst_model.filter(|_| !cpu.saturated) else {
            let note = "Its backlog never clears, which hides its bursts, so no other limit can be tried on them.";
            return cpu.saturated.then(|| Self {
                stops: Vec::new(),
                note: note.to_owned(),
            });
        };
        let present = slowdown.limit_cores;
        let known = present.into_iter().chain(advised);
        let lowest = known.clone().fold(cpu.demand_low_cores, f64::min);
        let highest = known
            .clone()
            .fold(1.5 * cpu.burst_limit_cores.max(lowest), f64::max);
        let spread = (0..=STOPS)
            .map(|stop| lowest + (highest - lowest) * f64::from(stop) / f64::from(STOPS));
        // Two that would be written alike are one stop.
        let is_new = |&limit: &f64| known.clone().all(|it| cpu_amount(it) != cpu_amount(limit));
        let spread = spread.map(round_cores_up).filter(is_new);
        let mut limits: Vec<f64> = spread.chain(known.clone()).collect();
        limits.sort_by(f64::total_cmp);
        limits.dedup();
        let stop = |limit_cores: f64| {
            let is_present = present == Some(limit_cores);
            let limit = cpu_amount(limit_cores);
            let (delayed_share, opening, verb) = match is_present {
                true => (
                    cpu.delayed_share,
                    format!("Today's limit of {limit}"),
                    "delayed",
                ),
                false => (
                    bursts.delayed_share_at(limit_cores),
                    format!("A limit of {limit}"),
                    "would have delayed",
                ),
            };
            let part = match delayed_share {
                0.0 => "none".to_owned(),
                ..0.001 => "next to none".to_owned(),
                0.9.. => "nearly all".to_owned(),
                share => format!("about {}", percent(share)),
            };
            Stop {
                limit_cores,
                delayed_share,
                is_present,
                is_advised: advised == Some(limit_cores),
                sentence: format!("{opening} {verb} {part} of its work."),
            }
        };
        let whose = match slowdown.cause {
            SlowdownCause::PodQuota => "These are limits for the whole pod. ",
            _ => "",
        };
        Some(Self {
            stops: limits.into_iter().map(stop).collect(),
            note: format!(
                "{whose}Estimated from the bursts of the last {}.",
                seconds(slowdown.seconds.round())
            ),
        })
    }
}
