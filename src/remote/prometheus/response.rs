//! Reading the query API's answers, and sorting its failures by what to do next.

use std::collections::BTreeMap;
use std::io::Read;

use http::response::Parts;
use http::{StatusCode, header};
use serde::{Deserialize, Deserializer};

use super::Error;
use crate::model::text;

/// Of all the answers under way together, and of one unpacked. Queries are planned to stay far below it.
pub const MAX_BYTES: usize = 128 << 20;

/// In Unix seconds. It keeps sums and differences of times from overflowing.
const LATEST_TIME: f64 = 1e12;

/// How the servers word a query that is over one of their limits.
const OVER_A_LIMIT: [&str; 9] = [
    "err-mimir-max",
    "violated",
    "too many",
    "exceed",
    "timed out",
    "timeout",
    "deadline",
    "-search.max",
    "too long",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// Unix seconds.
    pub at: i64,
    pub value: f64,
}

#[derive(Debug, Deserialize)]
#[serde(from = "RawSeries")]
pub struct Series {
    labels: BTreeMap<String, String>,
    /// Oldest first, and all finite.
    pub points: Vec<Point>,
    /// It also had values that are not finite.
    pub has_non_finite: bool,
}

#[derive(Deserialize)]
struct RawSeries {
    metric: BTreeMap<String, String>,
    #[serde(default)]
    values: Vec<RawPoint>,
    value: Option<RawPoint>,
}

#[derive(Deserialize)]
struct RawPoint(f64, #[serde(deserialize_with = "number")] f64);

fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(<&str>::deserialize(deserializer)?
        .parse()
        .unwrap_or(f64::NAN))
}

impl From<RawSeries> for Series {
    fn from(mut raw: RawSeries) -> Self {
        raw.values.extend(raw.value);
        let point = |&RawPoint(at, value): &RawPoint| {
            let at = at.round().clamp(0.0, LATEST_TIME) as i64;
            value.is_finite().then_some(Point { at, value })
        };
        let points: Vec<Point> = raw.values.iter().filter_map(point).collect();
        Self {
            labels: raw.metric,
            has_non_finite: points.len() < raw.values.len(),
            points,
        }
    }
}

impl Series {
    pub fn label_names(&self) -> impl Iterator<Item = &str> {
        self.labels.keys().map(String::as_str)
    }

    /// As in PromQL, a missing label is an empty one.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    pub fn value(&self) -> Option<f64> {
        self.points.last().map(|point| point.value)
    }
}

#[derive(Debug, Default)]
pub struct Answer {
    pub series: Vec<Series>,
    /// Why the server thinks that data is missing, if it does.
    pub incomplete: Option<String>,
}

#[derive(Deserialize)]
struct Envelope {
    status: String,
    data: Option<Data>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    #[serde(rename = "isPartial", default)]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data {
    result: Option<Vec<Series>>,
}

pub fn oversized() -> Error {
    Error::TooLarge(format!(
        "the answers are larger than the limit of {}; lower --concurrency",
        text::bytes(MAX_BYTES as f64)
    ))
}

pub fn read(head: &Parts, body: &[u8]) -> Result<Answer, Error> {
    if head
        .headers
        .get(header::CONTENT_ENCODING)
        .is_none_or(|encoding| encoding != "gzip")
    {
        return parse(head.status, body);
    }
    let mut unpacked = Vec::new();
    match flate2::read::MultiGzDecoder::new(body)
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut unpacked)
    {
        Ok(..=MAX_BYTES) => parse(head.status, &unpacked),
        Ok(_) => Err(oversized()),
        Err(error) => Err(Error::Busy(format!("a damaged answer: {error}"))),
    }
}

fn parse(status: StatusCode, body: &[u8]) -> Result<Answer, Error> {
    match serde_json::from_slice::<Envelope>(body) {
        Ok(envelope) if envelope.status == "success" => Ok(answer(envelope)),
        Ok(envelope) => Err(failure(status, &envelope.error.unwrap_or_default())),
        Err(error) if status.is_success() && error.is_eof() && !body.is_empty() => {
            Err(Error::Busy("the answer was cut short".into()))
        }
        Err(_) if status.is_success() => Err(Error::Refused(
            "the answer is not from a Prometheus query API; check the URL's path".into(),
        )),
        Err(_) => Err(failure(status, &String::from_utf8_lossy(body))),
    }
}

fn answer(envelope: Envelope) -> Answer {
    // Remarks on the expression itself start with "PromQL"; the others come from a failing store.
    let warning = envelope
        .warnings
        .into_iter()
        .flatten()
        .find(|warning| !warning.starts_with("PromQL "));
    let flagged = envelope
        .is_partial
        .then(|| "the server marked its answer as partial".to_owned());
    let mut series = envelope
        .data
        .and_then(|data| data.result)
        .unwrap_or_default();
    series.retain(|series| !series.points.is_empty() || series.has_non_finite);
    Answer {
        series,
        incomplete: warning.map(|warning| excerpt(&warning)).or(flagged),
    }
}

