//! What is measured: the agent, two peers, and the floor.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use cgroupfs::CgroupReader;

use crate::process::Process;
use crate::stage::Stage;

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
    pub cgroup: PathBuf,
    port: u16,
}

impl Agent {
    /// At its defaults but for the CPU budget, which an emulated CPU would meet and so sample less.
    pub fn start(stage: &Stage, port: u16) -> Result<Self> {
        let cgroup = PathBuf::from(format!("/sys/fs/cgroup/rig-agent-{port}.mount"));
        let _ = fs::remove_dir(&cgroup);
        fs::create_dir(&cgroup)?;
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"echo $$ >"$0/cgroup.procs" && exec "$@""#])
            .arg(&cgroup)
            .arg("/opt/rig/cgsight");
        command.arg("--cgroup-root").arg(&stage.root).arg("--pods-file").arg(&stage.pods_file);
        command.args(["--listen", &format!("127.0.0.1:{port}"), "--cpu-budget", "1", "--log-level", "warn"]);
        let agent = Self { process: Process::spawn(&mut command)?, cgroup, port };
        wait_for("the agent", || fetch(port, "/readyz", ""))?;
        Ok(agent)
    }

    /// As Prometheus asks.
    pub fn scrape(&self) -> Result<Duration> {
        let started = Instant::now();
        fetch(self.port, "/metrics", "Accept: application/openmetrics-text\r\nAccept-Encoding: gzip\r\n")?;
        Ok(started.elapsed())
    }

    pub fn metrics(&self) -> Result<Metrics> {
        let url = format!("http://127.0.0.1:{}/metrics", self.port);
        Ok(Metrics(String::from_utf8(
            Command::new("curl").args(["-sSf", "--compressed", &url]).output()?.stdout,
        )?))
    }
}

pub struct Metrics(String);

impl Metrics {
    pub fn get(&self, start: &str) -> Result<f64> {
        let line =
            self.0.lines().find(|line| line.starts_with(start)).with_context(|| format!("no {start}"))?;
        Ok(line.rsplit(' ').next().unwrap_or_default().parse()?)
    }
}

fn every(period: Duration, mut action: impl FnMut(u64) -> Result<()>) -> Result<()> {
    let mut next = Instant::now();
    for round in 0.. {
        action(round)?;
        next = (next + period).max(Instant::now());
        std::thread::sleep(next.saturating_duration_since(Instant::now()));
    }
    Ok(())
}

/// Prints the CPU time of one sweep over the files that cgsight reads, as far as below's `cgroupfs`
/// crate knows them. It is timed by the sweep, since on an emulated CPU one can outlast its second.
pub fn peer(root: &Path) -> Result<()> {
    fn visit(cgroup: &CgroupReader) -> Result<()> {
        std::hint::black_box((
            (cgroup.read_cpu_stat()?, cgroup.read_cpu_max()?, cgroup.read_cpu_weight()?),
            (
                cgroup.read_memory_current()?,
                cgroup.read_memory_stat()?,
                cgroup.read_memory_swap_current().ok(),
            ),
            (cgroup.read_memory_events()?, cgroup.read_memory_events_local()?),
            (
                cgroup.read_memory_min()?,
                cgroup.read_memory_low()?,
                cgroup.read_memory_high()?,
                cgroup.read_memory_max()?,
            ),
            (cgroup.read_pressure()?, cgroup.read_pids_current()?, cgroup.read_io_stat().ok()),
        ));
        cgroup.child_cgroup_iter()?.try_for_each(|child| visit(&child))
    }
    let kubepods = CgroupReader::new(root.join("kubepods"))?;
    visit(&kubepods)?;
    let cpu = || Ok::<_, nix::Error>(Duration::from(nix::time::ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?));
    let before = cpu()?;
    (0..2).try_for_each(|_| visit(&kubepods))?;
    println!("{}", (cpu()? - before).as_micros() / 2);
    Ok(())
}

struct Kept {
    cpu_stat: File,
    current: File,
    detail: Vec<File>,
}

impl Kept {
    fn open(dir: &Path) -> Result<Self> {
        let open = |name| File::open(dir.join(name));
        let detail =
            ["memory.stat", "memory.peak", "memory.events", "cpu.pressure", "memory.pressure", "io.pressure"];
        let detail = detail.into_iter().map(open).collect::<Result<_, _>>()?;
        Ok(Self { cpu_stat: open("cpu.stat")?, current: open("memory.current")?, detail })
    }
}

/// The sampler's schedule of reads on kept descriptors, and nothing else. It parses one number
/// per pod, to follow that schedule. It leaves out the rescans and the rare reads, so it errs low.
pub fn floor(root: &Path) -> Result<()> {
    let subdirs = |dir: &Path| -> Result<Vec<PathBuf>> {
        Ok(fs::read_dir(dir)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect())
    };
    let mut pods = Vec::new();
    for dir in subdirs(&root.join("kubepods/burstable"))? {
        let containers = subdirs(&dir)?.iter().map(|dir| Kept::open(dir)).collect::<Result<Vec<_>>>()?;
        pods.push((Kept::open(&dir)?, containers, 0, 0));
    }
    let mut buffer = [0; 4096];
    every(Duration::from_millis(100), |tick| {
        for (index, (pod, containers, usage_at_read, usage_at_detail)) in pods.iter_mut().enumerate() {
            pod.cpu_stat.read_at(&mut buffer, 0)?;
            let digits = buffer["usage_usec ".len()..].iter().take_while(|byte| byte.is_ascii_digit());
            let usage = digits.fold(0, |total, digit| total * 10 + u64::from(digit - b'0'));
            let is_second = (tick + index as u64).is_multiple_of(10);
            let is_warm = is_second && usage != std::mem::replace(usage_at_detail, usage);
            let has_moved = usage - *usage_at_read >= 1000;
            if has_moved || is_second {
                pod.current.read_at(&mut buffer, 0)?;
                *usage_at_read = usage;
            }
            for container in containers.iter().filter(|_| has_moved || is_warm) {
                container.cpu_stat.read_at(&mut buffer, 0)?;
                container.current.read_at(&mut buffer, 0)?;
            }
            for file in containers.iter().chain([&*pod]).filter(|_| is_warm).flat_map(|kept| &kept.detail) {
                file.read_at(&mut buffer, 0)?;
            }
        }
        Ok(())
    })
}

/// Debian's netdata with its cgroups collector alone, on loopback, once it charts every cgroup.
pub fn netdata(stage: &Stage) -> Result<Process> {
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
    let dirs = ["config", "stock config", "log", "web", "cache", "lib", "home", "lock", "plugins"];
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
    fs::write(format!("{home}/state/.opt-out-from-anonymous-statistics"), "")?;
    fs::write(format!("{home}/netdata.conf"), config)?;
    let mut command = Command::new(format!("{home}/netdata"));
    command
        .args(["-D", "-c", &format!("{home}/netdata.conf")])
        .env("LD_LIBRARY_PATH", home)
        .stderr(Stdio::null());
    let process = Process::spawn(command.env("DISABLE_TELEMETRY", "1"))?;
    wait_for("netdata's charts", || {
        std::thread::sleep(Duration::from_secs(2));
        let values = fetch(19999, "/api/v1/allmetrics?format=shell&filter=*.mem_usage", "")?;
        let charted = String::from_utf8_lossy(&values).matches("# chart:").count();
        anyhow::ensure!(charted >= stage.cgroups());
        Ok(())
    })?;
    Ok(process)
}
