//! An incident, as the page lists it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::analysis::explain::{PodEvidence, Workload};
use crate::model::{Evidence, Incident, IncidentKind};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub kind: IncidentKind,
    pub start: Timestamp,
    pub duration_seconds: f64,
    pub ongoing: bool,
    pub summary: String,
    pub namespace: Option<Arc<str>>,
    /// Absent for a system service.
    pub workload: Option<Workload>,
    pub pod: Option<Arc<str>>,
    pub container: Option<Arc<str>>,
    pub cgroup: Arc<str>,
    /// The working set in the minute before a kill, by Unix milliseconds. It outlasts the samples.
    pub lead_up: Vec<(i64, u64)>,
}

impl Event {
    pub fn of(incident: &Incident) -> Self {
        let timeline = match &incident.evidence {
            Evidence::Oom(oom) => &oom.timeline[..],
            _ => &[],
        };
        let lead_up = timeline.iter().filter_map(|point| {
            let offset_ms = (point.offset_seconds * 1000.0) as i64;
            Some((
                incident.start.as_millisecond().saturating_add(offset_ms),
                point.working_set_bytes?,
            ))
        });
        let subject = &incident.subject;
        Self {
            kind: incident.kind,
            start: incident.start,
            duration_seconds: incident.duration_seconds,
            ongoing: incident.ongoing,
            summary: incident.summary.clone(),
            namespace: subject.namespace.clone(),
            workload: None,
            pod: subject.pod.clone().or(subject.uid.clone()),
            container: subject.container.clone(),
            cgroup: subject.cgroup.clone(),
            lead_up: lead_up.collect(),
        }
    }

    pub fn all_of(case: &PodEvidence) -> impl Iterator<Item = Self> {
        case.incidents.iter().map(|incident| Self {
            workload: Some(case.target.workload_key().1),
            container: case.target.container_name(&incident.subject),
            ..Self::of(incident)
        })
    }
}
