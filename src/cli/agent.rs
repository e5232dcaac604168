//! `cgsight agent`.

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;

use super::Outcome;
use super::cgroup_args::LocalArgs;
use crate::agent;
use crate::agent::token_secret::TokenSecret;
use crate::metrics::{Selection, SelectionArgs};
use crate::model::quantity::Quantity;
use crate::model::text;

/// Sample this node's cgroups and serve metrics, incidents and a web page (the default command)
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  cgsight                                              this machine, on 127.0.0.1:9753
  cgsight --kubeconfig admin.conf --node-name node-1   with pod names
  cgsight --listen 0.0.0.0:9753 --metrics minimal")]
pub struct Args {
    /// The address to serve on
    #[arg(long, env = "CGSIGHT_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9753", value_parser = address)]
    listen: SocketAddr,

    /// The time between samples, from 10ms to 1m
    #[arg(long, env = "CGSIGHT_INTERVAL", value_name = "TIME", default_value = "100ms", value_parser = interval)]
    interval: Duration,

    /// The most CPU that sampling may take; past it, the interval stretches
    #[arg(long, env = "CGSIGHT_CPU_BUDGET", value_name = "CORES", default_value = "0.1", value_parser = cpu_budget)]
    cpu_budget: f64,

    #[command(flatten)]
    local: LocalArgs,

    /// Be ready only while pods can be measured [default: on in a pod, or with --node-name]
    #[arg(long, env = "CGSIGHT_REQUIRE_PODS", value_parser = BoolishValueParser::new())]
    require_pods: bool,

    /// Find changes by rescanning alone
    #[arg(long, env = "CGSIGHT_NO_INOTIFY", value_parser = BoolishValueParser::new())]
    no_inotify: bool,

    /// error, warn, info, debug or trace
    #[arg(
        long,
        env = "CGSIGHT_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log_level: tracing::Level,

    /// Keep incidents and history in this directory, for --at and across restarts
    #[arg(
        long,
        env = "CGSIGHT_STATE_DIR",
        value_name = "DIR",
        help_heading = "History"
    )]
    state_dir: Option<PathBuf>,

    /// The most that the state directory may hold; the oldest goes first
    #[arg(long, env = "CGSIGHT_STATE_SIZE", value_name = "SIZE", default_value = "256Mi", value_parser = state_size, help_heading = "History")]
    state_size: u64,

    /// Only open the state directory to this process's group, and exit. The chart's init container does this
    #[arg(long, requires = "state_dir", help_heading = "History")]
    prepare_state: bool,

    /// With --prepare-state, also give it this SELinux label
    #[arg(
        long,
        value_name = "CONTEXT",
        requires = "prepare_state",
        help_heading = "History"
    )]
    state_label: Option<String>,

    /// Tell of OOM kills and episodes as Kubernetes Events; needs create and patch on events
    #[arg(long, env = "CGSIGHT_EVENTS", value_parser = BoolishValueParser::new(), help_heading = "History")]
    events: bool,

    /// Serve HTTPS with this PEM certificate chain, read again when it rotates
    #[arg(
        long,
        env = "CGSIGHT_TLS_CERT_FILE",
        value_name = "FILE",
        requires = "tls_key_file",
        help_heading = "Security"
    )]
    tls_cert_file: Option<PathBuf>,

    /// The certificate's PEM key
    #[arg(
        long,
        env = "CGSIGHT_TLS_KEY_FILE",
        value_name = "FILE",
        requires = "tls_cert_file",
        help_heading = "Security"
    )]
    tls_key_file: Option<PathBuf>,

    /// Ask for this file's token on /metrics and /api, read again when it rotates
    #[arg(
        long,
        env = "CGSIGHT_BEARER_TOKEN_FILE",
        value_name = "FILE",
        help_heading = "Security"
    )]
    bearer_token_file: Option<PathBuf>,

    /// Answer the API and the page only on loopback, where a port-forward arrives
    #[arg(long, env = "CGSIGHT_LOCAL_API", value_parser = BoolishValueParser::new(), help_heading = "Security")]
    local_api: bool,

    /// Ask for this file's token on /metrics, except on loopback; implies --local-api
    #[arg(
        long,
        env = "CGSIGHT_METRICS_TOKEN_FILE",
        value_name = "FILE",
        help_heading = "Security"
    )]
    metrics_token_file: Option<PathBuf>,

    /// The same, with the key `token` of a Secret; needs get on it
    #[arg(long, env = "CGSIGHT_METRICS_TOKEN_SECRET", value_name = "NAMESPACE/NAME", value_parser = token_secret, conflicts_with = "metrics_token_file", help_heading = "Security")]
    metrics_token_secret: Option<TokenSecret>,

    /// Do not confine the agent with Landlock
    #[arg(long, env = "CGSIGHT_NO_LANDLOCK", value_parser = BoolishValueParser::new(), help_heading = "Security")]
    no_landlock: bool,

    /// Let the peak metrics look back 135 s or more, for scrapes that are over 75 s apart
    #[arg(long, env = "CGSIGHT_LONG_PEAKS", value_parser = BoolishValueParser::new(), help_heading = "Metrics")]
    long_peaks: bool,

    #[command(flatten)]
    metrics: SelectionArgs,
}

