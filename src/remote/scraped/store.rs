//! Asking Prometheus about the pods in scope.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::LONGEST_INTERVAL;
use super::series::Scrapes;
use crate::analysis::explain::TargetPod;
use crate::model::{Incident, Period, text};
use crate::remote::prometheus::{Client, Series, When, promql};
use crate::source::{Filter, Target};

const QUERIES_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Question {
    pub filter: Filter,
    pub node: Option<String>,
    pub past: Option<Timestamp>,
    /// How long before that time pods, incidents and gaps are looked for.
    pub reach: Duration,
    pub cluster: Option<String>,
    pub cluster_label: String,
}

pub struct Store {
    client: Rc<Client>,
    pub question: Question,
    pub at: Timestamp,
    /// The matcher for the cluster, which may be empty.
    in_cluster: String,
    /// And those for the scope. They may admit more than the filter does.
    pub in_scope: String,
    nodes: Kept<(), Vec<String>>,
    pub kept: KeptAnswers,
}

/// The maps are by node.
#[derive(Default)]
pub struct KeptAnswers {
    pub deaths: Kept<(), Vec<Death>>,
    pub headroom: Kept<(), BTreeMap<String, f64>>,
    pub watched: Kept<(), BTreeMap<String, Vec<Period>>>,
    pub scrapes: Kept<Period, BTreeMap<String, Scrapes>>,
}

pub struct Death {
    pub incident: Incident,
    pub pod: TargetPod,
    /// The pod's last scrape up to the time asked about.
    pub listed_until: Option<i64>,
}

type Shared<T> = Result<Rc<T>, String>;

/// Answers that all nodes share. A failure is kept too, so that each does not try again.
pub struct Kept<Key, T>(Mutex<Vec<(Key, Shared<T>)>>);

impl<Key, T> Default for Kept<Key, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Key, T> Kept<Key, T> {
    /// The first whose key `serves`, or else what `ask` gives for `key`.
    pub async fn get(
        &self,
        key: Key,
        serves: impl Fn(&Key) -> bool,
        ask: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<Rc<T>> {
        let mut kept = self.0.lock().await;
        let place = kept.iter().position(|(key, _)| serves(key));
        if place.is_none() {
            let answer = ask.await.map(Rc::new);
            kept.push((key, answer.map_err(|error| format!("{error:#}"))));
        }
        let (_, answer) = &kept[place.unwrap_or(kept.len() - 1)];
        answer.clone().map_err(|error| anyhow!(error))
    }
}

impl<T> Kept<(), T> {
    pub async fn once(
        &self,
        ask: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<Rc<T>> {
        self.get((), |()| true, ask).await
    }
}

pub fn equal(label: &str, value: Option<&str>) -> String {
    (value.map(|value| format!("{label}={}", promql::quoted(value)))).unwrap_or_default()
}

impl Store {
    pub fn new(client: Rc<Client>, question: Question) -> Self {
        let of_target = question.filter.target.as_ref().map(|target| {
            let pattern = promql::literal(&target.stem()) + ".*";
            format!("pod=~{}", promql::quoted(&pattern))
        });
        let mut in_scope = vec![
            equal("namespace", question.filter.namespace.as_deref()),
            equal("node", question.node.as_deref()),
        ];
        in_scope.retain(|matcher| !matcher.is_empty());
        in_scope.extend(of_target);
        Self {
            client,
            at: question.past.unwrap_or_else(Timestamp::now),
            in_cluster: equal(&question.cluster_label, question.cluster.as_deref()),
            in_scope: in_scope.join(","),
            question,
            nodes: Kept::default(),
            kept: KeptAnswers::default(),
        }
    }

    pub fn as_of(&self, past: Option<Timestamp>) -> Self {
        let question = Question {
            past,
            ..self.question.clone()
        };
        Self::new(Rc::clone(&self.client), question)
    }

    pub fn address(&self) -> &str {
        self.client.address()
    }

