//! What the agents exported, read back from Prometheus for when they or their nodes are gone.
//!
//! Each query is for all the nodes in scope, and its answer is kept, so a node costs none of its own.

mod containers;
mod deaths;
mod node;
mod series;
mod store;
mod watched;

use std::rc::Rc;

use futures_util::FutureExt;
use jiff::Timestamp;

use super::prometheus::Client;
use crate::source::{Answer, Fleet, Node};
use node::ScrapedNode;
pub use store::Question;
use store::Store;

/// A kill is exported by the first scrape after it, and the chart allows this long between two.
const LONGEST_INTERVAL: i64 = 120;

/// The nodes that had a pod in scope.
pub struct Scraped(Rc<Store>);

impl Scraped {
    pub fn new(client: Client, question: Question) -> Self {
        Self(Rc::new(Store::new(client.into(), question)))
    }
}

impl Fleet for Scraped {
    fn nodes(&self) -> Answer<'_, Vec<String>> {
        self.0.nodes().boxed_local()
    }

    fn node(&self, name: &str) -> Node {
        Rc::new(ScrapedNode::new(Rc::clone(&self.0), name))
    }

    fn past(&self) -> Option<Timestamp> {
        self.0.question.past
    }

    fn at(&self, past: Option<Timestamp>) -> Rc<dyn Fleet> {
        Rc::new(Self(Rc::new(self.0.as_of(past))))
    }
}
