//! One line of `doctor`'s report.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It works, with less than everything.
    Note,
    Problem,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Note => "note",
            Self::Problem => "PROBLEM",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub finding: String,
    pub fix: Option<String>,
}

impl Check {
    pub fn ok(name: &'static str, finding: impl Into<String>) -> Self {
        Self {
            name,
            status: Status::Ok,
            finding: finding.into(),
            fix: None,
        }
    }

    /// The project's messages put the fix after a semicolon.
    pub fn lacking(name: &'static str, status: Status, message: &str) -> Self {
        let (finding, fix) = message
            .split_once("; ")
            .map_or((message, None), |(cause, fix)| (cause, Some(fix)));
        Self {
            name,
            status,
            finding: finding.to_owned(),
            fix: fix.map(str::to_owned),
        }
    }

    pub fn note(name: &'static str, message: &str) -> Self {
        Self::lacking(name, Status::Note, message)
    }

    pub fn problem(name: &'static str, message: &str) -> Self {
        Self::lacking(name, Status::Problem, message)
    }

    pub fn failed(name: &'static str, error: &anyhow::Error) -> Self {
        Self::problem(name, &format!("{error:#}"))
    }
}
