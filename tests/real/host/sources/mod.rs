//! The same story, read from an agent, a recording, the state directory and Prometheus.

mod live;
mod staged;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{cgsight, outcome};

/// By pod.
fn explained(source: &[&str]) -> BTreeMap<String, Value> {
    let question = ["explain", "-A", "-v", "-o", "json"];
    let (_, json, error) = outcome(cgsight().args(question).args(source));
    let report: Value = serde_json::from_str(&json).expect(&error);
    let pods = report["pods"].as_array().unwrap().iter();
    // Of two with one name, the worse is first.
    let named = pods
        .rev()
        .map(|pod| (pod["pod"].as_str().unwrap().to_owned(), pod.clone()));
    named.collect()
}

fn verdict_and_change(pod: &Value) -> [&Value; 2] {
    [&pod["verdict"], &pod["findings"][0]["set"]]
}
