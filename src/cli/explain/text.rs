//! An explanation in words, for the terminal and for the page.

use std::io::{self, Write};

use crate::analysis::explain::{Explained, Explanation, Finding, Severity, Verdict, sections};
use crate::cli::console::{Console, Tone};
use crate::model::text::utc;
use crate::report::Report;

/// The worst pod's findings, root cause first, and a line for each of the other pods.
pub fn explanations(
    out: &mut Console<impl Write>,
    report: &Report,
    is_verbose: bool,
) -> io::Result<()> {
    let Some((worst, others)) = report.pods.split_first() else {
        return Ok(());
    };
    // `-o patch` is refused for a past time.
    let is_past = worst.snapshot.as_ref().is_some_and(|it| it.past.is_some());
    let worst = &worst.explanation;
    let bears = |finding: &&Finding| is_verbose || finding.severity == worst.severity;
    for (index, finding) in worst.findings.iter().filter(bears).enumerate() {
        if index > 0 {
            out.blank()?;
        }
        write_finding(out, finding)?;
    }
    bullets(out, "Cured", &worst.cured)?;
    let untold = worst
        .untested
        .iter()
        .filter(|&change| *change != worst.summary);
    bullets(
        out,
        Verdict::Untested.label(),
        &Vec::from_iter(untold.cloned()),
    )?;
    not_seen(out, &[&worst.gaps[..], &report.unread].concat())?;
    for section in sections(worst).iter().filter(|_| is_verbose) {
        out.heading(&section.title)?;
        for (label, text) in &section.fields {
            out.field(label, text)?;
        }
    }
    if !others.is_empty() {
        out.heading(if worst.uid.is_some() {
            "Its other pods"
        } else {
            "Its pods"
        })?;
        let row = |Explained {
                       explanation: other, ..
                   }: &Explained| {
            let verdict = other.verdict.label().to_owned();
            vec![
                other.name(),
                other.node.clone().unwrap_or_default(),
                verdict,
            ]
        };
        out.table(
            &["POD", "NODE", "VERDICT"],
            &Vec::from_iter(others.iter().map(row)),
        )?;
    }
    out.blank()?;
    out.line(Tone::Plain, &format!("{}.", title(worst)))?;
    let hints = [
        (
            (worst.patch.is_some() || !worst.commands.is_empty()) && !is_past,
            "-o patch prints the change as a kubectl command.",
        ),
        (!is_verbose, "-v adds the figures."),
    ];
    let hints: Vec<&str> = hints
        .iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, hint)| *hint)
        .collect();
    if hints.is_empty() {
        Ok(())
    } else {
        out.line(Tone::Plain, &hints.join(" "))
    }
}

fn write_finding(out: &mut Console<impl Write>, finding: &Finding) -> io::Result<()> {
    let tone = match finding.severity {
        Severity::Problem => Tone::Bad,
        Severity::Notice => Tone::Warning,
        Severity::Ok => Tone::Good,
    };
    out.unbroken(
        tone,
        &format!("{}: {}", finding.verdict.label(), finding.summary),
    )?;
    for consequence in &finding.consequences {
        out.hanging(Tone::Plain, "  → ", consequence)?;
    }
    for evidence in &finding.evidence {
        out.bullet(Tone::Plain, evidence)?;
    }
    bullets(out, "What to change", &finding.advice)
}

fn bullets(out: &mut Console<impl Write>, heading: &str, texts: &[String]) -> io::Result<()> {
    if !texts.is_empty() {
        out.heading(heading)?;
    }
    texts
        .iter()
        .try_for_each(|text| out.bullet(Tone::Plain, text))
}

pub fn not_seen(out: &mut Console<impl Write>, gaps: &[String]) -> io::Result<()> {
    bullets(out, "Not seen", gaps)
}

pub fn title(explanation: &Explanation) -> String {
    let node = explanation
        .node
        .as_ref()
        .map(|node| format!(" on node {node}"))
        .unwrap_or_default();
    let replayed = if explanation.recording.is_some() {
        " (from a recording)"
    } else {
        ""
    };
    let pod = if explanation.uid.is_some() {
        "Pod "
    } else {
        ""
    };
    format!(
        "{pod}{}{node}, at {}{replayed}",
        explanation.name(),
        utc(explanation.time)
    )
}
