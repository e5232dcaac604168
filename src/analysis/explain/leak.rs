//! Memory that keeps rising. No limit cures that, so these findings set none.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Explained;
use super::evidence::{ContainerEvidence, PodEvidence};
use super::finding::{Finding, Severity, Verdict};
use super::summary::ContainerSummary;
use super::tmpfs::Tmpfs;
use crate::analysis::node_report::Tree;
use crate::model::runtime::Ceiling;
use crate::model::text::{self, count, percent, size};
use crate::model::{Cgroup, Field, Growth, Leak, Level, Outlook};

/// With no limit, a line is followed to the node's threshold this many times its own length onward:
/// as a problem, and as a notice.
const FURTHEST_TO_EVICTION: [f64; 2] = [15.0, 100.0];
/// Less than this may be a warm-up.
const LEAST_UNBOUNDED_SECONDS: f64 = 300.0;
const PROFILE: &str = "Take a heap profile now, while it lives, and find what grows.";

pub fn of_container(
    case: &PodEvidence,
    container: &ContainerEvidence,
    facts: &ContainerSummary,
) -> Option<Finding> {
    let run = container.live()?;
    let (leak, bound) = match run.outlook(case.target.pod.as_deref())? {
        Outlook::Leak(leak) => (leak, "memory limit"),
        Outlook::HeapLeak(leak) => (leak, "heap's ceiling"),
        Outlook::FillsHeap {
            growth,
            ceiling,
            seconds_left,
        } => return fills_heap(facts, growth, &ceiling, seconds_left),
        Outlook::Unbounded(growth) => return unbounded(case, facts, growth),
    };
    let summary = format!(
        "{} keeps growing by {}, and at that rate reaches its {bound} of {} {}.",
        facts.name,
        rate(leak.bytes_per_second),
        size(leak.limit_bytes),
        when(leak.seconds_to_limit)
    );
    let finding =
        Finding::problem(Verdict::MemoryLeak, summary).because(straight(facts, leak.grown_seconds));
    let tmpfs = Tmpfs::new(
        run.kernel.get(Field::Shmem),
        leak.limit_bytes,
        container.spec.as_ref(),
    );
    Some(Tmpfs::mention(tmpfs, advise(finding, &leak, PROFILE)))
}

fn fills_heap(
    facts: &ContainerSummary,
    growth: Growth,
    ceiling: &Ceiling,
    seconds_left: Option<f64>,
) -> Option<Finding> {
    let (name, level, rate) = (
        &facts.name,
        facts.memory.unreclaimable_bytes?,
        rate(growth.bytes_per_second),
    );
    let likely = if ceiling.is_certain { "" } else { "likely " };
    let heap = format!("its heap's {likely}ceiling of {}", size(ceiling.bytes));
    let summary = match (growth.stopped_seconds, seconds_left) {
        (Some(seconds), _) => format!(
            "{name} grew by {rate} until {} ago, and stands at {} beside {heap}.",
            roughly(seconds.max(10.0)),
            size(level)
        ),
        (None, Some(seconds)) => format!(
            "{name} keeps growing by {rate}. It is at {} of {heap}, and reaches that {}.",
            percent(level as f64 / ceiling.bytes.max(1) as f64),
            when(seconds)
        ),
        (None, None) => format!(
            "{name} keeps growing by {rate}, and holds {} beside {heap}.",
            size(level)
        ),
    };
    let finding = Finding::new(Verdict::HeapFilling, Severity::Notice, summary)
        .because("A cgroup cannot tell a heap that fills with garbage from one that leaks: both stop at the ceiling.".to_owned())
        .advise("Look at the runtime's own live size after a collection. If that rises too, it leaks.".to_owned());
    Some(finding)
}

fn unbounded(case: &PodEvidence, facts: &ContainerSummary, growth: Growth) -> Option<Finding> {
    let (level, request) = (
        facts.memory.unreclaimable_bytes?,
        facts.memory.request_bytes.unwrap_or(0),
    );
    let left = case
        .node
        .headroom_bytes
        .map(|bytes| bytes.max(0) as f64 / growth.bytes_per_second.max(1.0));
    let [is_near, is_in_sight] = FURTHEST_TO_EVICTION
        .map(|times| left.is_some_and(|left| left <= times * growth.grown_seconds));
    // A collector with no limit sizes its heap from the node, and may only be filling that.
    let runtime = case
        .present_pod()
        .and_then(|pod| pod.container(&facts.name)?.runtime);
    let may_be_heap = runtime.is_some_and(|it| it.heap.is_some_and(|heap| heap.setting.is_none()));
    let severity = match is_near
        && growth.grown_seconds >= LEAST_UNBOUNDED_SECONDS
        && level / 2 > request
        && !may_be_heap
    {
        true => Severity::Problem,
        false if level > request && (is_in_sight || left.is_none()) => Severity::Notice,
        false => return None,
    };
    let node =
        left.map(|left| format!(", and at that rate its node starts evicting {}", when(left)));
    let summary = format!(
        "{} keeps growing by {} with no memory limit{}.",
        facts.name,
        rate(growth.bytes_per_second),
        node.unwrap_or_default()
    );
    let finding = Finding::new(Verdict::MemoryLeak, severity, summary)
        .because(straight(facts, growth.grown_seconds))
        .because(format!(
            "It is {} above its request, and the pods furthest above theirs are evicted first.",
            size(level - request)
        ))
        .advise(PROFILE.to_owned())
        .advise(
            "Until that is mended, a memory limit keeps it from taking its neighbours' memory."
                .to_owned(),
        );
    Some(finding)
}

