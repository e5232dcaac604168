//! A workload's history in Prometheus: the agents' series, or else cAdvisor's.
//!
//! The store thins the series itself. Days of every scrape would be hundreds of times as much.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;

use super::{History, ROLLOUT, revision_in_name};
use crate::analysis::compare::{Limits, Sample, Track};
use crate::analysis::explain::Workload;
use crate::model::Subject;
use crate::remote::prometheus::{Client, Series, When, promql};
use crate::source::Target;

const COARSE_STEP: i64 = 300;
const FINE_STEP: i64 = 30;
/// For so long before the end, the fine step is used.
const FINE_SECONDS: i64 = 3 * 3600;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Field {
    WorkingSet,
    Anon,
    Shmem,
    Cores,
    CpuStall,
    MemoryStall,
    CpuLimit,
    MemoryLimit,
    Started,
    Kills,
    Restarts,
}

/// `{}` stands for the matchers. `irate` needs no knowledge of the scrape interval, and is not
/// pulled down at a pod's first and last scrapes as `rate` is.
const OF_AGENTS: &[(Field, &str)] = &[
    (
        Field::WorkingSet,
        "cgsight_container_memory_working_set_bytes{}",
    ),
    (Field::Anon, "cgsight_container_memory_anon_bytes{}"),
    (Field::Shmem, "cgsight_container_memory_shmem_bytes{}"),
    (
        Field::Cores,
        "irate(cgsight_container_cpu_usage_seconds_total{}[11m])",
    ),
    (
        Field::CpuStall,
        "irate(cgsight_container_cpu_stalled_seconds_total{}[11m])",
    ),
    (
        Field::MemoryStall,
        "irate(cgsight_container_memory_pressure_seconds_total{}[11m])",
    ),
    (Field::CpuLimit, "cgsight_container_cpu_limit_cores{}"),
    (Field::MemoryLimit, "cgsight_container_memory_max_bytes{}"),
    (Field::Started, "cgsight_container_start_time_seconds{}"),
    (Field::Kills, "cgsight_container_oom_incidents_total{}"),
    (
        Field::Restarts,
        "kube_pod_container_status_restarts_total{}",
    ),
];
const OF_CADVISOR: &[(Field, &str)] = &[
    (Field::WorkingSet, "container_memory_working_set_bytes{}"),
    (
        Field::Cores,
        "irate(container_cpu_usage_seconds_total{}[11m])",
    ),
    (Field::CpuLimit, "container_spec_cpu_quota{} / 1e5"),
    (
        Field::MemoryLimit,
        "container_spec_memory_limit_bytes{} > 0",
    ),
    (Field::Started, "container_start_time_seconds{}"),
    (
        Field::Restarts,
        "kube_pod_container_status_restarts_total{}",
    ),
];

pub struct Question<'a> {
    pub client: &'a Client,
    pub cluster_label: &'a str,
    pub cluster: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub target: &'a Target,
    /// Unix seconds.
    pub end: i64,
}

/// By time.
type Readings = BTreeMap<i64, BTreeMap<Field, f64>>;

pub async fn read(question: &Question<'_>, window: Duration) -> anyhow::Result<History> {
    let from = question.end - window.as_secs() as i64;
    let pods = question
        .ask("cgsight_pod_info{}", "workload,workload_type", from)
        .await?;
    let mut families = question.families(OF_AGENTS, from).await?;
    if families
        .iter()
        .all(|(field, all)| *field == Field::Restarts || all.is_empty())
    {
        families = question.families(OF_CADVISOR, from).await?;
    }
    let is_wanted = |series: &Series| {
        let subject = Subject {
            pod: Some(series.label("pod").into()),
            ..Subject::default()
        };
        let is_its = |info: &&Series| {
            info.label("pod") == series.label("pod") && !info.label("workload").is_empty()
        };
        match pods.iter().find(is_its) {
            Some(info) => {
                let (kind, name) = (
                    info.label("workload_type").replace(ROLLOUT, "Deployment"),
                    info.label("workload").into(),
                );
                question
                    .target
                    .matches_named(&subject, &Workload { kind, name })
            }
            None => question.target.matches_name(&subject),
        }
    };
    let mut history = History {
        end: question.end,
        ..History::default()
    };
    let (mut all, mut clusters) = (BTreeMap::<_, Readings>::new(), BTreeSet::new());
    let of_containers = families
        .iter()
        .flat_map(|(field, all)| all.iter().map(move |it| (Some(*field), it)));
    for (field, series) in pods
        .iter()
        .map(|it| (None, it))
        .chain(of_containers)
        .filter(|(_, it)| is_wanted(it))
    {
        history.namespaces.insert(series.label("namespace").into());
        clusters.insert(series.label(question.cluster_label));
        let container = field.map_or("", |_| series.label("container"));
        if field.is_some() && matches!(container, "" | "POD") {
            continue;
        }
        let readings = all
            .entry([series.label("pod"), series.label("uid"), container])
            .or_default();
        for point in &series.points {
            readings
                .entry(point.at)
                .or_default()
                .extend(field.map(|field| (field, point.value)));
        }
    }
    let (address, names) = (question.client.address(), Vec::from_iter(clusters));
    ensure!(
        names.len() <= 1,
        "{address} holds several clusters ({}); choose with --cluster",
        names.join(", ")
    );
    // kube-state-metrics gives a uid, where cAdvisor gives none.
    for key in Vec::from_iter(all.keys().copied().filter(|[_, uid, _]| !uid.is_empty())) {
        let without = [key[0], "", key[2]];
        if all.contains_key(&without)
            && let Some(readings) = all.remove(&key)
        {
            for (at, fields) in readings {
                all.entry(without)
                    .or_default()
                    .entry(at)
                    .or_default()
                    .extend(fields);
            }
        }
    }
    for ([pod, uid, container], readings) in all {
        history.tracks.push(Track {
            pod: format!("{pod} {uid}"),
            container: container.into(),
            revision: revision_in_name(pod, &question.target.stem()),
            ..track(&readings, from, question.end)
        });
    }
    Ok(history)
}

