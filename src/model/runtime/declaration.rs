//! What a spec says of a container's program: its image, command and variables.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Input;
use crate::model::quantity::Quantity;

pub const ANNOTATION: &str = "cgsight/runtime";
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// It deserialises from a container of a pod's spec. It cannot be serialised, and `Debug` shows no value.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Declaration {
    #[serde(deserialize_with = "text")]
    pub name: String,
    #[serde(deserialize_with = "text")]
    pub image: String,
    #[serde(deserialize_with = "texts")]
    pub command: Vec<String>,
    #[serde(deserialize_with = "texts")]
    pub args: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub env: Vec<EnvEntry>,
    #[serde(rename = "envFrom", deserialize_with = "has_items")]
    pub has_env_from: bool,
    /// What the pod's annotation calls this container's runtime.
    #[serde(skip)]
    pub annotated: Option<String>,
}

impl fmt::Debug for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut shown = f.debug_struct("Declaration");
        shown.field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvEntry {
    #[serde(deserialize_with = "text")]
    pub name: String,
    #[serde(deserialize_with = "text")]
    pub value: String,
    pub value_from: Option<Value>,
}

/// Files that were never applied have numbers and nulls where the API server wants text.
fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Value::deserialize(from).map(as_text)
}

fn texts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(list(from)?.into_iter().map(as_text).collect())
}

fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

fn has_items<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    Ok(!list::<D, IgnoredAny>(from)?.is_empty())
}

impl Declaration {
    /// Those of a Pod or a pod template, init containers included.
    pub fn all_in(pod: &Value) -> Vec<Self> {
        let annotations = BTreeMap::deserialize(&pod["metadata"]["annotations"]).ok();
        let listed = |key| pod["spec"][key].as_array().into_iter().flatten();
        let first = pod["spec"]["containers"][0]["name"].as_str();
        (listed("containers").chain(listed("initContainers")))
            .filter_map(|container| Self::deserialize(container).ok())
            .map(|declaration| declaration.annotated_by(annotations.as_ref(), first))
            .collect()
    }

    /// The annotation is `jvm` for the pod's default container, or a list such as `app=jvm,proxy=native`.
    pub fn annotated_by(
        mut self,
        annotations: Option<&BTreeMap<String, String>>,
        first_container: Option<&str>,
    ) -> Self {
        let annotation = |key| Some(annotations?.get(key)?.as_str());
        let default = annotation(DEFAULT_CONTAINER).or(first_container);
        let entries = annotation(ANNOTATION).unwrap_or_default().rsplit(',');
        self.annotated = entries
            .map(|entry| (entry.split_once('=')).unwrap_or((default.unwrap_or_default(), entry)))
            .find(|(container, runtime)| container.trim() == self.name && !runtime.is_empty())
            .map(|(_, runtime)| runtime.trim().to_ascii_lowercase());
        self
    }

    /// The variables through which the program is told this request or limit.
    pub fn variables_from(&self, input: Input) -> impl Iterator<Item = &str> {
        let is_from =
            move |it: &&EnvEntry| self.field_of(it).is_some_and(|(from, _)| from == input);
        self.env.iter().filter(is_from).map(|it| it.name.as_str())
    }

    /// The last of a name is the one in force.
    pub(super) fn variable(&self, name: &str) -> Option<&EnvEntry> {
        self.env.iter().rfind(|variable| variable.name == name)
    }

    /// Which of this container's own requests and limits a variable holds, and its divisor.
    pub(super) fn field_of(&self, variable: &EnvEntry) -> Option<(Input, f64)> {
        let field = variable.value_from.as_ref()?.get("resourceFieldRef")?;
        let container = field["containerName"].as_str().unwrap_or_default();
        let divisor = Quantity::deserialize(&field["divisor"]).ok();
        let divisor = divisor.filter(|it| it.is_positive());
        (container.is_empty() || container == self.name).then_some((
            Input::deserialize(&field["resource"]).ok()?,
            divisor.map_or(1.0, Quantity::as_f64),
        ))
    }

    /// A variable's text. One from `valueFrom` is a reference to itself.
    pub(super) fn value(&self, name: &str) -> Option<String> {
        let variable = self.variable(name)?;
        Some(match variable.value_from {
            Some(_) => format!("$({name})"),
            None => self.expanded(&variable.value, false),
        })
    }

    /// The command and its arguments in one text.
    pub(super) fn command_line(&self) -> String {
        let all = [&self.command[..], &self.args[..]].concat();
        let has_shell = all
            .iter()
            .any(|word| matches!(&**word, "-c" | "-ec" | "-lc"));
        self.expanded(&all.join(" "), has_shell)
    }

    /// With the values that the spec has for `$(NAME)`, and in a shell for `$NAME` and `${NAME}`.
    /// A reference to any other variable is left, as `$(NAME)`.
    fn expanded(&self, text: &str, has_shell: bool) -> String {
        // A value can be named many times over, and no flag is this far in.
        const MOST_BYTES: usize = 1 << 16;
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let mut parts = text.split('$');
        let mut out = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let reference = match part.chars().next() {
                Some('(') => part[1..].split_once(')'),
                Some('{') if has_shell => part[1..].split_once('}'),
                _ if has_shell => {
                    Some(part.split_at(part.find(|c| !is_in_name(c)).unwrap_or(part.len())))
                }
                _ => None,
            };
            match reference.map(|(name, rest)| (self.variable(name), name, rest)) {
                Some((Some(it), _, rest)) if it.value_from.is_none() => {
                    out.extend([&it.value, rest]);
                }
                Some((_, name, rest)) => out.extend(["$(", name, ")", rest]),
                None => out.extend(["$", part]),
            }
            if out.len() > MOST_BYTES {
                break;
            }
        }
        out
    }
}

pub(super) fn is_between_words(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '\'' | ';')
}

pub(super) fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    text.split(is_between_words).filter(|word| !word.is_empty())
}
