//! The pods that no agent tells of, judged by their status: on no node, or on one with no agent that answers.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::analysis::explain::brief::Brief;
use crate::analysis::explain::{Explained, Explanation, PodEvidence, Severity, TargetPod};
use crate::report::views::workload::WINDOW;
use crate::source::objects::{ApiServer, Kind, Objects, Selection};

#[derive(Default)]
pub struct Unwatched {
    /// Each with its node.
    pub pods: Vec<(Option<String>, Brief)>,
    pub unread: Option<String>,
}

impl Unwatched {
    /// `watched` are in order.
    pub async fn list(
        api: &dyn ApiServer,
        namespace: Option<&str>,
        watched: &[String],
    ) -> anyhow::Result<Self> {
        let list = async |namespace| {
            let selection = Selection {
                namespace,
                off_nodes: watched,
                ..Selection::default()
            };
            let mut objects = Objects::without_specs();
            match api.list(Kind::Pod, selection, &mut objects).await? {
                true => Ok(objects.pods),
                false => Err(selection.forbidden_pods()),
            }
        };
        let (pods, unread) = match list(namespace).await {
            Ok(pods) => (pods, None),
            Err(error) if namespace.is_some() => return Err(error),
            Err(error) => {
                let own = api.default_namespace();
                let Ok(pods) = list(Some(own)).await else {
                    return Err(error);
                };
                let unread = format!(
                    "Pods that no agent sees are shown only for namespace {own}: {error:#}."
                );
                (pods, Some(unread))
            }
        };
        let pods = pods
            .into_iter()
            .map(|pod| (pod.node.clone(), judge(pod)))
            .collect();
        Ok(Self { pods, unread })
    }

    /// Those that have a pod which may be running.
    pub fn nodes(&self) -> BTreeSet<&str> {
        let unfinished = self
            .pods
            .iter()
            .filter(|(_, pod)| pod.severity != Severity::Ok);
        unfinished.filter_map(|(node, _)| node.as_deref()).collect()
    }
}

fn judge(target: TargetPod) -> Brief {
    let agent_error = (target.node.is_some()).then(|| "no agent answers on its node".to_owned());
    let case = PodEvidence {
        agent_error,
        ..PodEvidence::unseen(target, WINDOW)
    };
    Brief::of(&Explained {
        explanation: Explanation::new(&case, None, Timestamp::now()),
        case,
        snapshot: None,
    })
}
