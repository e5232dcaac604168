//! What the built-in recording must show, whenever it is made again.

use serde_json::json;

use super::{Running, json_of, run};

#[test]
fn each_workload_of_the_shop_gets_its_verdict() {
    let answer = json_of("explain --demo -A -v");
    let pods = answer["pods"].as_array().unwrap().iter();
    let mut told = Vec::from_iter(pods.map(|pod| json!([pod["workload"]["name"], pod["verdict"]])));
    told.sort_by_key(ToString::to_string);
    assert_eq!(
        json!(told),
        json!([
            ["billing", "heap-exhausted"],
            ["cart", "memory-leak"],
            ["checkout", "throttled"],
            ["checkout", "throttled"],
            ["orders", "healthy"],
            ["payments", "healthy"],
            ["payments", "healthy"],
            ["payments", "oom-killed"],
            ["reindex", "healthy"],
            ["search", "contention"],
            ["thumbnails", "oom-killed"],
            ["web", "healthy"],
            ["web", "healthy"],
        ])
    );
}

#[test]
fn every_fault_shows_from_where_playing_starts() {
    let (_demo, url) = Running::demo("127.0.0.1:0");
    let verdicts = |source: &str| {
        let answer = json_of(&format!("explain -A {source}"));
        let pods = answer["pods"].as_array().unwrap().iter();
        let mut verdicts = Vec::from_iter(pods.map(|pod| pod["verdict"].to_string()));
        verdicts.sort();
        verdicts
    };
    assert_eq!(verdicts(&format!("--agent {url}")), verdicts("--demo"));
}

#[test]
fn the_jvm_gets_its_setting_and_the_release_its_way_back() {
    let patch = |name| run(&format!("explain deploy/{name} --demo -o patch")).1;
    assert!(patch("billing").contains("-XX:+ExitOnOutOfMemoryError -Xmx352m"));
    assert!(patch("payments").contains("undo deployment/payments -n shop --to-revision=1"));
}

#[test]
fn a_growing_container_is_not_above_its_own_peak() {
    let memory = json_of("explain deploy/cart --demo")["pods"][0]["containers"][0]["memory"].take();
    let bytes = |field: &str| memory[field].as_u64().unwrap();
    assert_eq!(bytes("working_set_peak_bytes"), bytes("working_set_bytes"));
}

#[test]
fn only_the_pool_and_the_killed_pods_have_incidents() {
    let incidents = json_of("incidents --demo -A");
    let mut told = Vec::from_iter(incidents.as_array().unwrap().iter().map(|incident| {
        let (workload, _) = incident["pod"].as_str().unwrap().split_once('-').unwrap();
        (workload, incident["kind"].as_str().unwrap())
    }));
    told.sort_unstable();
    told.dedup();
    assert_eq!(
        told,
        [
            ("checkout", "throttle"),
            ("payments", "oom"),
            ("thumbnails", "oom")
        ]
    );
}

#[test]
fn a_later_status_tells_nothing_of_an_earlier_moment() {
    let told = |at| run(&format!("explain deploy/thumbnails --demo --at {at}")).1;
    let (early, late) = (told("-327s"), told("-5s"));
    assert!(
        early.contains("saw 1 OOM kill") && !early.contains("restarted"),
        "{early}"
    );
    assert!(late.contains("restarted 4 times"), "{late}");
}
