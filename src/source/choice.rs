//! Which nodes a question is put to.

use std::collections::BTreeSet;

use anyhow::ensure;

use super::scope::Scope;
use crate::analysis::explain::TargetPod;

/// In a cluster of up to this many nodes, all are asked for their room when a pod is on none.
const FEW_NODES: usize = 48;

/// Where the deleted pods in scope ran.
#[derive(Clone, Debug)]
pub enum Deleted<'a> {
    /// The question is only about those that exist.
    Unwanted,
    /// On these nodes, by their events.
    On(BTreeSet<&'a str>),
    Anywhere,
}

/// `all` are the nodes that have a source. `listed` are the pods in scope, if the API server listed
/// them for the time in question. A node that is known to have had such a pod is chosen even if it has no source.
pub fn choose(
    all: &[String],
    scope: &Scope,
    listed: Option<&[TargetPod]>,
    deleted: Deleted,
) -> anyhow::Result<Vec<String>> {
    if let Some(node) = &scope.node {
        ensure!(
            all.contains(node),
            "no cgsight agent runs on a node called {node:?}; there are agents on {}",
            all[..all.len().min(10)].join(", ")
        );
        return Ok(vec![node.clone()]);
    }
    let Some(listed) = listed.filter(|pods| !pods.is_empty()) else {
        return Ok(all.to_vec());
    };
    let mut nodes = BTreeSet::from_iter(listed.iter().filter_map(|pod| pod.node.as_deref()));
    let everywhere = all.iter().map(String::as_str);
    let is_one_pod = (scope.target.as_ref()).is_some_and(|target| target.pod_name().is_some());
    let wants_rooms = all.len() <= FEW_NODES && listed.iter().any(|pod| pod.node.is_none());
    match deleted {
        Deleted::Unwanted => {}
        _ if wants_rooms => nodes.extend(everywhere),
        Deleted::On(traces) => nodes.extend(traces),
        Deleted::Anywhere if is_one_pod && listed.iter().all(has_own_name) => {}
        Deleted::Anywhere => nodes.extend(everywhere),
    }
    Ok(nodes.into_iter().map(String::from).collect())
}

/// Whether its name was generated, so that no earlier pod had it.
fn has_own_name(pod: &TargetPod) -> bool {
    const GENERATING: [&str; 5] = ["Deployment", "ReplicaSet", "DaemonSet", "Job", "CronJob"];
    (pod.workload.as_ref()).is_some_and(|workload| GENERATING.contains(&&*workload.kind))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::explain::Workload;

    fn pod(kind: &str, node: Option<&str>) -> TargetPod {
        TargetPod {
            node: node.map(String::from),
            workload: Some(Workload {
                kind: kind.to_owned(),
                name: "web".to_owned(),
            }),
            ..TargetPod::named(&Default::default())
        }
    }

    fn chosen(nodes: usize, target: &str, listed: &[TargetPod], deleted: Deleted) -> usize {
        let all = Vec::from_iter((0..nodes).map(|number| format!("n{number}")));
        let scope = Scope {
            target: target.parse().ok(),
            ..Scope::default()
        };
        choose(&all, &scope, Some(listed), deleted).unwrap().len()
    }

    #[test]
    fn a_deleted_pod_is_looked_for_on_every_node_however_many_there_are() {
        let living = [pod("Deployment", Some("n1"))];
        for nodes in [2, 48, 49, 1000] {
            for target in ["", "deploy/web"] {
                assert_eq!(chosen(nodes, target, &living, Deleted::Anywhere), nodes);
            }
            let same_name = [pod("StatefulSet", Some("n1"))];
            assert_eq!(chosen(nodes, "web-0", &same_name, Deleted::Anywhere), nodes);
            assert_eq!(chosen(nodes, "web-x", &living, Deleted::Anywhere), 1);
            assert_eq!(
                chosen(nodes, "deploy/web", &[], Deleted::On([].into())),
                nodes
            );
        }
    }

    #[test]
    fn events_and_listed_pods_narrow_the_choice() {
        let living = [pod("Deployment", Some("n1"))];
        let traces = || Deleted::On(["n7", "gone"].into());
        assert_eq!(chosen(100, "deploy/web", &living, traces()), 3);
        assert_eq!(chosen(100, "deploy/web", &living, Deleted::Unwanted), 1);
        assert_eq!(chosen(10, "", &[pod("Job", None)], traces()), 10);
        let elsewhere = Scope::of_node(Some("other".to_owned()));
        assert!(choose(&["n1".to_owned()], &elsewhere, None, traces()).is_err());
    }
}
