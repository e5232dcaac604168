//! Judging one workload, claim or running pod.

use super::ledger::{Ledger, has_ended};
use super::report::{ClaimReport, Fix, PodReport, Replicas, Report, Verdict};
use super::surge::Surge;
use super::warnings::{self, Warning};
use super::{Settings, advice};
use crate::admission::manifest::{Claim, Object, Workload};
use crate::admission::objects::{Place, PodSpec, Slot};
use crate::admission::{self, Admission, Demand, Policy, Reason, Refusal};

const CLAIM: &str = "PersistentVolumeClaim";

/// A refusal as the user sees it.
struct Rejection {
    message: String,
    line: usize,
    fix: Option<Fix>,
}

fn verdict(object: &Object, rejection: Option<Rejection>) -> Verdict {
    let Some(Rejection { message, line, fix }) = rejection else {
        return Verdict::new(object, None, None);
    };
    Verdict {
        location: object.line(line),
        ..Verdict::new(object, Some(message), fix)
    }
}

pub(super) fn of_claim(ledger: &mut Ledger, object: &Object, claim: &Claim) -> ClaimReport {
    ledger.release(&object.key);
    let policy = ledger.policy(&object.key);
    let (demand, refusal) = policy.admit_claim(&claim.spec);
    let rejection = refusal
        .or_else(|| policy.exceeded(&demand, 1))
        .map(|refusal| Rejection {
            message: refusal.message(CLAIM, &claim.name),
            line: claim.line,
            fix: advice::for_claim(policy, claim, &refusal, 1),
        });
    if rejection.is_none() {
        ledger.charge(object, demand, 1);
    }
    ClaimReport {
        verdict: verdict(object, rejection),
        storage: claim.spec.storage(),
    }
}

/// What the pod's replacement would be told. It takes over the pod's quota, so room is not in question.
pub(super) fn of_running_pod(
    ledger: &Ledger,
    running: &Workload,
    settings: &Settings,
) -> Option<PodReport> {
    let object = &running.object;
    if object.phase().is_some_and(has_ended) {
        return None;
    }
    let injected = object
        .annotation("kubernetes.io/limit-ranger")
        .unwrap_or_default();
    let written = admission::without_injected_defaults(&running.pod, injected);
    let policy = ledger.policy(&object.key);
    let admission = policy.admit(&written);
    let rejection = admission.refusal.as_ref().map(|refusal| Rejection {
        message: refusal.message("Pod", &object.key.name),
        line: culprit_line(running, refusal),
        fix: advice::for_pod(policy, &written, refusal, 0),
    });
    Some(PodReport {
        running: true,
        ..PodReport::new(verdict(object, rejection), &admission, settings)
    })
}

/// Takes quota for as many replicas as fit, and reports on the first that does not.
pub(super) fn of_workload(
    ledger: &mut Ledger,
    workload: &Workload,
    settings: &Settings,
    report: &mut Report,
) {
    let object = &workload.object;
    ledger.release(&object.key);
    let policy = ledger.policy(&object.key);
    let wanted = workload.replicas.unwrap_or(settings.nodes);
    let trial = Trial {
        policy,
        workload,
        admission: policy.admit(&workload.pod),
        wanted,
    };

    let mut replica: Vec<Demand> = workload
        .claims
        .iter()
        .map(|claim| policy.admit_claim(&claim.spec).0)
        .collect();
    replica.push(Demand::of_pod(&trial.admission.pod));
    let barred = trial.barred();
    let room = policy.room(&replica);
    let fit = if barred.is_some() {
        0
    } else {
        room.map_or(wanted, |room| room.min(wanted))
    };
    let replicas = Replicas {
        wanted,
        fit,
        room: room.filter(|_| barred.is_none()),
    };
    let rejection = barred.or_else(|| {
        (fit < wanted)
            .then(|| trial.one_too_many(&replica, fit))
            .flatten()
    });

    report.warnings.extend(warnings::of_workload(
        workload,
        &trial.admission.pod,
        policy,
    ));
    let pod = PodReport::new(verdict(object, rejection), &trial.admission, settings);
    report.pods.push(PodReport { replicas, ..pod });
    replica
        .into_iter()
        .for_each(|demand| ledger.charge(object, demand, fit));
}

struct Trial<'a> {
    policy: &'a Policy,
    workload: &'a Workload,
    admission: Admission,
    wanted: u64,
}

