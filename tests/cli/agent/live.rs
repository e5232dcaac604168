//! A tree that changes under a running agent.

use std::io::{BufRead, BufReader};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::support::*;

fn one_container() -> Tree {
    let tree = Tree::new();
    tree.add(&container_dir(1, 1));
    tree
}

fn write_kills(tree: &Tree, cgroup: &str, count: u32) {
    tree.write(
        cgroup,
        "memory.events",
        &format!("oom {count}; oom_kill {count}"),
    );
}

#[test]
fn the_ratio_comes_from_the_rise_with_or_without_inotify() {
    for flags in [&[][..], &["--no-inotify"]] {
        let tree = one_container();
        let write = |periods| {
            tree.write(
                &container_dir(1, 1),
                "cpu.stat",
                &format!("usage_usec 1; nr_periods {periods}; nr_throttled {periods}"),
            )
        };
        write(853);
        let agent = Agent::start(&tree, flags);
        agent.expect("cgsight_container_cpu_periods_total", &[], Some(853.0));
        agent.expect("cgsight_container_cpu_throttle_ratio", &[], None);
        write(1137);
        agent.expect("cgsight_container_cpu_throttle_ratio", &[], Some(1.0));
        tree.write(&container_dir(1, 1), "memory.max", "1048576");
        agent.expect("cgsight_container_memory_max_bytes", &[], Some(1_048_576.0));
        tree.write(&container_dir(1, 1), "memory.max", "max");
        agent.expect("cgsight_container_memory_max_bytes", &[], None);
    }
}

#[test]
fn descriptors_and_watches_return_after_churn() {
    for flags in [&[][..], &["--no-inotify"]] {
        let tree = one_container();
        let agent = Agent::start(&tree, flags);
        let before = agent.scrape();
        let pods = 2..102;
        pods.clone()
            .for_each(|pod| (1..=2).for_each(|container| tree.add(&container_dir(pod, container))));
        agent.expect("cgsight_agent_unnamed_containers", &[], Some(201.0));
        pods.for_each(|pod| tree.remove(&pod_dir(pod)));
        for name in ["unnamed_containers", "inotify_watches", "cgroups"]
            .map(|suffix| format!("cgsight_agent_{suffix}"))
        {
            agent.expect(&name, &[], before.value(&name, &[]).ok());
        }
        let descriptors = |scrape: &Scrape| scrape.value("cgsight_agent_open_fds", &[]).unwrap();
        wait_until("descriptors to return", minutes(1), || {
            descriptors(&agent.scrape()) <= descriptors(&before)
        });
        agent.expect(
            "cgsight_agent_read_errors_total",
            &[("reason", "read")],
            Some(0.0),
        );
    }
}

