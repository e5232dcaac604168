//! The CPU model and the other slowdown verdicts on a real many-core kernel.
//! `cargo bench --bench many_cores` runs the whole matrix.

mod closed_loop;
mod doctor;
mod lone_container;
mod machine;
mod verdicts;

use crate::support::binary;
use machine::{Machine, Service};

fn assert_right(cases: Vec<verdicts::Case>) {
    for case in cases {
        assert!(case.is_right, "{}: {:#}", case.name, case.explanation);
    }
}

#[test]
#[ignore = "needs QEMU"]
fn following_explain_cures_thread_pools_on_sixteen_cpus() {
    let mut machine = Machine::boot("6.12", 16, &binary());
    for service in [Service(32, 45.0, 1, 8.0), Service(32, 75.0, 1, 8.0)] {
        let outcome = closed_loop::follow(&mut machine, service, 0.5);
        let is_cured = outcome.steps.len() > 1 && outcome.faults.is_empty();
        println!(
            "{service} needs {}: {:?}",
            outcome.demand_cores, outcome.steps
        );
        assert!(is_cured, "{service}: {outcome:#?}");
    }
}

#[test]
#[ignore = "needs QEMU"]
fn each_kind_of_waiting_gets_its_verdict() {
    let mut machine = Machine::boot("6.12", 2, &binary());
    assert_right(verdicts::neighbours(&mut machine, 2));
    assert_right(verdicts::stalls(&mut machine));
    assert_right(verdicts::quotas(&mut machine));
}
