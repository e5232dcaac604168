//! Policies, autoscalers and pod templates from the API server, which is only ever read.

use std::collections::BTreeMap;

use anyhow::Context as _;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams};
use serde::Deserialize;
use serde_json::Value;

use super::{Autoscaler, Context};
use crate::admission::objects::PodSpec;
use crate::recommend::workload::{CONTROLLERS, Workload};

const PAGE_SIZE: u32 = 250;
const PAGE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

/// Reads the given namespaces, or with none all of them.
pub async fn read(client: &kube::Client, namespaces: &[String]) -> anyhow::Result<Context> {
    let mut context = Context::default();
    let lister = Lister { client, namespaces };
    lister
        .each("v1", "LimitRange", |id, object| {
            context
                .policies
                .entry(id.namespace)
                .or_default()
                .limit_ranges
                .push(Deserialize::deserialize(object)?);
            Ok(())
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
        let keep = |id, object: &Value| {
            let spec = controller
                .pod_spec
                .iter()
                .fold(object, |value, key| &value[key]);
            templates.insert(id, PodSpec::deserialize(spec)?);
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
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let apis: Vec<Api<DynamicObject>> = match self.namespaces {
            [] => vec![Api::all_with(self.client.clone(), &resource)],
            names => names
                .iter()
                .map(|name| Api::namespaced_with(self.client.clone(), name, &resource))
                .collect(),
        };
        let failed = || format!("cannot list {} from the API server", resource.plural);
        for api in apis {
            let mut params = ListParams::default().limit(PAGE_SIZE);
            loop {
                let page = tokio::time::timeout(PAGE_TIMEOUT, api.list(&params))
                    .await
                    .with_context(failed)?;
                let page = page
                    .map_err(|error| anyhow::anyhow!("{error}"))
                    .with_context(failed)?;
                for object in page.items {
                    let object = serde_json::to_value(object)?;
                    let text = |field| object["metadata"][field].as_str().unwrap_or_default();
                    visit(
                        Workload::new(text("namespace"), kind, text("name")),
                        &object,
                    )
                    .with_context(failed)?;
                }
                params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if params.continue_token.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }
}

fn autoscalers(id: &Workload, spec: &Value) -> Vec<Autoscaler> {
    let autoscaler = |metric: &Value| {
        let source = metric.get("resource").or(metric.get("containerResource"))?;
        let target = &spec["scaleTargetRef"];
        Some(Autoscaler {
            name: id.name.clone(),
            target: Workload::new(
                &id.namespace,
                target["kind"].as_str()?,
                target["name"].as_str()?,
            ),
            resource: source["name"].as_str()?.into(),
            container: source["container"].as_str().map(str::to_owned),
            percent: source["target"]["averageUtilization"].as_f64()?,
        })
    };
    spec["metrics"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(autoscaler)
        .collect()
}
