//! Making answers within a fixed amount of memory, however long they are and whoever reads them.
//!
//! One answer is begun at a time. A short one is handed over whole. A long one is sent as it is
//! made, and holds its share of the lane's memory until it ends. A client that keeps others waiting
//! for that memory, by reading slowly or not at all, loses its answer.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore, mpsc};

/// Each wakes the server's thread, which costs more than making a smaller one does.
const CHUNK_BYTES: usize = 64 << 10;
/// Room for eight long answers at once on a usual node.
const LANE_BYTES: usize = 8 << 20;
/// The compressor, the thread and the chunks on their way.
const ANSWER_BYTES: usize = 1 << 20;
/// How long a client may keep others waiting. Each chunk earns a step back, so one that reads
/// 800 KiB a second never loses its answer.
const GRACE: Duration = Duration::from_secs(2);
const GRACE_STEP: Duration = Duration::from_millis(80);

pub struct Lane {
    turn: Arc<Mutex<()>>,
    memory: Arc<Semaphore>,
    waiting: Arc<AtomicUsize>,
}

pub enum Made {
    Whole(Bytes),
    Long(Chunks),
}

enum Piece<E> {
    More(Bytes),
    Last(Bytes),
    Refused(E),
}

/// It ends in an error if the answer is not complete, so that no client takes it for whole.
pub type Chunks = BoxStream<'static, io::Result<Bytes>>;

#[derive(Clone, Copy, Debug)]
pub struct Order {
    /// What the writer keeps in memory while it runs.
    pub held_bytes: usize,
    /// A longer answer is streamed.
    pub whole_bytes: usize,
    pub is_gzip: bool,
}

struct Waiting<'a>(&'a AtomicUsize);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Lane {
    pub fn new() -> Self {
        Self {
            turn: Arc::default(),
            memory: Semaphore::new(LANE_BYTES).into(),
            waiting: Arc::default(),
        }
    }

    /// `write` may refuse before it writes. `None` if it broke off before anything was sent.
    pub async fn make<E: Send + 'static>(
        &self,
        order: Order,
        write: impl FnOnce(&mut dyn Write) -> Result<io::Result<()>, E> + Send + 'static,
    ) -> Option<Result<Made, E>> {
        let turn = Arc::clone(&self.turn).lock_owned().await;
        let share = ANSWER_BYTES
            .saturating_add(order.held_bytes)
            .min(LANE_BYTES) as u32;
        self.waiting.fetch_add(1, Relaxed);
        let waiting = Waiting(&self.waiting);
        let memory = Arc::clone(&self.memory).acquire_many_owned(share).await;
        drop(waiting);

        let (sender, mut receiver) = mpsc::channel(1);
        let mut pipe = Pipe {
            sender,
            buffer: Vec::new(),
            send_at: order.whole_bytes,
            turn: Some(turn),
            waiting: Arc::clone(&self.waiting),
            grace: GRACE,
        };
        // The turn and the memory go with the work, so a client that hangs up cannot start more of it.
        let runtime = Handle::current();
        let work = move || {
            let (_memory, _inside) = (memory, runtime.enter());
            match encode(&mut pipe, order.is_gzip, write) {
                Ok(Ok(())) => pipe.send(Piece::Last),
                Ok(Err(error)) => Err(error),
                Err(refusal) => pipe.send(|_| Piece::Refused(refusal)),
            }
        };
        // Not from the runtime's small pool, where it could queue behind answers that nobody reads.
        let thread = std::thread::Builder::new().name("answer".to_owned());
        thread.spawn(work).ok()?;
        let first = match receiver.recv().await? {
            Piece::Refused(refusal) => return Some(Err(refusal)),
            Piece::Last(whole) => return Some(Ok(Made::Whole(whole))),
            Piece::More(first) => first,
        };
        let rest = futures_util::stream::unfold(Some(receiver), |receiver| async {
            let mut receiver = receiver?;
            Some(match receiver.recv().await {
                Some(Piece::More(chunk)) => (Ok(chunk), Some(receiver)),
                Some(Piece::Last(chunk)) => (Ok(chunk), None),
                _ => (Err(io::ErrorKind::TimedOut.into()), None),
            })
        });
        let first = futures_util::stream::iter([Ok(first)]);
        Some(Ok(Made::Long(first.chain(rest).boxed())))
    }
}

