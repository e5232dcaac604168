//! Telling the API server of incidents, as Events on their pods. This is the agent's only write to it.

mod outbox;

use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, header};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::kubernetes::{self, ApiError, EVENT_SOURCE};
use crate::metrics::health::Clock;
use crate::model::Incident;
use crate::recorder::SharedRecorder;
use outbox::{Notice, Outbox};

/// Incidents wait here while one request is under way.
const QUEUE: usize = 1024;

/// Call inside the runtime.
pub fn start(
    config: kube::Config,
    node_name: String,
    recorder: SharedRecorder,
) -> mpsc::Sender<Arc<Incident>> {
    let (sender, incidents) = mpsc::channel(QUEUE);
    tokio::spawn(run(config, node_name, recorder, incidents));
    sender
}

async fn run(
    config: kube::Config,
    node_name: String,
    recorder: SharedRecorder,
    mut incidents: mpsc::Receiver<Arc<Incident>>,
) {
    let (clock, mut outbox) = (Clock::default(), Outbox::default());
    let (mut client, mut is_failing) = (None, false);
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        while let Ok(incident) = incidents.try_recv() {
            outbox.add(&incident);
        }
        while let Some(notice) = outbox.take(clock.now()) {
            let event = event(&notice, &node_name, &recorder);
            let Err(error) = send(&mut client, &config, &event, &notice).await else {
                is_failing = false;
                continue;
            };
            if !std::mem::replace(&mut is_failing, true) {
                let remedy = if error.is_forbidden() {
                    "; allow create and patch on events (the chart's events.enabled)"
                } else {
                    ""
                };
                tracing::warn!("cannot write Events: {error}{remedy}");
            }
            // A refusal, as in a namespace that is being deleted, would only come again.
            if error.status.is_none_or(|code| code == 429 || code >= 500) {
                outbox.put_back(&notice);
            }
            // A new one reads a rotated token or certificate.
            client = None;
            break;
        }
    }
}

async fn send(
    client: &mut Option<kube::Client>,
    config: &kube::Config,
    event: &Value,
    notice: &Notice,
) -> Result<(), ApiError> {
    let client = match client {
        Some(client) => client,
        none => none
            .insert(kube::Client::try_from(config.clone()).map_err(|error| ApiError::of(&error))?),
    };
    let field = |name: &str| event["metadata"][name].as_str().unwrap_or_default();
    let collection = format!("/api/v1/namespaces/{}/events", field("namespace"));
    let write = async |method, path: &str, content_type| {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type);
        let request = request
            .body(event.to_string().into_bytes())
            .map_err(|error| ApiError::of(&error))?;
        kubernetes::answer(client.request_text(request))
            .await
            .map(drop)
    };
    if notice.sent_at.is_some() {
        let path = format!("{collection}/{}", field("name"));
        match write(Method::PATCH, &path, "application/merge-patch+json").await {
            Err(error) if error.status == Some(404) => {}
            outcome => return outcome,
        }
    }
    write(Method::POST, &collection, "application/json").await
}

fn event(notice: &Notice, node_name: &str, recorder: &SharedRecorder) -> Value {
    let subject = &notice.subject;
    // kubectl looks for a static pod's Events under the kubelet's own uid, which its cgroup has too.
    let known = (recorder.lock().pods()).find_map(|pod| {
        (Some(&pod.uid) == subject.uid.as_ref()).then(|| Arc::clone(&pod.cgroup_uid))
    });
    let (pod, container) = (
        subject.pod.as_deref().unwrap_or_default(),
        subject.container.as_deref(),
    );
    let name = format!(
        "{}.{}.{}.{:x}",
        format!("{pod:.150}").trim_end_matches(['-', '.']),
        container.unwrap_or("pod"),
        notice.reason.to_lowercase(),
        notice.first.as_millisecond()
    );
    let seconds = |time: jiff::Timestamp| format!("{time:.0}");
    json!({
        "metadata": {"name": name, "namespace": subject.namespace},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": subject.namespace,
            "name": pod,
            "uid": known.as_ref().or(subject.uid.as_ref()),
            "fieldPath": container.map(|name| format!("spec.containers{{{name}}}")),
        },
        "type": "Warning",
        "reason": notice.reason,
        "message": notice.message,
        "count": notice.count,
        "firstTimestamp": seconds(notice.first),
        "lastTimestamp": seconds(notice.last),
        "source": {"component": EVENT_SOURCE, "host": node_name},
        "reportingComponent": EVENT_SOURCE,
        "reportingInstance": node_name,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cause, Evidence, Pod, Subject};
    use crate::recorder::Recorder;

    #[test]
    fn a_static_pods_event_is_where_kubectl_looks_for_it() {
        let mut recorder = Recorder::default();
        recorder.set_pod(Arc::new(Pod {
            uid: "mirror".into(),
            cgroup_uid: "static".into(),
            ..Pod::default()
        }));
        let subject = Subject {
            uid: Some("mirror".into()),
            namespace: Some("kube-system".into()),
            pod: Some("etcd".into()),
            ..Subject::default()
        };
        let (start, kill) = (
            jiff::Timestamp::UNIX_EPOCH,
            Evidence::Oom(Default::default()),
        );
        let mut outbox = Outbox::default();
        outbox.add(&Incident::new(1, subject, Cause::PodLimit, start, kill));
        let event = event(
            &outbox.take(0).unwrap(),
            "n1",
            &SharedRecorder::new(recorder),
        );
        assert_eq!(event["involvedObject"]["uid"], "static");
    }
}
