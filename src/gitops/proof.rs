//! What an edit has to do, and whether it does that and nothing else.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::Value;

use super::files::{self, Edits};
use super::locate::{self, Place};
use super::render::Rendered;
use super::units::{Form, Unit};
use super::yaml::{Edit, Route, Step, get};
use super::{Refusal, Repository, Target, object};
use crate::analysis::advice::Resource;
use crate::model::quantity::Quantity;

/// A value of the container that differs from the advice.
#[derive(Clone)]
pub struct Field {
    /// From the container.
    pub route: Route,
    /// `None` for a variable.
    pub resource: Option<Resource>,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl Field {
    pub fn edit(&self, route: Route) -> Edit {
        Edit {
            route,
            value: self.new.clone().map(Into::into),
        }
    }

    /// `0.5` is `500m`.
    pub fn is_same(&self, one: &str, other: &str) -> bool {
        let amount = |text: &str| self.resource.and(object::quantity(&text.into()));
        one == other || (amount(one).is_some() && amount(one) == amount(other))
    }

    /// A null is not nothing: the API server takes it for 0.
    fn is_met_in(&self, container: &Value) -> bool {
        match (get(container, &self.route), &self.new) {
            (Some(Value::Number(_)), _) if self.resource.is_none() => false,
            (Some(value), Some(new)) => {
                object::scalar(value).is_some_and(|it| self.is_same(&it, new))
            }
            (value, new) => value.is_none() && new.is_none(),
        }
    }
}

pub struct Goal<'a> {
    pub repository: &'a Repository,
    pub place: &'a Place<'a>,
    /// Those made for earlier targets.
    pub edits: Edits,
    pub workload: Value,
    /// From the workload.
    pub container: Route,
    pub fields: Vec<Field>,
}

impl<'a> Goal<'a> {
    pub fn new(
        repository: &'a Repository,
        place: &'a Place,
        target: &Target,
        edits: &Edits,
    ) -> Result<Self, Refusal> {
        let objects = place.unit.render(repository, &place.names, edits)?;
        let workload = objects.get(place.index).cloned().unwrap_or_default();
        let route =
            object::container(&workload, target).ok_or("it is gone after an earlier edit")?;
        let container = get(&workload, &route).unwrap_or(&Value::Null);
        let field = |route: Route, resource, new| Field {
            old: get(container, &route).and_then(object::scalar),
            route,
            resource,
            new,
        };
        let mut fields = Vec::new();
        for amount in &target.change.amounts {
            let field = field(
                locate::slot(amount),
                Some(amount.resource),
                amount.value.map(|it| it.to_string()),
            );
            if let Some(old) = &field.old {
                let written: Quantity = old
                    .parse()
                    .map_err(|_| format!("it is set to {old}, which is filled in later"))?;
                let running = target
                    .running
                    .iter()
                    .find(|it| locate::slot(it) == field.route);
                let running = running
                    .and_then(|it| it.value)
                    .filter(|it| it.as_f64() * 1.05 < written.as_f64());
                if let Some(running) =
                    running.filter(|_| amount.value.is_some_and(|new| new < written))
                {
                    return Err(format!(
                        "the files have raised {running} to {written}, which is more than the advice"
                    ));
                }
            }
            fields.push(field);
        }
        for variable in &target.change.set_env {
            let entry = vec![Step::key("env"), Step::Named(variable.name.clone())];
            if get(container, &entry).is_some_and(|it| it.get("valueFrom").is_some()) {
                return Err(format!("its {} is set with valueFrom", variable.name));
            }
            fields.push(field(
                [entry, Step::keys(&["value"])].concat(),
                None,
                Some(variable.value.clone()),
            ));
        }
        fields.retain(|field| !field.is_met_in(container));
        Ok(Self {
            repository,
            place,
            edits: edits.clone(),
            workload,
            container: route,
            fields,
        })
    }

    pub fn render(&self, edits: &Edits) -> Rendered {
        self.place
            .unit
            .render(self.repository, &self.place.names, edits)
    }

