//! From a finding's wanted numbers to those that its pod can have.

use super::evidence::TargetPod;
use super::finding::{Finding, SetOn, Step};
use crate::admission::objects::{
    Container, Place, PodSpec, Requirements, ResourceList, Side, Slot,
};
use crate::analysis::advice::{self, Fitted, Note, Resource, Rules, Settings};
use crate::model::kubelet::{ContainerKind, QosClass};
use crate::model::quantity::Quantity;
use crate::model::{Amounts, Pod};

fn list(amounts: Amounts) -> ResourceList {
    let named = Resource::BOTH.into_iter().filter_map(|resource| {
        let amount = resource.pick(amounts.cpu_cores, amounts.memory_bytes.map(|it| it as f64))?;
        Some((resource.key().to_owned(), resource.quantity(amount)))
    });
    named.collect()
}

fn block(requests: Amounts, limits: Amounts) -> Requirements {
    Requirements {
        requests: list(requests),
        limits: list(limits),
    }
}

/// For a pod whose own spec was not read from the API server.
fn spec_of(pod: &Pod) -> PodSpec {
    let mut spec = PodSpec::default();
    for container in pod.own_containers() {
        let list = match container.kind {
            ContainerKind::App => &mut spec.containers,
            _ => &mut spec.init_containers,
        };
        list.push(Container {
            name: container.name.to_string(),
            resources: block(container.requests, container.limits),
            restart_policy: (container.kind == ContainerKind::Sidecar).then(|| "Always".to_owned()),
        });
    }
    let pod_level = block(pod.pod_level_requests, pod.pod_level_limits);
    spec.resources = (pod_level != Requirements::default()).then_some(pod_level);
    spec
}

/// The pod's spec with the values that are in force, which lag behind a resize.
pub fn in_force(target: &TargetPod) -> Option<PodSpec> {
    let applied = spec_of(target.pod.as_deref()?);
    let Some(asked) = target.spec.as_deref() else {
        return Some(applied);
    };
    let mut spec = asked.clone();
    for (place, _) in asked.all_containers() {
        for resource in Resource::BOTH {
            // The model holds whole millicores and bytes.
            let whole = |amount: Quantity| resource.pick(amount.milli_value(), amount.value());
            for slot in resource.slots(place) {
                if applied.get(&slot).map(whole) != asked.get(&slot).map(whole) {
                    spec.set(&slot, applied.get(&slot).or(asked.get(&slot)));
                }
            }
        }
    }
    Some(spec)
}

/// Applies the finding to `spec`, and rewrites its `set` as what was applied.
pub fn fit(finding: &mut Finding, spec: &mut PodSpec, rules: &Rules) {
    finding.set = Settings::default();
    let Some(place) = place_of(finding, spec).filter(|_| !finding.wanted.is_empty()) else {
        finding.set = finding.wanted;
        return;
    };
    let before = spec.clone();
    let Fitted {
        spec: mut after,
        mut notes,
    } = advice::fit(&before, &raised(&before, place, finding.wanted), rules);
    let is_short = |resource: Resource| {
        let limit = after.get(&Slot::new(place, Side::Limits, resource.key()));
        limit.is_some()
            && limit
                < finding
                    .wanted
                    .get(Side::Limits, resource)
                    .map(|it| resource.quantity(it))
    };
    // A runtime's setting is for the limit that was wanted, so it is both or neither.
    if !finding.set_env.is_empty() && Resource::BOTH.into_iter().any(is_short) {
        (after, finding.set_env) = (before.clone(), Vec::new());
        for note in &mut notes {
            if let Note::Refused { is_blocked, .. } = note {
                *is_blocked = true;
            }
        }
    }
    finding.set = Settings::changed(&before, &after, place);
    finding.steps.extend(notes.into_iter().map(Step::Fitted));
    let is_pods = place == Place::PodLevel;
    finding.set_on = if is_pods {
        SetOn::Pod
    } else {
        SetOn::Container
    };
    let is_own_class = is_pods == before.resources.is_some();
    let is_more = finding.set != finding.wanted && !finding.set.is_empty();
    if before.qos_class() == QosClass::Guaranteed && is_own_class && is_more {
        finding.steps.push(Step::StaysGuaranteed);
    }
    if !is_pods {
        finding.pod_set = Settings::changed(&before, &after, Place::PodLevel);
    }
    if !finding.pod_set.is_empty() {
        finding.steps.push(Step::PodMakesRoom);
    }
    *spec = after;
}

/// A container with no limit of its own is held by the pod's.
fn place_of(finding: &Finding, spec: &PodSpec) -> Option<Place> {
    let mut containers = spec.all_containers();
    let own = containers.find(|(_, it)| finding.container.as_deref() == Some(&it.name));
    let own = own.map(|(place, _)| place);
    let is_pods = Resource::BOTH.into_iter().any(|resource| {
        let has_limit = |place| {
            spec.get(&Slot::new(place, Side::Limits, resource.key()))
                .is_some()
        };
        finding.wanted.get(Side::Limits, resource).is_some()
            && has_limit(Place::PodLevel)
            && (finding.set_on == SetOn::Pod || own.is_none_or(|own| !has_limit(own)))
    });
    if is_pods || (own.is_none() && spec.resources.is_some()) {
        Some(Place::PodLevel)
    } else {
        own
    }
}

/// A finding lowers nothing, and where there is no limit, adding one would be no raise.
fn raised(before: &PodSpec, place: Place, wanted: Settings) -> PodSpec {
    let mut spec = before.clone();
    for resource in Resource::BOTH {
        for slot in resource.slots(place) {
            let (old, new) = (before.get(&slot), wanted.get(slot.side, resource));
            if old.is_some() || slot.side == Side::Requests {
                spec.set(&slot, old.max(new.map(|it| resource.quantity(it))));
            }
        }
    }
    spec
}