#[test]
fn a_restarted_container_keeps_its_series_and_its_oom_count() {
    let tree = one_container();
    write_kills(&tree, &pod_dir(1), 5);
    let pods = tree.write_pods(&[pod_object(1, "web", 1)]);
    let mut agent = Agent::start(&tree, &[&pods]);
    let app = [("pod", "web"), ("container", "app")];
    agent.expect("cgsight_container_oom_incidents_total", &app, Some(0.0));

    agent.signal(Signal::SIGSTOP);
    tree.remove(&container_dir(1, 1));
    write_kills(&tree, &pod_dir(1), 7);
    agent.signal(Signal::SIGCONT);
    agent.expect("cgsight_container_memory_usage_bytes", &app, None);
    agent.expect("cgsight_container_oom_incidents_total", &app, Some(1.0));
    let line = BufReader::new(agent.child.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let incident: Value = serde_json::from_str(&line).unwrap();
    let fields = ["kind", "uid", "namespace", "pod", "container", "cause"]
        .map(|name| incident[name].clone());
    assert_eq!(
        json!(fields),
        json!(["oom", uid(1), "shop", "web", "app", "container-limit"])
    );
    assert_eq!(agent.json("/api/v1/incidents"), json!([incident]));

    tree.add(&container_dir(1, 2));
    tree.write_pods(&[pod_object(1, "web", 2)]);
    agent.expect("cgsight_container_memory_usage_bytes", &app, Some(4096.0));
    agent.expect("cgsight_container_oom_incidents_total", &app, Some(1.0));
    let recording = agent.get("/api/v1/recording").text();
    assert!(
        recording.contains("\"web\"")
            && !recording.contains("hunter2")
            && !recording.contains("PASSWORD")
    );
}

#[test]
fn a_path_that_is_used_again_is_a_new_cgroup() {
    let tree = one_container();
    let agent = Agent::start(&tree, &[]);
    agent.expect("cgsight_container_cpu_usage_seconds_total", &[], Some(1.0));
    agent.signal(Signal::SIGSTOP);
    tree.remove(&container_dir(1, 1));
    tree.write(&container_dir(1, 1), "cpu.stat", "usage_usec 5");
    agent.signal(Signal::SIGCONT);
    agent.expect(
        "cgsight_container_cpu_usage_seconds_total",
        &[],
        Some(0.000005),
    );
}

#[test]
fn nobody_reading_stdout_stops_nothing() {
    let tree = Tree::new();
    let pods = 1..=500;
    pods.clone().for_each(|pod| tree.add(&pod_dir(pod)));
    let mut agent = Agent::start(&tree, &["--cpu-budget=1"]);
    pods.for_each(|pod| write_kills(&tree, &pod_dir(pod), 1));
    wait_until("lines to be dropped", minutes(1), || {
        agent
            .scrape()
            .value("cgsight_agent_shed_total", &[("what", "incident_lines")])
            .unwrap()
            > 0.0
    });
    agent.expect(
        "cgsight_pod_oom_incidents_total",
        &[("uid", &uid(500))],
        Some(1.0),
    );
    agent.signal(Signal::SIGTERM);
    assert!(agent.child.wait().unwrap().success());
}

#[test]
fn too_few_descriptors_cost_no_data() {
    let tree = Tree::new();
    (1..=150).for_each(|pod| tree.add(&container_dir(pod, 1)));
    let mut shell = std::process::Command::new("/bin/sh");
    shell.env_clear().args([
        "-c",
        "ulimit -n 256; exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_cgsight"),
        "--cgroup-root",
    ]);
    let agent = Agent::spawn(shell.arg(tree.root()));
    tree.write(&container_dir(150, 1), "memory.current", "8192");
    agent.expect(
        "cgsight_container_memory_usage_bytes",
        &[("uid", &uid(150))],
        Some(8192.0),
    );
    assert_eq!(
        agent
            .scrape()
            .select("cgsight_container_memory_working_set_bytes", &[])
            .len(),
        150
    );
    assert_eq!(agent.log().matches("ulimit").count(), 1);
}

#[test]
fn a_pod_with_too_many_containers_is_cut_short_and_counted() {
    let tree = Tree::new();
    (1..=300).for_each(|container| tree.add(&container_dir(1, container)));
    let agent = Agent::start(&tree, &[]);
    agent.expect("cgsight_agent_unnamed_containers", &[], Some(256.0));
    assert!(
        agent
            .scrape()
            .value("cgsight_agent_shed_total", &[("what", "cgroups")])
            .unwrap()
            >= 44.0
    );
    assert!(agent.log().contains("256 in a pod"));
}

#[test]
fn the_interval_stretches_to_fit_the_budget() {
    let tree = Tree::new();
    (1..=100).for_each(|pod| tree.add(&pod_dir(pod)));
    let agent = Agent::start(&tree, &["--interval=10ms", "--cpu-budget=1m"]);
    wait_until("a longer interval", minutes(1), || {
        agent
            .scrape()
            .value("cgsight_agent_interval_seconds", &[])
            .unwrap()
            > 0.02
            && agent.log().contains("--cpu-budget")
    });
}
