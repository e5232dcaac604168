//! What the chart renders for its optional values. These need helm but no cluster.

use serde_json::{Value, json};

use crate::support::{repo, tool, try_run};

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
    let values = [
        OPERATOR,
        "--set=prometheusRule.disabledAlerts={CgsightNodeNearEviction}",
        "--set=prometheusRule.alertLabels.team=platform,prometheusRule.runbookUrl=https://docs.example/alerts",
    ];
    let groups = object("PrometheusRule", &values).unwrap()["spec"]["groups"].take();
    assert!(
        !groups.to_string().contains("cgsight-nodes"),
        "a group with no rule left is left out"
    );
    let alert = &groups[0]["rules"][0];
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
        (
            "prometheusRule.disabledAlerts={CgsightOOM}",
            "no alert called CgsightOOM;",
        ),
    ] {
        let error = render(&[OPERATOR, "--set", value]).unwrap_err();
        assert!(error.split_once('\n').unwrap().1.contains(name), "{error}");
    }
}
