//! `cgsight check`: what manifests become, whether they are admitted, and whether they fit.

mod advice;
mod assumptions;
mod cgroups;
mod details;
mod heap;
mod ledger;
mod object_counts;
mod report;
mod scaling;
mod slips;
mod surge;
mod uncounted;
mod verdict;
mod warning;
mod warnings;

use std::collections::BTreeSet;

pub use cgroups::Files;
pub use details::Details;
pub use report::{PodReport, Report, Verdict};
pub use warning::WarningKind;

use crate::admission::manifest::{Inventory, Key, Workload};
use crate::model::kubelet::memory::MemoryQos;
use ledger::Ledger;

pub struct Settings {
    /// How many pods a DaemonSet makes, if the user said.
    pub nodes: Option<u64>,
    pub memory_qos: MemoryQos,
}

/// Applies `input`, in order, on top of what `cluster` already holds.
pub fn run(mut input: Inventory, cluster: &Inventory, settings: &Settings) -> Report {
    let mut report = Report::default();
    let ceilings = scaling::apply(&mut input, &mut report);
    let mut ledger = Ledger::open(&input, cluster, settings.memory_qos, &mut report);
    let over_count = object_counts::judge(&input, &mut ledger, &mut report);
    let applied: BTreeSet<&Key> = input
        .workloads
        .iter()
        .filter(|w| w.object.phase().is_none())
        .map(|w| &w.object.key)
        .collect();
    let is_managed = |workload: &Workload| {
        let owners = workload.object.owners();
        owners.iter().any(|owner| applied.contains(owner))
    };

    for (object, claim) in &input.claims {
        if object.phase().is_none() {
            let judged = verdict::of_claim(&mut ledger, object, claim);
            if !judged.verdict.admitted {
                ledger.turn_away_claim(&object.key, &claim.spec);
            }
            report.claims.push(judged);
        }
    }
    let mut placed = Vec::new();
    report.pods.reserve_exact(input.workloads.len());
    for workload in &input.workloads {
        if workload.object.phase().is_some() {
            let pod = verdict::of_running_pod(&ledger, workload);
            report.pods.extend(pod);
        } else if !is_managed(workload) {
            placed.push((report.pods.len(), workload));
            let refusal = over_count.get(&workload.object.key).cloned();
            verdict::of_workload(&mut ledger, workload, refusal, settings, &mut report);
        }
    }
    // Rollouts and scaling come later, when every workload has taken its share.
    for (index, workload) in placed {
        let pod = &mut report.pods[index];
        if pod.verdict.admitted {
            let room = ledger.room_for(workload);
            report.warnings.extend(surge::add(workload, &ledger, pod));
            let ceiling = ceilings.get(&workload.object.key);
            let warning = ceiling.and_then(|ceiling| ceiling.add(room, pod));
            report.warnings.extend(warning);
        } else if pod.replicas.room.is_some() {
            ledger.turn_away(workload, pod.replicas.wanted - pod.replicas.fit);
        }
    }

    let changed: BTreeSet<&String> = input.policies().map(|it| &it.key.namespace).collect();
    let running = input
        .workloads
        .iter()
        .filter(|w| w.object.phase().is_some());
    let running: BTreeSet<&Key> = running.map(|workload| &workload.object.key).collect();
    for pod in &cluster.workloads {
        let key = &pod.object.key;
        let is_in_input = applied.contains(key) || running.contains(key);
        if changed.contains(&key.namespace) && !is_in_input && !is_managed(pod) {
            let pod = verdict::of_running_pod(&ledger, pod);
            report.pods.extend(pod);
        }
    }
    report.quotas = ledger.quota_use();
    let unrestricted = input.objects().filter(|object| {
        let policy = ledger.policy(&object.key);
        policy.limit_ranges.is_empty() && policy.quotas.is_empty()
    });
    let unrestricted = unrestricted.map(|object| object.key.namespace.clone());
    report.namespaces_without_policy.extend(unrestricted);
    uncounted::name_them(&input, &mut report);
    slips::of_input(&input, &mut report);
    report.assumptions = assumptions::of(&input, cluster, settings);
    report.errors = input.problems;
    report
}

/// The way out of a refusal of `replicas` pods of a workload, as a clause.
pub fn fix_in_words(
    policy: &super::Policy,
    workload: &Workload,
    refusal: &super::Refusal,
    replicas: u64,
) -> Option<String> {
    Some(
        advice::for_pod(
            policy,
            workload.spec_node(),
            &workload.pod(),
            refusal,
            replicas,
        )?
        .text,
    )
}
