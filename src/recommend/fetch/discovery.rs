//! Finding the pods that ran in the window, and their workloads.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::ensure;
use futures_util::{StreamExt, stream};

use super::plan::{AGENT_USAGE, CADVISOR_USAGE, ENDED_BY_OOM, OOM_KILLED};
use super::{Fetcher, Listing, Scope, store};
use crate::model::text;
use crate::recommend::labels::{self, CLUSTER_LIKE, Naming};
use crate::recommend::series::{Pod, Source};
use crate::recommend::window::{DAY, HOUR, Slice, Window};
use crate::recommend::workload::{self, Owners, Workload};
use crate::remote::prometheus::Series;

/// One listing reads at most about this many series for a day, or more of them for less.
const SERIES_PER_DAY: f64 = 10_000.0;

#[derive(Clone, Copy)]
enum Subject {
    Pods(Source),
    AgentOwners,
    /// The kind of the owned object, and the label that names it.
    Owners(&'static str, &'static str),
}

const OF_AGENT: &str = r#"container!="",container_id="""#;
const CONTROLLER: &str = r#"owner_is_controller!="false""#;

/// A container that is killed within seconds may never be scraped alive, so kills are listed too.
#[rustfmt::skip]
const LISTINGS: [(Subject, &str, &str); 11] = [
    (Subject::Pods(Source::Agent), AGENT_USAGE, OF_AGENT),
    (Subject::Pods(Source::Agent), "cgsight_container_oom_incidents_total", OF_AGENT),
    (Subject::Pods(Source::Cadvisor), CADVISOR_USAGE, r#"container!="",container!="POD""#),
    (Subject::Pods(Source::StateMetrics), ENDED_BY_OOM[0], OOM_KILLED),
    (Subject::Pods(Source::StateMetrics), ENDED_BY_OOM[1], OOM_KILLED),
    (Subject::Pods(Source::StateMetrics), ENDED_BY_OOM[2], OOM_KILLED),
    (Subject::Pods(Source::StateMetrics), ENDED_BY_OOM[3], OOM_KILLED),
    (Subject::AgentOwners, "cgsight_pod_info", r#"workload!="""#),
    (Subject::Owners("Pod", "pod"), "kube_pod_owner", CONTROLLER),
    (Subject::Owners("ReplicaSet", "replicaset"), "kube_replicaset_owner", CONTROLLER),
    (Subject::Owners("Job", "job_name"), "kube_job_owner", CONTROLLER),
];

#[derive(Default)]
struct Found {
    /// Some are known only by their owner, and never ran.
    pods: BTreeMap<(String, String), Pod>,
    owners: Owners,
    /// The values of the cluster label, the empty one included, that each source shows.
    clusters: BTreeSet<(Source, String)>,
    /// For each pod, whether its series have the cluster label or lack it.
    labelled: BTreeSet<((String, String), bool)>,
}

pub async fn discover(
    fetcher: &Fetcher<'_>,
    window: Window,
) -> anyhow::Result<BTreeMap<Workload, Vec<Pod>>> {
    let containers = store::count_containers(fetcher, window.end).await?;
    let pieces_per_day = ((containers / SERIES_PER_DAY).ceil() as i64).clamp(1, DAY / HOUR);
    let mut jobs = Vec::new();
    for slice in window.slices() {
        for piece in slice.split((pieces_per_day * slice.length() + DAY - 1) / DAY) {
            jobs.extend(LISTINGS.map(|listing| (slice, piece, listing)));
        }
    }
    fetcher.progress.begin("Finding pods", jobs.len());
    let run = async |(slice, piece, (subject, metric, matchers))| {
        let series = list(fetcher, subject, metric, matchers, piece).await;
        (slice, subject, series)
    };
    let mut answers = stream::iter(jobs).map(run).buffered(fetcher.concurrency);
    let mut found = Found::default();
    while let Some((slice, subject, series)) = answers.next().await {
        for series in &series {
            found.add(subject, slice, series, fetcher.scope);
        }
        found.ensure_one_cluster(&fetcher.scope.cluster_label, false)?;
        fetcher.progress.advance(1);
    }
    found.ensure_one_cluster(&fetcher.scope.cluster_label, true)?;
    Ok(found.into_workloads())
}

async fn list(
    fetcher: &Fetcher<'_>,
    subject: Subject,
    metric: &str,
    matchers: &str,
    piece: Slice,
) -> Vec<Series> {
    let cluster = &fetcher.scope.cluster_label;
    let (name, labels) = match subject {
        Subject::Pods(_) => ("pod", format!("{cluster},{}", CLUSTER_LIKE.join(","))),
        Subject::AgentOwners => ("pod", "workload,workload_type".into()),
        Subject::Owners(_, name) => (name, format!("owner_kind,owner_name,{cluster}")),
    };
    let listing = Listing {
        metric,
        matchers,
        name,
        labels: &labels,
    };
    if !matches!(subject, Subject::Pods(_)) {
        return fetcher.list(listing, piece).await;
    }
    // The most series that one of the pod's containers has.
    let reduce = |labels: &str, series: &str| {
        let labels = format!("{labels},exported_container");
        format!("max by ({labels}) (count by ({labels},container) ({series}))")
    };
    fetcher.list_with(listing, piece, reduce).await
}

impl Found {
    fn add(&mut self, subject: Subject, slice: Slice, series: &Series, scope: &Scope) {
        let namespace = labels::own(series, "namespace");
        if scope.excluded_namespaces.iter().any(|n| n == namespace) {
            return;
        }
        let object = |kind: &str, label| Workload::new(namespace, kind, labels::own(series, label));
        match subject {
            Subject::Pods(_) if labels::own(series, "pod").is_empty() => {}
            Subject::Pods(source) => {
                let pod = self.pod(series, source, scope);
                pod.seen.insert((slice, source));
                if series.value() > Some(1.0) {
                    pod.repeated.insert((slice, source));
                }
                let others = CLUSTER_LIKE.into_iter();
                for label in others.filter(|&label| !series.label(label).is_empty()) {
                    pod.places
                        .insert((source, label, series.label(label).into()));
                }
            }
            Subject::AgentOwners => {
                let kind = Some(series.label("workload_type")).filter(|kind| !kind.is_empty());
                let owner = object(kind.unwrap_or(workload::UNKNOWN_KIND), "workload");
                let owners = &mut self.owners.by_agent;
                owners.entry(object("Pod", "pod")).or_insert(owner);
            }
            Subject::Owners(kind, name_label) => {
                if kind == "Pod" {
                    self.pod(series, Source::StateMetrics, scope);
                }
                let owner = match series.label("owner_kind") {
                    "" | "<none>" => object(kind, name_label),
                    owner_kind => object(owner_kind, "owner_name"),
                };
                let owners = &mut self.owners.by_state_metrics;
                owners.entry(object(kind, name_label)).or_insert(owner);
            }
        }
    }

    /// The pod that `series` is about, with a note of how `source` labels it.
    fn pod(&mut self, series: &Series, source: Source, scope: &Scope) -> &mut Pod {
        let [namespace, name] = ["namespace", "pod"].map(|key| labels::own(series, key).to_owned());
        let key = (namespace.clone(), name.clone());
        let cluster = series.label(&scope.cluster_label);
        // A copy that some other exporter makes says nothing about clusters.
        if source != Source::StateMetrics || !cluster.is_empty() {
            self.clusters.insert((source, cluster.to_owned()));
        }
        if source != Source::StateMetrics {
            self.labelled.insert((key.clone(), !cluster.is_empty()));
        }
        let pod = self.pods.entry(key).or_insert_with(|| Pod {
            namespace,
            name,
            ..Pod::default()
        });
        let naming = pod.namings.entry(source).or_insert(Naming::of(series));
        *naming = Naming::of(series).min(*naming);
        pod
    }

    /// Pooling two clusters' `web` would give advice that is right for neither. A server leaves
    /// its external labels off its own series, so having no label is a cluster too, unless it is
    /// just another source's view of the same pods.
    fn ensure_one_cluster(&self, label: &str, is_final: bool) -> anyhow::Result<()> {
        let names: BTreeSet<&str> = self.clusters.iter().map(|(_, name)| &name[..]).collect();
        let sources: BTreeSet<Source> = self.clusters.iter().map(|&(source, _)| source).collect();
        let are_same_pods = || {
            let has = |wanted| self.labelled.iter().any(|&(_, its)| its == wanted);
            let pods: BTreeSet<_> = self.labelled.iter().map(|(pod, _)| pod).collect();
            !has(true) || !has(false) || pods.len() < self.labelled.len()
        };
        let is_one = names.len() <= 1
            || (names.len() == 2
                && names.contains("")
                && sources.len() == self.clusters.len()
                && (!is_final || are_same_pods()));
        let shown = |name: &&str| match *name {
            "" => "'' for the series without it".into(),
            name => text::printable(name).into_owned(),
        };
        ensure!(
            is_one,
            "the label {label} shows several clusters ({}); choose one with --cluster",
            Vec::from_iter(names.iter().take(10).map(shown)).join(", ")
        );
        Ok(())
    }

    fn into_workloads(mut self) -> BTreeMap<Workload, Vec<Pod>> {
        self.pods.retain(|_, pod| !pod.seen.is_empty());
        let known = |pod: &Pod| self.owners.known(&pod.namespace, &pod.name);
        let named = |it: Workload| ((it.namespace.clone(), it.name.clone()), it);
        let by_name: HashMap<_, _> = self.pods.values().filter_map(known).map(named).collect();
        let mut workloads = BTreeMap::<Workload, Vec<Pod>>::new();
        for mut pod in self.pods.into_values() {
            let known = known(&pod);
            pod.is_guessed = known.is_none();
            // Pods from before the agent was installed join the workload that it names.
            let workload = known.unwrap_or_else(|| {
                let (name, guess) = named(workload::guess(&pod.namespace, &pod.name));
                let is_alike = |known: &&Workload| guess.may_be(known);
                let known = by_name.get(&name).filter(is_alike).cloned();
                known.unwrap_or(guess)
            });
            workloads.entry(workload).or_default().push(pod);
        }
        workloads
    }
}