fn failure(status: StatusCode, body: &str) -> Error {
    let said = excerpt(body);
    let message = if said.is_empty() || said.starts_with('<') {
        format!("HTTP {status}")
    } else {
        format!("HTTP {status}: {said}")
    };
    let whole = body.to_lowercase();
    let over_a_limit = OVER_A_LIMIT.iter().any(|words| whole.contains(words));
    match status.as_u16() {
        403 if whole.contains("missing authentication token") => Error::Refused(format!(
            "{message}; Amazon's managed Prometheus wants signed requests, so go through aws-sigv4-proxy"
        )),
        401 | 403 => Error::Refused(format!(
            "{message}; check --bearer-token-file, --basic-auth or --header"
        )),
        404 | 405 => Error::Refused(format!(
            "{message}; give the URL under which /api/v1/query is found"
        )),
        300..=399 => Error::Refused(format!(
            "{message}; give the URL that it leads to, or credentials"
        )),
        408 | 429 => Error::Busy(message),
        413 | 504 => Error::TooLarge(message),
        _ if over_a_limit => Error::TooLarge(message),
        500.. => Error::Busy(message),
        _ => Error::Refused(message),
    }
}

/// The end of a long text: VictoriaMetrics repeats the whole query before it gives the cause.
fn excerpt(text: &str) -> String {
    let text = text.trim();
    match text.char_indices().nth_back(300) {
        Some((at, _)) if !text.starts_with('<') => format!("…{}", text::printable(&text[at..])),
        Some(_) => "<".into(),
        None => text::printable(text).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(status: u16, body: &str) -> Result<Answer, Error> {
        parse(StatusCode::from_u16(status).unwrap(), body.as_bytes())
    }

    #[test]
    fn vectors_and_matrices_read_alike_and_lose_what_is_not_finite() {
        let body = r#"{"status":"success","data":{"result":[
            {"metric":{"pod":"a"},"value":[60.0,"2"]},
            {"metric":{},"values":[[60,"NaN"],[120,"1e3"],[180,"+Inf"]]},
            {"metric":{},"value":[60,"NaN"]}]}}"#;
        let series = parsed(200, body).unwrap().series;
        let points: Vec<_> = series
            .iter()
            .map(|series| (series.label("pod"), &series.points[..]))
            .collect();
        let point = |at, value| [Point { at, value }];
        assert_eq!(
            points,
            [
                ("a", &point(60, 2.0)[..]),
                ("", &point(120, 1000.0)[..]),
                ("", &[][..])
            ]
        );
        let flags = Vec::from_iter(series.iter().map(|series| series.has_non_finite));
        assert_eq!(flags, [false, true, true]);
    }

    #[test]
    fn only_warnings_about_data_make_an_answer_incomplete() {
        let incomplete = |extra| {
            parsed(200, &format!(r#"{{"status":"success",{extra}}}"#))
                .unwrap()
                .incomplete
        };
        assert_eq!(
            incomplete(r#""warnings":["PromQL info: might not be a counter"]"#),
            None
        );
        assert_eq!(
            incomplete(r#""warnings":["store 3 is down"]"#).unwrap(),
            "store 3 is down"
        );
        assert!(incomplete(r#""isPartial":true"#).is_some());
    }

    #[test]
    fn failures_are_sorted_by_remedy() {
        let error = |said| format!(r#"{{"status":"error","error":"{said}"}}"#);
        assert!(matches!(
            parsed(422, &error("would load too many samples")),
            Err(Error::TooLarge(_))
        ));
        assert!(matches!(
            parsed(503, &error("query timed out")),
            Err(Error::TooLarge(_))
        ));
        assert!(matches!(
            parsed(429, "too many requests"),
            Err(Error::Busy(_))
        ));
        assert!(matches!(parsed(502, "<html>"), Err(Error::Busy(_))));
        assert!(matches!(
            parsed(200, r#"{"status":"succ"#),
            Err(Error::Busy(_))
        ));
        assert!(matches!(parsed(200, "<html>"), Err(Error::Refused(_))));
        let query = "max by (pod) ".repeat(100);
        let late = format!("error when executing query={query}: the series exceed 5");
        assert!(matches!(
            parsed(422, &late),
            Err(Error::TooLarge(said)) if said.ends_with("exceed 5") && said.len() < 400
        ));
        assert!(matches!(parsed(401, ""), Err(Error::Refused(_))));
    }
}
