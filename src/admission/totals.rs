//! A pod's totals. Validation, LimitRange and quota each count a little differently.

use std::collections::BTreeSet;
use std::ops::Add;

use super::names;
use super::objects::{PodSpec, Requirements, ResourceList, Side};
use crate::model::kubelet::{self, Amounts, QosClass};
use crate::model::quantity::Quantity;

impl PodSpec {
    /// What the containers hold at once, summing only the values that are set.
    pub fn container_totals(&self, side: Side) -> ResourceList {
        let names: BTreeSet<&String> = self
            .all_containers()
            .flat_map(|(_, container)| container.resources[side].keys())
            .collect();
        names
            .into_iter()
            .filter_map(|name| Some((name.clone(), self.container_total(side, name)?)))
            .collect()
    }

    pub(super) fn container_total(&self, side: Side, name: &str) -> Option<Quantity> {
        let amounts = self
            .all_containers()
            .map(|(at, c)| (self.kind(at), c.resources[side].get(name).copied()));
        kubelet::aggregate(amounts, Quantity::add)
    }

    /// The containers' totals, under those pod-level values that `counts` accepts.
    pub(super) fn totals_without_overhead(&self, counts: fn(&str) -> bool) -> Requirements {
        let mut totals = Requirements::default();
        for side in Side::BOTH {
            totals[side] = self.container_totals(side);
            let pod_level = self.resources.iter().flat_map(|resources| &resources[side]);
            totals[side].extend(
                pod_level
                    .filter(|(name, _)| counts(name))
                    .map(|(k, v)| (k.clone(), *v)),
            );
        }
        totals
    }

    /// What quota and the scheduler count. Overhead never turns "no limit" into a limit.
    pub fn totals(&self) -> Requirements {
        let mut totals = self.totals_without_overhead(names::is_for_pod_level);
        for (name, &overhead) in &self.overhead {
            let request = totals
                .requests
                .get(name)
                .map_or(overhead, |&request| request + overhead);
            totals.requests.insert(name.clone(), request);
            if let Some(limit) = totals.limits.get_mut(name).filter(|limit| !limit.is_zero()) {
                *limit = *limit + overhead;
            }
        }
        totals
    }

    pub fn qos_class(&self) -> QosClass {
        // The API server tells apart sizes that differ by less than a byte.
        let mut pod = self.in_plain_numbers(Quantity::milli_value);
        // Any `spec.resources` decides alone, even an empty one.
        if self.resources.is_some() {
            pod.containers.clear();
        }
        pod.qos_class()
    }

    /// The pod as the kubelet counts it, with containers in the order of [`Self::all_containers`].
    pub fn for_kubelet(&self) -> kubelet::Pod {
        self.in_plain_numbers(Quantity::value)
    }

    fn in_plain_numbers(&self, memory: fn(Quantity) -> i64) -> kubelet::Pod {
        let amounts = |list: &ResourceList| Amounts {
            cpu_milli: list
                .get("cpu")
                .map(|amount| amount.milli_value().max(0) as u64),
            memory_bytes: list
                .get("memory")
                .map(|&amount| memory(amount).max(0) as u64),
        };
        let resources = |block: &Requirements| kubelet::Resources {
            requests: amounts(&block.requests),
            limits: amounts(&block.limits),
        };
        let containers = self.all_containers().map(|(place, c)| kubelet::Container {
            kind: self.kind(place),
            resources: resources(&c.resources),
        });
        kubelet::Pod {
            containers: containers.collect(),
            pod_level: self.resources.as_ref().map(resources).unwrap_or_default(),
            overhead: amounts(&self.overhead),
        }
    }
}
