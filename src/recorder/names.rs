//! Which cgroups to show, given what is known of their names.
//!
//! A series that began unnamed and then got a name would be two series, so a cgroup whose name is
//! probably on its way is held back for a while.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cgroup_record::CgroupRecord;
use super::records::CgroupRecords;
use crate::model::{Field, Level, Millis, Pod};

const FIRST_LIST_MS: Millis = 10_000;
/// A static pod's mirror reaches the API some seconds after its cgroup is made.
const MIRROR_POD_MS: Millis = 15_000;
const STALE_SOURCE_MS: Millis = 5000;
/// The longest that an incident waits for its container's name.
const INCIDENT_WAIT_MS: Millis = 30_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NameSource {
    #[default]
    None,
    File,
    /// The first list has neither arrived nor failed.
    ApiConnecting,
    Api,
    ApiDown,
}

#[derive(Debug, Default)]
pub struct Names {
    pub source: NameSource,
    /// By the uid in cgroup paths.
    pub pods: FxHashMap<Arc<str>, Arc<Pod>>,
}

impl Names {
    pub fn shows(&self, record: &CgroupRecord, records: &CgroupRecords, now: Millis) -> bool {
        let age = now.saturating_sub(record.found_at);
        let is_settled = !record.info.is_new || age >= STALE_SOURCE_MS;
        match (record.info.level, &record.pod, &record.container) {
            (Level::Pod | Level::Container, None, _) => match self.source {
                NameSource::None | NameSource::File => true,
                NameSource::ApiConnecting => now >= FIRST_LIST_MS,
                NameSource::Api => age >= MIRROR_POD_MS,
                NameSource::ApiDown => is_settled,
            },
            // While the API is current, this is the sandbox or is about to be named.
            (Level::Container, Some(_), None) => {
                self.source != NameSource::Api && is_settled && !is_sandbox(record, records)
            }
            _ => true,
        }
    }

    /// Whether an incident that ended at `since` should wait for a name.
    pub fn is_awaited(&self, record: &CgroupRecord, since: Millis, now: Millis) -> bool {
        let is_unnamed = match record.info.level {
            Level::Pod => record.pod.is_none(),
            Level::Container => record.container.is_none(),
            _ => false,
        };
        // A pod that the API has not named by now is unknown to it, and so are its containers.
        let may_be_named =
            record.pod.is_some() || now.saturating_sub(record.found_at) < MIRROR_POD_MS;
        is_unnamed
            && may_be_named
            && matches!(self.source, NameSource::Api | NameSource::ApiConnecting)
            && now.saturating_sub(since) < INCIDENT_WAIT_MS
    }
}

/// Nothing in a cgroup marks the sandbox. Of those that the pod's status does not list, it is the
/// one with no limits, or else the oldest.
pub(super) fn is_sandbox(record: &CgroupRecord, records: &CgroupRecords) -> bool {
    let is_candidate = |other: &&CgroupRecord| {
        other.container.is_none()
            && !other.is_younger_than_a_container
            && other.ended_at == record.ended_at
    };
    let has_limits = |other: &CgroupRecord| {
        other.reading().get(Field::MemoryMax).is_some()
            || other.reading().cpu_limit_cores().is_some()
    };
    let sandbox = records
        .relatives(record)
        .filter(is_candidate)
        .min_by_key(|other| {
            let reading = other.reading();
            (
                has_limits(other),
                other.info.is_new,
                reading.get(Field::CpuWeight),
                other.info.id,
            )
        });
    sandbox.is_some_and(|sandbox| sandbox.info.id == record.info.id)
}
