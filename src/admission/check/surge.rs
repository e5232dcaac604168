//! Whether a rolling update has room.

use super::ledger::Ledger;
use super::report::{PodReport, Surge};
use super::warning::{Warning, WarningKind};
use crate::admission::manifest::Workload;
use crate::admission::{Demand, Policy};

pub(super) fn add(workload: &Workload, ledger: &Ledger, pod: &mut PodReport) -> Option<Warning> {
    let (rollout, replicas) = (workload.rollout?, pod.replicas.wanted);
    let wanted = Some(rollout.surge(replicas)).filter(|&wanted| wanted > 0)?;
    let fit = ledger
        .room_for(workload)
        .map_or(wanted, |room| room.min(wanted));
    let unavailable = rollout.unavailable(replicas);
    let least = replicas.saturating_sub(unavailable);
    let stuck = stuck_at(workload, ledger, replicas, least);
    let stalls = stuck.is_some() || (fit == 0 && unavailable == 0);
    pod.surge = Some(Surge {
        wanted,
        fit,
        stalls,
    });
    let room = format!("the quota has room for {fit} of a rolling update's surge of {wanted}");
    let message = match stuck {
        _ if fit == 0 && unavailable == 0 => format!(
            "{room}: no old pod may stop first, so it will stall; raise the quota, or let maxUnavailable be 1"
        ),
        Some(available) => format!(
            "the rollout stalls: with {available} of {replicas} replicas available and a minimum of {least}, \
             no old pod may stop, and the quota has no room for a new one; raise the quota, or let \
             maxUnavailable be {}",
            (replicas + 1).saturating_sub(available).min(replicas)
        ),
        None if fit < wanted => format!("{room}: it will go on, more slowly"),
        None => return None,
    };
    let node = &workload.object.node;
    let strategy = node.at("spec.strategy").or(node.at("spec.updateStrategy"));
    Some(WarningKind::Surge.at(&workload.object, strategy.unwrap_or(node).line, message))
}

/// Plays the rollout from the pods that run now. Returns how many are available if it cannot go on.
fn stuck_at(workload: &Workload, ledger: &Ledger, replicas: u64, least: u64) -> Option<u64> {
    let key = &workload.object.key;
    let mut policy: Policy = ledger.policy(key).clone();
    let new = Demand::of_pod(&policy.admit(&workload.pod()).pod);
    policy.release(&new, replicas);
    // The controller stops the pods that are not ready before any other.
    let mut old = Vec::from_iter(ledger.ready_pods_of(key));
    old.iter().for_each(|pod| policy.charge(pod, 1));
    let mut made = 0;
    while !old.is_empty() {
        let more = policy
            .room(std::slice::from_ref(&new))?
            .min(replicas - made);
        policy.charge(&new, more);
        made += more;
        let available = made + old.len() as u64;
        if available <= least {
            return Some(available);
        }
        policy.release(old.pop()?, 1);
    }
    None
}