    /// A node's name is empty if the scrape gives its series none.
    pub async fn nodes(&self) -> anyhow::Result<Vec<String>> {
        let ask = async {
            let (range, cluster) = (
                self.range(self.question.reach),
                &self.question.cluster_label,
            );
            let seen = ["pod_oom_incidents_total", "pod_evicted_time_seconds"].map(|name| {
                let series = self.selector(name, &self.in_scope);
                format!(
                    "count by (node, exported_pod, {cluster}) (count_over_time({series}{range}))"
                )
            });
            let seen = self
                .ask(&seen.join(" or "), When::At(self.horizon()))
                .await?;
            let nodes = BTreeSet::from_iter(seen.iter().map(|it| it.label("node").to_owned()));
            ensure!(!nodes.is_empty(), self.nothing_found());
            Ok(nodes.into_iter().collect())
        };
        Ok(self.nodes.once(ask).await?.to_vec())
    }

    /// How much more the node's pods could take at its last scrape, if that is fresh.
    pub async fn eviction_headroom(&self, node: &str) -> anyhow::Result<Option<i64>> {
        let ask = async {
            let of_node = equal("node", self.question.node.as_deref());
            let series = self.selector("node_memory_eviction_headroom_bytes", &of_node);
            let last = format!(
                "last_over_time({series}{})",
                promql::range(LONGEST_INTERVAL)
            );
            let answer = self.ask(&last, When::At(self.at.as_second())).await?;
            Ok((answer
                .iter()
                .filter_map(|it| Some((it.label("node").to_owned(), it.value()?))))
            .collect())
        };
        Ok((self.kept.headroom.once(ask).await?.get(node)).map(|&bytes| bytes as i64))
    }

    /// Of one family, since some stores match a metric's name only by equality.
    pub fn selector(&self, name: &str, matchers: &str) -> String {
        promql::selector(&format!("cgsight_{name}"), &[&self.in_cluster, matchers])
    }

    /// The last second at which a scrape can tell of the time asked about.
    pub fn horizon(&self) -> i64 {
        (self.at.as_second() + LONGEST_INTERVAL).min(Timestamp::now().as_second() + 1)
    }

    /// From `length` before the time asked about, up to the horizon.
    pub fn range(&self, length: Duration) -> String {
        promql::range(length.as_secs() as i64 + (self.horizon() - self.at.as_second()).max(0))
    }

    /// The samples of those families in the `range` before `end`, as they were scraped.
    pub async fn raw(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
        matchers: &str,
        range: &str,
        end: i64,
    ) -> anyhow::Result<Vec<Series>> {
        let selectors = names
            .into_iter()
            .map(|name| self.selector(name.as_ref(), matchers));
        let answers = futures_util::stream::iter(selectors).map(|selector| async move {
            self.ask(&format!("{selector}{range}"), When::At(end)).await
        });
        answers.buffered(QUERIES_AT_ONCE).try_concat().await
    }

    pub async fn ask(&self, expression: &str, when: When) -> anyhow::Result<Vec<Series>> {
        let (answer, address) = (self.client.query(expression, when).await, self.address());
        let answer = answer.with_context(|| {
            format!("cannot read {address} (-n, --node or a name makes the query smaller)")
        })?;
        if let Some(why) = answer.incomplete {
            bail!("{address} gave only a part of its data: {why}");
        }
        let labels = |name| BTreeSet::from_iter(answer.series.iter().map(move |it| it.label(name)));
        let clusters = Vec::from_iter(labels(&self.question.cluster_label));
        ensure!(
            clusters.len() <= 1,
            "{address} holds several clusters ({}); choose with --cluster",
            clusters.join(", ")
        );
        ensure!(
            labels("exported_pod").iter().all(|pod| pod.is_empty()),
            "the agents are scraped without honor_labels, so their series bear the wrong pod's name; `cgsight doctor --cluster` gives the fix"
        );
        Ok(answer.series)
    }

    /// Finding no series must not pass for finding nothing wrong.
    fn nothing_found(&self) -> String {
        let Filter { namespace, target } = &self.question.filter;
        let what = target.as_ref().map_or("pod".to_owned(), Target::to_string);
        let place = namespace
            .as_ref()
            .map(|name| format!(" in namespace {name:?}"));
        format!(
            "{} has no cgsight series of any {what}{} near {}; check --at, and `cgsight doctor --cluster`",
            self.address(),
            place.unwrap_or_default(),
            text::utc(self.at)
        )
    }
}
