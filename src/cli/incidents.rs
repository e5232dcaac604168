//! `cgsight incidents`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;

use super::source::{ScopeArgs, ScrapedArgs, SourceArgs, ask_all, progress, warn};
use super::{Outcome, Output};
use crate::analysis::explain::{Claim, Unseen};
use crate::cli::console;
use crate::kubernetes;
use crate::model::text::{self, utc};
use crate::model::{Incident, IncidentKind};
use crate::report::incidents::Wanted;
use crate::source::{IncidentQuery, Node, Pods, Reach, Target};

/// How far back Prometheus is asked by default, and at most.
const SCRAPED: (Duration, Duration) = (
    Duration::from_secs(86_400),
    Duration::from_secs(90 * 86_400),
);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// List OOM kills, evictions, throttle episodes and stalls at memory.high, or follow them
#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0, or 1 when a node could not be reached or none of that time was watched.

Examples:
  cgsight incidents -A --kind oom --since 1h
  cgsight incidents deploy/web -n shop -f     follow one workload
  cgsight incidents -A -f -o json | jq .cause one JSON object a line
  cgsight incidents --demo                    a recording, with no cluster")]
pub struct Args {
    /// Only this pod or workload: NAME, deploy/NAME, sts/NAME, ds/NAME, job/NAME…
    target: Option<Target>,

    #[command(flatten)]
    scope: ScopeArgs,

    /// Only these kinds
    #[arg(long, value_delimiter = ',', value_parser = kind_parser())]
    kind: Vec<IncidentKind>,

    /// Only those that were going on within this long before now, or before --at
    /// [default: the latest few hundred of each node; with --prometheus, 24h]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_duration)]
    since: Option<Duration>,

    /// Keep printing: each incident when it starts and, if it lasts, again when it ends
    #[arg(short, long, conflicts_with_all = ["replayed", "at", "prometheus"])]
    follow: bool,

    /// The output format; with --follow, json is one object a line
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,

    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    scraped: ScrapedArgs,
}

fn kind_parser() -> impl TypedValueParser<Value = IncidentKind> {
    use IncidentKind::*;
    let names = [Oom, Eviction, Throttle, MemoryHigh, PidsLimit].map(IncidentKind::name);
    PossibleValuesParser::new(names).try_map(|name| name.parse::<IncidentKind>())
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let is_scraped = args.scraped.is_given();
    anyhow::ensure!(
        !is_scraped || args.since <= Some(SCRAPED.1),
        "with --prometheus, --since can be at most 90d"
    );
    // Incidents are stored for longer than the history that a past moment is made from.
    let whole_past = args.source.past()?.map(|_| Duration::MAX);
    let since = (args.since.or(is_scraped.then_some(SCRAPED.0))).or(whole_past);
    let reach = args.since.unwrap_or(SCRAPED.0).min(SCRAPED.1);
    let scope = args.scope.with(args.target.as_ref());
    kubernetes::runtime()?.block_on(async {
        let is_about_past = since.is_some() && !args.follow;
        let sources = (args
            .scraped
            .open(&args.source, &scope, reach, is_about_past))
        .await?;
        let Reach {
            nodes,
            filter,
            missing,
            ..
        } = sources
            .reach(&scope, Pods::WithDeleted, &progress())
            .await?;
        let wanted = Wanted {
            filter: &filter,
            kinds: &args.kind,
            since,
        };
        match args.follow {
            true => args.follow_all(nodes, &wanted, missing).await,
            false => {
                let unwatched = sources.unwatched_nodes(&scope).await;
                args.list(nodes, &wanted, missing, unwatched).await
            }
        }
    })
}

