//! The web page: served by the agent, or saved as one file with its data inside.

use serde::Serialize;

use crate::console::Console;
use crate::explain::render::{self, Section};
use crate::explain::{Case, Explanation};
use crate::model::{Cgroup, Incident, Series};

const HTML: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(include_str!("draw.js"), include_str!("page.js"));
const STYLE_LINK: &str = r#"<link rel="stylesheet" href="page.css">"#;
const SCRIPT_LINK: &str = r#"<script type="module" src="page.js"></script>"#;

pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// The content type and body of one of the page's files. They hold no data, so they need no token.
pub fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    match path {
        "/" => Some(("text/html; charset=utf-8", HTML)),
        "/page.css" => Some(("text/css; charset=utf-8", STYLE)),
        "/page.js" => Some(("text/javascript; charset=utf-8", SCRIPT)),
        _ => None,
    }
}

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
pub fn saved(case: &Case, worst_first: &[Explanation]) -> anyhow::Result<String> {
    let Some((explanation, others)) = worst_first.split_first() else {
        return Ok(String::new());
    };
    let data = Saved {
        title: render::title(explanation),
        explanation,
        labels: explanation
            .findings
            .iter()
            .map(|finding| finding.verdict.label())
            .collect(),
        sections: render::sections(explanation),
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
    // Only `<` can end a script element, and in JSON it occurs only within strings.
    let json = serde_json::to_string(&data)?.replace('<', "\\u003c");
    let mut text = Vec::new();
    render::explanations(&mut Console::plain(&mut text), worst_first)?;
    let text = String::from_utf8_lossy(&text)
        .replace('&', "&amp;")
        .replace('<', "&lt;");

    let nonce = format!("{:032x}", fastrand::u128(..));
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; base-uri 'none'"
    );
    let head = format!(
        "<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n<style nonce=\"{nonce}\">\n{STYLE}</style>"
    );
    let tail = format!(
        "<noscript><pre>{text}</pre></noscript>\n<script type=\"application/json\" id=\"saved\">{json}</script>\n\
         <script type=\"module\" nonce=\"{nonce}\">\n{SCRIPT}</script>"
    );
    Ok(HTML
        .replacen(STYLE_LINK, &head, 1)
        .replacen(SCRIPT_LINK, &tail, 1))
}
