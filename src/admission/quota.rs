//! ResourceQuota: what a pod or a claim uses, which quotas count it, and whether they have room.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::objects::{ClaimSpec, Named, Place, PodSpec, ResourceList, Side, Slot};
use super::refusal::{Change, Reason, Refusal, Violation};
use super::{names, objects, repair};
use crate::model::kubelet::QosClass;
use crate::model::quantity::Quantity;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Written")]
pub struct Quota {
    pub name: String,
    pub hard: ResourceList,
    pub used: ResourceList,
    /// The keys whose use came from `status.used`.
    reported: BTreeSet<String>,
    pub(super) scopes: Vec<String>,
    pub(super) selector: Vec<ScopeTest>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    metadata: Named,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    hard: ResourceList,
    scopes: Vec<String>,
    scope_selector: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    match_expressions: Vec<ScopeTest>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    hard: ResourceList,
    used: ResourceList,
}

/// It serializes as the API server quotes it in a refusal.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(
    default,
    rename_all(deserialize = "camelCase", serialize = "PascalCase")
)]
pub(super) struct ScopeTest {
    pub scope_name: String,
    pub operator: String,
    pub values: Option<Vec<String>>,
}

impl From<Written> for Quota {
    fn from(
        Written {
            metadata,
            mut spec,
            mut status,
        }: Written,
    ) -> Self {
        objects::round(&mut spec.hard);
        objects::round(&mut status.used);
        Self {
            name: metadata.name,
            // An edited export has an old `status.hard`, which the controller will overwrite.
            hard: if spec.hard.is_empty() {
                status.hard
            } else {
                spec.hard
            },
            reported: status.used.keys().cloned().collect(),
            used: status.used,
            scopes: spec.scopes,
            selector: spec.scope_selector.match_expressions,
        }
    }
}

/// What one pod or claim takes from the quotas that count it.
#[derive(Clone, Debug)]
pub struct Demand {
    usage: ResourceList,
    /// The scopes without a value that it is in.
    scopes: Vec<&'static str>,
    /// The scope that selects this kind of object by class, and its class, if it has one.
    class: (&'static str, Option<String>),
    overhead: ResourceList,
}

impl Demand {
    /// The demand of a pod after defaulting.
    pub fn of_pod(pod: &PodSpec) -> Self {
        let mut usage = one_each(["pods".into(), "count/pods".into()]);
        let totals = pod.totals();
        for (name, amount) in totals.requests {
            if names::is_for_containers(&name) || names::is_extended(&name) {
                usage.insert(format!("requests.{name}"), amount);
            }
            if names::is_for_containers(&name) {
                usage.insert(name, amount);
            }
        }
        let limits = totals
            .limits
            .into_iter()
            .filter(|(name, _)| names::CONTAINER_RESOURCES.contains(&&**name));
        usage.extend(limits.map(|(name, amount)| (format!("limits.{name}"), amount)));

        let mut scopes = vec![
            if pod.active_deadline_seconds.is_some() {
                "Terminating"
            } else {
                "NotTerminating"
            },
            if pod.qos_class() == QosClass::BestEffort {
                "BestEffort"
            } else {
                "NotBestEffort"
            },
        ];
        scopes.extend(
            pod.affinity
                .crosses_namespaces()
                .then_some("CrossNamespacePodAffinity"),
        );
        let class = Some(pod.priority_class_name.clone()).filter(|name| !name.is_empty());
        Self {
            usage,
            scopes,
            class: ("PriorityClass", class),
            overhead: pod.overhead.clone(),
        }
    }

