//! The routes of `cgsight ui`. It acts with the user's credentials, so it answers only its own page, in
//! a browser that was given its token.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use http::uri::Authority;
use http::{HeaderMap, StatusCode, Uri, header};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::api::Views;
use super::page;
use super::server::Server;
use super::server::credentials::Token;
use super::server::routes::{self, JSON, encoded, error};

/// Data requests beyond this many at once get 503.
const MAX_REQUESTS: usize = 32;

/// An address, and where its answer goes.
type Question = (String, oneshot::Sender<anyhow::Result<Vec<u8>>>);

struct Viewer {
    token: Token,
    /// It names the port, since a browser shares cookies between the ports of a host.
    cookie: String,
    places: Semaphore,
    questions: mpsc::UnboundedSender<Question>,
}

type Shared = State<Arc<Viewer>>;

/// Call it within a `LocalSet`.
pub async fn serve(
    listener: TcpListener,
    address: SocketAddr,
    token: Token,
    views: Views,
) -> Infallible {
    let (questions, asked) = mpsc::unbounded_channel();
    tokio::task::spawn_local(answer_all(views, asked));
    let viewer = Arc::new(Viewer {
        token,
        cookie: format!("cgsight-{}=", address.port()),
        places: Semaphore::new(MAX_REQUESTS),
        questions,
    });
    let router = Router::new()
        .route("/ui/{*route}", get(view))
        .route("/", get(enter))
        .route("/{file}", get(async |uri| page_file(&uri)))
        .fallback(async || not_found())
        .layer(middleware::from_fn(only_to_loopback));
    let server = Server::plain(routes::finish(router.with_state(viewer)));
    server.serve(listener).await
}

/// The views stay on this thread, which a router's handlers cannot promise.
async fn answer_all(views: Views, mut asked: mpsc::UnboundedReceiver<Question>) {
    let views = Rc::new(views);
    while let Some((target, mut asker)) = asked.recv().await {
        let views = Rc::clone(&views);
        tokio::task::spawn_local(async move {
            tokio::select! {
                answer = views.answer(&target) => drop(asker.send(answer)),
                () = asker.closed() => {}
            }
        });
    }
}

/// Moves the token from the address to a cookie, so that a copied link holds no secret.
async fn enter(State(viewer): Shared, uri: Uri) -> Response {
    match token_in(&uri) {
        Some(offered) if viewer.token.is(offered) => {
            let cookie = format!(
                "{}{offered}; Path=/ui; HttpOnly; SameSite=Strict",
                viewer.cookie
            );
            ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()
        }
        Some(_) => Redirect::to("/").into_response(),
        None => page_file(&uri),
    }
}

fn token_in(uri: &Uri) -> Option<&str> {
    (uri.query()?.split('&')).find_map(|pair| pair.strip_prefix("token="))
}

/// The files hold no data, so a link from a chat or a runbook may open them.
fn page_file(uri: &Uri) -> Response {
    page::asset(uri.path()).map_or_else(not_found, |(kind, body)| encoded(kind, false, body.into()))
}

fn not_found() -> Response {
    error(StatusCode::NOT_FOUND, "not found; the page is at /")
}

async fn view(State(viewer): Shared, uri: Uri, headers: HeaderMap) -> Response {
    if !is_from_own_page(&headers) {
        return error(
            StatusCode::FORBIDDEN,
            "only this server's own page may ask it",
        );
    }
    if !viewer.admits(&headers) {
        let message = "open the address that `cgsight ui` printed, or give the token in it";
        return error(StatusCode::UNAUTHORIZED, message);
    }
    let Ok(_place) = viewer.places.try_acquire() else {
        return routes::too_busy();
    };
    let (asker, answer) = oneshot::channel();
    let target = uri.path_and_query().map_or("", |it| it.as_str());
    let _ = viewer.questions.send((target.to_owned(), asker));
    match answer.await.unwrap_or_else(|lost| Err(lost.into())) {
        Ok(json) => encoded(JSON, false, json.into()),
        Err(cause) => error(StatusCode::BAD_GATEWAY, format!("{cause:#}")),
    }
}

impl Viewer {
    fn admits(&self, headers: &HeaderMap) -> bool {
        let cookies = text(headers, "cookie").unwrap_or_default().split(';');
        let mut offered = cookies.filter_map(|cookie| cookie.trim().strip_prefix(&self.cookie));
        offered.any(|it| self.token.is(it))
            || text(headers, "authorization").is_some_and(|it| self.token.admits(it))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().unwrap_or_default())
}

/// Another site's name can be made to resolve to loopback, and its page then counts as this origin.
async fn only_to_loopback(request: Request, next: Next) -> Response {
    let authority = text(request.headers(), "host").and_then(|it| it.parse::<Authority>().ok());
    let is_to_loopback = authority.is_some_and(|authority| {
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        authority.host().eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|address| address.is_loopback())
    });
    match is_to_loopback {
        true => next.run(request).await,
        false => error(
            StatusCode::FORBIDDEN,
            "open this page as localhost or 127.0.0.1",
        ),
    }
}

fn is_from_own_page(headers: &HeaderMap) -> bool {
    let is_own = |origin: &str| origin.strip_prefix("http://") == text(headers, "host");
    text(headers, "origin").is_none_or(is_own)
        && matches!(
            text(headers, "sec-fetch-site"),
            None | Some("same-origin" | "none")
        )
}
