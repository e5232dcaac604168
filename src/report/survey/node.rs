//! Asking one node's source for all that it knows about the pods in scope.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::listing::Listing;
use super::{Detail, Question};
use crate::analysis::explain::{
    ContainerEvidence, Explained, Explanation, PodEvidence, Successors, TargetPod,
};
use crate::analysis::node_report::Tree;
use crate::model::{CgroupId, Incident, Level};
use crate::source::{Filter, IncidentQuery, Node, Scope, Selector, Span};

/// The more containers there are, the coarser each one's samples.
const POINTS_IN_ALL: usize = 6000;
const POINTS_EACH: (usize, usize) = (10, 300);
/// How much of a run that failed is searched for what slowed it.
const BEFORE_EXIT: Duration = Duration::from_secs(60);

/// The verdicts on all of one node's pods, without the advice. It holds the evidence of only a few at a time.
pub async fn judge_all(
    source: &Node,
    tree: &Tree<'_>,
    window: Duration,
    mut visit: impl FnMut(Explained),
) -> anyhow::Result<()> {
    const PODS_AT_ONCE: usize = 100;
    let scope = Scope::default();
    let question = Question::new(&scope, window, Detail::Briefs);
    let listing = Listing::unlisted(&question, Filter::default());
    let (outline, targets) = Outline::of(source, tree, &listing).await?;
    let successors = Successors::among(&targets);
    for targets in targets.chunks(PODS_AT_ONCE) {
        for mut case in outline.cases(targets.iter().cloned()).await? {
            successors.tell(&mut case);
            let pod = Explained {
                explanation: Explanation::new(&case, Some(tree), tree.snapshot.time),
                case,
                snapshot: None,
            };
            if pod.is_of_interest() {
                visit(pod);
            }
        }
    }
    Ok(())
}

/// What is known of a node before any pod's samples are asked for.
pub(super) struct Outline<'a> {
    source: &'a Node,
    tree: &'a Tree<'a>,
    incidents: Vec<Incident>,
    window: Duration,
    step: Duration,
    detail: Detail,
}

impl<'a> Outline<'a> {
    /// With the pods in scope.
    pub async fn of(
        source: &'a Node,
        tree: &'a Tree<'a>,
        listing: &Listing<'_>,
    ) -> anyhow::Result<(Self, Vec<TargetPod>)> {
        let query = IncidentQuery {
            selector: Selector::namespace(listing.filter.namespace.as_deref()),
            ..IncidentQuery::default()
        };
        let incidents = source.incidents(&query).await?.list;
        let node = source.node().or(tree.snapshot.host.node_name.as_deref());
        let targets = targets(listing, node, tree, source.named_pods().await?, &incidents);
        let window = listing.question.window;
        let cgroups = targets.iter().flat_map(|target| target.cgroups(tree));
        let runs = cgroups.filter(|it| it.level == Level::Container).count();
        let points = (POINTS_IN_ALL / runs.max(1)).clamp(POINTS_EACH.0, POINTS_EACH.1);
        let tenths = (window / points as u32).as_millis().div_ceil(100);
        let outline = Self {
            source,
            tree,
            incidents,
            window,
            step: Duration::from_millis(tenths as u64 * 100),
            detail: listing.question.detail,
        };
        Ok((outline, targets))
    }

    pub async fn cases(
        &self,
        targets: impl IntoIterator<Item = TargetPod>,
    ) -> anyhow::Result<Vec<PodEvidence>> {
        let mut cases = Vec::new();
        for target in targets {
            let mut case = PodEvidence::of(self.tree, target, self.window);
            case.add_incidents(&self.incidents);
            cases.push(case);
        }
        let mut containers: Vec<_> = cases
            .iter_mut()
            .flat_map(|case| &mut case.containers)
            .collect();
        self.add_slowdowns(&mut containers).await?;
        // The samples are the bulk of it, and are not held while another answer is waited for.
        self.add_samples(&mut containers).await?;
        if self.detail == Detail::Samples {
            self.add_totals(&mut cases).await?;
        }
        Ok(cases)
    }

    async fn add_totals(&self, cases: &mut [PodEvidence]) -> anyhow::Result<()> {
        let snapshot = self.tree.snapshot;
        let wholes = (snapshot.cgroups.iter())
            .filter(|it| matches!(it.level, Level::Root | Level::Kubepods));
        for case in cases {
            let ids = Vec::from_iter(wholes.clone().chain(&case.cgroup).map(|it| it.id));
            let span = Span::until(snapshot.time, self.window);
            case.totals = self.source.samples_of(&ids, span, self.step).await?;
        }
        Ok(())
    }

