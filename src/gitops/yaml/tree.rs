//! YAML as a tree that knows the bytes of each value.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, StrInput, StructureStyle};

use super::{Error, Step};

pub(super) const MAX_DEPTH: usize = 200;
/// With aliases expanded. A long text counts as several.
const MAX_VALUES: usize = 5_000_000;
const BYTES_PER_VALUE: usize = 64;
pub(super) const MERGE: &str = "<<";

#[derive(Clone)]
pub(super) struct Node {
    /// Without its anchor, its tag or a comment. Empty for a value that is left out.
    pub bytes: Range<usize>,
    pub shape: Shape,
    size: usize,
    height: usize,
}

#[derive(Clone)]
pub(super) enum Shape {
    Scalar {
        text: String,
        style: ScalarStyle,
        is_typed: bool,
    },
    Alias(Rc<Node>),
    Map {
        entries: Vec<(Node, Node)>,
        is_flow: bool,
    },
    List {
        items: Vec<Node>,
        is_flow: bool,
    },
}

impl Node {
    pub fn text(&self) -> &str {
        match &self.shape {
            Shape::Scalar { text, .. } => text,
            Shape::Alias(node) => node.text(),
            _ => "",
        }
    }

    pub fn is_alias(&self) -> bool {
        matches!(self.shape, Shape::Alias(_))
    }

    pub fn is_flow(&self) -> bool {
        matches!(
            self.shape,
            Shape::Map { is_flow: true, .. } | Shape::List { is_flow: true, .. }
        )
    }

    pub fn has_alias(&self) -> bool {
        match &self.shape {
            Shape::Scalar { .. } => false,
            Shape::Alias(_) => true,
            Shape::Map { entries, .. } => entries.iter().any(|(_, value)| value.has_alias()),
            Shape::List { items, .. } => items.iter().any(Self::has_alias),
        }
    }

    pub fn data(&self) -> Value {
        match &self.shape {
            Shape::Scalar {
                text,
                is_typed: true,
                ..
            } => typed(text),
            Shape::Scalar { text, .. } => text.as_str().into(),
            Shape::Alias(node) => node.data(),
            Shape::List { items, .. } => items.iter().map(Self::data).collect(),
            // As kubectl and Helm read it: the later key wins, even one that a merge brings.
            Shape::Map { entries, .. } => {
                let mut map = Map::new();
                for (key, value) in entries {
                    match (key.text(), value.data()) {
                        (MERGE, Value::Object(merged)) => map.extend(merged),
                        (MERGE, Value::Array(sources)) => {
                            let sources = sources.iter().rev().filter_map(Value::as_object);
                            map.extend(sources.flat_map(Map::clone));
                        }
                        (key, value) => drop(map.insert(key.into(), value)),
                    }
                }
                map.into()
            }
        }
    }

    /// The position of a child that is written here, and not merged in.
    pub fn position(&self, step: &Step) -> Option<usize> {
        match (&self.shape, step) {
            (Shape::Map { entries, .. }, Step::Key(key)) => {
                entries.iter().rposition(|(name, _)| name.text() == key)
            }
            (Shape::List { .. }, _) => step.position(self.data().as_array()?),
            _ => None,
        }
    }

    /// The whole lines of a `|` block, without the last line end.
    pub fn literal_lines(&self, text: &str) -> Option<Range<usize>> {
        let Shape::Scalar {
            style: ScalarStyle::Literal,
            text: content,
            ..
        } = &self.shape
        else {
            return None;
        };
        let lines = line_start(text, self.bytes.start)..self.bytes.end;
        (!content.trim().is_empty()).then_some(lines)
    }
}

pub(super) fn line_start(text: &str, at: usize) -> usize {
    let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let mark = text[start..at].starts_with('\u{feff}');
    start + if mark { '\u{feff}'.len_utf8() } else { 0 }
}

/// What a plain scalar means in YAML 1.1, which Kubernetes reads.
pub(super) fn typed(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ => {
            let octal = text
                .strip_prefix('0')
                .and_then(|it| u64::from_str_radix(it, 8).ok());
            let number = octal.map(Into::into).or_else(|| text.parse().ok());
            number.map_or_else(|| text.into(), Value::Number)
        }
    }
}

/// The node that is written at `route`, which passes through no alias.
pub(super) fn find<'a>(roots: &'a [Node], route: &[Step]) -> Option<&'a Node> {
    let (Step::Index(document), route) = route.split_first()? else {
        return None;
    };
    route.iter().try_fold(roots.get(*document)?, |node, step| {
        let position = node.position(step)?;
        match &node.shape {
            Shape::Map { entries, .. } => Some(&entries[position].1),
            Shape::List { items, .. } => Some(&items[position]),
            _ => None,
        }
    })
}

