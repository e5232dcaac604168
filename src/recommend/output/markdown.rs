//! The text of a pull request: each change, its evidence, the savings and what was left out.

use std::io::{self, Write};

use super::overview::{change, notes};
use super::{full_name, summary_lines};
use crate::model::text::{count, printable};
use crate::recommend::Report;
use crate::recommend::advice::{Advice, Placement};
use crate::recommend::settings::Resource;

/// GitHub takes 65,536 characters. The rest is for what a caller adds.
const MAX_LENGTH: usize = 50_000;

pub fn write_markdown(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let changed = Vec::from_iter(report.rows.iter().filter(|row| row.has_patch()));
    let is_left_out = |row: &&Advice| {
        !row.has_patch() && row.worthwhile() != row.current() && row.placement != Placement::Absent
    };
    let left_out = Vec::from_iter(report.rows.iter().filter(is_left_out));
    let mut blocks = vec![match changed.len() {
        0 => "## No request or limit to change\n\n".into(),
        number => format!("## Resize {}\n\n", count(number, "container")),
    }];
    blocks.extend(summary_lines(report).iter().map(|line| bullet(line)));
    if !changed.is_empty() {
        blocks.push("\n### Changes\n\nFigures are request/limit, with a dash for none.\n\n".into());
        blocks.push(
            "| Workload | Container | CPU | Memory | Variables |\n|---|---|---|---|---|\n".into(),
        );
        // A variable's value may hold a secret.
        blocks.extend(changed.iter().map(|row| {
            let set = row.set_env.iter().map(|it| &it.name[..]);
            table_row(row, &Vec::from_iter(set).join(", "))
        }));
    }
    if !left_out.is_empty() {
        blocks.push("\n### Left out\n\n| Workload | Container | CPU | Memory | Why |\n|---|---|---|---|---|\n".into());
        blocks.extend(
            left_out
                .iter()
                .map(|row| table_row(row, row.left_out.as_deref().unwrap_or_default())),
        );
    }
    blocks.extend((!changed.is_empty()).then(|| "\n### Evidence\n".into()));
    blocks.extend(changed.iter().map(|row| evidence(row)));

    let mut length = 0;
    for block in &blocks {
        length += block.len();
        if length > MAX_LENGTH {
            return writeln!(
                out,
                "\nThe rest is too long for a pull request. `-o html` has it all."
            );
        }
        out.write_all(block.as_bytes())?;
    }
    Ok(())
}

fn table_row(row: &Advice, last: &str) -> String {
    let [cpu, memory] = Resource::BOTH.map(|resource| change(row, resource));
    let cells = [&full_name(row)[..], &row.container, &cpu, &memory, last].map(escaped);
    format!("| {} |\n", cells.join(" | "))
}

fn evidence(row: &Advice) -> String {
    let mut text = format!(
        "\n**{}**, {}\n\n",
        escaped(&full_name(row)),
        escaped(&row.container)
    );
    text.extend(notes(&[row]).iter().map(|note| bullet(note)));
    for resource in Resource::BOTH.into_iter().filter(|&it| row.is_patched(it)) {
        let reasons = resource.pick(&row.cpu.reasons, &row.memory.reasons);
        text += &bullet(&format!(
            "{}: {}",
            resource.pick("CPU", "Memory"),
            reasons.join(" ")
        ));
    }
    text
}

pub fn bullet(text: &str) -> String {
    format!("- {}\n", escaped(text))
}

/// Text that stays text: no markup, no link and no mention of a person.
pub fn escaped(text: &str) -> String {
    let escape = |c| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => format!("\\{c}"),
        '@' | '#' => format!("{c}&#8203;"),
        _ => c.into(),
    };
    printable(text).chars().map(escape).collect()
}

pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("\n{fence}{language}\n{}\n{fence}\n", text.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        assert_eq!(escaped("<b>|[x](y) @ops"), r"\<b\>\|\[x\](y) @&#8203;ops");
        assert!(!escaped("a\n# b").contains('\n'));
        assert_eq!(fenced("yaml", "a: ```\n"), "\n````yaml\na: ```\n````\n");
    }
}
