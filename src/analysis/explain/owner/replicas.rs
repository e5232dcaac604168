//! Pods that were never created, and a quota that has no room for those to come.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::super::Explained;
use super::super::evidence::{PodEvent, TargetPod, WorkloadKey};
use super::super::finding::{Finding, Severity, Verdict};
use super::{Controller, Owner, Owners};
use crate::admission::objects::{PodSpec, ResourceList};
use crate::admission::{Demand, Policy, Reason, check};
use crate::analysis::advice::patch::kubectl;
use crate::model::text::count;

/// A controller that is refused tries again after 1,000 s at most, and says so each time.
const LONGEST_BACK_OFF: SignedDuration = SignedDuration::from_mins(20);
const TIME_TO_CREATE: SignedDuration = SignedDuration::from_mins(1);

pub struct Shortfall {
    pub key: WorkloadKey,
    wanted: Option<u64>,
    present: u64,
    /// The API server's words.
    refusal: Option<String>,
}

/// Every workload that lacks pods which it has tried to make, whether or not it is in scope.
pub fn shortfalls(owners: &Owners, pods: &[TargetPod], now: Timestamp) -> Vec<Shortfall> {
    let mut living = BTreeMap::<WorkloadKey, (u64, Option<Timestamp>)>::new();
    for target in pods {
        let (count, newest) = living.entry(target.workload_key()).or_default();
        *count += u64::from(target.is_living());
        *newest = (*newest).max(target.pod.as_ref().and_then(|pod| pod.created));
    }
    let shortfall = |(key, event): (WorkloadKey, Option<&PodEvent>)| {
        let (count, newest) = living.get(&key).copied().unwrap_or_default();
        let owner = owners.get(&key);
        let event = event
            .filter(|it| now.duration_since(it.last) < LONGEST_BACK_OFF && newest <= Some(it.last));
        let told = event.map(|it| it.text().to_owned());
        let (wanted, present, refusal) = match owner.and_then(|it| it.controller.as_ref()) {
            Some(it) if it.failure.is_some() => {
                (Some(it.wanted), it.present, told.or(it.failure.clone()))
            }
            // A status can lag behind the pods, or be left out of a saved file.
            Some(it)
                if it.present < it.wanted
                    && (told.is_some() || count == 0 && has_none(it, now)) =>
            {
                (Some(it.wanted), it.present, told)
            }
            Some(_) if key.1.kind != "CronJob" => return None,
            _ => {
                let wanted = owner.and_then(|it| it.scaled_to).map(|(_, count)| count);
                (wanted.filter(|&it| it > count), count, Some(told?))
            }
        };
        Some(Shortfall {
            key,
            wanted,
            present,
            refusal,
        })
    };
    let with_pods = BTreeSet::from_iter(living.keys().cloned());
    owners
        .with_refusals(&with_pods)
        .into_iter()
        .filter_map(shortfall)
        .collect()
}

/// One that has some may be waiting for them to be ready, which their own verdicts tell.
fn has_none(controller: &Controller, now: Timestamp) -> bool {
    controller.present == 0
        && controller
            .created
            .is_some_and(|it| now.duration_since(it) > TIME_TO_CREATE)
}

impl Shortfall {
    fn missing(&self) -> u64 {
        self.wanted
            .map_or(1, |it| it.saturating_sub(self.present).max(1))
    }

    pub fn explain(&self, owner: Option<&Owner>, policy: &Policy, now: Timestamp) -> Explained {
        let (finding, commands) = self.judge(owner, policy, now);
        let mut absent = Explained::without_pod(self.key.clone(), finding, now);
        (absent.explanation.commands, absent.explanation.missing_pods) =
            (commands, Some(self.missing()));
        absent
    }

