//! Getting a cluster's history out of Prometheus, a bounded piece at a time.

pub mod discovery;
mod plan;
pub mod pods;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::client::prometheus::{Client, Error, Series, When, promql};

/// What every query is confined to.
#[derive(Default)]
pub struct Scope {
    pub cluster_label: String,
    pub cluster: Option<String>,
    pub namespaces: Vec<String>,
}

impl Scope {
    pub fn cluster_matcher(&self) -> String {
        let matcher = |name: &String| format!("{}={}", self.cluster_label, promql::quoted(name));
        self.cluster.as_ref().map(matcher).unwrap_or_default()
    }

    /// A selector for `metric` in the chosen cluster and namespaces.
    pub fn select(&self, metric: &str, matchers: &str) -> String {
        let namespaces = match &self.namespaces[..] {
            [] => String::new(),
            names => promql::one_of("namespace", names.iter().map(String::as_str)),
        };
        promql::selector(metric, &[matchers, &namespaces, &self.cluster_matcher()])
    }
}

/// A client, with a record of what it failed to get.
pub struct Fetcher<'a> {
    pub client: &'a Client,
    pub scope: &'a Scope,
    pub concurrency: usize,
    pub progress: indicatif::ProgressBar,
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
            progress: indicatif::ProgressBar::no_length()
                .with_finish(indicatif::ProgressFinish::AndClear),
            pods_per_query: pods::PODS_PER_QUERY.into(),
            failures: RefCell::default(),
        }
    }

    pub fn begin(&self, phase: &'static str, length: usize) {
        if let Ok(style) =
            indicatif::ProgressStyle::with_template("{msg} {wide_bar} {percent}% ({eta} left)")
        {
            self.progress.set_style(style);
        }
        self.progress.set_message(phase);
        self.progress.set_length(length as u64);
        self.progress.reset();
    }

    /// The series of a small query. A failure is recorded, and gives none.
    pub async fn instant(&self, expression: &str, at: i64) -> Vec<Series> {
        self.accept(self.client.query(expression, When::At(at)).await)
            .0
    }

    /// Whatever series an answer has, and whether they are all that there are.
    fn accept(
        &self,
        result: Result<crate::client::prometheus::Answer, Error>,
    ) -> (Vec<Series>, bool) {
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

    /// The commonest causes of missing data.
    pub fn failures(&self) -> Vec<String> {
        let mut causes: Vec<_> = self.failures.borrow().clone().into_iter().collect();
        causes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let describe =
            |(cause, count)| format!("{}: {cause}", super::counted(count, "query", "queries"));
        causes.into_iter().take(5).map(describe).collect()
    }
}
