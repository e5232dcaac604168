//! Searching for a small change to a refused pod or claim. A change is offered only once it passes.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::{ClaimSpec, Place, PodSpec, Side, Slot};
use super::refusal::{Change, Refusal};
use super::{Policy, names};
use crate::model::quantity::Quantity;

/// Trial admissions for one pod. Real manifests need a few for each container.
const MOST_TRIALS: usize = 200;
/// Containers over all trials, so that a huge pod gives up early.
const MOST_WORK: usize = 4000;
const MIB: f64 = 1_048_576.0;

/// A value to write into the manifest, or with `None` to remove.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub slot: Slot,
    pub value: Option<Quantity>,
}

type Edits = BTreeMap<Slot, Option<Quantity>>;

impl Policy {
    /// Edits that get all `replicas` admitted. Each moves a value only as far as a rule demands.
    pub fn repair(&self, written: &PodSpec, replicas: u64) -> Option<Vec<Edit>> {
        let mut search = Search {
            policy: self,
            written,
            replicas,
            tried: BTreeSet::new(),
        };
        let mut edits = search.extend(Edits::new())?;
        // Dropping a misspelt key passes too, but loses what was meant.
        let renames = edits.values().any(Option::is_none);
        for slot in Vec::from_iter(edits.keys().filter(|_| !renames).cloned()) {
            let mut fewer = edits.clone();
            fewer.remove(&slot);
            if self.refusal(&search.edited(&fewer), replicas).is_none() {
                edits = fewer;
            }
        }
        Some(
            edits
                .into_iter()
                .map(|(slot, value)| Edit { slot, value })
                .collect(),
        )
    }

    /// The nearest size at which `count` such claims are admitted.
    pub fn repair_claim(&self, written: &ClaimSpec, count: u64) -> Option<Quantity> {
        let mut claim = written.clone();
        for _ in 0..=self.limit_ranges.len() + self.quotas.len() {
            let (demand, refusal) = self.admit_claim(&claim);
            let Some(refusal) = refusal.or_else(|| self.exceeded(&demand, count)) else {
                return claim
                    .storage()
                    .filter(|&size| Some(size) != written.storage());
            };
            let (_, Change::AtLeast(size) | Change::AtMost(size)) =
                first_remedies(&refusal).first()?
            else {
                return None;
            };
            claim.resources.requests.insert("storage".into(), *size);
        }
        None
    }
}

fn first_remedies(refusal: &Refusal) -> &[(Slot, Change)] {
    refusal
        .violations
        .first()
        .map_or(&[], |violation| &violation.remedies)
}

/// A depth-first search over the remedies of each first complaint.
struct Search<'a> {
    policy: &'a Policy,
    written: &'a PodSpec,
    replicas: u64,
    tried: BTreeSet<Edits>,
}

impl Search<'_> {
    fn edited(&self, edits: &Edits) -> PodSpec {
        let mut pod = self.written.clone();
        edits.iter().for_each(|(slot, value)| pod.set(slot, *value));
        pod
    }

    fn extend(&mut self, mut edits: Edits) -> Option<Edits> {
        edits.retain(|slot, value| self.written.get(slot) != *value);
        let work = self.tried.len() * self.written.all_containers().count();
        if self.tried.len() >= MOST_TRIALS || work >= MOST_WORK || !self.tried.insert(edits.clone())
        {
            return None;
        }
        let pod = self.edited(&edits);
        let Some(refusal) = self.policy.refusal(&pod, self.replicas) else {
            return Some(edits);
        };
        let defaulted = self.policy.admit(&pod).pod;
        first_remedies(&refusal).iter().find_map(|(slot, change)| {
            let mut more = edits.clone();
            more.extend(carry_out(&defaulted, slot, *change));
            if let Change::Rename(resource) = change {
                let meant = Slot::new(slot.place, slot.side, resource);
                more.insert(meant.clone(), pod.get(&meant).or(pod.get(slot)));
            }
            self.extend(more)
        })
    }
}

