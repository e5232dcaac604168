//! Wording the way out of a refusal.

use super::heap::{Effect, Program};
use super::report::{Change, Fix};
use crate::admission::manifest::{Claim, Node};
use crate::admission::objects::PodSpec;
use crate::admission::{Edit, Policy, Reason, Refusal};

pub(super) fn for_pod(
    policy: &Policy,
    spec: &Node,
    written: &PodSpec,
    refusal: &Refusal,
    replicas: u64,
) -> Option<Fix> {
    let before = policy.admit(written).pod;
    let whole = policy.repair(written, replicas);
    // If no edit makes every replica fit, one that gets past the other rules still helps.
    let is_partial = whole.is_none() && !matches!(refusal.reason, Reason::Exceeded { .. });
    let edits = if is_partial {
        policy.repair(written, 0)
    } else {
        whole
    };
    let mut after = before.clone();
    (edits.iter().flatten()).for_each(|edit| after.set(&edit.slot, edit.value));
    let change = |Edit { slot, value }| Change {
        container: before
            .container(slot.place)
            .map(|container| container.name.clone()),
        field: format!("{}.{}", slot.side.key(), slot.resource),
        from: before.get(&slot),
        to: value,
    };
    let mut changes: Vec<Change> = edits.into_iter().flatten().map(change).collect();
    let edit = changes
        .chunk_by(|a, b| a.container == b.container)
        .map(|group| {
            let steps = group.iter().map(describe).collect::<Vec<_>>().join(" and ");
            match &group[0].container {
                Some(name) => format!("in container {name}, {steps}"),
                None => format!("in the pod's own resources, {steps}"),
            }
        });
    let mut edit = edit.collect::<Vec<_>>().join("; ");
    if is_partial && !changes.is_empty() {
        edit += "; then make room in the quota";
    }
    for (place, container) in before.all_containers() {
        let whose = format!("container {}", container.name);
        match Program::at(spec, place).and_then(|it| it.effect(&before, &after, &whose)) {
            Some(Effect::Shrinks(clause)) => edit += &format!(" ({clause})"),
            // A script would apply the changes without the words.
            Some(Effect::Fatal(clause)) => {
                edit = format!("{clause}, so first make the heap smaller, and then, {edit}");
                changes.clear();
            }
            None => {}
        }
    }
    fix(edit, changes, refusal)
}

pub(super) fn for_claim(
    policy: &Policy,
    claim: &Claim,
    refusal: &Refusal,
    count: u64,
) -> Option<Fix> {
    let change = policy.repair_claim(&claim.spec, count).map(|size| Change {
        container: None,
        field: "requests.storage".into(),
        from: claim.spec.storage(),
        to: Some(size),
    });
    let edit = change
        .as_ref()
        .map(|change| format!("in claim {}, {}", claim.name, describe(change)));
    fix(edit.unwrap_or_default(), Vec::from_iter(change), refusal)
}

fn describe(
    Change {
        field, from, to, ..
    }: &Change,
) -> String {
    match (from, to) {
        (_, None) => format!("remove {field}"),
        (Some(from), Some(to)) if to > from => format!("raise {field} from {from} to {to}"),
        (Some(from), Some(to)) if to < from => format!("lower {field} from {from} to {to}"),
        (_, Some(to)) => format!("set {field} to {to}"),
    }
}

fn fix(edit: String, changes: Vec<Change>, refusal: &Refusal) -> Option<Fix> {
    let other_way = match &refusal.reason {
        Reason::Exceeded { quota, needed } => {
            let totals: Vec<String> = needed
                .iter()
                .map(|(key, total)| format!("{key}={total}"))
                .collect();
            format!("raise ResourceQuota {quota} to {}", totals.join(","))
        }
        Reason::Overhead => "remove spec.overhead, which only a RuntimeClass may set".into(),
        Reason::LimitRange(name) if changes.is_empty() && !edit.is_empty() => {
            format!("loosen LimitRange {name}")
        }
        Reason::LimitRange(name) if changes.is_empty() => {
            format!("no change to the amounts was found that passes; loosen LimitRange {name}")
        }
        _ => String::new(),
    };
    let ways: Vec<String> = [edit, other_way]
        .into_iter()
        .filter(|way| !way.is_empty())
        .collect();
    (!ways.is_empty()).then(|| Fix {
        text: ways.join("; or "),
        changes,
    })
}
