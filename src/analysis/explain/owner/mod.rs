//! The workload above the pods: the replicas that it wants, its revisions, its template and its autoscaler.

mod objects;
pub mod release;
pub mod replicas;
mod template;

pub use objects::{Controller, Owner, Owners};
