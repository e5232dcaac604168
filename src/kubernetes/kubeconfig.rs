//! Finding the cluster and the credentials that kubectl would use.
//!
//! kube's own loader stops at a missing file of `KUBECONFIG` and at an empty entry of `NO_PROXY`,
//! and on any error turns to the cluster that the process runs in.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;

use super::{dial, proxy};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, env = "CGSIGHT_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, env = "CGSIGHT_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,

    /// The user or service account to act as
    #[arg(long = "as", env = "CGSIGHT_AS", value_name = "USER")]
    #[arg(hide_short_help = true)]
    pub as_user: Option<String>,

    /// A group to act as, with --as; may be repeated
    #[arg(long, env = "CGSIGHT_AS_GROUP", value_name = "GROUP")]
    #[arg(requires = "as_user", hide_short_help = true)]
    pub as_group: Vec<String>,

    /// The UID to act as, with --as
    #[arg(long, env = "CGSIGHT_AS_UID", value_name = "UID")]
    #[arg(requires = "as_user", hide_short_help = true)]
    pub as_uid: Option<String>,
}

impl ClusterArgs {
    pub fn config(&self) -> anyhow::Result<kube::Config> {
        Ok(self.resolve()?.0)
    }

    pub fn context_name(&self) -> Option<String> {
        self.resolve().ok()?.1
    }

    /// Also gives the context's name, which a pod's service account does not have.
    pub(super) fn resolve(&self) -> anyhow::Result<(kube::Config, Option<String>)> {
        let given = self.context.as_deref().filter(|name| !name.is_empty());
        let paths = self.paths()?;
        let (mut config, context) = if paths.is_empty() {
            let missing = "no kubeconfig was found; pass --kubeconfig FILE or set KUBECONFIG";
            ensure!(given.is_none(), missing);
            (kube::Config::incluster().ok().context(missing)?, None)
        } else {
            let file = read_merged(&paths)?;
            let name = given.or(file.current_context.as_deref());
            let config = of_context(&file, name)
                .with_context(|| format!("cannot use the kubeconfig {}", shown(&paths)))?;
            (config, name.map(String::from))
        };
        config.connect_timeout = Some(dial::TIMEOUT);
        if let Some(user) = self.as_user.clone().filter(|user| !user.is_empty()) {
            config.auth_info.impersonate = Some(user);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
            config.auth_info.impersonate_uid = self.as_uid.clone();
        }
        Ok((config, context))
    }

    /// Empty only if the user named no file and has none at home.
    fn paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        if let Some(path) = &self.kubeconfig {
            return Ok(vec![path.clone()]);
        }
        let is_there = |path: &PathBuf| !matches!(path.try_exists(), Ok(false));
        let Some(listed) = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
            let usual = std::env::var_os("HOME").map(|home| Path::new(&home).join(".kube/config"));
            return Ok(Vec::from_iter(usual.filter(is_there)));
        };
        let paths = Vec::from_iter(std::env::split_paths(&listed).filter(is_there));
        ensure!(
            !paths.is_empty(),
            "KUBECONFIG names no file that exists: {}",
            listed.display()
        );
        Ok(paths)
    }
}

fn shown(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(":")
}

fn read_merged(paths: &[PathBuf]) -> anyhow::Result<Kubeconfig> {
    paths.iter().try_fold(Kubeconfig::default(), |all, path| {
        let merged = Kubeconfig::read_from(path).and_then(|mut file| {
            file.current_context.take_if(|name| name.is_empty());
            all.merge(file)
        });
        merged.map_err(|error| {
            // The lines after the first quote the file, secrets and all.
            let cause = anyhow!(error).root_cause().to_string();
            let cause = cause.lines().next().unwrap_or_default();
            anyhow!("cannot use the kubeconfig {}: {cause}", path.display())
        })
    })
}

fn of_context(file: &Kubeconfig, name: Option<&str>) -> anyhow::Result<kube::Config> {
    let choices = || match &Vec::from_iter(file.contexts.iter().map(|it| &*it.name))[..] {
        [] => "it has no contexts at all".into(),
        names => format!("pass --context with one of {}", names.join(", ")),
    };
    let name = name.with_context(|| format!("it has no current-context; {}", choices()))?;
    let context = (file.contexts.iter().find(|it| it.name == name))
        .and_then(|it| it.context.as_ref())
        .with_context(|| format!("it has no context {name:?}; {}", choices()))?;
    let cluster = (file.clusters.iter().find(|it| it.name == context.cluster))
        .and_then(|it| it.cluster.as_ref())
        .with_context(|| format!("it has no cluster {:?}", context.cluster))?;
    let mut config = of_cluster(cluster)?;
    if let Some(namespace) = context.namespace.clone().filter(|it| !it.is_empty()) {
        config.default_namespace = namespace;
    }
    let is_user = |name: &String| Some(name) == context.user.as_ref();
    let user = file.auth_infos.iter().find(|it| is_user(&it.name));
    config.auth_info = user.and_then(|it| it.auth_info.clone()).unwrap_or_default();
    tidy_token(&mut config.auth_info)?;
    if let Some(exec) = &mut config.auth_info.exec {
        exec.cluster = Some(cluster.try_into()?);
    }
    Ok(config)
}

fn of_cluster(cluster: &Cluster) -> anyhow::Result<kube::Config> {
    let set = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
    let server = set(&cluster.server).context("its cluster has no server")?;
    let with_scheme = match server.contains("://") {
        true => server.parse(),
        false => format!("https://{server}").parse(),
    };
    let url = with_scheme.with_context(|| format!("its server {server:?} is not a URL"))?;
    let mut config = kube::Config::new(url);
    config.proxy_url = match set(&cluster.proxy_url) {
        Some(url) => Some(proxy::parse(&url).context("its proxy-url is unusable")?),
        None => proxy::from_environment(&config.cluster_url)?,
    };
    config.tls_server_name = set(&cluster.tls_server_name);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    // With no roots given, kube loads the system's, and fails on a machine that has none.
    let needs_roots = config.cluster_url.scheme_str() == Some("https");
    config.root_cert = match needs_roots && !config.accept_invalid_certs {
        true => authorities(cluster)?,
        false => Some(Vec::new()),
    };
    Ok(config)
}

fn authorities(cluster: &Cluster) -> anyhow::Result<Option<Vec<Vec<u8>>>> {
    let loaded = ExecAuthCluster::try_from(cluster).map_err(|error| {
        let place = cluster.certificate_authority.as_deref().unwrap_or("data");
        let cause = anyhow!(error).root_cause().to_string();
        anyhow!("cannot read its certificate-authority {place}: {cause}")
    })?;
    let Some(pem) = loaded.certificate_authority_data else {
        return Ok(None);
    };
    let certificates = CertificateDer::pem_slice_iter(&pem).flatten();
    let certificates = Vec::from_iter(certificates.map(|it| it.to_vec()));
    ensure!(
        !certificates.is_empty(),
        "its certificate-authority holds no PEM certificate"
    );
    Ok(Some(certificates))
}

/// kube sends an empty token in place of other credentials, and panics on one with a line break.
pub(super) fn tidy_token(user: &mut AuthInfo) -> anyhow::Result<()> {
    user.token = match user
        .token
        .as_ref()
        .map(|token| token.expose_secret().trim())
    {
        None | Some("") => None,
        Some(token) if token.contains(char::is_control) => bail!("the token must be one line"),
        Some(token) => Some(token.into()),
    };
    Ok(())
}
