//! Why a container stopped, traced back to what caused it.

use super::finding::{Finding, Verdict};
use super::timeline::{Ending, Outcome, ProbeKill, SIGKILL_EXIT, Timeline, is_oom};
use super::{heap, oom, probes, stated};
use crate::model::Exit;

/// Its OOM kills, its last exit unless they explain it, and a kill that the status does not show yet.
pub fn of_container(timeline: &Timeline) -> Vec<Outcome> {
    let mut outcomes = Vec::from_iter(oom::recorded(timeline));
    let is_full = oom::is_still_full(timeline) && matches!(outcomes[..], [Outcome::Stands(_)]);
    let announced = timeline.announced_kill();
    let ended = timeline.exit.zip(timeline.ending());
    outcomes.extend(ended.and_then(|(exit, ending)| {
        let mut outcome = match ending {
            Ending::Intended | Ending::RecordedKill => return None,
            Ending::FailedToStart if is_full => return None,
            Ending::UnrecordedKill => oom::unrecorded(timeline, exit),
            Ending::FailedToStart if oom::is_still_full(timeline) => {
                oom::unrecorded(timeline, exit)
            }
            Ending::Probe { .. } if announced.is_some() => return None,
            Ending::Probe { kind, is_certain } => {
                let kill = ProbeKill {
                    kind,
                    is_certain,
                    started: exit.started,
                    time: exit.time,
                    exit_code: Some(exit.code),
                };
                probes::killed(timeline, kill)
            }
            Ending::Stated(why, event) => stated::stopped(timeline, exit, why, event).into(),
            Ending::Unobserved => unobserved(timeline, exit).into(),
            Ending::FailedToStart => failed_to_start(timeline, exit).into(),
            Ending::Signal => signalled(timeline, exit).into(),
            Ending::Crash => heap::exhausted(timeline, exit).unwrap_or_else(|| heap::in_crash(timeline, exit, crashed(timeline, exit)).into()),
        };
        if let Outcome::Stands(finding) = &mut outcome {
            let lost = "The runtime also reports OOMKilled, so that run lost a process to the OOM killer at some time.";
            let is_untold = is_oom(exit) && finding.verdict != Verdict::OomKilled && timeline.kills.is_empty();
            finding.evidence.extend(is_untold.then(|| lost.to_owned()));
            finding.evidence.extend(stated::failed_pre_stop(timeline.events()));
        }
        Some(timeline.weigh(outcome, exit.time))
    }));
    outcomes
        .extend(announced.map(|kill| timeline.weigh(probes::killed(timeline, kill), kill.time)));
    if outcomes.is_empty() {
        outcomes.extend(oom::outlived(timeline));
    }
    if let Some(Outcome::Stands(last)) = outcomes.last_mut() {
        last.consequences.extend(timeline.aftermath());
    }
    outcomes
}

fn status(exit: &Exit) -> String {
    let reason = exit.reason.as_ref().map(|reason| format!(" ({reason})"));
    format!(
        "Kubernetes reports exit code {}{}.",
        exit.code,
        reason.unwrap_or_default()
    )
}

fn unobserved(timeline: &Timeline, exit: &Exit) -> Finding {
    let (name, ago) = (&timeline.container.name, timeline.clock.ago(exit.time));
    let (summary, advice) = match exit.reason.as_deref() {
        Some("RestartingAllContainers") => (
            format!("{name} was restarted{ago} with the rest of its pod, by a restart rule."),
            "Look at the container whose exit set the rule off.",
        ),
        _ => (
            format!(
                "The kubelet lost track of {name}{ago}, as when the node or its runtime restarts."
            ),
            "Its resources were not the cause. If it happens again, look at the node.",
        ),
    };
    Finding::problem(Verdict::NotRunning, summary)
        .because(format!(
            "{} Nobody saw it exit, so that code is made up.",
            status(exit)
        ))
        .advise(advice.to_owned())
}

fn failed_to_start(timeline: &Timeline, exit: &Exit) -> Finding {
    let error = exit.start_error.as_deref().filter(|it| !it.is_empty());
    let summary = format!(
        "The runtime could not start {}{}",
        timeline.container.name,
        error.map_or(".".to_owned(), |error| format!(": {}", error.trim()))
    );
    Finding::problem(Verdict::Crashed, summary)
        .because(status(exit))
        .advise(
            "Check its command, its mounts, and that its memory limit leaves \
         the runtime some room."
                .to_owned(),
        )
}

fn signalled(timeline: &Timeline, exit: &Exit) -> Finding {
    let (name, ago) = (&timeline.container.name, timeline.clock.ago(exit.time));
    let places = match timeline.are_events_whole(exit) {
        true => {
            "No event blames a probe, so look for a kill from inside the container or from the node."
        }
        false => {
            "Its events may be incomplete. Look for a failed probe, or else for a kill from the node."
        }
    };
    let killed = |summary| Finding::problem(Verdict::Killed, summary).because(status(exit));
    if exit.code != SIGKILL_EXIT {
        killed(format!("{name} was stopped by SIGTERM{ago}.")).advise(places.to_owned())
    } else if oom::is_ruled_out(timeline, exit) {
        killed(format!(
            "{name} was killed by SIGKILL{ago}, and not by the OOM killer."
        ))
        .because("The kernel counted no OOM kill in the pod at that time.".to_owned())
        .advise(format!("More memory will not help. {places}"))
    } else {
        killed(format!("{name} was killed by SIGKILL{ago}."))
            .because(
                "The agent has no record of that time, so an OOM kill that the \
             runtime missed cannot be ruled out."
                    .to_owned(),
            )
            .advise(places.to_owned())
    }
}

fn crashed(timeline: &Timeline, exit: &Exit) -> Finding {
    let (name, ago) = (&timeline.container.name, timeline.clock.ago(exit.time));
    let summary = format!("{name} exited with code {}{ago}.", exit.code);
    let is_cleared = oom::is_ruled_out(timeline, exit);
    Finding::problem(Verdict::Crashed, summary)
        .because(is_cleared.then(|| "That was neither an OOM kill nor an eviction.".to_owned()))
        .advise(timeline.logs())
}
