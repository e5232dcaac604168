//! What the API server does to a new pod or claim: defaulting, validation, LimitRange and quota.
//!
//! This is pure code that follows Kubernetes 1.34, down to the wording of its refusals. The types
//! in [`objects`] deserialize from the API's own JSON.

pub mod allocatable;
pub mod check;
mod defaults;
mod limit_range;
pub mod manifest;
mod names;
pub mod objects;
mod policy_validation;
mod quota;
mod refusal;
mod repair;
mod totals;
mod validation;

use std::collections::BTreeMap;

pub use defaults::{Origin, Origins, without_injected_defaults};
pub use limit_range::LimitRange;
pub use names::{is_size, resource_meant};
use objects::{ClaimSpec, PodSpec, ResourceList};
pub use quota::{Demand, Quota};
pub use refusal::{Reason, Refusal};
pub use repair::Edit;
pub use validation::template_refusal;

use refusal::Violation;

/// Everything in one namespace that bears on admission.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Where two give a default, the first wins; the API server's order is undefined.
    pub limit_ranges: Vec<LimitRange>,
    pub quotas: Vec<Quota>,
    pub classes: Classes,
}

/// The cluster-wide objects that change a pod or a claim. A class that is not here is taken to exist.
#[derive(Clone, Debug, Default)]
pub struct Classes {
    pub runtime_overheads: BTreeMap<String, ResourceList>,
    pub default_priority_class: Option<String>,
    pub default_storage_class: Option<String>,
}

/// A pod as admission judges it, after defaulting, and why it is refused.
#[derive(Clone, Debug)]
pub struct Admission {
    pub pod: PodSpec,
    pub origins: Origins,
    pub refusal: Option<Refusal>,
}

impl Admission {
    /// The pod as `kubectl get` would show it, which can have more pod-level values than were judged.
    pub fn stored(&self) -> (PodSpec, Origins) {
        defaults::read_back(self.pod.clone(), self.origins.clone())
    }
}

impl Policy {
    /// Runs every step but the last, which is whether a quota [has room](Self::exceeded).
    pub fn admit(&self, written: &PodSpec) -> Admission {
        let (mut pod, origins) = defaults::apply(written, &self.limit_ranges);
        if pod.priority_class_name.is_empty() {
            pod.priority_class_name = self
                .classes
                .default_priority_class
                .clone()
                .unwrap_or_default();
        }
        let refusal = (self.add_overhead(&mut pod))
            .or_else(|| validation::pod_refusal(&pod))
            .or_else(|| {
                self.limit_ranges
                    .iter()
                    .find_map(|range| range.pod_refusal(&pod))
            })
            .or_else(|| self.stray_overhead(&pod))
            .or_else(|| {
                self.quotas
                    .iter()
                    .find_map(|quota| quota.unstated_refusal(&pod))
            });
        Admission {
            pod,
            origins,
            refusal,
        }
    }

    /// Why `replicas` more pods like this could not all be created. To ask about new resources
    /// for pods that already run, [release](Self::release) those pods first.
    pub fn refusal(&self, written: &PodSpec, replicas: u64) -> Option<Refusal> {
        let admission = self.admit(written);
        admission
            .refusal
            .or_else(|| self.exceeded(&Demand::of_pod(&admission.pod), replicas))
    }

    /// Like [`admit`](Self::admit), for a PersistentVolumeClaim.
    pub fn admit_claim(&self, written: &ClaimSpec) -> (Demand, Option<Refusal>) {
        let mut claim = written.clone();
        objects::round(&mut claim.resources.requests);
        claim.storage_class_name = claim
            .storage_class_name
            .or(self.classes.default_storage_class.clone());
        let refusal = validation::claim_refusal(&claim).or_else(|| {
            self.limit_ranges
                .iter()
                .find_map(|range| range.claim_refusal(&claim))
        });
        (Demand::of_claim(&claim), refusal)
    }

    /// The first quota without room for `count` of these.
    pub fn exceeded(&self, demand: &Demand, count: u64) -> Option<Refusal> {
        self.quotas
            .iter()
            .find_map(|quota| quota.exceeded_refusal(demand, count))
    }

    /// How many sets of these the quotas have room for; `None` if no quota limits them.
    pub fn room(&self, set: &[Demand]) -> Option<u64> {
        self.quotas.iter().filter_map(|quota| quota.room(set)).min()
    }

    pub fn charge(&mut self, demand: &Demand, count: u64) {
        self.quotas
            .iter_mut()
            .for_each(|quota| quota.charge(demand, count));
    }

    pub fn release(&mut self, demand: &Demand, count: u64) {
        self.quotas
            .iter_mut()
            .for_each(|quota| quota.release(demand, count));
    }

    fn class_overhead(&self, pod: &PodSpec) -> Option<&ResourceList> {
        self.classes
            .runtime_overheads
            .get(pod.runtime_class_name.as_ref()?)
    }

    fn add_overhead(&self, pod: &mut PodSpec) -> Option<Refusal> {
        let overhead = self
            .class_overhead(pod)
            .filter(|overhead| !overhead.is_empty())?;
        if !pod.overhead.is_empty() && pod.overhead != *overhead {
            return overhead_refusal(
                "Pod's Overhead doesn't match RuntimeClass's defined Overhead",
            );
        }
        pod.overhead = overhead.clone();
        None
    }

    fn stray_overhead(&self, pod: &PodSpec) -> Option<Refusal> {
        let class_has_none = pod.runtime_class_name.is_none()
            || self.class_overhead(pod).is_some_and(BTreeMap::is_empty);
        if class_has_none && !pod.overhead.is_empty() {
            return overhead_refusal(
                "Pod Overhead set without corresponding RuntimeClass defined Overhead",
            );
        }
        None
    }
}

fn overhead_refusal(cause: &str) -> Option<Refusal> {
    Refusal::of(
        Reason::Overhead,
        vec![Violation::new(format!("pod rejected: {cause}"))],
    )
}

#[cfg(test)]
mod tests;
