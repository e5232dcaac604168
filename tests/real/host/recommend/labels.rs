//! Series whose labels are missing, overwritten or more than expected.

use serde_json::json;

use super::backfill::{Container, Store};
use super::blocks::{DAY, END, Samples};

fn container(namespace: &str, pod: &str, target: &'static str) -> Container {
    Container {
        life: END - DAY..=END,
        target,
        ..Container::new(namespace, pod)
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn series_go_to_their_own_pod_or_the_row_is_refused() {
    let mut samples = Samples::new();
    for (namespace, pod, cpu_request) in [("shop", "db", 8.0), ("costs", "exporter", 0.25)] {
        let container = Container {
            cpu_request,
            ..container(namespace, pod, "")
        };
        container.write_cadvisor(&mut samples);
        container.write_state_metrics(&mut samples, "DaemonSet", pod);
    }
    let copy = r#",exported_namespace="shop",exported_pod="db",exported_container="app""#;
    Container {
        cpu_request: 8.0,
        ..container("costs", "exporter", copy)
    }
    .write_state_metrics(&mut samples, "DaemonSet", "db");
    let moved = r#",exported_namespace="shop",exported_pod="web",exported_container="app""#;
    container("cgsight", "agent-x2k4q", moved).write_agent(&mut samples, "Deployment", "web");
    container("", "lost", "").write_cadvisor(&mut samples);
    container("far", "twin", r#",origin="a""#).write_cadvisor(&mut samples);
    Container {
        cpu: |_| 3.0,
        ..container("far", "twin", r#",origin="b""#)
    }
    .write_cadvisor(&mut samples);
    container("far", "api-0", r#",k8s_cluster="a""#).write_cadvisor(&mut samples);
    container("far", "api-1", r#",k8s_cluster="b""#).write_cadvisor(&mut samples);
    for cpu in [r#",cpu="cpu00""#, r#",cpu="cpu01""#] {
        container("far", "by-cpu", cpu).write_cadvisor(&mut samples);
    }
    let labels = r#"namespace="shop",pod="db",label_cost_center="storage""#;
    samples.add("kube_pod_labels", labels, [(END, 1.0)]);
    let store = Store::new(samples);

    let rows = store.rows(&["--window=1d"]);
    assert_eq!(rows.0.len(), 7);
    for (workload, namespace, today) in [
        ("db", "shop", 8.0),
        ("exporter", "costs", 0.25),
        ("web", "shop", 1.0),
    ] {
        let row = rows.of(workload);
        let found = json!([row["namespace"], row["cpu"]["current_request_cores"]]);
        assert_eq!(found, json!([namespace, today]));
    }
    assert_eq!(rows.of("by-cpu")["cpu"]["usage_p95_cores"], 0.2);
    for (workload, label) in [
        ("lost", "namespace"),
        ("twin", "origin"),
        ("api", "k8s_cluster"),
    ] {
        let row = rows.of(workload);
        assert!(
            row["status"] == "refused" && row["warnings"].to_string().contains(label),
            "{row}"
        );
    }
    let count = |args: &[&str]| store.rows(&[args, &["--window=1d"]].concat()).0.len();
    assert_eq!(count(&["-n", "shop"]), 2);
    assert_eq!(count(&["--exclude-namespace", "far"]), 4);
    assert_eq!(count(&["-l", "costCenter=storage"]), 1);
    assert_eq!(
        store.run(&["--window=1d", "-l", "team!=a"]).status.code(),
        Some(2)
    );
    let totals = store.text(&["--window=1d", "--fleet", "--group-by=costCenter", "-ocsv"]);
    assert!(totals.contains("\nstorage,1,8.0,0.1,7.89,"), "{totals}");
}

#[test]
#[ignore = "needs Prometheus"]
fn a_cluster_without_the_label_is_a_cluster_too() {
    let mut samples = Samples::new();
    container("shop", "web-0", "").write_cadvisor(&mut samples);
    container("shop", "web-1", r#",cluster="edge""#).write_cadvisor(&mut samples);
    let store = Store::new(samples);
    let pooled = store.run(&["--window=1d"]);
    assert_eq!(pooled.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&pooled.stderr).contains("--cluster"));
    assert_eq!(
        store.rows(&["--window=1d", "--cluster="]).of("web")["replicas"],
        1
    );
}
