//! Requests and limits, in cores and bytes. `None` is unset or unknown.

use crate::model::quantity::Quantity;
use crate::model::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Cpu,
    Memory,
}

impl Resource {
    pub const BOTH: [Self; 2] = [Self::Cpu, Self::Memory];

    pub fn pick<T>(self, for_cpu: T, for_memory: T) -> T {
        match self {
            Self::Cpu => for_cpu,
            Self::Memory => for_memory,
        }
    }

    /// As a manifest has it.
    pub fn key(self) -> &'static str {
        self.pick("cpu", "memory")
    }

    pub fn quantity(self, amount: f64) -> Quantity {
        match self {
            Self::Cpu => text::cpu_quantity(amount),
            Self::Memory => text::memory_quantity(amount),
        }
    }

    /// For a sentence.
    pub fn show(self, amount: f64) -> String {
        match self {
            Self::Cpu => text::cores(amount),
            Self::Memory => text::bytes(amount),
        }
    }

    pub fn round_up(self, amount: f64) -> f64 {
        match self {
            Self::Cpu => crate::analysis::sizing::round_cores(amount),
            Self::Memory => crate::analysis::sizing::round_bytes(amount),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pair {
    pub request: Option<f64>,
    pub limit: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settings {
    pub cpu_request: Option<f64>,
    pub cpu_limit: Option<f64>,
    pub memory_request: Option<f64>,
    pub memory_limit: Option<f64>,
}

impl Settings {
    pub fn is_guaranteed(self) -> bool {
        let pairs = Resource::BOTH.map(|resource| self.of(resource));
        pairs
            .iter()
            .all(|it| it.limit.is_some() && it.request == it.limit)
    }

    pub fn of(self, resource: Resource) -> Pair {
        Pair {
            request: resource.pick(self.cpu_request, self.memory_request),
            limit: resource.pick(self.cpu_limit, self.memory_limit),
        }
    }
}
