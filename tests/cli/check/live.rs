//! `--live` against a mock API server. tests/real/admission.rs does the same against a real one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{Run, run, workload};

/// Runs `check --live` on a Job of one core, with a server that forbids whatever `items` has no answer for.
fn check_live(items: fn(&str) -> Option<Value>) -> Run {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = json!({
        "current-context": "mock",
        "clusters": [{"name": "mock", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "mock", "context": {"cluster": "mock", "namespace": "shop"}}],
    });
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|l| !l.is_empty())
                .collect();
            let (status, body) = match head[0]
                .strip_prefix("GET ")
                .and_then(|rest| items(rest.split('?').next()?))
            {
                Some(items) => (200, json!({"kind": "List", "metadata": {}, "items": items})),
                None => (
                    403,
                    json!({"kind": "Status", "status": "Failure", "code": 403, "reason": "Forbidden", "message": "no access"}),
                ),
            };
            write!(
                stream,
                "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}"
            )
            .unwrap();
        }
    });
    let mut kubeconfig = tempfile::NamedTempFile::new().unwrap();
    write!(kubeconfig, "{config}").unwrap();
    run(
        &[
            "-",
            "--live",
            "--kubeconfig",
            kubeconfig.path().to_str().unwrap(),
        ],
        workload("Job", ""),
    )
}

#[test]
fn access_to_one_namespace_is_enough() {
    let run = check_live(
        |path| match path.strip_prefix("/api/v1/namespaces/shop/")? {
            "resourcequotas" => Some(
                json!([{"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "shop"},
            "spec": {"hard": {"cpu": "2"}}, "status": {"used": {"cpu": "1500m"}}}]),
            ),
            _ => Some(json!([])),
        },
    );
    assert!(
        run.status == 1 && run.stdout.contains("used: cpu=1500m"),
        "{}{}",
        run.stdout,
        run.stderr
    );
    assert!(
        run.stderr.contains("not allowed to list runtimeclasses"),
        "{}",
        run.stderr
    );
}

#[test]
fn unreadable_policy_is_an_error_and_not_a_pass() {
    let run = check_live(|_| None);
    assert!(
        run.status == 2
            && run
                .stderr
                .contains("cannot list limitranges in namespace shop"),
        "{}",
        run.stderr
    );
}
