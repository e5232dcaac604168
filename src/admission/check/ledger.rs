//! Each namespace's policy, and who holds what of its quotas.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::details::Rules;
use super::report::{QuotaUse, Report, Verdict};
use super::warnings;
use crate::admission::manifest::{Inventory, Key, Object, Workload};
use crate::admission::objects::{ClaimSpec, PodSpec};
use crate::admission::{Classes, Demand, Policy, Quota, Refusal};
use crate::model::kubelet::memory::MemoryQos;

pub(super) struct Ledger {
    policies: BTreeMap<String, Policy>,
    /// For a namespace with no LimitRange and no quota.
    unrestricted: Rc<Rules>,
    /// The policies as they were at the start, which is all that defaulting needs.
    rules: BTreeMap<String, Rc<Rules>>,
    quota_objects: BTreeMap<Key, Object>,
    /// The objects that the input applies more than once.
    repeated: BTreeSet<Key>,
    /// What each object holds, to give back when the input applies it anew.
    holdings: BTreeMap<Key, Vec<(Demand, u64)>>,
    /// What each object would hold besides, if the quotas let it.
    turned_away: BTreeMap<Key, Vec<(Demand, u64)>>,
    /// By the workload of the input that made them.
    ready_pods: BTreeMap<Key, Vec<Demand>>,
}

impl Ledger {
    /// Policy in the input replaces the cluster's of the same name, unless the API server would refuse it.
    pub fn open(
        input: &Inventory,
        cluster: &Inventory,
        memory_qos: MemoryQos,
        report: &mut Report,
    ) -> Self {
        let rules = |policy| Rc::new(Rules { policy, memory_qos });
        let mut seen = BTreeSet::new();
        let keys = input.objects().map(|object| &object.key);
        let repeated = keys.filter(|&key| !seen.insert(key)).cloned().collect();
        let unrestricted = Policy {
            classes: merged(&input.classes, &cluster.classes),
            ..Policy::default()
        };
        let mut ledger = Self {
            policies: BTreeMap::new(),
            unrestricted: rules(unrestricted),
            rules: BTreeMap::new(),
            quota_objects: BTreeMap::new(),
            repeated,
            holdings: BTreeMap::new(),
            turned_away: BTreeMap::new(),
            ready_pods: BTreeMap::new(),
        };
        let mut judge = |object: &Object, refusal: Option<Refusal>| {
            let message =
                refusal.map(|refusal| refusal.message(&object.key.kind, &object.key.name));
            report
                .policies
                .push(Verdict::new(object, message.clone(), None));
            message.is_none()
        };
        let ranges: Vec<_> = input
            .limit_ranges
            .iter()
            .filter(|(o, range)| judge(o, range.own_refusal()))
            .collect();
        let quotas: Vec<_> = input
            .quotas
            .iter()
            .filter(|(o, quota)| judge(o, quota.own_refusal()))
            .collect();
        let is_kept = |old: &Object| ranges.iter().all(|(new, _)| new.key != old.key);
        let kept: Vec<_> = cluster
            .limit_ranges
            .iter()
            .filter(|(old, _)| is_kept(old))
            .collect();
        for (object, range) in kept.into_iter().chain(ranges) {
            let ranges = &mut ledger.policy_mut(&object.key).limit_ranges;
            ranges.retain(|other| other.name != range.name);
            report
                .warnings
                .extend(warnings::of_limit_range(object, range, ranges));
            ranges.push(range.clone());
        }
        for (object, quota) in cluster.quotas.iter().chain(quotas) {
            let quotas = &mut ledger.policy_mut(&object.key).quotas;
            quotas.retain(|other| other.name != quota.name);
            report.warnings.extend(warnings::of_quota(object));
            quotas.push(quota.clone());
            (ledger.quota_objects).insert(object.key.clone(), object.clone());
        }
        let policies = ledger.policies.clone().into_iter();
        ledger.rules = policies.map(|(name, it)| (name, rules(it))).collect();
        ledger.count_existing(input, cluster);
        ledger
    }

    pub fn policy(&self, key: &Key) -> &Policy {
        self.policies
            .get(&key.namespace)
            .unwrap_or(&self.unrestricted.policy)
    }

    pub fn rules(&self, key: &Key) -> Rc<Rules> {
        Rc::clone(self.rules.get(&key.namespace).unwrap_or(&self.unrestricted))
    }

