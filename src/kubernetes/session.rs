//! A client that outlives its credentials: when they are refused, it gets new ones and asks again.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use http::{Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::retry::RetryPolicy;
use kube::client::{AuthError, Body, ConfigExt};
use tokio::sync::Mutex;
use tower::{BoxError, ServiceBuilder};

use super::api_error::ApiError;
use super::dial::{self, Proxy};
use super::kubeconfig::{ClusterArgs, tidy_token};

impl ClusterArgs {
    pub async fn client(&self) -> anyhow::Result<kube::Client> {
        let (config, context) = self.resolve()?;
        let namespace = config.default_namespace.clone();
        let session = Arc::new(Session {
            args: Self {
                context,
                ..self.clone()
            },
            server: config.cluster_url.clone(),
            current: Mutex::new(Arc::new(log_in(config).await?)),
        });
        let service = tower::service_fn(move |request| Arc::clone(&session).send(request));
        Ok(kube::Client::new(service, namespace))
    }
}

struct Session {
    /// With the context named, so that a `kubectl config use-context` meanwhile changes nothing.
    args: ClusterArgs,
    server: http::Uri,
    current: Mutex<Arc<kube::Client>>,
}

impl Session {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let attempt = async |client: Arc<kube::Client>| {
            let request = Request::from_parts(head.clone(), body.clone().into());
            client.send(request).await.map_err(|error| {
                let (server, cause) = (&self.server, ApiError::of(&error));
                ApiError::new(
                    None,
                    &format!("cannot use the API server at {server}: {cause}"),
                )
            })
        };
        let client = Arc::clone(&*self.current.lock().await);
        let response = attempt(Arc::clone(&client)).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewed = self.renew(&client).await;
        let renewed = renewed.map_err(|error| ApiError::new(Some(401), &format!("{error:#}")))?;
        Ok(attempt(renewed).await?)
    }

    /// Requests that are refused together share one renewal.
    async fn renew(&self, refused: &Arc<kube::Client>) -> anyhow::Result<Arc<kube::Client>> {
        let mut current = self.current.lock().await;
        if Arc::ptr_eq(&current, refused) {
            let config = self.args.config()?;
            ensure!(
                config.cluster_url == self.server,
                "your credentials ran out, and the kubeconfig now names another server"
            );
            *current = Arc::new(log_in(config).await?);
        }
        Ok(Arc::clone(&current))
    }
}

/// A credential plugin blocks for as long as its user takes.
async fn log_in(config: kube::Config) -> anyhow::Result<kube::Client> {
    let built = tokio::task::spawn_blocking(|| build(config)).await;
    built.context("the credentials are unusable")?
}

/// kube's own builder runs a credential plugin three times, and cannot log in to a SOCKS proxy.
fn build(mut config: kube::Config) -> anyhow::Result<kube::Client> {
    let user = &mut config.auth_info;
    if let Some(path) = user.token_file.take() {
        let token = std::fs::read_to_string(&path);
        user.token = Some(
            token
                .context(format!("cannot read the tokenFile {path}"))?
                .into(),
        );
        tidy_token(user)?;
    }
    let authorization = config
        .auth_layer()
        .map_err(|error| no_login(&config, &error))?;
    if authorization.is_some() {
        // The plugin gave a token, so it need not be asked for a certificate.
        config.auth_info.exec = None;
    }
    let unusable = |error| anyhow!("cannot set up TLS to the API server: {error}");
    let proxy = match config.proxy_url.clone() {
        Some(url) => {
            let tls = config.rustls_client_config().map_err(unusable)?;
            Some(Proxy { url, tls })
        }
        None => None,
    };
    let connector = dial::connector(move |target| dial::dial(target, proxy.clone()));
    let connector = config.rustls_https_connector_with_connector(connector);
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(connector.map_err(unusable)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(authorization)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}

fn no_login(config: &kube::Config, error: &kube::Error) -> anyhow::Error {
    match (error, &config.auth_info.exec) {
        (kube::Error::Auth(AuthError::AuthExecStart(cause)), Some(exec)) => {
            let command = exec.command.as_deref().unwrap_or_default();
            let hint = exec.install_hint.as_deref().unwrap_or("install it");
            let hint = Vec::from_iter(hint.split_whitespace()).join(" ");
            anyhow!("cannot run the credential plugin {command}: {cause}; {hint}")
        }
        _ => ApiError::of(error).into(),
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
