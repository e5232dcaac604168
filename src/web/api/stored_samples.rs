//! `/api/v1/samples` for a time that the recorder no longer holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::packed_points::{PackedPoints, Packer};
use super::query::Query;
use super::source::{Source, View};
use super::{DEFAULT_STEP_MS, DEFAULT_WINDOW_MS, Error, refuse_points_past_the_limit};
use crate::analysis::series::{self, Grid};
use crate::model::{CgroupId, Millis, NO_CGROUP, Point, Series, Subject, millis_to_seconds};
use crate::store::{Found, STEP_MS, SampleSearch};

/// `None` if the recorder holds all that there is of the window.
pub fn answer(
    source: &Source,
    view: &View,
    query: &Query,
) -> Result<Option<Vec<Series<PackedPoints>>>, Error> {
    let Some(store) = &source.store else {
        return Ok(None);
    };
    let (ids, step) = (query.ids("id")?, query.duration("step", DEFAULT_STEP_MS)?);
    let window = query.duration("window", DEFAULT_WINDOW_MS)?;
    let recorder = view.recorder.lock();
    let until = query
        .time("end")?
        .map_or(recorder.time(), |end| end.min(recorder.time()));
    let from = before(until, window);
    let well_before_held = before(recorder.wall_clock().time(recorder.kept_since()), 1000);
    let oldest = store.oldest_sample().unwrap_or(until);
    if view.past_run().is_none() && from.max(oldest) >= well_before_held {
        return Ok(None);
    }
    // Ids last only for a run of the agent, and a cgroup is known across runs by its path.
    let records = recorder.shown_records().into_iter();
    let known: BTreeMap<Arc<str>, CgroupId> = records
        .filter(|record| ids.is_empty() || ids.contains(&record.info.id))
        .map(|record| (Arc::clone(&record.info.path), record.info.id))
        .collect();
    drop(recorder);

    let own_run = view.past_run().unwrap_or(store.run());
    let admits = |run, id, subject: &Subject| {
        let is_named = match run == own_run {
            true => ids.contains(&id),
            false => known.contains_key(&subject.cgroup),
        };
        (ids.is_empty() || is_named) && query.matches(subject)
    };
    let names = match ids.is_empty() {
        true => ["uid", "pod", "namespace"]
            .iter()
            .filter_map(|name| query.text(name))
            .take(1)
            .map(String::from)
            .collect(),
        false => known.keys().map(ToString::to_string).collect(),
    };
    let search = SampleSearch {
        from,
        until,
        grain: step.clamp(100, STEP_MS),
        names,
        admits: &admits,
    };
    let (mut all, mut count) = (
        BTreeMap::<(CgroupId, Arc<str>), Series<PackedPoints>>::new(),
        0,
    );
    let mut packer = Packer::new();
    store.samples(&source.recorder, &search, |found| {
        let span = found.passage.span;
        let end = found.ended_at.map_or(span.until, |at| at.min(span.until));
        count += end.saturating_sub(span.from.max(found.found_at)) / step + 1;
        refuse_points_past_the_limit(count)?;
        let id = match found.run == own_run {
            true => found.id,
            false => known
                .get(&found.subject.cgroup)
                .copied()
                .unwrap_or(NO_CGROUP),
        };
        let series = all
            .entry((id, Arc::clone(&found.subject.cgroup)))
            .or_insert_with(|| Series {
                id,
                level: found.level,
                subject: found.subject.clone(),
                step_seconds: millis_to_seconds(step),
                points: PackedPoints::default(),
            });
        (series.points)
            .extend(&mut packer, |add| {
                for_each_point(&found, &search, step, add)
            })
            .map_err(|error| Error::BadRequest(error.to_string()))
    })?;
    Ok(Some(all.into_values().collect()))
}

fn before(time: Timestamp, length: Millis) -> Timestamp {
    let length = SignedDuration::from_millis(length.try_into().unwrap_or(i64::MAX));
    time.checked_sub(length).unwrap_or(Timestamp::MIN)
}

fn for_each_point(
    found: &Found,
    search: &SampleSearch,
    step: Millis,
    visit: &mut dyn FnMut(Point),
) {
    let (wall, span) = (found.wall, found.passage.span);
    let has_ended = found.ended_at.is_some_and(|at| at <= span.until);
    let until = wall.millis(search.until);
    let mut grid = Grid {
        from: span.from,
        to: if has_ended { until } else { span.until },
        step,
        wall,
        has_gap_before: wall.time(span.from) > search.from,
        has_gap_after: false,
    };
    // The step that the window's end cuts is left out, as it is for the present.
    grid.has_gap_after = !has_ended && grid.first_edge_after(span.until) <= until;
    series::for_each_point(&found.passage, found.ended_at, grid, |mut point| {
        let at = (point.unix_ms - wall.zero_unix_ms)
            .unsigned_abs()
            .min(span.until);
        point.resolution_seconds = found
            .passage
            .is_coarse_at(at)
            .then_some(millis_to_seconds(STEP_MS));
        visit(point);
    });
}
