//! The read-only JSON API, which docs/api.md describes.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::parameters::{Error, NAMES, Parameters};
use crate::model::Period;
use crate::source::{ExportRequest, IncidentQuery, Local};

pub const RECORDING_ROUTE: &str = "/api/v1/recording";
pub const SAMPLE_PARAMETERS: [&str; 4] = ["id", "window", "end", "step"];

type Written = Result<io::Result<()>, Error>;
type Handler = fn(&Local, &Parameters, &mut dyn Write) -> Written;

/// Each with its parameters besides `at`.
const ROUTES: [(&str, &[&[&str]], Handler); 6] = [
    ("/api/v1/snapshot", &[], snapshot),
    ("/api/v1/coverage", &[], coverage),
    (
        "/api/v1/incidents",
        &[&NAMES, &["after", "kind", "since", "before"]],
        incidents,
    ),
    ("/api/v1/samples", &[&NAMES, &SAMPLE_PARAMETERS], samples),
    (
        "/api/v1/causes",
        &[&NAMES, &["id", "window", "end"]],
        causes,
    ),
    (
        RECORDING_ROUTE,
        &[&["after", "last_incident", "open_incidents"]],
        recording,
    ),
];

pub fn write(source: &Local, path: &str, query: &str, out: &mut dyn Write) -> Written {
    let path = path.trim_end_matches('/');
    if path == "/api/v1" {
        let routes = ROUTES.map(|(route, ..)| route);
        return Ok(json(out, &serde_json::json!({"routes": routes})));
    }
    let route = ROUTES.into_iter().find(|(route, ..)| *route == path);
    let (_, known, handle) = route.ok_or(Error::NoSuchRoute)?;
    let parameters = Parameters::parse(query, &known.concat())?;
    handle(&source.as_of(parameters.time("at")?), &parameters, out)
}

fn json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

fn snapshot(source: &Local, _: &Parameters, out: &mut dyn Write) -> Written {
    Ok(json(out, &source.snapshot()?))
}

fn coverage(source: &Local, _: &Parameters, out: &mut dyn Write) -> Written {
    Ok(json(out, &source.coverage()?))
}

fn incidents(source: &Local, parameters: &Parameters, out: &mut dyn Write) -> Written {
    let query = IncidentQuery {
        selector: parameters.selector()?,
        kind: parameters.value("kind", "oom, throttle, memory-high or eviction")?,
        after: parameters.value("after", "an incident's id")?,
        span: None,
    };
    let (since, before) = (parameters.time("since")?, parameters.time("before")?);
    let period = since.or(before).map(|_| Period {
        from: since.unwrap_or(Timestamp::MIN),
        until: before.unwrap_or(Timestamp::MAX),
    });
    Ok(json(out, &source.incidents(&query, period)?))
}

pub fn samples(source: &Local, parameters: &Parameters, out: &mut dyn Write) -> Written {
    let series = source.series(&parameters.sample_query()?)?;
    let written = serde_json::Serializer::new(&mut *out).collect_seq(series);
    Ok((written.map_err(io::Error::from)).and_then(|()| out.write_all(b"\n")))
}

fn causes(source: &Local, parameters: &Parameters, out: &mut dyn Write) -> Written {
    let slowdowns = source.slowdowns(&parameters.selector()?, parameters.span()?)?;
    Ok(json(out, &slowdowns))
}

fn recording(source: &Local, parameters: &Parameters, out: &mut dyn Write) -> Written {
    let number = |name, expected| Ok::<_, Error>(parameters.value(name, expected)?.unwrap_or(0));
    let request = match parameters.text("after") {
        None => ExportRequest::Held,
        Some("now") => ExportRequest::Now,
        Some(_) => ExportRequest::After {
            at: number("after", "now, or the last answer's mark")?,
            last_incident: number("last_incident", "an incident's id")?,
            open_incidents: parameters.ids("open_incidents")?,
        },
    };
    Ok(source.export(&request, out)?)
}
