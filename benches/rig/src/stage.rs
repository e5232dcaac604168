//! A kubepods tree of real cgroups, with a process in every container.

use std::fmt::{Display, Formatter};
use std::fs;
use std::num::ParseIntError;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use anyhow::Result;

use crate::process::{Process, cpus, inside, number_in, pin, rig};

/// How a container uses the CPU: so many microseconds, every so many milliseconds.
#[derive(Clone, Copy)]
pub enum Habit {
    Idle,
    Every {
        millis: u64,
        burn_us: u64,
    },
    /// At random times.
    Serving {
        seed: u64,
        per_second: u64,
        burn_us: u64,
    },
}

/// A pod's, in the order of [`CONTAINERS`].
pub type Load = [Habit; 2];

pub const IDLE: Load = [Habit::Idle; 2];
/// Two CPUs cannot give 500 containers more than a wake-up in every tick.
pub const WAKING: Load = [Habit::Every {
    millis: 100,
    burn_us: 0,
}; 2];

pub fn a_tenth(load: Load, rest: Load) -> impl Fn(usize) -> Load {
    move |pod| if pod.is_multiple_of(10) { load } else { rest }
}

/// `110` is so many pods of an app and a sidecar. In `110x1` each has an app and a sandbox.
#[derive(Clone, Copy)]
pub struct Pods {
    pub count: usize,
    pub containers: usize,
}

impl From<usize> for Pods {
    fn from(count: usize) -> Self {
        let containers = CONTAINERS.len();
        Self { count, containers }
    }
}

impl FromStr for Pods {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.strip_suffix("x1") {
            Some(count) => Self {
                count: count.parse()?,
                containers: 1,
            },
            None => text.parse::<usize>()?.into(),
        })
    }
}

impl Display for Pods {
    fn fmt(&self, out: &mut Formatter) -> std::fmt::Result {
        write!(
            out,
            "{} pods of {}",
            self.count,
            CONTAINERS[..self.containers].join(" and ")
        )
    }
}

pub struct Stage {
    pub root: PathBuf,
    pub pods_file: PathBuf,
    pub pods: usize,
    /// In each pod.
    pub containers: usize,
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
    pub fn new(name: &str, pods: impl Into<Pods>, load: impl Fn(usize) -> Load) -> Result<Self> {
        let Pods {
            count: pods,
            containers,
        } = pods.into();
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
            containers,
            processes: Vec::new(),
        };
        for dir in ["", "kubepods", "kubepods/burstable"] {
            make_parent(&stage.root.join(dir))?;
        }
        // The guest's time passes at no cost while nothing runs.
        fs::write(stage.root.join("cgroup.freeze"), "1")?;
        for pod in 0..pods {
            let processes = stage.start_pod(pod, load(pod))?;
            stage.processes.extend(processes);
        }
        let items: Vec<_> = (0..pods).map(|pod| pod_json(pod, containers)).collect();
        fs::create_dir_all(format!("/tmp/rig-{name}"))?;
        fs::write(
            &stage.pods_file,
            format!(r#"{{"kind": "List", "items": [{}]}}"#, items.join(",")),
        )?;
        fs::write(stage.root.join("cgroup.freeze"), "0")?;
        Ok(stage)
    }

    /// For the guest whose clock counts instructions. It would bill a contender for whatever the pods
    /// run each time that the kernel hands over, as a read of `cpu.stat` does once for each CPU. So the
    /// pods leave CPU 0 to the caller and its children, and an idle task there moves the clock.
    pub fn on_counted_clock(
        name: &str,
        pods: impl Into<Pods>,
        load: impl Fn(usize) -> Load,
    ) -> Result<Self> {
        let mut stage = Self::new(name, pods, load)?;
        let cpus = format!("1-{}", cpus()? - 1);
        fs::write(stage.root.join("cpuset.cpus"), cpus)?;
        pin(|cpu| cpu == 0)?;
        let idle = Path::new("/sys/fs/cgroup/rig-clock.mount");
        fs::create_dir_all(idle)?;
        fs::write(idle.join("cpu.idle"), "1")?;
        let clock = Process::spawn(inside(idle, std::env::current_exe()?).arg("clock"))?;
        stage.processes.push(clock);
        Ok(stage)
    }

    /// Lets the pods' own work move the clock, as in a guest that is not set up to measure cost.
    pub fn stop_clock(&mut self) -> Result<()> {
        self.processes.pop();
        fs::write(self.root.join("cpuset.cpus"), format!("0-{}", cpus()? - 1))?;
        pin(|_| true)
    }

    /// The first container of each pod may then use so much of each 100 ms.
    pub fn set_quotas(&self, quota_us: u64) -> Result<()> {
        for pod in 0..self.pods {
            let file = self.container_dir(pod, 0).join("cpu.max");
            fs::write(file, format!("{quota_us} 100000"))?;
        }
        Ok(())
    }

    /// Of the first container of each pod, so far.
    pub fn throttled_periods(&self) -> Result<u64> {
        let of_pod = |pod| {
            let file = self.container_dir(pod, 0).join("cpu.stat");
            number_in(&file.display().to_string(), "nr_throttled ")
        };
        (0..self.pods).map(of_pod).sum()
    }

    /// Freezes the other pods, which then look as if they slept.
    pub fn run_only(&self, is_running: impl Fn(&usize) -> bool) -> Result<()> {
        for pod in 0..self.pods {
            let state = if is_running(&pod) { "0" } else { "1" };
            fs::write(self.pod_dir(pod).join("cgroup.freeze"), state)?;
        }
        Ok(())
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
        let limit = |dir: &Path, containers: usize| {
            fs::write(
                dir.join("cpu.max"),
                format!("{} 100000", containers * 50_000),
            )?;
            fs::write(dir.join("memory.max"), (containers << 27).to_string())
        };
        limit(&self.pod_dir(pod), self.containers)?;
        let start = |container| {
            let dir = self.container_dir(pod, container);
            fs::create_dir(&dir)?;
            let mut habit = Habit::Idle;
            if container < self.containers {
                limit(&dir, 1)?;
                habit = load[container];
            }
            let process = match habit {
                Habit::Idle => Process::spawn(Command::new("busybox").args(["sleep", "86400"]))?,
                Habit::Every { millis, burn_us } => Process::spawn(
                    rig()?
                        .arg("work")
                        .arg(millis.to_string())
                        .arg(burn_us.to_string()),
                )?,
                Habit::Serving {
                    seed,
                    per_second,
                    burn_us,
                } => Process::spawn(
                    rig()?
                        .arg("serve")
                        .args([seed, per_second, burn_us].map(|it| it.to_string())),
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
        let _ = pin(|_| true);
        remove_tree(&self.root);
    }
}

fn pod_json(pod: usize, containers: usize) -> String {
    let each = |describe: &dyn Fn(usize, &str) -> String| {
        CONTAINERS[..containers]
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
