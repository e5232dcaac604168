//! Changes values in YAML and leaves every other byte alone.
//!
//! The parser gives the place of each value, and an edit is a splice there. The result is parsed
//! again, and is refused unless it holds exactly the data that was asked for.

mod emit;
mod path;
mod splice;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::Range;

use serde_json::Value;

pub use emit::to_text;
pub use path::{Edit, Route, Step, get};
use tree::{Node, Shape};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it is not valid YAML: {0}")]
    Invalid(String),
    #[error("an anchor shares the value with another part of the file")]
    Shared,
    #[error("the value is written in a form that cannot be edited in place")]
    Form,
}

/// The data of each document, with aliases and merges resolved.
pub fn documents(text: &str) -> Result<Vec<Value>, Error> {
    Ok(tree::parse(text)?.iter().map(Node::data).collect())
}

/// Each route starts with the index of a document.
pub fn edit(text: &str, edits: &[Edit]) -> Result<String, Error> {
    let (inner, outer): (Vec<&Edit>, _) = edits.iter().partition(|it| it.inside().is_some());
    let mut text = edit_data(text, outer)?;
    for edit in inner {
        text = edit_inside(&text, edit)?;
    }
    Ok(text)
}

fn edit_data(text: &str, mut edits: Vec<&Edit>) -> Result<String, Error> {
    let roots = tree::parse(text)?;
    // An anchor goes first, so that its aliases follow it if they are to have the same value.
    edits.sort_by_key(|edit| tree::find(&roots, &edit.route).is_none_or(Node::is_alias));
    let mut wanted = Value::from_iter(roots.iter().map(Node::data));
    let mut text = text.to_owned();
    for edit in edits.into_iter().cloned() {
        for edit in edit.in_the_manner_of(&wanted) {
            edit.apply(&mut wanted).ok_or(Error::Form)?;
            text = splice::towards(&text, &edit.route, &wanted).ok_or(Error::Form)?;
        }
    }
    match Value::from(documents(&text).map_err(|_| Error::Form)?) == wanted {
        true => Ok(text),
        false if roots.iter().any(Node::has_alias) => Err(Error::Shared),
        false => Err(Error::Form),
    }
}

/// The lines of a literal block are themselves YAML, only indented.
fn edit_inside(text: &str, edit: &Edit) -> Result<String, Error> {
    let (outer, inner) = edit.inside().ok_or(Error::Form)?;
    let roots = tree::parse(text)?;
    let lines = tree::find(&roots, outer).and_then(|node| node.literal_lines(text));
    let lines = lines.ok_or(Error::Form)?;
    let block = self::edit(&text[lines.clone()], &[inner])?;
    let mut edited = text.to_owned();
    edited.replace_range(lines, &block);

    let after = Value::from(documents(&edited).map_err(|_| Error::Form)?);
    let string = get(&after, outer).ok_or(Error::Form)?;
    let mut wanted = Value::from_iter(roots.iter().map(Node::data));
    Edit::set(outer.to_vec(), string.clone()).apply(&mut wanted);
    let is_whole = documents(string.as_str().unwrap_or_default())? == documents(&block)?;
    (after == wanted && is_whole)
        .then_some(edited)
        .ok_or(Error::Form)
}

/// A value as it is written in a file.
pub struct Scalar {
    pub route: Route,
    pub text: String,
    /// With its quotes.
    pub bytes: Range<usize>,
}

/// Those within literal blocks that hold YAML too.
pub fn scalars(text: &str) -> Vec<Scalar> {
    fn visit(text: &str, node: &Node, route: Route, found: &mut Vec<Scalar>) {
        let child = |step| [&route[..], &[step]].concat();
        match &node.shape {
            Shape::Alias(_) => {}
            Shape::Map { entries, .. } => {
                for (key, value) in entries {
                    visit(text, value, child(Step::key(key.text())), found);
                }
            }
            Shape::List { items, .. } => {
                for (index, item) in items.iter().enumerate() {
                    visit(text, item, child(Step::Index(index)), found);
                }
            }
            Shape::Scalar { .. } => match node.literal_lines(text) {
                Some(lines) if route.len() < tree::MAX_DEPTH => {
                    let inner = scalars(&text[lines.clone()]).into_iter();
                    found.extend(inner.map(|it| Scalar {
                        route: [child(Step::Inside), it.route].concat(),
                        bytes: lines.start + it.bytes.start..lines.start + it.bytes.end,
                        text: it.text,
                    }));
                }
                _ => found.push(Scalar {
                    route,
                    text: node.text().into(),
                    bytes: node.bytes.clone(),
                }),
            },
        }
    }
    let mut found = Vec::new();
    for (index, root) in tree::parse(text).unwrap_or_default().iter().enumerate() {
        visit(text, root, vec![Step::Index(index)], &mut found);
    }
    found
}
