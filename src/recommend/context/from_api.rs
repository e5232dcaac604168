//! Policies, autoscalers and pod templates from the API server, which is only ever read.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Autoscaler, Context, resource_named};
use crate::admission::objects::PodSpec;
use crate::analysis::advice::Autoscaled;
use crate::analysis::advice::patch::CONTROLLERS;
use crate::kubernetes::{self, Listing};
use crate::model::runtime::Declaration;
use crate::recommend::workload::Workload;

/// Reads the given namespaces, or with none all of them. Of the labels, it keeps `keys`.
pub async fn read(
    client: &kube::Client,
    namespaces: &[String],
    keys: &[&str],
) -> anyhow::Result<Context> {
    let mut context = Context::default();
    let lister = Lister { client, namespaces };
    lister
        .each("v1", "LimitRange", |id, object| {
            context.add_limit_range(&id.namespace, object)
        })
        .await?;
    lister
        .each("v1", "ResourceQuota", |id, object| {
            context
                .policies
                .entry(id.namespace)
                .or_default()
                .quotas
                .push(Deserialize::deserialize(object)?);
            Ok(())
        })
        .await?;
    lister
        .each("autoscaling/v2", "HorizontalPodAutoscaler", |id, object| {
            context
                .autoscalers
                .extend(autoscalers(&id, &object["spec"]));
            Ok(())
        })
        .await?;
    let mut templates = BTreeMap::new();
    for controller in CONTROLLERS {
        let keep = |id: Workload, object: &Value| {
            let (_, to_template) = controller.pod_spec.split_last().unwrap_or((&"", &[]));
            let template = to_template.iter().fold(object, |value, key| &value[key]);
            for (key, holder) in keys.iter().flat_map(|key| [(key, object), (key, template)]) {
                let value = holder["metadata"]["labels"][key].as_str();
                context.labels.insert(&id, key, value.unwrap_or_default());
            }
            context
                .owners
                .extend(owner(object).map(|it| (id.clone(), it)));
            (context.declarations).insert(id.clone(), Declaration::all_in(template));
            templates.insert(id, PodSpec::deserialize(&template["spec"])?);
            Ok(())
        };
        lister
            .each(controller.api_version, controller.kind, keep)
            .await?;
    }
    Ok(Context {
        templates: Some(templates),
        ..context
    })
}

struct Lister<'a> {
    client: &'a kube::Client,
    namespaces: &'a [String],
}

impl Lister<'_> {
    async fn each(
        &self,
        api_version: &str,
        kind: &str,
        mut visit: impl FnMut(Workload, &Value) -> serde_json::Result<()>,
    ) -> anyhow::Result<()> {
        let plural = kind.to_lowercase() + "s";
        let named = self.namespaces.iter().map(|name| Some(&name[..]));
        for namespace in named.chain(self.namespaces.is_empty().then_some(None)) {
            let listing = Listing::of(api_version, &plural).within(namespace);
            let visit = |object: Value| {
                let text = |field| object["metadata"][field].as_str().unwrap_or_default();
                let id = Workload::new(text("namespace"), kind, text("name"));
                Ok(visit(id, &object)?)
            };
            kubernetes::list(self.client, listing, visit).await?;
        }
        Ok(())
    }
}

/// Some operators set no owner reference, and name themselves in a label.
fn owner(object: &Value) -> Option<String> {
    let metadata = &object["metadata"];
    let Some(owner) = metadata["ownerReferences"].get(0) else {
        let manager = metadata["labels"]["app.kubernetes.io/managed-by"].as_str()?;
        return manager.contains("operator").then(|| manager.into());
    };
    Some([owner["kind"].as_str()?, owner["name"].as_str()?].join(" "))
}

fn autoscalers(id: &Workload, spec: &Value) -> Vec<Autoscaler> {
    let autoscaler = |metric: &Value| {
        let source = metric.get("resource").or(metric.get("containerResource"))?;
        let target = &spec["scaleTargetRef"];
        Some(Autoscaler {
            target: Workload::new(
                &id.namespace,
                target["kind"].as_str()?,
                target["name"].as_str()?,
            ),
            scaled: Autoscaled {
                autoscaler: id.name.clone(),
                resource: resource_named(source["name"].as_str()?)?,
                container: source["container"].as_str().map(str::to_owned),
                percent: source["target"]["averageUtilization"].as_f64()?,
            },
        })
    };
    spec["metrics"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(autoscaler)
        .collect()
}
