//! What each route answers.

use std::convert::Infallible;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::TryStreamExt;
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Method, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use tokio::sync::{Mutex, Semaphore};

use super::connections::Connections;
use super::credentials::{Rotating, Token};
use super::lane::{Lane, Made, Order};
use super::negotiate;
use crate::metrics::health::Health;
use crate::metrics::{Exposition, Format, Selection};
use crate::web::{api, page};

const JSON: &str = "application/json";
const PLAIN: &str = "text/plain; charset=utf-8";
/// API requests beyond this many, running or queued, get 503.
const MAX_API_REQUESTS: usize = 32;
/// Answers up to these lengths are made whole. Scrapes that follow closely can then share one.
const WHOLE_GZIP_SCRAPE_BYTES: usize = 2 << 20;
const WHOLE_OTHER_BYTES: usize = 256 << 10;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

/// Why the agent is not ready, if it is not.
pub type Readiness = Box<dyn Fn() -> Option<String> + Send + Sync>;

pub struct ServerState {
    pub source: api::Source,
    pub selection: Arc<Selection>,
    /// Unset for a replay, which has no sampler.
    pub health: Option<Arc<Health>>,
    pub readiness: Readiness,
    pub token: Option<Rotating<Token>>,
    pub views: page::Views,
}

pub struct Routes {
    state: ServerState,
    pub connections: Arc<Connections>,
    /// Without and with gzip. One scrape is begun at a time, and those that follow closely share it.
    scrapes: [Mutex<Vec<Scrape>>; 2],
    /// Prometheus asks for gzip, and so never waits behind an API client or a scrape by hand.
    prometheus_lane: Lane,
    lane: Lane,
    api_requests: Semaphore,
}

struct Scrape {
    format: Format,
    /// Unset if it was too long to keep.
    body: Option<Bytes>,
    fresh_until: Instant,
}

struct Answer {
    status: StatusCode,
    content_type: &'static str,
    is_gzip: bool,
    body: Made,
}

impl Answer {
    fn text(status: StatusCode, text: impl std::fmt::Display) -> Self {
        Self {
            status,
            content_type: PLAIN,
            is_gzip: false,
            body: Made::Whole(format!("{text}\n").into()),
        }
    }

    fn error(status: StatusCode, message: impl std::fmt::Display) -> Self {
        Self {
            content_type: JSON,
            ..Self::text(status, serde_json::json!({"error": message.to_string()}))
        }
    }

    fn refusal(error: &api::Error) -> Self {
        match error {
            api::Error::BadRequest(_) => Self::error(StatusCode::BAD_REQUEST, error),
            api::Error::NoSuchRoute => Self::error(StatusCode::NOT_FOUND, error),
        }
    }

    fn probe(problem: Option<String>) -> Self {
        problem.map_or(Self::text(StatusCode::OK, "ok"), |why| {
            Self::text(StatusCode::SERVICE_UNAVAILABLE, why)
        })
    }
}

impl Routes {
    pub fn new(state: ServerState, connection_limit: usize) -> Self {
        Self {
            connections: Connections::new(
                connection_limit,
                state.health.clone().unwrap_or_default(),
            )
            .into(),
            state,
            scrapes: Default::default(),
            prometheus_lane: Lane::new(),
            lane: Lane::new(),
            api_requests: Semaphore::new(MAX_API_REQUESTS),
        }
    }

