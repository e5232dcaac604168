//! `cgsight doctor --cluster`: the agents' installation, judged from a kubeconfig.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use serde::de::DeserializeOwned;

use super::coverage::{self, Gap};
use super::{Args, listed, scraping};
use crate::agent::check::{Check, Status};
use crate::kubernetes::{self, Listing};
use crate::model::kubelet::version;
use crate::model::text::count;
use crate::remote::cluster::Cluster;
use crate::remote::transport::agent_pods::{AGENT_LABEL, AgentPods};
use crate::remote::transport::connection::Credentials;

const OLDEST_MINOR: u32 = 25;
/// Each costs a port-forward, and a cluster's agents mostly fail alike.
const MOST_AGENTS_ASKED: usize = 5;
const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

pub async fn examine(args: &Args) -> anyhow::Result<Vec<Check>> {
    let credentials = Credentials::load(
        args.agent_token_file.as_deref(),
        args.agent_ca_file.as_deref(),
        args.agent_server_name.clone(),
    )?;
    let namespace = args.agent_namespace.clone();
    let cluster = Cluster::connect(&args.api, namespace.clone(), credentials).await?;
    let client = cluster.client();
    let mut checks = vec![match kubernetes::answer(client.apiserver_version()).await {
        Ok(server) => api_server(&server.git_version),
        Err(error) => return Ok(vec![Check::failed("API server", &error.into())]),
    }];
    let pods = match AgentPods::new(client.clone(), namespace)
        .list("", Some)
        .await
    {
        Ok(pods) => pods,
        Err(error) => {
            checks.push(Check::failed("agents", &error));
            return Ok(checks);
        }
    };
    checks.extend(nodes(&cluster, &pods, args.agent_namespace.as_deref()).await?);
    let ready = Vec::from_iter(pods.iter().filter(|pod| coverage::is_ready(pod)));
    if !ready.is_empty() {
        checks.extend(access_and_versions(&cluster, &ready).await);
        let nodes = Vec::from_iter(ready.iter().filter_map(|pod| coverage::node_of(pod)));
        checks.extend(own_reports(&cluster, &nodes).await);
        checks.extend(scraping::examine(client, args.prometheus.as_ref(), &nodes).await?);
    }
    Ok(checks)
}

fn api_server(version: &str) -> Check {
    match version::minor(version) {
        Some(..OLDEST_MINOR) => Check::problem(
            "API server",
            &format!("Kubernetes {version} is too old; upgrade to 1.{OLDEST_MINOR} or later"),
        ),
        _ => Check::ok("API server", format!("Kubernetes {version}")),
    }
}

/// `None` if the user may not list them.
async fn all<T: DeserializeOwned>(
    client: &kube::Client,
    listing: Listing<'_>,
    mut trim: impl FnMut(&mut T),
) -> anyhow::Result<Option<Vec<T>>> {
    let mut objects = Vec::new();
    let listed = kubernetes::list(client, listing, |mut object| {
        trim(&mut object);
        objects.push(object);
        Ok(())
    });
    Ok(kubernetes::unless_forbidden(listed.await)?.map(|()| objects))
}

async fn nodes(
    cluster: &Cluster,
    pods: &[Pod],
    namespace: Option<&str>,
) -> anyhow::Result<Vec<Check>> {
    let client = cluster.client();
    let namespace = namespace.or(pods
        .first()
        .and_then(|pod| pod.metadata.namespace.as_deref()));
    let listing = Listing::of("apps/v1", "daemonsets").within(namespace);
    let sets: Option<Vec<DaemonSet>> =
        all(client, listing.with_labels(AGENT_LABEL), |_| {}).await?;
    if pods.is_empty() && sets.as_ref().is_none_or(Vec::is_empty) {
        let message =
            "none is installed; install the chart, or check --context and --agent-namespace";
        return Ok(vec![Check::problem("agents", message)]);
    }
    let trim = |node: &mut Node| {
        node.metadata.managed_fields = None;
        node.status
            .iter_mut()
            .for_each(|status| status.images = None);
    };
    let nodes = all(client, Listing::of("v1", "nodes"), trim).await?;
    let refusal = match sets.iter().flatten().next() {
        Some(set) => last_refusal(client, set).await?,
        None => None,
    };
    let (covered, mut gaps) =
        coverage::of(nodes.as_deref(), pods, sets.as_deref(), refusal.as_deref());
    let unready = gaps.iter_mut().filter(|(_, gap)| *gap == Gap::unready());
    for (node, gap) in unready.take(MOST_AGENTS_ASKED) {
        if let Err(error) = cluster.agent_on(node.clone()).get("/readyz").await {
            *gap = Gap::unready_because(&error.root_cause().to_string());
        }
    }

    let mut checks = Vec::new();
    let all_nodes = count(covered + gaps.len(), "node");
    checks.push(match (covered, &nodes) {
        (0, _) => Check::problem(
            "agents",
            &format!("none is ready on {all_nodes}; see the lines below"),
        ),
        (_, Some(_)) => Check::ok("agents", format!("ready on {covered} of {all_nodes}")),
        (_, None) => Check::note(
            "agents",
            &format!(
                "ready on {covered}, but nodes without one cannot be seen; ask for list on nodes"
            ),
        ),
    });
    let mut by_reason: BTreeMap<Gap, Vec<String>> = BTreeMap::new();
    for (node, gap) in gaps {
        by_reason.entry(gap).or_default().push(node);
    }
    checks.extend(by_reason.into_iter().map(|(gap, nodes)| Check {
        name: "no agent",
        status: if gap.is_intended {
            Status::Note
        } else {
            Status::Problem
        },
        finding: format!("{}: {}", listed(&nodes), gap.cause),
        fix: Some(gap.fix),
    }));
    Ok(checks)
}

