//! Bending a workload's advice to what surrounds it, with the fitter that all commands share.

use super::Context;
use super::admission::{kind_of, pod};
use crate::admission::Demand;
use crate::admission::objects::PodSpec;
use crate::analysis::advice::{self, Autoscaled, Note, Obstacle};
use crate::model::text;
use crate::recommend::advice::{Advice, Placement, Rules, WarningKind};
use crate::recommend::settings::{Pair, Resource};
use crate::recommend::workload::Workload;

impl Context {
    /// `rows` are the containers of one workload.
    pub fn fit(&self, workload: &Workload, rows: &mut [Advice], rules: &Rules) {
        for row in rows.iter_mut() {
            for resource in Resource::BOTH {
                soften(row, resource, rules.max_cut);
            }
        }
        let autoscaled = self.autoscaled(workload, rows);
        for scaled in &autoscaled {
            rows.iter_mut()
                .for_each(|row| keep_room_to_scale(row, scaled));
        }
        let mut rows = Vec::from_iter(
            rows.iter_mut()
                .filter(|it| it.placement != Placement::Absent),
        );
        let [mut before, advised] = [Advice::current, Advice::advised].map(|settings| {
            let rows = Vec::from_iter(rows.iter().map(|row| &**row));
            pod(self.template(workload), &rows, settings)
        });
        let replicas = rows.iter().map(|row| row.replicas).max().unwrap_or(0);
        let mut policy = self
            .policies
            .get(&workload.namespace)
            .cloned()
            .unwrap_or_default();
        policy.release(&Demand::of_pod(&policy.admit(&before).pod), replicas);
        // One at a time, so that what holds back memory does not hold back CPU.
        for resource in Resource::BOTH {
            let own = Vec::from_iter(
                autoscaled
                    .iter()
                    .filter(|it| it.resource == resource)
                    .cloned(),
            );
            let mut wanted = before.clone();
            for slot in advised
                .blocks()
                .flat_map(|(place, _)| resource.slots(place))
            {
                wanted.set(&slot, advised.get(&slot));
            }
            let around = advice::Rules {
                policy: &policy,
                replicas: replicas.max(1),
                autoscaled: &own,
                largest_node: self.largest_node,
                keeps_guaranteed: rules.keeps_qos,
            };
            let fitted = advice::fit(&before, &wanted, &around);
            let is_blocked = |note: &Note| {
                matches!(
                    note,
                    Note::Refused {
                        is_blocked: true,
                        ..
                    }
                )
            };
            // Advice that no part of can be followed is still shown, and left out of the patches.
            let is_blocked = fitted.notes.iter().any(is_blocked);
            for row in rows.iter_mut().filter(|row| row.has_advice(resource)) {
                heed(row, resource, &fitted.notes);
                if !is_blocked {
                    take(row, resource, &fitted.spec, &fitted.notes);
                }
            }
            before = if is_blocked { wanted } else { fitted.spec };
        }
    }

    fn autoscaled(&self, workload: &Workload, rows: &[Advice]) -> Vec<Autoscaled> {
        let own = self.autoscalers.iter().filter(|it| it.target == *workload);
        let is_in_pod = |name: &String| rows.iter().any(|row| row.container == *name);
        let in_pod = |scaled: &Autoscaled| Autoscaled {
            container: scaled.container.clone().filter(is_in_pod),
            ..scaled.clone()
        };
        own.map(|it| in_pod(&it.scaled)).collect()
    }
}

/// The request stays, and use must be able to pass its target for the autoscaler to act.
fn keep_room_to_scale(row: &mut Advice, scaled: &Autoscaled) {
    let resource = scaled.resource;
    if !row.has_advice(resource) || scaled.container.iter().any(|name| *name != row.container) {
        return;
    }
    if !row.requests_are_known {
        row.left_out = Some("an HPA scales on its request, which is unknown".into());
    }
    let (today, advised) = (row.current().of(resource), row.advised().of(resource));
    let least = today.limit.or(today.request).unwrap_or(0.0);
    let limit = advised.limit.map(|limit| limit.max(least));
    row.adjust(resource, Pair { limit, ..advised }, "an HPA scales on it");
}

fn take(row: &mut Advice, resource: Resource, fitted: &PodSpec, notes: &[Note]) {
    let mut containers = fitted.all_containers();
    let Some((place, _)) = containers.find(|(_, it)| it.name == row.container) else {
        return;
    };
    let [request, limit] = resource
        .slots(place)
        .map(|slot| Some(fitted.get(&slot)?.as_f64()));
    let (today, advised) = (row.current().of(resource), row.advised().of(resource));
    let why = match notes.first() {
        Some(Note::Refused {
            obstacle: Obstacle::NoNode { .. },
            ..
        }) => "no node has more",
        Some(Note::Refused { .. }) => "the namespace's LimitRange or quota demands it",
        _ if request == today.request && limit == advised.limit => "an HPA scales on the request",
        _ => "the pod stays Guaranteed (--keep-qos)",
    };
    row.adjust(
        resource,
        Pair {
            request: request.or(advised.request),
            limit,
        },
        why,
    );
}

fn heed(row: &mut Advice, resource: Resource, notes: &[Note]) {
    let (today, advised) = (row.current().of(resource), row.advised().of(resource));
    let is_raise = advised.request > today.request || advised.limit > today.limit;
    for note in notes {
        let kind = match note {
            // Admission has the last word on these, once it is known which rows are patched.
            Note::Refused {
                obstacle: Obstacle::Policy(_),
                is_blocked: true,
            } => continue,
            Note::Refused { .. } if !is_raise => continue,
            Note::Refused {
                obstacle,
                is_blocked,
            } => {
                if *is_blocked {
                    row.left_out = Some("its new pods would fit on no node".into());
                }
                kind_of(obstacle)
            }
            Note::RequestStays { scaled, .. } | Note::ScalingPointMoves { scaled, .. } => {
                if scaled.container.iter().any(|name| *name != row.container) {
                    continue;
                }
                WarningKind::Autoscaler
            }
        };
        let what = format!("the advised {}", resource.name());
        row.warnings.push(kind.says(note.in_words(&what)));
    }
}

pub fn is_guaranteed(rows: &[Advice]) -> bool {
    let mut present = rows.iter().filter(|row| row.placement != Placement::Absent);
    present.all(|row| row.current().is_guaranteed())
}

fn soften(row: &mut Advice, resource: Resource, max_cut: f64) {
    let (today, advised) = (row.current().of(resource), row.advised().of(resource));
    let softened = |today: Option<f64>, advised: Option<f64>| {
        let least = today.map(|it| resource.round_up(it * (1.0 - max_cut)).min(it));
        advised.map(|advised| advised.max(least.unwrap_or(0.0)))
    };
    let to = Pair {
        request: softened(today.request, advised.request),
        limit: softened(today.limit, advised.limit),
    };
    let why = format!(
        "one step cuts {} at most (--max-cut)",
        text::percent(max_cut)
    );
    row.adjust(resource, to, &why);
}
