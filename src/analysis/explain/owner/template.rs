//! A pod template, and what differs between two. Variables and arguments are named, and never quoted.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use serde_json::Value;

use crate::admission::objects::PodSpec;
use crate::model::runtime::Declaration;

pub struct Template {
    pub spec: PodSpec,
    pub declarations: Vec<Declaration>,
    /// By what a sentence calls them.
    parts: BTreeMap<String, Part>,
}

#[derive(PartialEq)]
enum Part {
    Shown(String),
    Hidden(u64),
}

impl Part {
    fn hidden(value: &Value) -> Self {
        let mut hasher = DefaultHasher::new();
        value.to_string().hash(&mut hasher);
        Self::Hidden(hasher.finish())
    }

    fn shown(value: &Value) -> Self {
        Self::Shown(
            value
                .as_str()
                .map_or_else(|| value.to_string(), String::from),
        )
    }
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

impl Template {
    pub fn of(template: &Value) -> Self {
        let mut parts = BTreeMap::new();
        for (name, value) in fields(&template["metadata"]["annotations"]) {
            parts.insert(format!("the annotation {name}"), Part::hidden(value));
        }
        for (field, value) in fields(&template["spec"]) {
            match (&**field, value) {
                ("containers" | "initContainers", Value::Array(containers)) => {
                    containers
                        .iter()
                        .for_each(|it| add_container(&mut parts, it));
                }
                _ => drop(parts.insert(format!("the pod's {field}"), Part::hidden(value))),
            }
        }
        Self {
            spec: PodSpec::deserialize(&template["spec"]).unwrap_or_default(),
            declarations: Declaration::all_in(template),
            parts,
        }
    }

    /// Each as a clause.
    pub fn changes_from(&self, before: &Self) -> Vec<String> {
        let names = BTreeSet::from_iter(self.parts.keys().chain(before.parts.keys()));
        let change = |name: &String| {
            Some(match (before.parts.get(name), self.parts.get(name)) {
                (old, new) if old == new => return None,
                (Some(Part::Shown(old)), Some(Part::Shown(new))) => {
                    format!("{name} went from {old} to {new}")
                }
                (None, Some(Part::Shown(new))) => format!("{name} was set to {new}"),
                (None, _) => format!("{name} was added"),
                (_, None) => format!("{name} was removed"),
                _ => format!("{name} changed"),
            })
        };
        names.into_iter().filter_map(change).collect()
    }
}

fn add_container(parts: &mut BTreeMap<String, Part>, container: &Value) {
    let name = container["name"].as_str().unwrap_or_default();
    for (field, value) in fields(container) {
        match &**field {
            "name" => {}
            "image" => parts.extend([(format!("{name}'s image"), Part::shown(value))]),
            "env" => parts.extend(value.as_array().into_iter().flatten().map(|variable| {
                let variable_name = variable["name"].as_str().unwrap_or_default();
                (
                    format!("{name}'s variable {variable_name}"),
                    Part::hidden(variable),
                )
            })),
            "resources" => parts.extend(fields(value).flat_map(|(side, amounts)| {
                fields(amounts).map(move |(resource, amount)| {
                    (format!("{name}'s {side}.{resource}"), Part::shown(amount))
                })
            })),
            _ => parts.extend([(format!("{name}'s {field}"), Part::hidden(value))]),
        }
    }
}
