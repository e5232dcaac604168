//! Fitting advice to a pod's class, its pod-level resources and its namespace's policy.

use serde_json::{Value, json};

use super::super::finding::{SetOn, Settings};
use super::super::fit::{Rules, fit};
use super::*;
use crate::admission::Policy;
use crate::admission::objects::PodSpec;

fn resources(request: &str, limit: &str) -> Value {
    json!({"requests": {"cpu": request, "memory": "64Mi"}, "limits": {"cpu": limit, "memory": "64Mi"}})
}

fn spec(own: Value, pod_level: Value) -> PodSpec {
    let spec = json!({"containers": [{"name": "app", "resources": own}], "resources": pod_level});
    serde_json::from_value(spec).unwrap()
}

fn cpu(request: Option<f64>, limit: Option<f64>) -> Settings {
    Settings {
        cpu_request_cores: request,
        cpu_limit_cores: limit,
        ..Settings::default()
    }
}

/// Also holds every result to admission, and to the class that the pod had.
fn fitted(
    before: &PodSpec,
    wanted: Settings,
    policy: &Policy,
    replicas: u64,
) -> (Finding, PodSpec) {
    let mut finding = Finding::problem(Verdict::Throttled, "");
    (finding.container, finding.set) = (Some("app".into()), wanted);
    let mut after = before.clone();
    fit(&mut finding, &mut after, &Rules { policy, replicas });
    assert!(policy.refusal(&after, replicas).is_none());
    assert_eq!(after.qos_class(), before.qos_class());
    (finding, after)
}

fn limit_range(item: Value) -> Policy {
    let range = json!({"metadata": {"name": "range"}, "spec": {"limits": [item]}});
    Policy {
        limit_ranges: vec![serde_json::from_value(range).unwrap()],
        ..Policy::default()
    }
}

#[test]
fn only_the_class_raises_an_advised_request() {
    let set = |request| {
        let before = spec(resources(request, "100m"), Value::Null);
        fitted(&before, cpu(Some(0.2), Some(1.1)), &Policy::default(), 1)
            .0
            .set
    };
    assert_eq!(set("100m"), cpu(Some(1.1), Some(1.1)));
    assert_eq!(set("50m"), cpu(Some(0.2), Some(1.1)));
}

#[test]
fn the_pods_own_resources_take_the_advice_or_make_room_for_it() {
    let fit = |own| {
        fitted(
            &spec(own, resources("200m", "500m")),
            cpu(Some(0.4), Some(1.0)),
            &Policy::default(),
            1,
        )
        .0
    };
    let inherited = fit(json!({}));
    assert_eq!(
        (inherited.set_on, inherited.set),
        (SetOn::Pod, cpu(Some(0.4), Some(1.0)))
    );
    let own = fit(resources("100m", "300m"));
    assert_eq!(
        (own.set_on, own.pod_set),
        (SetOn::Container, cpu(Some(0.4), Some(1.0)))
    );
}

#[test]
fn a_limit_range_caps_the_advice_and_is_named() {
    let before = spec(resources("50m", "100m"), Value::Null);
    let fit = |item, wanted| fitted(&before, wanted, &limit_range(item), 1).0;
    let most = |cpu: &str| json!({"type": "Container", "max": {"cpu": cpu}});
    let capped = fit(most("500m"), cpu(None, Some(1.1)));
    assert_eq!(capped.set, cpu(None, Some(0.5)));
    assert!(capped.advice[0].starts_with("The LimitRange range would refuse"));
    let stuck = fit(most("100m"), cpu(None, Some(1.1)));
    assert!(stuck.set.is_empty() && stuck.advice[0].ends_with("must be changed first."));

    let ratio = || json!({"type": "Container", "maxLimitRequestRatio": {"cpu": "4"}});
    assert_eq!(
        fit(ratio(), cpu(None, Some(1.2))).set,
        cpu(Some(0.3), Some(1.2))
    );
    assert_eq!(
        fit(ratio(), cpu(Some(0.2), Some(1.2))).set,
        cpu(Some(0.2), Some(0.8))
    );
}

#[test]
fn a_quota_must_have_room_for_every_replica() {
    let quota = json!({"metadata": {"name": "team"}, "spec": {"hard": {"limits.cpu": "2"}}});
    let policy = Policy {
        quotas: vec![serde_json::from_value(quota).unwrap()],
        ..Policy::default()
    };
    let before = spec(resources("50m", "100m"), Value::Null);
    let limit = |replicas| {
        fitted(&before, cpu(None, Some(1.1)), &policy, replicas)
            .0
            .set
            .cpu_limit_cores
    };
    assert_eq!([limit(1), limit(4)], [Some(1.1), Some(0.5)]);
}

#[test]
fn a_resize_is_offered_only_where_the_api_server_allows_one() {
    let mut pod = Node::new().add("web-1", 0, 0, 0).clone();
    (pod.workload, pod.workload_type) = ("web".into(), "CronJob".into());
    let patch = |pod_level, kubelet| {
        let before = spec(resources("50m", "100m"), pod_level);
        let (_, after) = fitted(&before, cpu(None, Some(0.4)), &Policy::default(), 1);
        Patch::between(&pod, &before, &after, Some(kubelet)).unwrap()
    };
    let plain = patch(Value::Null, "v1.33.0-eks-1");
    assert!(plain.resize.is_some() && plain.template.unwrap()[6].contains("jobTemplate"));
    assert!(patch(Value::Null, "v1.32.9").resize.is_none());
    assert!(patch(resources("100m", "1"), "v1.34.3").resize.is_none());
}
