//! The node's main figures.

use std::fmt;

use super::text::Output;
use super::text::Value::{self, Count, Real};
use crate::model::{Field, Level, Snapshot, usec_to_seconds};

pub const PREFIX: &str = "cgsight_node_";

type Row = (&'static str, fn(&Snapshot) -> Option<Value>, &'static str);

#[rustfmt::skip]
pub static FAMILIES: &[Row] = &[
    ("cpu_capacity_cores", |s| s.node.capacity.cpu_cores.map(Real),
        "The node's CPUs."),
    ("cpu_allocatable_cores", |s| s.node.allocatable.cpu_cores.map(Real),
        "CPU that pods may request. Without the Node object it is inferred from kubepods' weight, to about 13m."),
    ("cpu_requested_cores", |s| s.node.requested.cpu_cores.map(Real),
        "The CPU requests of the pods that have not finished."),
    ("cpu_usage_seconds_total", |s| total(s, Level::Root, Field::UsageUsec).map(usec_to_seconds).map(Real),
        "CPU time used on the whole node."),
    ("pods_cpu_usage_seconds_total", |s| total(s, Level::Kubepods, Field::UsageUsec).map(usec_to_seconds).map(Real),
        "CPU time used by all pods."),
    ("memory_capacity_bytes", |s| s.node.capacity.memory_bytes.map(Count),
        "The node's memory."),
    ("memory_allocatable_bytes", |s| s.node.allocatable.memory_bytes.map(Count),
        "Memory that pods may request. Without the Node object it is kubepods' limit less 100 MiB."),
    ("memory_requested_bytes", |s| s.node.requested.memory_bytes.map(Count),
        "The memory requests of the pods that have not finished."),
    ("memory_working_set_bytes", |s| s.node.used.memory_bytes.map(Count),
        "The whole node's working set, as the kubelet computes it."),
    ("pods_memory_working_set_bytes", |s| s.node.used_by_pods.memory_bytes.map(Count),
        "The working set of all pods."),
    ("memory_available_bytes", |s| s.node.memory_available_bytes.map(Count),
        "The kubelet's memory.available: capacity less the working set."),
    ("memory_eviction_threshold_bytes", |s| s.node.eviction_threshold_bytes.map(Count),
        "The kubelet's hard eviction threshold. Without the Node object it is the default, 100 MiB."),
    ("memory_eviction_headroom_bytes", |s| s.node.eviction_headroom_bytes.map(|bytes| Real(bytes as f64)),
        "How much more the pods can take before the kubelet evicts one. Negative past the threshold."),
    ("dying_cgroups", |s| total(s, Level::Root, Field::DyingDescendants).map(Count),
        "Cgroups that were removed but not yet freed. Thousands of them slow every read."),
];

fn total(snapshot: &Snapshot, level: Level, field: Field) -> Option<u64> {
    let cgroups = snapshot
        .live_cgroups()
        .filter(|cgroup| cgroup.level == level);
    cgroups
        .filter_map(|cgroup| cgroup.kernel.get(field))
        .reduce(u64::saturating_add)
}

pub fn write(snapshot: &Snapshot, out: &mut Output) -> fmt::Result {
    FAMILIES.iter().try_for_each(|(suffix, value, help)| {
        out.single(&format!("{PREFIX}{suffix}"), help, value(snapshot))
    })
}