fn carry_out(pod: &PodSpec, slot: &Slot, change: Change) -> Edits {
    let pod_level = Slot {
        place: Place::PodLevel,
        ..slot.clone()
    };
    let value = match change {
        _ if slot.place == Place::Total && pod.get(&pod_level).is_some() => {
            return carry_out(pod, &pod_level, change);
        }
        _ if slot.place == Place::Total => return share_out(pod, slot, change),
        Change::AtLeast(bound) | Change::AtMost(bound) => Some(bound),
        Change::State => Some(starting_value(pod, slot)),
        Change::Remove | Change::Rename(_) => None,
    };
    Edits::from([(slot.clone(), value)])
}

/// The other half of the pair if there is one, or else a modest amount.
fn starting_value(pod: &PodSpec, slot: &Slot) -> Quantity {
    let side = if slot.side == Side::Limits {
        Side::Requests
    } else {
        Side::Limits
    };
    let other = pod
        .get(&Slot {
            side,
            ..slot.clone()
        })
        .filter(|amount| amount.is_positive());
    other.unwrap_or(match slot.resource.as_str() {
        "cpu" => Quantity::from_milli(100),
        size if names::is_size(size) => Quantity::from_bytes(128 << 20),
        _ => Quantity::from_count(1),
    })
}

/// Meets a bound on the pod's total by levelling containers: the largest are cut, or the smallest raised.
fn share_out(pod: &PodSpec, total: &Slot, change: Change) -> Edits {
    let slots = pod.all_containers().map(|(place, _)| Slot {
        place,
        ..total.clone()
    });
    let (bound, is_ceiling) = match change {
        Change::AtMost(bound) => (bound, true),
        Change::AtLeast(bound) => (bound, false),
        Change::State | Change::Remove | Change::Rename(_) => {
            return slots
                .flat_map(|slot| carry_out(pod, &slot, change))
                .collect();
        }
    };
    let levelled = |level: Quantity| -> Edits {
        let moves = |slot: &Slot| match pod.get(slot) {
            amount if is_ceiling => amount.is_none_or(|amount| amount > level),
            amount => {
                matches!(slot.place, Place::Container(_))
                    && amount.is_none_or(|amount| amount < level)
            }
        };
        // A container without the value adds nothing to the total, so it is left alone if others have it.
        let is_counted = pod.container_total(total.side, &total.resource).is_some();
        let movable = slots
            .clone()
            .filter(|slot| !(is_ceiling && is_counted) || pod.get(slot).is_some());
        movable
            .filter(moves)
            .map(|slot| (slot, Some(level)))
            .collect()
    };
    let total_at = |level: Quantity| {
        let mut trial = pod.clone();
        levelled(level)
            .iter()
            .for_each(|(slot, value)| trial.set(slot, *value));
        trial
            .container_total(total.side, &total.resource)
            .unwrap_or_default()
    };
    if total_at(bound) == bound && (is_ceiling || pod.all_containers().count() == 1) {
        return levelled(bound);
    }
    let step = step(&total.resource, bound.as_f64());
    let (mut low, mut high) = (0, bound.holds(step).unwrap_or(0).saturating_add(1));
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        let sum = total_at(step.times(middle));
        if sum < bound || (is_ceiling && sum == bound) {
            low = middle
        } else {
            high = middle
        }
    }
    let steps = if is_ceiling { low } else { high };
    if steps == 0 {
        Edits::new()
    } else {
        levelled(step.times(steps))
    }
}

/// The unit in which people write an amount of about this size.
fn step(resource: &str, amount: f64) -> Quantity {
    match names::huge_page_size(resource).and_then(|size| size.parse().ok()) {
        Some(page) => page,
        None if resource == "cpu" => Quantity::from_milli(1),
        None if names::is_size(resource) && amount >= MIB => Quantity::from_bytes(1 << 20),
        None => Quantity::from_count(1),
    }
}

/// Keeps a float that is a hair off a whole number of steps from moving by one.
const SLACK: f64 = 1e-9;

pub(super) fn round_up(resource: &str, amount: f64) -> Quantity {
    let step = step(resource, amount);
    step.times((amount / step.as_f64() - SLACK).ceil() as u64)
}

pub(super) fn round_down(resource: &str, amount: f64) -> Quantity {
    let step = step(resource, amount);
    step.times((amount / step.as_f64() + SLACK).floor() as u64)
}
