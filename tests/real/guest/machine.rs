//! A real kernel with many CPUs, the agent on it, and services whose demand and latency are known.
//!
//! The guest's clock counts instructions, so no figure depends on how busy the host is.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

const GUEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/guest");
/// An instruction takes 2^SHIFT ns. CPUs are billed for each other's, so less is more exact.
const SHIFT: u32 = 1;
/// Busy CPUs take turns, and all have had one in this time.
const ROUND_NS: u32 = 400_000;
/// `explain` leaves out a container's first 5 s.
pub const SECONDS: u32 = 20;

/// The arguments of `tests/guest/service.c`: threads, arrivals a second, requests in each, ms of work.
#[derive(Clone, Copy, Debug)]
pub struct Service(pub u32, pub f64, pub u32, pub f64);

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {} {}", self.0, self.1, self.2, self.3)
    }
}

/// The contents of `cpu.max`.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub container: Option<f64>,
    pub pod: Option<f64>,
    pub period_usec: u32,
}

impl Limits {
    /// As the kubelet sets them for a pod of one container.
    pub fn of(cores: Option<f64>) -> Self {
        Self {
            container: cores,
            pod: cores,
            period_usec: 100_000,
        }
    }
}

/// One run of a service: the truth, and what the agent said while it ran.
#[derive(Clone, Debug)]
pub struct Trial {
    pub demand_cores: f64,
    pub p99_ms: f64,
    pub dropped_share: f64,
    pub explanation: Value,
    /// `/api/v1/causes`, over the whole run.
    pub cause: Value,
    /// The container's series in `/metrics`.
    pub metrics: String,
}

impl Trial {
    pub fn finding(&self, verdict: &str) -> Option<&Value> {
        let findings = self.explanation["findings"].as_array()?;
        findings
            .iter()
            .find(|finding| finding["verdict"] == verdict)
    }

    pub fn metric(&self, suffix: &str) -> Option<f64> {
        let name = format!("cgsight_container_{suffix}{{");
        let line = self.metrics.lines().find(|line| line.starts_with(&name))?;
        line.rsplit(' ').next()?.parse().ok()
    }
}

pub struct Machine {
    child: Child,
    output: BufReader<ChildStdout>,
    /// The clock counts instructions and arrivals are seeded, so a trial need not be run twice.
    trials: BTreeMap<String, Trial>,
}

