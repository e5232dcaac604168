//! An answer's series, by the pod or container that they are of.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::LONGEST_INTERVAL;
use crate::analysis::explain::{TargetPod, Workload};
use crate::model::{CgroupId, Subject};
use crate::remote::prometheus::{Point, Series};

#[derive(Default)]
pub struct Scrapes(pub BTreeMap<Subject, Families>);

/// By name, less `cgsight_` and the level, and with any `event` after a colon.
/// A new agent or a changed label begins another series.
#[derive(Default)]
pub struct Families(BTreeMap<String, Vec<Series>>);

/// The same in every answer. All runs of a container have one, since its series go on across them.
pub fn id_of(subject: &Subject) -> CgroupId {
    // Small enough for JSON.
    (BuildHasherDefault::<DefaultHasher>::new().hash_one(subject) >> 11) | 1
}

impl Scrapes {
    pub fn by_node(all: Vec<Series>) -> BTreeMap<String, Self> {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for series in all {
            nodes
                .entry(series.label("node").to_owned())
                .or_default()
                .push(series);
        }
        (nodes.into_iter().map(|(node, own)| (node, Self::of(own)))).collect()
    }

    pub fn of(all: Vec<Series>) -> Self {
        let mut scrapes = Self::default();
        for series in all {
            let label = |name| {
                Some(series.label(name))
                    .filter(|it| !it.is_empty())
                    .map(Arc::from)
            };
            let subject = Subject {
                uid: label("uid"),
                namespace: label("namespace"),
                pod: label("pod"),
                container: label("container"),
                container_id: label("container_id")
                    .filter(|_| series.label("container").is_empty()),
                ..Subject::default()
            };
            let name = series
                .label("__name__")
                .splitn(3, '_')
                .nth(2)
                .unwrap_or_default()
                .to_owned();
            let name = match series.label("event") {
                "" => name,
                event => format!("{name}:{event}"),
            };
            let is_of_container = series.label("__name__").starts_with("cgsight_container_");
            // A scrape's target can lend its own container's name to a pod's series.
            let subject = if is_of_container || name.is_empty() {
                subject
            } else {
                pod_of(&subject)
            };
            scrapes
                .0
                .entry(subject)
                .or_default()
                .0
                .entry(name)
                .or_default()
                .push(series);
        }
        scrapes
    }

    pub fn pod(&self, subject: &Subject) -> Option<&Families> {
        self.0.get(&pod_of(subject))
    }

    /// As the scrapes around `at` show it.
    pub fn target(&self, subject: &Subject, at: i64) -> TargetPod {
        let pod = self.pod(subject);
        let info = pod.and_then(|pod| pod.series("info").first());
        let workload = info
            .filter(|info| !info.label("workload").is_empty())
            .map(|info| Workload {
                kind: info.label("workload_type").to_owned(),
                name: info.label("workload").to_owned(),
            });
        let any = pod
            .into_iter()
            .chain(self.0.get(subject))
            .flat_map(|it| it.0.values().flatten());
        TargetPod {
            workload,
            node: any
                .map(|it| it.label("node"))
                .find(|node| !node.is_empty())
                .map(String::from),
            is_listed: Some(pod.is_some_and(|pod| pod.value("info", at).is_some())),
            is_said_unready: pod.is_some_and(|pod| {
                let last = pod.points("info").into_iter().rfind(|it| it.at <= at);
                last.is_some_and(|last| pod.scraped("unready", last.at).is_some())
            }),
            ..TargetPod::named(subject)
        }
    }
}

pub fn pod_of(subject: &Subject) -> Subject {
    TargetPod::named(subject).subject
}

impl Families {
    pub fn series(&self, name: &str) -> &[Series] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// Oldest first.
    pub fn points(&self, name: &str) -> Vec<Point> {
        let mut points: Vec<_> = self
            .series(name)
            .iter()
            .flat_map(|it| &it.points)
            .copied()
            .collect();
        points.sort_by_key(|point| point.at);
        points
    }

    /// In the last scrape up to `at` that had it, unless that is stale.
    pub fn value(&self, name: &str, at: i64) -> Option<f64> {
        let is_fresh = |point: &Point| (at - LONGEST_INTERVAL..=at).contains(&point.at);
        self.points(name)
            .into_iter()
            .rfind(is_fresh)
            .map(|point| point.value)
    }

    /// In the very scrape at `at`, with the series that has it.
    pub fn scraped(&self, name: &str, at: i64) -> Option<(f64, &Series)> {
        self.series(name).iter().find_map(|series| {
            let index = series
                .points
                .binary_search_by_key(&at, |point| point.at)
                .ok()?;
            Some((series.points[index].value, series))
        })
    }
}
