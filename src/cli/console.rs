//! Prose reports: wrapped to the terminal, in colour only on one, and safe to print.

use std::io::{self, StdoutLock, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use terminal_size::{Width, terminal_size_of};
use unicode_width::UnicodeWidthStr;

use crate::model::text;

const WIDEST: usize = 100;
const LABEL_WIDTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Good,
    Warning,
    Bad,
}

pub struct Console<W> {
    out: W,
    has_colour: bool,
    width: usize,
}

impl Console<StdoutLock<'static>> {
    pub fn stdout() -> Self {
        let out = io::stdout().lock();
        let width = terminal_size_of(&out).map_or(WIDEST, |(Width(columns), _)| {
            usize::from(columns).clamp(40, WIDEST)
        });
        Self {
            has_colour: wants_colour(),
            out,
            width,
        }
    }
}

/// Whether standard output should be in colour, by the conventions of `NO_COLOR` and `CLICOLOR`.
pub fn wants_colour() -> bool {
    AutoStream::choice(&io::stdout()) != ColorChoice::Never
}

impl<W: Write> Console<W> {
    pub fn plain(out: W) -> Self {
        Self {
            out,
            has_colour: false,
            width: WIDEST,
        }
    }

    pub fn line(&mut self, tone: Tone, text: &str) -> io::Result<()> {
        self.hanging(tone, "", text)
    }

    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.out)
    }

    pub fn heading(&mut self, text: &str) -> io::Result<()> {
        self.blank()?;
        self.line(Tone::Strong, text)
    }

    pub fn bullet(&mut self, tone: Tone, text: &str) -> io::Result<()> {
        self.hanging(tone, "  - ", text)
    }

    pub fn field(&mut self, label: &str, text: &str) -> io::Result<()> {
        self.hanging(Tone::Plain, &format!("  {label:LABEL_WIDTH$}"), text)
    }

    pub fn table(&mut self, header: &[&str], rows: &[Vec<String>]) -> io::Result<()> {
        let mut table = Vec::new();
        text::write_table(&mut table, header, rows)?;
        String::from_utf8_lossy(&table)
            .lines()
            .try_for_each(|line| writeln!(self.out, "  {line}"))
    }

    /// A line that a script may want whole. Only a terminal gets it wrapped.
    pub fn unbroken(&mut self, tone: Tone, text: &str) -> io::Result<()> {
        if self.has_colour {
            self.line(tone, text)
        } else {
            writeln!(self.out, "{}", text::printable(text))
        }
    }

    pub fn hanging(&mut self, tone: Tone, lead: &str, text: &str) -> io::Result<()> {
        let style = match tone {
            _ if !self.has_colour => Style::new(),
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Good => AnsiColor::Green.on_default().bold(),
            Tone::Warning => AnsiColor::Yellow.on_default().bold(),
            Tone::Bad => AnsiColor::Red.on_default().bold(),
        };
        let indent = lead.width();
        for (index, line) in wrap(&text::printable(text), self.width.saturating_sub(indent))
            .iter()
            .enumerate()
        {
            writeln!(
                self.out,
                "{:indent$}{style}{line}{style:#}",
                if index == 0 { lead } else { "" }
            )?;
        }
        Ok(())
    }
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    let words: Vec<&str> = text.split(' ').collect();
    let is_number_and_unit = |number: &&str, unit: &&str| {
        number.ends_with(|c: char| c.is_ascii_digit())
            && matches!(
                unit.trim_end_matches(['.', ',', ';', ':', ')']),
                "ms" | "s" | "min" | "B" | "KiB" | "MiB" | "GiB"
            )
    };
    // A command between backticks is pasted as one line.
    let mut is_in_command = false;
    let is_joined = |first: &&str, second: &&str| {
        is_in_command ^= first.matches('`').count() % 2 == 1;
        is_in_command || is_number_and_unit(first, second)
    };
    for word in words.chunk_by(is_joined).map(|words| words.join(" ")) {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= width => line.extend([" ", &word]),
            _ => lines.push(word),
        }
    }
    lines
}

pub fn write_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(
        io::stdout(),
        "{}",
        serde_json::to_string_pretty(value)?
    )?)
}

/// A table cell, with a dash for the unknown.
pub fn cell<T>(value: Option<T>, format: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "-".to_owned(), format)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_hangs_under_its_lead_and_cannot_drive_the_terminal() {
        let mut console = Console {
            out: Vec::new(),
            has_colour: false,
            width: 16,
        };
        console.bullet(Tone::Bad, "one two three \x1b[2J").unwrap();
        assert_eq!(
            String::from_utf8(console.out).unwrap(),
            "  - one two\n    three\n    \\u{1b}[2J\n"
        );
    }
}
