//! The edits that might give a container its advice, the smallest first.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::files::Attempt;
use super::proof::{Field, Goal};
use super::units::{Form, Source};
use super::yaml::{self, Edit, Route, Step, get};
use super::{Refusal, helm_values, marks, object, release};

pub fn of(goal: &Goal) -> Result<Vec<Attempt>, Refusal> {
    let (mut traced, mut untraced) = (Attempt::new(), Vec::new());
    for field in &goal.fields {
        match marks::trace(goal, field) {
            Some((path, route)) => traced.push((path, field.edit(route))),
            None => untraced.push(field.clone()),
        }
    }
    let mut attempts = match untraced.is_empty() {
        true => vec![Attempt::new()],
        false => placed(goal, &untraced)?,
    };
    attempts
        .iter_mut()
        .for_each(|attempt| attempt.extend(traced.clone()));
    // A traced value may feed something else too, or hide another that would take its place.
    if !traced.is_empty() {
        attempts.extend(placed(goal, &goal.fields).unwrap_or_default());
    }
    Ok(attempts)
}

/// Ways to set the fields, wherever their values come from today.
fn placed(goal: &Goal, fields: &[Field]) -> Result<Vec<Attempt>, Refusal> {
    let (unit, editable) = (goal.place.unit, &goal.place.editable);
    let release = unit.release(goal.repository, &goal.place.names, &goal.edits)?;
    let Some(release) = release.filter(|_| !editable.is_empty()) else {
        let edit = |field: &Field| field.edit([&goal.container[..], &field.route].concat());
        let edits = Vec::from_iter(fields.iter().map(edit));
        let attempts = unit
            .source()
            .map(|source| of_object(goal, source, &goal.workload, &edits));
        return Ok(attempts.unwrap_or_default());
    };
    let mut attempts = Vec::new();
    let [alone, whole] = helm_values::edits(goal, &release, fields)?;
    for edits in [alone, whole] {
        let is_values = |path: &&PathBuf| release.reads(path);
        let mut holders = Vec::from_iter(
            editable
                .iter()
                .filter(is_values)
                .map(|it| (it.clone(), vec![Step::Index(0)])),
        );
        let mut inline = Vec::new();
        if let (Form::Carried { source, route, .. }, Some(carrier)) =
            (&unit.form, unit.carrier(goal.repository, &goal.edits))
        {
            let start = inline_values(&carrier, route);
            inline = of_object(
                goal,
                source,
                &carrier,
                &Vec::from_iter(edits.iter().map(|it| it.under(&start))),
            );
            holders.extend(values_of_config_maps(goal, &carrier));
        }
        attempts.extend(
            holders
                .iter()
                .rev()
                .flat_map(|(path, start)| both_ways(path, start, &edits)),
        );
        attempts.extend(inline);
    }
    attempts.dedup();
    Ok(attempts)
}

/// The route to the values in a HelmRelease, or in the source at `source` of an Application.
fn inline_values(carrier: &Value, source: &Route) -> Route {
    if release::is_helm_release(carrier) {
        return Step::keys(&["spec", "values"]);
    }
    let helm = get(carrier, source).map_or(&Value::Null, |it| &it["helm"]);
    let rest = match helm["valuesObject"].is_null() && object::stated(helm, "/values").is_some() {
        true => vec![Step::key("values"), Step::Inside, Step::Index(0)],
        false => Step::keys(&["valuesObject"]),
    };
    [source.clone(), Step::keys(&["helm"]), rest].concat()
}

/// The files that a HelmRelease's `valuesFrom` may be generated from.
fn values_of_config_maps(goal: &Goal, carrier: &Value) -> Vec<(PathBuf, Route)> {
    let references = object::items(carrier, "/spec/valuesFrom");
    let is_last = !references.is_empty() && references.iter().all(|it| it["kind"] == "ConfigMap");
    let mut holders = Vec::new();
    for path in goal.place.editable.iter().filter(|_| is_last) {
        let generators = object::items(goal.repository.files.first(path), "/configMapGenerator");
        let is_used = |it: &&Value| {
            references
                .iter()
                .any(|to| object::text(to, "/name").contains(object::text(it, "/name")))
        };
        let names = generators
            .iter()
            .filter(is_used)
            .flat_map(|it| object::items(it, "/files"));
        let names = names.filter_map(|it| it.as_str()?.rsplit('=').next());
        let paths = names.filter_map(|name| path.with_file_name(name).canonicalize().ok());
        holders.extend(
            paths
                .filter(|it| goal.place.editable.contains(it))
                .map(|it| (it, vec![Step::Index(0)])),
        );
    }
    holders
}

/// Where something else would fill the gap, a value is removed by a null.
fn both_ways(path: &Path, start: &[Step], edits: &[Edit]) -> Vec<Attempt> {
    let deleting = Attempt::from_iter(edits.iter().map(|edit| (path.into(), edit.under(start))));
    let mut nulling = deleting.clone();
    for (_, edit) in &mut nulling {
        edit.value.get_or_insert(Value::Null);
    }
    let mut both = vec![deleting, nulling];
    both.dedup();
    both
}

