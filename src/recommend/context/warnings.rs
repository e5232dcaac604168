//! What else would change if a workload's advice were followed.

use super::{Autoscaler, Context};
use crate::admission::objects::{Container, PodSpec, Requirements};
use crate::admission::{Demand, Policy, Reason};
use crate::model::text;
use crate::recommend::advice::{
    Advice, Placement, Status, Warning, WarningKind, cpu_quantity, memory_quantity,
};
use crate::recommend::history::Settings;
use crate::recommend::workload::Workload;

/// An autoscaler ignores a deviation of under 10%.
const AUTOSCALER_TOLERANCE: f64 = 0.1;

impl Context {
    /// Adds warnings to the advice for one workload's containers. The quotas keep what it adds, so
    /// that several raises which each fit are not taken to fit together.
    pub fn warn(&mut self, workload: &Workload, rows: &mut [Advice]) {
        let present: Vec<&Advice> = rows
            .iter()
            .filter(|row| row.placement != Placement::Absent)
            .collect();
        if present.iter().all(|row| row.status == Status::Refused) {
            return;
        }
        let template = self.template(workload).cloned();
        let [before, after] =
            [Advice::current, Advice::advised].map(|of| pod(template.as_ref(), &present, of));
        let mut unconstrained = Policy::default();
        let policy = self
            .policies
            .get_mut(&workload.namespace)
            .unwrap_or(&mut unconstrained);
        let [stored_before, stored_after] = [&before, &after].map(|pod| policy.admit(pod).pod);
        let mut warnings = Vec::new();
        if present.iter().all(|row| row.requests_are_known) {
            warnings.extend(qos_change(&stored_before, &stored_after));
        }
        let replicas = present.iter().map(|row| row.replicas).max().unwrap_or(0);
        warnings.extend(refusal(policy, &stored_before, &after, replicas));
        let targets = self
            .autoscalers
            .iter()
            .filter(|autoscaler| autoscaler.target == *workload);
        warnings.extend(
            targets
                .filter_map(|autoscaler| moved_target(autoscaler, &stored_before, &stored_after)),
        );
        for row in rows
            .iter_mut()
            .filter(|row| row.status != Status::Refused && row.placement != Placement::Absent)
        {
            row.warnings.clone_from(&warnings);
        }
    }
}

/// The pod with each container's `settings`, on top of its template if that is known.
fn pod(template: Option<&PodSpec>, rows: &[&Advice], settings: fn(&Advice) -> Settings) -> PodSpec {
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
            " It loses its low OOM score, and any exclusive CPUs that the static CPU manager gave it."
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
    let (kind, who) = match &refusal.reason {
        Reason::LimitRange(name) => (WarningKind::LimitRange, format!("The LimitRange {name}")),
        Reason::Unstated(name) | Reason::Exceeded { quota: name, .. } => {
            (WarningKind::Quota, format!("The quota {name}"))
        }
        Reason::Invalid | Reason::Overhead => (WarningKind::Invalid, "The API server".into()),
    };
    Some(Warning {
        kind,
        message: format!("{who} would refuse the new pods: {}", refusal.causes()),
    })
}

fn moved_target(autoscaler: &Autoscaler, before: &PodSpec, after: &PodSpec) -> Option<Warning> {
    let Autoscaler {
        name,
        resource,
        percent,
        ..
    } = autoscaler;
    let request = |pod: &PodSpec| {
        let sidecars = pod
            .init_containers
            .iter()
            .filter(|container| container.restart_policy.is_some());
        let counted = |container: &&Container| {
            autoscaler
                .container
                .as_ref()
                .is_none_or(|name| *name == container.name)
        };
        let amounts = pod.containers.iter().chain(sidecars).filter(counted);
        amounts
            .filter_map(|container| container.resources.requests.get(resource))
            .map(|q| q.as_f64())
            .sum::<f64>()
    };
    let (before, after) = (request(before), request(after));
    if before <= 0.0 || after <= 0.0 || (after / before - 1.0).abs() < AUTOSCALER_TOLERANCE {
        return None;
    }
    let show =
        |request: f64| if resource == "cpu" { text::cores } else { text::bytes }(request * percent / 100.0);
    let message = format!(
        "The HPA {name} aims at {percent}% of the {resource} request, so it would scale at {} a pod in place of {}. \
         A target of {:.0}% keeps today's behaviour.",
        show(after),
        show(before),
        percent * before / after,
    );
    Some(Warning {
        kind: WarningKind::Autoscaler,
        message,
    })
}
