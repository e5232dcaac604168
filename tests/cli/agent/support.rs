//! A tree of plain files, and the agent running on it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

#[path = "../../real/support/scrape.rs"]
mod scrape;
#[path = "../../real/support/wait.rs"]
mod wait;

pub use scrape::{Sample, Scrape};
pub use wait::{minutes, wait_for, wait_until};

pub fn uid(pod: u32) -> String {
    format!("00000000-0000-0000-0000-{pod:012}")
}

pub fn id(container: u32) -> String {
    format!("{container:064}")
}

pub fn pod_dir(pod: u32) -> String {
    format!("kubepods/burstable/pod{}", uid(pod))
}

pub fn container_dir(pod: u32, container: u32) -> String {
    format!("{}/{}", pod_dir(pod), id(container))
}

/// A pod with one container, `app`, which has a secret in its environment.
pub fn pod_object(pod: u32, name: &str, container: u32) -> Value {
    let app = json!({"name": "app", "image": "app:1", "env": [{"name": "PASSWORD", "value": "hunter2"}],
                     "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}});
    json!({"apiVersion": "v1", "kind": "Pod",
           "metadata": {"uid": uid(pod), "namespace": "shop", "name": name, "resourceVersion": "1"},
           "spec": {"nodeName": "node-1", "containers": [app]},
           "status": {"containerStatuses": [{"name": "app", "containerID": format!("containerd://{}", id(container))}]}})
}

/// The binary, blind to any cluster that the tests themselves run in.
pub fn cgsight() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cgsight"));
    command.env_clear().stdin(Stdio::null());
    command
}

/// Asserts exit status 2 with one line that holds each of `words`.
#[track_caller]
pub fn assert_refused(output: &Output, words: &[&str]) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(
        (output.status.code(), message.lines().count()),
        (Some(2), 1),
        "{message}"
    );
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

pub struct Tree(tempfile::TempDir);

impl Tree {
    pub fn new() -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        tree.write("", "cgroup.controllers", "cpu io memory pids");
        tree
    }

    /// A lab node's snapshot: `cgroup`, `pods.json`, `node.json` and the kubelet's `cadvisor.txt`.
    pub fn of_node(name: &str) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        let archive = format!(
            "{}/tests/fixtures/nodes/{name}.tar.gz",
            env!("CARGO_MANIFEST_DIR")
        );
        let mut tar = Command::new("tar");
        assert!(
            tar.args(["--strip-components=1", "-xzf", &archive, "-C"])
                .arg(tree.0.path())
                .status()
                .unwrap()
                .success()
        );
        tree
    }

    pub fn root(&self) -> PathBuf {
        self.beside("cgroup")
    }

    pub fn beside(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `;` separates lines.
    pub fn write(&self, cgroup: &str, file: &str, text: &str) {
        let dir = self.root().join(cgroup);
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join(file), text.replace("; ", "\n") + "\n").unwrap();
    }

    /// A cgroup and its ancestors, each with the usual files.
    pub fn add(&self, cgroup: &str) {
        let ancestors: Vec<_> = Path::new(cgroup)
            .ancestors()
            .filter_map(Path::to_str)
            .collect();
        for dir in ancestors
            .into_iter()
            .rev()
            .filter(|dir| !self.root().join(dir).join("cpu.stat").exists())
        {
            self.write(
                dir,
                "memory.events",
                "low 0; high 0; max 0; oom 0; oom_kill 0; oom_group_kill 0",
            );
            self.write(dir, "memory.stat", "anon 4096; file 0; inactive_file 0");
            self.write(dir, "memory.current", "4096");
            self.write(
                dir,
                "cpu.stat",
                "usage_usec 1000000; nr_periods 0; nr_throttled 0; throttled_usec 0",
            );
        }
    }

    pub fn remove(&self, cgroup: &str) {
        // In one step, as the kernel does.
        let grave = self.beside("removed");
        fs::rename(self.root().join(cgroup), &grave).unwrap();
        fs::remove_dir_all(grave).unwrap();
    }

    pub fn write_pods(&self, pods: &[Value]) -> String {
        let path = self.beside("pods.json");
        fs::write(&path, json!({"kind": "List", "items": pods}).to_string()).unwrap();
        format!("--pods-file={}", path.display())
    }

    pub fn run(&self, command: &str, args: &[&str]) -> Output {
        cgsight()
            .arg(command)
            .arg("--cgroup-root")
            .arg(self.root())
            .args(args)
            .output()
            .unwrap()
    }

    #[track_caller]
    pub fn dump(&self, args: &[&str]) -> Scrape {
        let output = self.run("dump", args);
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Scrape::parse(&String::from_utf8(output.stdout).unwrap())
    }
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

pub struct Agent {
    pub child: Child,
    pub address: String,
    log: tempfile::NamedTempFile,
}

impl Agent {
    pub fn start(tree: &Tree, args: &[&str]) -> Self {
        Self::spawn(cgsight().arg("--cgroup-root").arg(tree.root()).args(args))
    }

    /// Its stdout is a pipe that only the test reads.
    pub fn spawn(command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        command
            .env("CGSIGHT_LISTEN", "127.0.0.1:0")
            .stdout(Stdio::piped())
            .stderr(log.reopen().unwrap());
        let mut agent = Self {
            child: command.spawn().unwrap(),
            address: String::new(),
            log,
        };
        agent.address = wait_for("the agent to listen", minutes(1), || {
            let log = agent.log();
            let address = log
                .split_once("://")
                .and_then(|(_, rest)| rest.split_once("/metrics"));
            address
                .map(|(address, _)| address.to_owned())
                .ok_or_else(|| log.clone())
        });
        agent
    }

    /// Something else that answers as an agent does.
    pub fn serving(child: Child, address: String) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        Self {
            child,
            address,
            log,
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn send(&self, request: &str) -> Answer {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(minutes(1))).unwrap();
        // A refusal may come, and the connection close, before all of a huge request is written.
        let _ = stream.write_all(request.as_bytes());
        let mut raw = Vec::new();
        let _ = stream.read_to_end(&mut raw);
        let end = raw
            .windows(4)
            .position(|bytes| bytes == b"\r\n\r\n")
            .expect("an answer");
        let head = String::from_utf8_lossy(&raw[..end]).to_lowercase();
        Answer {
            status: head[9..12].parse().unwrap(),
            head,
            body: raw[end + 4..].to_vec(),
        }
    }

    pub fn get_with(&self, path: &str, headers: &str) -> Answer {
        self.send(&format!("GET {path} HTTP/1.0\r\n{headers}\r\n"))
    }

    pub fn get(&self, path: &str) -> Answer {
        self.get_with(path, "")
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_slice(&self.get(path).body).unwrap()
    }

    pub fn scrape(&self) -> Scrape {
        Scrape::parse(&self.get("/metrics").text())
    }

    /// Waits until a series has this value, or with `None` until there is no such series.
    #[track_caller]
    pub fn expect(&self, name: &str, labels: &[(&str, &str)], expected: Option<f64>) {
        wait_for(
            &format!("{name}{labels:?} to be {expected:?}"),
            minutes(1),
            || {
                let found: Vec<_> = self
                    .scrape()
                    .select(name, labels)
                    .iter()
                    .map(|series| series.value)
                    .collect();
                if found == Vec::from_iter(expected) {
                    Ok(())
                } else {
                    Err(format!("it is {found:?}\n{}", self.log()))
                }
            },
        );
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
