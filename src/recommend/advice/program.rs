//! Which runtime a container has, and which of its requests and limits the program reads.

use super::{Advice, CpuAdvice, Rules, Subject, WarningKind};
use crate::analysis::advice::Program;
use crate::model::runtime::{
    Declaration, Heap, HeapSetting, Input, KnownFrom, Name, Runtime, Size, Threads,
};
use crate::recommend::history::History;
use crate::recommend::settings::{Pair, Resource};

pub fn runtime_of(
    declaration: Option<&Declaration>,
    history: &History,
    rules: &Rules,
) -> Option<Runtime> {
    let as_known = |name, from| match declaration {
        Some(declaration) => declaration.runtime_as(name, from),
        None => Runtime::assumed(name, from),
    };
    let declared = declaration.and_then(|it| it.runtime(None));
    // A small program in Go may only be what starts the real one.
    let exported = history.heap.filter(|heap| {
        let resident = history.memory.all.without_cache.unwrap_or(0.0);
        heap.runtime != Name::Go || heap.committed.unwrap_or(2.0 * heap.used) >= resident / 2.0
    });
    let is_believed = |name| {
        declared.is_none_or(|it| {
            it.known_from != KnownFrom::Annotation && (it.name == name || name != Name::Go)
        })
    };
    let mut runtime = match exported.filter(|heap| is_believed(heap.runtime)) {
        Some(heap) => as_known(heap.runtime, KnownFrom::Series),
        None => declared.or(rules.runtime.map(|name| as_known(name, KnownFrom::Flag)))?,
    };
    // Its image or its own code has set one.
    let soft_limit = exported
        .filter(|it| it.runtime == Name::Go)
        .and_then(|it| it.max);
    if let Some(bytes) = soft_limit.filter(|_| runtime.name == Name::Go && runtime.heap.is_none()) {
        runtime.heap = Some(Heap {
            size: Size::Bytes(bytes as u64),
            setting: Some(HeapSetting::Gomemlimit),
            is_certain: true,
            ..Heap::DEFAULT
        });
    }
    Some(runtime)
}

impl Subject<'_> {
    pub fn program(&self, history: &History) -> Program<'_> {
        Program {
            runtime: self.runtime.as_ref(),
            declaration: self.declaration,
            given: history.current.given(),
        }
    }

    pub(super) fn variable_from(&self, input: Input) -> Option<&str> {
        self.declaration?.variables_from(input).next()
    }

    /// Why its CPU limit may be neither lowered nor removed, as a clause.
    pub(super) fn cpu_limit_matters(&self) -> Option<String> {
        let Some(runtime) = self.runtime else {
            return Some("its runtime is unknown".into());
        };
        if let Some(name) = self.variable_from(Input::CpuLimit) {
            return Some(format!("{name} is taken from it"));
        }
        // Go only gains by more threads. The others would choose another collector, or take more memory.
        let sizes_itself = runtime.threads == Threads::CpuLimit && runtime.name != Name::Go;
        sizes_itself.then(|| {
            format!(
                "{} sizes its threads and its collector from it",
                runtime.name.title()
            )
        })
    }
}

/// Takes back the cut of a request that the program sizes itself from.
pub fn keep_inputs(advice: &mut Advice, subject: &Subject) {
    for resource in Resource::BOTH {
        let (today, advised) = (advice.current().of(resource), advice.advised().of(resource));
        let variable =
            subject.variable_from(resource.pick(Input::CpuRequest, Input::MemoryRequest));
        if let Some(name) = variable.filter(|_| advised.request < today.request) {
            let to = Pair {
                request: today.request,
                ..advised
            };
            advice.adjust(resource, to, &format!("{name} is taken from the request"));
            advice.warnings.push(WarningKind::Variable.says(format!(
                "{name} is taken from its {} request, so that is not cut. {} would cover its use.",
                resource.name(),
                resource.show(advised.request.unwrap_or(0.0)),
            )));
        }
    }
}

/// What would let a later run do more for it, or what a limit that was asked for may do.
pub fn hint(subject: &Subject, history: &History, cpu: &CpuAdvice) -> Option<String> {
    if cpu.limit_cores.is_some()
        && cpu.current_limit_cores.is_none()
        && subject.cpu_limit_matters().is_some()
    {
        return Some(
            "the JVM, .NET and Go: they take their threads from the new CPU limit.".into(),
        );
    }
    let runtime = subject.runtime.filter(|it| it.heap.is_some())?;
    let step = match (history.heap, subject.declaration) {
        (None, _) => "scrape its runtime's own metrics",
        (_, None) => "pass --read-cluster",
        _ => return None,
    };
    Some(format!(
        "{}: {step}, and its heap is sized from what is live.",
        runtime.name.title()
    ))
}