    pub async fn respond(&self, connection: u64, request: &Parts) -> Response<Body> {
        self.connections.note_request(connection);
        let answer = match request.uri.path() {
            _ if !matches!(request.method, Method::GET | Method::HEAD) => Answer::text(
                StatusCode::METHOD_NOT_ALLOWED,
                "everything here is read-only; use GET",
            ),
            "/healthz" => Answer::probe(self.stuck()),
            "/readyz" => Answer::probe(self.stuck().or_else(&self.state.readiness)),
            path if let Some((content_type, body)) = page::asset(path) => Answer {
                status: StatusCode::OK,
                content_type,
                is_gzip: false,
                body: Made::Whole(body.into()),
            },
            _ if !self.is_authorized(request) => Answer::error(
                StatusCode::UNAUTHORIZED,
                "this agent needs its token, as Authorization: Bearer TOKEN",
            ),
            "/metrics" => self.scrape(request).await,
            path if path.starts_with("/api/") || path.starts_with(page::VIEWS) => {
                self.api(request).await
            }
            _ => Answer::text(
                StatusCode::NOT_FOUND,
                "not found; there are /, /metrics, /healthz, /readyz and /api/v1",
            ),
        };
        let connections = Arc::clone(&self.connections);
        let hold = move |bytes| connections.hold(connection, bytes);
        let body = match answer.body {
            Made::Whole(bytes) => {
                (Full::new(hold(bytes)).map_err(|never| match never {})).boxed_unsync()
            }
            Made::Long(chunks) => {
                StreamBody::new(chunks.map_ok(move |chunk| Frame::data(hold(chunk)))).boxed_unsync()
            }
        };
        let mut response = response(answer.status, answer.content_type, body);
        if answer.is_gzip {
            response
                .headers_mut()
                .insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        response
    }

    fn stuck(&self) -> Option<String> {
        let health = self
            .state
            .health
            .as_ref()
            .filter(|health| health.is_stuck())?;
        Some(format!(
            "the sampler has not finished a tick for {:.0?}",
            health.since_last_tick()
        ))
    }

    fn is_authorized(&self, request: &Parts) -> bool {
        let offered = request
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        self.state
            .token
            .as_ref()
            .is_none_or(|token| offered.is_some_and(|offered| token.get().admits(offered)))
    }

    async fn scrape(&self, request: &Parts) -> Answer {
        let format = negotiate::format(&request.headers);
        let is_gzip = negotiate::accepts_gzip(&request.headers);
        let answer = |body| Answer {
            status: StatusCode::OK,
            content_type: format.content_type(),
            is_gzip,
            body,
        };
        let mut scrapes = self.scrapes[usize::from(is_gzip)].lock().await;
        scrapes.retain(|scrape| scrape.fresh_until > Instant::now());
        if let Some(scrape) = scrapes.iter().find(|scrape| scrape.format == format) {
            match &scrape.body {
                Some(body) => return answer(Made::Whole(body.clone())),
                None => tokio::time::sleep_until(scrape.fresh_until.into()).await,
            }
        }
        let (recorder, selection, health) = (
            self.state.source.recorder.clone(),
            Arc::clone(&self.state.selection),
            self.state.health.clone(),
        );
        let render = move |out: &mut dyn Write| {
            let exposition = Exposition::new(&selection, health, |keeps| {
                recorder.lock().snapshot_of(keeps)
            });
            Ok::<_, Infallible>(exposition.write(format, out))
        };
        let (lane, whole_bytes) = match is_gzip {
            true => (&self.prometheus_lane, WHOLE_GZIP_SCRAPE_BYTES),
            false => (&self.lane, WHOLE_OTHER_BYTES),
        };
        let order = Order {
            held_bytes: self.state.source.listing_bytes(),
            whole_bytes,
            is_gzip,
        };
        let started = Instant::now();
        let Some(Ok(made)) = lane.make(order, render).await else {
            return Answer::text(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the metrics could not be encoded",
            );
        };
        scrapes.push(Scrape {
            format,
            body: match &made {
                Made::Whole(body) => Some(body.clone()),
                Made::Long(_) => None,
            },
            // However fast they ask, short scrapes of one kind take about a tenth of a core.
            fresh_until: Instant::now() + (started.elapsed() * 9).min(Duration::from_secs(1)),
        });
        answer(made)
    }

    fn busy(&self) -> Answer {
        if self
            .state
            .health
            .as_ref()
            .is_some_and(|health| health.shed_requests.add(1))
        {
            tracing::warn!("refusing API requests: too many at once");
        }
        Answer::error(
            StatusCode::SERVICE_UNAVAILABLE,
            "too many requests at once; try again in a moment",
        )
    }

    async fn api(&self, request: &Parts) -> Answer {
        let Ok(_place) = self.api_requests.try_acquire() else {
            return self.busy();
        };
        let (source, path) = (self.state.source.clone(), request.uri.path());
        let is_recording = path == api::RECORDING_ROUTE;
        let is_view = path.starts_with(page::VIEWS);
        let order = Order {
            held_bytes: match is_view {
                // A view is made whole, so these go one at a time.
                true => usize::MAX,
                false => api::held_bytes(&source, path, request.uri.query().unwrap_or_default()),
            },
            whole_bytes: WHOLE_OTHER_BYTES,
            is_gzip: !is_recording && negotiate::accepts_gzip(&request.headers),
        };
        let target = request
            .uri
            .path_and_query()
            .map(ToString::to_string)
            .unwrap_or_default();
        let write = if is_view {
            self.state.views
        } else {
            api::write
        };
        let write = move |out: &mut dyn Write| write(&source, &target, out);
        match self.lane.make(order, write).await {
            Some(Ok(body)) => Answer {
                status: StatusCode::OK,
                content_type: if is_recording {
                    "application/x-ndjson"
                } else {
                    JSON
                },
                is_gzip: order.is_gzip,
                body,
            },
            Some(Err(error)) => Answer::refusal(&error),
            None => Answer::error(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the answer could not be encoded",
            ),
        }
    }
}

fn response(status: StatusCode, content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let mut set = |name, value| {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value))
    };
    set(header::CONTENT_TYPE, content_type);
    set(header::CACHE_CONTROL, "no-store");
    set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    set(
        header::CONTENT_SECURITY_POLICY,
        page::CONTENT_SECURITY_POLICY,
    );
    match status {
        StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
        StatusCode::METHOD_NOT_ALLOWED => set(header::ALLOW, "GET, HEAD"),
        _ => None,
    };
    response
}
