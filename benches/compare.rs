//! Makes releases out of a trace of real jobs, and counts what `compare` says of them.
//!
//! The judgement is the one that `cgsight compare` runs, compiled from the same files.

#[allow(dead_code, unused_imports)]
#[path = "../src/analysis/compare/mod.rs"]
mod method;

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::Context;
use method::{Limits, Sample, Track, Verdict};

const USAGE: &str = "\
usage: cargo bench --bench compare -- TRACE

TRACE is a gzipped CSV file with the columns job, step, cpu and memory: a row for each job and
five-minute step, with use in percent of a nominal size.

Each job is released at random times, after 1 to 5 days of the revision before. Both have three
replicas that differ by a few percent, and every pod starts with double the CPU and half the memory.";

const STEP: i64 = 300;
const STEPS_PER_DAY: usize = 288;
const RELEASES_PER_JOB: usize = 12;
const NOMINAL: [f64; 2] = [10.0, 10e9];
/// The factors of CPU and memory.
const RELEASES: [(&str, [f64; 2]); 3] = [
    ("Unchanged", [1.0, 1.0]),
    ("CPU up by half", [1.5, 1.0]),
    ("Memory up by half", [1.0, 1.5]),
];

fn main() -> anyhow::Result<()> {
    let path = std::env::args()
        .skip(1)
        .find(|it| it != "--bench")
        .context(USAGE)?;
    let file = File::open(&path).with_context(|| format!("cannot read {path}"))?;
    let mut jobs = BTreeMap::<String, Vec<[f64; 2]>>::new();
    for row in csv::Reader::from_reader(flate2::read::GzDecoder::new(file)).deserialize() {
        let (job, _, cpu, memory): (String, usize, f64, f64) = row?;
        jobs.entry(job).or_default().push([cpu, memory]);
    }
    println!(
        "| Asked after | Release | Worse | Inconclusive | Same | Better | Worse by the 5% rule |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (hours, (name, factors)) in [1, 6, 24]
        .into_iter()
        .flat_map(|hours| RELEASES.map(|it| (hours, it)))
    {
        let (mut random, mut verdicts, mut by_rule) = (fastrand::Rng::with_seed(1), Vec::new(), 0);
        let long_enough = jobs.values().filter(|job| job.len() > 7 * STEPS_PER_DAY);
        for job in long_enough.flat_map(|job| [job; RELEASES_PER_JOB]) {
            let release = random.usize(5 * STEPS_PER_DAY..job.len() - STEPS_PER_DAY);
            let (start, end) = (
                release - random.usize(STEPS_PER_DAY..5 * STEPS_PER_DAY),
                release + hours * 12,
            );
            let old = replicas(job, start..release, [1.0; 2], &mut random);
            let new = replicas(job, release..end, factors, &mut random);
            by_rule += usize::from(rises_by_five_percent(&old, &new));
            verdicts.push(method::compare(&[old, new].concat(), end as i64 * STEP).verdict);
        }
        let share = |count: usize| format!("{:.1}%", 100.0 * count as f64 / verdicts.len() as f64);
        let all = [
            Verdict::Worse,
            Verdict::Inconclusive,
            Verdict::Same,
            Verdict::Better,
        ];
        let shares = all.map(|verdict| share(verdicts.iter().filter(|it| **it == verdict).count()));
        println!(
            "| {hours} h | {name} | {} | {} |",
            shares.join(" | "),
            share(by_rule)
        );
    }
    Ok(())
}

fn replicas(
    job: &[[f64; 2]],
    steps: std::ops::Range<usize>,
    factors: [f64; 2],
    random: &mut fastrand::Rng,
) -> Vec<Track> {
    let mut about_one = |spread: f64| 1.0 + spread * (2.0 * random.f64() - 1.0);
    let replica = |index| {
        let own = about_one(0.05);
        let sample = |step: usize| {
            let cold = (-((step - steps.start) as f64) / 2.0).exp();
            let used = |resource: usize| {
                job[step][resource] / 100.0 * NOMINAL[resource] * factors[resource] * own
            };
            Sample {
                at: (step as i64 + 1) * STEP,
                seconds: STEP,
                cores: Some(used(0) * (1.0 + cold) * about_one(0.1)),
                working_set: Some(used(1) * (1.0 - cold / 2.0)),
                limits: Some(Limits::default()),
                ..Sample::default()
            }
        };
        Track {
            pod: format!("{steps:?} {index}"),
            container: "app".into(),
            revision: Some(steps.start.to_string()),
            began: Some(steps.start as i64 * STEP),
            samples: steps.clone().map(sample).collect(),
        }
    };
    (0..3).map(replica).collect()
}

/// The mean since the release, less half an hour of warm-up, against as long a time before it.
fn rises_by_five_percent(old: &[Track], new: &[Track]) -> bool {
    let steps = new[0].samples.len() - 6;
    let sum = |tracks: &[Track], read: fn(&Sample) -> Option<f64>| {
        tracks
            .iter()
            .flat_map(|it| it.samples.iter().rev().take(steps))
            .filter_map(read)
            .sum::<f64>()
    };
    let readings: [fn(&Sample) -> Option<f64>; 2] = [|it| it.cores, |it| it.working_set];
    readings
        .into_iter()
        .any(|read| sum(new, read) > 1.05 * sum(old, read))
}
