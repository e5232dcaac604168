//! TLS and the bearer token, from Secrets that rotate under a running agent.

use std::path::Path;

use crate::support::{Agent, lab, minutes, run, tool, try_run, wait_for};

/// Puts a new certificate and the token in the Secret, and leaves the certificate in `<token>.crt`.
fn rotate(dir: &Path, token: &str) {
    let (certificate, key) = (format!("{token}.crt"), format!("{token}.key"));
    run(tool("openssl")
        .current_dir(dir)
        .args(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=cgsight"
                .split(' '),
        )
        .args(["-addext", "subjectAltName=IP:127.0.0.1", "-out", &certificate, "-keyout", &key]));
    let secret = run(tool("kubectl")
        .current_dir(dir)
        .args([
            "create",
            "secret",
            "generic",
            "serving",
            "--dry-run=client",
            "-o",
            "yaml",
        ])
        .args([
            format!("--from-file=tls.crt={certificate}"),
            format!("--from-file=tls.key={key}"),
        ])
        .arg(format!("--from-literal=token={token}")));
    lab::apply(Agent::NAMESPACE, &secret);
}

/// The status of a request that trusts only `<trusted>.crt`.
fn status(dir: &Path, trusted: &str, token: Option<&str>, path: &str) -> Result<String, String> {
    let mut curl = tool("curl");
    curl.current_dir(dir).args([
        "-sS",
        "--noproxy",
        "*",
        "-m",
        "30",
        "-o",
        "/dev/null",
        "-w",
        "%{http_code}",
    ]);
    curl.args(
        token
            .into_iter()
            .flat_map(|token| ["--oauth2-bearer", token]),
    );
    try_run(curl.args([
        "--cacert",
        &format!("{trusted}.crt"),
        &format!("https://{}{path}", Agent::ADDRESS),
    ]))
}

#[test]
#[ignore = "needs the lab"]
fn a_rotated_certificate_and_token_take_over_without_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    lab::apply(
        "default",
        "apiVersion: v1\nkind: Namespace\nmetadata: {name: cgsight}",
    );
    rotate(dir, "first");
    let agent = Agent::deploy_with(&["tls.secretName=serving", "bearerToken.secretName=serving"]);
    let process = agent.proc_dir();
    let accepts = |token| {
        wait_for(
            &format!("the {token} certificate and token"),
            minutes(4),
            || {
                status(dir, token, Some(token), "/metrics")
                    .and_then(|code| if code == "200" { Ok(()) } else { Err(code) })
            },
        )
    };
    accepts("first");
    assert_eq!(status(dir, "first", None, "/metrics").unwrap(), "401");
    assert_eq!(
        status(dir, "first", None, "/api/v1/incidents").unwrap(),
        "401"
    );
    assert_eq!(status(dir, "first", None, "/readyz").unwrap(), "200");

    rotate(dir, "second");
    // Any change to the pod makes the kubelet refresh its volumes now, not within a minute or two.
    lab::kubectl(&[
        "annotate",
        "--overwrite",
        "pod",
        "-n",
        Agent::NAMESPACE,
        &agent.pod,
        "rotated=true",
    ]);
    accepts("second");
    assert_eq!(
        status(dir, "second", Some("first"), "/metrics").unwrap(),
        "401"
    );
    assert_eq!(agent.proc_dir(), process);
    let log = agent.log();
    assert!(log.contains("confined with Landlock"), "{log}");
}
