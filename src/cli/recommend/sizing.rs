//! The flags that say how to size.

use std::time::Duration;

use anyhow::ensure;

use crate::analysis::sizing::MEMORY_HEADROOM;
use crate::model::quantity::Quantity;
use crate::model::runtime::Name;
use crate::model::text::parse_duration;
use crate::recommend::Rules;

const USUAL_MIN_HISTORY: Duration = Duration::from_secs(12 * 3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Sizing")]
pub struct SizingArgs {
    /// Advise a CPU limit even where no LimitRange or quota forces one
    #[arg(long)]
    cpu_limit: bool,

    /// Keep Guaranteed pods Guaranteed, with whole CPUs if they have those today
    #[arg(long)]
    keep_qos: bool,

    /// The runtime of every container whose own is unknown; `native` lets their limits follow their use
    #[arg(long, value_name = "NAME", value_parser = parse_runtime)]
    runtime: Option<Name>,

    /// The most that one run takes off a request or a limit
    #[arg(long, value_name = "PERCENT", default_value = "100%", value_parser = parse_percent)]
    max_cut: f64,

    /// The share of its active periods in which a CPU limit may throttle a container
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = parse_percent)]
    throttle_target: f64,

    /// Room above the memory peak [default: 15%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    memory_headroom: Option<f64>,

    /// The smallest CPU request to advise
    #[arg(long, value_name = "QUANTITY", default_value = "10m", value_parser = parse_floor)]
    min_cpu: Quantity,

    /// The smallest memory size to advise
    #[arg(long, value_name = "QUANTITY", default_value = "32Mi", value_parser = parse_floor)]
    min_memory: Quantity,

    /// Refuse a container with less history [default: 12h, or half a shorter window]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    min_history: Option<Duration>,

    /// How long after its start a container counts as starting up
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    pub startup: Duration,
}

impl SizingArgs {
    pub fn rules(&self, window: Duration) -> anyhow::Result<Rules> {
        let usual = USUAL_MIN_HISTORY.min(window / 2);
        let min_history = self.min_history.unwrap_or(usual);
        ensure!(
            min_history <= window,
            "--min-history is longer than --window, so nothing could be advised"
        );
        Ok(Rules {
            min_history_seconds: min_history.as_secs() as i64,
            min_cores: self.min_cpu.milli_value() as f64 / 1000.0,
            min_bytes: self.min_memory.value() as f64,
            memory_headroom: self.memory_headroom.unwrap_or(MEMORY_HEADROOM),
            wants_cpu_limit: self.cpu_limit,
            throttle_target: self.throttle_target,
            keeps_qos: self.keep_qos,
            max_cut: self.max_cut,
            runtime: self.runtime,
        })
    }
}

/// The sign is required, since `0.5` could mean half a percent or a half.
fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text
        .trim()
        .strip_suffix('%')
        .and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    percent
        .map(|percent| percent / 100.0)
        .ok_or("expected a share from 0% to 100%, with its % sign".into())
}

fn parse_runtime(text: &str) -> Result<Name, &'static str> {
    Name::from_annotation(text)
        .ok_or("expected jvm, go, node, dotnet, postgresql, redis, forking or native")
}

fn parse_floor(text: &str) -> Result<Quantity, String> {
    let floor = text
        .parse::<Quantity>()
        .map_err(|error| error.to_string())?;
    floor
        .is_positive()
        .then_some(floor)
        .ok_or("must be above 0".into())
}
