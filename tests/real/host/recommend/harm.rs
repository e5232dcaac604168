//! Histories in which following the peak alone does harm, under the default flags.

use serde_json::{Value, json};

use super::backfill::{Container, MIB, Rows, Store};
use super::blocks::{DAY, END, HOUR, Samples};
use crate::host::admission::api_server::ApiServer;
use crate::support::cgsight;

/// Two days of a Deployment's one pod, with this request and limit in MiB.
fn pod(name: &str, size: f64, memory: fn(i64) -> f64) -> Container {
    Container {
        life: END - 2 * DAY..=END,
        memory_size: size * MIB,
        memory,
        ..Container::new("shop", name)
    }
}

impl Container {
    fn by_agent(self, samples: &mut Samples) -> Self {
        self.write_agent(samples, "Deployment", &self.pod);
        self
    }

    fn by_cadvisor(self, samples: &mut Samples) -> Self {
        samples.add(
            "container_cpu_usage_seconds_total",
            &self.labels(),
            self.counter(self.cpu),
        );
        samples.add(
            "container_memory_working_set_bytes",
            &self.labels(),
            self.gauge(self.memory),
        );
        self.write_state_metrics(samples, "Deployment", &self.pod);
        self
    }

    fn sizes(&self, samples: &mut Samples, prefix: &str, sizes: &[(&str, f64)]) {
        for (name, size) in sizes {
            samples.add(
                &format!("{prefix}{name}"),
                &self.labels(),
                self.gauge(|_| size * MIB),
            );
        }
    }
}

/// The memory request and limit in MiB.
fn memory(row: &Value) -> [f64; 2] {
    ["request_bytes", "limit_bytes"].map(|it| row["memory"][it].as_f64().unwrap_or(0.0) / MIB)
}

