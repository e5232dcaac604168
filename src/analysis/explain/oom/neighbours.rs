//! Kills at a limit that the victim shares, where someone else may have taken the memory.

use super::super::finding::{Finding, SetOn, Verdict, of_size};
use super::super::timeline::{Kill, Timeline};
use super::{killed, raise, request};
use crate::model::text::size;
use crate::model::{Cause, MemoryUser};

/// "shop/web (500 MiB, of which it requests 64 MiB)", for each.
pub fn described(users: &[MemoryUser]) -> Option<String> {
    let describe = |user: &MemoryUser| {
        let request = user.request_bytes.map_or("none".to_owned(), size);
        format!(
            "{} ({}, requests {request})",
            user.subject,
            size(user.working_set_bytes)
        )
    };
    let above = users.iter().filter(|user| user.excess_bytes() > 0);
    let named: Vec<String> = above.map(describe).collect();
    (!named.is_empty()).then(|| format!("Furthest above their requests were {}.", named.join(", ")))
}

/// The one that grew most before the kill, unless that was the victim.
fn grower<'a>(kill: Kill<'a>) -> Option<&'a MemoryUser> {
    let levels = || {
        kill.oom
            .timeline
            .iter()
            .filter_map(|point| point.working_set_bytes)
    };
    let own = levels()
        .max()
        .zip(levels().min())
        .map_or(0, |(high, low)| high - low);
    let most = kill
        .oom
        .neighbours
        .iter()
        .max_by_key(|user| user.growth_bytes)?;
    (most.growth_bytes > own && most.growth_bytes > most.working_set_bytes / 10).then_some(most)
}

/// At kubepods' limit or the node's.
pub fn victim(timeline: &Timeline, kill: Kill) -> Finding {
    let (oom, killed) = (kill.oom, killed(timeline, kill));
    let full = match kill.incident.cause {
        Cause::Node => "the node ran out of memory".to_owned(),
        _ => format!(
            "the node's pods together reached their limit{}",
            of_size(oom.limit_bytes)
        ),
    };
    let (used, requested) = (
        oom.working_set_bytes.or(oom.peak_bytes),
        oom.request_bytes.unwrap_or(0),
    );
    let excess = used.map_or(0, |used| used.saturating_sub(requested));
    let largest = oom
        .neighbours
        .first()
        .filter(|user| user.excess_bytes() > excess);
    let culprit = grower(kill).or(largest);
    let summary = match culprit {
        Some(user) => format!(
            "{} took {}, so {full}, and {killed}.",
            user.subject,
            size(user.working_set_bytes)
        ),
        None => format!("{killed} because {full}, not at its own limit."),
    };
    let own = used.map(|used| {
        let (name, used) = (&timeline.container.name, size(used));
        format!(
            "{name} used {used} and requested {}. A higher limit would not help.",
            size(requested)
        )
    });
    let finding = Finding::problem(Verdict::OomKilled, summary)
        .because(own)
        .because(described(&oom.neighbours));
    let finding = match used.filter(|_| excess > 0) {
        Some(used) => request(finding, used),
        None => finding,
    };
    finding.advise(match culprit {
        Some(user) => format!(
            "Give {} a memory limit, or a request that covers what it uses.",
            user.subject
        ),
        None => {
            "The node is overcommitted: `cgsight node` shows who is above their request.".to_owned()
        }
    })
}

/// At the pod's limit.
pub fn sibling(timeline: &Timeline, kill: Kill) -> Finding {
    let (oom, killed) = (kill.oom, killed(timeline, kill));
    let name = |user: &MemoryUser| {
        user.subject
            .container
            .as_deref()
            .unwrap_or_default()
            .to_owned()
    };
    let limit = format!("the pod's memory limit{}", of_size(oom.limit_bytes));
    let culprit = grower(kill);
    let summary = match culprit {
        Some(user) => format!(
            "{} grew by {} and filled {limit}, so {killed}.",
            name(user),
            size(user.growth_bytes)
        ),
        None => format!("{killed} at {limit}, which its containers share."),
    };
    let own = oom
        .working_set_bytes
        .map(|bytes| (timeline.container.name.to_string(), bytes));
    let others = oom
        .neighbours
        .iter()
        .map(|user| (name(user), user.working_set_bytes));
    let shares: Vec<String> = (own.into_iter().chain(others))
        .map(|(name, bytes)| format!("{name} {}", size(bytes)))
        .collect();
    let shares = (shares.len() > 1).then(|| {
        format!(
            "The containers used: {}. The kernel kills the largest, not the one that grew.",
            shares.join(", ")
        )
    });
    let finding = Finding::problem(Verdict::OomKilled, summary).because(shares);
    let pod = timeline.case.present_pod();
    // Otherwise the pod's limit is only the sum of its containers'.
    if pod.is_none_or(|pod| pod.pod_level_limits.memory_bytes.is_some()) {
        let fence = culprit.map(|user| {
            format!(
                "Or give {} a limit of its own, so that it cannot take the others' memory.",
                name(user)
            )
        });
        raise(finding, SetOn::Pod, oom.limit_bytes).advise(fence)
    } else {
        let own = timeline.present().and_then(|spec| spec.limits.memory_bytes);
        raise(finding, SetOn::Container, own)
    }
}
