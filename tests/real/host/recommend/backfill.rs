//! Made-up containers as each source would show them, in a real Prometheus.

use std::ops::RangeInclusive;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use super::blocks::{DAY, END, END_TEXT, Samples};
use crate::support::{Daemon, cgsight, free_port, minutes, tool, wait_until};

pub const MIB: f64 = 1_048_576.0;

#[derive(Clone)]
pub struct Container {
    pub namespace: String,
    pub pod: String,
    pub name: &'static str,
    pub life: RangeInclusive<i64>,
    pub scrape_interval: i64,
    /// Cores and bytes, over the scrape interval that ends at a time.
    pub cpu: fn(i64) -> f64,
    pub memory: fn(i64) -> f64,
    pub cpu_request: f64,
    pub cpu_limit: Option<f64>,
    /// Both request and limit.
    pub memory_size: f64,
    /// More labels, each after a comma.
    pub target: &'static str,
}

impl Container {
    /// A week of using 100m and 80 MB out of 1 core and 1 GiB.
    pub fn new(namespace: &str, pod: &str) -> Self {
        Self {
            namespace: namespace.into(),
            pod: pod.into(),
            name: "app",
            life: END - 7 * DAY..=END,
            scrape_interval: 300,
            cpu: |_| 0.1,
            memory: |_| 8e7,
            cpu_request: 1.0,
            cpu_limit: None,
            memory_size: 1024.0 * MIB,
            target: "",
        }
    }

    pub fn pod_labels(&self) -> String {
        format!(
            "namespace={:?},pod={:?}{}",
            self.namespace, self.pod, self.target
        )
    }

    pub fn labels(&self) -> String {
        format!("{},container={:?}", self.pod_labels(), self.name)
    }

    pub fn gauge(&self, value: impl Fn(i64) -> f64) -> Vec<(i64, f64)> {
        self.life
            .clone()
            .step_by(self.scrape_interval as usize)
            .map(|at| (at, value(at)))
            .collect()
    }

    pub fn counter(&self, rate: impl Fn(i64) -> f64) -> Vec<(i64, f64)> {
        let add = |total: &mut f64, (at, rate): (i64, f64)| {
            *total += rate * self.scrape_interval as f64;
            Some((at, *total))
        };
        self.gauge(rate).into_iter().scan(0.0, add).collect()
    }

    pub fn write_agent(&self, samples: &mut Samples, kind: &str, workload: &str) {
        let mut add = |suffix, points| {
            samples.add(
                &format!("cgsight_container_{suffix}"),
                &self.labels(),
                points,
            )
        };
        add("cpu_usage_seconds_total", self.counter(self.cpu));
        add("memory_working_set_bytes", self.gauge(self.memory));
        add("memory_working_set_peak_bytes", self.gauge(self.memory));
        add("cpu_request_cores", self.gauge(|_| self.cpu_request));
        add("memory_request_bytes", self.gauge(|_| self.memory_size));
        add(
            "memory_max_bytes",
            self.gauge(|_| (self.memory_size / 4096.0).floor() * 4096.0),
        );
        add(
            "start_time_seconds",
            self.gauge(|_| *self.life.start() as f64),
        );
        add(
            "cpu_limit_cores",
            self.cpu_limit
                .map(|limit| self.gauge(|_| limit))
                .unwrap_or_default(),
        );
        if self.name == "app" {
            let labels = format!(
                "{},workload={workload:?},workload_type={kind:?}",
                self.pod_labels()
            );
            samples.add("cgsight_pod_info", &labels, self.gauge(|_| 1.0));
        }
    }

