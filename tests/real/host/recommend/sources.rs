//! Advice from cAdvisor and kube-state-metrics, alone or mixed with the agent.

use serde_json::json;

use super::backfill::{Container, MIB, Store, assert_between};
use super::blocks::{DAY, END, Samples};

#[test]
#[ignore = "needs Prometheus"]
fn bare_cadvisor_from_two_jobs_counts_once() {
    let mut samples = Samples::new();
    for target in [r#",job="kubelet""#, r#",job="cadvisor""#] {
        for pod in ["web-7d9f8c6b5d-x2k4q", "web-5b6c7d8f9-zt8wn", "db-0"] {
            let container = Container {
                target,
                ..Container::new("shop", pod)
            };
            container.write_cadvisor(&mut samples);
            if pod == "db-0" {
                container.write_cadvisor_spec(&mut samples);
            }
        }
    }
    let store = Store::new(samples);
    let rows = store.rows(&["--runtime=native"]);
    let (web, db) = (rows.of("web"), rows.of("db"));
    assert_eq!(rows.0.len(), 2);
    assert_eq!(
        [
            &web["replicas"],
            &web["cpu"]["request_cores"],
            &web["memory"]["limit_bytes"]
        ],
        [2.0, 0.11, 100.0 * MIB]
    );
    assert_eq!(
        [&web["sources"], &web["cpu"]["freed_cores"]],
        [&json!(["cadvisor"]), &json!(null)]
    );
    assert_eq!(
        [
            &db["cpu"]["current_request_cores"],
            &db["cpu"]["freed_cores"]
        ],
        [1.0, 0.89]
    );
    assert!(store.text(&[]).contains("from cAdvisor, in whole or part"));
}

