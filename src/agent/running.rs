//! The running agent: a thread that samples, one that stores, and one for HTTP, the API server and signals.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tracing_appender::non_blocking::NonBlocking;

use super::sandbox::Sandbox;
use super::stopping::{stop_signal, until};
use super::storing::{self, Storing};
use super::token_secret::TokenSecret;
use super::{events, host, output, pods, readiness, sampler};
use crate::agent::cgroup::mount::Mount;
use crate::agent::pods::watch::Watch;
use crate::agent::sampler::Sampler;
use crate::http::server::access::{Access, MetricsToken};
use crate::http::server::credentials::{self, Token};
use crate::http::server::routes::{self, ServerState};
use crate::http::server::{self, Server};
use crate::kubernetes;
use crate::metrics::health::Health;
use crate::metrics::{LongPeaks, Selection};
use crate::model::Incident;
use crate::recorder::{NameSource, SharedRecorder};
use crate::source;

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
    pub metrics_token_file: Option<PathBuf>,
    pub metrics_token_secret: Option<TokenSecret>,
    pub is_api_local: bool,
    pub state: Option<storing::Settings>,
    pub has_long_peaks: bool,
    pub writes_events: bool,
    pub use_inotify: bool,
    pub use_landlock: bool,
    pub log_level: tracing::Level,
}

/// Runs until SIGTERM or SIGINT.
pub fn run(config: Config) -> anyhow::Result<()> {
    let log = output::Log::install(config.log_level);

    let runtime = kubernetes::runtime()?;
    let inside = runtime.enter();
    let stop = stop_signal()?;
    let tls = config
        .tls_files
        .clone()
        .map(|(chain, key)| credentials::rotating_tls(chain, key))
        .transpose()?;
    let access = config.access()?;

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

    let log_guard = log.release()?;
    let (incidents, incidents_guard) = output::queue("stdout", std::io::stdout())?;
    let api = config.api.clone().filter(|_| config.writes_events);
    let node_name = config.node_name.clone().unwrap_or_default();
    let events = api.map(|api| events::start(api, node_name, config.recorder.clone()));
    let announce = announcer(incidents, events, Arc::clone(&health));
    std::thread::Builder::new()
        .name("sampler".to_owned())
        .spawn(|| sampler.run(announce))?;
    config.follow_names(&health);

    let state = ServerState {
        long_peaks: config.long_peaks(),
        readiness: readiness::of(config.mount, config.recorder.clone(), config.requires_pods),
        source: source::Local::new(
            config.recorder,
            storing.as_ref().map(|storing| Arc::clone(&storing.store)),
        ),
        selection: config.selection,
        health: Some(Arc::clone(&health)),
        access,
    };
    let server = Server {
        router: routes::router(state),
        tls,
        connection_limit,
        health,
    };
    runtime.block_on(until(stop, server.serve(listener)));
    tracing::info!("stopping");
    storing.into_iter().for_each(Storing::finish);
    [incidents_guard, log_guard]
        .into_iter()
        .for_each(output::flush_briefly);
    drop(inside);
    runtime.shutdown_background();
    Ok(())
}

impl Config {
    /// Call inside the runtime.
    fn access(&self) -> anyhow::Result<Access> {
        let rotating = |file: &Option<PathBuf>| file.clone().map(Token::rotating).transpose();
        let mut metrics_token = rotating(&self.metrics_token_file)?.map(MetricsToken::File);
        if let Some(secret) = self.metrics_token_secret.clone() {
            let api = (self.api.clone()).context(
                "--metrics-token-secret needs an API server; mount the Secret and use --metrics-token-file",
            )?;
            let token = Arc::default();
            tokio::spawn(secret.follow(api, Arc::clone(&token)));
            metrics_token = Some(MetricsToken::Fetched(token));
        }
        Ok(Access {
            token: rotating(&self.token_file)?,
            metrics_token,
            is_api_local: self.is_api_local,
        })
    }

    /// Call inside the runtime. Unless they are asked for, nothing is remembered.
    fn long_peaks(&self) -> Arc<LongPeaks> {
        let peaks = Arc::new(LongPeaks::default());
        if self.has_long_peaks {
            let (peaks, recorder) = (Arc::clone(&peaks), self.recorder.clone());
            tokio::spawn(async move {
                loop {
                    tokio::time::sleep(LongPeaks::EVERY).await;
                    let snapshot = recorder.lock().snapshot();
                    peaks.remember(&snapshot);
                }
            });
        }
        peaks
    }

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
            .chain(&self.metrics_token_file)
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

fn announcer(
    mut stdout: NonBlocking,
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
        let dropped = stdout.error_counter().dropped_lines();
        let _ = stdout.write_all(&line);
        if stdout.error_counter().dropped_lines() > dropped && health.shed_incident_lines.add(1) {
            tracing::warn!(
                "nothing reads stdout, so incident lines are dropped; /api/v1/incidents still has them"
            );
        }
    }
}
