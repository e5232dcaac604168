//! The closed loop through Prometheus and `recommend`, beside VPA's and KRR's formulas.
//!
//! A run lasts seconds, so its scrape is repeated to fill a day: counters at the run's rate, and
//! gauges as they were.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::blocks::{DAY, END, END_TEXT, Samples};
use crate::closed_loop::{CURED, half_of, p99_ms};
use crate::machine::{Machine, SECONDS, Service, Trial};

fn history(trial: &Trial) -> Samples {
    let mut samples = Samples::new();
    for line in trial.metrics.lines() {
        let (series, value) = line.rsplit_once("} ").unwrap();
        let (name, labels) = series.split_once('{').unwrap();
        let value: f64 = value.parse().unwrap();
        let is_counter = ["_total", "_bucket", "_count", "_sum"]
            .iter()
            .any(|end| name.ends_with(end));
        let point = |at: i64| match name {
            _ if is_counter => (at, value / f64::from(SECONDS) * (at - END + DAY) as f64),
            "cgsight_container_start_time_seconds" => (at, (END - 2 * DAY) as f64),
            _ => (at, value),
        };
        samples.add(name, labels, (END - DAY..=END).step_by(60).map(point));
    }
    samples
}

/// The `cpu` of the advice.
fn recommend(cgsight: &Path, trial: &Trial) -> Value {
    let directory = tempfile::tempdir().unwrap();
    history(trial).write_blocks(&directory.path().join("data"));
    std::fs::write(directory.path().join("prometheus.yml"), "{}").unwrap();
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut prometheus = Command::new("prometheus")
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
        .args([
            "--storage.tsdb.retention.time=20y",
            &format!("--web.listen-address={address}"),
        ])
        .current_dir(&directory)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let url = format!("http://{address}");
    let ask = |_| {
        std::thread::sleep(Duration::from_secs(1));
        TcpStream::connect(address).ok()?;
        let output = Command::new(cgsight)
            .args([
                "recommend",
                "--prometheus",
                &url,
                "--window",
                "1d",
                "--end",
                END_TEXT,
            ])
            .args(["--cpu-limit", "--runtime=native", "-o", "json"])
            .output();
        serde_json::from_slice::<Value>(&output.unwrap().stdout).ok()
    };
    let rows = (0..60).find_map(ask);
    prometheus.kill().and_then(|()| prometheus.wait()).unwrap();
    rows.expect("recommend answers")[0]["cpu"].take()
}

pub fn recommend_table(
    machine: &mut Machine,
    cgsight: &Path,
    services: &[(Service, f64)],
) -> usize {
    println!(
        "| Service | Demand | `recommend`'s limits | At half | Its request | VPA's limits | KRR's request |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut faults = 0;
    for &(service, first_limit) in services {
        let free = machine.trial(service, None);
        let first = machine.trial(service, Some(first_limit));
        let first_advice = recommend(cgsight, &first);
        let steps = if first.cause["saturated"] == true {
            3
        } else {
            2
        };
        // VPA keeps the ratio of limit to request, which starts at 1.
        let [ours, vpa] = ["limit_cores", "vpa_request_cores"].map(|name| {
            let (mut trial, mut path, mut limit) = (first.clone(), Vec::new(), first_limit);
            while path.len() < steps && p99_ms(&trial) > CURED * p99_ms(&free) {
                limit = recommend(cgsight, &trial)[name].as_f64().unwrap();
                trial = machine.trial(service, Some(limit));
                path.push(format!("{limit} (×{:.1})", p99_ms(&trial) / p99_ms(&free)));
            }
            (
                path.join(" → "),
                p99_ms(&trial) <= CURED * p99_ms(&free),
                limit,
            )
        });
        let halved = p99_ms(&machine.trial(service, Some(half_of(ours.2)))) / p99_ms(&free);
        let (demand, request) = (free.demand_cores, &first_advice["request_cores"]);
        let krr = &first_advice["krr_request_cores"];
        println!(
            "| {service} | {demand:.2} | {} | ×{halved:.1} | {request} | {} | {krr} |",
            ours.0, vpa.0
        );
        faults += usize::from(!ours.1 || halved <= CURED)
            + usize::from(request.as_f64() > Some(2.0 * demand));
    }
    faults
}
