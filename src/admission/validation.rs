//! The API server's validation of requests, limits and whose they are. Other fields are not judged.

use std::collections::BTreeSet;

use super::objects::{ClaimSpec, Place, PodSpec, Requirements, Side, Slot};
use super::refusal::{Change, Reason, Refusal, Violation};
use super::{defaults, names};
use crate::model::quantity::Quantity;

pub(super) fn pod_refusal(pod: &PodSpec) -> Option<Refusal> {
    Refusal::of(Reason::Invalid, spec_violations(pod, "spec"))
}

/// Why the controller's own object is refused, its pod spec being at `field`. Templates get no defaults.
pub fn template_refusal(written: &PodSpec, field: &str) -> Option<Refusal> {
    Refusal::of(
        Reason::Invalid,
        spec_violations(&defaults::rounded(written.clone()), field),
    )
}

pub(super) fn claim_refusal(claim: &ClaimSpec) -> Option<Refusal> {
    let field = "spec.resources[storage]";
    let violation = match claim.storage() {
        None => Violation::new(format!("{field}: Required value")),
        Some(size) if !size.is_positive() => {
            Violation::invalid(field, size, "must be greater than zero")
        }
        Some(_) => return None,
    };
    Refusal::of(Reason::Invalid, vec![violation])
}

fn spec_violations(pod: &PodSpec, spec: &str) -> Vec<Violation> {
    let mut found = Vec::new();
    if pod.containers.is_empty() {
        found.push(Violation::new(format!("{spec}.containers: Required value")));
    }
    let mut seen = BTreeSet::new();
    for (place, block) in pod.blocks() {
        let field = format!("{spec}.{}", place.field());
        found.extend(block_violations(place, block, &field));
        if let Some(name) = pod.container(place).map(|container| &container.name)
            && !seen.insert(name)
        {
            let container = field.trim_end_matches(".resources");
            found.push(Violation::new(format!(
                "{container}.name: Duplicate value: {name:?}"
            )));
        }
    }
    if let Some(pod_level) = &pod.resources {
        found.extend(pod_level_violations(
            pod,
            pod_level,
            &format!("{spec}.resources"),
        ));
    }
    found
}

fn block_violations(place: Place, block: &Requirements, field: &str) -> Vec<Violation> {
    let mut found = Vec::new();
    for side in [Side::Limits, Side::Requests] {
        for (name, &amount) in &block[side] {
            let (slot, entry) = (
                Slot::new(place, side, name),
                format!("{field}.{}[{name}]", side.key()),
            );
            let misnamed = match place {
                Place::PodLevel => pod_level_name_violations(&entry, name),
                _ => container_name_violations(&entry, name),
            };
            let rename = names::resource_meant(name).map_or(Change::Remove, Change::Rename);
            found.extend(
                misnamed
                    .into_iter()
                    .map(|violation| violation.remedy(&slot, rename)),
            );
            let cure = if amount.is_negative() {
                Change::State
            } else {
                Change::AtLeast(amount.rounded_up())
            };
            let wrong = amount_violations(&entry, name, amount).into_iter();
            found.extend(wrong.map(|violation| violation.remedy(&slot, cure)));
            if side == Side::Requests {
                found.extend(request_violation(
                    field,
                    &slot,
                    amount,
                    block.limits.get(name).copied(),
                ));
            }
            found.extend(huge_page_violation(&entry, &slot, amount));
        }
    }
    let has = |test: fn(&str) -> bool| block.names().any(|name| test(name));
    if has(names::is_huge_pages) && !has(names::is_cpu_or_memory) {
        let violation = Violation::new(format!(
            "{field}: Forbidden: HugePages require cpu or memory"
        ));
        found.push(violation.remedy(&Slot::new(place, Side::Requests, "memory"), Change::State));
    }
    found
}

pub(super) fn name_violation(field: &str, name: &str) -> Option<Violation> {
    (!name.contains('/') && !names::is_standard(name)).then(|| {
        Violation::invalid(
            field,
            name,
            "must be a standard resource type or fully qualified",
        )
    })
}

pub(super) fn container_name_violations(field: &str, name: &str) -> Vec<Violation> {
    let cause = if name.contains('/') {
        (!names::is_native(name) && !names::is_extended(name))
            .then_some("doesn't follow extended resource name standard")
    } else {
        (!names::is_for_containers(name)).then_some("must be a standard resource for containers")
    };
    name_violation(field, name)
        .into_iter()
        .chain(cause.map(|c| Violation::invalid(field, name, c)))
        .collect()
}

