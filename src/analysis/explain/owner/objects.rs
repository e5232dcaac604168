//! What is kept of Deployments and their like, and of the objects around them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::super::evidence::{PodEvent, Workload, WorkloadKey};
use super::template::Template;
use crate::admission::manifest::{self, CLUSTER, Inventory};
use crate::analysis::advice::{Autoscaled, Resource};

#[derive(Default)]
pub struct Owners {
    all: BTreeMap<WorkloadKey, Owner>,
    /// The CronJob of each Job that has one.
    cron_jobs: BTreeMap<WorkloadKey, String>,
    /// The Deployment of each ReplicaSet, by an event or by the object.
    deployments: BTreeMap<WorkloadKey, String>,
    /// By the object that could not make a pod.
    refusals: BTreeMap<WorkloadKey, PodEvent>,
    /// If set, only these workloads are kept, and those that lack pods. A cluster has many.
    pub only: Option<BTreeSet<WorkloadKey>>,
}

#[derive(Default)]
pub struct Owner {
    pub controller: Option<Controller>,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    pub autoscaler: Option<Autoscaler>,
    /// What its latest scaling event asked for.
    pub scaled_to: Option<(Timestamp, u64)>,
}

pub struct Controller {
    pub created: Option<Timestamp>,
    pub wanted: u64,
    /// Its pods that exist and have not finished.
    pub present: u64,
    pub template: Template,
    /// As `check` reads it.
    pub manifest: Option<manifest::Workload>,
    /// It replaces a pod only once that is deleted.
    pub waits_for_deletion: bool,
    /// The message of its `ReplicaFailure` condition.
    pub failure: Option<String>,
}

pub struct Revision {
    pub number: u64,
    /// Its pods' labels have this, or for a StatefulSet end in it.
    pub hash: String,
    pub created: Option<Timestamp>,
    pub template: Template,
}

pub struct Autoscaler {
    pub name: String,
    pub most_replicas: u64,
    pub targets: Vec<Autoscaled>,
}

