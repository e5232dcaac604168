//! Judging each node as it answers, and keeping no more of it than the report needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;

use super::Detail;
use super::listing::Listing;
use super::node::Outline;
use crate::analysis::explain::brief::Brief;
use crate::analysis::explain::{Explained, Explanation, PodEvidence, Room, Successors, TargetPod};
use crate::analysis::node_report::Tree;
use crate::model::{Amounts, Coverage, Field, Level, Past, Snapshot, text};
use crate::source::Node;

pub struct Verdicts {
    detail: Detail,
    kept: Vec<Explained>,
    /// Each with whether it is of interest.
    briefs: Vec<(bool, Brief)>,
}

pub struct NodeVerdicts {
    pub name: Option<String>,
    pub time: Timestamp,
    pub coverage: Coverage,
    pub past: Option<Past>,
    pub is_replayed: bool,
    pub room: Room,
    pub allocatable: Amounts,
    /// Of the pods in scope.
    pub uids: Vec<Arc<str>>,
    /// All that it has a spec of, if the API server listed none.
    pub pods: Vec<TargetPod>,
    judged: Verdicts,
    /// Those that are gone or finished, while what came after them may be on a node that has yet to answer.
    waiting: Option<(Snapshot, Vec<PodEvidence>)>,
}

impl Verdicts {
    pub fn new(detail: Detail) -> Self {
        Self {
            detail,
            kept: Vec::new(),
            briefs: Vec::new(),
        }
    }

    /// `tree` is that of the pod's node, if its agent answered.
    pub fn add(&mut self, case: PodEvidence, tree: Option<&Tree>, now: Timestamp) {
        let mut pod = Explained {
            explanation: Explanation::new(&case, tree, now),
            case,
            snapshot: None,
        };
        let is_kept = match self.detail {
            Detail::Briefs => false,
            Detail::Trouble => pod.explanation.is_in_trouble(),
            Detail::Explanations | Detail::Samples => true,
        };
        if !is_kept {
            return self.briefs.push((pod.is_of_interest(), Brief::of(&pod)));
        }
        if self.detail != Detail::Samples {
            (pod.case.containers.iter_mut()).for_each(|container| container.series = Vec::new());
        }
        self.kept.push(pod);
    }

    /// Those that are kept get the part of their node's snapshot that is about their workloads.
    fn add_all(&mut self, cases: Vec<PodEvidence>, tree: &Tree) {
        let first = self.kept.len();
        for case in cases {
            self.add(case, Some(tree), tree.snapshot.time);
        }
        if let kept @ [_, ..] = &mut self.kept[first..] {
            let snapshot = Arc::new(excerpt(tree.snapshot, kept.iter().map(|pod| &pod.case)));
            kept.iter_mut()
                .for_each(|pod| pod.snapshot = Some(Arc::clone(&snapshot)));
        }
    }

    /// The detailed ones worst first, and the rest. With nothing else to show, a deleted pod is better than none.
    pub fn of_interest(mut self) -> (Vec<Explained>, Vec<Brief>) {
        if self.kept.iter().any(Explained::is_of_interest) || self.briefs.iter().any(|it| it.0) {
            self.kept.retain(Explained::is_of_interest);
            self.briefs.retain(|it| it.0);
        }
        self.kept.sort_by_cached_key(|pod| pod.explanation.rank());
        (self.kept, self.briefs.into_iter().map(|it| it.1).collect())
    }
}

/// Without the pods of other workloads than those of `cases`.
fn excerpt<'a>(
    snapshot: &Snapshot,
    cases: impl Iterator<Item = &'a PodEvidence> + Clone,
) -> Snapshot {
    let workloads = BTreeSet::from_iter(cases.clone().map(|case| case.target.workload_key()));
    let mut excerpt = snapshot.clone();
    (excerpt.pods).retain(|pod| workloads.contains(&TargetPod::of(Arc::clone(pod)).workload_key()));
    let siblings = excerpt.pods.iter().map(|pod| &pod.uid);
    let uids = BTreeSet::from_iter(
        cases
            .flat_map(|case| case.target.uids())
            .cloned()
            .chain(siblings.cloned()),
    );
    // One container with each size of cpuset stays, since those show whether the kubelet pins CPUs.
    let mut cpusets = BTreeSet::new();
    excerpt.cgroups.retain(|it| {
        let is_new = it.is_live
            && it.level == Level::Container
            && cpusets.insert(it.kernel.get(Field::CpusetCpus));
        is_new || it.subject.uid.as_ref().is_none_or(|uid| uids.contains(uid))
    });
    (excerpt.oom_counts).retain(|it| {
        it.subject
            .uid
            .as_ref()
            .is_some_and(|uid| uids.contains(uid))
    });
    excerpt.cgroups.shrink_to_fit();
    excerpt.oom_counts.shrink_to_fit();
    excerpt
}

impl NodeVerdicts {
    /// `successors` are known beforehand if the API server listed the pods.
    pub async fn of(
        source: &Node,
        listing: &Listing<'_>,
        successors: Option<&Successors<'_>>,
    ) -> anyhow::Result<Self> {
        let snapshot = source.snapshot().await?;
        let tree = Tree::new(&snapshot);
        let (outline, targets) = Outline::of(source, &tree, listing).await?;
        let most = listing.question.most_pods.unwrap_or(usize::MAX);
        ensure!(
            targets.len() <= most,
            "that is {} pods, and an agent's own page shows at most {most} at once; use cgsight ui or cgsight explain",
            targets.len()
        );
        let uids = targets
            .iter()
            .filter_map(|it| it.subject.uid.clone())
            .collect();
        let mut cases = outline.cases(targets).await?;
        let (mut pods, mut waiting) = (Vec::new(), None);
        match successors {
            Some(successors) => cases.iter_mut().for_each(|case| successors.tell(case)),
            None => {
                pods.extend(snapshot.pods.iter().cloned().map(TargetPod::of));
                let gone = Vec::from_iter(cases.extract_if(.., |case| !case.target.is_living()));
                waiting = (!gone.is_empty()).then(|| (excerpt(&snapshot, gone.iter()), gone));
            }
        }
        let mut judged = Verdicts::new(listing.question.detail);
        let is_list = listing.question.scope.target.is_none() && !cases.is_empty();
        judged.add_all(cases, &tree);
        judged
            .kept
            .extend(is_list.then(|| Explained::of_node(&tree)).flatten());
        Ok(Self {
            name: (source.node().map(String::from)).or(snapshot.host.node_name.clone()),
            time: snapshot.time,
            coverage: snapshot.coverage.clone(),
            past: snapshot.past,
            is_replayed: snapshot.recording.is_some(),
            room: Room::of(&snapshot),
            allocatable: snapshot.node.allocatable,
            uids,
            pods,
            judged,
            waiting,
        })
    }

    pub fn finish(self, successors: &Successors, all: &mut Verdicts) {
        all.kept.extend(self.judged.kept);
        all.briefs.extend(self.judged.briefs);
        if let Some((snapshot, mut cases)) = self.waiting {
            cases.iter_mut().for_each(|case| successors.tell(case));
            all.add_all(cases, &Tree::new(&snapshot));
        }
    }

    pub fn limits_of_the_past(&self) -> Option<String> {
        let past = self.past?;
        let step = text::seconds(past.step_seconds);
        let left = match past.is_partial {
            true => "Only some of the node's pods are still stored for then, so neighbours may be missing.".to_owned(),
            false => format!("Away from incidents, the stored history has a {step} step that keeps the peaks."),
        };
        Some(format!(
            "This is as of {}, and settings may have changed since. {left}",
            text::utc(self.time)
        ))
    }
}
