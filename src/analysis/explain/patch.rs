//! A change of a pod, as `kubectl` commands that will be carried out.

use serde::Serialize;
use serde_json::{Value, json};

use super::evidence::{PodEvidence, TargetPod};
use super::owner::Controller;
use super::resize::Resize;
use crate::admission::objects::{PodSpec, Side};
use crate::analysis::advice::{Change, Owner, Resource, patch};
use crate::model::quantity::Quantity;
use crate::model::{ConditionKind, Pod, Snapshot};

/// Each command is `kubectl`'s arguments.
#[derive(Clone, Debug, Serialize)]
pub struct Patch {
    /// Changes the pod as it runs.
    pub resize: Option<Vec<String>>,
    /// Why there is no `resize`.
    pub obstacle: Option<&'static str>,
    /// What to know before running `resize`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caution: Option<&'static str>,
    /// Changes the workload's template, and so its pods to come.
    pub template: Option<Vec<String>>,
    /// Why there is no `template`, though the workload has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_template: Option<NoTemplate>,
    /// Has the pod replaced, where its controller would not do so for a new template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replace: Option<Vec<String>>,
    /// The part of the pod's spec that changes.
    pub spec: Value,
    #[serde(skip)]
    pub changes: Vec<Change>,
}

/// A pod's spec as it is in force, and as it is advised.
pub struct Proposal<'a> {
    /// The pod to change: the one that was judged, or the one that has replaced it.
    pub base: &'a TargetPod,
    pub before: &'a PodSpec,
    pub after: &'a PodSpec,
    pub changes: Vec<Change>,
    pub controller: Option<&'a Controller>,
}

/// Why a workload's template is not to be patched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoTemplate {
    /// It has these values, or higher ones.
    HasIt,
    /// A webhook adds the container to each pod.
    LacksContainer,
}

impl Proposal<'_> {
    fn no_template(&self) -> Option<NoTemplate> {
        let template = &self.controller?.template;
        let mut has_all = true;
        for change in &self.changes {
            let mut blocks = template.spec.blocks();
            let Some((_, block)) =
                blocks.find(|&(place, _)| Owner::at(&template.spec, place) == change.owner)
            else {
                return Some(NoTemplate::LacksContainer);
            };
            let mut declarations = template.declarations.iter();
            let declared = declarations.find(|it| Some(&*it.name) == change.owner.name());
            has_all &= declared.is_none_or(|it| it.clone().with_env(&change.set_env) == *it)
                && change.amounts.iter().all(|it| {
                    let get = |side: Side| block[side].get(it.resource.key()).copied();
                    // A request that is left out is the limit.
                    get(it.side).or(get(Side::Limits)) >= it.value
                        || (it.side == Side::Requests
                            && get(Side::Limits) > self.before_limit(change, it.resource))
                });
        }
        has_all.then_some(NoTemplate::HasIt)
    }

    fn before_limit(&self, change: &Change, resource: Resource) -> Option<Quantity> {
        let mut blocks = self.before.blocks();
        let (_, block) =
            blocks.find(|&(place, _)| Owner::at(self.before, place) == change.owner)?;
        block.limits.get(resource.key()).copied()
    }
}

impl Patch {
    /// `None` if nothing changes. `snapshot` is of the node of `case`.
    pub fn of(proposal: Proposal, case: &PodEvidence, snapshot: Option<&Snapshot>) -> Option<Self> {
        let pod = proposal
            .base
            .pod
            .as_deref()
            .filter(|_| !proposal.changes.is_empty())?;
        let is_here = case.target.owns(&proposal.base.subject);
        let resize = Resize {
            pod,
            before: proposal.before,
            after: proposal.after,
            // It must also take back what else was asked for and is not in force.
            asked: Change::between(
                proposal.base.spec.as_deref().unwrap_or(proposal.before),
                proposal.after,
            ),
            changes: &proposal.changes,
            case: Some(case).filter(|_| is_here),
            node: snapshot.filter(|_| is_here),
            kubelet: snapshot
                .and_then(|it| it.host.node_object.as_ref()?.kubelet_version.as_deref()),
        };
        let no_template = proposal.no_template();
        let is_outdated = no_template == Some(NoTemplate::HasIt);
        let obstacle = (resize.obstacle()).or(is_outdated.then_some("it is due to be replaced"));
        let kind = &*pod.workload_type;
        let controller =
            patch::controller(kind).or((kind == "ReplicaSet").then_some(&patch::REPLICA_SET));
        // A StatefulSet waits for its pods to be ready before it replaces any.
        let is_stuck = kind == "StatefulSet" && pod.condition(ConditionKind::Unready).is_some();
        let waits =
            kind == "ReplicaSet" || proposal.controller.is_some_and(|it| it.waits_for_deletion);
        Some(Self {
            resize: obstacle
                .is_none()
                .then(|| resize_command(pod, &resize.asked)),
            obstacle,
            caution: resize.caution().filter(|_| obstacle.is_none()),
            no_template,
            template: controller.filter(|_| no_template.is_none()).map(|it| {
                command(
                    pod,
                    &kind.to_lowercase(),
                    &pod.workload,
                    &[],
                    &it.patch(&proposal.changes),
                )
            }),
            replace: ((is_stuck || waits) && no_template != Some(NoTemplate::LacksContainer))
                .then(|| delete_command(pod)),
            spec: patch::of_pod_spec(&proposal.changes),
            changes: proposal.changes,
        })
    }

    pub fn template_in_words(&self) -> Option<String> {
        Some(match (self.no_template?, &self.replace) {
            (NoTemplate::HasIt, Some(replace)) => format!(
                "The template has this change already, and the rollout waits for this pod: `{}`.",
                patch::kubectl(replace, &[])
            ),
            (NoTemplate::HasIt, None) => "The template has this change already, so wait for the rollout.".to_owned(),
            (NoTemplate::LacksContainer, _) => {
                "The workload's template does not have this container. Change it where it is injected.".to_owned()
            }
        })
    }
}

pub fn resize_command(pod: &Pod, changes: &[Change]) -> Vec<String> {
    let body = json!({"spec": patch::of_pod_spec(changes)});
    command(pod, "pod", &pod.name, &["--subresource", "resize"], &body)
}

pub fn delete_command(pod: &Pod) -> Vec<String> {
    ["delete", "pod", &pod.name, "-n", &pod.namespace]
        .map(String::from)
        .into()
}

fn command(pod: &Pod, kind: &str, name: &str, flags: &[&str], body: &Value) -> Vec<String> {
    let (target, body) = (
        ["patch", kind, name, "-n", &pod.namespace],
        body.to_string(),
    );
    let words = target.into_iter().chain(flags.iter().copied());
    words.chain(["-p", &body]).map(String::from).collect()
}
