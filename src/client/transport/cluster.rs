//! Finding pods and their nodes' agents through the API server, and port-forwarding to them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::future::{FutureExt, LocalBoxFuture};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1 as core;
use kube::api::{Api, ListParams, Portforwarder};
use kube::client::UpgradeConnectionError;
use serde::de::DeserializeOwned;
use tokio::io::DuplexStream;

use super::connection::{Connection, Credentials, Route};
use crate::client::{AgentClient, AgentsInScope, Filter};
use crate::kubernetes::ApiPod;
use crate::kubernetes::ClusterArgs;
use crate::model::Pod;

const AGENT_LABEL: &str = "app.kubernetes.io/name=cgsight";
const DEFAULT_PORT: u16 = 9753;
/// Where to look for a user who may not list pods across the cluster.
const USUAL_NAMESPACE: &str = "cgsight";
const TIMEOUT: Duration = Duration::from_secs(30);
const PAGE_SIZE: u32 = 500;

pub struct Cluster {
    client: kube::Client,
    server: String,
    agent_namespace: RefCell<Option<String>>,
    credentials: Rc<Credentials>,
    /// By node. An entry is used for one connection, so that a replaced agent is found again.
    found: RefCell<BTreeMap<String, AgentPod>>,
}

struct AgentPod {
    namespace: String,
    name: String,
    port: u16,
    is_https: bool,
    is_running: bool,
}

/// An open port-forward, until dropped.
pub struct Tunnel {
    pub is_https: bool,
    forwarder: Portforwarder,
    error: Option<LocalBoxFuture<'static, Option<String>>>,
    advice: String,
}

