//! The Kubernetes API: reaching a server, and the little that is kept of its objects.

mod kubeconfig;
mod pod_object;

pub use kubeconfig::{ClusterArgs, runtime};
pub use pod_object::{ApiNode, ApiPod};
