//! Objects that decide how many pods another object has.

use super::node::Error;
use super::workload::count;
use super::{Key, Object};

#[derive(Debug)]
pub struct Scaler {
    pub object: Object,
    pub target: Key,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    /// An autoscaler keeps the count within bounds.
    Between { least: u64, most: u64 },
    /// A Rollout makes pods from a Deployment's template, beside the Deployment's own or in their place.
    Borrows { replicas: u64, is_in_place: bool },
}

const KEDA_DEFAULT_MOST: u64 = 100;

impl Scaler {
    pub(super) fn read(object: &Object) -> Result<Option<Self>, Error> {
        let node = &object.node;
        let between = |least: Option<u64>, most: Option<u64>| {
            let least = least.unwrap_or(1);
            let most = most.unwrap_or(least).max(least);
            ("spec.scaleTargetRef", Effect::Between { least, most })
        };
        let (reference, effect) = match (object.group(), &*object.key.kind) {
            ("autoscaling" | "", "HorizontalPodAutoscaler") => between(
                count(node, "spec.minReplicas")?,
                count(node, "spec.maxReplicas")?,
            ),
            ("keda.sh", "ScaledObject") => between(
                count(node, "spec.minReplicaCount")?.or(Some(0)),
                count(node, "spec.maxReplicaCount")?.or(Some(KEDA_DEFAULT_MOST)),
            ),
            ("argoproj.io", "Rollout") if node.at("spec.workloadRef").is_some() => {
                let scale_down = node.text_at("spec.workloadRef.scaleDown");
                let effect = Effect::Borrows {
                    replicas: count(node, "spec.replicas")?.unwrap_or(1),
                    is_in_place: scale_down.is_some_and(|when| when != "never"),
                };
                ("spec.workloadRef", effect)
            }
            _ => return Ok(None),
        };
        let field = |key| node.at(reference)?.text_at(key);
        let kind = field("kind").unwrap_or("Deployment");
        Ok(Some(Self {
            target: object.key.sibling(kind, field("name").unwrap_or_default()),
            object: object.clone(),
            effect,
        }))
    }
}
