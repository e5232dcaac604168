//! The morning after: the pod is gone, then the agent that saw it, and then every agent.

use serde_json::{Value, json};

use super::explain::{json_of, wait_for_verdict};
use crate::support::{
    Agent, Namespace, Prometheus, lab, minutes, tool, try_get, try_run, wait_for,
};

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout}
spec:
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: lab.local/busybox:1
          command: [sleep, '86400']
          resources: {requests: {memory: 64Mi}, limits: {memory: 64Mi}}
";

/// The verdict, and the kill as the agent gave it, with its cause and timeline.
fn story(pod: &Value) -> Value {
    let kill = &pod["containers"][0]["last_oom"];
    json!([
        pod["pod"],
        pod["verdict"],
        pod["findings"][0]["set"],
        kill["start"],
        kill["cause"],
        kill["oom"]
    ])
}

/// `pod` asks the agent's pod directly, with its own service account's token.
fn assert_tenant_learns_nothing(namespace: &Namespace, pod: &str) {
    let address = Agent::pods()[0]["status"]["podIP"].take();
    let script = format!(
        "token=$(cat /var/run/secrets/kubernetes.io/serviceaccount/token)
        for path in healthz readyz metrics api/v1/incidents ui/overview ''; do
            wget -S -O /dev/null --header \"Authorization: Bearer $token\" http://{}:9753/$path 2>&1 | awk '$1 ~ /^HTTP/ {{ print $2 }}'
        done",
        address.as_str().unwrap()
    );
    // The container may still be restarting.
    let statuses = wait_for("the tenant's requests", minutes(3), || {
        try_run(tool("kubectl").args([
            "exec",
            "-n",
            &namespace.name,
            pod,
            "--",
            "sh",
            "-c",
            &script,
        ]))
    });
    assert_eq!(
        Vec::from_iter(statuses.lines()),
        ["200", "200", "401", "403", "403", "403"]
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_kill_outlasts_its_pod_and_its_agent() {
    let agent = Agent::deploy_with(&["events.enabled=true"]);
    let prometheus = Prometheus::scraping(&agent);
    let namespace = Namespace::create("morning");
    namespace.apply(DEPLOYMENT);
    let name = namespace.running_pod("checkout")["metadata"]["name"].take();
    let name = name.as_str().unwrap();
    let kills = format!(r#"cgsight_container_oom_incidents_total{{pod="{name}"}}"#);
    wait_for("a scrape before the kill", minutes(3), || {
        prometheus.value(&kills)
    });
    let eat = "(sleep 2; exec dd if=/dev/zero of=/dev/null bs=200M count=1) >/dev/null 2>&1 &";
    namespace.kubectl(&["exec", name, "--", "sh", "-c", eat]);
    wait_for("a scrape after it", minutes(3), || {
        prometheus.value(&format!("{kills} == 1"))
    });

    let live = wait_for_verdict(&namespace, "deploy/checkout", "oom-killed");
    let then = live["time"].as_str().unwrap();
    let kill = &live["containers"][0]["last_oom"];
    assert!(
        kill["oom"]["timeline"].as_array().unwrap().len() > 2,
        "{kill}"
    );
    let samples = |agent: &Agent| {
        let route = format!(
            "/api/v1/samples?pod={name}&container=app&window=20s&step=100ms&end={}",
            kill["start"].as_str().unwrap()
        );
        let series: Value =
            serde_json::from_str(&try_get(&agent.forward().url(&route)).unwrap()).unwrap();
        Vec::from_iter(
            series[0]["points"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| json!([it["unix_ms"], it["usage_bytes"]])),
        )
    };
    let seen = samples(&agent);
    wait_for("the Event", minutes(1), || {
        let described = namespace.kubectl(&["describe", "pod", name]);
        let is_told = described.contains("app was OOM-killed at its own memory limit of 64 MiB");
        is_told.then_some(()).ok_or(described)
    });

    assert_tenant_learns_nothing(&namespace, name);

    // The samples of the minute after the kill are written as the agent stops.
    let upgraded = Agent::deploy_with(&[]);
    assert_ne!(upgraded.pod, agent.pod);
    namespace.kubectl(&["scale", "deploy/checkout", "--replicas=0"]);
    namespace.kubectl(&["wait", "--for=delete", "pod", name, "--timeout=3m"]);
    let explain = |source: &[&str]| {
        let question = [
            "explain",
            "deploy/checkout",
            "-n",
            &namespace.name,
            "--at",
            then,
        ];
        json_of(&[&question, source].concat()).unwrap()["pods"][0].take()
    };
    assert_eq!(story(&explain(&[])), story(&live));
    lab::kubectl(&["delete", "pod", "-n", Agent::NAMESPACE, &upgraded.pod]);
    let agent = Agent::ready();
    assert_eq!(story(&explain(&[])), story(&live));
    assert_eq!(samples(&agent), seen);
    let listed = json_of(&["incidents", name, "-n", &namespace.name, "--since", "1h"]).unwrap();
    assert_eq!(listed[0]["start"], kill["start"], "{listed}");

    Agent::uninstall();
    let scraped = explain(&["--prometheus", &prometheus.url]);
    assert_eq!(
        [
            &scraped["pod"],
            &scraped["verdict"],
            &scraped["containers"][0]["last_oom"]["cause"]
        ],
        [&live["pod"], &live["verdict"], &kill["cause"]],
        "{scraped}"
    );
    let listed = json_of(&[
        "incidents",
        "-n",
        &namespace.name,
        "--prometheus",
        &prometheus.url,
    ])
    .unwrap();
    assert_eq!(listed[0]["cause"], "container-limit", "{listed}");
}
