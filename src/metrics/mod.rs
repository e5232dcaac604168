//! A snapshot in Prometheus's text formats.
//!
//! Series are made anew for each scrape, so they end with their cgroup, and a scrape
//! changes nothing.

mod agent;
mod cadvisor;
mod cgroups;
mod column;
mod families;
pub mod health;
mod node;
#[cfg(test)]
mod reference;
mod selection;
mod text;

use std::io;
use std::sync::Arc;

use crate::metrics::health::Health;
use crate::model::{Cgroup, Snapshot};
use cgroups::Tables;
pub use selection::{Selection, SelectionArgs};
pub use text::Format;
use text::Output;

/// What one scrape shows.
pub struct Exposition {
    /// Of the cgroups, it has only those that `tables` cannot stand for.
    snapshot: Snapshot,
    tables: Tables,
    has_cadvisor_names: bool,
    /// Unset where no sampler runs.
    health: Option<Arc<Health>>,
}

impl Exposition {
    /// `take_snapshot` shows each cgroup to its argument, which says whether to keep it.
    pub fn new(
        selection: &Selection,
        health: Option<Arc<Health>>,
        take_snapshot: impl FnOnce(&mut dyn FnMut(&Cgroup) -> bool) -> Snapshot,
    ) -> Self {
        let mut tables = Tables::new(selection);
        let snapshot = take_snapshot(&mut |cgroup| {
            if cgroup.is_live {
                tables.add(cgroup);
            }
            !cgroup.level.is_workload() || (selection.cadvisor_names && cgroup.spec().is_some())
        });
        Self {
            snapshot,
            tables,
            has_cadvisor_names: selection.cadvisor_names,
            health,
        }
    }

    pub fn write(self, format: Format, mut out: impl io::Write) -> io::Result<()> {
        let mut out = Output::new(format, &mut out);
        self.tables.write(&self.snapshot, &mut out)?;
        if self.has_cadvisor_names {
            cadvisor::write(&self.snapshot, &mut out)?;
        }
        node::write(&self.snapshot, &mut out)?;
        agent::write(&self.tables, self.health.as_deref(), &mut out)?;
        out.finish()
    }
}
