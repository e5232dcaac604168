use crate::model::Field::*;
use crate::model::Level;
use crate::recorder::testing::*;

#[test]
fn the_ratio_is_of_the_window_and_not_of_a_lifetime() {
    let mut node = Node::new();
    node.raise(&[APP], &[(NrPeriods, 853), (NrThrottled, 853)]);
    node.pass(90_000);
    assert_eq!(
        node.live(APP).unwrap().window.throttle_ratio,
        None,
        "no active period"
    );
    node.raise(&[APP], &[(NrPeriods, 284), (NrThrottled, 284)]);
    node.pass(100);
    assert_eq!(node.live(APP).unwrap().window.throttle_ratio, Some(1.0));
    node.pass(90_000);
    node.raise(&[APP], &[(NrPeriods, 100)]);
    node.pass(100);
    assert_eq!(node.live(APP).unwrap().window.throttle_ratio, Some(0.0));
}

#[test]
fn a_one_tick_peak_outlasts_a_minute_and_then_goes() {
    for phase in [0, 2000, 4700] {
        let mut node = Node::new();
        node.pass(phase);
        node.raise(&[APP], &[(MemoryCurrent, 100 * MIB), (UsageUsec, 190_000)]);
        node.pass(100);
        node.set(&[APP], MemoryCurrent, MIB);
        let mut peaks = |after| {
            node.pass(after);
            node.live(APP)
                .map(|app| (app.window.working_set_peak_bytes, app.window.cpu_peak_cores))
                .unwrap()
        };
        assert_eq!(peaks(75_000), (Some(100 * MIB), Some(1.9)));
        assert_eq!(peaks(10_500), (Some(MIB), Some(0.0)));
    }
}

#[test]
fn cache_that_changes_sides_is_never_taken_for_memory_that_cannot_be_reclaimed() {
    let mut node = Node::new();
    node.set(&[APP], MemoryCurrent, 64 * MIB);
    for (active, peak) in [(43, 64), (0, 65), (43, 65), (0, 65)] {
        node.set(&[APP], ActiveFile, active * MIB);
        node.set(&[APP], InactiveFile, (43 - active) * MIB);
        node.set(&[APP], MemoryPeak, peak * MIB);
        node.pass(100);
    }
    let window = node.live(APP).unwrap().window;
    assert_eq!(window.working_set_peak_bytes, Some(64 * MIB));
    assert_eq!(window.unreclaimable_peak_bytes, Some(22 * MIB));
}

#[test]
fn memory_peak_shows_a_high_that_no_sample_saw() {
    let mut node = Node::new();
    node.raise(
        &[APP],
        &[
            (MemoryCurrent, 30 * MIB),
            (InactiveFile, 20 * MIB),
            (MemoryPeak, 120 * MIB),
        ],
    );
    node.pass(100);
    assert_eq!(
        node.live(APP).unwrap().window.working_set_peak_bytes,
        Some(100 * MIB)
    );
}

#[test]
fn without_cpu_stat_local_the_pods_throttling_goes_to_the_container_that_ran() {
    let mut node = Node::new();
    node.add(4, Level::Container, Some(POD));
    for _ in 0..20 {
        node.raise(&[4], &[(UsageUsec, 10)]);
        node.throttle(10, POD);
    }
    let demand = |id| node.live(id).unwrap().window.demand_cores.unwrap();
    assert!(
        (demand(APP) - 1.0).abs() < 0.01 && demand(4) < 0.01,
        "{} {}",
        demand(APP),
        demand(4)
    );
}

#[test]
fn one_thread_that_both_quotas_hold_at_once_wants_one_core() {
    let mut node = Node::new();
    node.set(&[APP], PidsCurrent, 1);
    for _ in 0..400 {
        node.raise(&[POD], &[(ThrottledUsec, 30_000)]);
        node.throttle(1, APP);
    }
    assert!((node.live(APP).unwrap().window.demand_cores.unwrap() - 1.0).abs() < 0.02);
}

#[test]
fn a_stepped_wall_clock_changes_no_rate() {
    let mut node = Node::new();
    node.throttle(50, APP);
    node.wall.zero_unix_ms -= 3_600_000;
    node.throttle(50, APP);
    let window = node.live(APP).unwrap().window;
    assert_eq!((window.seconds, window.cpu_cores), (10.0, Some(0.2)));
}

#[test]
fn a_full_recorder_allocates_only_to_pack_and_fits_its_budget() {
    let mut node = Node::new();
    let mut busy = |ticks| {
        for tick in 0..ticks {
            let noise = 4096 * (tick * 7919 % 251);
            node.set(&[POD, APP], MemoryCurrent, 64 * MIB + noise);
            if tick % 10 == 0 {
                node.set(&[POD, APP], Anon, 60 * MIB + noise);
                node.raise(
                    &[POD, APP],
                    &[
                        (CpuSomeUsec, noise),
                        (CpuFullUsec, noise),
                        (InactiveFile, 4096),
                    ],
                );
            }
            node.throttle(1, APP);
        }
    };
    let filled = allocation_counter::measure(|| busy(10_000));
    assert!(
        filled.bytes_current < 2 * 36_000,
        "{} bytes for two cgroups",
        filled.bytes_current
    );
    // In 96 s each of the two packs three blocks, with two allocations each, and drops three.
    let steady = allocation_counter::measure(|| busy(960));
    assert_eq!((steady.count_total, steady.count_current), (12, 0));
}

#[test]
fn ended_cgroups_are_kept_for_a_while_and_in_bounded_number() {
    let mut node = Node::new();
    for id in 10..3010 {
        node.add(id, Level::Container, Some(POD));
        node.pass(100);
        node.remove(id);
    }
    let records = |node: &Node| node.recorder.lock().all_records().len();
    node.pass(3000);
    assert_eq!(records(&node), 3 + 256);
    node.pass(600_000);
    assert_eq!(records(&node), 3);
}

#[test]
fn one_thread_that_equal_quotas_hold_in_turns_wants_one_core_at_a_slow_rate() {
    let mut node = Node::new();
    node.raise(
        &[POD, APP],
        &[(CpuQuotaUsec, 50_000), (CpuPeriodUsec, 100_000)],
    );
    node.set(&[APP], LocalThrottledUsec, 0);
    node.pass(100);
    for _ in 0..100 {
        node.raise(
            &[POD, APP],
            &[(UsageUsec, 100_000), (NrPeriods, 2), (NrThrottled, 1)],
        );
        node.raise(&[APP], &[(LocalThrottledUsec, 100_000)]);
        node.now += 100;
        node.pass(100);
    }
    let window = node.live(APP).unwrap().window;
    assert!(
        (window.demand_cores.unwrap() - 1.0).abs() < 0.02,
        "{window:?}"
    );
    assert!((window.cpu.unwrap().burst_limit_cores - 1.1).abs() < 0.01);
}
