//! `explain`, `top`, `incidents` and `record` from outside the node, with only a kubeconfig.

use serde_json::{Value, json};

use crate::support::{
    Agent, Daemon, Namespace, Terminal, binary, cgsight, lab, minutes, outcome, run, tool,
    wait_for, wait_until,
};

pub fn json_of(args: &[&str]) -> Result<Value, String> {
    let (_, stdout, stderr) = outcome(cgsight().args(args).args(["-o", "json"]));
    serde_json::from_str(&stdout).map_err(|_| stderr)
}

/// The window is short, so that what a pod did while starting soon falls out of it.
#[track_caller]
pub fn wait_for_verdict(namespace: &Namespace, target: &str, verdict: &str) -> Value {
    wait_for(&format!("{target} to be {verdict}"), minutes(8), || {
        let pod = json_of(&["explain", target, "-n", &namespace.name, "--window", "1m"])?["pods"]
            [0]
        .take();
        if pod["verdict"] == verdict {
            Ok(pod)
        } else {
            Err(pod["findings"].to_string())
        }
    })
}

const VERDICTS: [(&str, &str); 8] = [
    ("oom", "oom-killed"),
    ("spiky", "memory-spikes"),
    ("throttled", "throttled"),
    ("bursty", "throttled"),
    ("page-cache", "healthy"),
    ("guaranteed", "healthy"),
    ("best-effort", "healthy"),
    ("deploy/web", "healthy"),
];

