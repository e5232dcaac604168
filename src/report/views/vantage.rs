//! What the page is about, now or at one past time.

use std::rc::Rc;

use anyhow::{Context, ensure};

use super::watch::Watch;
use crate::source::{Fleet, Node, Sources};

#[derive(Clone)]
pub enum Vantage {
    Node(Node),
    Cluster(Rc<Watch>),
}

impl Vantage {
    pub fn new(sources: Sources, namespace: Option<String>) -> Self {
        match sources {
            Sources::One(node) => Self::Node(node),
            Sources::Fleet(fleet) => Self::Cluster(Watch::start(fleet, namespace)),
        }
    }

    pub fn refresh(&self) {
        if let Self::Cluster(watch) = self {
            watch.refresh();
        }
    }

    pub fn sources(&self) -> Sources {
        match self {
            Self::Node(node) => Sources::One(Rc::clone(node)),
            Self::Cluster(watch) => Sources::Fleet(watch.clone()),
        }
    }

    pub fn node(&self, name: Option<&str>) -> anyhow::Result<Node> {
        let watch = match self {
            Self::Node(node) => return Ok(Rc::clone(node)),
            Self::Cluster(watch) => watch,
        };
        let name = name.context("the address lacks its node")?;
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        ensure!(name.bytes().all(is_name), "{name:?} is not a node's name");
        Ok(watch.node(name))
    }
}
