//! The running agent: a thread that samples, one that stores, and one for HTTP, the API server and signals.

pub mod cgroup;
pub mod doctor;
mod events;
mod heap;
pub mod host;
mod line_queue;
pub mod pods;
pub mod readiness;
pub mod sampler;
mod sandbox;
pub mod storing;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use crate::agent::cgroup::mount::Mount;
use crate::agent::pods::watch::Watch;
use crate::agent::sampler::Sampler;
use crate::kubernetes;
use crate::metrics::health::Health;
use crate::metrics::{Selection, SelectionArgs};
use crate::model::Incident;
use crate::recorder::{NameSource, SharedRecorder};
use crate::web::api;
use crate::web::server::credentials::{self, Token};
use crate::web::server::{self, ServerState};
use line_queue::LineQueue;
use sandbox::Sandbox;
use storing::Storing;

/// For the API server, the log, and the files that are opened for one read.
const SPARE_DESCRIPTORS: usize = 48;

pub struct Config {
    pub mount: Arc<Mount>,
    /// With the host described, and any pods file read.
    pub recorder: SharedRecorder,
    pub api: Option<kube::Config>,
    pub pods_file: Option<PathBuf>,
    pub node_name: Option<String>,
    pub listen: SocketAddr,
    pub interval: Duration,
    pub cpu_budget_cores: f64,
    pub selection: Selection,
    pub requires_pods: bool,
    /// The certificate and its key.
    pub tls_files: Option<(PathBuf, PathBuf)>,
    pub token_file: Option<PathBuf>,
    pub state: Option<storing::Settings>,
    pub writes_events: bool,
    pub use_inotify: bool,
    pub use_landlock: bool,
    pub log_level: tracing::Level,
}

/// Runs until SIGTERM or SIGINT.
pub fn run(config: Config) -> anyhow::Result<()> {
    heap::share_between_threads();
    // Nothing is logged until start-up has worked, so a failure is the only line.
    let (log, log_drain) = LineQueue::new();
    start_logging(config.log_level, log.clone());

    let runtime = kubernetes::runtime()?;
    let inside = runtime.enter();
    let stop = stop_signal()?;
    let tls = config
        .tls_files
        .clone()
        .map(|(chain, key)| credentials::rotating_tls(chain, key))
        .transpose()?;
    let token = config.token_file.clone().map(Token::rotating).transpose()?;

    let descriptors = host::raise_descriptor_limit();
    let connection_limit = (descriptors / 4).clamp(2, server::MAX_CONNECTIONS);
    let settings = sampler::Settings {
        interval: config.interval,
        cpu_budget_cores: config.cpu_budget_cores,
        descriptor_budget: descriptors.saturating_sub(connection_limit + SPARE_DESCRIPTORS),
        use_inotify: config.use_inotify,
        exports_extras: config.selection.exports_extras(),
    };
    let health = Arc::new(Health::default());
    let sampler = Sampler::start(
        Arc::clone(&config.mount),
        settings,
        config.recorder.clone(),
        Arc::clone(&health),
    )?;
    let listener = server::bind(config.listen)?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    tracing::info!(
        "cgsight {} samples {} every {:?} and serves {scheme}://{}/metrics",
        env!("CARGO_PKG_VERSION"),
        config.mount.path.display(),
        config.interval,
        listener.local_addr()?
    );
    config.warn_of_gaps();
    if let Some(state) = &config.state {
        // If this fails, the store says why it cannot write there, and the agent runs without it.
        let _ = std::fs::create_dir_all(&state.directory);
    }
    config.confine();
    let start_storing = |state| Storing::start(state, config.recorder.clone(), Arc::clone(&health));
    let storing = config.state.as_ref().map(start_storing).transpose()?;

    let (incidents, incident_drain) = LineQueue::new();
    log_drain.start("stderr", std::io::stderr())?;
    incident_drain.start("stdout", std::io::stdout())?;
    let api = config.api.clone().filter(|_| config.writes_events);
    let events = api.map(|api| events::start(api, config.node_name.clone().unwrap_or_default()));
    let announce = announcer(incidents.clone(), events, Arc::clone(&health));
    std::thread::Builder::new()
        .name("sampler".to_owned())
        .spawn(|| sampler.run(announce))?;
    config.follow_names(&health);

    let state = ServerState {
        readiness: readiness::of(config.mount, config.recorder.clone(), config.requires_pods),
        source: api::Source::new(
            config.recorder,
            storing.as_ref().map(|storing| Arc::clone(&storing.store)),
        ),
        selection: Arc::new(config.selection),
        health: Some(health),
        token,
        views: crate::ui::of_own_node,
    };
    runtime.block_on(until(
        stop,
        server::serve(listener, state, tls, connection_limit),
    ));
    tracing::info!("stopping");
    storing.into_iter().for_each(Storing::finish);
    [incidents, log].iter().for_each(LineQueue::flush_briefly);
    drop(inside);
    runtime.shutdown_background();
    Ok(())
}