/// Ways to edit an object that `source` renders: where it is defined or patched, or by a new patch.
fn of_object(goal: &Goal, source: &Source, rendered: &Value, edits: &[Edit]) -> Vec<Attempt> {
    let files = &goal.repository.files;
    // An overlay may add to its name.
    let may_be = |it: &Value| {
        it["kind"] == rendered["kind"]
            && !object::name(it).is_empty()
            && object::name(rendered).contains(object::name(it))
    };
    let mut holders = Vec::new();
    for path in goal.place.editable.iter().rev() {
        let documents = files.documents_after(path, &goal.edits);
        let found = objects_in(&documents)
            .into_iter()
            .rev()
            .filter(|(_, it)| may_be(it));
        holders.extend(found.map(|(route, it)| (path, route, object::name(&it).len())));
    }
    holders.sort_by_key(|(.., length)| std::cmp::Reverse(*length));
    let mut attempts = Vec::from_iter(
        holders
            .iter()
            .flat_map(|(path, route, _)| both_ways(path, route, edits)),
    );

    for (path, beneath) in source
        .overlays
        .iter()
        .filter(|(it, _)| goal.place.editable.contains(it))
    {
        let defined = beneath
            .iter()
            .flat_map(|it| object::all_in(files.documents(it)));
        let mut names = Vec::from_iter(defined.filter(|it| may_be(it)).map(object::name));
        names.sort_by_key(|name| std::cmp::Reverse(name.len()));
        let is_outermost = path.parent() == Some(&source.folder);
        names.extend(is_outermost.then(|| object::name(rendered)));
        names.dedup();
        let kustomization = files
            .documents_after(path, &goal.edits)
            .into_iter()
            .next()
            .unwrap_or_default();
        let next = Step::Index(object::items(&kustomization, "/patches").len());
        let namespaces = [None].into_iter().chain(
            object::namespace(rendered)
                .filter(|_| is_outermost)
                .map(Some),
        );
        for (namespace, name) in namespaces.flat_map(|it| names.iter().map(move |name| (it, name)))
        {
            let route = vec![Step::Index(0), Step::key("patches"), next.clone()];
            let entry = new_patch(rendered, name, namespace, edits);
            attempts.extend(entry.map(|entry| vec![(path.clone(), Edit::set(route, entry))]));
        }
    }
    attempts
}

/// With the patches that a kustomization has inline.
fn objects_in(documents: &[Value]) -> Vec<(Route, Value)> {
    let mut found = Vec::new();
    for (index, document) in documents.iter().enumerate() {
        let start = [Step::Index(index)];
        found.extend(
            object::unlisted(document)
                .into_iter()
                .map(|(route, it)| ([&start[..], &route].concat(), it.clone())),
        );
        for (index, entry) in object::items(document, "/patches").iter().enumerate() {
            let way = [
                Step::key("patches"),
                Step::Index(index),
                Step::key("patch"),
                Step::Inside,
            ];
            let inner =
                objects_in(&yaml::documents(object::text(entry, "/patch")).unwrap_or_default());
            found.extend(
                inner
                    .into_iter()
                    .map(|(route, it)| ([&start[..], &way, &route].concat(), it)),
            );
        }
    }
    found
}

fn new_patch(
    rendered: &Value,
    name: &str,
    namespace: Option<&str>,
    edits: &[Edit],
) -> Option<Value> {
    let mut patch = json!({"apiVersion": rendered["apiVersion"], "kind": rendered["kind"], "metadata": {"name": name}});
    for edit in edits {
        // kustomize moves the items that a patch names to the front, so those before them are named too.
        for (at, step) in edit.route.iter().enumerate() {
            let is_ordered = edit.route[at - usize::from(at > 0)] != Step::key("env")
                || edit.value.iter().any(|it| it.to_string().contains("$("));
            let list = get(rendered, &edit.route[..at]).and_then(Value::as_array);
            let names = list
                .into_iter()
                .flatten()
                .map(|it| object::text(it, "/name"));
            let names = names.filter(|_| is_ordered && matches!(step, Step::Named(_)));
            for name in names.take_while(|name| *step != Step::Named((*name).into())) {
                let route = [
                    &edit.route[..at],
                    &[Step::Named(name.into()), Step::key("name")],
                ]
                .concat();
                Edit::set(route, name).apply(&mut patch)?;
            }
        }
        Edit::set(edit.route.clone(), edit.value.clone()).apply(&mut patch)?;
    }
    let mut target = json!({"kind": rendered["kind"], "name": name});
    if let Some(namespace) = namespace {
        target["namespace"] = namespace.into();
    }
    Some(json!({"target": target, "patch": yaml::to_text(&patch).trim_end()}))
}
