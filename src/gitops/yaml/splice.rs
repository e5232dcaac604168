//! The smallest change of the text that gives one value.

use std::ops::Range;

use serde_json::{Value, json};
use serde_saphyr::granit_parser::ScalarStyle;

use super::emit::{Manner, column, may_be_plain, takes_lines};
use super::path::{Step, get};
use super::tree::{self, MERGE, Node, Shape, line_start};

/// `text`, with what the documents `wanted` have at `route`. The caller checks the result.
pub(super) fn towards(text: &str, route: &[Step], wanted: &Value) -> Option<String> {
    let roots = tree::parse(text).ok()?;
    let is_met = get(&roots.iter().map(Node::data).collect(), route) == get(wanted, route);
    let (&Step::Index(document), route) = route.split_first()? else {
        return None;
    };
    let (root, wanted) = (roots.get(document), wanted.get(document)?);
    let splicer = Splicer {
        text,
        manner: Manner::of(text, root),
    };
    match root.filter(|root| !root.bytes.is_empty()) {
        _ if is_met => Some(text.into()),
        Some(root) => splicer.descend(root, route, wanted),
        None => {
            let end = text.trim_end_matches(['\r', '\n']).len();
            Some(splicer.with_lines_after(end, 0, &splicer.manner.block(wanted)))
        }
    }
}

struct Splicer<'a> {
    text: &'a str,
    manner: Manner,
}

