//! Where pods and containers are, on each platform, and roots that will not do.

use std::fs;

use super::support::*;

#[test]
fn every_known_layout_gives_its_pod_and_container() {
    let table = include_str!("../../fixtures/layouts.tsv");
    for row in table.lines().skip(1) {
        let [platform, path, qos, uid, id, role, ..] = row.split('\t').collect::<Vec<_>>()[..]
        else {
            panic!("{row}")
        };
        let tree = Tree::new();
        tree.add(path);
        let dump = tree.dump(&[]);
        let containers = dump.select("cgsight_container_cpu_usage_seconds_total", &[]);
        let found: Vec<_> = containers
            .iter()
            .map(|series| (series.label("uid"), series.label("container_id")))
            .collect();
        assert_eq!(
            found,
            Vec::from_iter(matches!(role, "container" | "nested").then_some((uid, id))),
            "{platform}"
        );

        let pods = dump.select("cgsight_pod_info", &[]);
        let found: Vec<_> = pods
            .iter()
            .map(|pod| (pod.label("uid"), pod.label("qos_class").to_lowercase()))
            .collect();
        let has_pod_cgroup = uid != "-" && !path.contains(':');
        assert_eq!(
            found,
            Vec::from_iter(has_pod_cgroup.then(|| (uid, qos.to_owned()))),
            "{platform}"
        );
    }
}

#[test]
fn a_pod_tree_inside_a_container_adds_no_series() {
    let tree = Tree::new();
    tree.add(&format!("{}/{}", container_dir(1, 1), container_dir(2, 2)));
    let dump = tree.dump(&[]);
    assert_eq!(
        dump.value("cgsight_container_memory_usage_bytes", &[]),
        Ok(4096.0)
    );
    assert_eq!(
        dump.value("cgsight_pod_memory_usage_bytes", &[]),
        Ok(4096.0)
    );
}

#[test]
fn a_laptop_shows_its_services_and_containers() {
    let tree = Tree::new();
    let docker = format!("system.slice/docker-{}.scope", id(1));
    [
        &docker,
        "system.slice/sshd.service",
        "init.scope",
        "dev-mqueue.mount",
    ]
    .into_iter()
    .for_each(|dir| tree.add(dir));
    let dump = tree.dump(&[]);
    let mut found: Vec<_> = dump
        .select("cgsight_cgroup_memory_usage_bytes", &[])
        .iter()
        .map(|s| s.label("cgroup"))
        .collect();
    found.sort_unstable();
    assert_eq!(
        found,
        [
            "/system.slice",
            &format!("/{docker}"),
            "/system.slice/sshd.service"
        ]
    );
}

#[test]
fn work_that_left_its_pod_is_given_to_no_pod() {
    let tree = Tree::new();
    [&container_dir(1, 1), &format!("docker/{}", id(2)), "init"]
        .into_iter()
        .for_each(|dir| tree.add(dir));
    assert_eq!(
        tree.dump(&[]).select("cgsight_container_info", &[]).len(),
        1
    );
}

#[test]
fn a_pod_whose_containers_are_elsewhere_does_not_read_as_idle() {
    let tree = Tree::new();
    let slice = format!("kubepods-burstable-pod{}.slice", uid(1).replace('-', "_"));
    tree.add(&format!("kubepods.slice/kubepods-burstable.slice/{slice}"));
    tree.add(&format!(
        "system.slice/containerd.service/{slice}:cri-containerd:{}",
        id(1)
    ));
    let dump = tree.dump(&[]);
    assert_eq!(
        dump.value("cgsight_container_memory_usage_bytes", &[("uid", &uid(1))]),
        Ok(4096.0)
    );
    assert!(
        dump.select("cgsight_pod_memory_usage_bytes", &[])
            .is_empty()
    );
    assert!(String::from_utf8_lossy(&tree.run("dump", &[]).stderr).contains("same cgroup driver"));
}

#[test]
fn several_nodes_in_view_need_an_explicit_root() {
    let tree = Tree::new();
    let nodes = [1, 2].map(|node| format!("docker/{}", id(node)));
    nodes
        .iter()
        .for_each(|node| tree.add(&format!("{node}/{}", container_dir(1, 1))));
    assert_refused(
        &tree.run("dump", &[]),
        &["several pod trees", "--cgroup-root", &nodes[0], &nodes[1]],
    );

    // A node's own tree wins over those of clusters that its pods run.
    tree.add(&container_dir(7, 7));
    assert_eq!(
        tree.dump(&[])
            .value("cgsight_pod_info", &[("uid", &uid(7))]),
        Ok(1.0)
    );
    assert_eq!(tree.dump(&[]).select("cgsight_pod_info", &[]).len(), 1);
}

#[test]
fn a_hybrid_host_gives_what_it_has_and_one_warning() {
    let tree = Tree::new();
    fs::remove_file(tree.root().join("cgroup.controllers")).unwrap();
    tree.write("memory", "tasks", "1");
    assert_refused(
        &tree.run("agent", &[]),
        &["cgroup v1", "systemd.unified_cgroup_hierarchy=1"],
    );
    assert_eq!(tree.run("doctor", &[]).status.code(), Some(1));

    tree.write("unified", "cgroup.controllers", "");
    tree.write(
        &format!("unified/{}", container_dir(1, 1)),
        "cpu.stat",
        "usage_usec 900; user_usec 600",
    );
    let agent = Agent::start(&tree, &["--require-pods"]);
    let scrape = agent.scrape();
    assert_eq!(
        scrape.value("cgsight_container_cpu_usage_seconds_total", &[]),
        Ok(0.0009)
    );
    let is_unmeasured = |name: &str| {
        name.contains("throttle") || name.contains("container_memory") || name.contains("oom")
    };
    assert!(
        !scrape
            .samples
            .iter()
            .any(|series| is_unmeasured(&series.name))
    );
    assert_eq!(
        agent
            .log()
            .matches("throttling and memory need cgroup v2")
            .count(),
        1
    );
    let ready = agent.get("/readyz");
    assert!(
        ready.status == 503 && ready.text().contains("hybrid"),
        "{}",
        ready.text()
    );
}

#[test]
fn a_containers_own_cgroup_is_not_ready_and_names_the_missing_mount() {
    let tree = Tree::new();
    tree.write("", "cgroup.type", "domain");
    let agent = Agent::start(&tree, &["--node-name", "node-1"]);
    let ready = agent.get("/readyz");
    assert!(
        ready.status == 503 && ready.text().contains("hostPath"),
        "{}",
        ready.text()
    );
    assert_eq!(agent.get("/healthz").status, 200);
    tree.add(&container_dir(1, 1));
    wait_until("readiness", minutes(1), || {
        agent.get("/readyz").status == 200
    });
}

#[test]
fn a_root_that_is_missing_or_is_no_tree_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let run = |root: &std::path::Path| {
        cgsight()
            .env("CGSIGHT_CGROUP_ROOT", root)
            .arg("dump")
            .output()
            .unwrap()
    };
    assert_refused(
        &run(&dir.path().join("nowhere")),
        &["nowhere", "--cgroup-root"],
    );
    assert_refused(&run(dir.path()), &["neither a cgroup2 mount nor a copy"]);
}
