//! The HTTP server of the agent, a replay and `cgsight ui`. It never reads a cgroup file.

pub mod access;
mod connections;
pub mod credentials;
pub mod negotiate;
pub mod routes;
mod scrapes;
mod slots;
mod streaming;

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use axum::Router;
use http::{HeaderValue, header};
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tower::ServiceExt;

use crate::metrics::health::Health;
use connections::{Connection, Connections};
use credentials::Rotating;

pub const MAX_CONNECTIONS: usize = 512;
/// Those that wait in the kernel to be accepted.
const BACKLOG: i32 = 4096;
/// It also ends an idle connection, so it is longer than a one-minute scrape interval.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A client that takes nothing for this long loses its answer.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// What a client leaves unread in a socket is charged to the agent, and the default is megabytes.
const SEND_BUFFER_BYTES: usize = 32 << 10;
/// A client delays its acknowledgement of a lone segment by 40 ms, and on loopback, which a
/// port-forward uses too, one segment would fill that buffer.
const MAX_SEGMENT_BYTES: u32 = SEND_BUFFER_BYTES as u32 / 2;
/// Answers are handed to a connection in parts of this length, so an unread one holds little.
const CHUNK_BYTES: usize = 16 << 10;

/// Call inside the runtime. `[::]` takes IPv4 too, and only that on a kernel without IPv6.
pub fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let outcome = listen(address).or_else(|error| match error.raw_os_error() {
        Some(nix::libc::EAFNOSUPPORT) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            listen((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        _ => Err(error),
    });
    outcome.map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; choose another address with --listen")
    })
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_nonblocking(true)?;
    socket.set_reuse_address(true)?;
    socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
    #[cfg(target_os = "linux")]
    {
        socket.set_tcp_mss(MAX_SEGMENT_BYTES)?;
        socket.set_tcp_user_timeout(Some(WRITE_TIMEOUT))?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

pub struct Server {
    pub router: Router,
    pub tls: Option<Rotating<ServerConfig>>,
    pub connection_limit: usize,
    pub health: Arc<Health>,
}

impl Server {
    pub fn plain(router: Router) -> Self {
        Self {
            router,
            tls: None,
            connection_limit: MAX_CONNECTIONS,
            health: Arc::default(),
        }
    }

    pub async fn serve(self, listener: TcpListener) -> Infallible {
        let mut connections = Connections::new(self.connection_limit, self.health);
        loop {
            let accepted = listener.accept().await;
            let with_ends =
                |(stream, peer): (TcpStream, _)| Ok((stream.local_addr()?, peer, stream));
            let Ok((local, peer, stream)) = accepted.and_then(with_ends) else {
                // Out of descriptors, most likely; trying again at once would spin.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let (tls, router) = (self.tls.as_ref().map(Rotating::get), self.router.clone());
            let run = |connection| open(stream, tls, connection, router);
            connections.admit(peer.ip(), local.ip(), run).await;
        }
    }
}

async fn open(
    stream: TcpStream,
    tls: Option<Arc<ServerConfig>>,
    connection: Arc<Connection>,
    router: Router,
) {
    let _ = stream.set_nodelay(true);
    let Some(config) = tls else {
        return converse(stream, &connection, &router).await;
    };
    let handshake = tokio_rustls::TlsAcceptor::from(config).accept(stream);
    if let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await {
        converse(stream, &connection, &router).await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection: &Arc<Connection>,
    router: &Router,
) {
    let service = service_fn(|mut request: http::Request<_>| async move {
        let _busy = connection.busy();
        request.extensions_mut().insert(Arc::clone(connection));
        let mut response = router.clone().oneshot(request).await?;
        if connection.is_crowded() {
            let close = HeaderValue::from_static("close");
            response.headers_mut().insert(header::CONNECTION, close);
        }
        let connection = Arc::clone(connection);
        let watch = move |_: &_| connection.note_progress();
        Ok::<_, Infallible>(response.map(|body| body.inspect_frame(watch)))
    });
    // A client's bad request or lost connection is its own affair.
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn several_segments_fit_the_send_buffer_on_loopback() {
        let listener = bind(([127, 0, 0, 1], 0).into()).unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).await;
        let (stream, _) = listener.accept().await.unwrap();
        let socket = socket2::SockRef::from(&stream);
        let segment = socket.tcp_mss().unwrap() as usize;
        assert!(
            4 * segment <= socket.send_buffer_size().unwrap(),
            "{segment}"
        );
    }
}
