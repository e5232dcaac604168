//! Requests to one agent, straight or through the API server's port-forward.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use http::header::{ACCEPT_ENCODING, AUTHORIZATION};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::client::legacy::Error as RequestError;
use tokio::sync::Mutex;

use super::agent_pods::AgentPods;
use super::http::{Address, HttpClient, client, direct_client, unpacked};
use super::port_forward::Tunnel;
use super::tls::{TlsFlags, TlsOptions};
use crate::kubernetes::dial::Stream;
use crate::model::text;

const TIMEOUT: Duration = Duration::from_secs(20);
const PAUSE_WHEN_BUSY: Duration = Duration::from_millis(500);
const LARGEST_ANSWER: usize = 256 << 20;
const TLS_FLAGS: TlsFlags = TlsFlags {
    ca_file: "--agent-ca-file",
    advice: "check that it serves https, and --agent-ca-file and --agent-server-name",
};

pub struct Credentials {
    authorization: Option<HeaderValue>,
    tls: Arc<TlsOptions>,
}

impl Credentials {
    pub fn load(
        token_file: Option<&Path>,
        ca_file: Option<&Path>,
        server_name: Option<String>,
    ) -> anyhow::Result<Self> {
        let header = |path: &Path| {
            let token = super::read_flag_file(path, "--agent-token-file")?;
            let value = HeaderValue::try_from(format!("Bearer {}", token.trim()))
                .ok()
                .filter(|_| !token.trim().is_empty());
            value.with_context(|| {
                format!("{} must hold the token alone, on one line", path.display())
            })
        };
        Ok(Self {
            authorization: token_file.map(header).transpose()?,
            tls: TlsOptions::load(ca_file, server_name, TLS_FLAGS)?.into(),
        })
    }
}

pub enum Route {
    Direct { base: String },
    Forwarded { pods: Arc<AgentPods>, node: String },
}

impl Route {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let address = Address::parse(text).filter(|address| address.login.is_none());
        let address = address.context("--agent takes a URL such as http://127.0.0.1:9753")?;
        Ok(Self::Direct { base: address.base })
    }
}

pub struct Connection {
    http: HttpClient,
    route: Route,
    credentials: Rc<Credentials>,
    /// Held during a request, so that an agent costs one port-forward.
    has_answered: Mutex<bool>,
}

impl Connection {
    pub fn new(route: Route, credentials: Rc<Credentials>) -> Self {
        let tls = Arc::clone(&credentials.tls);
        let http = match &route {
            Route::Direct { .. } => direct_client(tls),
            Route::Forwarded { pods, node } => {
                let (pods, node) = (Arc::clone(pods), node.clone());
                client(move |_| forward(Arc::clone(&pods), node.clone(), Arc::clone(&tls)))
            }
        };
        Self {
            http,
            route,
            credentials,
            has_answered: Mutex::new(false),
        }
    }

    pub fn node(&self) -> Option<&str> {
        match &self.route {
            Route::Direct { .. } => None,
            Route::Forwarded { node, .. } => Some(node),
        }
    }

    pub async fn get(&self, path_and_query: &str) -> anyhow::Result<Vec<u8>> {
        let mut has_answered = self.has_answered.lock().await;
        let may_be_kept = *has_answered;
        let once = async || {
            let (head, body) = self.send(path_and_query, may_be_kept).await?.into_parts();
            let body = Limited::new(body, LARGEST_ANSWER).collect().await;
            let body = body.map_err(|error| anyhow!("the answer was cut short: {error}"))?;
            let body = unpacked(&head.headers, body.to_bytes(), LARGEST_ANSWER)?;
            anyhow::Ok((head.status, body))
        };
        let exchange = async {
            match once().await? {
                (StatusCode::SERVICE_UNAVAILABLE, _) if path_and_query != "/readyz" => {
                    tokio::time::sleep(PAUSE_WHEN_BUSY).await;
                    once().await
                }
                answer => Ok(answer),
            }
        };
        let Ok(answer) = tokio::time::timeout(TIMEOUT, exchange).await else {
            let waited = TIMEOUT.as_secs();
            bail!("no answer in {waited} s; check that the node and its agent are up");
        };
        let (status, body) = answer?;
        *has_answered = true;
        match status {
            status if status.is_success() => Ok(body),
            StatusCode::UNAUTHORIZED if self.credentials.authorization.is_some() => {
                bail!("it refused the token in --agent-token-file; it may have been rotated")
            }
            StatusCode::UNAUTHORIZED => {
                bail!("it asks for a bearer token; pass --agent-token-file FILE")
            }
            status => {
                let json = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
                if let (StatusCode::BAD_REQUEST, Some(reason)) = (status, json["error"].as_str()) {
                    bail!("{}", text::printable(reason));
                }
                let said = str::from_utf8(&body)
                    .ok()
                    .and_then(|text| text.lines().next());
                let reason = (json["error"].as_str())
                    .or(said.filter(|_| path_and_query == "/readyz"))
                    .unwrap_or("check that this is a cgsight agent's address");
                bail!("{status}: {}", text::printable(reason))
            }
        }
    }

    async fn send(&self, path: &str, may_be_kept: bool) -> anyhow::Result<Response<Incoming>> {
        let base = match &self.route {
            Route::Direct { base } => base,
            Route::Forwarded { .. } => "http://localhost",
        };
        let mut request = Request::get(format!("{base}{path}")).header(ACCEPT_ENCODING, "gzip");
        if let Some(authorization) = &self.credentials.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let request = request.body(Full::default())?;
        let response = match self.http.request(request.clone()).await {
            // The agent may have closed a kept connection, which is no failure.
            Err(error) if may_be_kept && !error.is_connect() => self.http.request(request).await,
            first => first,
        };
        response.map_err(|error| self.unanswered(error, may_be_kept))
    }

    fn unanswered(&self, error: RequestError, has_answered: bool) -> anyhow::Error {
        let is_connected = !error.is_connect();
        let cause = anyhow!(error).root_cause().to_string();
        match &self.route {
            _ if is_connected && has_answered => anyhow!("it hung up without an answer ({cause})"),
            Route::Direct { base } if is_connected && base.starts_with("http:") => {
                anyhow!("no HTTP answer came ({cause}); if the agent serves TLS, use https://")
            }
            Route::Direct { .. } if !cause.contains(TLS_FLAGS.ca_file) => {
                anyhow!("{cause}; check that it runs and listens there")
            }
            _ => anyhow!(cause),
        }
    }
}

async fn forward(
    pods: Arc<AgentPods>,
    node: String,
    tls: Arc<TlsOptions>,
) -> anyhow::Result<Stream> {
    let pod = pods.on_node(&node).await?;
    let tunnel = Box::new(Tunnel::open(&pods.client, &pod).await?);
    match pod.is_https {
        true => tls.connect(tunnel, None).await,
        false => Ok(tunnel),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_takes_no_password() {
        assert!(Route::parse("http://a:1").is_ok());
        assert!(Route::parse("http://user:secret@a:1").is_err());
    }
}
