//! A runtime's heap: one that ran out, and one that crowds its container's limit.

use super::cure::{self, Failure};
use super::finding::{Finding, Raise, SetOn, Severity, Verdict};
use super::program::{KnownProgram, ceiling_in_words, setting_in_words};
use super::timeline::{Outcome, Timeline};
use crate::analysis::advice::MemoryStep;
use crate::analysis::sizing;
use crate::model::runtime::{Ceiling, Exhausted, Likelihood, Name, Unreachable};
use crate::model::text::{memory_quantity, size};
use crate::model::{Exit, Field};

/// Of the ceiling. A heap that ran out had been touched, though a collector keeps part of it spare.
const TOUCHED: f64 = 0.6;
const FULL: f64 = 0.9;
/// A collector overshoots a soft limit by a little.
const OVERSHOOT: f64 = 1.02;

/// The verdict on an exit, if a full heap was its cause.
pub fn exhausted(timeline: &Timeline, exit: &Exit) -> Option<Outcome> {
    let (pod, spec) = (timeline.case.target.pod.as_ref()?, timeline.spec()?);
    let (runtime, name) = (spec.runtime?, &spec.name);
    let likelihood = runtime.exhausted_heap(exit)?;
    let run = timeline.container.failed_run().map(|(run, _)| run);
    let mut given = pod.given_to(spec);
    given.limits.memory_bytes = run
        .and_then(|run| run.kernel.get(Field::MemoryMax))
        .or(given.limits.memory_bytes);
    let ceiling = runtime.ceiling(&given);
    let peak = run.and_then(|run| timeline.container.firm_peak_of(run));
    // Samples can miss the last rise of a short run, and the kernel's mark cannot.
    let mark = peak.max(run.and_then(|run| run.kernel.get(Field::MemoryPeak)));
    let reached =
        |bytes: Option<u64>, share: f64| Some(bytes? as f64 >= share * ceiling?.bytes as f64);
    let is_cause = match likelihood {
        _ if exit.exhausted.is_some() => true,
        Likelihood::Certain | Likelihood::Likely => reached(mark, TOUCHED) != Some(false),
        // A JVM is often larger than its heap, and exits with 1 for any fault.
        Likelihood::Possible => runtime.name != Name::Jvm && reached(peak, FULL) == Some(true),
    };
    if !is_cause {
        return None;
    }
    let likely = if likelihood == Likelihood::Certain {
        ""
    } else {
        "most likely "
    };
    let died = format!(
        "{name} {likely}ran out of heap{}",
        timeline.clock.ago(exit.time)
    );
    let program = KnownProgram::of(timeline.case, name)?;
    if let Some((then, now)) = ceiling
        .zip(program.ceiling())
        .filter(|(then, now)| now.bytes > then.bytes)
    {
        let change = format!(
            "{died}, before its heap went from {} to {}.",
            size(then.bytes),
            size(now.bytes)
        );
        let failure = Failure {
            time: exit.time,
            started: exit.started,
            ..Failure::default()
        };
        return Some(cure::judge(timeline, change, failure));
    }
    let heap = ceiling.map(|it| {
        format!(
            ": {} had {}",
            runtime.name.title(),
            ceiling_in_words(&it, &given)
        )
    });
    let told = match exit.exhausted {
        Some(_) => "Its termination message says so.".to_owned(),
        None => format!(
            "It exited with code {}, as {} does when its heap is full.",
            exit.code,
            runtime.name.title()
        ),
    };
    let unkilled = peak.zip(given.limits.memory_bytes).map(|(peak, limit)| {
        format!(
            "It had reached {} of its limit of {}, so the kernel killed nothing.",
            size(peak),
            size(limit)
        )
    });
    let finding = Finding::problem(
        Verdict::HeapExhausted,
        format!("{died}{}.", heap.unwrap_or_default()),
    )
    .because(told)
    .because(unkilled);
    let leak = "If a larger heap fills too, it leaks: take a heap profile.";
    let logs = timeline
        .logs()
        .filter(|_| likelihood != Likelihood::Certain);
    Some(
        enlarge(finding, program, peak)
            .advise(leak.to_owned())
            .advise(logs)
            .into(),
    )
}

/// Advises a larger heap, and the limit that it needs.
fn enlarge(finding: Finding, program: KnownProgram, peak: Option<u64>) -> Finding {
    let advice = program.for_advice();
    let Some((ceiling, step)) = program.ceiling().zip(advice.after_exhaustion()) else {
        return finding.advise(
            "Give it a larger heap. With no memory limit, it sizes one from its node.".to_owned(),
        );
    };
    let today = program.given.limits.memory_bytes.map(|it| it as f64);
    let sized = |finding: Finding, step: MemoryStep| match (
        today.is_some_and(|it| step.limit_bytes > it),
        step.heap_bytes,
    ) {
        (false, Some(heap)) => finding.raise(
            Raise::RequestForHeap,
            sizing::limit_for_heap(&program.runtime, heap).min(step.limit_bytes),
        ),
        _ => finding
            .raise(Raise::LimitForHeap, step.limit_bytes)
            .requesting(step.limit_bytes),
    };
    let step = advice.above_unseen_setting(step, peak.map(|it| it as f64));
    program.with_heap(&finding, step).map(|it| sized(it, step)).unwrap_or_else(|why| match advice.heap_by_limit() {
        Some(step) => sized(finding, step).advise(format!(
            "The heap grows with the limit. A setting of its own would take less memory, but none is written, because {why}."
        )),
        None => by_hand(finding, &ceiling, step, &why),
    })
}

