//! What a Node object says of its own size.

use std::path::Path;

use anyhow::{Context, bail};

use super::{Amounts, Resource};
use crate::admission::manifest::{Inventory, Node};
use crate::admission::names;
use crate::model::quantity::Quantity;

#[derive(Debug)]
pub struct Reported {
    pub capacity: Amounts,
    pub allocatable: Amounts,
    pub huge_page_bytes: u64,
    pub max_pods: Option<u32>,
}

impl Reported {
    /// From the output of `kubectl get node NAME -o json`, or `-o yaml`.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut input = Inventory::default();
        input.read_path(path, &[]);
        if let Some(problem) = input.problems.first() {
            bail!("{}: {}", problem.location, problem.message);
        }
        let nodes = Vec::from_iter(input.others.iter().filter(|it| it.key.kind == "Node"));
        let [object] = nodes[..] else {
            let (path, count) = (path.display(), nodes.len());
            bail!("{path} holds {count} Nodes; pass the output of `kubectl get node NAME -o json`");
        };
        Self::of(&object.node)
            .with_context(|| format!("cannot use the Node at {}", object.location()))
    }

    fn of(node: &Node) -> anyhow::Result<Self> {
        let entries = |path| {
            let entries = node.at(path).into_iter().flat_map(Node::entries);
            entries.filter_map(|(name, value)| Some((name, value.text()?)))
        };
        let amounts = |path| {
            let mut amounts = Amounts::default();
            for (name, text) in entries(path) {
                if let Some(resource) = Resource::named(name) {
                    amounts.0.insert(resource, resource.amount(text)?);
                }
            }
            anyhow::Ok(amounts)
        };
        let mut capacity = amounts("status.capacity")?;
        capacity.0.retain(|_, amount| *amount > 0);
        (capacity
            .get(Resource::Cpu)
            .and(capacity.get(Resource::Memory)))
        .context("its status.capacity lacks cpu or memory")?;
        let mut huge_page_bytes = 0u64;
        for (_, text) in entries("status.capacity").filter(|(name, _)| names::is_huge_pages(name)) {
            let bytes = text.parse::<Quantity>()?.value().max(0);
            huge_page_bytes = huge_page_bytes.saturating_add(bytes.unsigned_abs());
        }
        let pods = node.text_at("status.capacity.pods");
        let pods = pods.map(str::parse::<Quantity>).transpose()?;
        Ok(Self {
            capacity,
            allocatable: amounts("status.allocatable")?,
            huge_page_bytes,
            max_pods: pods.and_then(|pods| pods.value().try_into().ok()),
        })
    }
}
