//! The list of what is in trouble, and the answers from a pod's status alone.

use serde_json::{Value, json};

use super::{LAB, json_of, run};

fn names(answer: &Value) -> Vec<&str> {
    let pods = answer["pods"].as_array().unwrap().iter();
    pods.map(|pod| pod["pod"].as_str().unwrap()).collect()
}

#[test]
fn the_list_has_the_trouble_worst_first_and_no_healthy_pod() {
    let answer = json_of(&format!("explain {LAB} -n default"));
    assert_eq!(names(&answer), ["oom", "throttled", "bursty"]);
    assert_eq!(answer["pods_checked"], 8);
    assert_eq!(
        names(&json_of(&format!("explain {LAB} -n default -v"))).len(),
        8
    );
    let (status, script, _) = run(&format!("explain {LAB} -n default -o patch"));
    let resizes = script
        .lines()
        .filter(|line| line.starts_with("kubectl patch pod"));
    assert_eq!((status, resizes.count()), (0, 3), "{script}");
}

#[test]
fn with_no_agent_the_status_answers_and_nothing_is_called_healthy() {
    let pod = |name: &str, status: Value| {
        json!({"kind": "Pod", "metadata": {"name": name, "namespace": "shop", "uid": name},
               "spec": {"nodeName": "a", "containers": [{"name": "app"}]}, "status": status})
    };
    let running = |last_state: Value| {
        let state = json!({"running": {"startedAt": "2026-03-01T04:05:10Z"}});
        json!({"phase": "Running", "containerStatuses": [{"name": "app", "state": state, "lastState": last_state}]})
    };
    let kill =
        json!({"exitCode": 137, "reason": "OOMKilled", "finishedAt": "2026-03-01T04:05:00Z"});
    let message =
        "The node was low on resource: memory. Threshold quantity: 100Mi, available: 90Mi.";
    let items = [
        pod("fine", running(json!({}))),
        pod("killed", running(json!({"terminated": kill}))),
        pod(
            "evicted",
            json!({"phase": "Failed", "reason": "Evicted", "message": message}),
        ),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{}\r\n", json!({"items": items}))).unwrap();
    let explain = format!("explain --objects {}", file.path().display());

    let answer = json_of(&explain);
    assert_eq!(names(&answer), ["evicted", "killed"]);
    let summary = answer["pods"][0]["summary"].as_str().unwrap();
    assert!(summary.contains("the node was short of memory"));
    assert_eq!(answer["pods"][1]["findings"][0]["set"], json!({}));
    let (_, text, _) = run(&format!("{explain} fine"));
    assert!(
        text.starts_with("Unknown: ") && text.contains("would add"),
        "{text}"
    );
}

#[test]
fn a_warning_that_holds_nothing_up_is_not_given_as_the_cause() {
    let pod = json!({"kind": "Pod", "spec": {"nodeName": "a", "containers": [{"name": "app"}]},
        "metadata": {"name": "web", "namespace": "shop", "uid": "web", "creationTimestamp": "2026-03-01T04:00:00Z"},
        "status": {"phase": "Pending"}});
    let warning = |reason: &str, minute: u8| {
        json!({"kind": "Event", "type": "Warning", "reason": reason, "message": reason,
            "metadata": {"name": reason, "namespace": "shop"}, "firstTimestamp": format!("2026-03-01T04:{minute}:00Z"),
            "involvedObject": {"kind": "Pod", "namespace": "shop", "name": "web", "uid": "web"}})
    };
    let items = [
        pod,
        warning("FailedMount", 10),
        warning("DNSConfigForming", 20),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"items": items}).to_string()).unwrap();
    let answer = json_of(&format!("explain --objects {}", file.path().display()));
    let summary = answer["pods"][0]["summary"].as_str().unwrap();
    assert!(summary.ends_with("not started: FailedMount"), "{summary}");
}
