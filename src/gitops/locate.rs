//! Finding the one unit that makes a workload.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;

use super::files::{CHART, CHART_VALUES, Edits};
use super::release::{self, Chart, SOME_NAMESPACE, SOME_RELEASE};
use super::units::{Form, Unit};
use super::yaml::{Step, get};
use super::{Refusal, Repository, Target, object};
use crate::analysis::advice::Amount;

/// Words in a path or a namespace that mean the same stage.
const STAGES: [&[&str]; 4] = [
    &["prod", "production", "prd"],
    &["staging", "stage", "stg"],
    &["dev", "development"],
    &["test", "testing", "qa"],
];

pub struct Place<'a> {
    pub unit: &'a Unit,
    /// The release's and the namespace's, for a loose chart.
    pub names: [String; 2],
    /// Of the workload, among the unit's objects.
    pub index: usize,
    /// The files that may be edited for it. A later one has the later word.
    pub editable: Vec<PathBuf>,
    /// The files say that it goes to the target's namespace.
    is_certain: bool,
    /// A value that is neither the running one nor the advised one.
    mismatch: Option<String>,
}

pub fn only_place<'a>(
    repository: &'a Repository,
    target: &Target,
    all: &[Target],
) -> Result<Place<'a>, Refusal> {
    let place = best_place(repository, target)?;
    let is_rival = |other: &&Target| {
        let is_namesake = (&other.kind, other.change.owner.name())
            == (&target.kind, target.change.owner.name())
            && (&other.namespace, &other.name) != (&target.namespace, &target.name)
            && (other.name == target.name || matches!(place.unit.form, Form::Loose { .. }));
        is_namesake
            && best_place(repository, other)
                .is_ok_and(|it| std::ptr::eq(it.unit, place.unit) && it.index == place.index)
    };
    if let Some(rival) = all.iter().filter(|_| !place.is_certain).find(is_rival) {
        return Err(format!(
            "{} names no namespace, and fits {} as well",
            place.unit.label,
            rival.label()
        ));
    }
    if place.unit.is_patched_later(repository) {
        let label = &place.unit.label;
        return Err(format!(
            "Flux or Argo CD patches the containers of {label} after it is rendered"
        ));
    }
    Ok(place)
}

fn best_place<'a>(repository: &'a Repository, target: &Target) -> Result<Place<'a>, Refusal> {
    let (mut places, mut unread) = (Vec::new(), Vec::new());
    for unit in repository
        .units
        .iter()
        .filter(|unit| may_make(repository, unit, target))
    {
        match places_in(repository, unit, target) {
            Ok(found) => places.extend(found),
            Err(why) => unread.push(format!("{} does not render: {why}", unit.label)),
        }
    }
    let hints = BTreeSet::from_iter(words(&target.namespace));
    let stage = |words: &BTreeSet<&str>| {
        STAGES
            .iter()
            .position(|it| it.iter().any(|it| words.contains(it)))
    };
    let stage_of = |place: &Place| stage(&words(&place.unit.label).collect());
    // A file for another stage is not this one's, even if it is the only one.
    places
        .retain(|it| it.is_certain || stage_of(it).zip(stage(&hints)).is_none_or(|(a, b)| a == b));
    let is_named = |place: &Place, name: &str| {
        let file = place.unit.label.split(" (").next().unwrap_or_default();
        words(name).all(|word| words(file).any(|it| it == word))
    };
    let is_defaults = |place: &Place| matches!(place.unit.form, Form::Loose { values: None, .. });
    prefer(&mut places, |it| it.is_certain);
    if places.iter().all(|it| !it.is_certain) {
        prefer(&mut places, |it| is_named(it, &target.namespace));
        prefer(&mut places, |it| {
            stage_of(it).is_some() && stage_of(it) == stage(&hints)
        });
        prefer(&mut places, |it| {
            !is_defaults(it) && is_named(it, &it.names[0])
        });
        let has_values = places
            .iter()
            .any(|it| !is_defaults(it) && it.mismatch.is_none());
        prefer(&mut places, |it| is_defaults(it) != has_values);
    }
    prefer(&mut places, |it| !it.editable.is_empty());
    if let [first, second, ..] = &places[..] {
        let (first, second) = (&first.unit.label, &second.unit.label);
        return Err(format!(
            "both {first} and {second} make it; give the path of the one that is deployed"
        ));
    }
    let Some(place) = places.pop() else {
        unread.extend(repository.files.unread.iter().cloned());
        let first = unread
            .first()
            .map_or(String::new(), |why| format!(", but {why}"));
        return Err(format!("no file under this path makes it{first}"));
    };
    match &place.mismatch {
        Some(mismatch) if !place.is_certain => Err(format!(
            "{} names no namespace and has {mismatch}, so it may be another's",
            place.unit.label
        )),
        _ => Ok(place),
    }
}