/// Serves a replay until SIGTERM or SIGINT. `on_listening` gets the address once it is bound.
pub fn serve_replay(
    recorder: SharedRecorder,
    listen: SocketAddr,
    on_listening: impl FnOnce(SocketAddr) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let selection = Arc::new(Selection::new(&SelectionArgs::default())?);
    let state = ServerState {
        source: recorder.into(),
        selection,
        health: None,
        readiness: Box::new(|| None),
        token: None,
        views: crate::ui::of_own_node,
    };
    kubernetes::runtime()?.block_on(async {
        let (stop, listener) = (stop_signal()?, server::bind(listen)?);
        on_listening(listener.local_addr()?)?;
        until(
            stop,
            server::serve(listener, state, None, server::MAX_CONNECTIONS),
        )
        .await;
        Ok(())
    })
}

impl Config {
    fn warn_of_gaps(&self) {
        if let Some(problem) = self.mount.missing_controllers() {
            tracing::warn!("{problem}");
        } else if self.requires_pods
            && let Some(problem) =
                readiness::why_pods_cannot_be_measured(&self.mount, &self.recorder.lock())
        {
            tracing::warn!("{problem}");
        }
        if self.mount.has_option("memory_localevents") {
            tracing::warn!("{}", crate::agent::cgroup::mount::LOCAL_EVENTS_WARNING);
        }
        if self.mount.is_kernel && !self.mount.has_pressure() {
            tracing::info!(
                "this kernel gives no pressure figures; boot with psi=1 to tell contention from reclaim and I/O"
            );
        }
        if self.requires_pods && self.api.is_none() && self.pods_file.is_none() {
            tracing::info!("no API credentials are in use, so pods go by uid");
        }
    }

    fn confine(&self) {
        let runs_a_plugin = |api: &kube::Config| {
            api.auth_info.exec.is_some() || api.auth_info.auth_provider.is_some()
        };
        if !self.use_landlock {
            return;
        }
        if self.api.as_ref().is_some_and(runs_a_plugin) {
            return tracing::info!(
                "not confined with Landlock: the kubeconfig runs a credential plugin"
            );
        }
        let mut sandbox = Sandbox::new(&self.mount.path);
        let tls_files = self.tls_files.iter().flat_map(|(chain, key)| [chain, key]);
        tls_files
            .chain(&self.token_file)
            .chain(&self.pods_file)
            .for_each(|file| sandbox.allow_file(file));
        self.api.iter().for_each(|api| sandbox.allow_api(api));
        sandbox.writable = self.state.as_ref().map(|state| state.directory.clone());
        sandbox.enter();
    }

    fn follow_names(&self, health: &Arc<Health>) {
        let recorder = self.recorder.clone();
        if let Some(path) = &self.pods_file {
            tokio::spawn(pods::file::follow(
                path.clone(),
                self.node_name.clone(),
                recorder,
            ));
        } else if let Some(config) = self.api.clone() {
            recorder.lock().set_name_source(NameSource::ApiConnecting);
            health.api_connected.get_or_init(Default::default);
            let node_name = self.node_name.clone().unwrap_or_default();
            tokio::spawn(
                Watch {
                    config,
                    node_name,
                    recorder,
                    health: Arc::clone(health),
                }
                .run(),
            );
        }
    }
}

/// Libraries log each retry; the agent logs changes of state, and so shows only its own lines.
fn start_logging(level: tracing::Level, outlet: LineQueue) {
    let ours = filter_fn(move |event| {
        level > tracing::Level::INFO || event.target().starts_with("cgsight")
    });
    let logger = tracing_subscriber::fmt()
        .with_target(false)
        .with_max_level(level);
    let _ = logger
        .with_writer(move || outlet.clone())
        .finish()
        .with(ours)
        .try_init();
}

fn announcer(
    stdout: LineQueue,
    events: Option<tokio::sync::mpsc::Sender<Arc<Incident>>>,
    health: Arc<Health>,
) -> impl FnMut(Arc<Incident>) {
    move |incident| {
        if let Some(events) = &events {
            // A full queue holds far more than the rate lets out.
            let _ = events.try_send(Arc::clone(&incident));
        }
        let mut line = serde_json::to_vec(&incident).unwrap_or_default();
        line.push(b'\n');
        if !stdout.send(line) && health.shed_incident_lines.add(1) {
            tracing::warn!(
                "nothing reads stdout, so incident lines are dropped; /api/v1/incidents still has them"
            );
        }
    }
}

/// Call inside the runtime. The signals are caught from the call on.
pub fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let catch = |kind| signal(kind).context("cannot catch signals");
    let (mut terminate, mut interrupt) = (
        catch(SignalKind::terminate())?,
        catch(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

async fn until(stop: impl Future<Output = ()>, forever: impl Future<Output = Infallible>) {
    tokio::select! {
        () = stop => {}
        never = forever => match never {},
    }
}
