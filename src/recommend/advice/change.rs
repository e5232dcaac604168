//! A row as a change: its requests, limits and variables, and what undoes them.

use super::{Advice, Placement, WarningKind};
use crate::admission::objects::Side;
use crate::analysis::advice::{Amount, Change, MemoryStep, Owner, Program};
use crate::model::text::bytes;
use crate::recommend::settings::{Resource, Settings};

impl Advice {
    /// `None` unless it has a patch.
    pub fn change(&self) -> Option<Change> {
        let mut change = self.change_to(self.advised())?;
        change.set_env.clone_from(&self.set_env);
        Some(change)
    }

    /// What puts today's values back.
    pub fn undo(&self) -> Option<Change> {
        let mut change = self.change_to(self.current())?;
        let is_new = |name: &String| self.replaced_env.iter().all(|old| old.name != *name);
        change
            .unset_env
            .extend(self.set_env.iter().map(|it| it.name.clone()).filter(is_new));
        change.set_env.clone_from(&self.replaced_env);
        Some(change)
    }

    /// A limit that stays is not written, as it may be a default. A request is, as it may default to the limit.
    fn change_to(&self, settings: Settings) -> Option<Change> {
        let mut change = Change::of(match self.placement {
            Placement::Init => Owner::InitContainer(self.container.clone()),
            _ => Owner::Container(self.container.clone()),
        });
        for resource in Resource::BOTH.into_iter().filter(|&it| self.is_patched(it)) {
            let amount = |side, value: Option<f64>| Amount {
                side,
                resource,
                value: value.map(|value| resource.quantity(value)),
            };
            let pair = settings.of(resource);
            change.amounts.push(amount(Side::Requests, pair.request));
            if self.current().of(resource).limit != self.advised().of(resource).limit {
                change.amounts.push(amount(Side::Limits, pair.limit));
            }
        }
        self.has_patch().then_some(change)
    }

    /// Works out the variables that give the advised heap, once the limit is final.
    pub fn settle_heap(&mut self, program: Program) {
        let Some(heap) = self
            .memory
            .heap_bytes
            .filter(|_| self.is_worthwhile(Resource::Memory))
        else {
            self.memory.heap_bytes = None;
            return;
        };
        let given = self.advised().given();
        let limit = given.limits.memory_bytes;
        let step = MemoryStep {
            limit_bytes: limit.map_or(f64::INFINITY, |bytes| bytes as f64),
            heap_bytes: Some(heap as f64),
        };
        let heap = bytes(heap as f64);
        let message = match (Program { given, ..program }).set_env(step) {
            _ if step.limit_bytes < self.least_memory_limit => {
                self.left_out = Some("the limit that it may have is too small for its heap".into());
                format!(
                    "A heap of {heap} needs a limit of {}.",
                    bytes(self.least_memory_limit)
                )
            }
            Ok(variables) if variables.is_empty() => return,
            Ok(variables) => {
                let written = program
                    .declaration
                    .into_iter()
                    .flat_map(|it| it.written(&variables));
                self.replaced_env = written.collect();
                let names = Vec::from_iter(variables.iter().map(|it| &it.name[..])).join(" and ");
                self.set_env = variables;
                format!("The change sets {names}, for a heap of {heap}.")
            }
            Err(cause) => format!("Set its heap to {heap} by hand, because {cause}."),
        };
        self.warnings.push(WarningKind::Heap.says(message));
    }
}
