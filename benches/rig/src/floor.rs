//! The sampler's schedule of reads on kept descriptors, and nothing else.
//!
//! It parses one number of a file, to follow that schedule. It leaves out the rescans, so it
//! errs low.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use crate::process::every;

const BURST_USEC: u64 = 5000;
const MEMORY_CHECK_USEC: u64 = 1000;
const NOTABLE_USEC: u64 = 10_000;

/// In ticks.
const IDLE_MEMORY_EVERY: u64 = 600;
const EVERYTHING_EVERY: u64 = 3000;

/// The files that are opened for each read.
const RARE: &str = "cpu.stat.local memory.events.local cgroup.events cpu.max cpu.max.burst cpu.weight memory.min \
    memory.low memory.high memory.max memory.swap.current memory.swap.max pids.current pids.max io.stat";

type Buffer = [u8; 4096];

/// A file, and the first number that it last held.
struct Kept {
    file: File,
    value: u64,
}

impl Kept {
    fn open(dir: &Path, name: &str) -> Result<Self> {
        Ok(Self {
            file: File::open(dir.join(name))?,
            value: 0,
        })
    }

    fn read(&mut self, buffer: &mut Buffer) -> Result<()> {
        let length = self.file.read_at(buffer, 0)?;
        let line = buffer[..length]
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        let digits = line
            .rsplit(|byte| !byte.is_ascii_digit())
            .next()
            .unwrap_or_default();
        self.value = digits
            .iter()
            .fold(0, |total, digit| total * 10 + u64::from(digit - b'0'));
        Ok(())
    }
}

struct Cgroup {
    dir: File,
    cpu: Kept,
    memory: Kept,
    stat_and_peak: [Kept; 2],
    events: Kept,
    pressure: [Kept; 3],
    is_busy: bool,
    usec_at_sample: u64,
    /// CPU time and memory.
    at_stat: (u64, u64),
    pod_stalls_at_read: [u64; 3],
    /// The tick of its last use of the CPU.
    active_in: Option<u64>,
}

impl Cgroup {
    fn open(dir: &Path) -> Result<Self> {
        let open = |name| Kept::open(dir, name);
        Ok(Self {
            dir: File::open(dir)?,
            cpu: open("cpu.stat")?,
            memory: open("memory.current")?,
            stat_and_peak: [open("memory.stat")?, open("memory.peak")?],
            events: open("memory.events")?,
            pressure: [
                open("cpu.pressure")?,
                open("memory.pressure")?,
                open("io.pressure")?,
            ],
            is_busy: false,
            usec_at_sample: 0,
            at_stat: (0, 0),
            pod_stalls_at_read: [0; 3],
            active_in: None,
        })
    }

    fn read_cpu(&mut self, tick: u64, buffer: &mut Buffer) -> Result<()> {
        let before = self.cpu.value;
        self.cpu.read(buffer)?;
        if before > 0 && self.cpu.value != before {
            self.active_in = Some(tick);
        }
        Ok(())
    }

    fn read_rare(&mut self, is_everything: bool, buffer: &mut Buffer) -> Result<()> {
        self.stat_and_peak
            .iter_mut()
            .try_for_each(|file| file.read(buffer))?;
        if is_everything {
            self.pressure
                .iter_mut()
                .chain([&mut self.events])
                .try_for_each(|file| file.read(buffer))?;
            for name in RARE.split_whitespace() {
                File::from(openat(&self.dir, name, OFlag::O_RDONLY, Mode::empty())?)
                    .read_at(buffer, 0)?;
            }
        }
        Ok(())
    }

    fn ran_within(&self, ticks: u64, tick: u64) -> bool {
        self.active_in.is_some_and(|active| tick < active + ticks)
    }

    /// Returns the CPU time since the last sample.
    fn sample(&mut self) -> u64 {
        let used = self.cpu.value - std::mem::replace(&mut self.usec_at_sample, self.cpu.value);
        self.is_busy = used >= BURST_USEC;
        used
    }

