//! HTTP to one agent, straight or through the API server's port-forward, on a kept connection.

use std::io::Read;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, HOST};
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::cluster::{Cluster, Tunnel};
use super::tls::TlsOptions;
use crate::model::text;

const TIMEOUT: Duration = Duration::from_secs(20);
const LARGEST_ANSWER: usize = 256 << 20;

pub struct Credentials {
    authorization: Option<HeaderValue>,
    trust: TlsOptions,
}

impl Credentials {
    pub fn load(
        token_file: Option<&Path>,
        ca_file: Option<&Path>,
        name: Option<String>,
    ) -> anyhow::Result<Self> {
        let read = |path: &Path| {
            let text =
                std::fs::File::open(path).and_then(|file| text::read_text_limited(file, 1 << 20));
            text.with_context(|| format!("cannot read {}", path.display()))
        };
        let header = |path: &Path| {
            let token = read(path)?;
            let value = HeaderValue::try_from(format!("Bearer {}", token.trim()))
                .ok()
                .filter(|_| !token.trim().is_empty());
            value.with_context(|| {
                format!("{} must hold the token alone, on one line", path.display())
            })
        };
        let trust = TlsOptions::new(ca_file.map(read).transpose()?.as_deref(), name)?;
        Ok(Self {
            authorization: token_file.map(header).transpose()?,
            trust,
        })
    }
}

pub enum Route {
    Direct { url: Uri, is_https: bool },
    Forwarded { cluster: Rc<Cluster>, node: String },
}

impl Route {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let with_scheme = if text.contains("://") {
            text.to_owned()
        } else {
            format!("http://{text}")
        };
        let url = with_scheme.parse::<Uri>().ok().filter(|url| {
            let is_plain = |authority: &http::uri::Authority| {
                !authority.host().is_empty()
                    && (url.port_u16().is_some() || authority == authority.host())
                    && !text.contains('@')
            };
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.authority().is_some_and(is_plain)
        });
        let url = url.context("--agent takes a URL such as http://127.0.0.1:9753")?;
        Ok(Self::Direct {
            is_https: url.scheme_str() == Some("https"),
            url,
        })
    }
}

pub struct Connection {
    route: Route,
    credentials: Rc<Credentials>,
    idle: Mutex<Option<Open>>,
}

struct Open {
    sender: SendRequest<Empty<Bytes>>,
    tunnel: Option<Tunnel>,
}

impl Connection {
    pub fn new(route: Route, credentials: Rc<Credentials>) -> Self {
        Self {
            route,
            credentials,
            idle: Mutex::new(None),
        }
    }

    pub fn node(&self) -> Option<&str> {
        match &self.route {
            Route::Direct { .. } => None,
            Route::Forwarded { node, .. } => Some(node),
        }
    }

    pub async fn get(&self, path_and_query: &str) -> anyhow::Result<Vec<u8>> {
        let mut idle = self.idle.lock().await;
        let attempt = async {
            // The agent may have closed a kept connection, which is no failure.
            if let Some(mut open) = idle.take()
                && let Ok(response) = self.exchange(&mut open, path_and_query).await
            {
                return Ok((open, response));
            }
            let mut open = self.dial().await?;
            match self.exchange(&mut open, path_and_query).await {
                Ok(response) => Ok((open, response)),
                Err(error) => Err(match &mut open.tunnel {
                    Some(tunnel) => tunnel.explain(error).await,
                    None => {
                        error.context("no HTTP answer came; if the agent serves TLS, use https://")
                    }
                }),
            }
        };
        let late = |_| {
            anyhow!(
                "no answer in {} s; check that the node and its agent are up",
                TIMEOUT.as_secs()
            )
        };
        let (open, response) = tokio::time::timeout(TIMEOUT, attempt)
            .await
            .map_err(late)??;
        *idle = Some(open);
        self.body_of(response)
    }

    async fn dial(&self) -> anyhow::Result<Open> {
        let trust = &self.credentials.trust;
        match &self.route {
            Route::Direct { url, is_https } => {
                let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
                let port = url.port_u16().unwrap_or(if *is_https { 443 } else { 80 });
                let refused = |error| anyhow!("{error}; check that it runs and listens there");
                let stream = TcpStream::connect((host, port)).await.map_err(refused)?;
                let sender = match is_https {
                    true => handshake(trust.connect(stream, Some(host)).await?).await?,
                    false => handshake(stream).await?,
                };
                Ok(Open {
                    sender,
                    tunnel: None,
                })
            }
            Route::Forwarded { cluster, node } => {
                let (tunnel, stream) = cluster.forward(node).await?;
                let sender = match tunnel.is_https {
                    true => handshake(trust.connect(stream, None).await?).await?,
                    false => handshake(stream).await?,
                };
                Ok(Open {
                    sender,
                    tunnel: Some(tunnel),
                })
            }
        }
    }

    async fn exchange(
        &self,
        open: &mut Open,
        path_and_query: &str,
    ) -> anyhow::Result<Response<Bytes>> {
        let (host, prefix) = match &self.route {
            Route::Direct { url, .. } => (
                url.authority().map_or("", |a| a.as_str()),
                url.path().trim_end_matches('/'),
            ),
            Route::Forwarded { .. } => ("localhost", ""),
        };
        let mut request = Request::get(format!("{prefix}{path_and_query}"))
            .header(HOST, host)
            .header(ACCEPT_ENCODING, "gzip");
        if let Some(authorization) = &self.credentials.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        open.sender.ready().await?;
        let (head, body) = open
            .sender
            .send_request(request.body(Empty::new())?)
            .await?
            .into_parts();
        let body = Limited::new(body, LARGEST_ANSWER)
            .collect()
            .await
            .map_err(|error| anyhow!("{error}"))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    fn body_of(&self, response: Response<Bytes>) -> anyhow::Result<Vec<u8>> {
        let mut body = Vec::new();
        if response
            .headers()
            .get(CONTENT_ENCODING)
            .is_some_and(|encoding| encoding == "gzip")
        {
            flate2::read::GzDecoder::new(&response.body()[..])
                .take(LARGEST_ANSWER as u64 + 1)
                .read_to_end(&mut body)?;
            ensure!(
                body.len() <= LARGEST_ANSWER,
                "the answer is larger than {}",
                text::bytes(LARGEST_ANSWER as f64)
            );
        } else {
            body.extend_from_slice(response.body());
        }
        match response.status() {
            status if status.is_success() => Ok(body),
            StatusCode::UNAUTHORIZED if self.credentials.authorization.is_some() => {
                bail!("it refused the token in --agent-token-file; it may have been rotated")
            }
            StatusCode::UNAUTHORIZED => {
                bail!("it asks for a bearer token; pass --agent-token-file FILE")
            }
            status => {
                let json = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
                let reason = json["error"]
                    .as_str()
                    .unwrap_or("check that this is a cgsight agent's address");
                bail!("{status}: {}", text::printable(reason))
            }
        }
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> anyhow::Result<SendRequest<Empty<Bytes>>> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_url_or_a_host_and_port() {
        for good in [
            "http://127.0.0.1:9753",
            "localhost:9753",
            "https://[::1]:9753/",
            "https://a.example/cgsight",
        ] {
            assert!(Route::parse(good).is_ok(), "{good}");
        }
        for bad in [
            "ftp://a",
            "http://",
            "http://a:99999",
            "http://user:secret@a:1",
            "a b",
        ] {
            assert!(Route::parse(bad).is_err(), "{bad}");
        }
    }
}
