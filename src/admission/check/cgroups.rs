//! The cgroup files that a pod and its containers will get.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::admission::objects::PodSpec;
use crate::model::kubelet::memory::{MemoryQos, ReservationPolicy, whole_pages};
use crate::model::kubelet::{Amounts, QosClass, Resources, cpu};

const PERIOD: u64 = cpu::DEFAULT_PERIOD_USEC;

#[derive(Debug, Serialize)]
pub struct Cgroups {
    pub pod: Files,
    pub containers: BTreeMap<String, Files>,
}

/// Text is as the file reads, with `max` for no limit.
#[derive(Debug, Serialize)]
pub struct Files {
    pub cpu_max: String,
    /// Differs where the limit is not a multiple of 10m.
    pub cpu_max_systemd: String,
    pub cpu_weight_linear: u64,
    /// `None` for the pod's cgroup, which the kubelet always weighs by the linear formula.
    pub cpu_weight_quadratic: Option<u64>,
    pub memory_max: String,
    pub memory_min: String,
    pub memory_low: String,
    /// `None` where it depends on the size of the node, and that is not given.
    pub memory_high: Option<String>,
}

pub(super) fn predict(spec: &PodSpec, qos: &MemoryQos) -> Cgroups {
    let (pod, class) = (spec.for_kubelet(), spec.qos_class());
    let totals = Resources {
        requests: pod.requests(),
        limits: pod.limits(),
    };
    let weighed = if class == QosClass::BestEffort {
        None
    } else {
        totals.requests.cpu_milli
    };
    let pod_request = totals.requests.memory_bytes.unwrap_or(0);
    // `min-for-all` ended with 1.35. Any other policy is taken to mean 1.37 or later.
    let has_own_high = qos.policy != ReservationPolicy::MinForAll && spec.resources.is_some();
    let own_high = qos.pod_high_bytes(pod_request, totals.limits.memory_bytes);
    let pod_files = Files {
        memory_high: Some(or_max(own_high.filter(|_| has_own_high))),
        cpu_weight_quadratic: None,
        ..files(weighed, totals, class, qos)
    };

    let containers = spec
        .all_containers()
        .zip(&pod.containers)
        .map(|((_, written), container)| {
            let Resources {
                requests,
                limits: own,
            } = container.resources;
            let or_pod_level =
                |own: Option<u64>, pod_level| own.filter(|&limit| limit > 0).or(pod_level);
            let limits = Amounts {
                cpu_milli: or_pod_level(own.cpu_milli, pod.pod_level.limits.cpu_milli),
                memory_bytes: or_pod_level(own.memory_bytes, pod.pod_level.limits.memory_bytes),
            };
            let request = requests.memory_bytes.unwrap_or(0);
            let inherits_limit = own.memory_bytes.unwrap_or(0) != limits.memory_bytes.unwrap_or(0);
            let memory_high = match has_own_high && inherits_limit {
                true => Some(or_max(None)),
                false => (!qos.high_needs_node_size(request, own.memory_bytes))
                    .then(|| or_max(qos.high_bytes(request, own.memory_bytes))),
            };
            let weighed = requests.cpu_milli.or(limits.cpu_milli);
            (
                written.name.clone(),
                Files {
                    memory_high,
                    ..files(weighed, Resources { requests, limits }, class, qos)
                },
            )
        });
    Cgroups {
        pod: pod_files,
        containers: containers.collect(),
    }
}

fn files(
    weighed_milli: Option<u64>,
    resources: Resources,
    class: QosClass,
    qos: &MemoryQos,
) -> Files {
    let Resources { requests, limits } = resources;
    let shares = cpu::shares(weighed_milli.unwrap_or(0));
    let quota = limits
        .cpu_milli
        .and_then(|limit| cpu::quota_usec(limit, PERIOD));
    let memory_max = limits.memory_bytes.filter(|&limit| limit > 0);
    let protection = qos.protection(class, requests.memory_bytes.unwrap_or(0));
    Files {
        cpu_max: format!("{} {PERIOD}", or_max(quota)),
        cpu_max_systemd: format!(
            "{} {PERIOD}",
            or_max(quota.map(|quota| cpu::systemd_quota_usec(quota, PERIOD)))
        ),
        cpu_weight_linear: cpu::linear_weight(shares),
        cpu_weight_quadratic: Some(cpu::quadratic_weight(shares)),
        memory_max: or_max(memory_max.map(|limit| whole_pages(limit, qos.page_bytes))),
        memory_min: protection.min_bytes.to_string(),
        memory_low: protection.low_bytes.to_string(),
        memory_high: Some(or_max(None)),
    }
}

fn or_max(limit: Option<u64>) -> String {
    limit.map_or_else(|| "max".into(), |limit| limit.to_string())
}
