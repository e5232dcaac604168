//! `explain`, `top`, `incidents`, `node`, `record` and `demo`, on recordings.

mod demo;
mod moment;
mod on_call;
mod record;
mod runtimes;
mod staged;
mod ui;
mod workloads;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

/// Nine minutes of tests/lab/workloads.yaml.
const LAB: &str = "--recording=tests/fixtures/recording-v1.cgsight";

/// With no environment, so that no kubeconfig or service account is in reach.
fn command(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cgsight"));
    command
        .env_clear()
        .env("KUBECONFIG", "/nonexistent")
        .args(args.split(' '));
    command
}

/// The exit status, standard output and standard error.
fn run(args: &str) -> (i32, String, String) {
    let output = command(args).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

#[track_caller]
fn json_of(args: &str) -> Value {
    let (_, stdout, stderr) = run(&format!("{args} -o json"));
    serde_json::from_str(&stdout).unwrap_or_else(|_| panic!("{args}: {stderr}"))
}

#[track_caller]
fn assert_refused(args: &str, advice: &str) {
    let (status, stdout, stderr) = run(args);
    assert!(
        status == 2 && stdout.is_empty() && stderr.contains(advice),
        "{args}: {status} {stdout}{stderr}"
    );
}

/// A command that goes on until dropped.
struct Running(Child);

impl Running {
    fn start(args: &str) -> Self {
        Self(
            command(args)
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    fn demo(address: &str) -> (Self, String) {
        let mut demo = Self::start(&format!("demo --listen {address}"));
        let lines = BufReader::new(demo.0.stdout.as_mut().unwrap()).lines();
        let url = lines
            .map(Result::unwrap)
            .find_map(|line| Some(line.split_once("CGSIGHT_AGENT=")?.1.to_owned()));
        (demo, url.unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn each_recorded_workload_gets_its_verdict_and_exit_status() {
    for (target, verdict, status) in [
        ("oom", "oom-killed", 1),
        ("throttled", "throttled", 1),
        ("bursty", "throttled", 1),
        ("spiky", "memory-spikes", 0),
        ("page-cache", "healthy", 0),
        ("guaranteed", "healthy", 0),
        ("best-effort", "healthy", 0),
        ("deploy/web", "healthy", 0),
    ] {
        let (code, stdout, _) = run(&format!("-n default explain {target} {LAB} -o json"));
        let pod = serde_json::from_str::<Value>(&stdout).unwrap()["pods"][0].take();
        assert_eq!(
            (&pod["verdict"], code),
            (&json!(verdict), status),
            "{}",
            pod["findings"]
        );
    }
}

#[test]
fn the_figures_of_a_restarting_container_are_of_all_its_runs() {
    let cpu = &json_of(&format!("explain oom {LAB}"))["pods"][0]["containers"][0]["cpu"];
    assert!(cpu["mean_cores"].as_f64() > Some(0.01), "{cpu}");
    assert!(cpu["peak_cores"].as_f64() > Some(0.6), "{cpu}");
}

#[test]
fn text_in_a_pipe_has_no_colour_and_says_that_it_is_a_recording() {
    let (_, short, _) = run(&format!("explain oom {LAB}"));
    assert!(short.starts_with("OOM-killed: ") && !short.contains("Eviction order"));
    let (_, text, _) = run(&format!("explain oom {LAB} -v"));
    assert!(!text.contains("mean 0,"), "{text}");
    // At this moment the next run's cgroup has been made, and has no limit yet.
    let (_, between_runs, _) = run(&format!("explain oom {LAB} --at 2026-12-25T09:34:50Z"));
    assert!(between_runs.starts_with("OOM-killed: "), "{between_runs}");
    for part in [
        "(from a recording)",
        "its own memory limit of 128 MiB",
        "try 256Mi",
        "Burstable, because",
        "Eviction order",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
    assert!(!text.contains('\x1b'));
}

#[test]
fn bad_input_says_what_to_do() {
    assert_refused("explain orders-O --demo", "did you mean orders-0?");
    assert_refused(
        "explain orders-0 -n analytics --demo",
        "did you mean orders-0 -n shop?",
    );
    assert_refused("explain shop/orders-0 --demo", "give a namespace with -n");
    assert_refused("explain orders-0 --demo --window 1h", "from 5s to 15m");
    assert_refused("explain orders-0 --demo --at 1h", "the recording runs from");
    assert_refused("explain -l app=web --demo", "-l needs a cluster");
    assert_refused("explain --demo -o html", "so name one");
    assert_refused("explain --demo -n default", "no pod in namespace");
    assert_refused("explain --objects Cargo.toml", "it is not JSON");
    assert_refused("explain oom", "--agent URL, --recording FILE or --demo");
    assert_refused("top --recording /nonexistent", "/nonexistent");
    assert_refused("node other --demo", "leave the node out");
    assert_refused("node --demo --throttling-factor 1.5", "at most 1");
}

#[test]
fn the_dry_run_knows_whose_peak_would_have_crossed() {
    let report = json_of(&format!(
        "node {LAB} --throttling-factor 0.5 --policy TieredReservation"
    ));
    let proposal = |pod: &str| {
        report["dry_run"]["containers"]
            .as_array()
            .unwrap()
            .iter()
            .find(|c| c["pod"] == pod)
            .unwrap()
            .clone()
    };
    let spiky = proposal("spiky");
    assert_eq!(
        (
            &spiky["low_bytes"],
            &spiky["high_bytes"],
            &spiky["would_stall"]
        ),
        (&json!(32 << 20), &json!(144 << 20), &json!(true))
    );
    assert_eq!(proposal("page-cache")["would_cross_high"], false);
    assert_eq!(report["eviction_order"][0]["pod"], "best-effort");
    assert_eq!(report["memory_qos"]["findings"], json!([]));
}

#[test]
fn top_and_incidents_filter_and_sort() {
    assert_eq!(json_of(&format!("top {LAB}"))[0]["pod"], "throttled");
    assert_eq!(json_of(&format!("top {LAB} --sort oom"))[0]["pod"], "oom");
    assert_eq!(
        json_of(&format!("top deploy/web {LAB}"))
            .as_array()
            .unwrap()
            .len(),
        2
    );
    let count = |filter: &str| {
        json_of(&format!("incidents {LAB} {filter}"))
            .as_array()
            .unwrap()
            .len()
    };
    let kills = count("--kind oom");
    assert!(
        kills >= 2 && count("oom --kind oom") == kills && count("--kind oom --since 2m") < kills
    );
    assert_eq!([count("bursty --kind oom"), count("-n shop")], [0, 0]);
}

#[test]
fn the_demo_serves_what_an_agent_does_and_can_be_recorded() {
    let (demo, url) = Running::demo("127.0.0.1:0");
    let client = ureq::Agent::config_builder()
        .proxy(None)
        .build()
        .new_agent();
    let metrics = client
        .get(format!("{url}/metrics"))
        .call()
        .unwrap()
        .body_mut()
        .read_to_string()
        .unwrap();
    assert!(metrics.lines().any(
        |line| line.starts_with("cgsight_container_cpu_throttle_ratio{")
            && line.contains("checkout")
    ));
    let page = client.get(&url).call().unwrap();
    assert!(
        page.headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'")
    );
    assert_eq!(
        json_of(&format!("explain deploy/thumbnails --agent {url}"))["pods"][0]["verdict"],
        "oom-killed"
    );

    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("saved").display().to_string();
    assert_eq!(
        run(&format!(
            "record {file} --agent {url} --duration 1s --with-history"
        ))
        .0,
        0
    );
    assert_eq!(
        json_of(&format!("explain deploy/thumbnails --recording {file}"))["pods"][0]["verdict"],
        "oom-killed"
    );
    let saved = fs::read(&file).unwrap();
    assert_refused(&format!("record {file} --agent {url}"), "--force");
    drop(demo);
    assert_refused(
        &format!("record {file} --force --agent {url}"),
        "check that it runs",
    );
    assert_eq!(fs::read(&file).unwrap(), saved);

    fs::write(&file, &saved[..saved.len() - 20]).unwrap();
    let (status, table, warning) = run(&format!("top --recording {file}"));
    assert!(
        status == 0
            && table.contains("checkout")
            && warning.contains("is cut off; reading it up to"),
        "{warning}"
    );
    for (length, loss) in [
        (1000, "it has no samples"),
        (saved.len() / 2, "pods may be missing"),
    ] {
        fs::write(&file, &saved[..length]).unwrap();
        let (status, _, warning) = run(&format!("top --recording {file}"));
        assert!(status == 0 && warning.contains(loss), "{warning}");
    }
}

/// Answers each request for incidents with those that have the next list's ids, or with 503 for an empty list.
fn scripted_agent(script: &'static [&'static [u64]]) -> String {
    let incident = json_of("incidents --demo --kind oom")[0].take();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut script = script.iter();
        for stream in listener.incoming() {
            let mut stream = stream.unwrap();
            let mut head = BufReader::new(&stream).lines().map(Result::unwrap);
            let is_of_coverage = head.next().is_some_and(|line| line.contains("/coverage"));
            head.find(String::is_empty);
            if is_of_coverage {
                let coverage =
                    json!({"from": incident["start"], "until": incident["start"], "gaps": []});
                write!(
                    stream,
                    "HTTP/1.1 200 X\r\nConnection: close\r\n\r\n{coverage}"
                )
                .unwrap();
                continue;
            }
            let Some(ids) = script.next() else { return };
            let mut incidents = vec![incident.clone(); ids.len()];
            for (incident, id) in incidents.iter_mut().zip(*ids) {
                incident["id"] = json!(id);
            }
            let status = if ids.is_empty() { 503 } else { 200 };
            let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n");
            write!(stream, "{head}{}", json!(incidents)).unwrap();
        }
    });
    url
}

#[test]
fn following_outlasts_the_agent_repeats_nothing_and_owns_up_to_a_loss() {
    let url = scripted_agent(&[&[1, 2], &[], &[], &[1, 2, 3], &[3, 7]]);
    let mut follower = Running::start(&format!("incidents -f -o json --agent {url}"));
    let lines = BufReader::new(follower.0.stdout.take().unwrap()).lines();
    let id = |line: String| serde_json::from_str::<Value>(&line).unwrap()["id"].take();
    let told: Vec<Value> = lines.take(4).map(Result::unwrap).map(id).collect();
    assert_eq!(told, [1, 2, 3, 7]);
    let warnings = BufReader::new(follower.0.stderr.take().unwrap()).lines();
    let mut warnings = warnings.map(Result::unwrap);
    for expected in ["trying again", "answers again", "dropped 3 incidents"] {
        let warning = warnings.next().unwrap();
        assert!(warning.contains(expected), "{warning}");
    }
}

#[test]
fn completions_know_the_flags() {
    let (status, script, _) = run("completions bash");
    assert!(
        status == 0
            && script.contains("--all-namespaces")
            && script.contains("--throttling-factor")
    );
}