impl Splicer<'_> {
    /// `wanted` is the data that `node` is to have.
    fn descend(&self, node: &Node, route: &[Step], wanted: &Value) -> Option<String> {
        let (step, rest) = route.split_first()?;
        let new = get(wanted, &route[..1]);
        let Some(position) = node.position(step) else {
            return self.append(node, step, new?);
        };
        let (key, child) = match &node.shape {
            Shape::Map { entries, .. } => (Some(&entries[position].0), &entries[position].1),
            Shape::List { items, .. } => (None, &items[position]),
            _ => return None,
        };
        let Some(new) = new else {
            return self.remove(node, position);
        };
        let has_children = match &child.shape {
            Shape::Map { entries, .. } => !entries.is_empty(),
            Shape::List { items, .. } => !items.is_empty(),
            _ => false,
        };
        match has_children && !rest.is_empty() {
            true => self.descend(child, rest, new),
            false => self.replace(key, child, new, node.is_flow()),
        }
    }

    fn replace(
        &self,
        key: Option<&Node>,
        old: &Node,
        new: &Value,
        in_flow: bool,
    ) -> Option<String> {
        let text = self.text;
        let (bytes, gap) = match old.bytes.is_empty() {
            true => (self.after_colon(key?).map(|at| at..at)?, " "),
            false => (old.bytes.clone(), ""),
        };
        let merged = self.as_merge(old, new);
        let Some(key) = key.filter(|_| !in_flow && takes_lines(new)) else {
            let written = match merged {
                Some((merge, own)) => format!("{{{merge}, {}", &self.manner.flow(&own)[1..]),
                None => self.quoted_like(old, new),
            };
            return Some(self.with(bytes, &format!("{gap}{written}")));
        };
        let lines = match merged {
            Some((merge, own)) => [vec![merge], self.manner.block(&own)].concat(),
            None => self.manner.block(new),
        };
        let indent = column(text, key.bytes.start) + self.manner.indent;
        let mut edited = self.with_lines_after(bytes.end, indent, &lines);
        let start = text[..bytes.start].trim_end_matches([' ', '\t']).len();
        edited.replace_range(start..bytes.end, "");
        Some(edited)
    }

    /// An alias of a mapping stays, as a merge under the keys that differ.
    fn as_merge(&self, old: &Node, new: &Value) -> Option<(String, Value)> {
        let shared = old.is_alias().then(|| old.data())?;
        let (shared, new) = (shared.as_object()?, new.as_object()?);
        let own = new
            .clone()
            .into_iter()
            .filter(|(key, value)| shared.get(key) != Some(value));
        let merge = format!("{MERGE}: {}", &self.text[old.bytes.clone()]);
        let keeps_all = shared.keys().all(|key| new.contains_key(key));
        keeps_all.then(|| (merge, Value::Object(own.collect())))
    }

    fn quoted_like(&self, old: &Node, new: &Value) -> String {
        match (&old.shape, new.as_str()) {
            (
                Shape::Scalar {
                    style: ScalarStyle::DoubleQuoted,
                    ..
                },
                Some(_),
            ) => new.to_string(),
            (
                Shape::Scalar {
                    style: ScalarStyle::SingleQuoted,
                    ..
                },
                Some(text),
            ) if !text.contains(char::is_control) => {
                format!("'{}'", text.replace('\'', "''"))
            }
            // Flags, such as a JVM's, that stood bare stay so.
            (
                Shape::Scalar {
                    style: ScalarStyle::Plain,
                    text: was,
                    ..
                },
                Some(text),
            ) if was.starts_with('-') && are_flags(text) => text.into(),
            _ => self.manner.flow(new),
        }
    }

    fn append(&self, node: &Node, step: &Step, new: &Value) -> Option<String> {
        let (last, start, inline, block) = match (&node.shape, step) {
            (Shape::Map { entries, .. }, Step::Key(key)) => (
                self.end_of(entries.last()?)?,
                entries.first()?.0.bytes.start,
                self.manner.flow_entry(key, new),
                json!({key: new}),
            ),
            (Shape::List { items, .. }, _) => {
                let first = items.first()?.bytes.start;
                let dash = self.dash_before(first).unwrap_or(first);
                (
                    items.last()?.bytes.end,
                    dash,
                    self.manner.flow(new),
                    json!([new]),
                )
            }
            _ => return None,
        };
        Some(match node.is_flow() {
            true => self.with(last..last, &format!(", {inline}")),
            false => {
                self.with_lines_after(last, column(self.text, start), &self.manner.block(&block))
            }
        })
    }

    fn remove(&self, node: &Node, position: usize) -> Option<String> {
        let (text, Shape::Map { entries, is_flow }) = (self.text, &node.shape) else {
            return None;
        };
        let (start, end) = (
            entries[position].0.bytes.start,
            self.end_of(&entries[position])?,
        );
        let after = |gap: &[char]| text.len() - text[end..].trim_start_matches(gap).len();
        let line = line_start(text, start);
        let is_alone = text[line..start].trim().is_empty();
        let bytes = match position.checked_sub(1) {
            Some(before) if *is_flow => self.end_of(&entries[before])?..end,
            None if *is_flow => start..after(&[' ', ',']),
            // A comment on its line stays.
            _ if !is_alone || !text[end..self.line_end(end)].trim().is_empty() => {
                start..after(&[' ', '\t'])
            }
            _ => {
                let above = text[..line].strip_suffix('\n').unwrap_or(&text[..line]);
                above.trim_end_matches('\r').len()..self.line_end(end)
            }
        };
        let mut edited = self.with(bytes, "");
        if entries.len() == 1 && !is_flow {
            // Nothing at all would be null, and not an empty mapping.
            edited.insert_str(self.key_before(start)?, " {}");
        }
        Some(edited)
    }

    /// The end of the last line before `at` that holds more than a comment, without its comment.
    fn key_before(&self, at: usize) -> Option<usize> {
        let mut end = line_start(self.text, at);
        loop {
            let start = line_start(self.text, end.checked_sub(1)?);
            let line = self.text[start..end].split('#').next()?.trim_end();
            if !line.is_empty() {
                return Some(start + line.len());
            }
            end = start;
        }
    }

    fn dash_before(&self, mut at: usize) -> Option<usize> {
        loop {
            let start = line_start(self.text, at);
            let line = self.text[start..at].trim_start();
            if line.starts_with('-') {
                return Some(at - line.len());
            }
            at = self.text[..start].rfind('\n')?;
        }
    }

    fn after_colon(&self, key: &Node) -> Option<usize> {
        let rest = self.text[key.bytes.end..].trim_start().strip_prefix(':')?;
        Some(self.text.len() - rest.len())
    }

    fn end_of(&self, (key, value): &(Node, Node)) -> Option<usize> {
        match value.bytes.is_empty() {
            true => self.after_colon(key),
            false => Some(value.bytes.end),
        }
    }

    fn line_end(&self, at: usize) -> usize {
        let length = self.text[at..].find(['\r', '\n']);
        length.map_or(self.text.len(), |length| at + length)
    }

    fn with(&self, bytes: Range<usize>, new: &str) -> String {
        [&self.text[..bytes.start], new, &self.text[bytes.end..]].concat()
    }

    fn with_lines_after(&self, at: usize, indent: usize, lines: &[String]) -> String {
        let end = self.line_end(at);
        let is_crlf = self.text[end..].starts_with('\r')
            || (end == self.text.len() && self.text.contains("\r\n"));
        let start = if is_crlf { "\r\n" } else { "\n" }.to_owned() + &" ".repeat(indent);
        let lines = String::from_iter(lines.iter().map(|line| format!("{start}{line}")));
        match self.text.is_empty() {
            true => format!("{}\n", lines.trim_start()),
            false => self.with(end..end, &lines),
        }
    }
}

fn are_flags(text: &str) -> bool {
    let is_flag = |word: &str| {
        let name = word.trim_start_matches('-').replace([':', '=', '+'], "");
        word.starts_with('-') && !word.ends_with(':') && may_be_plain(&name)
    };
    text.split(' ').all(is_flag)
}
