//! Whether Prometheus scrapes each agent once, with the labels that the rules and `recommend` need.

use std::collections::{BTreeMap, BTreeSet};

use super::listed;
use crate::agent::check::Check;
use crate::kubernetes;
use crate::model::text::count;
use crate::remote::prometheus::{ConnectionArgs, Series, When};
use crate::remote::transport::prometheus_pods;

const NAME: &str = "Prometheus";
/// The agent gives this series no label but its version, so any other came from the scrape.
const QUERY: &str = "cgsight_build_info";
const MOST_SERVERS_ASKED: usize = 8;

/// `nodes` are those with a ready agent.
pub async fn examine(
    client: &kube::Client,
    given: Option<&ConnectionArgs>,
    nodes: &[&str],
) -> anyhow::Result<Vec<Check>> {
    if let Some(given) = given {
        let server = given.client()?;
        return Ok(match server.query(QUERY, When::Now).await {
            Ok(answer) => judge(server.address(), &answer.series, nodes),
            Err(error) => vec![Check::failed(NAME, &error.into())],
        });
    }
    let unchecked =
        |why: &str| Check::note(NAME, &format!("not checked: {why}; pass --prometheus URL"));
    let servers = match kubernetes::unless_forbidden(prometheus_pods::find(client).await)? {
        None => return Ok(vec![unchecked("you may not look for its pods")]),
        Some(servers) if servers.is_empty() => {
            return Ok(vec![unchecked("none runs in the cluster")]);
        }
        Some(servers) => servers,
    };
    // Shards each hold a part, so the answers are judged together.
    let (mut series, mut asked, mut checks) = (Vec::new(), Vec::new(), Vec::new());
    for server in servers.iter().take(MOST_SERVERS_ASKED) {
        match server.query::<Series>(client, QUERY).await {
            Ok(found) => {
                series.extend(found);
                asked.push(server.name());
            }
            Err(error) => {
                let cause = error.to_string();
                let cause = cause.split("; ").next().unwrap_or_default();
                checks.push(unchecked(&format!("{}: {cause}", server.name())));
            }
        }
    }
    if asked.len() == servers.len() || !series.is_empty() {
        checks.extend(judge(&listed(&asked), &series, nodes));
    } else if checks.is_empty() {
        checks.push(unchecked(&format!("{} run in the cluster", servers.len())));
    }
    Ok(checks)
}

fn judge(server: &str, series: &[Series], nodes: &[&str]) -> Vec<Check> {
    let problem = |message: &str| Check::problem(NAME, message);
    if series.is_empty() {
        return vec![problem(&format!(
            "no agent is scraped by {server}; give the PodMonitor the labels that Prometheus \
             selects by (podMonitor.labels), send the token from a scrape config of your own, and check networkPolicy.ingressFrom"
        ))];
    }
    let mut jobs: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for one in series {
        jobs.entry(one.label("node"))
            .or_default()
            .insert(one.label("job"));
    }
    // A store that holds several clusters answers for other nodes too.
    let is_ours =
        |one: &&Series| one.label("node").is_empty() || nodes.contains(&one.label("node"));
    let ours = Vec::from_iter(series.iter().filter(is_ours));
    let mut checks = Vec::new();
    let is_added = |label: &&str| ours.iter().any(|one| !one.label(label).is_empty());
    let added = Vec::from_iter(
        ["namespace", "pod", "container"]
            .into_iter()
            .filter(is_added),
    );
    if !added.is_empty() {
        checks.push(problem(&format!(
            "the scrape adds the agent's own {}, where series must name the workload; use the \
             chart's PodMonitor, or set honor_labels: true and drop those target labels",
            added.join(", ")
        )));
    }
    if let Some(one) = ours.iter().find(|one| one.label("job") != "cgsight") {
        checks.push(problem(&format!(
            "the job is {:?}, and the alerts on the agent look for \"cgsight\"; relabel it",
            one.label("job")
        )));
    }
    let twice = nodes
        .iter()
        .filter(|node| jobs.get(*node).is_some_and(|all| all.len() > 1));
    let twice = Vec::from_iter(twice);
    if !twice.is_empty() {
        let nodes = listed(&twice);
        checks.push(problem(&format!(
            "two jobs scrape {nodes}, which doubles every sum; keep one"
        )));
    }
    let missing = Vec::from_iter(nodes.iter().filter(|node| !jobs.contains_key(*node)));
    if jobs.contains_key("") {
        checks.push(problem(
            "series have no node label, which the rules join on; \
             relabel __meta_kubernetes_pod_node_name to node",
        ));
    } else if !missing.is_empty() {
        checks.push(problem(&format!(
            "the agent on {} is not scraped; unless it has only just started, \
             see its error on Prometheus's targets page",
            listed(&missing)
        )));
    }
    if checks.is_empty() {
        let agents = count(nodes.len(), "agent");
        checks.push(Check::ok(
            NAME,
            format!("{server} scrapes {agents} with the right labels"),
        ));
    }
    checks
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn each_fault_of_a_scrape_is_named() {
        let good = |node| json!({"job": "cgsight", "node": node});
        let cases: [(Vec<Value>, &[&str]); 6] = [
            (
                vec![good("a"), good("b"), json!({"node": "elsewhere"})],
                &["scrapes 2 agents"],
            ),
            (vec![], &["no agent is scraped"]),
            (vec![good("a")], &["the agent on b is not"]),
            (vec![json!({"job": "cgsight"})], &["no node label"]),
            (
                vec![
                    good("a"),
                    json!({"job": "cgsight", "node": "b", "pod": "x"}),
                ],
                &["own pod,"],
            ),
            (
                vec![good("a"), good("b"), json!({"job": "pods", "node": "b"})],
                &["\"pods\"", "two jobs"],
            ),
        ];
        for (labels, expected) in cases {
            let series = labels
                .iter()
                .map(|it| serde_json::from_value(json!({"metric": it})).unwrap());
            let checks = judge("p", &Vec::from_iter(series), &["a", "b"]);
            assert_eq!(checks.len(), expected.len(), "{checks:?}");
            for (check, words) in checks.iter().zip(expected) {
                assert!(check.finding.contains(words), "{check:?}");
            }
        }
    }
}
