//! What surrounds the workloads: their namespaces' policies, their autoscalers, and the nodes.

mod admission;
pub mod allocation;
pub mod exclusion;
mod fit;
pub mod from_api;
pub mod from_metrics;
pub mod labels;

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value;

use super::workload::Workload;
use crate::admission::objects::{Container, PodSpec, Requirements};
use crate::admission::{Policy, Reason};
use crate::analysis::advice::{Autoscaled, Resource};
use crate::model::Amounts;
use crate::model::quantity::Quantity;
use crate::model::runtime::Declaration;

/// One utilisation target of a HorizontalPodAutoscaler.
pub struct Autoscaler {
    pub target: Workload,
    pub scaled: Autoscaled,
}

#[derive(Default)]
pub struct Context {
    pub policies: HashMap<String, Policy>,
    pub autoscalers: Vec<Autoscaler>,
    /// Pod templates. Only the API server has them.
    pub templates: Option<BTreeMap<Workload, PodSpec>>,
    /// The programs in those templates.
    pub declarations: HashMap<Workload, Vec<Declaration>>,
    /// The most that any node has for pods.
    pub largest_node: Amounts,
    /// What owns a workload, as `Prometheus k8s`.
    pub owners: HashMap<Workload, String>,
    pub labels: labels::Labels,
}

impl Context {
    /// `range` is as the API has it.
    pub fn add_limit_range(&mut self, namespace: &str, range: &Value) -> serde_json::Result<()> {
        let policy = self.policies.entry(namespace.into()).or_default();
        policy.limit_ranges.push(Deserialize::deserialize(range)?);
        Ok(())
    }

    /// Whether a container in `namespace` would be refused without a CPU limit, or be given one.
    pub fn forces_cpu_limit(&self, namespace: &str) -> bool {
        let Some(policy) = self.policies.get(namespace) else {
            return false;
        };
        let requests = [("cpu".to_owned(), Quantity::from_milli(1))].into();
        let resources = Requirements {
            requests,
            ..Requirements::default()
        };
        let containers = vec![Container {
            name: "probe".into(),
            resources,
            restart_policy: None,
        }];
        let probe = PodSpec {
            containers,
            ..PodSpec::default()
        };
        let is_injected = policy
            .admit(&probe)
            .pod
            .containers
            .iter()
            .any(|c| c.resources.limits.contains_key("cpu"));
        // Each is asked alone, as the API server reports only the first objection.
        let is_demanded = |range: &crate::admission::LimitRange| {
            let alone = Policy {
                limit_ranges: vec![range.clone()],
                ..Policy::default()
            };
            let refusal = alone
                .admit(&probe)
                .refusal
                .filter(|refusal| matches!(refusal.reason, Reason::LimitRange(_)));
            refusal.is_some_and(|refusal| {
                let causes = refusal.causes();
                causes.contains("maximum cpu usage")
                    || causes.contains("cpu max limit to request ratio")
            })
        };
        is_injected
            || policy.limit_ranges.iter().any(is_demanded)
            || policy
                .quotas
                .iter()
                .any(|quota| quota.hard.contains_key("limits.cpu"))
    }

    pub fn template(&self, workload: &Workload) -> Option<&PodSpec> {
        self.templates.as_ref()?.get(workload)
    }

    pub fn declaration(&self, workload: &Workload, container: &str) -> Option<&Declaration> {
        let mut all = self.declarations.get(workload)?.iter();
        all.find(|declaration| declaration.name == container)
    }

    /// Corrects the kind of a workload that was guessed from its pods' names.
    pub fn identify(&self, guess: &Workload) -> Option<&Workload> {
        let templates = self
            .templates
            .as_ref()
            .filter(|templates| !templates.contains_key(guess))?;
        let from = Workload {
            kind: String::new(),
            ..guess.clone()
        };
        let (next, _) = templates.range(from..).next()?;
        (next.namespace == guess.namespace && next.name == guess.name).then_some(next)
    }
}

fn resource_named(key: &str) -> Option<Resource> {
    Resource::BOTH.into_iter().find(|it| it.key() == key)
}
