//! `cgsight recommend` against bad flags and servers that misbehave. Most of its advice is tested in
//! src/recommend/tests and tests/real.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

const EMPTY: &str = r#"{"status":"success","data":{"resultType":"vector","result":[]}}"#;

/// Answers each request with what `answer` gives for its number, and keeps its text.
struct Server {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start(answer: impl Fn(usize) -> (u16, &'static str) + Send + 'static) -> Self {
        Self::answering(move |number, _| {
            let (status, body) = answer(number);
            (status, body.into())
        })
    }

    /// `answer` is also given the request.
    fn answering(answer: impl Fn(usize, &str) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let request = read_request(&stream);
                seen.lock().unwrap().push(request.clone());
                let (status, body) = answer(number, &request);
                let head = format!(
                    "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}",
                    body.len()
                );
                let _ = write!(stream, "{head}\r\n\r\n{body}");
            }
        });
        Self { url, requests }
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> String {
    let mut reader = BufReader::new(stream);
    let mut text = String::new();
    while reader.read_line(&mut text).is_ok_and(|length| length > 2) {}
    let length = text
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let _ = reader.take(length.unwrap_or(0)).read_to_string(&mut text);
    text
}

/// The exit status, standard output and standard error.
fn recommend(url: &str, args: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cgsight"));
    let output = command
        .env_clear()
        .args(["recommend", "--prometheus", url])
        .args(args)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

/// Answers as Prometheus would for one pod, which has each of `metrics` at a constant value or rate.
fn one_pod(metrics: &'static [(&'static str, &'static str)]) -> Server {
    Server::answering(move |_, request| {
        let (_, body) = request.split_once("\r\n\r\n").unwrap();
        let form = Vec::from_iter(form_urlencoded::parse(body.as_bytes()));
        let field = |name| form.iter().find(|(key, _)| key == name).map(|(_, it)| it);
        let number = |name| field(name).map(|text| text.parse::<i64>().unwrap());
        let mut result = Vec::new();
        for (index, part) in field("query").unwrap().split(" or ").enumerate() {
            let asked = metrics
                .iter()
                .find(|(name, _)| part.contains(&format!("({name}")));
            let Some(&(_, value)) = asked.filter(|_| !part.starts_with("quantile")) else {
                continue;
            };
            let value = if part.contains("count") { "1" } else { value };
            let metric = json!({"namespace": "shop", "pod": "web-7d9f8c6b5d-x2k4q",
                "container": "app", "cgsight_part": index.to_string()});
            result.push(match number("time") {
                Some(at) => json!({"metric": metric, "value": [at, value]}),
                None => {
                    let [start, end, step] = ["start", "end", "step"].map(|it| number(it).unwrap());
                    let times = (start..=end).step_by(step as usize);
                    json!({"metric": metric, "values": Vec::from_iter(times.map(|at| (at, value)))})
                }
            });
        }
        (
            200,
            json!({"status": "success", "data": {"result": result}}).to_string(),
        )
    })
}

fn first_row(server: &Server) -> (i32, Value) {
    let (status, stdout, _) = recommend(&server.url, &["--window=1d", "-o", "json"]);
    (
        status,
        serde_json::from_str::<Value>(&stdout).unwrap()[0].take(),
    )
}

#[test]
fn answers_become_numbers() {
    let (status, row) = first_row(&one_pod(&[
        ("cgsight_container_cpu_usage_seconds_total", "0.2"),
        ("cgsight_container_cpu_request_cores", "1"),
        (
            "cgsight_container_memory_working_set_peak_bytes",
            "209715200",
        ),
    ]));
    assert_eq!((status, &row["workload"]), (0, &json!("web")));
    assert_eq!(row["cpu"]["request_cores"], 0.215);
    assert_eq!(row["cpu"]["freed_cores"], 0.785);
    assert_eq!(row["memory"]["request_bytes"], 230 << 20);
}

/// The pods have no samples, so this counts the queries that every pod costs.
#[test]
fn two_weeks_take_few_queries() {
    let pod = |index: usize| {
        let (team, service) = (index / 100, index / 5);
        let pod = format!("service{service}-7d9f8c6b5d-x2k4{}", 5 + index % 5);
        json!({"metric": {"namespace": format!("team{team}"), "pod": pod}, "value": [0, "1"]})
    };
    let result = Vec::from_iter((0..500).map(pod));
    let pods = json!({"status": "success", "data": {"result": result}}).to_string();
    let server = Server::answering(move |_, request| {
        let is_listing = request.contains("last_over_time%28cgsight_container_cpu_usage");
        (200, if is_listing { &pods } else { EMPTY }.into())
    });
    recommend(&server.url, &["--window=14d"]);
    let queries = server.requests().len();
    // Two batches of 250 pods, in 15 slices. At this rate 5,000 pods take under 2,500 queries.
    assert!((2 * 15..=250 + 2 * 110).contains(&queries), "{queries}");
}

#[test]
fn values_that_cannot_be_refuse_the_row() {
    const USAGE: &str = "container_cpu_usage_seconds_total";
    const MEMORY: &str = "container_memory_working_set_bytes";
    for metrics in [
        &[(USAGE, "NaN"), (MEMORY, "1e8")],
        &[(USAGE, "1e300"), (MEMORY, "1e8")],
        &[(USAGE, "0.1"), (MEMORY, "+Inf")],
        &[(USAGE, "0.1"), (MEMORY, "-1")],
    ] {
        let (status, row) = first_row(&one_pod(metrics));
        assert_eq!((status, &row["status"]), (1, &json!("refused")), "{row}");
        assert!(
            row["warnings"]
                .to_string()
                .contains("values that cannot be")
        );
    }
}

#[test]
fn endless_answers_share_one_limit() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (ends, sent) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut streams = listener
            .incoming()
            .flatten()
            .inspect(|it| _ = read_request(it));
        let head = "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n";
        write!(streams.next().unwrap(), "{head}{EMPTY}").unwrap();
        // Four answers grow in step until the first is dropped. Later queries find nothing.
        let mut open = Vec::from_iter(streams.by_ref().take(4));
        open.iter_mut().for_each(|it| write!(it, "{head}").unwrap());
        let mebibyte = vec![b' '; 1 << 20];
        let mut rounds = 0;
        while open.iter_mut().all(|it| it.write_all(&mebibyte).is_ok()) {
            rounds += 1;
        }
        ends.send(4 * rounds).unwrap();
        drop(open);
        streams.for_each(|mut it| _ = write!(it, "{head}{EMPTY}"));
    });
    recommend(&url, &["--window=1h"]);
    let mebibytes = sent.recv().unwrap();
    assert!(
        (120..256).contains(&mebibytes),
        "{mebibytes} MiB were taken, buffers included"
    );
}

