//! LimitRange: its defaults, and its bounds on containers, pods and claims.

use serde::Deserialize;

use super::objects::{ClaimSpec, Named, Place, PodSpec, Requirements, ResourceList, Side, Slot};
use super::refusal::{Change, Reason, Refusal, Violation};
use super::{names, objects, repair};
use crate::model::quantity::Quantity;

pub(super) const CONTAINER: &str = "Container";
pub(super) const POD: &str = "Pod";
pub(super) const CLAIM: &str = "PersistentVolumeClaim";

/// A LimitRange as the API server stores it, with its own gaps filled.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Written")]
pub struct LimitRange {
    pub name: String,
    pub(super) items: Vec<Item>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    metadata: Named,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    limits: Vec<Item>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Item {
    #[serde(rename = "type")]
    pub kind: String,
    pub min: ResourceList,
    pub max: ResourceList,
    pub default: ResourceList,
    pub default_request: ResourceList,
    #[serde(rename = "maxLimitRequestRatio")]
    pub ratio: ResourceList,
}

impl From<Written> for LimitRange {
    fn from(written: Written) -> Self {
        Self {
            name: written.metadata.name,
            items: written.spec.limits.into_iter().map(Item::stored).collect(),
        }
    }
}

impl LimitRange {
    pub fn container_defaults(&self) -> Requirements {
        let defaults = |item: &Item| Requirements {
            requests: item.default_request.clone(),
            limits: item.default.clone(),
        };
        self.items
            .iter()
            .rfind(|item| item.kind == CONTAINER)
            .map(defaults)
            .unwrap_or_default()
    }

    /// What a container that takes both defaults of a resource is told, with the item's index.
    pub fn defaults_against_ratio(&self) -> Vec<(usize, String)> {
        let defaults = self.container_defaults();
        let mut found = Vec::new();
        for (index, item) in self
            .items
            .iter()
            .enumerate()
            .filter(|(_, item)| item.kind == CONTAINER)
        {
            for (name, &ratio) in &item.ratio {
                let subject = Subject::new(CONTAINER, Place::Total, name, &defaults);
                if subject.request.is_some() && subject.limit.is_some() {
                    found.extend(
                        subject
                            .beyond_ratio(ratio)
                            .map(|violation| (index, violation.message)),
                    );
                }
            }
        }
        found
    }

    pub(super) fn pod_refusal(&self, pod: &PodSpec) -> Option<Refusal> {
        let mut found = Vec::new();
        for item in &self.items {
            if item.kind == CONTAINER {
                found.extend(
                    pod.all_containers()
                        .flat_map(|(at, c)| item.violations(at, &c.resources)),
                );
            } else if item.kind == POD {
                found.extend(item.violations(
                    Place::Total,
                    &pod.totals_without_overhead(names::is_cpu_or_memory),
                ));
            }
        }
        Refusal::of(Reason::LimitRange(self.name.clone()), found)
    }

    pub(super) fn claim_refusal(&self, claim: &ClaimSpec) -> Option<Refusal> {
        let block = Requirements {
            requests: claim.resources.requests.clone(),
            ..Requirements::default()
        };
        let subject = |name| Subject::new(CLAIM, Place::Total, name, &block);
        let mut found = Vec::new();
        for item in self.items.iter().filter(|item| item.kind == CLAIM) {
            found.extend(
                item.min
                    .iter()
                    .filter_map(|(name, &min)| subject(name).below(min)),
            );
            found.extend(
                item.max
                    .iter()
                    .filter_map(|(name, &max)| subject(name).above(max, Side::Requests)),
            );
        }
        Refusal::of(Reason::LimitRange(self.name.clone()), found)
    }
}

impl Item {
    fn stored(mut self) -> Self {
        let fill = |list: &mut ResourceList, from: &ResourceList| {
            from.iter()
                .for_each(|(name, &amount)| _ = list.entry(name.clone()).or_insert(amount));
        };
        if self.kind == CONTAINER {
            fill(&mut self.default, &self.max);
            fill(&mut self.default_request, &self.default);
            fill(&mut self.default_request, &self.min);
        }
        for list in [
            &mut self.min,
            &mut self.max,
            &mut self.default,
            &mut self.default_request,
            &mut self.ratio,
        ] {
            objects::round(list);
            list.values_mut()
                .for_each(|amount| *amount = amount.stored());
        }
        self
    }

