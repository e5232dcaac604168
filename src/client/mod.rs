//! Where the commands get their data: an agent's URL, a recording, or a cluster's agents.
//!
//! Each is read through the same `/api/v1` routes, so nothing above this module tells them apart.

mod agent;
pub mod cluster;
pub mod cluster_policies;
pub mod demo;
mod moment;
mod playback;
pub mod prometheus;
mod scraped;
mod survey;
mod target;
pub mod transport;

use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;

pub use agent::{AgentClient, Span};
use anyhow::{Context, bail};
use cluster::Cluster;
use futures_util::StreamExt;
use jiff::{Timestamp, Zoned};
pub use moment::Moment;
pub use playback::Playback;
pub use scraped::{Scraped, ScrapedArgs};
pub use survey::{Question, Report, survey, survey_node, survey_scraped};
pub use target::{Target, spelling};
use transport::connection::{Connection, Credentials, Route};

use crate::analysis::explain::TargetPod;
use crate::kubernetes::ClusterArgs;
use crate::model::Pod;
use crate::model::text;
use crate::recorder::recording::Recording;

/// How many agents are asked at a time.
const CONCURRENCY: usize = 16;
/// In a cluster of up to this many nodes, asking every agent is quick enough.
const FEW_NODES: usize = 48;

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

#[derive(Clone)]
pub enum Source {
    One(Box<AgentClient>),
    Cluster(Rc<Cluster>),
}

/// The agents that see the pods in scope.
pub struct AgentsInScope {
    pub agents: Vec<AgentClient>,
    pub filter: Filter,
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub namespace: Option<String>,
    pub target: Option<Target>,
}

impl Filter {
    fn of(source: Option<&Source>, scope: &ScopeArgs, target: Option<&Target>) -> Self {
        let default = match source {
            Some(Source::Cluster(cluster)) if scope.node.is_none() => {
                Some(cluster.default_namespace().to_owned())
            }
            _ => None,
        };
        Self {
            namespace: scope
                .namespace
                .clone()
                .or(default)
                .filter(|_| !scope.all_namespaces),
            target: target.cloned(),
        }
    }

    pub fn admits_target(&self, pod: &TargetPod) -> bool {
        match (&self.target, &pod.workload, &pod.pod) {
            (Some(target), Some(workload), None) => {
                self.admits_namespace(pod.subject.namespace.as_deref())
                    && target.matches_named(&pod.subject, workload)
            }
            _ => self.admits(&pod.subject, pod.pod.as_deref()),
        }
    }

    /// `pod` is the named pod's spec, if that is still known.
    pub fn admits(&self, subject: &crate::model::Subject, pod: Option<&Pod>) -> bool {
        self.admits_namespace(subject.namespace.as_deref())
            && self.target.as_ref().is_none_or(|target| match pod {
                Some(pod) => target.matches(pod),
                None => target.matches_name(subject),
            })
    }

    pub fn admits_pod(&self, pod: &Pod) -> bool {
        self.admits_namespace(Some(&pod.namespace))
            && self.target.as_ref().is_none_or(|t| t.matches(pod))
    }

    pub fn admits_namespace(&self, namespace: Option<&str>) -> bool {
        self.namespace.is_none() || self.namespace.as_deref() == namespace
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
        moment
            .map(|moment| moment.before(&Zoned::now()))
            .transpose()
    }

    /// The same recording at another moment, if a recording is read.
    pub fn replayed_at(&self, time: Timestamp) -> Option<Self> {
        self.is_replayed().then(|| Self {
            at: Some(Moment::At(time)),
            ..self.clone()
        })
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
        let flags = [
            ("--kubeconfig", kubeconfig),
            ("--context", self.cluster.context.clone()),
        ];
        let given = flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
        given.flatten().collect()
    }

    pub async fn open(&self) -> anyhow::Result<Source> {
        if let Some(recording) = self.recording()? {
            return Ok(Source::One(Box::new(AgentClient::replayed(Playback::new(
                recording, self.at,
            )?))));
        }
        let at = self.past()?;
        let token = self.agent_token_file.as_deref();
        let credentials = Credentials::load(
            token,
            self.agent_ca_file.as_deref(),
            self.agent_server_name.clone(),
        )?;
        if let Some(url) = self.agent.as_ref().filter(|url| !url.is_empty()) {
            let connection = Connection::new(Route::parse(url)?, Rc::new(credentials));
            return Ok(Source::One(Box::new(AgentClient::remote(
                format!("the agent at {url}"),
                connection,
                at,
            ))));
        }
        let hint = "no cluster to read (or use --agent URL, --recording FILE or --demo)";
        let cluster = Cluster::connect(&self.cluster, self.agent_namespace.clone(), credentials)
            .await
            .map(|cluster| cluster.at(at));
        Ok(Source::Cluster(Rc::new(cluster.context(hint)?)))
    }

    /// As [`Self::open`], but a recording plays on from `--at`, and the demo from where it is well under way.
    pub async fn open_playing(&self) -> anyhow::Result<Source> {
        let Some(recording) = self.recording()? else {
            return self.open().await;
        };
        let playback = Playback::new(recording, self.at.or(self.demo.then_some(demo::OPENING)))?;
        Ok(Source::One(Box::new(AgentClient::replayed(
            playback.playing(),
        ))))
    }

    fn recording(&self) -> anyhow::Result<Option<Recording>> {
        let Some(path) = &self.recording else {
            return self.demo.then(demo::recording).transpose();
        };
        let recording = Recording::open(path)?;
        if let Some(shortfall) = recording.shortfall() {
            warn(&format!("{} {shortfall}", path.display()));
        }
        Ok(Some(recording))
    }
}