#[test]
#[ignore = "needs the lab"]
fn every_workload_gets_its_verdict() {
    let _agent = Agent::deploy();
    let namespace = Namespace::create("explain");
    let follower = Daemon::spawn(cgsight().args([
        "incidents",
        "-f",
        "--kind",
        "oom",
        "-o",
        "json",
        "-n",
        &namespace.name,
    ]));
    namespace.start_workloads(&VERDICTS.map(|(target, _)| target.trim_start_matches("deploy/")));
    let pods = VERDICTS.map(|(target, verdict)| wait_for_verdict(&namespace, target, verdict));
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("node.cgsight").display().to_string();
    run(cgsight().args(["record", &file]));
    let replayed = json_of(&[
        "explain",
        "oom",
        "-n",
        &namespace.name,
        "--recording",
        &file,
    ])
    .unwrap();
    assert_eq!(replayed["pods"][0]["verdict"], "oom-killed", "{replayed}");

    assert!(
        pods[0]["summary"]
            .as_str()
            .unwrap()
            .contains("its own memory limit of 128 MiB"),
        "{}",
        pods[0]
    );

    assert!(
        pods[4]["findings"].to_string().contains("page cache"),
        "{}",
        pods[4]
    );
    for (pod, name) in pods[4..7]
        .iter()
        .zip(["page-cache", "guaranteed", "best-effort"])
    {
        let real = namespace.kubectl(&["exec", name, "--", "cat", "/proc/1/oom_score_adj"]);
        assert_eq!(
            pod["containers"][0]["oom_score_adj"].to_string(),
            real.trim(),
            "{name}"
        );
        assert_eq!(
            pod["qos"]["class"],
            namespace.running_pod(name)["status"]["qosClass"]
        );
    }
    wait_until("the followed OOM kill", minutes(1), || {
        follower.log().contains(r#""cause":"container-limit""#)
    });
}

#[test]
#[ignore = "needs the lab"]
fn a_plain_kill_a_crash_and_an_unscheduled_pod_are_no_oom() {
    let _agent = Agent::deploy();
    let namespace = Namespace::create("exits");
    namespace.apply(
        "---
{apiVersion: v1, kind: Pod, metadata: {name: probed}, spec: {terminationGracePeriodSeconds: 1, containers: [
  {name: app, image: 'lab.local/busybox:1', livenessProbe: {exec: {command: ['false']}, failureThreshold: 1, periodSeconds: 5}}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: crashing}, spec: {containers: [
  {name: app, image: 'lab.local/busybox:1', command: [sh, -c, 'exit 3']}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: too-big}, spec: {containers: [
  {name: app, image: 'lab.local/busybox:1', resources: {requests: {cpu: 64}}}]}}",
    );
    for (pod, verdict) in [
        ("too-big", "not-running"),
        ("crashing", "crashed"),
        ("probed", "killed"),
    ] {
        wait_for_verdict(&namespace, pod, verdict);
    }
    let (status, _, error) = outcome(cgsight().args(["explain", "crashin", "-n", &namespace.name]));
    assert!(
        status == 2 && error.contains("did you mean crashing?"),
        "{error}"
    );
}

#[test]
#[ignore = "needs the lab"]
fn each_missing_permission_is_named_and_the_documented_ones_suffice() {
    let _agent = Agent::deploy();
    let namespace = Namespace::create("rbac");
    namespace.start_workloads(&["best-effort"]);
    let mut config = lab::kubectl_json(&["config", "view", "--raw"]);
    config["users"][0]["user"] =
        json!({"token": namespace.kubectl(&["create", "token", "default"]).trim()});
    config["contexts"][0]["context"]["namespace"] = json!(namespace.name);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();

    // As a plugin, and with the context's namespace as the default.
    let plugins = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(binary(), plugins.path().join("kubectl-cgsight")).unwrap();
    let expect = |text: &str| {
        wait_for(text, minutes(3), || {
            let mut kubectl = tool("kubectl");
            kubectl
                .env("KUBECONFIG", file.path())
                .env("PATH", plugins.path());
            let (_, stdout, stderr) = outcome(kubectl.args(["cgsight", "explain", "best-effort"]));
            (stdout.contains(text) || stderr.contains(text))
                .then_some(())
                .ok_or(stdout + &stderr)
        });
    };
    let grant = |place: &str, verbs: &str, resource: &str| {
        let name = format!("{}-{}", namespace.name, resource.replace('/', "-"));
        let account = format!("{}:default", namespace.name);
        lab::kubectl(&[
            "create",
            "role",
            &name,
            "-n",
            place,
            "--verb",
            verbs,
            "--resource",
            resource,
        ]);
        lab::kubectl(&[
            "create",
            "rolebinding",
            &name,
            "-n",
            place,
            "--role",
            &name,
            "--serviceaccount",
            &account,
        ]);
    };
    expect("you may not list pods in namespace");
    grant(&namespace.name, "list", "pods");
    expect("you may not list the agents' pods");
    grant(Agent::NAMESPACE, "list", "pods");
    expect("you may not port-forward");
    grant(Agent::NAMESPACE, "get,create", "pods/portforward");
    expect("Healthy");
}

/// An agent's pod on a node that does not exist, so that there is no address to dial.
struct Ghost;

impl Ghost {
    fn raise() -> Self {
        lab::apply(
            Agent::NAMESPACE,
            "---\n{apiVersion: v1, kind: Pod, metadata: {name: ghost, labels: {app.kubernetes.io/name: cgsight}},
              spec: {nodeName: ghost, containers: [{name: agent, image: 'lab.local/busybox:1'}]}}",
        );
        let (ghost, running) = (Self, r#"{"status": {"phase": "Running"}}"#);
        lab::kubectl(&[
            "patch",
            "pod",
            "ghost",
            "-n",
            Agent::NAMESPACE,
            "--subresource",
            "status",
            "-p",
            running,
        ]);
        ghost
    }
}

impl Drop for Ghost {
    fn drop(&mut self) {
        lab::kubectl(&[
            "delete",
            "pod",
            "ghost",
            "-n",
            Agent::NAMESPACE,
            "--force",
            "--ignore-not-found",
        ]);
    }
}

#[test]
#[ignore = "needs the lab and tmux"]
fn a_dead_node_does_not_spoil_the_cluster_view() {
    let _agent = Agent::deploy();
    let _ghost = Ghost::raise();
    let terminal = Terminal::start(&format!("'{}' top -A", binary().display()), 140, 24);
    for command in ["top", "node"] {
        let (status, table, warning) = outcome(cgsight().args([command, "-A"]));
        assert!(
            status == 1 && table.contains(lab::NODE) && warning.contains("node ghost"),
            "{table}{warning}"
        );
    }
    terminal.wait("both nodes", |screen| {
        screen.contains("node ghost") && screen.lines().any(|line| line.starts_with(lab::NODE))
    });
}
