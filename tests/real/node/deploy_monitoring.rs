//! The rules, the dashboards and the scrape config, with a real Prometheus and Alertmanager.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::lab::{self, PortForward};
use crate::support::{
    Agent, Alertmanager, Namespace, Prometheus, Scrape, get, lab_dir, minutes, prometheus, repo,
    run, wait_for,
};

/// One test, because both halves need the same minutes of history.
#[test]
#[ignore = "needs the lab"]
fn alerts_name_the_right_pods_and_every_panel_has_data() {
    let agent = Agent::deploy();
    let alertmanager = Alertmanager::start();
    let mut config = Prometheus::config(&agent);
    config["alerting"] =
        json!({"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]});
    let prometheus = Prometheus::start(&config, None);
    let namespace = Namespace::shared_workloads();

    let ours = || {
        let mut alerts = alertmanager.delivered();
        // An earlier test's kill is still reported for ten minutes after its pod has gone.
        alerts.retain(|(_, alert)| {
            alert["labels"]["namespace"]
                .as_str()
                .is_none_or(|name| name == namespace.name || name == Agent::NAMESPACE)
        });
        alerts
    };
    let arrival = |name: &str| {
        wait_for(name, minutes(8), || {
            let alerts = ours();
            let found = alerts
                .iter()
                .find(|(_, alert)| alert["labels"]["alertname"] == name);
            found
                .cloned()
                .ok_or_else(|| format!("there are only {alerts:?}"))
        })
    };
    let (_, killed) = arrival("CgsightOOMKilled");
    let (arrived, throttled) = arrival("CgsightCPUThrottled");
    let status = &namespace.running_pod("throttled")["status"]["containerStatuses"][0];
    let started: Timestamp = status["state"]["running"]["startedAt"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let delay = arrived.as_second() - started.as_second();
    println!(
        "{}\n{}, {delay} s after its start",
        killed["annotations"], throttled["annotations"]
    );
    assert!(delay <= 300);

    check_dashboards(&prometheus, &namespace.name);

    let named = |(_, alert): (_, Value)| {
        ["alertname", "pod", "container", "node"]
            .map(|label| alert["labels"][label].as_str().unwrap_or("-"))
            .join(" ")
    };
    assert_eq!(
        Vec::from_iter(ours().into_iter().map(named).collect::<BTreeSet<_>>()),
        [
            "CgsightCPUThrottled throttled app localhost",
            "CgsightOOMKilled oom app localhost"
        ]
    );
    let about_to = format!(
        r#"ALERTS{{namespace="{}", pod!~"throttled|oom|bursty"}}"#,
        namespace.name
    );
    assert_eq!(
        prometheus.series_over_time(&about_to),
        Ok(0),
        "a quiet pod has a pending alert"
    );
    let own_metrics = Scrape::parse(&get(&format!("{}/metrics", prometheus.url)));
    let failures = own_metrics.select("prometheus_rule_evaluation_failures_total", &[]);
    assert!(
        !failures.is_empty() && failures.iter().all(|group| group.value == 0.0),
        "{failures:?}"
    );

    let bursty = format!(r#"{{namespace="{}", pod="bursty"}}[5m]"#, namespace.name);
    let rate = |suffix| {
        prometheus
            .value(&format!(
                "rate(cgsight_container_cpu_{suffix}_total{bursty})"
            ))
            .unwrap()
    };
    let classic = rate("throttled_periods") / rate("periods");
    println!(
        "bursty: ratio {classic:.2}, {:.1} periods a second, held {:.2}",
        rate("periods"),
        rate("held_seconds")
    );
    assert!(
        classic > 0.25,
        "bursty no longer stands for what the classic rule fires on"
    );
}

fn check_dashboards(prometheus: &Prometheus, namespace: &str) {
    let mut pending = Vec::new();
    for (name, pod) in [
        ("throttling", "throttled"),
        ("memory", "oom"),
        ("nodes", ""),
        ("agent", ""),
    ] {
        let text =
            std::fs::read_to_string(repo(&format!("daemonset/chart/dashboards/{name}.json")))
                .unwrap();
        let queries = queries_of(&serde_json::from_str(&text).unwrap());
        assert!(queries.len() > 10, "{name} has only {queries:?}");
        // As Grafana would fill them in: once with everything selected, and once for one workload.
        for (namespace, workload) in [
            (".*", ".*"),
            (namespace, if pod.is_empty() { "web" } else { pod }),
        ] {
            let variables = [
                ("$__rate_interval", "2m"),
                ("$__interval", "30s"),
                ("$__range", "3600s"),
                ("$cluster", ".*"),
                ("$node", lab::NODE),
                ("$namespace", namespace),
                ("$workload", workload),
                ("$pod", pod),
                ("$container", "app"),
            ];
            let fill = |query: &str| {
                variables
                    .iter()
                    .fold(query.to_owned(), |query, (from, to)| {
                        query.replace(from, to)
                    })
            };
            pending.extend(
                queries
                    .iter()
                    .map(|(query, instant)| (fill(query), *instant)),
            );
        }
    }
    let total = pending.len();
    wait_for("data for every query", minutes(2), || {
        pending.retain(|(query, instant)| {
            let series = if *instant {
                prometheus.query(query).map(|found| found.len())
            } else {
                prometheus.series_over_time(query)
            };
            series.unwrap() == 0
        });
        if pending.is_empty() {
            Ok(())
        } else {
            Err(format!("{pending:#?}"))
        }
    });
    println!("{total} dashboard queries returned data");
}

/// The queries of the panels, annotations and variables, and whether each is an instant one.
fn queries_of(dashboard: &Value) -> Vec<(String, bool)> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let targets = list(&dashboard["panels"])
        .into_iter()
        .flat_map(|panel| list(&panel["targets"]));
    let drawn = targets.chain(list(&dashboard["annotations"]["list"]));
    let variables = list(&dashboard["templating"]["list"])
        .into_iter()
        .filter_map(|variable| {
            let arguments = variable["query"]
                .as_str()?
                .strip_prefix("label_values(")?
                .strip_suffix(')')?;
            let (series, label) = arguments.rsplit_once(", ")?;
            // The lab, like most single clusters, has no cluster label.
            let unlabelled = if label == "cluster" {
                String::new()
            } else {
                format!(" unless on ({label}) vector(1)")
            };
            Some((format!("{series}{unlabelled}"), false))
        });
    drawn
        .map(|target| {
            (
                target["expr"].as_str().unwrap().to_owned(),
                target["instant"] == true,
            )
        })
        .chain(variables)
        .collect()
}

/// Prometheus runs as a pod here, since the addresses that it discovers exist only in the guest.
#[test]
#[ignore = "needs the lab"]
fn the_scrape_config_discovers_the_agent_and_keeps_the_workloads_labels() {
    const IMAGE: &str = "lab.local/prometheus:1";
    if !lab::has_image(IMAGE) {
        run(lab::command()
            .args(["image", IMAGE])
            .arg(lab_dir().join("discovery/bin/prometheus")));
    }
    let agent = Agent::deploy();
    let namespace = Namespace::create("discovery");
    let config = format!(
        "--from-file={}",
        repo("daemonset/prometheus/scrape-config.yaml").display()
    );
    namespace.kubectl(&["create", "configmap", "prometheus", &config]);
    let token = format!("--from-literal=token={}", agent.token());
    namespace.kubectl(&["create", "secret", "generic", "token", &token]);
    namespace.apply(&format!(
        "apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {name}
  ownerReferences: [{{apiVersion: v1, kind: Namespace, name: {name}, uid: {uid}}}]
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}
subjects: [{{kind: ServiceAccount, name: default, namespace: {name}}}]
---
apiVersion: v1
kind: Pod
metadata: {{name: prometheus}}
spec:
  volumes: [{{name: config, configMap: {{name: prometheus}}}}, {{name: token, secret: {{secretName: token}}}}]
  containers:
    - name: server
      image: {IMAGE}
      command: [prometheus, --config.file=/config/scrape-config.yaml, --storage.tsdb.path=/tmp/data]
      volumeMounts: [{{name: config, mountPath: /config}}, {{name: token, mountPath: /etc/cgsight}}]",
        name = namespace.name,
        uid = namespace.kubectl(&[
            "get",
            "namespace",
            &namespace.name,
            "-o=jsonpath={.metadata.uid}"
        ]),
    ));
    namespace.running_pod("prometheus");

    let labels = |expression: &str| {
        wait_for(expression, minutes(4), || {
            // A forward ends at its first refused connection, as while Prometheus starts.
            let forward = PortForward::open(&namespace.name, "prometheus", 9090);
            let found = prometheus::query(&forward.url(""), expression)?;
            let series = found.first().ok_or("it has no series")?;
            Ok(["job", "instance", "node", "namespace", "pod", "container"]
                .map(|name| series.label(name).to_owned()))
        })
    };
    let own = ["cgsight", "localhost", "localhost"];
    let container = labels(r#"cgsight_container_memory_usage_bytes{pod="prometheus"}"#);
    assert_eq!(
        container[..],
        [own, [&namespace.name, "prometheus", "server"]].concat()
    );
    let pod = labels(&format!(
        r#"cgsight_pod_memory_usage_bytes{{pod="{}"}}"#,
        agent.pod
    ));
    assert_eq!(pod[..], [own, [Agent::NAMESPACE, &agent.pod, ""]].concat());
    assert_eq!(
        labels("cgsight_node_memory_capacity_bytes")[..],
        [own, [""; 3]].concat()
    );
}
