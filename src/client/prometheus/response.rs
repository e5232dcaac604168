//! Reading the query API's answers, and sorting its failures by what to do next.

use std::collections::BTreeMap;
use std::io::Read;

use http::response::Parts;
use http::{StatusCode, header};
use serde::{Deserialize, Deserializer};

use super::Error;
use crate::model::text;

/// Of one answer, packed or unpacked. Queries are planned to stay a hundred times below it.
pub const MAX_BYTES: usize = 256 << 20;

/// How the servers word a query that is over one of their limits.
const OVER_A_LIMIT: [&str; 7] = [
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
pub struct Series {
    #[serde(rename = "metric")]
    labels: BTreeMap<String, String>,
    /// Oldest first, and all finite.
    #[serde(
        rename = "values",
        alias = "value",
        default,
        deserialize_with = "points"
    )]
    pub points: Vec<Point>,
}

impl Series {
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

/// Reads `[[time, "value"], …]`, or an instant query's lone `[time, "value"]`.
fn points<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Point>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Item<'a> {
        Pair(f64, &'a str),
        Time(f64),
        Value(&'a str),
    }
    let point = |at: f64, value: &str| {
        let value = value.parse().ok().filter(|value: &f64| value.is_finite())?;
        Some(Point {
            at: at.round() as i64,
            value,
        })
    };
    let items = Vec::<Item>::deserialize(deserializer)?;
    if let [Item::Time(at), Item::Value(value)] = items[..] {
        return Ok(point(at, value).into_iter().collect());
    }
    let pair = |item| {
        if let Item::Pair(at, value) = item {
            point(at, value)
        } else {
            None
        }
    };
    Ok(items.into_iter().filter_map(pair).collect())
}

pub fn oversized() -> Error {
    Error::TooLarge(format!(
        "the answer is larger than the limit of {}",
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
    series.retain(|series| !series.points.is_empty());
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
    let over_a_limit = OVER_A_LIMIT
        .iter()
        .any(|words| said.to_lowercase().contains(words));
    match status.as_u16() {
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

fn excerpt(text: &str) -> String {
    text::printable(&text.trim().chars().take(200).collect::<String>()).into_owned()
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
            [("a", &point(60, 2.0)[..]), ("", &point(120, 1000.0)[..])]
        );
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
        assert!(matches!(parsed(401, ""), Err(Error::Refused(_))));
    }
}
