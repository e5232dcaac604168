//! The first view: every workload in one sentence, worst first, and every node in one row.

use std::cmp::Reverse;

use serde::Serialize;

use super::digest::LATEST_EVENTS;
use crate::analysis::explain::Unseen;
use crate::analysis::explain::brief::{self, Brief, Row};
use crate::source::digest::{Capacity, Digest, Event, Stamp};

const PARTIAL: &str = "Only some of the pods of that time are still stored.";

#[derive(Serialize)]
pub struct Overview<'a> {
    pub stamp: Stamp,
    namespace: Option<&'a str>,
    workloads: Vec<Row<'a>>,
    nodes: Vec<Node<'a>>,
    /// The latest, newest first.
    events: Vec<&'a Event>,
    has_earlier_events: bool,
    /// First answers are still to come, so the page asks again soon.
    pub is_filling: bool,
    /// What could not be read, besides the nodes.
    unread: Vec<String>,
    /// Nothing went unseen, so that no trouble means that nothing is wrong.
    is_whole: bool,
}

#[derive(Serialize)]
pub struct Node<'a> {
    name: Option<&'a str>,
    /// Why it does not answer, if it does not.
    silence: Option<String>,
    /// Absent until it has answered.
    capacity: Option<&'a Capacity>,
    pods: usize,
    in_trouble: usize,
    #[serde(skip)]
    digest: Option<&'a Digest>,
}

impl<'a> Node<'a> {
    pub fn new(name: Option<&'a str>, digest: Option<&'a Digest>, silence: Option<String>) -> Self {
        let pods = digest.map_or(&[][..], |digest| &digest.pods);
        Self {
            name,
            silence,
            capacity: digest.map(|digest| &digest.capacity),
            pods: pods.len(),
            in_trouble: pods.iter().filter(|pod| pod.is_in_trouble).count(),
            digest,
        }
    }
}

impl<'a> Overview<'a> {
    pub fn of_node(digest: &'a Digest, namespace: Option<&'a str>) -> Self {
        let node = Node::new(digest.node.as_deref(), Some(digest), None);
        Self::new(
            digest.stamp.clone(),
            namespace,
            vec![node],
            &digest.pods,
            Vec::new(),
        )
    }

    /// Of every namespace, as the agents judge them.
    pub fn all_pods(&self) -> impl Iterator<Item = &Brief> {
        let digests = self.nodes.iter().filter_map(|node| node.digest);
        digests.flat_map(|digest| &digest.pods)
    }

    pub fn new(
        stamp: Stamp,
        namespace: Option<&'a str>,
        nodes: Vec<Node<'a>>,
        pods: impl IntoIterator<Item = &'a Brief>,
        unread: Vec<String>,
    ) -> Self {
        let is_shown = |own: Option<&str>| namespace.is_none() || own == namespace;
        let digests = || nodes.iter().filter_map(|node| node.digest);
        let mut events: Vec<&Event> = (digests().flat_map(|digest| &digest.events))
            .filter(|event| is_shown(event.namespace.as_deref()))
            .collect();
        events.sort_by_key(|event| Reverse(event.start));
        let has_earlier_events = events.len() > LATEST_EVENTS
            || digests().any(|digest| digest.events.len() == LATEST_EVENTS);
        events.truncate(LATEST_EVENTS);
        let mut pods = Vec::from_iter(pods);
        pods.retain(|pod| is_shown(pod.namespace.as_deref()));
        let mut unseen = Unseen::default();
        unseen.unread = unread;
        unseen
            .unread
            .extend(stamp.is_partial.then(|| PARTIAL.to_owned()));
        pods.iter().for_each(|pod| unseen.add_pod(pod));
        for node in &nodes {
            (node.digest.iter()).for_each(|it| unseen.add_node_lately(node.name, &it.coverage));
        }
        Self {
            unread: [unseen.of_sources(), unseen.of_gaps()].concat(),
            is_whole: unseen.is_nothing() && nodes.iter().all(|node| node.digest.is_some()),
            stamp,
            namespace,
            workloads: brief::rows(pods),
            events,
            has_earlier_events,
            nodes,
            is_filling: false,
        }
    }
}
