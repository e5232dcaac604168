//! A snapshot in Prometheus's text formats.
//!
//! Series are made anew for each scrape, so they end with their cgroup, and a scrape
//! changes nothing.

mod agent;
mod cadvisor;
mod cgroups;
mod families;
pub mod health;
mod long_peaks;
mod node;
#[cfg(test)]
mod reference;
mod selection;
mod system;
mod text;

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{self, DescriptorEncoder};
use prometheus_client::registry::Registry;

use crate::metrics::health::Health;
use crate::model::Snapshot;
pub use long_peaks::LongPeaks;
pub use selection::{Selection, SelectionArgs};
pub use text::Format;
use text::Output;

/// What one scrape shows.
#[derive(Debug)]
pub struct Exposition {
    pub snapshot: Snapshot,
    pub selection: Selection,
    /// Unset where no sampler runs.
    pub health: Option<Arc<Health>>,
}

impl Exposition {
    pub fn encode(self, format: Format) -> Result<String, fmt::Error> {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        match format {
            Format::Text => encoding::prometheus_text::encode(&mut text, &registry)?,
            Format::OpenMetrics => encoding::text::encode(&mut text, &registry)?,
        }
        Ok(text)
    }
}

impl Collector for Exposition {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (snapshot, out) = (&self.snapshot, &mut Output(encoder));
        cgroups::write(snapshot, &self.selection, out)?;
        if self.selection.cadvisor_names {
            cadvisor::write(snapshot, out)?;
        }
        node::write(snapshot, out)?;
        agent::write(snapshot, self.health.as_deref(), out)
    }
}
