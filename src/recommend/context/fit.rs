//! Bending a workload's advice to what surrounds it.

use serde_json::Value;

use super::{Autoscaler, Context};
use crate::model::quantity::Quantity;
use crate::model::text;
use crate::recommend::advice::{Advice, Placement, Rules, WarningKind};
use crate::recommend::settings::{Pair, Resource};
use crate::recommend::workload::Workload;

/// An autoscaler ignores a deviation of under 10%.
const AUTOSCALER_TOLERANCE: f64 = 0.1;

/// What the LimitRanges of a namespace allow one container, of one resource.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    min: Option<f64>,
    max: Option<f64>,
    ratio: Option<f64>,
}

impl Bounds {
    /// Takes in one more LimitRange, as the API has it.
    pub fn narrow(&mut self, range: &Value, resource: Resource) {
        let items = range["spec"]["limits"].as_array().into_iter().flatten();
        for item in items.filter(|item| item["type"] == "Container") {
            let narrowed = |known: Option<f64>, field: &str, tighter: fn(f64, f64) -> f64| {
                let text = item[field][resource.key()].as_str();
                let amount = text.and_then(|text| text.parse::<Quantity>().ok());
                let amounts = known.into_iter().chain(amount.map(|it| it.as_f64()));
                amounts.reduce(tighter)
            };
            self.min = narrowed(self.min, "min", f64::max);
            self.max = narrowed(self.max, "max", f64::min);
            self.ratio = narrowed(self.ratio, "maxLimitRequestRatio", f64::min);
        }
    }

    /// A maximum is met only where that takes nothing from what the container has today, or else
    /// leaves its peak covered. Otherwise admission's refusal tells what has to change.
    fn apply(self, row: &mut Advice, resource: Resource) {
        let Pair {
            request: Some(request),
            limit,
        } = row.advised().of(resource)
        else {
            return;
        };
        let today = row.current().of(resource).limit;
        let used = resource.pick(None, row.memory.peak_bytes.map(|it| it as f64));
        let suffices = |&max: &f64| match (row.is_capped(resource), resource) {
            (true, Resource::Cpu) => Some(max) >= today,
            (true, Resource::Memory) => today.is_some_and(|today| max > today),
            (false, _) => Some(max) >= used,
        };
        let max = self.max.filter(suffices).unwrap_or(f64::INFINITY);
        let limit = limit.map(|limit| limit.min(max));
        let by_ratio = limit.zip(self.ratio.filter(|&ratio| ratio >= 1.0));
        let by_ratio = by_ratio.map_or(0.0, |(limit, ratio)| {
            resource.round_up(limit / ratio).min(limit)
        });
        let least = self.min.unwrap_or(0.0).max(by_ratio);
        let request = Some(request.max(least).min(max));
        let why = "the namespace's LimitRange demands it";
        row.adjust(resource, Pair { request, limit }, why);
    }
}

impl Context {
    /// `rows` are the containers of one workload.
    pub fn fit(&self, workload: &Workload, rows: &mut [Advice], rules: &Rules) {
        let keeps_class = rules.keeps_qos && is_guaranteed(rows);
        for row in rows.iter_mut() {
            for resource in Resource::BOTH {
                soften(row, resource, rules.max_cut);
            }
        }
        for autoscaler in self.autoscalers.iter().filter(|it| it.target == *workload) {
            autoscaler.keep_behaviour(rows);
        }
        let bounds = self.bounds.get(&workload.namespace);
        for row in rows {
            for resource in Resource::BOTH {
                if let Some(&[cpu, memory]) = bounds {
                    resource.pick(cpu, memory).apply(row, resource);
                }
                if keeps_class {
                    keep_guaranteed(row, resource);
                }
            }
        }
    }
}

pub fn is_guaranteed(rows: &[Advice]) -> bool {
    let mut present = rows.iter().filter(|row| row.placement != Placement::Absent);
    present.all(|row| row.current().is_guaranteed())
}

fn soften(row: &mut Advice, resource: Resource, max_cut: f64) {
    let (today, advised) = (row.current().of(resource), row.advised().of(resource));
    let softened = |today: Option<f64>, advised: Option<f64>| {
        let least = today.map(|it| resource.round_up(it * (1.0 - max_cut)).min(it));
        advised.map(|advised| advised.max(least.unwrap_or(0.0)))
    };
    let to = Pair {
        request: softened(today.request, advised.request),
        limit: softened(today.limit, advised.limit),
    };
    let why = format!(
        "one step cuts {} at most (--max-cut)",
        text::percent(max_cut)
    );
    row.adjust(resource, to, &why);
}

fn keep_guaranteed(row: &mut Advice, resource: Resource) {
    let (today, advised) = (row.current().of(resource), row.advised().of(resource));
    let has_whole_cores = today.limit.is_some_and(|it| it.fract() == 0.0);
    // The static CPU manager gives exclusive CPUs only for a whole number of them.
    let size = match advised.limit.or(today.limit) {
        Some(cores) if resource == Resource::Cpu && has_whole_cores => Some(cores.ceil()),
        size => size,
    };
    let to = Pair {
        request: size,
        limit: size,
    };
    row.adjust(resource, to, "the pod stays Guaranteed (--keep-qos)");
}

impl Autoscaler {
    /// Its target is a share of the request, so a new request moves the point at which it scales.
    /// Moving the target with it would keep the same pods as busy on a smaller reservation, which
    /// frees nothing. So the request stays.
    fn keep_behaviour(&self, rows: &mut [Advice]) {
        let mut resources = Resource::BOTH.into_iter();
        let Some(resource) = resources.find(|it| it.key() == self.resource) else {
            return;
        };
        let is_counted = |row: &&mut Advice| {
            row.has_advice(resource) && self.container.iter().all(|it| *it == row.container)
        };
        let mut rows = Vec::from_iter(rows.iter_mut().filter(is_counted));
        let [before, after] = [Advice::current, Advice::advised].map(|settings| {
            let requests = rows.iter().map(|row| settings(row).of(resource).request);
            requests.flatten().sum::<f64>()
        });
        let Self { name, percent, .. } = self;
        let [old_point, new_point] = [before, after].map(|it| resource.show(it * percent / 100.0));
        let message = format!(
            "The HPA {name} aims at {percent}% of the {} request, so that request stays. \
             With {} it would scale at {new_point} a pod in place of {old_point}.",
            resource.key(),
            resource.show(after),
        );
        let would_move = before > 0.0 && (after / before - 1.0).abs() >= AUTOSCALER_TOLERANCE;
        for row in &mut rows {
            let (today, advised) = (row.current().of(resource), row.advised().of(resource));
            if !row.requests_are_known {
                row.left_out = Some("an HPA scales on its request, which is unknown".into());
            } else if today.request.is_some() {
                let limit = advised.limit.map(|it| it.max(today.limit.unwrap_or(0.0)));
                row.adjust(
                    resource,
                    Pair { limit, ..today },
                    "an HPA scales on the request",
                );
            }
            if would_move {
                row.warnings.push(WarningKind::Autoscaler.says(&message));
            }
        }
    }
}
