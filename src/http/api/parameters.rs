//! A request's parameters, checked.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::{CgroupId, text};
use crate::source::{Refusal, SampleQuery, Selector, Span};

pub const NAMES: [&str; 4] = ["uid", "namespace", "pod", "container"];
const DEFAULT_WINDOW: Duration = Duration::from_secs(60);
const DEFAULT_STEP: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    BadRequest(String),
    #[error("no such route; /api/v1 lists them all, such as /api/v1/incidents")]
    NoSuchRoute,
}

impl From<Refusal> for Error {
    fn from(Refusal(why): Refusal) -> Self {
        Self::BadRequest(why)
    }
}

#[derive(Debug)]
pub struct Parameters(BTreeMap<String, String>);

/// The path, and the query.
pub fn split(address: &str) -> (&str, &str) {
    address.split_once('?').unwrap_or((address, ""))
}

impl Parameters {
    pub fn unchecked(text: &str) -> Self {
        Self(
            form_urlencoded::parse(text.as_bytes())
                .into_owned()
                .collect(),
        )
    }

    /// A misspelt parameter is refused, since ignoring it would answer another question.
    /// Every route knows `at`.
    pub fn parse(text: &str, known: &[&str]) -> Result<Self, Error> {
        let Self(pairs) = Self::unchecked(text);
        let known = [known, &["at"]].concat();
        match pairs.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(Error::BadRequest(format!(
                "unknown parameter {name:?}; this route takes {known:?}"
            ))),
            None => Ok(Self(pairs)),
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub fn value<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, Error> {
        self.text(name)
            .map(|text| text.parse().map_err(|_| invalid(name, text, expected)))
            .transpose()
    }

    pub fn time(&self, name: &str) -> Result<Option<Timestamp>, Error> {
        self.value(name, "a time such as 2026-01-31T08:00:00Z")
    }

    pub fn ids(&self, name: &str) -> Result<Vec<CgroupId>, Error> {
        let list = self.text(name).into_iter().flat_map(|list| list.split(','));
        list.map(|id| {
            id.parse()
                .map_err(|_| invalid(name, id, "whole numbers with commas between"))
        })
        .collect()
    }

    fn duration(&self, name: &str, default: Duration) -> Result<Duration, Error> {
        let Some(text) = self.text(name) else {
            return Ok(default);
        };
        match text::parse_duration(text) {
            Ok(duration) if duration.as_millis() > 0 => Ok(duration),
            _ => Err(invalid(name, text, "a length of time such as 100ms or 5m")),
        }
    }

    pub fn selector(&self) -> Result<Selector, Error> {
        let [uid, namespace, pod, container] = NAMES.map(|name| self.text(name).map(String::from));
        Ok(Selector {
            ids: self.ids("id")?,
            uid,
            namespace,
            pod,
            container,
        })
    }

    pub fn span(&self) -> Result<Span, Error> {
        Ok(Span {
            window: self.duration("window", DEFAULT_WINDOW)?,
            end: self.time("end")?,
        })
    }

    pub fn sample_query(&self) -> Result<SampleQuery, Error> {
        Ok(SampleQuery {
            selector: self.selector()?,
            span: self.span()?,
            step: self.duration("step", DEFAULT_STEP)?,
        })
    }
}

fn invalid(name: &str, value: &str, expected: &str) -> Error {
    Error::BadRequest(format!("{name} is {value:?}, but must be {expected}"))
}