fn by_hand(finding: Finding, ceiling: &Ceiling, step: MemoryStep, why: &Unreachable) -> Finding {
    finding.advise(step.heap_bytes.map(|heap| {
        format!(
            "Change {} for a heap of {}, together with a memory limit of {}. No patch has that, because {why}.",
            setting_in_words(ceiling),
            size(heap as u64),
            memory_quantity(step.limit_bytes)
        )
    }))
}

/// Adds what the runtime's exit says, or may say, to a crash.
pub fn in_crash(timeline: &Timeline, exit: &Exit, finding: Finding) -> Finding {
    let Some(program) = KnownProgram::of(timeline.case, &timeline.container.name) else {
        return finding;
    };
    let title = program.runtime.name.title();
    match (exit.exhausted, program.runtime.exhausted_heap(exit)) {
        (Some(Exhausted::LauncherBudget), _) => {
            let limit = sizing::limit_for_heap(&program.runtime, sizing::OOM_LEAST_STEP);
            let limit = limit.max(sizing::memory_limit_past(program.given.limits.memory_bytes.unwrap_or(0) as f64));
            finding
                .because("Its launcher sets room aside for code, classes and stacks, and the limit leaves none for a heap.".to_owned())
                .raise(Raise::LimitForHeap, limit)
                .requesting(limit)
        }
        (Some(Exhausted::OtherMemory), _) => finding.because(
            "It ran out of memory outside its heap, such as metaspace, direct buffers or threads. A larger heap would not help.".to_owned(),
        ),
        (_, Some(_)) => finding.because(format!(
            "That is one way in which {title} exits when it runs out of memory, and the samples do not show whether it had. \
             With terminationMessagePolicy: FallbackToLogsOnError, its last words would."
        )),
        _ => finding,
    }
}

/// A collector that was told to hold the program at a size under its limit is doing so.
pub fn is_held_by_collector(
    program: Option<KnownProgram>,
    firm_bytes: u64,
    limit_bytes: u64,
) -> bool {
    let ceiling = program.and_then(|it| it.ceiling()).filter(|it| it.is_soft);
    ceiling.is_some_and(|it| {
        (firm_bytes as f64..limit_bytes as f64).contains(&(it.bytes as f64 * OVERSHOOT))
    })
}

/// The heap's setting, if it leaves too little of the limit for the rest of the program.
pub fn crowding(program: &KnownProgram) -> Option<Ceiling> {
    let most = sizing::heap_under(&program.runtime, program.given.limits.memory_bytes? as f64);
    program
        .ceiling()
        .filter(|it| it.setting.is_some() && !it.is_soft && it.bytes as f64 > most)
}

/// A heap that is allowed more than the whole limit ends in a kill, once it is used.
pub fn above_limit(name: &str, program: KnownProgram) -> Option<Finding> {
    let limit = program.given.limits.memory_bytes?;
    let ceiling = crowding(&program).filter(|it| it.is_certain && it.bytes >= limit)?;
    let summary = format!(
        "{name} fits in its limit of {} only while its heap is not full.",
        size(limit)
    );
    let finding = Finding::new(Verdict::NearMemoryLimit, Severity::Notice, summary);
    Some(finding.raise(
        Raise::LimitForHeadroom,
        sizing::limit_for_heap(&program.runtime, ceiling.bytes as f64),
    ))
}

/// Names the heap in a finding that raises a container's memory limit, and fits the two to each other.
pub fn beside_limit(finding: Finding, program: KnownProgram) -> Finding {
    let wanted = finding
        .wanted
        .memory_limit_bytes
        .filter(|_| finding.set_on == SetOn::Container);
    let is_sized = matches!(finding.verdict, Verdict::HeapExhausted | Verdict::Crashed);
    let Some(wanted) = wanted.filter(|_| !is_sized).map(|it| it as f64) else {
        return finding;
    };
    let runtime = &program.runtime;
    let Some(ceiling) = program.ceiling() else {
        let soft = "Go lets its heap grow to twice what is live, whatever the limit. GOMEMLIMIT makes it collect first.";
        return finding.because((runtime.name == Name::Go).then(|| soft.to_owned()));
    };
    let heap = ceiling_in_words(&ceiling, &program.given);
    let finding = finding.because(format!(
        "It runs {}, whose heap may grow to {heap}.",
        runtime.name.title()
    ));
    let step = program.for_advice().with_limit(wanted);
    let raised = finding.clone().with_memory_limit(step.limit_bytes);
    let lower = crowding(&program)
        .filter(|it| !it.follows_memory)
        .map(|it| {
            format!(
                "Or lower {}, if it does not need that heap: it leaves too little room beside it.",
                setting_in_words(&it)
            )
        });
    // A heap that grows with the limit takes nearly all of the new room, which only a kill makes worth having.
    let helps_alone = ceiling.is_soft || finding.verdict == Verdict::OomKilled;
    program
        .with_heap(&raised, step)
        .map(|it| it.advise(lower))
        .unwrap_or_else(|why| {
            by_hand(
                if helps_alone {
                    raised
                } else {
                    finding.without_change()
                },
                &ceiling,
                step,
                &why,
            )
        })
}
