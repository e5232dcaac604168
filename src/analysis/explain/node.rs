//! A node that has crossed its eviction threshold.

use super::evidence::PodEvidence;
use super::finding::{Finding, Severity, Verdict};
use crate::analysis::advice::patch::command;
use crate::analysis::node_report::{Tree, eviction};
use crate::model::text::size;

const VICTIMS_TOLD: usize = 3;

pub fn evicting(tree: &Tree) -> Option<Finding> {
    let snapshot = tree.snapshot;
    let short = snapshot
        .node
        .eviction_headroom_bytes
        .filter(|&bytes| bytes < 0)?;
    let name = snapshot.host.node_name.as_deref().unwrap_or("The node");
    let threshold = match snapshot.node.is_allocatable_estimated {
        true => "the kubelet's default eviction threshold",
        false => "its eviction threshold",
    };
    let places = eviction::places(tree);
    let mut first = Vec::from_iter(
        snapshot
            .pods
            .iter()
            .filter_map(|pod| Some((places.get(&pod.uid)?.rank, pod))),
    );
    first.sort_by_key(|&(rank, _)| rank);
    let first = first
        .iter()
        .take(VICTIMS_TOLD)
        .map(|(_, pod)| format!("{}/{}", pod.namespace, pod.name));
    let first = Some(Vec::from_iter(first).join(", ")).filter(|it| !it.is_empty());
    let summary = format!(
        "{name} is {} past {threshold}, so the kubelet evicts pods from it.",
        size(short.unsigned_abs())
    );
    Some(
        Finding::problem(Verdict::NodeEvicting, summary)
            .because(first.map(|pods| format!("The first to go are {pods}.")))
            .advise(format!(
                "Give those that are above their memory request a request that covers what they use. `{}` shows them.",
                command("cgsight node", snapshot.host.node_name.as_deref())
            )),
    )
}

/// A running pod on such a node is not simply healthy.
pub fn of_pod(case: &PodEvidence) -> Option<Finding> {
    let is_running = case.containers.iter().any(|it| it.live().is_some());
    case.node
        .headroom_bytes
        .filter(|&bytes| bytes < 0 && is_running)?;
    let summary = "Its node is past its eviction threshold, and evicts the pods that are furthest above their memory request.";
    Some(Finding::new(
        Verdict::NodeEvicting,
        Severity::Notice,
        summary,
    ))
}
