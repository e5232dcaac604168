//! Whether a pod can be resized in place, so that the kubelet carries the change out and no harm comes of it.

use super::evidence::{PodEvidence, Room};
use crate::admission::objects::{PodSpec, Side};
use crate::analysis::advice::{Change, Owner, Resource, patch};
use crate::model::kubelet::{ContainerKind, QosClass};
use crate::model::{ConditionKind, Container, Field, Limit, Pod, Snapshot};

/// The first minor versions of Kubernetes that resize a container in place by default, and a pod's
/// own resources or a running init container.
const RESIZES_FROM: u32 = 33;
const RESIZES_MORE_FROM: u32 = 36;

pub struct Resize<'a> {
    pub pod: &'a Pod,
    pub before: &'a PodSpec,
    pub after: &'a PodSpec,
    /// From what is in force.
    pub changes: &'a [Change],
    /// From what the pod's spec asks for.
    pub asked: Vec<Change>,
    /// These two are unknown for a pod that has replaced the judged one.
    pub case: Option<&'a PodEvidence>,
    pub node: Option<&'a Snapshot>,
    pub kubelet: Option<&'a str>,
}

impl Resize<'_> {
    /// As a clause.
    pub fn obstacle(&self) -> Option<&'static str> {
        let pod = self.pod;
        let minor = self
            .kubelet
            .and_then(|it| it.split('.').nth(1)?.parse::<u32>().ok());
        let resizes_more = minor >= Some(RESIZES_MORE_FROM);
        let has_stopped = |spec: &Container| {
            let mut seen = self.case.iter().flat_map(|case| &case.containers);
            let has_ended =
                seen.any(|it| it.name == spec.name && !it.runs.is_empty() && it.live().is_none());
            has_ended || spec.started.is_none()
        };
        let pending = pod.condition(ConditionKind::ResizePending);
        // One that is merely too large gives way to the next.
        let is_refused = pending.is_some_and(|it| {
            it.reason.as_deref() == Some("Infeasible")
                && !it.message.iter().any(|it| it.contains("capacity"))
        });
        let obstacles = [
            (
                pod.is_finished()
                    || pod.deleted.is_some()
                    || (pod.never_restarts && self.any(|it, _| has_stopped(it))),
                "it is no longer running",
            ),
            (pod.is_static, "it is a static pod"),
            (
                minor.is_some_and(|minor| minor < RESIZES_FROM),
                "its kubelet is older than 1.33",
            ),
            (
                self.before.resources.is_some() && !resizes_more,
                "it has pod-level resources",
            ),
            (
                self.any(|it, _| {
                    it.kind == ContainerKind::Init && (!resizes_more || has_stopped(it))
                }),
                "an init container is to change",
            ),
            (
                self.before.qos_class() != self.after.qos_class(),
                "its QoS class would change",
            ),
            (
                self.changes.iter().any(|it| !it.set_env.is_empty()),
                "a variable is to change with it",
            ),
            (
                self.any(|it, change| self.goes_unnoticed(it, change)),
                "its runtime reads the limit only when it starts",
            ),
            (
                self.any(|it, _| it.has_claims),
                "a container with resource claims cannot be resized",
            ),
            (
                is_refused,
                "its kubelet has found a resize of it infeasible",
            ),
            (
                pod.condition(ConditionKind::ResizeFailed).is_some(),
                "its last resize failed",
            ),
            (
                self.asked.is_empty(),
                "that resize has been asked for, and is not in force",
            ),
            (
                self.is_guaranteed()
                    && self.touches(Resource::Cpu)
                    && self.case.is_some_and(|it| it.node.pins_cpus),
                "its kubelet's static CPU manager resizes no Guaranteed pod",
            ),
            (
                self.any(|it, change| self.moves_swap(it, change)),
                "its swap is sized from its memory request",
            ),
            (
                self.lacks_room(),
                "its node has too little free for the new request",
            ),
            (
                patch::controller(&pod.workload_type).is_some() && self.restarts_what_serves(),
                "its resizePolicy would restart it, past any disruption budget",
            ),
        ];
        obstacles
            .into_iter()
            .find_map(|(applies, why)| applies.then_some(why))
    }

    /// What cannot be ruled out, or has to be borne.
    pub fn caution(&self) -> Option<&'static str> {
        if self.restarts_what_serves() {
            return Some("Its resizePolicy restarts the container for this.");
        }
        self.is_guaranteed().then_some(
            "A kubelet with a static CPU or memory manager marks this Infeasible, and changes nothing.",
        )
    }

    fn any(&self, test: impl Fn(&Container, &Change) -> bool) -> bool {
        let containers = self.changes.iter().filter(|it| it.owner != Owner::Pod);
        let mut changed =
            containers.filter_map(|it| Some((self.pod.container(it.owner.name()?)?, it)));
        changed.any(|(container, change)| test(container, change))
    }

    fn touches(&self, resource: Resource) -> bool {
        self.changes.iter().any(|it| it.touches(resource))
    }

    fn is_guaranteed(&self) -> bool {
        self.before.qos_class() == QosClass::Guaranteed
    }

    /// A pod that is not ready counts as disrupted already.
    fn restarts_what_serves(&self) -> bool {
        self.pod.condition(ConditionKind::Unready).is_none() && self.any(restarts)
    }

    /// Its runtime has sized itself from the old values, and nothing restarts it.
    fn goes_unnoticed(&self, container: &Container, change: &Change) -> bool {
        let before = self.pod.given_to(container);
        let mut after = before;
        for amount in &change.amounts {
            let side = if amount.side == Side::Limits {
                &mut after.limits
            } else {
                &mut after.requests
            };
            match amount.resource {
                Resource::Cpu => side.cpu_cores = amount.value.map(|it| it.as_f64()),
                Resource::Memory => side.memory_bytes = amount.value.map(|it| it.value() as u64),
            }
        }
        !restarts(container, change)
            && container
                .runtime
                .is_some_and(|it| it.needs_restart(&before, &after))
    }

    /// The kubelet changes a container's swap only with a restart.
    fn moves_swap(&self, container: &Container, change: &Change) -> bool {
        let mut seen = self.case.iter().flat_map(|case| &case.containers);
        let run = seen
            .find(|it| it.name == container.name)
            .and_then(|it| it.runs.last());
        let swap = run.and_then(|run| run.kernel.limit(Field::SwapMax));
        let is_new_request = change.amounts.iter().any(|it| {
            (it.side, it.resource) == (Side::Requests, Resource::Memory)
                && it.value.map(|it| it.value() as u64) != container.requests.memory_bytes
        });
        matches!(swap, Some(Limit::At(1..))) && is_new_request && !container.restarts_for_memory
    }

    fn lacks_room(&self) -> bool {
        let Some(Room { free, .. }) = self.node.map(Room::of) else {
            return false;
        };
        Resource::BOTH.into_iter().any(|resource| {
            let [today, advised] = [self.before, self.after].map(|spec| {
                let requests = spec.totals().requests;
                requests.get(resource.key()).map_or(0.0, |it| it.as_f64())
            });
            let free = resource.pick(free.cpu_cores, free.memory_bytes.map(|it| it as f64));
            free.is_some_and(|free| advised - today > free + 1e-9)
        })
    }
}

fn restarts(container: &Container, change: &Change) -> bool {
    (container.restarts_for_cpu && change.touches(Resource::Cpu))
        || (container.restarts_for_memory && change.touches(Resource::Memory))
}
