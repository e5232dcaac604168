//! What a pod's verdict owes to the other pods of its workload and its namespace.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::evidence::{PodEvidence, Room, TargetPod, WorkloadKey};
use super::finding::{Finding, Severity};
use super::fit::{self, Rules};
use super::{Explained, Patch};
use crate::admission::objects::PodSpec;
use crate::admission::{Demand, Policy};
use crate::model::Pod;

/// The newest living pod of each workload, and how many there are.
fn living<'a>(
    pods: impl Iterator<Item = &'a TargetPod>,
) -> BTreeMap<WorkloadKey, (&'a TargetPod, u64)> {
    let mut newest = BTreeMap::new();
    for target in pods.filter(|target| target.is_living() && target.pod.is_some()) {
        let (known, count) = newest.entry(target.workload_key()).or_insert((target, 0));
        *known = std::cmp::max_by_key(*known, target, |target| created(target));
        *count += 1;
    }
    newest
}

fn created(target: &TargetPod) -> Option<Timestamp> {
    target.pod.as_ref()?.created
}

/// What has come after each workload's pods that are gone or finished.
pub struct Successors<'a> {
    newest: BTreeMap<WorkloadKey, (&'a TargetPod, u64)>,
    /// When the last pod that ran to its end was created.
    succeeded: BTreeMap<WorkloadKey, Option<Timestamp>>,
}

impl<'a> Successors<'a> {
    /// `known` is every pod that is known, whether or not it is to be explained.
    pub fn among(known: &'a [TargetPod]) -> Self {
        let mut succeeded = BTreeMap::new();
        for target in known {
            if (target.pod.as_ref()).is_some_and(|pod| pod.phase.as_deref() == Some("Succeeded")) {
                let latest = succeeded.entry(target.workload_key()).or_insert(None);
                *latest = created(target).max(*latest);
            }
        }
        Self {
            newest: living(known.iter()),
            succeeded,
        }
    }

    pub fn tell(&self, case: &mut PodEvidence) {
        if case.target.is_living() {
            return;
        }
        let key = case.target.workload_key();
        let latest = self.succeeded.get(&key).copied().flatten();
        case.is_superseded = key.1.kind.ends_with("Job")
            && created(&case.target).is_some_and(|own| latest > Some(own));
        case.successor = self
            .newest
            .get(&key)
            .and_then(|(target, _)| target.pod.clone());
    }
}

/// Fits each finding's `set` to its pod and its namespace's policy, and makes the patches.
/// Worst first, since each workload takes room in a quota from the next.
pub fn advise(
    worst_first: &mut [Explained],
    known: &[TargetPod],
    mut policies: BTreeMap<String, Policy>,
) {
    let newest = living(known.iter());
    let mut workloads: Vec<(WorkloadKey, Vec<&mut Explained>)> = Vec::new();
    let mut places = BTreeMap::new();
    for explained in worst_first {
        let key = explained.case.target.workload_key();
        let place = *places.entry(key.clone()).or_insert(workloads.len());
        match workloads.get_mut(place) {
            Some((_, pods)) => pods.push(explained),
            None => workloads.push((key, vec![explained])),
        }
    }
    for (key, mut pods) in workloads {
        super::leak::compare_with_siblings(&mut pods);
        let policy = policies
            .entry(key.0.as_deref().unwrap_or_default().to_owned())
            .or_default();
        let (newest, count) = newest
            .get(&key)
            .map_or((None, 0), |&(pod, count)| (Some(pod), count));
        let present = newest
            .and_then(spec_of)
            .map(|(_, spec)| Demand::of_pod(&spec));
        present
            .iter()
            .for_each(|demand| policy.release(demand, count));
        let mut advised = None;
        for explained in pods {
            let own = &explained.case.target;
            let base = newest.filter(|_| !own.is_living()).unwrap_or(own).clone();
            let rules = Rules {
                policy,
                replicas: count.max(1),
            };
            let after = advise_pod(explained, &base, &rules);
            advised = advised.or(after.map(|spec| Demand::of_pod(&spec)));
        }
        advised
            .or(present)
            .iter()
            .for_each(|demand| policy.charge(demand, count));
    }
}

fn spec_of(target: &TargetPod) -> Option<(&Pod, PodSpec)> {
    let pod = target.pod.as_deref()?;
    Some((
        pod,
        target
            .spec
            .as_deref()
            .cloned()
            .unwrap_or_else(|| fit::spec_of(pod)),
    ))
}

/// Returns the spec that its patch leads to. `base` is the pod to change.
fn advise_pod(explained: &mut Explained, base: &TargetPod, rules: &Rules) -> Option<PodSpec> {
    let (pod, before) = spec_of(base)?;
    let explanation = &mut explained.explanation;
    let has_problem = explanation.severity == Severity::Problem;
    let mut after = before.clone();
    for finding in &mut explanation.findings {
        // What is only worth knowing does not ride along with the cure for a problem.
        if has_problem && finding.severity != Severity::Problem {
            fit::fit(finding, &mut before.clone(), rules);
        } else {
            fit::fit(finding, &mut after, rules);
        }
    }
    let snapshot = explained.snapshot.as_deref();
    let kubelet = snapshot.and_then(|it| it.host.node_object.as_ref()?.kubelet_version.as_deref());
    let patch = Patch::between(pod, &before, &after, kubelet)?;
    let is_here = patch.resize.is_some() && explained.case.target.is_living();
    if let Some((first, snapshot)) = explanation
        .findings
        .first_mut()
        .zip(snapshot.filter(|_| is_here))
    {
        warn_of_full_node(first, &before, &after, &Room::of(snapshot));
    }
    explanation.patch = Some(patch);
    explanation.is_in_trouble().then_some(after)
}

fn warn_of_full_node(finding: &mut Finding, before: &PodSpec, after: &PodSpec, room: &Room) {
    let free = [
        room.free.cpu_cores,
        room.free.memory_bytes.map(|bytes| bytes as f64),
    ];
    let requested = |spec: &PodSpec, resource: &str| {
        spec.totals()
            .requests
            .get(resource)
            .map_or(0.0, |amount| amount.as_f64())
    };
    for (resource, free) in fit::RESOURCES.into_iter().zip(free) {
        if free.is_some_and(|free| requested(after, resource) - requested(before, resource) > free)
        {
            finding.advice.push(format!(
                "Its node has too little {resource} free for that request, so a \
                 resize would wait. A new pod can go elsewhere."
            ));
        }
    }
}
