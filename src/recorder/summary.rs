//! An incident in one sentence.

use jiff::Timestamp;

use crate::model::text;
use crate::model::{
    Cause, EvictedFor, EvictionEvidence, Evidence, Incident, MemoryHighEvidence, NO_CGROUP,
    OomEvidence, Subject, ThrottleEvidence,
};

impl Incident {
    /// A finished one of no length, that names no workload, node or samples.
    pub fn new(
        id: u64,
        subject: Subject,
        cause: Cause,
        start: Timestamp,
        evidence: Evidence,
    ) -> Self {
        Self {
            id,
            kind: evidence.kind(),
            summary: summary(&subject, cause, &evidence),
            subject,
            workload: None,
            workload_type: None,
            cause,
            node: None,
            cgroup_id: NO_CGROUP,
            start,
            duration_seconds: 0.0,
            ongoing: false,
            evidence,
        }
    }
}

pub fn summary(subject: &Subject, cause: Cause, evidence: &Evidence) -> String {
    match evidence {
        Evidence::Oom(evidence) => oom(subject, cause, evidence),
        Evidence::Throttle(evidence) => throttle(subject, cause, evidence),
        Evidence::MemoryHigh(evidence) => memory_high(subject, evidence),
        Evidence::Eviction(evidence) => eviction(subject, evidence),
        Evidence::PidsLimit(evidence) => format!(
            "{subject} was refused {} at its limit{} processes and threads.",
            text::count(evidence.refused_forks as usize, "fork"),
            evidence
                .limit
                .map_or(" of".to_owned(), |limit| format!(" of {limit}"))
        ),
    }
}

fn whose(cause: Cause) -> &'static str {
    match cause {
        Cause::ContainerLimit | Cause::CgroupLimit => "its own",
        Cause::PodLimit => "the pod's",
        Cause::KubepodsLimit => "kubepods'",
        Cause::ParentLimit => "a parent cgroup's",
        Cause::Node => "the node's",
        Cause::Unknown => "an unknown",
    }
}

fn of(amount: Option<String>) -> String {
    amount
        .map(|amount| format!(" of {amount}"))
        .unwrap_or_default()
}

fn oom(subject: &Subject, cause: Cause, evidence: &OomEvidence) -> String {
    let victim = match evidence.survived {
        Some(false) => subject.to_string(),
        _ => format!("A process in {subject}"),
    };
    let limit = of(evidence.limit_bytes.map(|bytes| text::bytes(bytes as f64)));
    let reason = match cause {
        Cause::Node => "because the node ran out of memory".to_owned(),
        Cause::Unknown => "in a pod that was gone before it could be read".to_owned(),
        _ => format!("at {} memory limit{limit}", whose(cause)),
    };
    let outcome = if evidence.survived == Some(true) {
        "; the rest kept running"
    } else {
        ""
    };
    let neighbour = evidence.neighbours.first().map(|user| {
        let used = text::size(user.working_set_bytes);
        format!(", while {} used {used}", user.subject)
    });
    let unseen = evidence.unseen_seconds.map(|seconds| {
        let seconds = text::seconds(seconds);
        format!(" The agent was not sampling for {seconds} around it.")
    });
    let (neighbour, unseen) = (neighbour.unwrap_or_default(), unseen.unwrap_or_default());
    format!("{victim} was OOM-killed {reason}{neighbour}{outcome}.{unseen}")
}

fn throttle(subject: &Subject, cause: Cause, evidence: &ThrottleEvidence) -> String {
    let outcome = match evidence.burst_limit_cores {
        _ if evidence.saturated => "; its backlog never cleared".to_owned(),
        Some(cores) => format!("; its bursts need about {}", text::cpu_amount(cores)),
        None => String::new(),
    };
    format!(
        "{subject} was held for {} by {} CPU limit{}, in {} of {} active periods{outcome}.",
        text::seconds(evidence.stalled_seconds.unwrap_or(evidence.held_seconds)),
        whose(cause),
        of(evidence.limit_cores.map(text::cpu_amount)),
        evidence.throttled_periods,
        evidence.periods,
    )
}

fn memory_high(subject: &Subject, evidence: &MemoryHighEvidence) -> String {
    let high = of(evidence.high_bytes.map(|bytes| text::bytes(bytes as f64)));
    let stall = match evidence.stall_seconds {
        Some(seconds) => format!("and stalled for {} in reclaim", text::seconds(seconds)),
        None => "and stalled for a time that this kernel does not measure".to_owned(),
    };
    format!("{subject} was held at its memory.high{high} {stall}.")
}

fn eviction(subject: &Subject, evidence: &EvictionEvidence) -> String {
    let used = evidence
        .working_set_bytes
        .filter(|_| evidence.reason == EvictedFor::NodeMemory)
        .map(|used| {
            let request = text::size(evidence.request_bytes.unwrap_or(0));
            format!("; it used {} and requested {request}", text::size(used))
        });
    let because = evidence.reason.because();
    format!(
        "{subject} was evicted {because}{}.",
        used.unwrap_or_default()
    )
}