    pub fn container_in<'v>(&self, objects: &'v [Value]) -> Option<&'v Value> {
        get(objects.get(self.place.index)?, &self.container)
    }

    pub fn prove(&self, edited: &Edits) -> Result<(), Refusal> {
        let unit = self.place.unit;
        let after = self
            .render(edited)
            .map_err(|why| format!("with the edit, {why}"))?;
        let has_advice = |it: &Value| {
            self.fields
                .iter()
                .all(|field| field.is_met_in(it) && self.keeps_references(field, it))
        };
        if !self.container_in(&after).is_some_and(has_advice) {
            return Err(format!(
                "no edit was found that makes {} render the advice",
                unit.label
            ));
        }
        let others = self
            .repository
            .units
            .iter()
            .filter(|other| !std::ptr::eq(*other, unit));
        [unit]
            .into_iter()
            .chain(others)
            .try_for_each(|unit| self.prove_unchanged(unit, edited))
    }

    /// `$(NAME)` sees only the variables before it, and kustomize moves those that it patches.
    fn keeps_references(&self, field: &Field, after: &Value) -> bool {
        let position = |container: &Value| {
            let is_it = |it: &Value| {
                field
                    .route
                    .contains(&Step::Named(object::text(it, "/name").into()))
            };
            object::items(container, "/env").iter().position(is_it)
        };
        let before = get(&self.workload, &self.container).and_then(position);
        !field.new.as_ref().is_some_and(|it| it.contains("$(")) || position(after) >= before
    }

    fn prove_unchanged(&self, unit: &Unit, edited: &Edits) -> Result<(), Refusal> {
        let (repository, names) = (self.repository, &self.place.names);
        let changed = Vec::from_iter(files::changed(&self.edits, edited));
        let is_input = unit
            .source()
            .is_some_and(|it| changed.iter().any(|&path| it.inputs.contains(path)));
        let [release, next] = [&self.edits, edited].map(|it| unit.release(repository, names, it));
        let is_read = matches!(&release, Ok(Some(it)) if changed.iter().any(|path| it.reads(path)));
        let is_manifests = matches!(unit.form, Form::Manifests(_));
        if !(is_read || release != next || (is_manifests && is_input)) {
            return Ok(());
        }
        let unproved = |why| {
            format!(
                "{} reads the same file, and does not render: {why}",
                unit.label
            )
        };
        let render = |edits| {
            unit.render(repository, names, edits)
                .map(|it| self.bystanders(unit, &it, edits))
        };
        let (before, after) = (
            render(&self.edits).map_err(unproved)?,
            render(edited).map_err(unproved)?,
        );
        let mut differing = differences(&before, &after);
        if let (Ok(Some(release)), false) = (&release, differing.is_empty()) {
            let again = repository.renderer.helm_anew(release, &self.edits)?;
            let random = differences(&before, &self.bystanders(unit, &again, &self.edits));
            differing.retain(|it| !random.contains(it));
        }
        let Some((index, field)) = differing.first() else {
            return Ok(());
        };
        let other = before
            .get(*index)
            .or(after.get(*index))
            .unwrap_or(&Value::Null);
        let (kind, name) = (object::kind(other), object::name(other));
        Err(format!(
            "the edit would also change {field} of {kind} {name} in {}",
            unit.label
        ))
    }

    /// A unit's objects, without what the edit is meant to change.
    fn bystanders(&self, unit: &Unit, objects: &[Value], edits: &Edits) -> Vec<Value> {
        let (ours, mut objects) = (self.place.unit, objects.to_vec());
        if std::ptr::eq(unit, ours) {
            objects
                .get_mut(self.place.index)
                .into_iter()
                .for_each(|it| self.blank(it));
        } else if let (Form::Manifests(its), Form::Carried { source, .. }) =
            (&unit.form, &ours.form)
            && Rc::ptr_eq(its, source)
            && let Some(carrier) = ours.carrier(self.repository, edits)
        {
            // These hold the values, and the release's own objects show what becomes of them.
            let references = object::items(&carrier, "/spec/valuesFrom");
            let holds_values = |it: &Value| {
                references
                    .iter()
                    .any(|to| to["kind"] == it["kind"] && to["name"] == object::name(it))
            };
            objects.retain(|it| *it != carrier && !holds_values(it));
        }
        objects
    }

    fn blank(&self, workload: &mut Value) {
        for field in &self.fields {
            let route = [&self.container[..], &field.route].concat();
            let (list, name) = (&route[..self.container.len() + 1], &field.route[1]);
            let edit = match (
                field.resource,
                get(workload, list).and_then(Value::as_array),
            ) {
                (Some(_), _) => Edit::set(route, Value::Null),
                (None, variables) => {
                    let is_other =
                        |it: &&Value| *name != Step::Named(object::text(it, "/name").into());
                    let others = variables.into_iter().flatten().filter(is_other).cloned();
                    Edit::set(list.to_vec(), Value::from_iter(others))
                }
            };
            edit.apply(workload);
        }
        // A digest of the values is there to replace the pods, which the edit does anyway.
        let mut route = object::pod_spec(object::kind(workload));
        route.splice(route.len() - 1.., Step::keys(&["metadata", "annotations"]));
        let annotations = get(workload, &route).and_then(Value::as_object).cloned();
        for key in annotations
            .iter()
            .flat_map(|it| it.keys())
            .filter(|it| it.contains("checksum"))
        {
            Edit::set([&route[..], &[Step::key(key)]].concat(), Value::Null).apply(workload);
        }
    }
}

/// The index of the object, and the field.
fn differences(before: &[Value], after: &[Value]) -> BTreeSet<(usize, String)> {
    fn compare(one: &Value, other: &Value, path: &str) -> Vec<String> {
        match (one, other) {
            _ if one == other => Vec::new(),
            (Value::Object(a), Value::Object(b)) => {
                let field = |key: &String| match a.get(key).zip(b.get(key)) {
                    Some((a, b)) => compare(a, b, &format!("{path}.{key}")),
                    None => vec![format!("{path}.{key}")],
                };
                BTreeSet::from_iter(a.keys().chain(b.keys()))
                    .into_iter()
                    .flat_map(field)
                    .collect()
            }
            (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
                let item = |(index, (a, b))| compare(a, b, &format!("{path}[{index}]"));
                a.iter().zip(b).enumerate().flat_map(item).collect()
            }
            _ => vec![if path.is_empty() {
                ".".into()
            } else {
                path.into()
            }],
        }
    }
    let object = |index| {
        let [one, other] =
            [before, after].map(|it: &[Value]| it.get(index).unwrap_or(&Value::Null));
        compare(one, other, "")
            .into_iter()
            .map(move |field| (index, field))
    };
    (0..before.len().max(after.len()))
        .flat_map(object)
        .collect()
}
