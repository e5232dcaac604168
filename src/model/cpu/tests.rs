//! The model against simulated services, whose demand and latency are known.

use super::simulation::{Run, Service};
use super::*;

const SECONDS: f64 = 20.0;

fn service(threads: usize, arrivals_per_second: f64, requests: usize, work_ms: f64) -> Service {
    Service {
        threads,
        arrivals_per_second,
        requests_per_arrival: requests,
        work_ms,
        is_regular: false,
    }
}

fn observe(service: Service, limit_cores: f64, period_ms: f64) -> (Run, CpuStretch) {
    let run = service.run(Some(limit_cores), period_ms, SECONDS, 1);
    let stretch = measure(&run.steps, limit_cores, period_ms);
    (run, stretch)
}

fn measure(steps: &[CpuStep], limit_cores: f64, period_ms: f64) -> CpuStretch {
    let (mut counter, mut stretch) = (BurstCounter::default(), CpuStretch::default());
    let mut levels = Levels::default();
    for step in steps {
        stretch.level_sum += levels.add(step.span_ms, step.span_ms, step.used_ms);
        counter.add(step);
        stretch.length_ms += step.span_ms;
        stretch.totals.used_ms += step.used_ms;
        stretch.totals.held_ms += step.held_ms;
        stretch.open_burst = counter.throttled_burst();
        stretch.peaks = stretch.peaks.max(stretch.open_burst.unwrap_or_default());
        stretch.peaks.work_ms = stretch.peaks.work_ms.max(step.used_ms);
    }
    stretch.totals.bursts = counter.sums();
    stretch.quota = Quota {
        limit_cores: Some(limit_cores),
        period_ms,
    };
    stretch
}

#[test]
fn a_pool_whose_backlog_clears_wants_what_it_used() {
    for service in [service(32, 45.0, 1, 8.0), service(32, 1.0, 16, 10.0)] {
        let (run, stretch) = observe(service, 0.5, 100.0);
        let (demand, estimate) = (stretch.demand(), stretch.estimate());
        assert!(
            (demand.cores / run.demand_cores - 1.0).abs() < 0.05,
            "{demand:?}"
        );
        assert!(!demand.is_saturated && estimate.quota_harm == Harm::Serious);
        let burst_ms = service.work_ms * service.requests_per_arrival as f64;
        let found = estimate.burst_seconds.unwrap() * 1000.0 / burst_ms;
        assert!((0.6..1.6).contains(&found), "{estimate:?}");
    }
}

#[test]
fn an_overloaded_pool_gets_a_range_and_one_thread_gets_one_core() {
    let (run, pool) = observe(service(32, 75.0, 1, 8.0), 0.5, 100.0);
    let demand = pool.demand();
    assert!(run.dropped_share > 0.05 && demand.is_saturated);
    assert!((demand.low_cores..demand.high_cores).contains(&run.demand_cores));
    assert!(demand.cores <= 2.0 * run.demand_cores);
    assert_eq!(
        (pool.estimate().burst_seconds, pool.delayed_share_at(1.0)),
        (None, None)
    );

    for limit in [0.1, 0.5] {
        let (_, thread) = observe(service(1, 100.0, 1, 10.0), limit, 100.0);
        assert!((thread.demand().cores - 1.0).abs() < 0.02, "{thread:?}");
        assert!((thread.estimate().burst_limit_cores - 1.1).abs() < 0.002);
    }
}

#[test]
fn following_the_advice_cures_it_at_any_period_without_waste() {
    let services = [
        service(32, 45.0, 1, 8.0),
        service(32, 75.0, 1, 8.0),
        service(32, 2.0, 8, 10.0),
        service(4, 5.0, 4, 20.0),
        service(8, 150.0, 1, 10.0),
    ];
    for (service, period_ms) in services.into_iter().flat_map(|s| [(s, 100.0), (s, 20.0)]) {
        let good_ms = 1.5 * service.run(None, period_ms, SECONDS, 1).p99_ms;
        let (mut limit, (mut run, mut stretch)) = (0.5, observe(service, 0.5, period_ms));
        for _ in 0..if stretch.demand().is_saturated { 3 } else { 2 } {
            if run.p99_ms > good_ms {
                limit = stretch.estimate().burst_limit_cores;
                (run, stretch) = observe(service, limit, period_ms);
            }
        }
        let case = format!("{service:?} at {limit} per {period_ms} ms");
        assert!(run.p99_ms <= good_ms, "{case}: {} ms", run.p99_ms);
        assert_ne!(stretch.estimate().quota_harm, Harm::Serious, "{case}");
        let halved = service.run(Some(limit / 2.0), period_ms, SECONDS, 1);
        assert!(halved.p99_ms > good_ms, "{case}: half would do");
    }
}

#[test]
fn it_predicts_what_another_limit_would_hold() {
    for service in [service(32, 45.0, 1, 8.0), service(16, 10.0, 4, 10.0)] {
        let (_, stretch) = observe(service, 0.6, 100.0);
        for limit in [0.8, 1.0, 1.5, 2.5] {
            let truth = service.run(Some(limit), 100.0, SECONDS, 1).delayed_share;
            let predicted = stretch.delayed_share_at(limit).unwrap();
            assert!(
                (predicted - truth).abs() <= 0.03 + truth / 2.0,
                "{service:?} at {limit}: {predicted} for {truth}"
            );
        }
    }
}

