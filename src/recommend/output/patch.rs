//! A strategic merge patch for each workload. Nothing here applies one.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::by_workload;
use super::overview::notes;
use crate::recommend::Report;
use crate::recommend::advice::{Advice, Placement};
use crate::recommend::settings::{Resource, Settings};
use crate::recommend::workload::{self, Controller};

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
            .find(|row: &&&Advice| row.worthwhile() != row.current());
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
        workload::controller(&self.patched().next()?.workload_type)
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

    pub fn forward(&self, controller: &Controller) -> Value {
        self.body(controller, Advice::advised)
    }

    /// The patch that puts today's values back, if they are known.
    pub fn backward(&self, controller: &Controller) -> Option<Value> {
        let is_known = self.patched().all(|row| row.requests_are_known);
        is_known.then(|| self.body(controller, Advice::current))
    }

    fn body(&self, controller: &Controller, settings: fn(&Advice) -> Settings) -> Value {
        let mut lists = BTreeMap::<&str, Vec<Value>>::new();
        for row in self.patched() {
            let list = match row.placement {
                Placement::Init => "initContainers",
                _ => "containers",
            };
            let resources = resources(row, settings(row));
            let container = json!({"name": row.container, "resources": resources});
            lists.entry(list).or_default().push(container);
        }
        let path = controller.pod_spec.iter().rev();
        path.fold(json!(lists), |inner, &key| json!({key: inner}))
    }
}

/// A null removes a value. A resource that is not patched is not mentioned, and so stays.
fn resources(row: &Advice, settings: Settings) -> Value {
    let mut resources = json!({});
    for resource in Resource::BOTH.into_iter().filter(|&it| row.is_patched(it)) {
        let pair = settings.of(resource);
        let written = |amount: Option<f64>| amount.map(|it| resource.quantity(it).to_string());
        resources["requests"][resource.key()] = written(pair.request).into();
        // A memory limit that no source showed is not removed unseen.
        if resource == Resource::Cpu || row.memory.limit_bytes.is_some() {
            resources["limits"][resource.key()] = written(pair.limit).into();
        }
    }
    resources
}
