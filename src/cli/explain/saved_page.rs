//! An explanation as a web page in one file.

use super::text;
use crate::cli::console::Console;
use crate::http::page;
use crate::report::Report;
use crate::report::views::workload::View;

/// The workload's view with its samples inside, as a file that loads nothing.
pub fn html(report: &Report, kubectl_flags: &[String]) -> anyhow::Result<String> {
    let mut plain = Vec::new();
    text::explanations(&mut Console::plain(&mut plain), report, true)?;
    let view = View::of(report, None, kubectl_flags).with_samples();
    page::standalone(&view, &String::from_utf8_lossy(&plain))
}