#[test]
#[ignore = "needs Prometheus"]
fn cadvisor_shows_a_cap_with_whatever_series_are_left() {
    let mut samples = Samples::new();
    let busy = |pod| Container {
        cpu: |_| 0.5,
        cpu_request: 0.1,
        cpu_limit: Some(0.5),
        ..Container::new("shop", pod)
    };
    let [seconds, periods, pinned] = ["seconds", "periods", "pinned"].map(busy);
    [&seconds, &periods, &pinned]
        .iter()
        .for_each(|container| container.write_cadvisor(&mut samples));
    let held = "container_cpu_cfs_throttled_seconds_total";
    samples.add(held, &seconds.labels(), seconds.counter(|_| 0.19));
    samples.add(held, &seconds.pod_labels(), seconds.counter(|_| 0.29));
    for metric in [
        "container_cpu_cfs_periods_total",
        "container_cpu_cfs_throttled_periods_total",
    ] {
        samples.add(metric, &periods.labels(), periods.counter(|_| 10.0));
    }
    pinned.write_cadvisor_spec(&mut samples);
    let rows = Store::new(samples).rows(&[]);
    for cpu in ["seconds", "periods", "pinned"].map(|name| &rows.of(name)["cpu"]) {
        assert_eq!(
            [&cpu["capped"], &cpu["vpa_request_cores"]],
            [&json!(true), &json!(0.587)]
        );
        assert_between(&cpu["request_cores"], 0.98..=1.1);
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn state_metrics_give_owners_settings_and_kills() {
    let mut samples = Samples::new();
    let container = Container::new("shop", "oddly-named");
    container.write_cadvisor(&mut samples);
    container.write_state_metrics(&mut samples, "ReplicaSet", "set");
    let owner = r#"namespace="shop",replicaset="set",owner_kind="Deployment",owner_name="api""#;
    samples.add("kube_replicaset_owner", owner, container.gauge(|_| 1.0));
    let killed = Container {
        life: END - DAY..=END,
        ..container
    };
    let reason = killed.labels() + r#",reason="OOMKilled""#;
    samples.add(
        "kube_pod_container_status_last_terminated_reason",
        &reason,
        killed.gauge(|_| 1.0),
    );
    let rows = Store::new(samples).rows(&[]);
    let memory = &rows.of("api")["memory"];
    assert_eq!(rows.of("api")["workload_guessed"], false);
    assert_eq!(
        [
            &memory["oom_kills"],
            &memory["current_request_bytes"],
            &memory["limit_bytes"]
        ],
        [1.0, 1024.0 * MIB, 1536.0 * MIB]
    );
}

#[test]
#[ignore = "needs Prometheus"]
fn cadvisor_fills_the_days_before_the_agent() {
    let mut samples = Samples::new();
    let memory = |at| if at == END - 5 * DAY { 5e8 } else { 8e7 };
    let old = Container {
        life: END - 7 * DAY..=END - 4 * DAY,
        memory,
        ..Container::new("shop", "logs-zt8wn")
    };
    let new = Container {
        life: END - 4 * DAY..=END,
        ..Container::new("shop", "logs-x2k4q")
    };
    [&old, &new]
        .iter()
        .for_each(|container| container.write_cadvisor(&mut samples));
    Container {
        life: END - DAY / 2..=END,
        ..new
    }
    .write_agent(&mut samples, "DaemonSet", "logs");
    let rows = Store::new(samples).rows(&[]);
    let logs = rows.of("logs");
    assert_eq!(
        [&logs["status"], &logs["workload_type"]],
        ["advised", "DaemonSet"]
    );
    assert_eq!(logs["sources"], json!(["cgsight", "cadvisor"]));
    assert_eq!(
        [&logs["replicas"], &logs["memory"]["peak_bytes"]],
        [1.0, 5e8]
    );
}

#[test]
#[ignore = "needs Prometheus"]
fn a_pod_resized_this_morning_has_its_new_settings() {
    let mut samples = Samples::new();
    let before = Container {
        life: END - 7 * DAY..=END - 3900,
        cpu_limit: Some(2.0),
        ..Container::new("shop", "db-0")
    };
    let after = Container {
        life: END - 3600..=END,
        cpu_request: 0.25,
        target: r#",uid="2""#,
        ..Container::new("shop", "db-0")
    };
    [before, after]
        .iter()
        .for_each(|container| container.write_agent(&mut samples, "StatefulSet", "db"));
    let rows = Store::new(samples).rows(&[]);
    let cpu = &rows.of("db")["cpu"];
    assert_eq!(
        [&cpu["current_request_cores"], &cpu["current_limit_cores"]],
        [&json!(0.25), &json!(null)]
    );
}

#[test]
#[ignore = "needs Prometheus"]
fn clusters_are_not_pooled_and_odd_names_stay_names() {
    let mut samples = Samples::new();
    let odd = r#"=a".*|$(x)'"#;
    Container {
        target: r#",site="eu""#,
        ..Container::new("shop", odd)
    }
    .write_agent(&mut samples, "Deployment", odd);
    Container {
        target: r#",site="us""#,
        cpu: |_| 3.0,
        ..Container::new("shop", odd)
    }
    .write_agent(&mut samples, "Deployment", odd);
    let store = Store::new(samples);
    let pooled = store.run(&["--cluster-label", "site"]);
    assert_eq!(pooled.status.code(), Some(2));
    assert!(
        String::from_utf8_lossy(&pooled.stderr).contains("(eu, us); choose one with --cluster")
    );
    let in_eu = ["--cluster-label=site", "--cluster=eu"];
    assert_eq!(store.rows(&in_eu).of(odd)["cpu"]["request_cores"], 0.11);
    assert!(
        store
            .text(&[&in_eu[..], &["-ocsv"]].concat())
            .contains(r#"shop,"'=a"#)
    );
    assert!(
        store
            .text(&[&in_eu[..], &["-opatch"]].concat())
            .lines()
            .all(|line| line.starts_with('#') || !line.contains("$(x)"))
    );
}
