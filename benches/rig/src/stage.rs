//! A kubepods tree of real cgroups, with a process in every container.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use nix::time::ClockId;

use crate::process::{Process, every, rig};

/// How a container uses the CPU: so many microseconds, every so many milliseconds.
#[derive(Clone, Copy)]
pub enum Habit {
    Idle,
    Every { millis: u64, burn_us: u64 },
}

/// A pod's, in the order of [`CONTAINERS`].
pub type Load = [Habit; 2];

pub const IDLE: Load = [Habit::Idle; 2];
/// Two CPUs cannot give 500 containers more than a wake-up in every tick.
pub const WAKING: Load = [Habit::Every {
    millis: 100,
    burn_us: 0,
}; 2];
/// Enough that the agent samples the app in full on every tick.
pub const BUSY: Load = [
    Habit::Every {
        millis: 100,
        burn_us: 5200,
    },
    Habit::Every {
        millis: 1000,
        burn_us: 0,
    },
];

pub fn a_tenth(load: Load, rest: Load) -> impl Fn(usize) -> Load {
    move |pod| if pod.is_multiple_of(10) { load } else { rest }
}

pub struct Stage {
    pub root: PathBuf,
    pub pods_file: PathBuf,
    pub pods: usize,
    processes: Vec<Process>,
}

pub const CONTAINERS: [&str; 2] = ["app", "sidecar"];

pub fn uid(pod: usize) -> String {
    format!(
        "{:08x}-4a11-4fd3-a30d-{pod:012x}",
        (pod as u32).wrapping_mul(0x9e37_79b9)
    )
}

fn container_id(pod: usize, container: usize) -> String {
    format!(
        "{:016x}",
        ((pod * 2 + container + 1) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    )
    .repeat(4)
}

fn make_parent(dir: &Path) -> Result<()> {
    fs::create_dir(dir)?;
    Ok(fs::write(
        dir.join("cgroup.subtree_control"),
        "+cpu +memory +io +pids",
    )?)
}

pub fn remove_tree(dir: &Path) {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_tree(&entry.path());
        }
    }
    let _ = fs::remove_dir(dir);
}

impl Stage {
    pub fn new(name: &str, pods: usize, load: impl Fn(usize) -> Load) -> Result<Self> {
        // An agent that reads the whole node passes over mount units, and so does not count these.
        let root = PathBuf::from(format!("/sys/fs/cgroup/rig-{name}.mount"));
        remove_tree(&root);
        fs::write(
            "/sys/fs/cgroup/cgroup.subtree_control",
            "+cpu +memory +io +pids",
        )?;
        let pods_file = PathBuf::from(format!("/tmp/rig-{name}/pods.json"));
        let mut stage = Self {
            root,
            pods_file,
            pods,
            processes: Vec::new(),
        };
        for dir in ["", "kubepods", "kubepods/burstable"] {
            make_parent(&stage.root.join(dir))?;
        }
        for pod in 0..pods {
            let processes = stage.start_pod(pod, load(pod))?;
            stage.processes.extend(processes);
        }
        let items: Vec<_> = (0..pods).map(pod_json).collect();
        fs::create_dir_all(format!("/tmp/rig-{name}"))?;
        fs::write(
            &stage.pods_file,
            format!(r#"{{"kind": "List", "items": [{}]}}"#, items.join(",")),
        )?;
        Ok(stage)
    }

    pub fn cgroups(&self) -> usize {
        self.pods * (1 + CONTAINERS.len())
    }

    pub fn pod_dir(&self, pod: usize) -> PathBuf {
        self.root
            .join(format!("kubepods/burstable/pod{}", uid(pod)))
    }

    pub fn container_dir(&self, pod: usize, container: usize) -> PathBuf {
        self.pod_dir(pod).join(container_id(pod, container))
    }

    pub fn start_pod(&self, pod: usize, load: Load) -> Result<Vec<Process>> {
        make_parent(&self.pod_dir(pod))?;
        let start = |container| {
            let dir = self.container_dir(pod, container);
            fs::create_dir(&dir)?;
            fs::write(dir.join("cpu.max"), "50000 100000")?;
            fs::write(dir.join("memory.max"), "134217728")?;
            let process = match load[container] {
                Habit::Idle => Process::spawn(Command::new("busybox").args(["sleep", "86400"]))?,
                Habit::Every { millis, burn_us } => Process::spawn(
                    rig()?
                        .arg("work")
                        .arg(millis.to_string())
                        .arg(burn_us.to_string()),
                )?,
            };
            fs::write(dir.join("cgroup.procs"), process.id().to_string())?;
            Ok(process)
        };
        (0..CONTAINERS.len()).map(start).collect()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let _ = fs::write(self.root.join("cgroup.kill"), "1");
        self.processes.clear();
        remove_tree(&self.root);
    }
}

fn pod_json(pod: usize) -> String {
    let each = |describe: &dyn Fn(usize, &str) -> String| {
        CONTAINERS
            .iter()
            .enumerate()
            .map(|(index, name)| describe(index, name))
            .collect::<Vec<_>>()
            .join(",")
    };
    let resources = r#"{"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "500m", "memory": "128Mi"}}"#;
    let specs = each(&|_, name| {
        format!(
            r#"{{"name": "{name}", "image": "registry.example/{name}:1.2.3", "resources": {resources}}}"#
        )
    });
    let statuses = each(&|index, name| {
        let state = r#"{"running": {"startedAt": "2026-01-01T00:00:00Z"}}"#;
        format!(
            r#"{{"name": "{name}", "containerID": "containerd://{}", "state": {state}}}"#,
            container_id(pod, index)
        )
    });
    format!(
        r#"{{"metadata": {{"namespace": "team-{}", "name": "checkout-7d9f8b6c5-{pod:05}", "uid": "{}"}},
            "spec": {{"containers": [{specs}]}}, "status": {{"containerStatuses": [{statuses}]}}}}"#,
        pod % 10,
        uid(pod)
    )
}

/// A container's process. Its memory moves too, as a real one's does.
pub fn work(every_ms: u64, burn_us: u64) -> Result<()> {
    let cpu = || Ok::<_, nix::Error>(Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?));
    let mut heap = Vec::new();
    every(Duration::from_millis(every_ms), u64::MAX, |round| {
        if burn_us > 0 {
            let until = cpu()? + Duration::from_micros(burn_us);
            heap.resize(1 + (round as usize % 64) * 8192, 1u8);
            heap.shrink_to_fit();
            while cpu()? < until {}
        }
        Ok(())
    })
}
