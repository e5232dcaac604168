//! Bending a wanted pod to one that the cluster accepts, schedules and scales as before.

use super::{Autoscaled, Note, Obstacle, Resource};
use crate::admission::objects::{Place, PodSpec, Side, Slot};
use crate::admission::{Policy, Reason};
use crate::model::Amounts;
use crate::model::kubelet::QosClass;
use crate::model::quantity::Quantity;

/// A policy that leaves less than this much of the advised step leaves nothing worth doing.
const LEAST_STEP: f64 = 0.05;

/// What surrounds a workload.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// With the workload's own pods released from its quotas.
    pub policy: &'a Policy,
    pub replicas: u64,
    pub autoscaled: &'a [Autoscaled],
    /// The most that any node has for pods, if every node is known.
    pub largest_node: Amounts,
    /// A Guaranteed pod keeps its class, and its whole cores.
    pub keeps_guaranteed: bool,
}

pub struct Fitted {
    pub spec: PodSpec,
    /// Why it is not the pod that was wanted.
    pub notes: Vec<Note>,
}

impl<'a> Rules<'a> {
    pub fn of(policy: &'a Policy, replicas: u64) -> Self {
        Self {
            policy,
            replicas,
            autoscaled: &[],
            largest_node: Amounts::default(),
            keeps_guaranteed: true,
        }
    }
}

/// `wanted` has the containers of `before`, with other requests and limits. Where the whole change
/// cannot be made, it goes as far toward it as it can.
pub fn fit(before: &PodSpec, wanted: &PodSpec, rules: &Rules) -> Fitted {
    let mut held = wanted.clone();
    for scaled in rules.autoscaled {
        scaled
            .requests(before)
            .for_each(|slot| held.set(&slot, before.get(&slot)));
    }
    let way = Way {
        before,
        wanted: &held,
        rules,
    };
    let full = way.part(1.0, 1.0);
    let mut notes = Vec::new();
    let spec = match way.obstacle(&full) {
        None => full,
        Some(obstacle) => {
            let allowed = match obstacle {
                // A request that all but fills a node would still be scheduled nowhere.
                Obstacle::NoNode { .. } => way.furthest(|share| (0.0, share), 1.0),
                Obstacle::Policy(_) => way.repaired(&full).or_else(|| way.most_allowed()),
            };
            notes.push(Note::Refused {
                obstacle,
                is_blocked: allowed.is_none(),
            });
            allowed.unwrap_or_else(|| before.clone())
        }
    };
    notes.extend((rules.autoscaled.iter()).filter_map(|it| it.note(before, wanted, &spec)));
    Fitted { spec, notes }
}

impl Autoscaled {
    /// Those that are set today, since it cannot scale on the others.
    fn requests<'a>(&'a self, spec: &'a PodSpec) -> impl Iterator<Item = Slot> + 'a {
        let is_counted = |place| match (&self.container, spec.container(place)) {
            (Some(name), container) => container.is_some_and(|it| it.name == *name),
            (None, _) => spec.kind(place) != crate::model::kubelet::ContainerKind::Init,
        };
        let places = spec.blocks().map(|(place, _)| place);
        places
            .filter(move |&place| is_counted(place))
            .map(|place| Slot::new(place, Side::Requests, self.resource.key()))
            .filter(|slot| spec.get(slot).is_some())
    }

    fn note(&self, before: &PodSpec, wanted: &PodSpec, fitted: &PodSpec) -> Option<Note> {
        /// An autoscaler ignores a smaller deviation.
        const TOLERANCE: f64 = 0.1;
        let [today, wanted, fitted] = [before, wanted, fitted].map(|spec| {
            let amounts = self.requests(before).filter_map(|slot| spec.get(&slot));
            amounts.map(Quantity::as_f64).sum::<f64>()
        });
        let moves = |request: f64| today > 0.0 && (request / today - 1.0).abs() >= TOLERANCE;
        let scaled = self.clone();
        match (moves(fitted), moves(wanted)) {
            (true, _) => Some(Note::ScalingPointMoves {
                scaled,
                today,
                request: fitted,
            }),
            (false, true) => Some(Note::RequestStays {
                scaled,
                today,
                request: wanted,
            }),
            (false, false) => None,
        }
    }
}

/// The pods between today's and the wanted one.
struct Way<'a> {
    before: &'a PodSpec,
    wanted: &'a PodSpec,
    rules: &'a Rules<'a>,
}

