//! A container's runtime under its limits, and the changes that take its settings along.

use super::evidence::PodEvidence;
use super::finding::{Finding, Step};
use crate::analysis::advice::{MemoryStep, Program};
use crate::model::runtime::{Ceiling, Declaration, Given, Runtime, Unreachable};
use crate::model::text::{percent, size};

#[derive(Clone, Copy)]
pub struct KnownProgram<'a> {
    pub runtime: Runtime,
    pub given: Given,
    /// Only the API server has it.
    declaration: Option<&'a Declaration>,
}

impl<'a> KnownProgram<'a> {
    /// As a change would find it: in this pod, or in the one that has replaced it.
    pub fn of(case: &'a PodEvidence, container: &str) -> Option<Self> {
        let target = case.present();
        let pod = target.pod.as_deref()?;
        let spec = pod.container(container)?;
        // A termination message may have told what the successor's spec does not.
        let told = || case.target.pod.as_ref()?.container(container)?.runtime;
        Some(Self {
            runtime: spec.runtime.or_else(told)?,
            given: pod.given_to(spec),
            declaration: target.declarations.iter().find(|it| it.name == container),
        })
    }

    pub fn ceiling(&self) -> Option<Ceiling> {
        self.runtime.ceiling(&self.given)
    }

    pub fn for_advice(&self) -> Program<'_> {
        Program {
            runtime: Some(&self.runtime),
            declaration: self.declaration,
            given: self.given,
        }
    }

    /// The finding with the variables that give the step its heap.
    pub fn with_heap(&self, finding: &Finding, step: MemoryStep) -> Result<Finding, Unreachable> {
        let mut finding = finding.clone();
        finding.set_env = self.for_advice().set_env(step)?;
        finding
            .steps
            .extend(step.heap_bytes.map(|bytes| Step::SetHeap(bytes as u64)));
        Ok(finding)
    }

    pub fn with_threads(&self, finding: &Finding, count: u32) -> Result<Finding, Unreachable> {
        let mut finding = finding.clone();
        finding.set_env = self
            .declaration
            .ok_or(Unreachable::Unread)?
            .set_threads(&self.runtime, count)?;
        finding.steps.push(Step::SetThreads(count));
        Ok(finding)
    }
}

/// "512 MiB, set by -Xmx"
pub fn ceiling_in_words(ceiling: &Ceiling, given: &Given) -> String {
    let bytes = size(ceiling.bytes);
    let limit = given.limits.memory_bytes.filter(|_| ceiling.follows_memory);
    let share = limit.map(|limit| {
        format!(
            " ({} of the limit)",
            percent(ceiling.bytes as f64 / limit.max(1) as f64)
        )
    });
    let share = share.unwrap_or_default();
    match (ceiling.setting, ceiling.is_certain) {
        (Some(setting), true) => format!("{bytes}{share}, set by {}", setting.name()),
        (Some(setting), false) => format!(
            "{bytes}{share}, if its start script passes {} on",
            setting.name()
        ),
        (None, _) => format!("{bytes}{share} by default, unless its image sets another"),
    }
}

/// What users would look for in a spec.
pub fn setting_in_words(ceiling: &Ceiling) -> &'static str {
    ceiling.setting.map_or("its heap's size", |it| it.name())
}