#[test]
fn no_counters_give_an_estimate_that_is_not_a_number() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut value = || [0.0, 1.0, 5000.0, 1e19][random.usize(..4)];
    for _ in 0..2000 {
        let mut stretch = CpuStretch::default();
        let (totals, peaks) = (&mut stretch.totals, &mut stretch.peaks);
        let sums = &mut totals.bursts;
        for number in [
            &mut stretch.length_ms,
            &mut totals.used_ms,
            &mut totals.held_ms,
            &mut sums.stalled_ms,
            &mut sums.throttled_ms,
            &mut sums.backlogged_ms,
            &mut sums.work_squared,
            &mut peaks.work_ms,
            &mut peaks.cpus,
        ] {
            *number = value();
        }
        stretch.open_burst = Some(stretch.peaks);
        let text = format!(
            "{:?}",
            (
                stretch.estimate(),
                stretch.demand(),
                stretch.delayed_share_at(1.0)
            )
        );
        assert!(
            !text.contains("NaN") && !text.contains("inf"),
            "{stretch:?}: {text}"
        );
    }
}

#[test]
fn a_quiet_time_before_the_load_does_not_pass_for_a_burst() {
    for (busy, limit) in [
        (service(32, 45.0, 1, 8.0), 0.5),
        (service(16, 400.0, 1, 10.0), 4.6),
    ] {
        let (run, alone) = observe(busy, limit, 100.0);
        let quiet = Service {
            arrivals_per_second: 2.0,
            ..busy
        }
        .run(Some(limit), 100.0, 60.0, 2);
        let both = measure(&[quiet.steps, run.steps].concat(), limit, 100.0);
        let ratio = both.estimate().burst_limit_cores / alone.estimate().burst_limit_cores;
        assert!((0.85..1.2).contains(&ratio), "{busy:?}: {ratio}");
        assert_eq!(both.harm(), alone.harm());
    }
}

#[test]
fn late_pressure_shows_no_more_cpus_than_the_node_has() {
    let mut counter = BurstCounter::default();
    let step = CpuStep {
        span_ms: 100.0,
        used_ms: 20.0,
        held_ms: 80.0,
        pressure_ms: Some(0.0),
        period_ms: 100.0,
        throttled_periods: 1.0,
        node_cpus: Some(2.0),
        ..CpuStep::default()
    };
    (0..6).for_each(|_| counter.add(&step));
    let burst = counter.throttled_burst().unwrap();
    assert_eq!((burst.cpus, burst.stalled_ms), (2.0, 240.0));
}

#[test]
fn bursts_that_come_like_clockwork_are_cured_in_one_step() {
    for (service, limit) in [
        (service(1, 0.33, 1, 200.0), 0.1),
        (service(1, 0.97, 1, 60.0), 0.1),
        (service(4, 0.7, 4, 50.0), 0.25),
        (service(16, 1.9, 16, 10.0), 0.5),
        (service(8, 1.1, 32, 5.0), 0.25),
    ] {
        let service = Service {
            is_regular: true,
            ..service
        };
        let (_, stretch) = observe(service, limit, 100.0);
        let estimate = stretch.estimate();
        let case = format!("{service:?}: {estimate:?}");
        let burst_ms = service.work_ms * service.requests_per_arrival as f64;
        let found = estimate.burst_seconds.unwrap() * 1000.0 / burst_ms;
        assert!((0.8..1.2).contains(&found), "{case}");

        let p99_at = |limit| service.run(limit, 100.0, SECONDS, 1).p99_ms;
        let (advised, good_ms) = (estimate.burst_limit_cores, 1.5 * p99_at(None));
        assert!(p99_at(Some(advised)) <= good_ms, "{case}");
        assert!(
            p99_at(Some(advised / 2.0)) > good_ms,
            "{case}: half would do"
        );
        assert_eq!(stretch.delayed_share_at(advised), Some(0.0), "{case}");
        let (_, after) = observe(service, advised, 100.0);
        assert_eq!(after.harm(), Harm::None, "{case}");
    }
}

#[test]
fn random_arrivals_are_not_taken_for_clockwork() {
    for (arrivals_per_second, work_ms) in [(45.0, 8.0), (57.0, 8.0), (240.0, 2.0), (12.0, 30.0)] {
        for seed in 0..12 {
            let run =
                service(8, arrivals_per_second, 1, work_ms).run(Some(0.5), 100.0, SECONDS, seed);
            let burst = measure(&run.steps, 0.5, 100.0).estimate().burst_seconds;
            // Clockwork is at least one and a half quotas, 75 ms.
            assert!(
                burst < Some(0.075),
                "{arrivals_per_second}, {seed}: {burst:?}"
            );
        }
    }
}

#[test]
fn a_pause_that_is_billed_to_one_thread_is_not_the_limits_fault() {
    let harm = |held_ms| {
        let busy = CpuStep {
            span_ms: 100.0,
            used_ms: 80.0,
            period_ms: 100.0,
            ..CpuStep::default()
        };
        let held = CpuStep {
            held_ms,
            pressure_ms: Some(60.0),
            throttled_periods: 1.0,
            used_ms: 40.0,
            ..busy
        };
        let idle = CpuStep {
            used_ms: 0.0,
            ..busy
        };
        measure(
            &[vec![busy; 50], vec![held; 2], vec![idle; 700]].concat(),
            1.1,
            100.0,
        )
        .harm()
    };
    assert_eq!([harm(60.0), harm(240.0)], [Harm::None, Harm::Serious]);
}
