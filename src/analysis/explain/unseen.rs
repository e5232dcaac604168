//! What a whole answer did not see, and so how much it may claim.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::bail;
use jiff::{SignedDuration, Timestamp};

use super::brief::Brief;
use super::coverage::{AGENT_ADDS, gap_in_words};
use super::timeline::RECENT;
use crate::model::text::{count, counted, seconds, utc};
use crate::model::{Coverage, Lack, Snapshot};

const GAPS_TOLD: usize = 5;

/// That nothing was found.
#[derive(Clone, Copy)]
pub enum Claim<'a> {
    /// Among these: "3 workloads in namespace shop".
    NoTrouble(&'a str),
    /// With where they were looked for: " in namespace shop".
    NoIncidents(&'a str),
}

#[derive(Clone, Default)]
pub struct Unseen {
    nodes: usize,
    has_watched: bool,
    is_of_incidents: bool,
    /// Of each node whose record begins too late: how much it has, and its name.
    late: BTreeSet<(SignedDuration, String)>,
    /// By when they ended.
    gaps: BTreeSet<(Timestamp, String)>,
    thinned_until: Option<Timestamp>,
    lacks: BTreeSet<Lack>,
    /// How many pods no agent told of, for each reason.
    agent_errors: BTreeMap<String, usize>,
    partly_read: BTreeSet<String>,
    /// What else could not be read.
    pub unread: Vec<String>,
}

impl Unseen {
    /// The answer is meant to cover the time from `since` on.
    pub fn add_node(&mut self, node: Option<&str>, coverage: &Coverage, since: Timestamp) {
        self.nodes += 1;
        self.has_watched |= coverage.watched_since(since).is_positive();
        if coverage.from > since {
            let known = coverage.until.duration_since(coverage.from);
            self.late
                .insert((known, node.unwrap_or_default().to_owned()));
        }
        let gaps = coverage.gaps_since(since);
        (self.gaps).extend(gaps.map(|gap| (gap.until, gap_in_words(node, coverage, gap))));
        self.lacks.extend(&coverage.lacks);
    }

    /// For the time in which trouble counts.
    pub fn add_node_lately(&mut self, node: Option<&str>, coverage: &Coverage) {
        let since = coverage.until.checked_sub(RECENT);
        self.add_node(node, coverage, since.unwrap_or(Timestamp::MIN));
    }

    pub fn lately(node: Option<&str>, coverage: &Coverage) -> Self {
        let mut unseen = Self::default();
        unseen.add_node_lately(node, coverage);
        unseen
    }

    /// For figures over the last `window`. They would pass for those of the time asked about, so it
    /// is an error if that was not watched.
    pub fn gaps_within(window: Duration, snapshot: &Snapshot) -> anyhow::Result<Vec<String>> {
        let (node, coverage) = (snapshot.host.node_name.as_deref(), &snapshot.coverage);
        if let Some(gap) = coverage.open_gap() {
            let why = gap_in_words(node, coverage, gap);
            bail!("there are no figures of {}. {why}", utc(coverage.until));
        }
        let gaps = coverage.gaps_since(coverage.until.saturating_sub(window)?);
        Ok(gaps.map(|gap| gap_in_words(node, coverage, gap)).collect())
    }

    /// For a list of incidents, which a verdict needs only each pod's last of.
    pub fn add_incidents_of(&mut self, node: Option<&str>, coverage: &Coverage, since: Timestamp) {
        self.add_node(node, coverage, since);
        self.is_of_incidents = true;
        let thinned_until = coverage.thinned_until.filter(|&until| until >= since);
        self.thinned_until = self.thinned_until.max(thinned_until);
    }

    pub fn add_pod(&mut self, pod: &Brief) {
        match &pod.agent_error {
            Some(error) => *self.agent_errors.entry(error.clone()).or_default() += 1,
            None => self
                .partly_read
                .extend(pod.is_partly_read.then(|| pod.name())),
        }
    }

    /// Whether any node was watched at any of the time in question.
    pub fn has_watched(&self) -> bool {
        self.has_watched
    }

    pub fn is_nothing(&self) -> bool {
        self.sentences().is_empty()
    }

    /// Every list that comes out empty says so in these words.
    pub fn claim(&self, claim: Claim) -> String {
        match (claim, self.is_nothing()) {
            (Claim::NoTrouble(among), true) => format!("No trouble in {among}."),
            (Claim::NoTrouble(among), false) => format!("No trouble in what was seen of {among}."),
            (Claim::NoIncidents(place), true) => format!("no incidents were seen{place}"),
            (Claim::NoIncidents(place), false) if self.has_watched => {
                format!("no incidents in what was seen{place}")
            }
            (Claim::NoIncidents(_), false) => {
                "none of that time was watched, so its incidents are unknown".to_owned()
            }
        }
    }

    /// All of it.
    pub fn sentences(&self) -> Vec<String> {
        let mut sentences = self.of_pods();
        sentences.extend(self.of_start());
        sentences.extend(self.of_gaps());
        sentences.extend(self.thinned_until.map(|time| {
            format!(
                "Of the incidents up to {}, only some are in memory; --since also searches the stored ones.",
                utc(time)
            )
        }));
        sentences.extend(self.of_sources());
        sentences
    }

    fn of_pods(&self) -> Vec<String> {
        let by_status = |(error, &pods): (&String, &usize)| {
            let pods = counted(pods, "pod is", "pods are");
            format!("{pods} judged by status and events alone: {error}.")
        };
        let mut errors = self.agent_errors.iter();
        let mut sentences = Vec::from_iter(errors.by_ref().take(2 * GAPS_TOLD).map(by_status));
        let others = (
            "other agents could not be read either".to_owned(),
            errors.map(|it| it.1).sum(),
        );
        sentences.extend((others.1 > 0).then(|| by_status((&others.0, &others.1))));
        sentences.extend((!self.agent_errors.is_empty()).then(|| AGENT_ADDS.to_owned()));
        if !self.partly_read.is_empty() {
            let named = Vec::from_iter(self.partly_read.iter().take(3).map(String::as_str));
            sentences.push(format!(
                "Too little could be read to judge {}, such as {}.",
                count(self.partly_read.len(), "pod"),
                named.join(", ")
            ));
        }
        sentences
    }

    fn of_start(&self) -> Option<String> {
        let (known, node) = self.late.first()?;
        let place = match (self.nodes, self.late.len()) {
            (1, _) => String::new(),
            (_, 1) => format!(" on node {node}"),
            (all, late) => format!(" on node {node} (it is short on {late} of {all} nodes)"),
        };
        let length = seconds(known.as_secs_f64().max(1.0).round());
        Some(match (known.is_negative(), self.is_of_incidents) {
            (true, _) => format!("The history begins only after that time{place}."),
            (_, true) => format!(
                "The history goes back only {length}{place}. Nothing is known of the time before."
            ),
            _ => format!(
                "Samples go back only {length}{place}. Before that, only what the pods' status keeps is known."
            ),
        })
    }

    /// The latest first.
    pub fn of_gaps(&self) -> Vec<String> {
        let mut gaps = self.gaps.iter().rev();
        let mut told = Vec::from_iter(gaps.by_ref().take(GAPS_TOLD).map(|(_, it)| it.clone()));
        let earlier = gaps.len();
        told.extend(
            (earlier > 0).then(|| format!("Before those came {}.", count(earlier, "more gap"))),
        );
        told
    }

    /// What holds for every pod of the answer.
    pub fn of_sources(&self) -> Vec<String> {
        let lacks = Vec::from_iter(self.lacks.iter().map(|lack| match lack {
            Lack::PodStatus => "the pod's status and events",
            Lack::Episodes => "episodes of throttling or at memory.high",
            Lack::Timelines => "who else used the memory, or how it rose between two scrapes",
        }));
        let scraped = (!lacks.is_empty()).then(|| {
            format!(
                "This is from scraped metrics, in whole or in part. They do not hold {}.",
                lacks.join(", ")
            )
        });
        self.unread.iter().cloned().chain(scraped).collect()
    }
}
