//! What each of the agent's routes answers.

use std::fmt::Display;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use http::header::{self, HeaderName, HeaderValue};
use http::{HeaderMap, StatusCode, Uri};
use tower_http::set_header::SetResponseHeaderLayer;

use super::access::{self, Access, Wanted};
use super::connections::Connection;
use super::scrapes::Scrapes;
use super::slots::Slots;
use super::{negotiate, streaming};
use crate::http::{api, page};
use crate::metrics::health::Health;
use crate::metrics::{Exposition, LongPeaks, Selection};
use crate::source::Local;

pub const JSON: &str = "application/json";
/// How many answers are made at once. One about the past can hold tens of MiB.
const LIVE_SLOTS: usize = 4;
const PAST_SLOTS: usize = 2;

/// Why the agent is not ready, if it is not.
pub type Readiness = Box<dyn Fn() -> Option<String> + Send + Sync>;

pub struct ServerState {
    pub source: Local,
    pub selection: Selection,
    pub long_peaks: Arc<LongPeaks>,
    /// Unset for a replay, which has no sampler.
    pub health: Option<Arc<Health>>,
    pub readiness: Readiness,
    pub access: Access,
}

struct Routes {
    state: ServerState,
    scrapes: Scrapes,
    live: Arc<Slots>,
    past: Arc<Slots>,
}

type Shared = State<Arc<Routes>>;

pub fn router(state: ServerState) -> Router {
    let routes = Arc::new(Routes {
        state,
        scrapes: Scrapes::default(),
        live: Slots::new(LIVE_SLOTS),
        past: Slots::new(PAST_SLOTS),
    });
    let guard = |wanted| middleware::from_fn_with_state((Arc::clone(&routes), wanted), admit);
    let router = Router::new()
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape).layer(guard(Wanted::Metrics)))
        .route("/api/{*route}", get(data).layer(guard(Wanted::Data)))
        .route("/ui/{*route}", get(data).layer(guard(Wanted::Data)))
        .route("/", get(page_file).layer(guard(Wanted::Page)))
        .route("/{file}", get(page_file).layer(guard(Wanted::Page)))
        .fallback(async || not_found());
    finish(router.with_state(routes))
}

/// What every server's answers have in common.
pub fn finish(router: Router) -> Router {
    let read_only = "everything here is read-only; use GET";
    let router = router.method_not_allowed_fallback(async move || {
        error(StatusCode::METHOD_NOT_ALLOWED, read_only)
    });
    let headers = [
        ("cache-control", "no-store"),
        ("x-content-type-options", "nosniff"),
        ("content-security-policy", page::CONTENT_SECURITY_POLICY),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "no-referrer"),
    ];
    headers.into_iter().fold(router, |router, (name, value)| {
        let (name, value) = (
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        );
        router.layer(SetResponseHeaderLayer::overriding(name, value))
    })
}

pub fn error(status: StatusCode, message: impl Display) -> Response {
    let body = format!("{}\n", serde_json::json!({"error": message.to_string()}));
    let challenge =
        (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
    (status, challenge, [(header::CONTENT_TYPE, JSON)], body).into_response()
}

pub fn too_busy() -> Response {
    let message = "too many requests at once; try again in a moment";
    let again = [(header::RETRY_AFTER, "1")];
    (again, error(StatusCode::SERVICE_UNAVAILABLE, message)).into_response()
}

fn not_found() -> Response {
    let message = "not found; there are /, /metrics, /healthz, /readyz and /api/v1\n";
    (StatusCode::NOT_FOUND, message).into_response()
}

async fn admit(
    State((routes, wanted)): State<(Arc<Routes>, Wanted)>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
    next: Next,
) -> Response {
    let is_port_forward = access::is_port_forward(connection.peer, connection.local);
    let offered = request.headers().get(header::AUTHORIZATION);
    let offered = offered.and_then(|it| it.to_str().ok()).unwrap_or_default();
    let outcome = routes.state.access.check(wanted, is_port_forward, offered);
    if let (Some(health), Wanted::Metrics, false) = (&routes.state.health, wanted, is_port_forward)
    {
        let at = outcome.map_or(&health.scrape_refused_at, |()| &health.scrape_served_at);
        at.set(health.clock.now().max(1));
    }
    match outcome {
        Ok(()) => next.run(request).await,
        Err((status, why)) => error(status, why),
    }
}

async fn liveness(State(routes): Shared) -> Response {
    probe(routes.stuck())
}

async fn readiness(State(routes): Shared) -> Response {
    probe(routes.stuck().or_else(&routes.state.readiness))
}

fn probe(problem: Option<String>) -> Response {
    match problem {
        None => "ok\n".into_response(),
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n").into_response(),
    }
}

async fn page_file(uri: Uri) -> Response {
    page::asset(uri.path()).map_or_else(not_found, |(kind, body)| encoded(kind, false, body.into()))
}

async fn scrape(State(routes): Shared, headers: HeaderMap) -> Response {
    let (format, is_gzip) = (
        negotiate::format(&headers),
        negotiate::accepts_gzip(&headers),
    );
    let own = Arc::clone(&routes);
    let take = move || {
        let mut snapshot = own.state.source.recorder.lock().snapshot();
        own.state.long_peaks.widen(&mut snapshot);
        Exposition {
            snapshot,
            selection: own.state.selection.clone(),
            health: own.state.health.clone(),
        }
    };
    match routes.scrapes.get(format, is_gzip, take).await {
        Some((body, length)) => {
            let length = [(header::CONTENT_LENGTH, length)];
            (length, encoded(format.content_type(), is_gzip, body)).into_response()
        }
        None => not_encoded(),
    }
}

async fn data(
    State(routes): Shared,
    Extension(connection): Extension<Arc<Connection>>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let source = routes.state.source.clone();
    let target = uri.path_and_query().map_or("", |it| it.as_str()).to_owned();
    let slots = match api::is_about_past(&source, &target) {
        true => &routes.past,
        false => &routes.live,
    };
    let Some(slot) = slots.take(connection.peer).await else {
        if (routes.state.health.as_ref()).is_some_and(|health| health.shed_requests.add(1)) {
            tracing::warn!("refusing API requests: too many at once");
        }
        return too_busy();
    };
    let (kind, is_gzip) = match uri.path() {
        api::RECORDING_ROUTE => ("application/x-ndjson", false),
        _ => (JSON, negotiate::accepts_gzip(&headers)),
    };
    let write =
        move |cancel: &_, out: &mut dyn std::io::Write| api::write(&source, &target, cancel, out);
    match streaming::answer(slot, connection.busy(), is_gzip, write).await {
        Some(Ok(body)) => encoded(kind, is_gzip, body),
        Some(Err(refusal @ api::Error::NoSuchRoute)) => error(StatusCode::NOT_FOUND, refusal),
        Some(Err(refusal)) => error(StatusCode::BAD_REQUEST, refusal),
        None => not_encoded(),
    }
}

pub fn encoded(content_type: &'static str, is_gzip: bool, body: Body) -> Response {
    let encoding = is_gzip.then_some([(header::CONTENT_ENCODING, "gzip")]);
    (encoding, [(header::CONTENT_TYPE, content_type)], body).into_response()
}

fn not_encoded() -> Response {
    error(
        StatusCode::INTERNAL_SERVER_ERROR,
        "the answer could not be encoded",
    )
}

impl Routes {
    fn stuck(&self) -> Option<String> {
        let health = self.state.health.as_ref().filter(|it| it.is_stuck())?;
        let since = health.since_last_tick();
        Some(format!(
            "the sampler has not finished a tick for {since:.0?}"
        ))
    }
}
