//! What the chart renders for its optional values. These need helm but no cluster.

use std::fs;

use serde_json::{Value, json};

use crate::support::{cgsight, repo, run, run_with_input, tool, try_run};

const OPERATOR: &str = "--api-versions=monitoring.coreos.com/v1";

fn render(args: &[&str]) -> Result<Vec<Value>, String> {
    let text = try_run(
        tool("helm")
            .args(["template", "cgsight"])
            .arg(repo("daemonset/chart"))
            .args(args),
    )?;
    Ok(serde_saphyr::from_multiple(&text).unwrap())
}

fn object(kind: &str, args: &[&str]) -> Option<Value> {
    render(args)
        .unwrap()
        .into_iter()
        .find(|object| object["kind"] == kind)
}

fn pod_spec(args: &[&str]) -> Value {
    object("DaemonSet", args).unwrap()["spec"]["template"]["spec"].take()
}

fn rule_groups(values: &[&str]) -> Value {
    object("PrometheusRule", &[&[OPERATOR], values].concat()).unwrap()["spec"]["groups"].take()
}

fn rules(groups: &Value) -> impl Iterator<Item = &Value> {
    (groups.as_array().unwrap().iter()).flat_map(|group| group["rules"].as_array().unwrap())
}

fn alert<'a>(groups: &'a Value, name: &str) -> &'a Value {
    rules(groups).find(|rule| rule["alert"] == name).unwrap()
}

#[test]
#[ignore = "needs helm"]
fn operator_objects_come_with_the_operator_unless_told_otherwise() {
    for (kind, value) in [
        ("PodMonitor", "podMonitor"),
        ("PrometheusRule", "prometheusRule"),
    ] {
        assert!(object(kind, &[]).is_none());
        assert!(object(kind, &[OPERATOR]).is_some());
        assert!(object(kind, &[&format!("--set={value}.enabled=true")]).is_some());
        assert!(object(kind, &[OPERATOR, &format!("--set={value}.enabled=false")]).is_none());
    }
}

#[test]
#[ignore = "needs helm"]
fn the_pod_monitor_follows_tls_the_token_and_cadvisor_names() {
    let values = "--set=tls.secretName=tls,bearerToken.secretName=auth,cadvisorNames.enabled=true";
    let endpoint =
        &object("PodMonitor", &[OPERATOR, values]).unwrap()["spec"]["podMetricsEndpoints"][0];
    assert_eq!(endpoint["honorLabels"], true);
    assert_eq!(endpoint["scheme"], "https");
    assert_eq!(
        endpoint["tlsConfig"]["ca"]["secret"],
        json!({"name": "tls", "key": "ca.crt"})
    );
    assert_eq!(
        endpoint["authorization"]["credentials"],
        json!({"name": "auth", "key": "token"})
    );
    assert_eq!(
        endpoint["metricRelabelings"][0],
        json!({"sourceLabels": ["__name__"], "regex": "container_.+", "targetLabel": "job", "replacement": "kubelet"})
    );
}

#[test]
#[ignore = "needs helm"]
fn alerts_can_be_left_out_labelled_and_linked() {
    let groups = rule_groups(&[
        "--set=prometheusRule.disabledAlerts={CgsightAgentDown,CgsightAgentAbsent,CgsightAgentBehind,CgsightAgentDisconnected,CgsightAgentNotStoring}",
        "--set=prometheusRule.alertLabels.team=platform,prometheusRule.runbookUrl=https://docs.example/alerts",
    ]);
    assert!(
        !groups.to_string().contains("cgsight-agent\""),
        "a group with no rule left is left out"
    );
    let alert = alert(&groups, "CgsightCPUThrottled");
    assert_eq!(
        alert["labels"],
        json!({"severity": "warning", "team": "platform"})
    );
    assert_eq!(
        alert["annotations"]["runbook_url"],
        "https://docs.example/alerts#cgsightcputhrottled"
    );
}

