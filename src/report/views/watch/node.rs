//! One node of a cluster: its latest digest, and whether its agent answers.

use std::rc::Rc;
use std::time::Duration;

use anyhow::anyhow;
use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::model::{Series, Slowdown, Snapshot};
use crate::report::views::digest;
use crate::report::views::polled::Polled;
use crate::source::digest::Digest;
use crate::source::{
    Answer, ExportRequest, IncidentQuery, Incidents, Node, NodeSource, SampleQuery, Selector, Span,
};

/// After this long a node is told of as silent, and no view waits for it.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct WatchedNode {
    /// Set if its connection stays open between two digests.
    pub kept: Option<Node>,
    digest: Polled<Digest>,
    silence: watch::Sender<Option<String>>,
}

impl WatchedNode {
    /// `source`, for views that must not wait for a silent agent.
    pub fn impatient(&self, source: Node) -> Node {
        Rc::new(Impatient {
            source,
            silence: self.silence.subscribe(),
        })
    }

    pub fn silence(&self) -> Option<String> {
        self.silence.borrow().clone()
    }

    /// A silent node's last one is no longer the truth.
    pub fn digest(&self) -> Option<Rc<Digest>> {
        self.digest.value().filter(|_| self.silence().is_none())
    }

    /// `turns` bounds how many nodes are asked at once. A silent one gives up its turn.
    pub fn refresh(
        &self,
        period: Duration,
        turns: &Rc<Semaphore>,
        source: impl FnOnce() -> Node + 'static,
    ) {
        let (silence, turns) = (self.silence.clone(), Rc::clone(turns));
        let question = async move {
            let (turn, source) = (turns.acquire().await, source());
            let mut answer = std::pin::pin!(digest::of(&source));
            let prompt = timeout(PATIENCE, &mut answer).await;
            drop(turn);
            let digest = match prompt {
                Ok(digest) => digest,
                Err(_) => {
                    let waited = PATIENCE.as_secs();
                    let late = format!(
                        "no answer in {waited} s; check that the node and its agent are up"
                    );
                    silence.send_replace(Some(late));
                    answer.await
                }
            };
            silence.send_replace(digest.as_ref().err().map(|it| it.root_cause().to_string()));
            digest
        };
        self.digest.renew(period, question, || {});
    }
}

/// Its questions fail at once whenever `silence` holds a reason.
struct Impatient {
    source: Node,
    silence: watch::Receiver<Option<String>>,
}

impl Impatient {
    fn unless_silent<'a, T: 'a>(&'a self, answer: Answer<'a, T>) -> Answer<'a, T> {
        let mut silence = self.silence.clone();
        let reason = async move { silence.wait_for(Option::is_some).await.ok()?.clone() };
        async {
            tokio::select! {
                biased;
                Some(why) = reason => Err(anyhow!(why).context(format!("cannot read {}", self.name()))),
                answer = answer => answer,
            }
        }
        .boxed_local()
    }
}

impl NodeSource for Impatient {
    fn name(&self) -> &str {
        self.source.name()
    }

    fn node(&self) -> Option<&str> {
        self.source.node()
    }

    fn at(&self, past: Option<Timestamp>) -> anyhow::Result<Node> {
        self.source.at(past)
    }

    fn snapshot(&self) -> Answer<'_, Snapshot> {
        self.unless_silent(self.source.snapshot())
    }

    fn incidents<'a>(&'a self, query: &'a IncidentQuery) -> Answer<'a, Incidents> {
        self.unless_silent(self.source.incidents(query))
    }

    fn samples<'a>(&'a self, query: &'a SampleQuery) -> Answer<'a, Vec<Series>> {
        self.unless_silent(self.source.samples(query))
    }

    fn causes<'a>(&'a self, selector: &'a Selector, span: Span) -> Answer<'a, Vec<Slowdown>> {
        self.unless_silent(self.source.causes(selector, span))
    }

    fn export<'a>(&'a self, request: &'a ExportRequest) -> Answer<'a, Vec<u8>> {
        self.unless_silent(self.source.export(request))
    }

    fn digest(&self) -> Option<Answer<'_, Digest>> {
        Some(self.unless_silent(self.source.digest()?))
    }
}
