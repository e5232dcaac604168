//! Benchmarks of the agent on real cgroups. See docs/performance.md.

mod contenders;
mod floor;
mod process;
mod scenarios;
mod soak;
mod stage;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    process::raise_descriptor_limit()?;
    match args[..] {
        ["cpu", rounds] => scenarios::cpu(rounds.parse()?),
        ["netdata"] => scenarios::netdata(),
        ["scale"] => scenarios::scale(),
        ["latency"] => scenarios::latency(),
        ["soak", minutes] => soak::run(minutes.parse()?),
        ["work", every_ms, burn_us] => stage::work(every_ms.parse()?, burn_us.parse()?),
        ["peer", root] => contenders::peer(root.as_ref()),
        ["floor", root] => floor::run(root.as_ref()),
        _ => bail!("run this through benches/run"),
    }
}
