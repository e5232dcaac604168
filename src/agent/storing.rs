//! The thread that writes the state directory.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::archive::store::{Keeper, Store};
use crate::metrics::health::Health;
use crate::recorder::SharedRecorder;

const PERIOD: Duration = Duration::from_secs(1);
/// A disk that hangs must not keep the agent from stopping.
const LAST_WRITE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Settings {
    pub directory: PathBuf,
    pub max_bytes: u64,
}

pub struct Storing {
    pub store: Arc<Store>,
    stop: mpsc::Sender<()>,
    stopped: mpsc::Receiver<()>,
}

impl Storing {
    /// Gives the recorder the stored incidents, so call it before the sampler runs.
    pub fn start(
        settings: &Settings,
        recorder: SharedRecorder,
        health: Arc<Health>,
    ) -> std::io::Result<Self> {
        let store = Arc::new(Store::new(settings.directory.clone()));
        let mut keeper = Keeper::start(Arc::clone(&store), recorder, settings.max_bytes);
        let ((stop, stopping), (running, stopped)) = (mpsc::channel(), mpsc::channel());
        let measured = Arc::clone(&store);
        std::thread::Builder::new()
            .name("store".to_owned())
            .spawn(move || {
                let _running = running;
                while stopping.recv_timeout(PERIOD) == Err(mpsc::RecvTimeoutError::Timeout) {
                    let is_storing = keeper.keep_up();
                    health.state_bytes.set(measured.bytes());
                    health
                        .is_storing
                        .get_or_init(Default::default)
                        .store(is_storing, Relaxed);
                }
                keeper.finish();
            })?;
        Ok(Self {
            store,
            stop,
            stopped,
        })
    }

    pub fn finish(self) {
        drop(self.stop);
        let _ = self.stopped.recv_timeout(LAST_WRITE);
    }
}