fn when(seconds: f64) -> String {
    match seconds {
        ..20.0 => "at any moment".to_owned(),
        seconds => format!("in about {}", roughly(seconds)),
    }
}

fn straight(facts: &ContainerSummary, grown_seconds: f64) -> String {
    let held = facts
        .memory
        .unreclaimable_bytes
        .map(|bytes| format!(", to {}", size(bytes)));
    format!(
        "Memory that cannot be reclaimed has risen in a straight line{}{}.",
        for_how_long(grown_seconds),
        held.unwrap_or_default()
    )
}

/// `finding` is of a kill at the container's own limit.
pub fn behind_kill(finding: Finding, leak: &Leak) -> Finding {
    let finding = finding.because(format!(
        "It looks like a leak: it had grown steadily by {}{}.",
        rate(leak.bytes_per_second),
        for_how_long(leak.grown_seconds)
    ));
    advise(
        finding,
        leak,
        "Find what grows, with a heap profile before the next kill.",
    )
}

fn roughly(seconds: f64) -> String {
    text::seconds((seconds / 10.0).round() * 10.0)
}

/// Empty for a leak that is known from the metrics, which do not say.
fn for_how_long(grown_seconds: f64) -> String {
    match grown_seconds {
        seconds @ 1.0.. => format!(" for {}", roughly(seconds)),
        _ => String::new(),
    }
}

fn advise(finding: Finding, leak: &Leak, first: &str) -> Finding {
    let bought = text::seconds(leak.limit_bytes as f64 / leak.bytes_per_second.max(1.0));
    finding.advise(format!("{first} Twice the limit would only put a kill off by {bought}.")).advise(
        "If it is a cache or a heap that is meant to fill, cap it below the limit: the figures \
         cannot tell that from a leak."
            .to_owned(),
    )
}

/// In the shortest unit of time in which it comes to a mebibyte.
fn rate(bytes_per_second: f64) -> String {
    let units = [(1.0, "a second"), (60.0, "a minute"), (3600.0, "an hour")];
    let is_visible = |&(seconds, _): &(f64, &str)| bytes_per_second * seconds >= f64::from(1 << 20);
    let (seconds, unit) = units
        .into_iter()
        .find(is_visible)
        .unwrap_or((86_400.0, "a day"));
    format!("{} {unit}", text::bytes(bytes_per_second * seconds))
}

/// Tells each leak among one workload's pods how the same container fares in the others.
pub fn compare_with_siblings(pods: &mut [&mut Explained]) {
    let Some(key) = pods.first().map(|pod| pod.case.target.workload_key()) else {
        return;
    };
    let is_leak = |finding: &Finding| finding.verdict == Verdict::MemoryLeak;
    if !pods
        .iter()
        .flat_map(|pod| &pod.explanation.findings)
        .any(is_leak)
    {
        return;
    }
    let mut snapshots: Vec<_> = pods.iter().filter_map(|pod| pod.snapshot.clone()).collect();
    snapshots.sort_by_key(Arc::as_ptr);
    snapshots.dedup_by_key(|snapshot| Arc::as_ptr(snapshot));
    let mut replicas = BTreeMap::new();
    for tree in snapshots.iter().map(|snapshot| Tree::new(snapshot)) {
        let members = tree.snapshot.pods.iter().filter(|pod| {
            (Some(&pod.namespace), &pod.workload_type, &pod.workload)
                == (key.0.as_ref(), &key.1.kind, &key.1.name)
        });
        let cgroups = members.flat_map(|pod| tree.all_of_pod(&pod.uid));
        let running = cgroups.filter(|it| it.level == Level::Container && it.is_live);
        replicas.extend(running.map(|&it| (&it.subject, it)));
    }
    for pod in pods {
        for finding in pod.explanation.findings.iter_mut().filter(|it| is_leak(it)) {
            let siblings = replicas.values().copied().filter(|it| {
                it.subject.container == finding.container && !pod.case.target.owns(&it.subject)
            });
            finding
                .evidence
                .extend(comparison(&siblings.collect::<Vec<_>>()));
        }
    }
}

fn comparison(siblings: &[&Cgroup]) -> Option<String> {
    let levels = || {
        siblings
            .iter()
            .filter_map(|it| it.kernel.unreclaimable_bytes())
    };
    let (least, most) = (size(levels().min()?), size(levels().max()?));
    let levels = if least == most {
        least
    } else {
        format!("{least} to {most}")
    };
    let others = count(siblings.len(), "other replica");
    Some(
        match siblings
            .iter()
            .filter(|it| it.outlook(None).is_some())
            .count()
        {
            0 => format!(
                "Of {others} seen, at {levels}, none climbs toward its limit: look at what sets this one apart, such as its age or its work."
            ),
            leaking => format!(
                "Of {others} seen, at {levels}, {leaking} did the same, so it is not this pod alone."
            ),
        },
    )
}
