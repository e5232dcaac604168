//! What is measured: the agent and two peers.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use cgroupfs::CgroupReader;

use crate::cost::AgentCost;
use crate::process::{Process, every, inside, number_in, thread_cpu};
use crate::stage::{IDLE, Stage, WAKING, a_tenth};

pub fn fetch(port: u16, path: &str, headers: &str) -> Result<Vec<u8>> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n{headers}\r\n").as_bytes())?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    anyhow::ensure!(answer.get(9..12) == Some(b"200"), "{path} was refused");
    Ok(answer)
}

fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..240 {
        if let Ok(value) = attempt() {
            return Ok(value);
        }
        std::thread::sleep(Duration::from_millis(500));
    }
    bail!("{what} did not come up")
}

pub struct Agent {
    pub process: Process,
    /// A cgroup of its own, which is charged for the kernel memory behind its descriptors.
    cgroup: PathBuf,
    pub port: u16,
    /// Until it has seen which pods are asleep, and has found the pace that its budget allows.
    pub warm_up: Duration,
}

impl Agent {
    /// Unless `command_line` gives a CPU budget, it has one that never slows it down.
    pub fn start(stage: &Stage, command_line: &str, port: u16) -> Result<Self> {
        let cgroup = PathBuf::from(format!("/sys/fs/cgroup/rig-agent-{port}.mount"));
        let _ = fs::remove_dir(&cgroup);
        fs::create_dir(&cgroup)?;
        let mut words = command_line.split(' ');
        let mut command = inside(&cgroup, words.next().unwrap_or_default());
        command.args(words);
        command
            .arg("--cgroup-root")
            .arg(&stage.root)
            .arg("--pods-file")
            .arg(&stage.pods_file);
        command.args([
            "--listen",
            &format!("127.0.0.1:{port}"),
            "--log-level",
            "warn",
        ]);
        let has_budget = command_line.contains("--cpu-budget");
        command.args((!has_budget).then_some("--cpu-budget=1"));
        let agent = Self {
            warm_up: Duration::from_secs(if has_budget { 9 } else { 4 }),
            process: Process::spawn(&mut command)?,
            cgroup,
            port,
        };
        wait_for("the agent", || fetch(port, "/readyz", ""))?;
        Ok(agent)
    }

    /// As Prometheus asks.
    pub fn scrape(&self) -> Result<Duration> {
        let started = Instant::now();
        fetch(
            self.port,
            "/metrics",
            "Accept: application/openmetrics-text\r\nAccept-Encoding: gzip\r\n",
        )?;
        Ok(started.elapsed())
    }

    pub fn json(&self, path: &str) -> Result<serde_json::Value> {
        let answer = String::from_utf8(fetch(self.port, path, "")?)?;
        let (_, body) = answer.split_once("\r\n\r\n").context("no body")?;
        Ok(serde_json::from_str(body)?)
    }

    pub fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.process.id()))?.count())
    }

    /// What the kernel holds for it and cannot reclaim.
    pub fn kernel_mebibytes(&self) -> Result<f64> {
        let stat = self.cgroup.join("memory.stat").display().to_string();
        let bytes = number_in(&stat, "kernel ")? - number_in(&stat, "slab_reclaimable ")?;
        Ok(bytes as f64 / f64::from(1 << 20))
    }

    pub fn metrics(&self) -> Result<Metrics> {
        let url = format!("http://127.0.0.1:{}/metrics", self.port);
        Ok(Metrics(String::from_utf8(
            Command::new("curl")
                .args(["-sSf", "--compressed", &url])
                .output()?
                .stdout,
        )?))
    }
}

pub struct Metrics(String);

impl Metrics {
    pub fn get(&self, start: &str) -> Result<f64> {
        let line = self
            .0
            .lines()
            .find(|line| line.starts_with(start))
            .with_context(|| format!("no {start}"))?;
        Ok(line.rsplit(' ').next().unwrap_or_default().parse()?)
    }

    pub fn series(&self) -> usize {
        self.0.lines().filter(|line| !line.starts_with('#')).count()
    }
}

