//! Policies and autoscalers as kube-state-metrics shows them.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{Autoscaler, Context, resource_named};
use crate::analysis::advice::Autoscaled;
use crate::analysis::advice::patch::CONTROLLERS;
use crate::model::text::{cpu_quantity, memory_quantity};
use crate::recommend::fetch::{Fetcher, Listing};
use crate::recommend::labels::own;
use crate::recommend::window::Slice;
use crate::recommend::workload::Workload;
use crate::remote::prometheus::Series;

const MANAGER: &str = "label_app_kubernetes_io_managed_by";
const HPA: &str = "horizontalpodautoscaler";

/// The API's JSON of each object, by namespace and name.
type Objects = BTreeMap<(String, String), Value>;

/// Long enough to hold a scrape of every object that exists at `end`.
pub(super) fn latest(end: i64) -> Slice {
    Slice {
        from: end - 600,
        to: end,
    }
}

pub async fn read(fetcher: &Fetcher<'_>, at: i64) -> Context {
    let ask = async |metric: &str, matchers: &str, name: &str, labels: &str| {
        let listing = Listing {
            metric,
            matchers,
            name,
            labels,
        };
        fetcher.list(listing, latest(at)).await
    };
    let mut context = Context::default();
    let (matchers, labels) = (r#"resource=~"cpu|memory""#, "type,constraint,resource");
    let ranges = ask("kube_limitrange", matchers, "limitrange", labels).await;
    for ((namespace, _), range) in limit_ranges(&ranges) {
        // One whose amounts are no quantities constrains nothing that could be told.
        let _ = context.add_limit_range(&namespace, &range);
    }
    let matchers = r#"resource=~"((requests|limits)\\.)?(cpu|memory)""#;
    let series = ask(
        "kube_resourcequota",
        matchers,
        "resourcequota",
        "type,resource",
    )
    .await;
    for ((namespace, _), quota) in quotas(&series) {
        let policy = context.policies.entry(namespace).or_default();
        policy.quotas.extend(serde_json::from_value(quota));
    }
    let metric = "kube_horizontalpodautoscaler_spec_target_metric";
    let targets = ask(
        metric,
        r#"metric_target_type="utilization""#,
        HPA,
        "metric_name,container,exported_container",
    )
    .await;
    let labels = "scaletargetref_kind,scaletargetref_name";
    let infos = ask("kube_horizontalpodautoscaler_info", "", HPA, labels).await;
    context.autoscalers = autoscalers(&targets, &infos);
    for controller in CONTROLLERS {
        let name = controller.kind.to_lowercase();
        let (metric, owned) = (format!("kube_{name}_owner"), r#"owner_kind!~"|<none>""#);
        for series in ask(&metric, owned, &name, "owner_kind,owner_name").await {
            let (namespace, name) = key(&series, &name);
            let owner = [series.label("owner_kind"), series.label("owner_name")].join(" ");
            let workload = Workload::new(&namespace, controller.kind, &name);
            context.owners.insert(workload, owner);
        }
        // Only Deployments have that metric, and only in recent releases.
        let managed = format!(r#"{MANAGER}=~".*operator.*""#);
        for series in ask(&format!("kube_{name}_labels"), &managed, &name, MANAGER).await {
            let (namespace, name) = key(&series, &name);
            let workload = Workload::new(&namespace, controller.kind, &name);
            let manager = || series.label(MANAGER).to_owned();
            context.owners.entry(workload).or_insert_with(manager);
        }
    }
    context
}

fn key(series: &Series, name_label: &str) -> (String, String) {
    (
        own(series, "namespace").into(),
        own(series, name_label).into(),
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
    let infos: HashMap<_, _> = infos.iter().map(|info| (key(info, HPA), info)).collect();
    let autoscaler = |target: &Series| {
        let (namespace, name) = key(target, HPA);
        let labels = ["scaletargetref_kind", "scaletargetref_name"];
        // Without its info series, it is taken to be named after a Deployment, as most are.
        let [kind, scaled] = match infos.get(&key(target, HPA)) {
            Some(info) => labels.map(|label| info.label(label)),
            None => ["Deployment", &name],
        };
        Some(Autoscaler {
            target: Workload::new(&namespace, kind, scaled),
            scaled: Autoscaled {
                autoscaler: name.clone(),
                resource: resource_named(target.label("metric_name"))?,
                // It may be the scrape target's own, which the fitter finds in no pod.
                container: Some(own(target, "container").to_owned()).filter(|it| !it.is_empty()),
                percent: target.value()?,
            },
        })
    };
    targets.iter().filter_map(autoscaler).collect()
}
