//! A test's own pods.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde_json::Value;

use super::{lab, minutes, repo, tool, try_run, turn, wait_for};

/// A namespace with a name of its own. Dropping it removes its pods and waits until they are gone.
pub struct Namespace {
    pub name: String,
}

impl Namespace {
    pub fn create(prefix: &str) -> Self {
        turn::share();
        let name = format!("{prefix}-{:04x}", fastrand::u16(..));
        lab::kubectl(&["create", "namespace", &name]);
        let namespace = Self { name };
        wait_for("the default service account", minutes(2), || {
            namespace.try_kubectl(&["get", "serviceaccount", "default"])
        });
        namespace
    }

    /// All of tests/lab/workloads.yaml, for tests that only look. Starting a pod is what costs most on an
    /// emulated node, so tests that run side by side get the same ones.
    pub fn shared_workloads() -> Arc<Self> {
        static SHARED: Mutex<Weak<Namespace>> = Mutex::new(Weak::new());
        // The agent must see them from their start.
        super::Agent::deploy();
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        shared.upgrade().unwrap_or_else(|| {
            let namespace = Arc::new(Self::create("workloads"));
            namespace.apply(&std::fs::read_to_string(repo("tests/lab/workloads.yaml")).unwrap());
            *shared = Arc::downgrade(&namespace);
            namespace
        })
    }

    fn try_kubectl(&self, args: &[&str]) -> Result<String, String> {
        try_run(tool("kubectl").args(["-n", &self.name]).args(args))
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.try_kubectl(args)
            .unwrap_or_else(|error| panic!("{error}"))
    }

    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        lab::apply(&self.name, manifests);
    }

    /// Starts these workloads of tests/lab/workloads.yaml, without waiting for them.
    pub fn start_workloads(&self, names: &[&str]) {
        let file = std::fs::read_to_string(repo("tests/lab/workloads.yaml")).unwrap();
        let document = |name: &&str| {
            let metadata = format!("\nmetadata: {{name: {name}}}\n");
            let found = file
                .split("\n---\n")
                .find(|document| document.contains(&metadata));
            found.unwrap_or_else(|| panic!("workloads.yaml has no {name}"))
        };
        self.apply(
            &names
                .iter()
                .map(document)
                .collect::<Vec<_>>()
                .join("\n---\n"),
        );
    }

    /// Waits until the pod of this name, or a pod of the workload of this name, runs, and returns it.
    #[track_caller]
    pub fn running_pod(&self, name: &str) -> Value {
        wait_for(&format!("pod {name} to run"), minutes(8), || {
            let pods = lab::kubectl_json(&["get", "pods", "-n", &self.name]);
            let pod = pods["items"].as_array().into_iter().flatten().find(|pod| {
                let generated = pod["metadata"]["generateName"].as_str().unwrap_or_default();
                pod["metadata"]["name"] == name || generated.starts_with(&format!("{name}-"))
            });
            match pod {
                Some(pod) if pod["status"]["phase"] == "Running" => Ok(pod.clone()),
                Some(pod) => Err(pod["status"].to_string()),
                None => Err("there is no such pod".to_owned()),
            }
        })
    }

    pub fn delete_pods(&self) -> Result<String, String> {
        // An owner would give its pods their whole grace period, which a sleeping process sits out.
        let owners = "deployments,replicasets,daemonsets,statefulsets,jobs";
        self.try_kubectl(&[
            "delete",
            owners,
            "--all",
            "--cascade=orphan",
            "--timeout=1m",
        ])?;
        self.try_kubectl(&["delete", "pods", "--all", "--now", "--timeout=3m"])
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::env::var_os("LAB_KEEP_PODS").is_some() {
            return;
        }
        let deleted = self.delete_pods();
        if let Err(error) =
            deleted.and(self.try_kubectl(&["delete", "namespace", &self.name, "--wait=false"]))
        {
            eprintln!("cleaning up: {error}");
        }
    }
}
