//! One sample: of real nodes' files, and of files as odd kernels have them.

use std::collections::HashSet;
use std::fs;

use super::support::*;

const APP: [(&str, &str); 2] = [("pod", "throttled"), ("container", "app")];

fn node(name: &str, args: &[&str]) -> (Tree, Scrape) {
    let tree = Tree::of_node(name);
    let files = ["pods", "node"].map(|kind| {
        format!(
            "--{kind}-file={}",
            tree.beside(&format!("{kind}.json")).display()
        )
    });
    let dump = tree.dump(&[&[files[0].as_str(), &files[1]], args].concat());
    (tree, dump)
}

/// A container with only these files.
fn container(files: &[(&str, &str)]) -> impl Fn(&str) -> Option<f64> + use<> {
    let tree = Tree::new();
    files
        .iter()
        .for_each(|(name, text)| tree.write(&container_dir(1, 1), name, text));
    let dump = tree.dump(&["--metrics=full"]);
    move |suffix| dump.value(&format!("cgsight_container_{suffix}"), &[]).ok()
}

#[test]
fn a_real_node_is_named_and_agrees_with_its_kubelet() {
    let (tree, dump) = node("systemd-runc-6.12", &[]);
    let cadvisor = fs::read_to_string(tree.beside("cadvisor.txt")).unwrap();
    let cadvisor = Scrape::parse(&cadvisor);
    for pod in [
        "page-cache",
        "guaranteed",
        "best-effort",
        "static-localhost",
    ] {
        let labels = [("pod", pod), ("container", "app")];
        let ours = dump
            .value("cgsight_container_memory_working_set_bytes", &labels)
            .unwrap();
        assert!(
            (ours
                - cadvisor
                    .value("container_memory_working_set_bytes", &labels)
                    .unwrap())
            .abs()
                < 1e6,
            "{pod}"
        );
    }
    assert!(
        dump.select("cgsight_container_info", &[("container", "")])
            .is_empty(),
        "sandboxes have no series"
    );
    let mirror = [
        ("uid", "e272c996-1b19-4316-bb48-548e67714226"),
        ("workload", "static"),
        ("workload_type", "StaticPod"),
    ];
    assert_eq!(dump.value("cgsight_pod_info", &mirror), Ok(1.0));
    let web = dump.select(
        "cgsight_pod_info",
        &[("workload", "web"), ("workload_type", "Deployment")],
    )[0]
    .label("pod");
    assert_eq!(
        dump.value(
            "cgsight_container_cpu_request_cores",
            &[("pod", web), ("container", "proxy")]
        ),
        Ok(0.01)
    );
    assert_eq!(
        dump.value("cgsight_pod_cpu_request_cores", &[("pod", web)]),
        Ok(0.2),
        "the init container's"
    );
    assert_eq!(
        dump.value("cgsight_container_memory_min_bytes", &APP),
        Ok(67_108_864.0)
    );
    assert_eq!(
        dump.value("cgsight_node_memory_eviction_threshold_bytes", &[]),
        Ok(104_857_600.0)
    );
    let mut seen = HashSet::new();
    assert!(
        dump.samples
            .iter()
            .all(|series| seen.insert((&series.name, &series.labels)))
    );
}

#[test]
fn under_crun_limits_and_throttling_come_from_the_child() {
    let (_, dump) = node("systemd-crun-6.12", &[]);
    let value = |suffix| {
        dump.value(&format!("cgsight_container_{suffix}"), &APP)
            .unwrap()
    };
    let suffixes = [
        "cpu_limit_cores",
        "cpu_throttled_periods_total",
        "cpu_held_seconds_total",
        "memory_max_bytes",
    ];
    assert_eq!(suffixes.map(value), [0.5, 696.0, 84.160059, 134_217_728.0]);
    assert!(
        (36.0..36.2).contains(&value("cpu_usage_seconds_total")),
        "usage counts once"
    );
}

#[test]
fn a_one_container_pod_stays_within_its_series() {
    // A live agent adds the peak CPU and the ratio for both levels, and the CPU model's gauges; this pod has no memory.high of its own.
    for (profile, more_when_live, limit) in [("default", 13, 98), ("minimal", 4, 28)] {
        let (_, dump) = node("systemd-runc-6.12", &["--metrics", profile]);
        let count = dump
            .samples
            .iter()
            .filter(|series| series.label("pod") == "throttled")
            .count()
            + more_when_live;
        assert!((limit - 2..=limit).contains(&count), "{profile}: {count}");
    }
}

