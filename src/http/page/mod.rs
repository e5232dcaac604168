//! The web page: served by an agent or by `cgsight ui`, or saved as one file with its data inside.

use std::sync::LazyLock;

use serde::Serialize;

const HTML: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// Each comes after those that it imports.
const MODULES: [&str; 18] = [
    include_str!("dom.js"),
    include_str!("format.js"),
    include_str!("address.js"),
    include_str!("data.js"),
    include_str!("parts.js"),
    include_str!("filter.js"),
    include_str!("marks.js"),
    include_str!("traces.js"),
    include_str!("chart.js"),
    include_str!("slider.js"),
    include_str!("timelines.js"),
    include_str!("change.js"),
    include_str!("comparison.js"),
    include_str!("workload.js"),
    include_str!("overview.js"),
    include_str!("node.js"),
    include_str!("frame.js"),
    include_str!("main.js"),
];
const STYLE_LINK: &str = r#"<link rel="stylesheet" href="page.css">"#;
const SCRIPT_LINK: &str = r#"<script type="module" src="page.js"></script>"#;

pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// The start of the routes that give the page its data.
pub const VIEWS: &str = "/ui/";

/// The modules as one, so that a saved file can hold them. Their top-level names must differ.
static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let mut is_import = false;
    let lines = MODULES
        .iter()
        .flat_map(|module| module.split_inclusive('\n'));
    lines
        .filter(|line| {
            let is_dropped = is_import || line.starts_with("import ");
            is_import = is_dropped && !line.trim_end().ends_with(';');
            !is_dropped
        })
        .collect()
});

/// The content type and body of one of the page's files. They hold no data, so they need no token.
pub fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    match path {
        "/" => Some(("text/html; charset=utf-8", HTML)),
        "/page.css" => Some(("text/css; charset=utf-8", STYLE)),
        "/page.js" => Some(("text/javascript; charset=utf-8", &SCRIPT)),
        _ => None,
    }
}

/// The page with its data inside, as a file that loads nothing. `text` shows where scripts are off.
pub fn standalone(data: &impl Serialize, text: &str) -> anyhow::Result<String> {
    // Only `<` can end a script element, and in JSON it occurs only within strings.
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");
    let text = text.replace('&', "&amp;").replace('<', "&lt;");

    let nonce = format!("{:032x}", fastrand::u128(..));
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; base-uri 'none'"
    );
    let head = format!(
        "<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n<style nonce=\"{nonce}\">\n{STYLE}</style>"
    );
    let tail = format!(
        "<noscript><pre>{text}</pre></noscript>\n<script type=\"application/json\" id=\"saved\">{json}</script>\n\
         <script type=\"module\" nonce=\"{nonce}\">\n{}</script>",
        *SCRIPT
    );
    Ok(HTML
        .replacen(STYLE_LINK, &head, 1)
        .replacen(SCRIPT_LINK, &tail, 1))
}
