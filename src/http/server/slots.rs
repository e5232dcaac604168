//! A semaphore for the answers that are being made, which no peer can keep to itself.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;

const MAX_WAITING: usize = 64;
const LONGEST_WAIT: Duration = Duration::from_secs(4);

pub struct Slots {
    count: usize,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    holders: Vec<IpAddr>,
    /// Oldest first.
    waiting: Vec<(IpAddr, oneshot::Sender<Slot>)>,
    is_turn_of_newest: bool,
}

pub struct Slot {
    slots: Arc<Slots>,
    peer: IpAddr,
}

impl Slots {
    pub fn new(count: usize) -> Arc<Self> {
        let queue = Mutex::default();
        Arc::new(Self { count, queue })
    }

    /// `None` if too many wait, or none came free in time.
    pub async fn take(self: &Arc<Self>, peer: IpAddr) -> Option<Slot> {
        let (sender, receiver) = oneshot::channel();
        self.queue().join(peer, sender);
        self.hand_out();
        tokio::time::timeout(LONGEST_WAIT, receiver)
            .await
            .ok()?
            .ok()
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        let mut queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        queue.waiting.retain(|(_, waiter)| !waiter.is_closed());
        queue
    }

    fn hand_out(self: &Arc<Self>) {
        let next = self.queue().next(self.count);
        if let Some((peer, waiter)) = next {
            let slots = Arc::clone(self);
            // If the waiter has just gone, dropping its slot passes it on.
            let _ = waiter.send(Slot { slots, peer });
        }
    }
}

impl Queue {
    /// A full queue refuses the oldest request of the peer that has most in it.
    fn join(&mut self, peer: IpAddr, waiter: oneshot::Sender<Slot>) {
        self.waiting.push((peer, waiter));
        if self.waiting.len() > MAX_WAITING {
            let peers = || self.waiting.iter().map(|(peer, _)| *peer);
            let share = |&index: &usize| peers().filter(|it| *it == self.waiting[index].0).count();
            let refused = (0..self.waiting.len()).rev().max_by_key(share);
            self.waiting.remove(refused.unwrap_or(0));
        }
    }

    /// The peer that holds least goes first. Among equals the oldest and the newest take turns, so
    /// that neither a steady stream nor a wave that came just before starves a request.
    fn next(&mut self, count: usize) -> Option<(IpAddr, oneshot::Sender<Slot>)> {
        if self.holders.len() >= count {
            return None;
        }
        let held = |&index: &usize| {
            let holders = self.holders.iter();
            holders.filter(|it| **it == self.waiting[index].0).count()
        };
        let index = match self.is_turn_of_newest {
            true => (0..self.waiting.len()).rev().min_by_key(held),
            false => (0..self.waiting.len()).min_by_key(held),
        };
        let next = self.waiting.remove(index?);
        self.is_turn_of_newest ^= true;
        self.holders.push(next.0);
        Some(next)
    }
}

impl Slot {
    pub fn is_wanted(&self) -> bool {
        !self.slots.queue().waiting.is_empty()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut queue = self.slots.queue();
        if let Some(index) = queue.holders.iter().position(|it| *it == self.peer) {
            queue.holders.swap_remove(index);
        }
        drop(queue);
        self.slots.hand_out();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_peer_that_floods_the_queue_is_refused_and_another_goes_first() {
        let (slots, [flooder, other]) = (Slots::new(2), [1, 2].map(|it| [10, 0, 0, it].into()));
        let mut held = vec![slots.take(flooder).await, slots.take(flooder).await];
        let mut lone = Box::pin(slots.take(other));
        let mut flood = Vec::from_iter((0..2 * MAX_WAITING).map(|_| Box::pin(slots.take(flooder))));
        for (index, request) in flood.iter_mut().enumerate() {
            assert!(request.now_or_never().is_none());
            if index == MAX_WAITING / 2 {
                assert!((&mut lone).now_or_never().is_none());
            }
        }
        assert!(flood.remove(0).await.is_none());
        held.pop();
        assert!(lone.await.is_some());
    }
}
