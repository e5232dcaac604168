//! Sorting documents into workloads, policy, and kinds that do not bear on resources.

use std::fmt;

use serde::de::IgnoredAny;

use super::node::{Error, Node, Value};
use super::workload::{self, Claim, Workload};
use super::{CLUSTER, Location, Problem, yaml};
use crate::admission::{Classes, LimitRange, Quota, nearest};

/// What identifies an object in a cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

impl Key {
    /// Another object in the same namespace.
    pub fn sibling(&self, kind: &str, name: &str) -> Self {
        Self {
            namespace: self.namespace.clone(),
            kind: kind.into(),
            name: name.into(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub key: Key,
    pub file: String,
    pub node: Node,
}

impl Object {
    pub fn line(&self, line: usize) -> Location {
        Location {
            file: self.file.clone(),
            line: Some(line).filter(|_| self.file != CLUSTER),
        }
    }

    pub fn location(&self) -> Location {
        self.line(self.node.line)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.node.at("metadata.annotations")?.get(name)?.text()
    }

    /// Its controller, and for a ReplicaSet's pod also the Deployment that the names point to.
    pub fn owners(&self) -> Vec<Key> {
        let references = self.node.items_at("metadata.ownerReferences").iter();
        let mut owners: Vec<Key> = references
            .filter(|owner| owner.text_at("controller") == Some("true"))
            .filter_map(|owner| {
                Some(
                    self.key
                        .sibling(owner.text_at("kind")?, owner.text_at("name")?),
                )
            })
            .collect();
        let deployment = owners
            .iter()
            .find(|owner| owner.kind == "ReplicaSet")
            .and_then(|set| {
                let hash = self.node.text_at("metadata.labels.pod-template-hash")?;
                Some(set.sibling(
                    "Deployment",
                    set.name.strip_suffix(hash)?.strip_suffix('-')?,
                ))
            });
        owners.extend(deployment);
        owners
    }

    /// `status.phase`, which only an object exported from a cluster has.
    pub fn phase(&self) -> Option<&str> {
        self.node
            .text_at("status.phase")
            .filter(|phase| !phase.is_empty())
    }
}

/// Everything read so far. Workloads and claims keep their order.
#[derive(Debug, Default)]
pub struct Inventory {
    default_namespace: String,
    pub workloads: Vec<Workload>,
    pub claims: Vec<(Object, Claim)>,
    pub limit_ranges: Vec<(Object, LimitRange)>,
    pub quotas: Vec<(Object, Quota)>,
    pub classes: Classes,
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
            .chain(self.limit_ranges.iter().map(|(object, _)| object))
            .chain(self.quotas.iter().map(|(object, _)| object))
    }

    pub fn read_text(&mut self, file: &str, text: &str) {
        for document in yaml::documents(text) {
            match document {
                Ok(node) => self.read_node(file, &node, None),
                Err(error) => self.note(file, error),
            }
        }
    }

    fn note(&mut self, file: &str, Error { line, message }: Error) {
        self.problems.push(Problem {
            location: Location {
                file: file.into(),
                line,
            },
            message,
        });
    }

    /// The items of a `PodList` or the like do not repeat their kind, so it is `implied`.
    fn read_node(&mut self, file: &str, node: &Node, implied: Option<&str>) {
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
            (Value::Map(map), None) if map.contains_key("metadata") && map.contains_key("spec") => {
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

    fn read_object(&mut self, file: &str, node: &Node, kind: &str) -> Result<(), Error> {
        self.has_seen_objects = true;
        if !is_built_in(node.text_at("apiVersion").unwrap_or_default()) {
            return Ok(());
        }
        if let Some(advice) = misspelling(kind) {
            return Err(Error::at(
                node.nearest_line("kind", &[]),
                format!("{kind:?} is not a kind; {advice}"),
            ));
        }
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
            file: file.into(),
            node: node.clone(),
        };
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
            _ => self.workloads.extend(workload::read(object)?),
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
fn is_built_in(api_version: &str) -> bool {
    let groups = [
        "apps",
        "batch",
        "extensions",
        "node.k8s.io",
        "scheduling.k8s.io",
        "storage.k8s.io",
    ];
    api_version
        .split_once('/')
        .is_none_or(|(group, _)| groups.contains(&group))
}
