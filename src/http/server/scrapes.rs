//! The answers of `/metrics`. Scrapes that follow closely share one, so none waits for another's client.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::stream;
use tokio::sync::Mutex;

use super::CHUNK_BYTES;
use crate::metrics::{Exposition, Format};

/// Of each kind. A client that is still reading an older one loses it.
const MAX_KEPT: usize = 3;
const LONGEST_SHARED: Duration = Duration::from_secs(1);

/// By whether they are OpenMetrics, and whether in gzip.
#[derive(Default)]
pub struct Scrapes([[Arc<Mutex<Kind>>; 2]; 2]);

#[derive(Default)]
struct Kind {
    /// Oldest first. Readers hold them weakly.
    kept: VecDeque<Arc<Vec<u8>>>,
    fresh_until: Option<Instant>,
}

impl Scrapes {
    /// The body and its length.
    pub async fn get(
        &self,
        format: Format,
        is_gzip: bool,
        take: impl FnOnce() -> Exposition + Send + 'static,
    ) -> Option<(Body, usize)> {
        let kind = &self.0[usize::from(format == Format::OpenMetrics)][usize::from(is_gzip)];
        let mut kind = Arc::clone(kind).lock_owned().await;
        if kind.fresh_until.is_none_or(|until| until <= Instant::now()) {
            // The lock goes with the work, so a client that hangs up cannot start more of it.
            let renew = move || {
                kind.renew(|| encode(take(), format, is_gzip))
                    .map(|()| kind)
            };
            kind = tokio::task::spawn_blocking(renew).await.ok()??;
        }
        let latest = kind.kept.back()?;
        let (scrape, length) = (Arc::downgrade(latest), latest.len());
        let chunks = (0..length).step_by(CHUNK_BYTES).map(move |from| {
            let scrape = scrape.upgrade().ok_or(io::ErrorKind::TimedOut)?;
            io::Result::Ok(scrape[from..length.min(from + CHUNK_BYTES)].to_vec())
        });
        Some((Body::from_stream(stream::iter(chunks)), length))
    }
}

impl Kind {
    fn renew(&mut self, make: impl FnOnce() -> Option<Vec<u8>>) -> Option<()> {
        self.kept.retain(|scrape| Arc::weak_count(scrape) > 0);
        if self.kept.len() >= MAX_KEPT {
            self.kept.pop_front();
        }
        let started = Instant::now();
        self.kept.push_back(Arc::new(make()?));
        let shared_for = match self.kept.len() {
            // However fast they ask, scrapes of one kind take about a tenth of a core.
            1 => LONGEST_SHARED.min(started.elapsed() * 9),
            _ => LONGEST_SHARED,
        };
        self.fresh_until = Some(Instant::now() + shared_for);
        Some(())
    }
}

fn encode(exposition: Exposition, format: Format, is_gzip: bool) -> Option<Vec<u8>> {
    let text = exposition.encode(format).ok()?;
    if !is_gzip {
        return Some(text.into_bytes());
    }
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(text.as_bytes()).ok()?;
    gzip.finish().ok()
}