impl Machine {
    pub fn boot(kernel: &str, cpus: u32, agent: &Path) -> Self {
        let files = tempfile::tempdir().unwrap();
        let path = |name| files.path().join(name);
        let succeeds =
            |command: &mut Command| assert!(command.status().unwrap().success(), "{command:?}");
        succeeds(
            Command::new("cc")
                .args([
                    "-O2",
                    "-static",
                    "-pthread",
                    &format!("{GUEST}/service.c"),
                    "-lm",
                    "-o",
                ])
                .arg(path("service"))
                .arg(format!("-DTURN={}", (ROUND_NS / cpus.max(4)) >> SHIFT)),
        );
        succeeds(
            Command::new("strip")
                .arg(agent)
                .arg("-o")
                .arg(path("cgsight")),
        );
        let mut child = Command::new(format!("{GUEST}/guest"))
            .args([kernel, &cpus.to_string(), "-"])
            .args([path("service"), path("cgsight")])
            .arg(format!("{GUEST}/pods.sh"))
            .env("GUEST_SECONDS", "14400")
            .env("GUEST_SHIFT", SHIFT.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut machine = Self {
            output: BufReader::new(child.stdout.take().unwrap()),
            child,
            trials: BTreeMap::new(),
        };
        machine.read_until("ready");
        machine.run(". /bin/pods.sh");
        machine
    }

    fn read_until(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(&format!("{end}\n")) {
            let length = self.output.read_line(&mut text).unwrap();
            assert!(length > 0, "the guest stopped after: {text}");
        }
        text[..text.len() - end.len() - 1].to_owned()
    }

    /// Runs one line of shell, with the functions of `tests/guest/pods.sh`.
    pub fn run(&mut self, line: &str) -> String {
        let input = self.child.stdin.as_mut().unwrap();
        writeln!(input, "{line}; echo end-of-output").unwrap();
        self.read_until("end-of-output")
    }

    pub fn json(&mut self, line: &str) -> Value {
        let text = self.run(line);
        serde_json::from_str(&text).unwrap_or_else(|_| panic!("{line}: {text}"))
    }

    /// Starts an agent that knows the pods `app` and `neighbour`, which are idle in `$app` and
    /// `$neighbour`. `$sidecar` is a second container of `app`.
    pub fn start(&mut self, limits: Limits) {
        let cpu = |cores: f64| json!({"cpu": format!("{}m", (cores * 1000.0).round())});
        let limited = |cores: Option<f64>| cores.map_or(json!({}), cpu);
        let container = |name, cores| {
            json!({"name": name, "image": "service",
            "resources": {"requests": cpu(0.01), "limits": limited(cores)}})
        };
        let status = |name, digit: &str| {
            json!({"name": name, "restartCount": 0, "ready": true,
            "containerID": format!("containerd://{}", digit.repeat(64)), "state": {"running": {}}})
        };
        let pod = |name, digit, spec: Value, statuses: Value| {
            json!({
            "metadata": {"name": name, "namespace": "default",
                "uid": format!("00000000-0000-0000-0000-00000000000{digit}")},
            "spec": spec,
            "status": {"phase": "Running", "qosClass": "Burstable", "containerStatuses": statuses}})
        };
        let mut app =
            json!({"containers": [container("app", limits.container), container("sidecar", None)]});
        if limits.pod != limits.container {
            app["resources"] = json!({"limits": limited(limits.pod)});
        }
        let neighbour = json!({"containers": [container("hog", None)]});
        let pods = json!({"kind": "List", "items": [
            pod("app", 1, app, json!([status("app", "1"), status("sidecar", "3")])),
            pod("neighbour", 2, neighbour, json!([status("hog", "2")])),
        ]});
        let [container, pod] = [limits.container, limits.pod].map(|cores| {
            let quota =
                cores.map(|cores| (cores * f64::from(limits.period_usec)).round().to_string());
            format!(
                "{} {}",
                quota.as_deref().unwrap_or("max"),
                limits.period_usec
            )
        });
        assert_eq!(
            self.run(&format!("start '{container}' '{pod}' '{pods}'")),
            ""
        );
    }

    pub fn explain(&mut self) -> Value {
        self.json("explain")["pods"][0].take()
    }

    pub fn stop(&mut self) {
        self.run("stop");
    }

    pub fn trial(&mut self, service: Service, limit_cores: Option<f64>) -> Trial {
        self.trial_with(service, Limits::of(limit_cores), "true")
    }

    /// `beside` is a line of shell that runs first.
    pub fn trial_with(&mut self, service: Service, limits: Limits, beside: &str) -> Trial {
        let key = format!("{service} {limits:?} {beside}");
        if let Some(trial) = self.trials.get(&key) {
            return trial.clone();
        }
        self.start(limits);
        let truth = self.json(&format!("{beside}; serve {service} {SECONDS}"));
        let number = |name: &str| truth[name].as_f64().unwrap();
        let trial = Trial {
            demand_cores: number("demand_cores"),
            p99_ms: number("p99_ms"),
            dropped_share: 1.0 - number("served") / number("sent"),
            explanation: self.json("cat /tmp/explanation")["pods"][0].take(),
            cause: self.json("cat /tmp/causes")[0].take(),
            metrics: self.run("grep 'container=\"app\"' /tmp/metrics"),
        };
        self.stop();
        self.trials.insert(key, trial.clone());
        trial
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if let Some(input) = &mut self.child.stdin {
            let _ = writeln!(input, "exit");
        }
        let _ = self.child.wait();
    }
}
