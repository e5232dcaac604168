//! The result of a check. Field names are the JSON output's, which is a stable interface.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::details::Recipe;
use super::warning::Warning;
use crate::admission::Quota;
use crate::admission::manifest::{Location, Object, Problem};
use crate::admission::objects::ResourceList;
use crate::model::kubelet::QosClass;
use crate::model::quantity::Quantity;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// One for each workload, however many replicas it has, and one for each running pod.
    pub pods: Vec<PodReport>,
    pub claims: Vec<ClaimReport>,
    /// The LimitRanges and ResourceQuotas of the input, which the API server may refuse too.
    pub policies: Vec<Verdict>,
    /// The other objects that a quota counts.
    pub objects: Vec<Verdict>,
    pub quotas: Vec<QuotaUse>,
    /// Namespaces of the input that have no LimitRange and no quota, so admit anything valid.
    pub namespaces_without_policy: BTreeSet<String>,
    /// How many objects of each kind showed no sign of making pods.
    pub passed_over: BTreeMap<String, usize>,
    pub assumptions: Vec<String>,
    pub warnings: Vec<Warning>,
    pub errors: Vec<Problem>,
}

impl Report {
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        let pods = self.pods.iter().map(|pod| &pod.verdict);
        pods.chain(self.claims.iter().map(|claim| &claim.verdict))
            .chain(&self.policies)
            .chain(&self.objects)
    }

    pub fn has_checked_nothing(&self) -> bool {
        self.pods.is_empty() && self.claims.is_empty() && self.objects.is_empty()
    }
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// The value at fault if there is one, or else the start of the object.
    #[serde(flatten)]
    pub location: Location,
    pub admitted: bool,
    /// The API server's refusal.
    pub message: Option<String>,
    pub fix: Option<Fix>,
}

impl Verdict {
    pub fn new(object: &Object, message: Option<String>, fix: Option<Fix>) -> Self {
        let key = object.key.clone();
        let (location, admitted) = (object.location(), message.is_none());
        Self {
            kind: key.kind,
            namespace: key.namespace,
            name: key.name,
            location,
            admitted,
            message,
            fix,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Fix {
    pub text: String,
    /// Edits to the manifest; empty if only a change of policy helps.
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// `None` for a claim, or for the pod's own `resources`.
    pub container: Option<String>,
    pub field: String,
    pub from: Option<Quantity>,
    /// `None` removes the field.
    pub to: Option<Quantity>,
}

#[derive(Debug, Serialize)]
pub struct PodReport {
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The pod exists, and the verdict is on its replacement.
    pub running: bool,
    pub qos: QosClass,
    pub replicas: Replicas,
    pub surge: Option<Surge>,
    #[serde(flatten)]
    pub recipe: Recipe,
}

#[derive(Debug, Default, Serialize)]
pub struct Replicas {
    pub wanted: u64,
    pub fit: u64,
    /// The most that the quota would take; `None` if no quota limits them, or none can be made.
    pub room: Option<u64>,
    /// How far an autoscaler may raise them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub most: Option<u64>,
    /// Why none is wanted, whatever the manifest's count says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_because: Option<&'static str>,
}

/// The extra pods of a rolling update.
#[derive(Debug, Serialize)]
pub struct Surge {
    pub wanted: u64,
    pub fit: u64,
    /// None fits, and no old pod may stop first.
    pub stalls: bool,
}

#[derive(Debug, Serialize)]
pub struct ClaimReport {
    #[serde(flatten)]
    pub verdict: Verdict,
    pub storage: Option<Quantity>,
}

/// A quota once everything that fits has been created.
#[derive(Debug, Serialize)]
pub struct QuotaUse {
    pub namespace: String,
    pub name: String,
    pub hard: ResourceList,
    pub used: ResourceList,
    /// The hard limits that must rise for the whole input to fit, and to what.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub needed: ResourceList,
    #[serde(skip)]
    pub location: Option<Location>,
}

impl QuotaUse {
    pub fn new(namespace: &str, quota: &Quota) -> Self {
        Self {
            namespace: namespace.into(),
            name: quota.name.clone(),
            hard: quota.hard.clone(),
            used: quota
                .hard
                .keys()
                .map(|key| (key.clone(), quota.used_of(key)))
                .collect(),
            needed: ResourceList::new(),
            location: None,
        }
    }

    /// Each refusal's own fix counts only what came before it.
    pub fn total(&self) -> Option<String> {
        let totals = self
            .needed
            .iter()
            .map(|(key, total)| format!("{key}={total}"));
        let (namespace, name, totals) = (
            &self.namespace,
            &self.name,
            Vec::from_iter(totals).join(","),
        );
        (!totals.is_empty()).then(|| {
            format!(
                "For the whole input to fit, raise ResourceQuota {namespace}/{name} to {totals}."
            )
        })
    }
}
