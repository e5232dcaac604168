//! The incidents of the pods in scope, with what the list does not cover.

use std::time::Duration;

use crate::analysis::explain::{TargetPod, Unseen};
use crate::model::{Coverage, Incident, IncidentKind};
use crate::source::{Filter, IncidentQuery, Incidents, Node, Selector, Span};

pub struct Wanted<'a> {
    pub filter: &'a Filter,
    /// With none, all.
    pub kinds: &'a [IncidentKind],
    /// How far back. Without it, the latest few hundred of each node.
    pub since: Option<Duration>,
}

impl Wanted<'_> {
    pub async fn of_node(&self, node: &Node) -> anyhow::Result<Incidents> {
        let query = IncidentQuery {
            selector: Selector::namespace(self.filter.namespace.as_deref()),
            span: self.since.map(Span::last),
            ..IncidentQuery::default()
        };
        let Incidents { list, coverage } = node.incidents(&query).await?;
        let list = self.among(node, list).await?;
        Ok(Incidents { list, coverage })
    }

    /// `incidents` are those of `node`.
    pub async fn among(
        &self,
        node: &Node,
        mut incidents: Vec<Incident>,
    ) -> anyhow::Result<Vec<Incident>> {
        incidents.retain(|incident| {
            (self.kinds.is_empty() || self.kinds.contains(&incident.kind))
                && self
                    .filter
                    .admits_namespace(incident.subject.namespace.as_deref())
        });
        // One that was raised before its pod's names were known has only the uid.
        let is_unnamed = |it: &Incident| it.subject.uid.is_some() && it.workload.is_none();
        let pods = match self.filter.target.is_some() && incidents.iter().any(is_unnamed) {
            true => node.at(None)?.snapshot().await?.pods,
            false => Vec::new(),
        };
        incidents.retain(|incident| {
            let pod = (pods.iter()).find(|pod| Some(&pod.uid) == incident.subject.uid.as_ref());
            let target = pod.cloned().map(TargetPod::of);
            self.filter
                .admits_target(&target.unwrap_or_else(|| TargetPod::of_incident(incident)))
        });
        Ok(incidents)
    }

    /// Each node's coverage comes with its name.
    pub fn unseen<'a>(
        &self,
        nodes: impl IntoIterator<Item = (Option<&'a str>, &'a Coverage)>,
    ) -> Unseen {
        let mut unseen = Unseen::default();
        let span = Span::last(self.since.unwrap_or(Duration::MAX));
        for (node, coverage) in nodes {
            let since = span.period(coverage.until).from;
            unseen.add_incidents_of(node, coverage, since);
        }
        unseen
    }
}
