//! Finding the agents' pods.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1 as core;
use tokio::sync::{Mutex, OnceCell};

use crate::kubernetes::{self, Listing};

pub const AGENT_LABEL: &str = "app.kubernetes.io/name=cgsight";
/// Where the chart says whether the agent speaks `http` or `https`.
const SCHEME_ANNOTATION: &str = "cgsight/scheme";
/// The agent's own default, for a pod that names no port `metrics`.
const DEFAULT_PORT: u16 = 9753;
/// Where to look for a user who may not list pods across the cluster.
const USUAL_NAMESPACE: &str = "cgsight";

pub struct AgentPods {
    pub client: kube::Client,
    namespace: OnceCell<String>,
    /// By node. An entry is used for one connection, so that a replaced agent is found again.
    unused: Mutex<BTreeMap<String, PodPort>>,
}

/// Where a port-forward goes.
pub struct PodPort {
    pub namespace: String,
    pub name: String,
    pub port: u16,
    pub is_https: bool,
    pub is_running: bool,
}

impl AgentPods {
    pub fn new(client: kube::Client, namespace: Option<String>) -> Self {
        Self {
            client,
            namespace: OnceCell::new_with(namespace),
            unused: Mutex::default(),
        }
    }

    /// The nodes that have an agent's pod.
    pub async fn nodes(&self) -> anyhow::Result<Vec<String>> {
        let found = self.by_node("").await?;
        if found.is_empty() {
            bail!(
                "no pod has the label {AGENT_LABEL}; install the agent, \
                 or check --context and --agent-namespace"
            );
        }
        let nodes = found.keys().cloned().collect();
        *self.unused.lock().await = found;
        Ok(nodes)
    }

    pub async fn on_node(&self, node: &str) -> anyhow::Result<PodPort> {
        if let Some(pod) = self.unused.lock().await.remove(node) {
            return Ok(pod);
        }
        let mut found = self.by_node(&format!("spec.nodeName={node}")).await?;
        (found.remove(node))
            .context("the node has no agent pod; `cgsight doctor --cluster` says why")
    }

    async fn by_node(&self, fields: &str) -> anyhow::Result<BTreeMap<String, PodPort>> {
        let mut pods = self.list(fields, PodPort::of).await?;
        // During a rollout a node has two; the later entry wins.
        pods.sort_by_key(|(_, pod)| pod.is_running);
        Ok(pods.into_iter().collect())
    }

    /// What `keep` takes of each pod that has the agents' label.
    pub async fn list<T>(
        &self,
        fields: &str,
        keep: impl Fn(core::Pod) -> Option<T>,
    ) -> anyhow::Result<Vec<T>> {
        let listing = Listing::of("v1", "pods").with_labels(AGENT_LABEL);
        let listing = listing.with_fields(fields);
        let (mut kept, mut namespaces) = (Vec::new(), BTreeSet::new());
        let mut visit = |pod: core::Pod| {
            let namespace = pod.metadata.namespace.clone();
            if let Some(pod) = keep(pod) {
                kept.push(pod);
                namespaces.extend(namespace);
            }
            Ok(())
        };
        let given = self.namespace.get().map(String::as_str);
        let listed = kubernetes::list(&self.client, listing.within(given), &mut visit).await;
        let mut allowed = kubernetes::unless_forbidden(listed)?;
        if allowed.is_none() && given.is_none() {
            let usual = listing.within(Some(USUAL_NAMESPACE));
            let listed = kubernetes::list(&self.client, usual, &mut visit).await;
            allowed = kubernetes::unless_forbidden(listed)?.filter(|()| !kept.is_empty());
        }
        allowed.context(
            "you may not list the agents' pods; ask for list on pods, and get and create on \
             pods/portforward, in their namespace, and name it with --agent-namespace",
        )?;
        // Anyone can give a pod the label, so guessing could hand the token to a stranger.
        if namespaces.len() > 1 {
            let namespaces = Vec::from_iter(namespaces).join(", ");
            bail!("there are agents in the namespaces {namespaces}; choose with --agent-namespace");
        }
        if let Some(only) = namespaces.pop_first() {
            self.namespace.get_or_init(async || only).await;
        }
        Ok(kept)
    }
}

impl PodPort {
    /// An agent's, with its node.
    fn of(pod: core::Pod) -> Option<(String, Self)> {
        let (metadata, spec) = (pod.metadata, pod.spec?);
        let named_port = spec.containers.iter().find_map(|container| {
            let mut ports = container.ports.iter().flatten();
            let port = ports.find(|port| port.name.as_deref() == Some("metrics"))?;
            u16::try_from(port.container_port).ok()
        });
        let port = named_port.unwrap_or(DEFAULT_PORT);
        let stated = metadata.annotations.as_ref();
        let stated = stated.and_then(|annotations| annotations.get(SCHEME_ANNOTATION));
        let phase = pod.status.and_then(|status| status.phase);
        let agent = Self {
            is_https: stated.is_some_and(|it| it.eq_ignore_ascii_case("https")),
            is_running: phase.as_deref() == Some("Running")
                && metadata.deletion_timestamp.is_none(),
            namespace: metadata.namespace?,
            name: metadata.name?,
            port,
        };
        Some((spec.node_name?, agent))
    }
}
