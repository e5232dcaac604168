//! Whether the agent can do its job on this node.

use std::sync::Arc;

use crate::agent::cgroup::mount::Mount;
use crate::http::server::routes::Readiness;
use crate::model::Level;
use crate::recorder::{NameSource, Recorder, SharedRecorder};

/// An unreachable API server keeps the agent unready no longer than it holds unnamed series back.
const FIRST_LIST_MS: u64 = 10_000;

pub fn of(mount: Arc<Mount>, recorder: SharedRecorder, requires_pods: bool) -> Readiness {
    Box::new(move || {
        let recorder = recorder.lock();
        let is_listing =
            recorder.name_source() == NameSource::ApiConnecting && recorder.now() < FIRST_LIST_MS;
        let problem = requires_pods
            .then(|| why_pods_cannot_be_measured(&mount, &recorder))
            .flatten();
        problem.or_else(|| is_listing.then(|| "waiting for the first list of pods".to_owned()))
    })
}

pub fn why_pods_cannot_be_measured(mount: &Mount, recorder: &Recorder) -> Option<String> {
    let has_pods = recorder.has_live(|level| matches!(level, Level::Kubepods | Level::Container));
    let root = mount.path.display();
    match mount.missing_controllers() {
        Some(problem) => Some(format!("pods cannot be measured under {root}: {problem}")),
        None if has_pods => None,
        None if mount.is_subtree() => Some(format!(
            "there is no kubepods tree under {root}, which is only this container's own cgroup; \
             mount the host's /sys/fs/cgroup with a read-only hostPath and name it with --cgroup-root"
        )),
        None => Some(format!(
            "there is no kubepods tree under {root}; check that a kubelet runs here, and that \
             --cgroup-root is the host's /sys/fs/cgroup"
        )),
    }
}
