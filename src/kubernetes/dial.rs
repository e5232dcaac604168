//! Opening a connection to a server, straight or through an HTTP or SOCKS proxy.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures_util::future::BoxFuture;
use http::Uri;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// A socket, a tunnel or a port-forward, with or without TLS inside.
pub type Stream = Box<dyn Io>;

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

pub type Connector = BoxCloneSyncService<Uri, TokioIo<Stream>, DialError>;

/// Why there is no connection, in words for the user.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DialError(String);

/// Makes a connector for hyper of any way to open a stream.
pub fn connector<F>(open: impl Fn(Uri) -> F + Send + Sync + 'static) -> Connector
where
    F: Future<Output = anyhow::Result<Stream>> + Send + 'static,
{
    let open = Arc::new(open);
    Connector::new(tower::service_fn(move |target| -> BoxFuture<'static, _> {
        let opening = open(target);
        Box::pin(async move {
            let worded = |error| DialError(format!("{error:#}"));
            opening.await.map(TokioIo::new).map_err(worded)
        })
    }))
}

#[derive(Clone)]
pub struct Proxy {
    /// As [`super::proxy::parse`] gives it.
    pub url: Uri,
    /// For a proxy whose own URL is https.
    pub tls: ClientConfig,
}

pub async fn dial(target: Uri, proxy: Option<Proxy>) -> anyhow::Result<Stream> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(Proxy { url, tls }) = proxy else {
        return promptly(tcp.oneshot(target)).await;
    };
    let proxy = Matcher::builder().all(url.to_string()).build();
    let proxy = proxy.intercept(&target).context("the proxy is unusable")?;
    let address = proxy.uri().clone();
    let opened = if matches!(address.scheme_str(), Some("http" | "https")) {
        let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls);
        let to_proxy = to_proxy.https_or_http().enable_http1().wrap_connector(tcp);
        let mut tunnel = Tunnel::new(address, to_proxy);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        promptly(tunnel.oneshot(target)).await
    } else {
        let mut socks = SocksV5::new(address, tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        promptly(socks.oneshot(target)).await
    };
    opened.with_context(|| format!("through the proxy {}", proxy.uri()))
}

async fn promptly<S>(
    opening: impl Future<Output = Result<S, impl Into<BoxError>>>,
) -> anyhow::Result<Stream>
where
    S: hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
{
    match tokio::time::timeout(TIMEOUT, opening).await {
        Ok(Ok(stream)) => Ok(Box::new(TokioIo::new(stream))),
        Ok(Err(error)) => Err(anyhow!("{}", anyhow!(error.into()).root_cause())),
        Err(_) => Err(anyhow!("no connection in {} s", TIMEOUT.as_secs())),
    }
}
