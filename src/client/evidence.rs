//! Asking an agent for all that it knows about one pod.

use std::time::Duration;

use super::Filter;
use super::agent::{Agent, Span};
use crate::analysis::explain::{Case, Suspect};
use crate::model::{Snapshot, Subject};

const POINTS: u32 = 300;

impl Agent {
    /// The pods that the filter admits or, when there is none, the deleted ones that the agent remembers.
    pub async fn target_pods(
        &self,
        snapshot: &Snapshot,
        filter: &Filter,
    ) -> anyhow::Result<Vec<Suspect>> {
        let pods = snapshot.pods.iter().filter(|pod| filter.admits_pod(pod));
        let mut suspects: Vec<Suspect> = pods.cloned().map(Suspect::of).collect();
        if !suspects.is_empty() {
            return Ok(suspects);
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
            if !suspects.iter().any(|suspect| suspect.owns(subject)) {
                suspects.push(Suspect {
                    subject: Subject {
                        container: None,
                        container_id: None,
                        ..subject.clone()
                    },
                    pod: None,
                });
            }
        }
        Ok(suspects)
    }

    pub async fn evidence(
        &self,
        snapshot: &Snapshot,
        suspect: Suspect,
        window: Duration,
    ) -> anyhow::Result<Case> {
        let name = suspect
            .subject
            .pod
            .as_deref()
            .filter(|_| !snapshot.pods.is_empty());
        let mut incidents = self.incidents(&[("pod", name)]).await?;
        incidents.retain(|incident| suspect.owns(&incident.subject));
        let mut case = Case {
            incidents,
            ..Case::of(snapshot, suspect, window)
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
