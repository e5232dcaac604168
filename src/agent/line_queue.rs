//! Writing to stdout or stderr without ever waiting for whoever should read it.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

const MAX_QUEUED_LINES: usize = 256;

#[derive(Clone, Debug)]
pub struct LineQueue {
    lines: SyncSender<Vec<u8>>,
    unwritten: Arc<AtomicUsize>,
}

/// The other end of an [`LineQueue`]. It is started apart, since threads must start after Landlock.
pub struct LineWriter {
    lines: Receiver<Vec<u8>>,
    unwritten: Arc<AtomicUsize>,
}

impl LineQueue {
    pub fn new() -> (Self, LineWriter) {
        let (sender, receiver) = sync_channel(MAX_QUEUED_LINES);
        let unwritten = Arc::new(AtomicUsize::new(0));
        (
            Self {
                lines: sender,
                unwritten: Arc::clone(&unwritten),
            },
            LineWriter {
                lines: receiver,
                unwritten,
            },
        )
    }

    /// Returns false if the line was dropped, because the queue is full or the stream is closed.
    pub fn send(&self, line: Vec<u8>) -> bool {
        self.unwritten.fetch_add(1, Relaxed);
        let is_sent = self.lines.try_send(line).is_ok();
        self.unwritten.fetch_sub(usize::from(!is_sent), Relaxed);
        is_sent
    }

    /// Gives what is queued a moment to go out.
    pub fn flush_briefly(&self) {
        let deadline = Instant::now() + Duration::from_millis(200);
        while self.unwritten.load(Relaxed) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Write for LineQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.send(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl LineWriter {
    /// Writes through its own descriptor, so that a blocked write holds no lock that exit needs.
    pub fn start(self, name: &str, stream: impl std::os::fd::AsFd) -> io::Result<()> {
        let mut out = std::fs::File::from(stream.as_fd().try_clone_to_owned()?);
        let write = move || {
            while self
                .lines
                .recv()
                .is_ok_and(|line| out.write_all(&line).is_ok())
            {
                self.unwritten.fetch_sub(1, Relaxed);
            }
        };
        std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(write)
            .map(drop)
    }
}
