//! `node` against the real kubelet: its first victim, its `memory.available`, and its Memory QoS files.

use serde_json::{Value, json};

use super::explain::{json_of, wait_for_verdict};
use crate::support::{Agent, Kubelet, Namespace, lab, minutes, wait_for};

const MIB: u64 = 1 << 20;

#[track_caller]
fn wait_for_report(what: &str, part: &str, mut condition: impl FnMut(&Value) -> bool) -> Value {
    wait_for(what, minutes(6), || {
        let report = json_of(&["node"])?;
        if condition(&report[part]) {
            Ok(report)
        } else {
            Err(report[part].to_string())
        }
    })
}

fn of_namespace(list: &Value, namespace: &Namespace) -> Vec<Value> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter(|item| item["namespace"] == namespace.name)
        .cloned()
        .collect()
}

/// Memory that no pod holds, until dropped.
struct Ballast;

impl Ballast {
    fn of(mib: u64) -> Self {
        lab::ssh(&format!(
            "dd if=/dev/zero of=/dev/shm/ballast bs=1M count={mib}"
        ));
        Self
    }
}

impl Drop for Ballast {
    fn drop(&mut self) {
        lab::ssh("rm /dev/shm/ballast");
    }
}

fn holder(name: &str, priority: i32, request: &str, held_mib: u64) -> String {
    format!(
        "---
{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: {name}}}, value: {priority}}}
---
{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{priorityClassName: {name}, containers: [{{name: app,
  image: 'lab.local/busybox:1', resources: {{requests: {{{request}}}}},
  command: [sh, -c, 'dd if=/dev/zero bs={held_mib}M count=1 | sleep 2147483647']}}]}}}}"
    )
}

#[test]
#[ignore = "needs the lab"]
fn the_kubelet_evicts_the_pod_that_was_ranked_first() {
    let _agent = Agent::deploy();
    let namespace = Namespace::create("eviction");
    // Class, size and excess would all pick `best-effort`, and priority alone would pick `within-request`.
    namespace.apply(&holder("burstable", -10, "memory: 32Mi", 350));
    namespace.apply(&holder("best-effort", 1000, "", 400));
    namespace.apply(&holder("within-request", -20, "memory: 128Mi", 50));
    let report = wait_for_report("the pods to fill", "eviction_order", |order| {
        of_namespace(order, &namespace)
            .iter()
            .filter_map(|pod| pod["working_set_bytes"].as_u64())
            .sum::<u64>()
            >= 800 * MIB
    });
    let ranked: Vec<Value> = of_namespace(&report["eviction_order"], &namespace)
        .iter()
        .map(|pod| pod["pod"].clone())
        .collect();
    assert_eq!(ranked, ["burstable", "best-effort", "within-request"]);

    let available = wait_for("memory.available to agree within 1%", minutes(3), || {
        let kubelet = Kubelet::summary()["node"]["memory"]["availableBytes"]
            .as_u64()
            .unwrap();
        let ours = json_of(&["node"])?["memory_available_bytes"]
            .as_u64()
            .unwrap();
        let figures = format!("memory.available: cgsight {ours}, kubelet {kubelet}");
        eprintln!("{figures}");
        if ours.abs_diff(kubelet) < kubelet / 100 {
            Ok(ours)
        } else {
            Err(figures)
        }
    });

    let threshold = available - 200 * MIB;
    let _kubelet = Kubelet::reconfigure(&format!(
        r#"$a evictionHard: {{memory.available: "{threshold}"}}"#
    ));
    // A restarted kubelet would first evict the pods that it has no statistics for yet.
    wait_for("the kubelet's statistics", minutes(3), || {
        let pods = Kubelet::summary()["pods"].take();
        let own = pods
            .as_array()
            .into_iter()
            .flatten()
            .filter(|pod| pod["podRef"]["namespace"] == namespace.name);
        (own.filter(|pod| pod["memory"]["workingSetBytes"].is_u64())
            .count()
            == 3)
            .then_some(())
            .ok_or(pods.to_string())
    });
    let report = json_of(&["node"]).unwrap();
    assert_eq!(report["eviction_order"][0]["pod"], "burstable");
    let _ballast =
        Ballast::of((report["memory_available_bytes"].as_u64().unwrap() - threshold) / MIB + 80);
    let first_victim = wait_for("an eviction", minutes(3), || {
        let events = [
            "get",
            "events",
            "--field-selector",
            "reason=Evicted",
            "--sort-by",
            ".firstTimestamp",
        ];
        let events = lab::kubectl_json(&[&events[..], &["-n", &namespace.name]].concat());
        events["items"][0]["involvedObject"]["name"]
            .as_str()
            .map(String::from)
            .ok_or("none yet".to_owned())
    });
    assert_eq!(first_victim, "burstable");
    wait_for_verdict(&namespace, "burstable", "evicted");
}

/// Values written into the node's cgroups, which are put back on drop.
#[derive(Default)]
struct Tampering {
    undo: Vec<String>,
}

impl Tampering {
    fn write(&mut self, values: &[(&str, &str, u64)]) {
        let write = |(cgroup, file, value): &(&str, &str, u64)| {
            format!(
                "f=/sys/fs/cgroup{cgroup}/{file}; echo \"echo $(cat $f) >$f\"; echo {value} >$f\n"
            )
        };
        let path = |line: &str| line.split_once('>').map(|(_, path)| path.to_owned());
        for line in lab::ssh(&values.iter().map(write).collect::<String>()).lines() {
            // Only a file's first value, so that the script does not grow with each write.
            if self.undo.iter().all(|saved| path(saved) != path(line)) {
                self.undo.push(line.to_owned());
            }
        }
    }
}

