//! Each reason for a slowdown, staged on the real kernel, with the answer that `explain` must give.

use serde_json::Value;

use super::closed_loop::{CURED, p99_ms};
use super::machine::{Limits, Machine, SECONDS, Service, Trial};

pub struct Case {
    pub name: String,
    pub is_right: bool,
    pub explanation: Value,
}

fn case(name: impl Into<String>, explanation: Value, verdict: &str, holds: bool) -> Case {
    Case {
        name: name.into(),
        is_right: holds && explanation["verdict"] == verdict,
        explanation,
    }
}

fn number(trial: &Trial, name: &str) -> f64 {
    trial.cause[name].as_f64().unwrap()
}

/// A service beside a neighbour that is as busy: on one CPU, on a quarter of them, and on all.
pub fn neighbours(machine: &mut Machine, cpus: u32) -> Vec<Case> {
    let mut sizes = vec![1, cpus.div_ceil(4), cpus];
    sizes.dedup();
    let mut cases = Vec::new();
    for size in sizes {
        let service = Service(size, 9.5 * f64::from(size), 1, 100.0);
        let beside = format!(
            "echo 0-{} | tee $app/cpuset.cpus >$neighbour/cpuset.cpus; \
             inside $neighbour service $neighbour {service} {}",
            size - 1,
            SECONDS + 2
        );
        let trial = machine.trial_with(service, Limits::of(None), &beside);
        let range = number(&trial, "demand_low_cores")..=number(&trial, "demand_high_cores");
        let holds = trial.explanation["summary"]
            .to_string()
            .contains("neighbour/hog")
            && trial.explanation["severity"] == "problem"
            && range.contains(&trial.demand_cores);
        let name = format!("{service} beside the same, on {size} of {cpus} CPUs");
        cases.push(case(name, trial.explanation, "contention", holds));
    }
    let pinned = "echo 0 >$app/cpuset.cpus";
    let alone = machine.trial_with(Service(8, 9.5, 1, 100.0), Limits::of(None), pinned);
    cases.push(case(
        "more threads than CPUs, alone",
        alone.explanation,
        "healthy",
        true,
    ));
    cases
}

/// Waiting for memory and for the disk.
pub fn stalls(machine: &mut Machine) -> Vec<Case> {
    let slow_disk = "echo $(cat /sys/block/nvme0n1/dev) riops=50 >$app/io.max";
    let swap = "mkswap /dev/nvme0n1 >/dev/null; swapon /dev/nvme0n1";
    let stages = [
        (
            "memory-high",
            "echo 8M >$app/memory.high; inside $app tail /dev/zero".to_owned(),
        ),
        (
            "io",
            format!("{slow_disk}; inside $app dd if=/dev/nvme0n1 of=/dev/null bs=4k iflag=direct"),
        ),
        (
            "memory-reclaim",
            format!(
                "{swap}; echo 24M >$app/memory.max; inside $app dd if=/dev/zero of=/dev/null bs=48M"
            ),
        ),
    ];
    let run = |(verdict, stage): (&str, String)| {
        machine.start(Limits::of(None));
        assert_eq!(machine.run(&format!("{stage}; sleep 12")), "");
        let explanation = machine.explain();
        machine.stop();
        machine.run("swapoff /dev/nvme0n1");
        let is_problem = explanation["severity"] == "problem";
        case(verdict, explanation, verdict, is_problem)
    };
    stages.into_iter().map(run).collect()
}

/// One busy thread, a quota that two containers share, and a period other than 100 ms.
pub fn quotas(machine: &mut Machine) -> Vec<Case> {
    let set = |trial: &Trial, name: &str| trial.finding("throttled")?["set"][name].as_f64();
    let thread = machine.trial(Service(1, 100.0, 1, 10.0), Some(0.5));
    let holds = (number(&thread, "demand_cores") - 1.0).abs() < 0.05
        && set(&thread, "cpu_request_cores") == Some(1.0);
    let mut cases = vec![case(
        "one busy thread",
        thread.explanation,
        "throttled",
        holds,
    )];

    let service = Service(2, 2.0, 4, 10.0);
    let shared = |cores| Limits {
        pod: cores,
        ..Limits::of(None)
    };
    let short_period = |cores| Limits {
        period_usec: 20_000,
        ..Limits::of(cores)
    };
    let sidecar = format!("inside $neighbour service $sidecar 1 10 1 10 {SECONDS}");
    let stages: [(_, &dyn Fn(_) -> Limits, _, _); 2] = [
        (
            "a pod's shared quota",
            &shared,
            sidecar.as_str(),
            "pod-quota",
        ),
        ("a period of 20 ms", &short_period, "true", "own-quota"),
    ];
    for (name, limits, beside, cause) in stages {
        let mut run = |cores| machine.trial_with(service, limits(cores), beside);
        let (free, held) = (run(None), run(Some(0.4)));
        let advised = run(set(&held, "cpu_limit_cores"));
        let holds = held.cause["cause"] == cause
            && (number(&held, "demand_cores") / held.demand_cores - 1.0).abs() <= 0.15
            && set(&held, "cpu_limit_cores") <= Some(3.0)
            && set(&held, "cpu_request_cores") <= Some(2.0 * held.demand_cores)
            && p99_ms(&advised) <= CURED * p99_ms(&free);
        cases.push(case(name, held.explanation, "throttled", holds));
    }
    cases
}
