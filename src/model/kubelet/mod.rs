//! The kubelet's formulas: from requests and limits to a QoS class and cgroup values.
//!
//! Everything here is pure, over millicores and bytes, with `None` for a value that is not set.

pub mod cpu;
pub mod memory;
mod pod;
pub mod version;

pub use pod::{Amounts, Container, ContainerKind, Pod, QosClass, Resources, aggregate};
