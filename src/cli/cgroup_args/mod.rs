//! The flags that say which cgroups to read and where their names come from.

#[cfg(has_agent)]
mod reading;

use std::path::PathBuf;

#[cfg(has_agent)]
pub use reading::sample_into;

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

#[cfg(not(has_agent))]
pub fn no_agent<T>() -> anyhow::Result<T> {
    anyhow::bail!(
        "this build cannot read cgroups, since the agent runs only on Linux; install the chart on \
         your cluster, and see `cgsight --help` for the commands that ask it"
    )
}

#[cfg(not(has_agent))]
impl TreeArgs {
    pub fn sample_once(&self) -> anyhow::Result<crate::recorder::SharedRecorder> {
        no_agent()
    }
}
