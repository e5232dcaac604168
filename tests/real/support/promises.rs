//! What commit 3617ce3 offered, one line for each promise, in tests/fixtures/compatibility.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

pub type Lines = BTreeSet<String>;

/// Names the saved lines that are no longer offered. More may be offered.
/// With `SAVE_PROMISES` set it saves them instead: see docs/testing.md.
pub fn check_promises(name: &str, offered: &Lines) -> Result<(), String> {
    let dir = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/compatibility");
    let file = format!("{dir}/{name}.txt");
    if std::env::var_os("SAVE_PROMISES").is_some() {
        let lines = offered.iter().map(|line| format!("{line}\n"));
        fs::write(&file, lines.collect::<String>()).unwrap();
    }
    let saved = fs::read_to_string(&file).unwrap();
    assert!(!saved.is_empty(), "{file} is empty");
    let lost = Vec::from_iter(saved.lines().filter(|line| !offered.contains(*line)));
    match lost[..] {
        [] => Ok(()),
        _ => Err(format!("lost since {file}: {lost:#?}")),
    }
}

/// The path and type of each known value, such as `explain.pods[].verdict string`.
pub fn fields(path: &str, value: &Value) -> Lines {
    let kind = match value {
        Value::Null => return Lines::new(),
        Value::Array(items) => {
            let path = format!("{path}[]");
            return items.iter().flat_map(|item| fields(&path, item)).collect();
        }
        Value::Object(object) => {
            let of = |(name, field)| fields(&format!("{path}.{name}"), field);
            return object.iter().flat_map(of).collect();
        }
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    Lines::from([format!("{path} {kind}")])
}
