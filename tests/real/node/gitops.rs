//! From an OOM kill to a cure, by way of the files that the workloads are deployed from.

use super::explain::wait_for_verdict;
use crate::host::gitops::repository::Repository;
use crate::support::{Agent, Namespace, minutes, tool, try_run, wait_until};

const WORKLOAD: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: lab.local/busybox:1
          command: [sh, -ec, 'sleep 15; dd if=/dev/zero of=/dev/null bs=100M count=1; echo loaded; sleep 3600']
          resources: RESOURCES
";
const RESOURCES: &str = "{requests: {cpu: 300m, memory: 64Mi}, limits: {memory: 64Mi}} # a guess";

#[test]
#[ignore = "needs the lab"]
fn what_is_written_cures_plain_yaml_an_overlay_and_a_chart() {
    Agent::deploy();
    let namespace = Namespace::create("gitops");
    let workload = |name, resources| {
        WORKLOAD
            .replace("NAME", name)
            .replace("RESOURCES", resources)
    };
    let repository = Repository::of(&[
        ("plain/plain.yaml", &workload("plain", RESOURCES)),
        ("base/app.yaml", &workload("overlaid", RESOURCES)),
        ("base/kustomization.yaml", "resources: [app.yaml]\n"),
        (
            "live/kustomization.yaml",
            &format!("namespace: {}\nresources: [../base]\n", namespace.name),
        ),
        (
            "chart/Chart.yaml",
            "{apiVersion: v2, name: chart, version: 1.0.0}",
        ),
        ("chart/values.yaml", "server: {resources: {}}\n"),
        (
            "chart/templates/app.yaml",
            &workload("charted", "{{ toJson .Values.server.resources }}"),
        ),
        (
            "values.yaml",
            &format!("server:\n  resources: {RESOURCES}\n"),
        ),
    ]);
    let render = || {
        let commands = [
            ("cat", &["plain/plain.yaml"][..]),
            ("kubectl", &["kustomize", "live"]),
            ("helm", &["template", "chart", "-f", "values.yaml"]),
        ];
        commands
            .map(|(program, args)| repository.run(program, args))
            .join("\n---\n")
    };
    let write = || {
        let (status, _, said) =
            repository.cgsight(&["explain", "-n", &namespace.name, "--write", "."]);
        assert_eq!(status, 0, "{said}");
        repository.changes()
    };
    let (names, before) = (
        ["deploy/plain", "deploy/overlaid", "deploy/charted"],
        render(),
    );
    namespace.apply(&before);
    for name in names {
        wait_for_verdict(&namespace, name, "oom-killed");
    }

    let changes = write();
    println!("{}", changes.join("\n"));
    assert_eq!(render(), before.replace("64Mi", "192Mi"));
    let removed = Vec::from_iter(changes.iter().filter(|line| line.starts_with('-')));
    assert!(removed.len() == 2 && removed.iter().all(|line| line.ends_with(RESOURCES)));
    assert_eq!(write(), changes, "before it is deployed");

    namespace.apply(&render());
    for name in names {
        namespace.kubectl(&["rollout", "status", name, "--timeout=8m"]);
        wait_until(&format!("{name} to get past its peak"), minutes(5), || {
            let app = format!("-lapp={}", name.trim_start_matches("deploy/"));
            let logs = try_run(tool("kubectl").args(["logs", "-n", &namespace.name, &app]));
            logs.is_ok_and(|logs| logs.contains("loaded"))
        });
    }
    for _ in 0..2 {
        assert_eq!(write(), changes);
        namespace.apply(&render());
    }
}
