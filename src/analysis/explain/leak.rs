//! Memory that keeps rising. No limit cures that, so these findings set none.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Explained;
use super::evidence::ContainerEvidence;
use super::finding::{Finding, Verdict};
use super::summary::ContainerSummary;
use super::tmpfs::Tmpfs;
use crate::analysis::node_report::Tree;
use crate::model::text::{self, count, size};
use crate::model::{Cgroup, Field, Leak, Level};

pub fn of_container(container: &ContainerEvidence, facts: &ContainerSummary) -> Option<Finding> {
    let run = container.live()?;
    let leak = run.leak?;
    let when = match leak.seconds_to_limit {
        ..20.0 => "at any moment".to_owned(),
        seconds => format!("in about {}", roughly(seconds)),
    };
    let summary = format!(
        "{} keeps growing by {}, and at that rate reaches its memory limit of {} {when}.",
        facts.name,
        rate(&leak),
        size(leak.limit_bytes)
    );
    let held = run
        .kernel
        .unreclaimable_bytes()
        .map(|bytes| format!(", to {}", size(bytes)));
    let finding = Finding::problem(Verdict::MemoryLeak, summary).because(format!(
        "Memory that cannot be reclaimed has risen in a straight line{}{}.",
        for_how_long(&leak),
        held.unwrap_or_default()
    ));
    let volumes = container
        .spec
        .as_ref()
        .map_or(&[][..], |spec| &spec.memory_volumes);
    let tmpfs = Tmpfs::new(run.kernel.get(Field::Shmem), leak.limit_bytes, volumes);
    Some(Tmpfs::mention(
        tmpfs,
        advise(
            finding,
            &leak,
            "Take a heap profile now, while it lives, and find what grows.",
        ),
    ))
}

/// `finding` is of a kill at the container's own limit.
pub fn behind_kill(finding: Finding, leak: &Leak) -> Finding {
    let finding = finding.because(format!(
        "It looks like a leak: it had grown steadily by {}{}.",
        rate(leak),
        for_how_long(leak)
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
fn for_how_long(leak: &Leak) -> String {
    match leak.grown_seconds {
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
fn rate(leak: &Leak) -> String {
    let units = [(1.0, "a second"), (60.0, "a minute"), (3600.0, "an hour")];
    let is_visible =
        |&(seconds, _): &(f64, &str)| leak.bytes_per_second * seconds >= f64::from(1 << 20);
    let (seconds, unit) = units
        .into_iter()
        .find(is_visible)
        .unwrap_or((86_400.0, "a day"));
    format!("{} {unit}", text::bytes(leak.bytes_per_second * seconds))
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
        match siblings.iter().filter(|it| it.leak.is_some()).count() {
            0 => format!(
                "Of {others} seen, at {levels}, none climbs toward its limit: look at what sets this one apart, such as its age or its work."
            ),
            leaking => format!(
                "Of {others} seen, at {levels}, {leaking} did the same, so it is not this pod alone."
            ),
        },
    )
}
