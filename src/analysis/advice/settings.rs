//! A change's numbers, as JSON and sentences give them.

use serde::Serialize;

use super::Resource;
use crate::admission::objects::{Place, PodSpec, Side, Slot};

/// Requests and limits to set. Only those that are advised are present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_request_cores: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_limit_cores: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_request_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_limit_bytes: Option<u64>,
}

impl Settings {
    /// The values of one block that are new in `after`.
    pub fn changed(before: &PodSpec, after: &PodSpec, place: Place) -> Self {
        let changed = |side, resource: Resource| {
            let slot = Slot::new(place, side, resource.key());
            after
                .get(&slot)
                .filter(|&new| Some(new) != before.get(&slot))
        };
        let cores = |side| changed(side, Resource::Cpu).map(|it| it.milli_value() as f64 / 1000.0);
        let bytes = |side| changed(side, Resource::Memory)?.value().try_into().ok();
        Self {
            cpu_request_cores: cores(Side::Requests),
            cpu_limit_cores: cores(Side::Limits),
            memory_request_bytes: bytes(Side::Requests),
            memory_limit_bytes: bytes(Side::Limits),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// In cores or bytes.
    pub fn get(&self, side: Side, resource: Resource) -> Option<f64> {
        let (cores, bytes) = match side {
            Side::Requests => (self.cpu_request_cores, self.memory_request_bytes),
            Side::Limits => (self.cpu_limit_cores, self.memory_limit_bytes),
        };
        resource.pick(cores, bytes.map(|bytes| bytes as f64))
    }

    pub fn put(&mut self, side: Side, resource: Resource, amount: Option<f64>) {
        let bytes = amount.map(|bytes| bytes as u64);
        match (side, resource) {
            (Side::Requests, Resource::Cpu) => self.cpu_request_cores = amount,
            (Side::Limits, Resource::Cpu) => self.cpu_limit_cores = amount,
            (Side::Requests, Resource::Memory) => self.memory_request_bytes = bytes,
            (Side::Limits, Resource::Memory) => self.memory_limit_bytes = bytes,
        }
    }

    /// "CPU request 1100m and CPU limit 1100m"
    pub fn in_words(&self) -> String {
        let sides = [(Side::Requests, "request"), (Side::Limits, "limit")];
        let named = Resource::BOTH.into_iter().flat_map(|resource| {
            sides.into_iter().filter_map(move |(side, word)| {
                let value = resource.quantity(self.get(side, resource)?);
                Some(format!("{} {word} {value}", resource.name()))
            })
        });
        Vec::from_iter(named).join(" and ")
    }
}