    pub fn of_claim(claim: &ClaimSpec) -> Self {
        let class = claim
            .storage_class_name
            .as_ref()
            .filter(|name| !name.is_empty());
        let prefixes = [
            Some(String::new()),
            class.map(|name| format!("{name}.storageclass.storage.k8s.io/")),
        ];
        let mut usage = one_each(["count/persistentvolumeclaims".into()]);
        for prefix in prefixes.into_iter().flatten() {
            usage.extend(one_each([format!("{prefix}persistentvolumeclaims")]));
            usage.extend(
                claim
                    .storage()
                    .map(|size| (format!("{prefix}requests.storage"), size.rounded_up())),
            );
        }
        let attributes = claim
            .volume_attributes_class_name
            .clone()
            .filter(|name| !name.is_empty());
        Self {
            usage,
            scopes: Vec::new(),
            class: ("VolumeAttributesClass", attributes),
            overhead: BTreeMap::new(),
        }
    }

    /// A pod that has ended counts only as an object.
    pub fn ended(mut self) -> Self {
        self.usage.retain(|key, _| key.starts_with("count/"));
        self
    }

    fn passes(&self, scope: &str, operator: &str, values: &[String]) -> bool {
        let (class_scope, class) = &self.class;
        if scope != *class_scope {
            return self.scopes.contains(&scope);
        }
        let listed = class.as_ref().is_some_and(|class| values.contains(class));
        match operator {
            "In" => listed,
            "NotIn" => !listed,
            "DoesNotExist" => class.is_none(),
            _ => class.is_some(),
        }
    }
}

fn one_each<const N: usize>(keys: [String; N]) -> ResourceList {
    keys.into_iter()
        .map(|key| (key, Quantity::from_count(1)))
        .collect()
}

/// The pod's request or limit that a quota key counts: `cpu` means `requests.cpu`.
fn counted_slot(place: Place, key: &str) -> Slot {
    match key.strip_prefix("limits.") {
        Some(resource) => Slot::new(place, Side::Limits, resource),
        None => Slot::new(
            place,
            Side::Requests,
            key.strip_prefix("requests.").unwrap_or(key),
        ),
    }
}

impl Quota {
    pub fn used_of(&self, key: &str) -> Quantity {
        self.used.get(key).copied().unwrap_or_default()
    }

    /// A quota with scopes counts only pods and claims.
    pub fn has_scopes(&self) -> bool {
        !self.scopes.is_empty() || !self.selector.is_empty()
    }

    /// Counts objects that already exist, under the keys for which `status.used` does not.
    pub fn count_existing(&mut self, demand: &Demand, count: u64) {
        let mut unreported = demand.clone();
        unreported
            .usage
            .retain(|key, _| !self.reported.contains(key));
        self.charge(&unreported, count);
    }

    /// The hard limits that must rise for `count` sets of these to fit, and to what.
    pub fn needed(&self, set: &[Demand], count: u64) -> ResourceList {
        let mut needed = self.counted_together(set);
        needed
            .iter_mut()
            .for_each(|(key, amount)| *amount = self.used_of(key) + amount.times(count));
        needed.retain(|key, total| Some(&*total) > self.hard.get(key));
        needed
    }

    fn in_scope(&self, demand: &Demand) -> bool {
        let passes = |test: &ScopeTest| {
            demand.passes(
                &test.scope_name,
                &test.operator,
                test.values.as_deref().unwrap_or_default(),
            )
        };
        self.scopes
            .iter()
            .all(|scope| demand.passes(scope, "Exists", &[]))
            && self.selector.iter().all(passes)
    }

    /// A key to which the object adds nothing is not checked, even if it is over its limit.
    fn counted(&self, demand: &Demand) -> ResourceList {
        let mut usage = if self.in_scope(demand) {
            demand.usage.clone()
        } else {
            ResourceList::new()
        };
        usage.retain(|key, amount| self.hard.contains_key(key) && amount.is_positive());
        usage
    }

    pub(super) fn charge(&mut self, demand: &Demand, count: u64) {
        for (key, amount) in self.counted(demand).into_iter().filter(|_| count > 0) {
            let used = self.used_of(&key) + amount.times(count);
            self.used.insert(key, used.stored());
        }
    }

