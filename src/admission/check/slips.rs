//! Slips in how the input is put together, after which a verdict would be about something else.

use std::collections::{BTreeMap, BTreeSet};

use super::report::Report;
use super::warning::{Warning, WarningKind};
use crate::admission::manifest::{Count, Inventory, Node, Object, Workload};
use crate::model::text::nearest;

const OF_POD: &[&str] = &[
    "containers",
    "initContainers",
    "resources",
    "priorityClassName",
    "runtimeClassName",
];
const OF_JOB: &[&str] = &["parallelism", "completions", "suspend"];
const OF_SET: &[&str] = &[
    "replicas",
    "strategy",
    "updateStrategy",
    "volumeClaimTemplates",
];
const OF_OTHERS: &[&str] = &["namespace", "requests", "limits", "replicaCount"];

pub(super) fn of_input(input: &Inventory, report: &mut Report) {
    let unused = unused_policies(input, report);
    report.warnings.extend(unused);
    report.warnings.extend(duplicates(input));
    for workload in input
        .workloads
        .iter()
        .filter(|it| it.object.phase().is_none())
    {
        report.warnings.extend(stray_keys_of(workload));
        if workload.shape.is_built_in() {
            let served = [workload.shape.api_version];
            report.warnings.extend(unserved(&workload.object, &served));
        }
    }
    for object in input.policies().chain(input.claims.iter().map(|it| &it.0)) {
        report.warnings.extend(unserved(object, &["v1"]));
        let metadata = object.node.at("metadata");
        report
            .warnings
            .extend(stray_keys(object, metadata, &["namespace"]));
    }
    for scaler in &input.scalers {
        if scaler.object.key.kind == "HorizontalPodAutoscaler" {
            let served = ["autoscaling/v2", "autoscaling/v1"];
            report.warnings.extend(unserved(&scaler.object, &served));
        }
    }
}

fn unused_policies(input: &Inventory, report: &Report) -> Vec<Warning> {
    let judged = (report.pods.iter().map(|pod| &pod.verdict))
        .chain(report.claims.iter().map(|claim| &claim.verdict))
        .chain(&report.objects);
    let mut in_use = BTreeSet::new();
    in_use.extend(judged.map(|verdict| &*verdict.namespace));
    let unused = input.policies();
    let unused = unused.filter(|policy| !in_use.contains(&*policy.key.namespace));
    let warning = |policy: &Object| {
        let mut message = format!(
            "it applied to nothing in namespace {}",
            policy.key.namespace
        );
        if let Some(other) = in_use.first() {
            message += &match policy.node.at("metadata.namespace") {
                Some(_) => format!("; the workloads are elsewhere, as in {other}"),
                None => format!("; if it is for {other}, pass -n {other}"),
            };
        }
        WarningKind::UnusedPolicy.on(policy, message)
    };
    unused.map(warning).collect()
}

fn duplicates(input: &Inventory) -> impl Iterator<Item = Warning> {
    let mut seen = BTreeMap::new();
    let applied = input.objects().filter(|it| it.phase().is_none());
    applied
        .filter(|it| it.has_fixed_name())
        .filter_map(move |object| {
            let earlier = seen.insert(&object.key, object)?.location();
            let message = format!("it is also at {earlier}, and replaces that one");
            Some(WarningKind::Duplicate.on(object, message))
        })
}

fn unserved(object: &Object, served: &[&str]) -> Option<Warning> {
    let node = object.node.at("apiVersion")?;
    let written = node.text().filter(|written| !served.contains(written))?;
    let (kind, current) = (&object.key.kind, served.first()?);
    let message = format!("the API server has no {kind} in {written}; write {current}");
    Some(WarningKind::ApiVersion.at(object, node.line, message))
}

/// Looks at each level from the object down to its pod's spec.
fn stray_keys_of(workload: &Workload) -> Vec<Warning> {
    let (object, shape) = (&workload.object, workload.shape);
    let mut found = stray_keys(object, object.node.at("metadata"), &["namespace"]);
    let dots = shape.pod_spec.match_indices('.').map(|(at, _)| at);
    for end in [0].into_iter().chain(dots).chain([shape.pod_spec.len()]) {
        let path = &shape.pod_spec[..end];
        let proper = match (shape.count, shape.kind) {
            _ if path == shape.pod_spec => OF_POD,
            (Count::Job(spec), _) if path == spec => OF_JOB,
            _ if path != "spec" => &[],
            (Count::Job(_), _) => &["suspend"],
            (Count::PerNode, _) => &["updateStrategy"],
            (_, "Deployment") => &["replicas", "strategy"],
            (_, "StatefulSet") => &["replicas", "updateStrategy", "volumeClaimTemplates"],
            _ => OF_SET,
        };
        found.extend(stray_keys(object, object.node.at(path), proper));
    }
    found
}

/// Only keys like those that change the count are judged, so a field of a newer version passes.
fn stray_keys(object: &Object, mapping: Option<&Node>, proper: &[&str]) -> Vec<Warning> {
    const COMMON: [&str; 6] = ["apiVersion", "kind", "metadata", "name", "spec", "template"];
    let stray = |(key, node): (&str, &Node)| {
        let groups = [OF_POD, OF_JOB, OF_SET, OF_OTHERS];
        let meant = groups.iter().find_map(|group| nearest(key, group))?;
        let meant = meant.replace("replicaCount", "replicas");
        let message = match proper.contains(&&*meant) {
            true => format!("{key:?} is not a field; did you mean {meant}?"),
            false => format!("{key:?} is not a field at this level, so it has no effect"),
        };
        Some(WarningKind::UnknownKey.at(object, node.line, message))
    };
    (mapping.into_iter().flat_map(Node::entries))
        .filter(|(key, _)| !proper.contains(key) && !COMMON.contains(key))
        .filter_map(stray)
        .collect()
}
