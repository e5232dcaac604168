//! Every workload in trouble, one line each.

use std::io::{self, Write};

use crate::analysis::advice::patch::command;
use crate::analysis::explain::brief::{self, Row};
use crate::analysis::explain::{Claim, NODE_KIND};
use crate::cli::console::{Console, Tone};
use crate::model::text::count;
use crate::report::Report;
use crate::source::spelling;

/// Flags that `cgsight node` does not take.
const EXPLAINS_OWN: [&str; 4] = ["--objects", "--node", "--window", "--prometheus"];

fn target(Row { worst, .. }: &Row) -> String {
    let whole = || {
        format!(
            "{}/{}",
            worst.workload.kind.to_lowercase(),
            worst.workload.name
        )
    };
    spelling(&worst.workload).unwrap_or_else(|| {
        if worst.pod.is_empty() {
            whole()
        } else {
            worst.pod.to_string()
        }
    })
}

/// `flags` choose the evidence that was read.
pub fn write(
    out: &mut Console<impl Write>,
    report: &Report,
    is_verbose: bool,
    flags: &[String],
) -> io::Result<()> {
    let briefs = report.briefs();
    let rows = brief::rows(&briefs);
    let troubled = rows.iter().filter(|row| row.in_trouble > 0).count();
    let place = report
        .namespace
        .as_ref()
        .map(|name| format!(" in namespace {name}"));
    let place = place.unwrap_or_default()
        + if report.is_replayed {
            " (from a recording)"
        } else {
            ""
        };
    let is_node = |row: &Row| row.worst.workload.kind == NODE_KIND && row.worst.pod.is_empty();
    let nodes = rows.iter().filter(|row| is_node(row)).count();
    let all = count(rows.len() - nodes, "workload") + &place;
    let on_nodes = if nodes > 0 {
        format!("on {}, and ", count(nodes, "node"))
    } else {
        String::new()
    };
    let (tone, headline) = match troubled {
        0 => (
            if report.unseen.is_nothing() {
                Tone::Good
            } else {
                Tone::Warning
            },
            report.unseen.claim(Claim::NoTrouble(&all)),
        ),
        _ => (
            Tone::Bad,
            format!(
                "Trouble {on_nodes}in {} of {all}, worst first:",
                troubled - nodes
            ),
        ),
    };
    out.line(tone, &headline)?;
    let shown = &rows[..if is_verbose { rows.len() } else { troubled }];
    let first_column = usize::from(report.namespace.is_some());
    let cells = |row: &Row| {
        let pod = row.worst;
        let cells = [
            pod.namespace.as_deref().unwrap_or_default().to_owned(),
            target(row),
            if is_node(row) {
                String::new()
            } else {
                format!("{} of {}", row.in_trouble, row.pods)
            },
            row.label.to_owned(),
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
    super::text::not_seen(out, &report.unseen.sentences())?;
    if let Some(worst) = rows.first().filter(|_| troubled > 0) {
        let (program, target) = match is_node(worst) {
            true => ("cgsight node", worst.worst.workload.name.clone()),
            false => ("cgsight explain", target(worst)),
        };
        let namespace = worst.worst.namespace.iter().flat_map(|name| ["-n", name]);
        let pairs = flags.split_inclusive(|word| !word.starts_with("--"));
        let flags = pairs
            .filter(|it| !is_node(worst) || !it.iter().any(|word| EXPLAINS_OWN.contains(&&**word)));
        let command = command(
            program,
            [&*target]
                .into_iter()
                .chain(namespace)
                .chain(flags.flatten().map(String::as_str)),
        );
        out.blank()?;
        out.unbroken(
            Tone::Plain,
            &format!("For the evidence and what to change: {command}"),
        )?;
    }
    Ok(())
}