#[test]
fn families_are_switched_by_suffix_or_by_name() {
    let args = [
        "--enable-metrics=cpu_weight",
        "--disable-metrics=cpu_sampled_cores,cgsight_pod_cpu_weight",
    ];
    let (tree, dump) = node("systemd-runc-6.12", &args);
    let has = |name| !dump.select(name, &[]).is_empty();
    assert_eq!(
        [
            "cgsight_container_cpu_weight",
            "cgsight_pod_cpu_weight",
            "cgsight_container_cpu_sampled_cores_sum"
        ]
        .map(has),
        [true, false, false]
    );
    assert_refused(
        &tree.run("dump", &["--disable-metrics=cpu_sampled_core"]),
        &["did you mean \"cpu_sampled_cores\""],
    );
}

#[test]
fn cadvisor_names_are_opt_in() {
    let has_them = |args| {
        node("systemd-runc-6.12", args)
            .1
            .value("container_cpu_cfs_periods_total", &APP)
            .is_ok()
    };
    assert_eq!(
        [has_them(&[]), has_them(&["--cadvisor-names"])],
        [false, true]
    );
}

#[test]
fn throttling_is_absent_when_it_is_not_measured() {
    let value = container(&[(
        "cpu.stat",
        "usage_usec 900; nr_periods 40; nr_throttled 10; throttled_usec 250000",
    )]);
    assert_eq!(
        (
            value("cpu_throttled_seconds_total"),
            value("cpu_held_seconds_total")
        ),
        (Some(0.25), Some(0.25))
    );
    assert_eq!(
        value("cpu_throttle_ratio"),
        None,
        "one sample has no window"
    );
    let value = container(&[("cpu.stat", "usage_usec 900; user_usec 600; system_usec 300")]);
    assert_eq!(
        [
            "cpu_usage_seconds_total",
            "cpu_periods_total",
            "cpu_held_seconds_total"
        ]
        .map(value),
        [Some(0.0009), None, None]
    );
}

#[test]
fn a_quota_on_the_pod_shows_on_the_pod_and_as_the_containers_held_time() {
    let tree = Tree::new();
    tree.add(&container_dir(1, 1));
    tree.write(
        &pod_dir(1),
        "cpu.stat",
        "usage_usec 1; nr_periods 40; nr_throttled 30; throttled_usec 2000000",
    );
    let dump = tree.dump(&[]);
    assert_eq!(
        dump.value("cgsight_pod_cpu_throttled_periods_total", &[]),
        Ok(30.0)
    );
    assert_eq!(
        dump.value("cgsight_container_cpu_held_seconds_total", &[]),
        Ok(2.0)
    );
}

#[test]
fn the_working_set_is_the_kubelets_and_can_be_explained() {
    let stat = "anon 100; shmem 5; inactive_file 200; active_file 700";
    let value = container(&[("memory.current", "1000"), ("memory.stat", stat)]);
    let suffixes = [
        "working_set",
        "anon",
        "active_file",
        "inactive_file",
        "shmem",
    ];
    assert_eq!(
        suffixes.map(|name| value(&format!("memory_{name}_bytes"))),
        [800.0, 100.0, 700.0, 200.0, 5.0].map(Some)
    );
    assert_eq!(
        container(&[("memory.current", "100"), ("memory.stat", stat)])("memory_working_set_bytes"),
        Some(0.0)
    );
    assert_eq!(
        container(&[("memory.current", "100")])("memory_working_set_bytes"),
        None
    );
}

#[test]
fn unlimited_is_absent_and_zero_is_a_value() {
    let files = [
        ("memory.max", "max"),
        ("memory.min", "0"),
        ("memory.low", "max"),
        ("cpu.max", "max 100000"),
    ];
    let suffixes = [
        "memory_max_bytes",
        "memory_min_bytes",
        "memory_low_bytes",
        "cpu_limit_cores",
    ];
    assert_eq!(
        suffixes.map(container(&files)),
        [None, Some(0.0), None, None]
    );
}

