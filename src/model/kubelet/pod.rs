//! A pod's total requests and limits, and its QoS class.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub enum QosClass {
    Guaranteed,
    Burstable,
    #[default]
    BestEffort,
}

impl QosClass {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Guaranteed => "Guaranteed",
            Self::Burstable => "Burstable",
            Self::BestEffort => "BestEffort",
        }
    }
}

impl fmt::Display for QosClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ContainerKind {
    #[default]
    App,
    Init,
    /// An init container with `restartPolicy: Always`.
    Sidecar,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    pub cpu_milli: Option<u64>,
    pub memory_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub requests: Amounts,
    pub limits: Amounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Container {
    pub kind: ContainerKind,
    pub resources: Resources,
}

/// A pod after the API server's defaulting. Init containers and sidecars keep their order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub containers: Vec<Container>,
    /// `spec.resources`.
    pub pod_level: Resources,
    pub overhead: Amounts,
}

type Field = fn(&Amounts) -> Option<u64>;
const CPU: Field = |amounts| amounts.cpu_milli;
const MEMORY: Field = |amounts| amounts.memory_bytes;

impl Pod {
    /// What the scheduler reserves, overhead included.
    pub fn requests(&self) -> Amounts {
        let total = |field: Field| {
            let own = field(&self.pod_level.requests)
                .or_else(|| self.container_total(|r| field(&r.requests)));
            plus(own, field(&self.overhead), u64::saturating_add)
        };
        Amounts {
            cpu_milli: total(CPU),
            memory_bytes: total(MEMORY),
        }
    }

    /// The limits of the pod's cgroup: set only at pod level, or where every container has one.
    pub fn limits(&self) -> Amounts {
        let total = |field: Field| {
            let limit = |resources: &Resources| field(&resources.limits).filter(|&limit| limit > 0);
            let all_limited = self
                .containers
                .iter()
                .all(|container| limit(&container.resources).is_some());
            let own = limit(&self.pod_level)
                .or_else(|| self.container_total(limit).filter(|_| all_limited))?;
            Some(own.saturating_add(field(&self.overhead).unwrap_or(0)))
        };
        Amounts {
            cpu_milli: total(CPU),
            memory_bytes: total(MEMORY),
        }
    }

    pub fn qos_class(&self) -> QosClass {
        let deciding: Vec<Resources> = if self.pod_level == Resources::default() {
            self.containers
                .iter()
                .map(|container| container.resources)
                .collect()
        } else {
            vec![self.pod_level]
        };
        let pair = |r: &Resources, field: Field| {
            (
                field(&r.requests).unwrap_or(0),
                field(&r.limits).unwrap_or(0),
            )
        };
        let pairs = || {
            deciding
                .iter()
                .flat_map(|resources| [pair(resources, CPU), pair(resources, MEMORY)])
        };
        if pairs().all(|pair| pair == (0, 0)) {
            QosClass::BestEffort
        } else if pairs().all(|(request, limit)| limit > 0 && request == limit) {
            QosClass::Guaranteed
        } else {
            QosClass::Burstable
        }
    }

    pub(super) fn container_total(
        &self,
        amount: impl Fn(&Resources) -> Option<u64>,
    ) -> Option<u64> {
        aggregate(
            self.containers
                .iter()
                .map(|c| (c.kind, amount(&c.resources))),
            u64::saturating_add,
        )
    }
}

/// The most of one resource that a pod's containers hold at once: the apps with all sidecars, or
/// one init container with the sidecars started before it. `None` if no container names it.
///
/// Terms are added in Kubernetes' order, which decides the units that a sum of quantities prints in.
pub fn aggregate<T: Copy + Ord>(
    containers: impl Iterator<Item = (ContainerKind, Option<T>)> + Clone,
    add: impl Fn(T, T) -> T + Copy,
) -> Option<T> {
    let larger = |first: Option<T>, second: Option<T>| if second > first { second } else { first };
    let apps = containers
        .clone()
        .filter(|(kind, _)| *kind == ContainerKind::App);
    let mut running = apps.fold(None, |sum, (_, amount)| plus(sum, amount, add));
    let (mut sidecars, mut starting) = (None, None);
    for (kind, amount) in containers {
        match kind {
            ContainerKind::App => {}
            ContainerKind::Init => starting = larger(starting, plus(amount, sidecars, add)),
            ContainerKind::Sidecar => {
                running = plus(running, amount, add);
                sidecars = plus(sidecars, amount, add);
                starting = larger(starting, sidecars);
            }
        }
    }
    larger(running, starting)
}

fn plus<T: Copy>(first: Option<T>, second: Option<T>, add: impl Fn(T, T) -> T) -> Option<T> {
    first
        .zip(second)
        .map(|(first, second)| add(first, second))
        .or(first)
        .or(second)
}

#[cfg(test)]
mod tests {
    use super::ContainerKind::{App, Init, Sidecar};
    use super::*;

    /// The same numbers for CPU and memory; 0 leaves them unset.
    fn resources(request: u64, limit: u64) -> Resources {
        let both = |n: u64| Amounts {
            cpu_milli: (n > 0).then_some(n),
            memory_bytes: (n > 0).then_some(n),
        };
        Resources {
            requests: both(request),
            limits: both(limit),
        }
    }

    fn pod(containers: &[(ContainerKind, u64, u64)]) -> Pod {
        let container = |&(kind, request, limit)| Container {
            kind,
            resources: resources(request, limit),
        };
        Pod {
            containers: containers.iter().map(container).collect(),
            ..Pod::default()
        }
    }

    #[test]
    fn an_init_container_runs_beside_earlier_sidecars_only() {
        let request = |containers| pod(containers).requests().cpu_milli;
        assert_eq!(
            request(&[(Init, 200, 0), (Sidecar, 10, 0), (App, 100, 0)]),
            Some(200)
        );
        assert_eq!(
            request(&[(Sidecar, 10, 0), (Init, 200, 0), (App, 100, 0)]),
            Some(210)
        );
        assert_eq!(
            request(&[(Init, 50, 0), (Sidecar, 10, 0), (App, 100, 0)]),
            Some(110)
        );
        assert_eq!(request(&[(App, 0, 0)]), None);
    }

    #[test]
    fn the_pod_is_limited_only_if_every_container_is() {
        let overhead = resources(5, 0).requests;
        let open = Pod {
            overhead,
            ..pod(&[(Init, 1, 0), (App, 100, 200)])
        };
        assert_eq!(
            (open.requests().cpu_milli, open.limits().cpu_milli),
            (Some(105), None)
        );
        assert_eq!(
            Pod {
                pod_level: resources(150, 300),
                ..open
            }
            .limits()
            .memory_bytes,
            Some(305)
        );
        assert_eq!(
            pod(&[(App, 1, 100), (App, 1, 200)]).limits().cpu_milli,
            Some(300)
        );
    }

    #[test]
    fn init_containers_count_for_the_class_unless_the_pod_level_decides() {
        assert_eq!(pod(&[(App, 0, 0)]).qos_class(), QosClass::BestEffort);
        assert_eq!(pod(&[(App, 5, 5)]).qos_class(), QosClass::Guaranteed);
        let mixed = pod(&[(Init, 0, 0), (App, 5, 5)]);
        assert_eq!(mixed.qos_class(), QosClass::Burstable);
        assert_eq!(
            Pod {
                pod_level: resources(9, 9),
                ..mixed
            }
            .qos_class(),
            QosClass::Guaranteed
        );
    }
}
