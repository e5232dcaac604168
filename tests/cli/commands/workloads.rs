//! Replays incidents from the lab whose cause is in the workload, or is stated by Kubernetes.

use serde_json::{Value, json};

use super::moment::Moment;
use super::run;

fn lab(case: &str) -> Moment {
    Moment::of(&format!("workloads/{case}"), "-A")
}

fn status(case: &str) -> Moment {
    Moment::of(&format!("statuses/{case}"), "-A")
}

fn object<'a>(items: &'a mut [Value], kind: &str) -> &'a mut Value {
    items.iter_mut().find(|it| it["kind"] == kind).unwrap()
}

#[test]
fn a_status_that_lags_behind_the_pods_is_no_shortfall() {
    let moment = Moment::of("workloads/release-oom", "-n rel").edited(|items| {
        let owners = items.iter_mut().filter(|it| it["kind"] == "Deployment");
        owners.for_each(|it| it["status"] = serde_json::json!({}));
    });
    assert_eq!(moment.pod("deploy/shop")["verdict"], "oom-killed");
}

#[test]
fn each_case_has_its_cause_as_the_first_line() {
    #[rustfmt::skip]
    let cases = [
        (lab("quota-3-of-6"), "deploy/web", "Short of replicas: web has 3 of 6 pods. ResourceQuota team", "requests.memory=192Mi"),
        (lab("limitrange-0-of-2"), "deploy/api", "Short of replicas: api has 0 of 2 pods. LimitRange caps", "from 256Mi to 128Mi"),
        (status("over-quota"), "deploy/web", "Short of replicas: web has 2 of 6 pods. ResourceQuota team", "Raise the quota"),
        (status("stalled-rollout"), "deploy/web", "Short of replicas: web has 3 of 6 pods", "requests.memory=144Mi"),
        (lab("release-oom"), "deploy/shop", "OOM-killed: Only revision 3, 15 min old, is in trouble", "app's variable MB changed. - Revision 2 runs 1 pod with no trouble, holding up to 101 MiB"),
        (lab("hpa"), "deploy/front", "CPU-throttled", "The HPA front aims at 70% of the cpu request, so that request stays"),
        (lab("sts-template-patched"), "sts/db", "OOM-killed", "the rollout waits for this pod: `kubectl delete pod db-0 -n sts`"),
        (lab("leak-no-limit"), "deploy/leak --window 30s", "Leaking memory: app keeps growing by 1.48 MiB a second with no memory limit", "starts evicting in about 73 min"),
        (lab("pids-limit"), "web-5fff577949-bwgcl", "At its pids limit: The pod has reached its limit of 12", "podPidsLimit"),
        (lab("resize-infeasible"), "web-5fff577949-rt295", "Resize not in force: A resize to CPU request 64", "To take the resize back: `kubectl patch pod"),
        (lab("resize-error"), "sts/db", "OOM-killed", "failed, and the old values are in force"),
        (lab("cured-unproven"), "deploy/shop", "Not running", "Changed, not yet tested - app was OOM-killed 14 min ago"),
        (status("post-start-hook"), "metrics-db-0", "Killed: The postStart hook of app failed", "PostStartHook"),
        (status("probe-after-kill"), "deploy/portal", "Killed: app failed its liveness probe", "lost a process to the OOM killer"),
        (status("killed-worker-exit-0"), "cronjob/nightly-export", "OOM-killed", "The pod's status says so"),
    ];
    for (moment, target, cause, detail) in cases {
        let (first, all) = moment.text(target);
        assert!(
            first.starts_with(cause) && all.contains(detail),
            "{target}: {all}"
        );
    }
}

#[test]
fn missing_pods_are_first_in_the_list_and_fail_it() {
    for (case, row) in [
        ("quota-3-of-6", "deploy/web 3 of 6"),
        ("limitrange-0-of-2", "deploy/api 2 of 2"),
    ] {
        let moment = lab(case);
        let (status, list, _) = run(&moment.explain(""));
        let first = Vec::from_iter(list.lines().nth(3).unwrap().split_whitespace()).join(" ");
        assert!(status == 1 && first.contains(row), "{list}");
        let entry = moment.pod("");
        assert_eq!(
            (&entry["verdict"], &entry["pod"]),
            (&json!("short-of-replicas"), &Value::Null)
        );
    }
}

#[test]
fn a_refusal_that_is_over_is_no_trouble() {
    let scaled_down = lab("quota-3-of-6").edited(|items| {
        let deployment = object(items, "Deployment");
        (
            deployment["spec"]["replicas"],
            deployment["status"]["conditions"],
        ) = (json!(3), json!([]));
    });
    let (first, all) = scaled_down.text("deploy/web");
    assert_eq!(
        first,
        "Quota full: ResourceQuota team has no room for one more pod, so the next rollout will stall."
    );
    assert!(all.contains("requests.memory=128Mi"), "{all}");
    assert_eq!(run(&scaled_down.explain("deploy/web")).0, 0);
}

