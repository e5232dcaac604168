//! Reading a cluster's policy and what already counts against it. Nothing is written.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, bail};
use serde::Deserialize;

use crate::admission::manifest::Inventory;

const PAGE_SIZE: &str = "250";
const TIMEOUT: Duration = Duration::from_secs(60);
const NAMESPACED: [&str; 4] = [
    "limitranges",
    "resourcequotas",
    "pods",
    "persistentvolumeclaims",
];
const CLUSTER_WIDE: [(&str, &str); 3] = [
    ("node.k8s.io", "runtimeclasses"),
    ("scheduling.k8s.io", "priorityclasses"),
    ("storage.k8s.io", "storageclasses"),
];

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(rename = "continue", default)]
    next: String,
}

/// What the cluster holds in the namespaces that `input` touches, and the cluster-wide resources
/// that the user may not list.
pub async fn read(
    client: &kube::Client,
    input: &Inventory,
) -> anyhow::Result<(Inventory, Vec<&'static str>)> {
    let namespaces: BTreeSet<&str> = input
        .objects()
        .map(|object| object.key.namespace.as_str())
        .collect();
    let mut cluster = Inventory::default();
    for namespace in namespaces {
        if !namespace
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        {
            bail!("{namespace:?} is not a namespace's name, which has only a-z, 0-9 and -");
        }
        for resource in NAMESPACED {
            list(
                client,
                &format!("/api/v1/namespaces/{namespace}/{resource}"),
                &mut cluster,
            )
            .await
            .with_context(|| format!("cannot list {resource} in namespace {namespace}"))?;
        }
    }
    let mut forbidden = Vec::new();
    for (group, resource) in CLUSTER_WIDE {
        match list(
            client,
            &format!("/apis/{group}/v1/{resource}"),
            &mut cluster,
        )
        .await
        {
            Err(error) if is_forbidden(&error) => forbidden.push(resource),
            other => other.with_context(|| format!("cannot list {resource}"))?,
        }
    }
    if let Some(problem) = cluster.problems.first() {
        bail!("cannot read the API server's answer: {}", problem.message);
    }
    Ok((cluster, forbidden))
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 403)
}

async fn list(client: &kube::Client, path: &str, cluster: &mut Inventory) -> anyhow::Result<()> {
    let mut next = String::new();
    loop {
        let pairs = [("limit", PAGE_SIZE), ("continue", &next)];
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .finish();
        let request = http::Request::get(format!("{path}?{query}")).body(Vec::new())?;
        let answer = tokio::time::timeout(TIMEOUT, client.request_text(request)).await;
        let text = answer.context("the API server did not answer within a minute")??;
        next = serde_json::from_str::<Page>(&text)
            .context("the answer is not a list")?
            .metadata
            .next;
        cluster.read_text(crate::admission::manifest::CLUSTER, &text);
        if next.is_empty() {
            return Ok(());
        }
    }
}
