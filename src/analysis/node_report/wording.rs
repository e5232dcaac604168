//! The node report's sentences, for the terminal and for the page.

use super::Report;
use crate::model::kubelet::memory::ReservationPolicy;
use crate::model::text::{count, cpu_amount, size};

impl Report {
    pub fn left_out(&self) -> Option<String> {
        (self.unknown_pods > 0).then(|| {
            format!(
                "Left out of the requests, the eviction order and the audit: {} with no known \
                 spec. Give the agent access to the API server, or pass --pods-file.",
                count(self.unknown_pods, "pod cgroup")
            )
        })
    }

    /// Where the system uses more than is reserved for it.
    pub fn overruns(&self) -> Vec<String> {
        let (used, reserved) = (self.used_by_system, self.reserved);
        let cpu = (used.cpu_cores.zip(reserved.cpu_cores))
            .filter(|(used, reserved)| used > reserved)
            .map(|(used, reserved)| ("CPU", cpu_amount(used), cpu_amount(reserved)));
        let memory = (used.memory_bytes.zip(reserved.memory_bytes))
            .filter(|(used, reserved)| used > reserved)
            .map(|(used, reserved)| ("memory", size(used), size(reserved)));
        let sentence = |(resource, used, reserved)| {
            format!(
                "The system uses {used} of {resource} and {reserved} is reserved: raise \
                 kubeReserved or systemReserved, or a full node will be short."
            )
        };
        cpu.into_iter().chain(memory).map(sentence).collect()
    }

    pub fn pressure_warning(&self) -> Option<String> {
        let past = self
            .eviction_headroom_bytes
            .filter(|_| self.is_under_pressure())?;
        Some(format!(
            "The node is {} past its threshold of {}: the kubelet evicts now.",
            size(past.unsigned_abs()),
            size(self.eviction_threshold_bytes?)
        ))
    }

    pub fn huge_pages_warning(&self) -> Option<String> {
        (self.huge_pages_counted_bytes > 0).then(|| {
            format!(
                "Before 1.37 the kubelet counts {} of huge pages as available, \
                 so the node may run out of memory before it evicts.",
                size(self.huge_pages_counted_bytes)
            )
        })
    }
}

/// A kubelet's Memory QoS settings.
pub fn settings(policy: ReservationPolicy, factor: Option<f64>) -> String {
    let policy = match policy {
        ReservationPolicy::None => "no protection",
        ReservationPolicy::MinForAll => "memory.min for all classes",
        ReservationPolicy::Tiered => "TieredReservation",
    };
    factor.map_or_else(
        || format!("{policy}, no memory.high"),
        |factor| format!("{policy}, throttling factor {factor}"),
    )
}
