//! A YAML or JSON value that knows its line.

use std::rc::Rc;

/// Cheap to clone: an alias shares its anchor's value.
#[derive(Clone, Debug)]
pub struct Node {
    /// For a value in a mapping, the line of its key.
    pub line: usize,
    pub(super) value: Rc<Value>,
}

#[derive(Debug)]
pub(super) enum Value {
    Null,
    /// Unquoted, so it may be a number or a boolean as well as text.
    Plain(Box<str>),
    Quoted(Box<str>),
    List(Box<[Node]>),
    /// Sorted by key, and each key is text. A tree map would take ten times the memory.
    Map(Box<[(Rc<Value>, Node)]>),
}

impl Value {
    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Plain(text) | Self::Quoted(text) => Some(text),
            _ => None,
        }
    }
}

impl Node {
    pub(super) fn is_null(&self) -> bool {
        matches!(*self.value, Value::Null)
    }

    pub fn text(&self) -> Option<&str> {
        self.value.text()
    }

    /// A list's items; none for anything else.
    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &*self.value {
            items
        } else {
            &[]
        }
    }

    /// A mapping's entries; none for anything else.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        let pairs = self.pairs().iter();
        pairs.filter_map(|(key, node)| Some((key.text()?, node)))
    }

    pub(super) fn pairs(&self) -> &[(Rc<Value>, Node)] {
        match &*self.value {
            Value::Map(pairs) => pairs,
            _ => &[],
        }
    }

    /// The value under one key, which may hold dots.
    pub fn get(&self, key: &str) -> Option<&Node> {
        match &*self.value {
            Value::Map(pairs) => {
                let found = pairs.binary_search_by_key(&Some(key), |(name, _)| name.text());
                Some(&pairs[found.ok()?].1)
            }
            Value::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// The value at a path such as `spec.containers[0].resources`, unless it is null.
    pub fn at(&self, path: &str) -> Option<&Node> {
        steps(path)
            .try_fold(self, Node::get)
            .filter(|node| !node.is_null())
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.at(path)?.text()
    }

    pub fn is_true_at(&self, path: &str) -> bool {
        matches!(
            self.text_at(path),
            Some("true" | "True" | "TRUE" | "yes" | "on")
        )
    }

    pub fn items_at(&self, path: &str) -> &[Node] {
        self.at(path).map_or(&[], Node::items)
    }

    /// The line of `path` and then `keys`, or of as much of that as exists.
    pub fn nearest_line(&self, path: &str, keys: &[&str]) -> usize {
        let mut node = self;
        for step in steps(path).chain(keys.iter().copied()) {
            let Some(inner) = node.get(step) else { break };
            node = inner;
        }
        node.line
    }
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split(['.', '[', ']']).filter(|step| !step.is_empty())
}

/// What is wrong, and where.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub line: Option<usize>,
    pub message: String,
}

impl Error {
    pub fn at(line: usize, message: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            message: message.into(),
        }
    }
}
