//! The CPU model against services whose demand and latency are known, on real many-core kernels.
//!
//!     cargo bench --bench many_cores -- KERNEL CPUS [all | few | neighbours | stalls | quotas | recommend]…
//!
//! It prints Markdown tables, and fails if any answer was wrong.

#[path = "../../tests/real/host/recommend/blocks.rs"]
#[allow(dead_code)]
mod blocks;
#[path = "../../tests/real/guest/closed_loop.rs"]
mod closed_loop;
#[path = "../../tests/real/guest/machine.rs"]
mod machine;
mod through_prometheus;
#[path = "../../tests/real/guest/verdicts.rs"]
mod verdicts;

use std::path::Path;
use std::process::ExitCode;

use machine::{Machine, Service};
use through_prometheus::recommend_table;

/// Each with the limit that it starts under. The first five run on every kernel and size.
const SERVICES: [(Service, f64); 22] = [
    (Service(1, 100.0, 1, 10.0), 0.5),
    (Service(32, 45.0, 1, 8.0), 0.5),
    (Service(32, 1.0, 16, 10.0), 0.5),
    (Service(32, 75.0, 1, 8.0), 0.5),
    (Service(8, 10.0, 1, 5.0), 0.5),
    (Service(1, 2.0, 1, 5.0), 0.2),
    (Service(1, 20.0, 1, 10.0), 0.3),
    (Service(1, 1.0, 1, 200.0), 0.5),
    (Service(2, 2.0, 8, 10.0), 0.5),
    (Service(2, 60.0, 1, 20.0), 1.0),
    (Service(4, 5.0, 4, 20.0), 1.0),
    (Service(4, 100.0, 1, 2.0), 0.25),
    (Service(4, 30.0, 1, 10.0), 2.0),
    (Service(8, 150.0, 1, 10.0), 0.5),
    (Service(8, 3.0, 8, 5.0), 0.25),
    (Service(16, 5.0, 1, 100.0), 1.0),
    (Service(16, 10.0, 4, 10.0), 1.0),
    (Service(16, 100.0, 1, 20.0), 2.5),
    (Service(32, 8.0, 16, 8.0), 0.5),
    (Service(64, 1.0, 32, 5.0), 1.0),
    (Service(64, 200.0, 1, 4.0), 1.0),
    (Service(64, 2.0, 8, 5.0), 2.0),
];

fn explain_table(machine: &mut Machine, services: &[(Service, f64)]) -> usize {
    println!(
        "| Service | Demand | Estimate | Limits, and p99 over that with none | At half | Request |"
    );
    println!("|---|---|---|---|---|---|");
    let or_dash = |value: Option<String>| value.unwrap_or("-".into());
    let mut faults = 0;
    for &(service, limit) in services {
        let outcome = closed_loop::follow(machine, service, limit);
        let steps = outcome
            .steps
            .iter()
            .map(|(limit, slowdown)| format!("{limit} (×{slowdown:.1})"));
        println!(
            "| {service} | {:.2} | {} | {} | {} | {} |",
            outcome.demand_cores,
            outcome.estimate,
            steps.collect::<Vec<_>>().join(" → "),
            or_dash(outcome.halved.map(|slowdown| format!("×{slowdown:.1}"))),
            or_dash(outcome.request_cores.map(|cores| cores.to_string())),
        );
        outcome
            .faults
            .iter()
            .for_each(|fault| eprintln!("{service}: {fault}"));
        faults += outcome.faults.len();
    }
    faults
}

fn verdicts_table(cases: Vec<verdicts::Case>) -> usize {
    println!("| Case | Right | Said |\n|---|---|---|");
    for case in &cases {
        println!(
            "| {} | {} | {} |",
            case.name, case.is_right, case.explanation["summary"]
        );
    }
    let wrong = cases.iter().filter(|case| !case.is_right);
    wrong
        .inspect(|case| eprintln!("{}: {}", case.name, case.explanation))
        .count()
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect();
    let [kernel, cpus, parts @ ..] = &args[..] else {
        eprintln!(
            "usage: many_cores KERNEL CPUS [all | few | neighbours | stalls | quotas | recommend]…"
        );
        return ExitCode::from(2);
    };
    let agent = std::env::var("CGSIGHT_BINARY").unwrap_or(env!("CARGO_BIN_EXE_cgsight").into());
    let cpus = cpus.parse().expect("CPUS is a number");
    let mut machine = Machine::boot(kernel, cpus, Path::new(&agent));
    let mut faults = 0;
    for part in parts {
        faults += match part.as_str() {
            "all" => explain_table(&mut machine, &SERVICES),
            "few" => explain_table(&mut machine, &SERVICES[..5]),
            "neighbours" => verdicts_table(verdicts::neighbours(&mut machine, cpus)),
            "stalls" => verdicts_table(verdicts::stalls(&mut machine)),
            "quotas" => verdicts_table(verdicts::quotas(&mut machine)),
            "recommend" => recommend_table(&mut machine, Path::new(&agent), &SERVICES[..4]),
            other => panic!("no part is called {other}"),
        };
    }
    println!("{faults} wrong answers");
    ExitCode::from(u8::from(faults > 0))
}
