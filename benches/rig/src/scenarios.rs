//! The measurements. Each prints rows of a Markdown table.

use std::io::Write;
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;

use crate::contenders::{self, Agent};
use crate::process::{Process, Work, number_in, rig};
use crate::stage::{self, BUSY, IDLE, Load, Stage, WAKING, a_tenth};

const SCRAPE_EVERY: Duration = Duration::from_secs(15);
const WARM_UP: Duration = Duration::from_secs(5);
/// A whole number of its five-second cycles.
const FLOOR_TIME: Duration = Duration::from_secs(10);

/// The median, then the range.
fn spread(values: &[f64], digits: usize) -> String {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    let (low, median, high) = (
        values[0],
        values[values.len() / 2].midpoint(values[(values.len() - 1) / 2]),
        values[values.len() - 1],
    );
    format!("{median:.digits$} ({low:.digits$} to {high:.digits$})")
}

#[derive(Clone, Copy)]
struct Cost {
    usec_per_cgroup_second: f64,
    reads_per_second: f64,
}

impl Cost {
    fn of(work: Work, time: Duration, stage: &Stage) -> Self {
        let per_second = |amount: f64| amount / time.as_secs_f64();
        Self {
            usec_per_cgroup_second: per_second(work.cpu.as_micros() as f64)
                / stage.cgroups() as f64,
            reads_per_second: per_second(work.reads as f64),
        }
    }

    fn measure(process: &Process, stage: &Stage, time: Duration) -> Result<Self> {
        sleep(WARM_UP);
        let (before, started) = (process.work()?, Instant::now());
        sleep(time);
        Ok(Self::of(process.work()? - before, started.elapsed(), stage))
    }
}

struct AgentRun {
    whole: Cost,
    sampler: Cost,
    scrape: Duration,
    ticks_per_second: f64,
    kernel_mebibytes: f64,
    descriptors: f64,
}

/// One scrape interval, with its scrape.
fn run_agent(agent: &Agent, stage: &Stage) -> Result<AgentRun> {
    sleep(WARM_UP);
    let ticks = || {
        agent
            .metrics()?
            .get("cgsight_agent_tick_duration_seconds_count")
    };
    let (ticks_before, counted) = (ticks()?, Instant::now());
    let (whole, sampler, started) = (
        agent.process.work()?,
        agent.process.thread_work("sampler")?,
        Instant::now(),
    );
    sleep(SCRAPE_EVERY / 2);
    let scrape = agent.scrape()?;
    sleep(SCRAPE_EVERY.saturating_sub(started.elapsed()));
    let whole = Cost::of(agent.process.work()? - whole, started.elapsed(), stage);
    let sampler = Cost::of(
        agent.process.thread_work("sampler")? - sampler,
        started.elapsed(),
        stage,
    );
    let ticks_per_second = (ticks()? - ticks_before) / counted.elapsed().as_secs_f64();
    let (descriptors, kernel_mebibytes) = (agent.descriptors()? as f64, agent.kernel_mebibytes()?);
    Ok(AgentRun {
        whole,
        sampler,
        scrape,
        ticks_per_second,
        kernel_mebibytes,
        descriptors,
    })
}

