//! Requests and limits, in cores and bytes. `None` is unset or unknown.

pub use crate::analysis::advice::Resource;
use crate::model::Amounts;
use crate::model::runtime::Given;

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

    pub fn given(self) -> Given {
        let amounts = |cpu_cores, bytes: Option<f64>| Amounts {
            cpu_cores,
            memory_bytes: bytes.map(|bytes| bytes as u64),
        };
        Given {
            requests: amounts(self.cpu_request, self.memory_request),
            limits: amounts(self.cpu_limit, self.memory_limit),
        }
    }

    pub fn of(self, resource: Resource) -> Pair {
        Pair {
            request: resource.pick(self.cpu_request, self.memory_request),
            limit: resource.pick(self.cpu_limit, self.memory_limit),
        }
    }
}
