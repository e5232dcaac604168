//! The flags that say where to read from, and which pods.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use crate::archive::recording::Recording;
use crate::http::api::Views;
use crate::kubernetes::ClusterArgs;
use crate::model::text;
use crate::remote::AgentClient;
use crate::remote::cluster::Cluster;
use crate::remote::objects;
use crate::remote::prometheus::{AccessArgs, Client, promql};
use crate::remote::scraped::{self, Scraped};
use crate::remote::transport::connection::Credentials;
use crate::report::views::Setup;
use crate::source::objects::Objects;
use crate::source::{self, Answers, Filter, Moment, Node, Replayed, Scope, Sources, Target, demo};

const PROMETHEUS_VARIABLE: &str = "CGSIGHT_PROMETHEUS";

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Where to read from (default: the cluster of your kubeconfig)")]
pub struct SourceArgs {
    /// A file saved by `cgsight record`
    #[arg(long, value_name = "FILE", group = "replayed")]
    recording: Option<PathBuf>,

    /// The recording that is built into this binary
    #[arg(long, group = "replayed")]
    demo: bool,

    /// A past time: 03:12, -6h, RFC 3339, or 90s into a recording [default: now, or its end]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    at: Option<Moment>,

    /// One agent, such as http://127.0.0.1:9753
    #[arg(long, env = "CGSIGHT_AGENT", value_name = "URL")]
    agent: Option<String>,

    #[command(flatten)]
    cluster: ClusterArgs,

    /// The namespace that the agents run in [default: found by their label]
    #[arg(
        long,
        env = "CGSIGHT_AGENT_NAMESPACE",
        value_name = "NAME",
        hide_short_help = true
    )]
    agent_namespace: Option<String>,

    /// A file with the bearer token, for agents that ask for one
    #[arg(
        long,
        env = "CGSIGHT_AGENT_TOKEN_FILE",
        value_name = "FILE",
        hide_short_help = true
    )]
    agent_token_file: Option<PathBuf>,

    /// The CA certificates (PEM) to check an https agent against
    #[arg(
        long,
        env = "CGSIGHT_AGENT_CA_FILE",
        value_name = "FILE",
        hide_short_help = true
    )]
    agent_ca_file: Option<PathBuf>,

    /// The name on the agents' certificate [default: the URL's host, or localhost in a cluster]
    #[arg(
        long,
        env = "CGSIGHT_AGENT_SERVER_NAME",
        value_name = "NAME",
        hide_short_help = true
    )]
    agent_server_name: Option<String>,
}

/// Which pods a command is about.
#[derive(clap::Args, Debug, Default)]
pub struct ScopeArgs {
    /// The namespace [default: the context's; all of them with --node, --agent or a recording]
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,

    /// Every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,

    /// Only this node of the cluster
    #[arg(long, value_name = "NAME")]
    pub node: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Prometheus")]
pub struct ScrapedArgs {
    /// Answer from the metrics in Prometheus, as when the node is gone. With only
    /// CGSIGHT_PROMETHEUS set, it is asked about past times that the agents do not have
    #[arg(long, value_name = "URL", conflicts_with = "replayed")]
    prometheus: Option<String>,

    #[command(flatten)]
    in_store: InStoreArgs,

    #[command(flatten)]
    access: AccessArgs,
}

/// Which of a store's series are read.
#[derive(clap::Args)]
pub struct InStoreArgs {
    /// The cluster to read, where one store holds several
    #[arg(
        long,
        env = "CGSIGHT_CLUSTER",
        value_name = "NAME",
        hide_short_help = true
    )]
    pub cluster: Option<String>,

    /// The label that names the cluster
    #[arg(
        long,
        env = "CGSIGHT_CLUSTER_LABEL",
        value_name = "LABEL",
        default_value = "cluster",
        hide_short_help = true
    )]
    #[arg(value_parser = promql::parse_label_name)]
    pub cluster_label: String,
}

impl ScopeArgs {
    pub fn with(&self, target: Option<&Target>) -> Scope {
        Scope {
            namespace: self.namespace.clone(),
            all_namespaces: self.all_namespaces,
            node: self.node.clone(),
            target: target.cloned(),
        }
    }
}

impl SourceArgs {
    pub fn is_replayed(&self) -> bool {
        self.demo || self.recording.is_some()
    }

    pub fn is_cluster(&self) -> bool {
        !self.is_replayed() && self.agent.as_ref().is_none_or(String::is_empty)
    }

