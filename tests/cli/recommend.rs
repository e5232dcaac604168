//! `cgsight recommend` against bad flags and servers that misbehave. Its advice is tested in tests/real.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

const EMPTY: &str = r#"{"status":"success","data":{"resultType":"vector","result":[]}}"#;

/// Answers each request with what `answer` gives for its number, and keeps its text.
struct Server {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start(answer: impl Fn(usize) -> (u16, &'static str) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                seen.lock().unwrap().push(read_request(&stream));
                let (status, body) = answer(number);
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
        (&["--header=nonsense"], "Name: value"),
        (&["--ca-file=/dev/null"], "no PEM certificate"),
    ] {
        let (status, _, stderr) = recommend(&server.url, args);
        assert!(status == 2 && stderr.contains(fix), "{args:?}: {stderr}");
    }
    assert_eq!(server.requests().len(), 0);
}
