//! A real node's series.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::host::recommend::backfill::{MIB, Store, assert_between};
use crate::host::recommend::blocks::{DAY, END, Samples};
use crate::support::{Agent, Namespace, Scrape, minutes, wait_until};

const SCRAPE_SECONDS: i64 = 30;
const SCRAPES: usize = 7;

const WORKLOADS: &str = r#"
apiVersion: v1
kind: Pod
metadata: {name: one-thread}
spec:
  containers:
    - name: app
      image: lab.local/busybox:1
      command: [sh, -c, 'while :; do :; done']
      resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 500m, memory: 128Mi}}
---
apiVersion: v1
kind: Pod
metadata: {name: steady}
spec:
  containers:
    - name: app
      image: lab.local/busybox:1
      # dd holds its buffer for as long as nothing reads the pipe.
      command: [sh, -c, 'dd if=/dev/zero bs=80000000 count=1 | sleep 2147483647']
      resources: {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 256Mi}}
"#;

/// Each series' values with their times in seconds, by metric and labels.
#[derive(Default)]
struct Recording(BTreeMap<(String, String), Vec<(f64, f64)>>);

impl Recording {
    fn add(&mut self, scrape: &Scrape, namespace: &str, at: f64) {
        let ours = scrape.samples.iter().filter(|sample| {
            sample
                .labels
                .get("namespace")
                .is_some_and(|n| n == namespace)
        });
        for sample in ours.filter(|sample| {
            ["cpu", "memory", "oom", "pod_info"]
                .iter()
                .any(|part| sample.name.contains(part))
        }) {
            let labels: Vec<_> = sample
                .labels
                .iter()
                .map(|(name, value)| format!("{name}={value:?}"))
                .collect();
            self.0
                .entry((sample.name.clone(), labels.join(",")))
                .or_default()
                .push((at, sample.value));
        }
    }

    /// Repeats the few recorded minutes over a day: gauges as they were, counters at their rates.
    /// Series that came and went are left out, so `oom` shows only what outlives its container.
    fn tiled(&self) -> Samples {
        let mut samples = Samples::new();
        for ((metric, labels), points) in
            self.0.iter().filter(|(_, points)| points.len() == SCRAPES)
        {
            let is_counter = ["_total", "_bucket", "_count", "_sum"]
                .iter()
                .any(|suffix| metric.ends_with(suffix));
            let mut total = 0.0;
            let tile = |(at, pair): (i64, &[(f64, f64)])| {
                total += (pair[1].1 - pair[0].1) / (pair[1].0 - pair[0].0) * SCRAPE_SECONDS as f64;
                (at, if is_counter { total } else { pair[1].1 })
            };
            let times = (END - DAY..=END).step_by(SCRAPE_SECONDS as usize);
            samples.add(
                metric,
                labels,
                times.zip(points.windows(2).cycle()).map(tile),
            );
        }
        samples
    }
}

#[test]
#[ignore = "needs the lab and Prometheus"]
fn recorded_workloads_get_what_their_limits_hid() {
    let agent = Agent::deploy();
    let namespace = Namespace::create("recommend");
    namespace.apply(WORKLOADS);
    namespace.start_workloads(&["spiky", "oom"]);
    for pod in ["one-thread", "steady", "spiky"] {
        namespace.running_pod(pod);
    }
    wait_until("the agent to name the pods", minutes(3), || {
        let is_ours = |sample: &&crate::support::Sample| {
            sample.labels.get("namespace") == Some(&namespace.name)
        };
        let scrape = agent.scrape();
        scrape
            .samples
            .iter()
            .filter(is_ours)
            .filter(|sample| sample.name == "cgsight_container_oom_incidents_total")
            .count()
            == 4
    });
    let (mut recording, began) = (Recording::default(), Instant::now());
    for scrape in 0..SCRAPES as u64 {
        std::thread::sleep(
            Duration::from_secs(scrape * SCRAPE_SECONDS as u64).saturating_sub(began.elapsed()),
        );
        recording.add(
            &agent.scrape(),
            &namespace.name,
            began.elapsed().as_secs_f64(),
        );
    }
    drop(namespace);
    let store = Store::new(recording.tiled());
    println!("{}", store.text(&["--explain", "--cpu-limit"]));
    let rows = store.rows(&["--runtime=native"]);
    let cpu = &rows.of("one-thread")["cpu"];
    assert_eq!(
        [&cpu["capped"], &cpu["vpa_request_cores"]],
        [&json!(true), &json!(0.587)]
    );
    assert_between(&cpu["request_cores"], 0.9..=1.2);
    // Whether these two count as idle, and so keep their limits, depends on the host's speed.
    assert_between(
        &rows.of("steady")["memory"]["request_bytes"],
        8e7..=128.0 * MIB,
    );
    assert_between(
        &rows.of("steady")["memory"]["vpa_request_bytes"],
        250.0 * MIB..=250.0 * MIB,
    );
    assert_between(
        &rows.of("spiky")["memory"]["request_bytes"],
        155.0 * MIB..=200.0 * MIB,
    );
    assert_between(
        &rows.of("oom")["memory"]["limit_bytes"],
        256.0 * MIB..=256.0 * MIB,
    );
}
