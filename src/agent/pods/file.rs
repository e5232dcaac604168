//! The output of `kubectl get pods -o json` or `kubectl get node -o json`, in place of the API.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::kubernetes::{ApiNode, ApiPod};
use crate::model::text;
use crate::model::{NodeObject, Pod};
use crate::recorder::SharedRecorder;
use crate::web::file_stamp::stamp;

const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
struct Envelope<T> {
    kind: Option<String>,
    items: Option<Vec<T>>,
}

/// With a node name, pods of other nodes are left out.
pub fn read_pods(path: &Path, node_name: Option<&str>) -> anyhow::Result<Vec<Arc<Pod>>> {
    let read = || {
        let mut objects = read_objects::<ApiPod>(path, "Pod")?;
        let has_items = !objects.is_empty();
        // `kubectl get all` mixes kinds.
        objects.retain(|object| object.kind.as_deref().is_none_or(|kind| kind == "Pod"));
        let on_node = |pod: &&ApiPod| {
            node_name
                .zip(pod.node_name())
                .is_none_or(|(ours, its)| ours == its)
        };
        // A file of one node's pods is taken as it is, whatever that node is called.
        let is_one_node = objects
            .windows(2)
            .all(|pair| pair[0].node_name() == pair[1].node_name());
        let wanted = objects.iter().filter(|pod| is_one_node || on_node(pod));
        let pods: Vec<_> = wanted.filter_map(ApiPod::to_model).map(Arc::new).collect();
        if has_items && objects.iter().all(|pod| pod.metadata.uid.is_none()) {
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
        let mut nodes: Vec<_> = read_objects::<ApiNode>(path, "Node")?
            .iter()
            .map(ApiNode::to_model)
            .collect();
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

/// Lists and single objects, one after another.
fn read_objects<T: DeserializeOwned>(path: &Path, kind: &str) -> anyhow::Result<Vec<T>> {
    let text = text::read_text_limited(fs::File::open(path)?, MAX_FILE_BYTES)?;
    if text.trim().is_empty() {
        bail!("it is empty");
    }
    let (mut objects, mut start) = (Vec::new(), 0);
    let mut documents = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
    while documents
        .next()
        .transpose()
        .context("it is not valid JSON")?
        .is_some()
    {
        let document = text[start..documents.byte_offset()].trim_start();
        start = documents.byte_offset();
        if document.starts_with('[') {
            objects.extend(serde_json::from_str::<Vec<T>>(document)?);
            continue;
        }
        let envelope: Envelope<T> =
            serde_json::from_str(document).with_context(|| format!("it does not hold {kind}s"))?;
        match (envelope.items, envelope.kind) {
            (Some(items), _) => objects.extend(items),
            (None, Some(found)) if found.ends_with("List") => {}
            (None, Some(found)) if found == kind => objects.push(serde_json::from_str(document)?),
            (None, found) => bail!(
                "it holds {:?} and not {kind}s",
                found.as_deref().unwrap_or("no kind")
            ),
        }
    }
    Ok(objects)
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
