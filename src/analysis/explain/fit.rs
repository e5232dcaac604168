//! Making a finding's numbers ones that the API server accepts for this pod.

use super::finding::{Finding, SetOn, Settings};
use crate::admission::objects::{
    Container, Place, PodSpec, Requirements, ResourceList, Side, Slot,
};
use crate::admission::{Policy, Reason, Refusal};
use crate::model::kubelet::{ContainerKind, QosClass};
use crate::model::quantity::Quantity;
use crate::model::{Amounts, Pod, text};

pub const RESOURCES: [&str; 2] = ["cpu", "memory"];
/// A policy that leaves less than this much of the advised step leaves nothing worth doing.
const LEAST_STEP: f64 = 0.05;

/// For a pod whose own spec was not read from the API server.
pub fn spec_of(pod: &Pod) -> PodSpec {
    let list = |amounts: Amounts| -> ResourceList {
        let cpu = amounts.cpu_cores.map(text::cpu_quantity);
        let memory = amounts
            .memory_bytes
            .map(|bytes| text::memory_quantity(bytes as f64));
        let named = RESOURCES.into_iter().zip([cpu, memory]);
        named
            .filter_map(|(name, amount)| Some((name.to_owned(), amount?)))
            .collect()
    };
    let block = |requests, limits| Requirements {
        requests: list(requests),
        limits: list(limits),
    };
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

/// A namespace's policy, with the workload's own pods released from its quotas.
pub struct Rules<'a> {
    pub policy: &'a Policy,
    pub replicas: u64,
}

impl Rules<'_> {
    /// A quota that is overdrawn already refuses only what draws more.
    fn refusal(&self, before: &PodSpec, after: &PodSpec) -> Option<Refusal> {
        let refusal = self.policy.refusal(after, self.replicas)?;
        let is_old = matches!(refusal.reason, Reason::Exceeded { .. })
            && self
                .policy
                .refusal(before, self.replicas)
                .is_some_and(|old| old.reason == refusal.reason);
        (!is_old).then_some(refusal)
    }
}

/// Applies the finding to `spec`, and rewrites its `set` as what was applied.
pub fn fit(finding: &mut Finding, spec: &mut PodSpec, rules: &Rules) {
    let wanted = std::mem::take(&mut finding.set);
    let Some(place) = place_of(finding, wanted, spec).filter(|_| !wanted.is_empty()) else {
        return;
    };
    let before = spec.clone();
    let full = raised(&before, place, wanted, (1.0, 1.0));
    *spec = match rules.refusal(&before, &full) {
        None => full,
        Some(refusal) => {
            let allowed = with_more_requested(&full, wanted, rules)
                .or_else(|| most_allowed(&before, place, wanted, rules));
            let outcome = match &allowed {
                Some(allowed) => format!(
                    "Until that is changed, set {}.",
                    in_words(changes(&before, allowed, place))
                ),
                None => "That must be changed first.".to_owned(),
            };
            let policy = match &refusal.reason {
                Reason::LimitRange(name) => format!("The LimitRange {name}"),
                Reason::Exceeded { quota, .. } | Reason::Unstated(quota) => {
                    format!("The quota {quota}")
                }
                Reason::Invalid | Reason::Overhead => "The API server".to_owned(),
            };
            finding.advice.push(format!(
                "{policy} would refuse that: {}. {outcome}",
                refusal.causes()
            ));
            allowed.unwrap_or_else(|| before.clone())
        }
    };
    finding.set = changes(&before, spec, place);
    finding.set_on = if place == Place::PodLevel {
        SetOn::Pod
    } else {
        SetOn::Container
    };
    let is_own_class = (place == Place::PodLevel) == before.resources.is_some();
    if before.qos_class() == QosClass::Guaranteed && is_own_class && !finding.set.is_empty() {
        let both = in_words(finding.set);
        finding.advice.push(format!(
            "The pod is Guaranteed, and stays so only if request and limit are equal: set {both}."
        ));
    }
    if place != Place::PodLevel {
        finding.pod_set = changes(&before, spec, Place::PodLevel);
    }
    if !finding.pod_set.is_empty() {
        let values = in_words(finding.pod_set);
        finding.advice.push(format!(
            "The pod's own resources must make room for that: set its {values}."
        ));
    }
}

/// A container with no limit of its own is held by the pod's.
fn place_of(finding: &Finding, wanted: Settings, spec: &PodSpec) -> Option<Place> {
    let mut containers = spec.all_containers();
    let own =
        containers.find(|(_, container)| finding.container.as_deref() == Some(&container.name));
    let own = own.map(|(place, _)| place);
    let has_limit = |place, resource| {
        spec.get(&Slot::new(place, Side::Limits, resource))
            .is_some()
    };
    let limits = [
        wanted.cpu_limit_cores.is_some(),
        wanted.memory_limit_bytes.is_some(),
    ];
    let is_pods = RESOURCES
        .into_iter()
        .zip(limits)
        .any(|(resource, is_raised)| {
            is_raised
                && has_limit(Place::PodLevel, resource)
                && (finding.set_on == SetOn::Pod || own.is_none_or(|own| !has_limit(own, resource)))
        });
    if is_pods || (own.is_none() && spec.resources.is_some()) {
        Some(Place::PodLevel)
    } else {
        own
    }
}