    pub(super) fn release(&mut self, demand: &Demand, count: u64) {
        for (key, amount) in self.counted(demand) {
            let used = (self.used_of(&key) - amount.times(count)).max(Quantity::default());
            self.used.insert(key, used.stored());
        }
    }

    fn counted_together(&self, set: &[Demand]) -> ResourceList {
        let mut usage = ResourceList::new();
        for (key, amount) in set.iter().flat_map(|demand| self.counted(demand)) {
            usage
                .entry(key)
                .and_modify(|sum| *sum = *sum + amount)
                .or_insert(amount);
        }
        usage
    }

    pub(super) fn room(&self, set: &[Demand]) -> Option<u64> {
        let usage = self.counted_together(set);
        usage
            .iter()
            .filter_map(|(key, &amount)| (*self.hard.get(key)? - self.used_of(key)).holds(amount))
            .min()
    }

    /// A quota on CPU or memory makes every container state that value, unless the pod states its own.
    pub(super) fn unstated_refusal(&self, pod: &PodSpec) -> Option<Refusal> {
        let has_pod_level = pod
            .resources
            .iter()
            .flat_map(|own| own.names())
            .any(|n| names::is_for_pod_level(n));
        if has_pod_level || !self.in_scope(&Demand::of_pod(pod)) {
            return None;
        }
        let mut violation = Violation::new(String::new());
        let mut clauses = Vec::new();
        for key in self.hard.keys() {
            let mut silent = BTreeSet::new();
            for (place, container) in pod.all_containers() {
                let slot = counted_slot(place, key);
                if names::is_cpu_or_memory(&slot.resource) && pod.get(&slot).is_none() {
                    silent.insert(container.name.as_str());
                    violation = violation.remedy(&slot, Change::State);
                }
            }
            if !silent.is_empty() {
                clauses.push(format!("{key} for: {}", Vec::from_iter(silent).join(",")));
            }
        }
        violation.message = format!(
            "failed quota: {}: must specify {}",
            self.name,
            clauses.join("; ")
        );
        Refusal::of(Reason::Unstated(self.name.clone()), vec![violation])
            .filter(|_| !clauses.is_empty())
    }

    /// Set if `count` of these do not all fit. The message is what the first one too many is told.
    pub(super) fn exceeded_refusal(&self, demand: &Demand, count: u64) -> Option<Refusal> {
        let fit = self
            .room(std::slice::from_ref(demand))
            .filter(|&fit| fit < count)?;
        let mut full = self.clone();
        full.charge(demand, fit);
        let usage = self.counted(demand);
        let hard = |key: &str| self.hard.get(key).copied().unwrap_or_default();
        let over: Vec<&String> = usage
            .keys()
            .filter(|&key| full.used_of(key) + usage[key] > hard(key))
            .collect();
        let list = |amount: &dyn Fn(&str) -> Quantity| {
            over.iter()
                .map(|key| format!("{key}={}", amount(key)))
                .collect::<Vec<_>>()
                .join(",")
        };
        let mut violation = Violation::new(format!(
            "exceeded quota: {}, requested: {}, used: {}, limited: {}",
            self.name,
            list(&|key| usage[key]),
            list(&|key| full.used_of(key)),
            list(&|key| hard(key).stored()),
        ));
        let needed = self.needed(std::slice::from_ref(demand), count);
        for key in needed.keys() {
            let slot = counted_slot(Place::Total, key);
            let overhead = demand
                .overhead
                .get(&slot.resource)
                .copied()
                .unwrap_or_default();
            let share = (hard(key) - self.used_of(key)).as_f64() / count as f64 - overhead.as_f64();
            let share = repair::round_down(&slot.resource, share);
            if share.is_positive() && (names::is_size(&slot.resource) || slot.resource == "cpu") {
                violation = violation.remedy(&slot, Change::AtMost(share));
            }
        }
        Refusal::of(
            Reason::Exceeded {
                quota: self.name.clone(),
                needed,
            },
            vec![violation],
        )
    }
}