    async fn add_samples(&self, containers: &mut [&mut ContainerEvidence]) -> anyhow::Result<()> {
        let span = Span::until(self.tree.snapshot.time, self.window);
        let runs = containers.iter().flat_map(|container| &container.runs);
        let ids: Vec<CgroupId> = runs.map(|run| run.id).collect();
        let series = self.source.samples_of(&ids, span, self.step).await?;
        let mut series: BTreeMap<_, _> = series
            .into_iter()
            .map(|series| (series.id, series))
            .collect();
        for container in containers {
            container.series = container
                .runs
                .iter()
                .filter_map(|run| series.remove(&run.id))
                .collect();
        }
        Ok(())
    }

    async fn add_slowdowns(&self, containers: &mut [&mut ContainerEvidence]) -> anyhow::Result<()> {
        let (snapshot, window) = (self.tree.snapshot, self.window);
        let mut by_length: BTreeMap<Duration, Vec<CgroupId>> = BTreeMap::new();
        for container in &mut *containers {
            if let Some((run, settled)) = container
                .live()
                .zip(container.settled(snapshot.time, window))
            {
                by_length.entry(settled).or_default().push(run.id);
            }
            let is_probed = container
                .spec
                .as_ref()
                .is_some_and(|spec| !spec.probes.is_empty());
            if let Some((run, exit)) = container.failed_run().filter(|_| is_probed) {
                container.slowdown_before_exit = self
                    .source
                    .cause_of(run.id, Span::until(exit, BEFORE_EXIT))
                    .await?;
            }
        }
        let mut slowdowns = BTreeMap::new();
        for (length, ids) in by_length {
            let found = self
                .source
                .causes(&Selector::ids(&ids), Span::until(snapshot.time, length))
                .await?;
            slowdowns.extend(found.into_iter().map(|slowdown| (slowdown.id, slowdown)));
        }
        for container in containers {
            container.slowdown = container.live().and_then(|run| slowdowns.remove(&run.id));
        }
        Ok(())
    }
}

/// The API server's pods on this node, and then those that only the agent knows.
fn targets(
    listing: &Listing,
    node: Option<&str>,
    tree: &Tree,
    named: Vec<TargetPod>,
    incidents: &[Incident],
) -> Vec<TargetPod> {
    let (snapshot, selector) = (tree.snapshot, listing.question.selector);
    let is_sampled = |target: &&TargetPod| target.cgroups(tree).next().is_some();
    let mut targets = match node {
        Some(node) => listing.on_node(node).to_vec(),
        None => listing
            .in_scope
            .iter()
            .filter(is_sampled)
            .cloned()
            .collect(),
    };
    let remembered = (snapshot.pods.iter().cloned().map(TargetPod::of))
        .chain(named)
        .chain(
            incidents
                .iter()
                .filter(|incident| incident.kind.is_death())
                .map(TargetPod::of_incident),
        )
        .chain(
            snapshot
                .cgroups
                .iter()
                .map(|cgroup| TargetPod::named(&cgroup.subject)),
        );
    let mut known: BTreeSet<_> = targets.iter().flat_map(TargetPod::uids).cloned().collect();
    for mut target in remembered {
        if (target.subject.uid.as_ref()).is_none_or(|uid| known.contains(uid)) {
            continue;
        }
        known.extend(target.uids().cloned());
        // Agents hold no labels, so a deleted pod is selected with its workload.
        let is_selected = selector.is_none() || listing.selected.contains(&target.workload_key());
        let is_live = target.cgroups(tree).any(|cgroup| cgroup.is_live);
        let is_new = target
            .pod
            .as_ref()
            .is_some_and(|pod| is_live || pod.phase.as_deref() == Some("Pending"));
        if listing.pods().is_some() && !is_new {
            target.is_listed = Some(false);
        }
        let is_gone = target.is_deleted() || target.is_listed == Some(false);
        if listing.filter.admits_target(&target)
            && is_selected
            && (is_gone || listing.past.is_some() || selector.is_none())
        {
            targets.push(listing.with_events(target));
        }
    }
    targets
}
