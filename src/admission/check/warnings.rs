//! Resources and policy that the API server lets through, or reports poorly, and that are seldom meant.

use super::heap;
use super::warning::{Warning, WarningKind};
use crate::admission::manifest::{Node, Object, Workload};
use crate::admission::objects::{Place, PodSpec, Requirements, Side, Slot};
use crate::admission::{LimitRange, Policy, is_size, resource_meant};
use crate::model::quantity::Quantity;
use crate::model::text::nearest;

/// A limit more than this many times its request draws a warning. Memory cannot be taken back, so less.
const WIDEST_RATIOS: [(&str, u64); 2] = [("cpu", 10), ("memory", 4)];
const SMALLEST_LIKELY_SIZE: i64 = 1_000_000;

struct Findings<'a> {
    object: &'a Object,
    found: Vec<Warning>,
}

impl<'a> Findings<'a> {
    fn new(object: &'a Object) -> Self {
        Self {
            object,
            found: Vec::new(),
        }
    }

    fn add(&mut self, id: WarningKind, line: usize, message: String) {
        self.found.push(id.at(self.object, line, message));
    }

    fn unknown_keys(&mut self, mapping: &Node, known: &[&str]) {
        for (key, node) in mapping.entries().filter(|(key, _)| !known.contains(key)) {
            let guess = nearest(key, known).map(|near| format!("; did you mean {near}?"));
            let advice =
                guess.unwrap_or_else(|| format!("; the keys here are {}", known.join(", ")));
            self.add(
                WarningKind::UnknownKey,
                node.line,
                format!("{key:?} is not a field{advice}"),
            );
        }
    }

    fn container_keys(&mut self, container: &Node) {
        for (key, node) in container.entries().filter(|(key, _)| *key != "resources") {
            let advice = match key {
                "requests" | "limits" => "; indent it under resources",
                _ if nearest(key, &["resources"]).is_some() => "; did you mean resources?",
                _ => continue,
            };
            self.add(
                WarningKind::UnknownKey,
                node.line,
                format!("{key:?} is not a field of a container{advice}"),
            );
        }
    }

    /// The names and amounts of a list of resources, as they are written.
    fn resource_list(&mut self, list: &Node) {
        for (key, node) in list.entries() {
            if let Some(near) = resource_meant(key) {
                self.add(
                    WarningKind::UnknownKey,
                    node.line,
                    format!("{key:?} is not a resource; did you mean {near}?"),
                );
            }
            let written = node.text().unwrap_or_default();
            if key == "cpu" && lacks_its_milli(written) {
                let number = written.trim_end_matches(char::is_alphabetic);
                let message = format!("cpu: {written} is in whole cores; did you mean {number}m?");
                self.add(WarningKind::CpuUnit, node.line, message);
            }
            let size = written
                .parse::<Quantity>()
                .ok()
                .filter(|size| is_size(key) && size.is_positive());
            let number = written.trim_end_matches('m');
            if let Some(size) = size.filter(|size| size.value() < SMALLEST_LIKELY_SIZE)
                && number.parse::<f64>().is_ok()
            {
                let message = format!(
                    "{key}: {written} is {} bytes; did you mean {number}Mi?",
                    size.as_f64()
                );
                self.add(WarningKind::MemoryUnit, node.line, message);
            }
        }
    }

    fn resources_block(&mut self, block: &Node) {
        self.unknown_keys(block, &["requests", "limits", "claims"]);
        Side::BOTH
            .iter()
            .filter_map(|side| block.at(side.key()))
            .for_each(|list| self.resource_list(list));
    }

    fn wide_ratios(
        &mut self,
        workload: &Workload,
        place: Place,
        block: &Requirements,
        whose: &str,
    ) {
        for (resource, widest) in WIDEST_RATIOS {
            let (Some(&request), Some(&limit)) =
                (block.requests.get(resource), block.limits.get(resource))
            else {
                continue;
            };
            if request.is_positive() && limit > request.times(widest) {
                let times = (limit.as_f64() / request.as_f64() * 10.0).round() / 10.0;
                let message = format!(
                    "{whose} has a {resource} limit of {limit}, {times} times its request of {request}"
                );
                self.add(
                    WarningKind::LimitRatio,
                    workload.line_of(&Slot::new(place, Side::Limits, resource)),
                    message,
                );
            }
        }
    }

