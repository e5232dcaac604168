//! The flags that say which cgroups to read and where their names come from.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::agent::cgroup::mount::{DEFAULT_ROOT, Mount};
use crate::agent::host;
use crate::agent::pods;
use crate::agent::sampler::{self, Sampler};
use crate::kubernetes::{self, ClusterArgs};
use crate::recorder::{NameSource, Recorder, SharedRecorder};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct TreeArgs {
    /// A cgroup2 mount, or a plain directory copied from one [default: /sys/fs/cgroup]
    #[arg(long, env = "CGSIGHT_CGROUP_ROOT", value_name = "DIR")]
    pub cgroup_root: Option<PathBuf>,

    /// The output of `kubectl get pods -A -o json`, in place of the API
    #[arg(long, env = "CGSIGHT_PODS_FILE", value_name = "FILE")]
    pub pods_file: Option<PathBuf>,

    /// The output of `kubectl get node NAME -o json`, for its capacity and allocatable
    #[arg(long, env = "CGSIGHT_NODE_FILE", value_name = "FILE")]
    pub node_file: Option<PathBuf>,
}

/// For the commands that run on the node itself.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct LocalArgs {
    #[command(flatten)]
    pub tree: TreeArgs,

    /// This node's name in Kubernetes [default: the host name]
    #[arg(long, env = "CGSIGHT_NODE_NAME", value_name = "NAME", value_parser = node_name)]
    pub node_name: Option<String>,

    /// Get pod names with this kubeconfig [default: the pod's service account, if there is one]
    #[arg(long, env = "CGSIGHT_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Never contact the API server; pods go by uid
    #[arg(long, env = "CGSIGHT_NO_API", value_parser = clap::builder::BoolishValueParser::new())]
    no_api: bool,
}

/// [`LocalArgs`] without `--kubeconfig`, for a command that takes kubectl's flags as well.
#[derive(clap::Args, Clone, Debug)]
pub struct NodeArgs {
    #[command(flatten)]
    tree: TreeArgs,

    /// This node's name in Kubernetes [default: the host name]
    #[arg(long, env = "CGSIGHT_NODE_NAME", value_name = "NAME", value_parser = node_name)]
    node_name: Option<String>,

    /// Never contact the API server; pods go by uid
    #[arg(long, env = "CGSIGHT_NO_API", value_parser = clap::builder::BoolishValueParser::new())]
    no_api: bool,
}

impl NodeArgs {
    pub fn with_kubeconfig(&self, kubeconfig: Option<PathBuf>) -> LocalArgs {
        LocalArgs {
            tree: self.tree.clone(),
            node_name: self.node_name.clone(),
            kubeconfig,
            no_api: self.no_api,
        }
    }
}

/// The name goes into a URL and a field selector.
fn node_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    is_name
        .then(|| text.to_owned())
        .ok_or("expected a name as `kubectl get nodes` shows it")
}

impl TreeArgs {
    pub fn mount(&self) -> anyhow::Result<Arc<Mount>> {
        Mount::open(self.cgroup_root.as_deref().unwrap_or(DEFAULT_ROOT.as_ref())).map(Arc::new)
    }

    /// An empty recorder that knows the host, and the names in the files.
    pub fn recorder(
        &self,
        mount: &Mount,
        node_name: Option<&str>,
        interval: Duration,
    ) -> anyhow::Result<SharedRecorder> {
        let node = self
            .node_file
            .as_ref()
            .map(|path| pods::file::read_node(path, node_name))
            .transpose()?;
        let given_name = node_name
            .map(str::to_owned)
            .or_else(|| node.as_ref().map(|node| node.name.clone()));
        let name = given_name
            .clone()
            .or_else(|| host::hostname().filter(|_| mount.is_kernel));
        let mut recorder = Recorder::new(host::describe(mount, name, interval));
        recorder.host.kernel = recorder
            .host
            .kernel
            .take()
            .or_else(|| node.as_ref()?.kernel.clone());
        recorder.host.node_object = node;
        if let Some(path) = &self.pods_file {
            recorder.replace_pods(pods::file::read_pods(path, given_name.as_deref())?);
            recorder.set_name_source(NameSource::File);
        }
        Ok(SharedRecorder::new(recorder))
    }

    /// One sample of every cgroup.
    pub fn sample_once(&self) -> anyhow::Result<SharedRecorder> {
        let mount = self.mount()?;
        let recorder = self.recorder(&mount, None, Duration::ZERO)?;
        sample_into(&mount, &recorder)?;
        Ok(recorder)
    }
}

pub fn sample_into(
    mount: &Arc<Mount>,
    recorder: &SharedRecorder,
) -> anyhow::Result<Arc<crate::metrics::health::Health>> {
    let health = Arc::default();
    Sampler::start(
        Arc::clone(mount),
        sampler::Settings::ONCE,
        recorder.clone(),
        Arc::clone(&health),
    )?;
    Ok(health)
}

impl LocalArgs {
    pub fn node_name(&self) -> String {
        self.node_name
            .clone()
            .or_else(host::hostname)
            .unwrap_or_default()
    }

    /// `~/.kube/config` is never taken by default: it is seldom this node's cluster.
    pub fn api(&self) -> anyhow::Result<Option<kube::Config>> {
        if self.no_api || self.tree.pods_file.is_some() {
            return Ok(None);
        }
        let mut config = match &self.kubeconfig {
            Some(path) => {
                let args = ClusterArgs {
                    kubeconfig: Some(path.clone()),
                    ..ClusterArgs::default()
                };
                Some(args.config()?)
            }
            None => kube::Config::incluster().ok(),
        };
        config.iter_mut().for_each(|config| {
            config.connect_timeout = Some(Duration::from_secs(10));
            config.default_retry = false;
        });
        Ok(config)
    }

    /// Lists the pods once, if an API server is in use.
    pub fn learn_names(
        &self,
        api: Option<kube::Config>,
        recorder: &SharedRecorder,
    ) -> anyhow::Result<()> {
        let Some(config) = api else { return Ok(()) };
        let pods =
            kubernetes::runtime()?.block_on(pods::watch::list_once(config, &self.node_name()))?;
        let mut recorder = recorder.lock();
        recorder.set_name_source(NameSource::File);
        recorder.replace_pods(pods);
        Ok(())
    }
}
