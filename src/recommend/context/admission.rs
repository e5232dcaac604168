//! What the API server would make of a workload's new pods.

use super::Context;
use crate::admission::objects::{Container, PodSpec, Requirements};
use crate::admission::{Demand, Policy, Reason};
use crate::analysis::advice::Obstacle;
use crate::model::text::{cpu_quantity, memory_quantity};
use crate::recommend::advice::{Advice, Placement, Status, Warning, WarningKind};
use crate::recommend::settings::Settings;
use crate::recommend::workload::Workload;

impl Context {
    /// Warns of a new QoS class, and takes back a patch whose pods would be refused. The quotas
    /// keep what a patch adds, so that several raises which each fit are not taken to fit together.
    pub fn admit(&mut self, workload: &Workload, rows: &mut [Advice]) {
        let is_present = |row: &Advice| row.placement != Placement::Absent;
        let present = Vec::from_iter(rows.iter().filter(|row| is_present(row)));
        if present.iter().all(|row| row.status == Status::Refused) {
            return;
        }
        let has_patch = present.iter().any(|row| row.has_patch());
        let next = if has_patch {
            Advice::patched
        } else {
            Advice::worthwhile
        };
        let template = self.template(workload);
        let [before, after] = [Advice::current, next].map(|of| pod(template, &present, of));
        let known = self.policies.get_mut(&workload.namespace);
        let mut policy = known.as_deref().cloned().unwrap_or_default();
        let [stored_before, stored_after] = [&before, &after].map(|pod| policy.admit(pod).pod);
        let mut warnings = Vec::new();
        if present.iter().all(|row| row.requests_are_known) {
            warnings.extend(qos_change(&stored_before, &stored_after));
        }
        let replicas = present.iter().map(|row| row.replicas).max().unwrap_or(0);
        let changes = present.iter().any(|row| next(row) != row.current());
        let refusal = refusal(&mut policy, &stored_before, &after, replicas).filter(|_| changes);
        if let Some(known) = known.filter(|_| has_patch) {
            *known = policy;
        }
        for row in rows.iter_mut().filter(|row| is_present(row)) {
            if refusal.is_some() && row.has_patch() {
                row.left_out = Some("its new pods would be refused".into());
            }
            if row.status != Status::Refused {
                row.warnings
                    .extend(warnings.iter().chain(&refusal).cloned());
            }
        }
    }
}

/// The pod with each container's `settings`, on top of its template if that is known.
pub(super) fn pod(
    template: Option<&PodSpec>,
    rows: &[&Advice],
    settings: fn(&Advice) -> Settings,
) -> PodSpec {
    let mut pod = template.cloned().unwrap_or_default();
    for row in rows {
        let is_init = row.placement == Placement::Init;
        let list = if is_init {
            &mut pod.init_containers
        } else {
            &mut pod.containers
        };
        if !list.iter().any(|container| container.name == row.container) {
            // Only a sidecar runs for long enough to be advised.
            let restart_policy =
                (is_init && row.cpu.request_cores.is_some()).then(|| "Always".into());
            list.push(Container {
                name: row.container.clone(),
                restart_policy,
                ..Container::default()
            });
        }
        for container in list
            .iter_mut()
            .filter(|container| container.name == row.container)
        {
            apply(&mut container.resources, settings(row));
        }
    }
    pod
}

fn apply(Requirements { requests, limits }: &mut Requirements, settings: Settings) {
    let sides = [
        (requests, settings.cpu_request, settings.memory_request),
        (limits, settings.cpu_limit, settings.memory_limit),
    ];
    for (list, cpu, memory) in sides {
        for (name, amount) in [
            ("cpu", cpu.map(cpu_quantity)),
            ("memory", memory.map(memory_quantity)),
        ] {
            list.remove(name);
            list.extend(amount.map(|amount| (name.to_owned(), amount)));
        }
    }
}

fn qos_change(before: &PodSpec, after: &PodSpec) -> Option<Warning> {
    let (before, after) = (before.qos_class(), after.qos_class());
    let loss = match before {
        crate::model::kubelet::QosClass::Guaranteed => {
            " It loses its low OOM score and any exclusive CPUs; --keep-qos keeps them."
        }
        _ => "",
    };
    let message = format!("The QoS class changes from {before} to {after}.{loss}");
    (before != after).then_some(Warning {
        kind: WarningKind::QosClass,
        message,
    })
}

fn refusal(
    policy: &mut Policy,
    stored_before: &PodSpec,
    after: &PodSpec,
    replicas: u64,
) -> Option<Warning> {
    let before = Demand::of_pod(stored_before);
    policy.release(&before, replicas);
    let Some(refusal) = policy.refusal(after, replicas.max(1)) else {
        policy.charge(&Demand::of_pod(&policy.admit(after).pod), replicas);
        return None;
    };
    policy.charge(&before, replicas);
    let obstacle = Obstacle::Policy(refusal);
    Some(kind_of(&obstacle).says(obstacle.in_words("the new pods")))
}

pub(super) fn kind_of(obstacle: &Obstacle) -> WarningKind {
    let Obstacle::Policy(refusal) = obstacle else {
        return WarningKind::NoNode;
    };
    match refusal.reason {
        Reason::LimitRange(_) => WarningKind::LimitRange,
        Reason::Unstated(_) | Reason::Exceeded { .. } => WarningKind::Quota,
        Reason::Invalid | Reason::Overhead => WarningKind::Invalid,
    }
}