#[test]
fn a_bad_file_costs_only_itself() {
    let files = [
        ("memory.current", "lots"),
        ("cpu.max", "5 0"),
        ("io.stat", "253:0 "),
        ("cpu.pressure", "some total=7"),
        ("pids.current", "3"),
    ];
    let suffixes = [
        "memory_usage_bytes",
        "cpu_limit_cores",
        "io_reads_total",
        "cpu_pressure_seconds_total",
        "pids",
    ];
    assert_eq!(
        suffixes.map(container(&files)),
        [None, None, None, Some(0.000007), Some(3.0)]
    );
}

#[test]
fn a_stand_in_for_a_sandboxed_container_is_not_an_idle_container() {
    let tree = Tree::new();
    [1, 2]
        .into_iter()
        .for_each(|container| tree.add(&container_dir(1, container)));
    tree.write(
        &container_dir(1, 2),
        "cgroup.events",
        "populated 0; frozen 0",
    );
    let dump = tree.dump(&[]);
    assert_eq!(
        dump.value("cgsight_container_info", &[])
            .and(dump.value("cgsight_pod_info", &[])),
        Ok(1.0)
    );
}

#[test]
fn names_stay_text() {
    let (tree, name) = (Tree::new(), "a\"} evil{x=\"\\\n");
    tree.add(&container_dir(1, 1));
    let pods = tree.write_pods(&[pod_object(1, name, 1)]);
    assert_eq!(
        tree.dump(&[&pods])
            .value("cgsight_container_info", &[("pod", name)]),
        Ok(1.0)
    );
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let tree = Tree::new();
    tree.add(&container_dir(1, 1));
    let pods = tree.write_pods(&[pod_object(1, "a\u{1b}[2J\u{9b}b", 1)]);
    let labels = [("pod", "a\u{fffd}[2J\u{fffd}b")];
    let dump = tree.dump(&[&pods]);
    assert_eq!(dump.value("cgsight_container_info", &labels), Ok(1.0));
    let json = String::from_utf8(tree.run("dump", &[&pods, "-o=json"]).stdout).unwrap();
    assert!(json.contains("a\\u001b[2J\u{fffd}b"), "{json}");
}

#[test]
fn a_pods_file_reads_the_same_however_it_was_saved() {
    let tree = Tree::new();
    tree.add(&container_dir(1, 1));
    let (flag, path) = (tree.write_pods(&[]), tree.beside("pods.json"));
    let pod = pod_object(1, "web", 1);
    let list = format!(
        "{:#}\n",
        serde_json::json!({"kind": "List", "items": [{"kind": "Service"}, pod]})
    );
    let utf16 = format!("\u{feff}{list}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let windows = format!("\u{feff}{}", list.replace('\n', "\r\n"));
    for saved in [
        utf16,
        windows.into(),
        pod.to_string().into(),
        format!("{{\"items\": []}}\n{list}").into_bytes(),
    ] {
        fs::write(&path, saved).unwrap();
        assert_eq!(
            tree.dump(&[&flag])
                .value("cgsight_container_info", &[("pod", "web")]),
            Ok(1.0)
        );
    }
    for (broken, cause) in [
        (&list[..90], "line"),
        ("", "empty"),
        ("{\"kind\": \"Node\"}", "Node"),
        ("items: []", "JSON"),
    ] {
        fs::write(&path, broken).unwrap();
        assert_refused(
            &tree.run("agent", &[&flag]),
            &["pods.json", cause, "kubectl get pods"],
        );
    }
}

#[test]
fn doctor_names_what_is_lacking_and_the_fix() {
    let tree = Tree::new();
    tree.add(&container_dir(1, 1));
    let report = |tree: &Tree| {
        let output = tree.run("doctor", &[]);
        (
            output.status.code(),
            String::from_utf8(output.stdout).unwrap(),
        )
    };
    let (status, text) = report(&tree);
    assert!(
        status == Some(0) && text.contains("fix: boot with psi=1") && text.contains("Linux 6.6"),
        "{text}"
    );
    tree.write("", "cgroup.controllers", "cpu io pids");
    let (status, text) = report(&tree);
    assert!(
        status == Some(1) && text.contains("cgroup_enable=memory"),
        "{text}"
    );
}
