//! Histories that a percentile and a peak alone would get wrong.

use super::*;
use Source::{Agent, Cadvisor, StateMetrics};

/// The memory request and limit in MiB.
fn memory(row: &Advice) -> [f64; 2] {
    let bytes = [row.memory.request_bytes, row.memory.limit_bytes];
    bytes.map(|bytes| bytes.unwrap_or(0) as f64 / MIB)
}

fn cpu(row: &Advice) -> [f64; 2] {
    [row.cpu.request_cores, row.cpu.limit_cores].map(|cores| cores.unwrap_or(0.0))
}

#[test]
fn a_kill_at_the_limit_steps_up_even_without_a_sample() {
    let made = Made::new(NEW, Cadvisor, END - HOUR, END).with(settings([0.1, 0.0], [128.0; 2]));
    let row = row([made.killed_at(END - 1800)]);
    assert_eq!((memory(&row), cpu(&row)), ([256.0; 2], [0.0; 2]));
    assert!(row.memory.capped && row.has_patch());
}

#[test]
fn a_kill_far_from_the_limit_raises_only_the_request() {
    for source in [Agent, Cadvisor] {
        let made = Made::new(NEW, source, START, END).using(|_| 0.1, |_| 200.0);
        let made = made.with(settings([0.1, 0.0], [100.0, 8192.0]));
        let row = row([made.killed_at(END - DAY)]);
        assert_eq!(memory(&row), [230.0, 8192.0]);
        assert!(row.warns_of(WarningKind::OomKill));
    }
}

#[test]
fn the_kernel_has_the_last_word_on_the_cause() {
    let made = Made::steady(0.1, 200.0, settings([0.1, 0.0], [2048.0; 2]));
    let made = made
        .killed_at(END - DAY)
        .daily(Signal::LimitOoms, Agent, |_| 1.0);
    assert_eq!(memory(&row([made])), [3072.0; 2]);
}

#[test]
fn a_kill_from_before_a_raise_asks_for_no_other() {
    let limit = |at| if at < END - 2 * HOUR { 1024.0 } else { 1536.0 } * MIB;
    let made = Made::steady(0.1, 1000.0, settings([0.1, 0.0], [1536.0; 2]));
    let made = made
        .killed_at(END - 3 * HOUR)
        .steps(Signal::StepLimit, Agent, limit);
    assert_eq!(memory(&row([made])), [1536.0; 2]);
}

/// A release `age` ago changed use from `before` to `after`, in cores and GiB alike.
fn released(age: i64, before: f64, after: f64, today: f64) -> Advice {
    let revision = |pod, from, to, level: f64| {
        let made = Made::new(pod, Cadvisor, from, to).using(|_| level, |_| level * 1000.0);
        made.with(settings([today, 0.0], [today * 1000.0; 2]))
    };
    row([
        revision(OLD, START, END - age, before),
        revision(NEW, END - age, END, after),
    ])
}

#[test]
fn the_running_revision_counts_most() {
    let sizes = |row: Advice| (cpu(&row)[0], memory(&row)[1]);
    for age in [HOUR / 2, 6 * HOUR] {
        assert_eq!(sizes(released(age, 0.2, 1.5, 2.0)), (2.0, 2000.0));
        assert_eq!(sizes(released(age, 0.2, 1.5, 1.5)), (1.6, 1750.0));
    }
    assert_eq!(sizes(released(2 * DAY, 0.2, 1.5, 4.0)), (1.6, 1750.0));
    assert_eq!(sizes(released(2 * DAY, 1.5, 0.2, 2.0)), (0.215, 230.0));
    assert_eq!(sizes(released(6 * HOUR, 1.5, 0.2, 2.0)), (1.6, 1750.0));
    assert_eq!(sizes(released(6 * HOUR, 1.5, 0.2, 0.3)), (0.3, 300.0));
}

#[test]
fn a_weekend_does_not_pass_for_a_lighter_release() {
    let revision = |pod, from, to, level: f64| {
        let made = Made::new(pod, Agent, from, to).using(|_| level, |_| level * 1000.0);
        made.with(settings([1.0, 0.0], [1000.0; 2]))
    };
    let (saturday, monday) = (START + HOUR, START + 2 * DAY);
    let row = row([
        revision(OLD, START, saturday, 0.8),
        revision(NEW, saturday, monday, 0.1),
    ]);
    assert_eq!(memory(&row), [920.0; 2]);
}

