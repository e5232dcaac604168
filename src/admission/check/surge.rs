//! Whether a rolling update has room.

use super::report::{PodReport, Surge};
use super::warning::{Warning, WarningKind};
use crate::admission::manifest::Workload;

/// `room` is for how many more of the workload's pods the quota has.
pub(super) fn add(workload: &Workload, room: Option<u64>, pod: &mut PodReport) -> Option<Warning> {
    let rollout = workload.rollout?;
    let wanted = Some(rollout.surge(pod.replicas.wanted)).filter(|&wanted| wanted > 0)?;
    let fit = room.map_or(wanted, |room| room.min(wanted));
    let stalls = fit == 0 && !rollout.may_stop_first(pod.replicas.wanted);
    pod.surge = Some(Surge {
        wanted,
        fit,
        stalls,
    });
    let effect = match stalls {
        true => {
            "no old pod may stop first, so it will stall; raise the quota, or let maxUnavailable be 1"
        }
        false => "it will go on, more slowly",
    };
    (fit < wanted).then(|| {
        let node = &workload.object.node;
        let strategy = node.at("spec.strategy").or(node.at("spec.updateStrategy"));
        let message = format!(
            "the quota has room for {fit} of a rolling update's surge of {wanted}: {effect}"
        );
        WarningKind::Surge.at(&workload.object, strategy.unwrap_or(node).line, message)
    })
}
