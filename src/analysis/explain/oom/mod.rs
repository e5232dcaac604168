//! OOM kills: whose limit it was, what filled it, and whether it has been raised since.

mod neighbours;
mod unrecorded;

pub use neighbours::described;
pub use unrecorded::{forgotten, is_ruled_out, outlived, unrecorded};

use super::cure::{self, Failure};
use super::evidence::PodEvidence;
use super::finding::{Finding, Raise, SetOn, Severity, Verdict, of_size};
use super::timeline::{Clock, Kill, Outcome, Timeline};
use super::tmpfs::Tmpfs;
use crate::analysis::sizing;
use crate::model::text::{self, count, size, utc};
use crate::model::{Cause, Field, Limit, MemoryPoint, OomEvidence};

/// A rise to the kill that is faster than this falls between two scrapes.
const SPIKE_SECONDS: f64 = 30.0;

/// The verdict on the kills that the agent recorded.
pub fn recorded(timeline: &Timeline) -> Option<Outcome> {
    let last = *timeline.kills.last()?;
    let tmpfs = tmpfs(timeline, last);
    let full = tmpfs.filter(|tmpfs| tmpfs.fills_limit());
    if let Some(change) = change_since(timeline, last) {
        return Some(cure::judge(timeline, change, failure(timeline, last)));
    }
    let finding = match (full, last.incident.cause) {
        (Some(tmpfs), _) => filled_with_files(
            timeline,
            tmpfs,
            last.oom.limit_bytes,
            &killed(timeline, last),
        ),
        (_, Cause::KubepodsLimit | Cause::Node) => neighbours::victim(timeline, last),
        (_, Cause::PodLimit) => Tmpfs::mention(tmpfs, neighbours::sibling(timeline, last)),
        (_, Cause::ContainerLimit | Cause::CgroupLimit) => {
            Tmpfs::mention(tmpfs, at_own_limit(timeline, last))
        }
        (_, Cause::ParentLimit | Cause::Unknown) => {
            Finding::problem(Verdict::OomKilled, last.incident.summary.clone())
        }
    };
    let survived = "The container lived on, so Kubernetes may show nothing.";
    let unseen = last.oom.unseen_seconds.map(|seconds| {
        let seconds = text::seconds(seconds);
        format!(
            "The agent was not sampling for {seconds} around the kill, so how \
         memory rose is not known."
        )
    });
    let finding = Finding {
        severity: timeline.severity(Some(last.incident.start)),
        ..finding
    };
    let finding = finding
        .so((last.oom.survived == Some(true)).then(|| survived.to_owned()))
        .because(unseen)
        .because(format!(
            "The agent saw {}, the last at {}.",
            count(timeline.kills.len(), "OOM kill"),
            utc(last.incident.start)
        ));
    Some(finding.into())
}

/// A kill for which the agent could name only the pod, and that no container's exit matches.
pub fn unattributed(case: &PodEvidence, timelines: &[Timeline], clock: Clock) -> Option<Finding> {
    let last = case.incidents_of(None).rev().find_map(Kill::of)?.incident;
    let mut claimed = timelines.iter().flat_map(|timeline| &timeline.kills);
    if claimed.any(|kill| kill.incident.start >= last.start) {
        return None;
    }
    let severity = if clock.is_old(Some(last.start)) {
        Severity::Notice
    } else {
        Severity::Problem
    };
    let finding = Finding::new(Verdict::OomKilled, severity, last.summary.clone());
    Some(finding.because(format!(
        "That was{}. The container was gone before it could be named.",
        clock.ago(Some(last.start))
    )))
}

/// "app was OOM-killed 12 s ago"
fn killed(timeline: &Timeline, kill: Kill) -> String {
    let (name, ago) = (
        &timeline.container.name,
        timeline.clock.ago(Some(kill.incident.start)),
    );
    match kill.oom.survived {
        Some(true) => format!("{name} lost a process to the OOM killer{ago}"),
        _ => format!("{name} was OOM-killed{ago}"),
    }
}

/// The lower of the spec's and the kernel's, which lags behind a resize and is unset in a new cgroup.
fn present_limit(timeline: &Timeline, on: SetOn) -> Option<Limit> {
    let case = timeline.case;
    let (cgroup, written) = match on {
        SetOn::Container => (
            timeline.container.live(),
            timeline.present().map(|spec| spec.limits),
        ),
        SetOn::Pod => (
            case.cgroup.as_ref(),
            case.present_pod().map(|pod| pod.limits),
        ),
    };
    let cgroup = cgroup.filter(|cgroup| cgroup.is_live && case.successor.is_none());
    let written = written.map(|limits| limits.memory_bytes.map_or(Limit::Max, Limit::At));
    let applied = cgroup.and_then(|cgroup| cgroup.kernel.get(Field::MemoryMax));
    applied.map(Limit::At).into_iter().chain(written).min()
}

