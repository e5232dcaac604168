//! From text to one tree for each document, within limits of depth and alias expansion.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, StrInput};

use super::node::{Error, Node, Value};

const MAX_DEPTH: usize = 200;
/// What aliases may add to one file, in values; a long text counts as several.
const MAX_ALIASED_VALUES: usize = 1_000_000;
const BYTES_PER_VALUE: usize = 64;
const MAX_BROKEN_DOCUMENTS: usize = 20;
const MAX_SHARED_SCALARS: usize = 4096;

/// Each document, or what is wrong with it. A broken one does not hide those after it.
pub(super) fn documents(text: &str) -> Vec<Result<Node, Error>> {
    // `cat` leaves each file's byte order mark in the stream.
    let text = &match text.contains("\n\u{feff}") {
        true => Cow::Owned(text.replace("\n\u{feff}", "\n")),
        false => Cow::Borrowed(text),
    };
    let (mut found, mut scalars) = (Vec::new(), Scalars::default());
    let mut lines_before = 0;
    for piece in json_values(text).unwrap_or_else(|| vec![text]) {
        Reader::new(piece, lines_before, &mut scalars).read_into(&mut found);
        lines_before += piece.matches('\n').count();
    }
    found
}

/// JSON values one after another, as `jq` writes them, are not YAML, but each alone is.
fn json_values(text: &str) -> Option<Vec<&str>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut pieces, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        pieces.push(
            text.get(start..stream.byte_offset())
                .filter(|piece| piece.ends_with(['}', ']']))?,
        );
        start = stream.byte_offset();
    }
    Some(pieces)
}

/// A node with its size and height once aliases are expanded.
#[derive(Clone)]
struct Measured {
    node: Node,
    size: usize,
    height: usize,
}

/// Manifests repeat the same few words, so the recent ones are stored once.
#[derive(Default)]
struct Scalars([HashMap<Box<str>, Rc<Value>>; 2]);

impl Scalars {
    fn share(&mut self, text: &str, is_plain: bool) -> Rc<Value> {
        let known = &mut self.0[usize::from(is_plain)];
        if let Some(value) = known.get(text) {
            return Rc::clone(value);
        }
        let value = Rc::new(match text {
            _ if !is_plain => Value::Quoted(text.into()),
            "" | "~" | "null" | "Null" | "NULL" => Value::Null,
            _ => Value::Plain(text.into()),
        });
        if known.len() == MAX_SHARED_SCALARS {
            known.clear();
        }
        if text.len() <= BYTES_PER_VALUE {
            known.insert(text.into(), Rc::clone(&value));
        }
        value
    }
}

struct Reader<'a> {
    scalars: &'a mut Scalars,
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    anchors: HashMap<usize, Measured>,
    aliased: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, lines_before: usize, scalars: &'a mut Scalars) -> Self {
        let options = granit_parser::options! { emit_comments: false };
        let parser = Parser::new_from_str_with_options(text, options);
        Self {
            scalars,
            text,
            parser,
            lines_before,
            anchors: HashMap::new(),
            aliased: 0,
        }
    }

    fn read_into(mut self, found: &mut Vec<Result<Node, Error>>) {
        let mut broken = 0;
        while let Some(document) = self.document().transpose() {
            let failed = document.is_err();
            found.push(document.map_err(|error| self.with_hint(error)));
            broken += usize::from(failed);
            if broken == MAX_BROKEN_DOCUMENTS {
                let message = format!("stopped reading after {broken} broken documents");
                return found.push(Err(Error {
                    line: None,
                    message,
                }));
            }
            if failed && !self.parser.proceed_next_document().unwrap_or(false) {
                return;
            }
        }
    }

    fn with_hint(&self, mut error: Error) -> Error {
        let line = error.line.and_then(|line| {
            self.text
                .lines()
                .nth(line.checked_sub(self.lines_before + 1)?)
        });
        if line.is_some_and(|line| line.contains("{{")) {
            error
                .message
                .push_str("; if this is a Helm template, check the output of `helm template`");
        }
        error
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), Error> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.lines_before + span.start.line())),
            Some(Err(error)) => {
                let line = self.lines_before + error.marker().line();
                Err(match error.kind() {
                    ErrorKind::RecursionLimitExceeded => too_deep(line),
                    _ => Error::at(line, format!("not valid YAML or JSON: {}", error.info())),
                })
            }
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn document(&mut self) -> Result<Option<Node>, Error> {
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(None),
                (event, line) if event.is_node() => {
                    return Ok(Some(self.node(event, line, 0)?.node));
                }
                _ => {}
            }
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Measured, Error> {
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        let anchor = event.anchor_id();
        let (value, size, height) = match event {
            Event::Alias(id) => {
                let shared = self.alias(id, line)?;
                return if depth + shared.height > MAX_DEPTH {
                    Err(too_deep(line))
                } else {
                    Ok(shared)
                };
            }
            Event::Scalar(text, style, _, tag) => {
                let is_plain =
                    style == ScalarStyle::Plain && tag.is_none_or(|tag| tag.suffix() != "str");
                let size = 1 + text.len() / BYTES_PER_VALUE;
                (self.scalars.share(&text, is_plain), size, 0)
            }
            Event::SequenceStart(..) => {
                let (items, size, height) = self.children(depth)?;
                (Value::List(items.into()).into(), size, height)
            }
            Event::MappingStart(..) => {
                let (children, size, height) = self.children(depth)?;
                (mapping(&children, depth == 0)?.into(), size, height)
            }
            _ => {
                return Err(Error::at(
                    line,
                    "not valid YAML or JSON: the document ends early",
                ));
            }
        };
        let measured = Measured {
            node: Node { line, value },
            size,
            height,
        };
        self.anchors.extend(anchor.map(|id| (id, measured.clone())));
        Ok(measured)
    }

    fn alias(&mut self, id: usize, line: usize) -> Result<Measured, Error> {
        let shared = self
            .anchors
            .get(&id)
            .ok_or_else(|| Error::at(line, "an alias refers to its own anchor"))?;
        self.aliased = self.aliased.saturating_add(shared.size);
        if self.aliased > MAX_ALIASED_VALUES {
            return Err(Error::at(
                line,
                format!("aliases expand past the limit of {MAX_ALIASED_VALUES} values"),
            ));
        }
        Ok(shared.clone())
    }

    /// A collection's nodes, its size and its height.
    fn children(&mut self, depth: usize) -> Result<(Vec<Node>, usize, usize), Error> {
        let (mut nodes, mut size, mut height) = (Vec::new(), 1, 0);
        loop {
            let (event, line) = self.next()?;
            if matches!(event, Event::SequenceEnd | Event::MappingEnd) {
                return Ok((nodes, size, height + 1));
            }
            let child = self.node(event, line, depth + 1)?;
            (size, height) = (size + child.size, height.max(child.height));
            nodes.push(child.node);
        }
    }
}