impl Cluster {
    pub async fn connect(
        args: &ClusterArgs,
        namespace: Option<String>,
        credentials: Credentials,
    ) -> anyhow::Result<Self> {
        let config = args.config().await?;
        let server = config.cluster_url.to_string();
        let client =
            kube::Client::try_from(config).context("cannot set up the API server connection")?;
        Ok(Self {
            client,
            server,
            agent_namespace: namespace.into(),
            credentials: credentials.into(),
            found: Default::default(),
        })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn reach(
        self: Rc<Self>,
        filter: Filter,
        node: Option<&str>,
    ) -> anyhow::Result<AgentsInScope> {
        // With a node given, its agent is the one to ask: it remembers pods that are deleted.
        let is_narrowed = node.is_none() && (filter.namespace.is_some() || filter.target.is_some());
        let pods = if is_narrowed {
            self.pods(&filter).await?
        } else {
            Vec::new()
        };
        let mut nodes: BTreeSet<String> =
            pods.iter().filter_map(|(_, node)| node.clone()).collect();
        nodes.extend(node.map(String::from));
        let found = self.find_agents(None).await?;
        if let Some(node) = node.filter(|&node| !found.contains_key(node)) {
            let nodes: Vec<&str> = found.keys().take(10).map(String::as_str).collect();
            bail!(
                "no cgsight agent runs on a node called {node:?}; there are agents on {}",
                nodes.join(", ")
            );
        }
        // A namespace with no pods left may still have incidents on any node.
        if nodes.is_empty() && filter.target.is_none() {
            nodes.extend(found.keys().cloned());
        }
        self.found.replace(found);
        let agent = |node: String| {
            let name = format!("the agent on node {node}");
            let route = Route::Forwarded {
                cluster: self.clone(),
                node,
            };
            AgentClient::remote(name, Connection::new(route, self.credentials.clone()))
        };
        Ok(AgentsInScope {
            agents: nodes.into_iter().map(agent).collect(),
            filter,
            pods,
        })
    }

    async fn pods(&self, filter: &Filter) -> anyhow::Result<Vec<(Pod, Option<String>)>> {
        let namespace = filter.namespace.as_deref();
        let list = async |parameters: ListParams| {
            let pods = self.list(namespace, parameters, |pod: ApiPod| {
                Some((pod.to_model()?, pod.node_name().map(String::from)))
            });
            let place = namespace.map_or("across the cluster (or pass -n)".into(), |name| {
                format!("in namespace {name:?}")
            });
            pods.await?.with_context(|| {
                format!("you may not list pods {place}; ask for that permission, or pass --node")
            })
        };
        let is_selectable = |name: &&str| {
            name.chars()
                .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
        };
        if let Some(name) = filter
            .target
            .as_ref()
            .and_then(|target| target.pod_name())
            .filter(is_selectable)
        {
            let pods = list(ListParams::default().fields(&format!("metadata.name={name}"))).await?;
            if !pods.is_empty() {
                return Ok(pods);
            }
        }
        let (matching, others): (Vec<_>, Vec<_>) = list(ListParams::default())
            .await?
            .into_iter()
            .partition(|(pod, _)| filter.admits_pod(pod));
        if let Some(target) = filter.target.as_ref().filter(|_| matching.is_empty()) {
            let missing = target.not_found(namespace, others.iter().map(|(pod, _)| pod));
            bail!(
                "{missing}; try -n or -A, or, for a pod deleted lately, --node with the node that it ran on"
            );
        }
        Ok(matching)
    }

    async fn find_agents(&self, node: Option<&str>) -> anyhow::Result<BTreeMap<String, AgentPod>> {
        let mut parameters = ListParams::default().labels(AGENT_LABEL);
        parameters.field_selector = node.map(|node| format!("spec.nodeName={node}"));
        let given = self.agent_namespace.borrow().clone();
        let mut pods = self
            .list(given.as_deref(), parameters.clone(), AgentPod::of)
            .await?;
        if pods.is_none() && given.is_none() {
            pods = self
                .list(Some(USUAL_NAMESPACE), parameters, AgentPod::of)
                .await?
                .filter(|pods| !pods.is_empty());
        }
        let mut pods = pods.context(
            "you may not list the agents' pods; ask for list on pods, and get and create on pods/portforward, \
             in their namespace, and name it with --agent-namespace",
        )?;
        let namespaces = Vec::from_iter(
            pods.iter()
                .map(|(_, pod)| pod.namespace.clone())
                .collect::<BTreeSet<_>>(),
        );
        match &namespaces[..] {
            [] if node.is_some() => {}
            [] => bail!(
                "no pod has the label {AGENT_LABEL}; install the agent, or check --context and --agent-namespace"
            ),
            [only] => *self.agent_namespace.borrow_mut() = Some(only.clone()),
            // Anyone can give a pod the label, so guessing could hand the token to a stranger.
            _ => bail!(
                "there are agents in the namespaces {}; choose with --agent-namespace",
                namespaces.join(", ")
            ),
        }
        // During a rollout a node has two; the later entry wins.
        pods.sort_by_key(|(_, pod)| pod.is_running);
        Ok(pods.into_iter().collect())
    }

    /// `None` when RBAC forbids it.
    async fn list<P, T>(
        &self,
        namespace: Option<&str>,
        parameters: ListParams,
        keep: impl Fn(P) -> Option<T>,
    ) -> anyhow::Result<Option<Vec<T>>>
    where
        P: kube::Resource<Scope = NamespaceResourceScope, DynamicType = ()>
            + Clone
            + Debug
            + DeserializeOwned,
    {
        let is_label = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let api: Api<P> = match namespace {
            Some(name) if !is_label(name) => bail!("{name:?} is not a namespace's name"),
            Some(name) => Api::namespaced(self.client.clone(), name),
            None => Api::all(self.client.clone()),
        };
        let (mut parameters, mut kept) = (parameters.limit(PAGE_SIZE), Vec::new());
        loop {
            let page = match tokio::time::timeout(TIMEOUT, api.list(&parameters)).await {
                Ok(Ok(page)) => page,
                Ok(Err(kube::Error::Api(status))) if status.code == 403 => return Ok(None),
                Ok(Err(error)) => return Err(self.unusable(error)),
                Err(_) => {
                    bail!(
                        "the API server at {} did not answer in {} s",
                        self.server,
                        TIMEOUT.as_secs()
                    )
                }
            };
            kept.extend(page.items.into_iter().filter_map(&keep));
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return Ok(Some(kept));
            }
        }
    }

