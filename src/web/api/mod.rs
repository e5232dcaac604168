//! The read-only JSON API. The server, a recording and a local tree all answer through this.

mod node_loads;
mod packed_points;
mod query;
mod slowdowns;
mod source;
mod stored_samples;

use std::io::{self, Write};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::analysis::series::{Grid, Points};
use crate::model::{CgroupId, Incident, IncidentKind, Level, Millis, Series, millis_to_seconds};
use crate::recorder::recording::{Export, Request};
use crate::recorder::{CgroupRecord, SharedRecorder};
use crate::store::IncidentSearch;
use query::Query;
pub use source::Source;

pub const RECORDING_ROUTE: &str = "/api/v1/recording";
const SNAPSHOT_ROUTE: &str = "/api/v1/snapshot";
const ROUTES: [&str; 5] = [
    SNAPSHOT_ROUTE,
    "/api/v1/incidents",
    "/api/v1/samples",
    "/api/v1/causes",
    RECORDING_ROUTE,
];

const MAX_POINTS: u64 = 100_000;
/// What a search of the state directory may hold.
const STORED_ANSWER_BYTES: usize = 3 << 20;
const DEFAULT_WINDOW_MS: Millis = 60_000;
const DEFAULT_STEP_MS: Millis = 1000;
const SELECTORS: [&str; 7] = [
    "id",
    "uid",
    "namespace",
    "pod",
    "container",
    "window",
    "end",
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    BadRequest(String),
    #[error("no such route; there are {ROUTES:?}")]
    NoSuchRoute,
}

pub fn answer(source: &Source, path_and_query: &str) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    write(source, path_and_query, &mut body)?
        .map_err(|error| Error::BadRequest(error.to_string()))?;
    Ok(body)
}

/// Writes the answer as it is made, a cgroup at a time. A request is refused before anything is written.
pub fn write(
    source: &Source,
    path_and_query: &str,
    out: &mut dyn Write,
) -> Result<io::Result<()>, Error> {
    let (path, query) = path_and_query
        .split_once('?')
        .unwrap_or((path_and_query, ""));
    Ok(match path.trim_end_matches('/') {
        "/api/v1" => json(out, &serde_json::json!({"routes": ROUTES})),
        SNAPSHOT_ROUTE => json(
            out,
            &source.snapshot_at(Query::parse(query, &[])?.time("at")?)?,
        ),
        "/api/v1/incidents" => json(out, &incidents(source, query)?),
        "/api/v1/samples" => samples(source, query, out)?,
        "/api/v1/causes" => causes(source, query, out)?,
        RECORDING_ROUTE => recording(source, query, out)?,
        _ => return Err(Error::NoSuchRoute),
    })
}

/// About how much memory [`write`] holds for this request, beyond what one cgroup takes.
pub fn held_bytes(source: &Source, path: &str, query: &str) -> usize {
    let has = |names: &[&str]| {
        form_urlencoded::parse(query.as_bytes()).any(|(name, _)| names.contains(&&*name))
    };
    match path.trim_end_matches('/') {
        // A whole recorder is rebuilt, so these go one at a time.
        _ if has(&["at"]) => usize::MAX,
        SNAPSHOT_ROUTE | RECORDING_ROUTE => source.listing_bytes(),
        _ if source.store.is_some() && has(&["window", "end", "since", "before"]) => {
            STORED_ANSWER_BYTES
        }
        _ => 0,
    }
}

fn json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

fn json_list(out: &mut dyn Write, items: impl Iterator<Item: Serialize>) -> io::Result<()> {
    serde_json::Serializer::new(&mut *out).collect_seq(items)?;
    out.write_all(b"\n")
}

fn recording(source: &Source, query: &str, out: &mut dyn Write) -> Result<io::Result<()>, Error> {
    let query = Query::parse(query, &["after", "last_incident", "open_incidents"])?;
    let request = match query.text("after") {
        None => Request::Held,
        Some("now") => Request::Now,
        Some(_) => Request::After {
            at: query
                .value("after", "now, or the last answer's mark")?
                .unwrap_or(0),
            last_incident: query
                .value("last_incident", "an incident's id")?
                .unwrap_or(0),
            open_incidents: query.ids("open_incidents")?,
        },
    };
    let view = source.view(&query)?;
    let export = Export::new(&view.recorder.lock(), &request);
    Ok(export.write(view.histories(&export.ids, export.from), out))
}

