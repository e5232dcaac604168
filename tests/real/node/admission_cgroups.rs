//! `cgsight check`'s cgroup values against the lab node's files, for pods that the lab's workloads do not cover.

use serde_json::Value;

use crate::support::{Namespace, cgsight, lab, run_with_input};

const PODS: &str = "
apiVersion: v1
kind: Pod
metadata: {name: odd-amounts}
spec:
  containers:
    - name: app
      image: lab.local/busybox:1
      resources: {requests: {cpu: 33m, memory: 50M}, limits: {cpu: 255m, memory: 100M}}
---
apiVersion: v1
kind: Pod
metadata: {name: pod-level}
spec:
  resources: {requests: {cpu: 200m, memory: 64Mi}, limits: {cpu: 500m, memory: 256Mi}}
  containers:
    - {name: bare, image: lab.local/busybox:1}
    - name: sized
      image: lab.local/busybox:1
      resources: {requests: {cpu: 50m, memory: 32Mi}, limits: {memory: 128Mi}}
";

const FILES: [&str; 6] = [
    "cpu.max",
    "cpu.weight",
    "memory.max",
    "memory.min",
    "memory.low",
    "memory.high",
];

#[test]
#[ignore = "needs the lab"]
fn predicted_cgroup_values_are_the_nodes() {
    let namespace = Namespace::create("predicted");
    namespace.apply(PODS);
    let nodes = lab::kubectl_json(&["get", "nodes"]);
    let memory = nodes["items"][0]["status"]["capacity"]["memory"]
        .as_str()
        .unwrap();
    let flags = [
        "check",
        "-",
        "-o",
        "json",
        "--memory-qos",
        "min-for-all",
        "--node-memory",
        memory,
    ];
    let report: Value = serde_json::from_str(&run_with_input(cgsight().args(flags), PODS)).unwrap();

    let (mut real, mut predicted) = (Vec::new(), Vec::new());
    let mut compare = |name: String, id: &str, files: &Value, weight: &str| {
        let script = format!(
            "cd \"$(find /sys/fs/cgroup -type d -name '*{id}.*')\" && cat {}",
            FILES.join(" ")
        );
        real.push(format!(
            "{name}: {}",
            lab::ssh(&script).trim().replace('\n', ", ")
        ));
        let keys = [
            "cpu_max_systemd",
            weight,
            "memory_max",
            "memory_min",
            "memory_low",
            "memory_high",
        ];
        predicted.push(format!(
            "{name}: {}",
            keys.map(|key| files[key].to_string().replace('"', ""))
                .join(", ")
        ));
    };
    for entry in report["pods"].as_array().unwrap() {
        let name = entry["name"].as_str().unwrap();
        let pod = namespace.running_pod(name);
        let uid = pod["metadata"]["uid"].as_str().unwrap().replace('-', "_");
        compare(
            name.into(),
            &uid,
            &entry["cgroups"]["pod"],
            "cpu_weight_linear",
        );
        for status in pod["status"]["containerStatuses"].as_array().unwrap() {
            let container = status["name"].as_str().unwrap();
            let id = status["containerID"]
                .as_str()
                .unwrap()
                .rsplit('/')
                .next()
                .unwrap();
            compare(
                format!("{name}/{container}"),
                id,
                &entry["cgroups"]["containers"][container],
                "cpu_weight_quadratic",
            );
        }
    }
    assert_eq!(
        (predicted.len(), predicted.join("\n")),
        (5, real.join("\n"))
    );
}
