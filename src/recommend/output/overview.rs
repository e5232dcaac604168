//! The report for a terminal of 80 columns: workloads in sections, risks first.

use unicode_width::UnicodeWidthStr;

use super::{Line, by_workload, cpu_cell, memory_cell};
use crate::analysis::sizing::MIB;
use crate::model::text;
use crate::recommend::Report;
use crate::recommend::advice::{Advice, Placement, Status, WarningKind};
use crate::recommend::settings::{Pair, Resource};

const WIDTH: usize = 80;
const NARROWEST_NAME: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Risk,
    Saving,
    LeftOut,
    Right,
    NoAdvice,
}

impl Section {
    fn of(row: &Advice) -> Self {
        let is_raised = |resource| {
            let [today, next] = [row.current(), row.worthwhile()].map(|it| it.of(resource));
            // A first, small request is housekeeping.
            let today = today.request.unwrap_or(resource.pick(0.05, 64.0 * MIB));
            row.requests_are_known && next.request > Some(today)
        };
        let is_at_risk = Resource::BOTH
            .into_iter()
            .any(|it| row.is_capped(it) || is_raised(it))
            || [
                WarningKind::Growth,
                WarningKind::Crashes,
                WarningKind::MemoryStall,
            ]
            .into_iter()
            .any(|it| row.warns_of(it));
        if row.placement == Placement::Absent {
            Self::NoAdvice
        } else if is_at_risk {
            Self::Risk
        } else if row.has_patch() {
            Self::Saving
        } else if row.status == Status::Refused {
            Self::NoAdvice
        } else if row.worthwhile() == row.current() {
            Self::Right
        } else {
            Self::LeftOut
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Risk => "At risk, or in need of more",
            Self::Saving => "Can do with less",
            Self::LeftOut => "Can do with less, but left out of the patches",
            Self::Right => "To stay as they are",
            Self::NoAdvice => "Too little data, or gone",
        }
    }
}

/// Each workload's containers, under the section of the one that matters most.
pub fn sections(report: &Report) -> Vec<(Section, Vec<&Advice>)> {
    let place = |rows: Vec<_>| {
        let sections = rows.iter().map(|row: &&Advice| Section::of(row));
        (sections.min().unwrap_or(Section::NoAdvice), rows)
    };
    let mut workloads = Vec::from_iter(by_workload(report).into_iter().map(place));
    workloads.sort_by_key(|(section, rows)| {
        let any = |test: fn(&Advice) -> bool| !rows.iter().any(|row| test(row));
        (
            *section,
            any(|row| row.memory.capped),
            any(|row| row.cpu.capped),
        )
    });
    workloads
}

pub fn overview_lines(report: &Report) -> Vec<Line> {
    let widest = |resource| {
        let widths = report.rows.iter().map(|row| change(row, resource).width());
        widths.max().unwrap_or(0).max("MEMORY".len())
    };
    let [cpu_width, memory_width] = Resource::BOTH.map(widest);
    let name_width = WIDTH
        .saturating_sub(cpu_width + memory_width + 9)
        .max(NARROWEST_NAME);
    let row = |lines: &mut Vec<Line>, [name, pods, cpu, memory]: [&str; 4]| {
        let is_long = name.width() > name_width;
        if is_long {
            lines.push(Line::Row(name.into()));
        }
        let name = if is_long { "" } else { name };
        let row = format!("{name:name_width$} {pods:>4}  {cpu:cpu_width$}  {memory}");
        if !row.trim().is_empty() {
            lines.push(Line::Row(row.trim_end().into()));
        }
    };
    let mut lines = Vec::new();
    for alike in sections(report).chunk_by(|a, b| a.0 == b.0) {
        lines.push(Line::Heading(alike[0].0.title().into()));
        row(&mut lines, ["WORKLOAD", "PODS", "CPU", "MEMORY"]);
        for (_, rows) in alike {
            let workload = format!("{}/{}", rows[0].namespace, rows[0].workload);
            if rows.len() > 1 {
                row(&mut lines, [&workload, "", "", ""]);
            }
            for advice in rows {
                let container = format!("  {}", advice.container);
                let name = if rows.len() > 1 {
                    &container
                } else {
                    &workload
                };
                let [cpu, memory] = Resource::BOTH.map(|resource| change(advice, resource));
                row(&mut lines, [name, &pods(advice), &cpu, &memory]);
            }
            lines.extend(notes(rows).into_iter().map(Line::Note));
        }
    }
    lines
}

pub fn pods(row: &Advice) -> String {
    match &row.workload_type[..] {
        "Job" | "CronJob" => "job".into(),
        _ => row.replicas.to_string(),
    }
}

/// `500m/1 → 215m/-`: the request and the limit, once if they are equal.
pub fn change(row: &Advice, resource: Resource) -> String {
    let cell = |amount: Option<f64>| match resource {
        Resource::Cpu => cpu_cell(amount),
        Resource::Memory => memory_cell(amount.map(|bytes| bytes as u64)),
    };
    let pair = |Pair { request, limit }: Pair| match request {
        None if !row.requests_are_known && limit.is_none() => "?".into(),
        None if !row.requests_are_known => format!("?/{}", cell(limit)),
        _ if request == limit => cell(limit),
        _ => format!("{}/{}", cell(request), cell(limit)),
    };
    let today = pair(row.current().of(resource));
    if row.is_worthwhile(resource) && row.placement != Placement::Absent {
        format!("{today} → {}", pair(row.advised().of(resource)))
    } else {
        today
    }
}

/// What there is to say about a workload's containers. What holds for all of them is said once.
pub fn notes(rows: &[&Advice]) -> Vec<String> {
    let all = Vec::from_iter(rows.iter().map(|row| notes_of(row)));
    let mut notes = Vec::new();
    for (row, own) in rows.iter().zip(&all) {
        for note in own {
            let times = all.iter().filter(|notes| notes.contains(note)).count();
            if times < rows.len() {
                notes.push(format!("{}: {note}", row.container));
            } else if !notes.contains(note) {
                notes.push(note.clone());
            }
        }
    }
    notes
}

fn notes_of(row: &Advice) -> Vec<String> {
    let left_out = row
        .left_out
        .as_ref()
        .map(|it| format!("No patch, as {it}."));
    if row.placement == Placement::Absent {
        return Vec::from_iter(left_out);
    }
    let history = text::seconds(row.history_seconds as f64);
    let mut notes = Vec::from_iter(match row.status {
        Status::Refused if row.warns_of(WarningKind::Series) => None,
        Status::Refused => Some(format!("No advice from {history} of history.")),
        Status::Partial => Some("Some of its data could not be read, so nothing is cut.".into()),
        Status::ShortHistory => Some(format!("From only {history} of history.")),
        Status::Advised => None,
    });
    if row.cpu.capped {
        notes.push("Its CPU limit has throttled it, so its use understates its need.".into());
    }
    // The summary names the missing metrics once.
    let own = row
        .warnings
        .iter()
        .filter(|it| it.kind != WarningKind::MissingMetric);
    notes.extend(own.map(|warning| warning.message.clone()));
    notes.extend(left_out.filter(|_| row.has_worthwhile_change()));
    notes
}
