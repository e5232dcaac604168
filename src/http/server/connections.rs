//! Who keeps a connection when there are too many.
//!
//! Past half of the limit, each connection is closed after its answer, so busy clients take turns. At
//! the limit, the peer that holds most loses its quietest.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::task::AbortHandle;

use crate::metrics::health::{Health, Number};
use crate::model::Millis;

/// A newcomer does not take the place of one from its own address that has been quiet for less.
const SPARED_MS: Millis = 250;
const PAUSE: Duration = Duration::from_millis(5);

pub struct Connections {
    open: Vec<(Arc<Connection>, AbortHandle)>,
    shared: Arc<Shared>,
}

struct Shared {
    limit: usize,
    count: AtomicUsize,
    health: Arc<Health>,
}

pub struct Connection {
    pub peer: IpAddr,
    /// The address that it was made to.
    pub local: IpAddr,
    progress_at: Number,
    busy: AtomicUsize,
    shared: Arc<Shared>,
}

/// While it lives, the client is waiting for the server.
pub struct Busy(Arc<Connection>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.note_progress();
        self.0.busy.fetch_sub(1, Relaxed);
    }
}

/// Counts a connection for as long as its task lives.
struct Counted(Arc<Shared>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, Relaxed);
    }
}

impl Connection {
    pub fn busy(self: &Arc<Self>) -> Busy {
        self.busy.fetch_add(1, Relaxed);
        Busy(Arc::clone(self))
    }

    pub fn note_progress(&self) {
        self.progress_at.set(self.shared.health.clock.now());
    }

    pub fn is_crowded(&self) -> bool {
        self.shared.count.load(Relaxed) > self.shared.limit / 2
    }

    fn quiet_for(&self, now: Millis) -> Millis {
        match self.busy.load(Relaxed) {
            0 => now.saturating_sub(self.progress_at.get()),
            _ => 0,
        }
    }
}

impl Connections {
    pub fn new(limit: usize, health: Arc<Health>) -> Self {
        let count = AtomicUsize::new(0);
        Self {
            open: Vec::new(),
            shared: Arc::new(Shared {
                limit,
                count,
                health,
            }),
        }
    }

    /// Waits for a place, and starts `run` in it.
    pub async fn admit<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        peer: IpAddr,
        local: IpAddr,
        run: impl FnOnce(Arc<Connection>) -> F,
    ) {
        let (peer, local) = (peer.to_canonical(), local.to_canonical());
        while !self.make_room(peer) {
            tokio::time::sleep(PAUSE).await;
        }
        self.shared.count.fetch_add(1, Relaxed);
        let counted = Counted(Arc::clone(&self.shared));
        let connection = Arc::new(Connection {
            peer,
            local,
            progress_at: Number::default(),
            busy: AtomicUsize::new(0),
            shared: Arc::clone(&self.shared),
        });
        connection.note_progress();
        let work = run(Arc::clone(&connection));
        let task = tokio::spawn(async move {
            let _counted = counted;
            work.await;
        });
        self.open.push((connection, task.abort_handle()));
        // Lets it read its request, and a closed one free its descriptor.
        tokio::task::yield_now().await;
    }

    fn make_room(&mut self, newcomer: IpAddr) -> bool {
        self.open.retain(|(_, task)| !task.is_finished());
        if self.open.len() < self.shared.limit {
            return true;
        }
        let mut held = FxHashMap::<IpAddr, usize>::default();
        for (connection, _) in &self.open {
            *held.entry(connection.peer).or_default() += 1;
        }
        let now = self.shared.health.clock.now();
        let ranks = (self.open.iter()).map(|(it, _)| (held[&it.peer], it.quiet_for(now)));
        let Some(((most, quiet_for), index)) = ranks.zip(0..).max() else {
            return true;
        };
        if quiet_for < SPARED_MS && held.get(&newcomer).is_some_and(|&own| own == most) {
            return false;
        }
        self.open.swap_remove(index).1.abort();
        if self.shared.health.shed_connections.add(1) {
            tracing::warn!("closing connections: too many at once");
        }
        true
    }
}
