//! OOM kills and evictions, from the counters and gauges that tell of them.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::{
    DeserializeOwned,
    value::{Error, StrDeserializer},
};

use super::LONGEST_INTERVAL;
use super::series::{Families, Scrapes, pod_of};
use super::store::{Death, Store};
use crate::model::{
    Cause, EvictedFor, EvictionEvidence, Evidence, Incident, Leak, MemorySplit, OomEvidence,
    Subject,
};
use crate::remote::prometheus::{When, promql};

const COUNT: &str = "oom_incidents_total";
const FAMILIES: [&str; 11] = [
    "pod_info",
    "pod_oom_incidents_total",
    "pod_oom_cause_info",
    "pod_oom_time_seconds",
    "pod_oom_limit_bytes",
    "pod_evicted_time_seconds",
    "container_oom_incidents_total",
    "container_memory_request_bytes",
    "container_memory_max_bytes",
    "container_memory_shmem_bytes",
    "container_memory_leak_bytes_per_second",
];
/// How far before the window a count is looked up, so that an old kill does not pass for a new one.
const BASELINE: Duration = Duration::from_secs(1800);
const PODS_PER_QUERY: usize = 50;

impl Store {
    /// Those in scope and within reach, oldest first.
    pub async fn deaths(&self) -> anyhow::Result<Rc<Vec<Death>>> {
        self.kept.deaths.once(self.find_deaths()).await
    }

    async fn find_deaths(&self) -> anyhow::Result<Vec<Death>> {
        let (reach, at) = (self.question.reach, self.at.as_second());
        let struck = ["pod_oom_incidents_total", "pod_evicted_time_seconds"].map(|name| {
            let series = self.selector(name, &self.in_scope);
            format!("max_over_time({series}{}) > 0", self.range(reach))
        });
        let struck = self
            .ask(&struck.join(" or "), When::At(self.horizon()))
            .await?;
        let uids = Vec::from_iter(BTreeSet::from_iter(struck.iter().map(|it| it.label("uid"))));
        let mut deaths = Vec::new();
        for uids in uids.chunks(PODS_PER_QUERY) {
            let (pods, range) = (
                promql::one_of("uid", uids.iter().copied()),
                self.range(reach + BASELINE),
            );
            let scrapes = Scrapes::of(self.raw(FAMILIES, &pods, &range, self.horizon()).await?);
            for mut incident in incidents(&scrapes) {
                let pod = scrapes.target(&incident.subject, at);
                (incident.workload_type, incident.workload) =
                    pod.workload.clone().map(|it| (it.kind, it.name)).unzip();
                incident.node.clone_from(&pod.node);
                let listed = scrapes
                    .pod(&incident.subject)
                    .into_iter()
                    .flat_map(|it| it.points("info"));
                deaths.push(Death {
                    listed_until: listed.map(|point| point.at).rfind(|&scrape| scrape <= at),
                    incident,
                    pod,
                });
            }
        }
        let from = self.at.saturating_sub(reach)?;
        deaths.retain(|death| {
            (from..=self.at).contains(&death.incident.start)
                && self.question.filter.admits_target(&death.pod)
        });
        deaths.sort_by_key(|death| death.incident.start);
        (1..)
            .zip(&mut deaths)
            .for_each(|(id, death)| death.incident.id = id);
        Ok(deaths)
    }
}

fn incidents(scrapes: &Scrapes) -> Vec<Incident> {
    let mut incidents = Vec::new();
    for (subject, pod) in scrapes
        .0
        .iter()
        .filter(|(subject, _)| **subject == pod_of(subject))
    {
        let containers = scrapes
            .0
            .iter()
            .filter(|(other, _)| other.uid == subject.uid && *other != subject);
        for (at, count) in rises(pod) {
            let mut victims: Vec<_> = containers
                .clone()
                .filter(|(_, it)| rises(it).iter().any(|rise| rise.0 == at))
                .collect();
            // Of several between two scrapes, the metrics describe the last, and do not say whose it was.
            let (victim, families) = victims
                .pop()
                .filter(|_| victims.is_empty())
                .unwrap_or((subject, pod));
            let mut incident = kill(victim, families, pod, at);
            if count > 1 {
                incident.summary += &format!(" It is the last of {count} between two scrapes.");
            }
            incidents.push(incident);
        }
        incidents.extend(eviction(subject, pod));
    }
    incidents
}