#[test]
fn a_new_image_under_the_old_pod_name_is_a_release() {
    let upgrade = END - 3 * DAY - 5 * HOUR;
    let level = |at| if at <= upgrade { 2.0 } else { 0.2 };
    let mut made = Made::new("web-0", Agent, START, END).using(level, |at| level(at) * 1000.0);
    let [_, old, new] = ["", "app:1", "app:2"].map(|it| made.track.image_number(it));
    let image = |at| if at <= upgrade { old } else { new };
    let made = made
        .steps(Signal::StepImage, Agent, image)
        .daily(Signal::Image, Agent, image);
    let row = row([made.steps(Signal::StepPeak, Agent, |at| level(at) * 1000.0 * MIB)]);
    assert_eq!((cpu(&row)[0], memory(&row)[1]), (0.215, 230.0));
}

#[test]
fn rising_memory_is_not_cut() {
    let rising = |at| 300.0 + 600.0 * (at - START) as f64 / (7 * DAY) as f64;
    let made = Made::new(NEW, Cadvisor, START, END).using(|_| 0.1, rising);
    let row = row([made.with(settings([1.0, 0.0], [2048.0, 4096.0]))]);
    assert_eq!(memory(&row), [2048.0, 4096.0]);
    assert!(row.warns_of(WarningKind::Growth));
}

#[test]
fn swap_is_sized_for() {
    let made = Made::steady(0.1, 300.0, settings([0.1, 0.0], [1024.0, 2048.0]));
    let row = row([made.daily(Signal::Swap, Cadvisor, |_| 700.0 * MIB)]);
    assert_eq!(memory(&row), [1150.0; 2]);
}

#[test]
fn page_cache_raises_no_limit_and_a_heap_does() {
    let with_cache = |cache: f64| {
        let made = Made::steady(0.1, 4000.0, settings([0.1, 0.0], [1024.0, 4096.0]));
        memory(&row([
            made.daily(Signal::ActiveCache, Agent, |_| cache * MIB)
        ]))
    };
    assert_eq!(with_cache(3800.0), [1024.0, 4096.0]);
    assert_eq!(with_cache(50.0), [4600.0; 2]);
}

#[test]
fn a_small_limit_leaves_room_for_what_scrapes_miss() {
    let made = Made::new(NEW, Cadvisor, START, END).using(|_| 0.1, |_| 20.0);
    let row = row([made.with(settings([0.1, 0.0], [180.0; 2]))]);
    assert_eq!(memory(&row), [32.0, 100.0]);
}

#[test]
fn a_hot_replica_and_a_nightly_hour_are_not_cut_under() {
    let today = settings([2.0, 0.0], [512.0; 2]);
    let replica = |index: usize| {
        let made = Made::new(format!("web-{index}").leak(), Cadvisor, END - DAY, END);
        made.using(|_| if index == 3 { 1.5 } else { 0.05 }, |_| 300.0)
            .with(today)
    };
    let uneven = row((0..24).map(replica));
    assert_eq!(cpu(&uneven), [1.6, 0.0]);
    assert!(uneven.warnings[0].message.contains("web-3"));
    let nightly = |at| if at % DAY < HOUR { 1.5 } else { 0.02 };
    let made = Made::new(NEW, Cadvisor, START, END).using(nightly, |_| 300.0);
    assert_eq!(cpu(&row([made.with(today)])), [1.6, 0.0]);
}

#[test]
fn a_cpu_limit_leaves_room_to_start_and_to_take_over() {
    let rules = Rules {
        wants_cpu_limit: true,
        ..RULES
    };
    let limit = |made: Made| cpu(&row_with(rules, [made]))[1];
    let (born, today) = (END - 2 * DAY, settings([0.4, 2.0], [1024.0; 2]));
    let starting = |at| if at == born + STEP { 0.4 } else { 0.02 };
    let mut jvm = Made::new(NEW, Agent, born, END).using(starting, |_| 600.0);
    jvm.track.intervals = vec![(0.0, 3e3), (0.1, 1e4), (f64::INFINITY, 1e4)];
    assert_eq!(
        limit(jvm.with(today).daily(Signal::CpuPeak, Agent, |_| 1.0)),
        1.0
    );
    assert_eq!(
        limit(Made::steady(0.05, 250.0, today)),
        0.5,
        "no start was seen"
    );
    assert_eq!(
        limit(Made::steady(0.003, 250.0, settings([2.0; 2], [4096.0; 2]))),
        2.0
    );
}