    fn read_details(
        &mut self,
        is_review: bool,
        pod: Option<&Self>,
        buffer: &mut Buffer,
    ) -> Result<()> {
        if is_review
            || self.memory.value != self.at_stat.1
            || self.cpu.value - self.at_stat.0 >= NOTABLE_USEC
        {
            self.at_stat = (self.cpu.value, self.memory.value);
            self.stat_and_peak
                .iter_mut()
                .try_for_each(|file| file.read(buffer))?;
        }
        for (index, at_read) in self.pod_stalls_at_read.iter_mut().enumerate() {
            let stall = pod.map(|pod| pod.pressure[index].value);
            if stall
                .is_none_or(|stall| stall - *at_read >= if is_review { 1 } else { NOTABLE_USEC })
            {
                *at_read = stall.unwrap_or(0);
                self.pressure[index].read(buffer)?;
            }
        }
        if is_review {
            self.events.read(buffer)
        } else {
            Ok(())
        }
    }
}

struct Pod {
    own: Cgroup,
    containers: Vec<Cgroup>,
    usec_at_memory_check: u64,
    unexplained_usec: i64,
}

impl Pod {
    /// Follows the read of its `cpu.stat`. `turn` is the tick, shifted for this pod.
    fn look_closer(&mut self, tick: u64, turn: u64, buffer: &mut Buffer) -> Result<()> {
        let (own, is_second) = (&mut self.own, turn.is_multiple_of(10));
        let is_worth_it = is_second
            || own.cpu.value - own.usec_at_sample >= BURST_USEC
            || self.containers.iter().any(|container| container.is_busy);
        if is_worth_it || own.cpu.value - self.usec_at_memory_check >= MEMORY_CHECK_USEC {
            self.usec_at_memory_check = own.cpu.value;
            own.memory.read(buffer)?;
        }
        if !is_worth_it {
            return Ok(());
        }
        let (is_detail, is_review) = (
            is_second && own.ran_within(25, tick),
            turn.is_multiple_of(50),
        );
        if is_detail {
            own.read_details(is_review, None, buffer)?;
        }
        self.unexplained_usec += own.sample() as i64;
        self.containers.sort_by_key(|container| !container.is_busy);
        let is_rare = turn.is_multiple_of(IDLE_MEMORY_EVERY);
        let mut is_all_due = is_detail || is_rare;
        for container in &mut self.containers {
            is_all_due |= !container.is_busy && self.unexplained_usec >= BURST_USEC as i64;
            if container.is_busy || is_all_due {
                container.read_cpu(tick, buffer)?;
                container.memory.read(buffer)?;
                self.unexplained_usec -= container.sample() as i64;
            }
            if is_detail && container.ran_within(25, tick) {
                container.read_details(is_review, Some(own), buffer)?;
            }
        }
        for cgroup in self.containers.iter_mut().chain([own]).filter(|_| is_rare) {
            cgroup.read_rare(turn.is_multiple_of(EVERYTHING_EVERY), buffer)?;
        }
        self.unexplained_usec = if is_all_due {
            0
        } else {
            self.unexplained_usec.max(-(BURST_USEC as i64))
        };
        Ok(())
    }
}

fn subdirs(dir: &Path) -> Result<Vec<PathBuf>> {
    Ok(fs::read_dir(dir)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .collect())
}

pub fn run(root: &Path) -> Result<()> {
    let mut pods = Vec::new();
    for dir in subdirs(&root.join("kubepods/burstable"))? {
        let containers = subdirs(&dir)?
            .iter()
            .map(|dir| Cgroup::open(dir))
            .collect::<Result<_>>()?;
        pods.push(Pod {
            own: Cgroup::open(&dir)?,
            containers,
            usec_at_memory_check: 0,
            unexplained_usec: 0,
        });
    }
    let (mut kubepods, mut buffer) = (Kept::open(&root.join("kubepods"), "cpu.stat")?, [0; 4096]);
    let mut due = Vec::new();
    every(Duration::from_millis(100), u64::MAX, |tick| {
        let turn = |index: usize| tick + (index * 0x9e37_79b9 % 6007) as u64;
        due.clear();
        for (index, pod) in pods.iter_mut().enumerate() {
            if turn(index).is_multiple_of(10) || pod.own.ran_within(10, tick) {
                pod.own.read_cpu(tick, &mut buffer)?;
                due.push(index);
            }
        }
        if due.len() < pods.len() {
            kubepods.read(&mut buffer)?;
        }
        due.iter()
            .try_for_each(|&index| pods[index].look_closer(tick, turn(index), &mut buffer))
    })
}
