//! Benchmarks of the agent on real cgroups. See docs/internals/benchmarks.md.

mod bare;
mod contenders;
mod cost;
mod latency;
mod process;
mod sight;
mod soak;
mod stage;
mod work;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    process::raise_descriptor_limit()?;
    match args[..] {
        ["cpu", pods, loads, ref agents @ ..] => cost::cpu(pods.parse()?, loads, agents),
        ["sight", pods, ref agents @ ..] => cost::sight(pods.parse()?, agents),
        ["latency", pods, ref agents @ ..] => latency::compare(pods.parse()?, agents),
        ["reads", pods] => cost::reads(pods.parse()?),
        ["storing", pods, agent] => cost::storing(pods.parse()?, agent),
        ["scale", agent] => cost::scale(agent),
        ["netdata", agent] => contenders::against_netdata(agent),
        ["soak", minutes, agent] => soak::run(minutes.parse()?, agent),
        ["work", every_ms, burn_us] => work::regularly(every_ms.parse()?, burn_us.parse()?),
        ["compute", tick_us] => work::compute(tick_us.parse()?),
        ["clock"] => work::drive_clock(),
        ["serve", seed, rate, burn_us] => {
            work::serve(seed.parse()?, rate.parse()?, burn_us.parse()?)
        }
        ["events", kind, delay_ms] => work::events(kind, delay_ms.parse()?),
        ["oom", delay_ms] => work::run_out_of_memory(delay_ms.parse()?),
        _ => bail!("run this through benches/run"),
    }
}