/// The spec with a share of the step to each wanted request and limit, and all that this entails.
fn raised(
    before: &PodSpec,
    place: Place,
    wanted: Settings,
    (of_requests, of_limits): (f64, f64),
) -> PodSpec {
    let bytes = |bytes: Option<u64>| bytes.map(|bytes| bytes as f64);
    let steps = [
        ("cpu", wanted.cpu_request_cores, wanted.cpu_limit_cores),
        (
            "memory",
            bytes(wanted.memory_request_bytes),
            bytes(wanted.memory_limit_bytes),
        ),
    ];
    let is_guaranteed = before.qos_class() == QosClass::Guaranteed;
    let mut spec = before.clone();
    for (resource, request, limit) in steps {
        let slots = |place| Side::BOTH.map(|side| Slot::new(place, side, resource));
        let [old_request, old_limit] = slots(place).map(|slot| before.get(&slot));
        let mut request = old_request.max(step(resource, old_request, request, of_requests));
        // Where there is no limit, adding one would be no raise.
        let mut limit = old_limit.and(old_limit.max(step(resource, old_limit, limit, of_limits)));
        if is_guaranteed && (place == Place::PodLevel || before.resources.is_none()) {
            (request, limit) = (request.max(limit), request.max(limit));
        } else if limit.is_some() {
            request = request.min(limit);
        }
        slots(place)
            .iter()
            .zip([request, limit])
            .for_each(|(slot, value)| spec.set(slot, value));
        if place == Place::PodLevel || [request, limit] == [old_request, old_limit] {
            continue;
        }
        let [requested, limited] =
            Side::BOTH.map(|side| spec.container_totals(side).get(resource).copied());
        let [pod_request, pod_limit] = slots(Place::PodLevel).map(|slot| before.get(&slot));
        let growth = limit
            .zip(old_limit)
            .map(|(new, old)| new - old)
            .unwrap_or_default();
        let mut pod_request = pod_request.and(pod_request.max(requested));
        let pod_limit = pod_limit.and_then(|old| {
            Some(old)
                .max(Some(old + growth).min(limited))
                .max(pod_request)
        });
        if is_guaranteed {
            pod_request = pod_limit;
        }
        (slots(Place::PodLevel).iter().zip([pod_request, pod_limit]))
            .for_each(|(slot, value)| spec.set(slot, value));
    }
    spec
}

/// Part of the way is rounded down to 10m or 1Mi.
fn step(resource: &str, from: Option<Quantity>, to: Option<f64>, share: f64) -> Option<Quantity> {
    let (from, to) = (from.map_or(0.0, Quantity::as_f64), to?);
    let part = |unit: f64| match share {
        1.0 => to,
        _ => ((from + (to - from) * share) / unit + 1e-9).floor() * unit,
    };
    let quantity = match resource {
        "cpu" => text::cpu_quantity(part(0.01)),
        _ => text::memory_quantity(part(f64::from(1 << 20))),
    };
    quantity.is_positive().then_some(quantity)
}

/// A LimitRange's ratio is met by a higher request, but an advised CPU request was chosen with care.
fn with_more_requested(full: &PodSpec, wanted: Settings, rules: &Rules) -> Option<PodSpec> {
    let mut spec = full.clone();
    for edit in rules.policy.repair(full, rules.replicas)? {
        let is_advised = edit.slot.resource == "cpu" && wanted.cpu_request_cores.is_some();
        let is_ours = RESOURCES.contains(&&*edit.slot.resource);
        if edit.slot.side != Side::Requests
            || edit.value <= full.get(&edit.slot)
            || is_advised
            || !is_ours
        {
            return None;
        }
        spec.set(&edit.slot, edit.value);
    }
    (spec.qos_class() == full.qos_class()).then_some(spec)
}

/// As much of the limits as the rules allow: with the advised requests, with the old ones, or in step.
fn most_allowed(
    before: &PodSpec,
    place: Place,
    wanted: Settings,
    rules: &Rules,
) -> Option<PodSpec> {
    let search = |shares: fn(f64) -> (f64, f64)| {
        let at = |share| raised(before, place, wanted, shares(share));
        let is_allowed = |share| rules.refusal(before, &at(share)).is_none();
        let (mut allowed, mut refused) = (is_allowed(LEAST_STEP).then_some(LEAST_STEP)?, 1.0);
        if is_allowed(1.0) {
            allowed = 1.0;
        }
        for _ in 0..24 {
            let middle = f64::midpoint(allowed, refused);
            *(if is_allowed(middle) {
                &mut allowed
            } else {
                &mut refused
            }) = middle;
        }
        Some(at(allowed)).filter(|spec| !changes(before, spec, place).is_empty())
    };
    search(|share| (1.0, share))
        .or_else(|| search(|share| (0.0, share)))
        .or_else(|| search(|share| (share, share)))
}

pub fn changes(before: &PodSpec, after: &PodSpec, place: Place) -> Settings {
    let changed = |side, resource| {
        let slot = Slot::new(place, side, resource);
        after
            .get(&slot)
            .filter(|&new| Some(new) != before.get(&slot))
    };
    let cores = |side| changed(side, "cpu").map(|cpu| cpu.milli_value() as f64 / 1000.0);
    let bytes = |side| changed(side, "memory").and_then(|memory| memory.value().try_into().ok());
    Settings {
        cpu_request_cores: cores(Side::Requests),
        cpu_limit_cores: cores(Side::Limits),
        memory_request_bytes: bytes(Side::Requests),
        memory_limit_bytes: bytes(Side::Limits),
    }
}

/// "CPU request 1100m and CPU limit 1100m"
fn in_words(set: Settings) -> String {
    let memory = |bytes: u64| text::memory_quantity(bytes as f64);
    let values = [
        ("CPU request", set.cpu_request_cores.map(text::cpu_quantity)),
        ("CPU limit", set.cpu_limit_cores.map(text::cpu_quantity)),
        ("memory request", set.memory_request_bytes.map(memory)),
        ("memory limit", set.memory_limit_bytes.map(memory)),
    ];
    let named = values
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name} {}", value?)));
    Vec::from_iter(named).join(" and ")
}
