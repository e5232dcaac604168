//! A thread pool under the kernel's bandwidth control, for tests that need a known truth quickly.
//!
//! It follows `tests/guest/service.c` and Linux 6.12: CPUs draw quota in 5 ms slices, keep 1 ms when
//! they go idle, and book the time held when the period ends.

use std::collections::VecDeque;

use super::CpuStep;

const TICK_MS: f64 = 0.5;
const SLICE_MS: f64 = 5.0;
const KEPT_MS: f64 = 1.0;
const TIMEOUT_MS: f64 = 1000.0;
const CPUS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Service {
    pub threads: usize,
    pub arrivals_per_second: f64,
    pub requests_per_arrival: usize,
    pub work_ms: f64,
    /// Arrivals are evenly spaced, and not random.
    pub is_regular: bool,
}

#[derive(Debug, Default)]
pub struct Run {
    pub steps: Vec<CpuStep>,
    pub demand_cores: f64,
    pub dropped_share: f64,
    /// The share of requests that a quota held, or that queued behind one that it held.
    pub delayed_share: f64,
    pub p99_ms: f64,
}

#[derive(Clone, Copy, Default)]
struct Cpu {
    /// When its request was sent, and the work that is left.
    request: Option<(f64, f64)>,
    runtime_ms: f64,
    held_ms: f64,
}

impl Service {
    pub fn run(&self, limit_cores: Option<f64>, period_ms: f64, seconds: f64, seed: u64) -> Run {
        let mut random = fastrand::Rng::with_seed(seed);
        let phase = random.usize(..(period_ms / TICK_MS) as usize);
        let mut spread = || match self.is_regular {
            true => 1.0,
            false => -(1.0 - random.f64()).ln(),
        };
        let mut gap = || spread() / self.arrivals_per_second * 1000.0;
        let quota_ms = limit_cores.map_or(f64::INFINITY, |cores| cores * period_ms);
        let (mut cpus, mut queue) = (
            vec![Cpu::default(); self.threads.min(CPUS)],
            VecDeque::new(),
        );
        let (mut run, mut step, mut latencies) = (Run::default(), CpuStep::default(), Vec::new());
        let (mut due, mut pool, mut sent, mut delayed) = (gap(), quota_ms, 0, 0);
        let (mut pressure_ms, mut last_stall) = (0.0, -1.0);
        for tick in 1..=(seconds * 1000.0 / TICK_MS) as usize {
            let now = tick as f64 * TICK_MS;
            if (tick + phase).is_multiple_of((period_ms / TICK_MS) as usize) {
                let held: f64 = cpus
                    .iter_mut()
                    .map(|cpu| std::mem::take(&mut cpu.held_ms))
                    .sum();
                step.held_ms += held;
                step.throttled_periods += f64::from(held > 0.0);
                pool = quota_ms;
            }
            while due < now {
                queue.extend(std::iter::repeat_n(now, self.requests_per_arrival));
                sent += self.requests_per_arrival;
                due += gap();
            }
            let (count, mut busy, mut stalled) = (cpus.len(), 0.0, 0.0);
            for index in 0..count {
                let cpu = &mut cpus[(index + tick) % count];
                while cpu.request.is_none()
                    && let Some(at) = queue.pop_front()
                {
                    cpu.request = (now - at < TIMEOUT_MS).then_some((at, self.work_ms));
                }
                let Some((at, left)) = &mut cpu.request else {
                    pool += (cpu.runtime_ms - KEPT_MS).max(0.0);
                    cpu.runtime_ms = cpu.runtime_ms.min(KEPT_MS);
                    continue;
                };
                busy += 1.0;
                if cpu.runtime_ms <= 0.0 && pool > 0.0 {
                    cpu.runtime_ms += pool.min(SLICE_MS);
                    pool -= pool.min(SLICE_MS);
                }
                if cpu.runtime_ms <= 0.0 {
                    cpu.held_ms += TICK_MS;
                    (stalled, last_stall) = (stalled + 1.0, now);
                    continue;
                }
                cpu.runtime_ms -= TICK_MS;
                step.used_ms += TICK_MS;
                *left -= TICK_MS;
                if *left <= 0.0 {
                    latencies.push(now + TICK_MS - *at);
                    delayed += usize::from(last_stall >= *at);
                    cpu.request = None;
                }
            }
            pressure_ms += TICK_MS * stalled / f64::max(busy, 1.0);
            if tick.is_multiple_of((100.0 / TICK_MS) as usize) {
                run.steps.push(CpuStep {
                    span_ms: 100.0,
                    period_ms,
                    pressure_ms: Some(std::mem::take(&mut pressure_ms)),
                    ..std::mem::take(&mut step)
                });
            }
        }
        latencies.sort_by(f64::total_cmp);
        let unfinished = queue.len() + cpus.iter().filter(|cpu| cpu.request.is_some()).count();
        Run {
            demand_cores: sent as f64 * self.work_ms / 1000.0 / seconds,
            dropped_share: (sent - latencies.len() - unfinished) as f64 / sent.max(1) as f64,
            delayed_share: delayed as f64 / latencies.len().max(1) as f64,
            p99_ms: latencies
                .get(latencies.len() * 99 / 100)
                .copied()
                .unwrap_or(0.0),
            ..run
        }
    }
}
