//! Why a change is not the one that the measurements asked for, and the words for that.

use super::Resource;
use crate::admission::{Reason, Refusal};

/// An autoscaler's target, which is a share of a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaled {
    pub autoscaler: String,
    pub resource: Resource,
    /// `None` is the whole pod.
    pub container: Option<String>,
    pub percent: f64,
}

#[derive(Clone, Debug)]
pub enum Obstacle {
    Policy(Refusal),
    /// The request is more than any node has, which is `most`.
    NoNode {
        resource: Resource,
        most: f64,
    },
}

/// Requests are a pod's totals, in cores or bytes.
#[derive(Clone, Debug)]
pub enum Note {
    Refused {
        obstacle: Obstacle,
        /// No part of the change is left.
        is_blocked: bool,
    },
    /// An autoscaler's target is a share of it. `request` is what was wanted.
    RequestStays {
        scaled: Autoscaled,
        today: f64,
        request: f64,
    },
    /// The pod's class or a policy makes the request follow the limit.
    ScalingPointMoves {
        scaled: Autoscaled,
        today: f64,
        request: f64,
    },
}

impl Obstacle {
    /// `what` is the change that was wanted: "CPU limit 1100m", or "the new pods".
    pub fn in_words(&self, what: &str) -> String {
        match self {
            Self::Policy(refusal) => {
                format!(
                    "{} would refuse {what}: {}.",
                    refuser(&refusal.reason),
                    refusal.causes()
                )
            }
            Self::NoNode { resource, most } => format!(
                "No node could take {what}: the largest has {} of {} for pods.",
                resource.show(*most),
                resource.name()
            ),
        }
    }
}

impl Note {
    /// `what` is as in [`Obstacle::in_words`].
    pub fn in_words(&self, what: &str) -> String {
        match self {
            Self::Refused {
                obstacle,
                is_blocked,
            } => {
                let outcome = match is_blocked {
                    true => "That must be changed first.",
                    false => "This is the nearest that can be done.",
                };
                format!("{} {outcome}", obstacle.in_words(what))
            }
            Self::RequestStays {
                scaled,
                today,
                request,
            } => format!(
                "{}, so that request stays. With {} it would scale at {} a pod in place of {}.",
                scaled.aim(),
                scaled.resource.show(*request),
                scaled.point(*request),
                scaled.point(*today),
            ),
            Self::ScalingPointMoves {
                scaled,
                today,
                request,
            } => format!(
                "{}, and that request has to follow the limit. Set its target to {:.0}% with this \
                 change, or it scales at {} a pod in place of {}.",
                scaled.aim(),
                (scaled.percent * today / request).max(1.0),
                scaled.point(*request),
                scaled.point(*today),
            ),
        }
    }
}

impl Autoscaled {
    fn aim(&self) -> String {
        let (name, percent, resource) = (&self.autoscaler, self.percent, self.resource.key());
        format!("The HPA {name} aims at {percent}% of the {resource} request")
    }

    fn point(&self, request: f64) -> String {
        self.resource.show(request * self.percent / 100.0)
    }
}

fn refuser(reason: &Reason) -> String {
    match reason {
        Reason::LimitRange(name) => format!("The LimitRange {name}"),
        Reason::Exceeded { quota, .. } | Reason::Unstated(quota) => format!("The quota {quota}"),
        Reason::Invalid | Reason::Overhead => "The API server".to_owned(),
    }
}