#[test]
fn an_empty_prometheus_is_a_refusal_that_names_the_metrics() {
    let server = Server::start(|_| (200, EMPTY));
    let (status, stdout, stderr) = recommend(&server.url, &["--window=1h", "-o", "json"]);
    assert_eq!((status, stdout.as_str()), (1, "[]\n"));
    assert!(
        stderr.contains("container_cpu_usage_seconds_total") && !stderr.contains("PARTIAL"),
        "{stderr}"
    );
}

#[test]
fn every_request_carries_the_token_headers_path_and_cluster() {
    let server = Server::start(|_| (200, EMPTY));
    let mut token = tempfile::NamedTempFile::new().unwrap();
    token.write_all("\u{feff}s3cret\r\n".as_bytes()).unwrap();
    let token = token.path().to_str().unwrap();
    let args = [
        "--window=1h",
        "--bearer-token-file",
        token,
        "-H",
        "X-Scope-OrgID: a|b",
        "--cluster=eu",
    ];
    recommend(&format!("{}/prometheus/", server.url), &args);
    assert!(server.requests().len() > 10);
    for request in server.requests() {
        for part in [
            "POST /prometheus/api/v1/query",
            "Bearer s3cret\r",
            "x-scope-orgid: a|b\r",
            "cluster%3D%22eu%22",
        ] {
            assert!(request.contains(part), "no {part} in {request}");
        }
    }
}

#[test]
fn a_rejected_login_is_tried_once_and_not_printed() {
    let server = Server::start(|_| (401, "Unauthorized"));
    let (status, _, stderr) = recommend(&server.url.replace("//", "//me:hunter2@"), &[]);
    assert_eq!((status, server.requests().len()), (2, 1));
    assert!(server.requests()[0].contains("Basic bWU6aHVudGVyMg=="));
    assert!(
        stderr.contains("401") && stderr.contains("--basic-auth") && !stderr.contains("hunter2"),
        "{stderr}"
    );
}

#[test]
fn a_busy_server_is_asked_again() {
    let server = Server::start(|number| {
        if number == 0 || number == 5 {
            (503, "busy")
        } else {
            (200, EMPTY)
        }
    });
    let (_, stdout, stderr) = recommend(&server.url, &["--window=1h"]);
    assert!(
        stdout.contains("No containers") && !stdout.contains("PARTIAL"),
        "{stdout}{stderr}"
    );
}

