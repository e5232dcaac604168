//! An API server with the chart's objects, one node, and an agent's pod that can be reached.

use std::fs;
use std::net::TcpStream;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::host::admission::api_server::ApiServer;
use crate::support::{
    Daemon, LAB_RECORDING, cgsight, free_port, minutes, outcome, repo, run, run_with_input, tool,
    wait_until,
};

pub struct Cluster {
    pub agent_port: u16,
    kubelet_port: u16,
    pub server: ApiServer,
    directory: TempDir,
    _daemons: [Daemon; 2],
}

pub fn wait_for_port(port: u16) {
    wait_until("a port to open", minutes(2), || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
}

impl Cluster {
    pub fn start() -> Self {
        let (directory, agent_port, kubelet_port) =
            (TempDir::new().unwrap(), free_port(), free_port());
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=n1 -out crt -keyout key";
        run(tool("openssl")
            .args(request.split(' '))
            .current_dir(&directory));
        let mut kubelet = tool("python3");
        kubelet.arg(repo("tests/real/host/kubeconfig/kubelet.py"));
        kubelet.args([&kubelet_port.to_string(), "crt", "key"]);
        let listen = format!("--listen=127.0.0.1:{agent_port}");
        let cluster = Self {
            _daemons: [
                Daemon::spawn(kubelet.current_dir(&directory)),
                Daemon::spawn(cgsight().args(["demo", &listen, "--recording", LAB_RECORDING])),
            ],
            server: ApiServer::start(),
            agent_port,
            kubelet_port,
            directory,
        };
        cluster.server.create_namespace("cgsight");
        let access =
            "access.enabled=true,access.subjects[0].kind=Group,access.subjects[0].name=on-call";
        let mut helm = tool("helm");
        helm.args(["template", "cgsight"])
            .arg(repo("daemonset/chart"));
        helm.args([
            "-n",
            "cgsight",
            "--set",
            access,
            "--set=priorityClassName=,dashboards.enabled=false",
        ]);
        cluster.kubectl(&["create", "-f", "-"], &run(&mut helm));
        cluster.add_node("n1", json!({"kubernetes.io/os": "linux"}));
        cluster.add_pod("cgsight", agent_port);
        [agent_port, kubelet_port]
            .into_iter()
            .for_each(wait_for_port);
        cluster
    }

    pub fn path(&self, name: &str) -> String {
        self.directory.path().join(name).display().to_string()
    }

    pub fn write(&self, name: &str, text: &str) -> String {
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    /// The path of a changed copy of the administrator's kubeconfig.
    pub fn kubeconfig(&self, change: impl FnOnce(&mut Value)) -> String {
        let text = fs::read_to_string(self.server.kubeconfig()).unwrap();
        let mut config = serde_json::from_str(&text).unwrap();
        change(&mut config);
        self.write(
            &format!("kubeconfig-{}", fastrand::u64(..)),
            &config.to_string(),
        )
    }

    fn kubectl(&self, args: &[&str], input: &str) {
        run_with_input(
            tool("kubectl")
                .args(args)
                .env("KUBECONFIG", self.server.kubeconfig()),
            input,
        );
    }

    pub fn add_node(&self, name: &str, labels: Value) {
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet_port}},
        });
        let node =
            json!({"kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status});
        self.server.create("", &node, false).unwrap();
    }

    /// A ready pod on n1 that stands for the program on a loopback port.
    pub fn add_pod(&self, name: &str, port: u16) {
        self.add_pod_on("n1", name, name, port);
    }

    /// A further node, whose agent is the program on a loopback port.
    pub fn add_agent(&self, node: &str, port: u16) {
        self.add_node(node, json!({}));
        self.add_pod_on(node, &format!("cgsight-{node}"), "cgsight", port);
    }

    fn add_pod_on(&self, node: &str, name: &str, app: &str, port: u16) {
        let container = json!({"name": app, "image": app, "ports": [{"name": "metrics", "containerPort": port}]});
        let metadata = json!({"name": name, "labels": {"app.kubernetes.io/name": app}});
        let pod = json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": node, "containers": [container]}});
        self.server.create("cgsight", &pod, false).unwrap();
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        self.kubectl(
            &[
                "patch",
                "pod",
                name,
                "-n",
                "cgsight",
                "--subresource=status",
                "-p",
                &ready.to_string(),
            ],
            "",
        );
    }

    pub fn assert_every_command_works(&self, kubeconfig: &str) {
        let (recording, manifests) = (
            self.path("recording"),
            repo("tests/fixtures/check/shop.yaml"),
        );
        for (args, expected) in [
            (&["top", "-A"][..], "default/throttled"),
            (&["explain", "throttled", "--node", "n1"], "throttled"),
            (&["incidents", "-A", "-o", "json"], "\"cause\""),
            (&["record", "--force", &recording], "cgsight"),
            (
                &["check", "--live", manifests.to_str().unwrap()],
                "Checked 2 workloads",
            ),
            (&["doctor", "--cluster"], "you reached"),
        ] {
            let (status, stdout, stderr) =
                outcome(cgsight().args(args).env("KUBECONFIG", kubeconfig));
            let said = stdout + &stderr;
            assert!(status < 2 && said.contains(expected), "{args:?}: {said}");
        }
    }
}
