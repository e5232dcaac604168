//! The result of a check. Field names are the JSON output's, which is a stable interface.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Settings;
use super::cgroups::{self, Cgroups};
use super::surge::Surge;
use super::warnings::Warning;
use crate::admission::manifest::{Location, Object, Problem};
use crate::admission::objects::{Requirements, ResourceList, Slot};
use crate::admission::{Admission, Origin, Quota};
use crate::model::kubelet::{ContainerKind, QosClass};
use crate::model::quantity::Quantity;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// One for each workload, however many replicas it has, and one for each running pod.
    pub pods: Vec<PodReport>,
    pub claims: Vec<ClaimReport>,
    /// The LimitRanges and ResourceQuotas of the input, which the API server may refuse too.
    pub policies: Vec<Verdict>,
    pub quotas: Vec<QuotaUse>,
    /// Namespaces of the input that have no LimitRange and no quota, so admit anything valid.
    pub namespaces_without_policy: BTreeSet<String>,
    pub warnings: Vec<Warning>,
    pub errors: Vec<Problem>,
}

impl Report {
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        let pods = self.pods.iter().map(|pod| &pod.verdict);
        pods.chain(self.claims.iter().map(|claim| &claim.verdict))
            .chain(&self.policies)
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

#[derive(Debug, Serialize)]
pub struct Fix {
    pub text: String,
    /// Edits to the manifest; empty if only a change of policy helps.
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize)]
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
    /// By container, after defaulting.
    pub resources: BTreeMap<String, Requirements>,
    /// Init containers and sidecars in their order, then app containers.
    pub containers: Vec<ContainerName>,
    pub pod_resources: Option<Requirements>,
    pub overhead: ResourceList,
    /// What quota and the scheduler count.
    pub totals: Requirements,
    /// The values that the manifest does not give.
    pub defaults: Vec<Defaulted>,
    pub replicas: Replicas,
    pub surge: Option<Surge>,
    pub cgroups: Cgroups,
}

#[derive(Debug, Serialize)]
pub struct ContainerName {
    pub name: String,
    pub kind: ContainerKind,
}

#[derive(Debug, Serialize)]
pub struct Defaulted {
    /// `None` for the pod's own `resources`.
    pub container: Option<String>,
    pub field: String,
    /// `limit`, `containers`, or `LimitRange NAME`.
    pub from: String,
}

#[derive(Debug, Serialize)]
pub struct Replicas {
    pub wanted: u64,
    pub fit: u64,
    /// The most that the quota would take; `None` if no quota limits them, or none can be made.
    pub room: Option<u64>,
}

impl PodReport {
    /// The report on a single pod.
    pub(super) fn new(verdict: Verdict, admission: &Admission, settings: &Settings) -> Self {
        let (pod, origins) = admission.stored();
        let mut containers: Vec<_> = pod
            .all_containers()
            .map(|(at, c)| ContainerName {
                name: c.name.clone(),
                kind: pod.kind(at),
            })
            .collect();
        containers.sort_by_key(|container| container.kind == ContainerKind::App);
        let defaulted = |(slot, origin): (&Slot, &Origin)| Defaulted {
            container: pod
                .container(slot.place)
                .map(|container| container.name.clone()),
            field: format!("{}.{}", slot.side.key(), slot.resource),
            from: match origin {
                Origin::Limit => "limit".into(),
                Origin::Containers => "containers".into(),
                Origin::LimitRange(name) => format!("LimitRange {name}"),
            },
        };
        Self {
            replicas: Replicas {
                wanted: 1,
                fit: verdict.admitted.into(),
                room: None,
            },
            verdict,
            running: false,
            qos: admission.pod.qos_class(),
            resources: pod
                .all_containers()
                .map(|(_, c)| (c.name.clone(), c.resources.clone()))
                .collect(),
            containers,
            pod_resources: pod.resources.clone(),
            overhead: pod.overhead.clone(),
            totals: pod.totals(),
            defaults: origins.iter().map(defaulted).collect(),
            surge: None,
            cgroups: cgroups::predict(&admission.pod, &settings.memory_qos),
        }
    }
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
        }
    }
}