    fn violations(&self, place: Place, block: &Requirements) -> Vec<Violation> {
        let subject = |name| Subject::new(&self.kind, place, name, block);
        let low = self
            .min
            .iter()
            .filter_map(|(name, &min)| subject(name).below(min));
        let high = self
            .max
            .iter()
            .filter_map(|(name, &max)| subject(name).above(max, Side::Limits));
        let spread = self
            .ratio
            .iter()
            .filter_map(|(name, &ratio)| subject(name).beyond_ratio(ratio));
        low.chain(high).chain(spread).collect()
    }
}

/// One resource of a container, a pod or a claim, to hold against a bound.
struct Subject<'a> {
    kind: &'a str,
    place: Place,
    resource: &'a str,
    request: Option<Quantity>,
    limit: Option<Quantity>,
}

impl<'a> Subject<'a> {
    fn new(kind: &'a str, place: Place, resource: &'a str, block: &Requirements) -> Self {
        let (request, limit) = (
            block.requests.get(resource).copied(),
            block.limits.get(resource).copied(),
        );
        Self {
            kind,
            place,
            resource,
            request,
            limit,
        }
    }

    fn slot(&self, side: Side) -> Slot {
        Slot::new(self.place, side, self.resource)
    }

    fn below(&self, min: Quantity) -> Option<Violation> {
        let rule = format!("minimum {} usage per {} is {min}", self.resource, self.kind);
        self.outside(
            &rule,
            Side::Requests,
            |amount| amount < min,
            Change::AtLeast(min),
        )
    }

    fn above(&self, max: Quantity, required: Side) -> Option<Violation> {
        let rule = format!("maximum {} usage per {} is {max}", self.resource, self.kind);
        self.outside(&rule, required, |amount| amount > max, Change::AtMost(max))
    }

    /// The `required` side must be set and is judged first; the other counts only if it is set.
    fn outside(
        &self,
        rule: &str,
        required: Side,
        breaks: impl Fn(Quantity) -> bool,
        cure: Change,
    ) -> Option<Violation> {
        let mut sides = [
            (Side::Requests, "request", self.request),
            (Side::Limits, "limit", self.limit),
        ];
        sides.sort_by_key(|(side, ..)| *side != required);
        sides.into_iter().find_map(|(side, noun, amount)| {
            let message = match amount {
                None if side == required => format!("{rule}.  No {noun} is specified"),
                Some(amount) if breaks(amount) => format!("{rule}, but {noun} is {amount}"),
                _ => return None,
            };
            Some(Violation::new(message).remedy(&self.slot(side), cure))
        })
    }

    fn beyond_ratio(&self, ratio: Quantity) -> Option<Violation> {
        let rule = format!(
            "{} max limit to request ratio per {} is {ratio}",
            self.resource, self.kind
        );
        let unset = |side, noun: &str| {
            Violation::new(format!("{rule}, but no {noun} is specified or {noun} is 0"))
                .remedy(&self.slot(side), Change::State)
        };
        let Some(request) = self.request.filter(|amount| !amount.is_zero()) else {
            return Some(unset(Side::Requests, "request"));
        };
        let Some(limit) = self.limit.filter(|amount| !amount.is_zero()) else {
            return Some(unset(Side::Limits, "limit"));
        };
        // In floating point and in this order, as the API server does it: it decides the close cases.
        let provided = quotient(limit, request);
        (provided * 1000.0 > ratio.milli_value() as f64).then(|| {
            let raised = repair::round_up(self.resource, limit.as_f64() / ratio.as_f64());
            let lowered = repair::round_down(self.resource, request.as_f64() * ratio.as_f64());
            Violation::new(format!("{rule}, but provided ratio is {provided:.6}"))
                .remedy(
                    &self.slot(Side::Requests),
                    Change::AtLeast(raised.min(limit)),
                )
                .remedy(
                    &self.slot(Side::Limits),
                    Change::AtMost(lowered.max(request)),
                )
        })
    }
}

/// Divides thousandths, or whole units where those would overflow.
pub(super) fn quotient(above: Quantity, below: Quantity) -> f64 {
    let overflows = above.milli_value().max(below.milli_value()) == i64::MAX;
    let view = if overflows {
        Quantity::value
    } else {
        Quantity::milli_value
    };
    view(above) as f64 / view(below) as f64
}
