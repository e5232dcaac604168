//! The image, the chart and the plain manifests, on the lab's cluster.

use std::path::Path;

use serde_json::json;

use crate::support::lab;
use crate::support::{
    Agent, Scrape, minutes, repo, run, tool, try_get, try_run, wait_for, wait_until,
};

const KINDS: &str = "daemonsets,pods,configmaps,serviceaccounts,secrets,priorityclasses,networkpolicies,resourcequotas,clusterroles,clusterrolebindings";

fn installed_objects() -> String {
    lab::kubectl(&[
        "get",
        KINDS,
        "-A",
        "-l",
        "app.kubernetes.io/name=cgsight",
        "-o",
        "name",
    ])
}

/// Through a port forward, which is how the command line reaches an agent.
fn wait_for_interval(agent: &Agent, seconds: f64) {
    let forward = agent.forward();
    wait_for("the agent's own container, by name", minutes(2), || {
        let scrape = Scrape::parse(&try_get(&forward.url("/metrics"))?);
        assert_eq!(
            scrape.value("cgsight_agent_configured_interval_seconds", &[]),
            Ok(seconds)
        );
        scrape.value(
            "cgsight_container_memory_usage_bytes",
            &[("pod", &agent.pod), ("container", "cgsight")],
        )
    });
}

/// What the kernel and the API server say, whatever the manifest claims.
fn assert_unprivileged(agent: &Agent) {
    let process = agent.proc_dir();
    let status = lab::ssh(&format!("cat {process}/status"));
    for line in [
        "Uid:\t65532\t65532\t65532\t65532",
        "CapBnd:\t0000000000000000",
        "NoNewPrivs:\t1",
        "Seccomp:\t2",
    ] {
        assert!(
            status.lines().any(|found| found == line),
            "no {line:?} in\n{status}"
        );
    }
    let mounts = lab::ssh(&format!("cut -d' ' -f5,6 {process}/mountinfo"));
    for mount in ["/ ro,", "/host/cgroup ro,"] {
        assert!(
            mounts.lines().any(|found| found.starts_with(mount)),
            "no {mount:?} in\n{mounts}"
        );
    }
    let programs = lab::ssh(&format!(
        "find {process}/root/ -xdev -type f -perm /111 ! -name '*.so*' -printf '%P\\n'"
    ));
    assert_eq!(programs.trim(), "usr/local/bin/cgsight");

    let rights = |user: &str| lab::kubectl(&["auth", "can-i", "--list", "--as", user]);
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let anyone: Vec<_> = rights("system:serviceaccount:cgsight:default")
        .lines()
        .map(words)
        .collect();
    let mut own: Vec<_> = rights("system:serviceaccount:cgsight:cgsight")
        .lines()
        .map(words)
        .collect();
    own.retain(|right| !anyone.contains(right));
    own.sort();
    assert_eq!(own, ["nodes [] [] [get]", "pods [] [] [list watch]"]);
}

#[test]
#[ignore = "needs the lab"]
fn helm_installs_upgrades_and_uninstalls() {
    Agent::uninstall();
    let first = Agent::deploy();
    wait_for_interval(&first, 0.1);
    assert_unprivileged(&first);
    assert_eq!(
        installed_objects()
            .matches("configmap/cgsight-dashboard-")
            .count(),
        4
    );
    let doctor = lab::kubectl(&[
        "exec",
        "-n",
        Agent::NAMESPACE,
        &first.pod,
        "--",
        "cgsight",
        "doctor",
    ]);
    assert!(doctor.contains("/host/cgroup"), "{doctor}");

    // The hostPaths and the init container's user are all that Pod Security objects to, with the lab's hostPort.
    let mut label = tool("kubectl");
    label.args([
        "label",
        "--dry-run=server",
        "--overwrite",
        "namespace",
        Agent::NAMESPACE,
    ]);
    let warnings = label
        .arg("pod-security.kubernetes.io/enforce=restricted")
        .output()
        .unwrap()
        .stderr;
    let warnings = String::from_utf8_lossy(&warnings);
    assert!(
        warnings
            .trim_end()
            .ends_with(": hostPort, restricted volume types, runAsNonRoot != true, runAsUser=0"),
        "{warnings}"
    );

    let second = Agent::deploy_with(&["agent.interval=200ms"]);
    assert_ne!(first.pod, second.pod);
    wait_for_interval(&second, 0.2);

    Agent::uninstall();
    assert_eq!(installed_objects(), "");
}