/// The CPU time of one sweep over 12 files of each cgroup with below's `cgroupfs`
/// crate. It is timed by the sweep, since on an emulated CPU one can outlast its second.
pub fn peer(root: &Path) -> Result<Duration> {
    const SWEEPS: u32 = 6;
    fn visit(cgroup: &CgroupReader) -> Result<()> {
        std::hint::black_box((
            (cgroup.read_cpu_stat()?, cgroup.read_cpu_max()?),
            (cgroup.read_memory_current()?, cgroup.read_memory_stat()?),
            (cgroup.read_memory_events()?, cgroup.read_memory_max()?),
            (cgroup.read_memory_high()?, cgroup.read_pids_current()?),
            (cgroup.read_pressure()?, cgroup.read_io_stat().ok()),
        ));
        cgroup
            .child_cgroup_iter()?
            .try_for_each(|child| visit(&child))
    }
    let kubepods = CgroupReader::new(root.join("kubepods"))?;
    visit(&kubepods)?;
    let before = thread_cpu()?;
    every(Duration::from_secs(1), SWEEPS.into(), |_| visit(&kubepods))?;
    Ok((thread_cpu()? - before) / SWEEPS)
}

/// One load is enough, since it reads every cgroup whatever that does.
pub fn against_netdata(agent: &str) -> Result<()> {
    let stage = Stage::new("netdata", 250, a_tenth(WAKING, IDLE))?;
    let agent = AgentCost::of(&Agent::start(&stage, agent, 9761)?)?.with_scrapes_ms();
    let (netdata, charted) = netdata(&stage)?;
    let (before, started) = (netdata.work()?, Instant::now());
    std::thread::sleep(Duration::from_secs(30));
    let cost = (netdata.work()? - before)
        .cpu
        .div_duration_f64(started.elapsed())
        * 1000.0;
    println!("\n| 250 pods, a tenth waking | ms/s |\n|---|---|\n| cgsight | {agent:.0} |");
    println!(
        "| netdata, which charts {charted} of the {} cgroups | {cost:.0} |",
        stage.cgroups()
    );
    Ok(())
}

/// Debian's netdata with its cgroups collector alone, on loopback, and how many cgroups it charts.
fn netdata(stage: &Stage) -> Result<(Process, usize)> {
    let (home, root) = ("/opt/rig/netdata", stage.root.join("kubepods"));
    let off = [
        "proc",
        "diskspace",
        "tc",
        "idlejitter",
        "statsd",
        "timex",
        "netdata monitoring",
        "enable running new plugins",
    ];
    let dirs = [
        "config",
        "stock config",
        "log",
        "web",
        "cache",
        "lib",
        "home",
        "lock",
        "plugins",
    ];
    let config = format!(
        "[global]\nrun as user = root\nupdate every = 1\nprocess scheduling policy = keep\n\
         [directories]\n{}[db]\nmode = ram\nretention = 60\n[health]\nenabled = no\n[ml]\nenabled = no\n\
         [registry]\nenabled = no\n[cloud]\nenabled = no\n[web]\nbind to = 127.0.0.1:19999\n[plugins]\n{}\
         [plugin:cgroups]\nuse unified cgroups = yes\npath to unified cgroups = {}\nmax cgroups to allow = 10000\n\
         enable by default cgroups matching = *\nsearch for cgroups in subpaths matching = *\n\
         run script to rename cgroups matching = !*\nscript to get cgroup network interfaces = /bin/true\n",
        dirs.map(|dir| format!("{dir} = {home}/state\n")).concat(),
        off.map(|plugin| format!("{plugin} = no\n")).concat(),
        root.display(),
    );
    let _ = fs::remove_dir_all(format!("{home}/state"));
    fs::create_dir_all(format!("{home}/state"))?;
    fs::write(
        format!("{home}/state/.opt-out-from-anonymous-statistics"),
        "",
    )?;
    fs::write(format!("{home}/netdata.conf"), config)?;
    let mut command = Command::new(format!("{home}/netdata"));
    command
        .args(["-D", "-c", &format!("{home}/netdata.conf")])
        .env("LD_LIBRARY_PATH", home)
        .stderr(Stdio::null());
    let process = Process::spawn(command.env("DISABLE_TELEMETRY", "1"))?;
    // It takes minutes to find them on an emulated CPU, and leaves a few out.
    let mut before = 0;
    let charted = wait_for("netdata's charts", || {
        std::thread::sleep(Duration::from_secs(20));
        let values = fetch(
            19999,
            "/api/v1/allmetrics?format=shell&filter=*.mem_usage",
            "",
        )?;
        let charted = String::from_utf8_lossy(&values).matches("# chart:").count();
        anyhow::ensure!(
            std::mem::replace(&mut before, charted) == charted && charted > stage.cgroups() / 2
        );
        Ok(charted)
    })?;
    Ok((process, charted))
}