impl Question<'_> {
    async fn families(
        &self,
        table: &[(Field, &str)],
        from: i64,
    ) -> anyhow::Result<Vec<(Field, Vec<Series>)>> {
        let ask = async |&(field, expression): &(Field, &str)| {
            Ok((field, self.ask(expression, "container", from).await?))
        };
        try_join_all(table.iter().map(ask)).await
    }

    async fn ask(&self, expression: &str, labels: &str, from: i64) -> anyhow::Result<Vec<Series>> {
        let equal =
            |label, value: Option<&str>| value.map(|it| format!("{label}={}", promql::quoted(it)));
        let pods = format!(
            "pod=~{}",
            promql::quoted(&(promql::literal(&self.target.stem()) + ".*"))
        );
        let matchers = [
            Some(pods),
            equal("namespace", self.namespace),
            equal(self.cluster_label, self.cluster),
        ];
        let matchers = Vec::from_iter(matchers.into_iter().flatten()).join(",");
        let selected = expression.replace("{}", &format!("{{{matchers}}}"));
        let query = format!(
            "max by (namespace,pod,uid,{labels},{}) ({selected})",
            self.cluster_label
        );

        let (address, border) = (self.client.address(), self.end - FINE_SECONDS);
        let coarse = (
            border - (border - from) / COARSE_STEP * COARSE_STEP,
            border,
            COARSE_STEP,
        );
        let mut all = Vec::new();
        for (first, last, step) in [coarse, (border + FINE_STEP, self.end, FINE_STEP)] {
            let answer = self
                .client
                .query(
                    &query,
                    When::Every {
                        step,
                        first: first.min(last),
                        last,
                    },
                )
                .await;
            let answer = answer.with_context(|| format!("cannot read {address}"))?;
            ensure!(
                answer.incomplete.is_none(),
                "{address} gave only a part of its data: {}",
                answer.incomplete.unwrap_or_default()
            );
            all.extend(answer.series);
        }
        Ok(all)
    }
}

fn track(readings: &Readings, from: i64, end: i64) -> Track {
    let first_at = readings.keys().next().copied().unwrap_or(end);
    let started = readings
        .values()
        .find_map(|it| it.get(&Field::Started))
        .map(|&it| it as i64);
    let is_new = started.unwrap_or(first_at) > from + 2 * COARSE_STEP;
    let (mut samples, mut last) = (Vec::new(), BTreeMap::<Field, f64>::new());
    for (&at, fields) in readings {
        let get = |field| fields.get(&field).copied();
        // A counter starts again from 0 with the agent.
        let rise = |field| {
            let (now, before) = (
                get(field)?,
                last.get(&field).copied().or(is_new.then_some(0.0)),
            );
            Some(before.map_or(0.0, |before| if now < before { now } else { now - before }) as u64)
        };
        let has_restarted = get(Field::Started)
            .map(|now| last.get(&Field::Started).is_some_and(|it| now > it + 1.0));
        let (working_set, stalls) = (
            get(Field::WorkingSet),
            [get(Field::CpuStall), get(Field::MemoryStall)],
        );
        let limits = Limits {
            cores: get(Field::CpuLimit),
            bytes: get(Field::MemoryLimit),
        };
        let sample = Sample {
            at,
            seconds: if at > end - FINE_SECONDS {
                FINE_STEP
            } else {
                COARSE_STEP
            },
            cores: working_set.and(get(Field::Cores)),
            working_set,
            own_memory: get(Field::Anon).map(|anon| anon + get(Field::Shmem).unwrap_or(0.0)),
            stalled_share: working_set
                .and(stalls.into_iter().flatten().reduce(|a, b| (a + b).min(1.0))),
            kills: rise(Field::Kills),
            restarts: rise(Field::Restarts).or(has_restarted.map(u64::from)),
            limits: working_set.map(|_| limits),
        };
        // Counters and rates outlast their pod.
        if working_set.is_some() || fields.is_empty() || sample.kills.max(sample.restarts) > Some(0)
        {
            samples.push(sample);
        }
        last.extend(fields);
    }
    Track {
        began: started.or(is_new.then_some(first_at)),
        samples,
        ..Track::default()
    }
}
