//! How much of a container's waiting for a CPU is its neighbours' doing.
//!
//! `full` pressure is time in which others ran in its place. The rest of `some` is time behind its
//! own threads, which is the neighbours' doing only if they had filled the other CPUs.

use crate::model::cpu::Demand;
use crate::model::{CgroupId, Neighbour};

const MAX_NEIGHBOURS: usize = 3;
const SMALLEST_NEIGHBOUR_CORES: f64 = 0.01;
/// A node that uses this share of its CPUs has none to spare.
const FULL_NODE: f64 = 0.85;
/// A container that uses this share of its limit could not have used a spare CPU.
pub const AT_LIMIT: f64 = 0.9;
/// A container that loses this share of its time may never catch up.
const SATURATING_SHARE: f64 = 0.25;
/// Pressure understates what a pool on more CPUs than this loses: one that was halved on 64 showed 17%.
const WIDE_CORES: f64 = 4.0;
const WIDE_SATURATING_SHARE: f64 = 0.15;

/// What the node's containers and services used over the same time.
#[derive(Debug, Default)]
pub struct NodeLoad {
    busiest: Vec<(CgroupId, Neighbour)>,
    used_cores: f64,
    capacity_cores: Option<f64>,
}

impl NodeLoad {
    pub fn new(mut workloads: Vec<(CgroupId, Neighbour)>, capacity_cores: Option<f64>) -> Self {
        let used_cores = workloads.iter().map(|(_, used)| used.cpu_cores).sum();
        workloads.retain(|(_, used)| used.cpu_cores >= SMALLEST_NEIGHBOUR_CORES);
        workloads.sort_by(|a, b| b.1.cpu_cores.total_cmp(&a.1.cpu_cores));
        // One of them may be the container that is asked about.
        workloads.truncate(MAX_NEIGHBOURS + 1);
        Self {
            busiest: workloads,
            used_cores,
            capacity_cores,
        }
    }

    fn is_full(&self) -> bool {
        (self.capacity_cores).is_some_and(|capacity| self.used_cores >= FULL_NODE * capacity)
    }
}

/// A container's CPU pressure that no quota explains, as shares of wall time.
pub struct Waiting {
    pub id: CgroupId,
    pub used_cores: f64,
    pub limit_cores: Option<f64>,
    /// How many CPUs it may run on, if that is its limit.
    pub pinned_cpus: Option<f64>,
    pub some: f64,
    pub full: f64,
}

pub struct Contention {
    /// Of wall time.
    pub share: f64,
    pub neighbours: Vec<Neighbour>,
    pub exclusive_cpus: Option<f64>,
    /// The most that it can want, if it may never have caught up.
    saturated_up_to_cores: Option<f64>,
}

impl Waiting {
    pub fn against(&self, load: &NodeLoad) -> Contention {
        // On a node with no more CPUs than that, it shares them.
        if let Some(cpus) = self
            .pinned_cpus
            .filter(|&cpus| Some(cpus) < load.capacity_cores)
        {
            return Contention {
                share: self.some,
                neighbours: Vec::new(),
                exclusive_cpus: Some(cpus),
                saturated_up_to_cores: load
                    .capacity_cores
                    .filter(|_| self.some >= SATURATING_SHARE),
            };
        }
        let is_at_limit = self
            .limit_cores
            .is_some_and(|limit| self.used_cores >= AT_LIMIT * limit);
        let others_cores = (load.used_cores - self.used_cores).max(0.0);
        let others_share = others_cores / load.used_cores.max(0.001);
        let (queued, others_share) = match (self.some - self.full).max(0.0) {
            _ if is_at_limit => (0.0, 0.0),
            queued if load.is_full() => (queued, others_share),
            // A lasting queue beside idle CPUs means that it may not use them, as when they are
            // reserved for other pods. Not all of the others are then in its way.
            queued @ SATURATING_SHARE.. => (queued, others_share.min(0.5)),
            _ => (0.0, 0.0),
        };
        let share = self.full + queued * others_share;
        let is_wide = self.used_cores > WIDE_CORES;
        let node_cores = load.capacity_cores.unwrap_or(0.0).max(load.used_cores);
        // A queue behind its own threads has no length that the kernel shows.
        let most_cores = match is_wide || queued >= SATURATING_SHARE {
            true => node_cores,
            false => (1.1 * self.used_cores / (1.0 - self.some).max(0.001)).min(node_cores),
        };
        let saturating = if is_wide {
            WIDE_SATURATING_SHARE
        } else {
            SATURATING_SHARE
        };
        let others = load.busiest.iter().filter(|(id, _)| *id != self.id);
        Contention {
            share,
            neighbours: others
                .take(MAX_NEIGHBOURS)
                .map(|(_, n)| n.clone())
                .collect(),
            exclusive_cpus: None,
            // Whoever is to blame for the queue.
            saturated_up_to_cores: (self.full + queued >= saturating).then_some(most_cores),
        }
    }
}

impl Contention {
    /// Widens what the quota's counters gave.
    pub fn demand(&self, demand: Demand) -> Demand {
        let Some(most_cores) = self.saturated_up_to_cores else {
            return demand;
        };
        let always_busy = demand.low_cores / (1.0 - self.share).max(0.001);
        Demand {
            cores: demand.cores.max(always_busy.min(most_cores)),
            high_cores: demand.high_cores.max(most_cores),
            is_saturated: true,
            ..demand
        }
    }
}
