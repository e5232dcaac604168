//! What holds of the input as a whole: a quota's total, a rollout from the pods that run, and SARIF.

use serde_json::{Value, json};

use super::{each, quota, report, run};

fn pod_spec(memory: &str) -> Value {
    json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "1m", "memory": memory}}}]})
}

fn deployment(name: &str, replicas: u64, memory: &str) -> String {
    let spec = json!({"replicas": replicas, "template": {"spec": pod_spec(memory)}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

fn running_pods(ready: &[&str], memory: &str) -> String {
    let pod = |(index, ready)| {
        let owner = json!({"kind": "ReplicaSet", "name": "web-abc", "controller": true});
        let metadata = json!({"name": format!("web-abc-{index}"), "labels": {"pod-template-hash": "abc"}, "ownerReferences": [owner]});
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        json!({"kind": "Pod", "metadata": metadata, "spec": pod_spec(memory), "status": status})
            .to_string()
    };
    Vec::from_iter(ready.iter().enumerate().map(pod)).join("\n---\n")
}

#[test]
fn a_rollout_stalls_if_too_few_are_available_for_an_old_pod_to_stop() {
    let rollout = |hard: &str, ready: &[&str], new| {
        let (quota, pods) = (
            quota(&format!("requests.memory: {hard}")),
            running_pods(ready, "32Mi"),
        );
        let report = report(&[&quota, &pods, &deployment("web", 6, new)]);
        let web = report["pods"].as_array().unwrap().last().unwrap();
        (
            web["surge"]["stalls"] == true,
            each(&report["warnings"], "/message").to_string(),
        )
    };
    let (stalls, said) = rollout("96Mi", &["True"; 3], "16Mi");
    assert!(
        stalls
            && said.contains("3 of 6 replicas available")
            && said.contains("maxUnavailable be 4"),
        "{said}"
    );
    assert!(
        rollout("112Mi", &["True"; 3], "16Mi").0,
        "one new pod is not enough"
    );
    assert!(!rollout("144Mi", &["True"; 3], "16Mi").0);
    assert!(
        !rollout("96Mi", &["False"; 3], "16Mi").0,
        "those that are not ready may stop"
    );
    assert!(!rollout("192Mi", &["True"; 6], "32Mi").0);
}

fn bundle(hard: &str) -> String {
    let workloads = ["a", "b", "c"].map(|name| deployment(name, 2, "100Mi"));
    format!(
        "{}\n---\n{}",
        quota(&format!("requests.memory: {hard}")),
        workloads.join("\n---\n")
    )
}

#[test]
fn one_total_makes_the_whole_bundle_fit() {
    let short = run(&["-", "-q"], bundle("300Mi"));
    let total =
        "For the whole input to fit, raise ResourceQuota default/q to requests.memory=600Mi.";
    assert_eq!(short.stdout.matches(total).count(), 1, "{}", short.stdout);
    let raised = run(&["-"], bundle("600Mi"));
    assert!(raised.status == 0 && !raised.stdout.contains("whole input"));
}

#[test]
fn sarif_points_at_the_lines_of_the_files() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("my app.yaml");
    std::fs::write(&path, bundle("500Mi")).unwrap();
    let results = |args: &[&str]| {
        let run = run(
            &[args, &["-osarif", "--no-warnings"]].concat(),
            bundle("500Mi"),
        );
        assert_eq!(run.status, 1);
        serde_json::from_str::<Value>(&run.stdout).unwrap()["runs"][0]["results"].take()
    };
    let place =
        |results: &Value, field| each(results, &format!("/locations/0/physicalLocation/{field}"));
    let of_file = results(&[path.to_str().unwrap()]);
    assert_eq!(each(&of_file, "/ruleId"), json!(["refused", "quota-total"]));
    assert_eq!(place(&of_file, "region/startLine"), json!([7, 1]));
    assert!(
        place(&of_file, "artifactLocation/uri")[0]
            .as_str()
            .unwrap()
            .ends_with("/my%20app.yaml")
    );
    let piped = results(&["-", "--annotate", "chart/values.yaml"]);
    assert_eq!(
        place(&piped, "artifactLocation/uri")[0],
        "chart/values.yaml"
    );
}