    /// The past time that live agents are asked about.
    pub fn past(&self) -> anyhow::Result<Option<Timestamp>> {
        let moment = self.at.filter(|_| !self.is_replayed());
        moment.map(|it| it.before(Timestamp::now())).transpose()
    }

    /// The kubeconfig's context that is read, if any is.
    pub fn context(&self) -> Option<String> {
        self.is_cluster().then(|| self.cluster.context_name())?
    }

    /// What makes `kubectl` reach the same cluster.
    pub fn kubectl_flags(&self) -> Vec<String> {
        let kubeconfig = self
            .cluster
            .kubeconfig
            .as_ref()
            .map(|path| path.display().to_string());
        given([
            ("--kubeconfig", kubeconfig),
            ("--context", self.cluster.context.clone()),
        ])
    }

    /// What makes another command read the same, from the same time.
    pub fn flags(&self) -> anyhow::Result<Vec<String>> {
        let path = |path: &Option<PathBuf>| Some(path.as_ref()?.display().to_string());
        let at = self.past()?.map(Moment::At).or(self.at);
        let flags = [
            ("--recording", path(&self.recording)),
            (
                "--agent",
                self.agent.clone().filter(|_| !self.is_replayed()),
            ),
            ("--agent-namespace", self.agent_namespace.clone()),
            ("--agent-token-file", path(&self.agent_token_file)),
            ("--agent-ca-file", path(&self.agent_ca_file)),
            ("--agent-server-name", self.agent_server_name.clone()),
            ("--as", self.cluster.as_user.clone()),
            ("--as-uid", self.cluster.as_uid.clone()),
            ("--at", at.map(|at| at.to_string())),
        ];
        let groups = self.cluster.as_group.iter().cloned();
        let mut words = Vec::from_iter(self.demo.then(|| "--demo".to_owned()));
        words.extend(given(flags));
        words.extend(given(groups.map(|group| ("--as-group", Some(group)))));
        words.extend(
            self.kubectl_flags()
                .into_iter()
                .filter(|_| self.is_cluster()),
        );
        Ok(words)
    }

    pub async fn open(&self) -> anyhow::Result<Sources> {
        if let Some(replayed) = self.replayed(self.at)? {
            return Ok(Sources::One(Rc::new(replayed)));
        }
        let past = self.past()?;
        let credentials = Credentials::load(
            self.agent_token_file.as_deref(),
            self.agent_ca_file.as_deref(),
            self.agent_server_name.clone(),
        )?;
        if let Some(url) = self.agent.as_ref().filter(|url| !url.is_empty()) {
            return Sources::One(Rc::new(AgentClient::direct(url, credentials)?)).at(past);
        }
        let hint = "no cluster to read (or use --agent URL, --recording FILE or --demo)";
        let cluster = Cluster::connect(&self.cluster, self.agent_namespace.clone(), credentials);
        Sources::Fleet(Rc::new(cluster.await.context(hint)?)).at(past)
    }

    /// As [`Self::open`], but a recording plays on from `--at`, and the demo from where it is well under way.
    pub async fn open_playing(&self) -> anyhow::Result<Sources> {
        match self.replayed(self.at.or(self.demo.then_some(demo::OPENING)))? {
            Some(replayed) => Ok(Sources::One(Rc::new(replayed.playing()))),
            None => self.open().await,
        }
    }

    /// What stands in for the API server: the file of `--objects`, or what the demo ends with.
    pub fn saved_objects(&self, file: Option<&Path>) -> anyhow::Result<Option<Objects>> {
        let built_in = self.demo && self.at.is_none();
        let built_in = || built_in.then(|| objects::parse(demo::objects()));
        file.map(objects::read).or_else(built_in).transpose()
    }

    /// The data of `cgsight ui`. Call it within a `LocalSet`.
    pub async fn open_views(
        &self,
        namespace: Option<String>,
        objects: Option<PathBuf>,
    ) -> anyhow::Result<Views> {
        let own = self.clone();
        let saved = move || own.saved_objects(objects.as_deref());
        // A file that cannot be read is refused now, and not in the browser.
        saved()?;
        let (sources, context) = (self.open().await?, self.context());
        // The page outlives a `kubectl config use-context`, so its commands always name their context.
        let mut kubectl_flags = self.kubectl_flags();
        if self.cluster.context.is_none() {
            kubectl_flags.extend(given([("--context", context.clone())]));
        }
        let setup = Setup {
            kubectl_flags,
            context,
            namespace,
            can_rewind_recording: true,
            most_pods: None,
            saved: Some(Box::new(saved)),
        };
        Ok(Views::new(sources.at(None)?, setup))
    }