    /// With `kubectl`'s arguments for the commands that end it, if there are any.
    fn judge(
        &self,
        owner: Option<&Owner>,
        policy: &Policy,
        now: Timestamp,
    ) -> (Finding, Vec<Vec<String>>) {
        let name = &self.key.1.name;
        let controller = owner.and_then(|it| it.controller.as_ref());
        let lack = match self.wanted {
            Some(wanted) if wanted > self.present => format!(
                "{name} has {} of {}",
                self.present,
                count(wanted as usize, "pod")
            ),
            Some(_) => format!("{name} cannot create the pods of its rollout"),
            None => format!(
                "{name} has {}, and cannot create more",
                count(self.present as usize, "pod")
            ),
        };
        let missing = self.missing();
        let refused =
            controller.and_then(|it| Some((it, policy.refusal(&it.template.spec, missing)?)));
        let said = self
            .refusal
            .as_deref()
            .map(|it| it.trim_start_matches("Error creating: "));
        let quota = said.and_then(|it| it.split_once("quota: ")?.1.split([',', ':']).next());
        let (who, cause) = match (refused.as_ref().map(|(_, it)| &it.reason), quota, said) {
            (Some(Reason::Exceeded { quota, .. } | Reason::Unstated(quota)), ..) => {
                (Some(format!("ResourceQuota {quota}")), None)
            }
            (Some(Reason::LimitRange(range)), ..) => (Some(format!("LimitRange {range}")), None),
            (_, Some(quota), _) => (Some(format!("ResourceQuota {quota}")), None),
            (_, _, said) => (
                said.map(|_| "The API server".to_owned()),
                said.map(|it| it.split_once("forbidden: ").map_or(it, |it| it.1)),
            ),
        };
        let summary = match (who, cause) {
            (Some(who), None) => format!(
                "{lack}. {who} refuses {}.",
                if self.present > 0 { "the rest" } else { "them" }
            ),
            (Some(who), Some(cause)) => format!("{lack}. {who} refuses them: {cause}"),
            (None, _) => format!("{lack}, and nothing that was read says why."),
        };
        let finding = Finding::problem(Verdict::ShortOfReplicas, summary).because(
            said.filter(|_| cause.is_none())
                .map(|it| format!("Its controller says: {it}")),
        );
        let Some((controller, refusal)) = refused else {
            let advice = match (controller, quota) {
                (Some(_), Some(_)) if !policy.quotas.is_empty() => {
                    let retry = self.retry(now);
                    let advice = format!(
                        "The quota has room now, and the controller waits up to 17 min before it tries again. `{}` ends that wait.",
                        kubectl(&retry, &[])
                    );
                    return (finding.advise(advice), vec![retry]);
                }
                (_, Some(_)) => {
                    "Raise the quota, or lower what the pods request. `cgsight check --live` on the manifest gives the numbers."
                }
                _ => "Its events tell more: see `kubectl describe`.",
            };
            return (finding.advise(advice.to_owned()), Vec::new());
        };
        match &refusal.reason {
            Reason::Exceeded { quota, needed } => {
                let commands = vec![self.raise(quota, needed), self.retry(now)];
                let [raise, retry] = [0, 1].map(|at| kubectl(&commands[at], &[]));
                let finding = finding
                    .advise(format!("Raise the quota to {}: `{raise}`.", totals(needed)))
                    .advise(format!("The controller waits up to 17 min before it tries again. `{retry}` ends that wait."))
                    .advise("Or lower what the pods request, if `cgsight recommend` shows that they need less.".to_owned());
                (finding, commands)
            }
            _ => {
                let loosen = match &refusal.reason {
                    Reason::LimitRange(name) => Some(format!(
                        "If it needs what it asks for, loosen LimitRange {name} instead."
                    )),
                    _ => None,
                };
                let fix = (controller.manifest.as_ref())
                    .and_then(|it| check::fix_in_words(policy, it, &refusal, missing));
                (
                    finding
                        .advise(fix.map(|fix| format!("To be admitted: {fix}.")))
                        .advise(loosen),
                    Vec::new(),
                )
            }
        }
    }

    fn command(&self, words: &[&str]) -> Vec<String> {
        let namespace = ["-n", self.key.0.as_deref().unwrap_or_default()];
        words
            .iter()
            .chain(&namespace)
            .map(|&word| word.to_owned())
            .collect()
    }

    fn raise(&self, quota: &str, needed: &ResourceList) -> Vec<String> {
        let body = json!({"spec": {"hard": needed}}).to_string();
        self.command(&[
            "patch",
            "resourcequota",
            quota,
            "--type",
            "merge",
            "-p",
            &body,
        ])
    }

    /// No controller watches quotas, but each looks again at an object that has changed.
    fn retry(&self, now: Timestamp) -> Vec<String> {
        let (kind, mark) = (
            self.key.1.kind.to_lowercase(),
            format!("cgsight/retry={}", now.as_second()),
        );
        self.command(&["annotate", &kind, &self.key.1.name, "--overwrite", &mark])
    }
}

fn totals(needed: &ResourceList) -> String {
    Vec::from_iter(needed.iter().map(|(key, total)| format!("{key}={total}"))).join(" and ")
}

/// What `policy` lacks for pods like `next`, beside the workload's present ones.
pub fn lack_of_room(owner: &Owner, next: &PodSpec, policy: &Policy) -> Option<Finding> {
    let controller = owner.controller.as_ref().filter(|it| it.wanted > 0)?;
    let demand = Demand::of_pod(&policy.admit(next).pod);
    let exceeded = |pods: u64| match policy.exceeded(&demand, pods).filter(|_| pods > 0)?.reason {
        Reason::Exceeded { quota, needed } => Some((quota, totals(&needed))),
        _ => None,
    };
    let rollout = controller
        .manifest
        .as_ref()
        .and_then(|it| it.rollout)
        .filter(|it| it.surge(controller.wanted) > 0);
    let for_rollout = rollout.zip(exceeded(1)).map(|(rollout, needed)| {
        let effect = match rollout.unavailable(controller.wanted) > 0 {
            true => "will stop an old pod before each new one starts",
            false => "will stall",
        };
        (
            format!("one more pod, so the next rollout {effect}"),
            needed,
        )
    });
    let for_autoscaler = owner.autoscaler.as_ref().and_then(|it| {
        let needed = exceeded(it.most_replicas.saturating_sub(controller.present))?;
        Some((
            format!(
                "the {} pods that the HPA {} may ask for",
                it.most_replicas, it.name
            ),
            needed,
        ))
    });
    let (what, (quota, needed)) = for_rollout.or(for_autoscaler)?;
    let summary = format!("ResourceQuota {quota} has no room for {what}.");
    Some(
        Finding::new(Verdict::QuotaFull, Severity::Notice, summary)
            .advise(format!("Raise the quota to {needed}.")),
    )
}