#[test]
fn a_quota_is_held_to_the_autoscalers_maximum() {
    let moment = lab("quota-3-of-6").edited(|items| {
        let deployment = object(items, "Deployment");
        (
            deployment["spec"]["replicas"],
            deployment["status"]["conditions"],
        ) = (json!(3), json!([]));
        let quota = object(items, "ResourceQuota");
        quota["spec"]["hard"]["requests.memory"] = json!("128Mi");
        quota["status"]["hard"]["requests.memory"] = json!("128Mi");
        items.push(json!({
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "web", "namespace": "quota"},
            "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 10},
        }));
    });
    let (first, all) = moment.text("deploy/web");
    assert!(
        first.contains("the 10 pods that the HPA web may ask for") && all.contains("=320Mi"),
        "{all}"
    );
}

#[test]
fn the_printed_commands_are_those_that_end_the_trouble() {
    let starts = |case, target, expected: &[&str]| {
        let commands = lab(case).commands(target);
        let is_right = commands.len() == expected.len()
            && commands
                .iter()
                .zip(expected)
                .all(|(it, start)| it.starts_with(start));
        assert!(is_right, "{case}: {commands:#?}");
    };
    let raise = r#"kubectl patch resourcequota team --type merge -p '{"spec":{"hard":{"requests.memory":"192Mi"}}}'"#;
    starts(
        "quota-3-of-6",
        "deploy/web",
        &[raise, "kubectl annotate deployment web"],
    );
    starts(
        "sts-template-patched",
        "sts/db",
        &["kubectl delete pod db-0 -n sts"],
    );
    starts(
        "resize-error",
        "sts/db",
        &["kubectl delete pod db-0 -n sts"],
    );
    starts(
        "job-oom",
        "cronjob/report",
        &["kubectl patch cronjob report"],
    );
    starts("job-oom", "job/etl", &[]);
    let hpa = lab("hpa").commands("deploy/front");
    assert!(
        hpa[0].contains(r#""limits":{"cpu":"500m"},"requests":{"cpu":"50m"}"#),
        "{hpa:?}"
    );
    assert_eq!(run(&lab("hpa").explain("deploy/front -o patch")).0, 0);
}

#[test]
fn a_resize_that_would_wait_gives_way_to_the_template() {
    let moment = lab("resize-deferred");
    let (_, all) = moment.text("deploy/leak");
    assert!(
        all.contains("is Deferred, and the old values are in force"),
        "{all}"
    );
    assert!(
        moment
            .commands("deploy/leak")
            .iter()
            .all(|it| !it.contains("--subresource"))
    );
}

#[test]
fn a_bad_release_is_told_from_pods_alone_too() {
    let release = lab("release-oom").pod("deploy/shop")["release"].take();
    assert_eq!(
        release["undo"],
        json!([
            "rollout",
            "undo",
            "deployment/shop",
            "-n",
            "rel",
            "--to-revision=2"
        ])
    );
    let (_, list, _) = run(&lab("release-oom").explain(""));
    assert!(
        list.contains("Only revision 3, 15 min old, is in trouble"),
        "{list}"
    );
    let pods_alone = lab("release-oom").edited(|items| items.retain(|it| it["kind"] == "Pod"));
    let (first, _) = pods_alone.text("deploy/shop");
    assert!(
        first.starts_with("OOM-killed: Only the newest revision"),
        "{first}"
    );
}

#[test]
fn an_owners_name_is_quoted_in_the_command_that_is_suggested() {
    let moment = status("post-start-hook").edited(|items| {
        object(items, "Pod")["metadata"]["ownerReferences"][0]["name"] = json!("a$(touch P1)");
    });
    let (_, list, _) = run(&moment.explain(""));
    assert!(
        list.contains("cgsight explain 'sts/a$(touch P1)' -n shop"),
        "{list}"
    );
}

#[test]
fn compare_finds_the_release_and_takes_no_slow_start_for_a_resize() {
    for (case, target, verdict) in [
        ("release-oom", "deploy/shop -n rel", "worse"),
        ("cured-unproven", "deploy/pay -n morning", "same"),
    ] {
        let line = format!("compare {target} {} -o json", lab(case).recording);
        let answer: Value = serde_json::from_str(&run(&line).1).unwrap();
        assert_eq!(
            (&answer["change"]["kind"], &answer["verdict"]),
            (&json!("release"), &json!(verdict)),
            "{answer}"
        );
    }
}