impl Drop for Tampering {
    fn drop(&mut self) {
        self.undo.reverse();
        lab::ssh(&(self.undo.join("\n") + "\ntrue"));
    }
}

fn findings(audit: &Value) -> Value {
    let brief = |finding: &Value| json!([finding["kind"], finding["cgroup"], finding["file"]]);
    audit["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(brief)
        .collect()
}

/// `renew` runs after each look, for values that the kubelet would write over.
fn expect_audit(what: &str, policy: &str, expected: Value, mut renew: impl FnMut()) -> Value {
    wait_for_report(what, "memory_qos", |audit| {
        renew();
        audit["policy"] == policy && findings(audit) == expected
    })
}

fn parent(cgroup: &str) -> &str {
    cgroup.rsplit_once('/').unwrap().0
}

#[test]
#[ignore = "needs the lab, with the MemoryQoS gate on"]
fn the_audit_is_clean_until_values_are_tampered_with() {
    let _agent = Agent::deploy();
    let namespace = Namespace::create("qos");
    namespace.start_workloads(&["page-cache", "guaranteed", "best-effort", "web"]);
    let own = |audit: &Value| of_namespace(&audit["containers"], &namespace);
    let report = wait_for_report("a clean audit", "memory_qos", |audit| {
        own(audit).len() == 5 && findings(audit) == json!([])
    });
    let audit = &report["memory_qos"];
    assert_eq!(
        (&audit["policy"], &audit["throttling_factor"]),
        (&json!("min-for-all"), &json!(0.9))
    );
    let cgroup_of = |pod: &str| {
        own(audit).iter().find(|c| c["pod"] == pod).unwrap()["cgroup"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (cache, guaranteed) = (cgroup_of("page-cache"), cgroup_of("guaranteed"));

    // A dry run with the node's own settings must give what the kubelet really wrote.
    let proposals =
        json_of(&["node", "--throttling-factor", "0.9"]).unwrap()["dry_run"]["containers"].take();
    for files in own(audit) {
        let is_same = |proposal: &&Value| {
            ["namespace", "pod", "container"]
                .iter()
                .all(|key| proposal[key] == files[key])
        };
        let proposal = proposals.as_array().unwrap().iter().find(is_same).unwrap();
        assert!(
            ["min_bytes", "low_bytes", "high_bytes"]
                .iter()
                .all(|key| proposal[key] == files[key]),
            "{proposal} {files}"
        );
    }

    let mut tampering = Tampering::default();
    tampering.write(&[
        (&cache, "memory.high", 200 * MIB),
        (&guaranteed, "memory.min", MIB),
    ]);
    expect_audit(
        "both values",
        "min-for-all",
        json!([
            ["differs", guaranteed, "memory.min"],
            ["differs", cache, "memory.high"]
        ]),
        || (),
    );
    drop(tampering);

    namespace.kubectl(&[
        "exec",
        "guaranteed",
        "--",
        "dd",
        "if=/dev/zero",
        "of=/tmp/file",
        "bs=1M",
        "count=24",
    ]);
    expect_audit(
        "the pinned cache",
        "min-for-all",
        json!([["pinned-cache", guaranteed, "memory.min"]]),
        || (),
    );
    namespace.kubectl(&["exec", "guaranteed", "--", "rm", "/tmp/file"]);

    // TieredReservation, by hand: what Burstable cgroups have in memory.min moves to memory.low.
    let (tier, kubepods) = (parent(parent(&cache)), parent(parent(&guaranteed)));
    let listing = lab::ssh(&format!(
        "cd /sys/fs/cgroup; grep -r --include memory.min '^[1-9]' .{tier}"
    ));
    let protected = listing
        .lines()
        .map(|line| line[1..].split_once("/memory.min:").unwrap());
    let mut values: Vec<_> = protected
        .flat_map(|(at, bytes)| {
            [
                (at, "memory.low", bytes.parse().unwrap()),
                (at, "memory.min", 0),
            ]
        })
        .collect();
    let burstable = values.iter().find(|value| value.0 == tier).unwrap().2;
    values.push((kubepods, "memory.low", burstable));
    let mut tampering = Tampering::default();
    // Every minute the kubelet writes the tiers' files again.
    expect_audit("a clean TieredReservation", "tiered", json!([]), || {
        tampering.write(&values)
    });

    values.last_mut().unwrap().2 = 0;
    let voided = json!([["voided", kubepods, "memory.low"]]);
    let report = expect_audit("the zero ancestor", "tiered", voided, || {
        tampering.write(&values)
    });
    assert!(
        own(&report["memory_qos"])
            .iter()
            .all(|files| files["effective_low_bytes"] == 0)
    );
    drop(tampering);

    // A real rollback: the older pods keep their values, and a new one gets none.
    let _kubelet = Kubelet::reconfigure("/MemoryQoS/d");
    namespace.start_workloads(&["spiky"]);
    wait_for_report("the stale values", "memory_qos", |audit| {
        let found = of_namespace(&audit["findings"], &namespace);
        audit["policy"] == "none"
            && found
                .iter()
                .all(|finding| finding["kind"] == "stale" && finding["pod"] != "spiky")
            && found
                .iter()
                .any(|finding| finding["cgroup"] == cache && finding["file"] == "memory.high")
    });
}