pub(super) fn parse(text: &str) -> Result<Vec<Node>, Error> {
    let body = text.trim_start_matches('\u{feff}');
    let options = granit_parser::options! { emit_comments: false };
    let mut reader = Reader {
        text,
        offset: text.len() - body.len(),
        parser: Parser::new_from_str_with_options(body, options),
        anchors: HashMap::new(),
    };
    let (mut roots, mut size) = (Vec::new(), 0);
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(roots),
            (event, bytes) if event.is_node() => {
                let root = reader.node(event, bytes, 0)?;
                size += root.size;
                within_limits(size, 0)?;
                roots.push(root);
            }
            _ => {}
        }
    }
}

fn within_limits(size: usize, depth: usize) -> Result<(), Error> {
    let message = || format!("it is past the limit of {MAX_DEPTH} levels or {MAX_VALUES} values");
    (size <= MAX_VALUES && depth <= MAX_DEPTH)
        .then_some(())
        .ok_or_else(|| Error::Invalid(message()))
}

struct Reader<'a> {
    text: &'a str,
    /// The length of a byte order mark.
    offset: usize,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Rc<Node>>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Range<usize>), Error> {
        let Some(next) = self.parser.next_event() else {
            return Ok((Event::StreamEnd, 0..0));
        };
        let (event, span) = next.map_err(|error| Error::Invalid(error.to_string()))?;
        let bytes = span.byte_range().ok_or(Error::Form)?;
        Ok((event, self.offset + bytes.start..self.offset + bytes.end))
    }

    fn node(
        &mut self,
        event: Event<'a>,
        mut bytes: Range<usize>,
        depth: usize,
    ) -> Result<Node, Error> {
        within_limits(0, depth)?;
        let anchor = event.anchor_id();
        let (shape, size, height) = match event {
            Event::Alias(id) => {
                let own = || Error::Invalid("an alias refers to its own anchor".into());
                let node = Rc::clone(self.anchors.get(&id).ok_or_else(own)?);
                let (size, height) = (node.size, node.height + 1);
                (Shape::Alias(node), size, height)
            }
            Event::Scalar(text, style, _, tag) => {
                let written = self.text.get(bytes.clone()).ok_or(Error::Form)?;
                let is_plain = style == ScalarStyle::Plain;
                if is_plain && written.trim_end() != text && matches!(&*text, "" | "~") {
                    bytes.end = bytes.start;
                } else {
                    let value = written.trim();
                    bytes.start += written.trim_end().len() - value.len();
                    bytes.end = bytes.start + value.len();
                }
                let is_typed = is_plain && tag.is_none_or(|tag| tag.suffix() != "str");
                let (size, text) = (1 + text.len() / BYTES_PER_VALUE, text.into_owned());
                (
                    Shape::Scalar {
                        text,
                        style,
                        is_typed,
                    },
                    size,
                    0,
                )
            }
            Event::SequenceStart(style, ..) | Event::MappingStart(style, ..) => {
                let is_flow = style == StructureStyle::Flow;
                let (items, end) = self.children(depth)?;
                let last = items.iter().rfind(|item| !item.bytes.is_empty());
                bytes.end = match is_flow {
                    true => (end + 1).min(self.text.len()),
                    false => last.map_or(bytes.start, |last| last.bytes.end),
                };
                let size = 1 + items.iter().map(|item| item.size).sum::<usize>();
                let height = 1 + items.iter().map(|item| item.height).max().unwrap_or(0);
                let shape = if let Event::SequenceStart(..) = event {
                    Shape::List { items, is_flow }
                } else {
                    let mut items = items.into_iter();
                    let entries = std::iter::from_fn(|| items.next().zip(items.next())).collect();
                    Shape::Map { entries, is_flow }
                };
                (shape, size, height)
            }
            _ => return Err(Error::Invalid("the document ends early".into())),
        };
        within_limits(size, depth + height)?;
        let node = Node {
            bytes,
            shape,
            size,
            height,
        };
        self.anchors
            .extend(anchor.map(|id| (id, Rc::new(node.clone()))));
        Ok(node)
    }

    /// With the place of the closing bracket, if there is one.
    fn children(&mut self, depth: usize) -> Result<(Vec<Node>, usize), Error> {
        let mut nodes = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, bytes) => return Ok((nodes, bytes.start)),
                (event, bytes) => nodes.push(self.node(event, bytes, depth + 1)?),
            }
        }
    }
}
