//! Nothing that commit 3617ce3 offered is lost. Additions and corrected values pass.
//! `recommend` and the chart need other programs, and are in tests/real/host/compatibility.rs.

#[path = "../real/support/promises.rs"]
mod promises;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::agent::support::{Agent, Sample, Scrape, Tree, minutes, wait_for};
use promises::{Lines, check_promises, fields};

const COMMANDS: &str = "agent explain top incidents node record demo dump doctor recommend check allocatable completions";
/// The demo of that commit: four minutes of the lab's workloads.
const RECORDING: &str = "tests/fixtures/recording-v1.cgsight";
const FULL: &str = "--metrics=full --cadvisor-names";

fn cgsight(args: &str) -> Command {
    let binary = std::env::var_os("SAVE_PROMISES");
    let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_cgsight").into()));
    command
        .env_clear()
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(args.split_whitespace());
    command
}

fn text(args: &str) -> String {
    let output = cgsight(args).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        matches!(output.status.code(), Some(0 | 1)),
        "{args}: {errors}"
    );
    String::from_utf8(output.stdout).unwrap()
}

fn json(args: &str) -> Value {
    serde_json::from_str(&text(&format!("{args} -o json"))).unwrap()
}

fn keeps(name: &str, offered: &Lines) {
    check_promises(name, offered).unwrap_or_else(|lost| panic!("{lost}"));
}

/// A real node's files, and the flags that read them.
fn node() -> (Tree, String) {
    let tree = Tree::of_node("systemd-runc-6.12");
    let [root, pods, node] = ["cgroup", "pods.json", "node.json"].map(|name| tree.beside(name));
    let [root, pods, node] = [root.display(), pods.display(), node.display()];
    let flags = format!("--cgroup-root={root} --pods-file={pods} --node-file={node}");
    (tree, flags)
}

/// Each flag of a long help, and its short form, variable and values.
fn flags(command: &str) -> Lines {
    let (mut lines, mut flag) = (Lines::new(), String::new());
    for line in text(&format!("{command} --help")).lines() {
        let words: Vec<_> = line.split([' ', ',']).filter(|w| !w.is_empty()).collect();
        let is_flag = line.starts_with("  -") || line.starts_with("      --");
        if is_flag && let Some(long) = words.iter().find(|word| word.starts_with("--")) {
            flag = format!("cgsight {command} {long}").replace("  ", " ");
            lines.insert(flag.clone());
            lines.extend((words[0] != *long).then(|| format!("{flag} {}", words[0])));
        }
        let variable = words.iter().find_map(|word| word.strip_suffix("=]"));
        let values = match (&words[..], line.rsplit_once(": ")) {
            (_, Some((lead, list))) if lead.ends_with("values") || lead.ends_with("kinds") => {
                list.trim_end_matches(']').split(", ").collect()
            }
            (["-", value, ..], _) => vec![value.trim_end_matches(':')],
            _ => Vec::new(),
        };
        lines.extend(
            variable
                .iter()
                .chain(&values)
                .map(|it| format!("{flag} {it}")),
        );
    }
    lines
}

#[test]
fn flags_variables_and_their_values() {
    let mut offered: Lines = COMMANDS.split(' ').flat_map(flags).collect();
    assert!(text("--help").lines().count() <= 24);
    for flag in ["--version", "-V"] {
        assert!(text(flag).starts_with("cgsight "));
    }
    offered.extend(
        ["--version", "--version -V", "--help", "--help -h"].map(|it| format!("cgsight {it}")),
    );
    // With no command it takes the agent's flags, and does not list them.
    assert!(
        cgsight("--interval=1s --help")
            .output()
            .unwrap()
            .status
            .success()
    );
    offered.extend(
        flags("agent")
            .iter()
            .map(|line| line.replacen(" agent ", " ", 1)),
    );
    keeps("flags", &offered);
}

