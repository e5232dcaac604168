//! The HTTP server. It reads the recorder and never a cgroup file.

mod connections;
pub mod credentials;
mod lane;
pub mod negotiate;
mod routes;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use credentials::Rotating;
use routes::Routes;
pub use routes::{Readiness, ServerState};

pub const MAX_CONNECTIONS: usize = 256;
/// It also ends an idle connection, so it is longer than a one-minute scrape interval.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// What a client leaves unread in a socket is charged to the agent, and the default is megabytes.
const SEND_BUFFER_BYTES: u32 = 32 << 10;
/// A client delays its acknowledgement of a lone segment by 40 ms, and on loopback, which a
/// port-forward uses too, one segment would fill that buffer.
const MAX_SEGMENT_BYTES: u32 = SEND_BUFFER_BYTES / 2;

/// Call inside the runtime.
pub fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
        socket2::SockRef::from(&socket).set_tcp_mss(MAX_SEGMENT_BYTES)?;
        socket.bind(address)?;
        socket.listen(1024)
    };
    listen().map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; choose another address with --listen")
    })
}

pub async fn serve(
    listener: TcpListener,
    state: ServerState,
    tls: Option<Rotating<ServerConfig>>,
    connection_limit: usize,
) -> Infallible {
    let routes = Arc::new(Routes::new(state, connection_limit));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely; trying again at once would spin.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let tls = tls.as_ref().map(Rotating::get);
        routes
            .connections
            .admit(|id| tokio::spawn(open(stream, tls, id, Arc::clone(&routes))).abort_handle());
        // Lets the new connection send its request, and a closed one free its descriptor.
        tokio::task::yield_now().await;
    }
}

async fn open(stream: TcpStream, tls: Option<Arc<ServerConfig>>, id: u64, routes: Arc<Routes>) {
    let _ = stream.set_nodelay(true);
    let Some(config) = tls else {
        return converse(stream, id, &routes).await;
    };
    let handshake = tokio_rustls::TlsAcceptor::from(config).accept(stream);
    if let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await {
        converse(stream, id, &routes).await;
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, id: u64, routes: &Routes) {
    let service = service_fn(|request: http::Request<hyper::body::Incoming>| async move {
        Ok::<_, Infallible>(routes.respond(id, &request.into_parts().0).await)
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES);
    // Vectored writes send a shared answer without copying it for each client.
    builder.writev(true).half_close(true);
    // A client's bad request or lost connection is its own affair.
    let _ = builder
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
