//! Finding the Prometheus servers that run in a cluster, and asking them through a port-forward.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::agent_pods::PodPort;
use super::port_forward::Tunnel;
use crate::kubernetes::dial::Stream;
use crate::kubernetes::{self, Listing};

/// The Operator and the community chart both set it.
const LABEL: &str = "app.kubernetes.io/name=prometheus";
const PORT: u16 = 9090;
const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: usize = 32 << 20;

pub struct PrometheusPod {
    pod: Arc<PodPort>,
    route_prefix: String,
}

/// One running pod of each server. Its replicas scrape the same targets.
pub async fn find(client: &kube::Client) -> anyhow::Result<Vec<PrometheusPod>> {
    let listing = Listing::of("v1", "pods").with_labels(LABEL);
    let mut servers = BTreeMap::new();
    let visit = |pod: core::Pod| {
        let metadata = &pod.metadata;
        let owner = metadata.generate_name.clone().or(metadata.name.clone());
        let key = (metadata.namespace.clone(), owner);
        servers.extend(PrometheusPod::of(pod).map(|server| (key, server)));
        Ok(())
    };
    kubernetes::list(client, listing.with_fields("status.phase=Running"), visit).await?;
    Ok(servers.into_values().collect())
}

impl PrometheusPod {
    fn of(pod: core::Pod) -> Option<Self> {
        let containers = pod.spec?.containers;
        let is_server =
            |it: &&core::Container| matches!(&*it.name, "prometheus" | "prometheus-server");
        let server = containers.iter().find(is_server)?;
        let port = server.ports.iter().flatten().next();
        let port = port.and_then(|port| port.container_port.try_into().ok());
        let mut args = server.args.iter().flatten();
        let prefix = args.find_map(|arg| arg.strip_prefix("--web.route-prefix="));
        Some(Self {
            route_prefix: prefix.unwrap_or_default().trim_end_matches('/').into(),
            pod: Arc::new(PodPort {
                namespace: pod.metadata.namespace?,
                name: pod.metadata.name?,
                port: port.unwrap_or(PORT),
                is_https: false,
                is_running: true,
            }),
        })
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.pod.namespace, self.pod.name)
    }

    pub async fn query<Series: DeserializeOwned>(
        &self,
        client: &kube::Client,
        expression: &str,
    ) -> anyhow::Result<Vec<Series>> {
        #[derive(Deserialize)]
        struct Answer<Series> {
            data: Data<Series>,
        }
        #[derive(Deserialize)]
        struct Data<Series> {
            result: Vec<Series>,
        }
        let (client, pod) = (client.clone(), Arc::clone(&self.pod));
        let http = super::http::client(move |_| {
            let (client, pod) = (client.clone(), Arc::clone(&pod));
            async move { Ok(Box::new(Tunnel::open(&client, &pod).await?) as Stream) }
        });
        let query = String::from_iter(form_urlencoded::byte_serialize(expression.as_bytes()));
        let url = format!(
            "http://localhost{}/api/v1/query?query={query}",
            self.route_prefix
        );
        let exchange = async {
            let response = http.get(url.parse()?).await;
            let response = response.map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))?;
            ensure!(
                response.status().is_success(),
                "it answered {}",
                response.status()
            );
            let body = Limited::new(response.into_body(), LARGEST_ANSWER)
                .collect()
                .await;
            let body = body.map_err(|error| anyhow!(error))?.to_bytes();
            let answer: Answer<Series> =
                serde_json::from_slice(&body).context("it is no Prometheus")?;
            Ok(answer.data.result)
        };
        let answer = tokio::time::timeout(TIMEOUT, exchange).await.ok();
        answer.context("it did not answer in time")?
    }
}
