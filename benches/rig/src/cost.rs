//! The agent's cost on a many-core guest, beside its peers. Each function prints rows of a table.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::contenders::{self, Agent};
use crate::process::cpus;
use crate::stage::{Habit, IDLE, Load, Pods, Stage};
use crate::{bare, sight};

const SCRAPE_EVERY_SECONDS: f64 = 15.0;
/// The pods take turns at the slower reads, so any few seconds have their share of them.
const MEASURED: Duration = Duration::from_secs(4);

/// The app uses 60m, or less where that would take over 60% of the node. The sidecar wakes once a second.
pub fn busy(pod: usize, pods: usize) -> Load {
    let cpus = cpus().unwrap_or(1);
    let app = Habit::Serving {
        seed: pod as u64,
        per_second: 10,
        burn_us: (60_000 * cpus / pods).min(6000) as u64,
    };
    let sidecar = Habit::Every {
        millis: 1000,
        burn_us: 0,
    };
    [app, sidecar]
}

/// Twenty requests a second, of 3 ms each.
fn chatty(pod: usize) -> Load {
    let app = Habit::Serving {
        seed: pod as u64,
        per_second: 20,
        burn_us: 3000,
    };
    [app, busy(pod, 1)[1]]
}

/// Half of what a busy app wants.
const THROTTLING_QUOTA_US: u64 = 3000;

/// `shared-clock` has the load of `chatty`, on a clock that bills the contenders for the pods' work too.
fn stage_for(load: &str, pods: Pods) -> Result<Stage> {
    let mut stage = match load {
        "chatty" | "shared-clock" => Stage::on_counted_clock("cpu", pods, chatty)?,
        _ => Stage::on_counted_clock("cpu", pods, |pod| busy(pod, pods.count))?,
    };
    match load {
        "all" | "chatty" => {}
        "tenth" => stage.run_only(|pod| pod.is_multiple_of(10))?,
        "none" => stage.run_only(|_| false)?,
        "throttled" => stage.set_quotas(THROTTLING_QUOTA_US)?,
        "shared-clock" => stage.stop_clock()?,
        _ => bail!("no load is called {load}: the head of benches/run lists them"),
    }
    Ok(stage)
}

fn a_tenth_busy(pod: usize) -> Load {
    if pod.is_multiple_of(10) {
        busy(pod, 250)
    } else {
        IDLE
    }
}

/// CPU time in ms: a second's without scrapes, and one scrape's.
pub struct AgentCost {
    pub second_ms: f64,
    pub scrape_ms: f64,
    reads_per_second: f64,
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

impl AgentCost {
    pub fn of(agent: &Agent) -> Result<Self> {
        sleep(agent.warm_up);
        let (before, started) = (agent.process.work()?, Instant::now());
        sleep(MEASURED);
        let work = agent.process.work()? - before;
        let seconds = started.elapsed().as_secs_f64();
        let beside_sampler = || {
            let sampler = agent.process.thread_work("sampler")?;
            anyhow::Ok(millis(agent.process.work()?.cpu) - millis(sampler.cpu))
        };
        let before = beside_sampler()?;
        agent.scrape()?;
        Ok(Self {
            second_ms: millis(work.cpu) / seconds,
            scrape_ms: beside_sampler()? - before,
            reads_per_second: work.reads as f64 / seconds,
        })
    }

