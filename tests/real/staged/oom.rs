//! Staged OOM kills of every kind. `CGSIGHT_OOM_KILLS=50` stages more than CI's 12 for each driver.

use serde_json::Value;

use super::Stage;
use crate::support::{minutes, wait_for};

const EAT: &str = "dd if=/dev/zero of=/dev/null bs=200M count=1";
const AS_GROUP: &str = "echo 1 >$CGROUP/memory.oom.group; echo 1000 >/proc/self/oom_score_adj";

struct Kind {
    pod_limit: &'static str,
    limit: &'static str,
    script: String,
    cause: &'static str,
    survives: bool,
}

fn kinds() -> [Kind; 6] {
    let kind = |pod_limit, limit, script: String, cause| Kind {
        pod_limit,
        limit,
        script,
        cause,
        survives: false,
    };
    let eat_soon = format!("{AS_GROUP}; sleep 0.5; exec {EAT}");
    // The kernel's own global OOM killer, without the minutes that it takes to fill an emulated node.
    let by_the_node = format!(
        "{AS_GROUP}; dd if=/dev/zero bs=40M count=1 | (head -c 1; sleep 1; echo f >/proc/sysrq-trigger; sleep 20)"
    );
    [
        kind("16M", "16M", eat_soon.clone(), "container-limit"),
        // Its neighbour holds 12 MiB of the pod's limit.
        kind("32M", "max", eat_soon.clone(), "pod-limit"),
        kind("64M", "2M", format!("exec {EAT}"), "container-limit"),
        Kind {
            survives: true,
            ..kind("64M", "16M", format!("{EAT}; sleep 5"), "container-limit")
        },
        kind("max", "max", eat_soon, "kubepods-limit"),
        kind("max", "max", by_the_node, "node"),
    ]
}

fn every_kill_is_one_incident_with_its_cause(driver: &'static str) {
    let kills: usize =
        std::env::var("CGSIGHT_OOM_KILLS").map_or(12, |count| count.parse().unwrap());
    let (stage, kinds) = (Stage::new(driver), kinds());
    for (pod, kind) in kinds.iter().enumerate() {
        stage.sh(&format!(
            "make_pod {pod} {}; start {pod} {} max 'exec sleep 86400'",
            kind.pod_limit,
            9000 + pod
        ));
    }
    stage.sh("start 1 9100 max 'dd if=/dev/zero bs=12M count=1 | sleep 86400'");
    stage.sh(&format!("run 0 9200 16M 'exec {EAT}'; start_agent"));
    stage.sh("for id in $(seq 8000 8009); do run 0 $id 16M 'sleep 0.2; kill -9 $$'; done");

    let staged = || kinds.iter().enumerate().cycle().take(kills).enumerate();
    for (id, (pod, kind)) in staged() {
        stage.sh(&format!("run {pod} {id} {} '{}'", kind.limit, kind.script));
    }
    wait_for("every incident", minutes(1), || {
        match stage.incidents("kind=oom").len() {
            count if count >= kills => Ok(()),
            count => Err(format!(
                "there are {count}: {}",
                stage.sh("cut -c1-700 /tmp/staged.out")
            )),
        }
    });
    // Any duplicate would come within the time that it takes to be sure of a kill.
    stage.sh("sleep 4");

    let mut incidents = stage.incidents("kind=oom");
    incidents.sort_by_key(|incident| {
        incident["start"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    });
    let number = |value: &Value| {
        value
            .as_str()
            .map(|text| text[text.len() - 12..].parse::<usize>().unwrap())
    };
    let seen: Vec<_> = incidents
        .iter()
        .map(|it| {
            (
                number(&it["uid"]),
                number(&it["container_id"]),
                it["cause"].as_str(),
                it["oom"]["survived"].as_bool(),
            )
        })
        .collect();
    let expected: Vec<_> = staged()
        .map(|(id, (pod, kind))| (Some(pod), Some(id), Some(kind.cause), Some(kind.survives)))
        .collect();
    assert_eq!(seen, expected);

    let lines = stage.sh("cat /tmp/staged.out");
    let printed = lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(printed.filter(|line| line["kind"] == "oom").count(), kills);
    let scrape = stage.scrape().unwrap();
    let counted: f64 = scrape
        .select("cgsight_pod_oom_incidents_total", &[])
        .iter()
        .map(|series| series.value)
        .sum();
    assert_eq!(counted, kills as f64);
    let evidence = &incidents[0]["oom"];
    assert!(
        evidence["peak_bytes"].as_u64() >= Some(15 << 20),
        "{evidence}"
    );
    assert!(
        evidence["timeline"].as_array().unwrap().len() >= 2,
        "{evidence}"
    );
    println!(
        "{driver}: {kills} kills, {} incidents; the first: {evidence}",
        incidents.len()
    );
}

#[test]
#[ignore = "needs the lab"]
fn under_the_systemd_driver() {
    every_kill_is_one_incident_with_its_cause("systemd");
}

#[test]
#[ignore = "needs the lab"]
fn under_the_cgroupfs_driver() {
    every_kill_is_one_incident_with_its_cause("cgroupfs");
}
