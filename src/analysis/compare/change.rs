//! Finding the latest release or resize.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::Serialize;

use super::Doubt;
use super::history::{Limits, MINUTE, Part, Side, Track};

/// A pod that has not been seen for this long is gone. One in a crash loop waits five minutes.
const GONE: i64 = 11 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Release,
    /// All its pods are new, and nothing names their revision.
    Replacement,
    Resize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub kind: ChangeKind,
    pub unix_seconds: i64,
    pub revision_before: Option<String>,
    pub revision_after: Option<String>,
    pub pods_before: usize,
    pub pods_after: usize,
    /// For how long each side was seen.
    pub seconds_before: i64,
    pub seconds_after: i64,
}

pub(super) struct Split<'a> {
    pub change: Change,
    pub before: Side<'a>,
    pub after: Side<'a>,
}

impl<'a> Split<'a> {
    fn new(kind: ChangeKind, at: i64, before: Side<'a>, after: Side<'a>) -> Self {
        let revision = |side: &Side| side.0.first()?.track.revision.clone();
        let pods = |side: &Side| BTreeSet::from_iter(side.0.iter().map(|it| &it.track.pod)).len();
        let change = Change {
            kind,
            unix_seconds: at,
            revision_before: revision(&before),
            revision_after: revision(&after),
            pods_before: pods(&before),
            pods_after: pods(&after),
            seconds_before: before.life().end - before.life().start,
            seconds_after: after.life().end - at,
        };
        Self {
            change,
            before,
            after,
        }
    }

    pub fn of_container(&self, name: &str) -> Self {
        let own = |side: &Side<'a>| {
            Side(
                side.0
                    .iter()
                    .copied()
                    .filter(|it| it.track.container == name)
                    .collect(),
            )
        };
        Self {
            change: self.change.clone(),
            before: own(&self.before),
            after: own(&self.after),
        }
    }
}

pub(super) fn latest(tracks: &[Track], end: i64) -> Result<Split<'_>, Doubt> {
    let seen = tracks.iter().filter(|track| !track.samples.is_empty());
    let parts = Vec::from_iter(seen.map(|track| Part {
        track,
        samples: &track.samples,
    }));
    let last_seen = Side(parts.clone()).life().end;
    if last_seen < end - GONE {
        return Err(Doubt::NoPods);
    }
    let mut reigns = reigns(&parts);
    let running = reigns
        .iter()
        .rposition(|it| it.life().end >= last_seen - GONE)
        .ok_or(Doubt::NoPods)?;
    reigns.truncate(running + 1);
    let current = reigns.pop().unwrap_or_default();
    let earlier = reigns.into_iter().max_by_key(|it| it.life().end);
    let release =
        earlier.map(|it| Split::new(ChangeKind::Release, start(&current), it, current.clone()));
    let changes = [release, replacement(&current, last_seen), resize(&current)];
    changes
        .into_iter()
        .flatten()
        .max_by_key(|it| it.change.unix_seconds)
        .ok_or(Doubt::NoChange)
}

/// When its first pod began, or was first seen.
fn start(side: &Side) -> i64 {
    let starts = side
        .0
        .iter()
        .map(|part| part.track.began.unwrap_or(part.life().start));
    starts.min().unwrap_or(0)
}

/// The pods of each unbroken time of a revision, the oldest first. A rollback begins another.
fn reigns<'a>(parts: &[Part<'a>]) -> Vec<Side<'a>> {
    let mut parts = parts.to_vec();
    parts.sort_by_key(|part| (part.life().start, part.track.began));
    let mut reigns: Vec<Side> = Vec::new();
    for part in parts {
        let own = reigns
            .iter()
            .rposition(|it| it.0[0].track.revision == part.track.revision);
        let goes_on = |&index: &usize| {
            index + 1 == reigns.len() || reigns[index].life().end >= part.life().start
        };
        match own.filter(goes_on) {
            Some(index) => reigns[index].0.push(part),
            None => reigns.push(Side(vec![part])),
        }
    }
    reigns
}

/// The pods of a StatefulSet or DaemonSet have no revision in their names.
fn replacement<'a>(current: &Side<'a>, last_seen: i64) -> Option<Split<'a>> {
    let is_living = |part: &Part| {
        part.samples
            .last()
            .is_some_and(|it| it.at + 2 * it.seconds >= last_seen)
    };
    let living = BTreeSet::from_iter(
        current
            .0
            .iter()
            .filter(|it| is_living(it))
            .map(|it| &it.track.pod),
    );
    let (after, before): (Vec<_>, Vec<_>) = current
        .0
        .iter()
        .partition(|it| living.contains(&it.track.pod));
    let (before, after) = (Side(before), Side(after));
    let is_unnamed = current.0.first()?.track.revision.is_none();
    let is_whole = !before.0.is_empty() && start(&after) > before.life().start;
    (is_unnamed && is_whole)
        .then(|| Split::new(ChangeKind::Replacement, start(&after), before, after))
}

/// The pods that were resized as they ran, before that and since.
fn resize<'a>(current: &Side<'a>) -> Option<Split<'a>> {
    let resized = Vec::from_iter(
        current
            .0
            .iter()
            .filter_map(|part| Some((&part.track.pod, last_resize(part)?))),
    );
    let latest = resized.iter().map(|(_, time)| time.end).max()?;
    // A pod that was last resized long before the others is no part of this change.
    let (mut before, mut after) = (Side::default(), Side::default());
    for part in &current.0 {
        let own = resized
            .iter()
            .filter(|(pod, time)| **pod == part.track.pod && time.end >= latest - 3 * GONE);
        let Some((_, time)) = own.max_by_key(|(_, time)| time.end) else {
            continue;
        };
        let [from, to] =
            [time.start, time.end].map(|edge| part.samples.partition_point(|it| it.at < edge));
        for (side, samples) in [
            (&mut before, &part.samples[from..to]),
            (&mut after, &part.samples[to..]),
        ] {
            side.0
                .extend((!samples.is_empty()).then_some(Part { samples, ..*part }));
        }
    }
    Some(Split::new(
        ChangeKind::Resize,
        after.life().start,
        before,
        after,
    ))
}

/// The time in which it had the limits before today's.
fn last_resize(part: &Part) -> Option<Range<i64>> {
    let mut running = part
        .samples
        .iter()
        .filter_map(|it| Some((it.at, it.limits?)));
    // A cgroup is made first, and given its limits a moment later.
    let (mut since, mut limits) = running
        .nth(1)
        .map(|(_, limits): (_, Limits)| (i64::MIN, limits))?;
    let mut found = None;
    for (at, now) in running {
        if now != limits {
            found = Some(since..at);
            (since, limits) = (at, now);
        }
    }
    found
}
