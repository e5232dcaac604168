//! Finding where a value comes from, by putting marks in its possible sources and rendering.

use std::path::PathBuf;

use super::object;
use super::proof::{Field, Goal};
use super::yaml::{self, Route, get};
use crate::analysis::advice::Resource;

/// The most renderings that one search may take.
const MAX_TRIALS: usize = 16;
/// Marks are valid amounts, for charts that check them or compute with them.
const FIRST_MARK: usize = 70_001;

pub fn mark(field: &Field, index: usize) -> String {
    match field.resource {
        Some(Resource::Cpu) => format!("{}m", FIRST_MARK + index),
        Some(Resource::Memory) => format!("{}Mi", FIRST_MARK + index),
        None => format!("cgsight-mark-{index}"),
    }
}

/// Which of `count` candidates feeds a field. `trial` marks those that it is given, and returns the
/// rendered field. Marks that break the rendering are sorted out by halves.
pub fn search(
    field: &Field,
    count: usize,
    trial: impl Fn(&[usize]) -> Option<Option<String>>,
) -> Option<usize> {
    let all = Vec::from_iter(0..count);
    let mut sets = vec![&all[..]];
    for _ in 0..MAX_TRIALS {
        let set = sets.pop().filter(|set| !set.is_empty())?;
        match trial(set) {
            Some(value) => {
                let is_it = |index: &usize| {
                    value
                        .as_ref()
                        .is_some_and(|it| field.is_same(it, &mark(field, *index)))
                };
                if let Some(found) = set.iter().copied().find(is_it) {
                    return Some(found);
                }
            }
            None if set.len() > 1 => sets.extend(set.chunks(set.len().div_ceil(2)).rev()),
            None => {}
        }
    }
    None
}

/// Whether a value with `context` before it could be the field's. A bare 1 is seldom a CPU limit.
pub fn may_feed(field: &Field, text: &str, context: &str) -> bool {
    let is_bare = field.resource.is_some() && text.parse::<f64>().is_ok();
    field
        .old
        .as_ref()
        .is_some_and(|old| field.is_same(old, text))
        && (!is_bare
            || ["cpu", "mem"]
                .iter()
                .any(|it| context.to_lowercase().contains(it)))
}

/// The value in an editable file that the field has today.
pub fn trace(goal: &Goal, field: &Field) -> Option<(PathBuf, Route)> {
    const CONTEXT_LINES: usize = 2;
    let mut candidates = Vec::new();
    for path in goal.place.editable.iter().filter(|_| field.old.is_some()) {
        let text = goal.repository.files.text(path, &goal.edits);
        let may_feed = |scalar: &yaml::Scalar| {
            let lines = text[..scalar.bytes.start].rsplit('\n').take(CONTEXT_LINES);
            may_feed(field, &scalar.text, &String::from_iter(lines))
        };
        candidates.extend(
            yaml::scalars(text)
                .into_iter()
                .filter(may_feed)
                .map(|it| (path, it)),
        );
    }
    let found = search(field, candidates.len(), |marked| {
        let mut edits = goal.edits.clone();
        for &index in marked.iter().rev() {
            let (path, scalar) = &candidates[index];
            let text = goal.repository.files.text(path, &goal.edits);
            let text = edits
                .entry(path.to_path_buf())
                .or_insert_with(|| text.into());
            text.replace_range(scalar.bytes.clone(), &format!("\"{}\"", mark(field, index)));
        }
        let objects = goal.render(&edits).ok()?;
        Some(get(goal.container_in(&objects)?, &field.route).and_then(object::scalar))
    })?;
    let (path, scalar) = candidates.swap_remove(found);
    Some((path.clone(), scalar.route))
}
