//! Which workload a pod belongs to: by its owners where they are known, else by its name.

use std::collections::HashMap;

use crate::analysis::advice::patch::controller;
use crate::model::cron_job_of;

/// Kubernetes draws generated suffixes from these, so that they spell no words.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";
/// A DaemonSet's pods and a Job's are named alike.
pub const UNKNOWN_KIND: &str = "Unknown";

/// The series of a runtime never come from these, though Istio's serves the program's as its own.
pub const MESH_PROXIES: [&str; 2] = ["istio-proxy", "linkerd-proxy"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub kind: String,
}

impl Workload {
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            kind: kind.into(),
        }
    }

    /// Whether this guess from a pod's name fits `known`, which has the same name.
    pub fn may_be(&self, known: &Self) -> bool {
        // Kinds that the project does not know may name their pods in any way.
        self.kind == known.kind || self.kind == UNKNOWN_KIND || controller(&known.kind).is_none()
    }

    /// Its pods come and go, so that starting is their ordinary work.
    pub fn is_batch(&self) -> bool {
        matches!(self.kind.as_str(), "Job" | "CronJob")
    }
}

/// What the series say about ownership. Each map leads from an object to its controller.
#[derive(Default)]
pub struct Owners {
    pub by_agent: HashMap<Workload, Workload>,
    pub by_state_metrics: HashMap<Workload, Workload>,
}

impl Owners {
    /// The workload, if some series names it.
    pub fn known(&self, namespace: &str, pod: &str) -> Option<Workload> {
        let pod = Workload::new(namespace, "Pod", pod);
        let owner = self.by_state_metrics.get(&pod);
        // The agent sees only the pod, and takes every ReplicaSet for a Deployment's.
        let is_followed = owner.is_some_and(|owner| {
            matches!(&owner.kind[..], "ReplicaSet" | "Job")
                && self.by_state_metrics.contains_key(owner)
        });
        if let Some(workload) = self.by_agent.get(&pod).filter(|_| !is_followed) {
            return Some(workload.clone());
        }
        let owner = owner?;
        match (owner.kind.as_str(), self.by_state_metrics.get(owner)) {
            ("Node", _) => Some(Workload {
                kind: "StaticPod".into(),
                ..pod
            }),
            ("ReplicaSet" | "Job", Some(above)) => Some(above.clone()),
            ("ReplicaSet" | "Job", None) => {
                let (kind, name) = maker_of(&owner.name).unwrap_or((&owner.kind, &owner.name));
                Some(Workload::new(namespace, kind, name))
            }
            _ => Some(owner.clone()),
        }
    }
}

/// What the pods of one ReplicaSet have in common: all of the name but its last five characters.
pub fn replica_set_of(pod: &str) -> &str {
    let has_hash = from_pod_name(pod).is_some_and(|(kind, _)| kind == "Deployment");
    let stem = pod.get(..pod.len().saturating_sub(5));
    stem.filter(|_| has_hash).unwrap_or_default()
}

pub fn guess(namespace: &str, pod: &str) -> Workload {
    let (kind, name) = from_pod_name(pod).unwrap_or(("Pod", pod));
    Workload::new(namespace, kind, name)
}

fn from_pod_name(pod: &str) -> Option<(&str, &str)> {
    let (stem, suffix) = pod.rsplit_once('-')?;
    let is_suffix = suffix.len() == 5 && is_alphanumeric(suffix);
    if let Some(maker) = maker_of(stem).filter(|_| is_suffix) {
        Some(maker)
    } else if is_suffix && is_generated(suffix) {
        Some((UNKNOWN_KIND, stem))
    } else if (1..5).contains(&suffix.len()) && is_number(suffix) {
        Some(("StatefulSet", stem))
    } else if pod.len() == 63 && suffix.len() > 5 && is_generated(suffix) {
        // A long name is cut inside the ReplicaSet's hash to make room for the suffix.
        Some(("Deployment", stem))
    } else {
        None
    }
}

/// The CronJob or Deployment behind a Job's or ReplicaSet's name.
fn maker_of(name: &str) -> Option<(&str, &str)> {
    let (stem, suffix) = name.rsplit_once('-')?;
    let is_hexadecimal = suffix.chars().all(|c| c.is_ascii_hexdigit());
    if let Some(cron_job) = cron_job_of(name) {
        Some(("CronJob", cron_job))
    } else if suffix.len() == 8 && suffix.starts_with("20") && is_number(suffix) {
        // A date. Generated suffixes have no 0.
        None
    } else if (6..=10).contains(&suffix.len()) && (is_generated(suffix) || is_hexadecimal) {
        Some(("Deployment", stem))
    } else {
        None
    }
}

fn is_generated(text: &str) -> bool {
    text.chars().all(|c| GENERATED.contains(c))
}

fn is_number(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit())
}

fn is_alphanumeric(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_away_its_controller() {
        let long = "a".repeat(52);
        for (pod, kind, name) in [
            ("web-api-7d9f8c6b5d-x2k4q", "Deployment", "web-api"),
            ("backup-29969760-zt8wn", "CronJob", "backup"),
            ("node-exporter-zt8wn", UNKNOWN_KIND, "node-exporter"),
            ("migrate-20261225-zt8wn", UNKNOWN_KIND, "migrate-20261225"),
            ("kafka-12", "StatefulSet", "kafka"),
            ("page-cache", "Pod", "page-cache"),
            ("redis-primary-cache", "Pod", "redis-primary-cache"),
            ("spiky", "Pod", "spiky"),
            (&format!("{long}-7d9f8x2k4q"), "Deployment", &long),
        ] {
            assert_eq!(guess("ns", pod), Workload::new("ns", kind, name));
        }
    }

    #[test]
    fn owners_are_followed_to_the_top() {
        let object = |kind, name| Workload::new("ns", kind, name);
        let by_state_metrics = HashMap::from([
            (object("Pod", "a"), object("ReplicaSet", "x")),
            (object("ReplicaSet", "x"), object("Rollout", "shop")),
            (object("Pod", "b"), object("ReplicaSet", "web-7d9f8c6b5d")),
            (object("Pod", "etcd-n1"), object("Node", "n1")),
        ]);
        let owners = Owners {
            by_state_metrics,
            ..Owners::default()
        };
        assert_eq!(owners.known("ns", "a"), Some(object("Rollout", "shop")));
        assert_eq!(owners.known("ns", "b"), Some(object("Deployment", "web")));
        assert_eq!(
            owners.known("ns", "etcd-n1"),
            Some(object("StaticPod", "etcd-n1"))
        );
        assert_eq!(owners.known("other", "a"), None);
    }
}
