use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::analysis::sizing::{self, vpa};
use crate::recommend::history::CpuSample;
use crate::recommend::tests::RULES;

const WITH_LIMIT: Rules = Rules {
    wants_cpu_limit: true,
    ..RULES
};

/// A week of one pod.
fn steady(cores: f64, bytes: f64) -> History {
    let mut history = History {
        observed_seconds: 7 * DAY,
        is_running: true,
        replicas: 1,
        step: 300,
        ..History::default()
    };
    let sample = |step: i64| CpuSample {
        at: step * 300,
        usage: cores,
        demand: cores,
        burst: cores,
        ..CpuSample::default()
    };
    history.cpu.samples = (0..2016).map(sample).collect();
    history.memory.all.working_set = Some(bytes);
    history.memory.all.with_swap = Some(bytes);
    history.memory.has_fine_peaks = true;
    history.memory.scraped_daily = vec![(0, bytes)];
    history
}

fn advice(history: &History, rules: &Rules) -> Advice {
    let workload = &Workload::new("shop", "Deployment", "web");
    let placement = Placement::Regular;
    advise(
        &Subject {
            workload,
            container: "app",
            is_guessed: false,
            placement,
            containers_in_pod: 1,
            runtime: runtime_of(None, history, rules),
            declaration: None,
        },
        history,
        rules,
    )
}

fn mib(bytes: Option<u64>) -> Option<f64> {
    bytes.map(|bytes| bytes as f64 / MIB)
}

#[test]
fn vpa_echoes_a_limit_and_shares_its_floors() {
    assert_eq!(vpa::cpu(vec![(0, 0.501)], 1), Some(0.587));
    assert_eq!(vpa::cpu(vec![(0, 0.0)], 2), Some(0.012));
    assert_eq!(vpa::memory(vec![(0, 8e7)], 1), Some(250.0 * MIB));
    assert_eq!(
        vpa::formula(vec![(0, 9.0), (5 * DAY, 1.0)]),
        Some(1.15),
        "five days ago weighs a 32nd"
    );
}

#[test]
fn floors_are_named() {
    let Advice { cpu, memory, .. } = advice(&steady(0.001, MIB), &RULES);
    assert_eq!(
        (cpu.request_cores, cpu.floor_cores),
        (Some(0.01), Some(0.01))
    );
    assert_eq!(
        (mib(memory.limit_bytes), mib(memory.floor_bytes)),
        (Some(32.0), Some(32.0))
    );
    assert_eq!(advice(&steady(1.0, 1e9), &RULES).memory.floor_bytes, None);
}

#[test]
fn start_up_is_left_out_of_the_request_and_its_throttling_caps_nothing() {
    let mut history = steady(0.1, 1e9);
    for sample in &mut history.cpu.samples[..400] {
        *sample = CpuSample {
            demand: 2.0,
            throttled: 1.0,
            is_starting: true,
            ..*sample
        };
    }
    let cpu = advice(&history, &RULES).cpu;
    assert_eq!(
        (cpu.request_cores, cpu.startup_cores, cpu.capped),
        (Some(0.11), Some(2.0), false)
    );
}

#[test]
fn the_limit_is_the_first_bucket_under_the_target_of_active_intervals() {
    let mut history = steady(0.1, 1e9);
    let bounds = [0.0, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, f64::INFINITY];
    history.cpu.intervals = bounds
        .into_iter()
        .zip([9000., 9000., 9800., 9950., 9995., 1e4, 1e4, 1e4])
        .collect();
    let cpu = advice(&history, &WITH_LIMIT).cpu;
    let table: Vec<_> = cpu
        .what_if
        .iter()
        .map(|row| (row.limit_cores, row.throttle_ratio))
        .collect();
    assert_eq!(
        table,
        [
            (0.1, 1.0),
            (0.25, 0.2),
            (0.5, 0.05),
            (1.0, 0.005),
            (2.0, 0.0)
        ]
    );
    assert_eq!(cpu.limit_cores, Some(1.0));
    assert_eq!(
        advice(
            &history,
            &Rules {
                throttle_target: 0.1,
                ..WITH_LIMIT
            }
        )
        .cpu
        .limit_cores,
        Some(0.5)
    );
    history.cpu.peak = Some(1.2);
    assert_eq!(
        advice(
            &history,
            &Rules {
                throttle_target: 0.0,
                ..WITH_LIMIT
            }
        )
        .cpu
        .limit_cores,
        Some(1.35)
    );
}

#[test]
fn a_high_water_mark_prevents_a_cut_but_does_not_pass_the_limit() {
    let mut history = steady(0.1, MIB);
    history.memory.all.hidden = Some(200.0 * MIB);
    assert_eq!(
        mib(advice(&history, &RULES).memory.limit_bytes),
        Some(230.0)
    );
    history.current.memory_limit = Some(210.0 * MIB);
    assert_eq!(
        mib(advice(&history, &RULES).memory.limit_bytes),
        Some(210.0)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

    #[test]
    fn sizes_cover_what_was_seen(cores in prop::collection::vec(0.0..64.0, 1..200), peak in 0.0..1e12, headroom in 0.0..1.0) {
        let request = sizing::cpu_request((0..).step_by(3600).zip(cores.clone()).collect()).unwrap();
        prop_assert!(cores.iter().filter(|&&used| used > request + 1e-9).count() * 20 <= cores.len());
        prop_assert!(sizing::memory_size(peak, headroom) >= peak);
        let (rounded, whole) = (sizing::round_bytes(peak), (peak / MIB).ceil() * MIB);
        prop_assert!((whole - MIB..=whole * 1.05).contains(&rounded) && rounded >= peak - 512.0);
    }
}