    fn unusable(&self, error: kube::Error) -> anyhow::Error {
        let cause = match error {
            kube::Error::Api(status) if status.code == 401 => {
                "it refused your credentials; log in again".to_owned()
            }
            kube::Error::Api(status) => status.message,
            other => format!(
                "{}; check that kubectl can reach it",
                anyhow::Error::from(other).root_cause()
            ),
        };
        anyhow!("cannot use the API server at {}: {cause}", self.server)
    }

    pub async fn forward(&self, node: &str) -> anyhow::Result<(Tunnel, DuplexStream)> {
        let known = self.found.borrow_mut().remove(node);
        let pod = match known {
            Some(pod) => Some(pod),
            None => self.find_agents(Some(node)).await?.remove(node),
        };
        let AgentPod {
            namespace,
            name,
            port,
            is_https,
            is_running,
        } = pod.context(
            "the node has no agent pod; check the DaemonSet's tolerations and node selector",
        )?;
        let advice = format!("see `kubectl describe pod -n {namespace} {name}`");
        ensure!(is_running, "its pod is not running; {advice}");
        let api: Api<core::Pod> = Api::namespaced(self.client.clone(), &namespace);
        let mut forwarder = api.portforward(&name, &[port]).await.map_err(|error| {
            let (code, reason) = match error {
                kube::Error::Api(status) if status.code != 401 => (status.code, status.message),
                kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)) => (status.as_u16(), status.to_string()),
                other => return self.unusable(other),
            };
            match code {
                403 => anyhow!("you may not port-forward to it; ask for get and create on pods/portforward in namespace {namespace:?}"),
                _ => anyhow!("the port-forward failed ({reason}); check that the node is Ready, and {advice}"),
            }
        })?;
        let stream = forwarder
            .take_stream(port)
            .context("the port-forward has no stream")?;
        let error = forwarder.take_error(port).map(FutureExt::boxed_local);
        Ok((
            Tunnel {
                is_https,
                forwarder,
                error,
                advice,
            },
            stream,
        ))
    }
}

impl AgentPod {
    /// With its node.
    fn of(pod: core::Pod) -> Option<(String, Self)> {
        let spec = pod.spec?;
        let (container, port) = spec
            .containers
            .iter()
            .find_map(|container| {
                let port = container
                    .ports
                    .iter()
                    .flatten()
                    .find(|port| port.name.as_deref() == Some("metrics"))?;
                Some((container, u16::try_from(port.container_port).ok()?))
            })
            .or(spec
                .containers
                .first()
                .map(|container| (container, DEFAULT_PORT)))?;
        let scheme = container
            .readiness_probe
            .as_ref()
            .and_then(|probe| probe.http_get.as_ref()?.scheme.as_deref());
        let has_certificate = container
            .args
            .iter()
            .flatten()
            .any(|arg| arg.starts_with("--tls-cert-file"));
        let agent = Self {
            namespace: pod.metadata.namespace?,
            name: pod.metadata.name?,
            port,
            is_https: scheme == Some("HTTPS") || has_certificate,
            is_running: pod
                .status
                .is_some_and(|status| status.phase.as_deref() == Some("Running"))
                && pod.metadata.deletion_timestamp.is_none(),
        };
        Some((spec.node_name?, agent))
    }
}

impl Tunnel {
    /// The kubelet says why a forward failed on a channel of its own.
    pub async fn explain(&mut self, error: anyhow::Error) -> anyhow::Error {
        let reason = match self.error.take() {
            Some(reason) => tokio::time::timeout(Duration::from_secs(1), reason)
                .await
                .ok()
                .flatten(),
            None => None,
        };
        let reason = reason.unwrap_or_else(|| error.to_string());
        anyhow!(
            "the port-forward broke: {}; {}",
            crate::model::text::printable(reason.trim()),
            self.advice
        )
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.forwarder.abort();
    }
}
