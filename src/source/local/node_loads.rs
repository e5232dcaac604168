//! What a node's workloads used in a window. It takes a pass over every history, and a client that
//! asks about all containers does so in batches, so the latest are kept.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use crate::analysis::slowdown::NodeLoad;
use crate::model::Millis;

/// Each young container has a window of its own.
const KEPT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub from: Millis,
    pub to: Millis,
    /// For a past moment, the run of the agent and the time in it.
    pub past: Option<(u64, Millis)>,
}

#[derive(Clone, Default)]
pub struct NodeLoads(Arc<Mutex<Latest>>);

/// The one that was last used is first.
type Latest = VecDeque<(Window, Arc<NodeLoad>)>;

impl NodeLoads {
    pub fn of(&self, window: Window, work_out: impl FnOnce() -> NodeLoad) -> Arc<NodeLoad> {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = latest.iter().position(|(known, _)| *known == window);
        let known = known.and_then(|index| latest.remove(index));
        let load = known.map_or_else(|| work_out().into(), |(_, load)| load);
        latest.push_front((window, Arc::clone(&load)));
        latest.truncate(KEPT);
        load
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_that_every_batch_asks_about_is_worked_out_once() {
        let (loads, mut passes) = (NodeLoads::default(), Vec::new());
        let mut ask = |from, past| {
            let to = 1000;
            loads.of(Window { from, to, past }, || {
                passes.push(from);
                NodeLoad::default()
            });
        };
        for young in 1..100 {
            ask(0, None);
            ask(young, None);
        }
        ask(1, None);
        ask(0, Some((7, 1000)));
        assert_eq!(passes, Vec::from_iter((0..100).chain([1, 0])));
    }
}
