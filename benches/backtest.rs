//! Advises from some days of a trace, and judges the advice on the days that follow.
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
and five-minute step, with use in percent of a nominal size.

Without days, the figures are means over every split with 4 to 7 days to advise from and the next 3
to judge on. VPA and KRR are also scaled, in each split, to reserve as much as cgsight does.";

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

const CPU_ADVISERS: [Adviser; 3] = [
    ("cgsight", |past| {
        method::cpu_request(timed(past, STEP_SECONDS)).map(method::round_cores)
    }),
    ("VPA", |past| vpa::cpu(timed(past, STEP_SECONDS), 1)),
    ("KRR", |past| krr::cpu(Distribution::new(past.to_vec()))),
];

const MEMORY_ADVISERS: [Adviser; 3] = [
    ("cgsight", |past| {
        let size = method::memory_size(peak(past), method::MEMORY_HEADROOM);
        Some(method::round_bytes(size))
    }),
    ("VPA", |past| {
        let days = Vec::from_iter(past.chunks(STEPS_PER_DAY).map(peak));
        vpa::memory(timed(&days, 86_400), 1)
    }),
    ("KRR", |past| Some(krr::memory(peak(past)))),
];

/// How one resource is judged.
struct Trial {
    title: &'static str,
    amount: fn(&Row) -> f64,
    advisers: [Adviser; 3],
    /// From 0 to 1, of a job's future under some advice.
    overrun: fn(&[f64], f64) -> f64,
    need: fn(&[f64]) -> f64,
}

const TRIALS: [Trial; 2] = [
    Trial {
        title: "CPU: time above the request, and what is reserved over mean use",
        amount: |row| row.cpu / 100.0 * NOMINAL_CORES,
        advisers: CPU_ADVISERS,
        overrun: |future, request| mean(future.iter().map(|&used| f64::from(used > request))),
        need: |future| mean(future.iter().copied()),
    },
    Trial {
        title: "Memory: jobs over the limit, and what is reserved over the peak",
        amount: |row| row.memory / 100.0 * NOMINAL_BYTES,
        advisers: MEMORY_ADVISERS,
        overrun: |future, limit| f64::from(peak(future) > limit),
        need: peak,
    },
];

/// The first day advised from, the first day judged on, and the day after the last.
type Split = [usize; 3];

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
    let steps = jobs.values().flatten().map(|row| row.step + 1).max();
    let length = steps.unwrap_or(0) / STEPS_PER_DAY;
    let split = |skip, advise| [skip, skip + advise, skip + advise + judge];
    let splits: Vec<Split> = match args.len() {
        1 => (0..length)
            .flat_map(|skip| (4..=7).map(move |advise| split(skip, advise)))
            .filter(|&[.., end]| end <= length)
            .collect(),
        _ => vec![split(skip, advise)],
    };
    ensure!(!splits.is_empty(), "the trace has fewer than 7 days");
    writeln!(out, "{} jobs, {} splits", jobs.len(), splits.len())?;
    let mut is_met = true;
    for trial in TRIALS {
        let mut scores = Vec::new();
        for &split in &splits {
            let cases = trial.cases(&jobs, split);
            ensure!(
                !cases.is_empty(),
                "no job has data on both sides of day {}",
                split[1]
            );
            scores.push(trial.scores(&cases));
        }
        is_met &= trial.report(&scores, out)?;
    }
    Ok(is_met)
}

#[derive(Clone, Copy)]
struct Score {
    overrun: f64,
    reserved: f64,
    /// With every job's advice scaled alike, to reserve what cgsight does.
    overrun_when_equal: f64,
}

impl Trial {
    fn cases(&self, jobs: &BTreeMap<String, Vec<Row>>, [first, split, end]: Split) -> Vec<Case> {
        let case = |rows: &Vec<Row>| {
            let during = |days: std::ops::Range<usize>| {
                let rows = rows
                    .iter()
                    .filter(|row| days.contains(&(row.step / STEPS_PER_DAY)));
                rows.map(self.amount).collect()
            };
            Case {
                past: during(first..split),
                future: during(split..end),
            }
        };
        let has_both = |case: &Case| !case.past.is_empty() && !case.future.is_empty();
        jobs.values().map(case).filter(has_both).collect()
    }

    fn scores(&self, cases: &[Case]) -> [Score; 3] {
        let advice = self.advisers.map(|(_, adviser)| {
            Vec::from_iter(cases.iter().map(|case| adviser(&case.past).unwrap_or(0.0)))
        });
        let needed: f64 = cases.iter().map(|case| (self.need)(&case.future)).sum();
        let ours: f64 = advice[0].iter().sum();
        advice.map(|advice| {
            let overrun = |factor: f64| {
                let jobs = cases.iter().zip(&advice);
                mean(jobs.map(|(case, advice)| (self.overrun)(&case.future, advice * factor)))
            };
            let reserved: f64 = advice.iter().sum();
            Score {
                overrun: overrun(1.0),
                reserved: reserved / needed,
                overrun_when_equal: overrun(ours / reserved),
            }
        })
    }

    /// Whether cgsight has a fifth fewer overruns than both others, at its reservation.
    fn report(&self, scores: &[[Score; 3]], out: &mut impl Write) -> io::Result<bool> {
        let over_splits = |adviser: usize, figure: fn(Score) -> f64| {
            mean(scores.iter().map(|split| figure(split[adviser])))
        };
        writeln!(out, "\n{}", self.title)?;
        writeln!(
            out,
            "         OVERRUN  RESERVED  OVERRUN AT EQUAL RESERVATION"
        )?;
        let (ours, mut is_met) = (over_splits(0, |it| it.overrun), true);
        for (index, (name, _)) in self.advisers.iter().enumerate() {
            let overrun = 100.0 * over_splits(index, |it| it.overrun);
            let reserved = over_splits(index, |it| it.reserved);
            let equal = over_splits(index, |it| it.overrun_when_equal);
            let verdict = match index {
                0 => "",
                _ if ours <= 0.8 * equal => "  a fifth fewer than this: met",
                _ => "  a fifth fewer than this: MISSED",
            };
            is_met &= !verdict.ends_with("MISSED");
            let equal = 100.0 * equal;
            writeln!(
                out,
                "{name:<8} {overrun:>6.2}%  {reserved:>8.3}  {equal:>5.2}%{verdict}"
            )?;
        }
        Ok(is_met)
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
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
