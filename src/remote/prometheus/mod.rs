//! A client for the query API of Prometheus, and of Thanos, Mimir and VictoriaMetrics.

mod connection;
pub mod promql;
mod response;

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use http::{HeaderMap, Request, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;

pub use connection::{AccessArgs, ConnectionArgs};
#[cfg(any(test, fuzzing))]
pub use response::read as read_response;
pub use response::{Answer, Point, Series};

/// The pauses before each new attempt at a query.
const BACKOFF: [Duration; 3] = [
    Duration::from_millis(250),
    Duration::from_millis(1000),
    Duration::from_millis(3000),
];
/// The server is left alone once the queries that failed in a row add up to this. Halving a query
/// takes many refusals, so those count least, and silence most.
const MAX_STRIKES: u32 = 200;
const STRIKES_FOR_FAILURE: u32 = 5;
const STRIKES_FOR_SILENCE: u32 = 40;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Over a limit of samples, size or time. A smaller query may pass.
    #[error("{0}")]
    TooLarge(String),
    /// The server is overloaded or restarting. Retried already.
    #[error("{0}")]
    Busy(String),
    /// No connection, or one that broke. Retried already.
    #[error("{0}")]
    Unreachable(String),
    /// Wrong address, credentials or certificate. Asking again cannot help.
    #[error("{0}")]
    Refused(String),
}

/// The instants at which a query is evaluated, in Unix seconds.
#[derive(Clone, Copy, Debug)]
pub enum When {
    /// By the server's clock, which may differ from ours.
    Now,
    At(i64),
    Every {
        step: i64,
        first: i64,
        last: i64,
    },
}

pub struct Client {
    http: super::transport::http::HttpClient,
    /// Without credentials or a final slash.
    base: String,
    headers: HeaderMap,
    timeout: Duration,
    strikes: Cell<u32>,
    sent: Cell<u64>,
}

impl Client {
    pub fn address(&self) -> &str {
        &self.base
    }

    /// How many requests have gone out, retries included.
    pub fn requests_sent(&self) -> u64 {
        self.sent.get()
    }

    pub async fn query(&self, expression: &str, when: When) -> Result<Answer, Error> {
        if self.strikes.get() >= MAX_STRIKES {
            return Err(Error::Busy(
                "not sent, because the queries before it kept failing".into(),
            ));
        }
        let mut pauses = BACKOFF.into_iter();
        loop {
            let attempt = tokio::time::timeout(self.timeout, self.send(expression, when)).await;
            let (result, silent) = match attempt {
                Ok(result @ Err(Error::Unreachable(_))) => (result, true),
                Ok(result) => (result, false),
                Err(_) => (Err(self.timed_out()), true),
            };
            let worth_retrying = matches!(result, Err(Error::Busy(_) | Error::Unreachable(_)));
            if let Some(pause) = pauses.next().filter(|_| worth_retrying) {
                tokio::time::sleep(pause.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
                continue;
            }
            let penalty = match &result {
                _ if silent => STRIKES_FOR_SILENCE,
                Err(error) if *error == response::oversized() => STRIKES_FOR_FAILURE,
                Err(Error::TooLarge(_)) => 1,
                _ => STRIKES_FOR_FAILURE,
            };
            self.strikes.set(if result.is_ok() {
                0
            } else {
                self.strikes.get() + penalty
            });
            return result;
        }
    }

    fn timed_out(&self) -> Error {
        let waited = crate::model::text::seconds(self.timeout.as_secs_f64());
        Error::TooLarge(format!(
            "no answer within {waited}; raise --timeout if the server is just slow"
        ))
    }

    async fn send(&self, expression: &str, when: When) -> Result<Answer, Error> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("query", expression);
        let (endpoint, times) = match when {
            When::Now => ("query", Vec::new()),
            When::At(time) => ("query", vec![("time", time)]),
            When::Every { step, first, last } => (
                "query_range",
                vec![("start", first), ("end", last), ("step", step)],
            ),
        };
        // Google's managed Prometheus refuses a request with any other field.
        form.extend_pairs(
            times
                .into_iter()
                .map(|(name, value)| (name, value.to_string())),
        );
        let mut request = Request::post(format!("{}/api/v1/{endpoint}", self.base))
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(header::ACCEPT_ENCODING, "gzip")
            .header(
                header::USER_AGENT,
                concat!("cgsight/", env!("CARGO_PKG_VERSION")),
            )
            .body(Full::from(form.finish()))
            .map_err(|error| Error::Refused(error.to_string()))?;
        request.headers_mut().extend(self.headers.clone());
        self.sent.set(self.sent.get() + 1);
        let (head, body) = self
            .http
            .request(request)
            .await
            .map_err(|error| broken(&error))?
            .into_parts();
        let body = Received::collect(body).await?;
        response::read(&head, &body.0)
    }
}

/// The bytes of all the answers that are being received.
static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

/// An answer's body, which counts against the limit for as long as it is held.
struct Received(Vec<u8>);

impl Received {
    async fn collect(mut body: Incoming) -> Result<Self, Error> {
        let mut received = Self(Vec::new());
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| broken(&error))?;
            let data = frame.data_ref().map_or(&[][..], |data| data);
            received.0.extend_from_slice(data);
            if UNDER_WAY.fetch_add(data.len(), Relaxed) + data.len() > response::MAX_BYTES {
                return Err(response::oversized());
            }
        }
        Ok(received)
    }
}

impl Drop for Received {
    fn drop(&mut self) {
        UNDER_WAY.fetch_sub(self.0.len(), Relaxed);
    }
}

/// Reports a transport error by its innermost cause, which is the one that says something.
fn broken(error: &(dyn std::error::Error + 'static)) -> Error {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let cause = causes.last().unwrap_or(error).to_string();
    if cause.contains("certificate") {
        Error::Refused(cause)
    } else {
        Error::Unreachable(cause)
    }
}
