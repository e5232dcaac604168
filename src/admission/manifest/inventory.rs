//! Sorting documents into workloads, policy, and kinds that do not bear on resources.

use std::rc::Rc;

use serde::de::IgnoredAny;

use super::node::{Error, Node, Value};
use super::scaler::Scaler;
use super::workload::{self, Claim, Workload};
use super::{Key, Location, Object, Problem, yaml};
use crate::admission::{Classes, LimitRange, Quota};
use crate::model::text::nearest;

/// Everything read so far. Workloads and claims keep their order.
#[derive(Debug, Default)]
pub struct Inventory {
    default_namespace: String,
    pub workloads: Vec<Workload>,
    pub claims: Vec<(Object, Claim)>,
    pub limit_ranges: Vec<(Object, LimitRange)>,
    pub quotas: Vec<(Object, Quota)>,
    pub classes: Classes,
    pub scalers: Vec<Scaler>,
    /// Objects of every other kind.
    pub others: Vec<Object>,
    /// Files in a directory that become manifests only through some other program.
    pub unread_templates: Vec<String>,
    /// Whether there was any object, even of a kind that is passed over.
    pub has_seen_objects: bool,
    pub problems: Vec<Problem>,
}

impl Inventory {
    pub fn new(default_namespace: &str) -> Self {
        Self {
            default_namespace: default_namespace.into(),
            ..Self::default()
        }
    }

    /// The objects that live in a namespace.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        (self.workloads.iter().map(|workload| &workload.object))
            .chain(self.claims.iter().map(|(object, _)| object))
            .chain(self.policies())
    }

    pub fn policies(&self) -> impl Iterator<Item = &Object> {
        (self.limit_ranges.iter().map(|(object, _)| object))
            .chain(self.quotas.iter().map(|(object, _)| object))
    }

    pub fn read_text(&mut self, file: &str, text: &str) {
        let file = &file.into();
        for document in yaml::documents(text) {
            match document {
                Ok(node) => self.read_node(file, &node, None),
                Err(error) => self.note(file, error),
            }
        }
    }

    fn note(&mut self, file: &Rc<str>, Error { line, message }: Error) {
        self.problems.push(Problem {
            location: Location {
                file: Rc::clone(file),
                line,
            },
            message,
        });
    }

    /// The items of a `PodList` or the like do not repeat their kind, so it is `implied`.
    fn read_node(&mut self, file: &Rc<str>, node: &Node, implied: Option<&str>) {
        let kind = node
            .text_at("kind")
            .or(implied)
            .filter(|kind| !kind.is_empty());
        let outcome = match (&*node.value, kind) {
            (Value::Null, _) => Ok(()),
            (Value::List(items), _) => {
                let objects = items.iter().filter(|item| item.get("kind").is_some());
                return objects.for_each(|item| self.read_node(file, item, None));
            }
            (Value::Map(_), Some(kind)) => match kind.strip_suffix("List").zip(node.get("items")) {
                Some((kind, list)) => {
                    self.has_seen_objects = true;
                    if let Err(error) = node.decode_at::<Vec<IgnoredAny>>("items") {
                        self.note(file, error);
                    }
                    return list
                        .items()
                        .iter()
                        .for_each(|item| self.read_node(file, item, Some(kind)));
                }
                None => self.read_object(file, node, kind),
            },
            (Value::Map(_), None) if node.get("metadata").and(node.get("spec")).is_some() => {
                Err(Error::at(node.line, "this object has no kind"))
            }
            // Other settings, such as a chart's values, often lie beside manifests.
            (Value::Map(_), None) => Ok(()),
            _ => Err(Error::at(
                node.line,
                "expected a Kubernetes object, but found plain text",
            )),
        };
        outcome.unwrap_or_else(|error| self.note(file, error));
    }

    fn read_object(&mut self, file: &Rc<str>, node: &Node, kind: &str) -> Result<(), Error> {
        self.has_seen_objects = true;
        let text = |path| node.text_at(path).filter(|text| !text.is_empty());
        let key = Key {
            namespace: text("metadata.namespace")
                .unwrap_or(&self.default_namespace)
                .into(),
            kind: kind.into(),
            name: text("metadata.name")
                .or(text("metadata.generateName"))
                .unwrap_or_default()
                .into(),
        };
        let object = Object {
            key,
            file: Rc::clone(file),
            node: node.clone(),
        };
        if kind == "Kustomization" && matches!(object.group(), "" | "kustomize.config.k8s.io") {
            let advice = "check the output of `kubectl kustomize` on its directory";
            return Err(Error::at(
                node.line,
                format!("this is a kustomization; {advice}"),
            ));
        }
        if !is_built_in(object.group()) {
            return self.read_other(object);
        }
        if let Some(advice) = misspelling(kind) {
            return Err(Error::at(
                node.nearest_line("kind", &[]),
                format!("{kind:?} is not a kind; {advice}"),
            ));
        }
        match kind {
            "LimitRange" => self.limit_ranges.push((object, node.decode()?)),
            "ResourceQuota" => self.quotas.push((object, node.decode()?)),
            "PersistentVolumeClaim" => {
                let claim = Claim::read(&object.key.name, node)?;
                self.claims.push((object, claim));
            }
            "RuntimeClass" => {
                let overhead = node.decode_at("overhead.podFixed")?.unwrap_or_default();
                self.classes
                    .runtime_overheads
                    .insert(object.key.name, overhead);
            }
            "PriorityClass" if node.text_at("globalDefault") == Some("true") => {
                self.classes.default_priority_class = Some(object.key.name);
            }
            "StorageClass" if object.annotation(DEFAULT_STORAGE_CLASS) == Some("true") => {
                self.classes.default_storage_class = Some(object.key.name);
            }
            _ => self.read_other(object)?,
        }
        Ok(())
    }

    fn read_other(&mut self, object: Object) -> Result<(), Error> {
        if let Some(scaler) = Scaler::read(&object)? {
            self.scalers.push(scaler);
        } else if let Some(workload) = workload::read(&object)? {
            self.workloads.push(workload);
        } else {
            self.others.push(object);
        }
        Ok(())
    }
}

const DEFAULT_STORAGE_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

/// Passing over `kind: limitrange` as some other kind would let everything through.
fn misspelling(kind: &str) -> Option<String> {
    let workloads = [
        "Pod",
        "Deployment",
        "StatefulSet",
        "DaemonSet",
        "ReplicaSet",
        "ReplicationController",
        "HorizontalPodAutoscaler",
        "Job",
        "CronJob",
    ];
    let others = [
        "LimitRange",
        "ResourceQuota",
        "PersistentVolumeClaim",
        "List",
    ];
    match nearest(kind.trim(), &[&workloads[..], &others].concat()) {
        Some(near) => (near != kind).then(|| format!("did you mean {near}?")),
        None if kind.bytes().all(|byte| byte.is_ascii_alphanumeric()) => None,
        None => Some("a kind has only ASCII letters and digits".into()),
    }
}

/// Custom resources reuse kinds such as `Job` and `StatefulSet`, in groups of their own.
fn is_built_in(group: &str) -> bool {
    let groups = [
        "",
        "autoscaling",
        "apps",
        "batch",
        "extensions",
        "node.k8s.io",
        "scheduling.k8s.io",
        "storage.k8s.io",
    ];
    groups.contains(&group)
}