#[test]
fn a_store_that_warns_makes_the_report_partial() {
    let partial =
        r#"{"status":"success","data":{"result":[]},"warnings":["store \u001b[2J is down"]}"#;
    let (status, stdout, _) = recommend(
        &Server::start(move |_| (200, partial)).url,
        &["--window=1h"],
    );
    assert_eq!(status, 1);
    assert!(
        stdout.contains("PARTIAL") && stdout.contains(r"store \u{1b}[2J is down"),
        "{stdout}"
    );
}

#[test]
fn a_server_that_keeps_failing_is_left_alone() {
    let server = Server::start(|number| {
        if number == 0 {
            (200, EMPTY)
        } else {
            (400, "broken")
        }
    });
    let (status, stdout, _) = recommend(&server.url, &["--window=100d"]);
    assert!(status == 1 && stdout.contains("not sent"), "{stdout}");
    assert!(server.requests().len() < 50);
}

#[test]
fn a_web_page_is_not_taken_for_prometheus() {
    let (status, _, stderr) = recommend(&Server::start(|_| (200, "<html>")).url, &[]);
    assert!(
        status == 2 && stderr.contains("not from a Prometheus"),
        "{stderr}"
    );
}

#[test]
fn bad_flags_name_the_fix_and_send_nothing() {
    let server = Server::start(|_| (200, EMPTY));
    for (args, fix) in [
        (&["--window=14"][..], "with a unit"),
        (&["--window=1s"], "from 5m"),
        (&["--end=yesterday"], "2026-01-31T12:00:00Z"),
        (&["--throttle-target=0.5"], "% sign"),
        (&["--min-memory=32MB"], "not a quantity"),
        (&["--min-history=15d"], "longer than --window"),
        (&["--cluster-label=a-b"], "letters, digits"),
        (&["--basic-auth=me"], "USER:PASSWORD"),
        (
            &["--basic-auth=a:b", "--bearer-token=c"],
            "cannot be used with",
        ),
        (&["--selector=team in (a)"], "key=value"),
        (&["--group-by=a\"}"], "Kubernetes label"),
        (&["--price-cpu=$3"], "plain number"),
        (&["--fleet", "-opatch"], "--fleet goes with"),
        (&["--header=nonsense"], "Name: value"),
        (&["--ca-file=/dev/null"], "no PEM certificate"),
    ] {
        let (status, _, stderr) = recommend(&server.url, args);
        assert!(status == 2 && stderr.contains(fix), "{args:?}: {stderr}");
    }
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn explain_and_recommend_agree_after_a_kill() {
    let (_, row) = first_row(&one_pod(&[
        ("kube_pod_container_status_last_terminated_reason", "1"),
        (
            "kube_pod_container_resource_limits{resource=\"memory\"",
            "134217728",
        ),
    ]));
    // The demo's pod is killed at 128Mi too.
    let mut explain = Command::new(env!("CARGO_BIN_EXE_cgsight"));
    explain
        .env_clear()
        .args(["explain", "deploy/thumbnails", "--demo", "-o", "json"]);
    let report: Value = serde_json::from_slice(&explain.output().unwrap().stdout).unwrap();
    let advised = &row["memory"]["limit_bytes"];
    assert_eq!(*advised, 256 << 20);
    let set = &report["pods"][0]["findings"][0]["set"];
    assert_eq!(
        set["memory_limit_bytes"].as_f64(),
        advised.as_f64(),
        "{report}"
    );
}

/// Google's managed Prometheus refuses a field that it does not know, and a pattern for a metric's name.
/// Thanos's query frontend rounds a range down to its step.
#[test]
fn queries_keep_to_what_every_store_takes_as_it_is() {
    let server = one_pod(&[("container_cpu_usage_seconds_total", "0.1")]);
    recommend(&server.url, &["--window=1d", "--end=2026-01-01T10:34:00Z"]);
    let mut ranges = 0;
    for request in server.requests() {
        let (_, body) = request.split_once("\r\n\r\n").unwrap();
        let form = std::collections::BTreeMap::from_iter(form_urlencoded::parse(body.as_bytes()));
        let known = ["query", "time", "start", "end", "step"];
        assert!(form.keys().all(|key| known.contains(&&**key)), "{body}");
        assert!(!form["query"].contains("__name__"), "{body}");
        if form.contains_key("step") {
            let [start, end, step] =
                ["start", "end", "step"].map(|it| form[it].parse::<i64>().unwrap());
            assert_eq!((start % step, end % step), (0, 0), "{body}");
            ranges += 1;
        }
    }
    assert!(ranges > 0);
}

#[test]
fn amazons_refusal_names_the_signing_proxy() {
    let server = Server::start(|_| (403, r#"{"message":"Missing Authentication Token"}"#));
    let (status, _, error) = recommend(&server.url, &[]);
    assert!(status == 2 && error.contains("aws-sigv4-proxy"), "{error}");
}
