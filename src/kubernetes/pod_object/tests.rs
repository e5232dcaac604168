use serde_json::{Value, json};

use super::*;

fn pod(metadata: Value, spec: Value) -> Pod {
    let mut object = json!({"metadata": metadata, "spec": spec});
    object["metadata"]["uid"] = json!("u");
    object["metadata"]["name"] = json!("p-node1");
    serde_json::from_value::<ApiPod>(object)
        .unwrap()
        .to_model()
        .unwrap()
}

#[test]
fn the_workload_is_seen_through_its_replica_set_or_job() {
    let workload = |kind: &str, name: &str| {
        let owner =
            json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": "o", "controller": true});
        let pod = pod(
            json!({"ownerReferences": [owner], "labels": {"pod-template-hash": "5d9c"}}),
            json!({}),
        );
        format!("{} {}", pod.workload_type, pod.workload)
    };
    assert_eq!(workload("ReplicaSet", "my-web-5d9c"), "Deployment my-web");
    assert_eq!(workload("ReplicaSet", "bare-set"), "ReplicaSet bare-set");
    assert_eq!(workload("Job", "backup-29970720"), "CronJob backup");
    assert_eq!(workload("Job", "migrate-20261225"), "Job migrate-20261225");
    assert_eq!(workload("StatefulSet", "db"), "StatefulSet db");
}

#[test]
fn a_mirror_pod_joins_on_its_hash() {
    let pod = pod(
        json!({"annotations": {"kubernetes.io/config.hash": "5b1e"}}),
        json!({"nodeName": "node1"}),
    );
    assert_eq!(
        (&*pod.uid, &*pod.cgroup_uid, &*pod.workload),
        ("u", "5b1e", "p")
    );
}

#[test]
fn a_limit_inherited_from_the_pod_is_not_the_containers() {
    let applied =
        json!({"requests": {"cpu": "2", "memory": "1Gi"}, "limits": {"cpu": "2", "memory": "1Gi"}});
    let object = json!({
        "metadata": {"uid": "u", "name": "p"},
        "spec": {"resources": {"limits": {"cpu": "2"}},
                 "containers": [{"name": "a", "resources": {"limits": {"memory": "2Gi"}}}]},
        "status": {"containerStatuses": [{"name": "a", "resources": applied}]},
    });
    let pod = ApiPod::deserialize(object).unwrap().to_model().unwrap();
    let Container {
        requests, limits, ..
    } = pod.containers[0];
    assert_eq!(
        (requests.cpu_cores, limits.cpu_cores, limits.memory_bytes),
        (None, None, Some(1 << 30))
    );
}

#[test]
fn a_bad_quantity_costs_only_itself() {
    let requests = json!({"cpu": 0.25, "memory": "512MB"});
    let pod = pod(
        json!({}),
        json!({"containers": [{"name": "a", "resources": {"requests": requests}}]}),
    );
    assert_eq!(
        (pod.requests.cpu_cores, pod.requests.memory_bytes),
        (Some(0.25), None)
    );
}

#[test]
fn what_was_worked_out_is_kept_without_the_text_that_told() {
    let env =
        json!([{"name": "NODE_OPTIONS", "value": "--max-old-space-size=300 --token=hunter2"}]);
    let ended = json!({"exitCode": 134, "message": "hunter2: JavaScript heap out of memory"});
    let object = json!({
        "metadata": {"uid": "u", "name": "p"},
        "spec": {"containers": [{"name": "a", "args": ["hunter2"], "env": env}]},
        "status": {"containerStatuses": [{"name": "a", "lastState": {"terminated": ended}}]},
    });
    let pod = ApiPod::deserialize(object).unwrap().to_model().unwrap();
    let served = serde_json::to_value(&pod.containers[0]).unwrap();
    assert_eq!(served["runtime"]["heap"]["size"]["bytes"], 300 << 20);
    assert_eq!(served["last_exit"]["exhausted"], "heap");
    assert!(!serde_json::to_string(&pod).unwrap().contains("hunter2"));
}