    /// Each quota in force, with the object that it was read from.
    pub fn quotas_mut(&mut self) -> impl Iterator<Item = (&Object, &mut Quota)> {
        let objects = &self.quota_objects;
        self.policies
            .iter_mut()
            .flat_map(move |(namespace, policy)| {
                policy.quotas.iter_mut().filter_map(move |quota| {
                    let key = Key {
                        namespace: namespace.clone(),
                        kind: "ResourceQuota".into(),
                        name: quota.name.clone(),
                    };
                    Some((objects.get(&key)?, quota))
                })
            })
    }

    /// How many more replicas of it would fit; `None` if no quota limits them.
    pub fn room_for(&self, workload: &Workload) -> Option<u64> {
        let policy = Some(self.policy(&workload.object.key)).filter(|it| !it.quotas.is_empty())?;
        let pod = policy.admit(&workload.pod()).pod;
        policy.room(&replica_demands(policy, workload, &pod))
    }

    fn policy_mut(&mut self, key: &Key) -> &mut Policy {
        self.policies
            .entry(key.namespace.clone())
            .or_insert_with(|| self.unrestricted.policy.clone())
    }

    /// Gives back what the object holds now, since its new version replaces it.
    pub fn release(&mut self, key: &Key) {
        self.turned_away.remove(key);
        for (demand, count) in self.holdings.remove(key).unwrap_or_default() {
            self.policy_mut(key).release(&demand, count);
        }
    }

    pub fn charge(&mut self, object: &Object, demand: Demand, count: u64) {
        self.policy_mut(&object.key).charge(&demand, count);
        if object.has_fixed_name() && self.repeated.contains(&object.key) {
            self.holdings
                .entry(object.key.clone())
                .or_default()
                .push((demand, count));
        }
    }

    /// Notes the replicas that a quota had no room for.
    pub fn turn_away(&mut self, workload: &Workload, count: u64) {
        let (key, policy) = (&workload.object.key, self.policy(&workload.object.key));
        let demands = replica_demands(policy, workload, &policy.admit(&workload.pod()).pod);
        let demands = demands.into_iter().map(|demand| (demand, count));
        self.turned_away.insert(key.clone(), demands.collect());
    }

    pub fn turn_away_claim(&mut self, key: &Key, claim: &ClaimSpec) {
        if let (demand, None) = self.policy(key).admit_claim(claim) {
            self.turned_away.insert(key.clone(), vec![(demand, 1)]);
        }
    }

