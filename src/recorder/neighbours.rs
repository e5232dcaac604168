//! Who else was using the memory when it ran out.

use std::cmp::Reverse;

use super::cgroup_record::CgroupRecord;
use super::records::CgroupRecords;
use crate::model::{Field, Level, MemoryUser, Millis};

const NAMED: usize = 3;
/// Only the largest have their histories read, since the recorder is locked meanwhile.
const CANDIDATES: usize = 24;
const LOOK_BACK_MS: Millis = 60_000;
/// A neighbour may let go of its memory before its next sample.
const AROUND_MS: Millis = 2000;

/// The other pods and, if the whole node ran out, its services. Most to blame first.
pub fn on_node(
    records: &CgroupRecords,
    victim: &CgroupRecord,
    with_services: bool,
    at: Millis,
) -> Vec<MemoryUser> {
    let is_neighbour = |record: &&CgroupRecord| {
        let level = record.info.level;
        record.info.id != victim.info.id
            && (level == Level::Pod || (with_services && level == Level::Service))
    };
    most_to_blame(records.iter().filter(is_neighbour), at)
}

/// By how far each was above its request.
pub fn most_to_blame<'a>(
    records: impl Iterator<Item = &'a CgroupRecord>,
    at: Millis,
) -> Vec<MemoryUser> {
    let mut candidates: Vec<_> = records
        .filter(|record| record.ended_at.is_none_or(|end| end + AROUND_MS >= at))
        .collect();
    candidates.sort_by_key(|record| {
        let highest = [Field::MemoryPeak, Field::MemoryCurrent].map(|f| record.reading().get(f));
        let highest = highest.into_iter().flatten().max().unwrap_or(0);
        let excess = highest.saturating_sub(request_of(record).unwrap_or(0));
        (Reverse(excess), record.info.id)
    });
    let mut users: Vec<MemoryUser> = candidates
        .into_iter()
        .take(CANDIDATES)
        .filter_map(|record| use_of(record, at))
        .collect();
    users.sort_by_key(|user| Reverse((user.excess_bytes(), user.working_set_bytes)));
    users.truncate(NAMED);
    users
}

pub fn request_of(record: &CgroupRecord) -> Option<u64> {
    match record.info.level {
        Level::Pod => record.pod.as_ref()?.requests.memory_bytes,
        _ => record.spec()?.requests.memory_bytes,
    }
}

pub fn use_of(record: &CgroupRecord, at: Millis) -> Option<MemoryUser> {
    let from = at.saturating_sub(LOOK_BACK_MS);
    let was_born = record.info.is_new && record.found_at >= from;
    let (mut lowest, mut highest) = (was_born.then_some(0), None);
    record.history.for_each_since(from, |sample| {
        let Some(level) = sample.reading.working_set_bytes() else {
            return;
        };
        // A sample holds until the next, so an old one may still be in force.
        if sample.at <= from {
            (lowest, highest) = (Some(level), Some(level));
        } else if sample.at + AROUND_MS < at {
            (lowest, highest) = (Some(level.min(lowest.unwrap_or(level))), Some(level));
        } else if sample.at <= at + AROUND_MS / 4 {
            highest = highest.max(sample.reading.working_set_peak_bytes());
        }
    });
    let highest = highest?;
    Some(MemoryUser {
        subject: record.subject(),
        working_set_bytes: highest,
        growth_bytes: highest.saturating_sub(lowest.unwrap_or(highest)),
        request_bytes: request_of(record),
    })
}