/// The scrapes at which the count of kills rose, and by how much. A new agent's begins at 0.
fn rises(families: &Families) -> Vec<(i64, u64)> {
    let mut rises = Vec::new();
    for series in families.series(COUNT) {
        let mut before = 0.0;
        for point in &series.points {
            let rise = if point.value < before {
                point.value
            } else {
                point.value - before
            };
            rises.extend((rise >= 1.0).then_some((point.at, rise as u64)));
            before = point.value;
        }
    }
    rises.sort_unstable();
    // Two servers that scrape one agent see the same kill.
    let time = |at| {
        families
            .scraped("oom_time_seconds", at)
            .map(|(time, _)| time)
    };
    rises.dedup_by(|later, earlier| {
        later.0 == earlier.0 || time(later.0).is_some_and(|it| Some(it) == time(earlier.0))
    });
    rises
}

fn named<T: DeserializeOwned>(name: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(name)).ok()
}

fn time_of(seconds: f64) -> Timestamp {
    Timestamp::from_millisecond((seconds * 1000.0).round() as i64).unwrap_or_default()
}

fn kill(subject: &Subject, victim: &Families, pod: &Families, scrape: i64) -> Incident {
    let told = |name| pod.scraped(name, scrape).map(|(value, _)| value);
    let cause = pod
        .scraped("oom_cause_info", scrape)
        .and_then(|(_, info)| named(info.label("cause")));
    let start = told("oom_time_seconds").unwrap_or(scrape as f64);
    let before = |name| victim.value(name, (start as i64).min(scrape - 1));
    let bytes = |name| before(name).map(|bytes| bytes as u64);
    let own_limit = bytes("memory_max_bytes").filter(|_| cause == Some(Cause::ContainerLimit));
    let limit_bytes = told("oom_limit_bytes")
        .map(|bytes| bytes as u64)
        .or(own_limit);
    // The forecast must be of this run, so from the last scrape before the kill.
    let last_scrape = victim
        .points("memory_max_bytes")
        .into_iter()
        .rfind(|it| (it.at as f64) < start);
    let last_scrape = last_scrape.filter(|it| it.at + LONGEST_INTERVAL >= start as i64);
    let rate = last_scrape.and_then(|it| victim.scraped("memory_leak_bytes_per_second", it.at));
    let evidence = OomEvidence {
        kills: 1,
        limit_bytes,
        request_bytes: bytes("memory_request_bytes"),
        split: bytes("memory_shmem_bytes").map(|shmem| MemorySplit {
            shmem_bytes: Some(shmem),
            ..MemorySplit::default()
        }),
        leak: rate
            .zip(limit_bytes)
            .map(|((bytes_per_second, _), limit_bytes)| Leak {
                bytes_per_second,
                limit_bytes,
                ..Leak::default()
            }),
        ..OomEvidence::default()
    };
    let mut incident = Incident::new(
        0,
        subject.clone(),
        cause.unwrap_or(Cause::Unknown),
        time_of(start),
        Evidence::Oom(evidence.into()),
    );
    if cause.is_none() {
        incident.summary = format!(
            "A process in {subject} was OOM-killed; the metrics do not say at whose limit."
        );
    }
    incident
}

fn eviction(subject: &Subject, pod: &Families) -> Option<Incident> {
    let series = pod.series("evicted_time_seconds").first()?;
    let reason: EvictedFor = named(series.label("reason")).unwrap_or_default();
    let evidence = EvictionEvidence {
        reason,
        ..EvictionEvidence::default()
    };
    Some(Incident::new(
        0,
        subject.clone(),
        reason.cause(),
        time_of(series.value()?),
        Evidence::Eviction(evidence),
    ))
}
