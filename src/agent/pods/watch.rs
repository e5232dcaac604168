//! Following this node's pods through the API server. Sampling never waits for it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use kube::runtime::watcher::{self, DefaultBackoff, Event};

use crate::kubernetes::{self, ApiError, ApiNode, ApiPod, Listing};
use crate::metrics::health::Health;
use crate::recorder::{NameSource, SharedRecorder};

const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const NODE_REFRESH: Duration = Duration::from_secs(600);

pub struct Watch {
    pub config: kube::Config,
    pub node_name: String,
    pub recorder: SharedRecorder,
    pub health: Arc<Health>,
}

enum Interruption {
    /// The server has dropped the history that the watch needs. A new list is all it takes.
    Expired,
    Failed(String),
}

impl Watch {
    pub async fn run(self) {
        // Its jitter keeps a cluster's agents from all coming back at once.
        let backoff = DefaultBackoff::default();
        let mut logged = None;
        for pause in backoff {
            let interruption = self.follow(&mut logged).await;
            if let Interruption::Failed(reason) = interruption {
                self.set_source(NameSource::ApiDown);
                if logged.as_ref() != Some(&reason) {
                    tracing::warn!(
                        "cannot watch pods, so new ones go by uid until it works again: {reason}"
                    );
                    logged = Some(reason);
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn set_source(&self, source: NameSource) {
        self.recorder.lock().set_name_source(source);
        self.health
            .api_connected
            .get_or_init(Default::default)
            .store(source == NameSource::Api, Relaxed);
    }

    /// A new client each time, so that a rotated token or certificate is read at once.
    async fn follow(&self, logged: &mut Option<String>) -> Interruption {
        let client = match kube::Client::try_from(self.config.clone()) {
            Ok(client) => client,
            Err(error) => return Interruption::Failed(describe(&error)),
        };
        tokio::select! {
            interruption = self.follow_pods(client.clone(), logged) => interruption,
            never = self.follow_node(client) => match never {},
        }
    }

    async fn follow_pods(&self, client: kube::Client, logged: &mut Option<String>) -> Interruption {
        // From the server's cache, as the kubelet lists: a whole cluster's agents must not load etcd.
        let config = watcher::Config::default()
            .fields(&format!("spec.nodeName={}", self.node_name))
            .any_semantic();
        let mut events = std::pin::pin!(watcher::watcher(kube::Api::<ApiPod>::all(client), config));
        let mut listed = Some(Vec::new());
        loop {
            let limit = if listed.is_some() {
                LIST_TIMEOUT
            } else {
                Duration::MAX
            };
            let event = match tokio::time::timeout(limit, events.next()).await {
                Ok(Some(Ok(event))) => event,
                Ok(Some(Err(watcher::Error::WatchError(status)))) if status.code == 410 => {
                    return Interruption::Expired;
                }
                Ok(Some(Err(error))) => return Interruption::Failed(describe(&error)),
                Ok(None) => return Interruption::Expired,
                Err(_) => {
                    return Interruption::Failed(format!(
                        "no list of pods within {LIST_TIMEOUT:?}"
                    ));
                }
            };
            match event {
                Event::Init => listed = Some(Vec::new()),
                Event::InitApply(pod) => listed
                    .get_or_insert_default()
                    .extend(pod.to_kept().map(Arc::new)),
                Event::InitDone => {
                    let pods = listed.take().unwrap_or_default();
                    if pods.is_empty() {
                        tracing::warn!(
                            "the API server knows no pod on {:?}; check --node-name",
                            self.node_name
                        );
                    } else if logged.take().is_some()
                        || self.recorder.lock().name_source() != NameSource::Api
                    {
                        tracing::info!("watching {} pods on {:?}", pods.len(), self.node_name);
                    }
                    self.recorder.lock().replace_pods(pods);
                    self.set_source(NameSource::Api);
                }
                Event::Apply(pod) => pod
                    .to_kept()
                    .into_iter()
                    .for_each(|pod| self.recorder.lock().set_pod(pod.into())),
                Event::Delete(gone) => {
                    let mut recorder = self.recorder.lock();
                    // Its last status may be the only one that names a container.
                    gone.to_kept()
                        .into_iter()
                        .for_each(|pod| recorder.learn_names(&pod.into()));
                    recorder.retain_pods(|pod| Some(&*pod.uid) != gone.metadata.uid.as_deref());
                }
            }
        }
    }

    /// The Node object is optional: without it, allocatable is estimated from kubepods' files.
    async fn follow_node(&self, client: kube::Client) -> std::convert::Infallible {
        loop {
            let request =
                http::Request::get(format!("/api/v1/nodes/{}", self.node_name)).body(Vec::new());
            if let Ok(request) = request {
                match tokio::time::timeout(LIST_TIMEOUT, client.request::<ApiNode>(request)).await {
                    Ok(Ok(node)) => self.recorder.lock().host.node_object = Some(node.to_model()),
                    Ok(Err(error)) => {
                        tracing::debug!("cannot read the Node object: {}", describe(&error))
                    }
                    Err(_) => {}
                }
            }
            tokio::time::sleep(NODE_REFRESH).await;
        }
    }
}

fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    match ApiError::of(error) {
        error if error.is_forbidden() => format!("{error}; grant it list and watch on pods"),
        error => error.to_string(),
    }
}

/// One list, for commands that take a single sample.
pub async fn list_once(
    config: kube::Config,
    node_name: &str,
) -> anyhow::Result<Vec<Arc<crate::model::Pod>>> {
    let client = kube::Client::try_from(config)?;
    let (on_node, mut pods) = (format!("spec.nodeName={node_name}"), Vec::new());
    let listing = Listing::of("v1", "pods").with_fields(&on_node);
    let list = kubernetes::list(&client, listing, |pod: ApiPod| {
        pods.extend(pod.to_kept().map(Arc::new));
        Ok(())
    });
    match tokio::time::timeout(Duration::from_secs(10), list).await {
        Ok(Ok(())) => Ok(pods),
        Ok(Err(error)) => anyhow::bail!(describe(&*error)),
        Err(_) => anyhow::bail!("the API server gave no list of pods within 10 s"),
    }
}
