//! How late a neighbour's 1 ms sleeps end, in turns with the agent and with two controls.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;

use crate::contenders::Agent;
use crate::cost::{AgentCost, busy};
use crate::process::{Process, pin, rig};
use crate::stage::Stage;

const ROUNDS: usize = 6;
const SLEEPS_PER_TURN: usize = 1000;

/// One control computes for as long in each tick as the agent runs, and reads nothing. The other is
/// a second turn with nothing running, which shows the noise.
pub fn compare(pods: usize, agents: &[&str]) -> Result<()> {
    let stage = Stage::on_counted_clock("latency", pods, |pod| busy(pod, pods))?;
    println!(
        "\n| Agent | A neighbour's p99 alone, µs | With the agent | With mere computing | Alone again |\n{}|",
        "|---".repeat(5)
    );
    for command in agents {
        let agent = Agent::start(&stage, command, 9761)?;
        let tick_us = (AgentCost::of(&agent)?.second_ms * 100.0) as u64;
        let computer = Process::spawn(rig()?.args(["compute", &tick_us.to_string()]))?;
        let turns = [None, Some(&agent.process), Some(&computer), None];
        let signal = |turn: Option<&Process>, signal| turn.map_or(Ok(()), |it| it.signal(signal));
        turns
            .into_iter()
            .try_for_each(|turn| signal(turn, Signal::SIGSTOP))?;
        pin(|_| true)?;
        let mut late = turns.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for (turn, late) in turns.into_iter().zip(&mut late) {
                signal(turn, Signal::SIGCONT)?;
                sleep(Duration::from_millis(200));
                late.extend((0..SLEEPS_PER_TURN).map(|_| lateness_us()));
                signal(turn, Signal::SIGSTOP)?;
            }
        }
        pin(|cpu| cpu == 0)?;
        let [alone, others @ ..] = late.map(|mut late| {
            late.sort_unstable();
            late[late.len() * 99 / 100] as f64
        });
        let others = others.map(|p99| format!("{p99} ({:.2})", p99 / alone));
        println!("| {command} | {alone} | {} |", others.join(" | "));
    }
    Ok(())
}

fn lateness_us() -> u128 {
    let started = Instant::now();
    sleep(Duration::from_millis(1));
    started.elapsed().as_micros() - 1000
}
