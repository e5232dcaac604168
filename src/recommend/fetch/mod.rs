//! Getting a cluster's history out of Prometheus, a bounded piece at a time.

pub mod discovery;
mod expression;
mod listing;
pub(super) mod plan;
pub mod pods;
mod progress;
mod query;
pub mod store;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

pub use listing::Listing;

use crate::model::text;
use crate::remote::prometheus::{Answer, Client, Error, Series, promql};
use progress::Progress;

/// What every query is confined to.
#[derive(Clone, Default)]
pub struct Scope {
    pub cluster_label: String,
    pub cluster: Option<String>,
    pub namespaces: Vec<String>,
    pub excluded_namespaces: Vec<String>,
}

impl Scope {
    pub fn cluster_matcher(&self) -> String {
        let matcher = |name: &String| format!("{}={}", self.cluster_label, promql::quoted(name));
        self.cluster.as_ref().map(matcher).unwrap_or_default()
    }

    /// Selectors that together give `metric` in the chosen cluster and namespaces, whichever
    /// label holds the namespace.
    fn selectors(&self, metric: &str, matchers: &str) -> Vec<String> {
        let cluster = self.cluster_matcher();
        let select = |namespaces: &str| promql::selector(metric, &[matchers, namespaces, &cluster]);
        let among = |label| promql::one_of(label, self.namespaces.iter().map(String::as_str));
        if self.namespaces.is_empty() {
            return vec![select("")];
        }
        vec![
            select(&(among("namespace") + r#",exported_namespace="""#)),
            select(&among("exported_namespace")),
        ]
    }
}

/// A client, with a record of what it failed to get.
pub struct Fetcher<'a> {
    pub client: &'a Client,
    pub scope: &'a Scope,
    pub concurrency: usize,
    pub progress: Progress,
    /// Lowered whenever the server finds a query too large.
    pods_per_query: Cell<usize>,
    /// Each cause, with the number of queries that it spoiled.
    failures: RefCell<BTreeMap<String, usize>>,
}

impl<'a> Fetcher<'a> {
    pub fn new(client: &'a Client, scope: &'a Scope, concurrency: usize) -> Self {
        Self {
            client,
            scope,
            concurrency,
            progress: Progress::new(),
            pods_per_query: pods::PODS_PER_QUERY.into(),
            failures: RefCell::default(),
        }
    }

    /// Whatever series an answer has, and whether they are all that there are.
    fn accept(&self, result: Result<Answer, Error>) -> (Vec<Series>, bool) {
        let (series, failure) = match result {
            Ok(answer) => (answer.series, answer.incomplete),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        let is_complete = failure.is_none();
        if let Some(cause) = failure {
            *self.failures.borrow_mut().entry(cause).or_default() += 1;
        }
        (series, is_complete)
    }

    pub fn has_failed(&self) -> bool {
        !self.failures.borrow().is_empty()
    }

    /// The commonest causes of missing data.
    pub fn failures(&self) -> Vec<String> {
        let mut causes: Vec<_> = self.failures.borrow().clone().into_iter().collect();
        causes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let describe =
            |(cause, count)| format!("{}: {cause}", text::counted(count, "query", "queries"));
        causes.into_iter().take(5).map(describe).collect()
    }
}
