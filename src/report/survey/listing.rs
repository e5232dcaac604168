//! What the API server, or a file in its place, says of the pods in scope.

use std::collections::BTreeSet;

use anyhow::ensure;
use jiff::Timestamp;

use super::{Detail, Question, owners};
use crate::analysis::explain::owner::replicas::{Shortfall, shortfalls};
use crate::analysis::explain::{TargetPod, WorkloadKey};
use crate::source::choice::Deleted;
use crate::source::objects::{ApiServer, Kind, Objects, Selection};
use crate::source::{Filter, Sources};

pub struct Listing<'a> {
    pub question: &'a Question<'a>,
    pub filter: Filter,
    /// The time that a fleet is asked about, if that is not now.
    pub past: Option<Timestamp>,
    /// Of the present. `None` if the pods were not listed.
    objects: Option<Objects>,
    /// Kept apart when the question is about the past, of which the API server has only events.
    past_events: Option<Objects>,
    /// In the order of their nodes.
    pub in_scope: Vec<TargetPod>,
    /// With `-l`, the workloads of the pods that have those labels.
    pub selected: BTreeSet<WorkloadKey>,
    pub unread: Vec<String>,
}

impl<'a> Listing<'a> {
    /// With nothing but what the nodes know.
    pub fn unlisted(question: &'a Question<'a>, filter: Filter) -> Self {
        Self {
            question,
            filter,
            past: None,
            objects: None,
            past_events: None,
            in_scope: Vec::new(),
            selected: BTreeSet::new(),
            unread: Vec::new(),
        }
    }

    pub async fn read(
        sources: Option<&Sources>,
        saved: Option<Objects>,
        question: &'a Question<'a>,
    ) -> anyhow::Result<Self> {
        let (scope, api) = (question.scope, sources.and_then(Sources::api_server));
        ensure!(
            question.selector.is_none() || api.is_some(),
            "-l needs a cluster, since agents and recordings hold no labels"
        );
        let mut listing = Self {
            past: sources.and_then(|sources| sources.fleet()?.past()),
            objects: saved,
            ..Self::unlisted(
                question,
                scope.filter(api.map(ApiServer::default_namespace)),
            )
        };
        if let Some(api) = api {
            listing.objects = listing.list(api).await?;
        }
        listing.objects.iter_mut().for_each(Objects::adopt_jobs);
        let is_chosen = |pod: &&TargetPod| {
            listing.filter.admits_target(pod) && (scope.node.is_none() || scope.node == pod.node)
        };
        let chosen = listing.pods().unwrap_or_default().iter().filter(is_chosen);
        let mut in_scope = Vec::from_iter(chosen.map(|pod| listing.with_events(pod.clone())));
        in_scope.sort_by(|a, b| a.node.cmp(&b.node));
        listing.selected = in_scope.iter().map(TargetPod::workload_key).collect();
        match listing.past {
            Some(past) => {
                listing.past_events = listing.objects.take().map(|it| it.events_until(past))
            }
            None => listing.in_scope = in_scope,
        }
        Ok(listing)
    }

