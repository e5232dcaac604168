//! Trouble that lies in a workload is ended by the commands that `explain -o patch` prints.

use std::thread;

use super::explain::{json_of, wait_for_verdict};
use crate::support::{Agent, Namespace, cgsight, lab, minutes, outcome, run, tool, wait_for};

const WORKLOAD: &str = "\
apiVersion: apps/v1
kind: KIND
metadata: {name: app}
spec:
  replicas: REPLICAS
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: lab.local/busybox:1
          command: [sh, -ec, 'dd if=/dev/zero of=/dev/null bs=${MB}M count=1; touch /tmp/up; sleep 3600']
          env: [{name: MB, value: 'SIZE'}]
          readinessProbe: {exec: {command: [ls, /tmp/up]}, periodSeconds: 5, timeoutSeconds: 20}
          resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 64Mi}}
";

fn workload(kind: &str, replicas: u8, mib: u8) -> String {
    (WORKLOAD.replace("KIND", kind))
        .replace("REPLICAS", &replicas.to_string())
        .replace("SIZE", &mib.to_string())
}

/// Once the printed script holds `command`, runs it and waits for the rollout.
fn follow(namespace: &Namespace, target: &str, command: &str) {
    let script = wait_for(command, minutes(8), || {
        let args = ["explain", target, "-n", &namespace.name, "-o", "patch"];
        let script = outcome(cgsight().args(args)).1;
        script
            .contains(command)
            .then(|| script.clone())
            .ok_or(script)
    });
    println!("{script}");
    let undo = script
        .lines()
        .find_map(|it| it.strip_prefix("# Or go back: "));
    let lines = format!(
        "kubectl() {{ \"$0\" \"$@\"; }}\n{}",
        undo.unwrap_or(&script)
    );
    run(tool("bash")
        .args(["-ec", &lines])
        .arg(tool("kubectl").get_program()));
    namespace.kubectl(&["rollout", "status", target, "--timeout=8m"]);
}

fn a_quota() {
    let namespace = Namespace::create("quota");
    namespace.kubectl(&["create", "quota", "team", "--hard=requests.memory=64Mi"]);
    namespace.apply(&workload("Deployment", 2, 1));
    wait_for_verdict(&namespace, "deploy/app", "short-of-replicas");
    follow(&namespace, "deploy/app", "kubectl patch resourcequota team");
    let pods = json_of(&["explain", "deploy/app", "-n", &namespace.name]).unwrap()["pods"].take();
    let pods = pods.as_array().unwrap();
    assert!(pods.len() == 2 && pods.iter().all(|it| it["pod"].is_string()));
}

fn a_bad_release() {
    let namespace = Namespace::create("release");
    namespace.apply(&workload("Deployment", 1, 1));
    namespace.kubectl(&["rollout", "status", "deploy/app", "--timeout=8m"]);
    namespace.apply(&workload("Deployment", 1, 100));
    wait_for_verdict(&namespace, "deploy/app", "oom-killed");
    follow(&namespace, "deploy/app", "kubectl rollout undo");
}

fn a_stateful_set_that_waits_for_its_broken_pod() {
    let namespace = Namespace::create("stateful");
    namespace.apply(&workload("StatefulSet", 1, 100));
    wait_for_verdict(&namespace, "sts/app", "oom-killed");
    namespace.apply(&workload("StatefulSet", 1, 100).replace("64Mi", "192Mi"));
    follow(&namespace, "sts/app", "kubectl delete pod app-0");
}

/// The limit is written where the kubelet writes its podPidsLimit, which takes a restart to set.
fn a_pids_limit() {
    let namespace = Namespace::create("pids");
    namespace.apply(
        "{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {containers: [{name: app, \
         image: 'lab.local/busybox:1', command: [sh, -c, 'for i in 1 2 3 4 5 6; do sleep 3600 & done; wait']}]}}",
    );
    let cgroup = lab::cgroup_of(&namespace.running_pod("app"), "app");
    lab::ssh(&format!("echo 6 >{cgroup}/../pids.max"));
    wait_for_verdict(&namespace, "app", "pids-limit");
    lab::ssh(&format!("echo 100 >{cgroup}/../pids.max"));
    wait_for("the verdict to clear", minutes(3), || {
        let pod = json_of(&["explain", "app", "-n", &namespace.name])?["pods"][0].take();
        (pod["verdict"] != "pids-limit")
            .then_some(())
            .ok_or(pod.to_string())
    });
}

#[test]
#[ignore = "needs the lab"]
fn a_quota_a_release_a_stateful_set_and_a_pids_limit() {
    Agent::deploy();
    thread::scope(|scope| {
        for story in [
            a_quota,
            a_bad_release,
            a_stateful_set_that_waits_for_its_broken_pod,
            a_pids_limit,
        ] {
            scope.spawn(story);
        }
    });
}