impl Source {
    /// The same live agents, asked about another time.
    pub fn at(&self, past: Option<Timestamp>) -> Self {
        match self {
            Self::One(agent) => Self::One(Box::new(agent.at(past))),
            Self::Cluster(cluster) => Self::Cluster(Rc::new(cluster.at(past))),
        }
    }

    pub async fn reach(
        self,
        scope: &ScopeArgs,
        target: Option<&Target>,
    ) -> anyhow::Result<AgentsInScope> {
        let filter = Filter::of(Some(&self), scope, target);
        match self {
            Self::Cluster(cluster) if cluster.past.is_some() && scope.node.is_none() => {
                reach_past(&cluster, filter).await
            }
            Self::Cluster(cluster) => cluster.reach(filter, scope.node.as_deref()).await,
            Self::One(agent) => {
                if let Some(node) = &scope.node {
                    let own = agent.snapshot().await?.host.node_name;
                    if let Some(own) = own.filter(|own| own != node) {
                        bail!(
                            "{} is of node {own:?}, not {node:?}; leave the node out",
                            agent.name()
                        );
                    }
                }
                Ok(AgentsInScope {
                    agents: vec![*agent],
                    filter,
                })
            }
        }
    }

    /// As [`Self::reach`], with the agents on which deleted pods may have run. The error is for a
    /// target that has no pod now, in case no agent remembers one either.
    pub async fn reach_deleted(
        self,
        scope: &ScopeArgs,
        target: Option<&Target>,
    ) -> anyhow::Result<(AgentsInScope, Option<anyhow::Error>)> {
        let filter = Filter::of(Some(&self), scope, target);
        let cluster = match &self {
            Self::Cluster(cluster) if scope.node.is_none() => Rc::clone(cluster),
            _ => return Ok((self.reach(scope, target).await?, None)),
        };
        let nodes = cluster.agent_nodes().await?;
        let is_pod = target.is_some_and(|target| target.pod_name().is_some());
        let missing = match cluster.past {
            Some(_) => None,
            None => match self.reach(scope, target).await {
                Ok(living) if is_pod || nodes.len() > FEW_NODES => return Ok((living, None)),
                living => living.err(),
            },
        };
        let agents = nodes
            .into_iter()
            .map(|node| cluster.agent_on(node))
            .collect();
        Ok((AgentsInScope { agents, filter }, missing))
    }

    /// Every agent, or the one of `node`.
    pub async fn agents(self, node: Option<&str>) -> anyhow::Result<Vec<AgentClient>> {
        let scope = ScopeArgs {
            namespace: None,
            all_namespaces: true,
            node: node.map(String::from),
        };
        Ok(self.reach(&scope, None).await?.agents)
    }
}

/// The API server knows only where pods are now, so every agent is asked what it had then.
async fn reach_past(cluster: &Cluster, filter: Filter) -> anyhow::Result<AgentsInScope> {
    let nodes = cluster.agent_nodes().await?.into_iter();
    let mut agents: Vec<_> = nodes.map(|node| cluster.agent_on(node)).collect();
    if let Some(target) = &filter.target {
        let pods_then =
            async |agent: &AgentClient| Ok((agent.name().to_owned(), agent.snapshot().await?.pods));
        let answers = ask_all(&agents, pods_then).await?.values;
        agents.retain(|agent| {
            let own = answers.iter().filter(|(name, _)| name == agent.name());
            own.flat_map(|(_, pods)| pods)
                .any(|pod| filter.admits_pod(pod))
        });
        if agents.is_empty() {
            let pods = answers.iter().flat_map(|(_, pods)| pods).map(|pod| &**pod);
            bail!(
                "at that time there was {}",
                target.not_found(filter.namespace.as_deref(), pods)
            );
        }
    }
    Ok(AgentsInScope { agents, filter })
}

/// For commands about one node. `advice` says how to choose.
pub fn only(mut agents: Vec<AgentClient>, advice: &str) -> anyhow::Result<AgentClient> {
    let nodes: Vec<&str> = agents
        .iter()
        .filter_map(AgentClient::node)
        .take(10)
        .collect();
    if agents.len() > 1 {
        let more = if agents.len() > nodes.len() {
            ", …"
        } else {
            ""
        };
        bail!(
            "there are {} nodes to choose from ({}{more}); {advice}",
            agents.len(),
            nodes.join(", ")
        );
    }
    agents.pop().context("no node runs such a pod")
}

/// What the agents that could be reached said, and whether that was all of them.
pub struct Answers<T> {
    pub values: Vec<T>,
    pub is_complete: bool,
}

/// Asks every agent. One that fails costs a warning; it is an error only if all do.
pub async fn ask_all<T>(
    agents: &[AgentClient],
    ask: impl AsyncFn(&AgentClient) -> anyhow::Result<T>,
) -> anyhow::Result<Answers<T>> {
    let results: Vec<_> = futures_util::stream::iter(agents)
        .map(|agent| ask(agent))
        .buffered(CONCURRENCY)
        .collect()
        .await;
    let (mut values, mut errors) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(error) => errors.push(error),
        }
    }
    if values.is_empty() && !errors.is_empty() {
        return Err(errors.swap_remove(0));
    }
    errors
        .iter()
        .for_each(|error| warn(&format!("left out: {error:#}")));
    Ok(Answers {
        values,
        is_complete: errors.is_empty(),
    })
}

/// A line on standard error, beside a report that goes on.
pub fn warn(message: &str) {
    let _ = writeln!(std::io::stderr(), "cgsight: {}", text::printable(message));
}
