//! One node in a few kilobytes. Each agent works out its own, so a cluster's first view moves no samples.

mod event;
mod stamp;

use serde::{Deserialize, Serialize};

pub use event::Event;
pub use stamp::Stamp;

use crate::analysis::explain::brief::Brief;
use crate::analysis::node_report::Report;
use crate::model::Coverage;

pub const ROUTE: &str = "/ui/digest";

#[derive(Debug, Serialize, Deserialize)]
pub struct Digest {
    pub stamp: Stamp,
    pub coverage: Coverage,
    pub node: Option<String>,
    pub capacity: Capacity,
    pub pods: Vec<Brief>,
    /// Newest first.
    pub events: Vec<Event>,
}

/// A node in one row. The shares are of what is allocatable.
#[derive(Debug, Serialize, Deserialize)]
pub struct Capacity {
    cpu_requested: Option<f64>,
    cpu_used: Option<f64>,
    memory_requested: Option<f64>,
    memory_used: Option<f64>,
    eviction_headroom_bytes: Option<i64>,
    is_under_pressure: bool,
    audit_findings: usize,
}

impl Capacity {
    pub fn of(report: &Report) -> Self {
        Self {
            cpu_requested: report.allocation_ratio.cpu,
            cpu_used: report.utilisation_ratio.cpu,
            memory_requested: report.allocation_ratio.memory,
            memory_used: report.utilisation_ratio.memory,
            eviction_headroom_bytes: report.eviction_headroom_bytes,
            is_under_pressure: report.is_under_pressure(),
            audit_findings: report.memory_qos.findings.len(),
        }
    }
}
