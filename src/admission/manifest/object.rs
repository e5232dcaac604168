//! One Kubernetes object, and where it was written.

use std::fmt;
use std::rc::Rc;

use super::node::Node;
use super::{CLUSTER, Location};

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
    pub file: Rc<str>,
    pub node: Node,
}

impl Object {
    pub fn line(&self, line: usize) -> Location {
        Location {
            file: Rc::clone(&self.file),
            line: Some(line).filter(|_| &*self.file != CLUSTER),
        }
    }

    pub fn location(&self) -> Location {
        self.line(self.node.line)
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        let version = self.node.text_at("apiVersion").unwrap_or_default();
        version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Every use of `generateName` makes another object.
    pub fn has_fixed_name(&self) -> bool {
        self.node.at("metadata.name").is_some()
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.node.at("metadata.annotations")?.get(name)?.text()
    }

    /// Its controller, and for a ReplicaSet's pod also the Deployment or Rollout that the names point to.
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
        let above = |set: &Key, (label, kind)| {
            let hash = self.node.at("metadata.labels")?.text_at(label)?;
            Some(set.sibling(kind, set.name.strip_suffix(hash)?.strip_suffix('-')?))
        };
        if let Some(set) = owners.iter().find(|it| it.kind == "ReplicaSet").cloned() {
            let makers = [
                ("pod-template-hash", "Deployment"),
                ("rollouts-pod-template-hash", "Rollout"),
            ];
            owners.extend(makers.into_iter().filter_map(|maker| above(&set, maker)));
        }
        owners
    }

    /// `status.phase`, which only an object exported from a cluster has.
    pub fn phase(&self) -> Option<&str> {
        self.node
            .text_at("status.phase")
            .filter(|phase| !phase.is_empty())
    }
}
