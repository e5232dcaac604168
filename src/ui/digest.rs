//! One node in a few kilobytes. Each agent works out its own, so a cluster's first view moves no samples.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::event::Event;
use super::node::Capacity;
use super::stamp::Stamp;
use super::workload::WINDOW;
use crate::analysis::explain::Explained;
use crate::analysis::explain::brief::Brief;
use crate::analysis::node_report::{Report, Tree};
use crate::client::{self, AgentClient};

pub const ROUTE: &str = "/ui/digest";
/// The most incidents that a list of several workloads holds.
pub const LATEST_EVENTS: usize = 50;

#[derive(Debug, Serialize, Deserialize)]
pub struct Digest {
    pub stamp: Stamp,
    pub node: Option<String>,
    pub capacity: Capacity,
    pub pods: Vec<Brief>,
    /// Newest first.
    pub events: Vec<Event>,
}

impl Digest {
    /// A recording, or an agent of another version, has none to give, so it is worked out here.
    pub async fn ask(agent: &AgentClient) -> anyhow::Result<Self> {
        match agent.json(ROUTE).await {
            Ok(digest) => Ok(digest),
            Err(_) => Self::work_out(agent).await,
        }
    }

    pub async fn work_out(agent: &AgentClient) -> anyhow::Result<Self> {
        let snapshot = agent.snapshot().await?;
        let tree = Tree::new(&snapshot);
        let mut digest = Self {
            stamp: Stamp::of(&snapshot),
            capacity: Capacity::of(&Report::new(&tree)),
            node: snapshot.host.node_name.clone(),
            pods: Vec::new(),
            events: Vec::new(),
        };
        client::survey_node(agent, &tree, WINDOW, |pod| digest.add(&pod)).await?;
        Ok(digest)
    }

    fn add(&mut self, pod: &Explained) {
        self.pods.push(Brief::of(pod));
        self.events
            .extend(Event::all_of(&pod.case).map(|event| Event {
                lead_up: Vec::new(),
                ..event
            }));
        self.events.sort_by_key(|event| Reverse(event.start));
        self.events.truncate(LATEST_EVENTS);
    }
}