fn too_deep(line: usize) -> Error {
    Error::at(
        line,
        format!("nested deeper than the limit of {MAX_DEPTH} levels"),
    )
}

/// As kubectl reads a mapping: `<<` merges others in, and of two equal keys the later wins.
fn mapping(keys_and_values: &[Node], is_document: bool) -> Result<Value, Error> {
    let mut map = BTreeMap::new();
    for [key, value] in keys_and_values.as_chunks().0 {
        let shared_key = match &*key.value {
            Value::Plain(name) if &**name == "<<" => {
                let sources = value.items().iter().rev().chain([value]);
                let pairs = sources.flat_map(Node::pairs);
                map.extend(pairs.map(|pair| (pair.0.text(), pair.clone())));
                continue;
            }
            Value::Plain(_) | Value::Quoted(_) => Rc::clone(&key.value),
            Value::Null => Rc::new(Value::Plain("null".into())),
            Value::List(_) | Value::Map(_) => {
                return Err(Error::at(key.line, "a key must be text"));
            }
        };
        let name = key.text().unwrap_or("null");
        let value = Node {
            line: key.line,
            ..value.clone()
        };
        let earlier = map.insert(Some(name), (shared_key, value));
        let is_merged = || keys_and_values.iter().any(|node| node.text() == Some("<<"));
        if is_document && name == "kind" && earlier.is_some() && !is_merged() {
            return Err(Error::at(
                key.line,
                "a second kind in one document; put --- between objects",
            ));
        }
    }
    Ok(Value::Map(map.into_values().collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(text: &str) -> Result<Node, String> {
        let [document] = <[_; 1]>::try_from(documents(text)).unwrap();
        document.map_err(|error| format!("{}: {error}", error.line.unwrap()))
    }

    #[test]
    fn merges_and_aliases_keep_the_lines_of_their_anchors() {
        let node = only("a: &a\n  x: 1\n  y: 2\nb: &b {x: 9, z: 3}\nc:\n  <<: [*a, *b]\n  y: 4\n")
            .unwrap();
        assert_eq!(
            ["c.x", "c.y", "c.z"].map(|path| node.text_at(path).unwrap()),
            ["1", "4", "3"]
        );
        assert_eq!(
            ["c.x", "c.y", "c.absent"].map(|path| node.nearest_line(path, &[])),
            [2, 7, 5]
        );
    }

    #[test]
    fn json_values_may_follow_each_other() {
        let found = documents("{\"a\": \"\\ud83d\\ude00\\/\"}\n{\n\t\"b\":2}");
        assert_eq!(found[0].as_ref().unwrap().text_at("a"), Some("😀/"));
        assert_eq!(found[1].as_ref().unwrap().nearest_line("b", &[]), 3);
    }

    #[test]
    fn a_broken_document_costs_only_itself() {
        let found = documents("a: 1\n---\nb: [1\n---\n{{ c }}: 1\n---\nd: 1\n");
        assert_eq!(
            found.iter().map(Result::is_ok).collect::<Vec<_>>(),
            [true, false, false, true]
        );
        assert!(
            found[2]
                .as_ref()
                .unwrap_err()
                .message
                .contains("helm template")
        );
    }

    #[test]
    fn depth_and_expansion_are_limited() {
        assert!(
            only(&format!("a: {}{}", "[".repeat(220), "]".repeat(220)))
                .unwrap_err()
                .contains("200 levels")
        );
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
        let laughs: String = (1..12).map(level).collect();
        assert!(
            only(&format!("a0: &a0 ha\n{laughs}"))
                .unwrap_err()
                .starts_with("7: aliases expand")
        );
        assert!(only("a: &a [*a]").unwrap_err().contains("own anchor"));
    }

    #[test]
    fn a_forgotten_separator_is_an_error() {
        assert!(
            only("kind: Pod\nspec: {}\nkind: Service\n")
                .unwrap_err()
                .starts_with("3: a second kind")
        );
    }
}
