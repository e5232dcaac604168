//! Asking many nodes, a few at a time.

use futures_util::StreamExt;

use super::node::Node;
use crate::model::text;

/// Each holds a connection. A node that hangs keeps its place until it times out, and no other waits for it.
const AT_ONCE: usize = 32;
const FAILURES_TOLD: usize = 10;

/// Gets how many nodes have answered, and of how many.
pub type Progress<'a> = &'a dyn Fn(usize, usize);

/// Both are in the order of the nodes.
pub struct Answers<T> {
    pub values: Vec<T>,
    pub failures: Vec<Failure>,
}

pub struct Failure {
    pub node: Option<String>,
    pub error: anyhow::Error,
}

impl<T> Answers<T> {
    pub fn is_complete(&self) -> bool {
        self.failures.is_empty()
    }
}

impl Failure {
    /// The first few in full, and the rest by their nodes' names.
    pub fn in_brief<'a>(failures: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        let mut failures = failures.into_iter();
        let first = failures.by_ref().take(FAILURES_TOLD);
        let mut told = Vec::from_iter(first.map(|failure| format!("{:#}", failure.error)));
        let rest = Vec::from_iter(failures.map(|it| it.node.as_deref().unwrap_or_default()));
        if !rest.is_empty() {
            let nodes = text::count(rest.len(), "more node");
            told.push(format!("cannot read {nodes}: {}", rest.join(", ")));
        }
        told
    }
}

/// Each node is dropped, with its connection, as soon as `ask` is done with it.
pub async fn ask_all<T>(
    nodes: Vec<Node>,
    progress: Progress<'_>,
    ask: impl AsyncFn(&Node) -> anyhow::Result<T>,
) -> Answers<T> {
    let (all, ask) = (nodes.len(), &ask);
    let mut pending = futures_util::stream::iter(nodes.into_iter().enumerate())
        .map(|(place, node)| async move {
            let answer = ask(&node).await.map_err(|error| Failure {
                node: node.node().map(String::from),
                error,
            });
            (place, answer)
        })
        .buffer_unordered(AT_ONCE);
    let mut done = Vec::with_capacity(all);
    while let Some(answer) = pending.next().await {
        done.push(answer);
        progress(done.len(), all);
    }
    done.sort_by_key(|(place, _)| *place);
    let (mut values, mut failures) = (Vec::new(), Vec::new());
    for (_, answer) in done {
        match answer {
            Ok(value) => values.push(value),
            Err(failure) => failures.push(failure),
        }
    }
    Answers { values, failures }
}
