//! Working out a node's digest.

use std::cmp::Reverse;

use super::workload::WINDOW;
use crate::analysis::explain::Explained;
use crate::analysis::explain::brief::Brief;
use crate::analysis::node_report::{Report, Tree};
use crate::report::survey::node::judge_all;
use crate::source::Node;
use crate::source::digest::{Capacity, Digest, Event, Stamp};

/// The most incidents that a list of several workloads holds.
pub const LATEST_EVENTS: usize = 50;

/// The source's own, if it has one.
pub async fn of(source: &Node) -> anyhow::Result<Digest> {
    if let Some(own) = source.digest() {
        return own.await;
    }
    let snapshot = source.snapshot().await?;
    let tree = Tree::new(&snapshot);
    let mut digest = Digest {
        stamp: Stamp::of(&snapshot),
        coverage: snapshot.coverage.clone(),
        capacity: Capacity::of(&Report::new(&tree)),
        node: snapshot.host.node_name.clone(),
        pods: Vec::new(),
        events: Vec::new(),
    };
    judge_all(source, &tree, WINDOW, |pod| add(&mut digest, &pod)).await?;
    Ok(digest)
}

fn add(digest: &mut Digest, pod: &Explained) {
    digest.pods.push(Brief::of(pod));
    let events = Event::all_of(&pod.case).map(|event| Event {
        lead_up: Vec::new(),
        ..event
    });
    digest.events.extend(events);
    digest.events.sort_by_key(|event| Reverse(event.start));
    digest.events.truncate(LATEST_EVENTS);
}
