//! Judging one workload, claim or running pod.

use super::details::Recipe;
use super::ledger::{Ledger, has_ended, replica_demands};
use super::report::{ClaimReport, Fix, PodReport, Replicas, Report, Verdict};
use super::{Settings, advice, warnings};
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
pub(super) fn of_running_pod(ledger: &Ledger, running: &Workload) -> Option<PodReport> {
    let object = &running.object;
    if object.phase().is_some_and(has_ended) {
        return None;
    }
    let injected = object.annotation("kubernetes.io/limit-ranger");
    let recipe = Recipe {
        spec: running.spec_node().clone(),
        injected: Some(injected.unwrap_or_default().into()),
        rules: ledger.rules(&object.key),
    };
    let (policy, written) = (ledger.policy(&object.key), recipe.written());
    let admission = policy.admit(&written);
    let rejection = admission.refusal.as_ref().map(|refusal| Rejection {
        message: refusal.message("Pod", &object.key.name),
        line: culprit_line(running, refusal),
        fix: advice::for_pod(policy, running.spec_node(), &written, refusal, 0),
    });
    Some(PodReport {
        replicas: Replicas {
            wanted: 1,
            fit: rejection.is_none().into(),
            ..Replicas::default()
        },
        verdict: verdict(object, rejection),
        running: true,
        qos: admission.pod.qos_class(),
        surge: None,
        recipe,
    })
}

/// Takes quota for as many replicas as fit, and reports on the first that does not. `over_count` is
/// the refusal of the object itself, by a quota on how many there may be.
pub(super) fn of_workload(
    ledger: &mut Ledger,
    workload: &Workload,
    over_count: Option<(String, Fix)>,
    settings: &Settings,
    report: &mut Report,
) {
    let object = &workload.object;
    ledger.release(&object.key);
    let (policy, written) = (ledger.policy(&object.key), workload.pod());
    let wanted = workload.replicas.or(settings.nodes).unwrap_or(1);
    let trial = Trial {
        policy,
        workload,
        admission: policy.admit(&written),
        written,
        wanted,
    };

    let pod = &trial.admission.pod;
    let replica = replica_demands(policy, workload, pod);
    let over_count = over_count.map(|(message, fix)| Rejection {
        message,
        line: object.node.line,
        fix: Some(fix),
    });
    let barred = over_count.or_else(|| trial.barred());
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
        most: None,
        idle_because: workload.idle_because,
    };
    let rejection = barred.or_else(|| {
        (fit < wanted)
            .then(|| trial.one_too_many(&replica, fit))
            .flatten()
    });

    let warnings = warnings::of_workload(workload, pod, policy);
    report.warnings.extend(warnings);
    report.pods.push(PodReport {
        verdict: verdict(object, rejection),
        running: false,
        qos: pod.qos_class(),
        replicas,
        surge: None,
        recipe: Recipe {
            spec: workload.spec_node().clone(),
            injected: None,
            rules: ledger.rules(&object.key),
        },
    });
    replica
        .into_iter()
        .for_each(|demand| ledger.charge(object, demand, fit));
}

struct Trial<'a> {
    policy: &'a Policy,
    workload: &'a Workload,
    written: PodSpec,
    admission: Admission,
    wanted: u64,
}

impl Trial<'_> {
    /// Why not even one replica can be made, however large the quota.
    fn barred(&self) -> Option<Rejection> {
        let (shape, claims) = (self.workload.shape, &self.workload.claims);
        // The API server looks into the templates of its own kinds only.
        let is_validated = shape.is_built_in() && shape.kind != "Pod";
        let refusal = admission::template_refusal(&self.written, shape.pod_spec);
        if let Some(refusal) = refusal.filter(|_| is_validated) {
            let kind = format!("{}.{}", shape.kind, shape.group());
            let message =
                refusal.message(kind.trim_end_matches('.'), &self.workload.object.key.name);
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
            fix: advice::for_pod(
                self.policy,
                self.workload.spec_node(),
                &self.written,
                refusal,
                self.wanted,
            ),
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
            workload.line_of(&largest_part(&workload.pod(), slot))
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