impl Trial<'_> {
    /// Why not even one replica can be made, however large the quota.
    fn barred(&self) -> Option<Rejection> {
        let Workload {
            object,
            pod,
            field,
            claims,
            ..
        } = self.workload;
        let group = if object.key.kind.ends_with("Job") {
            "batch"
        } else {
            "apps"
        };
        if let Some(refusal) =
            admission::template_refusal(pod, field).filter(|_| object.key.kind != "Pod")
        {
            let message =
                refusal.message(&format!("{}.{group}", object.key.kind), &object.key.name);
            return Some(Rejection {
                message,
                ..self.pod_rejection(&refusal, 0)
            });
        }
        let refused_claim =
            |claim| Some(self.claim_rejection(claim, &self.policy.admit_claim(&claim.spec).1?, 0));
        let refused_pod = self
            .admission
            .refusal
            .as_ref()
            .map(|refusal| self.pod_rejection(refusal, 0));
        refused_pod.or_else(|| claims.iter().find_map(refused_claim))
    }

    /// What the replica after the first `fit` is told. Its claims come first, then its pod.
    fn one_too_many(&self, replica: &[Demand], fit: u64) -> Option<Rejection> {
        let mut full = self.policy.clone();
        replica.iter().for_each(|demand| full.charge(demand, fit));
        let (index, mut refusal) = replica.iter().enumerate().find_map(|(index, demand)| {
            let refusal = full.exceeded(demand, 1);
            full.charge(demand, 1);
            Some((index, refusal?))
        })?;
        if let Reason::Exceeded { quota, needed } = &mut refusal.reason {
            let quota = self
                .policy
                .quotas
                .iter()
                .find(|known| known.name == *quota)?;
            *needed = quota.needed(replica, self.wanted);
        }
        Some(match self.workload.claims.get(index) {
            Some(claim) => self.claim_rejection(claim, &refusal, fit),
            None => self.pod_rejection(&refusal, fit),
        })
    }

    /// Other controllers add a random suffix, which is left out.
    fn pod_name(&self, ordinal: u64) -> String {
        let key = &self.workload.object.key;
        if key.kind == "StatefulSet" {
            format!("{}-{ordinal}", key.name)
        } else {
            key.name.clone()
        }
    }

    fn pod_rejection(&self, refusal: &Refusal, ordinal: u64) -> Rejection {
        Rejection {
            message: refusal.message("Pod", &self.pod_name(ordinal)),
            line: culprit_line(self.workload, refusal),
            fix: advice::for_pod(self.policy, &self.workload.pod, refusal, self.wanted),
        }
    }

    fn claim_rejection(&self, claim: &Claim, refusal: &Refusal, ordinal: u64) -> Rejection {
        let (pod, own) = (self.pod_name(ordinal), &claim.name);
        let name = if claim.is_ephemeral {
            format!("{pod}-{own}")
        } else {
            format!("{own}-{pod}")
        };
        Rejection {
            message: refusal.message(CLAIM, &name),
            line: claim.line,
            fix: advice::for_claim(self.policy, claim, refusal, self.wanted),
        }
    }
}

fn culprit_line(workload: &Workload, refusal: &Refusal) -> usize {
    match refusal.culprit() {
        Some(slot) if slot.place == Place::Total => {
            workload.line_of(&largest_part(&workload.pod, slot))
        }
        Some(slot) => workload.line_of(slot),
        None if refusal.reason == Reason::Overhead => {
            workload.spec_node().nearest_line("overhead", &[])
        }
        None => workload.object.node.line,
    }
}

/// The written value that adds most to a pod's total, or else the place for one.
fn largest_part(pod: &PodSpec, total: &Slot) -> Slot {
    let parts = pod.blocks().map(|(place, _)| Slot {
        place,
        ..total.clone()
    });
    let largest = parts
        .filter(|slot| pod.get(slot).is_some())
        .max_by_key(|slot| pod.get(slot));
    largest.unwrap_or(Slot {
        place: Place::Container(0),
        ..total.clone()
    })
}

/// Whether the extra pods of a rolling update fit in what is left.
pub(super) fn add_surge(
    ledger: &Ledger,
    workload: &Workload,
    pod: &mut PodReport,
    warnings: &mut Vec<Warning>,
) {
    let Some(rollout) = workload.rollout.filter(|_| pod.verdict.admitted) else {
        return;
    };
    let wanted = rollout.surge(pod.replicas.wanted);
    if wanted == 0 {
        return;
    }
    let policy = ledger.policy(&workload.object.key);
    let mut extra: Vec<Demand> = workload
        .claims
        .iter()
        .map(|claim| policy.admit_claim(&claim.spec).0)
        .collect();
    extra.push(Demand::of_pod(&policy.admit(&workload.pod).pod));
    let fit = policy.room(&extra).map_or(wanted, |room| room.min(wanted));
    let surge = Surge {
        wanted,
        fit,
        stalls: fit == 0 && !rollout.may_stop_first(pod.replicas.wanted),
    };
    warnings.extend(warnings::of_surge(workload, &surge));
    pod.surge = Some(surge);
}