/// `:9753` means every interface, as it does to other exporters.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = if text.starts_with(':') {
        format!("[::]{text}")
    } else {
        text.to_owned()
    };
    let addresses = text.to_socket_addrs().into_iter().flatten();
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or("expected HOST:PORT, such as 127.0.0.1:9753 or [::]:9753")
}

fn token_secret(text: &str) -> Result<TokenSecret, &'static str> {
    let parts = text
        .split_once('/')
        .filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    let (namespace, name) = parts.ok_or("expected NAMESPACE/NAME")?;
    Ok(TokenSecret {
        namespace: namespace.to_owned(),
        name: name.to_owned(),
    })
}

fn interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(60);
    Some(text::parse_duration(text)?)
        .filter(|time| allowed.contains(time))
        .ok_or("it must be from 10ms to 1m".into())
}

fn cpu_budget(text: &str) -> Result<f64, &'static str> {
    let cores = text
        .parse::<Quantity>()
        .ok()
        .map(|quantity| quantity.as_f64());
    cores
        .filter(|cores| (0.001..=1.0).contains(cores))
        .ok_or("expected 1m to 1 core, such as 0.1 or 100m")
}

fn state_size(text: &str) -> Result<u64, &'static str> {
    let bytes = text
        .parse::<Quantity>()
        .ok()
        .map(|quantity| quantity.as_f64() as u64);
    bytes
        .filter(|bytes| (1 << 20..=64 << 30).contains(bytes))
        .ok_or("expected 1Mi to 64Gi, such as 256Mi")
}

#[cfg(not(has_agent))]
pub fn run(_: Args) -> anyhow::Result<Outcome> {
    super::cgroup_args::no_agent()
}

#[cfg(has_agent)]
pub fn run(args: Args) -> anyhow::Result<Outcome> {
    if let Some(directory) = args.state_dir.as_ref().filter(|_| args.prepare_state) {
        // An agent that cannot store is better than none, so a failure must not stop the pod.
        if let Err(error) = agent::host_directory::prepare(directory, args.state_label.as_deref()) {
            let directory = directory.display();
            writeln!(
                io::stderr(),
                "cgsight: cannot prepare {directory}: {error}; choose another state.hostPath"
            )?;
        }
        return Ok(Outcome::Fine);
    }
    let local = args.local;
    let selection = Selection::new(&args.metrics)?;
    let mount = local.tree.mount()?;
    let recorder = local
        .tree
        .recorder(&mount, local.node_name.as_deref(), args.interval)?;
    let api = local.api()?;
    anyhow::ensure!(
        !args.events || api.is_some(),
        "--events needs an API server; run the agent in a pod or with --kubeconfig, and without --no-api"
    );
    let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    agent::run(agent::Config {
        requires_pods: args.require_pods || is_in_pod || local.node_name.is_some(),
        node_name: if api.is_some() {
            Some(local.node_name())
        } else {
            local.node_name
        },
        pods_file: local.tree.pods_file,
        listen: args.listen,
        interval: args.interval,
        cpu_budget_cores: args.cpu_budget,
        tls_files: args.tls_cert_file.zip(args.tls_key_file),
        token_file: args.bearer_token_file,
        is_api_local: args.local_api
            || args.metrics_token_file.is_some()
            || args.metrics_token_secret.is_some(),
        metrics_token_file: args.metrics_token_file,
        metrics_token_secret: args.metrics_token_secret,
        state: args.state_dir.map(|directory| agent::storing::Settings {
            directory,
            max_bytes: args.state_size,
        }),
        has_long_peaks: args.long_peaks,
        writes_events: args.events,
        use_inotify: !args.no_inotify,
        use_landlock: !args.no_landlock,
        log_level: args.log_level,
        mount,
        recorder,
        api,
        selection,
    })?;
    Ok(Outcome::Fine)
}
