use serde_json::{Value, json};

use super::*;
use crate::admission::Policy;
use crate::admission::objects::{Place, PodSpec};
use crate::model::{Amounts, Variable};

fn cpu(request: &str, limit: &str) -> Value {
    let mut block =
        json!({"requests": {"cpu": request, "memory": "64Mi"}, "limits": {"memory": "64Mi"}});
    if !limit.is_empty() {
        block["limits"]["cpu"] = limit.into();
    }
    block
}

fn pod(own: Value) -> PodSpec {
    serde_json::from_value(json!({"containers": [{"name": "app", "resources": own}]})).unwrap()
}

/// The CPU request and limit that come out, which admission must accept, and the notes.
fn fitted(today: [&str; 2], wanted: [&str; 2], rules: &Rules) -> (String, String) {
    let [before, wanted] = [today, wanted].map(|[request, limit]| pod(cpu(request, limit)));
    let Fitted { spec, notes } = fit(&before, &wanted, rules);
    assert!(rules.policy.refusal(&spec, rules.replicas).is_none());
    let pair = (Resource::Cpu.slots(Place::Container(0)))
        .map(|slot| spec.get(&slot).map_or("-".into(), |it| it.to_string()));
    let notes = notes.iter().map(|note| note.in_words("that"));
    (pair.join("/"), notes.collect())
}

fn limit_range(mut item: Value) -> Policy {
    item["type"] = "Container".into();
    let range = json!({"metadata": {"name": "range"}, "spec": {"limits": [item]}});
    Policy {
        limit_ranges: vec![serde_json::from_value(range).unwrap()],
        ..Policy::default()
    }
}

#[test]
fn a_guaranteed_pod_keeps_its_class_and_its_whole_cores() {
    let policy = Policy::default();
    let fit = |today, wanted| fitted(today, wanted, &Rules::of(&policy, 1)).0;
    assert_eq!(fit(["100m", "100m"], ["200m", "1100m"]), "1100m/1100m");
    assert_eq!(fit(["50m", "100m"], ["200m", "1100m"]), "200m/1100m");
    assert_eq!(fit(["2", "2"], ["2", "2300m"]), "3/3");
    assert_eq!(fit(["4", "4"], ["1400m", ""]), "4/4");
    assert_eq!(fit(["4", "4"], ["1400m", "1400m"]), "2/2");
}

#[test]
fn a_limit_range_bends_the_change_and_is_named() {
    let fit = |item, today, wanted| fitted(today, wanted, &Rules::of(&limit_range(item), 1));
    let (small, raised) = (["50m", "100m"], ["50m", "1100m"]);
    let (capped, note) = fit(json!({"max": {"cpu": "500m"}}), small, raised);
    assert_eq!(capped, "50m/500m");
    assert!(
        note.starts_with("The LimitRange range would refuse that"),
        "{note}"
    );
    let (stuck, note) = fit(json!({"max": {"cpu": "100m"}}), small, raised);
    assert_eq!(stuck, "50m/100m");
    assert!(note.ends_with("must be changed first."), "{note}");

    let ratio = json!({"maxLimitRequestRatio": {"cpu": "4"}});
    assert_eq!(fit(ratio, small, ["200m", "1200m"]).0, "300m/1200m");
    let least = json!({"min": {"cpu": "100m"}});
    assert_eq!(fit(least, ["1", "2"], ["10m", "2"]).0, "100m/2");
}

#[test]
fn a_quota_must_have_room_for_every_replica() {
    let quota = json!({"metadata": {"name": "team"}, "spec": {"hard": {"limits.cpu": "2"}}});
    let policy = Policy {
        quotas: vec![serde_json::from_value(quota).unwrap()],
        ..Policy::default()
    };
    let fit = |replicas| {
        fitted(
            ["50m", "100m"],
            ["50m", "1100m"],
            &Rules::of(&policy, replicas),
        )
        .0
    };
    assert_eq!([fit(1), fit(4)], ["50m/1100m", "50m/500m"]);
}

#[test]
fn an_autoscaler_keeps_its_scaling_point() {
    let (policy, autoscaled) = (
        Policy::default(),
        [Autoscaled {
            autoscaler: "front".into(),
            resource: Resource::Cpu,
            container: None,
            percent: 70.0,
        }],
    );
    let rules = Rules {
        autoscaled: &autoscaled,
        ..Rules::of(&policy, 1)
    };
    let (held, note) = fitted(["50m", "100m"], ["90m", "600m"], &rules);
    assert_eq!(held, "50m/600m");
    assert!(
        note.contains("would scale at 63m a pod in place of 35m"),
        "{note}"
    );
    let (guaranteed, note) = fitted(["100m", "100m"], ["100m", "700m"], &rules);
    assert_eq!(guaranteed, "700m/700m");
    assert!(note.contains("Set its target to 10%"), "{note}");
}

#[test]
fn no_request_is_advised_that_fits_on_no_node() {
    let policy = Policy::default();
    let rules = Rules {
        largest_node: Amounts {
            cpu_cores: Some(4.0),
            memory_bytes: None,
        },
        ..Rules::of(&policy, 1)
    };
    let (burstable, note) = fitted(["2", "3"], ["5", "6"], &rules);
    assert_eq!(burstable, "2/6");
    assert!(note.starts_with("No node could take that"), "{note}");
    assert_eq!(fitted(["3", "3"], ["5", "5"], &rules).0, "3/3");
}

#[test]
fn a_patch_names_both_sides_and_the_variables() {
    let mut changes = Change::between(&pod(cpu("50m", "100m")), &pod(cpu("50m", "")));
    changes[0].set_env.push(Variable {
        name: "A".into(),
        value: "1".into(),
    });
    changes[0].unset_env.push("B".into());
    let container = json!({
        "name": "app",
        "resources": {"requests": {"cpu": "50m"}, "limits": {"cpu": null}},
        "env": [{"name": "A", "value": "1"}, {"name": "B", "$patch": "delete"}],
    });
    let patch = patch::controller("CronJob").unwrap().patch(&changes);
    assert_eq!(
        patch["spec"]["jobTemplate"]["spec"]["template"]["spec"],
        json!({"containers": [container]})
    );
}

#[test]
fn a_shell_reads_each_word_back_as_it_was() {
    for word in ["web-0", "", "a b", "it's", "$(id) `id` \"x\" \\ *", "#;"] {
        let script = patch::command("printf", ["%s", word]);
        let output = std::process::Command::new("sh")
            .args(["-c", &script])
            .output();
        assert_eq!(output.unwrap().stdout, word.as_bytes());
    }
}