/// The contenders take turns, so that none pays for another's flushes or waits for its CPU.
pub fn cpu(rounds: usize) -> Result<()> {
    let shapes: [(_, &dyn Fn(usize) -> Load); 3] = [
        ("a tenth waking", &a_tenth(WAKING, IDLE)),
        ("a tenth busy", &a_tenth(BUSY, IDLE)),
        ("every pod waking", &|_| WAKING),
    ];
    for (title, load) in shapes {
        let stage = Stage::new("cpu", 250, load)?;
        let round = |_| {
            let agent = run_agent(&Agent::start(&stage, 9761)?, &stage)?;
            let floor = Cost::measure(
                &Process::spawn(rig()?.arg("floor").arg(&stage.root))?,
                &stage,
                FLOOR_TIME,
            )?;
            let sweep = String::from_utf8(rig()?.arg("peer").arg(&stage.root).output()?.stdout)?;
            let sweep = Work {
                cpu: Duration::from_micros(sweep.trim().parse()?),
                reads: 0,
            };
            Ok((
                agent,
                floor,
                Cost::of(sweep, Duration::from_secs(1), &stage),
            ))
        };
        let rounds = (0..rounds).map(round).collect::<Result<Vec<_>>>()?;
        let row = |name: &str, digits, value: &dyn Fn(&AgentRun, &Cost, &Cost) -> f64| {
            let values: Vec<_> = rounds
                .iter()
                .map(|(agent, floor, peer)| value(agent, floor, peer))
                .collect();
            println!("| {name} | {} |", spread(&values, digits));
        };
        let usec = |cost: &Cost| cost.usec_per_cgroup_second;
        println!("\n| 250 pods, {title} | median (range) |\n|---|---|");
        row("cgsight, µs per cgroup per second", 0, &|agent, _, _| {
            usec(&agent.whole)
        });
        row("its sampler alone", 0, &|agent, _, _| usec(&agent.sampler));
        row("the floor", 0, &|_, floor, _| usec(floor));
        row("the cgroupfs loop", 0, &|_, _, peer| usec(peer));
        row("cgsight over the cgroupfs loop", 3, &|agent, _, peer| {
            usec(&agent.whole) / usec(peer)
        });
        row("the sampler over the floor", 2, &|agent, floor, _| {
            usec(&agent.sampler) / usec(floor)
        });
        row("reads a second, sampler", 0, &|agent, _, _| {
            agent.sampler.reads_per_second
        });
        row("reads a second, floor", 0, &|_, floor, _| {
            floor.reads_per_second
        });
        row("ticks a second", 1, &|agent, _, _| agent.ticks_per_second);
        row("descriptors", 0, &|agent, _, _| agent.descriptors);
        row(
            "kernel memory charged to the agent, MiB",
            1,
            &|agent, _, _| agent.kernel_mebibytes,
        );
        row("a scrape, ms", 0, &|agent, _, _| {
            agent.scrape.as_secs_f64() * 1000.0
        });
    }
    Ok(())
}

/// One load is enough, since it reads every cgroup whatever that does.
pub fn netdata() -> Result<()> {
    let stage = Stage::new("netdata", 250, a_tenth(WAKING, IDLE))?;
    let agent = run_agent(&Agent::start(&stage, 9761)?, &stage)?
        .whole
        .usec_per_cgroup_second;
    let (netdata, charted) = contenders::netdata(&stage)?;
    let cost = Cost::measure(&netdata, &stage, SCRAPE_EVERY * 2)?.usec_per_cgroup_second;
    println!(
        "\n| 250 pods, a tenth waking | µs per cgroup per second |\n|---|---|\n| cgsight | {agent:.0} |"
    );
    println!(
        "| netdata, which charts {charted} of the {} cgroups | {cost:.0} |",
        stage.cgroups()
    );
    Ok(())
}

pub fn scale() -> Result<()> {
    println!(
        "\n| Pods | Load | A tick, CPU ms | Its reads | A scrape, CPU ms | Peak resident, MiB | Ticks a second |"
    );
    println!("{}|", "|---".repeat(7));
    for pods in [250, 2500] {
        let stage = Stage::new("scale", pods, a_tenth(WAKING, IDLE))?;
        let agent = Agent::start(&stage, 9761)?;
        for (load, freeze) in [("a tenth waking", "0"), ("all asleep", "1")] {
            std::fs::write(stage.root.join("cgroup.freeze"), freeze)?;
            // Freezing wakes every process once.
            sleep(WARM_UP * 3);
            let AgentRun {
                whole,
                sampler,
                ticks_per_second,
                ..
            } = run_agent(&agent, &stage)?;
            let millis = |cost: Cost| cost.usec_per_cgroup_second * stage.cgroups() as f64 / 1000.0;
            let (tick, reads) = (
                millis(sampler) / ticks_per_second,
                sampler.reads_per_second / ticks_per_second,
            );
            let scrape = (millis(whole) - millis(sampler)) * SCRAPE_EVERY.as_secs_f64();
            let peak = agent.process.mebibytes("VmHWM:")?;
            println!(
                "| {pods} | {load} | {tick:.1} | {reads:.0} | {scrape:.0} | {peak:.1} | {ticks_per_second:.1} |"
            );
        }
    }
    Ok(())
}

