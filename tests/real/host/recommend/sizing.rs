//! The numbers, from the agent's series.

use serde_json::json;

use super::backfill::{Container, MIB, Store, assert_between};
use super::blocks::{DAY, END, HOUR, Samples};

#[allow(dead_code)]
#[path = "../../../../src/analysis/sizing/formulas.rs"]
mod method;

/// A further series of a container: its suffix, more labels, and its samples.
type Extra<'a> = (&'a str, &'a str, &'a dyn Fn(&Container) -> Vec<(i64, f64)>);

/// 0.8 cores for 3% of the time, 0.3 for 7%, and 0.15 otherwise.
fn service_cpu(at: i64) -> f64 {
    match at / 300 % 100 {
        0..3 => 0.8,
        3..10 => 0.3,
        _ => 0.15,
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn an_oversized_service_is_cut_across_its_rollout() {
    let mut samples = Samples::new();
    let rollout = END - 3 * DAY;
    for replica in 0..2 {
        let old = (format!("web-old-{replica}"), END - 14 * DAY..=rollout, 4.0);
        for (pod, life, cpu_request) in [old, (format!("web-new-{replica}"), rollout..=END, 2.0)] {
            let memory = |at| if at == END - 9 * DAY { 3e9 } else { 2.2e9 };
            let container = Container {
                life,
                cpu_request,
                scrape_interval: 60,
                ..Container::new("shop", &pod)
            };
            Container {
                cpu: service_cpu,
                memory,
                cpu_limit: Some(4.0),
                memory_size: 4e9,
                ..container
            }
            .write_agent(&mut samples, "Deployment", "web");
        }
    }
    Container::new("shop", "steady").write_agent(&mut samples, "Pod", "steady");
    samples.add(
        "cgsight_node_cpu_allocatable_cores",
        r#"instance="a""#,
        [(END, 10.0)],
    );
    samples.add(
        "cgsight_node_cpu_requested_cores",
        r#"instance="a""#,
        [(END, 8.0)],
    );
    let store = Store::new(samples);
    let rows = store.rows(&["--runtime=native"]);
    let web = rows.of("web");
    assert_eq!(&rows.0[0], web, "it frees most");
    assert_between(&web["cpu"]["request_cores"], 0.3..=0.5);
    assert_between(&web["memory"]["limit_bytes"], 3.2e9..=3.6e9);
    assert_eq!(web["memory"]["request_bytes"], web["memory"]["limit_bytes"]);
    assert_eq!(
        [&web["cpu"]["limit_cores"], &web["cpu"]["capped"]],
        [&json!(null), &json!(false)]
    );
    assert_eq!(
        [
            &web["replicas"],
            &web["pods_seen"],
            &web["cpu"]["current_request_cores"]
        ],
        [2.0, 4.0, 2.0]
    );
    assert_between(&web["cpu"]["freed_cores"], 3.36..=3.36);
    assert_between(
        &rows.of("steady")["memory"]["limit_bytes"],
        8e7..=128.0 * MIB,
    );
    assert_eq!(
        rows.of("steady")["memory"]["vpa_request_bytes"],
        250.0 * MIB
    );
    assert!(store.text(&[]).contains("allocation 80% → 46%"));
    let narrowed = store.text(&["-n", "shop"]);
    assert!(narrowed.contains("of these containers: 5 cores") && !narrowed.contains("allocation"));
    let explanation = store.text(&["--explain", "--workload", "deployment/web"]);
    println!("{explanation}");
    assert!(
        explanation.contains("The limit stays, because its runtime is unknown")
            && !explanation.contains("steady")
    );
    assert_eq!(store.text(&["-o", "csv"]).lines().count(), 3);
}

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_gives_what_the_backtest_computes() {
    let cpu = |at: i64| {
        0.2 + fastrand::Rng::with_seed(((at + 299) / 300) as u64)
            .f64()
            .powi(3)
    };
    let memory = |at: i64| 1e9 * (1.0 + fastrand::Rng::with_seed(((at + 299) / 300) as u64).f64());
    let steps = || (0..7 * 288).map(|step| END - step * 300);
    let request = method::cpu_request(steps().map(|at| (at, cpu(at))).collect()).unwrap();
    let request = method::round_cores(request);
    let size = method::memory_size(
        steps().map(memory).fold(0.0, f64::max),
        method::MEMORY_HEADROOM,
    );
    let size = method::round_bytes(size);
    let vpa = method::vpa::cpu(steps().map(|at| (at, cpu(at))).collect(), 1).unwrap();
    for scrape_interval in [30, 300] {
        let mut samples = Samples::new();
        Container {
            cpu,
            memory,
            scrape_interval,
            life: END - 8 * DAY..=END,
            ..Container::new("shop", "job")
        }
        .write_agent(&mut samples, "Pod", "job");
        let rows = Store::new(samples).rows(&["--window", "7d"]);

        assert_between(&rows.of("job")["cpu"]["request_cores"], request..=request);
        assert_between(&rows.of("job")["memory"]["limit_bytes"], size..=size);
        assert_between(&rows.of("job")["cpu"]["vpa_request_cores"], vpa..=vpa);
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn capped_data_is_raised_or_kept() {
    let mut samples = Samples::new();
    let mut pod = |name: &str, container: Container, series: &[Extra]| {
        let container = Container {
            pod: name.into(),
            ..container
        };
        container.write_agent(&mut samples, "Pod", name);
        for (suffix, labels, points) in series {
            samples.add(
                &format!("cgsight_container_{suffix}"),
                &(container.labels() + labels),
                points(&container),
            );
        }
    };
    let base = || Container::new("shop", "");
    let is_noon = |at: i64| f64::from(at % DAY < 2 * HOUR);
    let at_noon = Container {
        cpu: |at| if at % DAY < 2 * HOUR { 0.5 } else { 0.1 },
        cpu_limit: Some(0.5),
        ..base()
    };
    let held = "cpu_held_seconds_total";
    pod(
        "noon",
        Container {
            cpu_request: 0.1,
            ..at_noon
        },
        &[(held, "", &|c| c.counter(|at| 1.5 * is_noon(at)))],
    );
    pod(
        "bursty",
        Container {
            cpu_limit: Some(1.0),
            ..base()
        },
        &[(held, "", &|c| c.counter(|_| 0.2))],
    );
    let kills = "oom_incidents_total";
    let since_yesterday = |c: &Container| c.gauge(|at| f64::from(at > END - DAY));
    pod(
        "killed",
        base(),
        &[
            (kills, "", &since_yesterday),
            ("memory_events_total", r#",event="oom""#, &since_yesterday),
        ],
    );
    pod(
        "killed-by-the-node",
        base(),
        &[(kills, "", &since_yesterday)],
    );
    pod(
        "killed-long-ago",
        base(),
        &[(kills, "", &|c| c.gauge(|_| 3.0))],
    );
    for (name, high) in [("held", 8e7), ("cache-dropped", 9e8)] {
        let events = (
            "memory_events_total",
            r#",event="high""#,
            &(|c: &Container| c.counter(|_| 5.0)) as _,
        );
        pod(
            name,
            base(),
            &[events, ("memory_high_bytes", "", &|c| c.gauge(|_| high))],
        );
    }
    let unnamed = Container {
        memory_size: 1e8,
        ..Container::new("shop", "unnamed")
    };
    unnamed.write_agent(&mut samples, "Pod", "unnamed");
    Container {
        name: "proxy",
        ..unnamed.clone()
    }
    .write_agent(&mut samples, "Pod", "unnamed");
    let labels = unnamed.pod_labels() + r#",container="from-the-scrape-job""#;
    samples.add(
        "cgsight_pod_oom_incidents_total",
        &labels,
        unnamed.gauge(|at| f64::from(at > END - DAY)),
    );
    let looping = Container::new("shop", "looping");
    samples.add(
        "cgsight_container_oom_incidents_total",
        &looping.labels(),
        looping.counter(|_| 1.0 / 300.0),
    );
    samples.add(
        "cgsight_pod_memory_max_bytes",
        &looping.pod_labels(),
        looping.gauge(|_| 128.0 * MIB),
    );
    let rows = Store::new(samples).rows(&["--window", "7d"]);
    assert_eq!(
        rows.of("looping")["memory"]["limit_bytes"],
        256.0 * MIB,
        "it was never scraped alive"
    );
    assert_eq!(
        rows.of("unnamed")["memory"]["limit_bytes"],
        1e8,
        "either container may have been killed"
    );
    assert_eq!(
        rows.of("killed-by-the-node")["memory"]["limit_bytes"],
        1024.0 * MIB
    );
    let capped = |name| ["cpu", "memory"].map(|resource| rows.of(name)[resource]["capped"] == true);
    assert_eq!([capped("noon"), capped("bursty")], [[true, false]; 2]);
    assert_eq!([capped("killed"), capped("held")], [[false, true]; 2]);
    assert_eq!(
        [capped("killed-long-ago"), capped("cache-dropped")],
        [[false, false]; 2]
    );
    assert_between(&rows.of("noon")["cpu"]["request_cores"], 1.1..=1.1);
    assert_between(&rows.of("bursty")["cpu"]["request_cores"], 1.0..=1.0);
    assert_between(
        &rows.of("killed")["memory"]["limit_bytes"],
        1536.0 * MIB..=1536.0 * MIB,
    );
    assert_between(
        &rows.of("held")["memory"]["limit_bytes"],
        1024.0 * MIB..=1024.0 * MIB,
    );
}

#[test]
#[ignore = "needs Prometheus"]
fn start_up_cache_and_the_histogram_are_shown_apart() {
    let mut samples = Samples::new();
    const START: i64 = END - 2 * DAY;
    let jvm = Container {
        life: START..=END,
        scrape_interval: 60,
        cpu: |at| if at < START + 240 { 3.0 } else { 0.1 },
        memory: |at| if at < START + 240 { 9e8 } else { 4e8 },
        ..Container::new("shop", "jvm")
    };
    jvm.write_agent(&mut samples, "Pod", "jvm");
    samples.add(
        "cgsight_container_memory_inactive_file_bytes",
        &jvm.labels(),
        jvm.gauge(|_| 1e8),
    );
    for (bound, rate) in [
        ("0", 5.0),
        ("0.25", 8.0),
        ("0.5", 9.5),
        ("1.0", 9.98),
        ("2", 10.0),
        ("+Inf", 10.0),
    ] {
        let labels = format!("{},le={bound:?}", jvm.labels());
        samples.add(
            "cgsight_container_cpu_sampled_cores_bucket",
            &labels,
            jvm.counter(|_| rate),
        );
    }
    let store = Store::new(samples);
    println!("{}", store.text(&["--cpu-limit", "--explain"]));
    let rows = store.rows(&["--cpu-limit"]);
    let (cpu, memory) = (&rows.of("jvm")["cpu"], &rows.of("jvm")["memory"]);
    assert_eq!(cpu["request_cores"], 0.11);
    assert_between(&cpu["limit_cores"], 3.0..=4.0);
    let warnings = rows.of("jvm")["warnings"].to_string();
    assert!(warnings.contains("where 1 would do later"), "{warnings}");
    assert_eq!(
        cpu["what_if"][1],
        json!({"limit_cores": 0.5, "throttle_ratio": 0.1, "at_least": false})
    );
    assert_between(&cpu["startup_cores"], 1.5..=3.0);
    assert_eq!(
        [
            &memory["startup_peak_bytes"],
            &memory["running_peak_bytes"],
            &memory["cache_bytes"]
        ],
        [9e8, 4e8, 1e8]
    );
    assert_between(&memory["request_bytes"], 9e8..=1.05e9);
}

#[test]
#[ignore = "needs Prometheus"]
fn short_history_is_marked_and_thin_history_refused() {
    let mut samples = Samples::new();
    for (name, age) in [("a-day", DAY), ("three-hours", 3 * HOUR)] {
        Container {
            life: END - age..=END,
            scrape_interval: 30,
            ..Container::new("shop", name)
        }
        .write_agent(&mut samples, "Pod", name);
    }
    for day in 1..=7 {
        let life = END - day * DAY + 100..=END - day * DAY + 220;
        Container {
            life,
            scrape_interval: 30,
            cpu: |_| 2.0,
            ..Container::new("shop", &format!("nightly-{day}"))
        }
        .write_agent(&mut samples, "CronJob", "nightly");
    }
    let store = Store::new(samples);
    let rows = store.rows(&[]);
    assert_eq!(
        [
            &rows.of("a-day")["status"],
            &rows.of("three-hours")["status"]
        ],
        ["short-history", "refused"]
    );
    assert!(rows.of("three-hours")["cpu"]["request_cores"].is_null());
    assert_between(&rows.of("nightly")["cpu"]["request_cores"], 2.0..=2.2);
    assert_eq!(
        store.run(&["--workload", "three-hours"]).status.code(),
        Some(1)
    );
    let asked = store.rows(&["--window", "3h"]);
    assert_eq!(asked.of("three-hours")["status"], "short-history");
    assert_eq!(asked.of("three-hours")["cpu"]["request_cores"], 0.11);
}
