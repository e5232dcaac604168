//! Trouble that came with a workload's newest revision.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::super::brief::Brief;
use super::super::finding::Step;
use super::super::timeline::Clock;
use super::super::{Explanation, TargetPod};
use super::Owner;
use crate::analysis::advice::patch::{command, kubectl};
use crate::model::text::{count, size};
use crate::model::{Container, Pod};

/// An older revision is not what changed.
const YOUNG: SignedDuration = SignedDuration::from_hours(24);
const CHANGES_TOLD: usize = 6;

#[derive(Clone, Debug, Serialize)]
pub struct Release {
    /// These two are unknown without the workload's ReplicaSets or ControllerRevisions.
    pub revision: Option<u64>,
    pub previous_revision: Option<u64>,
    /// Pods of an earlier revision still run, and none is in trouble.
    pub is_alone_in_trouble: bool,
    pub changes: Vec<String>,
    /// `kubectl`'s arguments.
    pub undo: Vec<String>,
    /// "revision 3, 15 min old,"
    #[serde(skip)]
    named: String,
    /// How the one before did, as a predicate.
    #[serde(skip)]
    fared: String,
}

/// One pod of a workload, with its verdict if it was judged.
pub struct Replica<'a> {
    pub target: &'a TargetPod,
    pub brief: Option<&'a Brief>,
}

impl Replica<'_> {
    fn pod(&self) -> Option<&Pod> {
        self.target.pod.as_deref()
    }

    fn created(&self) -> Option<Timestamp> {
        self.pod()?.created
    }
}

impl Release {
    /// `None` unless the pod is in trouble, and of a newest revision that may be to blame.
    pub fn behind(
        troubled: &Replica,
        replicas: &[Replica],
        owner: Option<&Owner>,
        now: Timestamp,
    ) -> Option<Self> {
        troubled
            .brief
            .filter(|it| it.is_in_trouble && !it.is_its_nodes_doing)?;
        let pod = troubled.pod().filter(|pod| {
            matches!(
                &*pod.workload_type,
                "Deployment" | "StatefulSet" | "DaemonSet"
            )
        })?;
        let hash = pod.revision.as_deref()?;
        let is_same = |it: &&Replica| {
            it.pod()
                .is_some_and(|pod| pod.revision.as_deref() == Some(hash))
        };
        let (same, others): (Vec<_>, Vec<_>) = replicas.iter().partition(is_same);
        let first = same.iter().filter_map(|it| it.created()).min();
        let own = owner.and_then(|it| it.revision(hash));
        let previous = match (own, owner.map_or(&[][..], |it| &it.revisions)) {
            (Some(own), [.., previous, newest]) if own.number == newest.number => Some(previous),
            (Some(_), _) => return None,
            (None, _)
                if others.is_empty()
                    || others.iter().filter_map(|it| it.created()).max() > first =>
            {
                return None;
            }
            (None, _) => None,
        };
        // A revision that was gone back to is older than the one before it.
        let began = own
            .zip(previous)
            .filter(|(own, previous)| own.created > previous.created);
        let began = began.and_then(|(own, _)| own.created).or(first);
        let (running, gone): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|it| it.target.is_living());
        let is_in_trouble = |it: &&Replica| it.brief.is_some_and(|brief| brief.is_in_trouble);
        let is_alone = !running.is_empty() && !running.iter().any(is_in_trouble);
        let is_young = began.is_some_and(|it| now.duration_since(it) < YOUNG);
        if !is_alone && (!is_young || !running.is_empty() || gone.iter().any(is_in_trouble)) {
            return None;
        }
        let changes = own
            .zip(previous)
            .map(|(own, previous)| own.template.changes_from(&previous.template));
        let older = running.iter().find_map(|it| it.pod());
        let target = format!("{}/{}", pod.workload_type.to_lowercase(), pod.workload);
        let undo = ["rollout", "undo", &target, "-n", &pod.namespace].map(String::from);
        let clock = Clock {
            now,
            watched_since: None,
        };
        let age = began.map(|began| format!(", {} old,", clock.age(began)));
        let compare = command("cgsight compare", [&target, "-n", &pod.namespace]);
        Some(Self {
            revision: own.map(|it| it.number),
            previous_revision: previous.map(|it| it.number),
            is_alone_in_trouble: is_alone,
            changes: changes
                .or(older.map(|older| images_changed(older, pod)))
                .unwrap_or_default(),
            undo: undo
                .into_iter()
                .chain(previous.map(|it| format!("--to-revision={}", it.number)))
                .collect(),
            named: own.map_or("the newest revision".to_owned(), |it| {
                format!("revision {}", it.number)
            }) + &age.unwrap_or_default(),
            fared: fared(&running)
                .unwrap_or(format!("no longer runs. `{compare}` tells how it did")),
        })
    }

    pub fn headline(&self, summary: &str) -> String {
        match self.is_alone_in_trouble {
            true => format!("Only {} is in trouble: {summary}", self.named),
            false => summary.to_owned(),
        }
    }

    /// Tells it in the first finding.
    pub fn write_into(self, explanation: &mut Explanation) {
        let Some(finding) = explanation.findings.first_mut() else {
            return;
        };
        let previous = self
            .previous_revision
            .map_or("The one before".to_owned(), |it| format!("Revision {it}"));
        let more = self
            .changes
            .len()
            .checked_sub(CHANGES_TOLD + 1)
            .map(|it| format!("and {} more", it + 1));
        let changes =
            Vec::from_iter(self.changes.iter().take(CHANGES_TOLD).cloned().chain(more)).join("; ");
        let named = &self.named;
        let changed = (!changes.is_empty()).then(|| format!("In {named} {changes}."));
        let told = changed
            .into_iter()
            .chain([format!("{previous} {}.", self.fared)]);
        let undo = kubectl(&self.undo, &[]);
        if self.is_alone_in_trouble {
            finding.evidence.splice(..0, told);
            finding.steps.insert(
                0,
                Step::Say(format!("Go back to the revision that works: `{undo}`.")),
            );
        } else {
            finding.evidence.extend(told);
            finding.steps.push(Step::Say(format!(
                "If it began with {named} go back: `{undo}`."
            )));
        }
        finding.summary = self.headline(&finding.summary);
        finding.word();
        explanation.summary = finding.summary.clone();
        explanation.release = Some(self);
    }
}

fn fared(running: &[&Replica]) -> Option<String> {
    let pods = count(running.first().map(|_| running.len())?, "pod");
    let most = running
        .iter()
        .filter_map(|it| it.brief?.working_set_bytes)
        .max();
    let most = most
        .map(|bytes| format!(", holding up to {}", size(bytes)))
        .unwrap_or_default();
    Some(
        match running
            .iter()
            .all(|it| it.brief.is_some_and(|brief| !brief.is_partly_read))
        {
            true => format!("runs {pods} with no trouble{most}"),
            false => format!("runs {pods}, with no trouble in what was seen{most}"),
        },
    )
}

/// All that two pods tell of their templates for certain.
fn images_changed(before: &Pod, after: &Pod) -> Vec<String> {
    let change = |new: &Container| {
        let old = before
            .container(&new.name)
            .filter(|old| old.image != new.image)?;
        Some(format!(
            "{}'s image went from {} to {}",
            new.name, old.image, new.image
        ))
    };
    after.own_containers().filter_map(change).collect()
}