fn key(namespace: &str, kind: &str, name: &str) -> WorkloadKey {
    let workload = Workload {
        kind: kind.to_owned(),
        name: name.to_owned(),
    };
    (Some(namespace.into()), workload)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Owners {
    /// Objects of other kinds are passed over.
    pub fn add(&mut self, kind: &str, object: &Value) {
        let metadata = &object["metadata"];
        let namespace = metadata["namespace"].as_str().unwrap_or("default");
        let own = key(namespace, kind, text(&metadata["name"]));
        let parent = items(&metadata["ownerReferences"]).find(|it| it["controller"] == true);
        let parent = parent.map(|it| key(namespace, text(&it["kind"]), text(&it["name"])));
        match (kind, parent) {
            ("ReplicaSet" | "ControllerRevision", Some(parent)) => {
                if let Some(owner) = self.entry(&parent, false) {
                    owner.add_revision(object);
                    self.deployments.insert(own, parent.1.name);
                }
            }
            ("Job", Some(parent)) if parent.1.kind == "CronJob" => {
                self.cron_jobs.insert(own, parent.1.name);
            }
            ("Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "CronJob", _) => {
                let (wanted, present) = counts(kind, object);
                let is_short = present < wanted || failure(object).is_some();
                if let Some(owner) = self.entry(&own, is_short) {
                    owner.controller = Some(Controller::of(kind, object));
                }
            }
            ("HorizontalPodAutoscaler", _) => {
                let target = &object["spec"]["scaleTargetRef"];
                let target = key(namespace, text(&target["kind"]), text(&target["name"]));
                if let Some(owner) = self.entry(&target, false) {
                    owner.autoscaler = Some(Autoscaler::of(own.1.name, &object["spec"]));
                }
            }
            _ => {}
        }
    }

    /// An event about something other than a pod.
    pub fn add_event(&mut self, namespace: &str, kind: &str, name: &str, event: PodEvent) {
        let own = key(namespace, kind, name);
        match &*event.reason {
            "FailedCreate"
                if self
                    .refusals
                    .get(&own)
                    .is_none_or(|it| it.last < event.last) =>
            {
                self.refusals.insert(own, event);
            }
            // "Scaled up replica set web-7d9f8c6b5d from 2 to 6", and before 1.31 "… to 6 from 2".
            "ScalingReplicaSet" => {
                let words = Vec::from_iter(event.text().split(' '));
                let after = |word| Some(*words.get(words.iter().position(|it| *it == word)? + 1)?);
                let Some((set, count)) =
                    after("set").zip(after("to").and_then(|it| it.parse().ok()))
                else {
                    return;
                };
                self.deployments
                    .insert(key(namespace, "ReplicaSet", set), name.to_owned());
                let owner = self.all.entry(own).or_default();
                owner.scaled_to = owner
                    .scaled_to
                    .max(Some((event.last, count)).filter(|_| words.get(1) == Some(&"up")));
            }
            _ => {}
        }
    }

    fn entry(&mut self, key: &WorkloadKey, is_needed: bool) -> Option<&mut Owner> {
        let is_kept = is_needed || self.only.as_ref().is_none_or(|only| only.contains(key));
        is_kept.then(|| self.all.entry(key.clone()).or_default())
    }

    pub fn get(&self, key: &WorkloadKey) -> Option<&Owner> {
        self.all.get(key)
    }

    pub fn latest_time(&self) -> Option<Timestamp> {
        self.refusals.values().map(|event| event.last).max()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty() && self.refusals.is_empty()
    }

    /// `kubectl create job --from` gives a name that does not tell.
    pub fn cron_job_of(&self, job: &WorkloadKey) -> Option<&str> {
        self.cron_jobs.get(job).map(String::as_str)
    }

    /// Each workload that is known, with its latest failure to make a pod. `with_pods` have some.
    pub fn with_refusals(
        &self,
        with_pods: &BTreeSet<WorkloadKey>,
    ) -> BTreeMap<WorkloadKey, Option<&PodEvent>> {
        let mut all =
            BTreeMap::from_iter(self.all.keys().map(|key| (key.clone(), None::<&PodEvent>)));
        for (own, event) in &self.refusals {
            let above =
                |kind: &str, name: &str| key(own.0.as_deref().unwrap_or_default(), kind, name);
            let stem = own
                .1
                .name
                .rsplit_once('-')
                .map(|(stem, _)| above("Deployment", stem));
            let parent = match &*own.1.kind {
                "ReplicaSet" => (self
                    .deployments
                    .get(own)
                    .map(|name| above("Deployment", name)))
                .or(stem.filter(|it| with_pods.contains(it) || self.all.contains_key(it))),
                "Job" => (self
                    .cron_job_of(own)
                    .or(crate::model::cron_job_of(&own.1.name)))
                .map(|name| above("CronJob", name)),
                _ => None,
            };
            let latest = all
                .entry(parent.unwrap_or_else(|| own.clone()))
                .or_default();
            *latest = std::cmp::max_by_key(*latest, Some(event), |it| it.map(|it| it.last));
        }
        all
    }
}

/// The pods that it wants, and those that it has.
fn counts(kind: &str, object: &Value) -> (u64, u64) {
    let status = |field: &str| object["status"][field].as_u64().unwrap_or(0);
    match kind {
        "DaemonSet" => (
            status("desiredNumberScheduled"),
            status("currentNumberScheduled"),
        ),
        "CronJob" => (0, 0),
        _ => (
            object["spec"]["replicas"].as_u64().unwrap_or(1),
            status("replicas"),
        ),
    }
}

fn failure(object: &Value) -> Option<String> {
    let mut conditions = items(&object["status"]["conditions"]);
    let failed = conditions.find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True")?;
    Some(text(&failed["message"]).to_owned())
}

fn created(object: &Value) -> Option<Timestamp> {
    Timestamp::deserialize(&object["metadata"]["creationTimestamp"]).ok()
}

impl Controller {
    fn of(kind: &str, object: &Value) -> Self {
        let (wanted, present) = counts(kind, object);
        // The items of a list do not repeat their kind.
        let (mut named, mut manifest) = (object.clone(), Inventory::default());
        named["kind"] = kind.into();
        manifest.read_text(CLUSTER, &named.to_string());
        let spec = &object["spec"];
        let template = spec
            .pointer("/jobTemplate/spec/template")
            .unwrap_or(&spec["template"]);
        Self {
            created: created(object),
            wanted,
            present,
            template: Template::of(template),
            manifest: manifest.workloads.pop(),
            waits_for_deletion: spec["updateStrategy"]["type"] == "OnDelete",
            failure: failure(object),
        }
    }
}

impl Owner {
    /// From a ReplicaSet or a ControllerRevision.
    fn add_revision(&mut self, object: &Value) {
        let metadata = &object["metadata"];
        let annotated = text(&metadata["annotations"]["deployment.kubernetes.io/revision"])
            .parse()
            .ok();
        let Some(number) = annotated.or(object["revision"].as_u64()) else {
            return;
        };
        self.revisions.retain(|it| it.number != number);
        self.revisions.push(Revision {
            number,
            hash: text(&metadata["name"])
                .rsplit('-')
                .next()
                .unwrap_or_default()
                .to_owned(),
            created: created(object),
            template: Template::of(
                object
                    .pointer("/data/spec/template")
                    .unwrap_or(&object["spec"]["template"]),
            ),
        });
        self.revisions.sort_by_key(|it| it.number);
    }

    /// The one that a pod with this label is of.
    pub fn revision(&self, label: &str) -> Option<&Revision> {
        self.revisions
            .iter()
            .find(|it| label.rsplit('-').next() == Some(&it.hash))
    }
}

impl Autoscaler {
    fn of(name: String, spec: &Value) -> Self {
        let scaled = |resource: &Value, container: &Value, percent: &Value| {
            Some(Autoscaled {
                autoscaler: name.clone(),
                resource: Resource::BOTH
                    .into_iter()
                    .find(|it| *resource == it.key())?,
                container: container.as_str().map(String::from),
                percent: percent.as_f64()?,
            })
        };
        let metrics =
            items(&spec["metrics"]).flat_map(|it| [&it["resource"], &it["containerResource"]]);
        let targets = metrics.filter_map(|it| {
            scaled(
                &it["name"],
                &it["container"],
                &it["target"]["averageUtilization"],
            )
        });
        let of_v1 = scaled(
            &"cpu".into(),
            &Value::Null,
            &spec["targetCPUUtilizationPercentage"],
        );
        Self {
            targets: targets.chain(of_v1).collect(),
            most_replicas: spec["maxReplicas"].as_u64().unwrap_or(0),
            name,
        }
    }
}
