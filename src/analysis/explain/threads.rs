//! A runtime whose threads fit its CPU limit is not throttled. Its work queues inside it, where the kernel cannot see it.

use super::finding::{Finding, Raise, SetOn, Severity, Verdict};
use super::program::KnownProgram;
use super::summary::ContainerSummary;
use crate::analysis::sizing;
use crate::model::runtime::{Name, Threads};
use crate::model::text::{count, cpu_amount, percent};
use crate::model::{Container, Slowdown};

/// Of its CPU time. A collection uses every thread too, but for less.
const QUEUED_SHARE: f64 = 0.25;

/// Only Go runs no more than this at once. Other runtimes merely size their pools by it.
fn most_threads(program: &KnownProgram) -> Option<f64> {
    let threads = program.runtime.thread_count(&program.given)?;
    (program.runtime.name == Name::Go).then_some(threads.count.into())
}

/// The share of its work that was done in stretches at all of these cores, if that is known.
fn share_at_limit(slowdown: &Slowdown, cores: f64) -> Option<f64> {
    Some(slowdown.at_limit_seconds? * cores.floor() / slowdown.ran_seconds.max(0.001))
}

/// Whether whatever queued for these cores is known to have cleared within a few periods.
pub fn queues_briefly(slowdown: &Slowdown, cores: f64) -> bool {
    share_at_limit(slowdown, cores).is_some_and(|share| share < QUEUED_SHARE)
}

/// Use that stays at the limit for many periods in a row, with next to no throttling.
pub fn queued(
    facts: &ContainerSummary,
    spec: Option<&Container>,
    slowdown: &Slowdown,
    program: Option<KnownProgram>,
) -> Option<Finding> {
    // With exclusive CPUs it has a limit and no quota.
    let limit = facts.cpu.limit_cores.or_else(|| spec?.limits.cpu_cores)?;
    let share = share_at_limit(slowdown, limit)?;
    let threads = program
        .as_ref()
        .and_then(most_threads)
        .filter(|&threads| threads <= limit);
    let is_one_thread = program
        .is_some_and(|it| matches!(it.runtime.name, Name::Node | Name::Redis | Name::Native));
    if share < QUEUED_SHARE
        || (threads.is_none() && (limit.fract() > 0.0 || (is_one_thread && limit < 2.0)))
    {
        return None;
    }
    let (name, share) = (&facts.name, percent(share.min(1.0)));
    let sign = format!(
        "It did {share} of its work in stretches of three periods or more in which it used all of that."
    );
    let finding = match threads {
        Some(threads) => Finding::problem(
            Verdict::Throttled,
            format!(
                "{name} keeps its {} busy under its CPU limit of {}, so its work queues inside Go, with little throttling to show for it.",
                count(threads as usize, "thread"),
                cpu_amount(limit)
            ),
        ),
        None => Finding::new(
            Verdict::Throttled,
            Severity::Notice,
            format!(
                "{name} often uses exactly its CPU limit of {}. If it sizes its threads from that limit, its work queues where the kernel cannot see it.",
                cpu_amount(limit)
            ),
        ),
    };
    let raise = match facts.cpu.limit_cores {
        Some(_) => Raise::CpuLimitByAStep,
        None => Raise::ExclusiveCpus,
    };
    Some(finding.because(sign).raise(raise, 2.0 * limit.floor()))
}

/// Fits a finding that raises a container's CPU limit to the threads that the runtime will then have.
pub fn beside_limit(
    finding: Finding,
    slowdown: Option<&Slowdown>,
    program: KnownProgram,
) -> Finding {
    let wanted = finding
        .wanted
        .cpu_limit_cores
        .filter(|_| finding.set_on == SetOn::Container);
    let today = program.given.limits.cpu_cores;
    let Some(((wanted, today), threads)) = wanted.zip(today).zip(most_threads(&program)) else {
        return finding;
    };
    // The runtime's own threads run beside the program's.
    let cpu = slowdown
        .and_then(|it| it.cpu)
        .filter(|cpu| (threads..=threads + 1.0).contains(&cpu.burst_cpus));
    let is_fixed = matches!(program.runtime.threads, Threads::Fixed(_));
    if is_fixed && threads > today.ceil() {
        return finding;
    }
    let hidden = cpu.and_then(|cpu| Some(sizing::cores_past_threads(threads, cpu.burst_seconds?)));
    let limit = wanted.max(hidden.unwrap_or(0.0));
    let why = format!(
        "Go runs {} at once here, so its bursts may be wider than they look.",
        count(threads as usize, "thread")
    );
    let raised = finding
        .clone()
        .with_cpu_limit(limit)
        .because(hidden.map(|_| why));
    if !is_fixed || limit.ceil() <= threads {
        return raised;
    }
    program.with_threads(&raised, limit.ceil() as u32).unwrap_or_else(|why| {
        let advice = format!(
            "Raise GOMAXPROCS to {}, together with a CPU limit of {}. No patch has that, because {why}.",
            limit.ceil(),
            cpu_amount(limit)
        );
        // Up to its present threads, a higher limit helps by itself.
        let alone = if today < threads { finding } else { finding.without_change() };
        alone.advise(advice)
    })
}
