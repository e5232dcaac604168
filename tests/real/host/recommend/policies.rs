//! Warnings, from kube-state-metrics' view of a namespace.

use super::backfill::{Container, MIB, Store};
use super::blocks::{END, Samples};

#[test]
#[ignore = "needs Prometheus"]
fn side_effects_are_warned_of() {
    let mut samples = Samples::new();
    for (namespace, workload) in [
        ("scaled", "scaled"),
        ("ranged", "ranged"),
        ("tight", "first"),
        ("tight", "second"),
    ] {
        let container = Container {
            cpu_limit: Some(1.0),
            ..Container::new(namespace, workload)
        };
        let container = if namespace == "tight" {
            Container {
                memory: |_| 1000.0 * MIB,
                ..container
            }
        } else {
            container
        };
        container.write_agent(&mut samples, "Deployment", workload);
    }
    let hpa = r#"namespace="scaled",horizontalpodautoscaler="h""#;
    let range = r#"namespace="ranged",limitrange="r",type="Container""#;
    let quota = r#"namespace="tight",resourcequota="q",resource="limits.memory""#;
    for (metric, object, labels, value) in [
        (
            "horizontalpodautoscaler_info",
            hpa,
            r#"scaletargetref_kind="Deployment",scaletargetref_name="scaled""#,
            1.0,
        ),
        (
            "horizontalpodautoscaler_spec_target_metric",
            hpa,
            r#"metric_name="cpu",metric_target_type="utilization""#,
            53.0,
        ),
        (
            "limitrange",
            range,
            r#"resource="cpu",constraint="max""#,
            4.0,
        ),
        (
            "limitrange",
            range,
            r#"resource="memory",constraint="min""#,
            256.0 * MIB,
        ),
        ("resourcequota", quota, r#"type="hard""#, 2200.0 * MIB),
        ("resourcequota", quota, r#"type="used""#, 2048.0 * MIB),
    ] {
        samples.add(
            &format!("kube_{metric}"),
            &format!("{object},{labels}"),
            [(END, value)],
        );
    }
    let store = Store::new(samples);
    let rows = store.rows(&["--runtime=native"]);
    let warning = |workload, kind: &str| {
        let warnings = rows.of(workload)["warnings"].as_array().unwrap();
        warnings
            .iter()
            .find(|warning| warning["kind"] == kind)
            .map_or("", |warning| warning["message"].as_str().unwrap())
    };
    assert!(warning("ranged", "qos-class").contains("from Guaranteed to Burstable"));
    assert!(warning("scaled", "autoscaler").contains("at 58m a pod in place of 530m"));
    assert_eq!(rows.of("scaled")["cpu"]["request_cores"], 1.0);
    assert_eq!(rows.of("ranged")["memory"]["request_bytes"], 256.0 * MIB);
    assert_eq!(warning("first", "quota"), "");
    assert!(
        warning("second", "quota").contains("exceeded quota: q"),
        "the two raises do not fit together"
    );
    assert!(rows.of("scaled")["cpu"]["limit_cores"].is_null());
    assert_eq!(
        rows.of("ranged")["cpu"]["limit_cores"],
        0.2,
        "the LimitRange would inject one"
    );
    let patches = store.text(&["--runtime=native", "-o", "patch"]);
    println!("{patches}");
    assert!(patches.contains("\nkubectl -n ranged patch"));
    let limit = |workload| rows.of(workload)["memory"]["limit_bytes"].as_f64().unwrap();
    assert!(limit("first") + limit("second") <= 2200.0 * MIB);
}