#[test]
#[ignore = "needs helm"]
fn a_mistaken_value_is_refused_by_name() {
    for (value, name) in [
        ("image.repo=x", "repo"),
        ("agent.interval=fast", "interval"),
        ("agent.metrics=all", "metrics"),
        ("report.enabled=true", "report.prometheus"),
        ("agent.interval=5ms", "from 10ms to 1m"),
        ("agent.cpuBudget=2", "from 0.001 to 1"),
        ("podMonitor.interval=5m", "every 2m or less"),
        ("podMonitor.scrapeTimeout=1m", "not be longer"),
        (
            "agent.disableMetrics={memory_max_bytes}",
            "needs memory_max_bytes",
        ),
        (
            "prometheusRule.alerts.CgsightCPU.for=1m",
            "no alert called CgsightCPU;",
        ),
        (
            "prometheusRule.alerts.CgsightAgentDown.threshold=1",
            "no threshold",
        ),
        (
            "prometheusRule.alerts.CgsightAgentDown.namespaces={a}",
            "no namespace",
        ),
        (
            "prometheusRule.disabledAlerts={CgsightOOM}",
            "no alert called CgsightOOM;",
        ),
    ] {
        let error = render(&[OPERATOR, "--set", value]).unwrap_err();
        assert!(error.split_once('\n').unwrap().1.contains(name), "{error}");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_severity_for_all_leaves_the_critical_alerts_critical() {
    let groups = rule_groups(&[
        "--set=prometheusRule.alertLabels.severity=info",
        "--set=prometheusRule.alerts.CgsightOOMKilled.severity=page",
    ]);
    let names = [
        "CgsightAgentDown",
        "CgsightNodeNearEviction",
        "CgsightOOMKilled",
    ];
    let severities = names.map(|name| &alert(&groups, name)["labels"]["severity"]);
    assert_eq!(severities, ["info", "critical", "page"]);
}

/// Asserts for which namespaces CgsightCPUThrottled fires, of containers that are stalled for half of the
/// time and are scraped every two minutes.
fn assert_throttled(values: &[&str], namespaces: &[&str]) {
    let series = |namespace| {
        let labels = format!("{{namespace='{namespace}', node='n', uid='{namespace}'}}");
        [
            ("stalled_seconds_total", "0+60x30"),
            ("usage_seconds_total", "0+60x30"),
            ("throttle_harm", "2x30"),
        ]
        .map(|(name, values)| json!({"series": format!("cgsight_container_cpu_{name}{labels}"), "values": values}))
    };
    let sample = |name| json!({"labels": format!("{{namespace='{name}'}}"), "value": 1});
    let firing =
        "group by (namespace) (ALERTS{alertname='CgsightCPUThrottled', alertstate='firing'})";
    let expectation = json!({"eval_time": "30m", "expr": firing, "exp_samples": Vec::from_iter(namespaces.iter().map(sample))});
    let input = [series("shop"), series("kube-system")].concat();
    let case = json!({"interval": "2m", "input_series": input, "promql_expr_test": [expectation]});
    let directory = tempfile::tempdir().unwrap();
    let groups = rule_groups(&[&["--set=podMonitor.interval=2m"], values].concat());
    let test = json!({"rule_files": ["rules.json"], "evaluation_interval": "30s", "tests": [case]});
    fs::write(
        directory.path().join("rules.json"),
        json!({"groups": groups}).to_string(),
    )
    .unwrap();
    fs::write(directory.path().join("test.json"), test.to_string()).unwrap();
    run(tool("promtool")
        .args(["test", "rules", "test.json"])
        .current_dir(&directory));
}

#[test]
#[ignore = "needs helm and promtool"]
fn alerts_fire_at_the_longest_interval_and_follow_their_tuning() {
    let own = |setting| format!("--set=prometheusRule.alerts.CgsightCPUThrottled.{setting}");
    assert_throttled(&[], &["shop", "kube-system"]);
    assert_throttled(
        &["--set=prometheusRule.excludeNamespaces={kube-.*}"],
        &["shop"],
    );
    assert_throttled(&[&own("namespaces={kube-system}")], &["kube-system"]);
    assert_throttled(&[&own("for=1h")], &[]);
    assert_throttled(&[&own("threshold=0.9")], &[]);
}

#[test]
#[ignore = "needs helm"]
fn the_minimal_profile_gets_what_the_rules_read() {
    let flags = |args: &[&str]| pod_spec(args)["containers"][0]["args"].to_string();
    let minimal = "--set=agent.metrics=minimal";
    assert!(flags(&[OPERATOR, minimal]).contains("cgsight_container_memory_events_total"));
    assert!(!flags(&[minimal]).contains("--enable-metrics"));
}

#[test]
#[ignore = "needs helm"]
fn the_usual_values_reach_every_object() {
    let values = [
        OPERATOR,
        "--api-versions=security.openshift.io/v1",
        "--set=commonLabels.team=a,fullnameOverride=sight,namespaceOverride=ops,access.enabled=true",
        "--set=report.enabled=true,report.prometheus=http://p",
        "--set=podMonitor.sampleLimit=5000000,access.subjects[0].kind=Group,access.subjects[0].name=g",
    ];
    let objects = render(&values).unwrap();
    for object in &objects {
        let metadata = &object["metadata"];
        assert_eq!(metadata["labels"]["team"], "a", "{object}");
        assert!(
            metadata["name"].as_str().unwrap().starts_with("sight"),
            "{object}"
        );
        assert!(
            metadata["namespace"].is_null() || metadata["namespace"] == "ops",
            "{object}"
        );
    }
    let of = |kind: &str| {
        objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()
    };
    assert_eq!(of("PodMonitor")["spec"]["sampleLimit"], 5_000_000);
    assert_eq!(
        of("SecurityContextConstraints")["users"],
        json!(["system:serviceaccount:ops:sight"])
    );
    assert_eq!(
        of("RoleBinding")["roleRef"]["name"],
        of("Role")["metadata"]["name"]
    );

    let own_account = [
        "--set=serviceAccount.create=false,serviceAccount.name=mine,rbac.create=false,metricsToken.secretName=mine",
    ];
    assert_eq!(pod_spec(&own_account)["serviceAccountName"], "mine");
    let kinds = Vec::from_iter(
        render(&own_account)
            .unwrap()
            .into_iter()
            .map(|mut it| it["kind"].take()),
    );
    assert!(!kinds.contains(&json!("ServiceAccount")) && !kinds.contains(&json!("ClusterRole")));
}

#[test]
#[ignore = "needs helm"]
fn a_registry_replaces_the_host_of_the_image() {
    for (values, expected) in [
        ("image.registry=a.example", "a.example/cgsight:1"),
        (
            "image.registry=a.example,image.repository=team/c",
            "a.example/team/c:1",
        ),
        (
            "global.imageRegistry=g.example,image.repository=b.example:5000/team/c",
            "g.example/team/c:1",
        ),
    ] {
        let pod = pod_spec(&["--set-string=image.tag=1", "--set", values]);
        assert_eq!(pod["containers"][0]["image"], expected);
    }
}

#[test]
#[ignore = "needs helm"]
fn pods_keep_off_fargate_whatever_the_affinity() {
    let required = "nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
    let own = format!("--set=affinity.{required}[0].matchExpressions[0].key=pool");
    let keys = |args: &[&str]| {
        let pointer = format!(
            "/affinity/{}/0/matchExpressions",
            required.replace('.', "/")
        );
        let tests = pod_spec(args)
            .pointer(&pointer)
            .cloned()
            .unwrap_or(json!([]));
        Vec::from_iter(
            tests
                .as_array()
                .unwrap()
                .iter()
                .map(|test| test["key"].clone()),
        )
    };
    assert_eq!(keys(&[]), ["eks.amazonaws.com/compute-type", "type"]);
    assert_eq!(
        keys(&[&own]),
        ["pool", "eks.amazonaws.com/compute-type", "type"]
    );
    assert!(keys(&["--set=skipVirtualNodes=false"]).is_empty());
}

#[test]
#[ignore = "needs helm"]
fn googles_collection_adds_only_the_node_and_the_job() {
    let values = ["--set=googleManagedPrometheus.enabled=true,fullnameOverride=sight"];
    let monitoring = object("ClusterPodMonitoring", &values).unwrap();
    assert_eq!(monitoring["metadata"]["name"], "cgsight");
    assert_eq!(
        monitoring["spec"]["targetLabels"],
        json!({"metadata": ["node"]})
    );
    assert_eq!(
        object("ClusterRules", &values).unwrap()["spec"]["groups"],
        rule_groups(&[])
    );
}

#[test]
#[ignore = "needs helm"]
fn the_chart_passes_a_strict_check() {
    let objects = json!(render(&[OPERATOR]).unwrap()).to_string();
    let report = run_with_input(cgsight().args(["check", "-", "--strict"]), &objects);
    assert!(
        report.contains("1 workload: 0 refused, 0 warnings"),
        "{report}"
    );
}

/// `helm upgrade --reuse-values` puts the old chart's values in the place of the new one's.
#[test]
#[ignore = "needs helm"]
fn reusing_the_defaults_of_an_older_chart_is_refused_with_the_way_out() {
    let chart = tempfile::tempdir().unwrap();
    run(tool("cp")
        .arg("-rT")
        .arg(repo("daemonset/chart"))
        .arg(chart.path()));
    let old_values = repo("tests/fixtures/chart/values-0.1.0.yaml");
    fs::copy(old_values, chart.path().join("values.yaml")).unwrap();
    let error = try_run(tool("helm").args(["template", "cgsight"]).arg(chart.path())).unwrap_err();
    assert!(error.contains("--reset-then-reuse-values"), "{error}");
}

#[test]
#[ignore = "needs helm"]
fn every_scraper_and_the_agent_share_the_token_that_the_cluster_makes() {
    for (monitor_in, secret_in, flag) in [
        ("", "ops", "--metrics-token-file="),
        (
            "mon",
            "mon",
            "--metrics-token-secret=mon/cgsight-metrics-token",
        ),
    ] {
        let values =
            format!("--set=googleManagedPrometheus.enabled=true,podMonitor.namespace={monitor_in}");
        let objects = render(&[OPERATOR, "--namespace=ops", &values]).unwrap();
        let of = |kind: &str| objects.iter().find(|it| it["kind"] == kind).unwrap();
        let (secret, name) = (of("Secret"), "cgsight-metrics-token");
        assert_eq!(
            [
                &secret["metadata"]["namespace"],
                &secret["metadata"]["name"]
            ],
            [secret_in, name]
        );
        assert!(secret["data"].is_null() && secret["stringData"].is_null());
        assert_eq!(of("PodMonitor")["metadata"]["namespace"], secret_in);
        assert_eq!(
            of("PodMonitor")["spec"]["podMetricsEndpoints"][0]["authorization"]["credentials"],
            json!({"name": name, "key": "token"})
        );
        assert_eq!(
            of("ClusterPodMonitoring")["spec"]["endpoints"][0]["authorization"]["credentials"]["secret"],
            json!({"namespace": secret_in, "name": name, "key": "token"})
        );
        assert_eq!(of("Role")["metadata"]["namespace"], secret_in);
        assert!(of("DaemonSet").to_string().contains(flag));
    }
    let open = pod_spec(&["--set=metricsToken.enabled=false"]);
    assert!(open.to_string().contains("--local-api"));
}

#[test]
#[ignore = "needs helm"]
fn the_reports_pod_is_not_taken_for_an_agent() {
    let values = ["--set=report.enabled=true,report.prometheus=https://p.example"];
    let pod = &object("CronJob", &values).unwrap()["spec"]["jobTemplate"]["spec"]["template"];
    assert_eq!(
        pod["metadata"]["labels"]["app.kubernetes.io/name"],
        "cgsight-report"
    );
    assert_eq!(
        pod["spec"]["containers"][0]["args"][1],
        "--prometheus=https://p.example"
    );
    assert!(object("CronJob", &[]).is_none());
}

#[test]
#[ignore = "needs helm"]
fn slow_scrapes_get_longer_peaks_and_wider_steps() {
    let rendered = |interval| {
        json!(render(&[&format!("--set=podMonitor.interval={interval}")]).unwrap()).to_string()
    };
    let (slow, usual) = (rendered("2m"), rendered("15s"));
    assert!(slow.contains("--long-peaks") && !usual.contains("--long-peaks"));
    let step = |seconds| format!(r#"interval\": \"{seconds}s"#);
    assert!(slow.contains(&step(120)) && !slow.contains(&step(30)) && usual.contains(&step(30)));
}

#[test]
#[ignore = "needs helm"]
fn the_examples_render_and_scrape_as_the_shipped_job_does() {
    let values = repo("daemonset/examples/production-values.yaml");
    assert!(object("PodMonitor", &["--values", values.to_str().unwrap()]).is_some());

    let collector = fs::read_to_string(repo("daemonset/examples/otel-collector.yaml")).unwrap();
    let collector: Value =
        serde_saphyr::from_str(&collector.replace("${env:K8S_NODE_NAME}", "n")).unwrap();
    let config = &collector["receivers"]["prometheus/cgsight"]["config"];
    let shipped = crate::support::Prometheus::shipped_job();
    for key in [
        "job_name",
        "honor_labels",
        "authorization",
        "relabel_configs",
    ] {
        assert_eq!(config["scrape_configs"][0][key], shipped[key], "{key}");
    }
}