impl Way<'_> {
    fn obstacle(&self, after: &PodSpec) -> Option<Obstacle> {
        let Rules {
            policy, replicas, ..
        } = self.rules;
        // A quota that is overdrawn already refuses only what draws more.
        let refusal = policy.refusal(after, *replicas).filter(|refusal| {
            let old = policy.refusal(self.before, *replicas).map(|old| old.reason);
            !matches!(refusal.reason, Reason::Exceeded { .. })
                || old.as_ref() != Some(&refusal.reason)
        });
        let node = self.rules.largest_node;
        let no_node = |resource: Resource| {
            let most = resource.pick(node.cpu_cores, node.memory_bytes.map(|it| it as f64))?;
            let [today, request] = [self.before, after].map(|spec| {
                let requests = spec.totals().requests;
                requests.get(resource.key()).map_or(0.0, |it| it.as_f64())
            });
            (request > most.max(today)).then_some(Obstacle::NoNode { resource, most })
        };
        (Resource::BOTH.into_iter().find_map(no_node)).or(refusal.map(Obstacle::Policy))
    }

    /// A share of the way to each wanted request and limit, and all that this entails.
    fn part(&self, of_requests: f64, of_limits: f64) -> PodSpec {
        let (before, mut spec) = (self.before, self.before.clone());
        let is_guaranteed =
            self.rules.keeps_guaranteed && before.qos_class() == QosClass::Guaranteed;
        for resource in Resource::BOTH {
            for (place, _) in before.blocks() {
                let slots = resource.slots(place);
                let [old, wanted] =
                    [before, self.wanted].map(|it| slots.each_ref().map(|slot| it.get(slot)));
                if old == wanted {
                    continue;
                }
                let mut request = step(resource, old[0], wanted[0], of_requests);
                let mut limit = step(resource, old[1], wanted[1], of_limits);
                if is_guaranteed && (place == Place::PodLevel || before.resources.is_none()) {
                    let size = request.max(limit.or(old[1]));
                    // The static CPU manager gives exclusive CPUs only for a whole number of them.
                    let is_whole =
                        resource == Resource::Cpu && old[1].is_some_and(Quantity::is_whole);
                    limit = size.map(|size| if is_whole { size.rounded_up() } else { size });
                    request = limit;
                } else if limit < old[1] {
                    limit = limit.and(limit.max(request));
                } else if limit.is_some() {
                    request = request.min(limit);
                }
                spec.set(&slots[0], request);
                spec.set(&slots[1], limit);
            }
            make_room_in_pod(before, &mut spec, resource, is_guaranteed);
        }
        spec
    }

    /// A LimitRange's ratio or minimum is met by going higher, which takes nothing from the program.
    fn repaired(&self, full: &PodSpec) -> Option<PodSpec> {
        let mut spec = full.clone();
        for edit in self.rules.policy.repair(full, self.rules.replicas)? {
            let is_ours = Resource::BOTH
                .iter()
                .any(|it| it.key() == edit.slot.resource);
            // A limit that a policy adds could be one that the program does not fit in.
            let is_new_limit = edit.slot.side == Side::Limits && full.get(&edit.slot).is_none();
            if !is_ours || is_new_limit || edit.value <= full.get(&edit.slot) {
                return None;
            }
            spec.set(&edit.slot, edit.value);
        }
        (spec.qos_class() == full.qos_class() && self.obstacle(&spec).is_none()).then_some(spec)
    }

    /// As much of the limits as the rules allow: with the wanted requests, with the old ones, or in step.
    fn most_allowed(&self) -> Option<PodSpec> {
        (self.furthest(|share| (1.0, share), LEAST_STEP))
            .or_else(|| self.furthest(|share| (0.0, share), LEAST_STEP))
            .or_else(|| self.furthest(|share| (share, share), LEAST_STEP))
    }

    fn furthest(&self, shares: fn(f64) -> (f64, f64), least: f64) -> Option<PodSpec> {
        let at = |share| {
            let (of_requests, of_limits) = shares(share);
            self.part(of_requests, of_limits)
        };
        let is_allowed = |share| self.obstacle(&at(share)).is_none();
        let mut allowed = [1.0, least].into_iter().find(|&share| is_allowed(share))?;
        let mut refused = 1.0;
        while refused - allowed > 1e-7 {
            let middle = f64::midpoint(allowed, refused);
            *(if is_allowed(middle) {
                &mut allowed
            } else {
                &mut refused
            }) = middle;
        }
        Some(at(allowed)).filter(|spec| !spec.blocks().eq(self.before.blocks()))
    }
}

/// A pod's own `resources` must cover its containers'.
fn make_room_in_pod(before: &PodSpec, spec: &mut PodSpec, resource: Resource, is_guaranteed: bool) {
    let totals = |spec: &PodSpec| {
        Side::BOTH.map(|side| spec.container_totals(side).get(resource.key()).copied())
    };
    let ([requested, limited], old) = (totals(spec), totals(before));
    if [requested, limited] == old {
        return;
    }
    let slots = resource.slots(Place::PodLevel);
    let [request, limit] = slots.each_ref().map(|slot| spec.get(slot));
    let growth = limited
        .zip(old[1])
        .map(|(new, old)| new - old)
        .unwrap_or_default();
    let request = request.and(request.max(requested));
    let limit = limit.and_then(|it| Some(it).max(Some(it + growth).min(limited)).max(request));
    spec.set(&slots[0], if is_guaranteed { limit } else { request });
    spec.set(&slots[1], limit);
}

/// Part of the way is rounded down to 10m or 1Mi. There is no part of the way to a removal.
fn step(
    resource: Resource,
    from: Option<Quantity>,
    to: Option<Quantity>,
    share: f64,
) -> Option<Quantity> {
    if share == 1.0 || from == to {
        return to;
    }
    let Some(to) = to.filter(|_| share > 0.0) else {
        return from;
    };
    let (start, unit) = (
        from.map_or(0.0, Quantity::as_f64),
        resource.pick(0.01, f64::from(1 << 20)),
    );
    let part = ((start + (to.as_f64() - start) * share) / unit + 1e-9).floor() * unit;
    let (low, high) = (
        from.unwrap_or_default().min(to),
        from.unwrap_or_default().max(to),
    );
    Some(resource.quantity(part).clamp(low, high)).filter(|it| it.is_positive())
}
