//! What a piece of the state directory says besides its samples, as lines of JSON.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{CgroupInfo, Host, Incident, Millis, Pod, Subject};
use crate::recorder::{CgroupRecord, Forecast, NameSource, Recorder, codec};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// The meaning of each bit of a sample's mask, from here to the end of the file.
    Fields(Vec<String>),
    Host {
        host: Box<Host>,
        names: NameSource,
    },
    Pod(Arc<Pod>),
    PodGone(Arc<str>),
    Cgroup(Box<StoredCgroup>),
    Incident(Arc<Incident>),
}

impl Line {
    /// How lines of a kind begin, to pick them out unparsed.
    pub const FIELDS: &str = r#"{"fields":"#;
    pub const CGROUP: &str = r#"{"cgroup":"#;
    pub const INCIDENT: &str = r#"{"incident":"#;

    /// A later release may add kinds of line, but one of these that does not parse is damaged.
    pub fn is_of_known_kind(text: &str) -> bool {
        let kind = text.split('"').nth(1).unwrap_or_default();
        ["fields", "host", "pod", "pod_gone", "cgroup", "incident"].contains(&kind)
    }

    pub fn fields() -> Self {
        Self::Fields(codec::field_names())
    }

    pub fn host(recorder: &Recorder) -> Self {
        Self::Host {
            host: Box::new(recorder.host.clone()),
            names: recorder.name_source(),
        }
    }
}

/// It carries its pod's names, so that a search reads no other line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredCgroup {
    pub info: CgroupInfo,
    pub uid: Option<Arc<str>>,
    pub namespace: Option<Arc<str>>,
    pub pod: Option<Arc<str>>,
    pub container: Option<Arc<str>>,
    pub found_at: Millis,
    pub ended_at: Option<Millis>,
    /// False for a sandbox, and for a container that still waits for its name.
    pub is_shown: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leak: Option<Forecast>,
}

impl StoredCgroup {
    pub fn of(record: &CgroupRecord, recorder: &Recorder) -> Self {
        let Subject {
            uid,
            namespace,
            pod,
            container,
            ..
        } = record.subject();
        Self {
            info: record.info.clone(),
            uid,
            namespace,
            pod,
            container,
            found_at: record.found_at,
            ended_at: record.ended_at,
            is_shown: recorder.shows(record),
            leak: record.growth.forecast(),
        }
    }

    pub fn subject(&self) -> Subject {
        Subject {
            uid: self.uid.clone(),
            namespace: self.namespace.clone(),
            pod: self.pod.clone(),
            container: self.container.clone(),
            container_id: self.info.container_id.clone(),
            cgroup: Arc::clone(&self.info.path),
        }
    }
}