fn failure(timeline: &Timeline, kill: Kill) -> Failure {
    let exit = timeline.exit.filter(|exit| kill.explains(exit));
    let run = (timeline.container.runs.iter()).find(|run| run.id == kill.incident.cgroup_id);
    let then = kill
        .oom
        .limit_bytes
        .filter(|_| kill.incident.cause == Cause::ContainerLimit);
    let now = timeline.present().and_then(|spec| spec.limits.memory_bytes);
    let delay = |_| {
        now.zip(then)
            .map_or(f64::MAX, |(now, then)| 2.0 * now as f64 / then as f64)
    };
    Failure {
        time: Some(kill.incident.start),
        started: exit
            .and_then(|exit| exit.started)
            .or(run.and_then(|run| run.started)),
        memory_bytes: then.or(kill.oom.working_set_bytes),
        delay: kill.oom.leak.map(delay),
        ..Failure::default()
    }
}

/// One sentence, if what was to blame for the kill has been raised.
fn change_since(timeline: &Timeline, kill: Kill) -> Option<String> {
    let killed = killed(timeline, kill);
    let (on, whose) = match kill.incident.cause {
        Cause::ContainerLimit => (SetOn::Container, "its"),
        Cause::PodLimit => (SetOn::Pod, "the pod's"),
        Cause::KubepodsLimit | Cause::Node => {
            let (used, now) = (
                kill.oom.working_set_bytes?,
                timeline.present()?.requests.memory_bytes?,
            );
            return (now >= used && Some(now) > kill.oom.request_bytes).then(|| {
                format!(
                    "{killed} on a full node, before its memory request was raised to {}.",
                    size(now)
                )
            });
        }
        _ => return None,
    };
    let then = kill.oom.limit_bytes?;
    let now = match present_limit(timeline, on)? {
        Limit::At(now) if now <= then.saturating_add(then / 100) => return None,
        Limit::At(now) => size(now),
        Limit::Max => "none".to_owned(),
    };
    Some(format!(
        "{killed}, before {whose} memory limit went from {} to {now}.",
        size(then)
    ))
}

/// Files outlive the container that wrote them, and then count against the pod alone.
fn leftover_files<'a>(timeline: &Timeline<'a>) -> Option<Tmpfs<'a>> {
    let pod = &timeline.case.cgroup.as_ref()?.kernel;
    Tmpfs::new(
        pod.get(Field::Shmem),
        pod.get(Field::MemoryMax)?,
        Some(timeline.spec()?),
    )
}

/// Whether files leave the pod no room to start a container.
pub fn is_still_full(timeline: &Timeline) -> bool {
    leftover_files(timeline).is_some_and(Tmpfs::fills_limit)
}

fn tmpfs<'a>(timeline: &Timeline<'a>, last: Kill) -> Option<Tmpfs<'a>> {
    let at = |kill: Kill| {
        let is_own = matches!(kill.incident.cause, Cause::ContainerLimit | Cause::PodLimit);
        let limit = kill.oom.limit_bytes.filter(|_| is_own)?;
        Tmpfs::new(
            kill.oom.split.as_ref()?.shmem_bytes,
            limit,
            timeline.spec().or(timeline.present()),
        )
    };
    // Later runs die at the pod's limit, with little of their own.
    let inherited = || match &timeline.case.cgroup {
        Some(pod) if pod.is_live && timeline.case.target.is_living() => leftover_files(timeline),
        // The files went with the pod.
        _ => timeline.kills.iter().rev().find_map(|&kill| at(kill)),
    };
    let is_own = matches!(last.incident.cause, Cause::ContainerLimit | Cause::PodLimit);
    let candidates = [at(last), inherited().filter(|_| is_own)];
    candidates
        .into_iter()
        .flatten()
        .max_by_key(|tmpfs| tmpfs.bytes)
}

