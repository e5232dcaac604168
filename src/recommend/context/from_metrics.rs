//! Policies and autoscalers as kube-state-metrics shows them.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{Autoscaler, Context};
use crate::client::prometheus::Series;
use crate::recommend::advice::{cpu_quantity, memory_quantity};
use crate::recommend::fetch::Fetcher;
use crate::recommend::workload::Workload;

/// The API's JSON of each object, by namespace and name.
type Objects = BTreeMap<(String, String), Value>;

pub async fn read(fetcher: &Fetcher<'_>, at: i64) -> Context {
    let ask = async |metric, matchers, labels| {
        let selector = fetcher.scope.select(metric, matchers);
        fetcher
            .instant(&format!("max by (namespace,{labels}) ({selector})"), at)
            .await
    };
    let mut context = Context::default();
    let ranges = ask(
        "kube_limitrange",
        r#"resource=~"cpu|memory""#,
        "limitrange,type,constraint,resource",
    )
    .await;
    for ((namespace, _), range) in limit_ranges(&ranges) {
        context
            .policies
            .entry(namespace)
            .or_default()
            .limit_ranges
            .extend(serde_json::from_value(range));
    }
    let computed = r#"resource=~"((requests|limits)\\.)?(cpu|memory)""#;
    for ((namespace, _), quota) in quotas(
        &ask(
            "kube_resourcequota",
            computed,
            "resourcequota,type,resource",
        )
        .await,
    ) {
        context
            .policies
            .entry(namespace)
            .or_default()
            .quotas
            .extend(serde_json::from_value(quota));
    }
    let targets = ask(
        "kube_horizontalpodautoscaler_spec_target_metric",
        r#"metric_target_type="utilization""#,
        "horizontalpodautoscaler,metric_name",
    );
    let labels = "horizontalpodautoscaler,scaletargetref_kind,scaletargetref_name";
    context.autoscalers = autoscalers(
        &targets.await,
        &ask("kube_horizontalpodautoscaler_info", "", labels).await,
    );
    context
}

fn key(series: &Series, name_label: &str) -> (String, String) {
    (
        series.label("namespace").into(),
        series.label(name_label).into(),
    )
}

fn amount(series: &Series) -> Value {
    let value = series.value().unwrap_or(0.0);
    let is_size = series.label("resource").ends_with("memory")
        && series.label("constraint") != "maxLimitRequestRatio";
    if is_size {
        memory_quantity(value)
    } else {
        cpu_quantity(value)
    }
    .to_string()
    .into()
}

fn limit_ranges(all: &[Series]) -> Objects {
    let mut objects = Objects::new();
    for series in all {
        let blank = || {
            let limits = json!([{"type": "Container"}, {"type": "Pod"}]);
            json!({"metadata": {"name": series.label("limitrange")}, "spec": {"limits": limits}})
        };
        let Some(item) = ["Container", "Pod"]
            .iter()
            .position(|&kind| kind == series.label("type"))
        else {
            continue;
        };
        if series.label("constraint") != "type" {
            let object = objects
                .entry(key(series, "limitrange"))
                .or_insert_with(blank);
            object["spec"]["limits"][item][series.label("constraint")][series.label("resource")] =
                amount(series);
        }
    }
    objects
}

fn quotas(all: &[Series]) -> Objects {
    let mut objects = Objects::new();
    for series in all {
        let blank = || json!({"metadata": {"name": series.label("resourcequota")}});
        let object = objects
            .entry(key(series, "resourcequota"))
            .or_insert_with(blank);
        let list = if series.label("type") == "hard" {
            &mut object["spec"]["hard"]
        } else {
            &mut object["status"]["used"]
        };
        list[series.label("resource")] = amount(series);
    }
    objects
}

fn autoscalers(targets: &[Series], infos: &[Series]) -> Vec<Autoscaler> {
    let infos: HashMap<_, _> = infos
        .iter()
        .map(|info| (key(info, "horizontalpodautoscaler"), info))
        .collect();
    let autoscaler = |target: &Series| {
        let info = infos.get(&key(target, "horizontalpodautoscaler"))?;
        let (kind, name) = (
            info.label("scaletargetref_kind"),
            info.label("scaletargetref_name"),
        );
        Some(Autoscaler {
            name: target.label("horizontalpodautoscaler").into(),
            target: Workload::new(target.label("namespace"), kind, name),
            resource: target.label("metric_name").into(),
            container: None,
            percent: target.value()?,
        })
    };
    targets.iter().filter_map(autoscaler).collect()
}