    fn replayed(&self, moment: Option<Moment>) -> anyhow::Result<Option<Replayed>> {
        let Some(path) = self.recording.clone() else {
            let demo = || Replayed::new(demo::recording()?, Rc::new(demo::recording), moment);
            return self.demo.then(demo).transpose();
        };
        let recording = Recording::open(&path)?;
        if let Some(shortfall) = recording.shortfall() {
            warn(&format!("{} {shortfall}", path.display()));
        }
        Replayed::new(recording, Rc::new(move || Recording::open(&path)), moment).map(Some)
    }
}

impl ScrapedArgs {
    /// Whether Prometheus is asked in place of the agents.
    pub fn is_given(&self) -> bool {
        self.prometheus.is_some()
    }

    /// For queries of a command's own: the store of the flag or, with `or_variable`, of the variable.
    pub fn store(&self, or_variable: bool) -> anyhow::Result<Option<(Client, &str, Option<&str>)>> {
        let known = std::env::var(PROMETHEUS_VARIABLE).ok();
        let known = known.filter(|it| or_variable && !it.is_empty());
        let address = self.prometheus.clone().or(known);
        let client = address.map(|it| self.access.client(&it)).transpose()?;
        let InStoreArgs {
            cluster,
            cluster_label,
        } = &self.in_store;
        Ok(client.map(|it| (it, &cluster_label[..], cluster.as_deref())))
    }

    /// What makes another command read the same store. Credentials are left out.
    pub fn flags(&self) -> Vec<String> {
        let address = self.prometheus.as_deref();
        let Some(client) = address.and_then(|it| self.access.client(it).ok()) else {
            return Vec::new();
        };
        let label = Some(self.in_store.cluster_label.clone()).filter(|label| label != "cluster");
        given([
            ("--prometheus", Some(client.address().to_owned())),
            ("--cluster", self.in_store.cluster.clone()),
            ("--cluster-label", label),
        ])
    }

    /// Prometheus if the flag names it, and otherwise `source`. `reach` is how far before `--at` the
    /// question goes. If `is_about_past`, the Prometheus of the variable fills in for the agents.
    pub async fn open(
        &self,
        source: &SourceArgs,
        scope: &Scope,
        reach: Duration,
        is_about_past: bool,
    ) -> anyhow::Result<Sources> {
        let scraped = |address: &str, filter: Filter| {
            let question = scraped::Question {
                filter,
                node: scope.node.clone(),
                past: source.past()?,
                reach,
                cluster: self.in_store.cluster.clone(),
                cluster_label: self.in_store.cluster_label.clone(),
            };
            anyhow::Ok(Rc::new(Scraped::new(
                self.access.client(address)?,
                question,
            )))
        };
        if let Some(address) = &self.prometheus {
            return Ok(Sources::Fleet(scraped(address, scope.filter(None))?));
        }
        let sources = source.open().await?;
        let known = std::env::var(PROMETHEUS_VARIABLE).ok();
        match known.filter(|it| !it.is_empty() && is_about_past && !source.is_replayed()) {
            Some(address) => {
                let spare =
                    scraped(&address, sources.filter(scope)).context(PROMETHEUS_VARIABLE)?;
                Ok(source::or_else(sources, spare))
            }
            None => Ok(sources),
        }
    }
}

/// Each flag that has a value, with it.
pub fn given(flags: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Vec<String> {
    let pairs = (flags.into_iter()).filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
    pairs.flatten().collect()
}

/// Shows how many nodes have answered, on a terminal and once that has taken a second.
pub fn progress() -> impl Fn(usize, usize) {
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    if let Ok(style) = ProgressStyle::with_template("Asking the nodes {wide_bar} {pos} of {len}") {
        bar.set_style(style);
    }
    move |done, all| {
        if done == all {
            bar.finish_and_clear();
        } else if bar.elapsed() > Duration::from_secs(1) {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        }
    }
}

/// Asks every node. One that fails costs a warning; it is an error only if all do.
pub async fn ask_all<T>(
    nodes: Vec<Node>,
    ask: impl AsyncFn(&Node) -> anyhow::Result<T>,
) -> anyhow::Result<Answers<T>> {
    let mut answers = source::ask_all(nodes, &progress(), ask).await;
    if answers.values.is_empty() && !answers.failures.is_empty() {
        return Err(answers.failures.swap_remove(0).error);
    }
    for failure in source::Failure::in_brief(&answers.failures) {
        warn(&format!("left out: {failure}"));
    }
    Ok(answers)
}

/// A line on standard error, beside a report that goes on.
pub fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "cgsight: {}", text::printable(message));
}