    /// What each of the workload's pods that run and are ready holds.
    pub fn ready_pods_of(&self, key: &Key) -> &[Demand] {
        self.ready_pods.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn quota_use(&self) -> Vec<QuotaUse> {
        let mut uses = Vec::new();
        for (namespace, policy) in &self.policies {
            let mut whole = policy.clone();
            let away = self
                .turned_away
                .iter()
                .filter(|(key, _)| key.namespace == *namespace);
            for (demand, count) in away.flat_map(|(_, demands)| demands) {
                whole.charge(demand, *count);
            }
            for (quota, whole) in policy.quotas.iter().zip(whole.quotas) {
                let mut its_use = QuotaUse::new(namespace, quota);
                let totals = quota
                    .hard
                    .keys()
                    .map(|key| (key.clone(), whole.used_of(key)));
                let exceeds =
                    |(key, total): &(String, _)| *total > quota.hard[key].max(quota.used_of(key));
                its_use.needed = totals.filter(exceeds).collect();
                let mut objects = self.quota_objects.values();
                let object = objects
                    .find(|it| (&it.key.namespace, &it.key.name) == (namespace, &quota.name));
                its_use.location = object.map(Object::location);
                uses.push(its_use);
            }
        }
        uses
    }

    fn hold(&mut self, holder: Key, demand: Demand, count: u64) {
        self.policy_mut(&holder)
            .quotas
            .iter_mut()
            .for_each(|quota| quota.count_existing(&demand, count));
        self.holdings
            .entry(holder)
            .or_default()
            .push((demand, count));
    }

    /// Books the pods and claims that exist, each to the workload in the input that made it, if any.
    fn count_existing(&mut self, input: &Inventory, cluster: &Inventory) {
        let applied = || {
            input
                .workloads
                .iter()
                .filter(|workload| workload.object.phase().is_none())
        };
        let replicas: BTreeMap<&Key, Option<u64>> =
            applied().map(|w| (&w.object.key, w.replicas)).collect();
        let mut holders = BTreeMap::new();
        for pod in cluster.workloads.iter().chain(&input.workloads) {
            let (key, Some(phase)) = (&pod.object.key, pod.object.phase()) else {
                continue;
            };
            let owner = pod
                .object
                .owners()
                .into_iter()
                .rfind(|owner| replicas.contains_key(owner));
            let holder = owner.unwrap_or_else(|| key.clone());
            if holders.insert(key.clone(), holder.clone()).is_none() {
                let demand = Demand::of_pod(&pod.pod());
                if is_available(&pod.object) {
                    self.ready_pods
                        .entry(holder.clone())
                        .or_default()
                        .push(demand.clone());
                }
                self.hold(
                    holder,
                    if has_ended(phase) {
                        demand.ended()
                    } else {
                        demand
                    },
                    1,
                );
            }
        }
        let mut seen = BTreeSet::new();
        for (object, claim) in cluster.claims.iter().chain(&input.claims) {
            if object.phase().is_some() && seen.insert(&object.key) {
                let pod = object
                    .owners()
                    .iter()
                    .find_map(|owner| holders.get(owner))
                    .cloned();
                let holder = pod.or_else(|| stateful_set_of(&object.key, &replicas));
                self.hold(
                    holder.unwrap_or_else(|| object.key.clone()),
                    Demand::of_claim(&claim.spec),
                    1,
                );
            }
        }
        // An exported workload without its pods: they are taken to be like its template.
        let with_pods: BTreeSet<&Key> = holders.values().collect();
        for workload in applied().filter(|workload| workload.existing_replicas > 0) {
            let key = &workload.object.key;
            let is_managed = workload
                .object
                .owners()
                .iter()
                .any(|owner| replicas.contains_key(owner));
            if !with_pods.contains(key) && !is_managed {
                let policy = self.policy(key);
                let claims = workload
                    .claims
                    .iter()
                    .filter(|_| !self.holdings.contains_key(key));
                let mut demands: Vec<Demand> = claims
                    .map(|claim| policy.admit_claim(&claim.spec).0)
                    .collect();
                demands.push(Demand::of_pod(&policy.admit(&workload.pod()).pod));
                demands
                    .into_iter()
                    .for_each(|demand| self.hold(key.clone(), demand, workload.existing_replicas));
            }
        }
    }
}

/// What one replica takes: its claims, then `pod`, which is the workload's after defaulting.
pub(super) fn replica_demands(policy: &Policy, workload: &Workload, pod: &PodSpec) -> Vec<Demand> {
    let claims = workload.claims.iter();
    let claims = claims.map(|claim| policy.admit_claim(&claim.spec).0);
    claims.chain([Demand::of_pod(pod)]).collect()
}

fn is_available(pod: &Object) -> bool {
    let mut conditions = pod.node.items_at("status.conditions").iter();
    pod.node.at("metadata.deletionTimestamp").is_none()
        && conditions.any(|it| it.text_at("type") == Some("Ready") && it.is_true_at("status"))
}

pub(super) fn has_ended(phase: &str) -> bool {
    matches!(phase, "Succeeded" | "Failed")
}

/// A claim named `<template>-<set>-<ordinal>` is reused by that replica, if the set still has it.
fn stateful_set_of(claim: &Key, replicas: &BTreeMap<&Key, Option<u64>>) -> Option<Key> {
    let (stem, ordinal) = claim.name.rsplit_once('-')?;
    let ordinal: u64 = ordinal.parse().ok()?;
    let mut sets = stem
        .match_indices('-')
        .map(|(at, _)| claim.sibling("StatefulSet", &stem[at + 1..]));
    sets.find(|set| {
        replicas
            .get(set)
            .is_some_and(|&count| count > Some(ordinal))
    })
}

fn merged(input: &Classes, cluster: &Classes) -> Classes {
    let mut runtime_overheads = cluster.runtime_overheads.clone();
    runtime_overheads.extend(input.runtime_overheads.clone());
    Classes {
        runtime_overheads,
        default_priority_class: input
            .default_priority_class
            .clone()
            .or(cluster.default_priority_class.clone()),
        default_storage_class: input
            .default_storage_class
            .clone()
            .or(cluster.default_storage_class.clone()),
    }
}
