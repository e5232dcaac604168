//! Samples of a time that the recorder no longer holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Local;
use super::view::View;
use crate::analysis::series::{self, Grid, across_gap};
use crate::archive::store::{Found, Passage, STEP_MS, SampleSearch, Unanswered};
use crate::model::{
    CgroupId, Millis, NO_CGROUP, Period, Point, Series, Subject, millis_to_seconds,
};
use crate::source::query::SampleQuery;

/// One cgroup's samples in each run of the agent that saw it, oldest first.
#[derive(Default)]
pub struct StoredPoints {
    runs: Vec<Found>,
    grid: Option<(Period, Millis)>,
}

/// `None` if the recorder holds all that there is of the window.
pub fn search(
    source: &Local,
    view: &View,
    query: &SampleQuery,
    step: Millis,
    most_points: u64,
) -> Result<Option<Vec<Series<StoredPoints>>>, Unanswered> {
    let (Some(store), selector) = (&source.store, &query.selector) else {
        return Ok(None);
    };
    if view.past_run().is_none() && source.holds(query.span) {
        return Ok(None);
    }
    let recorder = view.recorder.lock();
    let period = query.span.period(recorder.time());
    // Ids last only for a run of the agent, and a cgroup is known across runs by its path.
    let ids = &selector.ids;
    let known: BTreeMap<Arc<str>, CgroupId> = (recorder.shown_records().into_iter())
        .filter(|record| ids.is_empty() || ids.contains(&record.info.id))
        .map(|record| (Arc::clone(&record.info.path), record.info.id))
        .collect();
    drop(recorder);

    let own_run = view.past_run().unwrap_or(store.run());
    let admits = |run, id, subject: &Subject| match run == own_run {
        true => selector.admits(id, subject),
        false => {
            (ids.is_empty() || known.contains_key(&subject.cgroup)) && selector.matches(subject)
        }
    };
    let names = match ids.is_empty() {
        true => Vec::from_iter(selector.first_name().map(String::from)),
        false => known.keys().map(ToString::to_string).collect(),
    };
    let search = SampleSearch {
        period,
        step,
        most_points,
        names,
        admits: &admits,
        is_cancelled: &|| source.cancel.is_cancelled(),
    };
    let mut all = BTreeMap::<(CgroupId, Arc<str>), Series<StoredPoints>>::new();
    for found in store.samples(&source.recorder, &search)? {
        let id = match found.run == own_run {
            true => found.id,
            false => (known.get(&found.subject.cgroup).copied()).unwrap_or(NO_CGROUP),
        };
        let series = all
            .entry((id, Arc::clone(&found.subject.cgroup)))
            .or_insert_with(|| Series {
                id,
                level: found.level,
                subject: found.subject.clone(),
                step_seconds: millis_to_seconds(step),
                points: StoredPoints {
                    runs: Vec::with_capacity(1),
                    grid: Some((period, step)),
                },
            });
        series.points.runs.push(found);
    }
    Ok(Some(all.into_values().collect()))
}

impl StoredPoints {
    /// After a clock was set back, a time can come twice, and the later is taken.
    pub fn for_each(&self, mut visit: impl FnMut(Point)) {
        let Some((period, step)) = self.grid else {
            return;
        };
        let mut parts = Vec::new();
        for found in &self.runs {
            let passages = found.passages().into_iter();
            parts.extend(passages.map(|it| (found, grid_of(found, &it, period, step), it)));
        }
        let mut held: Option<Point> = None;
        for (index, (found, grid, passage)) in parts.iter().enumerate() {
            let later = parts[index + 1..].iter().map(|(_, grid, _)| grid);
            let taken_over = (later.map(|it| it.wall.unix_ms(it.first_edge_after(it.from)))).min();
            series::for_each_point(passage, found.ended_at, *grid, |mut point| {
                if taken_over.is_some_and(|from| point.unix_ms > from) {
                    return;
                }
                let at = (point.unix_ms - grid.wall.zero_unix_ms).unsigned_abs();
                let is_coarse = passage.is_coarse_at(at.min(passage.span.until));
                point.resolution_seconds = is_coarse.then_some(millis_to_seconds(STEP_MS));
                held = Some(match held.take() {
                    Some(held) if held.unix_ms == point.unix_ms => {
                        across_gap(&held, &point).unwrap_or(point)
                    }
                    earlier => {
                        earlier.into_iter().for_each(&mut visit);
                        point
                    }
                });
            });
        }
        held.into_iter().for_each(visit);
    }
}

fn grid_of(found: &Found, passage: &Passage, period: Period, step: Millis) -> Grid {
    let (wall, span) = (found.wall, passage.span);
    let has_ended = found.ended_at.is_some_and(|at| at <= span.until);
    let until = wall.millis(period.until);
    let mut grid = Grid {
        from: span.from,
        to: if has_ended { until } else { span.until },
        step,
        wall,
        has_gap_before: wall.time(span.from) > period.from,
        has_gap_after: false,
    };
    // The step that the window's end cuts is left out, as it is for the present.
    grid.has_gap_after = !has_ended && grid.first_edge_after(span.until) <= until;
    grid
}
