//! Reading a cluster's policy and what already counts against it. Nothing is written.

use std::collections::BTreeSet;

use anyhow::bail;

use crate::admission::manifest::{CLUSTER, Inventory};
use crate::kubernetes::{self, Listing};

const NAMESPACED: [&str; 4] = [
    "limitranges",
    "resourcequotas",
    "pods",
    "persistentvolumeclaims",
];
const CLUSTER_WIDE: [(&str, &str); 3] = [
    ("node.k8s.io/v1", "runtimeclasses"),
    ("scheduling.k8s.io/v1", "priorityclasses"),
    ("storage.k8s.io/v1", "storageclasses"),
];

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
    let mut add = async |listing| {
        kubernetes::list_pages(client, listing, |json| {
            cluster.read_text(CLUSTER, json);
            Ok(())
        })
        .await
    };
    for namespace in namespaces {
        for resource in NAMESPACED {
            add(Listing::of("v1", resource).within(Some(namespace))).await?;
        }
    }
    let mut forbidden = Vec::new();
    for (version, resource) in CLUSTER_WIDE {
        if kubernetes::unless_forbidden(add(Listing::of(version, resource)).await)?.is_none() {
            forbidden.push(resource);
        }
    }
    if let Some(problem) = cluster.problems.first() {
        bail!("cannot read the API server's answer: {}", problem.message);
    }
    Ok((cluster, forbidden))
}
