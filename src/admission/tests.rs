use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::objects::{Place, Side, Slot};
use super::*;

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn limited(items: Value) -> Policy {
    let range = read(json!({"metadata": {"name": "limits"}, "spec": {"limits": items}}));
    Policy {
        limit_ranges: vec![range],
        ..Policy::default()
    }
}

fn pod(resources: &[Value]) -> PodSpec {
    let container =
        |(index, resources)| json!({"name": format!("c{index}"), "resources": resources});
    read(json!({"containers": resources.iter().enumerate().map(container).collect::<Vec<_>>()}))
}

fn repair(policy: &Policy, pod: &PodSpec) -> Option<Vec<String>> {
    let show = |Edit { slot, value }| {
        format!(
            "{}.{}.{}={}",
            slot.place.field(),
            slot.side.key(),
            slot.resource,
            value.unwrap()
        )
    };
    policy
        .repair(pod, 1)
        .map(|edits| edits.into_iter().map(show).collect())
}

#[test]
fn a_limit_beats_the_default_request() {
    let policy = limited(
        json!([{"type": "Container", "defaultRequest": {"cpu": "100m"}, "max": {"memory": "1Gi"}}]),
    );
    let Admission {
        pod,
        origins,
        refusal,
    } = policy.admit(&pod(&[json!({"limits": {"cpu": "200m"}})]));
    let request = |resource| Slot::new(Place::Container(0), Side::Requests, resource);
    assert!(refusal.is_none());
    assert_eq!(
        json!(pod.containers[0].resources.requests),
        json!({"cpu": "200m", "memory": "1Gi"})
    );
    assert_eq!(origins[&request("cpu")], Origin::Limit);
    assert_eq!(
        origins[&request("memory")],
        Origin::LimitRange("limits".into())
    );
}

#[test]
fn new_resources_are_judged_after_the_old_are_released() {
    let quota = json!({"metadata": {"name": "q"}, "spec": {"hard": {"cpu": 4}}, "status": {"used": {"cpu": 3}}});
    let mut policy = Policy {
        quotas: vec![read(quota)],
        ..Policy::default()
    };
    let sized = |cpu| pod(&[json!({"requests": {"cpu": cpu}})]);
    policy.release(&Demand::of_pod(&sized("1")), 2);
    assert!(policy.refusal(&sized("1500m"), 2).is_none());
    assert_eq!(
        policy.refusal(&sized("1600m"), 2).unwrap().causes(),
        "exceeded quota: q, requested: cpu=1600m, used: cpu=2600m, limited: cpu=4"
    );
}

#[test]
fn a_repair_follows_one_rule_into_the_next() {
    let policy = limited(json!([{"type": "Container", "max": {"cpu": 2}}]));
    let edits = repair(
        &policy,
        &pod(&[json!({"requests": {"cpu": 3}, "limits": {"cpu": 4}})]),
    );
    assert_eq!(
        edits.unwrap(),
        [
            "containers[0].resources.requests.cpu=2",
            "containers[0].resources.limits.cpu=2"
        ]
    );
}

#[test]
fn a_repair_of_the_total_cuts_the_largest_container() {
    let policy = limited(json!([{"type": "Pod", "max": {"memory": "1Gi"}}]));
    let pod = pod(&[
        json!({"limits": {"memory": "128Mi"}}),
        json!({"limits": {"memory": "2Gi"}}),
    ]);
    assert_eq!(
        repair(&policy, &pod).unwrap(),
        ["containers[1].resources.limits.memory=896Mi"]
    );
}

#[test]
fn no_repair_is_offered_where_the_rules_contradict() {
    let policy = limited(
        json!([{"type": "Container", "min": {"cpu": 1}}, {"type": "Pod", "max": {"cpu": 1}}]),
    );
    assert_eq!(repair(&policy, &pod(&[json!({}), json!({})])), None);
}

#[test]
fn injected_defaults_are_taken_back_out() {
    let stored =
        pod(&[json!({"requests": {"cpu": 1, "memory": 2}, "limits": {"cpu": 3, "memory": 4}})]);
    let annotation =
        "LimitRanger plugin set: cpu, memory request for container c0; cpu limit for container c0";
    let written = without_injected_defaults(&stored, annotation);
    assert_eq!(
        json!(written.containers[0].resources),
        json!({"limits": {"memory": "4"}})
    );
}