/// Why the API server last refused one of the DaemonSet's pods.
async fn last_refusal(client: &kube::Client, set: &DaemonSet) -> anyhow::Result<Option<String>> {
    let name = set.metadata.name.as_deref().unwrap_or_default();
    let fields =
        format!("involvedObject.kind=DaemonSet,involvedObject.name={name},reason=FailedCreate");
    let listing = Listing::of("v1", "events").within(set.metadata.namespace.as_deref());
    let events: Option<Vec<Event>> = all(client, listing.with_fields(&fields), |_| {}).await?;
    let last = (events.into_iter().flatten()).max_by_key(|event| event.last_timestamp.clone());
    Ok(last.and_then(|event| event.message))
}

/// What the first few agents say of their own storing and scrapes. An agent that cannot be reached is told of elsewhere.
async fn own_reports(cluster: &Cluster, nodes: &[&str]) -> Vec<Check> {
    let ask = async |node: &str| cluster.agent_on(node.into()).get("/metrics").await;
    let answers = join_all(nodes.iter().take(MOST_AGENTS_ASKED).map(|node| ask(node))).await;
    let texts = nodes
        .iter()
        .zip(&answers)
        .filter_map(|(node, answer)| Some((*node, str::from_utf8(answer.as_ref().ok()?).ok()?)));
    judge_own_reports(&Vec::from_iter(texts))
}

fn judge_own_reports(metrics: &[(&str, &str)]) -> Vec<Check> {
    let saying = |line: &str| {
        let says = |(_, text): &&(&str, &str)| text.lines().any(|it| it == line);
        let nodes = Vec::from_iter(metrics.iter().filter(says).map(|(node, _)| *node));
        (!nodes.is_empty()).then(|| listed(&nodes))
    };
    let history = match ["0", "1"].map(|value| saying(&format!("cgsight_agent_storing {value}"))) {
        [Some(nodes), _] => Some(Check::problem(
            "history",
            &format!(
                "the agent on {nodes} cannot store; the logs of its containers say why, \
                 and docs/alerts.md has the fixes under CgsightAgentNotStoring"
            ),
        )),
        [_, Some(nodes)] => Some(Check::ok("history", format!("being stored on {nodes}"))),
        _ => None,
    };
    let scrapes = saying("cgsight_agent_refusing_scrapes 1").map(|nodes| {
        Check::problem(
            "scrapes",
            &format!(
                "the agent on {nodes} answers every scrape with 401; send the token as the \
                 scrape's authorization, by default from the Secret cgsight-metrics-token (docs/install.md)"
            ),
        )
    });
    history.into_iter().chain(scrapes).collect()
}

/// Asks one agent of each image, since a tag does not say what is in it.
async fn access_and_versions(cluster: &Cluster, ready: &[&Pod]) -> Vec<Check> {
    let mut by_image: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for pod in ready {
        let image = pod
            .spec
            .iter()
            .flat_map(|spec| &spec.containers)
            .map(|it| &it.image);
        let nodes = by_image.entry(Vec::from_iter(image)).or_default();
        nodes.extend(coverage::node_of(pod));
    }
    let (mut versions, mut asked) = (BTreeMap::<String, Vec<&str>>::new(), Vec::new());
    let mut checks = Vec::new();
    for nodes in by_image.into_values().take(MOST_AGENTS_ASKED) {
        let Some(&node) = nodes.first() else { continue };
        match cluster.agent_on(node.into()).snapshot().await {
            Ok(snapshot) => {
                asked.push(node);
                versions
                    .entry(snapshot.host.agent_version)
                    .or_default()
                    .extend(nodes);
            }
            Err(error) => checks.push(Check::failed("access", &error)),
        }
    }
    if !asked.is_empty() {
        checks.push(Check::ok(
            "access",
            format!("you reached the agent on {}", listed(&asked)),
        ));
    }
    checks.extend(versions.into_iter().map(|(version, nodes)| {
        let nodes = count(nodes.len(), "node");
        match version == OWN_VERSION {
            true => Check::ok("version", format!("{version} here and on {nodes}")),
            false => Check::note(
                "version",
                &format!(
                    "{OWN_VERSION} here, but {version} on {nodes}; \
                     upgrade the older, which lacks what the newer has added"
                ),
            ),
        }
    }));
    checks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_that_cannot_store_or_refuses_its_scrapes_is_named() {
        let fine = "cgsight_agent_storing 1\ncgsight_agent_refusing_scrapes 0\n";
        let broken = "cgsight_agent_storing 0\ncgsight_agent_refusing_scrapes 1\n";
        let findings =
            |metrics| Vec::from_iter(judge_own_reports(metrics).into_iter().map(|it| it.finding));
        let (one, both) = ([("a", fine)], [("a", fine), ("b", broken)]);
        assert_eq!(findings(&one[..]), ["being stored on a"]);
        assert_eq!(
            findings(&both[..]),
            [
                "the agent on b cannot store",
                "the agent on b answers every scrape with 401"
            ]
        );
    }
}
