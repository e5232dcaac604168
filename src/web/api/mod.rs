//! The read-only JSON API. The server, a recording and a local tree all answer through this.

mod query;

use std::cell::LazyCell;

use jiff::Timestamp;
use serde::Serialize;

use crate::analysis::series::{self, Grid};
use crate::analysis::slowdown::{self, NodeLoad, Stretch};
use crate::model::cpu::{Quota, Quotas};
use crate::model::{
    CgroupId, Field, IncidentKind, Level, Millis, Neighbour, Series, Slowdown, millis_to_seconds,
};
use crate::recorder::history::HISTORY_MS;
use crate::recorder::recording::{Export, Request};
use crate::recorder::{CgroupRecord, SharedRecorder};
use query::Query;

pub const RECORDING_ROUTE: &str = "/api/v1/recording";
const ROUTES: [&str; 5] = [
    "/api/v1/snapshot",
    "/api/v1/incidents",
    "/api/v1/samples",
    "/api/v1/causes",
    RECORDING_ROUTE,
];

const MAX_POINTS: u64 = 100_000;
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

pub fn answer(recorder: &SharedRecorder, path_and_query: &str) -> Result<Vec<u8>, Error> {
    let (path, query) = path_and_query
        .split_once('?')
        .unwrap_or((path_and_query, ""));
    match path.trim_end_matches('/') {
        "/api/v1" => json(&serde_json::json!({"routes": ROUTES})),
        "/api/v1/snapshot" => {
            Query::parse(query, &[])?;
            let snapshot = recorder.lock().snapshot();
            json(&snapshot)
        }
        "/api/v1/incidents" => incidents(recorder, query),
        "/api/v1/samples" => json(&samples(recorder, query)?),
        "/api/v1/causes" => json(&causes(recorder, query)?),
        RECORDING_ROUTE => Ok(recording(recorder, query)?.flatten().collect()),
        _ => Err(Error::NoSuchRoute),
    }
}

fn json(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let mut body =
        serde_json::to_vec(value).map_err(|error| Error::BadRequest(error.to_string()))?;
    body.push(b'\n');
    Ok(body)
}

pub fn recording(recorder: &SharedRecorder, query: &str) -> Result<Export, Error> {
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
    Ok(Export::new(recorder, &request))
}

fn incidents(recorder: &SharedRecorder, query: &str) -> Result<Vec<u8>, Error> {
    let query = Query::parse(
        query,
        &["after", "kind", "uid", "namespace", "pod", "container"],
    )?;
    let after: u64 = query.value("after", "an incident's id")?.unwrap_or(0);
    let kind: Option<IncidentKind> =
        query.value("kind", "oom, throttle, memory-high or eviction")?;
    let mut incidents = recorder.lock().incidents();
    incidents.retain(|incident| {
        incident.id > after
            && kind.is_none_or(|kind| kind == incident.kind)
            && query.matches(&incident.subject)
    });
    json(&incidents)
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
        let (ids, window) = (query.ids("id")?, query.duration("window", 60_000)?);
        let end: Option<Timestamp> = query.value("end", "a time such as 2026-01-31T08:00:00Z")?;
        let recorder = recorder.lock();
        let to = end
            .map_or(Millis::MAX, |end| recorder.wall_clock().millis(end))
            .min(recorder.now());
        let kept_since = recorder
            .now()
            .saturating_sub(HISTORY_MS)
            .max(recorder.since);
        let from = to.saturating_sub(window).max(kept_since).min(to);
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

fn samples(recorder: &SharedRecorder, query: &str) -> Result<Vec<Series>, Error> {
    let query = Query::parse(query, &[&SELECTORS[..], &["step"]].concat())?;
    let Selection { ids, from, to } = Selection::of(recorder, &query, |_| true)?;
    let grid = Grid {
        from,
        to,
        step: query.duration("step", 1000)?,
        wall: recorder.lock().wall_clock(),
    };
    let points = ((to - from) / grid.step + 1) * ids.len() as u64;
    if points > MAX_POINTS {
        return Err(Error::BadRequest(format!(
            "that is {points} points and the limit is {MAX_POINTS}; name a pod, shorten the window or lengthen the step"
        )));
    }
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
        let points = series::points(&history, ended_at, grid);
        Some(Series {
            id,
            level,
            subject,
            step_seconds: millis_to_seconds(grid.step),
            points,
        })
    };
    Ok(ids.into_iter().filter_map(series).collect())
}

fn causes(recorder: &SharedRecorder, query: &str) -> Result<Vec<Slowdown>, Error> {
    let query = Query::parse(query, &SELECTORS)?;
    let Selection { ids, from, to } = Selection::of(recorder, &query, is_workload)?;
    let load = LazyCell::new(|| node_load(recorder, from, to));
    let wall = recorder.lock().wall_clock();
    let stretches = ids
        .into_iter()
        .filter_map(|id| stretch(recorder, id, from, to));
    Ok(stretches
        .map(|stretch| slowdown::explain(&stretch, wall, || &load))
        .collect())
}

fn is_workload(level: Level) -> bool {
    matches!(level, Level::Container | Level::Service)
}

fn node_load(shared: &SharedRecorder, from: Millis, to: Millis) -> NodeLoad {
    let recorder = shared.lock();
    let ids: Vec<_> = (recorder.shown_records().into_iter())
        .filter(|record| {
            is_workload(record.info.level) && record.ended_at.is_none_or(|at| at >= from)
        })
        .map(|record| record.info.id)
        .collect();
    let capacity_cores = recorder.host.capacity.cpu_cores;
    drop(recorder);
    let neighbour = |id| {
        let copy = |record: &CgroupRecord| (record.subject(), record.history.clone());
        let (subject, history) = shared.lock().record(id).map(copy)?;
        let (first, last) = history.ends(from, to)?;
        let used_usec = last.reading.rise(&first.reading, Field::UsageUsec)?;
        let cpu_cores = used_usec as f64 / 1000.0 / (to - from).max(1) as f64;
        Some((id, Neighbour { subject, cpu_cores }))
    };
    NodeLoad::new(
        ids.into_iter().filter_map(neighbour).collect(),
        capacity_cores,
    )
}

fn stretch(shared: &SharedRecorder, id: CgroupId, from: Millis, to: Millis) -> Option<Stretch> {
    let recorder = shared.lock();
    let record = recorder.record(id)?;
    let (subject, history) = (record.subject(), record.history.clone());
    let (to, is_inherited) = (
        to.min(record.ended_at.unwrap_or(to)),
        record.inherits_pod_quota(),
    );
    let spec_limit_cores = record.spec().and_then(|spec| spec.limits.cpu_cores);
    let pod_history = recorder.pod_of(record).map(|pod| pod.history.clone());
    drop(recorder);

    // A change of either limit starts both over.
    let mut own = history.passage(from, to)?;
    let mut from = from.max(own.first.at);
    let pod = pod_history.and_then(|pod| pod.passage(from, to));
    if let Some(pod) = pod.as_ref().filter(|pod| pod.is_since_resize) {
        from = pod.first.at;
        own = history.passage(from, to)?;
        own.is_since_resize = true;
    }
    let quotas = Quotas {
        own: Quota::of(&own.last.reading),
        pod: pod
            .as_ref()
            .map(|pod| Quota::of(&pod.last.reading))
            .unwrap_or_default(),
        is_inherited,
    };
    Some(Stretch {
        id,
        subject,
        from,
        to,
        own,
        pod,
        quotas,
        spec_limit_cores,
    })
}
