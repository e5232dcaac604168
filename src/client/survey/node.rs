//! Asking one agent for all that it knows about the pods in scope.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;

use super::Survey;
use crate::analysis::explain::{ContainerEvidence, PodEvidence, TargetPod};
use crate::analysis::node_report::Tree;
use crate::client::{AgentClient, Span};
use crate::model::{CgroupId, Incident, Level, Snapshot, text};

/// The more containers there are, the coarser each one's samples.
const POINTS_IN_ALL: usize = 6000;
const POINTS_EACH: (usize, usize) = (10, 300);
/// How much of a run that failed is searched for what slowed it.
const BEFORE_EXIT: Duration = Duration::from_secs(60);

pub(super) struct NodeEvidence {
    pub snapshot: Arc<Snapshot>,
    pub cases: Vec<PodEvidence>,
}

impl NodeEvidence {
    pub fn limits_of_the_past(&self) -> Option<String> {
        let past = self.snapshot.past?;
        let step = text::seconds(past.step_seconds);
        let left = match past.is_partial {
            true => "Only some of the node's pods are still stored for then, so neighbours may be missing.".to_owned(),
            false => format!("Away from incidents, the stored history has a {step} step that keeps the peaks."),
        };
        Some(format!(
            "This is as of {}, and settings may have changed since. {left}",
            text::utc(self.snapshot.time)
        ))
    }
}

/// What is known of a node before any pod's samples are asked for.
pub(super) struct Outline<'a> {
    tree: &'a Tree<'a>,
    incidents: Vec<Incident>,
    window: Duration,
    step: Duration,
}

impl AgentClient {
    pub(super) async fn evidence(&self, survey: &Survey<'_>) -> anyhow::Result<NodeEvidence> {
        let snapshot = Arc::new(self.snapshot().await?);
        let cases = {
            let tree = Tree::new(&snapshot);
            let (outline, targets) = self.outline(&tree, survey).await?;
            if let Some(most) = survey
                .question
                .most_pods
                .filter(|&most| targets.len() > most)
            {
                bail!(
                    "that is {} pods, and an agent's own page shows at most {most} at once; use cgsight ui or cgsight explain",
                    targets.len()
                );
            }
            self.cases(&outline, targets).await?
        };
        Ok(NodeEvidence { snapshot, cases })
    }

    /// With the pods in scope.
    pub(super) async fn outline<'a>(
        &self,
        tree: &'a Tree<'a>,
        survey: &Survey<'_>,
    ) -> anyhow::Result<(Outline<'a>, Vec<TargetPod>)> {
        let (snapshot, window) = (tree.snapshot, survey.question.window);
        let namespace = survey.filter.namespace.as_deref();
        let incidents = self.incidents(&[("namespace", namespace)]).await?;
        let node = self.node().or(snapshot.host.node_name.as_deref());
        let targets = targets(survey, node, tree, &incidents);
        let cgroups = targets.iter().flat_map(|target| target.cgroups(tree));
        let runs = cgroups.filter(|it| it.level == Level::Container).count();
        let points = (POINTS_IN_ALL / runs.max(1)).clamp(POINTS_EACH.0, POINTS_EACH.1);
        let tenths = (window / points as u32).as_millis().div_ceil(100);
        let outline = Outline {
            tree,
            incidents,
            window,
            step: Duration::from_millis(tenths as u64 * 100),
        };
        Ok((outline, targets))
    }

    pub(super) async fn cases(
        &self,
        outline: &Outline<'_>,
        targets: impl IntoIterator<Item = TargetPod>,
    ) -> anyhow::Result<Vec<PodEvidence>> {
        let (snapshot, window) = (outline.tree.snapshot, outline.window);
        let mut cases = Vec::new();
        for target in targets {
            let mut case = PodEvidence::of(outline.tree, target, window);
            case.add_incidents(&outline.incidents);
            cases.push(case);
        }
        let mut containers: Vec<_> = cases
            .iter_mut()
            .flat_map(|case| &mut case.containers)
            .collect();
        let span = Span::until(snapshot.time, window);
        self.add_samples(&mut containers, span, outline.step)
            .await?;
        self.add_slowdowns(&mut containers, snapshot, window)
            .await?;
        Ok(cases)
    }

    async fn add_samples(
        &self,
        containers: &mut [&mut ContainerEvidence],
        span: Span,
        step: Duration,
    ) -> anyhow::Result<()> {
        let runs = containers.iter().flat_map(|container| &container.runs);
        let ids: Vec<CgroupId> = runs.map(|run| run.id).collect();
        let series = self.samples(&ids, span, step).await?;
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

    async fn add_slowdowns(
        &self,
        containers: &mut [&mut ContainerEvidence],
        snapshot: &Snapshot,
        window: Duration,
    ) -> anyhow::Result<()> {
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
                container.slowdown_before_exit =
                    self.cause(run.id, Span::until(exit, BEFORE_EXIT)).await?;
            }
        }
        let mut slowdowns = BTreeMap::new();
        for (length, ids) in by_length {
            let found = self
                .causes(&ids, Span::until(snapshot.time, length))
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
    survey: &Survey,
    node: Option<&str>,
    tree: &Tree,
    incidents: &[Incident],
) -> Vec<TargetPod> {
    let snapshot = tree.snapshot;
    let is_here = |target: &&TargetPod| match node {
        Some(node) => target.node.as_deref() == Some(node),
        None => target.cgroups(tree).next().is_some(),
    };
    let mut targets: Vec<TargetPod> = survey.listed.iter().filter(is_here).cloned().collect();
    let remembered = (snapshot.pods.iter().cloned().map(TargetPod::of))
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
        let is_selected =
            survey.question.selector.is_none() || survey.selected.contains(&target.workload_key());
        let is_live = target.cgroups(tree).any(|cgroup| cgroup.is_live);
        let is_new = target
            .pod
            .as_ref()
            .is_some_and(|pod| is_live || pod.phase.as_deref() == Some("Pending"));
        if survey.objects.is_some() && !is_new {
            target.is_listed = Some(false);
        }
        let is_gone = target.is_deleted() || target.is_listed == Some(false);
        if survey.filter.admits_target(&target)
            && is_selected
            && (is_gone || survey.past().is_some() || survey.question.selector.is_none())
        {
            targets.push(survey.with_events(target));
        }
    }
    targets
}
