//! A recording, served as an agent would serve its node.

use std::net::SocketAddr;

use super::stopping::{stop_signal, until};
use crate::http::server::access::Access;
use crate::http::server::routes::{self, ServerState};
use crate::http::server::{self, Server};
use crate::kubernetes;
use crate::metrics::{Selection, SelectionArgs};
use crate::recorder::SharedRecorder;

/// Serves a replay until SIGTERM or SIGINT. `on_listening` gets the address once it is bound.
pub fn serve_replay(
    recorder: SharedRecorder,
    listen: SocketAddr,
    on_listening: impl FnOnce(SocketAddr) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let selection = Selection::new(&SelectionArgs::default())?;
    let state = ServerState {
        source: recorder.into(),
        selection,
        long_peaks: Default::default(),
        health: None,
        readiness: Box::new(|| None),
        access: Access::default(),
    };
    kubernetes::runtime()?.block_on(async {
        let (stop, listener) = (stop_signal()?, server::bind(listen)?);
        on_listening(listener.local_addr()?)?;
        until(stop, Server::plain(routes::router(state)).serve(listener)).await;
        Ok(())
    })
}
