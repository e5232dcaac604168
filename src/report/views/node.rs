//! A node's view: what `cgsight node` reports.

use anyhow::ensure;
use serde::Serialize;

use crate::analysis::explain::{Unseen, brief};
use crate::analysis::node_report::{Report, Tree, settings};
use crate::source::digest::{Event, Stamp};
use crate::source::{IncidentQuery, Node};

#[derive(Serialize)]
pub struct View {
    pub stamp: Stamp,
    report: Report,
    /// Its workloads that are in trouble, as rows of the first view.
    troubled: serde_json::Value,
    warnings: Vec<String>,
    memory_qos: String,
    audit: Vec<String>,
    /// Of system services, newest first. Those of pods are in their workloads' views.
    events: Vec<Event>,
}

impl View {
    /// It is refused if it has another `name`.
    pub async fn of(agent: &Node, name: Option<&str>) -> anyhow::Result<Self> {
        let snapshot = agent.snapshot().await?;
        if let Some((asked, own)) = name.zip(snapshot.host.node_name.as_deref()) {
            ensure!(asked == own, "this is node {own}, and not {asked}");
        }
        let mut pods = super::digest::of(agent).await?.pods;
        pods.retain(|pod| pod.is_in_trouble);
        let incidents = agent.incidents(&IncidentQuery::default()).await?.list;
        let of_services = incidents
            .iter()
            .rev()
            .filter(|incident| incident.subject.uid.is_none());
        let report = Report::new(&Tree::new(&snapshot));
        let qos = &report.memory_qos;
        // Where nothing is allocated to pods, nothing is reserved from them either.
        let overruns = (!snapshot.pods.is_empty()).then(|| report.overruns());
        let warnings = (report.pressure_warning().into_iter())
            .chain(report.left_out())
            .chain(report.huge_pages_warning())
            .chain(overruns.unwrap_or_default())
            .chain(Unseen::lately(None, &snapshot.coverage).of_gaps());
        Ok(Self {
            stamp: Stamp::of(&snapshot),
            troubled: serde_json::to_value(brief::rows(&pods))?,
            warnings: warnings.collect(),
            memory_qos: settings(qos.policy, qos.throttling_factor),
            audit: (qos.findings.iter())
                .map(|finding| format!("{}: {}", finding.subject, finding.message))
                .collect(),
            events: of_services.map(Event::of).collect(),
            report,
        })
    }
}
