//! A refusal, in the API server's words, with what might lift it.

use std::collections::HashSet;
use std::fmt::Display;

use super::objects::{ResourceList, Slot};
use crate::model::quantity::Quantity;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// The object fails validation.
    Invalid,
    /// The LimitRange of this name refuses it.
    LimitRange(String),
    /// This quota counts a value that a container does not state.
    Unstated(String),
    /// This quota is too small, and would have to be `needed`.
    Exceeded { quota: String, needed: ResourceList },
    /// `spec.overhead` is not its RuntimeClass's.
    Overhead,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub reason: Reason,
    pub(super) violations: Vec<Violation>,
}

#[derive(Clone, Debug)]
pub(super) struct Violation {
    pub message: String,
    /// Changes that would each answer this complaint, the least risky first.
    pub remedies: Vec<(Slot, Change)>,
    /// The value at fault.
    pub culprit: Option<Slot>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    AtLeast(Quantity),
    AtMost(Quantity),
    /// Any value above zero.
    State,
    Remove,
    /// Moves the amount to another resource, unless that has one.
    Rename(&'static str),
}

impl Violation {
    pub fn new(message: String) -> Self {
        Self {
            message,
            remedies: Vec::new(),
            culprit: None,
        }
    }

    /// Kubernetes' form for a field with a wrong value.
    pub fn invalid(field: &str, value: impl Display, cause: impl Display) -> Self {
        Self::new(format!(
            "{field}: Invalid value: {:?}: {cause}",
            value.to_string()
        ))
    }

    pub fn blaming(self, slot: &Slot) -> Self {
        Self {
            culprit: Some(slot.clone()),
            ..self
        }
    }

    /// Adds a remedy. The first also names the culprit, unless one is named already.
    pub fn remedy(mut self, slot: &Slot, change: Change) -> Self {
        self.culprit.get_or_insert_with(|| slot.clone());
        self.remedies.push((slot.clone(), change));
        self
    }
}

impl Refusal {
    pub(super) fn of(reason: Reason, violations: Vec<Violation>) -> Option<Self> {
        (!violations.is_empty()).then_some(Self { reason, violations })
    }

    /// The whole message for an object of this kind, such as `Pod` or `Deployment.apps`.
    pub fn message(&self, kind: &str, name: &str) -> String {
        match self.reason {
            Reason::Invalid => format!("{kind} {name:?} is invalid: {}", self.causes()),
            _ => format!(
                "{}s {name:?} is forbidden: {}",
                kind.to_lowercase(),
                self.causes()
            ),
        }
    }

    /// The message without its `pods "x" is forbidden:`.
    pub fn causes(&self) -> String {
        let mut seen = HashSet::new();
        let messages = self
            .violations
            .iter()
            .map(|violation| violation.message.as_str());
        match messages
            .filter(|message| seen.insert(*message))
            .collect::<Vec<_>>()[..]
        {
            [only] => only.into(),
            ref several => format!("[{}]", several.join(", ")),
        }
    }

    /// The first value at fault.
    pub fn culprit(&self) -> Option<&Slot> {
        self.violations
            .iter()
            .find_map(|violation| violation.culprit.as_ref())
    }
}
