//! Reading rendered objects.

use serde_json::Value;

use super::Target;
use super::yaml::{Route, Step, get};
use crate::analysis::advice::patch;
use crate::model::quantity::Quantity;

pub const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

/// Empty if there is none.
pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

pub fn stated<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    Some(text(value, pointer)).filter(|text| !text.is_empty())
}

pub fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value
        .pointer(pointer)
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

pub fn kind(object: &Value) -> &str {
    text(object, "/kind")
}

pub fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn namespace(object: &Value) -> Option<&str> {
    stated(object, "/metadata/namespace")
}

pub fn is(object: &Value, group: &str, its_kind: &str) -> bool {
    kind(object) == its_kind && text(object, "/apiVersion").starts_with(group)
}

pub fn is_object(document: &Value) -> bool {
    !kind(document).is_empty() && document["apiVersion"].is_string()
}

/// The objects of a document, each with the route to it: a `List` has several.
pub fn unlisted(document: &Value) -> Vec<(Route, &Value)> {
    if kind(document).ends_with("List") && document["items"].is_array() {
        let item = |(index, item)| (vec![Step::key("items"), Step::Index(index)], item);
        return items(document, "/items")
            .iter()
            .enumerate()
            .map(item)
            .collect();
    }
    Vec::from_iter(is_object(document).then(|| (Route::new(), document)))
}

pub fn all_in(documents: &[Value]) -> impl Iterator<Item = &Value> {
    documents
        .iter()
        .flat_map(unlisted)
        .map(|(_, object)| object)
}

/// A string, or a number as it is written.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

pub fn quantity(value: &Value) -> Option<Quantity> {
    scalar(value)?.parse().ok()
}

pub fn pod_spec(kind: &str) -> Route {
    match patch::controller(kind) {
        Some(controller) => Step::keys(controller.pod_spec),
        None if kind == "Pod" => Step::keys(&["spec"]),
        None => Step::keys(&["spec", "template", "spec"]),
    }
}

/// The route to what has the target's `resources`. Metrics may take a sidecar for a plain container.
pub fn container(object: &Value, target: &Target) -> Option<Route> {
    let spec = pod_spec(kind(object));
    let Some(name) = target.change.owner.name() else {
        return get(object, &spec).map(|_| spec);
    };
    let route = |list| [&spec[..], &[Step::key(list), Step::Named(name.into())]].concat();
    CONTAINER_LISTS
        .map(route)
        .into_iter()
        .find(|route| get(object, route).is_some())
}
