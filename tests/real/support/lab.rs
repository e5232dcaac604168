//! The running lab: its API server and its one node.
//!
//! Pod and node addresses exist only inside the guest. Reach a pod by `hostPort: 9753` or [`PortForward`].

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::process::lab_dir;
use super::{
    Daemon, Scrape, free_port, minutes, repo, run, run_with_input, tool, try_run, wait_for,
    wait_until,
};

pub const NODE: &str = "localhost";

pub fn kubeconfig() -> PathBuf {
    lab_dir().join("run/kubeconfig")
}

/// `tests/lab/lab`, for what has no function here.
pub fn command() -> Command {
    Command::new(repo("tests/lab/lab"))
}

#[track_caller]
pub fn kubectl(args: &[&str]) -> String {
    run(tool("kubectl").args(args))
}

#[track_caller]
pub fn kubectl_json(args: &[&str]) -> Value {
    serde_json::from_str(&kubectl(&[args, &["-o", "json"]].concat())).unwrap()
}

#[track_caller]
pub fn apply(namespace: &str, manifests: &str) {
    run_with_input(
        tool("kubectl").args(["apply", "-n", namespace, "-f", "-"]),
        manifests,
    );
}

/// Runs a shell script as root on the node.
#[track_caller]
pub fn ssh(script: &str) -> String {
    run(command().args(["ssh", script]))
}

#[track_caller]
pub fn put(file: &Path, destination: &str) {
    run(command().arg("put").arg(file).arg(destination));
}

pub fn has_image(name: &str) -> bool {
    ssh("ctr -n k8s.io images ls -q")
        .lines()
        .any(|line| line == name)
}

/// The directory, on the node, of a running container's cgroup.
#[track_caller]
pub fn cgroup_of(pod: &Value, container: &str) -> String {
    let lists =
        ["containerStatuses", "initContainerStatuses"].map(|list| pod["status"][list].as_array());
    let status = lists
        .into_iter()
        .flatten()
        .flatten()
        .find(|status| status["name"] == container)
        .unwrap();
    let id = status["containerID"]
        .as_str()
        .unwrap()
        .trim_start_matches("containerd://");
    let found = ssh(&format!(
        "find /sys/fs/cgroup/kubepods* -type d -name '*{id}*'"
    ));
    assert_eq!(found.lines().count(), 1, "cgroups of {container}: {found}");
    found.trim().to_owned()
}

/// The kubelet's /metrics/cadvisor.
pub fn cadvisor() -> Scrape {
    // cAdvisor tries containerd once, when the kubelet starts. If that fails it never names a container.
    let script = "id=$(systemctl show -p InvocationID --value kubelet)
        line=$(journalctl -o cat _SYSTEMD_INVOCATION_ID=$id | grep 'Registration of the containerd container')
        case $line in *successfully) exit ;; *failed*) systemctl restart kubelet ;; esac
        exit 1";
    thread_local!(static IS_CHECKED: Cell<bool> = const { Cell::new(false) });
    if !IS_CHECKED.replace(true) {
        wait_for("cAdvisor to reach containerd", minutes(5), || {
            try_run(command().args(["ssh", script]))
        });
    }
    let text = wait_for("the kubelet", minutes(2), || {
        try_run(command().arg("cadvisor"))
    });
    Scrape::parse(&text)
}

/// `kubectl port-forward` from a free loopback port, until dropped.
pub struct PortForward {
    pub port: u16,
    _kubectl: Daemon,
}

impl PortForward {
    pub fn open(namespace: &str, pod: &str, pod_port: u16) -> Self {
        let port = free_port();
        let kubectl = Daemon::spawn(
            tool("kubectl")
                .args([
                    "port-forward",
                    "--address",
                    "127.0.0.1",
                    "-n",
                    namespace,
                    pod,
                ])
                .arg(format!("{port}:{pod_port}")),
        );
        wait_until("the port forward", minutes(1), || {
            kubectl.log().contains("Forwarding from")
        });
        Self {
            port,
            _kubectl: kubectl,
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }
}
