//! Several reads in one query, each marked with a label so that its series can be told apart.

use std::collections::{BTreeSet, HashMap};

use super::expression::{self, Grain, Writer};
use super::plan::Read;
use crate::recommend::labels::{self, Naming};
use crate::recommend::series::Pod;
use crate::recommend::window::Slice;
use crate::remote::prometheus::{Series, promql};

const PART_LABEL: &str = "cgsight_part";

/// The pods of a batch, in order. Everything else here knows a pod by its place among them.
pub struct Names {
    pods: Vec<(String, String)>,
    /// How many pods of a namespace and slice have names that begin alike.
    namesakes: HashMap<(String, String), HashMap<Slice, usize>>,
    cluster_matcher: String,
}

/// A name up to its generated or numbered end.
fn stem(name: &str) -> &str {
    name.rsplit_once('-').map_or(name, |(stem, _)| stem)
}

impl Names {
    pub fn new<'a>(pods: impl Iterator<Item = &'a Pod>, cluster_matcher: String) -> Self {
        let mut names = Self {
            pods: Vec::new(),
            namesakes: HashMap::new(),
            cluster_matcher,
        };
        for pod in pods {
            names.pods.push((pod.namespace.clone(), pod.name.clone()));
            let key = (pod.namespace.clone(), stem(&pod.name).to_owned());
            let counts = names.namesakes.entry(key).or_default();
            for slice in BTreeSet::from_iter(pod.seen.iter().map(|&(slice, _)| slice)) {
                *counts.entry(slice).or_default() += 1;
            }
        }
        names
    }

    /// Where `pods` has all the replicas that ran in `slice`, their common stem stands for them.
    pub fn matchers(&self, naming: Naming, pods: &[usize], slice: Option<Slice>) -> String {
        let pods: Vec<_> = pods.iter().map(|&index| &self.pods[index]).collect();
        let mut patterns = BTreeSet::new();
        for alike in pods.chunk_by(|a, b| a.0 == b.0 && stem(&a.1) == stem(&b.1)) {
            let (namespace, name) = alike[0];
            let counts = self.namesakes.get(&(namespace.clone(), stem(name).into()));
            let all = counts.zip(slice).and_then(|(counts, it)| counts.get(&it));
            let have_ends = alike.iter().all(|(_, name)| name.contains('-'));
            if alike.len() > 1 && have_ends && all == Some(&alike.len()) {
                patterns.insert(promql::literal(stem(name)) + "-[^-]*");
            } else {
                patterns.extend(alike.iter().map(|(_, name)| promql::literal(name)));
            }
        }
        let namespaces = BTreeSet::from_iter(pods.iter().map(|(namespace, _)| &namespace[..]));
        let matchers = naming.matchers(namespaces, &Vec::from_iter(patterns).join("|"));
        match &self.cluster_matcher[..] {
            "" => matchers,
            cluster => format!("{matchers},{cluster}"),
        }
    }
}

#[derive(Clone)]
pub struct Part {
    pub read: &'static Read,
    pub naming: Naming,
    /// In order.
    pub pods: Vec<usize>,
}

pub struct Query {
    pub slice: Slice,
    pub grain: Grain,
    pub parts: Vec<Part>,
}

impl Query {
    /// In order.
    pub fn pods(&self) -> Vec<usize> {
        let all = self.parts.iter().flat_map(|part| &part.pods).copied();
        BTreeSet::from_iter(all).into_iter().collect()
    }

    /// The text for the first parts that fit in `room` bytes, and their number, which is not 0.
    pub fn text(&self, names: &Names, writer: &Writer, room: usize) -> (String, usize) {
        let mut text = String::new();
        for (index, Part { read, naming, pods }) in self.parts.iter().enumerate() {
            let matchers = names.matchers(*naming, pods, Some(self.slice));
            let selector = expression::selector(read, *naming, &matchers);
            let series = writer.expression(read, &selector, self.slice);
            let marked = format!(r#"label_replace({series},"{PART_LABEL}","{index}","pod",".*")"#);
            if index > 0 {
                if text.len() + marked.len() > room {
                    return (text, index);
                }
                text.push_str(" or ");
            }
            text.push_str(&marked);
        }
        (text, self.parts.len())
    }

    /// The pod and the read that a series answers. A selector crosses its namespaces with its
    /// names, and so can match a stranger, which has neither.
    pub fn place(&self, series: Series, names: &Names) -> Option<(usize, &'static Read, Series)> {
        let part = self
            .parts
            .get(series.label(PART_LABEL).parse::<usize>().ok()?)?;
        let wanted = ["namespace", "pod"].map(|label| labels::own(&series, label));
        let name_of = |index: usize| [&names.pods[index].0[..], &names.pods[index].1[..]];
        let found = part.pods.binary_search_by(|&it| name_of(it).cmp(&wanted));
        Some((part.pods[found.ok()?], part.read, series))
    }

    pub fn split_at_part(&self, index: usize) -> [Self; 2] {
        let (first, rest) = self.parts.split_at(index);
        [rest, first].map(|parts| self.with(parts.to_vec()))
    }

    pub fn split_at_pod(&self, pod: usize) -> [Self; 2] {
        [false, true].map(|is_first| {
            let mut parts = self.parts.clone();
            for part in &mut parts {
                part.pods.retain(|&index| (index < pod) == is_first);
            }
            parts.retain(|part| !part.pods.is_empty());
            self.with(parts)
        })
    }

    fn with(&self, parts: Vec<Part>) -> Self {
        Self { parts, ..*self }
    }
}