fn pod_level_name_violations(field: &str, name: &str) -> Vec<Violation> {
    let unsupported = || {
        let supported = r#"supported values: "cpu", "hugepages-", "memory""#;
        (!names::is_for_pod_level(name))
            .then(|| Violation::new(format!("{field}: Unsupported value: {name:?}: {supported}")))
    };
    name_violation(field, name)
        .or_else(unsupported)
        .into_iter()
        .collect()
}

pub(super) fn amount_violations(field: &str, name: &str, amount: Quantity) -> Vec<Violation> {
    let negative = amount
        .is_negative()
        .then_some("must be greater than or equal to 0");
    let fractional =
        (names::is_integer(name) && !amount.is_whole()).then_some("must be an integer");
    negative
        .into_iter()
        .chain(fractional)
        .map(|cause| Violation::invalid(field, amount, cause))
        .collect()
}

fn request_violation(
    field: &str,
    slot: &Slot,
    request: Quantity,
    limit: Option<Quantity>,
) -> Option<Violation> {
    let (name, limit_slot) = (
        &slot.resource,
        Slot {
            side: Side::Limits,
            ..slot.clone()
        },
    );
    let Some(limit) = limit else {
        let message = format!(
            "{field}.limits: Required value: Limit must be set for non overcommitable resources"
        );
        return (!names::may_overcommit(name)).then(|| {
            Violation::new(message)
                .blaming(slot)
                .remedy(&limit_slot, Change::AtLeast(request))
        });
    };
    let relation = match names::may_overcommit(name) {
        true if request > limit => "less than or equal to",
        false if request != limit => "equal to",
        _ => return None,
    };
    let cause = format!("must be {relation} {name} limit of {limit}");
    let violation = Violation::invalid(&format!("{field}.requests"), request, cause).blaming(slot);
    Some(
        violation
            .remedy(&limit_slot, Change::AtLeast(request))
            .remedy(slot, Change::AtMost(limit)),
    )
}

fn huge_page_violation(field: &str, slot: &Slot, amount: Quantity) -> Option<Violation> {
    let page = names::huge_page_size(&slot.resource)?
        .parse::<Quantity>()
        .ok();
    let page = page.filter(|page| page.is_positive() && page.is_whole());
    if page.is_some_and(|page| amount.value() % page.value() == 0) {
        return None;
    }
    let cause = format!(
        "{amount} is not positive integer multiple of {}",
        slot.resource
    );
    let violation = Violation::invalid(field, amount, cause);
    Some(match page {
        Some(page) => violation.remedy(
            slot,
            Change::AtLeast(page.times(amount.holds(page)?.saturating_add(1))),
        ),
        None => violation.remedy(slot, Change::Remove),
    })
}

fn pod_level_violations(pod: &PodSpec, pod_level: &Requirements, field: &str) -> Vec<Violation> {
    let mut found = Vec::new();
    for side in Side::BOTH {
        for (name, total) in pod.container_totals(side) {
            let Some(&own) = pod_level[side].get(&name) else {
                continue;
            };
            // Containers' limits may add up to more than the pod's, except for huge pages.
            if total > own && (side == Side::Requests || names::is_huge_pages(&name)) {
                let key = side.key();
                let cause = format!(
                    "must be greater than or equal to aggregate container {key} of {total}"
                );
                let violation = Violation::invalid(&format!("{field}.{key}[{name}]"), own, cause);
                found.push(violation.remedy(
                    &Slot::new(Place::PodLevel, side, &name),
                    Change::AtLeast(total),
                ));
            }
        }
    }
    for (index, container) in pod.containers.iter().enumerate() {
        for (name, &limit) in &container.resources.limits {
            let Some(&own) = pod_level.limits.get(name).filter(|&&own| limit > own) else {
                continue;
            };
            let cause = format!("must be less than or equal to pod limits of {own}");
            let slot = |place| Slot::new(place, Side::Limits, name);
            found.push(
                Violation::invalid(
                    &format!("{field}.containers[{index}][{name}].limits"),
                    limit,
                    cause,
                )
                .remedy(&slot(Place::Container(index)), Change::AtMost(own))
                .remedy(&slot(Place::PodLevel), Change::AtLeast(limit)),
            );
        }
    }
    found
}