impl Args {
    /// `missing` is the error if nothing is found.
    async fn list(
        &self,
        nodes: Vec<Node>,
        wanted: &Wanted<'_>,
        missing: Option<anyhow::Error>,
        unwatched: Option<String>,
    ) -> anyhow::Result<Outcome> {
        let ask =
            async |node: &Node| Ok((node.node().map(String::from), wanted.of_node(node).await?));
        let mut answers = ask_all(nodes, ask).await?;
        let lists = answers
            .values
            .iter_mut()
            .map(|(_, it)| std::mem::take(&mut it.list));
        let mut incidents = Vec::from_iter(lists.flatten());
        incidents.sort_by_key(|incident| incident.start);
        let coverages = answers
            .values
            .iter()
            .map(|(node, it)| (node.as_deref(), &it.coverage));
        let mut unseen = wanted.unseen(coverages);
        unseen.unread.extend(unwatched);
        if !answers.is_complete() {
            let nodes = text::counted(answers.failures.len(), "node was", "nodes were");
            unseen.unread.push(format!("{nodes} not read."));
        }
        // Without --since, a list that has entries does not claim to reach back to any time.
        let notes = match self.since.is_some() || incidents.is_empty() || self.scraped.is_given() {
            true => unseen.sentences(),
            false => [unseen.of_gaps(), unseen.of_sources()].concat(),
        };
        notes.iter().for_each(|note| warn(note));
        if let Some(missing) = missing.filter(|_| incidents.is_empty()) {
            return Err(missing);
        }
        self.print_all(&incidents, wanted, &unseen)?;
        Ok(
            match answers.is_complete() && (unseen.has_watched() || !incidents.is_empty()) {
                true => Outcome::Fine,
                false => Outcome::Findings,
            },
        )
    }

    fn print_all(
        &self,
        incidents: &[Incident],
        wanted: &Wanted,
        unseen: &Unseen,
    ) -> anyhow::Result<()> {
        if self.output == Output::Json {
            console::write_json(&incidents)?;
        } else if incidents.is_empty() {
            let namespace = wanted.filter.namespace.as_ref();
            let place = namespace.map(|name| format!(" in namespace {name:?}; -A looks in all"));
            warn(&unseen.claim(Claim::NoIncidents(&place.unwrap_or_default())));
        } else {
            let rows = Vec::from_iter(incidents.iter().map(|incident| cells(incident).into()));
            let header = ["START", "KIND", "CONTAINER", "WHAT HAPPENED"];
            text::write_table(&mut io::stdout(), &header, &rows)?;
        }
        Ok(())
    }

    async fn follow_all(
        &self,
        nodes: Vec<Node>,
        wanted: &Wanted<'_>,
        missing: Option<anyhow::Error>,
    ) -> anyhow::Result<Outcome> {
        // Each node's connection stays open.
        crate::agent::host::raise_descriptor_limit();
        let first_look = async |node: &Node| {
            let mut feed = Feed::default();
            let mut incidents = wanted.among(node, feed.poll(node).await?).await?;
            if wanted.since.is_some() {
                incidents = wanted.of_node(node).await?.list;
                incidents.iter().for_each(|it| feed.note(it));
            }
            Ok((node.name().to_owned(), feed, incidents))
        };
        let (mut feeds, mut incidents) = (BTreeMap::new(), Vec::new());
        for (name, feed, found) in ask_all(nodes.clone(), first_look).await?.values {
            feeds.insert(name, feed);
            incidents.extend(found);
        }
        if let Some(missing) = missing.filter(|_| incidents.is_empty()) {
            return Err(missing);
        }
        incidents.sort_by_key(|incident| incident.start);
        incidents
            .iter()
            .try_for_each(|incident| self.print_line(incident))?;
        let followers =
            (nodes.iter()).map(|node| self.follow(node, wanted, feeds.remove(node.name())));
        futures_util::future::try_join_all(followers).await?;
        Ok(Outcome::Fine)
    }

    /// Ends only when the output does. An agent that is away is waited for.
    async fn follow(
        &self,
        agent: &Node,
        wanted: &Wanted<'_>,
        feed: Option<Feed>,
    ) -> anyhow::Result<()> {
        let (mut is_away, mut feed) = (feed.is_none(), feed.unwrap_or_default());
        loop {
            tokio::time::sleep(if is_away {
                5 * POLL_INTERVAL
            } else {
                POLL_INTERVAL
            })
            .await;
            let mut next = feed.clone();
            let news = async { wanted.among(agent, next.poll(agent).await?).await }.await;
            match &news {
                Ok(_) if is_away => warn(&format!("{} answers again", agent.name())),
                Err(error) if !is_away => warn(&format!("{error:#}; trying again")),
                _ => {}
            }
            is_away = news.is_err();
            if let Ok(news) = news {
                feed = next;
                news.iter()
                    .try_for_each(|incident| self.print_line(incident))?;
            }
        }
    }