    /// With the rows of the pod and its sandbox, which share the metrics' names.
    pub fn write_cadvisor(&self, samples: &mut Samples) {
        let rows = [
            format!(r#"{},image="app:1""#, self.labels()),
            format!(r#"{},image="pause""#, self.pod_labels()),
        ];
        for labels in rows.into_iter().chain([self.pod_labels()]) {
            samples.add(
                "container_cpu_usage_seconds_total",
                &labels,
                self.counter(self.cpu),
            );
            samples.add(
                "container_memory_working_set_bytes",
                &labels,
                self.gauge(self.memory),
            );
        }
    }

    pub fn write_cadvisor_spec(&self, samples: &mut Samples) {
        let shares = Some((self.cpu_request * 1024.0).floor());
        let quota = self.cpu_limit.map(|limit| limit * 1e5);
        let spec = [
            ("cpu_shares", shares),
            ("cpu_quota", quota),
            ("memory_limit_bytes", Some(self.memory_size)),
        ];
        for (suffix, value) in spec
            .into_iter()
            .filter_map(|(suffix, value)| Some((suffix, value?)))
        {
            samples.add(
                &format!("container_spec_{suffix}"),
                &self.labels(),
                self.gauge(|_| value),
            );
        }
    }

    /// kube-state-metrics shows `metric` for it with the reason OOMKilled, from `time` on.
    pub fn write_oom_reason(&self, samples: &mut Samples, metric: &str, time: i64) {
        let since = self
            .gauge(|_| 1.0)
            .into_iter()
            .filter(|&(at, _)| at >= time);
        let metric = format!("kube_pod_{metric}_reason");
        samples.add(&metric, &(self.labels() + r#",reason="OOMKilled""#), since);
    }

    pub fn write_state_metrics(&self, samples: &mut Samples, owner_kind: &str, owner: &str) {
        let labels = format!(
            "{},owner_kind={owner_kind:?},owner_name={owner:?}",
            self.pod_labels()
        );
        samples.add("kube_pod_owner", &labels, self.gauge(|_| 1.0));
        for (side, resource, value) in [
            ("requests", "cpu", Some(self.cpu_request)),
            ("limits", "cpu", self.cpu_limit),
            ("requests", "memory", Some(self.memory_size)),
            ("limits", "memory", Some(self.memory_size)),
        ] {
            let labels = format!("{},resource={resource:?}", self.labels());
            let points = value.map(|value| self.gauge(|_| value)).unwrap_or_default();
            samples.add(
                &format!("kube_pod_container_resource_{side}"),
                &labels,
                points,
            );
        }
    }
}

/// A Prometheus that holds these samples and scrapes nothing.
pub struct Store {
    pub url: String,
    _daemon: Daemon,
    _directory: TempDir,
}

impl Store {
    pub fn new(samples: Samples) -> Self {
        Self::with_flags(samples, &[])
    }

    pub fn with_flags(samples: Samples, flags: &[&str]) -> Self {
        Self::of_prometheus(tool("prometheus"), samples, flags)
    }

    /// Any server that is ready at `address`, and keeps its data in `directory`.
    pub fn at(address: &str, daemon: Daemon, directory: TempDir) -> Self {
        Self {
            url: format!("http://{address}"),
            _daemon: daemon,
            _directory: directory,
        }
    }

    pub fn of_prometheus(mut prometheus: Command, samples: Samples, flags: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        samples.write_blocks(directory.path());
        let address = format!("127.0.0.1:{}", free_port());
        let daemon = Daemon::spawn(
            prometheus
                .args([
                    "--config.file=/dev/null",
                    "--storage.tsdb.retention.time=100y",
                ])
                .args(["--web.listen-address", &address])
                .args(flags)
                .arg("--storage.tsdb.path")
                .arg(directory.path()),
        );
        wait_until("Prometheus", minutes(2), || {
            daemon.log().contains("ready to receive web requests")
        });
        Self::at(&address, daemon, directory)
    }

    pub fn run(&self, args: &[&str]) -> Output {
        let output = cgsight()
            .args(["recommend", "--prometheus", &self.url, "--end", END_TEXT])
            .args(args)
            .output();
        output.unwrap()
    }

    /// Standard output of a run that succeeds.
    #[track_caller]
    pub fn text(&self, args: &[&str]) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.run(args);
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(status.success(), "{status}\n{stdout}{stderr}");
        stdout
    }

    #[track_caller]
    pub fn rows(&self, args: &[&str]) -> Rows {
        Rows(serde_json::from_str(&self.text(&[args, &["-o", "json"]].concat())).unwrap())
    }
}

pub struct Rows(pub Vec<Value>);

impl Rows {
    /// The row of a workload's `app` container.
    #[track_caller]
    pub fn of(&self, workload: &str) -> &Value {
        let found: Vec<_> = self
            .0
            .iter()
            .filter(|row| row["workload"] == workload && row["container"] == "app")
            .collect();
        assert_eq!(found.len(), 1, "rows of {workload} in {:#?}", self.0);
        found[0]
    }
}

#[track_caller]
pub fn assert_between(value: &Value, range: RangeInclusive<f64>) {
    assert!(
        value.as_f64().is_some_and(|value| range.contains(&value)),
        "{value} is not in {range:?}"
    );
}
