//! `cgsight check`: what manifests become, whether they are admitted, and whether they fit.

mod advice;
mod cgroups;
mod heap;
mod ledger;
mod report;
mod surge;
mod verdict;
mod warnings;

use std::collections::BTreeSet;

pub use cgroups::Files;
pub use report::{PodReport, Report, Verdict};
pub use warnings::WarningKind;

use crate::admission::manifest::{Inventory, Key, Workload};
use crate::model::kubelet::memory::MemoryQos;
use ledger::Ledger;

pub struct Settings {
    /// How many pods a DaemonSet makes.
    pub nodes: u64,
    pub memory_qos: MemoryQos,
}

/// Applies `input`, in order, on top of what `cluster` already holds.
pub fn run(input: Inventory, cluster: &Inventory, settings: &Settings) -> Report {
    let mut report = Report::default();
    let mut ledger = Ledger::open(&input, cluster, &mut report);
    let applied: BTreeSet<&Key> = input
        .workloads
        .iter()
        .filter(|w| w.object.phase().is_none())
        .map(|w| &w.object.key)
        .collect();
    let is_managed = |workload: &Workload| {
        workload
            .object
            .owners()
            .iter()
            .any(|owner| applied.contains(owner))
    };

    for (object, claim) in input
        .claims
        .iter()
        .filter(|(object, _)| object.phase().is_none())
    {
        report
            .claims
            .push(verdict::of_claim(&mut ledger, object, claim));
    }
    let mut placed = Vec::new();
    for workload in &input.workloads {
        if workload.object.phase().is_some() {
            report
                .pods
                .extend(verdict::of_running_pod(&ledger, workload, settings));
        } else if !is_managed(workload) {
            placed.push((report.pods.len(), workload));
            verdict::of_workload(&mut ledger, workload, settings, &mut report);
        }
    }
    // A rollout comes later, when every workload has taken its share.
    for (index, workload) in placed {
        verdict::add_surge(
            &ledger,
            workload,
            &mut report.pods[index],
            &mut report.warnings,
        );
    }

    let changed: BTreeSet<&String> = (input
        .limit_ranges
        .iter()
        .map(|(object, _)| &object.key.namespace))
    .chain(input.quotas.iter().map(|(object, _)| &object.key.namespace))
    .collect();
    let in_input: BTreeSet<&Key> = input
        .workloads
        .iter()
        .map(|workload| &workload.object.key)
        .collect();
    for pod in &cluster.workloads {
        let key = &pod.object.key;
        if changed.contains(&key.namespace) && !in_input.contains(key) && !is_managed(pod) {
            report
                .pods
                .extend(verdict::of_running_pod(&ledger, pod, settings));
        }
    }
    report.quotas = ledger.quota_use();
    let unrestricted = input.objects().filter(|object| {
        let policy = ledger.policy(&object.key);
        policy.limit_ranges.is_empty() && policy.quotas.is_empty()
    });
    report.namespaces_without_policy = unrestricted
        .map(|object| object.key.namespace.clone())
        .collect();
    report.errors = input.problems;
    report
}