    fn missing_requests(&mut self, pod: &PodSpec, place: Place, node: &Node, whose: &str) {
        let requested = |resource: &str| {
            let request = |place| pod.get(&Slot::new(place, Side::Requests, resource));
            [place, Place::PodLevel]
                .into_iter()
                .filter_map(request)
                .any(Quantity::is_positive)
        };
        let missing: Vec<&str> = ["cpu", "memory"]
            .into_iter()
            .filter(|resource| !requested(resource))
            .collect();
        if !missing.is_empty() {
            let message = format!(
                "{whose} requests no {}, so the scheduler reserves none",
                missing.join(" or ")
            );
            self.add(
                WarningKind::NoRequests,
                node.nearest_line("resources.requests", &[]),
                message,
            );
        }
    }

    fn large_heaps(&mut self, pod: &PodSpec, place: Place, spec: &Node, whose: &str) {
        if let Some(program) = heap::Program::at(spec, place)
            && let Some(message) = program.lack_of_room(pod, whose, 1.0)
        {
            self.add(WarningKind::HeapSize, program.line(), message);
        }
    }
}

/// Large machines have 64, 96, 128 or 192 cores, while millicores come in round numbers.
fn lacks_its_milli(cpu: &str) -> bool {
    let cores = cpu.parse().map_or(0.0, Quantity::as_f64);
    cores >= 200.0 || (cores >= 50.0 && cores % 5.0 == 0.0)
}

/// `pod` is the workload's after defaulting.
pub(super) fn of_workload(workload: &Workload, pod: &PodSpec, policy: &Policy) -> Vec<Warning> {
    let mut findings = Findings::new(&workload.object);
    let spec = workload.spec_node();
    for (place, block) in pod.blocks() {
        let field = place.field();
        spec.at(&field)
            .into_iter()
            .for_each(|node| findings.resources_block(node));
        let whose = pod
            .container(place)
            .map_or("the pod".into(), |c| format!("container {}", c.name));
        findings.wide_ratios(workload, place, block, &whose);
        if let Some(node) = field
            .strip_suffix(".resources")
            .and_then(|container| spec.at(container))
        {
            findings.container_keys(node);
            findings.missing_requests(pod, place, node, &whose);
            findings.large_heaps(pod, place, spec, &whose);
        }
    }
    if let Some(class) = &pod.runtime_class_name
        && pod.overhead.is_empty()
        && !policy.classes.runtime_overheads.contains_key(class)
    {
        let message = format!(
            "RuntimeClass {class} is not in the input, so any overhead it adds is not counted"
        );
        findings.add(
            WarningKind::UnknownOverhead,
            spec.nearest_line("runtimeClassName", &[]),
            message,
        );
    }
    findings.found.sort_by_key(|warning| warning.location.line);
    findings.found
}

/// `earlier` are the namespace's other LimitRanges.
pub(super) fn of_limit_range(
    object: &Object,
    range: &LimitRange,
    earlier: &[LimitRange],
) -> Vec<Warning> {
    let mut findings = Findings::new(object);
    object
        .node
        .at("spec")
        .into_iter()
        .for_each(|spec| findings.unknown_keys(spec, &["limits"]));
    for item in object.node.items_at("spec.limits") {
        findings.unknown_keys(
            item,
            &[
                "type",
                "min",
                "max",
                "default",
                "defaultRequest",
                "maxLimitRequestRatio",
            ],
        );
        let lists = ["max", "default", "defaultRequest"]
            .into_iter()
            .filter_map(|key| item.at(key));
        lists.for_each(|list| findings.resource_list(list));
    }
    for (index, refusal) in range.defaults_against_ratio() {
        let line = object
            .node
            .nearest_line(&format!("spec.limits[{index}].maxLimitRequestRatio"), &[]);
        findings.add(
            WarningKind::DefaultRatio,
            line,
            format!("a container that takes both defaults is refused: {refusal}"),
        );
    }
    let own = range.container_defaults();
    for other in earlier {
        let theirs = other.container_defaults();
        let differs = |side| {
            own[side]
                .iter()
                .any(|(name, ours)| theirs[side].get(name).is_some_and(|v| v != ours))
        };
        if Side::BOTH.into_iter().any(differs) {
            let name = &other.name;
            let message = format!(
                "LimitRange {name} has other defaults, and the API server may take either; this check takes those of {name}"
            );
            findings.add(WarningKind::AmbiguousDefaults, object.node.line, message);
        }
    }
    findings.found
}

pub(super) fn of_quota(object: &Object) -> Vec<Warning> {
    let mut findings = Findings::new(object);
    if let Some(spec) = object.node.at("spec") {
        findings.unknown_keys(spec, &["hard", "scopes", "scopeSelector"]);
    }
    findings.found
}
