//! The lines of a recording.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{CgroupId, CgroupInfo, Host, Incident, Millis, Pod};
use crate::recorder::{Forecast, NameSource, Pause};

/// Times are on the agent's clock.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    #[serde(rename = "cgsight_recording")]
    Header(Header),
    Host {
        host: Box<Host>,
        names: NameSource,
        /// When the agent was not sampling.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pauses: Vec<Pause>,
    },
    Pod(Arc<Pod>),
    PodGone(Arc<str>),
    Cgroup(CgroupLine),
    Incident(Arc<Incident>),
    /// Base64 of the recorder's encoding, starting from an empty sample.
    Samples {
        id: CgroupId,
        data: String,
    },
    /// Everything up to this time has been written.
    Mark(Millis),
    /// The recording was closed, and not cut off.
    End {},
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    /// The meaning of each bit of a sample's mask.
    pub fields: Vec<String>,
    /// Tells one run of the agent from the next.
    pub run: u64,
    pub zero_unix_ms: i64,
    pub from: Millis,
    pub until: Millis,
    pub last_incident: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CgroupLine {
    #[serde(flatten)]
    pub info: CgroupInfo,
    pub container: Option<Arc<str>>,
    pub found_at: Millis,
    pub ended_at: Option<Millis>,
    /// As of the piece that the line is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leak: Option<Forecast>,
}

impl Line {
    pub fn write(&self, out: &mut Vec<u8>) {
        // Writing to memory cannot fail, and these types have no key that JSON cannot hold.
        let _ = serde_json::to_writer(&mut *out, self);
        out.push(b'\n');
    }
}
