//! A stream to a pod's port, through the API server and the kubelet.

use std::io;
use std::pin::Pin;
use std::task::{self, Poll};

use anyhow::{Context, anyhow, ensure};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse};
use k8s_openapi::api::core::v1 as core;
use kube::api::{Api, Portforwarder};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};

use super::agent_pods::PodPort;
use crate::kubernetes::{self, ApiError};
use crate::model::text;

/// An open port-forward, until dropped.
pub struct Tunnel {
    stream: DuplexStream,
    forwarder: Portforwarder,
    /// The kubelet says why a forward failed on a channel of its own.
    failure: Fuse<BoxFuture<'static, Option<String>>>,
    advice: String,
}

impl Tunnel {
    pub async fn open(client: &kube::Client, pod: &PodPort) -> anyhow::Result<Self> {
        let (namespace, name, ports) = (&pod.namespace, &pod.name, [pod.port]);
        let advice = format!("see `kubectl describe pod -n {namespace} {name}`");
        ensure!(pod.is_running, "its pod is not running; {advice}");
        let api: Api<core::Pod> = Api::namespaced(client.clone(), namespace);
        let opened = kubernetes::answer(api.portforward(name, &ports)).await;
        let mut forwarder = opened.map_err(|error: ApiError| match error.status {
            None | Some(401) => anyhow!(error),
            Some(403) => anyhow!(
                "you may not port-forward to it; \
                 ask for get and create on pods/portforward in namespace {namespace:?}"
            ),
            Some(_) => anyhow!(
                "the port-forward failed ({error}); check that the node is Ready, and {advice}"
            ),
        })?;
        let channels = (forwarder.take_stream(pod.port)).zip(forwarder.take_error(pod.port));
        let (stream, failure) = channels.context("the port-forward has no stream")?;
        Ok(Self {
            stream,
            forwarder,
            failure: failure.boxed().fuse(),
            advice,
        })
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut task::Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let had = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if buffer.filled().len() == had
            && let Poll::Ready(Some(reason)) = self.failure.poll_unpin(context)
        {
            let (reason, advice) = (text::printable(reason.trim()), &self.advice);
            let message = format!("the port-forward broke: {reason}; {advice}");
            return Poll::Ready(Err(io::Error::other(message)));
        }
        read
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut task::Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut task::Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(
        mut self: Pin<&mut Self>,
        context: &mut task::Context,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.forwarder.abort();
    }
}
