//! An explanation as a web page in one file.

use serde::Serialize;

use super::text::{self, Section};
use crate::analysis::explain::{Explained, Explanation};
use crate::cli::console::Console;
use crate::client::Report;
use crate::model::{Cgroup, Incident, Series};
use crate::web::page;

#[derive(Serialize)]
struct Saved<'a> {
    title: String,
    explanation: &'a Explanation,
    labels: Vec<&'static str>,
    sections: Vec<Section>,
    others: Vec<[String; 2]>,
    cgroups: Vec<&'a Cgroup>,
    series: Vec<&'a Series>,
    incidents: &'a [Incident],
}

/// The page for the worst pod, as a file that loads nothing.
pub fn html(report: &Report) -> anyhow::Result<String> {
    let Some((
        Explained {
            explanation, case, ..
        },
        others,
    )) = report.pods.split_first()
    else {
        return Ok(String::new());
    };
    let data = Saved {
        title: text::title(explanation),
        explanation,
        labels: explanation
            .findings
            .iter()
            .map(|finding| finding.verdict.label())
            .collect(),
        sections: text::story(explanation)
            .into_iter()
            .chain(text::sections(explanation))
            .collect(),
        others: others
            .iter()
            .map(|other| &other.explanation)
            .map(|other| [other.name(), other.verdict.label().to_owned()])
            .collect(),
        cgroups: case
            .containers
            .iter()
            .flat_map(|container| &container.runs)
            .collect(),
        series: case
            .containers
            .iter()
            .flat_map(|container| &container.series)
            .collect(),
        incidents: &case.incidents,
    };
    let mut plain = Vec::new();
    text::explanations(&mut Console::plain(&mut plain), report, true)?;
    page::standalone(&data, &String::from_utf8_lossy(&plain))
}
