//! The log on stderr and the incidents on stdout, written without ever waiting for their readers.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

const MAX_QUEUED_LINES: usize = 256;
const LAST_WRITE: Duration = Duration::from_millis(200);

/// Holds its lines until [`Self::release`], so a start that fails says only why.
#[derive(Clone)]
pub struct Log(Arc<Mutex<Outlet>>);

enum Outlet {
    Held(Vec<u8>),
    Open(NonBlocking),
}

impl Log {
    /// Libraries log each retry; the agent logs changes of state, and so shows only its own lines.
    pub fn install(level: tracing::Level) -> Self {
        let log = Self(Arc::new(Mutex::new(Outlet::Held(Vec::new()))));
        let ours = filter_fn(move |event| {
            level > tracing::Level::INFO || event.target().starts_with("cgsight")
        });
        let writer = log.clone();
        let logger = tracing_subscriber::fmt()
            .with_target(false)
            .with_max_level(level)
            .with_writer(move || writer.clone());
        let _ = logger.finish().with(ours).try_init();
        log
    }

    /// It starts a thread, so call it after Landlock.
    pub fn release(&self) -> io::Result<WorkerGuard> {
        let (mut stderr, guard) = queue("stderr", io::stderr())?;
        let mut outlet = self.outlet();
        if let Outlet::Held(lines) = &*outlet {
            stderr.write_all(lines)?;
        }
        *outlet = Outlet::Open(stderr);
        Ok(guard)
    }

    fn outlet(&self) -> MutexGuard<'_, Outlet> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match &mut *self.outlet() {
            Outlet::Held(lines) => lines.write(line),
            Outlet::Open(stderr) => stderr.write(line),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes through its own descriptor, so that a blocked write holds no lock that exit needs.
pub fn queue(name: &str, stream: impl AsFd) -> io::Result<(NonBlocking, WorkerGuard)> {
    let file = std::fs::File::from(stream.as_fd().try_clone_to_owned()?);
    let builder = NonBlockingBuilder::default().buffered_lines_limit(MAX_QUEUED_LINES);
    Ok(builder.thread_name(name).finish(file))
}

/// Gives what is queued a moment to go out. A guard can block as it is dropped, so a thread does that.
pub fn flush_briefly(guard: WorkerGuard) {
    let (flushing, flushed) = mpsc::channel::<()>();
    let _ = std::thread::Builder::new().spawn(move || drop((guard, flushing)));
    let _ = flushed.recv_timeout(LAST_WRITE);
}
