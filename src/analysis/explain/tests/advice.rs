//! Fitting advice to a pod's class, its pod-level resources and its namespace's policy.

use serde_json::{Value, json};

use super::super::finding::SetOn;
use super::super::fitting::fit;
use super::super::patch::Proposal;
use super::*;
use crate::admission::Policy;
use crate::admission::objects::PodSpec;
use crate::analysis::advice::{Change, Rules, Settings};
use crate::model::{Condition, ConditionKind};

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
    (finding.container, finding.wanted) = (Some("app".into()), wanted);
    let mut after = before.clone();
    fit(&mut finding, &mut after, &Rules::of(policy, replicas));
    assert!(policy.refusal(&after, replicas).is_none());
    assert_eq!(after.qos_class(), before.qos_class());
    (finding, after)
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
fn the_words_give_the_numbers_that_were_fitted() {
    let most = json!({"type": "Container", "max": {"memory": "200Mi"}});
    let range = json!({"metadata": {"name": "range"}, "spec": {"limits": [most]}});
    let policy = Policy {
        limit_ranges: vec![serde_json::from_value(range).unwrap()],
        ..Policy::default()
    };
    let mut scene = Scene::new().oom(Cause::ContainerLimit, Some("app"), 5);
    let mut finding = scene.explain().findings.remove(0);
    let target = TargetPod::of(scene.pod().clone().into());
    let mut spec = super::super::fitting::in_force(&target).unwrap();
    fit(&mut finding, &mut spec, &Rules::of(&policy, 1));
    finding.word();
    assert_eq!(finding.set.memory_limit_bytes, Some(200 * MIB));
    assert!(finding.advice[0].contains("try 200Mi"), "{finding:?}");
    assert!(
        finding.advice[1].contains("would refuse memory request 256Mi"),
        "{finding:?}"
    );
}

/// Of a CPU limit that goes from 100m to 400m, and its request from 50m to `request`.
fn patch(change: impl FnOnce(&mut Scene), pod_level: Value, request: f64) -> Patch {
    let mut scene = Scene::new();
    (scene.pod().workload, scene.pod().workload_type) = ("web".into(), "Deployment".into());
    change(&mut scene);
    let snapshot = &scene.node.snapshot;
    let base = TargetPod::of(snapshot.pods[0].clone());
    let case = PodEvidence::of(&Tree::new(snapshot), base.clone(), Duration::ZERO);
    let before = spec(resources("50m", "100m"), pod_level);
    let (_, after) = fitted(
        &before,
        cpu(Some(request), Some(request + 0.35)),
        &Policy::default(),
        1,
    );
    let proposal = Proposal {
        base: &base,
        changes: Change::between(&before, &after),
        before: &before,
        after: &after,
        controller: None,
    };
    Patch::of(proposal, &case, Some(snapshot)).unwrap()
}

fn kubelet(scene: &mut Scene, version: &str) {
    let node = scene.node.snapshot.host.node_object.get_or_insert_default();
    node.kubelet_version = Some(version.into());
}

fn condition(scene: &mut Scene, kind: ConditionKind, reason: &str, message: &str) {
    scene.pod().conditions.push(Condition {
        kind,
        reason: Some(reason.into()),
        message: Some(message.into()),
        since: None,
    });
}

#[test]
fn a_resize_is_offered_only_where_the_kubelet_carries_it_out() {
    type Case = (fn(&mut Scene), &'static str);
    let cases: [Case; 9] = [
        (|it| kubelet(it, "v1.33.0-eks-1"), ""),
        (|it| kubelet(it, "v1.32.9"), "older than 1.33"),
        (|it| it.app().has_claims = true, "resource claims"),
        (|it| it.app().restarts_for_memory = true, ""),
        (|it| it.app().restarts_for_cpu = true, "disruption budget"),
        (
            |it| condition(it, ConditionKind::ResizeFailed, "Error", ""),
            "last resize failed",
        ),
        (
            |it| {
                condition(
                    it,
                    ConditionKind::ResizePending,
                    "Infeasible",
                    "not supported",
                )
            },
            "infeasible",
        ),
        (
            |it| {
                condition(
                    it,
                    ConditionKind::ResizePending,
                    "Infeasible",
                    "enough capacity: cpu",
                )
            },
            "",
        ),
        (
            |it| (it.pod().never_restarts, it.node.container("shop").is_live) = (true, false),
            "no longer running",
        ),
    ];
    for (change, why) in cases {
        let patch = patch(change, Value::Null, 0.05);
        assert_eq!(patch.resize.is_some(), why.is_empty(), "{why}: {patch:?}");
        assert!(
            patch.obstacle.unwrap_or_default().contains(why),
            "{patch:?}"
        );
        assert!(patch.template.is_some());
    }
    let too_large = patch(
        |it| it.node.snapshot.node.requested.cpu_cores = Some(1.95),
        Value::Null,
        3.0,
    );
    assert!(too_large.obstacle.unwrap().contains("too little free"));
    let pod_level = |version| patch(|it| kubelet(it, version), resources("100m", "1"), 0.05).resize;
    assert!(pod_level("v1.34.3").is_none() && pod_level("v1.36.0").is_some());
}

#[test]
fn a_stateful_sets_unready_pod_is_deleted_after_its_template_is_patched() {
    let replace = |is_ready: bool| {
        let change = |scene: &mut Scene| {
            scene.pod().workload_type = "StatefulSet".into();
            if !is_ready {
                condition(scene, ConditionKind::Unready, "", "");
            }
        };
        patch(change, Value::Null, 0.05)
            .replace
            .map(|words| words.join(" "))
    };
    assert_eq!(replace(true), None);
    assert_eq!(replace(false).unwrap(), "delete pod shop -n default");
}
