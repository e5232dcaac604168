//! The agent as users deploy it: the real image, installed by the chart.

use std::hash::{DefaultHasher, Hasher};
use std::sync::{Mutex, OnceLock, PoisonError};

use serde_json::Value;

use super::http::try_get_with;
use super::lab::PortForward;
use super::{Scrape, binary, lab, minutes, repo, run, tool, try_run, turn, wait_for};

/// The DaemonSet's pod. It stays when the test ends, since the next one most likely wants the same.
pub struct Agent {
    pub pod: String,
    token: OnceLock<String>,
}

impl Agent {
    pub const NAMESPACE: &str = "cgsight";
    /// The lab forwards this port of the node to loopback. The agent sees a stranger there, as Prometheus is.
    pub const ADDRESS: &str = "127.0.0.1:9753";
    pub const IMAGE_REPOSITORY: &str = "lab.local/cgsight";

    /// The agent with the chart's defaults, on a node that other tests may be using.
    pub fn deploy() -> Self {
        static DEPLOYING: Mutex<()> = Mutex::new(());
        turn::share();
        let _deploying = DEPLOYING.lock().unwrap_or_else(PoisonError::into_inner);
        Self::upgrade(&[]);
        Self::ready()
    }

    /// The same, once this test has the node to itself.
    pub fn deploy_alone() -> Self {
        Self::deploy_with(&[])
    }

    /// Takes the node, installs or upgrades the chart with these `--set` values, and waits for a ready pod.
    pub fn deploy_with(values: &[&str]) -> Self {
        Self::install(values);
        Self::ready()
    }

    /// The same, without waiting for the pod.
    pub fn install(values: &[&str]) {
        turn::take();
        Self::upgrade(values);
    }

    fn upgrade(values: &[&str]) {
        let mut helm = tool("helm");
        helm.args(["upgrade", "--install", "--reset-values", "cgsight"])
            .arg(repo("daemonset/chart"));
        helm.args([
            "-n",
            Self::NAMESPACE,
            "--create-namespace",
            "--set",
            // An emulated CPU does so little that the default budget would stretch the interval.
            "hostPort=9753,agent.cpuBudget=1",
        ]);
        helm.args([
            "--set-string",
            &format!(
                "image.repository={},image.tag={}",
                Self::IMAGE_REPOSITORY,
                Self::image_tag()
            ),
        ]);
        run(helm.args(values.iter().flat_map(|value| ["--set", value])));
    }

    /// Waits until the DaemonSet has rolled out, however it was installed.
    pub fn ready() -> Self {
        let rollout = [
            "rollout",
            "status",
            "daemonset/cgsight",
            "--timeout=8m",
            "-n",
            Self::NAMESPACE,
        ];
        if let Err(error) = try_run(tool("kubectl").args(rollout)) {
            panic!(
                "{error}\n{}",
                lab::kubectl(&["describe", "daemonsets,pods", "-n", Self::NAMESPACE])
            );
        }
        wait_for("one agent pod", minutes(2), || match &Self::pods()[..] {
            [pod] => Ok(Self {
                pod: pod["metadata"]["name"].as_str().unwrap().to_owned(),
                token: OnceLock::new(),
            }),
            pods => Err(format!("there are {}", pods.len())),
        })
    }

    /// Removes the release, if there is one, and waits until its pod is gone.
    pub fn uninstall() {
        turn::take();
        run(tool("helm").args([
            "uninstall",
            "cgsight",
            "--ignore-not-found",
            "-n",
            Self::NAMESPACE,
        ]));
        super::wait_until("the agent's pod to go", minutes(2), || {
            Self::pods().is_empty()
        });
    }

    pub fn pods() -> Vec<Value> {
        let pods =
            lab::kubectl_json(&["get", "pods", "-A", "-l", "app.kubernetes.io/name=cgsight"]);
        pods["items"].as_array().cloned().unwrap_or_default()
    }

    /// Builds the image of the binary under test and loads it on the node, once.
    pub fn image_tag() -> &'static str {
        static TAG: OnceLock<String> = OnceLock::new();
        TAG.get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            hasher.write(&std::fs::read(binary()).unwrap());
            let tag = format!("build-{:016x}", hasher.finish());
            let image = format!("{}:{tag}", Self::IMAGE_REPOSITORY);
            if !lab::has_image(&image) {
                let dir = tempfile::tempdir().unwrap();
                let archive = dir.path().join("image.tar");
                let script = repo("daemonset/image/from-binary");
                run(std::process::Command::new(script)
                    .arg(binary())
                    .arg(&image)
                    .arg(&archive));
                run(lab::command().arg("load").arg(&archive));
            }
            tag
        })
    }

    /// How users reach the API and the page.
    pub fn forward(&self) -> PortForward {
        PortForward::open(Self::NAMESPACE, &self.pod, 9753)
    }

    /// The chart's own, which the cluster made.
    pub fn token(&self) -> &str {
        self.token.get_or_init(|| {
            let decoded = "-o=go-template={{.data.token | base64decode}}";
            lab::kubectl(&[
                "get",
                "secret",
                "cgsight-metrics-token",
                "-n",
                Self::NAMESPACE,
                decoded,
            ])
        })
    }

    pub fn try_metrics(&self) -> Result<String, String> {
        try_get_with(
            &format!("http://{}/metrics", Self::ADDRESS),
            Some(self.token()),
        )
    }

    pub fn try_scrape(&self) -> Result<Scrape, String> {
        self.try_metrics().map(|text| Scrape::parse(&text))
    }

    pub fn scrape(&self) -> Scrape {
        wait_for("a scrape", minutes(1), || self.try_scrape())
    }

    /// The process's directory in the node's /proc.
    pub fn proc_dir(&self) -> String {
        let pod = lab::kubectl_json(&["get", "pod", "-n", Self::NAMESPACE, &self.pod]);
        // Under crun it is in a child of its cgroup.
        let processes = lab::ssh(&format!(
            "find {} -name cgroup.procs -exec cat {{}} +",
            lab::cgroup_of(&pod, "cgsight")
        ));
        format!("/proc/{}", processes.lines().next().unwrap())
    }

    pub fn log(&self) -> String {
        lab::kubectl(&["logs", "-n", Self::NAMESPACE, &self.pod])
    }
}