    fn print_line(&self, incident: &Incident) -> anyhow::Result<()> {
        let line = match self.output {
            Output::Json => serde_json::to_string(incident)?,
            Output::Text => text::printable(&cells(incident).join("  ")).into_owned(),
        };
        Ok(writeln!(io::stdout(), "{line}")?)
    }
}

fn cells(incident: &Incident) -> [String; 4] {
    let kind = incident.kind.name().to_owned();
    let ongoing = if incident.ongoing { " (ongoing)" } else { "" };
    let name = incident.subject.to_string();
    let what = incident
        .summary
        .strip_prefix(&name)
        .unwrap_or(&incident.summary)
        .trim_start();
    [utc(incident.start), kind, name, format!("{what}{ongoing}")]
}

/// Which of one agent's incidents have been told: by id, each with its start and whether it was going on.
#[derive(Clone, Default)]
struct Feed {
    told: BTreeMap<u64, (Timestamp, bool)>,
    has_polled: bool,
}

impl Feed {
    /// Those that are new, or have ended, since the last poll. Of every namespace, so that a gap in
    /// their ids means a loss.
    async fn poll(&mut self, agent: &Node) -> anyhow::Result<Vec<Incident>> {
        let ask = async |from: Option<u64>| {
            let query = IncidentQuery {
                after: from.and_then(|id| id.checked_sub(1)),
                ..IncidentQuery::default()
            };
            anyhow::Ok(agent.incidents(&query).await?.list)
        };
        let latest = self.told.last_key_value().map_or(0, |(&id, _)| id);
        let anchor = self.anchor();
        let mut incidents = ask(anchor.map(|(id, _)| id)).await?;
        // A restarted agent counts from the beginning again.
        if anchor.is_some_and(|anchor| {
            !incidents
                .iter()
                .any(|incident| (incident.id, incident.start) == anchor)
        }) {
            incidents = ask(None).await?;
            self.told.retain(|&id, &mut (start, _)| {
                incidents
                    .iter()
                    .any(|incident| (incident.id, incident.start) == (id, start))
            });
        }
        let lost = missing_after(latest, incidents.iter().map(|incident| incident.id));
        if lost > 0 && self.has_polled {
            let lost = text::count(lost, "incident");
            warn(&format!(
                "{} dropped {lost} before they could be read",
                agent.name()
            ));
        }
        self.has_polled = true;
        incidents.retain(|incident| {
            let state = (incident.start, incident.ongoing);
            self.told.insert(incident.id, state) != Some(state)
        });
        const REMEMBERED: usize = 10_000;
        while self.told.len() > REMEMBERED {
            self.told.pop_first();
        }
        Ok(incidents)
    }

    /// One that was told since the last poll.
    fn note(&mut self, incident: &Incident) {
        if self
            .told
            .last_key_value()
            .is_none_or(|(&id, &(start, _))| incident.id > id && incident.start >= start)
        {
            self.told
                .insert(incident.id, (incident.start, incident.ongoing));
        }
    }

    /// The earliest incident that may still change, or else the latest.
    fn anchor(&self) -> Option<(u64, Timestamp)> {
        let ongoing = self.told.iter().find(|(_, (_, is_ongoing))| *is_ongoing);
        ongoing
            .or(self.told.last_key_value())
            .map(|(&id, &(start, _))| (id, start))
    }
}

/// Ids rise by one, so each that is skipped is an incident that has left the agent's log.
fn missing_after(latest: u64, ids: impl Iterator<Item = u64>) -> usize {
    let new: Vec<u64> = ids.filter(|&id| id > latest).collect();
    let issued = new.iter().max().map_or(0, |newest| newest - latest);
    (issued as usize).saturating_sub(new.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn skipped_ids_are_counted_as_lost() {
        let missing = |ids: &[u64]| super::missing_after(5, ids.iter().copied());
        assert_eq!(
            [missing(&[]), missing(&[2, 6, 7]), missing(&[9, 11])],
            [0, 0, 4]
        );
    }
}
