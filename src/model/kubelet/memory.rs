//! Memory QoS (`memory.min`, `memory.low`, `memory.high`) and `oom_score_adj`.

use serde::{Deserialize, Serialize};

use super::{Container, ContainerKind, Pod, QosClass};

pub const DEFAULT_PAGE_BYTES: u64 = 4096;

/// Which protection a memory request buys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReservationPolicy {
    /// None: the feature is off, or `memoryReservationPolicy` is `None` (1.36 and later).
    #[default]
    None,
    /// `memory.min` for every class, as the feature gate gave up to 1.35.
    MinForAll,
    /// `TieredReservation`: `memory.min` for Guaranteed pods, `memory.low` for Burstable ones.
    Tiered,
}

/// A node's Memory QoS settings. The default is a node that writes none of the three files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryQos {
    pub policy: ReservationPolicy,
    /// `memoryThrottlingFactor`; without it there is no `memory.high`.
    pub throttling_factor: Option<f64>,
    pub page_bytes: u64,
    /// Capacity less both reservations, which stands in for a missing limit.
    pub node_allocatable_bytes: Option<u64>,
}

/// Values as the files read back, in whole pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protection {
    pub min_bytes: u64,
    pub low_bytes: u64,
}

impl Default for MemoryQos {
    fn default() -> Self {
        Self {
            policy: ReservationPolicy::None,
            throttling_factor: None,
            page_bytes: DEFAULT_PAGE_BYTES,
            node_allocatable_bytes: None,
        }
    }
}

impl MemoryQos {
    /// `memory.min` and `memory.low` of a container, or of a pod given its total request.
    pub fn protection(&self, class: QosClass, request_bytes: u64) -> Protection {
        let bytes = whole_pages(request_bytes, self.page_bytes);
        match (self.policy, class) {
            (ReservationPolicy::None, _) => Protection::default(),
            (ReservationPolicy::MinForAll, _) | (_, QosClass::Guaranteed) => Protection {
                min_bytes: bytes,
                low_bytes: 0,
            },
            (ReservationPolicy::Tiered, _) => Protection {
                min_bytes: 0,
                low_bytes: bytes,
            },
        }
    }

    /// A container's `memory.high`. `None` is `max`, or unknown where it [needs the node's
    /// size](Self::high_needs_node_size).
    pub fn high_bytes(&self, request_bytes: u64, limit_bytes: Option<u64>) -> Option<u64> {
        let factor = self
            .throttling_factor
            .filter(|_| self.throttles(request_bytes, limit_bytes))?;
        let ceiling = limit_bytes
            .filter(|&limit| limit > 0)
            .or(self.node_allocatable_bytes)?;
        let (request, page) = (request_bytes as f64, self.page_bytes as f64);
        let pages = ((request + (ceiling as f64 - request) * factor) / page).floor();
        Some((pages as u64).saturating_mul(self.page_bytes)).filter(|&high| high > request_bytes)
    }

    /// The `memory.high` of a pod with resources of its own, from its totals. It needs a limit.
    pub fn pod_high_bytes(&self, request_bytes: u64, limit_bytes: Option<u64>) -> Option<u64> {
        self.high_bytes(request_bytes, Some(limit_bytes.filter(|&limit| limit > 0)?))
    }

    pub fn high_needs_node_size(&self, request_bytes: u64, limit_bytes: Option<u64>) -> bool {
        self.throttling_factor.is_some()
            && self.throttles(request_bytes, limit_bytes)
            && limit_bytes.unwrap_or(0) == 0
            && self.node_allocatable_bytes.is_none()
    }

    /// Up to 1.35, "request equals limit" also spared containers with neither.
    fn throttles(&self, request_bytes: u64, limit_bytes: Option<u64>) -> bool {
        request_bytes != limit_bytes.unwrap_or(0)
            || (request_bytes == 0 && self.policy != ReservationPolicy::MinForAll)
    }
}

/// The kernel rounds every memory setting down to pages.
pub fn whole_pages(bytes: u64, page_bytes: u64) -> u64 {
    bytes - bytes.checked_rem(page_bytes).unwrap_or(0)
}