fn warns(row: &Value, kind: &str) -> bool {
    row["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .any(|it| it["kind"] == kind)
}

#[test]
#[ignore = "needs Prometheus"]
fn what_the_working_set_hides_is_not_cut() {
    const AGENT: &str = "cgsight_container_memory_";
    let mut all = Samples::new();
    let samples = &mut all;
    pod("unknown", 1024.0, |_| 246.0 * MIB).by_agent(samples);

    let aborts = pod("aborts", 1024.0, |at| {
        (250 + at % (2 * HOUR) / 20) as f64 * MIB
    })
    .by_cadvisor(samples);
    let restarts = aborts.gauge(|at| (at / (2 * HOUR)) as f64);
    samples.add(
        "kube_pod_container_status_restarts_total",
        &aborts.labels(),
        restarts,
    );
    let code = aborts.gauge(|_| 134.0);
    samples.add(
        "kube_pod_container_status_last_terminated_exitcode",
        &aborts.labels(),
        code,
    );

    let stalled = pod("stalled", 8192.0, |_| 3200.0 * MIB).by_agent(samples);
    samples.add(
        &format!("{AGENT}pressure_seconds_total"),
        &stalled.labels(),
        stalled.counter(|_| 0.3),
    );

    let refaults = pod("refaults", 1024.0, |_| 60.0 * MIB).by_agent(samples);
    refaults.sizes(samples, AGENT, &[("inactive_file_bytes", 900.0)]);
    samples.add(
        &format!("{AGENT}file_refaults_total"),
        &refaults.labels(),
        refaults.counter(|_| 200.0),
    );

    let tmpfs = pod("tmpfs", 1536.0, |_| 120.0 * MIB).by_cadvisor(samples);
    samples.add(
        "container_memory_working_set_bytes",
        &tmpfs.pod_labels(),
        tmpfs.gauge(|_| 821.0 * MIB),
    );

    let old = pod("old", 4096.0, |_| 1000.0 * MIB)
        .by_agent(samples)
        .by_cadvisor(samples);
    old.sizes(
        samples,
        "container_memory_",
        &[("cache", 40.0), ("max_usage_bytes", 3040.0)],
    );

    let dentries = pod("dentries", 2048.0, |_| 2030.0 * MIB).by_agent(samples);
    let split = [
        ("anon_bytes", 150.0),
        ("active_file_bytes", 12.0),
        ("slab_reclaimable_bytes", 1860.0),
    ];
    dentries.sizes(samples, AGENT, &split);

    let huge = Container {
        memory_size: 6144.0 * MIB,
        ..pod("huge", 0.0, |_| 6000.0 * MIB)
    };
    huge.by_cadvisor(samples).write_oom_reason(
        samples,
        "container_status_last_terminated",
        END - DAY,
    );
    samples.add(
        "kube_node_status_allocatable",
        r#"node="a",resource="memory""#,
        [(END, 7100.0 * MIB)],
    );

    let store = Store::new(all);
    let rows = store.rows(&["--window=36h"]);
    assert_eq!(memory(rows.of("unknown")), [285.0, 1024.0]);
    assert_eq!(
        store
            .text(&["--window=36h"])
            .matches("cgsight/runtime")
            .count(),
        1
    );
    // These hold even for a program that ignores its limits.
    let rows = store.rows(&["--window=36h", "--runtime=native"]);
    for (name, expected, warning) in [
        ("aborts", [1024.0; 2], "crashes"),
        ("stalled", [8192.0; 2], "memory-stall"),
        ("refaults", [1024.0; 2], "page-cache"),
        ("tmpfs", [945.0; 2], "pod-memory"),
        ("dentries", [2048.0; 2], "page-cache"),
        ("huge", [6144.0, 9216.0], "no-node"),
    ] {
        let row = rows.of(name);
        assert!(memory(row) == expected && warns(row, warning), "{row:#}");
    }
    assert_eq!(memory(rows.of("old")), [3450.0; 2]);
}

#[test]
#[ignore = "needs Prometheus"]
fn a_kill_counts_however_little_of_it_was_scraped() {
    let mut samples = Samples::new();
    let brief = |name| Container {
        life: END - 700..=END - 100,
        scrape_interval: 150,
        ..pod(name, 64.0, |_| 6.0 * MIB)
    };
    let mut kill = |container: &Container, name: &str, count: f64| {
        let labels = format!("{},container={name:?}", container.pod_labels());
        let since = |value: f64| [END - 250, END - 100].map(|at| (at, value));
        samples.add(
            "cgsight_container_oom_incidents_total",
            &labels,
            since(count),
        );
        samples.add(
            "cgsight_pod_oom_time_seconds",
            &container.pod_labels(),
            since((END - 260) as f64),
        );
        samples.add(
            "cgsight_pod_oom_limit_bytes",
            &container.pod_labels(),
            since(64.0 * MIB),
        );
    };
    // Google's collector takes a counter's first sample off all the later ones.
    kill(&brief("zeroed"), "app", 0.0);
    kill(&brief("init"), "migrate", 1.0);
    brief("zeroed").by_agent(&mut samples);
    let init = brief("init");
    samples.add(
        "cgsight_pod_memory_max_bytes",
        &init.pod_labels(),
        init.gauge(|_| 512.0 * MIB),
    );
    samples.add(
        "cgsight_pod_memory_request_bytes",
        &init.pod_labels(),
        init.gauge(|_| 64.0 * MIB),
    );
    let store = Store::new(samples);
    // No step ends on this minute, and the kill is in the unfinished one.
    let flags = [
        "recommend",
        "--window=1d",
        "--end=2025-12-31T23:59:00Z",
        "-ojson",
        "--prometheus",
    ];
    let output = cgsight().args(flags).arg(&store.url).output().unwrap();
    for Rows(rows) in [
        Rows(serde_json::from_slice(&output.stdout).unwrap()),
        store.rows(&["--window=15m"]),
    ] {
        assert_eq!(rows.len(), 2, "{rows:#?}");
        for row in &rows {
            assert!(
                memory(row) == [192.0; 2] && !warns(row, "pod-level"),
                "{row:#}"
            );
        }
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn a_limit_without_a_quota_and_an_autoscaler_of_one_container_are_seen() {
    let mut samples = Samples::new();
    let pinned = pod("pinned", 1024.0, |_| 246.0 * MIB);
    pinned.write_agent(&mut samples, "StatefulSet", "pinned");
    Container {
        cpu_limit: Some(1.0),
        ..pinned
    }
    .write_state_metrics(&mut samples, "StatefulSet", "pinned");
    for name in ["app", "log"] {
        Container {
            name,
            ..pod("scaled", 1024.0, |_| 246.0 * MIB)
        }
        .by_agent(&mut samples);
    }
    let target = r#"namespace="shop",horizontalpodautoscaler="scaled",container="log",metric_name="cpu",metric_target_type="utilization""#;
    samples.add(
        "kube_horizontalpodautoscaler_spec_target_metric",
        target,
        [(END, 70.0)],
    );
    let Rows(rows) = Store::new(samples).rows(&["--window=1d", "--runtime=native"]);
    let row = |workload: &str, container: &str| {
        rows.iter()
            .find(|row| row["workload"] == workload && row["container"] == container)
            .unwrap()
    };
    assert_eq!(row("pinned", "app")["cpu"]["current_limit_cores"], 1.0);
    assert!(
        row("pinned", "app")["left_out"]
            .as_str()
            .unwrap()
            .contains("Guaranteed")
    );
    assert_eq!(
        ["app", "log"].map(|it| &row("scaled", it)["cpu"]["request_cores"]),
        [0.11, 1.0]
    );
}

#[test]
#[ignore = "needs Prometheus, etcd and kube-apiserver"]
fn a_heap_is_patched_with_its_limit_and_put_back() {
    let mut samples = Samples::new();
    let server = ApiServer::start();
    server.create_namespace("shop");
    let flags = |heap| format!("-Dname='a b' -Xmx{heap} -ea");
    let from_request = json!({"resourceFieldRef": {"resource": "requests.cpu"}});
    for (name, variable) in [
        (
            "reports",
            json!({"name": "JAVA_TOOL_OPTIONS", "value": flags("3g")}),
        ),
        (
            "silent",
            json!({"name": "JAVA_TOOL_OPTIONS", "value": flags("3g")}),
        ),
        (
            "go",
            json!({"name": "GOMAXPROCS", "valueFrom": from_request}),
        ),
    ] {
        let memory: fn(i64) -> f64 = if name == "reports" {
            |_| 3272.0 * MIB
        } else {
            |_| 900.0 * MIB
        };
        pod(name, 4096.0, memory).by_agent(&mut samples);
        let resources =
            json!({"requests": {"cpu": "1", "memory": "4Gi"}, "limits": {"memory": "4Gi"}});
        let container =
            json!({"name": "app", "image": "a", "env": [variable], "resources": resources});
        let template =
            json!({"metadata": {"labels": {"a": name}}, "spec": {"containers": [container]}});
        let spec = json!({"selector": {"matchLabels": {"a": name}}, "template": template});
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec});
        server.create("shop", &object, false).unwrap();
    }
    // As Micrometer has G1's pools, from a scrape job that names no container.
    let reports = pod("reports", 0.0, |_| 0.0);
    let mut export = |metric, pool: &str, value: &dyn Fn(i64) -> f64| {
        samples.add(metric, &(reports.pod_labels() + pool), reports.gauge(value));
    };
    let [eden, old] =
        ["G1 Eden Space", "G1 Old Gen"].map(|id| format!(r#",area="heap",id="{id}""#));
    export("jvm_memory_used_bytes", &eden, &|at| {
        (at % HOUR) as f64 / 3300.0 * 2872.0 * MIB
    });
    export("jvm_memory_used_bytes", &old, &|_| 200.0 * MIB);
    export("jvm_memory_max_bytes", &eden, &|_| -1.0);
    export("jvm_memory_max_bytes", &old, &|_| 3072.0 * MIB);
    export("jvm_gc_live_data_size_bytes", "", &|_| 200.0 * MIB);
    let (store, kubeconfig) = (Store::new(samples), &server.kubeconfig());
    let live = ["--window=1d", "--kubeconfig", kubeconfig];
    let rows = store.rows(&live);
    assert_eq!(
        rows.of("reports")["runtime"],
        json!({"name": "jvm", "known_from": "series"})
    );
    assert_eq!(memory(rows.of("silent")), [1050.0, 4096.0]);
    assert_eq!(rows.of("go")["cpu"]["request_cores"], 1.0);

    let stored = || {
        let args = [
            "get",
            "-nshop",
            "deployments",
            "-ojsonpath={.items[*].spec.template.spec.containers[0]}",
        ];
        let mut kubectl = crate::support::tool("kubectl");
        crate::support::run(kubectl.env("KUBECONFIG", kubeconfig).args(args))
    };
    let (script, before) = (store.text(&[&live[..], &["-opatch"]].concat()), stored());
    assert!(
        super::patches::sh(&script, kubeconfig, &[])
            .status
            .success()
    );
    let after = stored();
    for part in [
        &flags("600m")[..],
        r#""limits":{"memory":"1800Mi"}"#,
        r#""memory":"830Mi""#,
        "GOMEMLIMIT",
    ] {
        assert!(after.contains(part), "{part} is not in {after}");
    }
    assert!(
        super::patches::sh(&script, kubeconfig, &["--undo"])
            .status
            .success()
    );
    assert_eq!(stored(), before);
}
