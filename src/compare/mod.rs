//! Gathers the history of one workload, from the agents or from Prometheus, and words its comparison.

pub mod agents;
mod answer;
pub mod prometheus;

use std::collections::BTreeSet;

pub use answer::Answer;
use anyhow::ensure;

use crate::analysis::compare::Track;
use crate::model::text::printable;

/// Argo's stand-in for a Deployment, which `deploy/NAME` names too.
const ROLLOUT: &str = "Rollout";

#[derive(Default)]
pub struct History {
    pub tracks: Vec<Track>,
    /// Unix seconds.
    pub end: i64,
    pub namespaces: BTreeSet<String>,
    /// What could not be read.
    pub gaps: Vec<String>,
}

impl History {
    pub fn refuse_ambiguity(&self) -> anyhow::Result<()> {
        let names = Vec::from_iter(self.namespaces.iter().map(String::as_str)).join(", ");
        ensure!(
            self.namespaces.len() <= 1,
            "several namespaces have it ({}); choose with -n",
            printable(&names)
        );
        Ok(())
    }
}

/// A Deployment's pod is named after the hash of its template, and no other's is.
fn revision_in_name(pod: &str, workload: &str) -> Option<String> {
    let (hash, _) = pod
        .strip_prefix(workload)?
        .strip_prefix('-')?
        .split_once('-')?;
    Some(hash.into())
}