    pub fn with_scrapes_ms(&self) -> f64 {
        self.second_ms + self.scrape_ms / SCRAPE_EVERY_SECONDS
    }
}

/// The contenders take turns, so that none pays for another's flushes. `agents` are command lines.
pub fn cpu(pods: Pods, loads: &str, agents: &[&str]) -> Result<()> {
    println!(
        "\n| {pods}, load | Agent | ms/s | Scrape, ms | Peer, ms/s | Bare reads, ms/s | Over the peer \
         | Over bare reads | Reads/s | Periods throttled | Descriptors | Resident, MiB | Of it the binary | Kernel, MiB |\n{}|",
        "|---".repeat(14)
    );
    for load in loads.split(',') {
        let stage = stage_for(load, pods)?;
        let is_busy = |pod: &usize| load != "none" && (load != "tenth" || pod.is_multiple_of(10));
        let (before, started) = (stage.throttled_periods()?, Instant::now());
        let peer = millis(contenders::peer(&stage.root)?);
        let periods = 10.0 * started.elapsed().as_secs_f64() * pods.count as f64;
        let throttled = 100.0 * (stage.throttled_periods()? - before) as f64 / periods;
        let files = ["cpu.stat", "memory.current"];
        let bare = millis(bare::second(
            &stage,
            (0..pods.count).filter(is_busy),
            &files,
        )?);
        for command in agents {
            let agent = Agent::start(&stage, command, 9761)?;
            let cost = AgentCost::of(&agent)?;
            println!(
                "| {load} | {command} | {:.2} | {:.1} | {peer:.1} | {bare:.2} | {:.3} | {:.1} | {:.0} | {throttled:.0}% | {} | {:.1} | {:.1} | {:.1} |",
                cost.second_ms,
                cost.scrape_ms,
                cost.with_scrapes_ms() / peer,
                cost.with_scrapes_ms() / bare,
                cost.reads_per_second,
                agent.descriptors()?,
                agent.process.mebibytes("VmHWM:")?,
                agent.process.mebibytes("RssFile:")? + agent.process.mebibytes("RssShmem:")?,
                agent.kernel_mebibytes()?,
            );
        }
    }
    Ok(())
}

/// Two agents side by side, for one whole step of the stored history.
pub fn storing(pods: usize, agent: &str) -> Result<()> {
    const STEP: Duration = Duration::from_secs(30);
    let stage = Stage::on_counted_clock("storing", pods, a_tenth_busy)?;
    let commands = [
        agent,
        &format!("{agent} --state-dir=/tmp/rig-storing/state"),
    ];
    let agents = [
        Agent::start(&stage, commands[0], 9761)?,
        Agent::start(&stage, commands[1], 9762)?,
    ];
    sleep(agents[1].warm_up);
    let work = || {
        anyhow::Ok([
            agents[0].process.work()?,
            agents[1].process.work()?,
            agents[1].process.thread_work("store")?,
        ])
    };
    let before = work()?;
    for _ in 0..2 {
        sleep(STEP / 2);
        agents
            .iter()
            .try_for_each(|agent| agent.scrape().map(drop))?;
    }
    let after = work()?;
    let cost = |index: usize| millis((after[index] - before[index]).cpu) / STEP.as_secs_f64();
    println!("\n| {pods} pods | ms/s | Resident, MiB |\n|---|---|---|");
    for (index, agent) in agents.iter().enumerate() {
        let resident = agent.process.mebibytes("VmHWM:")?;
        println!(
            "| {} | {:.2} | {resident:.1} |",
            commands[index],
            cost(index)
        );
    }
    println!("| Of that, the thread that stores | {:.2} | |", cost(2));
    Ok(())
}

/// What one read of each of a busy pod's files costs, for tuning.
pub fn reads(pods: usize) -> Result<()> {
    let stage = Stage::on_counted_clock("reads", pods, |pod| busy(pod, pods))?;
    println!("\n| File | µs a read |\n|---|---|");
    for file in [
        "memory.current",
        "cpu.stat",
        "cpu.stat.local",
        "cpu.pressure",
        "memory.stat",
    ] {
        if stage.pod_dir(0).join(file).exists() {
            let second = bare::second(&stage, 0..pods, &[file])?;
            println!("| {file} | {:.1} |", millis(second) * 100.0 / pods as f64);
        }
    }
    let sweep = millis(contenders::peer(&stage.root)?) * 1000.0 / pods as f64;
    println!("| The peer's sweep of one pod | {sweep:.0} |");
    Ok(())
}

/// With a tenth of the pods busy, each as much at either size, and then with none.
pub fn scale(agent: &str) -> Result<()> {
    println!(
        "\n| Pods | Busy | ms/s | Scrape, ms | Reads/s | Resident, MiB | Kernel, MiB |\n{}|",
        "|---".repeat(7)
    );
    for pods in [250, 2500] {
        let stage = Stage::on_counted_clock("scale", pods, a_tenth_busy)?;
        for (load, is_running) in [("tenth", true), ("none", false)] {
            stage.run_only(|_| is_running)?;
            let agent = Agent::start(&stage, agent, 9761)?;
            let cost = AgentCost::of(&agent)?;
            println!(
                "| {pods} | {load} | {:.1} | {:.0} | {:.0} | {:.1} | {:.1} |",
                cost.second_ms,
                cost.scrape_ms,
                cost.reads_per_second,
                agent.process.mebibytes("VmHWM:")?,
                agent.kernel_mebibytes()?,
            );
        }
    }
    Ok(())
}

pub fn sight(pods: Pods, agents: &[&str]) -> Result<()> {
    println!("\n| {pods} | Agent | Spikes | Bursts | OOM kills |\n|---|---|---|---|---|");
    for (name, is_busy) in [("idle", false), ("all busy", true)] {
        let load = |pod| if is_busy { busy(pod, pods.count) } else { IDLE };
        let stage = Stage::on_counted_clock("sight", pods, load)?;
        for (index, command) in agents.iter().enumerate() {
            let agent = Agent::start(&stage, command, 9761)?;
            sleep(agent.warm_up);
            let counts = sight::count(&agent, &stage, 30 * index)?;
            println!("| {name} | {command} | {} |", counts.join(" | "));
        }
    }
    Ok(())
}
