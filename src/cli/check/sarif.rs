//! The report as SARIF 2.1.0, by which a Git host annotates a pull request.

use std::collections::BTreeMap;

use clap::ValueEnum;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::admission::check::Report;
use crate::admission::manifest::Location;

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// `stdin_name` is the file that stands for standard input and the cluster, which have no path.
pub fn sarif(report: &Report, stdin_name: Option<&str>) -> Value {
    let (mut rules, mut results) = (BTreeMap::new(), Vec::new());
    let mut add = |rule: &str, about: &str, level: &str, location: &Location, text: String| {
        rules.insert(
            rule.to_owned(),
            json!({"id": rule, "shortDescription": {"text": about}}),
        );
        let (file, line) = match stdin_name.filter(|_| location.file.starts_with('<')) {
            Some(name) => (name, None),
            None => (&*location.file, location.line),
        };
        let uri = utf8_percent_encode(file.trim_start_matches("./"), IN_PATH).to_string();
        let place =
            json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line.unwrap_or(1)}});
        // Brackets would make a link of a user's text.
        let text = text.replace('[', r"\[").replace(']', r"\]");
        results.push(json!({
            "ruleId": rule,
            "level": level,
            "message": {"text": text},
            "locations": [{"physicalLocation": place}],
        }));
    };
    for verdict in report.verdicts().filter(|verdict| !verdict.admitted) {
        let (kind, namespace, name) = (&verdict.kind, &verdict.namespace, &verdict.name);
        let fix = verdict
            .fix
            .as_ref()
            .map(|fix| format!("\nFix: {}", fix.text));
        let why = verdict.message.as_deref().unwrap_or_default();
        let text = format!(
            "{kind} {namespace}/{name}: {why}{}",
            fix.unwrap_or_default()
        );
        add(
            "refused",
            "The API server would refuse it",
            "error",
            &verdict.location,
            text,
        );
    }
    for quota in &report.quotas {
        if let Some((text, location)) = quota.total().zip(quota.location.as_ref()) {
            add(
                "quota-total",
                "The whole input exceeds a quota",
                "error",
                location,
                text,
            );
        }
    }
    for warning in &report.warnings {
        let id = warning.id.to_possible_value().unwrap_or_default();
        let about = id.get_help().map(ToString::to_string).unwrap_or_default();
        let text = format!("{} {}: {}", warning.kind, warning.name, warning.message);
        add(id.get_name(), &about, "warning", &warning.location, text);
    }
    for error in &report.errors {
        add(
            "unreadable",
            "The input cannot be read",
            "error",
            &error.location,
            error.message.clone(),
        );
    }
    let rules = Vec::from_iter(rules.into_values());
    let driver = json!({"name": "cgsight", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    })
}