fn filled_with_files(
    timeline: &Timeline,
    tmpfs: Tmpfs,
    limit: Option<u64>,
    killed: &str,
) -> Finding {
    let summary = format!(
        "Files in {} took {} of {}'s memory limit{}.",
        tmpfs.place(),
        size(tmpfs.bytes),
        timeline.container.name,
        of_size(limit)
    );
    let is_stuck = is_still_full(timeline) && timeline.case.target.is_living();
    let cannot_start = timeline
        .exit
        .filter(|exit| exit.start_error.is_some())
        .map(|exit| {
            format!(
                "The files outlive the container, so the runtime has no room to \
         start it again (exit code {}).",
                exit.code
            )
        });
    let finding = Finding::problem(Verdict::OomKilled, summary)
        .so(format!("{killed}."))
        .so(cannot_start)
        .advise(
            is_stuck.then(|| "Delete the pod to empty the volume: a restart does not.".to_owned()),
        )
        .advise(tmpfs.advice());
    // While nothing bounds the files, a higher limit only puts the next kill off.
    match tmpfs.bound() {
        Some(bound) => raise(
            finding,
            SetOn::Container,
            Some(bound.max(limit.unwrap_or(0))),
        ),
        None => finding,
    }
}

/// Advises the next limit to try.
fn raise(finding: Finding, on: SetOn, limit: Option<u64>) -> Finding {
    let raised = limit.map(|limit| sizing::memory_limit_after_oom(limit as f64));
    finding
        .raise(Raise::LimitAfterKill, raised)
        .requesting(raised)
        .on(on)
}

/// Advises a request that covers what it used.
fn request(finding: Finding, used: u64) -> Finding {
    finding.raise(
        Raise::RequestAgainstKill,
        sizing::memory_request_for(used as f64),
    )
}

fn at_own_limit(timeline: &Timeline, kill: Kill) -> Finding {
    let (oom, killed) = (kill.oom, killed(timeline, kill));
    let summary = format!(
        "{killed} at its own memory limit{}.",
        of_size(oom.limit_bytes)
    );
    if let Some(leak) = &oom.leak {
        let summary = format!(
            "{killed} after leaking up to its own memory limit{}.",
            of_size(oom.limit_bytes)
        );
        return super::leak::behind_kill(Finding::problem(Verdict::OomKilled, summary), leak);
    }
    let finding = Finding::problem(Verdict::OomKilled, summary);
    let finding = raise(
        finding,
        SetOn::Container,
        oom.limit_bytes.or(oom.peak_bytes),
    );
    let (cache, anon) = oom
        .split
        .as_ref()
        .map_or((None, None), |split| (split.cache_bytes, split.anon_bytes));
    let cache = cache.filter(|&cache| {
        Some(cache) > anon && Some(cache) > oom.limit_bytes.map(|limit| limit / 2)
    });
    match (rise(oom), cache) {
        (Some((from, seconds)), _) if seconds < SPIKE_SECONDS && (cache.is_none() || seconds < 3.0) => finding.because(format!(
            "It was a spike: from {} to the kill in {}, too fast for a scraped graph to show.",
            size(from),
            text::seconds(seconds)
        )),
        (_, Some(cache)) => finding
            .because(format!("Shortly before, {} of it was page cache.", size(cache)))
            .advise("The kernel drops clean cache before it kills. If the container writes files fast, \
                     make it sync as it goes; otherwise a spike came between two samples.".to_owned()),
        _ => match steady_growth(oom) {
            Some(rate) => finding
                .because(format!("It grew steadily, by {} a second.", text::bytes(rate)))
                .advise("If it never stops growing it leaks, and a higher limit only puts \
                 the kill off.".to_owned()),
            None => finding,
        },
    }
}

/// From where, and in how many seconds, it went from under half of its peak to the kill.
fn rise(oom: &OomEvidence) -> Option<(u64, f64)> {
    let peak = oom.peak_bytes.filter(|_| oom.unseen_seconds.is_none())?;
    let mut pairs = oom.timeline.windows(2);
    let pair =
        pairs.rfind(|pair| pair[0].usage_bytes < peak / 2 && pair[0].offset_seconds < 0.0)?;
    // Points come only with a change, so the rise began within a second of the one after the last low.
    let seconds = -pair[0].offset_seconds.max(pair[1].offset_seconds - 1.0);
    steady_growth(oom)
        .is_none()
        .then_some((pair[0].usage_bytes, seconds))
}

/// The rate, if memory rose in many small steps over most of the time before the kill.
fn steady_growth(oom: &OomEvidence) -> Option<f64> {
    let peak = oom.peak_bytes?;
    let is_small_rise = |pair: &&[MemoryPoint]| {
        let rise = pair[1].usage_bytes.saturating_sub(pair[0].usage_bytes);
        (peak / 500..peak / 8).contains(&rise) && pair[1].offset_seconds < -2.0
    };
    let steps = oom.timeline.windows(2).filter(is_small_rise).count();
    let rate = oom.growth_bytes_per_second.filter(|&rate| rate > 0.0)?;
    (steps >= 10 && rate < peak as f64 / 15.0).then_some(rate)
}
