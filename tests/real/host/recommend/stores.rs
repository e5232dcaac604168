//! One history in Prometheus 2, Prometheus 3 and VictoriaMetrics.

use std::process::Command;

use serde_json::{Value, json};

use super::backfill::{Container, Store};
use super::blocks::{DAY, END, HOUR, Samples};
use crate::support::{Daemon, free_port, lab_dir, minutes, run, tool, try_get, wait_until};

fn noise(at: i64) -> f64 {
    fastrand::Rng::with_seed(at as u64).f64()
}

/// Noisy use from both sources, with a rollout, a throttled container, a kill and a job.
fn history() -> Samples {
    let mut samples = Samples::new();
    let container = |pod: &str, life| Container {
        life,
        scrape_interval: 60,
        cpu: |at| 0.05 + noise(at).powi(3),
        memory: |at| (4e8 + 4e8 * noise(at)).round(),
        ..Container::new("shop", pod)
    };
    let (start, rollout) = (END - DAY - HOUR, END - 10 * HOUR);
    for (hash, life) in [
        ("5c6d7f8b9c", start..=rollout),
        ("7d9f8c6b5d", rollout..=END),
    ] {
        for suffix in ["x2k4q", "zt8wn", "b7n9z"] {
            let web = container(&format!("web-{hash}-{suffix}"), life.clone());
            web.write_agent(&mut samples, "Deployment", "web");
        }
    }
    let [held, killed] = ["held", "killed"].map(|name| container(name, start..=END));
    for container in [&held, &killed] {
        container.write_cadvisor(&mut samples);
        container.write_state_metrics(&mut samples, "DaemonSet", &container.pod);
    }
    let seconds = held.counter(|at| noise(at + 1) / 4.0);
    samples.add(
        "container_cpu_cfs_throttled_seconds_total",
        &held.labels(),
        seconds,
    );
    killed.write_oom_reason(&mut samples, "container_status_last_terminated", rollout);
    for start in [2, 10, 18].map(|hours| END - hours * HOUR) {
        let run = container(&format!("report-{start}"), start..=start + 1800);
        run.write_agent(&mut samples, "CronJob", "report");
    }
    samples
}

fn victoria_metrics(flags: &[&str]) -> Store {
    let (directory, address) = (
        tempfile::tempdir().unwrap(),
        format!("127.0.0.1:{}", free_port()),
    );
    let daemon = Daemon::spawn(
        tool("victoria-metrics")
            .args(["-retentionPeriod=100y", "-httpListenAddr", &address])
            .args(flags)
            .arg("-storageDataPath")
            .arg(directory.path()),
    );
    let get = |path: &str| try_get(&format!("http://{address}{path}"));
    wait_until("VictoriaMetrics", minutes(2), || get("/health").is_ok());
    let file = history().into_file();
    let import = format!("http://{address}/api/v1/import/prometheus");
    run(tool("curl")
        .args(["-sSf", "-X", "POST", &import, "-T"])
        .arg(file.path()));
    let lines = std::fs::read_to_string(file.path())
        .unwrap()
        .lines()
        .count()
        - 1;
    wait_until("the import", minutes(2), || {
        let added = format!("\nvm_rows_added_to_storage_total {lines}\n");
        get("/metrics").is_ok_and(|metrics| metrics.contains(&added))
    });
    get("/internal/force_flush").unwrap();
    Store::at(&address, daemon, directory)
}

fn advice(store: &Store) -> Vec<Value> {
    let figures = |row: Value| {
        let (cpu, memory) = (&row["cpu"], &row["memory"]);
        json!({
            "row": [row["workload"], row["status"], row["replicas"]],
            "cpu": [cpu["request_cores"], cpu["limit_cores"], cpu["capped"]],
            "memory": [memory["request_bytes"], memory["limit_bytes"], memory["oom_kills"]],
            "warnings": row["warnings"].as_array().unwrap().len(),
        })
    };
    store
        .rows(&["--window=1d"])
        .0
        .into_iter()
        .map(figures)
        .collect()
}

#[test]
#[ignore = "needs Prometheus 2 and 3, and VictoriaMetrics"]
fn every_store_gives_the_same_advice_however_tight_its_limits() {
    let expected = advice(&Store::new(history()));
    assert_eq!(expected.len(), 4);
    let third = Command::new(lab_dir().join("discovery/bin/prometheus"));
    let third = Store::of_prometheus(third, history(), &["--query.max-samples=3500"]);
    assert_eq!(advice(&third), expected, "Prometheus 3");
    let limits = [
        "-search.maxUniqueTimeseries=4",
        "-search.maxSamplesPerQuery=5000",
    ];
    assert_eq!(
        advice(&victoria_metrics(&limits)),
        expected,
        "VictoriaMetrics"
    );
}
