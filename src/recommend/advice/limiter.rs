//! What every rule for a memory limit works from.

use super::{Rules, Subject};
use crate::analysis::advice::MemoryStep;
use crate::analysis::sizing;
use crate::model::runtime::{Input, Size};
use crate::model::text::bytes;
use crate::recommend::history::History;

/// Less cache than this share of the limit fits in its headroom.
const NOTABLE_CACHE: f64 = 0.1;

#[derive(Clone, Copy)]
pub struct Sizes {
    pub request: f64,
    pub limit: Option<f64>,
    /// The heap's ceiling to set with them.
    pub heap: Option<f64>,
}

/// Why a limit is left alone, as a clause.
pub enum Stays {
    Because(String),
    /// The user could change the setting, and variables cannot.
    OutOfReach(String),
}

impl<T: Into<String>> From<T> for Stays {
    fn from(clause: T) -> Self {
        Self::Because(clause.into())
    }
}

pub struct Limiter<'a> {
    pub subject: &'a Subject<'a>,
    pub history: &'a History,
    pub rules: &'a Rules,
    pub peak: f64,
}

impl Limiter<'_> {
    pub fn with_headroom(&self, peak: f64) -> f64 {
        sizing::round_bytes(sizing::memory_size(peak, self.rules.memory_headroom))
    }

    /// Nothing tells whether a cache that fits is in use, so a lower limit leaves room for it.
    pub fn with_cache(&self, limit: f64) -> f64 {
        let cache = self
            .history
            .memory
            .idle_cache
            .filter(|&it| it > NOTABLE_CACHE * limit);
        let limit = cache.map_or(limit, |cache| sizing::round_bytes(limit + cache));
        limit.min(self.history.current.memory_limit.unwrap_or(limit))
    }

    /// A variable that is taken from the limit, and is not the heap's setting.
    pub fn other_reader(&self) -> Option<String> {
        let name = self.subject.variable_from(Input::MemoryLimit)?;
        let size = self
            .subject
            .runtime
            .and_then(|it| it.heap)
            .map(|heap| heap.size);
        (!matches!(size, Some(Size::Follows { .. }))).then(|| format!("{name} is taken from it"))
    }

    /// Whether variables can give it this heap.
    pub fn reach(&self, sizes: Sizes) -> Result<(), Stays> {
        let step = MemoryStep {
            limit_bytes: sizes.limit.unwrap_or(f64::INFINITY),
            heap_bytes: sizes.heap,
        };
        let outcome = self.subject.program(self.history).set_env(step);
        let heap = bytes(sizes.heap.unwrap_or(0.0));
        outcome
            .map(drop)
            .map_err(|cause| Stays::OutOfReach(format!("a heap of {heap} would do, but {cause}")))
    }
}
