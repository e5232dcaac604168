//! What the processes in the containers do.

use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use crate::process::{every, thread_cpu};

pub const SPIKE_BYTES: usize = 8 << 20;
/// It stays under the quota of 50 ms, so that no throttling gives it away.
pub const BURST: Duration = Duration::from_millis(30);
pub const EVENTS_PER_POD: usize = 4;
/// Not a whole number of ticks, so that the events fall at every phase.
pub const EVENT_SPACING: Duration = Duration::from_millis(1730);

/// The guest's CPUs share one clock, which counts the instructions of them all. So work is mostly
/// `pause`, which hands over to the next CPU and leaves that clock to [`drive_clock`].
fn burn(time: Duration) -> Result<()> {
    let until = thread_cpu()? + time;
    while let Some(left) = until.checked_sub(thread_cpu()?) {
        let started = Instant::now();
        while started.elapsed() <= left {
            (0..8).for_each(|_| std::hint::spin_loop());
        }
    }
    Ok(())
}

/// Runs on the contenders' CPU whenever they do not, so that they are billed for none of it.
pub fn drive_clock() -> ! {
    loop {
        for _ in 0..256 {
            // SAFETY: a `nop` does nothing. It moves the guest's clock at no cost to the host.
            unsafe { std::arch::asm!(".rept 256", "nop", ".endr") };
        }
        std::hint::spin_loop();
    }
}

/// For `tick_us` of every 100 ms. As with any plain code, it never hands over to another CPU.
pub fn compute(tick_us: u64) -> Result<()> {
    every(Duration::from_millis(100), u64::MAX, |_| {
        let started = Instant::now();
        while started.elapsed() < Duration::from_micros(tick_us) {
            (0..1000).for_each(|round| _ = black_box(round));
        }
        Ok(())
    })
}

/// Its memory moves too, as a real one's does.
fn request(heap: &mut Vec<u8>, round: u64, burn_us: u64) -> Result<()> {
    if burn_us > 0 {
        let started = thread_cpu()?;
        heap.resize(1 + (round as usize % 64) * 8192, 1);
        heap.shrink_to_fit();
        burn(Duration::from_micros(burn_us).saturating_sub(thread_cpu()? - started))?;
    }
    Ok(())
}

pub fn regularly(every_ms: u64, burn_us: u64) -> Result<()> {
    let mut heap = Vec::new();
    every(Duration::from_millis(every_ms), u64::MAX, |round| {
        request(&mut heap, round, burn_us)
    })
}

/// Requests at random times.
pub fn serve(seed: u64, per_second: f64, burn_us: u64) -> Result<()> {
    let (mut random, mut heap) = (fastrand::Rng::with_seed(seed), Vec::new());
    let mut due = Instant::now();
    for round in seed.. {
        let pause = Duration::from_secs_f64(-(1.0 - random.f64()).ln() / per_second);
        // What fell due while the pod was frozen is dropped.
        if due.elapsed() > Duration::from_millis(500) {
            due = Instant::now();
        }
        due += pause;
        sleep(due.saturating_duration_since(Instant::now()));
        request(&mut heap, round, burn_us)?;
    }
    Ok(())
}

fn hold(bytes: usize, time: Duration) {
    let block = black_box(vec![1u8; bytes]);
    sleep(time);
    drop(block);
}

/// Prints when each began, in Unix milliseconds.
pub fn events(kind: &str, delay_ms: u64) -> Result<()> {
    if kind == "spike" {
        // With a higher mark in `memory.peak`, only a sample can show a spike.
        hold(2 * SPIKE_BYTES, Duration::ZERO);
    }
    sleep(Duration::from_millis(delay_ms));
    every(EVENT_SPACING, EVENTS_PER_POD as u64, |_| {
        println!("{}", SystemTime::UNIX_EPOCH.elapsed()?.as_millis());
        if kind == "spike" {
            hold(SPIKE_BYTES, Duration::from_millis(200));
            return Ok(());
        }
        burn(BURST)
    })
}

pub fn run_out_of_memory(delay_ms: u64) -> Result<()> {
    sleep(Duration::from_millis(delay_ms));
    hold(1 << 30, Duration::ZERO);
    Ok(())
}
