//! etcd and kube-apiserver on free loopback ports, with no controllers.

use std::fs;

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Daemon, free_port, minutes, run, tool, wait_for};

pub struct ApiServer {
    client: kube::Client,
    runtime: tokio::runtime::Runtime,
    daemons: [Daemon; 2],
    directory: TempDir,
}

impl ApiServer {
    pub fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let path = |name: &str| directory.path().join(name).display().to_string();
        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let etcd = Daemon::spawn(
            tool("etcd")
                .args(["--data-dir", &path("etcd"), "--listen-peer-urls", &peer_url])
                .args([
                    "--listen-client-urls",
                    &etcd_url,
                    "--advertise-client-urls",
                    &etcd_url,
                ]),
        );
        let (port, token) = (
            free_port().to_string(),
            format!("{:032x}", fastrand::u128(..)),
        );
        fs::write(
            path("tokens.csv"),
            format!("{token},admin,admin,system:masters\n"),
        )
        .unwrap();
        run(tool("openssl").args(["genrsa", "-out", &path("sa.key"), "2048"]));
        let api_server = Daemon::spawn(
            tool("kube-apiserver")
                .args(["--etcd-servers", &etcd_url, "--cert-dir", &path("certs")])
                .args(["--bind-address", "127.0.0.1", "--secure-port", &port])
                .args([
                    "--advertise-address",
                    "127.0.0.1",
                    "--endpoint-reconciler-type",
                    "none",
                ])
                .args([
                    "--service-cluster-ip-range",
                    "10.96.0.0/24",
                    "--token-auth-file",
                    &path("tokens.csv"),
                ])
                .args([
                    "--service-account-key-file",
                    &path("sa.key"),
                    "--service-account-issuer",
                    "test",
                ])
                .args(["--service-account-signing-key-file", &path("sa.key")])
                .args([
                    "--authorization-mode",
                    "RBAC",
                    "--disable-admission-plugins",
                    "ServiceAccount",
                ]),
        );
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "insecure-skip-tls-verify": true});
        let kubeconfig = json!({
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        });
        fs::write(path("kubeconfig"), kubeconfig.to_string()).unwrap();

        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(path("kubeconfig")).unwrap();
            let mut config =
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                    .await
                    .unwrap();
            config.proxy_url = None;
            config.try_into().unwrap()
        });
        let server = Self {
            client,
            runtime,
            daemons: [api_server, etcd],
            directory,
        };
        wait_for("the API server", minutes(5), || {
            server.send("GET", "/readyz", &Value::Null)
        });
        server
    }

    pub fn kill(&self) {
        self.daemons[0].signal(nix::sys::signal::Signal::SIGKILL);
    }

    pub fn kubeconfig(&self) -> String {
        self.directory
            .path()
            .join("kubeconfig")
            .display()
            .to_string()
    }

    /// The body of the answer, or the message of a refusal.
    fn send(&self, method: &str, path: &str, body: &Value) -> Result<String, String> {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", "application/json");
        let request = request.body(body.to_string().into_bytes()).unwrap();
        self.runtime
            .block_on(self.client.request_text(request))
            .map_err(|error| match error {
                kube::Error::Api(status) => status.message,
                other => other.to_string(),
            })
    }

    /// The object as it is stored. `namespace` is empty for a cluster-wide kind.
    pub fn create(&self, namespace: &str, object: &Value, dry_run: bool) -> Result<Value, String> {
        let version = object["apiVersion"].as_str().unwrap_or("v1");
        let root = if version == "v1" { "api" } else { "apis" };
        let scope = if namespace.is_empty() {
            String::new()
        } else {
            format!("/namespaces/{namespace}")
        };
        let kind = object["kind"].as_str().unwrap().to_lowercase();
        let plural = if kind.ends_with('s') { "es" } else { "s" };
        let query = if dry_run { "?dryRun=All" } else { "" };
        let stored = self.send(
            "POST",
            &format!("/{root}/{version}{scope}/{kind}{plural}{query}"),
            object,
        )?;
        Ok(serde_json::from_str(&stored).unwrap())
    }

    pub fn create_namespace(&self, name: &str) {
        self.create(
            "",
            &json!({"kind": "Namespace", "metadata": {"name": name}}),
            false,
        )
        .unwrap();
    }

    /// A quota also gets the status that its controller would write, with the use that `object` gives.
    pub fn create_policy(&self, namespace: &str, object: &Value) -> Result<(), String> {
        let mut stored = self.create(namespace, object, false)?;
        if object["kind"] == "ResourceQuota" {
            stored["status"] =
                json!({"hard": stored["spec"]["hard"], "used": object["status"]["used"]});
            let name = object["metadata"]["name"].as_str().unwrap();
            self.send(
                "PUT",
                &format!("/api/v1/namespaces/{namespace}/resourcequotas/{name}/status"),
                &stored,
            )
            .unwrap();
        }
        Ok(())
    }
}