fn incidents(source: &Source, query: &str) -> Result<Vec<Arc<Incident>>, Error> {
    let query = Query::parse(
        query,
        &[
            "after",
            "kind",
            "uid",
            "namespace",
            "pod",
            "container",
            "since",
            "before",
        ],
    )?;
    let after: u64 = query.value("after", "an incident's id")?.unwrap_or(0);
    let kind: Option<IncidentKind> =
        query.value("kind", "oom, throttle, memory-high or eviction")?;
    let (since, before) = (query.time("since")?, query.time("before")?);
    let view = source.view(&query)?;
    let at = view.past_run().map(|_| view.recorder.lock().time());
    let admits = |incident: &Incident| {
        incident.id > after
            && kind.is_none_or(|kind| kind == incident.kind)
            && query.matches(&incident.subject)
    };
    let search = IncidentSearch {
        since: since.unwrap_or(Timestamp::MIN),
        until: before.into_iter().chain(at).min().unwrap_or(Timestamp::MAX),
        admits: &admits,
    };
    Ok(
        match source.store.as_ref().filter(|_| since.or(before).is_some()) {
            Some(store) => store
                .incidents(&view.recorder, &search)
                .into_iter()
                .map(Arc::new)
                .collect(),
            None => {
                let held = view.recorder.lock().incidents();
                held.into_iter().filter(|it| search.wants(it)).collect()
            }
        },
    )
}

/// The cgroups and the time that a request is about.
struct Selection {
    ids: Vec<CgroupId>,
    from: Millis,
    to: Millis,
}

impl Selection {
    fn of(
        recorder: &SharedRecorder,
        query: &Query,
        is_wanted: fn(Level) -> bool,
    ) -> Result<Self, Error> {
        let (ids, window) = (
            query.ids("id")?,
            query.duration("window", DEFAULT_WINDOW_MS)?,
        );
        let end = query.time("end")?;
        let recorder = recorder.lock();
        let to = end
            .map_or(Millis::MAX, |end| recorder.wall_clock().millis(end))
            .min(recorder.now());
        let from = to.saturating_sub(window).max(recorder.kept_since()).min(to);
        let is_selected = |record: &&CgroupRecord| {
            let is_named = if ids.is_empty() {
                is_wanted(record.info.level)
            } else {
                ids.contains(&record.info.id)
            };
            let overlaps = record.found_at <= to && record.ended_at.is_none_or(|at| at >= from);
            is_named && overlaps && query.matches(&record.subject())
        };
        let ids = recorder
            .shown_records()
            .into_iter()
            .filter(is_selected)
            .map(|record| record.info.id)
            .collect();
        Ok(Self { ids, from, to })
    }
}

fn samples(source: &Source, query: &str, out: &mut dyn Write) -> Result<io::Result<()>, Error> {
    let query = Query::parse(query, &[&SELECTORS[..], &["step"]].concat())?;
    let view = source.view(&query)?;
    if let Some(series) = stored_samples::answer(source, &view, &query)? {
        return Ok(json(out, &series));
    }
    let recorder = &view.recorder;
    let Selection { ids, from, to } = Selection::of(recorder, &query, |_| true)?;
    let (wall, since) = {
        let recorder = recorder.lock();
        (recorder.wall_clock(), recorder.since)
    };
    let grid = Grid {
        from,
        to,
        step: query.duration("step", DEFAULT_STEP_MS)?,
        wall,
        has_gap_before: from == since,
        has_gap_after: false,
    };
    refuse_points_past_the_limit(((to - from) / grid.step + 1) * ids.len() as u64)?;
    let series = |id| {
        let copy = |record: &CgroupRecord| {
            (
                record.info.level,
                record.subject(),
                record.ended_at,
                record.history.clone(),
            )
        };
        let (level, subject, ended_at, history) = recorder.lock().record(id).map(copy)?;
        let points = Points {
            history,
            ended_at,
            grid,
        };
        Some(Series {
            id,
            level,
            subject,
            step_seconds: millis_to_seconds(grid.step),
            points,
        })
    };
    Ok(json_list(out, ids.into_iter().filter_map(series)))
}

fn refuse_points_past_the_limit(points: u64) -> Result<(), Error> {
    if points > MAX_POINTS {
        return Err(Error::BadRequest(format!(
            "that is {points} points and the limit is {MAX_POINTS}; name a pod, shorten the window or lengthen the step"
        )));
    }
    Ok(())
}

fn causes(source: &Source, query: &str, out: &mut dyn Write) -> Result<io::Result<()>, Error> {
    let query = Query::parse(query, &SELECTORS)?;
    let view = source.view(&query)?;
    let Selection { ids, from, to } =
        Selection::of(&view.recorder, &query, slowdowns::is_workload)?;
    Ok(slowdowns::write(
        &view,
        &source.node_loads,
        &ids,
        from,
        to,
        out,
    ))
}