#[test]
fn an_idle_sidecar_is_not_capped_by_its_pods_time() {
    let held = |container, cores| Made {
        container,
        ..Made::steady(cores, 100.0, settings([0.5; 2], [128.0; 2])).steps(
            Signal::Held,
            Agent,
            |_| 0.4,
        )
    };
    let group = group("shop", "Deployment", [held("app", 0.5), held("log", 0.02)]);
    let rows = rows(&group, &mut Context::default(), &request(RULES));
    assert_eq!([rows[0].cpu.capped, rows[1].cpu.capped], [true, false]);
    assert_eq!(cpu(&rows[1]), [0.022, 0.0]);
}

#[test]
fn a_pools_time_held_is_not_demand_and_its_bursts_set_the_limit() {
    let pool = |cores, held: f64, throttled: f64| {
        Made::steady(cores, 100.0, settings([0.1, 0.5], [128.0; 2]))
            .steps(Signal::Held, Agent, move |_| held)
            .steps(Signal::Periods, Agent, |_| 10.0)
            .steps(Signal::ThrottledPeriods, Agent, move |_| throttled)
    };
    let advice = |made: Made| {
        let rules = Rules {
            wants_cpu_limit: true,
            ..RULES
        };
        let group = group("shop", "Deployment", [made]);
        cpu(&rows(&group, &mut Context::default(), &request(rules))[0])
    };
    let fanned_out = pool(0.16, 2.7, 3.0).steps(Signal::BurstLimit, Agent, |_| 3.5);
    assert_eq!(advice(fanned_out), [0.17, 3.5]);
    assert_eq!(advice(pool(0.5, 14.7, 9.7)), [1.1, 1.5], "overloaded");
    assert_eq!(advice(pool(0.5, 0.5, 10.0)), [1.1, 1.1], "one thread");
}

#[test]
fn what_is_set_on_the_pod_is_seen() {
    let of_pod = |signals: &[(Signal, f64)]| {
        let mut own = Made::new(NEW, Agent, START, END);
        for &(signal, value) in signals {
            own = own.daily(signal, Agent, |_| value);
        }
        let made = Made::steady(0.2, 400.0, settings([0.0; 2], [0.0, 4096.0]));
        let mut group = group("shop", "Deployment", [made]);
        group.pods[0].own = own.track;
        rows(&group, &mut Context::default(), &request(RULES)).remove(0)
    };
    let requested = of_pod(&[(Signal::CpuRequest, 2.0)]);
    assert!(requested.warns_of(WarningKind::PodLevel) && !requested.has_patch());
    assert_eq!(requested.cpu.freed_cores, None);
    let held = of_pod(&[(Signal::HighEvents, 9.0), (Signal::MemoryHigh, 400.0 * MIB)]);
    assert_eq!((held.memory.capped, memory(&held)[1]), (true, 4096.0));
}

#[test]
fn a_nightly_job_has_a_full_history_and_its_newest_runs_settings() {
    let run = |night: i64| {
        let (pod, from) = (format!("web-{night}").leak(), START + night * DAY + HOUR);
        let limit = if night == 0 { 512.0 } else { 2048.0 };
        let made = Made::new(pod, Cadvisor, from, from + HOUR).using(|_| 1.5, |_| 500.0);
        // The first run was killed, and its pod is still there.
        let to = if night == 0 { END } else { made.to };
        let is_dead = |at| f64::from(night == 0 && at > from + HOUR);
        let made = Made { to, ..made }.steps(Signal::EndedByOom, StateMetrics, is_dead);
        made.with(settings([4.0, 0.0], [limit; 2]))
    };
    let group = group("shop", "CronJob", (0..7).map(run));
    let row = rows(&group, &mut Context::default(), &request(RULES)).remove(0);
    assert_eq!((row.status, row.memory.oom_kills), (Status::Advised, 1));
    assert_eq!((cpu(&row), memory(&row)), ([1.6, 0.0], [2048.0; 2]));
}
