//! What a pod's verdict owes to the other pods of its workload and its namespace.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::evidence::{PodEvidence, TargetPod, WorkloadKey};
use super::finding::{SetOn, Severity, Step, Verdict};
use super::fitting::{fit, in_force};
use super::owner::{Controller, Owner, Owners, replicas};
use super::patch::Proposal;
use super::{Explained, Explanation, Patch};
use crate::admission::objects::PodSpec;
use crate::admission::{Demand, Policy};
use crate::analysis::advice::{Change, Rules};
use crate::model::{Amounts, Variable};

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
        case.successor = self.newest.get(&key).map(|&(target, _)| target.clone());
    }
}

/// Fits each finding's `set` to its pod and its namespace's policy, and makes the patches.
/// Worst first, since each workload takes room in a quota from the next.
pub fn advise(
    worst_first: &mut [Explained],
    known: &[TargetPod],
    mut policies: BTreeMap<String, Policy>,
    owners: &Owners,
    largest_node: Amounts,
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
        share_cpu_limits(&mut pods);
        let policy = policies
            .entry(key.0.as_deref().unwrap_or_default().to_owned())
            .or_default();
        let (newest, count) = newest
            .get(&key)
            .map_or((None, 0), |&(pod, count)| (Some(pod), count));
        let (owner, untouched) = (owners.get(&key), policy.clone());
        let controller = owner.and_then(|it| it.controller.as_ref());
        let autoscaler = owner.and_then(|it| it.autoscaler.as_ref());
        let present = newest.and_then(in_force).map(|spec| Demand::of_pod(&spec));
        present
            .iter()
            .for_each(|demand| policy.release(demand, count));
        let mut advised = None;
        for explained in &mut pods {
            let own = &explained.case.target;
            let base = newest.filter(|_| !own.is_living()).unwrap_or(own).clone();
            let rules = Rules {
                autoscaled: autoscaler.map_or(&[], |it| &it.targets),
                largest_node,
                ..Rules::of(policy, count.max(1))
            };
            advised = advised.or(advise_pod(explained, &base, &rules, controller));
        }
        if let Some((worst, owner)) = pods.first_mut().zip(owner) {
            warn_of_quota(&mut worst.explanation, owner, advised.as_ref(), &untouched);
        }
        let advised = advised.map(|spec| Demand::of_pod(&spec));
        advised
            .or(present)
            .iter()
            .for_each(|demand| policy.charge(demand, count));
    }
}

/// Replicas share their traffic and their template, so the throttled ones are all advised the highest limit.
fn share_cpu_limits(pods: &mut [&mut Explained]) {
    let findings = pods
        .iter_mut()
        .flat_map(|pod| &mut pod.explanation.findings);
    let mut throttled = Vec::from_iter(findings.filter(|it| {
        it.verdict == Verdict::Throttled
            && it.severity == Severity::Problem
            && it.set_env.is_empty()
            && it.wanted.cpu_limit_cores.is_some()
    }));
    throttled.sort_by_key(|it| (it.container.clone(), it.set_on == SetOn::Pod));
    for alike in throttled.chunk_by_mut(|a, b| (&a.container, a.set_on) == (&b.container, b.set_on))
    {
        let limits = alike.iter().filter_map(|it| it.wanted.cpu_limit_cores);
        let highest = limits.fold(0.0, f64::max);
        for finding in alike {
            **finding = finding.clone().with_cpu_limit(highest);
        }
    }
}

/// `advised` is the pod that its patch leads to.
fn warn_of_quota(
    worst: &mut Explanation,
    owner: &Owner,
    advised: Option<&PodSpec>,
    policy: &Policy,
) {
    let next = advised.or(owner.controller.as_ref().map(|it| &it.template.spec));
    let lack = next.and_then(|next| replicas::lack_of_room(owner, next, policy));
    let Some(mut lack) = lack.filter(|_| worst.missing_pods.is_none()) else {
        return;
    };
    match worst.findings.first_mut().filter(|_| advised.is_some()) {
        Some(first) => {
            first
                .steps
                .extend([Step::Say(lack.summary)].into_iter().chain(lack.steps));
            first.word();
        }
        None => {
            lack.word();
            worst.findings.push(lack);
            worst.restate();
        }
    }
}

/// Returns the spec that its patch leads to. `base` is the pod to change.
fn advise_pod(
    explained: &mut Explained,
    base: &TargetPod,
    rules: &Rules,
    controller: Option<&Controller>,
) -> Option<PodSpec> {
    let Some(before) = in_force(base) else {
        lower_no_request(&mut explained.explanation);
        return None;
    };
    let explanation = &mut explained.explanation;
    let has_problem = explanation.severity == Severity::Problem;
    let (mut after, mut variables) = (before.clone(), BTreeMap::<Arc<str>, Vec<Variable>>::new());
    for finding in &mut explanation.findings {
        let set = finding
            .container
            .clone()
            .map(|name| variables.entry(name).or_default());
        let mut earlier = set.iter().flat_map(|it| it.iter());
        let is_clash = earlier.any(|it| finding.set_env.iter().any(|own| own.name == it.name));
        // What is only worth knowing does not ride along with the cure for a problem.
        if is_clash || (has_problem && finding.severity != Severity::Problem) {
            fit(finding, &mut before.clone(), rules);
        } else {
            fit(finding, &mut after, rules);
            set.into_iter()
                .for_each(|set| set.extend(finding.set_env.iter().cloned()));
        }
        finding.word();
    }
    let proposal = Proposal {
        base,
        before: &before,
        after: &after,
        changes: Change::with_variables(&before, &after, |name| {
            variables.remove(name).unwrap_or_default()
        }),
        controller,
    };
    let patch = Patch::of(proposal, &explained.case, explained.snapshot.as_deref())?;
    if let Some((first, why)) = explanation
        .findings
        .first_mut()
        .zip(patch.template_in_words())
    {
        first.steps.insert(0, Step::Say(why));
        first.word();
    }
    explanation.patch = Some(patch);
    explanation.is_in_trouble().then_some(after)
}

/// For a pod with no spec to fit the advice to, as from Prometheus.
fn lower_no_request(explanation: &mut Explanation) {
    for finding in &mut explanation.findings {
        let mut containers = explanation.containers.iter();
        let Some(facts) = containers.find(|it| finding.container.as_ref() == Some(&it.name)) else {
            continue;
        };
        let set = &mut finding.set;
        (set.cpu_request_cores).take_if(|&mut cores| Some(cores) <= facts.cpu.request_cores);
        (set.memory_request_bytes).take_if(|&mut bytes| Some(bytes) <= facts.memory.request_bytes);
        finding.word();
    }
}
