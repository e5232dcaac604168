//! Which of a chart's values feed a container.

use serde_json::Value;

use super::marks::{self, mark};
use super::proof::{Field, Goal};
use super::release::{Layer, Release};
use super::yaml::{Edit, Route, Step, get};
use super::{Refusal, object};

/// A place among the values that may feed a field.
struct Candidate {
    route: Route,
    /// The list or the block of resources that it is in, which a chart may take whole or not at all.
    block: Option<Route>,
}

/// Edits of the values: first of the fields alone, then with the rest of their blocks.
pub fn edits(goal: &Goal, release: &Release, fields: &[Field]) -> Result<[Vec<Edit>; 2], Refusal> {
    let values = goal.repository.renderer.values(release, &goal.edits)?;
    let mut nodes = Vec::new();
    list_nodes(&values, Route::new(), &mut nodes);
    let (mut alone, mut rest, mut resources) = (Vec::new(), Vec::new(), None::<Route>);
    for field in fields {
        let known = resources.iter().filter(|_| field.resource.is_some());
        let known = known
            .map(|block| Candidate::of_resources(block, field))
            .collect();
        let mut tiers = [known].into_iter().chain(candidates(&nodes, field));
        let found = tiers.find_map(|tier| search(goal, release, &values, field, tier));
        let found = found.ok_or_else(|| {
            let label = &goal.place.unit.label;
            match &field.route[1] {
                Step::Named(name) => format!("no value of {label} sets the variable {name}"),
                _ => format!("no value of {label} sets its resources"),
            }
        })?;
        match (&found.block, field.resource) {
            (Some(block), Some(_)) if resources.as_ref() != Some(block) => {
                let container = get(&goal.workload, &goal.container).unwrap_or(&Value::Null);
                rest.extend(untouched(&container["resources"], goal).map(|it| it.under(block)));
                resources = Some(block.clone());
            }
            (Some(list), None) => {
                rest.extend(
                    get(&values, list)
                        .filter(|it| it.is_array())
                        .map(|it| Edit::set(list.clone(), it.clone())),
                );
            }
            _ => {}
        }
        alone.push(field.edit(found.route));
    }
    rest.dedup();
    rest.extend(alone.clone());
    Ok([alone, rest])
}

/// The requests and limits that stay, as edits of a block of resources.
fn untouched<'a>(resources: &'a Value, goal: &'a Goal) -> impl Iterator<Item = Edit> {
    let amounts = move |side| {
        let amounts = resources[side].as_object().into_iter().flatten();
        amounts.map(move |(name, value)| Edit::set(Step::keys(&[side, name]), value.clone()))
    };
    let stays = |edit: &Edit| {
        goal.fields
            .iter()
            .all(|field| field.route[1..] != edit.route)
    };
    ["requests", "limits"]
        .into_iter()
        .flat_map(amounts)
        .filter(stays)
}

fn search(
    goal: &Goal,
    release: &Release,
    values: &Value,
    field: &Field,
    mut tier: Vec<Candidate>,
) -> Option<Candidate> {
    let found = marks::search(field, tier.len(), |marked| {
        let mut values = values.clone();
        for &index in marked {
            Edit::set(tier[index].route.clone(), mark(field, index)).apply(&mut values);
        }
        let mut release = release.clone();
        release.layers.push(Layer::Inline(values));
        let objects = goal.repository.renderer.helm(&release, &goal.edits).ok()?;
        Some(get(goal.container_in(&objects)?, &field.route).and_then(object::scalar))
    })?;
    Some(tier.swap_remove(found))
}

impl Candidate {
    fn of_resources(block: &Route, field: &Field) -> Self {
        Self {
            route: [block, &field.route[1..]].concat(),
            block: Some(block.clone()),
        }
    }
}

/// In tiers, the likeliest first.
fn candidates(nodes: &[(Route, &Value)], field: &Field) -> Vec<Vec<Candidate>> {
    let key = |route: &Route| match route.last() {
        Some(Step::Key(key)) => key.to_lowercase(),
        _ => String::new(),
    };
    let named = |test: fn(&str) -> bool| nodes.iter().filter(move |(route, _)| test(&key(route)));
    let is_equal = |(route, value): &&(Route, &Value)| {
        object::scalar(value).is_some_and(|it| marks::may_feed(field, &it, &format!("{route:?}")))
    };
    let equal = nodes.iter().filter(is_equal).map(|(route, _)| Candidate {
        route: route.clone(),
        block: None,
    });
    // A chart often has these only as a comment.
    let unstated = |name: &'static str| {
        let is_part = |it: &Value| {
            ["image", "enabled", "name"]
                .iter()
                .any(|key| it.get(key).is_some())
        };
        let parts = nodes
            .iter()
            .filter(move |(route, it)| (route.is_empty() || is_part(it)) && it.get(name).is_none());
        parts.map(move |(route, _)| [&route[..], &[Step::key(name)]].concat())
    };
    let Step::Named(variable) = &field.route[1] else {
        let blocks =
            named(|key| key.contains("resource")).filter(|(_, it)| it.is_object() || it.is_null());
        let in_block = |block: &Route| Candidate::of_resources(block, field);
        let unstated = unstated("resources").map(|block| in_block(&block));
        return vec![
            blocks.map(|(block, _)| in_block(block)).collect(),
            equal.collect(),
            unstated.collect(),
        ];
    };
    let holders = || {
        named(|key| {
            key.contains("env")
                && !["from", "secret", "cm", "configmap"]
                    .iter()
                    .any(|it| key.contains(it))
        })
    };
    let in_list = |list: &Route| Candidate {
        route: [list, &field.route[1..]].concat(),
        block: Some(list.clone()),
    };
    let in_map = |map: &Route| Candidate {
        route: [map, &[Step::key(variable)][..]].concat(),
        block: None,
    };
    let lists = holders().filter(|(_, it)| it.is_array() || it.is_null());
    let maps = holders().filter(|(_, it)| it.is_object() || it.is_null());
    vec![
        equal.collect(),
        lists.map(|(list, _)| in_list(list)).collect(),
        maps.map(|(map, _)| in_map(map)).collect(),
        unstated("env").map(|list| in_list(&list)).collect(),
    ]
}

fn list_nodes<'a>(value: &'a Value, route: Route, nodes: &mut Vec<(Route, &'a Value)>) {
    let child = |step| [&route[..], &[step]].concat();
    nodes.push((route.clone(), value));
    for (key, value) in value.as_object().into_iter().flatten() {
        list_nodes(value, child(Step::key(key)), nodes);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        list_nodes(item, child(Step::Index(index)), nodes);
    }
}
