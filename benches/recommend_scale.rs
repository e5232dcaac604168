//! Times `cgsight recommend` on 14 days of a made-up cluster, in a Prometheus with its default limits.

#[allow(dead_code)]
#[path = "../tests/real/host/recommend/blocks.rs"]
mod blocks;

use std::io::{self, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use blocks::{DAY, END, END_TEXT, HOUR, Samples};

const USAGE: &str = "\
usage: cargo bench --bench recommend_scale -- CONTAINERS [MAX_SAMPLES]

Needs prometheus and promtool. 5000 containers take some minutes and 1 GB of temporary files.
MAX_SAMPLES is Prometheus's --query.max-samples.";

const REPLICAS: u64 = 5;
const STEP: i64 = 300;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn main() -> anyhow::Result<()> {
    let mut out = io::stdout();
    let mut numbers = std::env::args().filter_map(|arg| arg.parse::<u64>().ok());
    let Some(containers) = numbers.next() else {
        return Ok(writeln!(out, "{USAGE}")?);
    };
    let (data, workloads) = (tempfile::tempdir()?, containers.div_ceil(REPLICAS));
    for day in 0..14 {
        let mut samples = Samples::new();
        (0..workloads * REPLICAS).for_each(|container| add_day(&mut samples, container, day));
        samples.write_blocks(data.path());
    }
    let max_samples = numbers.next().unwrap_or(50_000_000);
    let (prometheus, url) = serve(data.path(), max_samples)?;
    let (summary, rows, seconds, cost) = recommend(&url)?;
    ensure!(
        rows.len() as u64 == workloads,
        "{} rows for {workloads} workloads: {summary}",
        rows.len()
    );
    ensure!(
        rows.iter()
            .all(|row| row["status"] == "advised" && row["replicas"] == REPLICAS),
        "{summary}"
    );
    writeln!(
        out,
        "--query.max-samples={max_samples}: {}",
        summary
            .lines()
            .find(|line| line.contains("queries"))
            .unwrap_or_default()
    )?;
    let server_cost = cost_so_far(&prometheus.0).unwrap_or_default();
    writeln!(
        out,
        "  {seconds:.1} s; cgsight: {cost}; Prometheus: {server_cost}"
    )?;
    Ok(())
}

/// Workloads are replaced every seven days, and one in ten is throttled.
fn add_day(samples: &mut Samples, container: u64, day: i64) {
    let workload = container / REPLICAS;
    let rollout = (day + workload as i64) / 7;
    let pod = format!(
        r#"namespace="team{}",pod="service{workload}-{rollout}-{container}""#,
        workload / 20
    );
    let labels = format!(r#"{pod},container="app""#);
    let times =
        |step| (END - (14 - day) * DAY + step..=END - (13 - day) * DAY).step_by(step as usize);
    let noise = |at: i64| fastrand::Rng::with_seed(at as u64 * 7919 + container).f64();
    let elapsed = |at: i64| (at - (END - 14 * DAY)) as f64;
    let mut add = |suffix, step, value: &dyn Fn(i64) -> f64| {
        samples.add(
            &format!("cgsight_container_{suffix}"),
            &labels,
            times(step).map(|at| (at, value(at))),
        );
    };
    add("cpu_usage_seconds_total", STEP, &|at| {
        (elapsed(at) * 200.0 + noise(at) * 3e4).round() / 1000.0
    });
    add("memory_working_set_peak_bytes", STEP, &|at| {
        (4e8 + noise(at) * 1e8).round()
    });
    if workload.is_multiple_of(10) {
        add("cpu_held_seconds_total", STEP, &|at| elapsed(at) / 20.0);
        add("cpu_throttled_periods_total", STEP, &|at| elapsed(at) * 2.0);
        add("cpu_periods_total", STEP, &|at| elapsed(at) * 10.0);
    }
    // Of these only a daily figure is fetched, so more samples would only slow the backfill.
    let hourly = [
        ("memory_working_set_bytes", 4e8),
        ("cpu_request_cores", 1.0),
        ("cpu_limit_cores", 1.0),
    ];
    for (suffix, value) in hourly
        .into_iter()
        .chain([("memory_request_bytes", 1e9), ("memory_max_bytes", 1e9)])
    {
        add(suffix, HOUR, &|_| value);
    }
    let info = format!(r#"{pod},workload="service{workload}",workload_type="Deployment""#);
    samples.add("cgsight_pod_info", &info, times(HOUR).map(|at| (at, 1.0)));
}

fn serve(data: &Path, max_samples: u64) -> anyhow::Result<(Running, String)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let child = Command::new("prometheus")
        .args([
            "--config.file=/dev/null",
            "--storage.tsdb.retention.time=100y",
        ])
        // Compacting the backfill would compete with the queries for the CPU.
        .arg("--storage.tsdb.max-block-duration=2h")
        .args([
            format!("--web.listen-address={address}"),
            format!("--query.max-samples={max_samples}"),
        ])
        .arg("--storage.tsdb.path")
        .arg(data)
        .stderr(Stdio::null())
        .spawn();
    let (running, url) = (
        Running(child.context("cannot start prometheus")?),
        format!("http://{address}"),
    );
    let deadline = Instant::now() + Duration::from_secs(120);
    while ureq::get(format!("{url}/-/ready")).call().is_err() {
        ensure!(Instant::now() < deadline, "prometheus did not come up");
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok((running, url))
}

/// The summary, the rows, the seconds taken and what it cost.
fn recommend(url: &str) -> anyhow::Result<(String, Vec<serde_json::Value>, f64, String)> {
    let (rows, summary) = (
        tempfile::NamedTempFile::new()?,
        tempfile::NamedTempFile::new()?,
    );
    let began = Instant::now();
    let mut child = Command::new(env!("CARGO_BIN_EXE_cgsight"))
        .args([
            "recommend",
            "--prometheus",
            url,
            "--end",
            END_TEXT,
            "-o",
            "json",
        ])
        .stdout(rows.reopen()?)
        .stderr(summary.reopen()?)
        .spawn()?;
    let mut cost = String::new();
    let status = loop {
        cost = cost_so_far(&child).unwrap_or(cost);
        match child.try_wait()? {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    };
    let (seconds, summary) = (
        began.elapsed().as_secs_f64(),
        std::fs::read_to_string(summary.path())?,
    );
    ensure!(status.success(), "{status}: {summary}");
    Ok((
        summary,
        serde_json::from_slice(&std::fs::read(rows.path())?)?,
        seconds,
        cost,
    ))
}

fn cost_so_far(child: &Child) -> Option<String> {
    let process = procfs::process::Process::new(child.id() as i32).ok()?;
    let (stat, peak_kib) = (process.stat().ok()?, process.status().ok()?.vmhwm?);
    let cpu_seconds = (stat.utime + stat.stime) / procfs::ticks_per_second();
    Some(format!(
        "{cpu_seconds} s of CPU, {} MiB resident at most",
        peak_kib / 1024
    ))
}
