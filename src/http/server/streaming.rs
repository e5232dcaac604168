//! Sending an answer while a thread makes it, in a fixed amount of memory.

use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use axum::body::Body;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, error::SendTimeoutError};

use super::connections::Busy;
use super::slots::Slot;
use super::{CHUNK_BYTES, WRITE_TIMEOUT};
use crate::source::Cancel;

/// The write time-out while another request waits for the slot.
const CONTENDED_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

enum Piece<E> {
    More(Bytes),
    Last(Bytes),
    Refused(E),
}

/// `write` may refuse before it writes. `None` if it broke off before anything was sent. A body that
/// breaks off later ends in an error, so that no client takes it for whole.
pub async fn answer<E: Send + 'static>(
    slot: Slot,
    busy: Busy,
    is_gzip: bool,
    write: impl FnOnce(&Cancel, &mut dyn Write) -> Result<io::Result<()>, E> + Send + 'static,
) -> Option<Result<Body, E>> {
    let (sender, mut receiver) = mpsc::channel(1);
    let (cancel, runtime) = (Cancel::default(), Handle::current());
    let while_wanted = cancel.on_drop();
    // The slot goes with the work, so a client that hangs up cannot start more of it.
    let work = move || {
        let (_busy, _inside) = (busy, runtime.enter());
        let buffer = Vec::new();
        let mut pipe = Pipe {
            sender,
            buffer,
            slot,
        };
        match encode(&mut pipe, is_gzip, |out| write(&cancel, out)) {
            Ok(written) => written.and_then(|()| pipe.send(Piece::Last)),
            Err(refusal) => pipe.send(|_| Piece::Refused(refusal)),
        }
    };
    // Not from the runtime's pool, where a scrape could queue behind it.
    let thread = std::thread::Builder::new().name("answer".to_owned());
    thread.spawn(work).ok()?;
    let first = match receiver.recv().await? {
        Piece::Refused(refusal) => return Some(Err(refusal)),
        Piece::Last(whole) => return Some(Ok(whole.into())),
        Piece::More(first) => first,
    };
    let rest = stream::unfold(Some((receiver, while_wanted)), |state| async {
        let mut state = state?;
        Some(match state.0.recv().await {
            Some(Piece::More(chunk)) => (Ok(chunk), Some(state)),
            Some(Piece::Last(chunk)) => (Ok(chunk), None),
            _ => (Err(io::Error::from(io::ErrorKind::TimedOut)), None),
        })
    });
    Some(Ok(Body::from_stream(stream::iter([Ok(first)]).chain(rest))))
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
    slot: Slot,
}

impl<E> Pipe<E> {
    fn send(&mut self, piece: impl FnOnce(Bytes) -> Piece<E>) -> io::Result<()> {
        let (mut piece, started) = (
            piece(std::mem::take(&mut self.buffer).into()),
            Instant::now(),
        );
        loop {
            let sending = self.sender.send_timeout(piece, CONTENDED_WRITE_TIMEOUT);
            match Handle::current().block_on(sending) {
                Ok(()) => return Ok(()),
                Err(SendTimeoutError::Timeout(unsent))
                    if !self.slot.is_wanted() && started.elapsed() < WRITE_TIMEOUT =>
                {
                    piece = unsent;
                }
                Err(_) => {
                    // A writer that goes on after the error must not leave a hole in the answer.
                    self.sender = mpsc::channel(1).0;
                    return Err(io::ErrorKind::BrokenPipe.into());
                }
            }
        }
    }
}

impl<E> Write for Pipe<E> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == CHUNK_BYTES {
            self.send(Piece::More)?;
        }
        let length = bytes.len().min(CHUNK_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
