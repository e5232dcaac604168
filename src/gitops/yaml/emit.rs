//! New values, written in the manner of the file that they go into.

use serde_json::Value;

use super::tree::{self, Node, Shape};

pub(super) struct Manner {
    pub indent: usize,
    pub is_json: bool,
}

/// One document in block style.
pub fn to_text(value: &Value) -> String {
    let manner = Manner {
        indent: 2,
        is_json: false,
    };
    manner.block(value).join("\n") + "\n"
}

impl Manner {
    pub fn of(text: &str, root: Option<&Node>) -> Self {
        Self {
            indent: root.and_then(|root| indent(text, root)).unwrap_or(2),
            is_json: root.is_some_and(Node::is_flow),
        }
    }

    pub fn flow(&self, value: &Value) -> String {
        match value {
            Value::String(text) if !self.is_json && may_be_plain(text) => text.clone(),
            Value::Array(items) => {
                let items = Vec::from_iter(items.iter().map(|item| self.flow(item)));
                format!("[{}]", items.join(", "))
            }
            Value::Object(_) => {
                let entries = entries(value).map(|(key, value)| self.flow_entry(key, value));
                format!("{{{}}}", Vec::from_iter(entries).join(", "))
            }
            _ => value.to_string(),
        }
    }

    pub fn flow_entry(&self, key: &str, value: &Value) -> String {
        format!("{}: {}", self.flow(&key.into()), self.flow(value))
    }

    /// Lines, with no indentation in common.
    pub fn block(&self, value: &Value) -> Vec<String> {
        match value {
            _ if !takes_lines(value) => vec![self.flow(value)],
            Value::Array(items) => {
                let dashed =
                    |(index, line)| format!("{} {line}", if index == 0 { '-' } else { ' ' });
                let item = |item| self.block(item).into_iter().enumerate().map(dashed);
                items.iter().flat_map(item).collect()
            }
            _ => entries(value)
                .flat_map(|(key, value)| self.entry(key, value))
                .collect(),
        }
    }

    fn entry(&self, key: &str, value: &Value) -> Vec<String> {
        let name = self.flow(&key.into());
        let (head, body) = match value.as_str() {
            _ if takes_lines(value) => (format!("{name}:"), self.block(value)),
            Some(text) if text.contains('\n') && !text.ends_with('\n') => (
                format!("{name}: |-"),
                text.lines().map(Into::into).collect(),
            ),
            _ => return vec![self.flow_entry(key, value)],
        };
        let body = body.iter().map(|line| " ".repeat(self.indent) + line);
        [head].into_iter().chain(body).collect()
    }
}

pub(super) fn takes_lines(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
        _ => false,
    }
}

/// What says which thing it is comes first.
fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let mut entries = Vec::from_iter(value.as_object().into_iter().flatten());
    let first = ["apiVersion", "kind", "name", "target", "requests"];
    entries.sort_by_key(|(key, _)| first.iter().position(|it| it == key).unwrap_or(first.len()));
    entries.into_iter().map(|(key, value)| (&key[..], value))
}

/// A word, or a quantity with a unit. Anything else may mean something to some YAML reader.
pub(super) fn may_be_plain(text: &str) -> bool {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && !["y", "Y", "n", "N"].contains(&text);
    let has_unit = text.starts_with(|c: char| c.is_ascii_digit())
        && text.ends_with(['m', 'i', 'k', 'M', 'G', 'T', 'B'])
        && !text.starts_with("0x");
    (is_word || has_unit)
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && tree::typed(text).is_string()
}

pub(super) fn column(text: &str, at: usize) -> usize {
    text[tree::line_start(text, at)..at].chars().count()
}

/// By how much the first mapping within a mapping is indented.
fn indent(text: &str, node: &Node) -> Option<usize> {
    let Shape::Map {
        entries,
        is_flow: false,
    } = &node.shape
    else {
        return None;
    };
    entries.iter().find_map(|(key, value)| match &value.shape {
        Shape::Map {
            entries,
            is_flow: false,
        } => {
            let inner = column(text, entries.first()?.0.bytes.start);
            inner
                .checked_sub(column(text, key.bytes.start))
                .filter(|&it| it > 0)
        }
        _ => None,
    })
}
