//! Filling in the requests and limits that a pod leaves out.

use std::collections::BTreeMap;

use super::objects::{Place, PodSpec, ResourceList, Side, Slot, round};
use super::{LimitRange, names};

/// Where a value that the manifest does not give came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A missing request is copied from its limit, before any LimitRange is asked.
    Limit,
    /// A pod-level value, from the containers' total.
    Containers,
    LimitRange(String),
}

pub type Origins = BTreeMap<Slot, Origin>;

struct Defaulting {
    pod: PodSpec,
    origins: Origins,
}

impl Defaulting {
    fn fill(&mut self, place: Place, side: Side, values: ResourceList, origin: &Origin) {
        for (resource, value) in values {
            let slot = Slot {
                place,
                side,
                resource,
            };
            if self.pod.get(&slot).is_none() {
                self.pod.set(&slot, Some(value));
                self.origins.insert(slot, origin.clone());
            }
        }
    }

    fn fill_pod_level(&mut self) {
        let Some(written) = self
            .pod
            .resources
            .clone()
            .filter(|block| block.names().next().is_some())
        else {
            return;
        };
        let mut huge_pages = self.pod.container_totals(Side::Limits);
        huge_pages
            .retain(|name, _| names::is_huge_pages(name) && !written.requests.contains_key(name));
        self.fill(
            Place::PodLevel,
            Side::Limits,
            huge_pages,
            &Origin::Containers,
        );

        let mut limits = self
            .pod
            .resources
            .as_ref()
            .map(|block| block.limits.clone())
            .unwrap_or_default();
        if limits.is_empty() {
            return;
        }
        let mut requests = self.pod.container_totals(Side::Requests);
        requests.retain(|name, _| names::is_cpu_or_memory(name));
        self.fill(
            Place::PodLevel,
            Side::Requests,
            requests,
            &Origin::Containers,
        );
        limits.retain(|name, _| names::is_for_pod_level(name));
        self.fill(Place::PodLevel, Side::Requests, limits, &Origin::Limit);
    }
}

/// The API's own defaults, then those of each LimitRange.
pub(super) fn apply(written: &PodSpec, limit_ranges: &[LimitRange]) -> (PodSpec, Origins) {
    let mut defaulting = Defaulting {
        pod: written.clone(),
        origins: Origins::new(),
    };
    for (place, container) in written.all_containers() {
        defaulting.fill(
            place,
            Side::Requests,
            container.resources.limits.clone(),
            &Origin::Limit,
        );
    }
    defaulting.fill_pod_level();
    defaulting.pod = rounded(defaulting.pod);
    for range in limit_ranges {
        let (defaults, origin) = (
            range.container_defaults(),
            Origin::LimitRange(range.name.clone()),
        );
        for (place, _) in written.all_containers() {
            for side in Side::BOTH {
                defaulting.fill(place, side, defaults[side].clone(), &origin);
            }
        }
    }
    (defaulting.pod, defaulting.origins)
}

/// Reading a pod back from storage defaults it again, now with what a LimitRange gave its containers.
pub(super) fn read_back(pod: PodSpec, origins: Origins) -> (PodSpec, Origins) {
    let mut defaulting = Defaulting { pod, origins };
    defaulting.fill_pod_level();
    (defaulting.pod, defaulting.origins)
}

pub(super) fn rounded(mut pod: PodSpec) -> PodSpec {
    let containers = pod.containers.iter_mut().chain(&mut pod.init_containers);
    for block in containers
        .map(|container| &mut container.resources)
        .chain(&mut pod.resources)
    {
        round(&mut block.requests);
        round(&mut block.limits);
    }
    round(&mut pod.overhead);
    pod
}

/// A stored pod as its controller would submit it again, given its `kubernetes.io/limit-ranger`
/// annotation: `LimitRanger plugin set: cpu, memory request for container c; …`.
pub fn without_injected_defaults(stored: &PodSpec, annotation: &str) -> PodSpec {
    let mut pod = stored.clone();
    for clause in annotation
        .trim_start_matches("LimitRanger plugin set: ")
        .split("; ")
    {
        let Some((what, whose)) = clause.split_once(" for ") else {
            continue;
        };
        let (resources, side) = match what.rsplit_once(' ') {
            Some((resources, "request")) => (resources, Side::Requests),
            Some((resources, "limit")) => (resources, Side::Limits),
            _ => continue,
        };
        let name = whose.rsplit(' ').next();
        let Some((place, _)) = stored
            .all_containers()
            .find(|(_, c)| Some(c.name.as_str()) == name)
        else {
            continue;
        };
        resources
            .split(", ")
            .for_each(|resource| pod.set(&Slot::new(place, side, resource), None));
    }
    pod
}
