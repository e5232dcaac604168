//! `memory.min` and `memory.low` as they really apply when the whole node reclaims.
//!
//! The kernel does not export this; the rules are those of `effective_protection` in mm/page_counter.c.

use rustc_hash::FxHashMap;

use super::Tree;
use crate::model::{Cgroup, CgroupId, Field, Level, Limit};

/// One of the two separate chains, min or low.
pub struct Chain<'a> {
    tree: &'a Tree<'a>,
    pub field: Field,
    effective: FxHashMap<CgroupId, f64>,
}

impl<'a> Chain<'a> {
    pub fn new(tree: &'a Tree<'a>, field: Field) -> Self {
        let mut chain = Self {
            tree,
            field,
            effective: FxHashMap::default(),
        };
        for cgroup in tree
            .snapshot
            .live_cgroups()
            .filter(|cgroup| cgroup.level != Level::Root)
        {
            if tree
                .parent(cgroup)
                .is_none_or(|parent| parent.level == Level::Root)
            {
                chain.effective.insert(cgroup.id, chain.setting(cgroup));
            }
            chain.share_out(cgroup);
        }
        chain
    }

    /// How much of the cgroup's present memory is protected.
    pub fn effective_bytes(&self, cgroup: &Cgroup) -> u64 {
        self.effective(cgroup).min(usage(cgroup)) as u64
    }

    /// What the children claim, if this cgroup's own setting is what denies it to them.
    pub fn denied_claims(&self, cgroup: &Cgroup) -> Option<u64> {
        // Usage is read a moment apart for each cgroup, so sums are not exact.
        let claims = self.claims(cgroup);
        (self.setting(cgroup).max(self.effective(cgroup)) < 0.95 * claims).then_some(claims as u64)
    }

    fn share_out(&mut self, parent: &Cgroup) {
        let (available, claims) = (self.effective(parent), self.claims(parent));
        let is_recursive = self.tree.snapshot.host.has_recursive_protection;
        for child in self.tree.children(parent) {
            let claim = self.claim(child);
            let effective = if claims > available {
                claim * available / claims
            } else if is_recursive && usage(parent) > claims {
                claim + (available - claims) * (usage(child) - claim) / (usage(parent) - claims)
            } else {
                claim
            };
            self.effective.insert(child.id, effective);
        }
    }

    fn effective(&self, cgroup: &Cgroup) -> f64 {
        self.effective.get(&cgroup.id).copied().unwrap_or(0.0)
    }

    fn claims(&self, parent: &Cgroup) -> f64 {
        self.tree
            .children(parent)
            .iter()
            .map(|child| self.claim(child))
            .sum()
    }

    fn claim(&self, cgroup: &Cgroup) -> f64 {
        self.setting(cgroup).min(usage(cgroup))
    }

    fn setting(&self, cgroup: &Cgroup) -> f64 {
        setting(cgroup, self.field) as f64
    }
}

/// `memory.min` or `memory.low`, with `max` as the largest number.
pub fn setting(cgroup: &Cgroup, field: Field) -> u64 {
    match cgroup.kernel.limit(field) {
        Some(Limit::At(bytes)) => bytes,
        Some(Limit::Max) => u64::MAX,
        None => 0,
    }
}

fn usage(cgroup: &Cgroup) -> f64 {
    cgroup.kernel.get(Field::MemoryCurrent).unwrap_or(0) as f64
}
