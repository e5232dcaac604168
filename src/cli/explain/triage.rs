//! Every workload in trouble, one line each.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use crate::analysis::explain::brief::{self, Brief, Row};
use crate::analysis::explain::{AGENT_ADDS, Explained, Verdict};
use crate::cli::console::{Console, Tone};
use crate::client::{Report, spelling};
use crate::model::text::{count, counted, seconds};

/// An agent that is younger than this may have missed a kill that would still be listed.
const RECENT_SECONDS: f64 = 3600.0;

fn target(Row { worst, .. }: &Row) -> String {
    spelling(&worst.workload).unwrap_or_else(|| worst.pod.to_string())
}

pub fn write(out: &mut Console<impl Write>, report: &Report, is_verbose: bool) -> io::Result<()> {
    let briefs: Vec<Brief> = report.pods.iter().map(Brief::of).collect();
    let rows = brief::rows(&briefs);
    let troubled = rows.iter().filter(|row| row.in_trouble > 0).count();
    let place = report
        .namespace
        .as_ref()
        .map(|name| format!(" in namespace {name}"));
    let is_replayed = report
        .pods
        .iter()
        .any(|pod| pod.explanation.recording.is_some());
    let place = place.unwrap_or_default()
        + if is_replayed {
            " (from a recording)"
        } else {
            ""
        };
    let (all, unknowns) = (count(rows.len(), "workload"), unknowns(report));
    match troubled {
        0 if unknowns.is_empty() => {
            out.line(Tone::Good, &format!("No trouble in {all}{place}."))?
        }
        0 => out.line(
            Tone::Warning,
            &format!("No trouble in what was seen of {all}{place}."),
        )?,
        _ => out.line(
            Tone::Bad,
            &format!("Trouble in {troubled} of {all}{place}, worst first:"),
        )?,
    }
    let shown = &rows[..if is_verbose { rows.len() } else { troubled }];
    let first_column = usize::from(report.namespace.is_some());
    let cells = |row: &Row| {
        let pod = row.worst;
        let cells = [
            pod.namespace.as_deref().unwrap_or_default().to_owned(),
            target(row),
            format!("{} of {}", row.in_trouble, row.pods),
            pod.label.clone(),
            pod.summary.clone(),
        ];
        cells[first_column..].to_vec()
    };
    if !shown.is_empty() {
        out.blank()?;
        let header = ["NAMESPACE", "WORKLOAD", "PODS", "VERDICT", "ROOT CAUSE"];
        out.table(
            &header[first_column..],
            &Vec::from_iter(shown.iter().map(cells)),
        )?;
    }
    super::text::not_seen(out, &unknowns)?;
    if let Some(worst) = rows.first().filter(|_| troubled > 0) {
        let namespace = worst
            .worst
            .namespace
            .as_ref()
            .map(|name| format!(" -n {name}"));
        let command = format!(
            "cgsight explain {}{}",
            target(worst),
            namespace.unwrap_or_default()
        );
        out.blank()?;
        out.line(
            Tone::Plain,
            &format!("For the evidence and what to change: {command}"),
        )?;
    }
    Ok(())
}

/// What the list as a whole may be missing.
pub fn unknowns(report: &Report) -> Vec<String> {
    let (mut errors, mut partly_seen) = (BTreeMap::<&str, usize>::new(), BTreeSet::new());
    let mut youngest_agent = None::<f64>;
    for Explained {
        explanation, case, ..
    } in &report.pods
    {
        if let Some(error) = &case.agent_error {
            *errors.entry(error).or_default() += 1;
        } else if !explanation.gaps.is_empty() || explanation.verdict == Verdict::Unknown {
            partly_seen.insert(explanation.name());
        }
        let age = explanation
            .seen_since
            .map(|since| explanation.time.duration_since(since).as_secs_f64());
        youngest_agent = youngest_agent.into_iter().chain(age).reduce(f64::min);
    }
    let mut unknowns: Vec<String> = (errors.iter())
        .map(|(error, &pods)| {
            format!(
                "{} judged by status and events alone: {error}.",
                counted(pods, "pod is", "pods are")
            )
        })
        .collect();
    unknowns.extend((!errors.is_empty()).then(|| AGENT_ADDS.to_owned()));
    if !partly_seen.is_empty() {
        let named = Vec::from_iter(partly_seen.iter().take(3).map(String::as_str)).join(", ");
        unknowns.push(format!(
            "Too little could be read to judge {}, such as {named}.",
            count(partly_seen.len(), "pod")
        ));
    }
    unknowns.extend(
        youngest_agent
            .filter(|&age| age < RECENT_SECONDS)
            .map(|age| {
                format!(
                    "Samples go back only {}. Before that, only what the pods' status \
         keeps is known.",
                    seconds(age.max(1.0).round())
                )
            }),
    );
    unknowns.extend(report.unread.iter().cloned());
    unknowns
}