/// Keeps those that pass, if any does.
fn prefer(places: &mut Vec<Place>, passes: impl Fn(&Place) -> bool) {
    if places.iter().any(&passes) {
        places.retain(passes);
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// Spares the rendering of what is outside the path, and the download of other namespaces' charts.
fn may_make(repository: &Repository, unit: &Unit, target: &Target) -> bool {
    let may_edit = |path: &PathBuf| repository.files.may_edit(path);
    let release = unit
        .release(repository, &Default::default(), &Edits::new())
        .ok()
        .flatten();
    let is_elsewhere = matches!(unit.form, Form::Carried { .. })
        && release.as_ref().is_some_and(|it| {
            matches!(it.chart, Chart::Remote(_))
                && ![&target.namespace, SOME_NAMESPACE].contains(&&it.namespace[..])
        });
    let is_reached = unit
        .source()
        .is_some_and(|it| it.inputs.iter().any(may_edit))
        || release.is_some_and(|it| {
            it.values_files().any(may_edit)
                || matches!(&it.chart, Chart::Local(chart) if may_edit(&chart.join(CHART_VALUES)))
        });
    is_reached && !is_elsewhere
}

fn places_in<'a>(
    repository: &'a Repository,
    unit: &'a Unit,
    target: &Target,
) -> Result<Vec<Place<'a>>, Refusal> {
    let (none, mut places) = (Edits::new(), Vec::new());
    for release_name in release_names(repository, unit, target)? {
        let names = [release_name, target.namespace.clone()];
        let release = unit.release(repository, &names, &none)?;
        let objects = unit.render(repository, &names, &none)?;
        for (index, workload) in objects.iter().enumerate() {
            let is_it =
                object::kind(workload) == target.kind && object::name(workload) == target.name;
            let Some(container) = is_it.then(|| object::container(workload, target)).flatten()
            else {
                continue;
            };
            let namespace = match (&unit.form, &release) {
                (Form::Manifests(source), _) => source.namespace_of(workload),
                (_, release) => {
                    object::namespace(workload).or(release.as_ref().map(|it| &it.namespace[..]))
                }
            };
            let namespace = namespace.filter(|it| *it != SOME_NAMESPACE);
            if namespace.is_none_or(|it| it == target.namespace) {
                places.push(Place {
                    unit,
                    editable: editable(repository, unit),
                    names: names.clone(),
                    index,
                    is_certain: namespace.is_some() && !matches!(unit.form, Form::Loose { .. }),
                    mismatch: get(workload, &container).and_then(|it| mismatch(it, target)),
                });
            }
        }
        if !places.is_empty() {
            break;
        }
    }
    Ok(places)
}

/// A workload's name starts with its release's, unless the chart fixes it.
fn release_names(
    repository: &Repository,
    unit: &Unit,
    target: &Target,
) -> Result<Vec<String>, Refusal> {
    let Form::Loose { chart, .. } = &unit.form else {
        return Ok(vec![String::new()]);
    };
    let objects = unit.render(
        repository,
        &[SOME_RELEASE.into(), SOME_NAMESPACE.into()],
        &Edits::new(),
    )?;
    let may_be = |workload: &Value| {
        let spec = get(workload, &object::pod_spec(&target.kind)).unwrap_or(&Value::Null);
        let is_its = |it: &Value| {
            let name = object::text(it, "/name");
            target.change.owner.name().is_none_or(|it| it == name) || name.contains(SOME_RELEASE)
        };
        let mut containers = object::CONTAINER_LISTS
            .iter()
            .filter_map(|it| spec[it].as_array())
            .flatten();
        object::kind(workload) == target.kind && containers.any(is_its)
    };
    let ends = target
        .name
        .match_indices('-')
        .map(|(end, _)| end)
        .chain([target.name.len()]);
    let chart = object::text(repository.files.first(&chart.join(CHART)), "/name");
    let is_valid = |name: &&str| name.len() <= 53;
    let names = ends
        .map(|end| &target.name[..end])
        .chain([chart])
        .filter(is_valid)
        .map(String::from);
    Ok(names.filter(|_| objects.iter().any(may_be)).collect())
}

fn editable(repository: &Repository, unit: &Unit) -> Vec<PathBuf> {
    let release_of = |unit: &Unit| {
        unit.release(repository, &Default::default(), &Edits::new())
            .ok()
            .flatten()
    };
    let mut paths = Vec::new();
    if let Some(release) = release_of(unit) {
        let carrier = unit.carrier(repository, &Edits::new());
        let is_bare =
            release.layers.is_empty() && !carrier.as_ref().is_some_and(release::is_helm_release);
        if let (Chart::Local(chart), true) = (&release.chart, is_bare) {
            paths.push(chart.join(CHART_VALUES));
        }
        paths.extend(release.values_files().cloned());
        let others = repository
            .units
            .iter()
            .filter(|it| !std::ptr::eq(*it, unit) && it.source().is_some());
        let others = Vec::from_iter(others.filter_map(release_of));
        paths.retain(|path| carrier.is_none() || !others.iter().any(|it| it.reads(path)));
    }
    paths.extend(
        unit.source()
            .into_iter()
            .flat_map(|source| source.own.clone()),
    );
    paths
        .retain(|path| repository.files.may_edit(path) && repository.files.yaml.contains_key(path));
    paths
}

pub fn slot(amount: &Amount) -> Vec<Step> {
    Step::keys(&["resources", amount.side.key(), amount.resource.key()])
}

fn mismatch(container: &Value, target: &Target) -> Option<String> {
    target.running.iter().find_map(|running| {
        let (written, value) = (
            object::quantity(get(container, &slot(running))?)?,
            running.value?,
        );
        let mut advised = target
            .change
            .amounts
            .iter()
            .filter(|it| slot(it) == slot(running));
        // What runs is known through the kernel, which rounds it.
        let is_running = (written.as_f64() - value.as_f64()).abs() <= 0.05 * value.as_f64();
        let (side, resource) = (running.side.key(), running.resource.key());
        (!is_running && !advised.any(|it| it.value == Some(written)))
            .then(|| format!("{side}.{resource} {written} where {value} runs"))
    })
}
