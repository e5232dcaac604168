//! The output of `kubectl get pods -o json` or `kubectl get node -o json`, in place of the API.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};

use super::objects;
use crate::http::file_stamp::stamp;
use crate::kubernetes::{ApiNode, ApiPod};
use crate::model::{NodeObject, Pod};
use crate::recorder::SharedRecorder;

/// With a node name, pods of other nodes are left out.
pub fn read_pods(path: &Path, node_name: Option<&str>) -> anyhow::Result<Vec<Arc<Pod>>> {
    let read = || {
        let (mut pods, mut first_node) = (Vec::new(), None);
        let (mut is_one_node, mut has_items, mut has_uids) = (true, false, false);
        objects::for_each(path, "Pod", |pod: ApiPod| {
            has_items = true;
            // `kubectl get all` mixes kinds.
            if pod.kind.as_deref().is_some_and(|kind| kind != "Pod") {
                return;
            }
            has_uids |= pod.metadata.uid.is_some();
            let is_ours =
                |its: Option<&str>| node_name.zip(its).is_none_or(|(ours, its)| ours == its);
            // A file of one node's pods is taken as it is, whatever that node is called.
            let first = first_node.get_or_insert_with(|| pod.node_name().map(str::to_owned));
            if is_one_node && first.as_deref() != pod.node_name() {
                is_one_node = false;
                pods.retain(|_| is_ours(first.as_deref()));
            }
            if is_one_node || is_ours(pod.node_name()) {
                pods.extend(pod.to_kept().map(Arc::new));
            }
        })?;
        if has_items && !has_uids {
            bail!("it holds no Pod with a metadata.uid");
        }
        Ok(pods)
    };
    read().map_err(|error| {
        anyhow!(
            "cannot use the pods file {}: {error:#}; make it with `kubectl get pods -A -o json`",
            path.display()
        )
    })
}

pub fn read_node(path: &Path, node_name: Option<&str>) -> anyhow::Result<NodeObject> {
    let read = || {
        let mut nodes = Vec::new();
        objects::for_each(path, "Node", |node: ApiNode| nodes.push(node.to_model()))?;
        if nodes.len() > 1 {
            nodes.retain(|node| Some(node.name.as_str()) == node_name);
        }
        nodes
            .pop()
            .context("it does not hold exactly one node, and --node-name picks none")
    };
    read().map_err(|error| {
        anyhow!(
            "cannot use the node file {}: {error:#}; make it with `kubectl get node NAME -o json`",
            path.display()
        )
    })
}

/// Reads the file again whenever it changes. A broken version leaves the last good one in force.
pub async fn follow(path: PathBuf, node_name: Option<String>, recorder: SharedRecorder) {
    let mut seen = None;
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let current = stamp(&path);
        if current.is_some() && std::mem::replace(&mut seen, current) != current {
            match read_pods(&path, node_name.as_deref()) {
                Ok(pods) => recorder.lock().replace_pods(pods),
                Err(error) => tracing::warn!("{error:#}; keeping the names that were read before"),
            }
        }
    }
}
