//! Running until SIGTERM or SIGINT.

use std::convert::Infallible;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

/// Call inside the runtime. The signals are caught from the call on.
pub fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let catch = |kind| signal(kind).context("cannot catch signals");
    let (mut terminate, mut interrupt) = (
        catch(SignalKind::terminate())?,
        catch(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

pub async fn until(stop: impl Future<Output = ()>, forever: impl Future<Output = Infallible>) {
    tokio::select! {
        () = stop => {}
        never = forever => match never {},
    }
}