    async fn list(&mut self, api: &dyn ApiServer) -> anyhow::Result<Option<Objects>> {
        let (namespace, node) = (self.filter.namespace.as_deref(), &self.question.scope.node);
        let within = Selection {
            namespace,
            ..Selection::default()
        };
        let pods = Selection {
            node: node.as_deref().filter(|_| namespace.is_none()),
            labels: self.question.selector,
            ..within
        };
        let mut objects = Objects {
            omits_specs: self.question.detail == Detail::Briefs,
            ..Objects::default()
        };
        if !api.list(Kind::Pod, pods, &mut objects).await? {
            if (node.is_none() && self.past.is_none()) || pods.labels.is_some() {
                return Err(pods.forbidden_pods());
            }
            (self.unread).push("You may not list pods, so only the agent was asked.".to_owned());
            return Ok(None);
        }
        if self.looks_for_missing_pods() {
            let has_jobs = objects
                .pods
                .iter()
                .any(|it| it.workload_key().1.kind == "Job");
            let kinds = [
                Kind::Deployment,
                Kind::StatefulSet,
                Kind::DaemonSet,
                Kind::OwnerEvent,
            ];
            let kinds = Vec::from_iter(kinds.into_iter().chain(has_jobs.then_some(Kind::Job)));
            objects.owners.only = Some(BTreeSet::new());
            let cost = "so pods that were never created may be missed";
            self.unread
                .extend(owners::list(api, &kinds, namespace, &mut objects, cost).await);
        }
        let why = match api.list(Kind::PodEvent, within, &mut objects).await {
            Ok(true) => return Ok(Some(objects)),
            Ok(false) => "you may not list them".to_owned(),
            Err(error) => format!("{error:#}"),
        };
        objects.events = None;
        (self.unread).push(format!(
            "Events, which tell of failed probes, were not read: {why}."
        ));
        Ok(Some(objects))
    }

    /// Every pod that was listed for the time in question, whether or not it is in scope.
    pub fn pods(&self) -> Option<&[TargetPod]> {
        Some(&self.objects.as_ref()?.pods)
    }

    pub fn on_node(&self, node: &str) -> &[TargetPod] {
        let up_to = |is_before: fn(Option<&str>, Option<&str>) -> bool| {
            (self.in_scope).partition_point(|pod| is_before(pod.node.as_deref(), Some(node)))
        };
        &self.in_scope[up_to(|own, node| own < node)..up_to(|own, node| own <= node)]
    }

    pub fn latest_time(&self) -> Option<Timestamp> {
        self.objects.as_ref()?.latest_time()
    }

    pub fn with_events(&self, target: TargetPod) -> TargetPod {
        let events = |objects: &Option<Objects>| objects.as_ref()?.events_of(&target);
        // Events expire, so to find none of the past tells nothing.
        let past = || events(&self.past_events).filter(|events| !events.is_empty());
        TargetPod {
            events: events(&self.objects).or_else(past),
            ..target
        }
    }

    /// A deleted pod leaves no trace of its node but its events, which last as long as its trouble counts.
    pub fn deleted(&self) -> Deleted<'_> {
        let Some(objects) = self.objects.as_ref().filter(|it| it.events.is_some()) else {
            return Deleted::Anywhere;
        };
        let traces = (objects.event_nodes.iter()).filter(|(pod, _)| self.filter.admits(pod, None));
        Deleted::On(traces.map(|(_, node)| node.as_str()).collect())
    }

    /// They are on no node, and the API server keeps no past.
    fn looks_for_missing_pods(&self) -> bool {
        self.past.is_none() && self.question.scope.node.is_none() && self.question.nodes.is_none()
    }

    /// The workloads in scope that lack pods.
    pub fn shortfalls(&self, now: Timestamp) -> Vec<Shortfall> {
        let objects = self
            .objects
            .iter()
            .filter(|_| self.looks_for_missing_pods());
        let is_chosen = |it: &Shortfall| {
            self.filter
                .admits_target(&TargetPod::absent(it.key.clone()))
                && (self.question.selector.is_none() || self.selected.contains(&it.key))
        };
        objects
            .flat_map(|it| shortfalls(&it.owners, &it.pods, now))
            .filter(is_chosen)
            .collect()
    }

    /// The workloads' own objects and their namespaces' policies, as far as they have been read.
    pub fn take_surroundings(&mut self) -> Objects {
        let mut objects = self.objects.as_mut();
        Objects {
            owners: objects
                .as_mut()
                .map(|it| std::mem::take(&mut it.owners))
                .unwrap_or_default(),
            policies: objects
                .map(|it| std::mem::take(&mut it.policies))
                .unwrap_or_default(),
            ..Objects::default()
        }
    }
}
