//! A Prometheus with tight limits, or behind TLS.

use std::process::Command;

use super::backfill::{Container, Store};
use super::blocks::{DAY, END, Samples};
use crate::support::run;

fn twenty_pods() -> Samples {
    let mut samples = Samples::new();
    for name in (0..20).map(|index| format!("pod{index}")) {
        Container {
            life: END - 2 * DAY..=END,
            ..Container::new("shop", &name)
        }
        .write_agent(&mut samples, "Pod", &name);
    }
    samples
}

#[test]
#[ignore = "needs Prometheus"]
fn a_query_over_the_limit_is_halved_and_loses_nothing() {
    let rows = |flags| {
        Store::with_flags(twenty_pods(), flags)
            .rows(&["--window", "2d"])
            .0
    };
    assert_eq!(rows(&["--query.max-samples=2000"]), rows(&[]));
}

#[test]
#[ignore = "needs Prometheus"]
fn what_cannot_be_read_is_reported_and_not_cut() {
    let mut samples = twenty_pods();
    Container {
        life: END - 2 * DAY..=END - DAY,
        scrape_interval: 15,
        ..Container::new("shop", "dense")
    }
    .write_agent(&mut samples, "Pod", "pod0");
    let output = Store::with_flags(samples, &["--query.max-samples=2000"])
        .run(&["--window", "2d", "-o", "json"]);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        said.contains("PARTIAL") && said.contains("too many samples"),
        "{said}"
    );
    assert_eq!(output.status.code(), Some(1));
    let rows = super::backfill::Rows(serde_json::from_slice(&output.stdout).unwrap());
    assert_eq!(
        [&rows.of("pod0")["status"], &rows.of("pod1")["status"]],
        ["partial", "short-history"]
    );
    assert_eq!(
        [
            &rows.of("pod0")["cpu"]["request_cores"],
            &rows.of("pod1")["cpu"]["request_cores"]
        ],
        [1.0, 0.11]
    );
}

#[test]
#[ignore = "needs Prometheus and openssl"]
fn a_private_ca_is_trusted_only_when_given() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name).display().to_string();
    run(Command::new("openssl")
        .args(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test"
                .split(' '),
        )
        .args([
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-addext",
            "basicConstraints=CA:FALSE",
        ])
        .args(["-keyout", &path("key"), "-out", &path("cert")]));
    std::fs::write(
        path("web"),
        "tls_server_config: {cert_file: cert, key_file: key}",
    )
    .unwrap();
    let mut store = Store::with_flags(twenty_pods(), &["--web.config.file", &path("web")]);
    store.url = store.url.replace("http:", "https:");
    assert_eq!(store.rows(&["--ca-file", &path("cert")]).0.len(), 20);
    let untrusted = store.run(&[]);
    assert_eq!(untrusted.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&untrusted.stderr).contains("pass --ca-file"));
}
