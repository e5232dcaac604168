//! What to write into one container of a pod's spec.

use crate::admission::objects::{Place, PodSpec, Side, Slot};
use crate::model::quantity::Quantity;
use crate::model::{Variable, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

    /// For a sentence.
    pub fn name(self) -> &'static str {
        self.pick("CPU", "memory")
    }

    /// Of cores or bytes.
    pub fn quantity(self, amount: f64) -> Quantity {
        match self {
            Self::Cpu => text::cpu_quantity(amount),
            Self::Memory => text::memory_quantity(amount),
        }
    }

    /// For a sentence.
    pub fn show(self, amount: f64) -> String {
        match self {
            Self::Cpu => text::cpu_amount(amount),
            Self::Memory => text::bytes(amount),
        }
    }

    pub fn round_up(self, amount: f64) -> f64 {
        match self {
            Self::Cpu => crate::analysis::sizing::round_cores(amount),
            Self::Memory => crate::analysis::sizing::round_bytes(amount),
        }
    }

    /// The request and the limit.
    pub fn slots(self, place: Place) -> [Slot; 2] {
        Side::BOTH.map(|side| Slot::new(place, side, self.key()))
    }
}

/// Whose `resources` a change is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Container(String),
    /// A sidecar too.
    InitContainer(String),
    /// `spec.resources`.
    Pod,
}

impl Owner {
    pub fn at(spec: &PodSpec, place: Place) -> Self {
        match (place, spec.container(place)) {
            (Place::InitContainer(_), Some(it)) => Self::InitContainer(it.name.clone()),
            (_, Some(it)) => Self::Container(it.name.clone()),
            (_, None) => Self::Pod,
        }
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Container(name) | Self::InitContainer(name) => Some(name),
            Self::Pod => None,
        }
    }
}

/// One request or limit. `None` removes it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amount {
    pub side: Side,
    pub resource: Resource,
    pub value: Option<Quantity>,
}

/// What it does not name stays as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub owner: Owner,
    pub amounts: Vec<Amount>,
    pub set_env: Vec<Variable>,
    /// The names of variables to remove, which undoes an earlier `set_env`.
    pub unset_env: Vec<String>,
}

impl Change {
    pub fn of(owner: Owner) -> Self {
        Self {
            owner,
            amounts: Vec::new(),
            set_env: Vec::new(),
            unset_env: Vec::new(),
        }
    }

    /// One for each block of `resources` that differs. It names both sides of a resource that
    /// changes, since a template may leave one to a default, which would move with the other.
    pub fn between(before: &PodSpec, after: &PodSpec) -> Vec<Self> {
        Self::with_variables(before, after, |_| Vec::new())
    }

    /// As [`Self::between`], with the variables to set in each container.
    pub fn with_variables(
        before: &PodSpec,
        after: &PodSpec,
        mut set_env: impl FnMut(&str) -> Vec<Variable>,
    ) -> Vec<Self> {
        let change = |(place, _)| {
            let differs = |resource: &Resource| {
                let slots = resource.slots(place);
                slots.iter().any(|slot| before.get(slot) != after.get(slot))
            };
            let amounts = |resource: Resource| {
                let slots = resource.slots(place).into_iter();
                let stated = slots.filter(|slot| before.get(slot).or(after.get(slot)).is_some());
                stated.map(move |slot| Amount {
                    side: slot.side,
                    resource,
                    value: after.get(&slot),
                })
            };
            let changed = Resource::BOTH.into_iter().filter(differs);
            let amounts = Vec::from_iter(changed.flat_map(amounts));
            let owner = Owner::at(after, place);
            let set_env = owner.name().map(&mut set_env).unwrap_or_default();
            (!amounts.is_empty() || !set_env.is_empty()).then(|| Self {
                amounts,
                set_env,
                ..Self::of(owner)
            })
        };
        after.blocks().filter_map(change).collect()
    }

    pub fn touches(&self, resource: Resource) -> bool {
        self.amounts.iter().any(|it| it.resource == resource)
    }
}
