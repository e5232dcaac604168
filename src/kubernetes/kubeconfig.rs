//! Reaching an API server the way kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, env = "CGSIGHT_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, env = "CGSIGHT_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
}

impl ClusterArgs {
    pub async fn config(&self) -> anyhow::Result<kube::Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..Default::default()
        };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                let unusable = || format!("cannot use the kubeconfig {}", path.display());
                let file = Kubeconfig::read_from(path).with_context(unusable)?;
                kube::Config::from_custom_kubeconfig(file, &options)
                    .await
                    .with_context(unusable)?
            }
            (None, Some(context)) => kube::Config::from_kubeconfig(&options)
                .await
                .with_context(|| format!("cannot use the context {context:?}"))?,
            (None, None) => kube::Config::infer().await.ok().context(
                "no usable kubeconfig was found; pass --kubeconfig FILE or set KUBECONFIG",
            )?,
        };
        config.connect_timeout = Some(Duration::from_secs(10));
        Ok(config)
    }

    pub async fn client(&self) -> anyhow::Result<kube::Client> {
        kube::Client::try_from(self.config().await?)
            .context("cannot set up the API server connection")
    }
}

/// The single-threaded runtime that every command uses for its network work.
pub fn runtime() -> anyhow::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder
        .enable_all()
        .max_blocking_threads(2)
        .build()
        .context("cannot start the network runtime")
}