fn encode<E>(
    out: &mut dyn Write,
    is_gzip: bool,
    write: impl FnOnce(&mut dyn Write) -> Result<io::Result<()>, E>,
) -> Result<io::Result<()>, E> {
    if !is_gzip {
        return write(out);
    }
    // The compressor has a high cost for each call, and encoders write a few bytes at a time.
    let mut gzip = BufWriter::with_capacity(CHUNK_BYTES, GzEncoder::new(out, Compression::fast()));
    Ok(write(&mut gzip)?.and_then(|()| gzip.into_inner()?.try_finish()))
}

struct Pipe<E> {
    sender: mpsc::Sender<Piece<E>>,
    buffer: Vec<u8>,
    send_at: usize,
    turn: Option<OwnedMutexGuard<()>>,
    waiting: Arc<AtomicUsize>,
    grace: Duration,
}

impl<E> Pipe<E> {
    fn send(&mut self, piece: impl FnOnce(Bytes) -> Piece<E>) -> io::Result<()> {
        let place = Handle::current().block_on(async {
            while !self.grace.is_zero() {
                let started = tokio::time::Instant::now();
                let place = tokio::time::timeout(GRACE_STEP, self.sender.reserve()).await;
                if self.waiting.load(Relaxed) > 0 {
                    self.grace = self.grace.saturating_sub(started.elapsed());
                }
                if let Ok(place) = place {
                    return place.ok();
                }
            }
            None
        });
        let chunk = std::mem::take(&mut self.buffer).into_boxed_slice();
        place
            .ok_or(io::ErrorKind::BrokenPipe)?
            .send(piece(chunk.into()));
        (self.turn, self.send_at) = (None, CHUNK_BYTES);
        self.grace = GRACE.min(self.grace + GRACE_STEP);
        Ok(())
    }
}

impl<E> Write for Pipe<E> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == self.send_at {
            self.send(Piece::More)?;
        }
        let length = bytes.len().min(self.send_at - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lane has room for one of these at a time.
    async fn answer(lane: &Lane, chunks: usize) -> Made {
        answer_holding(lane, chunks, LANE_BYTES).await
    }

    async fn answer_holding(lane: &Lane, chunks: usize, held_bytes: usize) -> Made {
        let order = Order {
            held_bytes,
            whole_bytes: 2 * CHUNK_BYTES,
            is_gzip: false,
        };
        let write = move |out: &mut dyn Write| {
            Ok::<_, ()>((0..chunks).try_for_each(|_| out.write_all(&[b'x'; CHUNK_BYTES])))
        };
        lane.make(order, write).await.unwrap().unwrap()
    }

    /// Its length, if it is complete.
    async fn read(made: Made) -> Option<usize> {
        let mut chunks = match made {
            Made::Whole(body) => return Some(body.len()),
            Made::Long(chunks) => chunks,
        };
        let mut length = 0;
        while let Some(chunk) = chunks.next().await {
            length += chunk.ok()?.len();
        }
        Some(length)
    }

    #[tokio::test]
    async fn only_a_long_answer_is_streamed_and_readers_take_turns() {
        let lane = Lane::new();
        assert!(matches!(answer(&lane, 2).await, Made::Whole(_)));
        assert!(matches!(answer(&lane, 3).await, Made::Long(_)));
        let fetch = || async { read(answer(&lane, 500).await).await };
        let whole = Some(500 * CHUNK_BYTES);
        assert_eq!(
            tokio::join!(fetch(), fetch(), fetch()),
            (whole, whole, whole)
        );
    }

    #[test]
    fn unread_answers_that_leave_room_hold_up_no_other() {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime
            .enable_time()
            .max_blocking_threads(1)
            .build()
            .unwrap();
        runtime.block_on(async {
            let lane = Lane::new();
            let unread = answer_holding(&lane, 500, 0).await;
            let next = tokio::time::timeout(Duration::from_secs(60), answer_holding(&lane, 1, 0));
            assert_eq!(read(next.await.unwrap()).await, Some(CHUNK_BYTES));
            assert_eq!(read(unread).await, Some(500 * CHUNK_BYTES));
        });
    }

    #[tokio::test]
    async fn a_client_that_never_reads_makes_way_and_is_told_so() {
        let lane = Lane::new();
        let unread = answer(&lane, 500).await;
        assert_eq!(read(answer(&lane, 1).await).await, Some(CHUNK_BYTES));
        assert_eq!(read(unread).await, None);
    }
}
