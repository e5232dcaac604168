//! Reading the cgroups and the names that the flags point to.

use std::sync::Arc;
use std::time::Duration;

use super::{LocalArgs, TreeArgs};
use crate::agent::cgroup::mount::{DEFAULT_ROOT, Mount};
use crate::agent::host;
use crate::agent::pods;
use crate::agent::sampler::{self, Sampler};
use crate::kubernetes::{self, ClusterArgs};
use crate::recorder::{NameSource, Recorder, SharedRecorder};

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
