//! An explanation as a web page in one file.

use serde::Serialize;

use super::text::{self, Section};
use crate::analysis::explain::{Explanation, PodEvidence};
use crate::cli::console::Console;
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

/// The page for one pod, as a file that loads nothing. `case` is that of the first explanation.
pub fn html(case: &PodEvidence, worst_first: &[Explanation]) -> anyhow::Result<String> {
    let Some((explanation, others)) = worst_first.split_first() else {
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
        sections: text::sections(explanation),
        others: others
            .iter()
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
    text::explanations(&mut Console::plain(&mut plain), worst_first)?;
    page::standalone(&data, &String::from_utf8_lossy(&plain))
}