/// `oom_score_adj` of one of `pod`'s containers. A `system-node-critical` pod counts as Guaranteed.
pub fn oom_score_adj(
    pod: &Pod,
    container: &Container,
    class: QosClass,
    node_capacity_bytes: u64,
) -> i32 {
    match class {
        QosClass::Guaranteed => return -997,
        QosClass::BestEffort => return 1000,
        QosClass::Burstable => {}
    }
    let request = |container: &Container| container.resources.requests.memory_bytes.unwrap_or(0);
    let assigned = pod
        .container_total(|resources| resources.requests.memory_bytes)
        .unwrap_or(0);
    let unassigned = pod
        .pod_level
        .requests
        .memory_bytes
        .unwrap_or(0)
        .saturating_sub(assigned);
    let share = unassigned / pod.containers.len().max(1) as u64;
    let apps = pod
        .containers
        .iter()
        .filter(|other| other.kind == ContainerKind::App);
    let floor = apps
        .map(request)
        .min()
        .filter(|_| container.kind == ContainerKind::Sidecar);
    let counted = u128::from(request(container).max(floor.unwrap_or(0))) + u128::from(share);
    let permille = (1000 * counted / u128::from(node_capacity_bytes.max(1))).min(1000);
    (1000 - permille as i32).clamp(3, 999)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::kubelet::{Amounts, Resources};

    const MIB: u64 = 1 << 20;

    #[test]
    fn high_lies_between_request_and_limit() {
        let qos = MemoryQos {
            throttling_factor: Some(0.9),
            ..MemoryQos::default()
        };
        assert_eq!(
            qos.high_bytes(256 * MIB, Some(512 * MIB)),
            Some(510_025_728)
        );
        assert_eq!(qos.high_bytes(256 * MIB, Some(256 * MIB)), None);
        assert!(qos.high_needs_node_size(0, None));
        let sized = MemoryQos {
            node_allocatable_bytes: Some(1000 * MIB),
            ..qos
        };
        assert_eq!(sized.high_bytes(0, None), Some(900 * MIB));
        assert_eq!(
            MemoryQos {
                policy: ReservationPolicy::MinForAll,
                ..sized
            }
            .high_bytes(0, None),
            None
        );
        assert_eq!(
            MemoryQos::default().high_bytes(256 * MIB, Some(512 * MIB)),
            None
        );
    }

    #[test]
    fn protection_follows_policy_and_class() {
        let files = |policy, class| {
            let protection = MemoryQos {
                policy,
                ..MemoryQos::default()
            }
            .protection(class, 100_000_000);
            (protection.min_bytes, protection.low_bytes)
        };
        assert_eq!(files(ReservationPolicy::None, QosClass::Guaranteed), (0, 0));
        assert_eq!(
            files(ReservationPolicy::MinForAll, QosClass::Burstable),
            (99_999_744, 0)
        );
        assert_eq!(
            files(ReservationPolicy::Tiered, QosClass::Guaranteed),
            (99_999_744, 0)
        );
        assert_eq!(
            files(ReservationPolicy::Tiered, QosClass::Burstable),
            (0, 99_999_744)
        );
    }

    #[test]
    fn a_sidecar_scores_no_worse_than_the_smallest_app() {
        let container = |kind, mib| {
            let requests = Amounts {
                cpu_milli: None,
                memory_bytes: Some(mib * MIB),
            };
            Container {
                kind,
                resources: Resources {
                    requests,
                    ..Resources::default()
                },
            }
        };
        let containers = vec![
            container(ContainerKind::Init, 0),
            container(ContainerKind::Sidecar, 10),
            container(ContainerKind::App, 100),
            container(ContainerKind::App, 1000),
        ];
        let pod = Pod {
            containers,
            ..Pod::default()
        };
        let score = |container| oom_score_adj(&pod, container, QosClass::Burstable, 1000 * MIB);
        assert_eq!(
            pod.containers.iter().map(score).collect::<Vec<_>>(),
            [999, 900, 900, 3]
        );
    }
}
