//! Telling of each fault once, however often it is met.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::lock;
use super::segment::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// Nothing is being stored.
    Unwritable,
    /// The disk filled before the directory reached its size.
    Cramped,
    Damaged(Name),
}

#[derive(Debug, Default)]
pub struct Faults(Mutex<BTreeMap<Fault, String>>);

impl Faults {
    pub fn raise(&self, fault: Fault, message: impl FnOnce() -> String) {
        lock(&self.0).entry(fault).or_insert_with(|| {
            let message = message();
            tracing::warn!("{message}");
            message
        });
    }

    /// So that it is told again if it comes back. Returns whether it had been raised.
    pub fn clear(&self, fault: Fault) -> bool {
        lock(&self.0).remove(&fault).is_some()
    }

    pub fn message(&self, fault: Fault) -> Option<String> {
        lock(&self.0).get(&fault).cloned()
    }
}
