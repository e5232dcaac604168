//! Why the API server would refuse a LimitRange or a ResourceQuota itself.

use std::collections::BTreeSet;

use super::limit_range::{CLAIM, CONTAINER, Item, POD, quotient};
use super::refusal::{Reason, Refusal, Violation};
use super::validation::{amount_violations, container_name_violations, name_violation};
use super::{LimitRange, Quota, names};
use crate::model::quantity::Quantity;

impl LimitRange {
    pub fn own_refusal(&self) -> Option<Refusal> {
        let mut found = Vec::new();
        let mut kinds = BTreeSet::new();
        for (index, item) in self.items.iter().enumerate() {
            let (field, kind) = (format!("spec.limits[{index}]"), item.kind.as_str());
            if !kind.contains('/') && ![CONTAINER, POD, CLAIM].contains(&kind) {
                let cause = "must be a standard limit type or fully qualified";
                found.push(Violation::invalid(&format!("{field}.type"), kind, cause));
            }
            if !kinds.insert(kind) {
                found.push(Violation::new(format!(
                    "{field}.type: Duplicate value: {kind:?}"
                )));
            }
            found.extend(item_violations(item, &field));
        }
        Refusal::of(Reason::Invalid, found)
    }
}

fn item_violations(item: &Item, field: &str) -> Vec<Violation> {
    let lists = [
        ("max", &item.max),
        ("min", &item.min),
        ("default", &item.default),
        ("defaultRequest", &item.default_request),
        ("maxLimitRequestRatio", &item.ratio),
    ];
    let mut found = Vec::new();
    let mut resources = BTreeSet::new();
    for (key, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
        if item.kind == POD && key.starts_with("default") {
            let cause = "may not be specified when `type` is 'Pod'";
            found.push(Violation::new(format!("{field}.{key}: Forbidden: {cause}")));
            continue;
        }
        for name in list.keys() {
            let entry = format!("{field}.{key}[{name}]");
            match item.kind.as_str() {
                CONTAINER | POD => found.extend(container_name_violations(&entry, name)),
                _ => found.extend(name_violation(&entry, name)),
            }
            resources.insert(name);
        }
    }
    if item.kind == CLAIM && !item.min.contains_key("storage") && !item.max.contains_key("storage")
    {
        let cause = "either minimum or maximum storage value is required, but neither was provided";
        found.push(Violation::new(format!(
            "{field}.limits: Required value: {cause}"
        )));
    }
    found.extend(
        resources
            .into_iter()
            .flat_map(|name| order_violations(item, name, field)),
    );
    found
}

/// A range needs min ≤ defaultRequest ≤ default ≤ max, and a ratio that those can reach.
fn order_violations(item: &Item, name: &str, field: &str) -> Vec<Violation> {
    let [min, max, limit, request, ratio] = [
        &item.min,
        &item.max,
        &item.default,
        &item.default_request,
        &item.ratio,
    ]
    .map(|list| list.get(name).copied());
    let (limit, request) = if item.kind == POD {
        (None, None)
    } else {
        (limit, request)
    };
    let invalid = |key: &str, value, cause: String| {
        Violation::invalid(&format!("{field}.{key}[{name}]"), value, cause)
    };
    // The field at fault, the value that is quoted, and the two values that are out of order.
    let pairs = [
        ("min", min, ("min", min), ("max", max)),
        (
            "defaultRequest",
            request,
            ("min", min),
            ("default request", request),
        ),
        (
            "defaultRequest",
            request,
            ("default request", request),
            ("max", max),
        ),
        (
            "defaultRequest",
            request,
            ("default request", request),
            ("default limit", limit),
        ),
        ("default", min, ("min", min), ("default", limit)),
        ("default", max, ("default", limit), ("max", max)),
    ];
    let mut found = Vec::new();
    for (key, quoted, (low_name, low), (high_name, high)) in pairs {
        if let (Some(quoted), Some(low), Some(high)) = (quoted, low, high)
            && low > high
        {
            found.push(invalid(
                key,
                quoted,
                format!("{low_name} value {low} is greater than {high_name} value {high}"),
            ));
        }
    }
    if let Some(ratio) = ratio {
        let widest = max.zip(min).map(|(max, min)| quotient(max, min));
        let too_low =
            (ratio < Quantity::from_count(1)).then(|| format!("ratio {ratio} is less than 1"));
        let too_high = widest
            .filter(|&widest| ratio.milli_value() as f64 / 1000.0 > widest)
            .map(|widest| format!("ratio {ratio} is greater than max/min = {widest:.6}"));
        found.extend(
            too_low
                .into_iter()
                .chain(too_high)
                .map(|c| invalid("maxLimitRequestRatio", ratio, c)),
        );
    }
    if let Some((limit, request)) = limit.zip(request)
        && limit != request
        && !names::may_overcommit(name)
    {
        let cause =
            format!("default value {limit} must equal to defaultRequest value {request} in {name}");
        found.push(invalid("defaultRequest", request, cause));
    }
    found
}

impl Quota {
    pub fn own_refusal(&self) -> Option<Refusal> {
        let mut found = Vec::new();
        for (key, &amount) in &self.hard {
            let entry = format!("spec.hard[{key}]");
            found.extend(name_violation(&entry, key));
            if !key.contains('/') && !names::is_for_quotas(key) {
                found.push(Violation::invalid(
                    &entry,
                    key,
                    "must be a standard resource for quota",
                ));
            }
            found.extend(amount_violations(&entry, key, amount));
        }
        let listed: Vec<&str> = self.scopes.iter().map(String::as_str).collect();
        let quoted = serde_json::json!(self.scopes);
        for cause in self.scope_faults(&listed) {
            found.push(Violation::new(format!(
                "spec.scopes: Invalid value: {quoted}: {cause}"
            )));
        }
        let selected: Vec<&str> = self
            .selector
            .iter()
            .map(|test| test.scope_name.as_str())
            .collect();
        let quoted = serde_json::to_string(&self.selector).unwrap_or_default();
        for cause in self.scope_faults(&selected) {
            let field = "spec.scopeSelector.matchExpressions";
            found.push(Violation::new(format!(
                r#"{field}: Invalid value: {{"MatchExpressions":{quoted}}}: {cause}"#
            )));
        }
        Refusal::of(Reason::Invalid, found)
    }

    fn scope_faults(&self, scopes: &[&str]) -> Vec<&'static str> {
        let is_compute = |key: &str| {
            key == "pods" || key.rsplit('.').next().is_some_and(names::is_cpu_or_memory)
        };
        let mut faults = Vec::new();
        for &scope in scopes {
            let allows: &dyn Fn(&str) -> bool = match scope {
                "BestEffort" => &|key| key == "pods",
                "VolumeAttributesClass" => {
                    &|key| matches!(key, "persistentvolumeclaims" | "requests.storage")
                }
                "Terminating"
                | "NotTerminating"
                | "NotBestEffort"
                | "PriorityClass"
                | "CrossNamespacePodAffinity" => &is_compute,
                _ => {
                    faults.push("unsupported scope");
                    continue;
                }
            };
            if self
                .hard
                .keys()
                .any(|key| names::is_for_quotas(key) && !allows(key))
            {
                faults.push("unsupported scope applied to resource");
            }
        }
        let opposites = [
            ["BestEffort", "NotBestEffort"],
            ["Terminating", "NotTerminating"],
        ];
        if opposites
            .iter()
            .any(|pair| pair.iter().all(|scope| scopes.contains(scope)))
        {
            faults.push("conflicting scopes");
        }
        faults
    }
}
