//! Short events staged in some pods, and how many of them the agent shows.

use std::fs;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::contenders::Agent;
use crate::process::inside;
use crate::stage::{CONTAINERS, Stage, uid};
use crate::work::{BURST, SPIKE_BYTES};

/// Where there is a sidecar, half of them have the event in it.
const PODS_PER_KIND: usize = 10;

/// How many spikes, bursts and kills were seen, each as `seen/staged`. It uses pods from `first` on.
pub fn count(agent: &Agent, stage: &Stage, first: usize) -> Result<[String; 3]> {
    let start = |index: usize, command: &[&str]| -> Result<Vec<(usize, Child)>> {
        let pods = (first + index * PODS_PER_KIND..).take(PODS_PER_KIND);
        pods.map(|pod| {
            let dir = stage.container_dir(pod, pod % stage.containers);
            if command == ["oom"] {
                fs::write(dir.join("memory.max"), "8M")?;
            }
            let delay = (500 + 137 * (pod % PODS_PER_KIND)).to_string();
            let mut child = inside(&dir, std::env::current_exe()?);
            // A fixed threshold makes the allocator give a spike back at once.
            child.env("MALLOC_MMAP_THRESHOLD_", "131072");
            let child = child.args(command).arg(delay).stdout(Stdio::piped());
            Ok((pod, child.spawn()?))
        })
        .collect()
    };
    let staged = [
        start(0, &["events", "spike"])?,
        start(1, &["events", "burst"])?,
        start(2, &["oom"])?,
    ];
    let [spikes, bursts, kills] = staged.map(|children| {
        let times = |(pod, child): (usize, Child)| {
            let lines = String::from_utf8(child.wait_with_output()?.stdout)?;
            let times = lines.lines().map(str::parse::<i64>);
            Ok((pod, times.collect::<Result<Vec<_>, _>>()?))
        };
        children.into_iter().map(times).collect::<Result<Vec<_>>>()
    });
    sleep(Duration::from_millis(1200));

    // A burst that two ticks share shows half of its work in each.
    let burst_cores = 0.45 * BURST.as_secs_f64() / 0.1;
    let (kills, incidents) = (kills?, agent.json("/api/v1/incidents?kind=oom")?);
    let is_reported = |pod: usize| {
        let mut incidents = incidents.as_array().into_iter().flatten();
        incidents.any(|it| {
            it["uid"] == uid(pod) && it["container"] == CONTAINERS[pod % stage.containers]
        })
    };
    let reported = kills.iter().filter(|(pod, _)| is_reported(*pod)).count();
    Ok([
        seen(
            agent,
            stage,
            &spikes?,
            "working_set_peak_bytes",
            0.9 * SPIKE_BYTES as f64,
        )?,
        seen(agent, stage, &bursts?, "cpu_peak_cores", burst_cores)?,
        format!("{reported}/{}", kills.len()),
    ])
}

/// An event is seen if a point within half a second of its start shows its height. The same test
/// at a time with no event tells how often the pod's own work passes it.
fn seen(
    agent: &Agent,
    stage: &Stage,
    staged: &[(usize, Vec<i64>)],
    field: &str,
    height: f64,
) -> Result<String> {
    let (mut seen, mut by_chance, mut all) = (0, 0, 0);
    for (pod, times) in staged {
        let series = agent.json(&format!(
            "/api/v1/samples?window=15s&step=100ms&uid={}&container={}",
            uid(*pod),
            CONTAINERS[pod % stage.containers]
        ))?;
        let points = series[0]["points"].as_array().context("no points")?;
        let shows = |point: &Value, time: i64| {
            let after = point["unix_ms"].as_i64().unwrap_or(0) - time;
            (0..500).contains(&after) && point[field].as_f64() >= Some(height)
        };
        let is_seen = |time: i64| points.iter().any(|point| shows(point, time));
        seen += times.iter().filter(|&&time| is_seen(time)).count();
        by_chance += times.iter().filter(|&&time| is_seen(time - 700)).count();
        all += times.len();
    }
    Ok(format!("{seen}/{all} ({by_chance} by chance)"))
}
