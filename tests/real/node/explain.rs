//! `explain`, `top`, `incidents` and `record` from outside the node, with only a kubeconfig.

use serde_json::{Value, json};

use crate::support::{
    Agent, Daemon, Namespace, Terminal, binary, cgsight, lab, minutes, outcome, repo, run, tool,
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
    let namespace = Namespace::shared_workloads();
    let pods = VERDICTS.map(|(target, verdict)| wait_for_verdict(&namespace, target, verdict));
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

/// Those of tests/lab/incidents.yaml.
const INCIDENTS: [(&str, &str); 4] = [
    ("too-big", "not-running"),
    ("job/migrate", "crashed"),
    ("too-small", "oom-killed"),
    ("slow-start", "throttled"),
];

fn stage_incidents() -> Namespace {
    let namespace = Namespace::create("on-call");
    namespace.apply(&std::fs::read_to_string(repo("tests/lab/incidents.yaml")).unwrap());
    for (target, verdict) in INCIDENTS {
        wait_for_verdict(&namespace, target, verdict);
    }
    namespace
}

/// The arguments for kubectl that `explain` advises.
fn resize(namespace: &Namespace, pod: &str) -> Vec<String> {
    wait_for("a resize", minutes(3), || {
        let mut answer = json_of(&["explain", pod, "-n", &namespace.name])?;
        let resize = answer["pods"][0]["patch"]["resize"].take();
        serde_json::from_value::<Vec<String>>(resize).map_err(|_| answer.to_string())
    })
}

#[test]
#[ignore = "needs the lab"]
fn one_list_has_the_incidents_and_their_patches_pass_a_dry_run() {
    let _agent = Agent::deploy();
    let namespace = stage_incidents();
    let explain = |args: &[&str]| {
        outcome(
            cgsight()
                .args(["explain", "-n", &namespace.name])
                .args(args),
        )
    };
    wait_for("the list, with the probe's kill", minutes(8), || {
        let (status, list, error) = explain(&[]);
        let has_all = INCIDENTS.iter().all(|(target, _)| list.contains(target));
        let is_right = status == 1 && has_all && list.contains("so its liveness probe failed");
        is_right.then_some(()).ok_or(list + &error)
    });
    let (status, _, error) = explain(&["too-smal"]);
    assert!(
        status == 2 && error.contains("did you mean too-small?"),
        "{error}"
    );

    for pod in ["too-small", "slow-start"] {
        run(tool("kubectl")
            .args(resize(&namespace, pod))
            .arg("--dry-run=server"));
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_resize_cures_a_kill_by_a_probe_and_an_oom_kill() {
    let _agent = Agent::deploy();
    let namespace = stage_incidents();
    for pod in ["too-small", "slow-start"] {
        run(tool("kubectl").args(resize(&namespace, pod)));
        wait_for("the cure", minutes(8), || {
            let answer = json_of(&["explain", pod, "-n", &namespace.name])?;
            let is_cured = answer["pods"][0]["cured"][0].is_string();
            is_cured
                .then_some(())
                .ok_or(answer["pods"][0]["findings"].to_string())
        });
    }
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
            let words = Vec::from_iter(stdout.split_whitespace()).join(" ") + &stderr;
            words.contains(text).then_some(()).ok_or(words)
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
    expect("Only its status and events were read: you may not list the agents' pods");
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
    let _agent = Agent::deploy_alone();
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
