//! A running agent on a tree of plain files, scraped by Prometheus, and then stopped.

use std::fs;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{explained, verdict_and_change};
use crate::support::page::serve_on;
use crate::support::{Daemon, Prometheus, cgsight, free_port, minutes, outcome, run, wait_for};

const MIB: u64 = 1 << 20;
const LIMIT: u64 = 200 * MIB;
const TICKS: u64 = 150;
const PODS: [(&str, &str); 5] = [
    ("calm", "healthy"),
    ("spiky", "near-memory-limit"),
    ("reclaiming", "memory-reclaim"),
    ("killed", "oom-killed"),
    ("reading", "io"),
];

fn uid(pod: usize) -> String {
    format!("00000000-0000-0000-0000-{pod:012}")
}

fn pod_object((number, (name, _)): (usize, &(&str, &str))) -> Value {
    let resources = json!({"requests": {"memory": "64Mi"}, "limits": {"memory": "200Mi"}});
    let status =
        json!({"name": "app", "containerID": format!("containerd://{number:064}"), "ready": true});
    json!({"apiVersion": "v1", "kind": "Pod",
           "metadata": {"uid": uid(number), "namespace": "shop", "name": name},
           "spec": {"nodeName": "n1", "containers": [{"name": "app", "image": "app:1", "resources": resources}]},
           "status": {"phase": "Running", "containerStatuses": [status]}})
}

/// Each file is written over in place and keeps its length, since the agent holds it open.
fn write_tree(root: &Path, tick: u64) {
    for (number, (name, _)) in PODS.into_iter().enumerate() {
        let only = |pod: &str, value: u64| if name == pod { value } else { 0 };
        let is_spike = (60..75).contains(&tick);
        let anon = 20 * MIB + only("spiky", u64::from(is_spike) * 176 * MIB);
        let cache = only("reclaiming", 178 * MIB);
        let kills = only("killed", u64::from(tick > 60));
        let pressure = |usec: u64| {
            let line = format!("avg10=0.00 avg60=0.00 avg300=0.00 total={usec:012}\n");
            format!("some {line}full {line}")
        };
        let files = [
            (
                "cpu.stat",
                format!(
                    "usage_usec {:012}\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0\n",
                    1 + tick * 10_000
                ),
            ),
            ("cpu.max", "max 100000\n".to_owned()),
            ("cpu.pressure", pressure(0)),
            ("io.pressure", pressure(only("reading", tick * 60_000))),
            (
                "memory.pressure",
                pressure(only("reclaiming", tick * 60_000)),
            ),
            ("memory.current", format!("{:012}\n", anon + cache)),
            ("memory.max", format!("{LIMIT}\n")),
            (
                "memory.stat",
                format!(
                    "anon {anon:012}\nfile {cache}\nshmem 0\nactive_file {cache}\ninactive_file 0\n"
                ),
            ),
            (
                "memory.events",
                format!(
                    "low 0\nhigh 0\nmax {kills}\noom {kills}\noom_kill {kills}\noom_group_kill 0\n"
                ),
            ),
        ];
        let pod = root.join(format!("kubepods/burstable/pod{}", uid(number)));
        for cgroup in [pod.join(format!("{number:064}")), pod] {
            fs::create_dir_all(&cgroup).unwrap();
            for (file, text) in &files {
                let file = fs::File::options()
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .open(cgroup.join(file));
                std::io::Write::write_all(&mut file.unwrap(), text.as_bytes()).unwrap();
            }
        }
    }
}

fn start_agent(directory: &Path, state: &str, port: u16) -> (Daemon, String) {
    fs::create_dir_all(directory.join(state)).unwrap();
    let flags = [
        "--cgroup-root=cgroup",
        "--pods-file=pods.json",
        "--node-name=n1",
        "--state-dir",
        state,
    ];
    serve_on(port, cgsight().current_dir(directory).args(flags))
}

#[test]
#[ignore = "needs Prometheus"]
fn every_source_gives_the_verdict_and_the_change_of_the_live_agent() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    let (directory, root) = (directory.path(), directory.path().join("cgroup"));
    write_tree(&root, 0);
    fs::write(root.join("cgroup.controllers"), "cpu io memory pids\n").unwrap();
    let pods =
        json!({"kind": "List", "items": Vec::from_iter(PODS.iter().enumerate().map(pod_object))});
    fs::write(directory.join("pods.json"), pods.to_string()).unwrap();
    let target = json!({"targets": [format!("127.0.0.1:{port}")], "labels": {"node": "n1"}});
    let job = json!({"job_name": "cgsight", "honor_labels": true, "scrape_interval": "2s", "static_configs": [target]});
    let prometheus = Prometheus::start(&json!({"scrape_configs": [job]}), None);
    let (agent, url) = start_agent(directory, "state", port);
    wait_for("a scrape", minutes(1), || {
        prometheus.value("count(cgsight_container_info)")
    });
    for tick in 1..=TICKS {
        write_tree(&root, tick);
        std::thread::sleep(Duration::from_millis(100));
    }

    let recording = directory.join("node.cgsight").display().to_string();
    let live = explained(&["--agent", &url]);
    run(cgsight().args(["record", &recording, "--agent", &url]));
    let then = live["calm"]["time"].as_str().unwrap();
    let verdicts = PODS.map(|(name, _)| (name, live[name]["verdict"].as_str().unwrap()));
    assert_eq!(verdicts, PODS);
    let scraped = explained(&["--prometheus", &prometheus.url]);

    let stopped = Timestamp::now();
    agent.signal(Signal::SIGSTOP);
    std::thread::sleep(Duration::from_secs(12));
    let stale = explained(&["--prometheus", &prometheus.url]);
    agent.signal(Signal::SIGCONT);
    assert_eq!(
        [&stale["killed"]["verdict"], &stale["calm"]["verdict"]],
        ["oom-killed", "unknown"]
    );
    let told = stale["killed"].to_string();
    assert!(
        told.contains("stopped or not scraped") && !told.contains("deleted"),
        "{told}"
    );
    let within = (stopped + Duration::from_secs(8)).to_string();
    wait_for("the pause to be over", minutes(1), || {
        let (status, _, said) = outcome(cgsight().args(["top", "--agent", &url, "--at", &within]));
        (status == 2 && said.contains("was not watching from"))
            .then_some(())
            .ok_or(said)
    });
    agent.stop();

    let (agent, url) = start_agent(directory, "state", port);
    let stored = explained(&["--agent", &url, "--at", then]);
    assert_eq!(
        explained(&["--agent", &url, "--at", &within])["calm"]["verdict"],
        "unknown"
    );
    agent.stop();
    for (source, pods) in [
        ("recording", explained(&["--recording", &recording])),
        ("store", stored),
        ("Prometheus", scraped),
    ] {
        for (name, _) in PODS {
            assert_eq!(
                verdict_and_change(&pods[name]),
                verdict_and_change(&live[name]),
                "{name} from the {source}"
            );
        }
    }

    // An agent that has lost its past is filled in for.
    let (_agent, url) = start_agent(directory, "new-state", port);
    for question in [
        ["explain", "killed", "--at", then],
        ["incidents", "-A", "--since", "1h"],
    ] {
        let ask = |known: &str| {
            outcome(
                cgsight()
                    .args(question)
                    .args(["--agent", &url])
                    .env("CGSIGHT_PROMETHEUS", known),
            )
        };
        assert!(!ask("").1.contains("OOM-killed"));
        let (_, said, warned) = ask(&prometheus.url);
        assert!(
            said.contains("OOM-killed") && (said + &warned).contains("scraped metrics"),
            "{question:?}: {warned}"
        );
    }
}
