//! An agent has no events, and knows no other node. Where those can change a verdict, the workload
//! is surveyed as `explain` would, one at a time, and that sentence takes the place of the agent's.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::analysis::explain::brief::Brief;
use crate::analysis::explain::{Verdict, Workload};
use crate::source::digest::Digest;

const DUE_AFTER: Duration = Duration::from_secs(30);
const VOID_AFTER: Duration = Duration::from_secs(120);
/// Each costs a snapshot, every time that an opinion is due.
const MOST_NODES: usize = 16;

pub type Key = (Option<Arc<str>>, Workload);

#[derive(Default)]
pub struct SecondOpinions(BTreeMap<Key, Opinion>);

struct Opinion {
    at: Instant,
    /// By pod: the first verdict, and the second verdict.
    pods: BTreeMap<Arc<str>, (Verdict, Brief)>,
}

pub fn key(pod: &Brief) -> Key {
    (pod.namespace.clone(), pod.workload.clone())
}

/// First those with the workload's worst pods. On the rest, the agent's word stands.
pub fn nodes_to_ask<'a>(
    workload: &Key,
    digests: &'a BTreeMap<String, Rc<Digest>>,
) -> Vec<&'a String> {
    let mut nodes = Vec::from_iter(digests.iter().map(|(node, digest)| {
        let own = (digest.pods.iter()).filter(|pod| pod.rests_on_status && key(pod) == *workload);
        let worst = own.map(|pod| pod.rank).min();
        (worst.is_none(), worst, node)
    }));
    nodes.sort_unstable();
    nodes
        .into_iter()
        .take(MOST_NODES)
        .map(|(.., node)| node)
        .collect()
}

impl SecondOpinions {
    /// The pods of the workload that has waited longest for one, and among equals the worst.
    pub fn due<'a>(&mut self, pods: impl Iterator<Item = &'a Brief>) -> Option<(Key, Vec<Brief>)> {
        self.0
            .retain(|_, opinion| opinion.at.elapsed() < VOID_AFTER);
        let pods: Vec<&Brief> = pods.filter(|pod| pod.rests_on_status).collect();
        let asked = |pod: &Brief| self.0.get(&key(pod)).map(|opinion| opinion.at);
        let due = pods
            .iter()
            .filter(|pod| asked(pod).is_none_or(|at| at.elapsed() > DUE_AFTER));
        let chosen = key(due.min_by_key(|pod| (asked(pod), pod.rank))?);
        let own = pods
            .into_iter()
            .filter(|pod| key(pod) == chosen)
            .cloned()
            .collect();
        Some((chosen, own))
    }

    pub fn note(&mut self, workload: Key, first: &[Brief], second: Vec<Brief>) {
        let pair = |second: Brief| {
            let first = first.iter().find(|first| first.pod == second.pod)?;
            Some((second.pod.clone(), (first.verdict, second)))
        };
        let pods = second.into_iter().filter_map(pair).collect();
        self.0.insert(
            workload,
            Opinion {
                at: Instant::now(),
                pods,
            },
        );
    }

    /// A second opinion holds only while the first has not changed.
    pub fn best<'a>(&'a self, first: &'a Brief) -> &'a Brief {
        let second = first
            .rests_on_status
            .then(|| self.0.get(&key(first))?.pods.get(&first.pod));
        match second.flatten() {
            Some((verdict, second)) if *verdict == first.verdict => second,
            _ => first,
        }
    }
}