/// The overlay that docs/chart.md shows, removed on drop.
struct Overlay(tempfile::TempDir);

impl Overlay {
    fn apply(&self, interval_flag: &str) -> Agent {
        let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/args/3", "value": interval_flag}]);
        let kustomization = json!({
            "resources": ["daemonset"],
            "images": [{"name": "localhost/cgsight", "newName": Agent::IMAGE_REPOSITORY, "newTag": Agent::image_tag()}],
            "patches": [{"target": {"kind": "DaemonSet"}, "patch": patch.to_string()}],
        });
        std::fs::write(
            self.path().join("kustomization.yaml"),
            kustomization.to_string(),
        )
        .unwrap();
        run(tool("kubectl").args(["apply", "-k"]).arg(self.path()));
        Agent::ready()
    }

    fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        if let Err(error) = try_run(
            tool("kubectl")
                .args(["delete", "--timeout=3m", "-k"])
                .arg(self.path()),
        ) {
            eprintln!("{error}");
        }
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_plain_manifests_install_upgrade_and_uninstall() {
    Agent::uninstall();
    let overlay = Overlay(tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(repo("daemonset"), overlay.path().join("daemonset")).unwrap();
    let first = overlay.apply("--interval=100ms");
    wait_for_interval(&first, 0.1);
    assert_unprivileged(&first);
    assert_eq!(
        installed_objects()
            .matches("configmap/cgsight-dashboard-")
            .count(),
        4
    );

    wait_for_interval(&overlay.apply("--interval=200ms"), 0.2);

    drop(overlay);
    wait_until("every object to go", minutes(2), || {
        installed_objects().is_empty()
    });
}

#[test]
#[ignore = "needs the lab"]
fn with_no_token_pods_are_measured_by_uid() {
    let agent = Agent::deploy_with(&["api.enabled=false"]);
    let pod = lab::kubectl_json(&["get", "pod", "-n", Agent::NAMESPACE, &agent.pod]);
    assert_eq!(
        pod["spec"]["volumes"].as_array().unwrap().len(),
        3,
        "the cgroups, the state and the scrape's token, but no token for the API"
    );
    assert!(!installed_objects().contains("clusterrole"));

    let id = pod["status"]["containerStatuses"][0]["containerID"]
        .as_str()
        .unwrap();
    let labels = [
        ("uid", pod["metadata"]["uid"].as_str().unwrap()),
        ("container_id", id.trim_start_matches("containerd://")),
        ("pod", ""),
    ];
    wait_for("the agent's own container", minutes(1), || {
        agent
            .try_scrape()?
            .value("cgsight_container_memory_usage_bytes", &labels)
    });
}

#[test]
#[ignore = "needs the lab"]
fn an_agent_that_sees_no_pods_is_not_ready_and_says_why() {
    Agent::install(&["hostCgroupPath=/sys/fs/cgroup/system.slice"]);
    let url = |path| format!("http://{}{path}", Agent::ADDRESS);
    let reason = wait_for("/readyz to refuse", minutes(3), || {
        match try_get(&url("/readyz")) {
            Err(refusal) if refusal.contains("503") && refusal.contains("/host/cgroup") => {
                Ok(refusal)
            }
            other => Err(format!("{other:?}")),
        }
    });
    println!("{reason}");
    try_get(&url("/healthz")).expect("a restart would not help");
    assert_eq!(
        Agent::pods()[0]["status"]["containerStatuses"][0]["ready"],
        false
    );
}