#[test]
fn fields_of_reports() {
    let (_tree, node) = node();
    let saved = format!("--recording {RECORDING}");
    let pods = "oom throttled bursty spiky page-cache guaranteed best-effort deploy/web";
    let mut reports = Vec::from_iter(pods.split(' ').map(|pod| format!("explain {pod} {saved}")));
    reports.extend([
        format!("top {saved}"),
        format!("incidents {saved}"),
        format!("node {saved} --throttling-factor 0.8 --policy tiered"),
        format!("dump {node}"),
        format!("doctor {node}"),
        "check tests/fixtures/check/shop.yaml --memory-qos tiered --node-memory 16Gi".into(),
        "allocatable --profile gke --cpu 8 --memory 16Gi --disk 20Gi --pod cpu=1,memory=1Gi".into(),
    ]);
    let of = |args: &String| fields(args.split(' ').next().unwrap(), &json(args));
    keeps("reports", &reports.iter().flat_map(of).collect());
}

/// Each metric's name with its labels' names.
fn series(text: &str) -> Lines {
    let shape = |sample: &Sample| {
        let labels = Vec::from_iter(sample.labels.keys().map(String::as_str));
        format!("{}{{{}}}", sample.name, labels.join(","))
    };
    Scrape::parse(text).samples.iter().map(shape).collect()
}

#[test]
fn metrics_of_each_profile() {
    let (_tree, node) = node();
    for (name, flags) in [
        ("metrics-minimal", "--metrics=minimal"),
        ("metrics-default", ""),
        ("metrics-full", FULL),
    ] {
        let agent = Agent::spawn(&mut cgsight(&format!("{node} {flags}")));
        // What is saved must be all that comes in time.
        if std::env::var_os("SAVE_PROMISES").is_some() {
            std::thread::sleep(std::time::Duration::from_secs(10));
        }
        wait_for(name, minutes(1), || {
            check_promises(name, &series(&agent.get("/metrics").text()))
        });
    }
}

/// On the demo of that commit, whose pods are busy and have incidents.
#[test]
fn routes_and_their_fields() {
    let mut demo = cgsight(&format!(
        "demo --listen 127.0.0.1:0 --recording {RECORDING}"
    ));
    #[allow(clippy::zombie_processes, reason = "`Agent` waits for it")]
    let mut child = demo.stdout(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stdout.take().unwrap()).lines();
    let address = said.find_map(|line| Some(line.ok()?.split_once("http://")?.1.replace('/', "")));
    let demo = Agent::serving(child, address.unwrap());
    let mut offered = series(&demo.get("/metrics").text());
    for route in "/ /page.js /page.css /healthz /readyz /metrics /api/v1/recording".split(' ') {
        offered.insert(format!("{route} {}", demo.get(route).status));
    }
    for route in [
        "snapshot",
        "incidents?after=0",
        "incidents?kind=oom&namespace=default",
        "samples?window=15m&step=10s",
        "samples?namespace=default&container=app&window=1s&step=100ms",
        "causes?window=5m",
        "no-such-route",
    ] {
        let path = format!("/api/v1/{route}");
        let answer = demo.get(&path);
        offered.insert(format!("{path} {}", answer.status));
        let body = serde_json::from_slice(&answer.body).unwrap();
        offered.extend(fields(path.split('?').next().unwrap(), &body));
    }
    keeps("routes", &offered);
}

/// Only what was recorded, since what is worked out from it may be corrected.
#[test]
fn its_recording_opens_whole() {
    let saved = format!("--recording {RECORDING}");
    let mut read = Lines::new();
    let mut note = |what: &str, items: Value, fields: [&str; 4]| {
        for item in items.as_array().unwrap() {
            let values =
                fields.map(|field| item.pointer(field).unwrap_or(&Value::Null).to_string());
            read.insert(format!("{what} {}", values.join(" ")));
        }
    };
    let incident = ["/start", "/kind", "/pod", "/container"];
    note("incident", json(&format!("incidents {saved}")), incident);
    for at in ["--at=60s", "--at=120s", "--at=180s", ""] {
        let row = [
            "/pod",
            "/container",
            "/used/memory_bytes",
            "/limits/memory_bytes",
        ];
        note(&format!("top{at}"), json(&format!("top {saved} {at}")), row);
    }
    keeps("recording", &read);
    let warnings = cgsight(&format!("incidents {saved}"))
        .output()
        .unwrap()
        .stderr;
    assert_eq!(String::from_utf8_lossy(&warnings), "");
}
