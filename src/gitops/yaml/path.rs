//! The way to a value, and what an edit means for the data.

use serde_json::{Value, json};

pub type Route = Vec<Step>;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    /// One past the end appends.
    Index(usize),
    /// The item of a list that has this `name`.
    Named(String),
    /// Into the YAML that a string holds. The index of a document follows.
    Inside,
}

impl Step {
    pub fn key(key: &str) -> Self {
        Self::Key(key.into())
    }

    pub fn keys(keys: &[&str]) -> Route {
        keys.iter().copied().map(Self::key).collect()
    }

    pub(super) fn position(&self, items: &[Value]) -> Option<usize> {
        match self {
            Self::Index(index) => Some(*index).filter(|&index| index < items.len()),
            Self::Named(name) => items.iter().position(|item| item["name"] == **name),
            Self::Key(_) | Self::Inside => None,
        }
    }
}

pub fn get<'a>(data: &'a Value, route: &[Step]) -> Option<&'a Value> {
    route.iter().try_fold(data, |data, step| match step {
        Step::Key(key) => data.get(key),
        _ => data.get(step.position(data.as_array()?)?),
    })
}

/// Makes what is missing on the way.
fn reach<'a>(data: &'a mut Value, route: &[Step]) -> Option<&'a mut Value> {
    route.iter().try_fold(data, |data, step| {
        if data.is_null() {
            *data = if let Step::Key(_) = step {
                json!({})
            } else {
                json!([])
            };
        }
        if let Step::Key(key) = step {
            return Some(data.as_object_mut()?.entry(key).or_insert(Value::Null));
        }
        let items = data.as_array_mut()?;
        match (step.position(items), step) {
            (Some(index), _) => return items.get_mut(index),
            (None, Step::Named(name)) => items.push(json!({"name": name})),
            (None, Step::Index(index)) if *index == items.len() => items.push(Value::Null),
            _ => return None,
        }
        items.last_mut()
    })
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub route: Route,
    /// `None` removes the key.
    pub value: Option<Value>,
}

impl Edit {
    pub fn set(route: Route, value: impl Into<Value>) -> Self {
        let value = Some(value.into());
        Self { route, value }
    }

    pub fn under(&self, start: &[Step]) -> Self {
        Self {
            route: [start, &self.route].concat(),
            value: self.value.clone(),
        }
    }

    /// `None` if something else is in the way, such as a list where a key is wanted.
    pub fn apply(&self, data: &mut Value) -> Option<()> {
        match (&self.value, self.route.split_last()?) {
            (Some(value), _) => *reach(data, &self.route)? = value.clone(),
            (None, _) if get(data, &self.route).is_none() => {}
            (None, (Step::Key(key), parent)) => {
                reach(data, parent)?.as_object_mut()?.remove(key);
            }
            (None, _) => return None,
        }
        Some(())
    }

    /// The route to the string, and the edit within it.
    pub(super) fn inside(&self) -> Option<(&[Step], Self)> {
        let at = self.route.iter().position(|step| *step == Step::Inside)?;
        let (route, value) = (self.route[at + 1..].to_vec(), self.value.clone());
        Some((&self.route[..at], Self { route, value }))
    }

    /// As a person would do it: a number stays bare, and `limits` goes with its last key.
    pub(super) fn in_the_manner_of(mut self, data: &Value) -> Vec<Self> {
        let Some(old) = get(data, &self.route) else {
            return vec![self];
        };
        let text = self.value.as_ref().and_then(Value::as_str);
        let number =
            text.and_then(|text| text.parse::<u32>().ok().filter(|n| n.to_string() == text));
        if let Some(number) = number.filter(|_| old.is_number()) {
            self.value = Some(number.into());
        }
        let parent = &self.route[..self.route.len().saturating_sub(1)];
        let siblings = get(data, parent).and_then(Value::as_object);
        let empties = self.value.is_none()
            && matches!(parent.last(), Some(Step::Key(_)))
            && siblings.is_some_and(|it| it.len() == 1);
        let parent = empties.then(|| Self {
            route: parent.to_vec(),
            value: None,
        });
        [self].into_iter().chain(parent).collect()
    }
}