/// How late a neighbour's 1 ms sleeps end, in turns with the agent running and stopped.
pub fn latency() -> Result<()> {
    let stage = Stage::new("latency", 250, |pod| {
        if pod == 0 {
            BUSY
        } else {
            a_tenth(WAKING, IDLE)(pod)
        }
    })?;
    let agent = Agent::start(&stage, 9761)?;
    let mut p99 = [Vec::new(), Vec::new()];
    for turn in 0..14 {
        agent
            .process
            .signal([Signal::SIGSTOP, Signal::SIGCONT][turn % 2])?;
        sleep(Duration::from_millis(500));
        let lateness = |_| {
            let started = Instant::now();
            sleep(Duration::from_millis(1));
            started.elapsed().as_micros() - 1000
        };
        let mut late: Vec<_> = (0..1500).map(lateness).collect();
        late.sort_unstable();
        p99[turn % 2].push(late[late.len() * 99 / 100] as f64);
    }
    println!("\n| A neighbour's p99 wake-up latency, µs | median (range) of 7 turns |\n|---|---|");
    println!(
        "| without the agent | {} |\n| with it | {} |",
        spread(&p99[0], 0),
        spread(&p99[1], 0)
    );

    let ages = (0..9)
        .map(|_| data_age(&agent, &stage))
        .collect::<Result<Vec<_>>>()?;
    println!(
        "| age of a busy container's data as its scrape arrives, s | {} |",
        spread(&ages, 2)
    );
    storm(&agent)
}

/// Ticks lost to 200 connections that never finish a request, and four clients that scrape without pause.
fn storm(agent: &Agent) -> Result<()> {
    let missed = || agent.metrics()?.get("cgsight_agent_missed_ticks_total");
    let before = missed()?;
    let open = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", agent.port))?;
        stream.write_all(b"GET /metr")?;
        Ok(stream)
    };
    let _held = (0..200).map(open).collect::<Result<Vec<_>>>()?;
    let started = Instant::now();
    let scrape = || {
        std::iter::from_fn(|| (started.elapsed() < SCRAPE_EVERY).then(|| agent.scrape())).collect()
    };
    let scrapes: Vec<Result<_>> = std::thread::scope(|scope| {
        let clients = [(); 4].map(|()| scope.spawn(scrape));
        clients
            .into_iter()
            .flat_map(|client| -> Vec<_> { client.join().expect("no client panics") })
            .collect()
    });
    let (lost, failed) = (
        missed()? - before,
        scrapes.iter().filter(|scrape| scrape.is_err()).count(),
    );
    println!(
        "| under 200 slow clients for 15 s | {} scrapes, {failed} failed, {lost} ticks lost |",
        scrapes.len()
    );
    Ok(())
}

/// How long ago the container's own `cpu.stat` showed what the scrape says, at its known rate.
fn data_age(agent: &Agent, stage: &Stage) -> Result<f64> {
    let usage = || {
        number_in(
            &stage
                .container_dir(0, 0)
                .join("cpu.stat")
                .display()
                .to_string(),
            "usage_usec",
        )
    };
    let (before, started) = (usage()?, Instant::now());
    sleep(Duration::from_secs(2));
    let metrics = agent.metrics()?;
    let (now, time) = (usage()?, started.elapsed());
    let names = r#"namespace="team-0",pod="checkout-7d9f8b6c5-00000",container="app""#;
    let exported = metrics.get(&format!(
        "cgsight_container_cpu_usage_seconds_total{{uid=\"{}\",{names}",
        stage::uid(0)
    ))?;
    Ok((now as f64 - exported * 1e6) / (now - before) as f64 * time.as_secs_f64())
}
