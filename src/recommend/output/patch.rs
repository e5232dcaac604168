//! A strategic merge patch for each workload. Nothing here applies one.

use serde_json::Value;

use super::by_workload;
use super::overview::notes;
use crate::analysis::advice::Change;
use crate::analysis::advice::patch::{self, Controller};
use crate::recommend::Report;
use crate::recommend::advice::{Advice, Placement};

/// The advice for the containers of one workload.
pub struct Patch<'a> {
    pub first: &'a Advice,
    rows: Vec<&'a Advice>,
}

/// In the report's order, without the workloads that have nothing worth changing.
pub fn patches(report: &Report) -> Vec<Patch<'_>> {
    let patch = |rows: Vec<_>| {
        let first = rows
            .iter()
            .find(|row: &&&Advice| row.has_worthwhile_change());
        first.copied().map(|first| Patch { first, rows })
    };
    by_workload(report).into_iter().filter_map(patch).collect()
}

impl Patch<'_> {
    fn patched(&self) -> impl Iterator<Item = &Advice> {
        self.rows.iter().copied().filter(|row| row.has_patch())
    }

    /// `None` if all of its advice is left out.
    pub fn controller(&self) -> Option<&'static Controller> {
        patch::controller(&self.patched().next()?.workload_type)
    }

    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = notes(&self.rows);
        let is_presumed = |row: &Advice| row.placement == Placement::PresumedRegular;
        if self.rows.len() > 1 && self.patched().any(is_presumed) {
            let remark = "If a container is a sidecar or injected, kubectl will refuse this; \
                pass --read-cluster.";
            remarks.push(remark.into());
        }
        remarks
    }

    pub fn changes(&self) -> Vec<Change> {
        self.patched().filter_map(Advice::change).collect()
    }

    pub fn forward(&self, controller: &Controller) -> Value {
        controller.patch(&self.changes())
    }

    /// The patch that puts today's values back, if they are known.
    pub fn backward(&self, controller: &Controller) -> Option<Value> {
        let is_known = self.patched().all(|row| row.requests_are_known);
        is_known.then(|| controller.patch(&Vec::from_iter(self.patched().filter_map(Advice::undo))))
    }
}
