//! A resize that was asked for and is not in force, and the way out.

use super::evidence::TargetPod;
use super::finding::{Finding, Severity, Verdict};
use super::fitting::in_force;
use super::patch::resize_command;
use super::timeline::Clock;
use crate::analysis::advice::{Change, Settings, patch};
use crate::model::ConditionKind;

pub fn of_pod(target: &TargetPod, clock: Clock) -> Option<Finding> {
    let pod = target.pod.as_deref().filter(|_| target.is_living())?;
    let kinds = [ConditionKind::ResizeFailed, ConditionKind::ResizePending];
    let condition = kinds.into_iter().find_map(|kind| pod.condition(kind))?;
    let (state, outlook) = match (condition.kind, condition.reason.as_deref()) {
        (ConditionKind::ResizeFailed, _) => ("failed", "The kubelet keeps trying"),
        (_, Some("Infeasible")) => ("is Infeasible", "This node will never carry it out"),
        _ => ("is Deferred", "It waits until other pods leave the node"),
    };
    let specs = target.spec.as_deref().zip(in_force(target));
    let asked = specs.iter().flat_map(|(asked, applied)| {
        let settings = asked
            .blocks()
            .map(|(place, _)| Settings::changed(applied, asked, place));
        settings.filter(|it| !it.is_empty()).map(|it| it.in_words())
    });
    let asked = Some(Vec::from_iter(asked).join(", ")).filter(|it| !it.is_empty());
    let summary = format!(
        "A resize{} that was asked for{} {state}, and the old values are in force{}",
        asked
            .map(|asked| format!(" to {asked}"))
            .unwrap_or_default(),
        clock.ago(condition.since),
        (condition.message.as_ref()).map_or(".".to_owned(), |it| format!(": {}", it.trim())),
    );
    let anew = match patch::controller(&pod.workload_type) {
        Some(_) => "put them in the workload's template, which makes a new pod",
        None => "create the pod again with them",
    };
    let back = specs.map(|(asked, applied)| Change::between(asked, &applied));
    let back = back.filter(|changes| !changes.is_empty()).map(|changes| {
        format!(
            "To take the resize back: `{}`",
            patch::kubectl(&resize_command(pod, &changes), &[])
        )
    });
    let finding = Finding::new(Verdict::ResizePending, Severity::Notice, summary);
    Some(
        finding
            .advise(format!("{outlook}. If it needs the new values, {anew}."))
            .advise(back),
    )
}
