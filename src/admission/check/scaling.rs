//! Replicas that an autoscaler or a Rollout decides.

use std::collections::BTreeMap;

use super::report::{PodReport, Report};
use super::warning::{Warning, WarningKind};
use crate::admission::manifest::{Effect, Inventory, Key, Object};

/// How far an autoscaler may take a workload.
pub(super) struct Ceiling {
    scaler: Object,
    most: u64,
}

/// Sets each scaled workload to the pods that it is sure to have, and gives the most that it may have.
pub(super) fn apply(input: &mut Inventory, report: &mut Report) -> BTreeMap<Key, Ceiling> {
    let mut ceilings = BTreeMap::new();
    if input.scalers.is_empty() {
        return ceilings;
    }
    let keys = input.workloads.iter().map(|it| it.object.key.clone());
    let mut places: BTreeMap<Key, usize> = keys.zip(0..).collect();
    // An autoscaler may aim at a Rollout that borrows its template, so those come first.
    let scalers = &mut input.scalers;
    scalers.sort_by_key(|scaler| matches!(scaler.effect, Effect::Between { .. }));
    for scaler in scalers {
        let (object, target) = (&scaler.object, &scaler.target);
        let Some(&place) = places.get(target) else {
            let (kind, name) = (&target.kind, &target.name);
            let message = format!("its pods are not counted: {kind} {name} is not in the input");
            report
                .warnings
                .push(WarningKind::NotCounted.on(object, message));
            continue;
        };
        let workload = &mut input.workloads[place];
        let Some(written) = &mut workload.replicas else {
            continue;
        };
        match scaler.effect {
            Effect::Borrows {
                replicas,
                is_in_place,
            } => {
                *written = replicas.saturating_add(if is_in_place { 0 } else { *written });
                places.insert(object.key.clone(), place);
            }
            Effect::Between { least, most } => {
                *written = (*written).clamp(least, most);
                let scaler = object.clone();
                ceilings.insert(workload.object.key.clone(), Ceiling { scaler, most });
            }
        }
    }
    ceilings
}

impl Ceiling {
    /// `room` is for how many more of the workload's pods the quota has.
    pub(super) fn add(&self, room: Option<u64>, pod: &mut PodReport) -> Option<Warning> {
        pod.replicas.most = Some(self.most);
        let (most, fit) = (self.most, pod.replicas.fit.saturating_add(room?));
        let (kind, name) = (&pod.verdict.kind, &pod.verdict.name);
        let message = format!(
            "it may scale {kind} {name} to {most} replicas, but the quota has room for {fit}; \
             raise the quota, or lower the maximum"
        );
        (fit < most).then(|| WarningKind::Autoscaling.on(&self.scaler, message))
    }
}
