//! Advises from the first days of a trace, and judges the advice on the days that follow.
//!
//! The formulas are the ones that `cgsight recommend` runs, compiled from the same file.

#[allow(dead_code)]
#[path = "../src/analysis/sizing/formulas.rs"]
mod method;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use method::{Distribution, MIB, krr, vpa};

const USAGE: &str = "\
usage: cargo bench --bench backtest -- TRACE [ADVISE_DAYS JUDGE_DAYS [SKIP_DAYS]]

TRACE is a CSV file, gzipped or not, with the columns job, step, cpu and memory: a row for each job
and five-minute step, with use in percent of a nominal size. The days default to 7, 3 and 0.";

const STEP_SECONDS: i64 = 300;
const STEPS_PER_DAY: usize = 288;
/// Large enough that no adviser's floor applies.
const NOMINAL_CORES: f64 = 10.0;
const NOMINAL_BYTES: f64 = 10_240.0 * MIB;

#[derive(serde::Deserialize)]
struct Row {
    job: String,
    step: usize,
    cpu: f64,
    memory: f64,
}

/// One resource of one job: what an adviser sees, and what came next.
struct Case {
    past: Vec<f64>,
    future: Vec<f64>,
}

type Adviser = (&'static str, fn(&[f64]) -> Option<f64>);

const CPU_ADVISERS: [Adviser; 4] = [
    ("cgsight", |past| {
        Distribution::new(past.to_vec()).map(|cores| method::cpu_request(&cores))
    }),
    ("VPA's formula", |past| {
        vpa::formula(timed(past, STEP_SECONDS))
    }),
    ("VPA with buckets", |past| {
        vpa::cpu(timed(past, STEP_SECONDS), 1)
    }),
    ("KRR", |past| krr::cpu(Distribution::new(past.to_vec()))),
];

const MEMORY_ADVISERS: [Adviser; 3] = [
    ("cgsight", |past| {
        Some(method::memory_size(peak(past), method::MEMORY_HEADROOM))
    }),
    ("KRR", |past| Some(krr::memory(peak(past)))),
    ("VPA with buckets", |past| {
        vpa::memory(
            timed(
                &past.chunks(STEPS_PER_DAY).map(peak).collect::<Vec<_>>(),
                86_400,
            ),
            1,
        )
    }),
];

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    match run(&args, &mut io::stdout()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("backtest: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Whether the targets are met.
fn run(args: &[String], out: &mut impl Write) -> anyhow::Result<bool> {
    let Some(path) = args.first() else {
        writeln!(out, "{USAGE}")?;
        return Ok(true);
    };
    let days = |index: usize, default| {
        args.get(index)
            .map_or(Ok(default), |text| text.parse::<u16>())
            .context(USAGE)
    };
    let [advise, judge, skip] = [days(1, 7)?, days(2, 3)?, days(3, 0)?].map(usize::from);
    ensure!(advise > 0 && judge > 0, "{USAGE}");
    let jobs = read(path).with_context(|| format!("cannot read {path}"))?;
    let cases = |amount: fn(&Row) -> f64| -> Vec<Case> {
        let case = |rows: &Vec<Row>| {
            let during = |days: std::ops::Range<usize>| -> Vec<f64> {
                rows.iter()
                    .filter(|row| days.contains(&(row.step / STEPS_PER_DAY)))
                    .map(amount)
                    .collect()
            };
            let split = skip + advise;
            Case {
                past: during(skip..split),
                future: during(split..split + judge),
            }
        };
        jobs.values()
            .map(case)
            .filter(|case| !case.past.is_empty() && !case.future.is_empty())
            .collect()
    };
    let cpu = cases(|row| row.cpu / 100.0 * NOMINAL_CORES);
    let memory = cases(|row| row.memory / 100.0 * NOMINAL_BYTES);
    ensure!(
        !cpu.is_empty(),
        "no job has data on both sides of day {}",
        skip + advise
    );
    writeln!(
        out,
        "{} jobs, advised from {advise} days and judged on the next {judge}",
        cpu.len()
    )?;
    judge_all(&cpu, &memory, out)
}

fn judge_all(cpu: &[Case], memory: &[Case], out: &mut impl Write) -> anyhow::Result<bool> {
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let share_above = |future: &[f64], request| {
        mean(&Vec::from_iter(
            future.iter().map(|&used| f64::from(used > request)),
        ))
    };
    writeln!(
        out,
        "\nCPU               TIME ABOVE REQUEST  RESERVED / MEAN USE"
    )?;
    let cpu_scores = CPU_ADVISERS.map(|(_, adviser)| score(cpu, adviser, share_above, mean));
    for ((name, _), (above, reserved)) in CPU_ADVISERS.iter().zip(cpu_scores) {
        writeln!(
            out,
            "{name:<17} {:>17.1}%  {reserved:>19.3}",
            100.0 * above / cpu.len() as f64
        )?;
    }
    writeln!(
        out,
        "\nMEMORY            JOBS OVER LIMIT     RESERVED / PEAK"
    )?;
    let is_over = |future: &[f64], limit| f64::from(peak(future) > limit);
    let memory_scores = MEMORY_ADVISERS.map(|(_, adviser)| score(memory, adviser, is_over, peak));
    for ((name, _), (over, reserved)) in MEMORY_ADVISERS.iter().zip(memory_scores) {
        writeln!(out, "{name:<17} {over:>15}     {reserved:>15.4}")?;
    }
    let ([ours, vpa, ..], [our_memory, krr, ..]) = (cpu_scores, memory_scores);
    let targets = [
        (
            "CPU: a fifth less time above than VPA's formula, reserving no more",
            ours.0 <= 0.8 * vpa.0 && ours.1 <= vpa.1,
        ),
        (
            "Memory: no worse than KRR on either figure",
            our_memory.0 <= krr.0 && our_memory.1 <= krr.1,
        ),
    ];
    writeln!(out)?;
    for (target, is_met) in targets {
        writeln!(out, "{target}: {}", if is_met { "met" } else { "MISSED" })?;
    }
    Ok(targets.iter().all(|&(_, is_met)| is_met))
}

/// The sum of each job's `harm`, and all that was reserved over all that was needed.
fn score(
    cases: &[Case],
    adviser: fn(&[f64]) -> Option<f64>,
    harm: impl Fn(&[f64], f64) -> f64,
    need: impl Fn(&[f64]) -> f64,
) -> (f64, f64) {
    let (mut harmed, mut reserved, mut needed) = (0.0, 0.0, 0.0);
    for Case { past, future } in cases {
        let advice = adviser(past).unwrap_or(0.0);
        harmed += harm(future, advice);
        reserved += advice;
        needed += need(future);
    }
    (harmed, reserved / needed)
}

fn read(path: &str) -> anyhow::Result<BTreeMap<String, Vec<Row>>> {
    let raw = std::fs::read(path)?;
    let text: Box<dyn Read> = match raw[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(&raw[..])),
        _ => Box::new(&raw[..]),
    };
    let mut jobs = BTreeMap::<String, Vec<Row>>::new();
    for row in csv::ReaderBuilder::new()
        .trim(csv::Trim::All)
        .from_reader(text)
        .deserialize()
    {
        let row: Row = row?;
        jobs.entry(row.job.clone()).or_default().push(row);
    }
    jobs.values_mut()
        .for_each(|rows| rows.sort_by_key(|row| row.step));
    Ok(jobs)
}

fn timed(values: &[f64], seconds_apart: i64) -> Vec<vpa::Sample> {
    (0..)
        .map(|index| index * seconds_apart)
        .zip(values.iter().copied())
        .collect()
}

fn peak(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}
