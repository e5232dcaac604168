//! The commands against an agent that serves TLS and asks for a token.

use crate::support::outcome;
use crate::support::{Agent, cgsight, lab, run, tool};

#[test]
#[ignore = "needs the lab"]
fn tls_and_the_token_work_through_a_port_forward_and_by_url() {
    let dir = tempfile::tempdir().unwrap();
    let in_dir =
        |program: &str, args: &str| run(tool(program).current_dir(&dir).args(args.split(' ')));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
    in_dir(
        "openssl",
        &format!("{request} -subj /CN=ca -out ca.crt -keyout ca.key"),
    );
    in_dir(
        "openssl",
        &format!("{request} -subj /CN=other -out other.crt -keyout other.key"),
    );
    let leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:cgsight.test";
    in_dir(
        "openssl",
        &format!(
            "{request} -subj /CN=agent -CA ca.crt -CAkey ca.key {leaf} -out tls.crt -keyout tls.key"
        ),
    );
    std::fs::write(dir.path().join("token"), "sesame\n").unwrap();
    let files = "--from-file=tls.crt --from-file=tls.key --from-file=token";
    lab::apply(
        "default",
        "apiVersion: v1\nkind: Namespace\nmetadata: {name: cgsight}",
    );
    lab::apply(
        Agent::NAMESPACE,
        &in_dir(
            "kubectl",
            &format!("create secret generic answers --dry-run=client -o yaml {files}"),
        ),
    );
    let _agent = Agent::deploy_with(&["tls.secretName=answers", "bearerToken.secretName=answers"]);

    let url = format!("--agent https://{}", Agent::ADDRESS);
    let named = "--agent-server-name cgsight.test";
    for (flags, expected) in [
        (String::new(), "Capacity"),
        (format!("--agent-ca-file ca.crt {named}"), "Capacity"),
        (format!("--agent-ca-file other.crt {named}"), "TLS failed"),
        (format!("{url} --agent-ca-file ca.crt {named}"), "Capacity"),
        (format!("{url} --agent-ca-file tls.crt"), "Capacity"),
        (format!("{url} --agent-ca-file ca.crt"), "TLS failed"),
        (format!("{url} {named}"), "TLS failed"),
        (format!("--agent http://{}", Agent::ADDRESS), "use https://"),
    ] {
        let mut node = cgsight();
        let (_, stdout, stderr) = outcome(
            node.current_dir(&dir)
                .args(["node", "--agent-token-file", "token"])
                .args(flags.split_whitespace()),
        );
        assert!(
            stdout.contains(expected) || stderr.contains(expected),
            "{flags}: {stdout}{stderr}"
        );
    }
    assert!(
        outcome(cgsight().arg("node"))
            .2
            .contains("pass --agent-token-file")
    );
}
