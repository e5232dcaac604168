//! Asking an agent for all that it knows about one pod.

use std::time::Duration;

use super::Filter;
use super::agent::{AgentClient, Span};
use crate::analysis::explain::{PodEvidence, TargetPod};
use crate::model::{Snapshot, Subject};

const POINTS: u32 = 300;

impl AgentClient {
    /// The pods that the filter admits or, when there is none, the deleted ones that the agent remembers.
    pub async fn target_pods(
        &self,
        snapshot: &Snapshot,
        filter: &Filter,
    ) -> anyhow::Result<Vec<TargetPod>> {
        let pods = snapshot.pods.iter().filter(|pod| filter.admits_pod(pod));
        let mut targets: Vec<TargetPod> = pods.cloned().map(TargetPod::of).collect();
        if !targets.is_empty() {
            return Ok(targets);
        }
        let incidents = self
            .incidents(&[("namespace", filter.namespace.as_deref())])
            .await?;
        let subjects = snapshot
            .cgroups
            .iter()
            .map(|c| &c.subject)
            .chain(incidents.iter().map(|i| &i.subject));
        for subject in
            subjects.filter(|subject| subject.uid.is_some() && filter.admits(subject, None))
        {
            if !targets.iter().any(|target| target.owns(subject)) {
                targets.push(TargetPod {
                    subject: Subject {
                        container: None,
                        container_id: None,
                        ..subject.clone()
                    },
                    pod: None,
                });
            }
        }
        Ok(targets)
    }

    pub async fn evidence(
        &self,
        snapshot: &Snapshot,
        target: TargetPod,
        window: Duration,
    ) -> anyhow::Result<PodEvidence> {
        let name = target
            .subject
            .pod
            .as_deref()
            .filter(|_| !snapshot.pods.is_empty());
        let mut incidents = self.incidents(&[("pod", name)]).await?;
        incidents.retain(|incident| target.owns(&incident.subject));
        let mut case = PodEvidence {
            incidents,
            ..PodEvidence::of(snapshot, target, window)
        };
        let step = Duration::from_millis((window / POINTS).as_millis().div_ceil(100) as u64 * 100);
        for container in &mut case.containers {
            let ids: Vec<_> = container.runs.iter().map(|run| run.id).collect();
            container.series = self
                .samples(&ids, Span::until(snapshot.time, window), step)
                .await?;
            if let Some((run, settled)) = container
                .live()
                .zip(container.settled(snapshot.time, window))
            {
                container.slowdown = self
                    .cause(run.id, Span::until(snapshot.time, settled))
                    .await?;
            }
        }
        Ok(case)
    }
}
