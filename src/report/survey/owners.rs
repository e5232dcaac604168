//! Adding what the workloads' own objects say: pods that are missing, releases, autoscalers and policies.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Detail, Question};
use crate::analysis::explain::brief::Brief;
use crate::analysis::explain::owner::release::{Release, Replica};
use crate::analysis::explain::owner::replicas::Shortfall;
use crate::analysis::explain::{Explained, TargetPod, WorkloadKey};
use crate::source::objects::{ApiServer, Kind, Objects, Selection};

/// For more namespaces than this, one list of the whole cluster is quicker.
const FEW_NAMESPACES: usize = 4;

/// Lists each kind, and says which could not be read, and what that costs.
pub async fn list(
    api: &dyn ApiServer,
    kinds: &[Kind],
    namespace: Option<&str>,
    objects: &mut Objects,
    cost: &str,
) -> Option<String> {
    let (selection, mut unread) = (
        Selection {
            namespace,
            ..Selection::default()
        },
        Vec::new(),
    );
    for &kind in kinds {
        if !matches!(api.list(kind, selection, objects).await, Ok(true)) {
            unread.push(kind.plural());
        }
    }
    let place = namespace
        .map(|name| format!(" of {name}"))
        .unwrap_or_default();
    (!unread.is_empty()).then(|| {
        format!(
            "The {}{place} could not be listed, {cost}.",
            unread.join(", ")
        )
    })
}

/// The workloads about which there is more to say than their pods do.
pub fn of_interest(
    question: &Question,
    pods: &[Explained],
    others: &[Brief],
    known: &[TargetPod],
) -> BTreeSet<WorkloadKey> {
    let mut revisions = BTreeMap::<_, BTreeSet<_>>::new();
    for target in known.iter().filter(|it| it.is_living()) {
        let revision = target.pod.as_ref().and_then(|pod| pod.revision.as_deref());
        revisions
            .entry(target.workload_key())
            .or_default()
            .extend(revision);
    }
    let troubled = others
        .iter()
        .filter(|it| it.is_in_trouble && question.nodes.is_none())
        .map(Brief::workload_key);
    let in_rollout = troubled.filter(|key| revisions.get(key).is_some_and(|it| it.len() > 1));
    let detailed = pods.iter().map(|pod| pod.case.target.workload_key());
    detailed
        .chain(in_rollout)
        .filter(|key| key.0.is_some())
        .collect()
}

/// Reads the objects around those workloads into `objects`. Returns what could not be read.
pub async fn read(
    api: &dyn ApiServer,
    question: &Question<'_>,
    workloads: BTreeSet<WorkloadKey>,
    objects: &mut Objects,
) -> Vec<String> {
    let mut kinds = BTreeMap::<Option<String>, BTreeSet<Kind>>::new();
    let namespaces = BTreeSet::from_iter(workloads.iter().map(|key| &key.0));
    for (namespace, workload) in &workloads {
        let place = namespace
            .as_deref()
            .filter(|_| namespaces.len() <= FEW_NAMESPACES);
        kinds
            .entry(place.map(String::from))
            .or_default()
            .extend(match &*workload.kind {
                "Deployment" => &[Kind::Deployment, Kind::ReplicaSet, Kind::Autoscaler][..],
                "StatefulSet" => &[
                    Kind::StatefulSet,
                    Kind::ControllerRevision,
                    Kind::Autoscaler,
                ],
                "DaemonSet" => &[Kind::DaemonSet, Kind::ControllerRevision],
                "CronJob" => &[Kind::CronJob],
                _ => &[],
            });
    }
    objects.owners.only = Some(workloads);
    let mut unread = Vec::new();
    for (namespace, kinds) in kinds {
        let (namespace, kinds) = (namespace.as_deref(), Vec::from_iter(kinds));
        let cost = "so the workloads' templates, revisions and autoscalers are not all known";
        unread.extend(list(api, &kinds, namespace, objects, cost).await);
        if question.detail != Detail::Briefs || !objects.owners.is_empty() {
            let policies = [Kind::LimitRange, Kind::ResourceQuota];
            unread.extend(
                list(
                    api,
                    &policies,
                    namespace,
                    objects,
                    "and may refuse the advice",
                )
                .await,
            );
        }
    }
    unread
}

/// One entry for the missing pods of each workload.
pub fn absent(shortfalls: &[Shortfall], objects: &Objects, now: Timestamp) -> Vec<Explained> {
    let explained = |shortfall: &Shortfall| {
        let policy = objects
            .policies
            .get(shortfall.key.0.as_deref().unwrap_or_default());
        shortfall.explain(
            objects.owners.get(&shortfall.key),
            &policy.cloned().unwrap_or_default(),
            now,
        )
    };
    shortfalls.iter().map(explained).collect()
}

/// Where trouble came with the newest revision, its pods say so.
pub fn tell_of_releases(
    pods: &mut [Explained],
    others: &mut [Brief],
    known: &[TargetPod],
    objects: &Objects,
    now: Timestamp,
) {
    let briefs = Vec::from_iter(pods.iter().map(Brief::of).chain(others.iter().cloned()));
    let troubled = BTreeSet::from_iter(
        briefs
            .iter()
            .filter(|it| it.is_in_trouble)
            .map(Brief::workload_key),
    );
    let judged = BTreeMap::from_iter(
        briefs
            .iter()
            .map(|it| ((it.namespace.clone(), it.pod.clone()), it)),
    );
    let name = |it: &TargetPod| {
        (
            it.subject.namespace.clone(),
            it.subject.pod.clone().unwrap_or_default(),
        )
    };
    let gone = pods
        .iter()
        .map(|pod| &pod.case.target)
        .filter(|it| it.is_listed == Some(false));
    let mut replicas = BTreeMap::<_, Vec<_>>::new();
    for target in known
        .iter()
        .chain(gone)
        .filter(|it| troubled.contains(&it.workload_key()))
    {
        let brief = judged.get(&name(target)).copied();
        replicas
            .entry(target.workload_key())
            .or_default()
            .push(Replica { target, brief });
    }
    let mut releases = BTreeMap::new();
    for (key, replicas) in &replicas {
        let found = replicas.iter().filter_map(|it| {
            Some((
                name(it.target),
                Release::behind(it, replicas, objects.owners.get(key), now)?,
            ))
        });
        releases.extend(found);
    }
    for pod in pods {
        if let Some(release) = releases.remove(&name(&pod.case.target)) {
            release.write_into(&mut pod.explanation);
        }
    }
    for brief in others {
        if let Some(release) = releases.get(&(brief.namespace.clone(), brief.pod.clone())) {
            brief.summary = release.headline(&brief.summary);
        }
    }
}
